import { readFileSync } from "node:fs";
import fc from "fast-check";
import libheif from "libheif-js/wasm-bundle.js";
import sharp from "sharp";
import { describe, expect, test } from "vitest";
import { getCasePath } from "../support/files.js";
import {
  BLUE,
  createQuadrantImage,
  createSolidImage,
  decodePixels,
  expectColor,
  expectQuadrants,
  GREEN,
  measureDifference,
  RED,
} from "../support/images.js";
import {
  ALPHA_PROPERTY,
  createAuxCBox,
  createClapBox,
  createGridItem,
  createHeif,
  createImirBox,
  createIrotBox,
  createIspeBox,
  createNclxBox,
  encodeGrid,
  encodeItem,
  encodeTiles,
  withProperties,
} from "./make-heif.js";
import { getImageSize, useServer } from "./support.js";

const renderThumbnail = useServer();
const tiles = await encodeTiles(createQuadrantImage(256, 192), { width: 64, height: 64 });
const primaryItem = withProperties(createGridItem(tiles, 4, 240, 180), createNclxBox());
const grayOptions = { format: "gray" };

describe("crop, rotation and mirroring", () => {
  test("match libheif in any order", async () => {
    const step = fc.oneof(
      fc.record({ quarterTurns: fc.nat(3) }),
      fc.record({ mirror: fc.nat(1) }),
      fc.record({
        crop: fc.array(
          fc.nat(15).map((half) => 2 * half),
          { minLength: 4, maxLength: 4 },
        ),
      }),
    );
    const steps = fc.uniqueArray(step, { selector: (transform) => Object.keys(transform)[0], minLength: 1 });
    const property = fc.asyncProperty(steps, async (transforms) => {
      const file = createHeif(
        withProperties(primaryItem, ...createTransformProperties(transforms, { width: 240, height: 180 })),
      );
      expect(
        await measureDifference(await renderThumbnail(file), await renderWithLibheif(file)),
      ).toBeLessThan(3);
    });
    await fc.assert(property, { numRuns: 25 });
  });

  test("ignore an additional EXIF orientation", async () => {
    const { width, height, at } = await decodePixels(
      await renderThumbnail(readFileSync(getCasePath("rotated-in-container-and-exif.heic"))),
    );
    expect([width, height]).toEqual([180, 240]);
    expectColor(at(0.25, 0.25), [0, 0, 255]);
    expectColor(at(0.75, 0.25), [255, 0, 0]);
  });

  test("combine the rotation of an identity item with that of its input", async () => {
    const rotatedItem = {
      type: "iden",
      data: Buffer.alloc(0),
      properties: [createIrotBox(3)],
      inputs: [withProperties(primaryItem, createIrotBox(1))],
    };
    await expectQuadrants(await renderThumbnail(createHeif(rotatedItem)));
  });

  test("keep the size of an odd crop, with no padding at its edges", async () => {
    const padded = createSolidImage(RED, 101, 75).extend({
      left: 6,
      top: 2,
      right: 21,
      bottom: 19,
      background: "#0f0",
    });
    const item = await encodeItem(padded, { format: "yuv444p" });
    const crop = createClapBox({ left: 6, top: 2, width: 101, height: 75 }, { width: 128, height: 96 });
    const { width, height, at } = await decodePixels(
      await renderThumbnail(createHeif(withProperties(item, crop))),
    );
    expect([width, height]).toEqual([101, 75]);
    for (const corner of [0, 1]) expectColor(at(corner, corner), RED);
  });
});

describe("HEIF preview selection", async () => {
  // The preview and the primary image have different colors, so the output identifies which was rendered.
  const photo = await encodeGrid(createSolidImage(RED, 960, 720), 3);
  const encodePreview = (width, height) => encodeItem(createSolidImage(BLUE, width, height));
  const preview = await encodePreview(320, 240);
  const renderCenterPixel = async (main, previews, query) =>
    (await decodePixels(await renderThumbnail(createHeif(main, { thmb: previews }), query))).at(0.5, 0.5);

  test("uses a preview that covers the requested size", async () => {
    expectColor(await renderCenterPixel(photo, [preview]), BLUE);
    expectColor(
      await renderCenterPixel(withProperties(photo, createIrotBox(3)), [
        withProperties(preview, createIrotBox(3)),
      ]),
      BLUE,
    );
  });

  test("selects the smallest preview that is large enough", async () => {
    const previews = [await encodeItem(createSolidImage(GREEN, 640, 480)), preview];
    expectColor(await renderCenterPixel(photo, previews), BLUE);
    expectColor(await renderCenterPixel(photo, previews, { dpr: 2 }), GREEN);
  });

  test("skips a preview that is smaller than the box", async () => {
    expectColor(await renderCenterPixel(photo, [preview], { dpr: 2 }), RED);
  });

  test.each([
    ["is rotated by 180 degrees", async () => [withProperties(photo, createIrotBox(2)), preview]],
    ["has a different aspect ratio", async () => [photo, await encodePreview(400, 240)]],
    [
      "has different color primaries",
      async () => [photo, withProperties(preview, createNclxBox({ primaries: 12 }))],
    ],
    [
      "predates a crop",
      async () => [
        withProperties(
          photo,
          createClapBox({ left: 0, top: 0, width: 640, height: 480 }, { width: 960, height: 720 }),
        ),
        preview,
      ],
    ],
    [
      "has a different encoder than the primary image",
      async () => [photo, await encodeItem(createSolidImage(BLUE, 320, 240), { x265: "qp=8:ctu=16" })],
    ],
    ["is a JPEG", async () => [photo, { ...preview, type: "jpeg" }]],
    ["is corrupt", async () => [photo, { ...preview, data: Buffer.alloc(preview.data.length) }]],
  ])("skips a preview that %s", async (_, createItems) => {
    const [main, unusablePreview] = await createItems();
    expectColor(await renderCenterPixel(main, [unusablePreview]), RED);
  });

  test("rejects a truncated file even if its preview is complete", async () => {
    const file = createHeif(photo, { thmb: [preview] });
    await expect(renderThumbnail(file.subarray(0, -10))).rejects.toMatchObject({ code: "corrupt" });
  });
});

describe("HEIF auxiliary images", () => {
  const createHalfMask = (width, height) =>
    createSolidImage([0, 0, 0], width / 2, height).extend({ right: width / 2, background: "#fff" });

  test.each([1, 2])("an alpha plane at 1/%i size is applied and rotated with the image", async (divisor) => {
    const mask = withProperties(
      await encodeItem(createHalfMask(240 / divisor, 180 / divisor), grayOptions),
      ALPHA_PROPERTY,
      createIrotBox(2),
    );
    const { at } = await decodePixels(
      await renderThumbnail(createHeif(withProperties(primaryItem, createIrotBox(2)), { auxl: [mask] })),
    );
    expectColor(at(0.25, 0.75), [...GREEN, 255]);
    expect(at(0.75, 0.75)[3]).toBe(0);
  });

  test("premultiplied colors are restored", async () => {
    const mask = withProperties(
      await encodeItem(createSolidImage([128, 128, 128], 64, 64), grayOptions),
      ALPHA_PROPERTY,
    );
    const file = createHeif(
      await encodeItem(createSolidImage([110, 15, 15], 64, 64)),
      { auxl: [mask] },
      { premultiplied: true },
    );
    expectColor((await decodePixels(await renderThumbnail(file))).at(0.5, 0.5), [...RED, 128], 6);
  });

  test("a gain map is ignored", async () => {
    const gainMap = withProperties(
      await encodeItem(createHalfMask(240, 180), grayOptions),
      createAuxCBox("urn:com:apple:photo:2020:aux:hdrgainmap"),
    );
    const hdr = {
      type: "tmap",
      data: Buffer.alloc(4),
      properties: [createIspeBox(240, 180), createNclxBox({ transfer: 16 })],
      inputs: [primaryItem, gainMap],
    };
    const base = await renderThumbnail(createHeif(primaryItem));
    expect(await renderThumbnail(createHeif(primaryItem, { auxl: [gainMap] }))).toEqual(base);
    expect(await renderThumbnail(createHeif(hdr))).toEqual(base);
  });
});

test("HEIF is detected by any of its compatible brands", async () => {
  expect(
    await getImageSize(
      await renderThumbnail(createHeif(primaryItem, {}, { brands: "MiHE\0\0\0\0miafmif1" })),
    ),
  ).toEqual([240, 180]);
});

function createTransformProperties(steps, initialSize) {
  let size = initialSize;
  return steps.map(({ quarterTurns, mirror, crop }) => {
    if (mirror !== undefined) return createImirBox(mirror);
    const inputSize = size;
    if (quarterTurns % 2 === 1) size = { width: size.height, height: size.width };
    if (!crop) return createIrotBox(quarterTurns);
    const [left, top, right, bottom] = crop;
    size = { width: size.width - left - right, height: size.height - top - bottom };
    return createClapBox({ left, top, ...size }, inputSize);
  });
}

async function renderWithLibheif(file) {
  const [image] = new libheif.HeifDecoder().decode(file);
  const raw = { width: image.get_width(), height: image.get_height(), channels: 4 };
  const target = { ...raw, data: new Uint8ClampedArray(raw.width * raw.height * 4) };
  await new Promise((resolve) => image.display(target, resolve));
  return sharp(target.data, { raw }).png().toBuffer();
}
