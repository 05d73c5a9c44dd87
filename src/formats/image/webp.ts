import { type AnimationPatch, createAnimationFrames } from "../../image/animation/compositor.ts";
import { getFramesFromPages } from "../../image/animation/pages.ts";
import type { Decoder } from "../../image/decoder.ts";
import { loadHeader, readIntoMemory } from "../../image/pixels/load.ts";
import { readUint8, readUint32LE, readUintLE } from "../../parsers/integers.ts";

const RIFF_HEADER_BYTES = 12;
const FRAME_HEADER_BYTES = 16;
const HAS_ALPHA = 0x10;
const FLAG = { clears: 1, replaces: 2 };

export { decodeImage } from "../../image/animation/pages.ts";

export const readFrames: Decoder["readFrames"] = async (source, context) => {
  const bytes = await readIntoMemory(source, context);
  const image = await loadHeader(bytes, context);
  const timing = getFramesFromPages(image, context);
  if (!timing) return undefined;
  const patches: AnimationPatch[] = [];
  for (let offset = RIFF_HEADER_BYTES; patches.length < timing.delays.length; ) {
    const length = readUint32LE(bytes, offset + 4);
    const end = offset + 8 + length + (length % 2);
    if (bytes.toString("latin1", offset, offset + 4) === "ANMF")
      patches.push(readPatch(bytes.subarray(offset + 8, end)));
    offset = end;
  }
  return createAnimationFrames({ loop: timing.loop, patches }, image, context);
};

function readPatch(body: Buffer): AnimationPatch {
  const readField = (index: number) => readUintLE(body, 3 * index, 3);
  const [x = 0, y = 0, lastColumn = 0, lastRow = 0, delay = 0] = [0, 1, 2, 3, 4].map(readField);
  const flags = readUint8(body, 15);
  // A frame contains the chunks of a smaller WebP, and encodes its size as a VP8X header does.
  const header = createChunk("VP8X", Buffer.from([HAS_ALPHA, 0, 0, 0]), body.subarray(6, 12));
  return {
    ...{ left: 2 * x, top: 2 * y, width: lastColumn + 1, height: lastRow + 1, delay },
    disposal: flags & FLAG.clears ? "clear" : "keep",
    blends: !(flags & FLAG.replaces),
    file: () => createChunk("RIFF", Buffer.from("WEBP"), header, body.subarray(FRAME_HEADER_BYTES)),
  };
}

function createChunk(type: string, ...parts: Buffer[]): Buffer {
  const bytes = Buffer.concat([Buffer.from(`${type}size`), ...parts]);
  bytes.writeUInt32LE(bytes.length - 8, 4);
  return bytes;
}
