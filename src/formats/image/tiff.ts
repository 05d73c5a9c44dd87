import type { SharpOptions } from "sharp";
import { type Box, getArea, type Size } from "../../common/geometry.ts";
import { createPageNotFoundError } from "../../common/image-spec.ts";
import type { Source } from "../../common/source.ts";
import { getSharpPath } from "../../engines/sharp.ts";
import { fromSrgb } from "../../image/color/color-space.ts";
import { parseIccColorSpace } from "../../image/color/icc.ts";
import type { DecodeContext, Decoder } from "../../image/decoder.ts";
import { checkPixels } from "../../image/limits.ts";
import {
  estimateLoadMemory,
  type LoadableImage,
  loadHeader,
  loadImage,
  openImage,
} from "../../image/pixels/load.ts";
import { getOrientedSize, getStoredFitSize, normalizeImage } from "../../image/pixels/normalize.ts";
import { openRaster, runPipeline } from "../../image/raster.ts";
import { openTiff, TAG, type TiffDirectory } from "../../parsers/tiff.ts";
import { decodeJpeg } from "./jpeg/decoder.ts";
import { readSubdirectories } from "./raw/detect.ts";
import { decodeChannels, hasMisreadChannels } from "./tiff-channels.ts";
import { extractOldJpeg, OLD_JPEG } from "./tiff-old-jpeg.ts";

/** Geospatial rasters mark missing data with the extremes of the number type. */
const NO_DATA = 1e30;
/** The subfile type bits that mark a reduced copy of another image, or a mask. */
const NON_PAGE_FLAGS = 0b101;
/** A smaller ratio between the two resolutions is rounding, and a larger one is invalid. */
const RESOLUTION_RATIO = { min: 1.02, max: 8 };

/** The file is not read into memory at once: the other pages may be most of it. */
export const decodeImage: Decoder["decodeImage"] = async (source, { box, page }, context) => {
  const first = await loadHeader(await getSharpPath(source), context);
  const pages = await listTiffPages(source, first, page);
  const { options, directory } = pages[page - 1] ?? {};
  if (!directory) throw createPageNotFoundError(page, pages.length);
  const stored = options ? await loadHeader(await getSharpPath(source), context, options) : first;
  const image = { ...stored, ...(await withSquarePixels(stored, directory)) };
  checkPixels(image, context);
  if ((await directory.readNumber(TAG.compression)) === OLD_JPEG) {
    const { orientation = 1, space } = image;
    const jpeg = await extractOldJpeg(directory, source, context);
    const decoded = await decodeJpeg(jpeg, box, context, { orientation, space });
    if (getArea(image) === getArea(stored)) return decoded;
    return normalizeImage(decoded.image, getOrientedSize(image, orientation), box);
  }
  // libtiff buffers an entire strip, and some writers store the page as one strip.
  const partSizes = [
    ...(await directory.readNumbers(TAG.stripBytes)),
    ...(await directory.readNumbers(TAG.tileBytes)),
  ];
  const maxPartBytes = partSizes.reduce((max, bytes) => Math.max(max, bytes), 0) || source.size;
  image.inputBytes = Math.min(maxPartBytes, getArea(image) * image.header.channels * 4);

  const { depth, space } = image.header;
  if (space === "scrgb") return loadImage(asFloatRgb(image), box, context);
  const isUnboundedGray = !["uchar", "ushort"].includes(depth) && ["b-w", "grey16"].includes(space);
  if (isUnboundedGray) return decodeUnboundedGray(image, box, context);
  return (await hasMisreadChannels(image, directory))
    ? decodeChannels(image, directory, box, context)
    : loadImage(image, box, context);
};

/**
 * `builtVersion` 1 ignored non-square pixels and misread extra channels. Versions before 3 used a leading preview as
 * the first page.
 */
export const isAffected: Decoder["isAffected"] = async (source, builtVersion, context) => {
  const image = await loadHeader(await getSharpPath(source), context);
  if ((await listTiffPages(source, image, 1))[0]?.options) return true;
  if (builtVersion > 1) return false;
  const directory = await openTiff(source.read);
  const isStretched = getArea(await withSquarePixels(image, directory)) !== getArea(image);
  return isStretched || hasMisreadChannels(image, directory);
};

/** A fax has half as many rows per inch as columns. The lower-resolution side is stretched, so no detail is lost. */
export async function withSquarePixels({ width, height }: Size, directory: TiffDirectory): Promise<Size> {
  const [xResolution = 0] = await directory.readValues(TAG.xResolution);
  const [yResolution = 0] = await directory.readValues(TAG.yResolution);
  const stretch = Math.max(xResolution / yResolution, yResolution / xResolution);
  if (!(stretch >= RESOLUTION_RATIO.min && stretch <= RESOLUTION_RATIO.max)) return { width, height };
  return xResolution > yResolution
    ? { width, height: Math.round(height * stretch) }
    : { width: Math.round(width * stretch), height };
}

interface TiffPage {
  directory: TiffDirectory;
  /** Makes sharp load `directory`. The file's first directory needs none. */
  options?: Pick<SharpOptions, "page" | "tiff">;
}

/** Returns up to `maxPages` pages. A preview or mask is a page only in a file that has no other image. */
export async function listTiffPages(
  source: Source,
  { header }: Pick<LoadableImage, "header">,
  maxPages = Infinity,
): Promise<TiffPage[]> {
  const root = await openTiff(source.read);
  const pages: TiffPage[] = [];
  for (let index = 0, directory = root; index < (header.pages ?? 1) && pages.length < maxPages; index++) {
    if (index > 0) directory = await directory.readDirectoryAt(directory.nextOffset);
    if (await isPage(directory)) {
      pages.push({ directory, options: index > 0 ? { page: index } : undefined });
      continue;
    }
    // TIFF/EP stores the full image in a subdirectory of its preview.
    for (const [subifd, child] of (await readSubdirectories(directory)).entries()) {
      if (child.getField(TAG.width) && (await isPage(child)))
        pages.push({ directory: child, options: { page: index, tiff: { subifd } } });
    }
  }
  return pages.length > 0 ? pages : [{ directory: root }];
}

async function isPage(directory: TiffDirectory): Promise<boolean> {
  return !((await directory.readNumberOr(TAG.subfileType, 0)) & NON_PAGE_FLAGS);
}

/**
 * sharp treats floating-point RGB as linear light and encodes it as sRGB, which must be undone before a profile
 * applies.
 */
function asFloatRgb(image: LoadableImage): LoadableImage {
  const icc = image.header.icc && parseIccColorSpace(image.header.icc);
  const space = icc && { ...icc, toLinear: (value: number) => icc.toLinear(fromSrgb(value)) };
  return { ...image, space, isHighBitDepth: true, options: { ...image.options, ignoreIcc: true } };
}

/**
 * Signed, 32-bit and floating-point grayscale has no standard white level: it is 1 if the values fit, else the maximum
 * value.
 */
async function decodeUnboundedGray(image: LoadableImage, box: Box, context: DecodeContext) {
  const size = getStoredFitSize(image, box);
  await context.reserveMemory(estimateLoadMemory(image, box) + 5 * getArea(size) * 4, image);
  const gray = openImage(image)
    .resize({ ...size, fit: "fill" })
    .toColourspace(image.header.space)
    .raw({ depth: "float" });
  const { data, info } = await runPipeline(gray);
  const values = new Float32Array(data.buffer, data.byteOffset, data.length / 4);
  let [min, max] = [Infinity, -Infinity];
  for (const value of values) {
    if (Math.abs(value) < NO_DATA) [min, max] = [Math.min(min, value), Math.max(max, value)];
  }
  // Resizing overshoots a little at edges.
  if (min > -0.25 && max < 1.25) [min, max] = [0, 1];
  const levels = Uint8ClampedArray.from(values, (value) => (255 * (value - min)) / (max - min));
  return normalizeImage(openRaster({ ...info, data: new Uint8Array(levels.buffer) }), image, box);
}
