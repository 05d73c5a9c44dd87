import { canCover } from "../../common/geometry.ts";
import type { PictureSpec } from "../../common/image-spec.ts";
import type { Format } from "../../formats/format.ts";
import type { DecodedImage } from "../../image/decoder.ts";

/** Heights, as multiples of the width. */
const [CROP_HEIGHT_RATIO, MAX_UNCROPPED_HEIGHT_RATIO] = [1.5, 3];

/**
 * A very tall image, such as a long screenshot, would be too narrow when fitted. Returns a spec that crops it to its
 * top, or `undefined` if the image is not that tall or `spec` specifies the region.
 */
export function getTopCropSpec(
  spec: PictureSpec,
  decoded: DecodedImage,
  format: Format,
): PictureSpec | undefined {
  const { width, height, isGraphic } = decoded;
  if (isGraphic || format.renditions === "video" || height <= MAX_UNCROPPED_HEIGHT_RATIO * width)
    return undefined;
  if (spec.fit === "cover" && !spec.position && !spec.crop) return { ...spec, position: "top" };
  if (!spec.isCard || canCover(spec.box, decoded)) return undefined;
  // A narrow image is not enlarged, so more of its height fits.
  const cropHeight = Math.max(CROP_HEIGHT_RATIO * width, spec.box.height);
  return { ...spec, isCard: undefined, crop: { left: 0, top: 0, width: 1, height: cropHeight / height } };
}
