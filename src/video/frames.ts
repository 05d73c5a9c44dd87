import { once } from "node:events";
import type { Readable } from "node:stream";
import { type Cicp, UNSPECIFIED } from "../common/cicp.ts";
import { ProofsheetError } from "../common/errors.ts";
import type { Box, Size } from "../common/geometry.ts";
import { assertNoEnvironmentError, type FfmpegCommand, splitFrames } from "../engines/ffmpeg/ffmpeg.ts";
import { isFirstFrameCorrupt, parseShowinfo, watchLog } from "../engines/ffmpeg/log.ts";
import type { Converter } from "../engines/process.ts";
import { getCicpColorSpace } from "../image/color/color-space.ts";
import { createRowConverter } from "../image/color/row-converter.ts";
import { computeRgbWeights } from "../image/color/ycbcr.ts";
import type { DecodedImage } from "../image/decoder.ts";
import { withIntrinsicSize } from "../image/pixels/normalize.ts";
import { type Aperture, buildApertureFilters } from "./aperture.ts";
import { isAlphaFormat, MATTE } from "./decoding.ts";
import type { Trim } from "./edit-list.ts";
import { computeDisplaySize } from "./probe.ts";

/** A frame that fits the box: oriented, with square pixels, in the video's color space. */
export interface Frame extends Size {
  /** Full-resolution planes of Y, Cb and Cr in 16 bits, limited range. */
  planes: Uint16Array;
  frameInfo: FrameInfo;
  /** Whether the decoder concealed errors in the frame. */
  isCorrupt: boolean;
}

/** Properties of a decoded frame, which a container may omit or misreport. The size is the display size. */
export interface FrameInfo extends Size {
  /** Oriented, but before correction to square pixels. */
  stored: Size;
  interlaced: boolean;
  color: Cicp;
  /** Whether its alpha must be composited over the matte. */
  hasAlpha: boolean;
}

export interface FrameRequest {
  box: Box;
  maxPixels: number;
  /** A stream specifier. */
  stream: string;
  /** Arguments for the input, such as where to start. */
  input: string[];
  /** The filters that select the frames. */
  selectFilters: string[];
  count: number;
  /** Set only if FFmpeg would not apply the edits by itself. */
  trim?: Trim;
  aperture?: Aperture;
  /** From `getDecoderArguments`. */
  decoder?: string[];
  usesMatte?: boolean;
}

/** The display size, as expressions for FFmpeg's scale filter: the short side keeps its pixel count. */
const DISPLAY_WIDTH = "if(gte(dar,1),iw*sar,iw)";
const DISPLAY_HEIGHT = "if(gte(dar,1),ih,ih/sar)";

/** CICP codes. */
export const BT709 = 1;
export const BT601 = 6;
export const BT2020 = 9;
/** By FFmpeg's names. Any other is treated as sRGB, as browsers do. */
const primariesCodes: Record<string, number> = { bt2020: BT2020, smpte431: 11, smpte432: 12 };
const transferCodes: Record<string, number> = { linear: 8, smpte2084: 16, smpte428: 17, "arib-std-b67": 18 };

export const FRAME_LOG_PATTERN = / fmt:(\w+) (?:cl:\S+ )?sar:(\d+)\/(\d+) s:(\d+)x(\d+) i:(\w) /;
const COLOR_LOG_PATTERN = /color_range:(\S+).*?color_space:(\S+).*?color_primaries:(\S+).*?color_trc:(\S+)/s;

/** The command depends on no file metadata, so that it can be prespawned before the file is known. */
export function buildFramesCommand(request: FrameRequest): FfmpegCommand {
  const { box, maxPixels, stream, input, count, trim, aperture, decoder = [], usesMatte } = request;
  const formatRatios = ({ width, height }: Size) => `${width}/${DISPLAY_WIDTH},${height}/${DISPLAY_HEIGHT}`;
  // As in `fitInside`.
  const factor = `min(1,max(min(${formatRatios(box)}),${box.cover ? `max(${formatRatios(box.cover)})` : 0}))`;
  const [width, height] = [DISPLAY_WIDTH, DISPLAY_HEIGHT].map((side) => `'max(1,round(${side}*${factor}))'`);
  const filters = [
    ...(trim?.video ?? []),
    ...buildApertureFilters(aperture),
    ...request.selectFilters,
    // Logs each frame's properties, after FFmpeg has rotated and flipped it.
    "showinfo=checksum=0",
    `scale=${width}:${height}:out_range=tv`,
    ...(usesMatte ? [MATTE] : []),
    "format=yuv444p16le",
  ];
  // Frame threads would each decode a frame before the first is output.
  const decoding = ["-thread_type", "slice", "-max_pixels", `${maxPixels}`, "-fflags", "+discardcorrupt"];
  return {
    input: [...decoding, ...decoder, ...(trim?.input ?? []), ...input],
    output: [
      ...["-map", `0:${stream}`, "-vf", filters.join(","), "-frames:v", `${count}`],
      ...["-fps_mode", "passthrough", "-strict", "-1", "-f", "yuv4mpegpipe", "pipe:1"],
    ],
  };
}

/**
 * Reads the frames of a `buildFramesCommand` until `onFrame` returns true, then kills FFmpeg immediately: it would
 * otherwise decode for as long again. Returns the log.
 */
export async function readFrames(converter: Converter, onFrame: (frame: Frame) => boolean): Promise<string> {
  const { child, exited } = converter;
  const log = watchLog(converter);
  try {
    let first: Pick<Frame, "frameInfo" | "isCorrupt"> | undefined;
    for await (const rawFrame of readY4mFrames(child.stdout as Readable)) {
      first ??= await waitForFrameInfo(converter, log);
      if (onFrame({ ...rawFrame, ...first })) return log.text;
    }
    assertNoEnvironmentError(await exited);
    return log.text;
  } finally {
    child.kill("SIGKILL");
    child.stdout?.destroy();
  }
}

/** Converts the frame to sRGB, with the same code as photos. */
export function convertFrameToImage({ planes, width, height, frameInfo }: Frame): DecodedImage {
  const weights = computeRgbWeights({ matrix: frameInfo.color.matrix, fullRange: false }, 16, 3);
  const convertRow = createRowConverter(weights, getCicpColorSpace(frameInfo.color));
  const count = width * height;
  const rgb = Buffer.allocUnsafe(count * 3);
  const layout = { step: 1, chromaShift: 0, from: 0, to: count };
  convertRow({ samples: planes, starts: [0, count, 2 * count], ...layout }, rgb, 0, 3);
  return withIntrinsicSize({ data: rgb, width, height, channels: 3 }, frameInfo);
}

/** The log is written before the frame, but arrives through a separate pipe. */
async function waitForFrameInfo({ child, exited }: Converter, log: { text: string }) {
  let frameInfo = parseFrameInfo(log.text);
  for (let hasExited = false; !frameInfo; frameInfo = parseFrameInfo(log.text)) {
    if (hasExited) throw new ProofsheetError("internal", "FFmpeg logged no showinfo output.");
    hasExited = !Array.isArray(await Promise.race([once(child.stderr as Readable, "data"), exited]));
  }
  return { frameInfo, isCorrupt: isFirstFrameCorrupt(log.text) };
}

const FRAME_MARKER_BYTES = "FRAME\n".length;

/** YUV4MPEG is a header line with the size, then a marker and the planes for each frame. */
async function* readY4mFrames(stream: Readable): AsyncGenerator<Size & Pick<Frame, "planes">> {
  const chunks = stream[Symbol.asyncIterator]();
  // The header line is much shorter than one pipe chunk.
  const { value: start } = await chunks.next();
  if (!start) return;
  const header = /^YUV4MPEG2 W(\d{1,5}) H(\d{1,5}) .*\n/.exec(start.toString("latin1", 0, 256));
  if (!header) throw new ProofsheetError("internal", "FFmpeg's output has no frame header.");
  const size = { width: Number(header[1]), height: Number(header[2]) };
  async function* readBody() {
    yield start.subarray(header?.[0].length);
    yield* chunks;
  }
  const frameBuffer = Buffer.allocUnsafe(FRAME_MARKER_BYTES + size.width * size.height * 6);
  for await (const frame of splitFrames(readBody(), frameBuffer)) {
    yield { ...size, planes: new Uint16Array(new Uint8Array(frame.subarray(FRAME_MARKER_BYTES)).buffer) };
  }
}

/** Parses the first frame's properties from `log`. Returns `undefined` until all of them have been logged. */
function parseFrameInfo(log: string): FrameInfo | undefined {
  const messages = parseShowinfo(log).join("\n");
  const frame = FRAME_LOG_PATTERN.exec(messages);
  const tags = frame && COLOR_LOG_PATTERN.exec(messages.slice(frame.index));
  if (!frame || !tags) return undefined;
  const [, pixelFormat = "", sarNumerator, sarDenominator, width, height, scan] = frame;
  const [, range, matrix = "", primaries = "", transfer = ""] = tags;
  const stored = { width: Number(width), height: Number(height) };
  return {
    ...computeDisplaySize(stored, Number(sarNumerator) / Number(sarDenominator) || 1),
    stored,
    hasAlpha: isAlphaFormat(pixelFormat),
    interlaced: scan !== "P",
    color: {
      matrix: resolveMatrix(matrix, primaries, pixelFormat, stored),
      primaries: primariesCodes[primaries] ?? UNSPECIFIED,
      transfer: transferCodes[transfer] ?? UNSPECIFIED,
      fullRange: range === "pc" || pixelFormat.startsWith("yuvj"),
    },
  };
}

/** Returns the display aspect ratio of the frame that a `showinfo` line describes. */
export function parseDisplayAspect(line: string): number | undefined {
  const [, , sarNumerator, sarDenominator, width, height] =
    FRAME_LOG_PATTERN.exec(parseShowinfo(`${line}\n`).join()) ?? [];
  return ((Number(sarNumerator) / Number(sarDenominator) || 1) * Number(width)) / Number(height) || undefined;
}

function resolveMatrix(tag: string, primaries: string, pixelFormat: string, size: Size): number {
  // FFmpeg converts RGB to YUV with BT.601.
  if (/rgb|bgr|gbr|pal8|bayer/.test(pixelFormat) || /470bg|170m|fcc/.test(tag)) return BT601;
  if (/709|240m/.test(tag)) return BT709;
  if (tag.startsWith("bt2020") || primaries === "bt2020") return BT2020;
  // Players treat untagged video as BT.709 if it is larger than standard definition.
  const isHd = Math.max(size.width, size.height) >= 1280 || Math.min(size.width, size.height) > 576;
  return isHd ? BT709 : BT601;
}
