import { open, stat } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import type { Size } from "../../common/geometry.ts";
import type { Source } from "../../common/source.ts";
import { KiB, MiB } from "../../common/units.ts";
import {
  buildAudioEncoderArguments,
  buildVideoEncoderArguments,
  mp4Arguments,
} from "../../engines/ffmpeg/encoding.ts";
import { assertNoEnvironmentError, startFfmpeg } from "../../engines/ffmpeg/ffmpeg.ts";
import type { ProbedStream } from "../../engines/ffmpeg/ffprobe.ts";
import { formatErrors } from "../../engines/ffmpeg/log.ts";
import type { DecodeContext, VideoTarget } from "../../image/decoder.ts";
import { parseMediaHeader } from "../../parsers/boxes.ts";
import { getAvailableMemory } from "../../platform/memory.ts";
import { getAlphaDecoderArguments } from "../decoding.ts";
import {
  buildChannelFilters,
  buildCubeLut,
  buildFilterGraph,
  getOutputRate,
  type LastFrameHold,
  withCube,
} from "../filters.ts";
import type { FrameInfo } from "../frames.ts";
import { estimateFrameBytes, getDecoderPixelLimit, type Media } from "../probe.ts";

/** The outputs to write for a video, and which of its streams are copied. */
export interface Transcoding {
  media: Media;
  video: ProbedStream;
  frameInfo: FrameInfo;
  /** Largest first. */
  targets: VideoTarget[];
  /** The targets that copy the video stream without re-encoding. */
  copied: VideoTarget[];
  copiesAudio: boolean;
  hold?: LastFrameHold;
}

/** Cameras and drones write their GPS position into the stream itself, in SEI NAL units (type 6). */
export const STRIP_SEI_FILTER = "filter_units=remove_types=6";
const COPY_VIDEO = ["-c:v", "copy", "-bsf:v", STRIP_SEI_FILTER, "-tag:v", "avc1"];

/** x264 lookahead in frames: its default at our preset, and the minimum that still plans B-frames. */
const LOOKAHEAD = { full: 10, min: 4 };
const MAX_THREAD_COUNT = 16;
/** A thread with fewer pixels than this costs more than it saves. */
const MIN_PIXELS_PER_THREAD = 200_000;
/** The child's own memory during encoding, including the poster frame. */
const CHILD_OVERHEAD_BYTES = 160 * MiB;
const FILE_POLL_INTERVAL_MS = 2000;

/** Writes all targets in one FFmpeg run. `seconds` is the duration of the shortest, or `undefined` if FFmpeg failed. */
export async function encodeTargets(transcoding: Transcoding, source: Source, context: DecodeContext) {
  const { media, video, frameInfo, targets, copied } = transcoding;
  const encoded = targets.filter((target) => !copied.includes(target));
  const cubeLut = encoded.length > 0 ? buildCubeLut(frameInfo.color) : undefined;
  const resources = planEncoderResources(transcoding, encoded, cubeLut !== undefined, context);
  await context.reserveMemory(resources.memory);
  // A broadcast recording starts between keyframes and loses packets. In other containers, few frames may fail to decode.
  const maxErrorRate = media.container.startsWith("mpeg") ? 0.5 : 0.05;
  const input = [
    ...["-y", "-progress", "pipe:1", "-max_error_rate", `${maxErrorRate}`, "-fflags", "+genpts"],
    ...["-max_pixels", `${getDecoderPixelLimit(context)}`, ...resources.input],
    ...getAlphaDecoderArguments(video),
    ...(media.trim?.input ?? []),
  ];
  const getOutputArguments = (target: VideoTarget) => buildAudioAndFileArguments(transcoding, target);
  const output = [
    ...(encoded.length > 0 ? ["-filter_complex", buildFilterGraph(transcoding, encoded)] : []),
    ...encoded.flatMap((target, index) => [
      ...["-map", `[v${index}]`, ...buildVideoEncoderArguments(target, media.duration), ...resources.encoder],
      // Frames keep their timestamps, in a time base that all common rates divide.
      ...["-fps_mode", "vfr", "-enc_time_base:v", "1/120000"],
      ...["-x264-params", `fps=${getOutputRate(video, frameInfo, target.maxFps)}`],
      ...getOutputArguments(target),
    ]),
    ...copied.flatMap((target) => ["-map", `0:${video.index}`, ...COPY_VIDEO, ...getOutputArguments(target)]),
  ];

  const paths = targets.map(({ path }) => path);
  return withCube(cubeLut, context.tempDir, async () => {
    const { child, exited } = startFfmpeg({ input, output }, source, context);
    await forwardProgress(child.stdout as Readable, paths, media.duration, context);
    const exit = await exited;
    assertNoEnvironmentError(exit);
    const durations = exit.exitCode === 0 ? await Promise.all(paths.map(readMp4Duration)) : [undefined];
    const seconds = durations.every((length) => length !== undefined) ? Math.min(...durations) : undefined;
    return { seconds, errors: formatErrors(exit.stderr) };
  });
}

function buildAudioAndFileArguments(
  { media: { audio, trim }, copiesAudio }: Transcoding,
  target: VideoTarget,
): string[] {
  const { author, copyright } = target.attribution ?? {};
  const tags = Object.entries({ artist: author, copyright });
  const metadata = tags.flatMap(([name, text]) => (text ? ["-metadata", `${name}=${text}`] : []));
  const file = [...mp4Arguments, ...metadata, `file:${target.path}`];
  if (!audio) return file;
  // Timestamp gaps are filled, or audio and video would drift apart.
  const resampling = ["aresample=async=1", "aformat=fltp:44100|48000:mono|stereo"];
  const filters = [...(trim?.audio ?? []), ...buildChannelFilters(audio), ...resampling];
  const codecArguments = copiesAudio
    ? ["-c:a", "copy"]
    : ["-af", filters.join(","), ...buildAudioEncoderArguments(target)];
  return ["-map", `0:${audio.index}`, ...codecArguments, ...file];
}

/**
 * Reads the duration from the movie header at the start of a finished file. FFmpeg's progress reports lag by some
 * frames.
 */
async function readMp4Duration(path: string): Promise<number | undefined> {
  const file = await open(path);
  const { buffer: head } = await file.read(Buffer.alloc(256)).finally(() => file.close());
  const offset = head.indexOf("mvhd");
  if (offset < 0) return undefined;
  const { duration, timescale } = parseMediaHeader(head.subarray(offset + 4));
  return duration / timescale;
}

/** Returns the highest thread count and lookahead that fit the memory budget, and the memory that FFmpeg then needs. */
export function planEncoderResources(
  { media, video }: Pick<Transcoding, "media" | "video">,
  encoded: Size[],
  usesColorLut: boolean,
  context: DecodeContext,
) {
  const { memory, limits } = context.settings;
  const budget = Math.min(memory ?? getAvailableMemory() / 2, limits.residentBytes) - CHILD_OVERHEAD_BYTES;
  const pixels = encoded.reduce((sum, { width, height }) => sum + width * height, 0);
  // Fitted to the peak memory of FFmpeg 5.1 and 9.0: the program and its indexes, the decoder, the encoders.
  const estimateMemory = (threads: number, lookahead: number) =>
    80 * MiB +
    (media.duration ?? 0) * 8 * KiB +
    (pixels > 0 ? estimateFrameBytes(video) * (8 + 2.5 * threads) : 0) +
    pixels * (28 + 3.2 * lookahead + (usesColorLut ? 18 : 11) * threads);

  const usefulThreads = Math.ceil((pixels + 1) / MIN_PIXELS_PER_THREAD);
  let threads = Math.min(MAX_THREAD_COUNT, availableParallelism() + 1, usefulThreads);
  while (threads > 1 && estimateMemory(threads, LOOKAHEAD.full) > budget) threads--;
  const lookahead = estimateMemory(threads, LOOKAHEAD.full) > budget ? LOOKAHEAD.min : LOOKAHEAD.full;
  return {
    memory: Math.round(estimateMemory(threads, lookahead)),
    input: ["-threads", `${threads}`, "-filter_complex_threads", `${threads}`],
    encoder: ["-threads", `${threads}`, "-rc-lookahead", `${lookahead}`],
  };
}

/**
 * Forwards FFmpeg's `-progress` reports until they end. Only increases count as progress, so that the timeout still
 * catches a stuck FFmpeg.
 */
async function forwardProgress(
  reports: Readable,
  paths: string[],
  duration: number | undefined,
  context: DecodeContext,
): Promise<void> {
  const maxValues = new Map<string, number>();
  let isRunning = true;
  function recordProgress(metric: string, value: number): void {
    if (!isRunning || value <= (maxValues.get(metric) ?? 0)) return;
    maxValues.set(metric, value);
    context.reportProgress(Math.min(1, (maxValues.get("out_time_us") ?? 0) / 1e6 / (duration ?? Infinity)));
  }

  const checkFile = async (path: string) => recordProgress(path, (await stat(path)).mtimeMs);
  // FFmpeg reports nothing while it moves the index to the front, which takes minutes for a long video on a slow disk.
  const timer = setInterval(() => {
    for (const path of paths) checkFile(path).catch(() => {});
  }, FILE_POLL_INTERVAL_MS);
  try {
    for await (const line of createInterface({ input: reports })) {
      const [, metric, value] = /^(frame|out_time_us)=(\d+)$/.exec(line) ?? [];
      if (metric) recordProgress(metric, Number(value));
    }
  } finally {
    isRunning = false;
    clearInterval(timer);
  }
}
