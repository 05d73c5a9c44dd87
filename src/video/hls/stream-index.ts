import { ProofsheetError } from "../../common/errors.ts";
import { selectVideoSizes } from "../../common/geometry.ts";
import type { Source } from "../../common/source.ts";
import { AUDIO_RENDITION_NAME, type StreamIndex, type VideoRendition } from "../../common/stream-index.ts";
import type { VideoEncoding } from "../../engines/ffmpeg/encoding.ts";
import type { ProbedStream } from "../../engines/ffmpeg/ffprobe.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { assertNotCopyProtected, createNoStreamsError, createUnsupportedAudioError } from "../checks.ts";
import { captureFfmpegOutput, getDecoderArguments, readKeyframe } from "../decoding.ts";
import {
  buildChannelFilters,
  buildCubeLut,
  getAverageRate,
  getDecimatedRate,
  isInterlaced,
} from "../filters.ts";
import { findFrame } from "../find-frame.ts";
import type { FrameInfo } from "../frames.ts";
import type { Keyframe } from "../movie-tracks.ts";
import { type Media, probeMedia } from "../probe.ts";
import { canCopyVideo } from "../transcode/transcode.ts";
import { type ContinuousRange, findContinuousRanges } from "./discontinuities.ts";
import { readKeyframeTimes } from "./keyframes.ts";
import { getMaxMuxedBitrate } from "./mpegts.ts";

/** A file's stream index, with everything needed to encode its segments. */
export interface StreamPlan extends StreamIndex {
  media: Media;
  /** The timestamp that is the stream's time 0, in seconds. */
  origin: number;
  /** Set if the file's timestamps are discontinuous. No segment crosses the boundary of a period. */
  periods?: Period[];
  converted: (VideoRendition & VideoEncoding)[];
  /** An upper bound for the size of the frames in each segment of `copied`. */
  copiedBytes?: number[];
  videoStream?: { video: ProbedStream; frameInfo: FrameInfo; cube?: string; decoderArguments: string[] };
}

/** A continuous range, and its start in the stream in seconds. */
export interface Period extends ContinuousRange {
  start: number;
}

export const AUDIO_BITRATE = 192_000;
/** The AAC encoder's bitrate is an average, which a short span exceeds by less than this factor. */
const AUDIO_PEAK_FACTOR = 1.2;
/** x264's VBV buffer, as a fraction of the segment's duration. A segment can exceed `maxBitrate` by this much. */
export const VBV_BUFFER_FRACTION = 0.25;
/** A screen recording has a low average frame rate but bursts, so below `threshold` it gets `outputRate`. */
const LOW_FRAME_RATE = { threshold: 20, outputRate: 30 };

const encoding = { crf: 23, audioBitrate: AUDIO_BITRATE };
/** Each takes about half the encoding time of the previous one. `shortSide` is the height of landscape video. */
const SIZES = [
  { shortSide: 1080, maxBitrate: 8_000_000, maxFps: 60, x264Preset: "superfast", ...encoding },
  { shortSide: 720, maxBitrate: 4_000_000, maxFps: 60, x264Preset: "superfast", ...encoding },
  { shortSide: 480, maxBitrate: 2_000_000, maxFps: 30, x264Preset: "superfast", ...encoding },
  { shortSide: 360, maxBitrate: 1_200_000, maxFps: 30, x264Preset: "ultrafast", ...encoding },
];
/** A segment is buffered entirely in memory, which limits what can be copied. */
const COPY_LIMITS = { maxBitrate: 25_000_000, maxFps: 60, maxSegmentSeconds: 12 };
/** A seek waits for one segment, and each segment for one FFmpeg startup. */
const SEGMENT_SECONDS = { min: 1.5, typical: 2, max: 4 };
/** Audio is segmented at AAC frame boundaries. */
export const AAC = { rate: 48_000, frameSeconds: 1024 / 48_000, framesPerSegment: 192 };
/** The first byte of an H.264 NAL unit of type 5, at each priority. */
const IDR_HEADERS = [0x25, 0x45, 0x65];
/** A longer file's playlists would be megabytes long. */
const MAX_DURATION_HOURS = 100;

/** Reads headers, the index and one frame, so it costs the same however long a continuous file is. */
export async function buildStreamPlan(source: Source, context: DecodeContext): Promise<StreamPlan> {
  await assertNotCopyProtected(source);
  const media = await probeMedia(source, context);
  const { video, audio, unknownAudio, trim } = media;
  if (unknownAudio) throw createUnsupportedAudioError(unknownAudio);
  const mainStream = video ?? audio;
  const ranges = mainStream && (await findContinuousRanges(source, media, mainStream, context));
  const periods = ranges && createPeriods(ranges);
  const lastPeriod = periods?.at(-1);
  const duration = lastPeriod
    ? lastPeriod.start + lastPeriod.duration
    : mainStream && (media.duration ?? (await measureDuration(source, mainStream, context)));
  if (!duration) throw createNoStreamsError();
  if (duration > MAX_DURATION_HOURS * 3600)
    throw new ProofsheetError("too-large", `The file's duration exceeds ${MAX_DURATION_HOURS} hours.`);

  const origin = trim ? 0 : media.start;
  const audioBoundaries = periods
    ? joinBoundaries(periods, computeAudioBoundaries)
    : computeAudioBoundaries(duration);
  const base = { media, origin, periods, audio: audio && createAudioRendition(audio, audioBoundaries) };
  const frame = video && (await findFrame(source, { box: { width: 16, height: 16 }, time: 0 }, context));
  if (!video || !frame) return { ...base, converted: [] };

  const { frameInfo } = frame;
  const fileKeyframes = await readKeyframeTimes(source, media, video);
  const keyframes = fileKeyframes.map(({ time, byteCount }) => ({ time: time - origin, byteCount }));
  const keyframeBoundaries = selectKeyframeBoundaries(keyframes, duration);
  const segmentBoundaries = periods
    ? joinBoundaries(periods, (seconds) => [...splitSpan([0, seconds]), seconds])
    : [...toSpans(keyframeBoundaries).flatMap(splitSpan), duration];
  const sourceFrameRate = getAverageRate(video, isInterlaced(video, frameInfo)) ?? 0;
  const converted = selectVideoSizes(SIZES, frameInfo).map((size) => {
    const frameRate = getOutputFrameRate(sourceFrameRate, size.maxFps);
    // Rounding to the frame grid adds up to one frame to a segment.
    const getMaxBytes = (seconds: number) =>
      (size.maxBitrate / 8) * (seconds * (1 + VBV_BUFFER_FRACTION) + 1 / frameRate);
    const bitrate = getPeakBitrate(segmentBoundaries, frameRate, getMaxBytes);
    return { ...size, name: `${size.shortSide}`, frameRate, bitrate, segmentBoundaries };
  });

  const { width, height } = frameInfo;
  const middleKeyframeTime = origin + (keyframeBoundaries[(keyframeBoundaries.length - 1) >> 1] as number);
  const isCopied =
    keyframes.length > 0 &&
    !trim?.video &&
    toSpans(keyframeBoundaries).every(([start, end]) => end - start <= COPY_LIMITS.maxSegmentSeconds) &&
    canCopyVideo(media, video, frameInfo, { width, height, ...COPY_LIMITS }) &&
    isIdr(await readKeyframe(middleKeyframeTime, source, video, context));
  const copiedBytes = sumSegmentBytes(keyframes, keyframeBoundaries);
  const bitrate = getPeakBitrate(keyframeBoundaries, sourceFrameRate, (_, index) => copiedBytes[index] ?? 0);
  const copy = { name: "copy", width, height, frameRate: sourceFrameRate, bitrate };
  const copied = isCopied ? { ...copy, segmentBoundaries: keyframeBoundaries } : undefined;
  const decoderArguments = await getDecoderArguments(source, video, context);
  const videoStream = { video, frameInfo, cube: buildCubeLut(frameInfo.color), decoderArguments };
  return { ...base, converted, copied, copiedBytes, videoStream };
}

/** Each period starts on the AAC frame after the previous one, so the audio's timestamps stay continuous. */
function createPeriods(ranges: ContinuousRange[]): Period[] {
  let end = 0;
  return ranges.map((range) => {
    const start = end;
    end += computeAudioBoundaries(range.duration).at(-1) as number;
    return { ...range, start };
  });
}

/** Concatenates the segment boundaries of all `periods`. `getBoundaries` returns those of one, from 0 up to its end. */
function joinBoundaries(periods: Period[], getBoundaries: (duration: number) => number[]): number[] {
  return periods.flatMap(({ start, duration }, index) => {
    const boundaries = getBoundaries(duration).map((time) => start + time);
    return index === periods.length - 1 ? boundaries : boundaries.slice(0, -1);
  });
}

function createAudioRendition(audio: ProbedStream, segmentBoundaries: number[]): StreamIndex["audio"] {
  const getMaxBytes = (seconds: number) => (AUDIO_PEAK_FACTOR * AUDIO_BITRATE * seconds) / 8;
  const isMono =
    audio.channels === 1 || buildChannelFilters(audio).some((filter) => filter.startsWith("pan=mono"));
  const bitrate = getPeakBitrate(segmentBoundaries, 1 / AAC.frameSeconds, getMaxBytes);
  return { name: AUDIO_RENDITION_NAME, bitrate, segmentBoundaries, channelCount: isMono ? 1 : 2 };
}

function getOutputFrameRate(sourceFrameRate: number, maxFps: number): number {
  if (sourceFrameRate > maxFps) return getDecimatedRate(sourceFrameRate, maxFps);
  return sourceFrameRate < LOW_FRAME_RATE.threshold ? LOW_FRAME_RATE.outputRate : sourceFrameRate;
}

/** The highest muxed bitrate of the segments between `segmentBoundaries`, given a bound for each one's coded frames. */
function getPeakBitrate(
  segmentBoundaries: number[],
  frameRate: number,
  getMaxBytes: (seconds: number, index: number) => number,
): number {
  return toSpans(segmentBoundaries)
    .map(([start, end], index) => getMaxMuxedBitrate(getMaxBytes(end - start, index), frameRate, end - start))
    .reduce((peak, bitrate) => Math.max(peak, bitrate));
}

/** The size of the groups of pictures in each segment between `segmentBoundaries`. */
function sumSegmentBytes(keyframes: Keyframe[], segmentBoundaries: number[]): number[] {
  const byteCounts = Array<number>(segmentBoundaries.length - 1).fill(0);
  let index = 0;
  for (const { time, byteCount } of keyframes) {
    while (index + 1 < byteCounts.length && time >= (segmentBoundaries[index + 1] as number)) index++;
    byteCounts[index] = (byteCounts[index] as number) + byteCount;
  }
  return byteCounts;
}

/**
 * Puts boundaries at keyframes where possible, since a segment that starts elsewhere must decode from the previous
 * keyframe.
 */
function selectKeyframeBoundaries(keyframes: Keyframe[], duration: number): number[] {
  const { min } = SEGMENT_SECONDS;
  const boundaries = [0];
  for (const { time } of keyframes)
    if (time >= (boundaries.at(-1) as number) + min && time <= duration - min / 2) boundaries.push(time);
  return [...boundaries, duration];
}

function toSpans(segmentBoundaries: number[]): [start: number, end: number][] {
  return segmentBoundaries.slice(1).map((end, index) => [segmentBoundaries[index] as number, end]);
}

/**
 * Returns the start times of a span's segments. Later segments are longer, since each decodes the span again from its
 * start.
 */
function splitSpan([start, end]: [number, number]): number[] {
  const starts = [start];
  const { min, typical, max } = SEGMENT_SECONDS;
  for (let time = start + typical; time <= end - min; time += max) starts.push(time);
  return starts;
}

function computeAudioBoundaries(duration: number): number[] {
  const frameCount = Math.ceil(duration / AAC.frameSeconds);
  const length = Math.max(1, Math.round(frameCount / AAC.framesPerSegment));
  const starts = Array.from({ length }, (_, index) => index * AAC.framesPerSegment);
  return [...starts, frameCount].map((frame) => frame * AAC.frameSeconds);
}

/** A browser can start only at an IDR frame, which the keyframe of an open GOP is not. */
function isIdr(units: Buffer): boolean {
  return IDR_HEADERS.some((header) => units.includes(Buffer.of(0, 0, 1, header)));
}

/** A live recording or a raw stream declares no duration, so it is read to the end without decoding. */
async function measureDuration(source: Source, stream: ProbedStream, context: DecodeContext) {
  const output = ["-map", `0:${stream.index}`, ..."-c copy -progress pipe:1 -f null -".split(" ")];
  const reports = await captureFfmpegOutput({ input: [], output }, source, context);
  const getLastValue = (name: string) =>
    Number([...`${reports}`.matchAll(new RegExp(`^${name}=(\\d+)`, "gm"))].at(-1)?.[1]);
  // FFmpeg 7 reports no time for a stream without timestamps.
  const frameRate = getAverageRate(stream, false) ?? Number.NaN;
  return getLastValue("out_time_us") / 1e6 || getLastValue("frame") / frameRate;
}
