import { expect, test } from "vitest";
import { renderThumbnail } from "../support/built.js";
import {
  BLUE,
  createQuadrantImage,
  createSolidImage,
  decodePixels,
  expectColor,
  expectQuadrants,
  RED,
} from "../support/images.js";
import { withSegment } from "./make/bytes.js";
import { createDngContainer, rawBuilders } from "./make/raw.js";
import { createStripTags, createTiff } from "./make/tiff.js";
import { buildLadders, createStoredPixels, expectSize, renderThumbnails } from "./support.js";

const small = await createSolidImage([0, 0, 0], 160, 120).jpeg().toBuffer();
const decoy = await createSolidImage([0, 0, 0], 1200, 800).jpeg().toBuffer();
const createAllRawFormats = (contents) =>
  Object.fromEntries(
    Object.entries(rawBuilders).map(([name, createRaw]) => [`${name}.tif`, createRaw(contents)]),
  );

test.each([1, 3, 6, 8])(
  "the largest preview of every RAW format is found by content and rotated by orientation %i",
  async (orientation) => {
    const [width, height] = orientation > 4 ? [400, 600] : [600, 400];
    const large = await (await createStoredPixels(orientation, width, height)).jpeg().toBuffer();
    const files = createAllRawFormats({ large, small, decoy, orientation });
    const [thumbnailsByName, ladders] = [await renderThumbnails(files), await buildLadders(files)];
    for (const name of Object.keys(files)) {
      expect(ladders[name], name).toMatchObject({ width, height });
      await expectQuadrants(thumbnailsByName[name]);
      await expectQuadrants(ladders[name].files["full.webp"]);
    }
  },
);

test("a RAW preview is rotated once, whether it repeats the orientation or is already oriented", async () => {
  const stored = await (await createStoredPixels(6, 400, 600)).jpeg().toBuffer();
  const thumbnailsByName = await renderThumbnails({
    repeated: rawBuilders.arw({
      large: withSegment(stored, 0xe1, "Exif\0\0", createTiff({ 274: 6 })),
      small,
      orientation: 6,
    }),
    upright: rawBuilders.dng({
      large: await createQuadrantImage(400, 600).jpeg().toBuffer(),
      small,
      orientation: 6,
    }),
  });
  for (const image of Object.values(thumbnailsByName)) {
    await expectQuadrants(image);
    await expectSize(image, 160, 240);
  }
});

test("a RAW thumbnail uses a smaller preview if it is large enough and not letterboxed", async () => {
  const large = await createSolidImage(RED, 1800, 1200).jpeg().toBuffer();
  const createCr3WithPreviewHeight = async (height) =>
    rawBuilders.cr3({
      large,
      small: await createSolidImage(BLUE, 600, height).jpeg().toBuffer(),
      orientation: 1,
    });
  const thumbnailsByName = await renderThumbnails({
    same: await createCr3WithPreviewHeight(400),
    letterboxed: await createCr3WithPreviewHeight(450),
  });
  expectColor((await decodePixels(thumbnailsByName.same)).at(0.5, 0.5), BLUE);
  expectColor((await decodePixels(thumbnailsByName.letterboxed)).at(0.5, 0.5), RED);
});

test("an uncompressed RAW preview is rendered", async () => {
  const preview = createStripTags(await (await createStoredPixels(6, 80, 120)).raw().toBuffer(), {
    width: 120,
    height: 80,
  });
  const tiny = createStripTags(Buffer.alloc(12 * 8 * 3), { width: 12, height: 8 });
  const thumbnailsByName = await renderThumbnails({
    first: createDngContainer({ ...preview, 274: 6 }),
    child: createDngContainer({ ...tiny, 274: 6 }, preview),
  });
  for (const image of Object.values(thumbnailsByName)) await expectQuadrants(image);
});

test.each(["cr2", "cr3", "nef"])(
  "the preview of a camera set to Adobe RGB is converted: %s",
  async (kind) => {
    const large = await createSolidImage([174, 62, 45], 600, 400).jpeg({ quality: 100 }).toBuffer();
    const { data } = await renderThumbnail(
      "a.raw",
      rawBuilders[kind]({ large, small, orientation: 1, adobeRgb: true }),
    );
    expectColor((await decodePixels(data)).at(0.5, 0.5), [200, 60, 40], 5);
  },
);

test("a RAW file truncated after its preview is rejected as corrupt", async () => {
  const createTruncated = (createRaw) => createRaw({ large: decoy, small, orientation: 1 }).subarray(0, -100);
  expect(
    await renderThumbnails({ cr3: createTruncated(rawBuilders.cr3), raf: createTruncated(rawBuilders.raf) }),
  ).toEqual({
    cr3: "corrupt",
    raf: "corrupt",
  });
});
