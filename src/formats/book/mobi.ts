// A Kindle book is a Palm database. Its first record holds the metadata, and DRM encrypts only the text records.
import iconv from "iconv-lite";
import { throwParserError } from "../../common/decode-errors.ts";
import type { Source } from "../../common/source.ts";
import { MiB } from "../../common/units.ts";
import type { Decoder } from "../../image/decoder.ts";
import { decodeEmbedded } from "../embedded-image.ts";
import { toPlainDescription } from "./description.ts";
import { createTitlePageDecoder } from "./title-page.ts";

/** Offsets in the file. */
const [RECORD_COUNT_OFFSET, RECORD_LIST_OFFSET] = [76, 78];
/** Offsets in the first record. */
const OFFSETS = { mobi: 16, length: 20, encoding: 28, name: 84, nameLength: 88, firstImage: 108 };
/** Field types in the EXTH block, which follows the MOBI header. */
const FIELD = { author: 100, description: 103, rights: 109, cover: 201, thumbnail: 202, title: 503 };
const MAX_RECORD_BYTES = 16 * MiB;

/** Decodes the cover, or else renders a title page. */
export const decodeImage: Decoder["decodeImage"] = async (source, spec, context) => {
  const { covers, readRecord, title, author } = await readBook(source);
  for (const index of covers) {
    // Books from the Kindle store may have a placeholder where an image was removed.
    const decoded = await decodeEmbedded(await readRecord(index), spec, context).catch((error) => {
      if (error.code !== "unsupported") throw error;
    });
    if (decoded) return decoded;
  }
  return createTitlePageDecoder(title, author)(source, spec, context);
};

export const readMetadata: Decoder["readMetadata"] = async (source) => {
  const { title, author, caption, copyright } = await readBook(source);
  return { title, author, caption, copyright };
};

async function readBook(source: Source) {
  const { count, readRecord } = await openRecords(source);
  const header = await readRecord(0);
  const signature = header.toString("latin1", OFFSETS.mobi, OFFSETS.mobi + 4);
  if (header.length < OFFSETS.name || signature !== "MOBI") throwParserError("The book has no MOBI header.");
  const readUint32 = (offset: number) =>
    offset + 4 <= header.length ? header.readUInt32BE(offset) : Number.NaN;
  const fields = parseExthFields(header.subarray(OFFSETS.mobi + readUint32(OFFSETS.length)));
  const getFieldValues = (type: number) => fields.get(type) ?? [];
  const decodeString = (bytes: Buffer) =>
    iconv.decode(bytes, readUint32(OFFSETS.encoding) === 65001 ? "utf-8" : "cp1252");
  const getFieldTexts = (type: number) => getFieldValues(type).map(decodeString);
  const name = header.subarray(readUint32(OFFSETS.name)).subarray(0, readUint32(OFFSETS.nameLength));
  return {
    readRecord,
    covers: [FIELD.cover, FIELD.thumbnail]
      .flatMap((type) => getFieldValues(type).find(({ length }) => length === 4) ?? [])
      .map((value) => readUint32(OFFSETS.firstImage) + value.readUInt32BE())
      .filter((index) => index < count),
    title: getFieldTexts(FIELD.title)[0] || decodeString(name),
    author: getFieldTexts(FIELD.author).join(", "),
    caption: toPlainDescription(getFieldTexts(FIELD.description)[0]),
    copyright: getFieldTexts(FIELD.rights)[0],
  };
}

async function openRecords(source: Source) {
  const head = await source.read(0, RECORD_LIST_OFFSET);
  const count = head.length === RECORD_LIST_OFFSET ? head.readUInt16BE(RECORD_COUNT_OFFSET) : 0;
  const list = await source.read(RECORD_LIST_OFFSET, 8 * count);
  if (count === 0 || list.length < 8 * count) throwParserError("The list of records is truncated.");
  const getRecordOffset = (index: number) => (index < count ? list.readUInt32BE(8 * index) : source.size);
  async function readRecord(index: number): Promise<Buffer> {
    const [start, end] = [getRecordOffset(index), getRecordOffset(index + 1)];
    if (start > end || end > source.size) throwParserError(`Record ${index} is truncated.`);
    return source.read(start, Math.min(end - start, MAX_RECORD_BYTES));
  }
  return { count, readRecord };
}

/** Returns the values of each field type. */
function parseExthFields(block: Buffer): Map<number, Buffer[]> {
  const fields = new Map<number, Buffer[]>();
  if (block.length < 12 || block.toString("latin1", 0, 4) !== "EXTH") return fields;
  const count = Math.min(block.readUInt32BE(8), 4096);
  for (let offset = 12, index = 0; index < count && offset + 8 <= block.length; index++) {
    const [type, end] = [block.readUInt32BE(offset), offset + Math.max(8, block.readUInt32BE(offset + 4))];
    const values = fields.get(type) ?? [];
    values.push(block.subarray(offset + 8, end));
    fields.set(type, values);
    offset = end;
  }
  return fields;
}
