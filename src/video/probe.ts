import { ProofsheetError } from "../common/errors.ts";
import type { Size } from "../common/geometry.ts";
import type { Source } from "../common/source.ts";
import type { EngineContext } from "../engines/context.ts";
import { createUnreadableError } from "../engines/ffmpeg/ffmpeg.ts";
import { type ProbedStream, runFfprobe } from "../engines/ffmpeg/ffprobe.ts";
import { checkPixels } from "../image/limits.ts";
import type { Aperture } from "./aperture.ts";
import { computeTrim, findStreamTrack, isStreamDisabled, readTimeline, type Trim } from "./edit-list.ts";

/** The streams that a player would use. */
export interface Media {
  /** FFmpeg's demuxer name: `mov`, `matroska`, `mpegts`. */
  container: string;
  /** In seconds. A live recording may declare none. */
  duration?: number;
  /** The minimum playback duration of `video` or `audio`, if the container's value is reliable. */
  minDuration?: number;
  /** The timestamp at which it starts, in seconds. */
  start: number;
  /** The total of all streams, in bits per second. */
  bitrate?: number;
  tags?: Record<string, string>;
  video?: ProbedStream;
  audio?: ProbedStream;
  cover?: ProbedStream;
  /** The audio codec, if FFmpeg can decode none of the audio tracks. */
  unknownAudio?: string;
  /** Set if `video` or `audio` contains samples that do not play. */
  trim?: Trim;
  aperture?: Aperture;
  /** Whether the file's first video track, or all of its audio, is disabled. */
  hasDisabledStreams: boolean;
}

/** The durations of other containers are estimated, from a bitrate or from timestamps that may be discontinuous. */
const RELIABLE_DURATION_CONTAINERS = ["mov", "matroska", "avi"];

const probeCache = new WeakMap<Source, Promise<Media>>();

/** Runs ffprobe once per source. Its startup is costly, so thumbnails try without it first. */
export function probeMedia(source: Source, context: EngineContext): Promise<Media> {
  const media = probeCache.get(source) ?? readMedia(source, context);
  probeCache.set(source, media);
  return media;
}

export function createCopyProtectedError(): ProofsheetError {
  return new ProofsheetError("encrypted", "The file is copy-protected.");
}

/** Parses an ffprobe field, which may be a fraction. Returns `undefined` if the value is unknown. */
export function parseProbeNumber(field: string | undefined): number | undefined {
  const [numerator = 0, denominator = 1] = (field ?? "").split("/").map(Number);
  const value = numerator / denominator;
  return value > 0 && value < Infinity ? value : undefined;
}

/** Returns an oriented frame's size with square pixels. The short side keeps its pixel count. */
export function computeDisplaySize({ width, height }: Size, pixelAspect: number): Size {
  return width * pixelAspect >= height
    ? { width: Math.round(width * pixelAspect), height }
    : { width, height: Math.round(height / pixelAspect) };
}

/** The size of one decoded frame in memory. */
export function estimateFrameBytes({ width = 0, height = 0, pix_fmt: format = "" }: ProbedStream): number {
  const samples = format.includes("420") ? 1.5 : format.includes("422") ? 2 : 3;
  return width * height * samples * (/[lb]e$/.test(format) ? 2 : 1);
}

async function readMedia(source: Source, context: EngineContext): Promise<Media> {
  const timeline = await readTimeline(source);
  const report = await runFfprobe(source, getDecoderPixelLimit(context), context);
  const { streams: allStreams, format, log, isProtected, oversized } = report;
  if (isProtected) throw createCopyProtectedError();
  if (oversized) checkPixels(oversized, context);
  if (!format) throw createUnreadableError(log, "The video or audio file is corrupt or truncated.");

  const streams = allStreams.filter(
    (stream) => stream.disposition?.attached_pic || !isStreamDisabled(stream, timeline),
  );
  const videoStreams = streams.filter((stream) => stream.codec_type === "video");
  const covers = videoStreams.filter((stream) => stream.disposition?.attached_pic);
  const video = videoStreams.find((stream) => !covers.includes(stream) && stream.width);
  if (video) checkPixels({ width: video.width ?? 0, height: video.height ?? 0 }, context);

  const audioStreams = streams.filter((stream) => stream.codec_type === "audio");
  // Broadcasts list tracks that never carry a packet, and so have no channels.
  const tracks = audioStreams.filter((stream) => stream.sample_fmt && stream.channels);
  const audio = tracks.find((stream) => stream.disposition?.default) ?? tracks[0];
  const undecodable = audioStreams.find((stream) => !stream.sample_fmt && stream.channels);
  const trim = await computeTrim(timeline, video, audio);
  const firstVideo = allStreams.find((stream) => stream.codec_type === "video" && !covers.includes(stream));
  const isMuted = audioStreams.length === 0 && allStreams.some((stream) => stream.codec_type === "audio");
  const container = format.format_name.split(",")[0] as string;
  const selected = [video, audio].filter((stream) => stream !== undefined);
  // Subtitles and other tracks may outlast the selected streams.
  const fileDuration = selected.length === allStreams.length ? parseProbeNumber(format.duration) : undefined;
  const maxDuration = Math.max(0, ...selected.map((stream) => getStreamDuration(stream, fileDuration)));
  const playbackDuration = trim ? trim.duration : maxDuration;
  return {
    minDuration: RELIABLE_DURATION_CONTAINERS.includes(container) ? playbackDuration : undefined,
    trim,
    aperture: video && findStreamTrack(video, timeline)?.aperture,
    hasDisabledStreams: isMuted || (firstVideo !== undefined && !streams.includes(firstVideo)),
    container,
    duration: trim?.duration ?? parseProbeNumber(format.duration),
    start: Number(format.start_time) || 0,
    bitrate: parseProbeNumber(format.bit_rate),
    tags: format.tags,
    video,
    audio,
    cover: covers.find((stream) => stream.tags?.comment === "Cover (front)") ?? covers[0],
    unknownAudio: audio ? undefined : (undecodable?.codec_name ?? undecodable?.codec_tag_string),
  };
}

/** Matroska declares only a track's end time, in a tag, or else `fileDuration`. */
function getStreamDuration({ duration, start_time: start, tags }: ProbedStream, fileDuration = 0): number {
  const end = tags?.DURATION?.split(":").reduce((sum, part) => 60 * sum + Number(part), 0) || fileDuration;
  return parseProbeNumber(duration) ?? Math.min(end, fileDuration || end) - (parseProbeNumber(start) ?? 0);
}

/** Returns limits.pixels for FFmpeg, which also counts row padding and accepts at most 31 bits. */
export function getDecoderPixelLimit({ settings }: EngineContext): number {
  return Math.min(2 ** 31 - 1, Math.ceil((Math.sqrt(settings.limits.pixels) + 128) ** 2));
}
