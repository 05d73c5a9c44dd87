import { createEncryptedError } from "../../common/decode-errors.ts";
import { readInt32LE, readUint8, readUint16LE, readUint32LE } from "../../parsers/integers.ts";
import { type CompoundContent, createCorruptDocumentError } from "./document.ts";

/** Offsets in the File Information Block of Word 97 and later, from [MS-DOC]. */
const FIB = {
  version: 2,
  flags: 10,
  textLength: 76,
  footnoteLength: 80,
  footnoteTableLength: 174,
  commentTableLength: 190,
  properties: 402,
};
const WORD_97 = 0xc1;
const ENCRYPTED = 0x100;
const RETAINED_CHARACTER_COUNT = 30_000;
const SHOW_CHANGES = 0x18;
const SECOND_TABLE = 0x200;
/** FIB offsets that locate the fields of the text, headers, footnotes, endnotes and text boxes. */
const FIELD_LIST_OFFSETS = [16, 17, 18, 48, 57, 59].map((index) => 154 + 8 * index);
const [FIELD_BEGINS, UNKNOWN_FIELD] = [0x13, 2];
/** The field types that must keep their saved text: REF, NUMPAGES, FILENAME, PAGEREF and NOTEREF, and file includes. */
const STATIC_FIELDS = new Set([3, 26, 29, 37, 72, 36, 55, 67, 68]);

export function openDoc(stream: Buffer, streams: Map<string, Buffer>): CompoundContent {
  if (stream[1] !== 0xa5)
    throw createCorruptDocumentError("The WordDocument stream has an invalid signature.");
  if (readUint16LE(stream, FIB.flags) & ENCRYPTED) throw createEncryptedError();
  const kind = { extension: "doc", application: "writer" } as const;
  if (readUint16LE(stream, FIB.version) < WORD_97) return { ...kind, trim: () => undefined };
  const table = streams.get(readUint16LE(stream, FIB.flags) & SECOND_TABLE ? "1table" : "0table");
  if (!table) throw createCorruptDocumentError("The table stream is missing.");
  return { ...kind, trim: () => truncateText(stream), sanitize: () => sanitizeDoc(stream, table) };
}

/** Makes fields show their saved text, and hides comments and tracked changes. */
function sanitizeDoc(stream: Buffer, table: Buffer): void {
  const readField = (offset: number) => readUint32LE(stream, offset);
  for (const offset of FIELD_LIST_OFFSETS)
    disableFieldUpdates(table.subarray(readField(offset)).subarray(0, readField(offset + 4)));
  stream.writeUInt32LE(0, FIB.commentTableLength);
  const changeFlags = readField(FIB.properties) + 7;
  table[changeFlags] = (table[changeFlags] ?? 0) & ~SHOW_CHANGES;
}

/** A list has a 4-byte position for each field mark and for its end, then two bytes per mark. */
function disableFieldUpdates(list: Buffer): void {
  const markCount = Math.floor((list.length - 4) / 6);
  for (let offset = list.length - 2 * markCount; offset < list.length; offset += 2) {
    if ((readUint8(list, offset) & 0x1f) === FIELD_BEGINS && STATIC_FIELDS.has(readUint8(list, offset + 1)))
      list[offset + 1] = UNKNOWN_FIELD;
  }
}

/** Truncates the main text of a long document. */
function truncateText(stream: Buffer): undefined {
  const length = readInt32LE(stream, FIB.textLength);
  // Truncation discards the footnotes, so the threshold is much higher for a document that has them.
  const hasFootnotes = readInt32LE(stream, FIB.footnoteLength) > 0;
  if (length < RETAINED_CHARACTER_COUNT * (hasFootnotes ? 10 : 2)) return;
  const paddedFootnoteLength = readInt32LE(stream, FIB.footnoteLength) + length - RETAINED_CHARACTER_COUNT;
  if (paddedFootnoteLength < 0 || paddedFootnoteLength >= 2 ** 31)
    throw createCorruptDocumentError("The declared text length is out of range.");
  // Headers and text boxes are located by summing the preceding lengths, so the footnote length absorbs the difference.
  stream.writeInt32LE(RETAINED_CHARACTER_COUNT, FIB.textLength);
  stream.writeInt32LE(paddedFootnoteLength, FIB.footnoteLength);
  stream.writeUInt32LE(0, FIB.footnoteTableLength);
}
