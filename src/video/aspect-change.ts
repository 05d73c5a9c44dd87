import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { ignoreUnlessRetryable } from "../common/decode-errors.ts";
import type { Source } from "../common/source.ts";
import { MiB } from "../common/units.ts";
import { assertNoEnvironmentError, startFfmpeg } from "../engines/ffmpeg/ffmpeg.ts";
import type { ProbedStream } from "../engines/ffmpeg/ffprobe.ts";
import type { DecodeContext } from "../image/decoder.ts";
import { parseDisplayAspect } from "./frames.ts";
import { summarizeMovie } from "./movie-summary.ts";
import { estimateFrameBytes, getDecoderPixelLimit } from "./probe.ts";

/**
 * Whether the frames change aspect ratio, as when a phone is rotated. That requires a keyframe, so only keyframes are
 * decoded.
 */
export async function hasAspectRatioChange(source: Source, video: ProbedStream, context: DecodeContext) {
  // Only live recordings change aspect ratio, and a regular MP4 is not one.
  if (await summarizeMovie(source).catch(ignoreUnlessRetryable)) return false;
  const keyframesOnly = ["-discard", "nokey", "-skip_frame", "nokey"];
  const input = [...keyframesOnly, "-max_pixels", `${getDecoderPixelLimit(context)}`, "-threads", "1"];
  const output = `-map 0:${video.index} -vf showinfo=checksum=0 -fps_mode passthrough -f null -`.split(" ");
  await context.reserveMemory(64 * MiB + 8 * estimateFrameBytes(video));
  const { child, exited } = startFfmpeg({ input, output }, source, context);
  try {
    let firstAspect: number | undefined;
    for await (const line of createInterface({ input: child.stderr as Readable })) {
      const aspect = parseDisplayAspect(line);
      if (!aspect) continue;
      firstAspect ??= aspect;
      if (Math.abs(aspect / firstAspect - 1) > 0.03) return true;
      context.reportProgress(0);
    }
    assertNoEnvironmentError(await exited);
    return false;
  } finally {
    child.kill("SIGKILL");
  }
}
