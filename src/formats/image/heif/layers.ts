import { isDeepStrictEqual } from "node:util";
import { getArea, type Size } from "../../../common/geometry.ts";
import type { Source } from "../../../common/source.ts";
import type { EngineContext } from "../../../engines/context.ts";
import type { ColorSpace } from "../../../image/color/color-space.ts";
import { selectColorSpace } from "../../../image/color/icc.ts";
import type { Pixels } from "../../../image/pixels/normalize.ts";
import { openRaster, type Raster } from "../../../image/raster.ts";
import { computeShrinkFactor, createTileCanvas } from "./canvas.ts";
import type { TiledImage } from "./tiled-image.ts";
import { decodeTiles, estimateTileDecodingMemory, shouldUseFfmpeg } from "./tiles.ts";
import { shrinkView } from "./view.ts";

/** HEIF encodes transparency as a second, grayscale image. */
interface Layers {
  color: TiledImage;
  alpha?: TiledImage;
}

/** Returns oriented pixels of at least `targetSize`. */
export async function decodeLayers(
  { color, alpha }: Layers,
  targetSize: Size,
  source: Source,
  context: EngineContext,
): Promise<Pixels> {
  async function decodeLayer(image: TiledImage, space?: ColorSpace): Promise<Raster> {
    const { sink, ...canvas } = createTileCanvas(image, computeShrinkFactor(image, targetSize), space);
    await decodeTiles(image, source, sink, context);
    return { ...canvas, channels: 3 };
  }
  const { space, icc } = selectColorSpace(color.cicp, color.icc);
  const colors = await decodeLayer(color, space);
  if (!alpha) return { ...colors, icc };
  // Some encoders attach the rotation and crop only to the color image, but intend them for both.
  const view = isDeepStrictEqual(alpha.size, color.size) ? color.view : alpha.view;
  const mask = await decodeLayer({ ...alpha, view });
  return { ...(await mergeAlpha(colors, mask, color.isPremultiplied)), icc };
}

/** Estimates the peak memory of decoding, and the bytes that remain allocated afterwards. */
export function estimateLayerMemory({ color, alpha }: Layers, targetSize: Size, context: EngineContext) {
  const pixelCount = getArea(shrinkView(color.view, computeShrinkFactor(color, targetSize)));
  const { icc } = selectColorSpace(color.cicp, color.icc);
  // RGB; with alpha also the mask, its one channel and RGBA; and a copy if sharp converts the colors.
  const bytesPerPixel = 3 + (alpha ? 3 + 1 + 4 : 0) + (icc ? 4 : 0);
  // Compared by area, since the view is in stored orientation and `targetSize` is oriented.
  const resizedBytes = pixelCount > getArea(targetSize) ? getArea(targetSize) * 4 : 0;
  const layers = alpha ? [color, alpha] : [color];
  const decoderBytes = Math.max(...layers.map((layer) => estimateTileDecodingMemory(layer, context)));
  const pixelBytes = pixelCount * bytesPerPixel + resizedBytes;
  // FFmpeg's memory is freed when its process exits, whereas WebAssembly memory never shrinks.
  const isFreed = layers.every((layer) => shouldUseFfmpeg(layer, context));
  return { peakBytes: decoderBytes + pixelBytes, retainedBytes: pixelBytes + (isFreed ? 0 : decoderBytes) };
}

/** Combines RGB pixels and a grayscale mask, which may have a different size. */
async function mergeAlpha(colors: Raster, mask: Raster, isPremultiplied: boolean): Promise<Raster> {
  const { width, height, data: rgb } = colors;
  const resizedMask = openRaster(mask).resize(width, height, { fit: "fill" });
  const alpha = await resizedMask.extractChannel(0).raw().toBuffer();
  const data = new Uint8ClampedArray(width * height * 4);
  for (let pixel = 0; pixel < alpha.length; pixel++) {
    const opacity = alpha[pixel] as number;
    const scale = isPremultiplied && opacity > 0 ? 255 / opacity : 1;
    for (let channel = 0; channel < 3; channel++) {
      data[pixel * 4 + channel] = (rgb[pixel * 3 + channel] as number) * scale;
    }
    data[pixel * 4 + 3] = opacity;
  }
  return { data: new Uint8Array(data.buffer), width, height, channels: 4 };
}
