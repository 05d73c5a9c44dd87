import type { Font } from "fontkit";
import { runParser } from "../../common/decode-errors.ts";
import { ProofsheetError } from "../../common/errors.ts";
import type { Source } from "../../common/source.ts";
import { importPackage } from "../../engines/npm-package.ts";
import { sharp } from "../../engines/sharp.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { assertMaxBytes } from "../../parsers/byte-limit.ts";
import { readUint32BE } from "../../parsers/integers.ts";
import { toHexColor } from "../../text/palette.ts";
import { truncateText } from "../../text/span.ts";
import { createCanvasDecoder } from "../../typesetting/canvas.ts";
import { renderTextLayout } from "../../typesetting/lines.ts";
import { toRgbaBitmap } from "../../typesetting/pango.ts";
import { buildSpecimen, type TextOutline } from "./specimen.ts";

const { create } = await importPackage("fontkit", import("fontkit"));

/** The fraction of the height that the first line takes. */
const HEADLINE_HEIGHT_FRACTION = 0.46;

/**
 * Renders glyph outlines. A font registered with fontconfig would stay registered and appear in other files'
 * thumbnails.
 */
export const decodeImage = createCanvasDecoder(async (canvas, source, context) => {
  const font = await openFont(source, context);
  const [headline, ...lines] = buildSpecimen(font);
  const title = runParser(() => font.fullName ?? font.postscriptName ?? "");
  const unitsPerEm = runParser(() => font.unitsPerEm);
  if (!headline) throw new ProofsheetError("unsupported", "The font has no glyph outlines.");
  const name = truncateText(String(title).replace(/\s/g, " "), 2 * canvas.columns);
  await renderTextLayout(canvas, canvas.createProseInput([{ text: name, colour: "muted", bold: true }]));

  const width = Math.max(1, canvas.width - 2 * canvas.margin);
  const height = Math.max(1, Math.min(canvas.height - canvas.y - canvas.margin, Math.round(width * 0.6)));
  const headlineHeight = lines.length > 0 ? height * HEADLINE_HEIGHT_FRACTION : height;
  const lineHeight = (height - headlineHeight) / Math.max(2, lines.length);
  const fitScales = lines.map((line) => computeFitScale(line, width, lineHeight));
  const lineScale = Math.min(...fitScales, (0.8 * lineHeight) / unitsPerEm);
  const shapes = [
    toPositionedSvg(headline, computeFitScale(headline, width, headlineHeight), headlineHeight / 2),
    ...lines.map((line, index) =>
      toPositionedSvg(line, lineScale, headlineHeight + (index + 0.5) * lineHeight),
    ),
  ];
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" fill="${toHexColor(canvas.palette.ink)}">${shapes.join("")}</svg>`;
  canvas.y += Math.max(0, (canvas.height - canvas.y - canvas.margin - height) >> 1);
  canvas.drawBitmap(await toRgbaBitmap(sharp(Buffer.from(svg)).ensureAlpha()), canvas.margin);
});

export async function openFont(source: Source, context: DecodeContext): Promise<Font> {
  const head = await source.read(0, 20);
  const isCompressed = head.toString("latin1", 0, 3) === "wOF";
  if (isCompressed && readUint32BE(head, 8) > source.size)
    throw new ProofsheetError("corrupt", "The font is truncated.");
  const uncompressedBytes = isCompressed ? readUint32BE(head, 16) : 0;
  assertMaxBytes("The uncompressed font", uncompressedBytes, context.settings.limits.archiveEntryBytes);
  await context.reserveMemory(2 * source.size + 4 * uncompressedBytes);
  const bytes = await source.read(0, source.size);
  const fontOrCollection = runParser(() => create(bytes));
  // fontkit parses each table lazily, so any property access may throw on a corrupt file.
  const font = "fonts" in fontOrCollection ? runParser(() => fontOrCollection.fonts[0]) : fontOrCollection;
  if (!font) throw new ProofsheetError("corrupt", "The collection contains no font.");
  return font;
}

function computeFitScale(line: TextOutline, width: number, height: number): number {
  return Math.min(width / line.width, (0.84 * height) / line.height);
}

/** Returns the line as SVG, aligned to the left edge and centered on `y`. */
function toPositionedSvg({ svg, left, middle }: TextOutline, scale: number, y: number): string {
  return `<g transform="translate(0 ${y}) scale(${scale} ${-scale}) translate(${-left} ${-middle})">${svg}</g>`;
}
