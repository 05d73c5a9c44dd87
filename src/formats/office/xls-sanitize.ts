import { readUint8, readUint16LE } from "../../parsers/integers.ts";
import { canCallIndirect } from "./document.ts";

/** Record types, from [MS-XLS]. */
const [FORMULA, STRING_RESULT, NAME, CONTINUE] = [0x06, 0x207, 0x18, 0x3c];
const [BLANK, NUMBER, TEXT, BOOLEAN_OR_ERROR] = [0x201, 0x203, 0x204, 0x205];
const [OTHER_BOOK, OTHER_SHEET, UNKNOWN] = [0x1ae, 0x17, 0x7fff];
/** A web query, which a timer would refresh, and the external source of a pivot table. */
const queries = new Set([0x1ad, 0xdc, 0x803, 0x804, 0x51, 0x52]);
/** Shared formulas, array formulas, conditional formats, and the formulas of older versions. */
const otherFormulas = new Set([0x4bc, 0x221, 0x21, 0x1b1, 0x206, 0x406]);
const EXCEL_97 = 0x600;
const HEADER_BYTES = 4;
/** A cell's row, column and style. */
const CELL_HEADER_BYTES = 6;

/**
 * Modifies a workbook in place, so that every sheet keeps its offset. If it is encrypted, only the record types are
 * readable.
 */
export function sanitizeXls(stream: Buffer, sheetOffsets: number[], isEncrypted: boolean): void {
  const isOld = readUint16LE(stream, 4) < EXCEL_97;
  let [mayOpenFiles, followsFormula] = [false, false];
  walkRecords(stream, sheetOffsets, (type, start, end) => {
    if (queries.has(type)) stream.writeUInt16LE(UNKNOWN, start);
    if (isEncrypted) return;
    const getBody = () => stream.subarray(start + HEADER_BYTES, end);
    // The cached values from the external workbook are retained.
    if (type === (isOld ? OTHER_SHEET : OTHER_BOOK)) findAddressBytes(getBody(), isOld)?.fill("_");
    // A token could span two records.
    mayOpenFiles ||= followsFormula && type === CONTINUE;
    followsFormula = isFormula(type);
    mayOpenFiles ||= followsFormula && canCallIndirect(getBody());
  });
  if (mayOpenFiles) replaceFormulasWithResults(stream, sheetOffsets);
}

export function hasFormulas(stream: Buffer): boolean {
  let hasFormula = false;
  walkRecords(stream, [], (type) => {
    hasFormula ||= type !== NAME && isFormula(type);
  });
  return hasFormula;
}

function isFormula(type: number): boolean {
  return type === FORMULA || type === NAME || otherFormulas.has(type);
}

/** Returns the characters of the address in a record, after the first, which encodes the address type. */
function findAddressBytes(body: Buffer, isOld: boolean): Buffer | undefined {
  if (isOld) return body[1] === 1 ? body.subarray(2) : undefined;
  // The record that stands for the workbook itself has no address.
  if (body.length <= 5) return undefined;
  const width = 1 + (readUint8(body, 4) & 1);
  return body.subarray(5 + width, 5 + width * readUint16LE(body, 2));
}

/** Turns every formula into its saved result, since any of them may use a name or a shared formula that opens a file. */
function replaceFormulasWithResults(stream: Buffer, sheetOffsets: number[]): void {
  let formula: number | undefined;
  walkRecords(stream, sheetOffsets, (type, start, end) => {
    if (type === FORMULA) {
      stream.writeUInt16LE(toResult(stream.subarray(start + HEADER_BYTES, end)), start);
      formula = start;
    } else if (otherFormulas.has(type)) stream.writeUInt16LE(UNKNOWN, start);
    else {
      if (type === STRING_RESULT && formula !== undefined) toTextCell(stream, formula, start, end);
      formula = undefined;
    }
  });
}

/**
 * Rewrites a formula's body as a value cell's, and returns that cell's record type. A number is already at the right
 * offset.
 */
function toResult(body: Buffer): number {
  if (readUint16LE(body, CELL_HEADER_BYTES + 6) !== 0xffff) return NUMBER;
  const kind = readUint8(body, CELL_HEADER_BYTES);
  if (kind !== 1 && kind !== 2) return BLANK;
  body.set([readUint8(body, CELL_HEADER_BYTES + 2), kind - 1], CELL_HEADER_BYTES);
  return BOOLEAN_OR_ERROR;
}

/** A text result follows in a separate record, which is extended backwards to make space for its row and column. */
function toTextCell(stream: Buffer, formula: number, text: number, end: number): void {
  const start = text - CELL_HEADER_BYTES;
  const [precedingLength, length] = [start - formula - HEADER_BYTES, end - start - HEADER_BYTES];
  if (precedingLength < CELL_HEADER_BYTES || Math.max(precedingLength, length) > 0xffff) return;
  stream.writeUInt16LE(precedingLength, formula + 2);
  stream.writeUInt16LE(TEXT, start);
  stream.writeUInt16LE(length, start + 2);
  const cell = formula + HEADER_BYTES;
  stream.copy(stream, start + HEADER_BYTES, cell, cell + CELL_HEADER_BYTES);
}

/** Visits each record once. A sheet may start at an offset that a sequential walk never reaches. */
function walkRecords(
  stream: Buffer,
  sheetOffsets: number[],
  visit: (type: number, start: number, end: number) => void,
): void {
  const walked = new Uint8Array(stream.length);
  for (let start of [0, ...sheetOffsets]) {
    while (start + HEADER_BYTES <= stream.length && !walked[start]) {
      walked[start] = 1;
      const end = start + HEADER_BYTES + readUint16LE(stream, start + 2);
      visit(readUint16LE(stream, start), start, end);
      start = end;
    }
  }
}
