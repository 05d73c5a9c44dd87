import { readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import sharp from "sharp";
import { describe, expect, test } from "vitest";
import { sync } from "../../dist/index.js";
import { getCasePath } from "../support/files.js";
import { createQuadrantImage, decodePixels, expectColor, expectQuadrants } from "../support/images.js";
import {
  computeSha256,
  createNumberedNames,
  createPhoto,
  createPhotos,
  createSyncedTrees,
  createTrees,
  getOutcomes,
  listNames,
  takeTreeSnapshot,
} from "./trees.js";

test("sync builds a directory of renditions for a photo, with a manifest that matches the files", async () => {
  const jpeg = await createQuadrantImage(1000, 750).jpeg().toBuffer();
  const trees = createTrees({ "trip/a.jpg": jpeg });
  const before = takeTreeSnapshot(trees.originals);
  expect(await trees.sync()).toMatchObject({ built: 1, failed: 0 });

  const directory = join(trees.derived, "trip/a.jpg");
  expect(readdirSync(directory).sort()).toEqual([
    "320.webp",
    "640.webp",
    "960.webp",
    "full.webp",
    "manifest.json",
  ]);
  const manifest = trees.manifest("trip/a.jpg");
  const { size, mtimeMs, ctimeMs } = statSync(join(trees.originals, "trip/a.jpg"));
  expect(manifest).toMatchObject({ version: 1, kind: "image", width: 1000, height: 750 });
  expect(manifest.source).toEqual({ size, mtimeMs, ctimeMs, sha256: computeSha256(jpeg) });
  for (const { file, ...metadata } of manifest.renditions) {
    const data = readFileSync(join(directory, file));
    const { width, height } = await sharp(data).metadata();
    expect(metadata).toEqual({
      recipe: expect.any(String),
      width,
      height,
      bytes: data.length,
      sha256: computeSha256(data),
    });
    await expectQuadrants(data);
  }
  expect(takeTreeSnapshot(trees.originals)).toEqual(before);
  // A web server needs permission to traverse the directory.
  expect(statSync(directory).mode).toBe(statSync(trees.originals).mode);
});

test("sync builds correct renditions for every photo and video case", async () => {
  const cases = JSON.parse(readFileSync(getCasePath("expected.json"), "utf8"));
  const media = cases.filter(({ file }) => /\.(heic|jpg|png|gif|mov|mp4|mts)$/i.test(file));
  const trees = createTrees(
    Object.fromEntries(media.map(({ file }) => [file, readFileSync(getCasePath(file))])),
  );
  expect(getOutcomes(await trees.sync())).toEqual(
    Object.fromEntries(media.map(({ file }) => [file, "built"])),
  );

  for (const { file, size, pixels = [], alpha, notBlack } of media) {
    const { kind, width, height, duration } = trees.manifest(file);
    const imagePath = join(trees.derived, file, kind === "video" ? "poster.webp" : "full.webp");
    const { at, data } = await decodePixels(imagePath);
    if (size) expect([width, height], file).toEqual(size);
    for (const { x, y, rgb, within: tolerance } of pixels) expectColor(at(x, y), rgb, tolerance);
    if (alpha) expect(data.some((value, index) => index % 4 === 3 && value < 255)).toBe(true);
    if (kind === "video") expect(duration, file).toBeGreaterThan(0);
    if (kind === "video" && notBlack)
      expect((await sharp(imagePath).stats()).channels[0].mean).toBeGreaterThan(20);
  }
  expect(trees.manifest("panorama-17000.jpg").renditions.at(-1).width).toBe(16383);
  expect((await sharp(join(trees.derived, "black-first-frame.gif/full.webp")).metadata()).pages).toBe(4);
});

test("sync creates a separate rendition directory for any file name", async () => {
  const names = [
    ...["a.jpg", "a.png", "a.jpg.partial", "manifest.json", "320.webp", "x/manifest.json", "x/full.webp"],
    ...["50% #1, b?.jpg", "caf\u00e9.jpg", "cafe\u0301.jpg", "A.jpg", "-v", "line\nbreak", "__proto__/ "],
    ...["é".repeat(127), "b.jpg.proofsheet-new-00000000-1-00000000.partial"],
  ];
  const files = await createPhotos(...names);
  const trees = await createSyncedTrees(files);
  for (const name of names) expect(trees.manifest(name).source.sha256).toBe(computeSha256(files[name]));
  expect(await trees.sync()).toMatchObject({ unchanged: names.length, files: [] });
});

test("sync skips non-media files and fails only the invalid ones, each with a reason", async () => {
  const validJpeg = await createQuadrantImage().jpeg().toBuffer();
  const trees = createTrees({
    "good.jpg": validJpeg,
    "cut/off.jpg": validJpeg.subarray(0, validJpeg.length / 2),
    "empty.jpg": "",
    "error-page.jpg": "<html>Not found</html>",
    "notes.txt": "hello",
    "._good.jpg": validJpeg,
    "@eaDir/good.jpg": validJpeg,
    ".ssh/me.jpg": validJpeg,
  });
  symlinkSync(getCasePath("cmyk.jpg"), join(trees.originals, "outside.jpg"));
  const { files } = await trees.sync();
  expect(Object.fromEntries(files.map((file) => [file.path, `${file.outcome}: ${file.reason}`]))).toEqual({
    "good.jpg": "built: new",
    "cut/off.jpg": expect.stringMatching(/^failed: .*truncated/),
    "empty.jpg": "failed: The file is empty.",
    "error-page.jpg": expect.stringMatching(/^failed: .*named like a photo/),
    "notes.txt": "skipped: not a known kind of photo or video",
    "._good.jpg": "skipped: left by a NAS or an operating system",
    "@eaDir": "skipped: left by a NAS or an operating system",
    ".ssh": "skipped: denied by the policy",
    "outside.jpg": "skipped: a symlink that points outside the originals",
  });
  expect(listNames(trees.derived)).toEqual(["good.jpg"]);
});

test("sync reports a file name that is not UTF-8", async () => {
  const trees = createTrees(await createPhotos("a.jpg"));
  writeFileSync(Buffer.from(`${trees.originals}/caf\xe9.jpg`, "latin1"), await createPhoto(2));
  const summary = await trees.sync();
  expect(summary).toMatchObject({ built: 1, failed: 1 });
  expect(summary.files.find((file) => file.outcome === "failed").reason).toMatch(/not valid UTF-8/);
});

test("sync follows symlinks inside the originals, but not cycles", async () => {
  const trees = createTrees(await createPhotos("a/1.jpg", "b/2.jpg"));
  const links = { "a/b": "../b", "b/a": "../a", "a/up": "..", "a/self": "self", "best.jpg": "a/1.jpg" };
  for (const [path, target] of Object.entries(links)) symlinkSync(target, join(trees.originals, path));
  const built = (await trees.sync()).files.filter(({ outcome }) => outcome !== "skipped");
  expect(built.map(({ path }) => path).sort()).toEqual([
    "a/1.jpg",
    "a/b/2.jpg",
    "b/2.jpg",
    "b/a/1.jpg",
    "best.jpg",
  ]);
  expect(await trees.sync()).toMatchObject({ built: 0, unchanged: 5, removed: 0 });
});

describe("a second sync", () => {
  test("compares size and timestamps, and reads an original whose values match only with --verify", async () => {
    const trees = await createSyncedTrees(await createPhotos("a.jpg"));
    const manifest = trees.manifest("a.jpg");
    manifest.source.sha256 = computeSha256("what it was before the disk decayed");
    writeFileSync(join(trees.derived, "a.jpg/manifest.json"), JSON.stringify(manifest));
    expect(await trees.sync()).toMatchObject({ unchanged: 1 });
    expect((await trees.sync({ verify: true })).files).toMatchObject([
      { reason: expect.stringContaining("original changed") },
    ]);
    await trees.expectMatchesCleanBuild();
  });

  test("rebuilds a changed original and removes its obsolete renditions", async () => {
    const trees = await createSyncedTrees({ "a.jpg": await createPhoto(1, 700) });
    trees.write({ "a.jpg": await createPhoto(2, 400) });
    expect((await trees.sync()).files).toMatchObject([{ outcome: "built", reason: "the original changed" }]);
    await trees.expectMatchesCleanBuild();
  });

  test("rebuilds after the recipe or the format version changes", async () => {
    const trees = await createSyncedTrees(await createPhotos("a.jpg", "b.jpg"));
    for (const [name, pattern] of [
      ["a.jpg", /q82/],
      ["b.jpg", /@\d+/],
    ]) {
      const text = JSON.stringify(trees.manifest(name), (key, value) =>
        key === "recipe" ? value.replace(pattern, "$&0") : key === "build" ? undefined : value,
      );
      writeFileSync(join(trees.derived, name, "manifest.json"), text);
    }
    expect((await trees.sync()).reasons).toEqual([
      { outcome: "built", reason: "the recipe changed", count: 2 },
    ]);
    await trees.expectMatchesCleanBuild();
  });

  test("keeps the last valid renditions of an original that has become corrupt", async () => {
    const trees = await createSyncedTrees(await createPhotos("a.jpg"));
    const before = takeTreeSnapshot(trees.derived);
    trees.write({ "a.jpg": "" });
    expect(await trees.sync()).toMatchObject({ failed: 1 });
    expect(takeTreeSnapshot(trees.derived)).toEqual(before);
  });
});

describe("sync()", () => {
  test("calls onProgress, and onFile for every file", async () => {
    const [progressEvents, files] = [[], []];
    const trees = createTrees(await createPhotos(...createNumberedNames(3)));
    await trees.sync({
      onProgress: (step) => progressEvents.push(step),
      onFile: ({ path }) => files.push(path),
    });
    expect(files.sort()).toEqual(createNumberedNames(3));
    const fractions = progressEvents
      .filter(({ phase }) => phase === "building")
      .map(({ fraction }) => fraction);
    expect(fractions).toEqual(fractions.toSorted((a, b) => a - b));
    expect(progressEvents.at(-1)).toEqual({
      phase: "building",
      done: 3,
      total: 3,
      fraction: 1,
      secondsLeft: 0,
    });
  });

  test("stops when its signal aborts and leaves only complete directories", async () => {
    const trees = createTrees(await createPhotos(...createNumberedNames(20)));
    const controller = new AbortController();
    const syncPromise = trees.sync({
      signal: controller.signal,
      onFile: () => controller.abort(new Error("enough")),
    });
    await expect(syncPromise).rejects.toThrow("enough");
    const completedNames = listNames(trees.derived);
    expect(completedNames.length).toBeLessThan(20);
    expect(await trees.sync()).toMatchObject({
      unchanged: completedNames.length,
      built: 20 - completedNames.length,
    });
  });

  test.each([
    { dryrun: true },
    { force: "no" },
    { concurrency: 0 },
    { signal: {} },
    { watch: true, dryRun: true },
  ])("rejects the options %j", async (options) => {
    await expect(createTrees().sync(options)).rejects.toMatchObject({ code: "bad-request" });
  });

  test("rejects an empty path instead of using the current directory", async () => {
    await expect(sync(createTrees().originals, "")).rejects.toMatchObject({ code: "bad-request" });
  });
});

test("sync builds a photo of over 64 MiB, whose child writes files, like any other", async () => {
  const photo = await createPhoto(1);
  const trees = await createSyncedTrees({
    "small.jpg": photo,
    "large.jpg": Buffer.concat([photo], 65 * 2 ** 20),
  });
  expect(trees.manifest("large.jpg").renditions).toEqual(trees.manifest("small.jpg").renditions);
  expect(listNames(join(trees.derived, "large.jpg")).sort()).toEqual([
    "320.webp",
    "full.webp",
    "manifest.json",
  ]);
});
