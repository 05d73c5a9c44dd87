// JPEG 2000, OpenEXR and TGA. The fixtures are quadrant images written by the OpenJPEG and OpenEXR tools.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import sharp from "sharp";
import { describe, expect, test } from "vitest";
import { inspect, thumbnail } from "../../dist/index.js";
import { renderThumbnail } from "../support/built.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";
import {
  BLUE,
  createQuadrantImage,
  decodePixels,
  expectColor,
  expectQuadrants,
  GREEN,
  RED,
  YELLOW,
} from "../support/images.js";
import { createStubProgram } from "../support/stubs.js";
import { concatBytes as joinBytes, packBigEndian, withSegment } from "./make/bytes.js";
import { createExr } from "./make/exr.js";
import { createTga } from "./make/tga.js";
import { buildLadders, expectSize, readImageFixture, renderThumbnails } from "./support.js";

const renderPng = async (name, bytes, options) =>
  (await renderThumbnail(name, bytes, { type: "png", ...options })).data;
const getPixelColor = async (image, x, y) => (await decodePixels(await image)).at(x, y);
const toRawPixels = (image) => image.raw().toBuffer({ resolveWithObject: true });

describe("JPEG 2000", () => {
  const createBox = (type, ...parts) =>
    joinBytes(packBigEndian(4, 8 + joinBytes(...parts).length), type, ...parts);
  /** Returns the fixture's codestream with `boxes` as its color description. */
  function withHeaderBoxes(name, ...boxes) {
    const file = readImageFixture(name);
    const [headerOffset, ihdrOffset] = [file.indexOf("jp2h") - 4, file.indexOf("ihdr") - 4];
    const codestream = file.subarray(file.indexOf("jp2c") - 4);
    return joinBytes(
      file.subarray(0, headerOffset),
      createBox("jp2h", file.subarray(ihdrOffset, ihdrOffset + 22), ...boxes),
      codestream,
    );
  }

  test.each([
    "rgb16.jp2",
    "rgb12.jp2",
    "tiled-lossy.j2k",
    "offset.jp2",
    "sycc444.jp2",
    "sycc420.jp2",
    "alpha.jp2",
  ])("%s has correct colors at full and reduced size", async (name) => {
    await expectQuadrants(await renderPng(name, readImageFixture(name)), 6);
    const small = await renderPng(name, readImageFixture(name), { width: 16 });
    await expectSize(small, 16, 12);
    await expectQuadrants(small);
  });

  test("decodes alpha, grayscale and bilevel images", async () => {
    expect((await getPixelColor(renderPng("a.jp2", readImageFixture("alpha.jp2")), 0.05, 0.05))[3]).toBe(0);
    expectColor(
      await getPixelColor(renderPng("a.jp2", readImageFixture("grey12.jp2")), 0.75, 0.75),
      [211, 211, 211, 255],
      3,
    );
    expectColor(
      await getPixelColor(renderPng("a.jp2", readImageFixture("mono.jp2")), 0.75, 0.75),
      [255, 255, 255],
      0,
    );
  });

  test("converts an ICC profile, a palette and CMYK", async () => {
    const { icc } = await sharp(
      await createQuadrantImage(8, 8).withIccProfile("p3").png().toBuffer(),
    ).metadata();
    const wideGamut = withHeaderBoxes("rgb16.jp2", createBox("colr", [2, 0, 0], icc));
    expectColor(await getPixelColor(renderPng("a.jpf", wideGamut), 0.75, 0.25), [0, 183, 31], 6);

    // Corrupt primaries are ignored in every format.
    const corruptProfile = Buffer.from(icc);
    corruptProfile.writeUInt32BE(
      2 ** 31,
      corruptProfile.readUInt32BE(corruptProfile.indexOf("gXYZ") + 4) + 8,
    );
    const jpeg = await createQuadrantImage().jpeg({ quality: 95 }).toBuffer();
    for (const file of [
      withHeaderBoxes("rgb16.jp2", createBox("colr", [2, 0, 0], corruptProfile)),
      withSegment(jpeg, 0xe2, "ICC_PROFILE\0", [1, 1], corruptProfile),
    ])
      await expectQuadrants(await renderPng("a", file));

    const palette = createBox("pclr", packBigEndian(2, 2), [3, 7, 7, 7], RED, BLUE);
    const mapping = createBox("cmap", [0, 0, 1, 0, 0, 0, 1, 1, 0, 0, 1, 2]);
    const indexed = withHeaderBoxes(
      "indexes.jp2",
      createBox("colr", [1, 0, 0], packBigEndian(4, 16)),
      palette,
      mapping,
    );
    expectColor(await getPixelColor(renderPng("a.jp2", indexed, { width: 16 }), 0.25, 0.5), RED, 2);

    // The corner's samples have high cyan and no black.
    const [red, , blue, alpha] = await getPixelColor(
      renderPng("a.jp2", withHeaderBoxes("alpha.jp2", createBox("colr", [1, 0, 0], packBigEndian(4, 12)))),
      0.05,
      0.05,
    );
    expect([red < 100, blue > 160, alpha]).toEqual([true, true, 255]);
  });

  test("decodes only the required resolution level", async () => {
    const logPath = join(createTempDirectory(), "log");
    const programs = { ffmpeg: createStubProgram(`echo "$@" >> ${logPath}; exec ffmpeg "$@"`) };
    for (const width of [64, 32, 17, 1])
      await renderThumbnail("a.jp2", readImageFixture("rgb16.jp2"), { width, programs, sandbox: "off" });
    expect(readFileSync(logPath, "utf8").match(/(?<=-lowres )\d+/g)).toEqual(["0", "1", "1", "3"]);
  });

  test("rejects Lab as unsupported", async () => {
    const lab = withHeaderBoxes("rgb16.jp2", createBox("colr", [1, 0, 0], packBigEndian(4, 14)));
    await expect(renderThumbnail("a.jpf", lab)).rejects.toMatchObject({ code: "unsupported" });
  });
});

describe("OpenEXR", () => {
  const createConstantChannels = (values) =>
    Object.fromEntries(Object.entries(values).map(([name, value]) => [name, () => value]));
  const renderCenterPixel = (values, options) =>
    getPixelColor(renderPng("a.exr", createExr(createConstantChannels(values), options)), 0.5, 0.5);

  test.each(["half-piz-tiled.exr", "aces.exr", "two-parts.exr"])("%s has correct colors", async (name) => {
    await expectQuadrants(await renderPng(name, readImageFixture(name)), 6);
  });

  test("converts linear values to sRGB and clips values above 1 to white", async () => {
    expectColor(await renderCenterPixel({ R: 0.18, G: 0.5, B: 0.002 }), [118, 188, 7, 255], 1);
    expectColor(await renderCenterPixel({ R: 1.5, G: 1e6, B: Infinity }), [255, 255, 255], 0);
    expectColor(await renderCenterPixel({ R: -1, G: Number.NaN, B: 1 }), [0, 0, 255], 0);
    expectColor(await renderCenterPixel({ Y: 0.18 }), [118, 118, 118], 1);
  });

  test("unpremultiplies colors unless alpha is zero everywhere", async () => {
    expectColor(await renderCenterPixel({ R: 0.25, G: 0.045, B: 0, A: 0.25 }), [255, 118, 0, 64], 1);
    expectColor(await renderCenterPixel({ Y: 0.045, A: 0.25 }), [118, 118, 118, 64], 1);
    expectColor(await renderCenterPixel({ R: 1, G: 0.18, B: 0, A: 0 }), [255, 118, 0, 255], 1);
    expect((await renderCenterPixel({ R: 0, G: 0, B: 0, A: 0 }))[3]).toBe(0);
  });

  test("selects the combined layer of a multilayer render", async () => {
    const createLayer = (name, R, G, B) => ({ [`${name}.R`]: R, [`${name}.G`]: G, [`${name}.B`]: B });
    const layers = {
      ...createLayer("View.AO", 1, 1, 1),
      ...createLayer("View.Combined", 0, 1, 0),
      "View.Depth.Z": 9,
    };
    expectColor(await renderCenterPixel(layers), [0, 255, 0], 0);
    expectColor(await renderCenterPixel({ ...layers, R: 0, G: 0, B: 1, Z: 9 }), [0, 0, 255], 0);
    await expect(renderCenterPixel({ Z: 9 })).rejects.toMatchObject({ code: "unsupported" });
  });

  test("resamples non-square pixels", async () => {
    const file = createExr(createConstantChannels({ Y: 1 }), { pixelAspectRatio: 2 });
    await expectSize(await renderPng("a.exr", file), 32, 12);
    expect(await inspect(file)).toMatchObject({ format: "exr", width: 32, height: 12 });
  });
});

describe("TGA", async () => {
  const [rgb, transparent] = [
    await toRawPixels(createQuadrantImage(32, 24)),
    await toRawPixels(createQuadrantImage(32, 24).ensureAlpha(0)),
  ];
  const halfTransparent = await toRawPixels(createQuadrantImage(32, 24).ensureAlpha(0.5));

  test("is oriented correctly for every origin and encoding, and ignores an unused alpha channel", async () => {
    const thumbnailsByName = await renderThumbnails({
      "bottom.tga": createTga(rgb),
      "top.tga": createTga(rgb, { fromTop: true }),
      "right.tga": createTga(rgb, { fromRight: true }),
      "runs.tga": createTga(rgb, { isRunLength: true }),
      "empty.tga": createTga(transparent, { isRunLength: true, fromTop: true }),
      "unstated.tga": createTga(halfTransparent, { alphaBits: 0 }),
      "palette.tga": readImageFixture("palette.tga"),
      "16.tga": readImageFixture("rgb555.tga"),
    });
    for (const image of Object.values(thumbnailsByName)) {
      await expectQuadrants(image);
      expect((await getPixelColor(image, 0.25, 0.25))[3]).toBe(255);
    }
    expectColor(
      await getPixelColor(renderPng("a.tga", createTga(halfTransparent)), 0.75, 0.25),
      [...GREEN, 127],
      1,
    );
  });

  test("is detected by name, length or footer, never by its header alone", async () => {
    for (const bytes of [createTga(rgb), createTga(rgb, { isRunLength: true, hasFooter: true })])
      expectColor(await getPixelColor((await thumbnail(bytes)).data, 0.75, 0.75), YELLOW);
    await expect(renderThumbnail("a.bin", createTga(rgb, { isRunLength: true }))).rejects.toMatchObject({
      code: "unsupported",
    });
    expect((await renderThumbnail("notes.tga", "Only some words.\n")).format).toBe("text");
  });
});

describe.each(["picture.jp2", "picture.exr", "picture.tga"])("%s", (name) => {
  const bytes = readFileSync(getSamplePath(name));

  test("is rejected when truncated, over limits.pixels or without FFmpeg, and renders in the sandbox", async () => {
    const getResultOrErrorCode = (content, options) =>
      renderThumbnail(name, content, options).catch(({ code }) => code);
    expect(await getResultOrErrorCode(bytes.subarray(0, -200))).toBe("corrupt");
    expect(await getResultOrErrorCode(bytes, { limits: { pixels: 100 } })).toBe("too-large");
    expect(await getResultOrErrorCode(bytes, { programs: { ffmpeg: "/nowhere/ffmpeg" } })).toBe(
      "converter-missing",
    );
    expect(await getResultOrErrorCode(bytes, { sandbox: "all" })).toMatchObject({ width: 64 });
  });
});

test("sync builds ladders for JPEG 2000, OpenEXR and TGA", async () => {
  const files = {
    "a.jp2": readImageFixture("rgb16.jp2"),
    "a.exr": readImageFixture("aces.exr"),
    "a.tga": readImageFixture("palette.tga"),
  };
  const ladders = await buildLadders(files, { widths: [32] });
  for (const name of Object.keys(files)) {
    expect(ladders[name]).toMatchObject({ width: 64, height: 48 });
    for (const renditionName of ["32.webp", "full.webp"])
      await expectQuadrants(ladders[name].files[renditionName]);
  }
});
