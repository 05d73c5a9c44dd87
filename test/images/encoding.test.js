import { expect, test } from "vitest";
import { fitAndEncodeImages } from "../../src/operations/thumbnail/fit-and-encode.ts";
import { createQuadrantImage, measureDifference } from "../support/images.js";
import { createSceneImage } from "./support.js";

const box = { width: 360, height: 240 };
const encodeThumbnail = async (image, isSynthetic) =>
  (
    await fitAndEncodeImages(
      { image, ...box, isGraphic: isSynthetic },
      [{ box, fit: "inside", type: "webp" }],
      { box },
    )
  )[0].data;
const isLossless = (webp) => webp.toString("latin1", 12, 16) === "VP8L";

test("WebP encoding is lossless for flat graphics, and lossy for photos and photo-like pages", async () => {
  const flat = await createQuadrantImage(360, 240).png().toBuffer();
  expect(await measureDifference(await encodeThumbnail(createQuadrantImage(360, 240), true), flat)).toBe(0);
  expect(isLossless(await encodeThumbnail(createSceneImage(360, 240), true))).toBe(false);
  expect(isLossless(await encodeThumbnail(createQuadrantImage(360, 240), false))).toBe(false);
});
