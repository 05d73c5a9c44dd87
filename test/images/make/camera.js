import { createHeif, encodeGrid, encodeItem } from "../../heif/make-heif.js";
import { createQuadrantImage } from "../../support/images.js";
import { withSegment } from "./bytes.js";
import { asLong, createTiff } from "./tiff.js";

const CAPTURE_TIME = Buffer.from("2024:05:03 10:00:00\0");

/** Cameras use the standard Huffman tables for both the photo and its thumbnail. */
export const encodeCameraJpeg = (image) => image.jpeg({ quality: 90, optimiseCoding: false }).toBuffer();

/** Adds camera EXIF that declares `width` and `height` and embeds `thumbnail`. */
export function withCameraExif(photo, { width, height, thumbnail }) {
  const exif = createTiff({
    306: CAPTURE_TIME,
    34665: asLong({ 36867: CAPTURE_TIME, 40962: width, 40963: height }),
    next: { 513: asLong(thumbnail), 514: asLong(thumbnail.length) },
  });
  return withSegment(photo, 0xe1, "Exif\0\0", exif);
}

/** Creates a quadrant HEIC with a preview that can be used as a draft. */
export async function createCameraHeic() {
  return createHeif(await encodeGrid(createQuadrantImage(768, 512)), {
    thmb: [await encodeItem(createQuadrantImage(192, 128))],
  });
}
