import type { Metadata, Sharp, SharpOptions } from "sharp";
import { throwCorruptError } from "../../common/decode-errors.ts";
import type { Box } from "../../common/geometry.ts";
import type { Source } from "../../common/source.ts";
import { MiB } from "../../common/units.ts";
import { sharp } from "../../engines/sharp.ts";
import { parseIccColorSpace } from "../color/icc.ts";
import type { DecodeContext, DecodedImage, Decoder } from "../decoder.ts";
import { checkPixels } from "../limits.ts";
import {
  estimateNormalizeMemory,
  estimateRetainedMemory,
  getOrientedSize,
  getSpaceToConvert,
  getStoredFitSize,
  type NormalizedImage,
  normalizeImage,
  type StoredImage,
} from "./normalize.ts";
import { checkRanges, isFullyTransparent } from "./transparency-check.ts";

/** An image whose header sharp has read. */
export interface LoadableImage extends StoredImage {
  input: Uint8Array | string;
  options: SharpOptions;
  header: Metadata;
  /** The bytes of the file that are in memory during the decode. */
  inputBytes: number;
  /** Called if libvips emits a warning during the decode. */
  onWarning?(): void;
}

/** Reads the header. Throws `too-large` if the image exceeds `limits.pixels`. */
export async function loadHeader(
  input: Uint8Array | string,
  context: DecodeContext,
  overrides: SharpOptions = {},
): Promise<LoadableImage> {
  // Our limits apply instead of sharp's, which reject large scans and long metadata.
  const options: SharpOptions = { failOn: "error", limitInputPixels: false, unlimited: true, ...overrides };
  const header = await sharp(input, options).metadata().catch(throwCorruptError);
  checkPixels(header, context);
  const { width, height, orientation, icc } = header;
  // sharp would convert every pixel before shrinking, even from sRGB to sRGB.
  const space = icc && ["srgb", "rgb16"].includes(header.space) ? parseIccColorSpace(icc) : undefined;
  const inputBytes = getInputBytes(input);
  const isHighBitDepth = header.depth === "ushort";
  return { input, options, header, inputBytes, width, height, orientation, space, isHighBitDepth };
}

function getInputBytes(input: LoadableImage["input"]): number {
  return typeof input === "string" ? 0 : input.length;
}

/** Reserves the memory that sharp needs to decode `loadable`, and decodes it. */
export async function loadImage(
  loadable: LoadableImage,
  box: Box,
  context: DecodeContext,
): Promise<NormalizedImage> {
  const { input, header, orientation, options } = loadable;
  // The decoder's row buffers and copies are freed once the pixels are returned.
  const pixelBytes = estimateRetainedMemory(loadable, box, header.hasAlpha ? 4 : 3);
  const retainedBytes = DECODER_OVERHEAD_BYTES + getInputBytes(input) + pixelBytes;
  const imageInfo = { ...getOrientedSize(loadable, orientation), hasAlpha: header.hasAlpha, retainedBytes };
  await context.reserveMemory(estimateLoadMemory(loadable, box), imageInfo);
  const decoded = await normalizeImage(openImage(loadable), loadable, box);
  // Shrinking loses the colors of transparent pixels, and possibly of nearly transparent ones. An animation frame may
  // be blank.
  if (isFullyTransparent(decoded.raster) && !(header.delay && options.page !== undefined)) {
    const { channels } = await openImage(loadable).stats().catch(throwCorruptError);
    checkRanges(channels, header.depth === "ushort" ? 65_535 : 255);
  }
  return decoded;
}

/** Returns a new pipeline that decodes `loadable`. */
export function openImage(loadable: LoadableImage): Sharp {
  const { input, options, header, space } = loadable;
  const image = sharp(input, { ignoreIcc: space !== undefined, ...options });
  if (loadable.onWarning) image.on("warning", loadable.onWarning);
  // Only 8-bit samples are resized with SIMD, and the low bits matter only to a conversion.
  const needsConversion = space ? getSpaceToConvert(loadable) : header.icc;
  return header.space === "rgb16" && !needsConversion ? image.pipelineColourspace("srgb") : image;
}

const BYTES_BY_DEPTH: Record<string, number> = { uchar: 1, char: 1, ushort: 2, short: 2, double: 8 };
const ROWS_IN_FLIGHT = 800;
const DECODER_OVERHEAD_BYTES = 12 * MiB;

/** Estimates the peak bytes that `loadImage` uses. */
export function estimateLoadMemory(loadable: LoadableImage, box: Box): number {
  const { inputBytes, header, width, height } = loadable;
  const rowBytes = width * header.channels * (BYTES_BY_DEPTH[header.depth] ?? 4);
  const outputBytes = estimateNormalizeMemory(loadable, box, header.hasAlpha ? 4 : 3);
  const scale = canShrinkOnLoad(loadable) ? getStoredFitSize(loadable, box).width / width : 1;
  const rowCount = Math.min(height, ROWS_IN_FLIGHT) + height * (countFullCopies(header) * scale ** 2);
  return DECODER_OVERHEAD_BYTES + inputBytes + rowBytes * rowCount + outputBytes;
}

/** libwebp shrinks a single lossy image row by row. It decodes lossless pixels and alpha at full size. */
function canShrinkOnLoad({ input, header }: LoadableImage): boolean {
  const isOpaqueWebp = header.format === "webp" && !header.delay && !header.hasAlpha;
  return isOpaqueWebp && Buffer.isBuffer(input) && !input.includes("VP8L");
}

/** Returns how many full-size copies of the image the decoder allocates: 0 if it streams. */
function countFullCopies({ format, isProgressive, chromaSubsampling, delay }: Metadata): number {
  if (format === "jpeg") return isProgressive ? (chromaSubsampling === "4:2:0" ? 1 : 2) : 0;
  if (format === "png") return isProgressive ? 1 : 0;
  if (format === "webp" && !delay) return 1.5;
  return format === "tiff" ? 0 : 3;
}

type DecodeBytes = (bytes: Buffer, box: Box, context: DecodeContext, time?: number) => Promise<DecodedImage>;

/** Creates `decodeImage` for a format that needs every byte, so that the file is read in one call. */
export function createBufferDecoder(decode: DecodeBytes): Decoder["decodeImage"] {
  return async (source, { box, time }, context) =>
    decode(await readIntoMemory(source, context), box, context, time);
}

/** Reserves memory for the file, or a range of it, and reads it. */
export async function readIntoMemory(
  source: Source,
  context: DecodeContext,
  { position = 0, length = source.size } = {},
): Promise<Buffer> {
  // A smaller file is within the descriptor's estimate.
  if (length > 16 * MiB) await context.reserveMemory(length + 16 * MiB);
  return source.read(position, length);
}
