import { throwCorruptError } from "../../../common/decode-errors.ts";
import { checkPixels } from "../../../image/limits.ts";
import { createBufferDecoder } from "../../../image/pixels/load.ts";
import { createImageFromPixels } from "../../../image/pixels/normalize.ts";
import { openRaster, type Raster, toRaster } from "../../../image/raster.ts";
import { decodePng } from "../png.ts";
import { signatures } from "../signatures.ts";
import { computeStride, readDib, readRows } from "./dib.ts";
import { parseIconHeader, parseIconRanges } from "./ico-directory.ts";

/** Decodes the icon's widest image, and among equals the one with the highest bit depth. */
export const decodeImage = createBufferDecoder(async (bytes, box, context) => {
  const images = parseIconRanges(bytes).map(({ start, length }) => {
    const image = bytes.subarray(start, start + length);
    return { image, ...parseIconHeader(image) };
  });
  const { image } = images.sort((a, b) => b.width - a.width || b.bits - a.bits)[0] ?? throwCorruptError();
  if (signatures.png(image)) return decodePng(image, box, context);

  const declaredDib = readDib(image);
  // The height includes the mask, which follows the color data.
  const dib = { ...declaredDib, height: Math.ceil(declaredDib.height / 2) };
  checkPixels(dib, context);
  if (dib.coding !== "raw") throwCorruptError();
  await context.reserveMemory(bytes.length + dib.width * dib.height * 8);
  const colors = readRows(dib, image.subarray(dib.length));
  const mask = image.subarray(dib.length + computeStride(dib.width, dib.bits) * dib.height);
  return createImageFromPixels(colors.channels === 4 ? colors : await applyMask(colors, mask), { box });
});

/** A set bit of the mask is a transparent pixel. */
async function applyMask(colors: Raster, mask: Buffer): Promise<Raster> {
  const raster = await toRaster(openRaster(colors).ensureAlpha());
  const { data, width, height } = raster;
  for (let y = 0; y < height; y++) {
    const row = mask.subarray((height - 1 - y) * computeStride(width, 1));
    for (let x = 0; x < width; x++) {
      if ((row[x >> 3] ?? 0) & (0x80 >> (x & 7))) data[(y * width + x) * 4 + 3] = 0;
    }
  }
  return raster;
}
