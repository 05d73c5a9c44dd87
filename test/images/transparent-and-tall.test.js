// Images that decode without error but would produce a useless thumbnail.
import { execFileSync } from "node:child_process";
import sharp from "sharp";
import { describe, expect, test } from "vitest";
import { thumbnail, thumbnails } from "../../dist/index.js";
import { createZip } from "../packages/make-zip.js";
import { renderThumbnail, startServer } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import {
  createQuadrantImage,
  createSolidImage,
  decodePixels,
  measureColorFraction,
  RED,
} from "../support/images.js";
import { buildLadders } from "./support.js";

function encodeJxl(png) {
  const args = "-v error -i - -c:v libjxl -distance 0 -effort 1 -f image2pipe -".split(" ");
  return execFileSync("ffmpeg", args, { input: png });
}

describe.each([
  ["png", (image) => image.png()],
  ["16-bit png", (image) => image.toColourspace("rgb16").png()],
  ["webp", (image) => image.webp({ lossless: true, exact: true })],
  ["avif", (image) => image.avif({ effort: 0 })],
  ["tiff", (image) => image.tiff({ compression: "lzw" })],
  ["jxl", (image) => ({ toBuffer: async () => encodeJxl(await image.png().toBuffer()) })],
])("a fully transparent %s", (_, encode) => {
  const encodeTransparent = async (image) =>
    encode(sharp(await image.ensureAlpha(0).png().toBuffer())).toBuffer();

  test("is rejected if its color channels have content, and rendered if they are blank", async () => {
    await expect(
      renderThumbnail("a", await encodeTransparent(createQuadrantImage(400, 300))),
    ).rejects.toMatchObject({ code: "unsupported" });
    const { data } = await renderThumbnail("a", await encodeTransparent(createSolidImage(RED, 400, 300)));
    expect((await decodePixels(data)).at(0.5, 0.5)[3]).toBe(0);
  });
});

describe("a tall image", () => {
  const createTallImage = (type, width = 400) =>
    createSolidImage(RED, width, 620).extend({ bottom: 5380, background: "blue" }).toFormat(type).toBuffer();
  const expectTop = async (image, width, height) => {
    expect(image).toMatchObject({ width, height });
    expect(await measureColorFraction(image.data, RED)).toBeGreaterThan(0.98);
  };

  test.each(["jpeg", "png"])(
    "in %s is cropped to its top unless the request specifies the framing",
    async (type) => {
      const cover = { width: 100, height: 100, fit: "cover" };
      const uncroppedRequests = [{ fit: "inside" }, { width: 360, height: 240 }, { preview: true }];
      const requests = [{}, { dpr: 2 }, cover, { ...cover, position: "center" }, ...uncroppedRequests];
      const tallImage = await createTallImage(type);
      const [card, highDpr, square, centered, ...others] = await thumbnails(tallImage, requests);
      await expectTop(card, 160, 240);
      await expectTop(highDpr, 320, 480);
      await expectTop(square, 100, 100);
      await expectTop(await thumbnail(tallImage, cover), 100, 100);
      expect(await measureColorFraction(centered.data, RED)).toBe(0);
      expect(others.map(({ width, height }) => `${width}x${height}`)).toEqual([
        "16x240",
        "16x240",
        "128x1920",
      ]);
    },
  );

  test("fills the card's height if narrow, and is not cropped up to an aspect ratio of 1:3", async () => {
    await expectTop(await thumbnail(await createTallImage("png", 40)), 40, 240);
    expect(await thumbnail(await createTallImage("png", 2000))).toMatchObject({ width: 80, height: 240 });
  });

  test("is not cropped in its ladder or in a comic's preview", async () => {
    const tallImage = await createTallImage("png");
    expect((await buildLadders({ "a.png": tallImage }))["a.png"].renditions.at(-1).height).toBe(6000);
    expect(
      await renderThumbnail("a.cbz", createZip({ "1.png": tallImage }), { preview: true }),
    ).toMatchObject({ height: 1920 });
  });

  test("has separate cache entries for the cropped and uncropped thumbnails", async () => {
    const server = await startServer(createTempDirectory({ "a.png": await createTallImage("png") }));
    const fetchThumbnailWidth = async (query) => {
      const response = await server.get("/api/thumbnail", { path: "a.png", wait: 30_000, ...query });
      return (await sharp(await response.arrayBuffer()).metadata()).width;
    };
    expect([await fetchThumbnailWidth({}), await fetchThumbnailWidth({ fit: "inside" })]).toEqual([160, 16]);
  });
});
