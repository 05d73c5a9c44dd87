// Parses the size in an SVG's root element. Unusual cases are left to librsvg.
import type { Size } from "../../common/geometry.ts";

export interface DeclaredSvgSize extends Size {
  /** Returns the same SVG, with a root that declares `size` instead. */
  withSize(size: Size): string;
}

/**
 * Matches everything up to the root's attributes, and the attributes. Only a DOCTYPE, comments and processing
 * instructions may precede the root.
 */
const START =
  /^((?:\s|<!DOCTYPE[^<>[]*(?:\[(?:\s|<!ENTITY[^<>]*>)*\]\s*)?>|<!--(?:[^-]|-(?!-))*-->|<\?[^<>]*>)*<svg)((?:\s+[\w:.-]+\s*=\s*(?:"[^"]*"|'[^']*'))*)(?=\s*\/?>)/;
const MAX_START_LENGTH = 16_384;
const ATTRIBUTE = /([\w:.-]+)\s*=\s*(["'])([\s\S]*?)\2/g;
/** On the root, these may apply outside its view box, and so would not be scaled. */
const EFFECT = /transform|clip-path|mask|filter/;
/** A style overrides the attributes. */
const SIZE_IN_STYLE = /[\s;{"'](?:width|height)\s*:/i;
const STYLE_SHEET = /[<:]style[\s>]/;
const LENGTH = /^(-?(?:\d+|\d*\.\d+))([a-z]*)$/;
/** sharp renders at 72 pixels per inch. */
const PIXELS_PER_UNIT = new Map(
  Object.entries({ "": 1, px: 1, pt: 1, pc: 12, in: 72, cm: 72 / 2.54, mm: 72 / 25.4 }),
);

/** Returns the size that librsvg would compute, if the root declares both dimensions or only a view box. */
export function parseDeclaredSize(svg: string): DeclaredSvgSize | undefined {
  const [start, prefix, attributeText] = START.exec(svg.slice(0, MAX_START_LENGTH)) ?? [];
  if (!start || !attributeText || EFFECT.test(attributeText)) return undefined;
  if (SIZE_IN_STYLE.test(STYLE_SHEET.test(svg) ? svg : attributeText)) return undefined;
  const attributes = [...attributeText.matchAll(ATTRIBUTE)];
  const getAttribute = (name: string) => attributes.find((match) => match[1] === name)?.[3];
  const sides = [getAttribute("width") ?? "100%", getAttribute("height") ?? "100%"];
  const viewBox = getAttribute("viewBox")?.trim();
  const box = viewBox?.split(/\s*,\s*|\s+/).map(Number) ?? [0, 0, ...sides.map(toPixels)];
  const [, , viewBoxWidth = 0, viewBoxHeight = 0] = box;
  const [width = 0, height = 0] = sides.every((side) => side === "100%")
    ? [viewBoxWidth, viewBoxHeight]
    : sides.map(toPixels);
  const isValidBox = box.length === 4 && box.every(Number.isFinite);
  if (!isValidBox || !(Math.min(width, height, viewBoxWidth, viewBoxHeight) > 0)) return undefined;

  // Rounding to integer pixels changes the aspect ratio slightly, which must not leave a semi-transparent edge.
  const hasSameRatio = Math.abs((width * viewBoxHeight) / (height * viewBoxWidth) - 1) < 0.001;
  return {
    width,
    height,
    withSize(size) {
      const stretch = hasSameRatio && { preserveAspectRatio: "none" };
      const changed = { width: size.width, height: size.height, viewBox: box.join(" "), ...stretch };
      const retained = attributes.filter(([, name = ""]) => !Object.hasOwn(changed, name));
      const added = Object.entries(changed).map(([name, value]) => `${name}="${value}"`);
      return [prefix, ...retained.map(([text]) => text), ...added].join(" ") + svg.slice(start.length);
    },
  };
}

function toPixels(length: string): number {
  const [, number, unit = ""] = LENGTH.exec(length) ?? [];
  return Number(number) * (PIXELS_PER_UNIT.get(unit) ?? Number.NaN);
}
