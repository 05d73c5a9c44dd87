import type { Source } from "../../common/source.ts";
import type { EngineContext } from "../context.ts";
import { collectOutput } from "../process.ts";
import { getSourceArguments, startWithSource } from "./ffmpeg.ts";
import { matchMessage, parseLog } from "./log.ts";

/** The fields of ffprobe's stream report that are used. ffprobe omits unknown values. */
export interface ProbedStream {
  index: number;
  /** The container's stream ID, in hexadecimal. */
  id?: string;
  codec_type?: string;
  codec_name?: string;
  codec_tag_string?: string;
  profile?: string;
  level?: number;
  has_b_frames?: number;
  width?: number;
  height?: number;
  sample_aspect_ratio?: string;
  nb_frames?: string;
  pix_fmt?: string;
  field_order?: string;
  avg_frame_rate?: string;
  /** Only set where FFmpeg has a decoder. */
  sample_fmt?: string;
  sample_rate?: string;
  channels?: number;
  channel_layout?: string;
  start_time?: string;
  duration?: string;
  bit_rate?: string;
  disposition?: { default?: number; attached_pic?: number };
  tags?: Record<string, string>;
  side_data_list?: {
    side_data_type?: string;
    displaymatrix?: string;
    rotation?: number;
    dv_profile?: number;
  }[];
}

interface ProbeReport {
  streams?: ProbedStream[];
  /** Missing if the file could not be opened. */
  format?: {
    format_name: string;
    start_time?: string;
    duration?: string;
    bit_rate?: string;
    tags?: Record<string, string>;
  };
}

/** `maxPixels` prevents ffprobe from decoding a larger frame to probe a stream. */
export async function runFfprobe(source: Source, maxPixels: number, context: EngineContext) {
  const args = [
    ...["-loglevel", "level+warning", "-of", "json", "-show_streams", "-show_format"],
    ...["-max_pixels", `${maxPixels}`, ...getSourceArguments(source)],
  ];
  const converter = startWithSource(source, "ffprobe", args, context);
  const { exitCode, stdout, stderr } = await collectOutput(converter, context);
  const { streams = [], format }: ProbeReport = exitCode === 0 ? JSON.parse(stdout.toString()) : {};
  const records = parseLog(stderr);
  const isProtected = matchMessage(records, /^DRM protected stream/) !== undefined;
  const [, width, height] = matchMessage(records, /^Picture size (\d+)x(\d+) exceeds/) ?? [];
  // The size of a frame that was too large to decode.
  const oversized = width ? { width: Number(width), height: Number(height) } : undefined;
  return { streams, format, log: stderr, isProtected, oversized };
}
