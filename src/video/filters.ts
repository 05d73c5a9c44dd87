import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Cicp } from "../common/cicp.ts";
import type { Size } from "../common/geometry.ts";
import type { ProbedStream } from "../engines/ffmpeg/ffprobe.ts";
import { getCicpColorSpace } from "../image/color/color-space.ts";
import { convertToSrgb } from "../image/color/row-converter.ts";
import type { VideoTarget } from "../image/decoder.ts";
import { buildApertureFilters } from "./aperture.ts";
import { MATTE } from "./decoding.ts";
import { BT601, BT709, BT2020, type FrameInfo } from "./frames.ts";
import { type Media, parseProbeNumber } from "./probe.ts";

/** As the scale filter and `setparams` both name them. */
const matrixNames: Record<number, string> = { [BT709]: "bt709", [BT601]: "smpte170m", [BT2020]: "bt2020" };

/** Points per axis of the color LUT. With 52, every fifth 8-bit value is a lattice point. */
const LUT_SIZE = 52;
/** Relative to FFmpeg's working directory, since a path in a filter graph would need escaping twice. */
const CUBE_FILE_NAME = "colors.cube";

/** Outputs one frame per field, which keeps a camcorder's motion smooth. */
export const DEINTERLACE = "bwdif=send_field:deint=interlaced";

type GraphInput = { media: Media; video: ProbedStream; frameInfo: FrameInfo; hold?: LastFrameHold };

/**
 * Builds one graph for all encoded targets, largest first, with the outputs `[v0]`, `[v1]`. Each is scaled from the
 * previous one.
 */
export function buildFilterGraph({ media, video, frameInfo, hold }: GraphInput, targets: VideoTarget[]) {
  const [primaryTarget, ...smaller] = targets as [VideoTarget, ...VideoTarget[]];
  const interlaced = isInterlaced(video, frameInfo);
  const filters = [
    ...(media.trim?.video ?? []),
    ...buildApertureFilters(media.aperture),
    ...(interlaced ? [DEINTERLACE] : []),
    buildRateFilter(getAverageRate(video, interlaced) ?? 0, primaryTarget.maxFps),
    ...buildVideoFilters(frameInfo, primaryTarget),
    ...(hold ? buildHoldFilters(hold) : []),
  ];
  const downscaleFilters = smaller.map(
    ({ width, height }, previousIndex) => `,split[v${previousIndex}],scale=${width}:${height},setsar=1`,
  );
  return `[0:${video.index}]${filters.join(",")}${downscaleFilters.join("")}[v${smaller.length}]`;
}

/** The interval in seconds during which the last frame stays displayed. */
export interface LastFrameHold {
  from: number;
  to: number;
}

/** FFmpeg loses the last frame's duration, so duplicates of it mark the end. */
function buildHoldFilters({ from, to }: LastFrameHold): string[] {
  const time = `if(gte(T,${(from - 0.001).toFixed(3)}),max(${(to - 0.2).toFixed(3)},PREV_OUTT+0.04)/TB,PTS)`;
  return ["tpad=stop=4:stop_mode=clone", "settb=AVTB", `setpts='${time}'`];
}

/** Returns the frame rate to pass to x264, which selects its level from it. */
export function getOutputRate(video: ProbedStream, frameInfo: FrameInfo, maxFps: number): number {
  return Math.min(maxFps, Math.ceil(getAverageRate(video, isInterlaced(video, frameInfo)) ?? maxFps));
}

export function isInterlaced(video: ProbedStream, frameInfo: FrameInfo): boolean {
  return frameInfo.interlaced || /^[tb]{2}$/.test(video.field_order ?? "");
}

export function getAverageRate(video: ProbedStream, interlaced: boolean): number | undefined {
  const average = parseProbeNumber(video.avg_frame_rate);
  // Browser recordings declare 1000 fps, which is only the precision of their timestamps.
  return average && average < 1000 ? average * (interlaced ? 2 : 1) : undefined;
}

function buildRateFilter(average: number, maxFps: number): string {
  // A variable rate keeps its timing, and only bursts are decimated. The margin allows for a phone's jitter.
  if (average <= maxFps) return `select='not(between(t-prev_selected_t,0,0.8/${maxFps}))'`;
  return `fps=${getDecimatedRate(average, maxFps)}`;
}

/** Retaining every second or third frame keeps motion even: 100 fps becomes 50. */
export function getDecimatedRate(average: number, maxFps: number): number {
  const evenRate = average / Math.ceil(average / maxFps);
  return evenRate >= 0.8 * maxFps ? evenRate : maxFps;
}

/** Builds the filters from oriented frames to x264's input. FFmpeg must run inside `withCube`. */
export function buildVideoFilters(frameInfo: FrameInfo, size: Size): string[] {
  const padFilter = `pad=${size.width}:${size.height}:-1:-1`;
  // Otherwise x264 would write the source's captions and HDR data.
  return [...buildColorFilters(frameInfo, size), "setsar=1", padFilter, "sidedata=delete"];
}

/** Frames with the video's aspect ratio fill the target size. Others, as after a phone is rotated, fit inside it. */
function buildScaleFilter(source: Size, { width, height }: Size): string {
  const buildSideExpression = (full: number, fraction: string) =>
    `'if(lt(${fraction},0.97),2*ceil(${full}*${fraction}/2),${full})'`;
  const aspectRatioFactor = `(dar*${source.height}/${source.width})`;
  return `scale=${buildSideExpression(width, aspectRatioFactor)}:${buildSideExpression(height, `1/${aspectRatioFactor}`)}`;
}

function buildColorFilters(frameInfo: FrameInfo, size: Size): string[] {
  const { color } = frameInfo;
  const scale = buildScaleFilter(frameInfo, size);
  const matte = frameInfo.hasAlpha ? [MATTE] : [];
  const matrix = matrixNames[color.matrix];
  const tags = "setparams=range=tv:color_primaries=bt709:color_trc=bt709:colorspace=";
  if (getCicpColorSpace(color)) {
    // Scaling first leaves fewer pixels to map, and lut3d is three times as fast with 16 bits as with 10.
    const toRgb = [`scale=in_color_matrix=${matrix}:flags=bilinear`, "format=gbrp16le"];
    const toYuv = ["scale=out_color_matrix=bt709:out_range=tv:flags=bilinear", "format=yuv420p"];
    return [scale, ...matte, ...toRgb, `lut3d=${CUBE_FILE_NAME}`, ...toYuv, `${tags}bt709`];
  }
  // Converting between BT.601 and BT.709 is slow and lossy, so the video keeps its matrix and is tagged with it.
  const outputMatrix = color.matrix === BT601 ? matrix : "bt709";
  const conversion = `in_color_matrix=${matrix}:out_color_matrix=${outputMatrix}:out_range=tv`;
  return [`${scale}:${conversion}`, ...matte, "format=yuv420p", `${tags}${outputMatrix}`];
}

/** FFmpeg downmixes only channels with known positions. A field recorder's first two channels are its own mix. */
export function buildChannelFilters({ channels = 0, channel_layout: layout = "" }: ProbedStream): string[] {
  if (layout.startsWith("ambisonic")) return ["pan=mono|c0=c0"];
  return channels > 8 ? ["pan=stereo|c0=c0|c1=c1"] : [];
}

/** Writes `cube`, a 3D LUT from `buildCubeLut`, to `CUBE_FILE_NAME` in `tempDir` for the duration of `run`. */
export async function withCube<T>(cube: string | undefined, tempDir: string, run: () => Promise<T>) {
  if (!cube) return run();
  const path = join(tempDir, CUBE_FILE_NAME);
  try {
    await writeFile(path, cube);
    return await run();
  } finally {
    await rm(path, { force: true });
  }
}

/**
 * Returns the poster's conversion to sRGB as a lut3d table, so that the video matches it, or `undefined` if none is
 * needed.
 */
export function buildCubeLut(color: Cicp): string | undefined {
  const space = getCicpColorSpace(color);
  if (!space) return undefined;
  // Red changes fastest, then green.
  const strides = [1, LUT_SIZE, LUT_SIZE * LUT_SIZE];
  const data = new Uint8Array(LUT_SIZE ** 3 * 3).map(
    (_, offset) =>
      (Math.floor(offset / 3 / (strides[offset % 3] as number)) % LUT_SIZE) * (255 / (LUT_SIZE - 1)),
  );
  const rgb = convertToSrgb({ data, width: LUT_SIZE * LUT_SIZE, height: LUT_SIZE, channels: 3 }, space);
  const formattedValues = Array.from({ length: 256 }, (_, value) => (value / 255).toFixed(4));
  const formatComponent = (offset: number) => formattedValues[rgb.readUInt8(offset)];
  const lines = [`LUT_3D_SIZE ${LUT_SIZE}`];
  for (let offset = 0; offset < rgb.length; offset += 3) {
    lines.push(`${formatComponent(offset)} ${formatComponent(offset + 1)} ${formatComponent(offset + 2)}`);
  }
  return `${lines.join("\n")}\n`;
}
