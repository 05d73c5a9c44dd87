import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  truncateSync,
} from "node:fs";
import { join } from "node:path";
import { afterEach, beforeAll, beforeEach, expect, test } from "vitest";
import { runCli, startCli } from "../support/built.js";
import { createTempDirectory, getSamplePath, writeFiles } from "../support/files.js";
import {
  BLUE,
  createQuadrantImage,
  createSolidImage,
  decodePixels,
  expectColor,
  expectQuadrants,
  RED,
} from "../support/images.js";
import { createTrackedTempDirectory } from "../support/processes.js";
import { startRedis, startWorker } from "../support/redis.js";
import { createVersion1ClipTrees, getOutcomes, listNames, takeTreeSnapshot } from "../sync/trees.js";

const PHOTO_COUNT = 16;
let redis;
let originals;
let localSnapshot;
const workers = [];

const countCompletedPhotos = (derived) =>
  existsSync(derived) ? readdirSync(derived).filter((name) => /^\d+\.jpg$/.test(name)).length : 0;
const isBuilding = (derived) =>
  existsSync(derived) && readdirSync(derived).some((name) => name.includes(".partial"));
const startSync = (derived, originalsDirectory = originals, options) =>
  startCli(["sync", originalsDirectory, derived, "--redis", redis.url, "--json"], options);
const createDerivedPath = () => join(createTempDirectory(), "derived");

/** Starts a worker that mounts both trees at different paths. */
async function startSyncWorker(derived, originalsDirectory = originals, settings = {}) {
  const mounts = createTempDirectory();
  mkdirSync(derived, { recursive: true });
  symlinkSync(originalsDirectory, join(mounts, "in"));
  symlinkSync(derived, join(mounts, "out"));
  const flags = [
    "--originals",
    join(mounts, "in"),
    "--derived",
    join(mounts, "out"),
    "--concurrency",
    "1",
    "--log-level",
    "info",
  ];
  const worker = await startWorker(redis, flags, { settings });
  workers.push(worker);
  return worker;
}

beforeAll(async () => {
  originals = createTempDirectory({ "notes.txt": "not a photo" });
  for (let index = 0; index < PHOTO_COUNT; index++) {
    const path = join(originals, `${index}.jpg`);
    await createQuadrantImage(2000, 1500 + index)
      .jpeg()
      .toFile(path);
    // Files of equal size would each get an extra hashing job.
    truncateSync(path, 100_000 + index);
  }
  copyFileSync(getSamplePath("clip.mp4"), join(originals, "clip.mp4"));
  const derived = createDerivedPath();
  expect((await runCli(["sync", originals, derived])).status).toBe(0);
  localSnapshot = takeTreeSnapshot(derived);
});
beforeEach(async () => {
  redis = await startRedis();
});
afterEach(() => {
  for (const { child } of workers.splice(0)) child.kill("SIGKILL");
});

test("sync with two workers, one killed midway, matches a local sync and runs no local converter", async () => {
  const derived = createDerivedPath();
  const [workerToKill] = await Promise.all([startSyncWorker(derived), startSyncWorker(derived)]);
  const temp = createTrackedTempDirectory();
  const sync = startSync(derived, originals, { env: temp.env });
  await expect.poll(() => workerToKill.output.stderr, { interval: 10 }).toContain('"made"');
  expect(temp.processes()).toEqual([]);
  workerToKill.child.kill("SIGKILL");
  const { status, stdout } = await sync.done;
  expect([status, JSON.parse(stdout).failed]).toEqual([0, 0]);
  expect(takeTreeSnapshot(derived)).toEqual(localSnapshot);
  await expectQuadrants(join(derived, "7.jpg/640.webp"));
});

test("a worker builds a custom ladder and applies a ladder change", async () => {
  const photo = await createQuadrantImage(300, 200).jpeg().toBuffer();
  const [originalsDirectory, derived, localDerived] = [
    createTempDirectory({ "a.jpg": photo, "b.jpg": photo }),
    createDerivedPath(),
    createDerivedPath(),
  ];
  await startSyncWorker(derived, originalsDirectory);
  for (const flags of ["--widths 100 --types avif --no-full", "--widths 100,200"]) {
    const runSync = (derivedDirectory, ...extraFlags) =>
      runCli(["sync", originalsDirectory, derivedDirectory, "--json", ...flags.split(" "), ...extraFlags]);
    const [{ stdout }] = await Promise.all([runSync(derived, "--redis", redis.url), runSync(localDerived)]);
    expect(JSON.parse(stdout)).toMatchObject({ built: 1, reused: 1, failed: 0 });
  }
  expect(takeTreeSnapshot(derived)).toEqual(takeTreeSnapshot(localDerived));
  await expectQuadrants(join(derived, "b.jpg/200.avif"));
});

test("sync reports that no worker is listening and waits, and duplicates no job after a kill and rerun", async () => {
  const derived = createDerivedPath();
  const first = startSync(derived);
  await expect.poll(() => first.output.stderr).toContain("No worker is listening");
  first.child.kill("SIGKILL");
  const second = startSync(derived);
  await expect.poll(() => second.output.stderr).toContain("No worker is listening");
  const worker = await startSyncWorker(derived);
  expect(JSON.parse((await second.done).stdout)).toMatchObject({
    built: PHOTO_COUNT + 1,
    skipped: 1,
    failed: 0,
  });
  worker.child.kill("SIGTERM");
  const { status, stderr } = await worker.done;
  expect([status, stderr.match(/"made"/g).length]).toEqual([0, PHOTO_COUNT + 1]);
  expect(takeTreeSnapshot(derived)).toEqual(localSnapshot);
});

test("sync completes after Redis restarts with no data", async () => {
  const derived = createDerivedPath();
  await startSyncWorker(derived);
  const sync = startSync(derived);
  await expect.poll(() => countCompletedPhotos(derived), { interval: 10 }).toBeGreaterThan(1);
  await redis.stop();
  await expect.poll(() => sync.output.stderr).toContain("cannot be used");
  await redis.start();
  expect((await sync.done).status).toBe(0);
  expect(takeTreeSnapshot(derived)).toEqual(localSnapshot);
});

test("sync reports an unreachable Redis by host, without its password", async () => {
  await redis.stop();
  const url = redis.url.replace("//", "//user:hunter2@");
  const { status, stderr } = await runCli(["sync", originals, createDerivedPath(), "--redis", url]);
  expect([status, stderr]).toEqual([
    1,
    expect.stringContaining(`Redis at ${new URL(url).host} cannot be used`),
  ]);
  expect(stderr).not.toContain("hunter2");
});

test("a stalled worker that resumes does not modify the completed tree", async () => {
  const derived = createDerivedPath();
  const stalled = await startSyncWorker(derived);
  const sync = startSync(derived);
  await expect.poll(() => isBuilding(derived), { interval: 2 }).toBe(true);
  const { pid: workerPid } = stalled.child;
  // The worker creates a staging directory before it starts its first child.
  const listChildPids = () =>
    readFileSync(`/proc/${workerPid}/task/${workerPid}/children`, "utf8").match(/\d+/g);
  await expect.poll(listChildPids, { interval: 2 }).not.toBeNull();
  const stoppedPids = [workerPid, ...listChildPids()];
  for (const pid of stoppedPids) process.kill(pid, "SIGSTOP");
  try {
    await startSyncWorker(derived);
    expect((await sync.done).status).toBe(0);
  } finally {
    for (const pid of stoppedPids) process.kill(pid, "SIGCONT");
  }
  stalled.child.kill("SIGTERM");
  await stalled.done;
  expect(JSON.parse((await startSync(derived).done).stdout)).toMatchObject({
    built: 0,
    unchanged: PHOTO_COUNT + 1,
  });
  expect(takeTreeSnapshot(derived)).toEqual(localSnapshot);
});

test("trees on one Redis are isolated and pruned separately, and a worker applies its own policy", async () => {
  const [red, blue] = await Promise.all(
    [RED, BLUE].map((color) => createSolidImage(color).tiff({ compression: "none" }).toBuffer()),
  );
  const [a, b] = [
    createTempDirectory({ "x.tif": red, "y.tif": red }),
    createTempDirectory({ "x.tif": blue, "y.tif": blue }),
  ];
  const trees = [
    [a, createDerivedPath(), RED],
    [b, createDerivedPath(), BLUE],
    [a, createDerivedPath(), RED],
  ];
  await Promise.all(
    trees.map(([originalsDirectory, derived]) =>
      startSyncWorker(derived, originalsDirectory, { deny: ["private.*"] }),
    ),
  );
  const syncAll = () =>
    Promise.all(trees.map(([originalsDirectory, derived]) => startSync(derived, originalsDirectory).done));
  await syncAll();
  for (const [, derived, color] of trees)
    expectColor((await decodePixels(join(derived, "x.tif/full.webp"))).at(0.5, 0.5), color);
  rmSync(join(a, "y.tif"));
  writeFiles(b, { "private.tif": await createSolidImage(RED).tiff().toBuffer() });
  await syncAll();
  expect(trees.map(([, derived]) => listNames(derived).sort())).toEqual([
    ["x.tif"],
    ["x.tif", "y.tif"],
    ["x.tif"],
  ]);
});

test("a worker re-encodes only the clips that a new format version affects", async () => {
  const trees = await createVersion1ClipTrees();
  await startSyncWorker(trees.derived, trees.originals);
  expect(getOutcomes(await trees.sync({ redis: redis.url }))).toEqual(trees.expected);
  expect(await trees.sync({ dryRun: true })).toMatchObject({ unchanged: 5 });
});
