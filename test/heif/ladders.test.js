import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import sharp from "sharp";
import { expect, test } from "vitest";
import { sync } from "../../dist/index.js";
import { createTempDirectory } from "../support/files.js";
import {
  BLUE,
  createSolidImage,
  decodePixels,
  expectColor,
  expectQuadrants,
  measureDifference,
  RED,
} from "../support/images.js";
import {
  createGridItem,
  createHeif,
  createIrotBox,
  encodeItem,
  encodeTiles,
  withProperties,
} from "./make-heif.js";
import { createTexturedImage, getHeifFixturePath, WITHOUT_FFMPEG } from "./support.js";

/** Syncs one file and returns the summary, the derived directory and a function that reads a rendition. */
async function syncFile(bytes, settings) {
  const derived = createTempDirectory();
  const summary = await sync(createTempDirectory({ a: bytes }), derived, settings);
  return { summary, derived, read: (name) => readFileSync(join(derived, "a", name)) };
}

test("sync builds a HEIC's ladder from the primary image, identically with and without FFmpeg", async () => {
  const tiles = await encodeTiles(createTexturedImage(1536, 1024), { width: 512, height: 512 });
  const preview = withProperties(await encodeItem(createSolidImage(BLUE, 480, 320)), createIrotBox(3));
  const file = createHeif(withProperties(createGridItem(tiles, 3, 1500, 1000), createIrotBox(3)), {
    thmb: [preview],
  });
  const [native, wasm] = [await syncFile(file), await syncFile(file, WITHOUT_FFMPEG)];
  expect(JSON.parse(native.read("manifest.json"))).toMatchObject({ width: 1000, height: 1500 });
  expect(native.read("full.webp").equals(wasm.read("full.webp"))).toBe(true);
  const expected = createTexturedImage(1536, 1024)
    .extract({ left: 0, top: 0, width: 1500, height: 1000 })
    .rotate(90);
  expect(await measureDifference(native.read("full.webp"), await expected.png().toBuffer())).toBeLessThan(3);
});

test("sync keeps the full size of a JPEG XL that is decoded in strips", async () => {
  const { read } = await syncFile(readFileSync(getHeifFixturePath("turned-large.jxl")));
  expect(await sharp(read("full.webp")).metadata()).toMatchObject({ width: 3200, height: 2400 });
  await expectQuadrants(read("full.webp"));
});

test.each(["moving.avif", "moving.jxl", "moving-in-boxes.jxl"])(
  "sync keeps the frames, timing and transparency of %s",
  async (name) => {
    const full = (await syncFile(readFileSync(getHeifFixturePath(name)))).read("full.webp");
    expect(await sharp(full).metadata()).toMatchObject({ pages: 3, delay: [100, 300, 200], loop: 0 });
    await expectQuadrants(await sharp(full, { page: 1 }).png().toBuffer());
    const { at } = await decodePixels(await sharp(full, { page: 2 }).png().toBuffer());
    expectColor(at(0.25, 0.5), [...RED, 255]);
    expect(at(0.75, 0.5)[3]).toBe(0);
  },
);

test("sync without FFmpeg does not publish an animated AVIF as a still image", async () => {
  const { summary, derived } = await syncFile(
    readFileSync(getHeifFixturePath("moving.avif")),
    WITHOUT_FFMPEG,
  );
  expect(JSON.stringify(summary)).toContain("converter-missing");
  expect(readdirSync(derived)).not.toContain("a");
});
