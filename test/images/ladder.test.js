import { readFileSync } from "node:fs";
import fc from "fast-check";
import sharp from "sharp";
import { thumbHashToRGBA } from "thumbhash";
import { expect, test } from "vitest";
import { defaultLadder, listImageRenditions } from "../../src/sync/manifest/ladder.ts";
import { getCasePath } from "../support/files.js";
import { createQuadrantImage, createSolidImage, expectQuadrants, RED } from "../support/images.js";
import { buildLadders, createSceneImage, expectSize, readImageFixture, renderThumbnails } from "./support.js";

test("a ladder has every configured width up to the image's width, plus the full size", () => {
  const side = fc.oneof(fc.integer({ min: 1, max: 3000 }), fc.integer({ min: 1, max: 65_535 }));
  fc.assert(
    fc.property(side, side, (width, height) => {
      const renditions = listImageRenditions({ width, height });
      const expectedWidths = defaultLadder.widths.filter(
        (ladderWidth) => ladderWidth <= width && (height * ladderWidth) / width < 16_383.5,
      );
      expect(renditions.map(({ file }) => file)).toEqual([
        ...expectedWidths.map((ladderWidth) => `${ladderWidth}.webp`),
        "full.webp",
      ]);
      expect(renditions.slice(0, -1).map((rendition) => rendition.width)).toEqual(expectedWidths);
      const full = renditions.at(-1);
      expect(Math.max(full.width, full.height)).toBe(Math.min(16_383, Math.max(width, height)));
      for (const rendition of renditions)
        expect(rendition.width >= 1 && rendition.height >= 1 && rendition.width <= full.width).toBe(true);
    }),
  );
});

test("with full: false, a ladder ends at the image's width or the largest configured width", () => {
  const side = fc.integer({ min: 1, max: 4000 });
  fc.assert(
    fc.property(side, side, fc.uniqueArray(side, { minLength: 1 }), (width, height, requestedWidths) => {
      const widths = requestedWidths.toSorted((a, b) => a - b);
      const maxWidth = Math.min(width, widths.at(-1));
      const renditions = listImageRenditions({ width, height }, { ...defaultLadder, widths, full: false });
      expect(renditions.map(({ file }) => file)).toEqual(
        [...widths.filter((ladderWidth) => ladderWidth < maxWidth), maxWidth].map(
          (ladderWidth) => `${ladderWidth}.webp`,
        ),
      );
    }),
  );
});

test("every rendition has the size in the manifest, and the placeholder resembles the image", async () => {
  const { "a.jpg": ladder } = await buildLadders({
    "a.jpg": await createQuadrantImage(2600, 1001).jpeg().toBuffer(),
  });
  expect(ladder.renditions.map(({ width }) => width)).toEqual([320, 640, 960, 1280, 1920, 2560, 2600]);
  for (const { file, width, height } of ladder.renditions) {
    await expectSize(ladder.files[file], width, height);
    await expectQuadrants(ladder.files[file]);
  }
  const { w, h, rgba } = thumbHashToRGBA(Buffer.from(ladder.placeholder, "base64"));
  await expectQuadrants(
    await sharp(rgba, { raw: { width: w, height: h, channels: 4 } })
      .png()
      .toBuffer(),
    90,
  );
});

test("above WebP's size limit, the full rendition is downscaled and too-tall renditions are omitted", async () => {
  const files = {
    "wide.jpg": readFileSync(getCasePath("panorama-17000.jpg")),
    "tall.png": await createSolidImage(RED, 700, 20_000).png().toBuffer(),
    "line.png": await createSolidImage(RED, 1, 30_000).png().toBuffer(),
  };
  const ladders = await buildLadders(files);
  expect(ladders["wide.jpg"]).toMatchObject({ width: 17_000, height: 200 });
  await expectSize(ladders["wide.jpg"].files["full.webp"], 16_383, 193);
  expect(Object.keys(ladders["tall.png"].files)).toEqual(["320.webp", "full.webp"]);
  await expectSize(ladders["tall.png"].files["full.webp"], 573, 16_383);
  await expectSize(ladders["line.png"].files["full.webp"], 1, 16_383);
  await expectSize((await renderThumbnails(files))["line.png"], 1, 240);
});

test("sync encodes every rendition and animation at quality 82", async () => {
  const png = await createSceneImage(700, 300).png().toBuffer();
  const animated = await sharp([png, await sharp(png).flop().png().toBuffer()], { join: { animated: true } })
    .webp({ lossless: true, effort: 0 })
    .toBuffer();
  const ladders = await buildLadders({ "a.png": png, "b.webp": animated });
  const encodeWithQuality = (quality) => sharp(png).webp({ quality, effort: 2 }).toBuffer();
  expect(ladders["a.png"].files["full.webp"].equals(await encodeWithQuality(82))).toBe(true);
  expect(ladders["a.png"].files["full.webp"].equals(await encodeWithQuality(80))).toBe(false);

  const resized = await sharp(png)
    .resize(640, 274, { fit: "fill" })
    .webp({ quality: 82, effort: 2 })
    .toBuffer();
  expect(ladders["a.png"].files["640.webp"].equals(resized)).toBe(true);
  const frames = await sharp(animated, { pages: -1 }).webp({ quality: 82, effort: 2 }).toBuffer();
  expect(ladders["b.webp"].files["full.webp"].equals(frames)).toBe(true);
});

test("thumbnails and renditions contain no metadata", async () => {
  const addMetadata = (image) =>
    image
      .withExif({ IFD0: { Artist: "SECRET" }, IFD3: { GPSLatitudeRef: "N", GPSLatitude: "51/1 30/1 0/1" } })
      .withXmp('<x:xmpmeta xmlns:x="adobe:ns:meta/">SECRET</x:xmpmeta>')
      .withIccProfile("p3");
  const frames = await Promise.all(
    [createQuadrantImage(), createQuadrantImage().flop()].map((image) => image.png().toBuffer()),
  );
  const files = {
    "a.jpg": await addMetadata(createQuadrantImage()).jpeg().toBuffer(),
    "a.png": await addMetadata(createQuadrantImage()).png().toBuffer(),
    "a.tif": await addMetadata(createQuadrantImage()).tiff().toBuffer(),
    "moving.webp": await addMetadata(sharp(frames, { join: { animated: true } }))
      .webp()
      .toBuffer(),
    "a.psd": readImageFixture("cmyk.psd"),
  };
  const ladders = Object.values(await buildLadders(files));
  expect(ladders).toHaveLength(5);
  const outputs = [
    ...Object.values(await renderThumbnails(files)),
    ...ladders.flatMap((ladder) => Object.values(ladder.files)),
  ];
  for (const webp of outputs) {
    for (
      let offset = 12;
      offset < webp.length;
      offset += 8 + 2 * Math.ceil(webp.readUInt32LE(offset + 4) / 2)
    ) {
      expect(webp.toString("latin1", offset, offset + 4)).toMatch(/^(VP8[ LX]|ALPH|ANIM|ANMF)$/);
    }
  }
});
