import type { SheetView } from "../../engines/libreoffice/request.ts";
import { readUint8, readUint16LE, readUint32LE } from "../../parsers/integers.ts";
import { type CompoundContent, createCorruptDocumentError, getSheetForPage } from "./document.ts";
import { hasFormulas, sanitizeXls } from "./xls-sanitize.ts";

/** Record types, from [MS-XLS]. */
const [BOF, EOF, PASSWORD, SHEET, ROW] = [0x809, 0x0a, 0x2f, 0x85, 0x208];
/** The records of these two sets begin with a row number. */
const valueRecordTypes = new Set([0x06, 0xbd, 0xd6, 0xfd, 0x203, 0x204, 0x205, 0x27e]);
const formattingRecordTypes = new Set([ROW, 0xbe, 0x201]);
/** These records belong to the preceding cell. */
const continuationRecordTypes = new Set([0x207, 0x221, 0x236, 0x4bc, 0x3c]);
const [SHAPE, SERIES] = [0x5d, 0x1003];
const EXCEL_5 = 0x500;
const MIN_RETAINED_ROWS = 300;
/** A smaller workbook is not trimmed, which preserves its charts and formulas. */
const SMALL_XLS_BYTES = 1_000_000;

/** A record of Excel's Binary Interchange File Format. */
interface BiffRecord {
  type: number;
  start: number;
  end: number;
}

interface Sheet extends SheetView {
  offset: number;
  visible: boolean;
}

/** Macros are not removed: LibreOffice's profile disables them. */
export function openXls(stream: Buffer): CompoundContent {
  if (stream[0] !== 0x09) throw createCorruptDocumentError("The workbook does not start with a BOF record.");
  const globals = [...iterateRecords(stream, 0)];
  // Excel also encrypts workbooks that are merely write-protected, with a password that LibreOffice knows.
  const mayBeEncrypted = globals.some(({ type }) => type === PASSWORD);
  const entries = mayBeEncrypted ? [] : globals.filter(({ type }) => type === SHEET);
  const sheets = entries.map(({ start }, index) => ({
    index,
    offset: readUint32LE(stream, start + 4),
    visible: (readUint8(stream, start + 8) & 3) === 0,
  }));
  const offsets = sheets.map(({ offset }) => offset);
  const kind = {
    extension: "xls",
    application: "calc",
    mayBeEncrypted,
    // Formulas cannot be examined when they are encrypted, or from before Excel 5.
    mayOpenFiles: mayBeEncrypted
      ? hasFormulas(stream)
      : stream[1] !== 0x08 || readUint16LE(stream, 4) < EXCEL_5,
    sanitize: () => sanitizeXls(stream, offsets, mayBeEncrypted),
  } as const;
  if (!sheets.some(({ visible }) => visible)) return { ...kind, trim: () => undefined };
  return {
    ...kind,
    isLargeWorkbook: stream.length > SMALL_XLS_BYTES,
    readMetadata: () => ({ pages: listPageSheets(stream, sheets).length }),
    trim: (rows, page) => trimSheets(stream, sheets, Math.max(rows, MIN_RETAINED_ROWS), page),
    prepareAllSheets: () => listPageSheets(stream, sheets),
  };
}

/** Returns the visible sheets that have content or, if there are none, one empty sheet. */
function listPageSheets(stream: Buffer, sheets: Sheet[]): Sheet[] {
  const visible = sheets.filter((sheet) => sheet.visible);
  const nonEmpty = visible.filter(({ offset }) =>
    hasRecord(stream, offset, ({ type }) => valueRecordTypes.has(type) || type === SHAPE || type === SERIES),
  );
  return nonEmpty.length > 0 ? nonEmpty : visible.slice(0, 1);
}

/** Finds sheet number `page`, and in a large workbook drops the rows that cannot be visible. */
async function trimSheets(stream: Buffer, sheets: Sheet[], rows: number, page: number): Promise<SheetView> {
  const sheet = await getSheetForPage(page, listPageSheets(stream, sheets));
  const hasChart = hasRecord(stream, sheet.offset, ({ type, start }) => type === BOF && start > sheet.offset);
  if (stream.length > (hasChart ? 8 : 1) * SMALL_XLS_BYTES) {
    for (const offset of new Set(sheets.map((otherSheet) => otherSheet.offset)))
      dropRows(stream, offset, rows);
  }
  return sheet;
}

function hasRecord(stream: Buffer, offset: number, predicate: (record: BiffRecord) => boolean): boolean {
  for (const record of iterateRecords(stream, offset)) if (predicate(record)) return true;
  return false;
}

/** Compacts the remaining records and zero-fills after them, so that every sheet keeps its offset. */
function dropRows(stream: Buffer, offset: number, rows: number): void {
  let [writeOffset, last, isDropping] = [offset, offset, false];
  let firstRow: number | undefined;
  for (const { type, start, end } of iterateRecords(stream, offset)) {
    const hasRow = valueRecordTypes.has(type) || formattingRecordTypes.has(type);
    const row = hasRow ? readUint16LE(stream, start + 4) : undefined;
    if (valueRecordTypes.has(type)) firstRow ??= row;
    isDropping =
      row === undefined ? isDropping && continuationRecordTypes.has(type) : row > (firstRow ?? row) + rows;
    if (!isDropping) writeOffset += stream.copy(stream, writeOffset, start, end);
    last = end;
  }
  stream.fill(0, writeOffset, last);
}

/** Yields the records of the workbook globals or the sheet at `offset`, including those of its charts. */
function* iterateRecords(stream: Buffer, offset: number): Generator<BiffRecord> {
  let depth = 0;
  for (let start = offset; start + 4 <= stream.length; ) {
    const type = readUint16LE(stream, start);
    const end = Math.min(stream.length, start + 4 + readUint16LE(stream, start + 2));
    yield { type, start, end };
    if (type === BOF) depth++;
    if (type === EOF && --depth <= 0) return;
    start = end;
  }
}
