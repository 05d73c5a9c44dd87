// Each segment is encoded independently and still joins its neighbors: every frame and sample has a fixed position
// relative to time 0.
import type { Source } from "../../common/source.ts";
import type { VideoRendition } from "../../common/stream-index.ts";
import { MiB } from "../../common/units.ts";
import {
  buildAudioEncoderArguments,
  buildVideoEncoderArguments,
  type VideoEncoding,
} from "../../engines/ffmpeg/encoding.ts";
import {
  assertNoEnvironmentError,
  createUnreadableError,
  type FfmpegCommand,
  startFfmpeg,
} from "../../engines/ffmpeg/ffmpeg.ts";
import type { ProbedStream } from "../../engines/ffmpeg/ffprobe.ts";
import { parseShowinfo, watchLog } from "../../engines/ffmpeg/log.ts";
import { collectOutput } from "../../engines/process.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { buildApertureFilters } from "../aperture.ts";
import { formatFfmpegTime, toSampleTime } from "../edit-list.ts";
import { buildChannelFilters, buildVideoFilters, DEINTERLACE, isInterlaced, withCube } from "../filters.ts";
import { INDEXED_CONTAINERS, SEEK_MARGIN_SECONDS } from "../find-frame.ts";
import { getDecoderPixelLimit } from "../probe.ts";
import { planEncoderResources, STRIP_SEI_FILTER } from "../transcode/encode.ts";
import { AAC, AUDIO_BITRATE, type StreamPlan, VBV_BUFFER_FRACTION } from "./stream-index.ts";

/** One segment to encode. Times are in seconds, from the start of its period. */
export interface SegmentRequest {
  file: StreamPlan;
  index: number;
  /** The start of the period in the stream. */
  periodStart: number;
  start: number;
  end: number;
  source: Source;
  context: DecodeContext;
}

type VideoStreamInfo = NonNullable<StreamPlan["videoStream"]>;

/** Seconds added to every timestamp, so that none is negative. */
const TIMESTAMP_OFFSET = 10;
/** These have no timestamps to seek by. */
const RAW_STREAM_CONTAINERS = ["h264", "hevc", "mpegvideo"];
/** These round timestamps to milliseconds. */
const MILLISECOND_CONTAINERS = ["matroska", "flv", "asf"];
/** Preroll frames at a Matroska file's start are dropped by count, so segments this early are read without seeking. */
const PREROLL_NO_SEEK_SECONDS = 10;
/**
 * Seconds by which a seek precedes its target. Without an index, the first value allows for the keyframe intervals of
 * cameras and broadcasts.
 */
const SEEK_MARGINS = {
  indexed: [0, 1, SEEK_MARGIN_SECONDS],
  other: [1.2, SEEK_MARGIN_SECONDS, 4 * SEEK_MARGIN_SECONDS],
  audio: 1,
};
/** If frames are reordered, FFmpeg seeks this many seconds before the requested time, except in MOV. */
const FFMPEG_SEEK_MARGIN = 3 / 23;
/** An index and FFmpeg may round a keyframe's time differently. */
const ROUNDING_SECONDS = 0.002;
/** AAC frames overlap, so this many are encoded on either side of a segment and dropped. */
const OVERLAP_FRAMES = 4;

/** The rate is constant, so a segment has frames even where the source has no new ones. */
export async function transcodeVideoSegment(
  request: SegmentRequest,
  { video, frameInfo, cube, decoderArguments }: VideoStreamInfo,
  size: VideoRendition & VideoEncoding,
): Promise<Buffer> {
  const { file, start, end, context } = request;
  const { media } = file;
  const resources = planEncoderResources({ media, video }, [size], cube !== undefined, context);
  await context.reserveMemory(resources.memory);
  const interlaced = isInterlaced(video, frameInfo);
  const rate = size.frameRate;
  const seconds = end - start;
  const firstFrameIndex = Math.round(start * rate);
  const frameCount = Math.max(1, Math.round(end * rate) - firstFrameIndex);

  const buildCommand = (time: number): FfmpegCommand => {
    const { input, filters, isSeeking } = buildInputOptions(file, "video", time);
    const graph = [
      // A seek may land between keyframes, on frames that cannot be fully decoded. Some streams mark no keyframes.
      ...(isSeeking ? ["select='key+gte(prev_selected_n,0)+gte(n,300)'"] : []),
      ...filters,
      `setpts=PTS-(${formatFfmpegTime(file.origin)})/TB`,
      ...buildApertureFilters(media.aperture),
      ...(interlaced ? [`${DEINTERLACE}:enable='gte(t,${formatFfmpegTime(start - 0.2)})'`] : []),
      ...[`fps=${rate}:eof_action=pass`, "showinfo=checksum=0"],
      // The video may end before the audio, or start after it.
      "tpad=stop=-1:stop_mode=clone",
      `fps=${rate}:start_time=${formatFfmpegTime(firstFrameIndex / rate)}`,
      ...buildVideoFilters(frameInfo, size),
    ];
    const pixelLimit = ["-max_pixels", `${getDecoderPixelLimit(context)}`];
    const output = [
      ...["-map", `0:${video.index}`, "-vf", graph.join(",")],
      ...["-frames:v", `${frameCount}`, "-fps_mode", "passthrough"],
      ...buildVideoEncoderArguments(size, seconds, VBV_BUFFER_FRACTION * seconds),
      // Without B-frames, a segment of any size may follow any other.
      ...[...resources.encoder, "-bf", "0", ...buildMpegTsArguments(request.periodStart)],
    ];
    return { input: [...input, ...decoderArguments, ...pixelLimit, ...resources.input], output };
  };

  const seekTarget =
    start + ROUNDING_SECONDS + (media.container !== "mov" && video.has_b_frames ? FFMPEG_SEEK_MARGIN : 0);
  return withCube(cube, context.tempDir, async () => {
    let result: FfmpegResult | undefined;
    for (const margin of SEEK_MARGINS[INDEXED_CONTAINERS.includes(media.container) ? "indexed" : "other"]) {
      const time = start > margin ? seekTarget - margin : 0;
      result = await runSegmentCommand(buildCommand(time), request);
      const firstDecoded = Number(/^n: *0 pts: *(-?\d+)/m.exec(parseShowinfo(result.log).join("\n"))?.[1]);
      if (time === 0 || firstDecoded <= firstFrameIndex) break;
    }
    return requireSegmentData(result as FfmpegResult);
  });
}

/** Copies the groups of pictures (GOPs) whose keyframes are in the segment. */
export async function copyVideoSegment(request: SegmentRequest, { video }: VideoStreamInfo): Promise<Buffer> {
  const { file, start, end, context } = request;
  await context.reserveMemory(96 * MiB + 5 * (file.copiedBytes?.[request.index] ?? 0));
  const isLast = end === file.copied?.segmentBoundaries.at(-1);
  const toTimestamp = (time: number) => file.origin + time - ROUNDING_SECONDS;
  const from = toTimestamp(start > 0 ? start : -TIMESTAMP_OFFSET);
  const until = toTimestamp(isLast ? end + TIMESTAMP_OFFSET : end);
  const isInRange = `between(pts*tb,${formatFfmpegTime(from)},${formatFfmpegTime(until)})`;
  const gopFilter = buildPacketFilter(`st(0,if(key,${isInRange},ld(0)))`);
  const output = [
    ...["-map", `0:${video.index}`, "-c", "copy", "-bsf:v", `${gopFilter},${STRIP_SEI_FILTER}`],
    // FFmpeg 5.1 passes packets to the filter in the muxer's time base, regardless of the one that it announced.
    ...["-time_base:v", "1/90000", "-to", formatFfmpegTime(until + 1), ...buildMpegTsArguments(-file.origin)],
  ];
  // Matroska has no decoding timestamps, and FFmpeg needs some frames to derive them.
  const { input } = buildInputOptions(file, "video", start - 0.5);
  return requireSegmentData(await runSegmentCommand({ input, output }, request));
}

export async function transcodeAudioSegment(request: SegmentRequest): Promise<Buffer> {
  const { file, start, end } = request;
  const audio = file.media.audio as ProbedStream;
  const channelLayout = file.audio?.channelCount === 1 ? "mono" : "stereo";
  const from = start - OVERLAP_FRAMES * AAC.frameSeconds;
  const frameCount = Math.round((end - start) / AAC.frameSeconds);
  const { input, filters } = buildInputOptions(file, "audio", start - SEEK_MARGINS.audio);
  const graph = [
    ...(MILLISECOND_CONTAINERS.includes(file.media.container) ? [buildExactTimestampFilter(audio)] : []),
    ...filters,
    ...buildChannelFilters(audio),
    ...[`asetpts=PTS-round((${formatFfmpegTime(file.origin + from)})/TB)`, "atrim=start=-0.05"],
    // Silence fills any gaps before, within and after the file's audio.
    ...["aresample=async=1:first_pts=0", `aformat=fltp:${AAC.rate}:${channelLayout}`, "apad"],
    ...["asetpts=N/SR/TB", `atrim=end=${formatFfmpegTime(end - from + OVERLAP_FRAMES * AAC.frameSeconds)}`],
  ];
  // The encoder's first packet is priming silence.
  const packetFilter = buildPacketFilter(`between(n,${OVERLAP_FRAMES + 1},${OVERLAP_FRAMES + frameCount})`);
  const output = [
    ...["-map", `0:${audio.index}`, "-af", graph.join(",")],
    ...[...buildAudioEncoderArguments({ audioBitrate: AUDIO_BITRATE }), "-aac_coder", "fast"],
    ...["-bsf:a", packetFilter, ...buildMpegTsArguments(request.periodStart + from)],
  ];
  return requireSegmentData(await runSegmentCommand({ input, output }, request));
}

/**
 * Returns the input arguments and filters that read a stream's playable samples from `time` or earlier, with the file's
 * own timestamps.
 */
function buildInputOptions({ media, origin }: StreamPlan, kind: "video" | "audio", time: number) {
  const { container, trim } = media;
  const edits = trim?.edits?.[kind];
  const hasPreroll = trim?.isManual && !trim.edits;
  const isSeeking =
    time > (hasPreroll ? PREROLL_NO_SEEK_SECONDS : 0) && !RAW_STREAM_CONTAINERS.includes(container);
  const timestamp = formatFfmpegTime(edits ? toSampleTime(edits, time) : origin + time);
  const seek = isSeeking ? ["-noaccurate_seek", "-seek_timestamp", "1", "-ss", timestamp] : [];
  return {
    isSeeking,
    input: [...(trim?.input ?? ["-copyts"]), "-fflags", "+genpts", ...seek],
    filters: (isSeeking && hasPreroll ? undefined : trim?.[kind]) ?? [],
  };
}

/** Snaps a rounded timestamp to a packet boundary, or segments would join out of phase. */
function buildExactTimestampFilter({ start_time: start }: ProbedStream): string {
  const first = `(${formatFfmpegTime(Number(start) || 0)})/TB`;
  const exact = `st(0,round(${first})+round((PTS-${first})*TB*SR/S)*S/SR/TB)`;
  return `asetpts='if(lt(abs(${exact}-PTS)*TB,0.0015),round(ld(0)),PTS)'`;
}

/** Builds a bitstream filter that passes the packets for which `expression` is true. */
function buildPacketFilter(expression: string): string {
  return `noise=drop=not(${expression.replaceAll(",", "\\,")})`;
}

function buildMpegTsArguments(offset: number): string[] {
  const clock = ["-output_ts_offset", formatFfmpegTime(TIMESTAMP_OFFSET + offset), "-mpegts_copyts", "1"];
  const muxer = "-avoid_negative_ts disabled -map_metadata -1 -map_chapters -1 -f mpegts pipe:1".split(" ");
  return [...clock, ...muxer];
}

interface FfmpegResult {
  /** Empty if FFmpeg failed. */
  data: Buffer;
  log: string;
}

async function runSegmentCommand(command: FfmpegCommand, { source, context }: SegmentRequest) {
  const converter = startFfmpeg(command, source, context);
  const log = watchLog(converter);
  const exit = await collectOutput(converter, context);
  assertNoEnvironmentError(exit);
  return { data: exit.exitCode === 0 ? exit.stdout : Buffer.alloc(0), log: log.text };
}

function requireSegmentData({ data, log }: FfmpegResult): Buffer {
  if (data.length === 0) throw createUnreadableError(log, "This part of the file is corrupt or truncated.");
  return data;
}
