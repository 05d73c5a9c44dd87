import type { Size } from "../common/geometry.ts";
import type { Palette } from "../text/palette.ts";
import { joinSpanText } from "../text/span.ts";
import { buildMarkup, type RgbaBitmap, requireFonts, runPango, type TextLayoutInput } from "./pango.ts";

/** A region of `bitmap`. Its glyphs may extend by `overflowRows` above and below it. */
export interface TextPatch extends Size {
  bitmap: RgbaBitmap;
  left: number;
  top: number;
  overflowRows: number;
}

/** Pango's time is quadratic in the markup length. */
const MAX_INPUTS_PER_CALL = 12;
/** Cairo draws at most 32,767 rows, and wrapping adds rows that are not counted here. */
const MAX_ROWS_PER_CALL = 12_000;
const MARKER_COLOR = 0xff00ff;
/** At a smaller width, a marker would itself wrap and be counted more than once. */
const MIN_WRAP_WIDTH = 8;

/**
 * Lays out `inputs`. A Pango call costs as much as several lines, and sharp crops its result to the visible pixels. So
 * inputs are batched in one call, separated by markers that locate each one.
 */
export async function layoutTexts(inputs: TextLayoutInput[], palette: Palette): Promise<TextPatch[]> {
  await requireFonts();
  const patches = new Map<TextLayoutInput, TextPatch>();
  for (const wrapWidth of new Set(inputs.map((input) => input.wrapWidth))) {
    const sameWidthInputs = inputs.filter((input) => input.wrapWidth === wrapWidth);
    while (sameWidthInputs.length > 0) {
      const batch = sameWidthInputs.splice(0, getBatchSize(sameWidthInputs));
      for (const [index, patch] of (await layoutBatch(batch, palette, wrapWidth)).entries()) {
        patches.set(batch[index] as TextLayoutInput, patch);
      }
    }
  }
  return inputs.map((input) => patches.get(input) as TextPatch);
}

/** Splits the `patch` of unwrapped text into `count` lines. Returns `undefined` unless each has `height`. */
export function splitPatchIntoLines(patch: TextPatch, count: number, height: number) {
  if (patch.height !== count * height) return undefined;
  return Array.from({ length: count }, (_, line): TextPatch => {
    const top = patch.top + line * height;
    const width = findRightEdge(patch.bitmap, top, top + height) - patch.left;
    return { ...patch, top, width, height, overflowRows: 0 };
  });
}

function getBatchSize(inputs: TextLayoutInput[]): number {
  let rows = 0;
  const overflowIndex = inputs.slice(0, MAX_INPUTS_PER_CALL).findIndex(({ spans, lineHeight }) => {
    rows += joinSpanText(spans).split("\n").length * lineHeight;
    return rows > MAX_ROWS_PER_CALL;
  });
  return overflowIndex < 0 ? MAX_INPUTS_PER_CALL : Math.max(1, overflowIndex);
}

async function layoutBatch(batch: TextLayoutInput[], palette: Palette, wrapWidth?: number) {
  const markerPadding = 3 + Math.ceil(Math.max(...batch.map((input) => input.size)) / 4);
  const markerStyle = `underline="single" underline_color="#${MARKER_COLOR.toString(16)}"`;
  // Without an explicit direction, a marker after Arabic would be right-aligned.
  const marker = `<span size="4pt" line_height="${2 * markerPadding * 1024}" ${markerStyle}>\u200e\u00a0\u00a0\u00a0</span>`;
  const bitmap = await runPango(
    [marker, ...batch.flatMap((input) => [buildMarkup(input, palette), marker])].join("\n"),
    wrapWidth && Math.max(wrapWidth, MIN_WRAP_WIDTH),
  );
  const { left, rows } = findMarkers(bitmap);
  if (rows.length !== batch.length + 1)
    throw new Error(`Expected ${batch.length + 1} markers in Pango's output, found ${rows.length}.`);
  return batch.map((_, index): TextPatch => {
    const [above, below] = rows.slice(index, index + 2) as [number, number];
    const width = findRightEdge(bitmap, above + 2, below - 1) - left;
    const top = above + markerPadding;
    return { bitmap, left, top, width, height: below - markerPadding - top, overflowRows: markerPadding - 2 };
  });
}

function findMarkers({ pixels, width, height }: RgbaBitmap): { left: number; rows: number[] } {
  const isMarker = (pixel = 0) => pixel >>> 24 > 0 && (pixel & 0xffffff) === MARKER_COLOR;
  const left = pixels.findIndex(isMarker) % width;
  const rows: number[] = [];
  for (let row = 0; row < height; row++) {
    const offset = row * width + left;
    if (isMarker(pixels[offset]) && !isMarker(pixels[offset - width])) rows.push(row);
  }
  return { left, rows };
}

function findRightEdge({ pixels, width }: RgbaBitmap, top: number, bottom: number): number {
  let right = 0;
  for (let row = top; row < bottom; row++) {
    let column = width;
    while (column > right && (pixels[row * width + column - 1] as number) >>> 24 === 0) column--;
    right = column;
  }
  return right;
}
