import { readFileSync } from "node:fs";
import sharp from "sharp";
import { describe, expect, test } from "vitest";
import { decodeEighthScale, readBlockMeans } from "../../src/formats/image/jpeg/block-means.ts";
import { parseJpegStructure } from "../../src/formats/image/jpeg/structure.ts";
import { isJpegComplete } from "../../src/formats/image/jpeg/truncation-check.ts";
import { renderThumbnail } from "../support/built.js";
import { getCasePath } from "../support/files.js";
import {
  createQuadrantImage,
  createSolidImage,
  decodePixels,
  expectColor,
  expectQuadrants,
  measureDifference,
} from "../support/images.js";
import { generateMutations } from "../support/mutations.js";
import { concatBytes, withSegment } from "./make/bytes.js";
import { adobeRgbExif, createTiff } from "./make/tiff.js";
import {
  buildLadders,
  createSceneImage,
  createStoredPixels,
  expectSize,
  readImageFixture,
  renderThumbnails,
} from "./support.js";

const withExif = (jpeg, fields) => withSegment(jpeg, 0xe1, "Exif\0\0", createTiff(fields));
const getCenterPixel = async (image) => (await decodePixels(image)).at(0.5, 0.5);
const BRICK_RED = [200, 60, 40];

test("all eight EXIF orientations are applied on both JPEG decoding paths", async () => {
  const files = {};
  for (let orientation = 1; orientation <= 8; orientation++) {
    for (const [name, width, height] of [
      ["small", 400, 200],
      ["large", 2880, 720],
    ]) {
      const jpeg = await (await createStoredPixels(orientation, width, height)).jpeg().toBuffer();
      files[`${name}${orientation}.jpg`] = withExif(jpeg, { 274: orientation });
    }
  }
  for (const [name, image] of Object.entries(await renderThumbnails(files))) {
    await expectQuadrants(image);
    await expectSize(image, 360, name.startsWith("small") ? 180 : 90);
  }
  const ladders = await buildLadders(
    Object.fromEntries(Object.entries(files).filter(([name]) => name.startsWith("small"))),
  );
  expect(Object.keys(ladders)).toHaveLength(8);
  for (const ladder of Object.values(ladders)) {
    expect(ladder).toMatchObject({ width: 400, height: 200 });
    for (const image of Object.values(ladder.files)) await expectQuadrants(image);
  }
});

test("wide-gamut and CMYK photos are converted to sRGB", async () => {
  // The same color in Adobe RGB.
  const adobe = withExif(
    await createSolidImage([174, 62, 45]).jpeg({ quality: 100 }).toBuffer(),
    adobeRgbExif,
  );
  const files = {
    "p3.jpg": readFileSync(getCasePath("display-p3.jpg")),
    "large-p3.jpg": await createSolidImage(BRICK_RED, 3000, 600)
      .withIccProfile("p3")
      .jpeg({ quality: 100 })
      .toBuffer(),
    "srgb.jpg": await createSolidImage(BRICK_RED).withIccProfile("srgb").jpeg({ quality: 100 }).toBuffer(),
    "adobe.jpg": adobe,
    "cmyk.jpg": readFileSync(getCasePath("cmyk.jpg")),
    "large-cmyk.jpg": await createSolidImage(BRICK_RED, 3000, 600).withIccProfile("cmyk").jpeg().toBuffer(),
  };
  const [thumbnailsByName, ladders] = [await renderThumbnails(files), await buildLadders(files)];
  for (const name of Object.keys(files)) {
    const tolerance = name.includes("cmyk") ? 25 : 5;
    expectColor(await getCenterPixel(thumbnailsByName[name]), BRICK_RED, tolerance);
    expectColor(await getCenterPixel(ladders[name].files["full.webp"]), BRICK_RED, tolerance);
  }
});

describe("block means", () => {
  const encodings = {
    baseline: {},
    "4:4:4 with standard tables": { chromaSubsampling: "4:4:4", optimiseCoding: false },
    "no zero coefficients": { quality: 100 },
    progressive: { progressive: true },
    "progressive, one component per scan": { mozjpeg: true },
  };
  async function expectLibjpegBlockMeans(jpeg) {
    const { data, ...raw } = decodeEighthScale(parseJpegStructure(jpeg));
    const area = { left: 0, top: 0, width: raw.width * 8, height: raw.height * 8 };
    const { data: fullPixels } = await sharp(jpeg).extract(area).raw().toBuffer({ resolveWithObject: true });
    const means = new Float64Array(data.length);
    for (let offset = 0; offset < fullPixels.length; offset++) {
      const [x, y] = [Math.floor(offset / 3) % area.width, Math.floor(offset / 3 / area.width)];
      means[((y >> 3) * raw.width + (x >> 3)) * 3 + (offset % 3)] += fullPixels[offset] / 64;
    }
    const errors = means.map((mean, offset) => mean - data[offset]);
    const computeMeanError = (errorMetric) =>
      errors.reduce(
        (sum, _, offset) => sum + (offset % 3 ? 0 : Math.abs(errorMetric(errors.subarray(offset)))),
        0,
      ) /
      (data.length / 3);
    expect(computeMeanError(([r, g, b]) => 0.299 * r + 0.587 * g + 0.114 * b)).toBeLessThan(0.7);
    // Subsampled chroma has one mean for up to four blocks.
    expect(computeMeanError(([r, g, b]) => Math.hypot(r, g, b))).toBeLessThan(8);
  }

  test.each(Object.entries(encodings))("match a full decode: %s", async (_, options) => {
    await expectLibjpegBlockMeans(await createSceneImage(811, 601).jpeg(options).toBuffer());
  });

  test("match a full decode of a grayscale photo", async () => {
    await expectLibjpegBlockMeans(await createSceneImage(811, 601).toColourspace("b-w").jpeg().toBuffer());
  });

  test.each(["restarts-422.jpg", "restarts-progressive-440.jpg", "scan-a-component.jpg"])(
    "match a full decode of %s",
    async (name) => {
      await expectLibjpegBlockMeans(readImageFixture(name));
    },
  );

  test("produce the same thumbnail as a full decode", async () => {
    const jpeg = await createSceneImage(3001, 2003).jpeg({ progressive: true }).toBuffer();
    const expected = await sharp(jpeg)
      .resize(360, 240, { fit: "fill", fastShrinkOnLoad: false })
      .png()
      .toBuffer();
    expect(await measureDifference((await renderThumbnail("a.jpg", jpeg)).data, expected)).toBeLessThan(3.5);
  });

  test.each(["restarts-422.jpg", "restarts-progressive-440.jpg"])(
    "are read or declined, without overrun, when %s is mutated",
    (name) => {
      const outcomes = new Set();
      for (const bytes of generateMutations(readImageFixture(name), 400)) {
        try {
          outcomes.add(readBlockMeans(parseJpegStructure(bytes)) ? "read" : "declined");
        } catch (error) {
          // A segment that is shorter than its fields.
          expect(error.code).toBe("corrupt");
        }
      }
      expect([...outcomes].sort()).toEqual(["declined", "read"]);
    },
  );
});

test("JPEG defects that browsers tolerate are rendered", async () => {
  const jpeg = await createQuadrantImage().jpeg().toBuffer();
  const scanOffset = jpeg.indexOf("\xff\xda", 0, "latin1");
  const files = {
    "stray-bytes.jpg": concatBytes(jpeg.subarray(0, scanOffset), "\0\0junk", jpeg.subarray(scanOffset)),
    "no-end-mark.jpg": jpeg.subarray(0, -2),
    "motion-photo.jpg": concatBytes(jpeg, "\0\0\0\x18ftypmp42", Buffer.alloc(999, 0xff)),
    "bad-profile.jpg": withSegment(jpeg, 0xe2, "ICC_PROFILE\0\x01\x01", Buffer.alloc(300, 7)),
    "bad-exif.jpg": withSegment(jpeg, 0xe1, "Exif\0\0II*\0\xff\xff\xff\x7f"),
    "orientation-0.jpg": withExif(jpeg, { 274: 0 }),
    "named.png": jpeg,
  };
  const oddHeaderFiles = { "odd.jpg": readFileSync(getCasePath("odd-scan-header.jpg")) };
  const [thumbnailsByName, ladders] = [
    await renderThumbnails({ ...files, ...oddHeaderFiles }),
    await buildLadders({ ...files, ...oddHeaderFiles }),
  ];
  for (const name of Object.keys(files)) {
    await expectQuadrants(thumbnailsByName[name]);
    await expectQuadrants(ladders[name].files["full.webp"]);
  }
  for (const image of [thumbnailsByName["odd.jpg"], ladders["odd.jpg"].files["full.webp"]]) {
    expectColor((await decodePixels(image)).at(0.75, 0.25), [0, 255, 0], 40);
  }
});

test("a gain-map JPEG renders its base image, even if the gain map is truncated", async () => {
  const complete = await sharp(await createQuadrantImage(360, 240).jpeg().toBuffer())
    .withGainMap()
    .jpeg()
    .toBuffer();
  const files = { complete, truncated: complete.subarray(0, -200) };
  const ladders = await buildLadders(files);
  for (const [name, image] of Object.entries(await renderThumbnails(files))) {
    expect(await measureDifference(image, complete)).toBeLessThan(2);
    expect(await measureDifference(ladders[name].files["full.webp"], complete)).toBeLessThan(2);
  }
});

test("a truncated JPEG is rejected as corrupt and gets no ladder", async () => {
  const files = {};
  for (const [kind, width, progressive] of [
    ["small", 600, false],
    ["large", 3000, false],
    ["progressive", 600, true],
  ]) {
    const jpeg = await createSceneImage(width, 400).jpeg({ progressive }).toBuffer();
    for (const fraction of [0.01, 0.5, 0.99]) {
      const truncated = jpeg.subarray(0, jpeg.length * fraction);
      files[`${kind}-${fraction}.jpg`] = truncated;
      files[`${kind}-${fraction}-zeros.jpg`] = Buffer.concat([truncated], jpeg.length);
      files[`${kind}-${fraction}-closed.jpg`] = concatBytes(
        truncated.subarray(0, truncated.length * 0.8),
        [0xff, 0xd9],
      );
    }
  }
  expect(await renderThumbnails(files)).toEqual(
    Object.fromEntries(Object.keys(files).map((name) => [name, "corrupt"])),
  );
  expect(Object.keys(await buildLadders(files))).toEqual([]);
});

test("a JPEG missing only its last rows is corrupt, even with an end marker", async () => {
  const files = {};
  for (const width of [300, 1000, 3000]) {
    const jpeg = await createSceneImage(width, 400).jpeg().toBuffer();
    files[`${width}.jpg`] = concatBytes(jpeg.subarray(0, jpeg.length * 0.98), [0xff, 0xd9]);
  }
  expect(Object.values(await renderThumbnails(files))).toEqual(["corrupt", "corrupt", "corrupt"]);
  expect(Object.keys(await buildLadders(files))).toEqual([]);
});

test("the truncation check fails a progressive JPEG only if a scan loses bytes", async () => {
  for (const options of [{}, { chromaSubsampling: "4:4:4", quality: 98 }, { mozjpeg: true }]) {
    const jpeg = await createSceneImage(333, 211)
      .jpeg({ progressive: true, ...options })
      .toBuffer();
    const structure = parseJpegStructure(jpeg);
    expect(isJpegComplete(structure)).toBe(true);
    for (const scan of structure.scans) {
      const shorter = { ...scan, data: scan.data.subarray(0, -3) };
      const scans = structure.scans.map((candidate) => (candidate === scan ? shorter : candidate));
      expect(isJpegComplete({ ...structure, scans })).toBe(false);
    }
    const withStrayBytes = concatBytes(jpeg.subarray(0, -2), Buffer.alloc(20, 7), [0xff, 0xd9]);
    expect((await renderThumbnail("a.jpg", withStrayBytes)).width).toBeGreaterThan(0);
  }
});

test("a JPEG segment that is too short for its marker is corrupt", () => {
  for (const marker of [0xc0, 0xda, 0xdd]) {
    const jpeg = Buffer.from([0xff, 0xd8, 0xff, marker, 0, 3, 1, 0xff, 0xd9]);
    expect(() => parseJpegStructure(jpeg)).toThrow(expect.objectContaining({ code: "corrupt" }));
  }
});
