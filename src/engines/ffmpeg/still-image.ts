import { availableParallelism } from "node:os";
import { ProofsheetError } from "../../common/errors.ts";
import type { DiskFile } from "../../common/source.ts";
import { MiB } from "../../common/units.ts";
import { getConverterInputPath } from "../../platform/pass-fd.ts";
import type { EngineContext } from "../context.ts";
import { runProgram, startProgram } from "../process.ts";
import { assertNoEnvironmentError, buildCommandLine, createUnreadableError, splitFrames } from "./ffmpeg.ts";
import { formatErrors, LOG_ENVIRONMENT, matchMessage, parseErrors, parseLog } from "./log.ts";

/** The options to decode a single-image file. */
export interface StillImageCommand {
  decoder: string;
  /** Decoder-specific options. */
  options?: string[];
  filter?: string;
  pixelFormat: string;
  /** The output row count, summed over all planes, and the bytes per row. */
  rows: number;
  rowBytes: number;
}

/** The memory of FFmpeg and its libraries before decoding. */
export const FFMPEG_BASE_MEMORY_BYTES = 48 * MiB;

const THREAD_COUNT = Math.min(4, availableParallelism());
const UNSUPPORTED_FEATURE = /not (yet )?implemented|patches welcome|is not supported|Unknown pix_fmt/i;

/** Yields the image row by row, reusing one buffer. Errors are thrown only after the last row. */
export async function* decodeRows(
  file: DiskFile,
  { decoder, options = [], filter, pixelFormat, rows, rowBytes }: StillImageCommand,
  context: EngineContext,
): AsyncGenerator<Buffer> {
  const input = [
    // Probing the stream info would decode the image twice.
    ...["-xerror", "-nofind_stream_info", "-max_pixels", `${context.settings.limits.pixels}`],
    ...["-threads", `${THREAD_COUNT}`, "-thread_type", "slice", "-c:v", decoder, ...options],
  ];
  const source = ["-protocol_whitelist", "file", "-f", "image2", "-pattern_type", "none"];
  const output = [
    ...["-map", "0:v", ...(filter ? ["-vf", filter] : []), "-pix_fmt", pixelFormat],
    ...["-threads", "1", "-f", "rawvideo", "pipe:1"],
  ];
  const args = buildCommandLine({ input, output }, [...source, "-i", `file:${getConverterInputPath(file)}`]);
  const { child, exited } = startProgram("ffmpeg", args, context, { input: file, env: LOG_ENVIRONMENT });
  child.stdin?.end();
  try {
    let rowCount = 0;
    for await (const row of splitFrames(child.stdout as AsyncIterable<Buffer>, Buffer.alloc(rowBytes)))
      if (rowCount++ < rows) yield row;
    const exit = await exited;
    assertNoEnvironmentError(exit);
    // A decoder can skip a corrupt block, log an error, and still exit with 0.
    const detail = formatErrors(exit.stderr);
    const hasDecoderError = parseErrors(exit.stderr).some(({ component }) => component === decoder);
    if (rowCount === rows && exit.exitCode === 0 && !hasDecoderError) return;
    const message = "The image uses a feature that FFmpeg cannot decode.";
    if (matchMessage(parseLog(exit.stderr), UNSUPPORTED_FEATURE))
      throw new ProofsheetError("unsupported", message, { detail });
    throw createUnreadableError(exit.stderr, "The image is corrupt or truncated.");
  } finally {
    child.kill("SIGKILL");
  }
}

export async function hasPixelFormat(name: string, context: EngineContext): Promise<boolean> {
  const { stdout } = await runProgram("ffmpeg", ["-hide_banner", "-pix_fmts"], context, {});
  return stdout.includes(` ${name} `);
}

/** Decodes the entire image into one buffer. */
export async function decodeStillImage(
  file: DiskFile,
  command: StillImageCommand,
  context: EngineContext,
): Promise<Buffer> {
  const data = Buffer.allocUnsafe(command.rows * command.rowBytes);
  let filledBytes = 0;
  for await (const row of decodeRows(file, command, context)) filledBytes += row.copy(data, filledBytes);
  return data;
}
