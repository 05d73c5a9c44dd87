import { readFileSync } from "node:fs";
import sharp from "sharp";
import { describe, expect, test } from "vitest";
import { getCasePath } from "../support/files.js";
import {
  createQuadrantImage,
  createSolidImage,
  decodePixels,
  expectColor,
  expectQuadrants,
} from "../support/images.js";
import {
  createGridItem,
  createHeif,
  createIccBox,
  createNclxBox,
  encodeItem,
  encodeTiles,
  withProperties,
} from "./make-heif.js";
import { useServer } from "./support.js";

const renderThumbnail = useServer();
const BRICK_RED = [200, 60, 40];
const BRICK_RED_IN_P3 = [186, 71, 50];
const renderCenterPixel = async (file) => (await decodePixels(await renderThumbnail(file))).at(0.5, 0.5);
const encodeSolidItem = (color, options) => encodeItem(createSolidImage(color, 64, 64), options);

describe("HEIF sample decoding", () => {
  test.each([
    { format: "yuv420p", range: "tv", matrix: "bt709" },
    { format: "yuv420p10le", range: "tv", matrix: "bt2020nc" },
    { format: "yuv422p10le", range: "pc", matrix: "bt709" },
    { format: "yuv444p12le", range: "pc", matrix: "bt470bg" },
    { format: "gbrp", matrix: "rgb" },
  ])("applies %o when it is declared only in the stream, at two output sizes", async (options) => {
    const item = await encodeItem(createQuadrantImage(1024, 768), options);
    await expectQuadrants(await renderThumbnail(createHeif(item)), 5);
    await expectQuadrants(await renderThumbnail(createHeif(item), { dpr: 2 }), 5);
  });

  test("finds the stream's color description after scaling lists and sub-layers", async () => {
    const x265 = "qp=8:scaling-list=default:temporal-layers=1:sar=5\\:7:overscan=show";
    expectColor(
      await renderCenterPixel(
        createHeif(await encodeSolidItem(BRICK_RED, { range: "tv", matrix: "bt709", x265 })),
      ),
      BRICK_RED,
      4,
    );
  });

  test("maps the maximum of limited-range gray to white", async () => {
    expectColor(
      await renderCenterPixel(
        createHeif(await encodeSolidItem([255, 255, 255], { format: "gray", range: "tv" })),
      ),
      [255, 255, 255],
      1,
    );
  });

  test("prefers the container's matrix to the stream's", async () => {
    const item = await encodeSolidItem(BRICK_RED, { matrix: "bt709", x265: "qp=8:colormatrix=smpte170m" });
    expectColor(
      await renderCenterPixel(createHeif(withProperties(item, createNclxBox({ matrix: 1 })))),
      BRICK_RED,
      4,
    );
  });

  test("uses the stream's full range when the container declares limited range, as some Sony cameras do", async () => {
    expectColor(
      await renderCenterPixel(
        createHeif(withProperties(await encodeSolidItem(BRICK_RED), createNclxBox({ fullRange: false }))),
      ),
      BRICK_RED,
      4,
    );
  });
});

describe("HEIF conversion to sRGB", async () => {
  const p3 = (await sharp(getCasePath("display-p3.jpg")).metadata()).icc;

  test.each([
    ["Display P3 code points", BRICK_RED_IN_P3, createNclxBox({ primaries: 12 })],
    ["BT.2020 code points", [167, 80, 50], createNclxBox({ primaries: 9 })],
    ["a Display P3 profile", BRICK_RED_IN_P3, createIccBox(p3)],
    ["a truncated profile", BRICK_RED, createIccBox(p3.subarray(0, 140))],
  ])("handles %s", async (_, storedColor, colr) => {
    expectColor(
      await renderCenterPixel(createHeif(withProperties(await encodeSolidItem(storedColor), colr))),
      BRICK_RED,
      5,
    );
  });

  test("applies a profile that is only on the tiles, as older iPhones write it", async () => {
    const tiles = await encodeTiles(createSolidImage(BRICK_RED_IN_P3, 128, 64), { width: 64 });
    expectColor(
      await renderCenterPixel(
        createHeif(
          createGridItem(
            tiles.map((tile) => withProperties(tile, createIccBox(p3))),
            2,
            128,
            64,
          ),
        ),
      ),
      BRICK_RED,
      5,
    );
  });

  test("applies a profile with a separate tone curve per channel", async () => {
    // Points the red tone curve at a new, linear curve.
    const linear = Buffer.from("curv\0\0\0\0\0\0\0\0", "latin1");
    const profile = Buffer.concat([p3, linear]);
    profile.writeUInt32BE(profile.length);
    profile.writeUInt32BE(p3.length, profile.indexOf("rTRC") + 4);
    profile.writeUInt32BE(linear.length, profile.indexOf("rTRC") + 8);
    expectColor(
      await renderCenterPixel(
        createHeif(withProperties(await encodeSolidItem([125, 71, 50]), createIccBox(profile))),
      ),
      BRICK_RED,
      6,
    );
  });
});

describe("HDR", () => {
  const renderHdrLevel = async (level, transfer) => {
    const item = await encodeSolidItem([level, level, level], { format: "yuv420p10le", matrix: "bt2020nc" });
    return (
      await renderCenterPixel(
        createHeif(withProperties(item, createNclxBox({ primaries: 9, transfer, matrix: 9 }))),
      )
    )[1];
  };

  test("PQ keeps its color", async () => {
    expectColor(await renderCenterPixel(readFileSync(getCasePath("hdr-pq.heic"))), BRICK_RED, 8);
  });

  // Mid-gray is below the tone curve's knee, diffuse white is on its shoulder, and 1000 cd/m² is the peak.
  test.each([
    ["PQ", 16, [106, 148, 192]],
    ["HLG", 18, [111, 191, 255]],
  ])("%s preserves shadows and compresses highlights", async (_, transfer, levels) => {
    const outputLevels = [];
    for (const level of levels) outputLevels.push(await renderHdrLevel(level, transfer));
    expectColor(outputLevels, [118, 225, 255], 4);
    expect(outputLevels[1]).toBeLessThan(240);
  });
});
