import { execFileSync } from "node:child_process";
import { chmodSync, readFileSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { sync } from "../../dist/index.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";
import { createSolidImage, RED } from "../support/images.js";
import {
  createPhoto,
  createPhotos,
  createSyncedTrees,
  createTrees,
  createVersion1ClipTrees,
  getOutcomes,
} from "./trees.js";

describe("originals with equal size and mtime", () => {
  async function createTreesWithEqualMtimes(...names) {
    const trees = createTrees();
    for (const [name, data] of Object.entries(await createPhotos(...names))) {
      trees.write({ [name]: data });
      utimesSync(join(trees.originals, name), 1e9, 1e9);
      await trees.sync();
    }
    return trees;
  }

  test.each([
    [
      ["1.jpg", "2.jpg"],
      ["1.jpg", "2.jpg"],
    ],
    [
      ["x/1.jpg", "y/1.jpg"],
      ["x", "y"],
    ],
  ])("get the correct renditions after %j are swapped", async (names, [a, b]) => {
    const trees = await createTreesWithEqualMtimes(...names);
    trees.move(a, "temp");
    trees.move(b, a);
    trees.move("temp", b);
    expect(await trees.sync()).toMatchObject({ reused: 2, built: 0 });
    await trees.expectMatchesCleanBuild();
  });

  test("are rebuilt after an edit that preserves size and mtime", async () => {
    const trees = await createTreesWithEqualMtimes("a.jpg");
    trees.write({ "a.jpg": await createPhoto(2) });
    utimesSync(join(trees.originals, "a.jpg"), 1e9, 1e9);
    expect(getOutcomes(await trees.sync())).toEqual({ "a.jpg": "built" });
    await trees.expectMatchesCleanBuild();
  });
});

test("sync hashes once and encodes nothing after a chmod or a copy of both trees", async () => {
  const trees = await createSyncedTrees(await createPhotos("a.jpg"));
  chmodSync(join(trees.originals, "a.jpg"), 0o640);
  const copy = join(createTempDirectory(), "copy");
  execFileSync("cp", ["-Rp", trees.top, copy]);
  for (const rootDirectory of [trees.top, copy]) {
    const { ino } = statSync(join(rootDirectory, "derived/a.jpg/full.webp"));
    for (const expectsHashing of [true, false]) {
      const phases = new Set();
      const summary = await sync(join(rootDirectory, "originals"), join(rootDirectory, "derived"), {
        onProgress: ({ phase }) => phases.add(phase),
      });
      expect([summary, phases.has("comparing")]).toMatchObject([{ unchanged: 1, files: [] }, expectsHashing]);
    }
    expect(statSync(join(rootDirectory, "derived/a.jpg/full.webp")).ino).toBe(ino);
  }
});

test("sync preserves a user-replaced poster after a touch and a move", async () => {
  const trees = await createSyncedTrees({ "a.mp4": readFileSync(getSamplePath("clip.mp4")) });
  const poster = await createSolidImage(RED).webp().toBuffer();
  rmSync(join(trees.derived, "a.mp4/poster.webp"));
  writeFileSync(join(trees.derived, "a.mp4/poster.webp"), poster);
  utimesSync(join(trees.originals, "a.mp4"), 1e9, 1e9);
  expect(getOutcomes(await trees.sync())).toEqual({ "a.mp4": "reused" });
  trees.move("a.mp4", "b.mp4");
  expect(getOutcomes(await trees.sync())).toEqual({ "b.mp4": "reused" });
  expect(readFileSync(join(trees.derived, "b.mp4/poster.webp"))).toEqual(poster);
});

test.each([{}, { verify: true }])(
  "sync re-encodes only the files that a new format version affects, with %j",
  async (options) => {
    const trees = await createVersion1ClipTrees();
    const { ino } = statSync(join(trees.derived, "whole.mp4/720.mp4"));
    for (const dryRun of [true, false]) {
      const summary = await trees.sync({ ...options, dryRun });
      expect([getOutcomes(summary), summary.unchanged]).toEqual([trees.expected, 1]);
    }
    expect(statSync(join(trees.derived, "whole.mp4/720.mp4")).ino).toBe(ino);
    expect(trees.manifest("whole.mp4").recipe).toBe(trees.manifest("trimmed.mp4").recipe);
    expect(await trees.sync({ verify: true })).toMatchObject({ unchanged: 5, files: [] });
  },
);
