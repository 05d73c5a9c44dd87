import type { Sharp } from "sharp";
import { canCover, fitInside, type Size } from "../common/geometry.ts";
import { MAX_OUTPUT_SIZE, type PictureSpec, type Raster, type Rgba } from "../common/image-spec.ts";
import { openRaster } from "./raster.ts";

const TRANSPARENT: Rgba = { r: 0, g: 0, b: 0, alpha: 0 };

/** Shrinks, crops or pads `raster` as `spec` requires. `original` is the image's intrinsic size. It never enlarges. */
export function fitImage(original: Size, raster: Raster, spec: PictureSpec): Sharp {
  const image = openRaster(raster);
  const { box, type, position = "center", background: requestedBackground = TRANSPARENT } = spec;
  const background = type === "jpeg" ? blendOverWhite(requestedBackground) : requestedBackground;
  if (type === "jpeg") image.flatten({ background });
  if (spec.fit === "cover") {
    // sharp names a corner "left top".
    const corner = position.split("-").reverse().join(" ");
    return image.resize({ ...getFittedSize(original, raster, spec), fit: "cover", position: corner });
  }
  const size = getInsideSize(original, raster, spec);
  image.resize({ ...size, fit: "fill" });
  if (spec.fit === "inside") return image;
  const [padX, padY] = [box.width - size.width, box.height - size.height];
  const [left, top] = [padX >> 1, padY >> 1];
  return image.extend({ left, top, right: padX - left, bottom: padY - top, background });
}

/** Returns the output size of `fitImage`. */
export function getFittedSize(original: Size, raster: Size, spec: PictureSpec): Size {
  const box = { width: spec.box.width, height: spec.box.height };
  if (spec.fit === "inside") return getInsideSize(original, raster, spec);
  if (spec.fit === "contain") return box;
  const targetSize = fitInside(box, original);
  return canCover(raster, targetSize) ? targetSize : fitInside(box, raster);
}

/** Computed from `original`, so that rounding does not depend on the decoded size. */
function getInsideSize(original: Size, raster: Size, { box }: PictureSpec): Size {
  const targetSize = fitInside(original, box);
  return fitInside(canCover(raster, targetSize) ? targetSize : fitInside(raster, box), MAX_OUTPUT_SIZE);
}

function blendOverWhite({ r, g, b, alpha }: Rgba): Rgba {
  const blendChannel = (value: number) => Math.round(255 + (value - 255) * alpha);
  return { r: blendChannel(r), g: blendChannel(g), b: blendChannel(b), alpha: 1 };
}
