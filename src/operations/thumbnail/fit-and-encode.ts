import { type Box, canCover, fitInside, getArea, type Size } from "../../common/geometry.ts";
import type { EncodedImage, PictureSpec, PictureType } from "../../common/image-spec.ts";
import { MiB } from "../../common/units.ts";
import type { DecodeContext, DecodedImage } from "../../image/decoder.ts";
import { classifyContent, encodeImage, estimateEncodingMemory } from "../../image/encoders.ts";
import { fitImage, getFittedSize } from "../../image/fit.ts";
import { openRaster, type Raster, toRaster } from "../../image/raster.ts";

export type JobReporter = Pick<DecodeContext, "reserveMemory" | "reportProgress">;

interface FitAndEncodeOptions {
  /** The box that the image was decoded for. */
  box: Box;
  reporter: JobReporter;
  /** The memory that the job uses apart from this call, such as that of a persistent converter. */
  baseBytes?: number;
}

/** Every format's typical memory includes this much for fitting and encoding. */
const PRERESERVED_BYTES = 24 * MiB;
/** Encoders that together need more run sequentially. */
export const MAX_CONCURRENT_ENCODING_BYTES = 128 * MiB;
const MIN_DOWNSCALE_RATIO = 1.9;

/** Fits and encodes an image for each of `specs`. */
export async function fitAndEncodeImages(
  decoded: DecodedImage,
  specs: PictureSpec[],
  { box, reporter, baseBytes = 0 }: FitAndEncodeOptions,
): Promise<EncodedImage[]> {
  const size = decoded.raster ?? fitInside(decoded, box);
  const bytesBySpec = specs.map((spec) =>
    estimateEncodingMemory(getFittedSize(decoded, size, spec), spec.type, decoded.isGraphic),
  );
  const totalBytes = bytesBySpec.reduce((sum, bytes) => sum + bytes);
  const isSequential = totalBytes > MAX_CONCURRENT_ENCODING_BYTES;
  const requiredBytes = 4 * getArea(size) + (isSequential ? Math.max(...bytesBySpec) : totalBytes);
  if (requiredBytes > PRERESERVED_BYTES) await reporter.reserveMemory(baseBytes + requiredBytes);

  const raster =
    decoded.raster ??
    (await toRaster(decoded.image.resize({ ...size, fit: "fill", withoutEnlargement: true })));
  const content = decoded.isGraphic ? classifyContent(raster) : "photo";
  const chainSizes = specs.length > 1 && !isSequential ? specs.map(({ box }) => fitInside(decoded, box)) : [];
  const getSourceRaster = createDownscaleChain(raster, chainSizes);
  const encodeSpec = async (spec: PictureSpec) =>
    encodeImage(fitImage(decoded, await getSourceRaster(fitInside(decoded, spec.box)), spec), {
      type: decoded.isDraft ? selectDraftType(raster, spec) : spec.type,
      content,
      quality: spec.quality,
    });
  if (!isSequential) return Promise.all(specs.map(encodeSpec));
  const images: EncodedImage[] = [];
  for (const spec of specs) {
    reporter.reportProgress(images.length / specs.length);
    images.push(await encodeSpec(spec));
  }
  return images;
}

/** A JPEG encodes in a third of the time, but has no transparency. */
function selectDraftType({ channels }: Raster, { fit }: PictureSpec): PictureType {
  return channels === 3 && fit !== "contain" ? "jpeg" : "webp";
}

/**
 * Returns a function that gives the raster to resize from, for a size. The cost of shrinking is per input pixel, so
 * each of `sizes` is derived from a larger one where that loses no sharpness.
 */
function createDownscaleChain(raster: Raster, sizes: Size[]): (size: Size) => Raster | Promise<Raster> {
  const levels: (Size & { pixels: Promise<Raster> })[] = [];
  const smaller = sizes.filter((size) => canCover(raster, size) && !canCover(size, raster));
  for (const size of smaller.sort((a, b) => getArea(b) - getArea(a))) {
    const inputPixels =
      levels.findLast(({ width }) => width >= MIN_DOWNSCALE_RATIO * size.width)?.pixels ??
      Promise.resolve(raster);
    const pixels = inputPixels.then((input) => toRaster(openRaster(input).resize({ ...size, fit: "fill" })));
    levels.push({ ...size, pixels });
  }
  return (size) =>
    levels.find(({ width, height }) => width === size.width && height === size.height)?.pixels ?? raster;
}
