import { throwCorruptError } from "../../../common/decode-errors.ts";
import { type Box, getArea, type Size } from "../../../common/geometry.ts";
import { resolveImageSpec } from "../../../common/image-spec.ts";
import type { Source } from "../../../common/source.ts";
import type { DecodeContext, DecodedImage } from "../../../image/decoder.ts";
import { checkPixels } from "../../../image/limits.ts";
import {
  estimateNormalizeMemory,
  getOrientedSize,
  getStoredFitSize,
  normalizeImage,
} from "../../../image/pixels/normalize.ts";
import { openRaster, toRaster } from "../../../image/raster.ts";
import { decodeImage } from "../jxl.ts";
import type { Extent, JxlPreview } from "./contents.ts";

/** Each tile is a separate JPEG XL file. Tiles at the right and bottom edges may extend past the preview. */
export async function decodeJxlPreview(
  { width, height, tile, tiles, orientation }: JxlPreview & { orientation?: number },
  source: Source,
  box: Box,
  context: DecodeContext,
): Promise<DecodedImage> {
  const stored = { width, height, orientation };
  async function decodeTile({ position, length }: Extent, size: Size, reserveMemory = context.reserveMemory) {
    const read: Source["read"] = (offset, byteCount) => source.read(position + offset, byteCount);
    const spec = { ...resolveImageSpec({}), box: size };
    return (await decodeImage({ ...source, size: length, read }, spec, { ...context, reserveMemory })).image;
  }
  const [firstTile] = tiles;
  if (firstTile && getArea(tile) === getArea(stored))
    return normalizeImage(await decodeTile(firstTile, getStoredFitSize(stored, box)), stored, box);

  checkPixels(stored, context);
  const retainedBytes = 3 * getArea(stored) + estimateNormalizeMemory(stored, box, 3);
  const reserveMemory = (bytes: number) =>
    context.reserveMemory(retainedBytes + bytes, { ...getOrientedSize(stored, orientation), retainedBytes });
  await reserveMemory(0);
  const data = Buffer.alloc(3 * getArea(stored));
  const columns = Math.ceil(width / tile.width);
  for (const [index, extent] of tiles.entries()) {
    const [left, top] = [(index % columns) * tile.width, Math.floor(index / columns) * tile.height];
    const pixels = await toRaster((await decodeTile(extent, tile, reserveMemory)).removeAlpha());
    const visibleWidth = Math.min(tile.width, width - left);
    const visibleHeight = Math.min(tile.height, height - top);
    if (pixels.width < visibleWidth || pixels.height < visibleHeight) throwCorruptError();
    for (let row = 0; row < visibleHeight; row++) {
      const from = 3 * row * pixels.width;
      data.set(pixels.data.subarray(from, from + 3 * visibleWidth), 3 * ((top + row) * width + left));
    }
  }
  return normalizeImage(openRaster({ width, height, channels: 3, data }), stored, box);
}
