// PostScript is a program, and is never executed. An EPS is rendered from its best embedded preview.

import { ignoreUnlessRetryable, throwCorruptError, throwParserError } from "../../common/decode-errors.ts";
import { ProofsheetError } from "../../common/errors.ts";
import type { Raster } from "../../common/image-spec.ts";
import type { Source } from "../../common/source.ts";
import { MiB } from "../../common/units.ts";
import { sharp } from "../../engines/sharp.ts";
import type { Decoder } from "../../image/decoder.ts";
import { createImageFromRaster } from "../../image/raster.ts";
import { assertMaxBytes } from "../../parsers/byte-limit.ts";
import { decodeText } from "../../parsers/decode-text.ts";
import { decodeEmbedded } from "../embedded-image.ts";
import { extractXmp, extractXmpThumbnail, parseXmpMetadata } from "./xmp.ts";

/** XMP follows the PostScript prolog, which may be long. */
const MAX_SEARCH_BYTES = 4 * MiB;
const MAX_PREVIEW_BYTES = 256 * MiB;
/** The start of an EPS that has a TIFF or WMF preview beside its PostScript. */
const DOS_MAGIC = "c5d0d3c6";
const DOS_HEADER_BYTES = 30;
/** The header of Photoshop's thumbnail resource (ID 1036), which has no name. */
const PHOTOSHOP_THUMBNAIL = "8BIM\x04\x0c\0\0";

export const decodeImage: Decoder["decodeImage"] = async (source, spec, context) => {
  const { start, tiff, hasMetafile } = await openEps(source);
  const thumbnail =
    extractXmpThumbnail(extractXmp(start)) ?? extractPhotoshopThumbnail(start.toString("latin1"));
  async function decodeTiff() {
    assertMaxBytes("The TIFF preview", tiff.length, MAX_PREVIEW_BYTES);
    if (tiff.offset + tiff.length > source.size) throwParserError("The preview is truncated.");
    await context.reserveMemory(2 * tiff.length);
    const bytes = await source.read(tiff.offset, tiff.length);
    if (thumbnail && !(await isTiffPreferred(bytes, thumbnail))) return undefined;
    return decodeEmbedded(bytes, spec, context);
  }
  if (tiff.length > 0) {
    const decoded = await (thumbnail ? decodeTiff().catch(ignoreUnlessRetryable) : decodeTiff());
    if (decoded) return decoded;
  }
  if (thumbnail) return decodeEmbedded(thumbnail, spec, context);
  const bitmap = parseEpsiPreview(start.toString("latin1"));
  if (bitmap) return createImageFromRaster(bitmap);
  const cause = hasMetafile ? "has only a WMF preview" : "was saved without a preview image";
  const message = `The file ${cause}, and proofsheet does not run PostScript. Save it with a TIFF preview, or as PDF.`;
  throw new ProofsheetError("unsupported", message);
};

export const readMetadata: Decoder["readMetadata"] = async (source) => {
  const { start } = await openEps(source);
  const text = start.toString("latin1");
  const box = /^%%BoundingBox:[ \t]*(-?[\d.]+(?:[ \t]+-?[\d.]+){3})/m.exec(text)?.[1];
  const [left = 0, bottom = 0, right = 0, top = 0] = box?.split(/\s+/).map(Number) ?? [];
  const title = /^%%Title:[ \t]*(.{0,255})/m.exec(text)?.[1]?.replace(/^\((.*)\)\s*$/, "$1") ?? "";
  const xmpMetadata = parseXmpMetadata(extractXmp(start));
  const size = { width: right - left, height: top - bottom };
  return { ...xmpMetadata, title: xmpMetadata.title || decodeText(Buffer.from(title, "latin1")), ...size };
};

async function openEps(source: Source) {
  const header = await source.read(0, DOS_HEADER_BYTES);
  const isDos = header.toString("hex", 0, 4) === DOS_MAGIC;
  if (isDos && header.length < DOS_HEADER_BYTES) throwParserError("The header is truncated.");
  const readSection = (offset: number) => ({
    offset: isDos ? header.readUInt32LE(offset) : 0,
    length: isDos ? header.readUInt32LE(offset + 4) : 0,
  });
  const [code, metafile, tiff] = [readSection(4), readSection(12), readSection(20)];
  if (code.offset > source.size) throwParserError("The PostScript is truncated.");
  const start = await source.read(code.offset, Math.min(code.length || source.size, MAX_SEARCH_BYTES));
  // An embedded document has its own previews and metadata, which must be ignored.
  const end = start.toString("latin1").search(/^%%BeginDocument/m);
  return { start: end < 0 ? start : start.subarray(0, end), tiff, hasMetafile: metafile.length > 0 };
}

/** A TIFF preview has one pixel per point, so that of a small drawing is tiny. It may also be bilevel. */
async function isTiffPreferred(tiff: Buffer, thumbnail: Buffer): Promise<boolean> {
  const { width, bitsPerSample } = await sharp(tiff).metadata().catch(throwCorruptError);
  const thumbnailMetadata = await sharp(thumbnail)
    .metadata()
    .catch(() => undefined);
  return !thumbnailMetadata || (bitsPerSample !== 1 && width >= thumbnailMetadata.width);
}

/** Photoshop writes its resources in hexadecimal comments. The thumbnail is a JPEG after a 28-byte header. */
function extractPhotoshopThumbnail(text: string): Buffer | undefined {
  const start = /^%BeginPhotoshop.*/m.exec(text);
  const resources = start && parseHexComments(start, "%EndPhotoshop");
  const offset = resources?.indexOf(PHOTOSHOP_THUMBNAIL, 0, "latin1") ?? -1;
  if (!resources || offset < 0 || offset + 12 > resources.length) return undefined;
  const jpeg = resources.subarray(offset + 12 + 28, offset + 12 + resources.readUInt32BE(offset + 8));
  return jpeg.length > 0 ? jpeg : undefined;
}

/** Parses an EPSI preview: grayscale rows in hexadecimal comments, in which 0 is white. */
function parseEpsiPreview(text: string): Raster | undefined {
  const match = /^%%BeginPreview:[ \t]*([1-9]\d*)[ \t]+([1-9]\d*)[ \t]+([1248])\b.*/m.exec(text);
  if (!match) return undefined;
  const [width, height, depth] = match.slice(1).map(Number) as [number, number, number];
  const packed = parseHexComments(match, "%%EndPreview");
  const [stride, black] = [Math.ceil((width * depth) / 8), 2 ** depth - 1];
  if (packed.length < stride * height) throwParserError("The preview is truncated.");
  const data = Buffer.alloc(width * height);
  for (let pixel = 0; pixel < data.length; pixel++) {
    const bit = (pixel % width) * depth;
    const byte = packed[Math.floor(pixel / width) * stride + (bit >> 3)] as number;
    data[pixel] = 255 - (((byte >> (8 - depth - (bit & 7))) & black) * 255) / black;
  }
  return { data, width, height, channels: 1 };
}

/** Decodes the hexadecimal comments between a matched line and `end`. */
function parseHexComments({ 0: line, index, input }: RegExpExecArray, end: string): Buffer {
  const hex = input.slice(index + line.length, Math.max(0, input.indexOf(end, index)));
  return Buffer.from(hex.replace(/[%\s]+/g, ""), "hex");
}
