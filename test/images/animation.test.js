import { readFileSync } from "node:fs";
import sharp from "sharp";
import { expect, test } from "vitest";
import { sync } from "../../dist/index.js";
import { createTempDirectory, getCasePath } from "../support/files.js";
import {
  BLUE,
  createQuadrantImage,
  createSolidImage,
  decodePixels,
  expectColor,
  expectQuadrants,
  GREEN,
  measureColorFraction,
  RED,
  YELLOW,
} from "../support/images.js";
import { createApng } from "./make/png.js";
import { buildLadders, renderThumbnails } from "./support.js";

const BLACK = [0, 0, 0];

/** Encodes the same frames as GIF, WebP and APNG. */
async function encodeAnimations(images, { delay = images.map(() => 100), loop = 0 } = {}) {
  const pngs = await Promise.all(images.map((image) => image.png().toBuffer()));
  const joinFrames = () => sharp(pngs, { join: { animated: true } });
  return {
    "a.gif": await joinFrames().gif({ delay, loop, effort: 1, keepDuplicateFrames: true }).toBuffer(),
    "a.webp": await joinFrames().webp({ delay, loop, lossless: true }).toBuffer(),
    "a.png": await createApng(
      pngs.map((png, index) => ({ image: sharp(png), delay: delay[index] })),
      { loop },
    ),
  };
}

const readFrame = async (webp, page) => decodePixels(await sharp(webp, { page }).png().toBuffer());

test("sync rejects a WebP frame larger than its canvas as corrupt, without allocating it", async () => {
  const { "a.webp": webp } = await encodeAnimations([
    createSolidImage(RED, 48, 32),
    createSolidImage(BLUE, 48, 32),
  ]);
  webp.writeUIntLE(0xff_ff_ff, webp.lastIndexOf("ANMF") + 17, 3);
  const codes = [];
  await sync(createTempDirectory({ "a.webp": webp }), createTempDirectory(), {
    memory: "400M",
    onFile: ({ code }) => codes.push(code),
  });
  expect(codes).toEqual(["corrupt"]);
});

test.each([0, 1, 3])(
  "every rendition keeps the frames, their delays and a loop count of %i",
  async (loop) => {
    const [colors, delay] = [
      [RED, GREEN, BLUE],
      [50, 1200, 300],
    ];
    const ladders = await buildLadders(
      await encodeAnimations(
        colors.map((color) => createSolidImage(color, 400, 101)),
        { delay, loop },
      ),
    );
    expect(Object.keys(ladders)).toHaveLength(3);
    for (const { files, renditions } of Object.values(ladders)) {
      expect(renditions).toMatchObject([
        { width: 320, height: 81 },
        { width: 400, height: 101 },
      ]);
      for (const { file, width, height } of renditions) {
        expect(await sharp(files[file]).metadata()).toMatchObject({ width, height, pages: 3, delay, loop });
        for (const [page, color] of colors.entries())
          expectColor((await readFrame(files[file], page)).at(0.5, 0.5), color);
      }
    }
  },
);

test("the thumbnail of an animation is its first frame with content", async () => {
  const dim = createQuadrantImage(64, 48).linear(0.05, 0);
  const lateContent = await renderThumbnails(
    await encodeAnimations([
      createSolidImage(BLACK),
      dim,
      createQuadrantImage(64, 48),
      createSolidImage(RED),
    ]),
  );
  const earlyContent = await renderThumbnails(
    await encodeAnimations([createQuadrantImage(64, 48), createQuadrantImage(64, 48).flop()]),
  );
  for (const image of [...Object.values(lateContent), ...Object.values(earlyContent)]) {
    expect((await sharp(image).metadata()).pages ?? 1).toBe(1);
    await expectQuadrants(image);
  }
});

test("a black first frame is skipped for the thumbnail and kept in renditions", async () => {
  const files = { "a.gif": readFileSync(getCasePath("black-first-frame.gif")) };
  expect(await measureColorFraction((await renderThumbnails(files))["a.gif"], BLACK)).toBe(0);
  expect((await sharp((await buildLadders(files))["a.gif"].files["full.webp"]).metadata()).pages).toBe(4);
});

test("APNG frames are positioned, blended and disposed of as declared", async () => {
  const createPatch = (color) => createSolidImage(color, 31, 64);
  const frames = [
    { image: createSolidImage(RED, 96, 64) },
    { image: createPatch(GREEN), left: 1, dispose: 2 },
    { image: createPatch(BLUE).ensureAlpha(0.5), left: 33, blend: 1, dispose: 1 },
    { image: createPatch(YELLOW).ensureAlpha(0.5), left: 65 },
  ];
  const { files } = (
    await buildLadders({
      "a.png": await createApng(frames, { defaultImage: createSolidImage(BLACK, 96, 64) }),
    })
  )["a.png"];
  const mixed = RED.map((value, channel) => (value + BLUE[channel]) / 2);
  const thirds = [
    [RED, RED, RED],
    [GREEN, RED, RED],
    [RED, [...mixed, 255], RED],
    [RED, undefined, [...YELLOW, 128]],
  ];
  for (const [page, colors] of thirds.entries()) {
    const { at } = await readFrame(files["full.webp"], page);
    for (const [third, color] of colors.entries()) {
      const actual = at((third + 0.5) / 3, 0.5);
      if (color) expectColor(actual, color);
      else expect(actual[3]).toBe(0);
    }
  }
});

test.each([true, false])("WebP delta frames are composited (lossless: %s)", async (lossless) => {
  const offsets = [3, 20, 41, 56];
  const square = await createSolidImage(GREEN, 21, 21).ensureAlpha(0.6).png().toBuffer();
  const createBackground = () => createQuadrantImage(90, 40).extend({ bottom: 40, background: "#0000" });
  const pngs = await Promise.all(
    offsets.map((offset) =>
      createBackground()
        .composite([{ input: square, left: offset, top: offset }])
        .png()
        .toBuffer(),
    ),
  );
  const webp = await sharp(pngs, { join: { animated: true } })
    .webp({ lossless, minSize: true })
    .toBuffer();
  const full = (await buildLadders({ "a.webp": webp }))["a.webp"].files["full.webp"];
  for (const page of pngs.keys()) {
    const [actual, expected] = [await readFrame(full, page), await readFrame(webp, page)];
    for (const offset of offsets) {
      const center = [(offset + 10) / 90, (offset + 10) / 80];
      const color = expected.at(...center);
      if (color[3] === 0) expect(actual.at(...center)[3]).toBe(0);
      else expectColor(actual.at(...center), color, 24);
    }
  }
});

test("an animation that exceeds limits.frames is rejected", async () => {
  const files = await encodeAnimations([RED, GREEN, BLUE].map((color) => createSolidImage(color)));
  const limits = { frames: 2 };
  expect(Object.values(await renderThumbnails(files, { limits }))).toEqual([
    "too-large",
    "too-large",
    "too-large",
  ]);
  expect(await buildLadders(files, { limits })).toEqual({});
});

test("sync publishes no ladder for an animation truncated in a later frame", async () => {
  const files = await encodeAnimations(
    [0, 1, 2, 3].map((quarterTurns) => createQuadrantImage(200, 200).rotate(90 * quarterTurns)),
  );
  const truncated = Object.entries(files).map(([name, bytes]) => [
    name,
    bytes.subarray(0, bytes.length * 0.85),
  ]);
  expect(Object.keys(await buildLadders(Object.fromEntries(truncated)))).toEqual([]);
});
