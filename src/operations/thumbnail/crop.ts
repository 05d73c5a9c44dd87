import { fitInside, getArea, type Size } from "../../common/geometry.ts";
import type { Crop, PictureSpec } from "../../common/image-spec.ts";
import type { DecodedImage } from "../../image/decoder.ts";
import { createImageFromRaster, toRaster } from "../../image/raster.ts";
import type { FileTask } from "../file-task.ts";

/** Larger than any image's side, and small enough for an engine's integers. */
const MAX_DECODE_SIDE = 2 ** 24;

/** Decodes the full image at a size where `crop` fills `spec.box`, and extracts that region. */
export async function decodeCropped(spec: PictureSpec, crop: Crop, task: FileTask): Promise<DecodedImage> {
  const { source, format, context } = task;
  const scaleForCrop = ({ width, height }: Size) => ({
    width: Math.min(MAX_DECODE_SIDE, Math.ceil(width / crop.width)),
    height: Math.min(MAX_DECODE_SIDE, Math.ceil(height / crop.height)),
  });
  const box = { ...scaleForCrop(spec.box), cover: spec.box.cover && scaleForCrop(spec.box.cover) };
  const fullImage = await (await format.load()).decodeImage(source, { ...spec, fit: "inside", box }, context);
  const size = fullImage.raster ?? fitInside(fullImage, box);
  const region = toPixelRegion(size, crop);
  await context.reserveMemory(format.memory + (fullImage.raster?.data.length ?? 0) + 4 * getArea(region));
  const raster = await toRaster(
    fullImage.image.resize(size.width, size.height, { fit: "fill" }).extract(region),
  );
  const { width, height } = toPixelRegion(fullImage, crop);
  const { isGraphic, isDraft } = fullImage;
  return { ...createImageFromRaster(raster), width, height, isGraphic, isDraft };
}

/** Rounds edges, and not lengths, so that adjacent regions meet exactly. */
function toPixelRegion(size: Size, crop: Crop): Crop {
  const toPixelRange = (start: number, length: number, side: number) => {
    const from = Math.min(side - 1, Math.round(start * side));
    return [from, Math.max(1, Math.min(side, Math.round((start + length) * side)) - from)] as const;
  };
  const [left, width] = toPixelRange(crop.left, crop.width, size.width);
  const [top, height] = toPixelRange(crop.top, crop.height, size.height);
  return { left, top, width, height };
}
