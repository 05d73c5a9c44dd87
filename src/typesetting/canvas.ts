import { getArea, type Size } from "../common/geometry.ts";
import type { PictureSpec } from "../common/image-spec.ts";
import type { Source } from "../common/source.ts";
import type { DecodeContext, DecodedImage, Decoder } from "../image/decoder.ts";
import { createImageFromRaster } from "../image/raster.ts";
import { type ColorName, type Palette, palettes } from "../text/palette.ts";
import type { Span } from "../text/span.ts";
import { type RgbaBitmap, requireFonts, type TextLayoutInput } from "./pango.ts";
import { layoutTexts, type TextPatch } from "./typeset.ts";

/** Draws a file, and advances `canvas.y` past its output. */
export type RenderFunction = (canvas: Canvas, source: Source, context: DecodeContext) => Promise<void>;

/** A smaller box gets a scaled-down canvas of this size, so that it shows more than a few letters. */
const MIN_LAYOUT_SIZE: Size = { width: 180, height: 120 };
/** Text that is scaled down further has too little contrast. */
const MIN_SCALE = 0.5;
/** A larger box gets a scaled-up canvas of this size, so that its text is not tiny. */
const MAX_LAYOUT_SIZE: Size = { width: 1024, height: 540 };
/** Covers the canvas and Pango's intermediate bitmap. */
const BYTES_PER_PIXEL = 16;
/** A box at least this wide, in CSS pixels, is meant for reading and gets larger text. */
const MIN_READING_WIDTH = 720;

/**
 * Creates `decodeImage` for a format that is rendered on a canvas. If `render` adds nothing, the canvas shows
 * `emptyMessage`.
 */
export function createCanvasDecoder(
  render: RenderFunction,
  emptyMessage = "Empty file",
): Decoder["decodeImage"] {
  return async function decodeImage(source, spec, baseContext): Promise<DecodedImage> {
    const canvasBytes = BYTES_PER_PIXEL * getArea(spec.box);
    await baseContext.reserveMemory(canvasBytes);
    const context: DecodeContext = {
      ...baseContext,
      reserveMemory: (bytes) => baseContext.reserveMemory(canvasBytes + bytes),
    };
    const canvas = new Canvas(spec);
    const top = canvas.y;
    // fontconfig starts on another thread while the first file is being parsed.
    await Promise.all([requireFonts(), render(canvas, source, context)]);
    if (canvas.y === top) {
      const notice = canvas.createProseInput([{ text: emptyMessage, colour: "muted" }], 1.25);
      const [patch] = (await layoutTexts([notice], canvas.palette)) as [TextPatch];
      canvas.drawPatch(patch, (canvas.width - patch.width) >> 1, (canvas.height - patch.height) >> 1);
    }
    return { ...canvas.toDecodedImage(), renderForSpec: (other) => decodeImage(source, other, baseContext) };
  };
}

/** A text surface that fills the target box. Lengths are in device pixels; `toPixels` converts design units. */
export class Canvas {
  readonly width: number;
  readonly height: number;
  readonly palette: Palette;
  readonly margin: number;
  readonly lineHeight: number;
  /** The top of the next element to draw. */
  y: number;
  readonly #scale: number;
  readonly #pixels: Buffer;

  constructor({ box, density, theme }: PictureSpec) {
    const getScale = ({ width, height }: Size) => Math.min(box.width / width, box.height / height);
    const isTiny = getScale(MIN_LAYOUT_SIZE) < MIN_SCALE;
    const isLarge =
      box.width / density >= MIN_READING_WIDTH && box.height / density >= 2 * MIN_LAYOUT_SIZE.height;
    const defaultScale = Math.max(density * (isLarge ? 1.25 : 1), getScale(MAX_LAYOUT_SIZE) * 1.25);
    this.#scale = Math.max(MIN_SCALE, Math.min(defaultScale, getScale(MIN_LAYOUT_SIZE)));
    this.width = box.width;
    this.height = box.height;
    this.palette = palettes[theme];
    this.margin = this.toPixels(isTiny ? 6 : isLarge ? 24 : 14);
    this.lineHeight = this.toPixels(16);
    this.y = this.toPixels(isTiny ? 4 : isLarge ? 22 : 11);
    this.#pixels = Buffer.alloc(box.width * box.height * 3, this.#getRgb("background"));
  }

  /** The number of remaining lines that start on the canvas. */
  get rows(): number {
    return Math.max(0, Math.ceil((this.height - this.y) / this.lineHeight));
  }

  /** How many columns of code fit between the margins. */
  get columns(): number {
    return Math.max(1, Math.floor((this.width - 2 * this.margin) / (7 * this.#scale)));
  }

  toPixels(length: number): number {
    return Math.max(1, Math.round(length * this.#scale));
  }

  createProseInput(spans: Span[], sizeFactor = 1): TextLayoutInput {
    const lineHeight = Math.round(this.toPixels(17) * sizeFactor);
    return { spans, size: 12 * this.#scale * sizeFactor, lineHeight };
  }

  createCodeInput(spans: Span[]): TextLayoutInput {
    return { spans, size: 11.5 * this.#scale, lineHeight: this.lineHeight, isMonospace: true };
  }

  fill(left: number, top: number, width: number, height: number, color: ColorName): void {
    const [from, to] = [Math.max(0, left), Math.min(this.width, left + width)];
    if (to <= from) return;
    const line = Buffer.alloc((to - from) * 3, this.#getRgb(color));
    for (let row = Math.max(0, top); row < Math.min(this.height, top + height); row++) {
      this.#pixels.set(line, (row * this.width + from) * 3);
    }
  }

  /** Composites `patch`. Pixels that would cross `right` or the bottom of the canvas fade out just before it. */
  drawPatch(patch: TextPatch, left: number, top: number, right = this.width): void {
    const { pixels: sourcePixels, width: stride } = patch.bitmap;
    const pixels = this.#pixels;
    const fadeLength = this.toPixels(12);
    const edge = Math.min(right, this.width);
    const fadeEndX = left + patch.width > edge ? edge : Number.POSITIVE_INFINITY;
    const [firstX, endX] = [Math.max(0, left - patch.left), Math.min(edge, left + patch.width)];
    const endY = Math.min(this.height, top + patch.height + patch.overflowRows);
    for (let y = Math.max(0, top - patch.overflowRows); y < endY; y++) {
      const start = (patch.top + y - top) * stride + patch.left - left;
      const rowOpacity = Math.min(1, (this.height - y) / fadeLength);
      for (let x = firstX; x < endX; x++) {
        const pixel = sourcePixels[start + x] as number;
        if (pixel >>> 28 === 0) continue;
        // Sixteen alpha levels look the same as 256, and encode to half the bytes.
        const alpha = ((pixel >>> 28) / 15) * Math.min(rowOpacity, (fadeEndX - x) / fadeLength);
        for (let channel = 0, offset = (y * this.width + x) * 3; channel < 3; channel++, offset++) {
          const background = pixels[offset] as number;
          pixels[offset] = background + (((pixel >>> (8 * channel)) & 0xff) - background) * alpha + 0.5;
        }
      }
    }
  }

  /** Draws `bitmap` at `y`, and advances `y` past it. */
  drawBitmap(bitmap: RgbaBitmap, left: number): void {
    this.drawPatch({ ...bitmap, bitmap, left: 0, top: 0, overflowRows: 0 }, left, this.y);
    this.y += bitmap.height;
  }

  toDecodedImage(): DecodedImage {
    return createImageFromRaster({ data: this.#pixels, width: this.width, height: this.height, channels: 3 });
  }

  #getRgb(color: ColorName): Uint8Array {
    const value = this.palette[color];
    return Uint8Array.of(value >> 16, value >> 8, value);
  }
}
