import { throwCorruptError } from "../../common/decode-errors.ts";
import { ProofsheetError } from "../../common/errors.ts";
import { fitInside, getArea, type Size } from "../../common/geometry.ts";
import type { Source } from "../../common/source.ts";
import { KiB, MiB } from "../../common/units.ts";
import { sharp } from "../../engines/sharp.ts";
import type { DecodeContext, Decoder } from "../../image/decoder.ts";
import { readIntoMemory } from "../../image/pixels/load.ts";
import { createImageFromRaster, toRaster } from "../../image/raster.ts";
import { decodeText } from "../../parsers/decode-text.ts";
import { decompressIfGzipped } from "../../parsers/gzip.ts";
import { parseDeclaredSize } from "./svg-size.ts";

/** From a buffer librsvg has no base URL, and so follows no link but `data:`. */
const svgOptions = { unlimited: true, limitInputPixels: false };

const namespaces = { xmlns: "http://www.w3.org/2000/svg", "xmlns:xlink": "http://www.w3.org/1999/xlink" };
const ROOT = /<svg(?=[\s>])[^<>]*/;
const REFERENCE = /&(?!(amp|lt|gt|quot|apos);|#)|&#(0*38|x0*26);/;
const MAX_ENTITY_TEXT_LENGTH = 32 * MiB;
/** Bytes of memory, as measured. sharp parses an SVG twice, and librsvg keeps every style property for each element. */
const MEMORY_PER = { pixel: 12, byte: 10, element: 4 * KiB, useOrText: 2 * KiB };

export const decodeImage: Decoder["decodeImage"] = async (source, { box }, context) => {
  const { text, residentBytes } = await readMarkup(source, context);
  // librsvg parses an SVG again to measure it, and again to scale it. A root that declares its size avoids both.
  const measured = parseDeclaredSize(text) ?? (await measureSvg(text));
  const fitted = fitInside(measured, box, { enlarge: true });
  await context.reserveMemory(residentBytes + MEMORY_PER.pixel * getArea(fitted));
  const svg = "svg" in measured ? measured.svg : Buffer.from(measured.withSize(fitted));
  // sharp has librsvg render at the final size, whether that is larger or smaller.
  const image = sharp(svg, svgOptions).resize({ ...fitted, fit: "fill" });
  return createImageFromRaster(await toRaster(image).catch(throwCorruptError));
};

/** Returns a well-formed SVG in UTF-8, and its declared size or else the size of its content. */
export async function readSvg(source: Source, context: DecodeContext): Promise<Size & { svg: Buffer }> {
  return measureSvg((await readMarkup(source, context)).text);
}

/** `residentBytes` is the estimated memory for rendering `text`. */
async function readMarkup(source: Source, context: DecodeContext) {
  const file = await readIntoMemory(source, context);
  const bytes = await decompressIfGzipped(file, context.settings.limits.archiveEntryBytes);
  await context.reserveMemory(MEMORY_PER.byte * bytes.length);
  const text = decodeText(bytes).replace(/^\s*<\?xml\s[^>]*>/, "");
  if (text === "") throwCorruptError();
  assertNoEntityBomb(text);
  const residentBytes = MEMORY_PER.byte * bytes.length + estimateElementMemory(text);
  await context.reserveMemory(residentBytes);
  return { text: normalizeSvgMarkup(text).replace(ROOT, addSizeIfTiny), residentBytes };
}

async function measureSvg(text: string): Promise<Size & { svg: Buffer }> {
  const svg = Buffer.from(text);
  const size = await measureWithSharp(svg, parseDeclaredSize(text));
  const root = ROOT.exec(text)?.[0] ?? "";
  const isScalable = /\sviewBox\s*=/.test(root) || /\swidth\s*=\s*["'][^"'%]+["']/.test(root);
  if (isScalable) return { svg, ...size };
  // Without a size or a view box, an SVG would keep its own scale at any output size.
  const addViewBox = (tag: string) => tag.replace("<svg", `$& viewBox="0 0 ${size.width} ${size.height}"`);
  return { svg: Buffer.from(text.replace(ROOT, addViewBox)), ...size };
}

function estimateElementMemory(text: string): number {
  let bytes = 0;
  for (const [, isUseOrText] of text.matchAll(/<(?:(use|text|tspan)\b|[a-z])/gi))
    bytes += MEMORY_PER.element + (isUseOrText ? MEMORY_PER.useOrText : 0);
  return bytes;
}

async function measureWithSharp(svg: Buffer, declaredSize?: Size): Promise<Size> {
  const measureAtScale = async (scale: number) => {
    const { width, height } = await sharp(svg, { ...svgOptions, density: 72 * scale })
      .metadata()
      .catch(throwCorruptError);
    return { width: width / scale, height: height / scale };
  };
  // sharp rounds to integer pixels, which loses the aspect ratio of a tiny SVG.
  const size = await measureAtScale(1);
  if (Math.max(size.width, size.height) >= 100) return size;
  // The density is applied twice to lengths in millimeters or points.
  return declaredSize ? { width: declaredSize.width, height: declaredSize.height } : measureAtScale(1000);
}

/** A map in degrees may have a view box smaller than one unit, which would round to zero. */
function addSizeIfTiny(root: string): string {
  const viewBox = /\sviewBox\s*=\s*["']\s*([^"']*)/.exec(root)?.[1];
  const [, , width = 1, height = 1] = viewBox?.split(/[\s,]+/).map(Number) ?? [];
  const minSide = Math.min(width, height);
  if (!(minSide > 0 && minSide < 1) || /\s(width|height)\s*=/.test(root)) return root;
  return root.replace("<svg", `<svg width="${(100 * width) / minSide}" height="${(100 * height) / minSide}"`);
}

/**
 * The `unlimited` option, which large embedded images need, also disables the parser's own guard against entity bombs.
 */
function assertNoEntityBomb(text: string): void {
  const entities = [...text.matchAll(/<!ENTITY\s+(%\s+)?\S+\s+(?:"([^"]*)"|'([^']*)')/g)];
  if (entities.length === 0) return;
  const values = entities.map((entity) => entity[2] ?? entity[3] ?? "");
  const nested = entities.some((entity) => entity[1]) || values.some((value) => REFERENCE.test(value));
  const maxValueLength = values.reduce((max, value) => Math.max(max, value.length), 0);
  if (nested || maxValueLength * (text.split("&").length - 1) > MAX_ENTITY_TEXT_LENGTH) {
    throw new ProofsheetError("too-large", "The SVG's entities are nested, or expand to too much text.");
  }
}

/** SVG copied from a web page contains HTML syntax that is invalid in XML. */
function normalizeSvgMarkup(text: string): string {
  return text
    .replaceAll("&nbsp;", "&#160;")
    .replace(/<br>(?!<\/br>)/g, "<br/>")
    .replace(ROOT, (tag) => {
      const missing = Object.entries(namespaces).filter(([name]) => !new RegExp(`\\s${name}\\s*=`).test(tag));
      return `<svg${missing.map(([name, uri]) => ` ${name}="${uri}"`).join("")}${tag.slice("<svg".length)}`;
    });
}
