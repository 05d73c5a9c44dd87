import { type Box, canCover, fitInside, getArea, type Size } from "../../../common/geometry.ts";
import type { Source } from "../../../common/source.ts";
import { developRaw, estimateDevelopMemory } from "../../../engines/libraw.ts";
import type { DecodeContext, DecodedImage } from "../../../image/decoder.ts";
import { checkPixels } from "../../../image/limits.ts";
import { createImageFromPixels } from "../../../image/pixels/normalize.ts";
import type { Raster } from "../../../image/raster.ts";
import type { RawContents } from "./contents.ts";
import { MAX_MARGIN_FACTOR } from "./crop-tags.ts";

/** Converts the sensor data to sRGB with LibRaw. `photo` is the oriented size that the file declares, if any. */
export async function decodeSensorData(
  source: Source,
  { photo, sensor }: { photo?: Size } & Pick<RawContents, "sensor">,
  box: Box,
  context: DecodeContext,
): Promise<DecodedImage> {
  const targetSize = photo && fitInside(photo, box);
  const isHalfSize =
    !!photo && !!targetSize && !sensor?.isInterpolated && canCover(scaleSize(photo, 0.5), targetSize);
  // Compressed sensor data takes about a byte for each pixel.
  const photoPixels = photo ? MAX_MARGIN_FACTOR * getArea(photo) : source.size;
  const pixelCount = Math.max(photoPixels, sensor ? getArea(sensor) : 0);
  const outputPixels = isHalfSize ? pixelCount / 4 : pixelCount;
  const resizedPixels = photo && targetSize && !canCover(targetSize, photo) ? getArea(targetSize) : 0;
  const retainedBytes = Math.ceil(3 * outputPixels + 3 * resizedPixels);
  const sampleCount = sensor?.isInterpolated ? 4 * pixelCount : pixelCount;
  const memory = Math.ceil(estimateDevelopMemory(sampleCount, outputPixels) + 3 * outputPixels);
  if (photo) checkPixels(photo, context);
  await context.reserveMemory(memory, photo && { ...photo, retainedBytes });

  const onSize = (size: Size) => checkPixels(size, context);
  const uncropped = await developRaw(await source.onDisk(), { isHalfSize, onSize }, context);
  // LibRaw does not halve every kind of sensor data.
  const frame = (photo ? [photo, scaleSize(photo, 0.5)] : []).find(
    (size) => canCover(uncropped, size) && canCover(scaleSize(size, MAX_MARGIN_FACTOR), uncropped),
  );
  if (!photo || !targetSize || !frame) return createImageFromPixels(uncropped, { box });
  const exactBox = { ...targetSize, cover: targetSize };
  const decoded = await createImageFromPixels(cropCenter(uncropped, frame), { box: exactBox });
  return { ...decoded, width: photo.width, height: photo.height };
}

function scaleSize({ width, height }: Size, scale: number): Size {
  return { width: Math.floor(width * scale), height: Math.floor(height * scale) };
}

/** Crops the margins in place, which avoids a copy of the image. */
function cropCenter(uncropped: Raster, { width, height }: Size): Raster {
  const { data, channels } = uncropped;
  const [left, top] = [(uncropped.width - width) >> 1, (uncropped.height - height) >> 1];
  for (let row = 0; row < height; row++) {
    const from = ((top + row) * uncropped.width + left) * channels;
    data.copyWithin(row * width * channels, from, from + width * channels);
  }
  return { width, height, channels, data: data.subarray(0, width * height * channels) };
}
