import type { Sharp } from "sharp";
import { ProofsheetError } from "../common/errors.ts";
import { escapeMarkup } from "../common/escape.ts";
import type { Size } from "../common/geometry.ts";
import { sharp } from "../engines/sharp.ts";
import { toRaster } from "../image/raster.ts";
import { getPackageInstallCommand, NOTO_FONTS } from "../platform/packages.ts";
import { type Palette, toHexColor } from "../text/palette.ts";
import { joinSpanText, type Span } from "../text/span.ts";

/** One 32-bit value per pixel: red in the low byte, then green, blue and alpha. */
export interface RgbaBitmap extends Size {
  pixels: Uint32Array;
}

let fontCheckPromise: Promise<void> | undefined;

const SANS = "Noto Sans,sans-serif";
const MONO = "Noto Sans Mono,Menlo,monospace";

/** Text to lay out as one unit. Lengths are in pixels. */
export interface TextLayoutInput {
  spans: Span[];
  size: number;
  lineHeight: number;
  isMonospace?: boolean;
  /** If omitted, lines never wrap, and are left-aligned in any script. */
  wrapWidth?: number;
}

const PANGO_UNITS = 1024;
const LEFT_TO_RIGHT = "\u200e";
const RIGHT_TO_LEFT_LETTER =
  /[\u0590-\u08ff\u200f\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;

/** Renders `markup`, cropped to its visible pixels. At 72 dpi a point is a pixel. */
export function runPango(markup: string, wrapWidth?: number): Promise<RgbaBitmap> {
  const text = { text: markup, font: `${SANS} 12`, dpi: 72, rgba: true, wrap: "word-char" as const };
  return toRgbaBitmap(sharp({ text: wrapWidth ? { ...text, width: wrapWidth } : text }));
}

/** Returns the pixels of an RGBA `image`. */
export async function toRgbaBitmap(image: Sharp): Promise<RgbaBitmap> {
  const { data, width, height } = await toRaster(image);
  return { pixels: new Uint32Array(data.buffer, data.byteOffset, width * height), width, height };
}

/** Checks once per child, since fontconfig reads its font list only once. */
export function requireFonts(): Promise<void> {
  fontCheckPromise ??= assertFontsInstalled();
  return fontCheckPromise;
}

/** Without any font, Pango silently draws every character as the same box. */
async function assertFontsInstalled(): Promise<void> {
  const [dot, letter] = await Promise.all([".", "W"].map((text) => runPango(text).catch(() => undefined)));
  if (dot && letter && dot.height < letter.height) return;
  const install = getPackageInstallCommand({ ...NOTO_FONTS, brew: "fontconfig" });
  const message = `No fonts are installed. Install them with: ${install}`;
  throw new ProofsheetError("converter-missing", message, { install });
}

/** Builds Pango markup. This is the only point where the user's text enters markup, and it is escaped. */
export function buildMarkup(input: TextLayoutInput, palette: Palette): string {
  const { spans, size, lineHeight, isMonospace, wrapWidth } = input;
  const text = joinSpanText(spans);
  let body = spans.map((span) => buildSpanMarkup(span, palette)).join("");
  // An empty last line would be outside the span, and have a different height.
  if (/(?:^|\n)$/.test(text)) body += " ";
  if (!wrapWidth && RIGHT_TO_LEFT_LETTER.test(text)) body = body.replace(/^/gm, LEFT_TO_RIGHT);
  const font = `size="${Math.round(size * PANGO_UNITS)}"${isMonospace ? ` face="${MONO}"` : ""}`;
  const lines = `line_height="${Math.max(2, lineHeight) * PANGO_UNITS}" insert_hyphens="false"`;
  return `<span ${font} ${lines} lang="${detectLanguage(text)}" color="${toHexColor(palette.ink)}">${body}</span>`;
}

function buildSpanMarkup({ text, colour, bold, italic, struck, code, invisible }: Span, palette: Palette) {
  const attributes = [
    colour && `color="${toHexColor(palette[colour])}"`,
    bold && 'weight="bold"',
    italic && 'style="italic"',
    struck && 'strikethrough="true"',
    invisible && 'alpha="1%"',
    code && `face="${MONO}" size="92%"`,
  ].filter(Boolean);
  const escaped = escapeMarkup(sanitizeText(text));
  return attributes.length > 0 ? `<span ${attributes.join(" ")}>${escaped}</span>` : escaped;
}

/** Removes characters that Pango rejects, draws as a hex box, or stacks over other lines. */
function sanitizeText(text: string): string {
  if (/^[ -~\n]*$/.test(text)) return text;
  return text
    .normalize()
    .replace(/[\t\u2028\u2029]/g, " ")
    .replace(/[^\P{Cc}\n]|\ufeff/gu, "")
    .replace(/[\p{Co}\p{Cs}\p{Noncharacter_Code_Point}]/gu, "\ufffd")
    .replace(/(\p{M}{4})\p{M}+/gu, "$1");
}

/** Han glyphs differ by language. An explicit language also makes the output independent of the locale. */
function detectLanguage(text: string): string {
  if (/[\u3040-\u30ff]/.test(text)) return "ja";
  return /[\uac00-\ud7a3]/.test(text) ? "ko" : "en";
}
