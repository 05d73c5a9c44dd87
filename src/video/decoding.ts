import type { Source } from "../common/source.ts";
import { assertNoEnvironmentError, type FfmpegCommand, startFfmpeg } from "../engines/ffmpeg/ffmpeg.ts";
import type { ProbedStream } from "../engines/ffmpeg/ffprobe.ts";
import { collectOutput } from "../engines/process.ts";
import type { DecodeContext } from "../image/decoder.ts";
import { formatFfmpegTime } from "./edit-list.ts";

/** Returns the FFmpeg arguments needed to decode all of `video`, starting from any keyframe. */
export async function getDecoderArguments(
  source: Source,
  video: ProbedStream,
  context: DecodeContext,
): Promise<string[]> {
  if (video.codec_name !== "h264" || !video.pix_fmt?.includes("444")) return getAlphaDecoderArguments(video);
  // Early versions of x264 encoded 4:4:4 incorrectly. FFmpeg compensates, but only the first frame contains the
  // version.
  const keyframe = await readKeyframe(undefined, source, video, context);
  const build = /x264 - core (\d+)/.exec(keyframe.toString("latin1"))?.[1];
  return build ? ["-x264_build", build] : [];
}

/** WebM stores alpha as side data, which only libvpx reads. */
export function getAlphaDecoderArguments({ codec_name: codec = "", tags = {} }: ProbedStream): string[] {
  const decoder = { vp8: "libvpx", vp9: "libvpx-vp9" }[codec];
  return decoder && (tags.alpha_mode ?? tags.ALPHA_MODE) === "1" ? ["-c:v", decoder] : [];
}

export function hasAlpha(video: ProbedStream): boolean {
  return isAlphaFormat(video.pix_fmt ?? "") || getAlphaDecoderArguments(video).length > 0;
}

/** `pixelFormat` is FFmpeg's name. Any palette entry may be transparent. */
export function isAlphaFormat(pixelFormat: string): boolean {
  return /^(yuva|gbrap|ya\d|rgba|bgra|argb|abgr|ayuv|vuya|pal8)/.test(pixelFormat);
}

/** Composites frames over light gray, on which both black and white artwork is visible. H.264 has no alpha. */
export const MATTE =
  "format=yuva444p,split[front][back];[back]lutyuv=y=192:u=128:v=128:a=255[matte];[matte][front]overlay=format=yuv444";

/** Returns the NAL units of the H.264 keyframe at `time`, or of the first keyframe if `time` is `undefined`. */
export function readKeyframe(
  time: number | undefined,
  source: Source,
  video: ProbedStream,
  context: DecodeContext,
): Promise<Buffer> {
  const input =
    time === undefined ? [] : ["-copyts", "-seek_timestamp", "1", "-ss", formatFfmpegTime(time + 0.2)];
  const output = ["-map", `0:${video.index}`, ..."-c copy -frames:v 1 -f h264 pipe:1".split(" ")];
  return captureFfmpegOutput({ input, output }, source, context);
}

export async function captureFfmpegOutput(
  command: FfmpegCommand,
  source: Source,
  context: DecodeContext,
): Promise<Buffer> {
  const exit = await collectOutput(startFfmpeg(command, source, context), context);
  assertNoEnvironmentError(exit);
  return exit.stdout;
}
