// Output sizes, fit modes and image types, for each format's sample and for a directory.
import { readFileSync } from "node:fs";
import sharp from "sharp";
import { describe, expect, test } from "vitest";
import { thumbnail, thumbnails } from "../../dist/index.js";
import { builtInFormats } from "../../src/formats/table.ts";
import { createTempDirectory, getSamplePath } from "../support/files.js";
import { decodePixels, expectColor, measureContrast, measureDifference } from "../support/images.js";

const MAGENTA = [255, 0, 255, 255];
const directory = createTempDirectory(
  Object.fromEntries(["drawing.svg", "guide.md"].map((name) => [name, readFileSync(getSamplePath(name))])),
);
const subjects = [
  ...builtInFormats.map(({ name, sample, paged }) => ({ name, path: getSamplePath(sample), paged })),
  { name: "folder", path: directory },
];
const getSize = ({ width, height }) => [width, height];

describe.each(subjects)("$name", ({ path, paged }) => {
  test("honors each box and fit mode without upscaling", async () => {
    const [largestSquare, ...images] = await thumbnails(path, [
      { width: 1000, height: 1000, fit: "cover" },
      { width: 24 },
      { height: 24 },
      { width: 40, height: 40 },
      { width: 16, height: 20, fit: "cover", dpr: 1.5 },
      { width: 500, height: 100, fit: "cover" },
      { width: 100, height: 500, fit: "cover" },
      { width: 300, height: 30, fit: "contain" },
      { width: 1, height: 1, fit: "cover" },
    ]);
    const [byWidth, byHeight, inside, highDpr, wide, tall, padded, singlePixel] = images;
    expect(largestSquare.width).toBe(largestSquare.height);
    expect([byWidth.width, byHeight.height, Math.max(...getSize(inside))]).toEqual([24, 24, 40]);
    expect([highDpr, padded, singlePixel].map(getSize)).toEqual([
      [24, 30],
      [300, 30],
      [1, 1],
    ]);
    // The largest square gives the source's resolution.
    for (const [long, short] of [getSize(wide), getSize(tall).reverse()]) {
      expect(long).toBeGreaterThanOrEqual(Math.min(500, largestSquare.width));
      expect(long).toBeLessThanOrEqual(500);
      expect(Math.abs(short - long / 5)).toBeLessThan(1);
    }
    for (const image of [largestSquare, ...images])
      expect(getSize(await sharp(image.data).metadata())).toEqual(getSize(image));
    expect(await measureContrast(largestSquare.data)).toBeGreaterThan(2);
  });

  test("a 64 px icon is not blank, and is the same from thumbnail and thumbnails", async () => {
    const icon = { width: 64, height: 64, fit: "cover", type: "png" };
    const single = await thumbnail(path, icon);
    const [, batched] = await thumbnails(path, [{ width: 300 }, icon]);
    expect(await measureContrast(single.data)).toBeGreaterThan(4);
    expect(await measureDifference(single.data, batched.data)).toBeLessThan(8);
  });

  test("every output type renders the same image on the background color", async () => {
    const box = { width: 96, height: 64, fit: "contain", background: "magenta", quality: 95 };
    const types = ["png", "webp", "jpeg", "avif"];
    const images = await thumbnails(path, [
      ...types.map((type) => ({ ...box, type })),
      { ...box, width: 400, height: 400, type: "png" },
    ]);
    const [png] = images;
    const flattenImage = (data) => sharp(data).flatten({ background: "magenta" }).png().toBuffer();
    for (const [index, type] of types.entries()) {
      const { data, mime } = images[index];
      expect([mime, (await sharp(data).metadata()).mediaType]).toEqual([`image/${type}`, `image/${type}`]);
      expect(
        await measureDifference(await flattenImage(data), await flattenImage(png.data)),
        type,
      ).toBeLessThan(8);
    }
    // Content that is laid out to fill its box has no padding.
    const [square, padded] = [await thumbnail(path, { width: 400, height: 400 }), images.at(-1)];
    if (square.width < 390 || square.height < 390)
      expectColor((await decodePixels(padded.data)).at(0, 0), MAGENTA, 0);
  });

  test("a page past the last fails with not-found", async () => {
    await expect(thumbnail(path, { page: paged ? 99 : 2 })).rejects.toMatchObject({ code: "not-found" });
  });
});
