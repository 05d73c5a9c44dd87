// RAW files whose sensor data has four colored quadrants and whose previews are solid blue.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { renderThumbnail } from "../support/built.js";
import {
  BLUE,
  createQuadrantImage,
  createSolidImage,
  decodePixels,
  expectColor,
  expectQuadrants,
} from "../support/images.js";
import { createStubProgram } from "../support/stubs.js";
import { createTrees } from "../sync/trees.js";
import { createSensorDng } from "./make/raw.js";
import { createStoredPixels, expectSize, renderThumbnails } from "./support.js";

const NO_LIBRAW = { programs: { dcraw_emu: "/nowhere/dcraw_emu" } };
const toRawPixels = (image) => image.raw().toBuffer({ resolveWithObject: true });
const sensor = await toRawPixels(createQuadrantImage(900, 600));
const withPreview = async (width, height, data = sensor) =>
  createSensorDng(data, { preview: await createSolidImage(BLUE, width, height).jpeg().toBuffer() });
const [noPreviewDng, smallPreviewDng, largePreviewDng] = [
  createSensorDng(sensor),
  await withPreview(450, 300),
  await withPreview(840, 560),
];
const expectPreview = async (image) => expectColor((await decodePixels(image)).at(0.25, 0.25), BLUE);

test("a RAW without a preview is developed with its orientation and white balance", async () => {
  const createRotatedDng = async (orientation) =>
    createSensorDng(await toRawPixels(await createStoredPixels(orientation, 600, 900)), { orientation });
  const { left, right, ...landscape } = await renderThumbnails({
    bare: noPreviewDng,
    linear: createSensorDng(sensor, { isLinear: true }),
    left: await createRotatedDng(8),
    right: await createRotatedDng(6),
  });
  for (const image of [left, right, ...Object.values(landscape)]) await expectQuadrants(image);
  for (const image of [left, right]) await expectSize(image, 160, 240);
  for (const image of Object.values(landscape)) await expectSize(image, 360, 240);
});

test("RAW development crops the sensor margins", async () => {
  const margin = { top: 8, bottom: 8, left: 8, right: 8, background: "black" };
  const file = createSensorDng(await toRawPixels(createQuadrantImage(900, 600).extend(margin)), {
    margin: 8,
  });
  for (const width of [450, 900]) {
    const { data } = await renderThumbnail("a.dng", file, {
      width: width === 900 ? 2000 : width,
      type: "png",
    });
    await expectSize(data, width, width / 1.5);
    expect((await decodePixels(data)).at(0.004, 0.006)[0]).toBeGreaterThan(200);
  }
});

test("a RAW is developed at half size when that covers the request", async () => {
  const logPath = join(createTrees().top, "log");
  const programs = { dcraw_emu: createStubProgram(`echo "$@" >> ${logPath}; exec dcraw_emu "$@"`) };
  for (const width of [450, 451])
    expect((await renderThumbnail("a.dng", noPreviewDng, { width, programs, sandbox: "off" })).width).toBe(
      width,
    );
  const runs = readFileSync(logPath, "utf8").trim().split("\n");
  expect(runs.map((line) => line.includes(" -h "))).toEqual([true, false]);
});

test("a RAW preview is used if it covers the request or is nearly full size", async () => {
  await expectPreview((await renderThumbnail("a.dng", smallPreviewDng, { width: 450 })).data);
  await expectQuadrants((await renderThumbnail("a.dng", smallPreviewDng, { width: 460 })).data);
  await expectPreview((await renderThumbnail("a.dng", largePreviewDng, { preview: true })).data);
});

test("LibRaw works in its sandbox", async () => {
  await expectQuadrants((await renderThumbnail("a.dng", noPreviewDng, { sandbox: "all" })).data);
});

test.each([
  ["is missing", "converter-missing"],
  ["does not start", "converter-missing", "exit 127"],
  ["crashes", "corrupt", '[ "$#" = 1 ] || kill -SEGV $$'],
  ["does not recognize the file", "unsupported", '[ "$#" = 1 ] || exec dcraw_emu -w /bin/sh'],
  ["exits after partial output", "corrupt", 'dcraw_emu "$@" | head -c 9000'],
])("if LibRaw %s, the preview is used, and a file without one fails with %s", async (_, code, script) => {
  const options = script ? { programs: { dcraw_emu: createStubProgram(script) } } : NO_LIBRAW;
  const result = await renderThumbnail("a.dng", smallPreviewDng, { preview: true, ...options });
  expect(result.width).toBe(450);
  await expectPreview(result.data);
  await expect(renderThumbnail("a.dng", noPreviewDng, options)).rejects.toMatchObject({
    code,
    ...(code === "converter-missing" && { install: expect.stringMatching(/libraw/i) }),
  });
});

test("sensor data that exceeds limits.pixels is rejected", async () => {
  await expect(renderThumbnail("a.dng", noPreviewDng, { limits: { pixels: 500_000 } })).rejects.toMatchObject(
    {
      code: "too-large",
    },
  );
});

describe("sync", () => {
  const getOutcomes = async (run) =>
    Object.fromEntries((await run).files.map(({ path, outcome }) => [path, outcome]));
  const listBuiltPaths = async (run) =>
    Object.entries(await getOutcomes(run)).flatMap(([path, outcome]) => (outcome === "built" ? path : []));
  const readRendition = (trees, path) => readFileSync(join(trees.derived, path));

  test("rebuilds ladders from small previews once LibRaw is installed, and keeps them after its removal", async () => {
    const trees = createTrees({
      "bare.dng": noPreviewDng,
      "nearly.dng": largePreviewDng,
      "old.dng": await withPreview(300, 200),
      "small.dng": smallPreviewDng,
    });
    expect(await getOutcomes(trees.sync(NO_LIBRAW))).toMatchObject({
      "bare.dng": "failed",
      "small.dng": "built",
    });
    expect(trees.manifest("small.dng").width).toBe(450);
    const oldManifest = trees.manifest("old.dng");
    const recipe = oldManifest.recipe.replace(/^raw@\d+ \S+/, "raw@1");
    writeFileSync(
      join(trees.derived, "old.dng/manifest.json"),
      JSON.stringify({ ...oldManifest, recipe, build: undefined }),
    );
    expect(await listBuiltPaths(trees.sync(NO_LIBRAW))).toEqual([]);

    expect((await listBuiltPaths(trees.sync())).sort()).toEqual(["bare.dng", "old.dng", "small.dng"]);
    await expectPreview(readRendition(trees, "nearly.dng/full.webp"));
    for (const name of ["bare.dng", "old.dng", "small.dng"]) {
      await expectSize(readRendition(trees, `${name}/full.webp`), 900, 600);
      await expectQuadrants(readRendition(trees, `${name}/320.webp`));
    }

    trees.move("small.dng", "moved.dng");
    expect(await listBuiltPaths(trees.sync(NO_LIBRAW))).toEqual([]);
    expect(await listBuiltPaths(trees.sync())).toEqual([]);
    await expectSize(readRendition(trees, "moved.dng/full.webp"), 900, 600);
  });

  test("never mixes preview and developed renditions in one ladder", async () => {
    const trees = createTrees({ "a.dng": smallPreviewDng });
    await trees.sync({ widths: [200, 450], full: false });
    await expectPreview(readRendition(trees, "a.dng/200.webp"));
    await trees.sync({ widths: [200, 450, 800], full: false });
    for (const width of [200, 450, 800]) await expectQuadrants(readRendition(trees, `a.dng/${width}.webp`));
    await trees.sync({ widths: [100, 200, 450, 800], full: false, ...NO_LIBRAW });
    expect(trees.manifest("a.dng").renditions.map(({ width }) => width)).toEqual([100, 200, 450]);
    await expectPreview(readRendition(trees, "a.dng/200.webp"));
  });

  test("with low memory develops at half size, or uses the preview if the ladder is wider than that", async () => {
    const file = await withPreview(600, 400, await toRawPixels(createQuadrantImage(4200, 2800)));
    const getMaxRenditionWidth = async (widths) => {
      const trees = createTrees({ "a.dng": file });
      await trees.sync({ widths, memory: "280M" });
      return trees.manifest("a.dng").renditions.at(-1).width;
    };
    expect(await getMaxRenditionWidth([320])).toBeCloseTo(2090, -1.5);
    expect(await getMaxRenditionWidth([2560])).toBe(600);
  });
});
