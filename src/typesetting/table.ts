import type { Table } from "../text/content.ts";
import { countColumns, joinLines, type Span, truncateText } from "../text/span.ts";
import type { Canvas } from "./canvas.ts";
import { layoutTexts, splitPatchIntoLines, type TextPatch } from "./typeset.ts";

interface PositionedTable extends Table {
  /** If set, the table spans from `left` to the right margin. Otherwise it spans the canvas. */
  left?: number;
}

interface Column {
  cells: Span[];
  alignsRight: boolean;
  isNumeric: boolean;
  /** The longest cell's length, in characters. */
  length: number;
}

const ROW_HEIGHT = 20;
const COLUMN_GAP = 14;
const CHARACTER_WIDTH = 5.9;
/** To fit more columns, cells are truncated to no fewer characters than this. */
const MIN_TRUNCATED_LENGTH = 13;
const NUMBER = /^[-+−(]?\p{Sc}? ?-?(?:\p{Nd}[\p{Nd}.,'\s]*|\.\d+)(?:e[-+]?\d+)? ?[%\p{Sc})]?$/iu;
const NO_VALUE = /^(?:|-|n\/?a|nan|null|-?inf(?:inity)?|#.*)$/i;

/** How many rows of a table the canvas can show. */
export function countVisibleTableRows(canvas: Canvas): number {
  return Math.ceil(canvas.height / canvas.toPixels(ROW_HEIGHT));
}

export function isNumber(text: string): boolean {
  return text.length < 40 && NUMBER.test(text);
}

export function isNumericColumn(column: Span[]): boolean {
  const values = column.filter(({ text }) => !NO_VALUE.test(text));
  return values.filter(({ text }) => isNumber(text)).length > values.length * 0.6;
}

/** Draws `table` at `canvas.y`. Columns that do not fit are clipped at the right edge. */
export async function renderTable(canvas: Canvas, table: PositionedTable): Promise<void> {
  const rowHeight = canvas.toPixels(ROW_HEIGHT);
  const rows = table.rows.slice(0, Math.ceil((canvas.height - canvas.y) / rowHeight));
  const left = table.left ?? 0;
  const width = canvas.width - left - (table.left === undefined ? 0 : canvas.margin);
  const padding = table.left === undefined ? canvas.margin : canvas.toPixels(COLUMN_GAP / 2);
  const availableWidth = width - 2 * padding;

  const columns = selectVisibleColumns({ ...table, rows }, (availableWidth / canvas.toPixels(100)) * 100);
  const texts = columns.map((column) => buildCellSpans(column, table.hasHeader));
  const cells = await layoutCells(canvas, texts);
  const widths = cells.map((column) => Math.max(0, ...column.map((patch) => patch.width)));
  const gap = canvas.toPixels(COLUMN_GAP);
  const unusedWidth = availableWidth - widths.reduce((sum, width) => sum + width + gap, -gap);
  const extraWidth = Math.max(0, Math.floor(unusedWidth / columns.length));

  const ruleWidth = canvas.toPixels(0.5);
  for (const row of rows.keys()) {
    const color = table.hasHeader && row === 0 ? "headerRow" : row % 2 === 0 ? "shaded" : "background";
    canvas.fill(left, canvas.y + row * rowHeight, width, rowHeight, color);
  }
  canvas.fill(left, canvas.y + rows.length * rowHeight, width, ruleWidth, "rule");
  let x = left + padding;
  for (const [index, { alignsRight }] of columns.entries()) {
    const columnWidth = (widths[index] as number) + extraWidth;
    const ruleX = x - canvas.toPixels(COLUMN_GAP / 2);
    if (index > 0 && ruleX < left + width)
      canvas.fill(ruleX, canvas.y, ruleWidth, rows.length * rowHeight, "rule");
    for (const [row, patch] of (cells[index] as TextPatch[]).entries()) {
      const indent = alignsRight ? columnWidth - patch.width : 0;
      canvas.drawPatch(patch, x + indent, canvas.y + row * rowHeight, left + width);
    }
    x += columnWidth + gap;
  }
  canvas.y += rows.length * rowHeight;
}

async function layoutCells(canvas: Canvas, columns: Span[][][]): Promise<TextPatch[][]> {
  const lineHeight = canvas.toPixels(ROW_HEIGHT);
  const createLayoutInput = (spans: Span[]) => ({ ...canvas.createProseInput(spans, 0.92), lineHeight });
  const layoutCellTexts = (texts: Span[][]) => layoutTexts(texts.map(createLayoutInput), canvas.palette);
  // Typesetting a column as one text is several times faster, but a fallback font can make one of its lines taller.
  const columnPatches = await layoutCellTexts(columns.map(joinLines));
  const splitColumn = (cells: Span[][], index: number) =>
    splitPatchIntoLines(columnPatches[index] as TextPatch, cells.length, lineHeight) ??
    layoutCellTexts(cells);
  return Promise.all(columns.map(splitColumn));
}

/**
 * Returns the columns that start within `availableWidth` design pixels, with the longest cells truncated to fit more.
 */
function selectVisibleColumns({ rows, hasHeader, alignsRight }: Table, availableWidth: number): Column[] {
  const maxLength = Math.ceil(availableWidth / CHARACTER_WIDTH);
  const columns = (rows[0] ?? []).slice(0, Math.ceil(availableWidth / COLUMN_GAP)).map((_, index): Column => {
    const cells = rows.map((row) => truncateCell(row[index] ?? { text: "" }, maxLength));
    const isNumeric = isNumericColumn(cells.slice(hasHeader ? 1 : 0));
    const length = Math.max(...cells.map(({ text }) => countColumns(text)));
    return { cells, isNumeric, length, alignsRight: alignsRight?.[index] ?? isNumeric };
  });

  let limit = maxLength;
  const estimateWidth = ({ length }: Column) => Math.min(length, limit) * CHARACTER_WIDTH + COLUMN_GAP;
  const estimateTableWidth = () => columns.reduce((sum, column) => sum + estimateWidth(column), -COLUMN_GAP);
  while (limit > MIN_TRUNCATED_LENGTH && estimateTableWidth() > availableWidth) limit--;
  let x = 0;
  return columns.flatMap((column) => {
    if (x > availableWidth + COLUMN_GAP) return [];
    // Narrow letters make a column narrower than its estimate.
    x += estimateWidth(column) * 0.9;
    // Numbers are not truncated, since that would change their value.
    const cells = column.cells.map((cell) => (isNumber(cell.text) ? cell : truncateCell(cell, limit)));
    return { ...column, cells };
  });
}

function truncateCell(cell: Span, length: number): Span {
  if (truncateText(cell.text, length) === cell.text) return cell;
  return { ...cell, text: `${truncateText(cell.text, length - 1).trimEnd()}…` };
}

/** Pads numbers with invisible digits, so that their decimal separators align. */
function buildCellSpans({ cells, isNumeric, alignsRight }: Column, hasHeader: boolean): Span[][] {
  const body = cells.slice(hasHeader ? 1 : 0);
  const getFractionLength = (text: string) =>
    (isNumber(text) && /(?:\.\d+|,\d\d?)$/.exec(text)?.[0].length) || 0;
  const maxLength = Math.max(0, ...body.map(({ text }) => getFractionLength(text)));
  return cells.map((cell, row) => {
    if (hasHeader && row === 0) return [{ ...cell, bold: true }];
    if (!isNumeric || !alignsRight || !isNumber(cell.text)) return [cell];
    const padding = ".".padEnd(maxLength, "0").slice(getFractionLength(cell.text), maxLength);
    return [cell, { text: `${padding}.`, invisible: true }];
  });
}
