import Papa from "papaparse";
import type { Decoder } from "../../image/decoder.ts";
import type { Content, Table, TextBlock } from "../../text/content.ts";
import { createCanvasDecoder } from "../../typesetting/canvas.ts";
import { countVisibleTableRows, isNumber, isNumericColumn, renderTable } from "../../typesetting/table.ts";
import { FULL_CONTENT_LIMITS, formatLimit, MAX_LINE_COUNT, parseFullContent } from "./content.ts";
import { readItems } from "./read.ts";
import { stripEscapes } from "./terminal.ts";

type Rows = string[][];

/** On a tie the first wins: commas also occur in prose and in decimals, and tabs in neither. */
const DELIMITERS = ["\t", ";", "|", ","];
/** The number of rows sampled to detect the delimiter and the header, regardless of the thumbnail's size. */
const SAMPLE_ROW_COUNT = 30;
/** Limits for reading a table's full content. */
const MAX_COLUMN_COUNT = 1000;
const MAX_CELL_COUNT = 250_000;

export const decodeImage = createCanvasDecoder(async (canvas, source) => {
  const count = Math.max(SAMPLE_ROW_COUNT, countVisibleTableRows(canvas) + SAMPLE_ROW_COUNT / 2);
  const parsedRows = await readItems(source, count, (text) => parseRows(text, count + 1));
  if (parsedRows.length === 0) return;
  const rows = extractTableRows(parsedRows, countVisibleTableRows(canvas));
  canvas.y = 0;
  await renderTable(canvas, toTable(rows));
});

export const readContent: Decoder["readContent"] = (source, context) =>
  parseFullContent(source, context, parseTableContent);

function parseTableContent(text: string): Content {
  const parsedRows = parseRows(text, FULL_CONTENT_LIMITS.rows);
  if (parsedRows.length === 0) return { layout: "table", blocks: [] };
  const width = parsedRows.reduce((max, { length }) => Math.max(max, length), 1);
  const maxRows = Math.min(MAX_LINE_COUNT, Math.floor(MAX_CELL_COUNT / Math.min(width, MAX_COLUMN_COUNT)));
  const table = toTable(extractTableRows(parsedRows.slice(0, maxRows), maxRows, MAX_COLUMN_COUNT));
  const body = table.rows.slice(table.hasHeader ? 1 : 0);
  table.alignsRight = table.rows[0]?.map((_, column) =>
    isNumericColumn(body.flatMap((row) => row[column] ?? [])),
  );
  const titles = parsedRows
    .slice(0, findHeaderIndex(parsedRows.slice(0, SAMPLE_ROW_COUNT)))
    .map((row): TextBlock => ({ kind: "paragraph", spans: [{ text: row.join(" ").trim() }], nesting: [] }));
  const limits = [
    ...(parsedRows.length > maxRows ? [formatLimit(maxRows, "rows")] : []),
    ...(width > MAX_COLUMN_COUNT ? [formatLimit(MAX_COLUMN_COUNT, "columns")] : []),
  ];
  const blocks: TextBlock[] = [...titles, { kind: "table", table, nesting: [] }];
  return { layout: "table", blocks, cutAt: limits.join(" and ") || undefined };
}

function toTable(rows: Rows): Table {
  return { rows: rows.map((row) => row.map((text) => ({ text }))), hasHeader: !rows[0]?.every(isNumber) };
}

/** Returns the first `count` non-empty rows, split by the delimiter that gives the most consistent column count. */
export function parseRows(text: string, count: number): Rows {
  const [directive = "", declared] = /^\s*"?sep=(.)"?[,;\t]*\n/i.exec(text) ?? [];
  const body = stripEscapes(text.slice(directive.length)).replace(/^(?:```.*|[\s,;|]*)\n|^```\s*$/gm, "");
  // The tab is always tried: if there is none, it yields a single column, which should win a tie.
  const delimiters = declared
    ? [declared]
    : DELIMITERS.filter((char) => char === "\t" || body.includes(char));
  const tables = delimiters.map((delimiter) => splitRows(body, delimiter, count));
  return tables.reduce((best, rows) => (scoreConsistency(rows) > scoreConsistency(best) ? rows : best));
}

/** Returns the table without the titles and notes above the header, or the empty columns on either side. */
export function extractTableRows(rows: Rows, count: number, columns = 200): Rows {
  const body = rows.slice(findHeaderIndex(rows.slice(0, SAMPLE_ROW_COUNT))).slice(0, count);
  const first = Math.min(...body.map((row) => row.findIndex(Boolean)));
  const end = Math.max(...body.map((row) => row.findLastIndex(Boolean) + 1));
  return body.map((row) =>
    Array.from({ length: Math.min(end - first, columns) }, (_, column) => row[first + column] ?? ""),
  );
}

function splitRows(text: string, delimiter: string, count: number): Rows {
  // A quote counts only at the very start of a field, but people type a space after the delimiter.
  const normalizedText = text.replaceAll(`${delimiter} "`, `${delimiter}"`);
  const rows: Rows = [];
  Papa.parse<string[]>(normalizedText, {
    delimiter,
    newline: "\n",
    step({ data }, parser) {
      const row = data.map((cell) => cell.replace(/[\s\p{Cc}]+/gu, " ").trim());
      if (row.some(Boolean) && rows.push(row) >= count) parser.abort();
    },
  });
  return rows;
}

/** Counts the rows that have the most common field count. An unbalanced quote in a field suggests a wrong split. */
function scoreConsistency(rows: Rows): number {
  const sampleRows = rows.slice(0, SAMPLE_ROW_COUNT);
  const typicalCount = computeMode(sampleRows.map((row) => row.length).filter((length) => length > 1));
  const consistentRows = sampleRows.filter((row) => row.length === typicalCount);
  const unbalancedRows = consistentRows.filter((row) => row.some((cell) => cell.split('"').length % 2 === 0));
  // One list item with a comma in it does not make a table.
  if (consistentRows.length <= sampleRows.length / 4) return 0;
  if (sampleRows[0]?.length === 1 && hasOnlyDecimalCommas(consistentRows)) return 0;
  return consistentRows.length - unbalancedRows.length / 2;
}

function hasOnlyDecimalCommas(rows: Rows): boolean {
  return rows.every((row) => /^-?[\d.]+,\d+$/.test(row.join()));
}

/**
 * Returns the index of the header row. A title or note above it fills one cell, or far fewer than the rows below it.
 */
function findHeaderIndex(rows: Rows): number {
  const filledCounts = rows.map((row) => row.filter(Boolean).length);
  const typicalCount = computeMode(filledCounts.filter((count) => count > 1)) ?? 1;
  const index = rows.findIndex((row, rowIndex) => {
    const filledCount = filledCounts[rowIndex] as number;
    const precedesHeading = row.length < typicalCount && isHeading(rows[rowIndex + 1]);
    if ((/^#\s|:$/.test(row[0] ?? "") || precedesHeading) && filledCount < typicalCount) return false;
    // A data frame's header leaves the cell above its index empty.
    return filledCount + (row[0] === "" && row[1] ? 1 : 0) > typicalCount / 2;
  });
  return Math.max(0, index);
}

function isHeading(row: string[] | undefined): boolean {
  return row?.every((cell) => /\p{L}/u.test(cell)) ?? false;
}

/** Returns the most frequent of `values`, and on a tie the largest. */
function computeMode(values: number[]): number | undefined {
  const countOccurrences = (value: number) => values.filter((candidate) => candidate === value).length;
  return [...new Set(values)].sort((a, b) => countOccurrences(b) - countOccurrences(a) || b - a)[0];
}
