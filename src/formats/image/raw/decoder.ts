import { ignoreUnlessRetryable, throwCorruptError } from "../../../common/decode-errors.ts";
import { ProofsheetError } from "../../../common/errors.ts";
import { type Box, canCover, fitInside, getArea, type Size } from "../../../common/geometry.ts";
import type { Source } from "../../../common/source.ts";
import { KiB } from "../../../common/units.ts";
import { findProgram, requireProgram } from "../../../engines/programs.ts";
import { getSharpPath } from "../../../engines/sharp.ts";
import type { DecodeContext, Decoder } from "../../../image/decoder.ts";
import { loadHeader, loadImage, readIntoMemory } from "../../../image/pixels/load.ts";
import { getOrientedSize, getStoredFitSize } from "../../../image/pixels/normalize.ts";
import { readUint32BE } from "../../../parsers/integers.ts";
import { decodeJpeg } from "../jpeg/decoder.ts";
import { parseJpegStructure } from "../jpeg/structure.ts";
import { signatures } from "../signatures.ts";
import { readCr3, readCrw } from "./canon.ts";
import { type Extent, hasAspectRatio, type JxlPreview, type Preview, type RawContents } from "./contents.ts";
import { cropPreview, decodeRegion } from "./crop.ts";
import { readRawCrop, readRawMetadata } from "./metadata.ts";
import { readTiffBased } from "./tiff-based.ts";

/** Enough for the EXIF, XMP and ICC segments that precede a preview's frame header. */
const JPEG_HEAD_BYTES = 256 * KiB;
const MAX_JPEG_COUNT = 32;
/** A preview with this fraction of the photo's width or height is sufficient, and has the camera's rendering. */
const MIN_PREVIEW_FRACTION = 0.9;

/**
 * Decodes an embedded preview. The sensor data is developed (demosaiced by LibRaw) only if no preview is large enough.
 */
export const decodeImage: Decoder["decodeImage"] = async (source, spec, context) => {
  const { box } = spec;
  const contents = await readContents(source);
  const crop = await readRawCrop(source);
  const previews = (await findPreviews(source, contents, box, context))
    .flatMap((preview) => (crop ? (cropPreview(preview, crop) ?? []) : preview))
    .sort((a, b) => getArea(a) - getArea(b));
  const largestPreview = previews.at(-1);
  // Most thumbnails skip these reads.
  const isPreviewEnough = largestPreview && getShorterSide(largestPreview) >= getLongerSide(box);
  const photo = isPreviewEnough ? undefined : await readPhotoSize(source);
  async function decodeWithLibRaw() {
    const { decodeSensorData } = await import("./develop.ts");
    const { sensor } = contents;
    if (!crop) return decodeSensorData(source, { photo, sensor }, box, context);
    const frame = getOrientedSize(crop.activeArea, crop.orientation);
    return decodeRegion(crop, crop.activeArea, crop.region, box, context, (frameBox, frameContext) =>
      decodeSensorData(source, { photo: frame, sensor }, frameBox, frameContext),
    );
  }
  if (!largestPreview) {
    requireProgram("dcraw_emu", context.settings);
    return decodeWithLibRaw();
  }
  if (shouldDevelop(largestPreview, photo, box, context)) {
    const developed = await decodeWithLibRaw().catch(ignoreDevelopError);
    if (developed) return developed;
  }
  const orientation =
    crop?.orientation ?? (isAlreadyRotated(largestPreview, contents) ? 1 : contents.orientation);
  const hints = { orientation, space: contents.space };
  if (orientation === undefined) return largestPreview.decode(box, hints, context);
  const targetSize = getStoredFitSize({ ...largestPreview, orientation }, box);
  const isSufficient = (preview: Size) =>
    canCover(preview, targetSize) && hasAspectRatio(preview, largestPreview);
  const preview = (spec.purpose === "thumbnail" && previews.find(isSufficient)) || largestPreview;
  return { ...(await preview.decode(box, hints, context)), ...getOrientedSize(largestPreview, orientation) };
};

/**
 * If renditions were resized from a preview, `built` has the preview's size. `builtVersion` 1 skipped tiled JPEG XL
 * previews, and versions before 3 ignored crops.
 */
export const isAffected: Decoder["isAffected"] = async (source, builtVersion, context, built) =>
  shouldDevelop(built, await readPhotoSize(source), built.box, context) ||
  (builtVersion < 3 && (await readRawCrop(source)) !== undefined) ||
  (builtVersion === 1 &&
    ((await readContents(source)).jxls ?? []).some((jxl) => getArea(jxl) > getArea(built)));

/** Whether LibRaw is installed, and would produce more pixels for `box` than an image of `previewSize`. */
function shouldDevelop(previewSize: Size, photo: Size | undefined, box: Box, { settings }: DecodeContext) {
  if (!photo) return false;
  // Sides are paired by length, since a preview may be rotated. One side is enough: it may be cropped or letterboxed.
  const fraction = Math.max(
    getLongerSide(previewSize) / getLongerSide(photo),
    getShorterSide(previewSize) / getShorterSide(photo),
  );
  const isEnough =
    fraction >= MIN_PREVIEW_FRACTION || Math.round(fraction * photo.width) >= fitInside(photo, box).width;
  return !isEnough && findProgram("dcraw_emu", settings) !== undefined;
}

const getLongerSide = ({ width, height }: Size) => Math.max(width, height);
const getShorterSide = ({ width, height }: Size) => Math.min(width, height);

/** Ignores a LibRaw failure so that the preview is used, unless a retry may succeed. */
function ignoreDevelopError(error: unknown): undefined {
  const isLibRawFailure =
    error instanceof ProofsheetError && (error.retryable === "crashed" || error.code === "converter-missing");
  return isLibRawFailure ? undefined : ignoreUnlessRetryable(error);
}

async function readPhotoSize(source: Source): Promise<Size | undefined> {
  const { width = 0, height = 0 } = (await readRawMetadata(source).catch(ignoreUnlessRetryable)) ?? {};
  return width > 0 && height > 0 ? { width, height } : undefined;
}

async function findPreviews(source: Source, contents: RawContents, box: Box, context: DecodeContext) {
  const previewGroups = await Promise.all(
    contents.jpegs.slice(0, MAX_JPEG_COUNT).map((extent) => openJpegPreview(extent, source)),
  );
  previewGroups.push((contents.jxls ?? []).map((jxl) => createJxlPreview(jxl, source)));
  // An uncompressed preview is nearly always tiny, and sharp could not read it without downloading all of a remote
  // file.
  const canSkipTiffPreviews = !source.file && previewGroups.flat().some((jpeg) => canCover(jpeg, box));
  for (const subifd of canSkipTiffPreviews ? [] : (contents.subifds ?? []))
    previewGroups.push(await openTiffPreview(subifd, source, context));
  return previewGroups.flat();
}

async function readContents(source: Source): Promise<RawContents> {
  const head = await source.read(0, 128);
  if (signatures.cr3(head)) return readCr3(source);
  if (signatures.crw(head)) return readCrw(source);
  if (!signatures.raf(head)) return readTiffBased(source);
  // Fujifilm's header lists a JPEG with all the EXIF, then the sensor settings and the sensor data.
  if (readUint32BE(head, 100) + readUint32BE(head, 104) > source.size) throwCorruptError();
  return { jpegs: [{ position: readUint32BE(head, 84), length: readUint32BE(head, 88) }] };
}

/** Some phones store the preview already rotated, and `orientation` applies only to the sensor data. */
function isAlreadyRotated(preview: Size, { sensor, orientation = 1 }: RawContents): boolean {
  const isWide = ({ width, height }: Size) => width > 1.1 * height;
  return orientation >= 5 && !!sensor && isWide(sensor) && isWide(getOrientedSize(preview, orientation));
}

async function openJpegPreview({ position, length }: Extent, source: Source): Promise<Preview[]> {
  if (position + length > source.size) throwCorruptError();
  const head = await source.read(position, Math.min(length, JPEG_HEAD_BYTES));
  const frame = signatures.jpeg(head) ? parseJpegStructure(head, { headOnly: true }).frame : undefined;
  // Sensor data is often a lossless JPEG.
  if (frame?.precision !== 8 || frame.coding === "lossless") return [];
  const decodePreview: Preview["decode"] = async (box, hints, context) =>
    decodeJpeg(await readIntoMemory(source, context, { position, length }), box, context, hints);
  return [{ width: frame.width, height: frame.height, decode: decodePreview }];
}

function createJxlPreview(jxl: JxlPreview, source: Source): Preview {
  const decodePreview: Preview["decode"] = async (box, { orientation }, context) =>
    (await import("./jxl-preview.ts")).decodeJxlPreview({ ...jxl, orientation }, source, box, context);
  return { width: jxl.width, height: jxl.height, decode: decodePreview };
}

async function openTiffPreview(subifd: number, source: Source, context: DecodeContext): Promise<Preview[]> {
  const image = await loadHeader(
    await getSharpPath(source),
    context,
    subifd < 0 ? {} : { tiff: { subifd } },
  ).catch(ignoreUnlessRetryable);
  if (!image) return [];
  const decodePreview: Preview["decode"] = (box, { orientation, space }, context) =>
    loadImage({ ...image, orientation, space: image.space ?? space }, box, context);
  return [{ width: image.width, height: image.height, decode: decodePreview }];
}
