import { availableParallelism } from "node:os";
import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { ProofsheetError } from "../../common/errors.ts";
import type { EngineContext } from "../context.ts";
import { splitFrames } from "../ffmpeg/ffmpeg.ts";
import { prespawnFfmpeg, takePrespawnedProcess } from "../ffmpeg/prespawn.ts";
import { startProgram } from "../process.ts";
import type { CodedTile } from "./nal-units.ts";
import type { TileSink } from "./planes.ts";

export const TILE_CONCURRENCY = Math.min(4, availableParallelism());

const START_CODE = Buffer.from([0, 0, 0, 1]);
/** Prevents a tile from being decoded as a later frame of the previous tile. */
const END_OF_SEQUENCE = Buffer.from([0x48, 1]);

const ARGUMENTS = [
  ...["-v", "error", "-nostdin", "-xerror", "-err_detect", "explode", "-flags", "unaligned"],
  ...["-probesize", "32", "-analyzeduration", "0", "-threads", String(TILE_CONCURRENCY)],
  ...["-protocol_whitelist", "pipe", "-f", "hevc", "-i", "pipe:0"],
  ...["-fps_mode", "passthrough", "-threads", "1", "-f", "rawvideo", "pipe:1"],
];

/**
 * Decodes `tiles` as the frames of one raw stream, which all FFmpeg versions read identically. Returns false if the
 * tiles are invalid, or FFmpeg is broken or built without HEVC.
 */
export async function decodeInFfmpeg(
  tiles: AsyncIterable<CodedTile>,
  tileCount: number,
  sink: TileSink,
  context: EngineContext,
): Promise<boolean> {
  const { child, exited } = takePrespawnedProcess(ARGUMENTS) ?? startProgram("ffmpeg", ARGUMENTS, context);
  let readError: unknown;
  async function* generateBitstream() {
    try {
      for await (const tile of tiles) {
        yield Buffer.concat([...tile, END_OF_SEQUENCE].flatMap((nalUnit) => [START_CODE, nalUnit]));
      }
    } catch (error) {
      readError = error;
    }
  }
  // If FFmpeg closes stdin, its exit status reports the cause.
  const inputWritten = pipeline(generateBitstream, child.stdin as Writable).catch(() => {});
  try {
    let decodedCount = 0;
    for await (const _ of splitFrames(child.stdout as AsyncIterable<Buffer>, sink.frame)) {
      if (decodedCount === tileCount) return false;
      sink.onTile(decodedCount++);
    }
    const { exitCode, stderr } = await exited;
    await inputWritten;
    if (readError) throw readError;
    // The decoder can log an error and still exit with 0.
    return decodedCount === tileCount && exitCode === 0 && !stderr.includes("[hevc @");
  } catch (error) {
    if (error instanceof ProofsheetError && error.code === "converter-missing") return false;
    throw error;
  } finally {
    child.kill("SIGKILL");
  }
}

/** Prespawns FFmpeg for the next image: loading its libraries takes a quarter of a photo's processing time. */
export function prespawnHevcDecoder(context: EngineContext): void {
  prespawnFfmpeg(ARGUMENTS, context);
}
