import type { Nesting, TextBlock } from "../text/content.ts";
import type { Span } from "../text/span.ts";
import type { Canvas } from "./canvas.ts";
import { createCodeLayoutInput, estimateMinHeight, wrapText } from "./lines.ts";
import type { RgbaBitmap, TextLayoutInput } from "./pango.ts";
import { renderTable } from "./table.ts";
import { layoutTexts, type TextPatch } from "./typeset.ts";

export type Block = TextBlock | { kind: "picture"; bitmap: RgbaBitmap; nesting: Nesting };

const HEADING_SIZES = [1.6, 1.32, 1.12];
const INDENTS = { list: 18, quote: 12 };
const MAX_NESTING_DEPTH = 6;

/** Draws a document from `canvas.y` down, and consumes only the `blocks` that fit. */
export async function renderBlocks(canvas: Canvas, blocks: AsyncIterable<Block>): Promise<void> {
  // Text is buffered and laid out in one batch, which is faster.
  const pending: { block: Block; layoutInput: TextLayoutInput; bullet?: TextLayoutInput }[] = [];
  let pendingHeight = 0;
  let previous: Block | undefined;

  function moveToBlock(block: Block): void {
    if (previous) canvas.y += canvas.toPixels(getGapBetween(previous, block));
    previous = block;
  }

  async function flushPending(): Promise<void> {
    const bullets = pending.flatMap(({ bullet }) => bullet ?? []);
    const inputs = [...pending.map(({ layoutInput }) => layoutInput), ...bullets];
    const patches = await layoutTexts(inputs, canvas.palette);
    const bulletPatches = patches.splice(pending.length);
    for (const [index, { block, bullet }] of pending.splice(0).entries()) {
      const previousBottom = canvas.y;
      const previousNesting = previous?.nesting ?? [];
      moveToBlock(block);
      const top = canvas.y;
      const bulletPatch = bullet && bulletPatches.shift();
      const bulletRight = getLeftEdge(canvas, block.nesting) - canvas.toPixels(5);
      if (bulletPatch) canvas.drawPatch(bulletPatch, bulletRight - bulletPatch.width, top);
      renderText(canvas, block, patches[index] as TextPatch);
      for (const [depth, kind] of block.nesting.slice(0, MAX_NESTING_DEPTH).entries()) {
        const from = previousNesting[depth] === "quote" ? previousBottom : top;
        const left = getLeftEdge(canvas, block.nesting.slice(0, depth));
        if (kind === "quote") canvas.fill(left, from, canvas.toPixels(3), canvas.y - from, "rule");
      }
    }
    pendingHeight = 0;
  }

  for await (const block of blocks) {
    const layoutInput = createLayoutInput(canvas, block);
    if (layoutInput) {
      const text = block.kind === "paragraph" && block.bullet;
      const bullet = text ? canvas.createProseInput([{ text, colour: "muted" }]) : undefined;
      pending.push({ block, layoutInput, bullet });
      pendingHeight += estimateMinHeight(layoutInput) + canvas.toPixels(1);
    }
    if (!layoutInput || canvas.y + pendingHeight >= canvas.height) await flushPending();
    if (canvas.rows === 0) return;
    if (!layoutInput) {
      moveToBlock(block);
      await renderFigure(canvas, block);
    }
  }
  await flushPending();
}

function createLayoutInput(canvas: Canvas, block: Block): TextLayoutInput | undefined {
  if (block.kind === "code") return createCodeLayoutInput(canvas, block.lines);
  if (block.kind !== "paragraph") return undefined;
  const size = block.level ? HEADING_SIZES[block.level - 1] : 1;
  const colour = block.nesting.includes("quote") ? "muted" : undefined;
  const spans = block.spans.map((span): Span => ({ colour, ...span, bold: span.bold || !!block.level }));
  return wrapText(canvas, canvas.createProseInput(spans, size), getLeftEdge(canvas, block.nesting));
}

function renderText(canvas: Canvas, block: Block, patch: TextPatch): void {
  const left = getLeftEdge(canvas, block.nesting);
  const right = canvas.width - canvas.margin;
  if (block.kind === "code") {
    const padding = block.isOutput ? 0 : canvas.toPixels(5);
    if (padding) canvas.fill(left, canvas.y, right - left, patch.height + 2 * padding, "shaded");
    canvas.drawPatch(patch, left + canvas.toPixels(7), canvas.y + padding, right);
    canvas.y += patch.height + 2 * padding;
    return;
  }
  canvas.drawPatch(patch, left, canvas.y);
  canvas.y += patch.height;
  if (block.kind === "paragraph" && block.level === 1) renderRule(canvas, left);
}

async function renderFigure(canvas: Canvas, block: Block): Promise<void> {
  const left = getLeftEdge(canvas, block.nesting);
  if (block.kind === "table") await renderTable(canvas, { ...block.table, left });
  if (block.kind === "rule") renderRule(canvas, left);
  if (block.kind === "picture") canvas.drawBitmap(block.bitmap, left);
}

function renderRule(canvas: Canvas, left: number): void {
  const thickness = canvas.toPixels(1);
  canvas.fill(left, canvas.y + thickness, canvas.width - canvas.margin - left, thickness, "rule");
  canvas.y += canvas.toPixels(3);
}

function getLeftEdge(canvas: Canvas, nesting: Nesting): number {
  return nesting
    .slice(0, MAX_NESTING_DEPTH)
    .reduce((left, kind) => left + canvas.toPixels(INDENTS[kind]), canvas.margin);
}

function getGapBetween(previous: Block, next: Block): number {
  if (previous.nesting.includes("list") && next.kind === "paragraph" && next.bullet) return 1;
  if (previous.kind === "paragraph" && previous.level) return 4;
  return next.kind === "paragraph" && next.level ? 9 : 7;
}
