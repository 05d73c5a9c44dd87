import { decodeXML } from "entities/decode";
import { ProofsheetError } from "../../common/errors.ts";
import { createPageNotFoundError } from "../../common/image-spec.ts";
import type { FileMetadata } from "../../common/metadata.ts";
import { MiB } from "../../common/units.ts";
import {
  type SanitizedDocument,
  type SheetView,
  TYPICAL_OFFICE_MEMORY_BYTES,
} from "../../engines/libreoffice/request.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import type { Tag } from "../../parsers/xml.ts";

/** An open document. Its methods are independent, but `sanitize` is called last, so that nothing can undo it. */
export interface OfficeDocument extends Pick<SanitizedDocument, "application"> {
  /** Estimated bytes needed to load the entire document, in this process and in LibreOffice. */
  memory: number;
  /** Set for a workbook whose sheets are faster to trim individually than to load together. */
  isLargeWorkbook?: boolean;
  /** Returns the declared metadata. `pages` is set only if LibreOffice is certain to produce the same count. */
  readMetadata(): Promise<FileMetadata>;
  /** Trims the document to its first page or visible slide, or to the top rows of the sheet that is `page`. */
  trim(rows: number, page: number): Promise<SheetView | undefined>;
  /** Called instead of `trim`. Prepares all sheets or slides, and lists those that are pages. */
  prepareAllSheets?(): Promise<SheetView[] | undefined>;
  /** Returns a copy of the remaining content, without external links, macros, embedded documents or revision marks. */
  sanitize(): Promise<SanitizedDocument>;
}

/** The document in a compound file. Its methods modify its streams in place. */
export interface CompoundContent
  extends Pick<SanitizedDocument, "extension" | "application" | "mayBeEncrypted" | "mayOpenFiles"> {
  isLargeWorkbook?: boolean;
  readMetadata?(): FileMetadata;
  trim(rows: number, page: number): Promise<SheetView> | SheetView | undefined;
  prepareAllSheets?(): SheetView[] | undefined;
  sanitize?(): void;
}

/** A workbook with at most this much sheet XML loads quickly in full. */
export const SMALL_WORKBOOK_BYTES = 4_000_000;
/**
 * Memory per input byte, in this process and in LibreOffice: for XML, for data that a filter converts to XML, and for
 * other data.
 */
export const MEMORY_PER_BYTE = { xml: 16, imported: 8, binary: 4 };
/** The Word fields that LibreOffice may compute. Any other field shows its saved text. */
export const LIVE_FIELDS = "PAGE|SYMBOL|EQ|MACROBUTTON|FORMTEXT|FORMCHECKBOX|FORMDROPDOWN";
/** An upper bound for one page of small type in three columns. */
export const FULL_PAGE = { lines: 240, characters: 20_000 };
/** A function number and two token codes, from [MS-XLS]. */
const [INDIRECT, CALL, CALL_WITH_COUNT] = [0x94, 1, 2];
const NESTED_TEXT = /:(tc|table-cell|txbxContent|text-box|note|annotation|tracked-changes)$/;

/** Reserves memory for a document that is never trimmed, so that even its first page needs all of it loaded. */
export async function reserveFullDocumentMemory(memory: number, context: DecodeContext): Promise<void> {
  if (memory > 16 * MiB) await context.reserveMemory(TYPICAL_OFFICE_MEMORY_BYTES + memory);
}

/**
 * Returns a predicate that takes the tags of a Word or OpenDocument text in order, and returns true once they must have
 * filled the first page.
 */
export function createPageFullDetector(
  openElements: string[],
  isPageBreak: (tag: Tag) => boolean,
): (tag: Tag) => boolean {
  let [lineCount, characterCount, breakCount] = [0, 0, 0];
  return (tag) => {
    characterCount += tag.textBefore.length;
    if (isPageBreak(tag)) breakCount++;
    // Past this length, stop even inside a paragraph or row, since it may be the only one.
    if (tag.closes && characterCount > 4 * FULL_PAGE.characters) return true;
    if (!tag.closes || !/^(p|h|tr|table-row)$/.test(tag.name)) return false;
    if (openElements.some((name) => NESTED_TEXT.test(name))) {
      // A table that lays out the entire document may have a single row.
      lineCount += 1 / 16;
      return lineCount > 4 * FULL_PAGE.lines;
    }
    // LibreOffice may fit more on a page than the authoring program did, so two page breaks are required.
    return ++lineCount > FULL_PAGE.lines || characterCount > FULL_PAGE.characters || breakCount >= 2;
  };
}

/** Whether an XML-encoded formula can fetch external data. INDIRECT opens any file whose address it is passed. */
export function canFetchData(formula: string): boolean {
  return /\b(WEBSERVICE|DDE|INDIRECT)\s*\(/i.test(decodeXML(formula));
}

/** Whether `bytes` contains the token that calls INDIRECT in an xls or xlsb formula. False positives are possible. */
export function canCallIndirect(bytes: Buffer): boolean {
  const isTokenAt = (offset: number, token: number) => ((bytes[offset] ?? 0) & 0x1f) === token;
  for (let offset = bytes.indexOf(INDIRECT); offset >= 0; offset = bytes.indexOf(INDIRECT, offset + 1)) {
    const isCall = isTokenAt(offset - 1, CALL) || isTokenAt(offset - 2, CALL_WITH_COUNT);
    if (isCall && ((bytes[offset + 1] ?? 0) & 0x7f) === 0) return true;
  }
  return false;
}

/** Returns sheet number `page`, without iterating further. */
export async function getSheetForPage<Sheet>(
  page: number,
  sheets: AsyncIterable<Sheet> | Iterable<Sheet>,
): Promise<Sheet> {
  let count = 0;
  for await (const sheet of sheets) if (++count === page) return sheet;
  if (count > 0) throw createPageNotFoundError(page, count);
  throw createCorruptDocumentError("The workbook has no sheet.");
}

export function createCorruptDocumentError(cause?: unknown): ProofsheetError {
  return new ProofsheetError("corrupt", "The document is corrupt or truncated.", { cause });
}

export function createUnsupportedDocumentError(): ProofsheetError {
  return new ProofsheetError("unsupported", "This is not a text document, spreadsheet or presentation.");
}
