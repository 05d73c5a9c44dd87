// ExifReader needs a file in memory. These ranged reads build a small file with the same metadata.

import type { Source } from "../../../common/source.ts";
import { KiB, MiB } from "../../../common/units.ts";
import { iterateBoxes } from "../../../parsers/boxes.ts";
import { readUint32BE } from "../../../parsers/integers.ts";
import { openTiff, TAG, type TiffDirectory } from "../../../parsers/tiff.ts";
import { readItem, readPrimaryItem, validateItemLength } from "../heif/items.ts";
import { isFrameMarker } from "../jpeg/structure.ts";
import { readMetadataResources } from "../psd/document.ts";
import { readCr3Boxes, readCrwProperties } from "../raw/canon.ts";
import { signatures } from "../signatures.ts";
import { buildMetadataTiff, type MetadataBlocks } from "./metadata-tiff.ts";

/** Larger metadata is an edit history or an embedded image, and is skipped. */
export const MAX_METADATA_BYTES = 2 * MiB;
const MAX_PART_COUNT = 1000;
const CR3_XMP_UUID = "be7acfcb97a942e89c71999491e3afac";

/**
 * Returns a JPEG, PNG, JPEG XL or TIFF that contains only the file's metadata, or `undefined` for a format without any.
 */
export async function extractMetadataFile(source: Source): Promise<Buffer | undefined> {
  const head = await source.read(0, 128);
  if (signatures.jpeg(head)) return extractJpegMetadata(source, 0);
  if (signatures.raf(head)) return extractJpegMetadata(source, readUint32BE(head, 84));
  if (signatures.png(head)) return extractPngMetadata(source);
  if (signatures.jxl(head)) return extractJxlMetadata(source);
  const blocks = await readMetadataBlocks(head, source);
  return blocks && buildMetadataTiff(blocks);
}

async function readMetadataBlocks(head: Buffer, source: Source): Promise<MetadataBlocks | undefined> {
  if (signatures.webp(head)) return readWebpBlocks(source);
  if (signatures.cr3(head)) return readCr3Blocks(source);
  if (signatures.crw(head)) return { texts: (await readCrwProperties(source)).texts };
  if (signatures.tiff(head) || signatures.raw(head)) return readTiffBlocks(source);
  if (head.toString("latin1", 4, 8) === "ftyp") return readHeifBlocks(source);
  if (!signatures.psd(head)) return undefined;
  const { exif, xmp, iptc } = await readMetadataResources(source);
  return { ...(await parseExifDirectories(exif)), xmp, iptc };
}

const MARKER = { start: 0xd8, app1: 0xe1, app13: 0xed, scan: 0xda };
/** Extended XMP, which holds depth maps and similar data, is excluded. */
const METADATA_SEGMENT_PATTERN = /^(Exif\0|http:\/\/ns\.adobe\.com\/xap|Photoshop)/;

async function extractJpegMetadata(source: Source, start: number): Promise<Buffer> {
  const segments = (await readJpegSegments(source, start)).values();
  const emptyScan = Buffer.from([0xff, MARKER.scan, 0, 2, 0, 0]);
  return Buffer.concat([Buffer.from([0xff, MARKER.start]), ...segments, emptyScan]);
}

/** Returns the first segment of each metadata kind, keyed by its identifier, and the frame header under `frame`. */
export async function readJpegSegments(source: Source, start = 0): Promise<Map<string, Buffer>> {
  const head = await source.read(start, 80 * KiB);
  const readRange = async (offset: number, length: number) =>
    offset + length <= head.length
      ? head.subarray(offset, offset + length)
      : source.read(start + offset, length);
  const segments = new Map<string, Buffer>();
  for (let offset = 2, partCount = 0; partCount < MAX_PART_COUNT; partCount++) {
    const header = await readRange(offset, 40);
    const [first, marker = 0] = header;
    if (header.length < 4 || (first === 0xff && marker === MARKER.scan)) break;
    // Some writers leave padding between segments.
    const length = first === 0xff && marker !== 0xff ? 2 + header.readUInt16BE(2) : 1;
    const isApplication = length > 4 && (marker === MARKER.app1 || marker === MARKER.app13);
    const name = isApplication
      ? METADATA_SEGMENT_PATTERN.exec(header.toString("latin1", 4))?.[0]
      : length > 4 && isFrameMarker(marker) && "frame";
    if (name && !segments.has(name)) segments.set(name, await readRange(offset, length));
    offset += length;
  }
  return segments;
}

const PNG_METADATA = /tEXt|zTXt|iTXt|eXIf/;
const PNG_TAIL_BYTES = 128 * KiB;

async function extractPngMetadata(source: Source): Promise<Buffer> {
  let offset = 33; // The signature and IHDR.
  const parts = [await source.read(0, offset)];
  let remainingBytes = 2 * MAX_METADATA_BYTES;
  for (let partCount = 0; partCount < MAX_PART_COUNT; partCount++) {
    const header = await source.read(offset, 8);
    const type = header.toString("latin1", 4);
    if (header.length < 8 || type === "IDAT") break;
    const length = 12 + header.readUInt32BE();
    if (PNG_METADATA.test(type) && length <= Math.min(remainingBytes, MAX_METADATA_BYTES)) {
      parts.push(await source.read(offset, length));
      remainingBytes -= length;
    }
    offset += length;
  }
  // Metadata may also follow the pixel data, and skipping its chunks would take thousands of reads.
  const tail = await source.read(Math.max(offset, source.size - PNG_TAIL_BYTES), PNG_TAIL_BYTES);
  const matchIndex = tail.toString("latin1").search(PNG_METADATA);
  return Buffer.concat(matchIndex < 4 ? parts : [...parts, tail.subarray(matchIndex - 4)]);
}

async function extractJxlMetadata(source: Source): Promise<Buffer> {
  const parts: Buffer[] = [];
  for await (const { type, start, end } of iterateBoxes(source)) {
    if (["JXL ", "ftyp", "Exif", "xml ", "brob"].includes(type) && end - start <= MAX_METADATA_BYTES)
      parts.push(await source.read(start - 8, end - start + 8));
  }
  return Buffer.concat(parts);
}

async function readWebpBlocks(source: Source): Promise<MetadataBlocks> {
  const chunks = new Map<string, Buffer>();
  for (let offset = 12, count = 0; offset + 8 <= source.size && count < 10 * MAX_PART_COUNT; count++) {
    const header = await source.read(offset, 8);
    const [type, length] = [header.toString("latin1", 0, 4), header.readUInt32LE(4)];
    if (["EXIF", "XMP "].includes(type) && length <= MAX_METADATA_BYTES && !chunks.has(type))
      chunks.set(type, await source.read(offset + 8, length));
    offset += 8 + length + (length % 2);
  }
  return { ...(await parseExifDirectories(chunks.get("EXIF"))), xmp: chunks.get("XMP ") };
}

async function readHeifBlocks(source: Source): Promise<MetadataBlocks> {
  const metadataItems = (await readPrimaryItem(source))?.referencedBy.get("cdsc") ?? [];
  const readItemByType = (type: string) => {
    const item = metadataItems.find((candidate) => candidate.type === type);
    return item && validateItemLength(item, source) <= MAX_METADATA_BYTES
      ? readItem(item, source)
      : undefined;
  };
  return { ...(await parseExifDirectories(await readItemByType("Exif"))), xmp: await readItemByType("mime") };
}

async function readCr3Blocks(source: Source): Promise<MetadataBlocks> {
  const { openDirectory } = await readCr3Boxes(source);
  const [main, exif, gps] = await Promise.all(["CMT1", "CMT2", "CMT4"].map(openDirectory));
  const blocks: MetadataBlocks = { main, exif, gps };
  for await (const { type, start, end } of iterateBoxes(source)) {
    const length = Math.max(0, Math.min(end - start - 16, MAX_METADATA_BYTES));
    if (type === "uuid" && (await source.read(start, 16)).toString("hex") === CR3_XMP_UUID)
      blocks.xmp ??= await source.read(start + 16, length);
  }
  return blocks;
}

async function readTiffBlocks(source: Source): Promise<MetadataBlocks> {
  const main = await openTiff(source.read);
  const readBlock = (tag: number) => {
    const { position = 0, size = 0, count = 0 } = main.getField(tag) ?? {};
    return count > 0 && size * count <= MAX_METADATA_BYTES ? source.read(position, size * count) : undefined;
  };
  const directories = await readChildDirectories(main);
  return { ...directories, xmp: await readBlock(TAG.xmp), iptc: await readBlock(TAG.iptc) };
}

/** Containers put an identifier or an offset before the TIFF structure, and writers disagree about which. */
export async function parseExifDirectories(exif: Buffer | undefined): Promise<MetadataBlocks> {
  const start = exif?.toString("latin1", 0, 64).search(/II\*\0|MM\0\*/) ?? -1;
  return exif && start >= 0 ? readChildDirectories(await openTiff(exif.subarray(start))) : {};
}

async function readChildDirectories(main: TiffDirectory): Promise<MetadataBlocks> {
  return { main, exif: await main.readChild(TAG.exif), gps: await main.readChild(TAG.gps) };
}
