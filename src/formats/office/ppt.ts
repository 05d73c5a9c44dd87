import { createEncryptedError } from "../../common/decode-errors.ts";
import type { FileMetadata } from "../../common/metadata.ts";
import { readUint32LE } from "../../parsers/integers.ts";
import { type CompoundContent, createCorruptDocumentError } from "./document.ts";
import { countVisibleSlides, listVisibleSlides, type Slide } from "./slides.ts";

/** Record types, from [MS-PPT]. */
const [DOCUMENT, SLIDE_LIST, SLIDE_ENTRY, UNKNOWN] = [1000, 4080, 1011, 0x7fff];
const DOCUMENT_ATOM = 1001;
const USER_EDIT = { type: 4085, documentIdOffset: 16 };
const SLIDE_SHOW_INFO = { type: 1017, flagsOffset: 10, hiddenFlag: 0b100 };
const [SLIDE, DRAWING, DIRECTORY, PLACEHOLDER] = [1006, 1036, 6002, 3011];
const [TEXT_REFERENCE, TEXT_HEADER, WIDE_TEXT, NARROW_TEXT] = [3998, 3999, 4000, 4008];
/** From [MS-ODRAW]. */
const [SHAPES, GROUP, SHAPE, TEXT_BOX, SHAPE_DATA] = [0xf002, 0xf003, 0xf004, 0xf00d, 0xf011];
const UNITS_PER_POINT = 8;
const EMBEDDED_OBJECT = Buffer.from([0x11, 0x10]);
const HEADER_BYTES = 8;
const ENCRYPTED_USER = 0xf3d1c4df;

export function openPpt(stream: Buffer, streams: Map<string, Buffer>): CompoundContent {
  const user = streams.get("current user");
  if (streams.has("encryptedsummary") || (user && readUint32LE(user, 12) === ENCRYPTED_USER))
    throw createEncryptedError();
  const documents = findRecords(stream, DOCUMENT);
  if (documents.length === 0) throw createCorruptDocumentError("The presentation has no document record.");
  const offsets = readOffsetsById(stream);
  const document = findCurrentDocument(stream, documents, offsets);
  const slides = readSlides(stream, document, offsets);
  return {
    extension: "ppt",
    application: "impress",
    readMetadata: () => parseSlideMetadata(document, slides),
    trim() {
      const view = listVisibleSlides(slides)?.[0];
      hideLaterSlides(documents, view?.index ?? 0);
      return view;
    },
    prepareAllSheets: () => listVisibleSlides(slides),
    sanitize() {
      hideEmptyPlaceholders(stream, documents, offsets);
      hideEmbeddedDocuments(stream);
    },
  };
}

/** An incremental save leaves earlier document records in the stream. The last UserEditAtom names the current one. */
function findCurrentDocument(stream: Buffer, documents: Buffer[], offsets: Map<number, number>): Buffer {
  const edit = findRecords(stream, USER_EDIT.type).at(-1);
  const offset = edit && offsets.get(readUint32LE(edit, HEADER_BYTES + USER_EDIT.documentIdOffset));
  const current = documents.find(({ byteOffset }) => byteOffset - stream.byteOffset === offset);
  return current ?? (documents.at(-1) as Buffer);
}

function readSlides(stream: Buffer, document: Buffer, offsets: Map<number, number>): Slide[] {
  const isHidden = (slide: Buffer) =>
    findDescendants(slide, SLIDE_SHOW_INFO.type).some(
      (info) => (info[HEADER_BYTES + SLIDE_SHOW_INFO.flagsOffset] ?? 0) & SLIDE_SHOW_INFO.hiddenFlag,
    );
  const hiddenSlides = findRecords(stream, SLIDE).filter(isHidden);
  const hiddenOffsets = new Set<unknown>(
    hiddenSlides.map(({ byteOffset }) => byteOffset - stream.byteOffset),
  );
  return getSlideLists(document)
    .flat()
    .filter((record) => getRecordType(record) === SLIDE_ENTRY)
    .map((entry) => ({ isHidden: hiddenOffsets.has(offsets.get(readUint32LE(entry, HEADER_BYTES))) }));
}

function parseSlideMetadata(document: Buffer, slides: Slide[]): FileMetadata {
  const [atom] = findDescendants(document, DOCUMENT_ATOM);
  const readPoints = (offset: number) => atom && readUint32LE(atom, HEADER_BYTES + offset) / UNITS_PER_POINT;
  return { pages: countVisibleSlides(slides), width: readPoints(0), height: readPoints(4) };
}

/** The lists of masters and of notes have other instance numbers. */
function getSlideLists(document: Buffer): Buffer[][] {
  return findDescendants(document, SLIDE_LIST)
    .filter((list) => list.readUInt16LE(0) >> 4 === 0)
    .map((list) => parseRecords(list.subarray(HEADER_BYTES)));
}

function hideLaterSlides(documents: Buffer[], lastIndex: number): void {
  for (const records of documents.flatMap(getSlideLists)) {
    const next = records.filter((record) => getRecordType(record) === SLIDE_ENTRY)[lastIndex + 1];
    for (const record of next ? records.slice(records.indexOf(next)) : []) record.writeUInt16LE(UNKNOWN, 2);
  }
}

/** LibreOffice would render the placeholders' prompt text, as in an editor. */
function hideEmptyPlaceholders(stream: Buffer, documents: Buffer[], offsets: Map<number, number>): void {
  // The slide list may contain each slide's texts, which its shapes then reference by index.
  const textFlagsByOffset = new Map<number | undefined, boolean[]>();
  let hasTextByIndex: boolean[] = [];
  for (const record of documents.flatMap(getSlideLists).flat()) {
    if (getRecordType(record) === SLIDE_ENTRY) {
      hasTextByIndex = [];
      textFlagsByOffset.set(offsets.get(readUint32LE(record, HEADER_BYTES)), hasTextByIndex);
    } else if (getRecordType(record) === TEXT_HEADER) hasTextByIndex.push(false);
    else if (isText(record)) hasTextByIndex[hasTextByIndex.length - 1] = true;
  }
  for (const slide of findRecords(stream, SLIDE)) {
    const textFlags = textFlagsByOffset.get(slide.byteOffset - stream.byteOffset);
    const hasText = (record: Buffer) =>
      getRecordType(record) === TEXT_REFERENCE
        ? (textFlags?.[readUint32LE(record, HEADER_BYTES)] ?? true)
        : isText(record);
    for (const shape of findDescendants(slide, DRAWING, SHAPES, GROUP, SHAPE)) {
      const [box] = findDescendants(shape, TEXT_BOX);
      const isEmpty = box && !parseRecords(box.subarray(HEADER_BYTES)).some(hasText);
      if (isEmpty && findDescendants(shape, SHAPE_DATA, PLACEHOLDER).length > 0)
        shape.writeUInt16LE(UNKNOWN, 2);
    }
  }
}

/**
 * A PersistDirectoryAtom lists runs of offsets, each preceded by its first ID and its length. A later one overrides
 * an earlier one.
 */
function readOffsetsById(stream: Buffer): Map<number, number> {
  const offsets = new Map<number, number>();
  for (const directory of findRecords(stream, DIRECTORY)) {
    let [id, remainingCount] = [0, 0];
    for (let offset = HEADER_BYTES; offset + 4 <= directory.length; offset += 4) {
      const value = readUint32LE(directory, offset);
      if (remainingCount-- > 0) offsets.set(id++, value);
      else [id, remainingCount] = [value & 0xfffff, value >>> 20];
    }
  }
  return offsets;
}

function isText(record: Buffer): boolean {
  return [WIDE_TEXT, NARROW_TEXT].includes(getRecordType(record)) && record.length > HEADER_BYTES;
}

/** Returns the descendant records at `path`, a sequence of record types. */
function findDescendants(record: Buffer, ...path: number[]): Buffer[] {
  let records = [record];
  for (const type of path)
    records = records.flatMap((parent) => findRecords(parent.subarray(HEADER_BYTES), type));
  return records;
}

function findRecords(bytes: Buffer, type: number): Buffer[] {
  return parseRecords(bytes).filter((record) => getRecordType(record) === type);
}

/**
 * Embedded documents are located by offset and so may be anywhere: their type is followed by two lengths and a zlib
 * header.
 */
function hideEmbeddedDocuments(stream: Buffer): void {
  const findNext = (from: number) => stream.indexOf(EMBEDDED_OBJECT, from);
  for (let offset = findNext(0); offset >= 0 && offset + 12 <= stream.length; offset = findNext(offset + 1)) {
    const zlib = stream.readUInt16BE(offset + 10);
    if ((zlib & 0x8f00) === 0x0800 && zlib % 31 === 0) stream.writeUInt16LE(UNKNOWN, offset);
  }
}

/** Returns each record with its header, as a view of `bytes`. */
function parseRecords(bytes: Buffer): Buffer[] {
  const records: Buffer[] = [];
  for (let offset = 0; offset + HEADER_BYTES <= bytes.length; ) {
    const end = offset + HEADER_BYTES + bytes.readUInt32LE(offset + 4);
    if (bytes.readUInt16LE(offset + 2) !== 0) records.push(bytes.subarray(offset, end));
    offset = end;
  }
  return records;
}

function getRecordType(record: Buffer): number {
  return record.readUInt16LE(2);
}
