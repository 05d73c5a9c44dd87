import { throwCorruptError } from "../../../common/decode-errors.ts";
import { ProofsheetError } from "../../../common/errors.ts";
import type { Box } from "../../../common/geometry.ts";
import { MiB } from "../../../common/units.ts";
import type { DecodeContext, DecodedImage, Decoder } from "../../../image/decoder.ts";
import { type LoadableImage, loadHeader, loadImage, readIntoMemory } from "../../../image/pixels/load.ts";
import {
  getOrientedSize,
  getStoredFitSize,
  normalizeImage,
  type StoredImage,
} from "../../../image/pixels/normalize.ts";
import { openRaster } from "../../../image/raster.ts";
import { openTiff } from "../../../parsers/tiff.ts";
import { readExifColorSpace } from "../adobe-rgb.ts";
import { decodeEighthScale } from "./block-means.ts";
import { type JpegStructure, parseJpegStructure } from "./structure.ts";
import { isJpegComplete } from "./truncation-check.ts";

export const decodeImage: Decoder["decodeImage"] = async (source, spec, context) => {
  const { box, fit, position = "center" } = spec;
  const crop = fit === "cover" && position !== "attention" ? position : undefined;
  return decodeJpeg(await readIntoMemory(source, context), box, context, { crop });
};

/**
 * Container metadata for an embedded JPEG. `orientation` overrides the JPEG's; `space` applies if the JPEG has no
 * profile.
 */
export type ContainerHints = Pick<StoredImage, "orientation" | "space" | "crop">;

/**
 * Decodes only the DC coefficients if they give enough pixels for `box`. EXIF thumbnails and MPF (Multi-Picture Format)
 * previews are never used: lossless editors copy them unchanged, so they can show pixels that were removed.
 */
export async function decodeJpeg(
  bytes: Buffer,
  box: Box,
  context: DecodeContext,
  hints: ContainerHints = {},
): Promise<DecodedImage> {
  const structure = parseJpegStructure(bytes);
  const { frame, end } = structure;
  if (frame && end && (frame.precision === 12 || frame.coding === "lossless")) {
    throw new ProofsheetError("unsupported", "Lossless and 12-bit JPEG are not supported.");
  }
  // Data after the image, such as a gain map or a motion photo's video, is not displayed and must not cause a failure.
  const image = await loadJpegHeader(bytes.subarray(0, end), context, hints);
  const targetSize = getStoredFitSize(image, box);
  const canUseEighthScale = image.width >= 8 * targetSize.width && image.height >= 8 * targetSize.height;
  // Only sharp can apply any other profile, and only to the file that contains it.
  if (end && canUseEighthScale && (image.space || !image.header.icc)) {
    const requiredBytes = 8 * MiB + 2 * bytes.length + (image.width * image.height) / 4;
    await context.reserveMemory(requiredBytes, getOrientedSize(image, image.orientation));
    const eighth = decodeEighthScale(structure);
    if (eighth) return normalizeImage(openRaster(eighth), image, box);
  }
  return decodeFullJpeg(structure, image, box, context);
}

async function loadJpegHeader(bytes: Buffer, context: DecodeContext, hints: ContainerHints) {
  const image = await loadHeader(bytes, context, { failOn: "none" });
  const { icc, exif, space } = image.header;
  if (!icc && space === "srgb") {
    // The TIFF structure follows "Exif" and two zeros.
    image.space = hints.space ?? (exif && (await readExifColorSpace(await openTiff(exif.subarray(6)))));
  }
  return { ...image, crop: hints.crop, orientation: hints.orientation ?? image.orientation };
}

/** libjpeg only warns, both for harmless deviations and for missing data, so `isJpegComplete` distinguishes them. */
async function decodeFullJpeg(
  structure: JpegStructure,
  image: LoadableImage,
  box: Box,
  context: DecodeContext,
): Promise<DecodedImage> {
  let hasWarned = false;
  const onWarning = () => {
    hasWarned = true;
  };
  const decodeWithFailOn = (failOn: "warning" | "none") =>
    loadImage({ ...image, onWarning, options: { ...image.options, failOn } }, box, context);
  if (!structure.end)
    return isMissingOnlyEndMarker(structure) ? decodeWithFailOn("none") : throwCorruptError();
  const decoded = await decodeWithFailOn("warning").catch((error: ProofsheetError) => {
    if (error.code !== "corrupt" || !isJpegComplete(structure)) throw error;
  });
  if (!decoded) return decodeWithFailOn("none");
  // libvips fails on a warning when it starts the next strip, so a warning from the last strip is only reported.
  if (hasWarned && hasHuffmanTables(structure) && !isJpegComplete(structure)) throwCorruptError();
  return decoded;
}

/** Frames from a video omit their Huffman tables, and arithmetic coding has none. */
function hasHuffmanTables({ scans }: JpegStructure): boolean {
  return scans.every(({ parts }) => parts.every(({ dcTable, acTable }) => dcTable && acTable));
}

/** An interrupted download may end in zeros, which would parse as entropy-coded data. */
function isMissingOnlyEndMarker(structure: JpegStructure): boolean {
  const tail = structure.scans.at(-1)?.data.subarray(-64);
  const endsInZeros = tail?.every((byte) => byte === 0);
  return !endsInZeros && hasEveryScan(structure) && isJpegComplete(structure);
}

/** A progressive file truncated between two scans lacks the low bits of some coefficients. */
function hasEveryScan({ frame, scans }: JpegStructure): boolean {
  if (frame?.coding !== "progressive") return frame?.coding === "baseline";
  return frame.components.every((_, index) => {
    const finished = new Uint8Array(64);
    for (const { parts, lowestBit, firstCoefficient, lastCoefficient } of scans) {
      if (lowestBit === 0 && parts.some(({ component }) => component === index))
        finished.fill(1, firstCoefficient, lastCoefficient + 1);
    }
    return !finished.includes(0);
  });
}
