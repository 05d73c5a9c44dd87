import { readFileSync } from "node:fs";
import sharp from "sharp";
import { describe, expect, test } from "vitest";
import { renderThumbnail as renderWithoutServer } from "../support/built.js";
import { getCasePath, getSamplePath } from "../support/files.js";
import { createQuadrantImage, decodePixels, expectColor, expectQuadrants } from "../support/images.js";
import { getHeifFixturePath, getImageSize, useServer, WITHOUT_FFMPEG } from "./support.js";

const renderThumbnail = useServer();
const readFixture = (name) => readFileSync(getHeifFixturePath(name));
const BRICK_RED = [200, 60, 40];

test.each(["p3.avif", "pq.avif", "p3.jxl", "p3-profile.jxl", "pq.jxl"])(
  "%s is converted to sRGB",
  async (name) => {
    expectColor((await decodePixels(await renderThumbnail(readFixture(name)))).at(0.5, 0.5), BRICK_RED, 9);
  },
);

test.each([
  ["turned.avif", [128, 96]],
  ["turned-large.jxl", [320, 240]],
])("%s is oriented correctly", async (name, size) => {
  const image = await renderThumbnail(readFixture(name));
  expect(await getImageSize(image)).toEqual(size);
  await expectQuadrants(image);
});

test.each(["moving.avif", "moving.jxl"])("the thumbnail of %s skips its black first frame", async (name) => {
  await expectQuadrants(await renderThumbnail(readFixture(name)));
});

describe.each(["picture.avif", "picture.jxl"])("%s", (name) => {
  const file = readFileSync(getSamplePath(name));

  test("is rejected as corrupt when truncated", async () => {
    await expect(renderThumbnail(file.subarray(0, -20))).rejects.toMatchObject({ code: "corrupt" });
  });

  test("is rejected when it exceeds limits.pixels", async () => {
    await expect(renderWithoutServer(name, file, { limits: { pixels: 1000 } })).rejects.toMatchObject({
      code: "too-large",
    });
  });
});

describe("AVIF", () => {
  test("keeps its alpha channel and applies its ICC profile", async () => {
    const file = await sharp(getCasePath("display-p3.jpg"))
      .keepIccProfile()
      .ensureAlpha(0.5)
      .avif({ quality: 90 })
      .toBuffer();
    expectColor((await decodePixels(await renderThumbnail(file))).at(0.5, 0.5), [...BRICK_RED, 128], 6);
  });

  test("is rotated once when both the container and EXIF declare a rotation", async () => {
    const file = await createQuadrantImage(96, 64)
      .rotate(270)
      .withMetadata({ orientation: 6 })
      .avif()
      .toBuffer();
    await expectQuadrants(await renderThumbnail(file));
  });

  test("with animation has a thumbnail without FFmpeg", async () => {
    expect(await renderWithoutServer("a.avif", readFixture("moving.avif"), WITHOUT_FFMPEG)).toMatchObject({
      width: 64,
      height: 48,
    });
  });
});
