import { availableParallelism } from "node:os";
import { ProofsheetError } from "../common/errors.ts";
import type { Size } from "../common/geometry.ts";
import type { Raster } from "../common/image-spec.ts";
import type { DiskFile } from "../common/source.ts";
import { MiB } from "../common/units.ts";
import { getConverterInputPath } from "../platform/pass-fd.ts";
import type { EngineContext } from "./context.ts";
import { MAX_PNM_HEADER_BYTES, readPnmHeader } from "./pnm.ts";
import { startProgram } from "./process.ts";

export interface DevelopOptions {
  /** Produces one pixel from each 2x2 block of the sensor, which needs no interpolation. */
  isHalfSize: boolean;
  /** Called with the size before the pixels are allocated, and may throw. */
  onSize(size: Size): void;
}

/** Selects the camera's white balance, sRGB output, and PPG demosaicing, which is twice as fast as the default. */
const ARGUMENTS = ["-w", "-o", "1", "-g", "2.4", "12.92", "-q", "2", "-Z", "-"];
const THREAD_COUNT = Math.min(4, availableParallelism());
/** LibRaw's fixed memory, plus each thread's tile buffers, which are largest for X-Trans sensors. */
const OVERHEAD_BYTES = 8 * MiB + THREAD_COUNT * 12 * MiB;

/** Develops a RAW file's sensor data into oriented sRGB, or into grayscale for a monochrome sensor. */
export async function developRaw(
  file: DiskFile,
  { isHalfSize, onSize }: DevelopOptions,
  context: EngineContext,
): Promise<Raster> {
  const args = [...ARGUMENTS, ...(isHalfSize ? ["-h"] : []), getConverterInputPath(file)];
  const env = { OMP_NUM_THREADS: `${THREAD_COUNT}` };
  const { child, exited } = startProgram("dcraw_emu", args, context, { input: file, env });
  child.stdin?.end();
  try {
    const raster = await readPnm(child.stdout ?? [], onSize);
    // dcraw_emu exits with 0 for any input, and outputs a partial image for a corrupt file.
    const { stderr: detail } = await exited;
    // Each message quotes the input path, which on Windows contains the user's file name.
    const messages = detail.replaceAll(getConverterInputPath(file), "");
    if (raster && !/Unexpected end of file|data corrupted/i.test(messages)) return raster;
    if (/Unsupported file format|not implemented/i.test(messages))
      throw new ProofsheetError("unsupported", "LibRaw cannot decode this RAW file.", { detail });
    if (/insufficient memory|out of memory|too big/i.test(messages))
      throw new ProofsheetError("too-large", "The RAW file is too large for LibRaw.", { detail });
    throw new ProofsheetError("corrupt", "The RAW file is corrupt or truncated.", { detail });
  } finally {
    child.kill("SIGKILL");
  }
}

/** LibRaw's peak memory: the sensor's 16-bit samples, and four more samples for each developed pixel. */
export function estimateDevelopMemory(sampleCount: number, developedPixels: number): number {
  return OVERHEAD_BYTES + 2 * sampleCount + 8 * developedPixels;
}

/**
 * Reads directly into one buffer, since concatenating chunks would double the memory. Returns `undefined` if `output`
 * is truncated.
 */
async function readPnm(output: AsyncIterable<Buffer> | Buffer[], onSize: DevelopOptions["onSize"]) {
  let [head, filledBytes] = [Buffer.alloc(0), 0];
  let raster: Raster | undefined;
  for await (let chunk of output) {
    if (!raster) {
      head = Buffer.concat([head, chunk]);
      const header = readPnmHeader(head);
      if (!header) {
        head = head.subarray(0, MAX_PNM_HEADER_BYTES);
        continue;
      }
      const { width, height, channels, length } = header;
      onSize({ width, height });
      raster = { width, height, channels, data: Buffer.allocUnsafe(width * height * channels) };
      chunk = head.subarray(length);
    }
    filledBytes += chunk.copy(raster.data, filledBytes);
  }
  return filledBytes > 0 && filledBytes === raster?.data.length ? raster : undefined;
}
