// LibreOffice Draw would center a metafile on a default page, so it is wrapped in a drawing whose page has the
// metafile's aspect ratio.

import type { Size } from "../../common/geometry.ts";
import { readInt32LE, readUint16LE, readUint32LE } from "../../parsers/integers.ts";
import { createCorruptDocumentError } from "./document.ts";

const POINTS_PER_INCH = 72;
/** A fixed page size prevents rounding of a tiny image, and keeps a huge one within Draw's limits. */
const PAGE_POINTS = 600;
/** Offsets, a unit and record types, from [MS-EMF] and [MS-WMF]. */
const emf = { frame: 24, signature: 40, length: 48, unitsPerInch: 2540 };
const wmf = { placeable: 0x9ac6cdd7, placeableLength: 22, bounds: 6, unitsPerInch: 14, headerLength: 18 };
const [END_OF_FILE, SET_WINDOW_EXTENT] = [0, 0x20c];
/** A PICT file usually starts with 512 application-specific bytes. */
const pict = { start: 512, frame: 514, version: 522, version2: "001102ff0c00" };

/**
 * Returns an EMF, WMF or PICT file's size in points, if declared, and a builder for a flat OpenDocument that displays
 * it.
 */
export function wrapMetafile(file: Buffer): { size?: Size; buildDrawing(): Buffer } {
  const bytes = normalizePict(file) ?? file;
  const { unitsPerInch, ...frame } = readMetafileFrame(bytes);
  const [width, height] = [Math.abs(frame.width), Math.abs(frame.height)];
  if (width === 0 || height === 0) throw createCorruptDocumentError("The metafile declares no size.");
  const getScaledSize = (scale: number) => ({ width: width * scale, height: height * scale });
  return {
    size: unitsPerInch ? getScaledSize(POINTS_PER_INCH / unitsPerInch) : undefined,
    buildDrawing: () => buildFlatDrawing(bytes, getScaledSize(PAGE_POINTS / Math.max(width, height))),
  };
}

/**
 * Returns a PICT file with a zeroed 512-byte header, since LibreOffice detects an image's format by its first bytes.
 */
function normalizePict(file: Buffer): Buffer | undefined {
  const offset = pict.version - pict.start;
  const hasVersion2 = (bytes: Buffer) => bytes.toString("hex", offset, offset + 6) === pict.version2;
  const pictData = [file.subarray(pict.start), file].find(hasVersion2);
  return pictData && Buffer.concat([Buffer.alloc(pict.start), pictData]);
}

function readMetafileFrame(bytes: Buffer): Size & { unitsPerInch?: number } {
  if (readUint32LE(bytes, 0) === 1 && bytes.toString("latin1", emf.signature, emf.signature + 4) === " EMF") {
    if (readUint32LE(bytes, emf.length) > bytes.length) throw createCorruptDocumentError();
    const readSide = (offset: number) =>
      readInt32LE(bytes, emf.frame + offset + 8) - readInt32LE(bytes, emf.frame + offset);
    return { width: readSide(0), height: readSide(4), unitsPerInch: emf.unitsPerInch };
  }
  if (readUint32LE(bytes, 0) === wmf.placeable) {
    const extent = readWindowExtent(bytes, wmf.placeableLength);
    const readSide = (offset: number) =>
      readInt16LE(bytes, wmf.bounds + offset + 4) - readInt16LE(bytes, wmf.bounds + offset);
    if (readSide(0) === 0 || readSide(2) === 0) return extent;
    return { width: readSide(0), height: readSide(2), unitsPerInch: readUint16LE(bytes, wmf.unitsPerInch) };
  }
  if (readUint32LE(bytes, 0) !== 0) return readWindowExtent(bytes, 0);
  const readSide = (offset: number) =>
    bytes.readInt16BE(pict.frame + offset + 4) - bytes.readInt16BE(pict.frame + offset);
  return { width: readSide(2), height: readSide(0), unitsPerInch: POINTS_PER_INCH };
}

/** Returns the first window extent that a WMF file sets. Iterating the records also detects truncation. */
function readWindowExtent(bytes: Buffer, start: number): Size {
  let extent: Size | undefined;
  for (let offset = start + wmf.headerLength; offset !== bytes.length; ) {
    const [length, type] = [2 * readUint32LE(bytes, offset), readUint16LE(bytes, offset + 4)];
    if (type === END_OF_FILE) break;
    if (length < 6) throw createCorruptDocumentError();
    if (type === SET_WINDOW_EXTENT)
      extent ??= { height: readInt16LE(bytes, offset + 6), width: readInt16LE(bytes, offset + 8) };
    offset += length;
  }
  // Without a window extent, a metafile scales to its destination.
  return extent ?? { width: 4, height: 3 };
}

function readInt16LE(bytes: Buffer, offset: number): number {
  return (readUint16LE(bytes, offset) << 16) >> 16;
}

function buildFlatDrawing(bytes: Buffer, size: Size): Buffer {
  const [width, height] = [size.width, size.height].map((side) => `${Math.max(1, side).toFixed(2)}pt`);
  const prefixes = {
    office: "office",
    style: "style",
    draw: "drawing",
    fo: "xsl-fo-compatible",
    svg: "svg-compatible",
  };
  const namespaces = Object.entries(prefixes).map(
    ([prefix, name]) => `xmlns:${prefix}="urn:oasis:names:tc:opendocument:xmlns:${name}:1.0"`,
  );
  return Buffer.from(`<?xml version="1.0" encoding="UTF-8"?>
<office:document ${namespaces.join(" ")} office:version="1.2" office:mimetype="application/vnd.oasis.opendocument.graphics">
<office:styles/><office:automatic-styles><style:page-layout style:name="layout">
<style:page-layout-properties fo:page-width="${width}" fo:page-height="${height}" fo:margin-top="0pt" fo:margin-bottom="0pt" fo:margin-left="0pt" fo:margin-right="0pt"/>
</style:page-layout></office:automatic-styles>
<office:master-styles><style:master-page style:name="master" style:page-layout-name="layout"/></office:master-styles>
<office:body><office:drawing><draw:page draw:master-page-name="master">
<draw:frame svg:x="0pt" svg:y="0pt" svg:width="${width}" svg:height="${height}">
<draw:image><office:binary-data>${bytes.toString("base64")}</office:binary-data></draw:image>
</draw:frame></draw:page></office:drawing></office:body></office:document>`);
}
