// MPEG transport and program streams can be concatenated, which makes their timestamps jump. FFmpeg then
// misreports the duration and cannot seek, so each continuous byte range is read as a file of its own.
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import type { Source } from "../../common/source.ts";
import { KiB } from "../../common/units.ts";
import { getSourceArguments, startWithSource } from "../../engines/ffmpeg/ffmpeg.ts";
import type { ProbedStream } from "../../engines/ffmpeg/ffprobe.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { getDecoderPixelLimit, type Media } from "../probe.ts";

/** A byte range without a timestamp discontinuity. */
export interface ContinuousRange {
  startOffset: number;
  endOffset: number;
  /** In seconds. */
  duration: number;
}

/** The step between two timestamps, in seconds, beyond which it is a discontinuity. */
const MAX_STEP = { backward: 0.5, forward: 10 };
/** A shorter range is a few packets with corrupt timestamps. */
const MIN_RANGE_SECONDS = 0.5;
const SAMPLE_COUNT = 32;
const SAMPLE_BYTES = 128 * KiB;
/** A variable bitrate makes the steps between samples differ from their median by up to this factor. */
const MAX_STEP_RATIO = 4;
const MPEG_CLOCK_HZ = 90_000;
const PES_START_CODE = Buffer.of(0, 0, 1);
const PES_HEADER_BYTES = 14;

/** Returns `undefined` if the timestamps of `stream` are continuous. */
export async function findContinuousRanges(
  source: Source,
  media: Media,
  stream: ProbedStream,
  context: DecodeContext,
): Promise<ContinuousRange[] | undefined> {
  if (media.container !== "mpegts" && media.container !== "mpeg") return undefined;
  if (!(await mayBeDiscontinuous(source, stream))) return undefined;
  const ranges = await scanPackets(source, stream, context);
  const playableRanges = ranges.filter(({ duration }) => duration >= MIN_RANGE_SECONDS);
  return ranges.length > 1 && playableRanges.length > 0 ? playableRanges : undefined;
}

/** Compares timestamps at evenly spaced offsets, so that a continuous file is not read in full. */
async function mayBeDiscontinuous(source: Source, stream: ProbedStream): Promise<boolean> {
  const sampleBytes = Math.min(SAMPLE_BYTES, Math.ceil(source.size / SAMPLE_COUNT));
  const samples = await Promise.all(
    Array.from({ length: SAMPLE_COUNT }, (_, index) =>
      source.read(Math.floor((index * (source.size - sampleBytes)) / (SAMPLE_COUNT - 1)), sampleBytes),
    ),
  );
  const timestamps = samples.flatMap((sample) => findPesTimestamp(sample, stream) ?? []);
  const steps = timestamps.slice(1).map((time, index) => time - (timestamps[index] as number));
  const medianStep = steps.toSorted((a, b) => a - b)[steps.length >> 1] ?? 0;
  return steps.some((step) => isDiscontinuity(step, MAX_STEP_RATIO * medianStep));
}

function isDiscontinuity(step: number, forwardTolerance = 0): boolean {
  return step < -MAX_STEP.backward || step > MAX_STEP.forward + forwardTolerance;
}

/** The first PTS, in seconds, of an MPEG-2 PES packet whose type is that of `stream`. */
function findPesTimestamp(bytes: Buffer, { codec_type: type }: ProbedStream): number | undefined {
  const streamIds = type === "video" ? [0xe0] : [0xc0, 0xbd];
  for (let offset = 0; ; offset++) {
    offset = bytes.indexOf(PES_START_CODE, offset);
    if (offset < 0 || offset + PES_HEADER_BYTES > bytes.length) return undefined;
    const hasPts = bytes.readUInt8(offset + 6) >> 6 === 2 && bytes.readUInt8(offset + 7) >> 7 === 1;
    if (!hasPts || !streamIds.includes(bytes.readUInt8(offset + 3))) continue;
    // 3, 15 and 15 bits, each followed by a marker bit.
    const high = (bytes.readUInt8(offset + 9) >> 1) & 7;
    const [middle, low] = [bytes.readUInt16BE(offset + 10) >> 1, bytes.readUInt16BE(offset + 12) >> 1];
    return (high * 2 ** 30 + middle * 2 ** 15 + low) / MPEG_CLOCK_HZ;
  }
}

/** Reads every packet of `stream`, without decoding. */
async function scanPackets(source: Source, stream: ProbedStream, context: DecodeContext) {
  const args = [
    ...["-loglevel", "quiet", "-max_pixels", `${getDecoderPixelLimit(context)}`, "-of", "compact"],
    ...["-select_streams", `${stream.index}`, "-show_entries", "packet=dts_time,duration_time,pos"],
    ...getSourceArguments(source),
  ];
  const { child, exited } = startWithSource(source, "ffprobe", args, context);
  const ranges: ContinuousRange[] = [];
  let [firstTime, previousTime, reportedPercent] = [0, 0, 0];
  for await (const line of createInterface({ input: child.stdout as Readable })) {
    const getField = (name: string) => Number(line.split(`|${name}=`)[1]?.split("|")[0]);
    const [time, offset] = [getField("dts_time"), getField("pos")];
    if (Number.isNaN(time)) continue;
    let range = ranges.at(-1);
    if (!range || isDiscontinuity(time - previousTime)) {
      // In a program stream, only the first frame of each PES packet has an offset.
      if (Number.isNaN(offset)) continue;
      if (range) range.endOffset = offset;
      range = { startOffset: range ? offset : 0, endOffset: source.size, duration: 0 };
      ranges.push(range);
      firstTime = time;
    }
    range.duration = Math.max(range.duration, time + (getField("duration_time") || 0) - firstTime);
    previousTime = time;
    const percent = Math.floor((100 * offset) / source.size);
    if (percent > reportedPercent) {
      reportedPercent = percent;
      context.reportProgress(percent / 100);
    }
  }
  return (await exited).exitCode === 0 ? ranges : [];
}
