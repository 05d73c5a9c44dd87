import { spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, rmSync, statfsSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import fc from "fast-check";
import sharp from "sharp";
import { describe, expect, onTestFinished, test } from "vitest";
import { sync } from "../../dist/index.js";
import { createConfigFlags, runCli, startCli } from "../support/built.js";
import { createTempDirectory, getCasePath, repoRoot, writeFiles } from "../support/files.js";
import {
  computeSha256,
  createHookSettings,
  createNumberedNames,
  createPhoto,
  createPhotos,
  createSyncedTrees,
  createTrees,
  listNames,
  takeTreeSnapshot,
} from "./trees.js";

const KILL_POINT_COUNT = Number(process.env.PROOFSHEET_KILL_POINTS ?? 20);

/** Creates trees with every kind of change since `derived` was built, and the expected snapshot after a sync. */
async function createChangedTrees() {
  const trees = await createSyncedTrees(
    await createPhotos("edited.jpg", "a.jpg", "b.jpg", "x/gone.jpg", "x/moved.jpg", "file"),
  );
  writeFiles(trees.derived, { "edited.jpg/caption.txt": "mine" });
  trees.remove("x/gone.jpg");
  trees.remove("file");
  trees.move("x/moved.jpg", "y/moved.jpg");
  trees.write({
    "edited.jpg": await createPhoto(7, 700),
    "a.jpg": await createPhoto(3),
    "b.jpg": await createPhoto(2),
  });
  trees.write({ "file/new.jpg": await createPhoto(8), "x/new.jpg": await createPhoto(9) });
  return {
    ...trees,
    expectedSnapshot: {
      ...(await trees.snapshotCleanBuild()),
      "edited.jpg/caption.txt": computeSha256("mine"),
    },
  };
}

async function runSyncWithKill(
  { originals, derived: initialDerived },
  step,
  killTarget = "",
  ladderFlags = [],
) {
  const tempDirectory = createTempDirectory();
  const [derived, counterPath] = [join(tempDirectory, "derived"), join(tempDirectory, "counter")];
  spawnSync("cp", ["-Rp", initialDerived, derived]);
  const flags = createConfigFlags(
    createHookSettings("kill", { derived, counter: counterPath, at: step, only: killTarget }),
  );
  const result = await runCli(["sync", originals, derived, "--concurrency", "1", ...flags, ...ladderFlags]);
  return { ...result, derived, steps: statSync(counterPath).size };
}

/** Asserts that every rendition listed by a manifest outside a `.partial` directory exists and has the listed hash. */
function expectManifestsMatchFiles(derived) {
  const tree = takeTreeSnapshot(derived);
  for (const path of Object.keys(tree).filter((path) => /(?<!\.partial)\/manifest\.json$/.test(path))) {
    for (const rendition of JSON.parse(readFileSync(join(derived, path), "utf8")).renditions) {
      expect(tree[join(dirname(path), rendition.file)], path).toBe(rendition.sha256);
    }
  }
}

describe("SIGKILL", () => {
  test("at any step leaves no incomplete published directory, and a rerun equals a clean build", async () => {
    const trees = await createChangedTrees();
    const { steps, derived } = await runSyncWithKill(trees, 0);
    expect(takeTreeSnapshot(derived)).toEqual(trees.expectedSnapshot);
    const allSteps = Array.from({ length: steps }, (_, index) => index + 1);
    const sampleCount = Math.min(steps, KILL_POINT_COUNT);
    for (const step of fc.sample(
      fc.shuffledSubarray(allSteps, { minLength: sampleCount, maxLength: sampleCount }),
      1,
    )[0]) {
      const killed = await runSyncWithKill(trees, step);
      expect(killed.signal, `step ${step}`).toBe("SIGKILL");
      expectManifestsMatchFiles(killed.derived);
      expect(await sync(trees.originals, killed.derived, { concurrency: 1 })).toMatchObject({ failed: 0 });
      expect(takeTreeSnapshot(killed.derived), `step ${step}`).toEqual(trees.expectedSnapshot);
    }
  }, 900_000);

  test("during a ladder change leaves each directory complete, and a rerun without flags ends with one ladder", async () => {
    const trees = await createSyncedTrees({
      ...(await createPhotos("a.jpg", "x/b.jpg")),
      "copy.jpg": await createPhoto(1),
    });
    const ladderFlags = "--widths 100,320 --types webp,jpeg --no-full".split(" ");
    const { steps, derived } = await runSyncWithKill(trees, 0, "", ladderFlags);
    const [before, after] = [takeTreeSnapshot(trees.derived), takeTreeSnapshot(derived)];
    expect(Object.keys(after)).toContain("x/b.jpg/100.jpg");
    const stride = Math.ceil((2.5 * steps) / KILL_POINT_COUNT);
    for (let step = 3; step <= steps; step += stride) {
      const killed = await runSyncWithKill(trees, step, "", ladderFlags);
      expect(killed.signal, `step ${step}`).toBe("SIGKILL");
      expectManifestsMatchFiles(killed.derived);
      const hasLadderFile = existsSync(join(killed.derived, ".proofsheet-ladder"));
      expect(await sync(trees.originals, killed.derived, { concurrency: 1 })).toMatchObject({ failed: 0 });
      expect(takeTreeSnapshot(killed.derived), `step ${step}`).toEqual(hasLadderFile ? after : before);
    }
  }, 900_000);

  test("of only a worker does not affect the result of the sync", async () => {
    const trees = await createChangedTrees();
    for (const step of fc.sample(fc.integer({ min: 1, max: 50 }), 4)) {
      const { status, derived } = await runSyncWithKill(trees, step, "worker");
      expect([status, takeTreeSnapshot(derived)], `step ${step}`).toEqual([0, trees.expectedSnapshot]);
    }
  });

  test("during a video encode leaves no temporary files after a rerun", async () => {
    const trees = createTrees({ "a.mp4": readFileSync(getCasePath("fade-from-black.mp4")) });
    mkdirSync(trees.derived);
    const { child, done } = startCli(["sync", trees.originals, trees.derived]);
    await expect.poll(() => listNames(trees.derived), { interval: 5 }).not.toEqual([]);
    child.kill("SIGKILL");
    await done;
    expect(await trees.sync()).toMatchObject({ failed: 0 });
    expect(await trees.sync({ verify: true })).toMatchObject({ unchanged: 1 });
    expect(listNames(trees.derived)).toEqual(["a.mp4"]);
  });
});

test("sync removes partial directories left by a writer on another machine", async () => {
  const trees = createTrees({
    ...(await createPhotos("a.jpg")),
    "bad.jpg": (await createPhoto(2)).subarray(0, 300),
  });
  for (const stem of ["a.jpg", "bad.jpg", "x/deleted.jpg"]) {
    writeFiles(trees.derived, { [`${stem}.proofsheet-new-00000000-1-00000000.partial/320.webp`]: "half" });
  }
  await trees.sync();
  expect(listNames(trees.derived)).toEqual(["a.jpg"]);
});

describe("a stalled sync", () => {
  async function startStalledSync(trees, step) {
    const flagPath = join(trees.top, "stalled");
    const flags = createConfigFlags(createHookSettings("stall", { flag: flagPath, at: step }));
    const { done } = startCli(["sync", trees.originals, trees.derived, "--json", ...flags]);
    await expect.poll(() => existsSync(flagPath)).toBe(true);
    return async () => {
      rmSync(flagPath);
      return JSON.parse((await done).stdout);
    };
  }

  // A rebuild renames three times: a first attempt, moving the old directory aside, and publishing the new one.
  test.each([1, 2, 3])("paused before rename %i does not replace a newer directory", async (step) => {
    const trees = await createSyncedTrees(await createPhotos("a.jpg"));
    trees.write({ "a.jpg": await createPhoto(2) });
    const resume = await startStalledSync(trees, step);
    trees.write({ "a.jpg": await createPhoto(3) });
    expect(await trees.sync()).toMatchObject({ built: 1 });
    const finished = takeTreeSnapshot(trees.derived);
    expect(await resume()).toMatchObject({ built: 0 });
    expect(takeTreeSnapshot(trees.derived)).toEqual(finished);
    await trees.expectMatchesCleanBuild();
  });

  test("does not publish a ladder that the tree no longer uses", async () => {
    const trees = createTrees(await createPhotos("a.jpg"));
    const resume = await startStalledSync(trees, 1);
    await trees.sync({ full: false });
    expect(await resume()).toMatchObject({ built: 0 });
    await trees.expectMatchesCleanBuild({ full: false });
  });

  test("succeeds when a concurrent sync publishes the same file first", async () => {
    const trees = createTrees(await createPhotos("a.jpg"));
    const resume = await startStalledSync(trees, 1);
    await trees.sync();
    expect(await resume()).toMatchObject({ unchanged: 1, failed: 0 });
    await trees.expectMatchesCleanBuild();
  });

  test("does not publish an original that changed during the stall", async () => {
    const trees = await createSyncedTrees(await createPhotos("a.jpg"));
    const before = takeTreeSnapshot(trees.derived);
    trees.write({ "a.jpg": await createPhoto(2) });
    const resume = await startStalledSync(trees, 2);
    trees.write({ "a.jpg": await createPhoto(3) });
    expect((await resume()).files).toMatchObject([
      { outcome: "failed", reason: expect.stringContaining("changed") },
    ]);
    expect(takeTreeSnapshot(trees.derived)).toEqual(before);
  });
});

test("three concurrent syncs succeed and produce the expected tree", async () => {
  const trees = await createChangedTrees();
  const runs = await Promise.all([1, 2, 3].map(() => runCli(["sync", trees.originals, trees.derived])));
  expect(runs).toMatchObject([{ status: 0 }, { status: 0 }, { status: 0 }]);
  expect(takeTreeSnapshot(trees.derived)).toEqual(trees.expectedSnapshot);
});

describe("sync on a full disk", () => {
  const createNoisePng = () =>
    sharp(randomBytes(400 * 300 * 3), { raw: { width: 400, height: 300, channels: 3 } })
      .png()
      .toBuffer();
  const mountTmpfs = (options, directory) =>
    spawnSync("mount", ["-t", "tmpfs", "-o", options, "tmpfs", directory]).status === 0;

  /** Runs sync with about 16 KiB of free space: on a tmpfs if one can be mounted, otherwise with a file size limit. */
  function runSyncWithLowDiskSpace({ originals, derived }, { start: initialDerived, flags = [] } = {}) {
    mkdirSync(derived);
    const isMounted = mountTmpfs("size=64m", derived);
    if (isMounted) onTestFinished(() => void spawnSync("umount", [derived]));
    if (initialDerived) spawnSync("cp", ["-Rp", `${initialDerived}/.`, derived]);
    const { blocks, bfree, bsize } = statfsSync(derived);
    if (isMounted) mountTmpfs(`remount,size=${(blocks - bfree) * bsize + 16_384}`, derived);
    const command = [
      process.execPath,
      join(repoRoot, "dist/cli.js"),
      "sync",
      originals,
      derived,
      "--json",
      ...flags,
    ];
    const script = isMounted ? 'exec "$@"' : 'ulimit -f 32; exec "$@"';
    const { status, stdout } = spawnSync("sh", ["-c", script, "sh", ...command], { encoding: "utf8" });
    if (isMounted) mountTmpfs("remount,size=64m", derived);
    return { status, ...JSON.parse(stdout) };
  }

  test("reports disk-full for each file that does not fit, and builds them on a rerun with free space", async () => {
    const trees = createTrees({
      "x/a.png": await createNoisePng(),
      "b.mp4": readFileSync(getCasePath("fade-from-black.mp4")),
    });
    const { status, files } = runSyncWithLowDiskSpace(trees);
    expect([status, files]).toMatchObject([1, [{ code: "disk-full" }, { code: "disk-full" }]]);
    expect(listNames(trees.derived)).toEqual([]);
    expect(await trees.sync()).toMatchObject({ built: 2, failed: 0 });
    expect(await trees.sync({ verify: true })).toMatchObject({ unchanged: 2 });
    trees.remove("b.mp4");
    await trees.sync();
    await trees.expectMatchesCleanBuild();
  });

  test("keeps the old ladder complete if the new one does not fit, and a rerun without flags finishes the change", async () => {
    const trees = createTrees({ "a.png": await createNoisePng() });
    const initialDerived = createTempDirectory();
    await sync(trees.originals, initialDerived);
    const { status, files } = runSyncWithLowDiskSpace(trees, {
      start: initialDerived,
      flags: ["--types", "jpeg"],
    });
    expect([status, files]).toMatchObject([1, [{ code: "disk-full" }]]);
    expect(takeTreeSnapshot(trees.derived)).toEqual(takeTreeSnapshot(initialDerived));
    expect(await trees.sync()).toMatchObject({ built: 1 });
    await trees.expectMatchesCleanBuild({ types: ["jpeg"] });
  });

  test("aborts when no file fits", async () => {
    const image = await createNoisePng();
    const trees = createTrees(Object.fromEntries(createNumberedNames(30).map((name) => [name, image])));
    expect(runSyncWithLowDiskSpace(trees)).toMatchObject({ status: 1, error: { code: "disk-full" } });
    expect(listNames(trees.derived)).toEqual([]);
  });
});
