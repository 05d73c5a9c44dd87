import type { Source } from "../../common/source.ts";
import { startFfmpeg } from "../../engines/ffmpeg/ffmpeg.ts";
import type { ProbedStream } from "../../engines/ffmpeg/ffprobe.ts";
import { watchLog } from "../../engines/ffmpeg/log.ts";
import { collectOutput } from "../../engines/process.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import type { Aperture } from "../aperture.ts";
import { hasAspectRatioChange } from "../aspect-change.ts";
import { isTooShort } from "../checks.ts";
import { getDecoderArguments, hasAlpha } from "../decoding.ts";
import { canHideSamples, readTimeline } from "../edit-list.ts";
import { findFrame } from "../find-frame.ts";
import { FRAME_LOG_PATTERN, type FrameInfo } from "../frames.ts";
import { type Media, probeMedia } from "../probe.ts";
import { canCopyAudio, canCopyVideo } from "./transcode.ts";

/** The first x264 build that encodes 4:4:4 correctly. */
const FIXED_X264_BUILD = 151;

/**
 * Whether the renditions that format version `builtVersion` produced from `source` must be rebuilt.
 * Those before version 3 may be too short, be stretched, or show transparent pixels as opaque. Those before
 * version 4 may have taken their size from a tag, or have a wrong poster.
 */
export async function isAffected(
  source: Source,
  builtVersion: number,
  context: DecodeContext,
  { duration = Infinity }: { duration?: number } = {},
): Promise<boolean> {
  if (builtVersion < 2 && (await hasExposedContent(source, context))) return true;
  const media = await probeMedia(source, context);
  const { video } = media;
  if (!video) return false;
  if (
    builtVersion < 3 &&
    (isTooShort(media, duration) || hasAlpha(video) || (await hasAspectRatioChange(source, video, context)))
  )
    return true;
  return (await hasMisparsedTags(source, context)) || mayHaveWrongPoster(source, video, context);
}

/** Whether the description of the input contains text that version 3 parsed as FFmpeg's own output. */
async function hasMisparsedTags(source: Source, context: DecodeContext): Promise<boolean> {
  // Without an output, FFmpeg describes the input and exits.
  const converter = startFfmpeg({ input: ["-nofind_stream_info"], output: [] }, source, context);
  const log = watchLog(converter);
  await collectOutput(converter, context);
  return (
    FRAME_LOG_PATTERN.test(log.text) ||
    /corrupt decoded frame|Could not find ref|first frame is no keyframe/.test(log.text) ||
    [/\[info\] {3}Duration: /g, /DOVI configuration record:/g].some(
      (pattern) => (log.text.match(pattern)?.length ?? 0) > 1,
    )
  );
}

/** Whether the poster may be from the middle of a fade, or green after a seek in early x264 4:4:4. */
async function mayHaveWrongPoster(source: Source, video: ProbedStream, context: DecodeContext) {
  const [option, build] = await getDecoderArguments(source, video, context);
  if (option === "-x264_build" && Number(build) < FIXED_X264_BUILD) return true;
  return (await findFrame(source, { box: { width: 320, height: 320 } }, context))?.isAfterFade ?? false;
}

/**
 * Whether renditions of version 1 expose content that was trimmed or cropped from this video. They are correct only if
 * the stream was re-encoded and FFmpeg applied its single edit.
 */
async function hasExposedContent(source: Source, context: DecodeContext): Promise<boolean> {
  const timeline = await readTimeline(source);
  if (timeline.tracks.some(({ aperture }) => aperture && isUserCrop(aperture))) return true;
  if (!(await canHideSamples(timeline))) return false;
  const media = await probeMedia(source, context);
  const { video, audio, trim, hasDisabledStreams } = media;
  if (hasDisabledStreams || trim?.isManual) return true;
  if (!trim || !video) return false;
  const hasMultipleEdits = timeline.tracks.some(({ edits }) => edits.length > 1);
  if (audio && trim.hidesAudio && (canCopyAudio(audio) || hasMultipleEdits)) return true;
  const frame = trim.video && (await findFrame(source, { box: { width: 64, height: 64 } }, context));
  return !!frame && isCopiedByVersion1(media, video, frame.frameInfo);
}

/** A camera's margin, as in a Live Photo, is about a tenth of each side, and is not meant to hide content. */
function isUserCrop({ width, height, frame }: Aperture): boolean {
  return Math.min(width / frame.width, height / frame.height) < 0.85;
}

/** Whether the presets of version 1 copied the video stream without re-encoding. */
function isCopiedByVersion1(media: Media, video: ProbedStream, frameInfo: FrameInfo): boolean {
  const shortSide = Math.min(frameInfo.width, frameInfo.height);
  const maxBitrate = shortSide > 720 ? 6_000_000 : 3_000_000;
  return shortSide <= 1080 && canCopyVideo(media, video, frameInfo, { ...frameInfo, maxBitrate, maxFps: 60 });
}
