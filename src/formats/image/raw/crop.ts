// Applies a RAW file's crop to its previews and to its developed sensor data.
import type { Region } from "sharp";
import { type Box, fitInside, getArea, type Size } from "../../../common/geometry.ts";
import type { DecodeContext, DecodedImage } from "../../../image/decoder.ts";
import { getOrientedSize, getStoredFitSize, normalizeImage } from "../../../image/pixels/normalize.ts";
import { openRaster, type Raster, toRaster } from "../../../image/raster.ts";
import { hasAspectRatio, type Preview } from "./contents.ts";
import type { RawCrop, Rectangle } from "./crop-tags.ts";

/** By EXIF orientation: the orientation that undoes it. */
const INVERSE_ORIENTATIONS = [1, 1, 2, 3, 4, 5, 8, 7, 6];
/** Writers round a crop's size differently, by up to this many pixels. */
const SIZE_TOLERANCE = 2;

/**
 * A preview may predate the crop, which only its size reveals. Returns `preview` if it is already cropped, a cropped
 * view of it if it shows the entire frame, and `undefined` if its size matches both or neither.
 */
export function cropPreview(preview: Preview, crop: RawCrop): Preview | undefined {
  const { region, defaultArea, activeArea, orientation } = crop;
  const frame = [defaultArea, activeArea].find((area) => area !== region && hasAspectRatio(preview, area));
  const excess = Math.max(preview.width - region.width, preview.height - region.height);
  if (hasAspectRatio(preview, region) && excess <= SIZE_TOLERANCE) {
    // Some phones store the preview already rotated.
    const mayBeUncropped = frame || hasAspectRatio(getOrientedSize(preview, orientation), defaultArea);
    return !mayBeUncropped || excess >= -SIZE_TOLERANCE ? preview : undefined;
  }
  if (!frame) return undefined;
  const size = scaleSize(region, preview.width / frame.width);
  const decode: Preview["decode"] = (box, hints, context) =>
    decodeRegion(crop, frame, size, box, context, (frameBox, frameContext) =>
      preview.decode(frameBox, { ...hints, orientation }, frameContext),
    );
  return { ...size, decode };
}

/** `decodeFrame` returns the oriented pixels of `frame`. `size` is the stored size of the region in those pixels. */
export async function decodeRegion(
  { region, orientation }: RawCrop,
  frame: Rectangle,
  size: Size,
  box: Box,
  context: DecodeContext,
  decodeFrame: (box: Box, context: DecodeContext) => Promise<DecodedImage>,
): Promise<DecodedImage> {
  const target = getStoredFitSize({ ...size, orientation }, box);
  const frameSize = getOrientedSize(scaleSize(frame, target.width / region.width), orientation);
  const orientedSize = getOrientedSize(size, orientation);
  // The frame in its stored orientation, the region before and after straightening, and the result.
  const extraBytes = 3 * (getArea(frameSize) + (region.angle ? 8 : 2) * getArea(target));
  const retainedBytes = 3 * (getArea(frameSize) + getArea(target));
  const reserveMemory: DecodeContext["reserveMemory"] = (bytes, imageInfo) =>
    context.reserveMemory(bytes + extraBytes, imageInfo && { ...orientedSize, retainedBytes });
  const frameBox = { ...frameSize, cover: frameSize };
  const decoded = await decodeFrame(frameBox, { ...context, reserveMemory });
  const decodedSize = decoded.raster ?? fitInside(decoded, frameBox);
  const inverse = { ...decodedSize, orientation: INVERSE_ORIENTATIONS[orientation] };
  const { raster } = await normalizeImage(decoded.image, inverse, getOrientedSize(inverse, orientation));
  const pixels = await extractRegion(raster, region, frame);
  return normalizeImage(openRaster(pixels), { width: size.width, height: size.height, orientation }, box);
}

async function extractRegion(raster: Raster, region: Rectangle, frame: Rectangle): Promise<Raster> {
  const [scaleX, scaleY] = [raster.width / frame.width, raster.height / frame.height];
  const centerX = raster.width / 2 + (region.centerX - frame.centerX) * scaleX;
  const centerY = raster.height / 2 + (region.centerY - frame.centerY) * scaleY;
  const [width, height] = [region.width * scaleX, region.height * scaleY];
  const [cos, sin] = [Math.cos(region.angle), Math.sin(region.angle)];
  const bounds = clampRegion(raster, centerX, centerY, {
    width: Math.abs(width * cos) + Math.abs(height * sin),
    height: Math.abs(width * sin) + Math.abs(height * cos),
  });
  const bounded = await toRaster(openRaster(raster).extract(bounds));
  if (region.angle === 0) return bounded;
  const rotated = await toRaster(openRaster(bounded).rotate((-region.angle * 180) / Math.PI));
  const offsetX = centerX - bounds.left - bounds.width / 2;
  const offsetY = centerY - bounds.top - bounds.height / 2;
  const rotatedX = rotated.width / 2 + offsetX * cos + offsetY * sin;
  const rotatedY = rotated.height / 2 - offsetX * sin + offsetY * cos;
  return toRaster(openRaster(rotated).extract(clampRegion(rotated, rotatedX, rotatedY, { width, height })));
}

/** Returns the region of `size` around `centerX` and `centerY`, clamped to `image` and to at least one pixel. */
function clampRegion(image: Size, centerX: number, centerY: number, size: Size): Region {
  const clampRange = (center: number, length: number, limit: number) => {
    const start = Math.max(0, Math.min(limit - 1, Math.round(center - length / 2)));
    return [start, Math.max(1, Math.min(limit, Math.round(center + length / 2)) - start)] as const;
  };
  const [left, width] = clampRange(centerX, size.width, image.width);
  const [top, height] = clampRange(centerY, size.height, image.height);
  return { left, top, width, height };
}

function scaleSize({ width, height }: Size, scale: number): Size {
  return { width: Math.max(1, Math.round(width * scale)), height: Math.max(1, Math.round(height * scale)) };
}
