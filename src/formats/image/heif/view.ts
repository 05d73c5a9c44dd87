import type { Size } from "../../../common/geometry.ts";
import { type Box, throwMalformedError } from "../../../parsers/boxes.ts";
import { readInt32BE, readUint8, readUint32BE } from "../../../parsers/integers.ts";

/** The display transform of coded pixels: crop to this rectangle, flip, then swap the axes. */
export interface View extends Size {
  left: number;
  top: number;
  flipX: boolean;
  flipY: boolean;
  swapped: boolean;
}

/** Applies the crop (`clap`), rotation (`irot`) and mirror (`imir`) boxes in order. EXIF orientation is ignored. */
export function computeView({ width, height }: Size, properties: Box[]): View {
  const start: View = { left: 0, top: 0, width, height, flipX: false, flipY: false, swapped: false };
  return properties.reduce((view, { type, body }) => {
    if (type === "clap") return cropView(view, body);
    if (type === "imir") return applyFlip(view, readUint8(body, 0) & 1 ? "horizontal" : "vertical");
    return type === "irot" ? rotateView(view, readUint8(body, 0) & 3) : view;
  }, start);
}

export function getOrientedViewSize({ width, height, swapped }: View): Size {
  return swapped ? { width: height, height: width } : { width, height };
}

/** Returns `view` for pixels downscaled by `factor`. Partial blocks at the edges are excluded: they contain padding. */
export function shrinkView(view: View, factor: number): View {
  const left = Math.ceil(view.left / factor);
  const top = Math.ceil(view.top / factor);
  const width = Math.floor((view.left + view.width) / factor) - left;
  const height = Math.floor((view.top + view.height) / factor) - top;
  return { ...view, left, top, width, height };
}

/** Coded pixel (x, y) maps to oriented pixel index `origin + x * stepX + y * stepY`. */
export function computePixelMapping(view: View): { origin: number; stepX: number; stepY: number } {
  const stepX = (view.flipX ? -1 : 1) * (view.swapped ? view.height : 1);
  const stepY = (view.flipY ? -1 : 1) * (view.swapped ? 1 : view.width);
  const firstX = view.left + (view.flipX ? view.width - 1 : 0);
  const firstY = view.top + (view.flipY ? view.height - 1 : 0);
  return { origin: -firstX * stepX - firstY * stepY, stepX, stepY };
}

function applyFlip(view: View, direction: "horizontal" | "vertical"): View {
  return (direction === "horizontal") === view.swapped
    ? { ...view, flipY: !view.flipY }
    : { ...view, flipX: !view.flipX };
}

/** Rotates counterclockwise. */
function rotateView(view: View, quarterTurns: number): View {
  if (quarterTurns === 0) return view;
  return rotateView({ ...applyFlip(view, "horizontal"), swapped: !view.swapped }, quarterTurns - 1);
}

/**
 * `clap` contains four fractions: the cropped width and height, and the offset of the crop's center from the image's.
 */
function cropView(view: View, clap: Buffer): View {
  const readFraction = (index: number) => readInt32BE(clap, index * 8) / readUint32BE(clap, index * 8 + 4);
  const computeSpan = (axis: number, fullLength: number, flipped: boolean) => {
    const length = Math.round(readFraction(axis));
    const start = Math.floor((fullLength - length) / 2 + readFraction(axis + 2));
    const [from, to] = [Math.max(0, start), Math.min(fullLength, start + length)];
    if (!(to > from)) throwMalformedError("its crop is empty");
    return { start: flipped ? fullLength - to : from, length: to - from };
  };
  const x = computeSpan(view.swapped ? 1 : 0, view.width, view.flipX);
  const y = computeSpan(view.swapped ? 0 : 1, view.height, view.flipY);
  return { ...view, left: view.left + x.start, top: view.top + y.start, width: x.length, height: y.length };
}
