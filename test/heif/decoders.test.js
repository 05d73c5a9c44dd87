import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import sharp from "sharp";
import { describe, expect, test } from "vitest";
import { renderThumbnail } from "../support/built.js";
import { createTempDirectory, getCasePath } from "../support/files.js";
import {
  BLUE,
  createQuadrantImage,
  createSolidImage,
  expectQuadrants,
  GREEN,
  measureDifference,
  RED,
  YELLOW,
} from "../support/images.js";
import { generateMutations } from "../support/mutations.js";
import {
  ALPHA_PROPERTY,
  createClapBox,
  createGridItem,
  createHeif,
  createIccBox,
  createIrotBox,
  createNclxBox,
  encodeItem,
  encodeTiles,
  withProperties,
} from "./make-heif.js";
import {
  createTexturedImage,
  getHeifFixturePath,
  getImageSize,
  useServer,
  WITHOUT_FFMPEG,
} from "./support.js";

const renderWithFfmpeg = useServer();
const renderWithWasm = useServer(WITHOUT_FFMPEG);
const decoders = [
  ["FFmpeg", renderWithFfmpeg],
  ["WebAssembly", renderWithWasm],
];
const tileOptions = { width: 512, height: 512, x265: "qp=24:wpp=0" };
const tiles = await encodeTiles(createTexturedImage(1536, 1024), tileOptions);
const createPhoto = (photoTiles) =>
  createHeif(withProperties(createGridItem(photoTiles, 3, 1500, 1000), createIrotBox(3)));

describe("HEIF decoding", () => {
  test.each(["yuv420p", "yuv422p10le", "gray"])(
    "returns identical bytes from FFmpeg and WebAssembly for %s",
    async (format) => {
      const file = createPhoto(
        await encodeTiles(createTexturedImage(1536, 1024), { ...tileOptions, format }),
      );
      for (const dpr of [1, 2])
        expect(await renderWithFfmpeg(file, { dpr })).toEqual(await renderWithWasm(file, { dpr }));
    },
  );

  test("uses FFmpeg when it is installed", async () => {
    const grayOutputSettings = createFfmpegStub(`ffmpeg "$@" | tr '\\0-\\377' '[\\200*]'`);
    const { data } = await renderThumbnail("a.heic", createPhoto(tiles), grayOutputSettings);
    expect(
      await measureDifference(data, await createSolidImage([128, 128, 128], 160, 240).png().toBuffer()),
    ).toBeLessThan(1);
  });

  test.each([
    ["has no HEVC decoder", "echo 'Decoder (codec hevc) not found' >&2; exit 1"],
    ["exits after partial output", 'ffmpeg "$@" | head -c 1000000'],
    ["writes unlimited output", "exec yes"],
  ])("falls back to WebAssembly if FFmpeg %s", async (_, script) => {
    const { data } = await renderThumbnail("a.heic", createPhoto(tiles), createFfmpegStub(script));
    expect(Buffer.from(data)).toEqual(await renderWithWasm(createPhoto(tiles)));
  });

  test("downscales per tile with the same result as downscaling the full image", async () => {
    const fullImage = await createTexturedImage(1536, 1024)
      .extract({ left: 0, top: 0, width: 1500, height: 1000 })
      .png()
      .toBuffer();
    const expected = await sharp(fullImage).rotate(90).resize(160, 240).webp({ quality: 80 }).toBuffer();
    expect(await measureDifference(await renderWithFfmpeg(createPhoto(tiles)), expected)).toBeLessThan(4);
  });
});

describe.each(decoders)("HEIF decoding with %s", (_, render) => {
  const withTile = (mutate) =>
    createPhoto(tiles.with(4, { ...tiles[4], data: mutate(Buffer.from(tiles[4].data)) }));

  test.each([
    ["a truncated file", () => createPhoto(tiles).subarray(0, -5000)],
    [
      "a download whose end is still zeros",
      () => createPhoto(tiles).fill(0, createPhoto(tiles).length - 3000),
    ],
    ["a zeroed range in a tile", () => withTile((data) => data.fill(0, 1024, 1536))],
    ["a tile with a corrupt header", () => withTile((data) => data.fill(0x85, 6, 16))],
    ["a tile that contains two frames", () => withTile((data) => Buffer.concat([data, data]))],
    ["a missing tile", () => createHeif({ ...createGridItem(tiles, 3, 1500, 1000), inputs: tiles.slice(1) })],
  ])("rejects %s as corrupt", async (_, createFile) => {
    expect(await getOutcome(render(createFile()))).toBe("corrupt");
  });

  test("rejects a tile that ends early as corrupt", async () => {
    // A valid tile of half the height, with the decoder configuration of a full tile.
    const [shortTile] = await encodeTiles(createTexturedImage(512, 256), { ...tileOptions, height: 256 });
    const file = createPhoto(tiles.with(5, { ...tiles[5], data: shortTile.data }));
    expect(await getOutcome(render(file))).toBe("corrupt");
  });

  test("accepts repeated tiles", async () => {
    expect(await getImageSize(await render(createPhoto(Array(6).fill(tiles[0]))))).toEqual([160, 240]);
  });
});

describe("limits", () => {
  const encodeSolidTile = async (color) =>
    (await encodeTiles(createSolidImage(color, 1024, 1024), { x265: "qp=20" }))[0];

  test("200 megapixels are rendered in less memory than their decoded size", async () => {
    const colors = await Promise.all([RED, GREEN, BLUE, YELLOW].map(encodeSolidTile));
    const allTiles = Array.from(
      { length: 16 * 12 },
      (_, index) => colors[(index < 96 ? 0 : 2) + (index % 16 < 8 ? 0 : 1)],
    );
    const { data } = await renderThumbnail(
      "a.heic",
      createHeif(createGridItem(allTiles, 16, 16_320, 12_240)),
      {
        limits: { residentBytes: "280M" },
      },
    );
    await expectQuadrants(data);
  });

  test("limits.pixels rejects a large image and a small crop of large tiles", async () => {
    const limits = { pixels: 500_000 };
    const crop = createClapBox({ left: 0, top: 0, width: 64, height: 64 }, { width: 1500, height: 1000 });
    for (const file of [
      createPhoto(tiles),
      createHeif(withProperties(createGridItem(tiles, 3, 1500, 1000), crop)),
    ]) {
      await expect(renderThumbnail("a.heic", file, { limits })).rejects.toMatchObject({ code: "too-large" });
    }
  });

  test("an unsupported codec is rejected with its name", async () => {
    const expectedError = { code: "unsupported", message: expect.stringContaining("vvc1") };
    await expect(renderWithWasm(createHeif({ ...tiles[0], type: "vvc1" }))).rejects.toMatchObject(
      expectedError,
    );
  });
});

test("mutated files render or fail with an input error, and a valid file still renders afterwards", async () => {
  const small = await encodeTiles(createQuadrantImage(128, 64), { width: 64, x265: "qp=40" });
  const mask = withProperties(
    await encodeItem(createQuadrantImage(64, 64), { format: "gray", x265: "qp=40" }),
    ALPHA_PROPERTY,
  );
  const crop = createClapBox({ left: 2, top: 2, width: 120, height: 60 }, { width: 128, height: 64 });
  const profile = createIccBox((await sharp(getCasePath("display-p3.jpg")).metadata()).icc);
  const file = createHeif(
    withProperties(createGridItem(small, 2, 128, 64), createNclxBox(), profile, crop, createIrotBox(2)),
    { auxl: [mask] },
  );
  const expected = await renderWithWasm(file);
  const codes = new Set();
  for (const mutant of generateMutations(file, 400)) codes.add(await getOutcome(renderWithWasm(mutant)));
  for (const name of ["moving.avif", "moving.jxl"]) {
    const mutants = generateMutations(readFileSync(getHeifFixturePath(name)), 25);
    for (const mutant of mutants) codes.add(await getOutcome(renderWithFfmpeg(mutant)));
  }
  // Without its brands a file is detected as a video, which requires FFmpeg.
  expect(["drawn", "corrupt", "unsupported", "too-large", "converter-missing"]).toEqual(
    expect.arrayContaining([...codes]),
  );
  expect([...codes]).toEqual(expect.arrayContaining(["drawn", "corrupt"]));
  expect(await renderWithWasm(file)).toEqual(expected);
});

function getOutcome(rendering) {
  return rendering.then(
    () => "drawn",
    ({ code }) => code,
  );
}

/** Returns settings that replace FFmpeg with the shell `script`. */
function createFfmpegStub(script) {
  const path = join(
    createTempDirectory({ ffmpeg: `#!/bin/sh\nPATH='${process.env.PATH}'\n${script}\n` }),
    "ffmpeg",
  );
  chmodSync(path, 0o755);
  return { programs: { ffmpeg: path } };
}
