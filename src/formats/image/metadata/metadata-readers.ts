// Reads each image format's dimensions from its header. No pixel limit applies, since no pixels are decoded.

import type { SharpOptions } from "sharp";
import { throwCorruptError } from "../../../common/decode-errors.ts";
import type { Size } from "../../../common/geometry.ts";
import type { FileMetadata } from "../../../common/metadata.ts";
import type { Source } from "../../../common/source.ts";
import { KiB } from "../../../common/units.ts";
import { readJxlSize } from "../../../engines/jxl/header.ts";
import { getSharpPath, sharp } from "../../../engines/sharp.ts";
import { getOrientedSize } from "../../../image/pixels/normalize.ts";
import { parseBrands, throwMalformedError } from "../../../parsers/boxes.ts";
import { readUint16BE } from "../../../parsers/integers.ts";
import { TAG } from "../../../parsers/tiff.ts";
import { readDib } from "../bitmap/dib.ts";
import { parseIconHeader, parseIconRanges } from "../bitmap/ico-directory.ts";
import { readExrHeader } from "../exr/header.ts";
import { readPrimaryItem } from "../heif/items.ts";
import { getOrientedItemSize } from "../heif/tiled-image.ts";
import { readTrack } from "../heif/track.ts";
import { readJpeg2000Header } from "../jpeg2000/header.ts";
import { parsePsdSize } from "../psd/document.ts";
import { readRawMetadata } from "../raw/metadata.ts";
import { readTgaHeader, TGA_HEADER_BYTES } from "../tga/header.ts";
import { listTiffPages, withSquarePixels } from "../tiff.ts";
import { parseExifDirectories, readJpegSegments } from "./extract-metadata.ts";
import { readPhotoMetadata } from "./photo-metadata.ts";

type MetadataReader = (source: Source) => Promise<FileMetadata>;

const headerReaders: Record<string, MetadataReader> = {
  jpeg: readJpegMetadata,
  gif: readMetadataWithSharp,
  webp: readMetadataWithSharp,
  png: readPngMetadata,
  tiff: readTiffMetadata,
  avif: readHeifMetadata,
  heic: readHeifMetadata,
  raw: readRawMetadata,
  jxl: readJxlSize,
  ico: readIcoMetadata,
  bmp: async (source) => pickSize(readDib(await source.read(14, 2 * KiB))),
  jp2: async (source) => pickSize(await readJpeg2000Header(source)),
  exr: async (source) => pickSize(await readExrHeader(source)),
  tga: async (source) =>
    pickSize(readTgaHeader(await source.read(0, TGA_HEADER_BYTES)) ?? throwCorruptError()),
  psd: async (source) => parsePsdSize(await source.read(0, 22)),
};

export function createImageMetadataReader(format: string): { readMetadata: MetadataReader } {
  return {
    async readMetadata(source) {
      const [header, photo] = await Promise.all([headerReaders[format]?.(source), readPhotoMetadata(source)]);
      return { ...photo, ...header };
    },
  };
}

function pickSize({ width, height }: Size): Size {
  return { width, height };
}

async function readSharpHeader(source: Source, options?: SharpOptions) {
  return sharp(await getSharpPath(source), {
    ...options,
    failOn: "none",
    limitInputPixels: false,
    unlimited: true,
  })
    .metadata()
    .catch(throwCorruptError);
}

async function readMetadataWithSharp(source: Source): Promise<FileMetadata> {
  const { autoOrient, delay = [] } = await readSharpHeader(source);
  const duration = delay.length > 1 ? delay.reduce((sum, ms) => sum + ms) / 1000 : undefined;
  return { ...autoOrient, duration };
}

/** sharp would take most of the job's time, so it is used only for files whose segments are out of order. */
async function readJpegMetadata(source: Source): Promise<FileMetadata> {
  const segments = await readJpegSegments(source);
  const frame = segments.get("frame");
  if (!frame) return readMetadataWithSharp(source);
  const { main } = await parseExifDirectories(segments.get("Exif\0"));
  const size = { width: readUint16BE(frame, 7), height: readUint16BE(frame, 5) };
  return getOrientedSize(size, await main?.readNumber(TAG.orientation));
}

async function readPngMetadata(source: Source): Promise<FileMetadata> {
  const isAnimated = /^(?:(?!IDAT).)*\0\0\0.acTL/s.test((await source.read(0, 8 * KiB)).toString("latin1"));
  return { ...(await readMetadataWithSharp(source)), mime: isAnimated ? "image/apng" : "image/png" };
}

async function readTiffMetadata(source: Source): Promise<FileMetadata> {
  const first = await readSharpHeader(source);
  const pages = await listTiffPages(source, { header: first });
  const { directory, options } = pages[0] ?? throwCorruptError();
  const header = options ? await readSharpHeader(source, options) : first;
  const size = getOrientedSize(await withSquarePixels(header, directory), header.orientation);
  return { ...size, pages: pages.length };
}

async function readHeifMetadata(source: Source): Promise<FileMetadata> {
  const head = await source.read(0, 128);
  const [item, track] = [await readPrimaryItem(source), await readTrack(source)];
  if (!item && !track) throwMalformedError("it has no primary item");
  const brands = parseBrands(head).join();
  const isHevc = /hei[cxms]|hev[cx]/.test(brands);
  return {
    ...(item ? getOrientedItemSize(item) : track?.size),
    mime: brands.includes("avi") ? "image/avif" : isHevc ? "image/heic" : "image/heif",
    duration: track?.runs.reduce((sum, { count, delay }) => sum + (count * delay) / 1000, 0),
  };
}

/** Returns the size of the icon's widest image. */
async function readIcoMetadata(source: Source): Promise<FileMetadata> {
  const ranges = parseIconRanges(await source.read(0, 6 + 16 * 256));
  const sizes = await Promise.all(
    ranges.map(async ({ start }) => parseIconHeader(await source.read(start, 24))),
  );
  return pickSize(sizes.sort((a, b) => b.width - a.width)[0] ?? throwCorruptError());
}
