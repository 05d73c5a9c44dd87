import { ignoreUnlessRetryable } from "../../common/decode-errors.ts";
import { MiB } from "../../common/units.ts";
import { type SheetView, TYPICAL_OFFICE_MEMORY_BYTES } from "../../engines/libreoffice/request.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { dropElements, getAttribute, rewriteXml, type Tag } from "../../parsers/xml.ts";
import { getSheetForPage, MEMORY_PER_BYTE, SMALL_WORKBOOK_BYTES } from "./document.ts";
import type { Package } from "./package.ts";
import { findLinkedPart } from "./relationships.ts";
import {
  hasOnlyTopRowReferences,
  needsRecalculation,
  removeFormulas,
  removePlaceholderResults,
  withFormulasAsText,
} from "./xlsx-formulas.ts";
import { iteratePageSheets, type Sheet, toSheetView, type Workbook } from "./xlsx-sheets.ts";

/** The maximum XML loaded for formulas that cannot be calculated from the top rows alone. */
const MAX_RECALCULATION_BYTES = 32_000_000;
/**
 * Merged cells, conditional formats and images are listed after the last row. Beyond this size they are skipped for
 * speed.
 */
const MAX_TRAILER_SEARCH_BYTES = 48 * MiB;
const SHARED_STRING = /(<(?:\w+:)?c\s[^<>]*\bt=["']s["'][^<>]*>\s*<(?:\w+:)?v>)\s*(\d+)/g;

/** Reduces a workbook to the top rows of sheet number `page` and their dependencies. */
export async function trimWorkbook(
  book: Workbook,
  rows: number,
  page: number,
  context: DecodeContext,
): Promise<SheetView> {
  const { zip, main, xml: workbook, sheets, size } = book;
  const sheet = await getSheetForPage(page, iteratePageSheets(book));
  const xml = await readTopRows(zip, sheet.part, rows);

  const isUncalculated = needsRecalculation(workbook, xml);
  const drawing = await findLinkedPart(zip, sheet.part, "drawing");
  const hasChart = !!drawing && !!(await findLinkedPart(zip, drawing, "chart"));
  const topRowsXml = isUncalculated ? removePlaceholderResults(xml) : xml;
  const needsOtherRows = isUncalculated && !hasOnlyTopRowReferences(topRowsXml, rows);
  const isSmall = size <= SMALL_WORKBOOK_BYTES;
  const loadsAllSheets = isSmall
    ? isUncalculated || hasChart
    : needsOtherRows && (await tryReserveSheetMemory(size, context));

  const parts = new Map<string, string>();
  if (loadsAllSheets) {
    for (const { part } of sheets) {
      const sheetXml = await zip.readText(part);
      parts.set(part, isUncalculated ? removePlaceholderResults(sheetXml) : removeFormulas(sheetXml));
    }
  } else if (needsOtherRows) parts.set(sheet.part, removeFormulas(withFormulasAsText(topRowsXml)));
  else parts.set(sheet.part, isUncalculated ? topRowsXml : removeFormulas(topRowsXml));
  const strings = await findLinkedPart(zip, main, "sharedStrings");
  if (strings) await trimSharedStrings(zip, strings, parts);
  for (const [part, text] of parts) zip.replace(part, text);
  zip.replace(main, loadsAllSheets ? workbook : restrictSheetList(sheet, workbook));
  for (const { part } of sheets.filter((other) => other.part !== sheet.part)) {
    // Another sheet may be needed for its cells, but never for its images and charts.
    const unusedPart = loadsAllSheets ? await findLinkedPart(zip, part, "drawing") : part;
    if (unusedPart && unusedPart !== drawing) zip.remove(unusedPart);
  }
  return { ...toSheetView(sheet), ...(!loadsAllSheets && { index: 0 }) };
}

/** Makes every sheet show its saved results or, if it has none, recalculate them. */
export async function resolveFormulas({ zip, main, xml: workbook, sheets }: Workbook): Promise<void> {
  for (const { part } of sheets) {
    const xml = removeValidations(await zip.readText(part));
    const resolve = needsRecalculation(workbook, xml) ? removePlaceholderResults : removeFormulas;
    zip.replace(part, resolve(xml));
  }
  zip.replace(main, workbook);
}

/** Reserves memory for `size` bytes of sheet XML. Returns false if it exceeds the limit or the reservation fails. */
async function tryReserveSheetMemory(size: number, context: DecodeContext): Promise<boolean> {
  if (size > MAX_RECALCULATION_BYTES) return false;
  const reservation = context.reserveMemory(TYPICAL_OFFICE_MEMORY_BYTES + MEMORY_PER_BYTE.xml * size);
  return (await reservation.then(() => true, ignoreUnlessRetryable)) ?? false;
}

/** Lists only one sheet, renamed, so that a chart shows its cached values instead of the remaining rows. */
function restrictSheetList({ entry }: Sheet, workbook: string): string {
  const renamed = entry.attributes.map((attribute) =>
    attribute.name === "name" ? { ...attribute, value: "_" } : attribute,
  );
  return rewriteXml(workbook, ({ name, start }) => {
    if (start === entry.start) return renamed;
    return name === "sheet" || name === "definedNames" ? "drop" : undefined;
  });
}

/** Returns a worksheet's XML, truncated after its first `rows` visible rows with content. */
async function readTopRows(zip: Package, part: string, rows: number): Promise<string> {
  const reader = zip.openReader(part);
  let [filledRowCount, rowCount, isHidden, hasValue] = [0, 0, false, false];
  let xml = await reader.readUntil((tag) => {
    const { name, opens, closes } = tag;
    hasValue ||= name === "v" || name === "is" || name === "f";
    if (name !== "row") return false;
    if (opens) [isHidden, hasValue] = [/^(1|true)/.test(getAttribute(tag, "hidden") ?? ""), false];
    if (closes && !isHidden && hasValue) filledRowCount++;
    // Formatting alone may run to the last row.
    if (closes) rowCount += isHidden ? 0.01 : 1;
    return closes && (filledRowCount >= rows || rowCount >= 10 * rows);
  });
  if (reader.openNames.length > 0) {
    const hasReachedEnd =
      zip.getPartSize(part) < MAX_TRAILER_SEARCH_BYTES &&
      (await reader.skipTo(/<\/(\w+:)?sheetData>/, MAX_TRAILER_SEARCH_BYTES));
    xml += hasReachedEnd ? await reader.readRemaining() : reader.closeToDepth(0);
  }
  // Columns from AAA on are never visible.
  const isDistantCell = (tag: Tag) => tag.name === "c" && /^[A-Z]{3}/.test(getAttribute(tag, "r") ?? "");
  return dropElements(removeValidations(xml), isDistantCell);
}

/** A validation's formula would be mistaken for a cell's. */
function removeValidations(xml: string): string {
  return xml.includes("dataValidations") ? dropElements(xml, ({ name }) => name === "dataValidations") : xml;
}

/** Adds to `parts` a string table with only what its sheets use, and renumbers them to match. */
async function trimSharedStrings(zip: Package, table: string, parts: Map<string, string>): Promise<void> {
  const referencedIndexes = [...parts.values()].flatMap((xml) =>
    [...xml.matchAll(SHARED_STRING)].map((cell) => Number(cell[2])),
  );
  const usedIndexes = [...new Set(referencedIndexes)].sort((a, b) => a - b);
  const newIndexes = new Map(usedIndexes.map((index, newIndex) => [index, newIndex]));
  const replaceIndex = (_: string, start: string, index: string) => start + newIndexes.get(Number(index));
  for (const [part, xml] of parts) parts.set(part, xml.replace(SHARED_STRING, replaceIndex));

  const reader = zip.openReader(table);
  const retainedXml = [(await reader.readUntil(() => true)).replace(/\s(uniqueCount|count)="\d+"/g, "")];
  let next = 0;
  for (const index of usedIndexes) {
    if (next < index)
      await reader.skipUntil(({ name, closes }) => name === "si" && closes && ++next === index);
    if (reader.openNames.length === 0) break;
    retainedXml.push(await reader.readUntil(({ name, closes }) => name === "si" && closes));
    next++;
  }
  parts.set(table, retainedXml.join("") + reader.closeToDepth(0));
}
