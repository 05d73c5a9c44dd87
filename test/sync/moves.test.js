import {
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { createConfigFlags, runCli } from "../support/built.js";
import {
  createHookSettings,
  createNumberedNames,
  createPhoto,
  createPhotos,
  createSyncedTrees,
  createTrees,
  getOutcomes,
  listNames,
  takeTreeSnapshot,
} from "./trees.js";

describe("sync re-encodes nothing when an original is", () => {
  const changes = {
    touched: ({ originals }) => utimesSync(join(originals, "a.jpg"), 1e9, 1e9),
    renamed: ({ move }) => move("a.jpg", "z.jpg"),
    "renamed to another letter case": ({ move }) => move("a.jpg", "A.JPG"),
    "moved out of a directory that becomes empty": ({ move }) => move("x/c.jpg", "y/z/c.jpg"),
    copied: async ({ write }) => write({ "copy.jpg": await createPhoto(1) }),
    "swapped with another original": ({ move }) => rotatePaths(move, ["a.jpg", "b.jpg"]),
    "one of a cycle of renames": ({ move }) => rotatePaths(move, ["a.jpg", "b.jpg", "x/c.jpg"]),
    "moved into a directory of its own name": ({ move }) => {
      move("a.jpg", "temp");
      move("temp", "a.jpg/320.webp");
    },
    "moved up to its directory's name": ({ move, remove }) => {
      move("x/c.jpg", "temp");
      remove("x");
      move("temp", "x");
    },
  };
  test.each(Object.keys(changes))("%s", async (name) => {
    const trees = await createSyncedTrees(await createPhotos("a.jpg", "b.jpg", "x/c.jpg"));
    await changes[name](trees);
    const [before, planned] = [takeTreeSnapshot(trees.derived), await trees.sync({ dryRun: true })];
    expect(takeTreeSnapshot(trees.derived)).toEqual(before);
    const summary = await trees.sync();
    expect(summary).toMatchObject({ built: 0, failed: 0, removed: 0 });
    expect(summary.reused).toBeGreaterThan(0);
    expect(getOutcomes(planned)).toEqual(getOutcomes(summary));
    await trees.expectMatchesCleanBuild();
  });
});

test("sync does not treat a rename of the only top-level directory as a mass removal, and copies no data", async () => {
  const trees = await createSyncedTrees(await createPhotos(...createNumberedNames(12, "old/")));
  const { ino } = statSync(join(trees.derived, "old/7.jpg/full.webp"));
  trees.move("old", "new");
  const summary = await trees.sync();
  expect(summary).toMatchObject({ reused: 12, built: 0 });
  expect(summary.files).toContainEqual(expect.objectContaining({ path: "new/7.jpg", from: "old/7.jpg" }));
  expect(statSync(join(trees.derived, "new/7.jpg/full.webp")).ino).toBe(ino);
  expect(listNames(trees.derived)).toEqual(["new"]);
});

test("sync does not reuse corrupt renditions", async () => {
  const trees = await createSyncedTrees(await createPhotos("a.jpg"));
  truncateSync(join(trees.derived, "a.jpg/320.webp"), 10);
  trees.move("a.jpg", "b.jpg");
  expect(getOutcomes(await trees.sync())).toEqual({ "b.jpg": "built" });
  await trees.expectMatchesCleanBuild();
});

test("sync produces the same tree as a clean build after any sequence of changes", async () => {
  const path = fc.array(fc.constantFrom("a", "b", "manifest.json", "full.webp"), {
    minLength: 1,
    maxLength: 3,
  });
  const state = fc.array(fc.tuple(path, fc.nat(4)), { minLength: 1, maxLength: 6 });
  const property = fc.asyncProperty(fc.array(state, { minLength: 2, maxLength: 3 }), async (states) => {
    const trees = createTrees();
    for (const files of states) {
      for (const name of readdirSync(trees.originals)) trees.remove(name);
      const written = [];
      for (const [names, seed] of files) {
        const pathPrefix = `${names.join("/")}/`;
        if (written.some((other) => other.startsWith(pathPrefix) || pathPrefix.startsWith(other))) continue;
        trees.write({ [names.join("/")]: await createPhoto(seed) });
        written.push(pathPrefix);
      }
      expect(await trees.sync({ force: true, concurrency: 1 })).toMatchObject({ failed: 0 });
    }
    await trees.expectMatchesCleanBuild({ concurrency: 1 });
  });
  await fc.assert(property, { numRuns: 6 });
});

describe("--verify", () => {
  const flipByte = (path) => writeFileSync(path, Buffer.from([0x55]), { flag: "r+" });
  const corruptions = {
    "320.webp is corrupt": (directory) => flipByte(join(directory, "320.webp")),
    "full.webp is missing": (directory) => rmSync(join(directory, "full.webp")),
    "its manifest was corrupt": (directory) => truncateSync(join(directory, "manifest.json"), 40),
    new: (directory) => rmSync(join(directory, "manifest.json")),
  };

  test("rebuilds only missing or corrupt renditions, even if their size is unchanged", async () => {
    const reasons = Object.keys(corruptions);
    const trees = await createSyncedTrees(await createPhotos(...reasons, "intact"));
    const intactSnapshot = takeTreeSnapshot(trees.derived);
    for (const reason of reasons) corruptions[reason](join(trees.derived, reason));
    const corruptedSnapshot = takeTreeSnapshot(trees.derived);
    for (const dryRun of [true, false]) {
      const summary = await trees.sync({ verify: true, dryRun });
      expect(summary).toMatchObject({ built: 4, unchanged: 1, failed: 0 });
      for (const { path, reason } of summary.files) expect(reason).toBe(path);
      expect(takeTreeSnapshot(trees.derived)).toEqual(dryRun ? corruptedSnapshot : intactSnapshot);
    }
  });
});

test("--verify detects corruption in the middle of a manifest", async () => {
  const trees = await createSyncedTrees(await createPhotos("a.jpg"));
  const path = join(trees.derived, "a.jpg/manifest.json");
  writeFileSync(path, readFileSync(path, "utf8").replace('"file"', "\0".repeat(6)));
  for (const dryRun of [true, false]) {
    expect((await trees.sync({ verify: true, dryRun })).files).toMatchObject([
      { reason: "its manifest was corrupt" },
    ]);
  }
  await trees.expectMatchesCleanBuild();
});

describe("sync on a case-insensitive file system that stores names in NFD", () => {
  async function runSync({ originals, derived }) {
    const flags = createConfigFlags(createHookSettings("folding-disk", { derived }));
    return JSON.parse((await runCli(["sync", originals, derived, "--json", ...flags])).stdout);
  }

  test("keeps the renditions of an original whose case changed, and renames their directory", async () => {
    const trees = createTrees(await createPhotos("trip/a.jpg", "caf\u00e9.jpg"));
    expect(await runSync(trees)).toMatchObject({ built: 2 });
    trees.move("trip/a.jpg", "trip/A.jpg");
    trees.move("trip", "Trip");
    expect(await runSync(trees)).toMatchObject({ unchanged: 2, files: [] });
    expect(listNames(trees.derived).sort()).toEqual(["Trip", "cafe\u0301.jpg"]);
    expect(readdirSync(join(trees.derived, "Trip"))).toEqual(["A.jpg"]);
  });

  test("consistently fails the second of two originals whose names collide", async () => {
    const trees = createTrees(await createPhotos("A.jpg", "a.jpg", "X/1.jpg", "x/2.jpg"));
    const first = await runSync(trees);
    expect(getOutcomes(first)).toEqual({
      "A.jpg": "built",
      "a.jpg": "failed",
      "X/1.jpg": "built",
      "x/2.jpg": "failed",
    });
    expect(first.files.find(({ path }) => path === "a.jpg").reason).toContain(
      'cannot distinguish "a.jpg" from "A.jpg"',
    );
    expect(await runSync(trees)).toMatchObject({ unchanged: 2, failed: 2, built: 0, removed: 0 });
  });
});

function rotatePaths(move, paths) {
  const cycle = ["temp", ...paths, "temp"];
  for (let index = 1; index < cycle.length; index++) move(cycle[index], cycle[index - 1]);
}
