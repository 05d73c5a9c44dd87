// The entry point of the worker thread for one JPEG XL file. Posts its header, then a PNG for each request.
import { readFileSync } from "node:fs";
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { asProofsheetError } from "../../common/errors.ts";
import { importPackage } from "../npm-package.ts";
import { readTickRate } from "./header.ts";
import type { JxlReply, JxlRequest } from "./open.ts";

const port = parentPort as MessagePort;
const sendReply = (reply: JxlReply, transferList?: ArrayBuffer[]) => port.postMessage(reply, transferList);
// An uncaught error would lose its `code` when it crosses the thread boundary.
process.on("uncaughtException", (error) => sendReply({ error: asProofsheetError(error).toPlain() }));

const image = await importPackage("jxl-oxide-wasm", createDecoder());
const bytes = workerData as Uint8Array;
withDecodeErrors(() => {
  image.feedBytes(bytes);
  image.tryInit();
});
const { width = 0, height = 0, numLoops: loop = 0, loaded, animated, numLoadedKeyframes } = image;
const rate = animated && readTickRate(Buffer.from(bytes.buffer));
const frameCount = animated ? numLoadedKeyframes : 1;
sendReply({ result: { width, height, loop, isComplete: loaded, frameCount } });

port.on("message", ({ frame, top, height: rowCount }: JxlRequest) => {
  // Setting a region discards the frames decoded so far, on which later frames depend.
  if (rowCount < height) image.renderingRegion = { left: 0, top, width, height: rowCount };
  const result = withDecodeErrors(() => image.render(frame));
  // The decoder multiplies a frame's ticks by the rate, where it should divide.
  const delay = rate ? Math.round((1000 * result.durationNumerator * rate.seconds) / rate.ticks ** 2) : 0;
  // This also frees the result.
  const png = withDecodeErrors(() => result.encodeToPng());
  sendReply({ result: { png, delay } }, [png.buffer as ArrayBuffer]);
});

async function createDecoder() {
  const { initSync, JxlImage } = await import("jxl-oxide-wasm");
  initSync({ module: readFileSync(new URL(import.meta.resolve("jxl-oxide-wasm/module.wasm"))) });
  return new JxlImage();
}

/** The decoder rejects a file by throwing a string, or by a WebAssembly trap. */
function withDecodeErrors<Result>(step: () => Result): Result {
  try {
    return step();
  } catch (cause) {
    throw asProofsheetError(cause, "corrupt", "The image is corrupt or truncated.");
  }
}
