import { ProofsheetError } from "../../common/errors.ts";
import type { Size } from "../../common/geometry.ts";
import type { Source } from "../../common/source.ts";
import type { VideoEncoding } from "../../engines/ffmpeg/encoding.ts";
import type { ProbedStream } from "../../engines/ffmpeg/ffprobe.ts";
import { getCicpColorSpace } from "../../image/color/color-space.ts";
import type { DecodeContext, TranscodeResult, VideoRequest } from "../../image/decoder.ts";
import { hasAspectRatioChange } from "../aspect-change.ts";
import {
  assertNotCopyProtected,
  createUnsupportedAudioError,
  hasEndedEarly,
  isMediaTruncated,
  isTooShort,
} from "../checks.ts";
import { isInterlaced } from "../filters.ts";
import { findFrame } from "../find-frame.ts";
import { convertFrameToImage, type FrameInfo } from "../frames.ts";
import { type Media, parseProbeNumber, probeMedia } from "../probe.ts";
import { encodeTargets, type Transcoding } from "./encode.ts";

/** These store a timestamp for every frame. AVI and raw streams do not. */
const timestampedContainers = ["mov", "matroska", "mpegts", "flv"];
const webProfiles = ["Constrained Baseline", "Baseline", "Main", "High"];
/** Level 4.2 is 1080p at 60 fps, and the highest that older phones decode. */
const MAX_H264_LEVEL = 42;
/** Up to this bitrate, re-encoding loses quality and saves few bytes. */
const MAX_COPIED_AUDIO_BITRATE = 260_000;

/** The poster frame is decoded first, and provides the video's rotation and color properties. */
export async function transcodeVideo(
  source: Source,
  request: VideoRequest,
  context: DecodeContext,
): Promise<TranscodeResult> {
  await assertNotCopyProtected(source);
  const probePromise = probeMedia(source, context);
  const framePromise = findFrame(source, { box: request.posterBox }, context);
  // Neither may still be running when the other's failure ends the job.
  await Promise.allSettled([probePromise, framePromise]);
  const [frame, media] = [await framePromise, await probePromise];
  const { video, audio, unknownAudio, trim } = media;
  if (!video && (audio || unknownAudio))
    throw new ProofsheetError("unsupported", "The file has audio but no video stream.");
  if (!video || !frame || (await isMediaTruncated(source, media.container))) throw createCorruptVideoError();
  if (unknownAudio) throw createUnsupportedAudioError(unknownAudio);

  const { frameInfo } = frame;
  const targets = request.getTargets(frameInfo);
  const copyableTargets = targets.filter(
    (target) => !trim?.video && canCopyVideo(media, video, frameInfo, target),
  );
  const copied =
    copyableTargets.length > 0 && (await hasAspectRatioChange(source, video, context)) ? [] : copyableTargets;
  const copiesAudio = audio !== undefined && !trim?.audio && canCopyAudio(audio);
  const transcoding = { media, video, frameInfo, targets, copied, copiesAudio };
  const duration = targets.length > 0 ? await writeTargets(transcoding, source, context) : media.duration;
  return { width: frameInfo.width, height: frameInfo.height, duration, poster: convertFrameToImage(frame) };
}

/** Returns the duration of the written files. */
async function writeTargets(
  transcoding: Transcoding,
  source: Source,
  context: DecodeContext,
): Promise<number> {
  const { seconds, errors } = await encodeTargets(transcoding, source, context);
  if (seconds !== undefined && hasEndedEarly(transcoding.media, seconds, errors))
    throw createCorruptVideoError(errors);
  // A stream that cannot be copied into MP4 may still decode, and only decoding reveals how corrupt it is.
  const copiesVideo = transcoding.copied.length > 0;
  if (seconds === undefined ? copiesVideo || transcoding.copiesAudio : copiesVideo && errors) {
    return writeTargets({ ...transcoding, copied: [], copiesAudio: false }, source, context);
  }
  if (seconds === undefined) throw createCorruptVideoError(errors);
  const { media, hold } = transcoding;
  if (!isTooShort(media, seconds)) return seconds;
  const { minDuration = 0 } = media;
  const lastFrameHold = { from: seconds, to: minDuration };
  if (!hold) return writeTargets({ ...transcoding, copied: [], hold: lastFrameHold }, source, context);
  const message = `The web video would last ${seconds.toFixed(1)} s, but the original lasts ${minDuration.toFixed(1)} s.`;
  throw new ProofsheetError(errors ? "corrupt" : "internal", message, { detail: errors });
}

function createCorruptVideoError(detail?: string): ProofsheetError {
  return new ProofsheetError("corrupt", "The video is corrupt or truncated.", { detail });
}

/** Whether the video stream already meets all of `target`'s requirements. */
export function canCopyVideo(
  media: Media,
  video: ProbedStream,
  frameInfo: FrameInfo,
  target: Size & Pick<VideoEncoding, "maxFps" | "maxBitrate">,
): boolean {
  const { color } = frameInfo;
  const bitrate =
    parseProbeNumber(video.bit_rate) ??
    (media.bitrate ?? Infinity) - (parseProbeNumber(media.audio?.bit_rate) ?? 0);
  const fps = parseProbeNumber(video.avg_frame_rate) ?? Infinity;
  return (
    timestampedContainers.includes(media.container) &&
    video.codec_name === "h264" &&
    webProfiles.includes(video.profile ?? "") &&
    (video.level ?? 0) <= MAX_H264_LEVEL &&
    video.pix_fmt === "yuv420p" &&
    [video, frameInfo, frameInfo.stored].every(
      ({ width, height }) => width === target.width && height === target.height,
    ) &&
    !isRotatedOrFlipped(video) &&
    !isInterlaced(video, frameInfo) &&
    !color.fullRange &&
    !getCicpColorSpace(color) &&
    fps <= target.maxFps &&
    bitrate <= target.maxBitrate
  );
}

export function canCopyAudio(audio: ProbedStream): boolean {
  const { codec_name, profile, channels = 0, sample_rate, bit_rate } = audio;
  return (
    codec_name === "aac" &&
    profile === "LC" &&
    channels <= 2 &&
    Number(sample_rate) <= 48_000 &&
    (parseProbeNumber(bit_rate) ?? 0) <= MAX_COPIED_AUDIO_BITRATE
  );
}

/**
 * Whether the video is rotated or flipped. The matrix is printed as three numbered rows; its first two columns define
 * the rotation.
 */
function isRotatedOrFlipped({ side_data_list: sideData = [] }: ProbedStream): boolean {
  const identityPattern = /^\s*0+: +[1-9]\d* +0 .*\s+0+1: +0 +[1-9]/;
  return sideData.some(({ displaymatrix }) => displaymatrix && !identityPattern.test(displaymatrix));
}
