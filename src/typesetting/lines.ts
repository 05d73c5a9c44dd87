import { countColumns, expandTabs, joinLines, joinSpanText, type Span, truncateSpans } from "../text/span.ts";
import type { Canvas } from "./canvas.ts";
import type { TextLayoutInput } from "./pango.ts";
import { layoutTexts, type TextPatch } from "./typeset.ts";

/** Draws `lines` of code from the top of the canvas. Long lines are clipped, unless all of them fit when wrapped. */
export async function renderCode(canvas: Canvas, lines: Span[][], tabStop = 4): Promise<void> {
  const { columns, rows } = canvas;
  const isLong = (line: Span[]) =>
    countColumns(joinSpanText(truncateSpans(line, 3 * columns))) > 1.5 * columns;
  const shouldWrap = lines.length <= rows / 3 && lines.some(isLong);
  if (!shouldWrap) return renderTextLayout(canvas, createCodeLayoutInput(canvas, lines, tabStop));
  const spans = joinLines(lines.map((line) => expandTabs(truncateSpans(line, columns * rows), tabStop)));
  return renderTextLayout(canvas, wrapText(canvas, canvas.createCodeInput(spans), canvas.margin));
}

/** Returns the visible part of `lines`, unwrapped. */
export function createCodeLayoutInput(canvas: Canvas, lines: Span[][], tabStop = 4): TextLayoutInput {
  const columns = Math.ceil(canvas.columns * 1.2);
  const clipLine = (line: Span[]) =>
    truncateSpans(expandTabs(truncateSpans(line, columns), tabStop), columns);
  return canvas.createCodeInput(joinLines(lines.slice(0, canvas.rows).map(clipLine)));
}

/** Wraps `layoutInput` between `left` and the right margin, and drops the text that would fall below the canvas. */
export function wrapText(canvas: Canvas, layoutInput: TextLayoutInput, left: number): TextLayoutInput {
  const wrapWidth = Math.max(1, canvas.width - canvas.margin - left);
  const columns = estimateMaxColumns(layoutInput, wrapWidth);
  let rows = Math.ceil((canvas.height - canvas.y) / layoutInput.lineHeight);
  const spans: Span[] = [];
  let usedColumns = 0;
  for (const span of layoutInput.spans) {
    for (const text of span.text.split(/(\n)/)) {
      const remainingColumns = rows * columns - usedColumns;
      if (remainingColumns <= 0) return { ...layoutInput, spans, wrapWidth };
      const clippedSpans = truncateSpans([{ ...span, text }], remainingColumns);
      spans.push(...clippedSpans);
      if (text === "\n") [rows, usedColumns] = [rows - Math.max(1, Math.ceil(usedColumns / columns)), 0];
      else usedColumns += joinSpanText(clippedSpans) === text ? countColumns(text) : remainingColumns;
    }
  }
  return { ...layoutInput, spans, wrapWidth };
}

/** Returns a lower bound for the height of the wrapped text. */
export function estimateMinHeight(layoutInput: TextLayoutInput): number {
  const columns = estimateMaxColumns(layoutInput, layoutInput.wrapWidth ?? Number.POSITIVE_INFINITY);
  const countRows = (line: string) => Math.max(1, Math.ceil(countColumns(line) / columns));
  const lines = joinSpanText(layoutInput.spans).split("\n");
  return lines.reduce((rows, line) => rows + countRows(line), 0) * layoutInput.lineHeight;
}

export async function renderTextLayout(canvas: Canvas, layoutInput: TextLayoutInput): Promise<void> {
  const [patch] = (await layoutTexts([layoutInput], canvas.palette)) as [TextPatch];
  canvas.drawPatch(patch, canvas.margin, canvas.y);
  canvas.y += patch.height;
}

/** Arabic, the narrowest script, averages 0.38 em per letter. */
function estimateMaxColumns({ size, isMonospace }: TextLayoutInput, width: number): number {
  return Math.ceil(width / (size * (isMonospace ? 0.5 : 0.36)));
}
