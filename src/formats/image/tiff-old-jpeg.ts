// Old-style JPEG in TIFF, which scanners still write and sharp's libtiff is built without.

import { throwCorruptError } from "../../common/decode-errors.ts";
import { ProofsheetError } from "../../common/errors.ts";
import type { Source } from "../../common/source.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { readIntoMemory } from "../../image/pixels/load.ts";
import { TAG, type TiffDirectory } from "../../parsers/tiff.ts";
import { parseJpegStructure } from "./jpeg/structure.ts";
import { readStripsOrTiles } from "./raw/contents.ts";
import { signatures } from "./signatures.ts";

export const OLD_JPEG = 6;

const OLD_TAG = { process: 512, restartInterval: 515, quantTables: 519, dcTables: 520, acTables: 521 };
/** JPEG markers, by their names in ITU-T T.81. */
const MARKER = { SOF1: 0xc1, DHT: 0xc4, RST0: 0xd0, SOI: 0xd8, EOI: 0xd9, SOS: 0xda, DQT: 0xdb, DRI: 0xdd };
const PHOTOMETRIC = { rgb: 2, yCbCr: 6 };
/** libjpeg treats components with these IDs as RGB. */
const RGB_IDS = [...Buffer.from("RGB")];
const MAX_UINT16 = 0xffff;

/** Returns the page as a JPEG file. Its header may be in the first strip, separate from the strips, or in tags. */
export async function extractOldJpeg(
  directory: TiffDirectory,
  source: Source,
  context: DecodeContext,
): Promise<Buffer> {
  const strips = await readStripsOrTiles(directory);
  const position = (await directory.readNumber(TAG.jpegOffset)) || (strips[0]?.position ?? 0);
  const declaredBytes = await directory.readNumberOr(TAG.jpegBytes, 0);
  const end = Math.max(position + declaredBytes, ...strips.map((strip) => strip.position + strip.length));
  if (end > source.size || strips.reduce((sum, { length }) => sum + length, 0) > source.size)
    throwCorruptError();
  const bytes = await readIntoMemory(source, context, { position, length: end - position });
  const [scan] = signatures.jpeg(bytes) ? parseJpegStructure(bytes).scans : [];
  const dataOffset = scan ? position + scan.data.byteOffset - bytes.byteOffset : 0;
  const firstStripOffset = strips[0]?.position ?? dataOffset;
  const startsInStrip = scan !== undefined && firstStripOffset >= position && firstStripOffset <= dataOffset;
  if (startsInStrip && (strips.length <= 1 || scan.restartInterval > 0)) return bytes;
  if (startsInStrip || strips.length === 0) throw createLayoutError();

  const header = scan
    ? bytes.subarray(0, dataOffset - position)
    : await buildHeaderFromTags(directory, source);
  const parts = [strips.length > 1 ? await addRestartInterval(header, directory) : header];
  for (const [index, strip] of strips.entries()) {
    const data = await readIntoMemory(source, context, strip);
    const endsInMarker = data.at(-2) === 0xff && data.at(-1) !== 0;
    const next = index === strips.length - 1 ? MARKER.EOI : MARKER.RST0 + (index % 8);
    parts.push(endsInMarker ? data.subarray(0, -2) : data, Buffer.from([0xff, next]));
  }
  return Buffer.concat(parts);
}

/** Builds all the segments that precede the entropy-coded data. Each component's table IDs equal its index. */
async function buildHeaderFromTags(directory: TiffDirectory, source: Source): Promise<Buffer> {
  const readNumber = (tag: number, defaultValue = 0) => directory.readNumberOr(tag, defaultValue);
  const { width, height } = await directory.readSize();
  const count = await readNumber(TAG.samplesPerPixel, 1);
  const photometric = await readNumber(TAG.photometric);
  const [samplingX = 2, samplingY = 2] =
    count === 3 && photometric === PHOTOMETRIC.yCbCr ? await directory.readNumbers(TAG.subsampling) : [1, 1];
  const countMcus = (pixels: number) => Math.ceil(pixels / 8 / samplingX);
  const isSupported =
    (await readNumber(OLD_TAG.process, 1)) === 1 &&
    (count === 1 || (count === 3 && (await readNumber(TAG.planarConfiguration, 1)) === 1)) &&
    countMcus(await readNumber(TAG.tileWidth, width)) === countMcus(width);
  if (!isSupported || Math.max(width, height) > MAX_UINT16) throw createLayoutError();

  const ids = (photometric === PHOTOMETRIC.rgb ? RGB_IDS : [1, 2, 3]).slice(0, count);
  const parts: Buffer[] = [Buffer.from([0xff, MARKER.SOI])];
  for (const index of ids.keys()) {
    const readTableOffset = async (tag: number) =>
      (await directory.readNumbers(tag)).slice(0, index + 1).at(-1) ?? throwCorruptError();
    const quantTable = await source.read(await readTableOffset(OLD_TAG.quantTables), 64);
    parts.push(createSegment(MARKER.DQT, index, ...quantTable));
    for (const [kind, tag] of [OLD_TAG.dcTables, OLD_TAG.acTables].entries()) {
      const table = await source.read(await readTableOffset(tag), 16 + 256);
      const length = table.subarray(0, 16).reduce((sum, codes) => sum + codes, 16);
      parts.push(createSegment(MARKER.DHT, (kind << 4) | index, ...table.subarray(0, length)));
    }
  }
  const components = ids.flatMap((id, index) => [id, index ? 0x11 : (samplingX << 4) | samplingY, index]);
  return Buffer.concat([
    ...parts,
    createSegment(MARKER.SOF1, 8, ...toUint16Bytes(height), ...toUint16Bytes(width), count, ...components),
    createSegment(MARKER.DRI, ...toUint16Bytes(await readNumber(OLD_TAG.restartInterval))),
    createSegment(MARKER.SOS, count, ...ids.flatMap((id, index) => [id, 0x11 * index]), 0, 63, 0),
  ]);
}

/** Each strip is coded independently, like a restart interval. */
async function addRestartInterval(header: Buffer, directory: TiffDirectory): Promise<Buffer> {
  const { width, components } = parseJpegStructure(header, { headOnly: true }).frame ?? throwCorruptError();
  const { samplingX = 1, samplingY = 1 } = (components.length > 1 && components[0]) || {};
  const rows =
    (await directory.readNumber(TAG.tileLength)) ?? (await directory.readNumberOr(TAG.rowsPerStrip, 0));
  const interval = Math.ceil(width / 8 / samplingX) * (rows / 8 / samplingY);
  if (rows % (8 * samplingY) || !(interval > 0 && interval <= MAX_UINT16)) throw createLayoutError();
  const scanOffset = header.lastIndexOf(Buffer.from([0xff, MARKER.SOS]));
  const intervalSegment = createSegment(MARKER.DRI, ...toUint16Bytes(interval));
  return Buffer.concat([header.subarray(0, scanOffset), intervalSegment, header.subarray(scanOffset)]);
}

function createSegment(marker: number, ...body: number[]): Buffer {
  return Buffer.from([0xff, marker, ...toUint16Bytes(body.length + 2), ...body]);
}

function toUint16Bytes(value: number): number[] {
  return [value >> 8, value & 0xff];
}

function createLayoutError(): ProofsheetError {
  return new ProofsheetError("unsupported", "The TIFF has old-style JPEG data in an unsupported layout.");
}
