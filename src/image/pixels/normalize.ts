import type { Region, Sharp } from "sharp";
import { throwCorruptError } from "../../common/decode-errors.ts";
import {
  type Box,
  canCover,
  fitInside,
  getArea,
  type Size,
  swapBoxDimensions,
} from "../../common/geometry.ts";
import type { Position } from "../../common/image-spec.ts";
import { sharp } from "../../engines/sharp.ts";
import { encodeTiff } from "../../parsers/tiff-writer.ts";
import { type ColorSpace, isSrgb } from "../color/color-space.ts";
import { parseIccColorSpace } from "../color/icc.ts";
import { convertToSrgb } from "../color/row-converter.ts";
import type { DecodedImage } from "../decoder.ts";
import { openRaster, type Raster, toRaster } from "../raster.ts";
import { checkVisible } from "./transparency-check.ts";

/** How stored pixels differ from oriented sRGB. The size is that of the complete image as stored. */
export interface StoredImage extends Size {
  /** As in EXIF, from 1 to 8. */
  orientation?: number;
  /** Set if we convert the colors ourselves. Otherwise sharp does. */
  space?: ColorSpace;
  /** Whether samples have more than 8 bits. */
  isHighBitDepth?: boolean;
  /**
   * If set, only the region at this position with the box's aspect ratio is decoded. Corruption elsewhere may then go
   * undetected.
   */
  crop?: Exclude<Position, "attention">;
}

export type NormalizedImage = DecodedImage & { raster: Raster };

/** By EXIF orientation: the clockwise rotation that follows mirroring. */
const ROTATION_DEGREES = [0, 0, 0, 180, 180, 270, 90, 90, 270];
const MIRRORED_ORIENTATIONS = [2, 4, 5, 7];

/** Decodes `image` into oriented sRGB that fits `box`. It shrinks first, since the cost of later steps is per pixel. */
export async function normalizeImage(image: Sharp, stored: StoredImage, box: Box): Promise<NormalizedImage> {
  const { orientation = 1 } = stored;
  const size = getStoredFitSize(stored, box);
  image
    .resize({ ...size, fit: "fill" })
    .flop(MIRRORED_ORIENTATIONS.includes(orientation))
    .rotate(ROTATION_DEGREES[orientation] ?? 0);
  if (stored.crop) image.extract(getCropRegion(stored.crop, getOrientedSize(size, orientation), box));
  const space = getSpaceToConvert(stored);
  const raster = await (space && stored.isHighBitDepth
    ? convertHighBitDepth(image, space)
    : toRaster(image).catch(throwCorruptError));
  if (space && !stored.isHighBitDepth) convertToSrgb(raster, space, raster.data);
  return withIntrinsicSize(raster, getOrientedSize(stored, orientation));
}

/** Wraps the oriented sRGB `raster` as a decoded image whose intrinsic size is `width` by `height`. */
export function withIntrinsicSize(raster: Raster, { width, height }: Size): NormalizedImage {
  return { width, height, image: openRaster(raster), raster };
}

/** Returns the size, before rotation, at which the oriented image fits `box`. */
export function getStoredFitSize(stored: StoredImage, box: Box): Size {
  return fitInside(stored, (stored.orientation ?? 1) >= 5 ? swapBoxDimensions(box) : box);
}

/** Converts a stored size to the oriented size, or the reverse. */
export function getOrientedSize({ width, height }: Size, orientation = 1): Size {
  return orientation >= 5 && orientation <= 8 ? { width: height, height: width } : { width, height };
}

/** Estimates the bytes that `normalizeImage` allocates. A rotation needs a second copy. */
export function estimateNormalizeMemory(stored: StoredImage, box: Box, channels: number): number {
  const bytesPerSample = (stored.isHighBitDepth ? 2 : 1) * ((stored.orientation ?? 1) > 2 ? 2 : 1);
  const convertedBytes = stored.isHighBitDepth && getSpaceToConvert(stored) ? 1 : 0;
  return getArea(getStoredFitSize(stored, box)) * channels * (bytesPerSample + convertedBytes);
}

/**
 * Estimates the bytes still in use when `normalizeImage` returns: its result, and 16-bit samples until they are
 * collected.
 */
export function estimateRetainedMemory(stored: StoredImage, box: Box, channels: number): number {
  const bytesPerSample = stored.isHighBitDepth && getSpaceToConvert(stored) ? 3 : 1;
  return getArea(getStoredFitSize(stored, box)) * channels * bytesPerSample;
}

export function getSpaceToConvert({ space }: StoredImage): ColorSpace | undefined {
  return space && !isSrgb(space) ? space : undefined;
}

function getCropRegion(position: Position, fullSize: Size, { width, height }: Size): Region {
  const regionSize = fitInside({ width, height }, fullSize);
  const getOffset = (excess: number, start: string, end: string) =>
    position.includes(start) ? 0 : position.includes(end) ? excess : Math.ceil(excess / 2);
  const left = getOffset(fullSize.width - regionSize.width, "left", "right");
  return { ...regionSize, left, top: getOffset(fullSize.height - regionSize.height, "top", "bottom") };
}

/** A wide-gamut or HDR space would show banding if it were reduced to 8 bits first. */
async function convertHighBitDepth(image: Sharp, space: ColorSpace): Promise<Raster> {
  const pipeline16Bit = image.toColourspace("rgb16").raw({ depth: "ushort" });
  const { data, info } = await pipeline16Bit.toBuffer({ resolveWithObject: true }).catch(throwCorruptError);
  const samples = new Uint16Array(data.buffer, data.byteOffset, data.length / 2);
  const { width, height, channels } = info;
  return { width, height, channels, data: convertToSrgb({ width, height, channels, data: samples }, space) };
}

export interface Pixels extends Raster {
  /** The ICC profile. If absent, the pixels are sRGB. */
  icc?: Uint8Array;
}

/** Creates a decoded image from oriented `pixels`. It takes ownership of `pixels.data`, and may modify it. */
export async function createImageFromPixels(pixels: Pixels, { box }: { box: Box }): Promise<DecodedImage> {
  const { width, height, channels, icc } = pixels;
  checkVisible(pixels);
  const space = icc && channels >= 3 ? parseIccColorSpace(Buffer.from(icc)) : undefined;
  const needsShrink = !canCover(box, pixels);
  if (icc && !space)
    return convertByProfile(needsShrink ? await shrinkRaster(pixels, box) : pixels, icc, pixels);
  if (needsShrink) return normalizeImage(openRaster(pixels), { width, height, space }, box);
  if (space && !isSrgb(space)) convertToSrgb(pixels, space, pixels.data);
  return { width, height, image: openRaster(pixels), raster: channels >= 3 ? pixels : undefined };
}

function shrinkRaster(raster: Raster, box: Box): Promise<Raster> {
  const image = openRaster(raster).resize({ ...fitInside(raster, box), fit: "fill" });
  // sharp's raw gray output drops alpha, so gray with alpha is output as RGBA, which a gray profile then does not
  // affect.
  return toRaster(raster.channels === 1 ? image.toColourspace("b-w") : image);
}

/** sharp accepts no profile with raw input, but converts from a TIFF's embedded profile. */
function convertByProfile(raster: Raster, icc: Uint8Array, { width, height }: StoredImage): DecodedImage {
  const tiff = encodeTiff({ ...raster, icc, model: raster.channels < 3 ? "grey" : "rgb" });
  return { width, height, image: sharp(tiff, { limitInputPixels: false, unlimited: true, failOn: "error" }) };
}
