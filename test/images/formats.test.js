import { readFileSync } from "node:fs";
import sharp from "sharp";
import { expect, test } from "vitest";
import { renderThumbnail } from "../support/built.js";
import { getCasePath, getSamplePath } from "../support/files.js";
import {
  BLUE,
  createQuadrantImage,
  createSolidImage,
  decodePixels,
  expectColor,
  expectQuadrants,
  RED,
} from "../support/images.js";
import { generateMutations } from "../support/mutations.js";
import { concatBytes, packBigEndian, packLittleEndian } from "./make/bytes.js";
import { createApng, createPngChunk, withChunkFirst, withChunkLast } from "./make/png.js";
import { createPsd } from "./make/psd.js";
import { rawBuilders } from "./make/raw.js";
import { asShort, createStripTags, createTiff } from "./make/tiff.js";
import {
  buildLadders,
  createSceneImage,
  createStoredPixels,
  expectSize,
  readImageFixture,
  renderThumbnails,
} from "./support.js";

const BRICK_RED = [200, 60, 40];
const BRICK_RED_IN_P3 = [186, 71, 50];
const readFixtures = (names) =>
  Object.fromEntries(names.split(" ").map((name) => [name, readImageFixture(name)]));
const readSamples = (names) =>
  Object.fromEntries(names.split(" ").map((name) => [name, readFileSync(getSamplePath(name))]));
const p3 = (await sharp(getCasePath("display-p3.jpg")).metadata()).icc;
const createFilledPlanes = (values, length = 64) => values.map((value) => Buffer.alloc(length, value));
const packFloats = (values) => Buffer.from(Float32Array.from(values).buffer);

/** Runs `check` on the thumbnail and the full-size rendition of each file. */
async function checkThumbnailsAndRenditions(files, check) {
  const [thumbnailsByName, ladders] = [await renderThumbnails(files), await buildLadders(files)];
  expect(Object.keys(ladders)).toEqual(Object.keys(files));
  for (const name of Object.keys(files)) {
    for (const image of [thumbnailsByName[name], ladders[name].files["full.webp"]]) {
      await check(image, name).catch((error) => expect.fail(`${name}: ${error.message}`));
    }
  }
}

function createBmp({ width, height, bits, compression = 0 }, palette, data) {
  const header = concatBytes(
    packLittleEndian(4, 40, width, height),
    packLittleEndian(2, 1, bits),
    packLittleEndian(4, compression, 0, 0, 0, palette.length, 0),
  );
  const colors = palette.map(([r, g, b]) => [b, g, r, 0]);
  return concatBytes("BM", packLittleEndian(4, 0, 0, 54 + 4 * palette.length), header, ...colors, data);
}

test("every image format and storage variant decodes to the same image", async () => {
  const createSmallImage = () => createQuadrantImage(66, 48);
  const rotatedPng = await (await createStoredPixels(6, 66, 48)).png().toBuffer();
  const bgrx = (await createSmallImage().ensureAlpha(0).raw().toBuffer()).map((_, index, rgba) =>
    index % 4 === 3 ? 0 : rgba[index + 2 - 2 * (index % 4)],
  );
  const png = await createSmallImage().png().toBuffer();
  const files = {
    ...readSamples(
      "picture.png picture.webp picture.gif picture.tif picture.bmp picture.ico picture.psd photo.dng",
    ),
    ...readFixtures("rgb24.bmp palette4.bmp os2.bmp rgb555.bmp rgb565.bmp"),
    ...readFixtures("rgb16.psd large.psb lab.psd indexed.psd"),
    ...readFixtures("lab.tif rgb16.tif planar.tif palette.tif big.tif pages.tif half.tif"),
    "deep.png": await createSmallImage().toColourspace("rgb16").png().toBuffer(),
    "deep-p3.png": await createSmallImage().toColourspace("rgb16").withIccProfile("p3").png().toBuffer(),
    "palette.png": await createSmallImage().png({ palette: true }).toBuffer(),
    "interlaced.png": await createSmallImage().png({ progressive: true }).toBuffer(),
    "long-comment.png": withChunkFirst(
      png,
      createPngChunk("tEXt", "Comment\0", Buffer.alloc(3_000_000, "a")),
    ),
    "exif-first.png": withChunkFirst(rotatedPng, createPngChunk("eXIf", createTiff({ 274: 6 }))),
    "exif-last.png": withChunkLast(rotatedPng, createPngChunk("eXIf", createTiff({ 274: 6 }))),
    "turned.webp": await (await createStoredPixels(8, 66, 48))
      .withMetadata({ orientation: 8 })
      .webp({ lossless: true })
      .toBuffer(),
    "turned.tif": await (await createStoredPixels(5, 66, 48))
      .withMetadata({ orientation: 5 })
      .tiff()
      .toBuffer(),
    "tiled.tif": await createSmallImage().tiff({ tile: true, compression: "lzw" }).toBuffer(),
    "from-a-camera.tif": createTiff({
      ...createStripTags(await createSmallImage().raw().toBuffer(), { width: 66, height: 48 }),
      271: concatBytes("SONY\0"),
      50341: concatBytes("PrintIM\0"),
    }),
    "top-down.bmp": createBmp({ width: 66, height: -48, bits: 32 }, [], bgrx),
    "holds-png.bmp": createBmp({ width: 66, height: 48, bits: 0, compression: 5 }, [], png),
    "holds-png.ico": concatBytes(
      packLittleEndian(2, 0, 1, 1),
      [66, 48, 0, 0],
      packLittleEndian(2, 1, 32),
      packLittleEndian(4, png.length, 22),
      png,
    ),
    "no-extension": png,
  };
  await checkThumbnailsAndRenditions(files, (image) => expectQuadrants(image));
});

test("transparency is preserved, and an icon renders its largest image", async () => {
  const files = {
    ...readFixtures("alpha32.bmp alpha.ico masked.ico"),
    "a.png": await sharp(await createQuadrantImage(66, 48).ensureAlpha().png().toBuffer())
      .composite([
        { input: await createSolidImage(RED, 10, 10).png().toBuffer(), left: 0, top: 0, blend: "dest-out" },
      ])
      .png()
      .toBuffer(),
  };
  await checkThumbnailsAndRenditions(files, async (image) => {
    const { at: getPixel } = await decodePixels(image);
    expect([getPixel(0.05, 0.05)[3], getPixel(0.9, 0.9)[3]]).toEqual([0, 255]);
    await expectSize(image, 66, 48);
    await expectQuadrants(image);
  });
});

test("every kind of color description is converted to sRGB", async () => {
  const withCicp = (png, primaries, transfer) =>
    withChunkFirst(png, createPngChunk("cICP", [primaries, transfer, 0, 1]));
  const pq = sharp(
    Uint16Array.from({ length: 192 }, (_, index) => [124, 86, 66][index % 3] * 257),
    { raw: { width: 8, height: 8, channels: 3 } },
  );
  const encodedFloats = packFloats(
    Array.from({ length: 192 }, (_, index) => BRICK_RED_IN_P3[index % 3] / 255),
  );
  const size = { width: 8, height: 8 };
  const files = {
    "p3.png": await createSolidImage(BRICK_RED, 500, 400).withIccProfile("p3").png().toBuffer(),
    "p3.webp": await createSolidImage(BRICK_RED).withIccProfile("p3").webp({ lossless: true }).toBuffer(),
    "cicp.png": withCicp(await createSolidImage(BRICK_RED_IN_P3).png().toBuffer(), 12, 13),
    "pq.png": withCicp(await pq.toColourspace("rgb16").png().toBuffer(), 9, 16),
    "p3.psd": createPsd(createFilledPlanes(BRICK_RED_IN_P3), { ...size, resources: { 1039: p3 } }),
    "linear.psd": createPsd(
      [0.578, 0.045, 0.021].map((value) => packFloats(Array(64).fill(value)).swap32()),
      { ...size, bits: 32 },
    ),
    "cmyk.psd": createPsd(createFilledPlanes([225, 30, 15, 245]), { ...size, mode: 4 }),
    "cmyk.tif": await createSolidImage(BRICK_RED)
      .withIccProfile("cmyk")
      .tiff({ compression: "lzw" })
      .toBuffer(),
    "float-p3.tif": createTiff({
      ...createStripTags(encodedFloats, { ...size, bits: 32 }),
      339: asShort(3, 3, 3),
      34675: p3,
    }),
  };
  await checkThumbnailsAndRenditions(files, async (image, name) =>
    expectColor((await decodePixels(image)).at(0.5, 0.5), BRICK_RED, /pq|cmyk/.test(name) ? 25 : 5),
  );
});

test("grayscale spans black to white at every bit depth", async () => {
  const createHalves = (dark, light) =>
    Array.from({ length: 32 * 16 }, (_, index) => (index % 32 < 16 ? dark : light));
  const createGrayTiff = (data, bits, format) =>
    createTiff({
      ...createStripTags(data, { width: 32, height: 16, channels: 1, bits, photometric: 1 }),
      339: format,
    });
  const runs = concatBytes(...Array(16).fill([12, 0x00, 0, 4, 0x00, 0x00, 16, 0x11, 0, 0]), [0, 1]);
  const files = {
    ...readFixtures("mono.bmp fax.tif"),
    "unit.tif": createGrayTiff(packFloats(createHalves(0, 1)), 32, 3),
    "heights.tif": createGrayTiff(packFloats(createHalves(1200, 3400)), 32, 3),
    "counts.tif": createGrayTiff(packLittleEndian(4, ...createHalves(5, 900_000)), 32, 1),
    "runs4.bmp": createBmp(
      { width: 32, height: 16, bits: 4, compression: 2 },
      [
        [0, 0, 0],
        [255, 255, 255],
      ],
      runs,
    ),
    "grey.psd": createPsd([packBigEndian(2, ...createHalves(0, 0xffff))], {
      width: 32,
      height: 16,
      bits: 16,
      mode: 1,
    }),
    "bitmap.psd": createPsd([Buffer.alloc(64, Buffer.from([255, 255, 0, 0]))], {
      width: 32,
      height: 16,
      bits: 1,
      mode: 0,
    }),
  };
  await checkThumbnailsAndRenditions(files, async (image) => {
    const { at } = await decodePixels(image);
    expectColor(at(0.2, 0.5), [0, 0, 0], 6);
    expectColor(at(0.8, 0.5), [255, 255, 255], 6);
  });
  const ramp = await renderThumbnail("a.png", readFileSync(getCasePath("grey-16-bit.png")));
  expectColor((await decodePixels(ramp.data)).at(0.5, 0.5), [128, 128, 128], 6);
});

test("a PSD's fourth channel is alpha only if the file declares it", async () => {
  const blendedWithWhite = BLUE.map((value) => (value + 255) / 2);
  const thumbnailsByName = await renderThumbnails({
    transparent: createPsd(createFilledPlanes([...blendedWithWhite, 128]), {
      width: 8,
      height: 8,
      layers: -1,
    }),
    selection: createPsd(createFilledPlanes([...BLUE, 0]), { width: 8, height: 8, layers: 1 }),
  });
  expectColor((await decodePixels(thumbnailsByName.transparent)).at(0.5, 0.5), [...BLUE, 128], 5);
  expectColor((await decodePixels(thumbnailsByName.selection)).at(0.5, 0.5), [...BLUE, 255], 5);
});

test("a large PSD is rendered from a subset of its rows", async () => {
  const planes = await Promise.all(
    [0, 1, 2].map((channel) => createQuadrantImage(101, 4001).extractChannel(channel).raw().toBuffer()),
  );
  const { data } = await renderThumbnail("a.psd", createPsd(planes, { width: 101, height: 4001 }), {
    fit: "inside",
  });
  await expectSize(data, 6, 240);
  expectColor((await decodePixels(data)).at(0.1, 0.9), BLUE, 50);
});

test("a PSD without a composite renders its preview, never its blank placeholder", async () => {
  const createPsdWithoutComposite = (extraResources) =>
    createPsd(createFilledPlanes([255, 255, 255]), {
      width: 8,
      height: 8,
      resources: { 1057: packBigEndian(1, 0, 0, 0, 1, 0), ...extraResources },
    });
  const psdWithPreview = createPsdWithoutComposite({
    1036: concatBytes(Buffer.alloc(28), await createQuadrantImage(160, 120).jpeg().toBuffer()),
  });
  await expectQuadrants((await renderThumbnail("a.psd", psdWithPreview)).data);
  await expect(renderThumbnail("a.psd", createPsdWithoutComposite())).rejects.toMatchObject({
    code: "unsupported",
    message: /Maximize Compatibility/,
  });
  expect(await buildLadders({ "a.psd": psdWithPreview })).toEqual({});
});

test("a truncated image of any format is rejected as corrupt", async () => {
  const createNoisyImage = () => createSceneImage(300, 200);
  const completeFiles = {
    ...readSamples("picture.bmp picture.ico picture.psd photo.dng"),
    ...readFixtures("rgb24.bmp"),
    png: await createNoisyImage().png().toBuffer(),
    interlaced: await createNoisyImage().png({ progressive: true }).toBuffer(),
    apng: await createApng([{ image: createSolidImage(RED, 300, 200) }, { image: createNoisyImage() }]),
    webp: await createNoisyImage().webp().toBuffer(),
    gif: await createNoisyImage().gif({ effort: 1 }).toBuffer(),
    tif: await createNoisyImage().tiff().toBuffer(),
  };
  const files = Object.fromEntries(
    Object.entries(completeFiles).map(([name, bytes]) => [name, bytes.subarray(0, bytes.length * 0.6)]),
  );
  expect(await renderThumbnails(files)).toEqual(
    Object.fromEntries(Object.keys(files).map((name) => [name, "corrupt"])),
  );
  expect(Object.keys(await buildLadders(files))).toEqual([]);
});

test("an image that exceeds limits.pixels is rejected from its header", async () => {
  const files = readSamples(
    "photo.jpg picture.png picture.webp picture.gif picture.tif picture.bmp picture.ico picture.psd photo.dng",
  );
  expect(new Set(Object.values(await renderThumbnails(files, { limits: { pixels: 1000 } })))).toEqual(
    new Set(["too-large"]),
  );
  const oversizedHeaders = {
    bmp: createBmp({ width: 2e9, height: 2e9, bits: 8, compression: 1 }, [RED], [0, 1]),
    psd: createPsd(createFilledPlanes([0, 0, 0]), { width: 300_000, height: 300_000 }),
  };
  expect(await renderThumbnails(oversizedHeaders)).toEqual({ bmp: "too-large", psd: "too-large" });
});

test("a mutated image renders or fails with an input error", async () => {
  const jpeg = await createQuadrantImage(48, 32).jpeg().toBuffer();
  const originals = {
    ...readSamples("picture.bmp picture.ico"),
    ...readFixtures("rgb565.bmp large.psb indexed.psd"),
    apng: await createApng([
      { image: createSolidImage(RED, 8, 8) },
      { image: createSolidImage(BLUE, 4, 4), left: 2, dispose: 2, blend: 1 },
    ]),
    ...Object.fromEntries(
      Object.entries(rawBuilders).map(([name, createRaw]) => [
        name,
        createRaw({ large: jpeg, small: jpeg, orientation: 6 }),
      ]),
    ),
  };
  const files = Object.entries(originals).flatMap(([name, bytes]) =>
    generateMutations(bytes, 25).map((mutant, index) => [`${index}-${name}`, mutant]),
  );
  const results = Object.values(
    await renderThumbnails(Object.fromEntries(files), { limits: { pixels: 1_000_000 } }),
  );
  const outcomes = new Set(results.map((result) => (Buffer.isBuffer(result) ? "drawn" : result)));
  expect(["corrupt", "drawn", "too-large", "unsupported"]).toEqual(expect.arrayContaining([...outcomes]));
  expect(outcomes).toContain("drawn");
  expect(outcomes).toContain("corrupt");
});
