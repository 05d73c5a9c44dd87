// The crop region of each file has four quadrants, and everything outside it is magenta.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import sharp from "sharp";
import { describe, expect, test } from "vitest";
import { inspect, thumbnail } from "../../dist/index.js";
import { createTempDirectory } from "../support/files.js";
import {
  BLUE,
  createQuadrantImage,
  createSolidImage,
  expectQuadrants,
  measureColorFraction,
} from "../support/images.js";
import { createTrees } from "../sync/trees.js";
import { createSensorDng } from "./make/raw.js";
import { asRationals, asShort } from "./make/tiff.js";
import { createStoredPixels } from "./support.js";

const MAGENTA = [255, 0, 255];
const NO_LIBRAW = { programs: { dcraw_emu: "/nowhere/dcraw_emu" } };
const FRAME = { width: 900, height: 600 };
const SQUARE = { left: 90, top: 240, width: 300, height: 300 };
const SAME_SHAPE = { left: 90, top: 240, width: 450, height: 300 };

/** `content` is composited at `left` and `top`. The preview is the uncropped frame unless `options.preview` is set. */
async function createDng(content, { left, top }, { previewWidth = 900, ...options }) {
  const input = await content.png().toBuffer();
  const frame = await createSolidImage(MAGENTA, FRAME.width, FRAME.height)
    .composite([{ input, left, top }])
    .png()
    .toBuffer();
  const preview = previewWidth
    ? await sharp(frame).resize(previewWidth).jpeg({ quality: 95 }).toBuffer()
    : undefined;
  return createSensorDng(await sharp(frame).removeAlpha().raw().toBuffer({ resolveWithObject: true }), {
    preview,
    ...options,
  });
}

function createUserCropTags({ left, top, width, height }) {
  return { 51125: asRationals(top / 600, left / 900, (top + height) / 600, (left + width) / 900) };
}

function createUserCropDng(region, options) {
  return createDng(createQuadrantImage(region.width, region.height), region, {
    sensorTags: createUserCropTags(region),
    ...options,
  });
}

function createXmpTags(attributes, children = "") {
  const properties = Object.entries(attributes).map(([name, value]) => `crs:${name}="${value}"`);
  return {
    700: Buffer.from(
      `<rdf:RDF><rdf:Description ${properties.join(" ")}>${children}</rdf:Description></rdf:RDF>`,
    ),
  };
}

const writeDng = (file) => join(createTempDirectory({ "a.dng": file }), "a.dng");

async function expectCropped(file, size, options) {
  const path = writeDng(file);
  expect(await inspect(path)).toMatchObject(size);
  for (const width of [100, 2000]) {
    const result = await thumbnail(path, { width, type: "png", ...options });
    expect(result.width).toBe(Math.min(width, size.width));
    await expectQuadrants(result.data);
    expect(await measureColorFraction(result.data, MAGENTA)).toBeLessThan(0.01);
  }
}

describe("thumbnail and inspect apply", () => {
  const size = { width: 300, height: 300 };

  test("DefaultUserCrop to an uncropped preview", async () => {
    await expectCropped(await createUserCropDng(SQUARE), size, NO_LIBRAW);
    await expectCropped(await createUserCropDng(SAME_SHAPE), { width: 450, height: 300 }, NO_LIBRAW);
  });

  test("DefaultUserCrop to developed sensor data", async () => {
    await expectCropped(await createUserCropDng(SQUARE, { previewWidth: 0 }), size);
  });

  test.each([2, 5, 6, 7, 8])("DefaultUserCrop before orientation %i", async (orientation) => {
    const size = orientation < 5 ? { width: 450, height: 300 } : { width: 300, height: 450 };
    for (const previewWidth of [0, 900]) {
      const options = { orientation, previewWidth, sensorTags: createUserCropTags(SAME_SHAPE) };
      const content = await createStoredPixels(orientation, size.width, size.height);
      await expectCropped(await createDng(content, SAME_SHAPE, options), size);
    }
  });

  test("a DefaultCropSize that removes more than margins", async () => {
    const sensorTags = { 50719: asShort(90, 240), 50720: asShort(300, 300) };
    for (const previewWidth of [0, 900])
      await expectCropped(await createUserCropDng(SQUARE, { sensorTags, previewWidth }), size);
  });

  test("the XMP crop, and not that of a snapshot", async () => {
    const snapshot = '<crs:Saved><rdf:Description crs:HasCrop="False" crs:CropTop="0"/></crs:Saved>';
    const rootTags = createXmpTags(
      { HasCrop: "True", CropTop: 0.4, CropLeft: 0.1, CropBottom: 0.9 },
      `<crs:CropRight>${390 / 900}</crs:CropRight>${snapshot}`,
    );
    await expectCropped(await createUserCropDng(SQUARE, { sensorTags: {}, rootTags }), size);
  });

  test("the angle of an XMP crop", async () => {
    const rotated = await createQuadrantImage(300, 300).rotate(20, { background: "#f0f" }).png().toBuffer();
    const { width } = await sharp(rotated).metadata();
    const [cos, sin] = [Math.cos(Math.PI / 9), Math.sin(Math.PI / 9)];
    const [center, deltaX, deltaY] = [100 + width / 2, 150 * (cos - sin), 150 * (cos + sin)];
    const rootTags = createXmpTags({
      HasCrop: "True",
      CropAngle: 20,
      CropTop: (center - deltaY) / 600,
      CropLeft: (center - deltaX) / 900,
      CropBottom: (center + deltaY) / 600,
      CropRight: (center + deltaX) / 900,
    });
    await expectCropped(await createDng(sharp(rotated), { left: 100, top: 100 }, { rootTags }), size);
  });
});

test("thumbnail does not crop a cropped preview again", async () => {
  const preview = await createQuadrantImage(200, 200).jpeg().toBuffer();
  await expectQuadrants(
    (await thumbnail(writeDng(await createUserCropDng(SQUARE, { preview })), NO_LIBRAW)).data,
  );
});

test("thumbnail rejects a preview that may or may not be cropped", async () => {
  const preview = await createSolidImage(BLUE, 420, 280).jpeg().toBuffer();
  const path = writeDng(await createUserCropDng(SAME_SHAPE, { preview }));
  await expectQuadrants((await thumbnail(path)).data);
  await expect(thumbnail(path, NO_LIBRAW)).rejects.toMatchObject({ code: "converter-missing" });
});

test("sync rebuilds the renditions of version 2 only for cropped files", async () => {
  const trees = createTrees({
    "cropped.dng": await createUserCropDng(SQUARE),
    "uncropped.dng": await createUserCropDng(SQUARE, { sensorTags: {} }),
  });
  await trees.sync();
  for (const name of ["cropped.dng", "uncropped.dng"]) {
    const manifest = trees.manifest(name);
    const recipe = manifest.recipe.replace(/^raw@\d+/, "raw@2");
    writeFileSync(
      join(trees.derived, name, "manifest.json"),
      JSON.stringify({ ...manifest, recipe, build: undefined }),
    );
  }
  const { files } = await trees.sync();
  expect(files.filter(({ outcome }) => outcome === "built").map(({ path }) => path)).toEqual(["cropped.dng"]);
  expect(trees.manifest("cropped.dng")).toMatchObject({ width: 300, height: 300 });
  await expectQuadrants(readFileSync(join(trees.derived, "cropped.dng/full.webp")));
});
