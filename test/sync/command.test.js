import { spawnSync } from "node:child_process";
import { closeSync, existsSync, openSync, renameSync, writeSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { runCli, startCli } from "../support/built.js";
import { repoRoot } from "../support/files.js";
import { createQuadrantImage } from "../support/images.js";
import {
  computeSha256,
  createNumberedNames,
  createPhoto,
  createPhotos,
  createTrees,
  listNames,
} from "./trees.js";

const runSync = ({ originals, derived }, ...flags) => runCli(["sync", originals, derived, ...flags]);

test("sync prints one line per file and a summary with reasons to a pipe, and exits with 1 for an invalid file", async () => {
  const trees = createTrees({ ...(await createPhotos("a\x1b[2J.jpg")), "bad.jpg": "", "notes.txt": "hello" });
  const { status, stdout, stderr } = await runSync(trees, "--concurrency", "1", "--memory", "512M");
  expect([status, stderr]).toEqual([1, ""]);
  expect(stdout.split("\n")).toEqual(
    expect.arrayContaining([
      "built   a\\u001b[2J.jpg: new",
      "failed  bad.jpg: The file is empty.",
      "skipped notes.txt: not a known kind of photo or video",
      expect.stringMatching(/^1 built, 0 unchanged, 1 skipped, 1 failed in /),
      "      1 failed: The file is empty. (bad.jpg)",
    ]),
  );
  trees.remove("bad.jpg");
  expect(await runSync(trees)).toMatchObject({ status: 0 });
});

test("sync --dry-run prints planned actions with reasons and does not create the derived directory", async () => {
  const trees = createTrees(await createPhotos("a.jpg"));
  expect((await runSync(trees, "--dry-run")).stdout).toMatch(/^would build +a.jpg: new\nDry run/);
  expect(existsSync(trees.derived)).toBe(false);
  await runSync(trees);
  expect((await runSync(trees, "--dry-run")).stdout).toMatch(/^would keep +a.jpg: up to date/);
});

test("sync --help documents that --force overrides a refusal", async () => {
  expect((await runCli(["sync", "--help"])).stdout).toMatch(/--force +allow what was refused/);
});

test("sync exits with 1 for a refusal and 2 for a usage error", async () => {
  const trees = createTrees();
  const result = await runSync(trees, "--json");
  expect([result.status, JSON.parse(result.stdout)]).toMatchObject([1, { error: { code: "refused" } }]);
  expect(await runSync(trees, "--memory", "lots")).toMatchObject({ status: 2 });
  expect(await runSync(trees, "--watch", "--dry-run")).toMatchObject({ status: 2 });
});

test("sync shows a progress bar with the remaining time on a terminal", async () => {
  const { originals, derived } = createTrees(await createPhotos(...createNumberedNames(30)));
  const command = '"$NODE" "$CLI" sync "$FROM" "$TO" --concurrency 1';
  const env = {
    ...process.env,
    NODE: process.execPath,
    CLI: join(repoRoot, "dist/cli.js"),
    FROM: originals,
    TO: derived,
  };
  const args =
    process.platform === "linux" ? ["-qec", command, "/dev/null"] : ["-q", "/dev/null", "sh", "-c", command];
  const { stdout } = spawnSync("script", args, { env, encoding: "utf8" });
  expect(stdout).toMatch(/Building [█░]{24} \d+% +\d+\/30 +[\d.]+ s left/);
  expect(stdout).toContain("\x1b[K30 built");
  expect(stdout).not.toContain("0.jpg");
});

test("sync stops on SIGINT and leaves only complete directories", async () => {
  const trees = createTrees(await createPhotos(...createNumberedNames(200)));
  const { child, done } = startCli(["sync", trees.originals, trees.derived]);
  child.stdout.once("data", () => child.kill("SIGINT"));
  expect(await done).toMatchObject({ status: 130, stderr: expect.stringContaining("again to resume") });
  const completedNames = listNames(trees.derived);
  expect(completedNames.length).toBeLessThan(200);
  expect(await trees.sync({ dryRun: true })).toMatchObject({ unchanged: completedNames.length });
});

describe("sync in watch mode", () => {
  async function startWatch(trees) {
    const [controller, fileEvents, notices] = [new AbortController(), [], []];
    let syncPromise;
    await new Promise((onPass, reject) => {
      syncPromise = trees
        .sync({
          ...{ watch: true, settleMs: 200, signal: controller.signal, onPass },
          onFile: ({ outcome, path }) => fileEvents.push(`${outcome} ${path}`),
          onNotice: (message) => notices.push(message),
        })
        .catch(reject);
    });
    onTestFinished(() => {
      controller.abort();
      return syncPromise;
    });
    return { fileEvents, notices };
  }

  test("handles new, moved and deleted originals, and reports an invalid one once", async () => {
    const trees = createTrees();
    const { fileEvents } = await startWatch(trees);
    trees.write({ ...(await createPhotos("x/y/a.jpg", "b.jpg")), "bad.jpg": "" });
    await expect
      .poll(() => fileEvents.toSorted())
      .toEqual(["built b.jpg", "built x/y/a.jpg", "failed bad.jpg"]);
    trees.move("x", "z");
    await expect.poll(() => fileEvents.slice(3)).toEqual(["reused z/y/a.jpg"]);
    trees.remove("b.jpg");
    await expect.poll(() => fileEvents.slice(4)).toEqual(["removed b.jpg"]);
    trees.write({ "bad.jpg": await createPhoto(5) });
    await expect.poll(() => fileEvents.slice(5)).toEqual(["built bad.jpg"]);
    await trees.expectMatchesCleanBuild();
  });

  test("waits for a stalled upload to complete", async () => {
    const trees = createTrees();
    const { fileEvents } = await startWatch(trees);
    const jpeg = await createPhoto(1);
    const uploadFd = openSync(join(trees.originals, "upload.jpg"), "w");
    writeSync(uploadFd, jpeg.subarray(0, 300));
    await setTimeout(300);
    trees.write({ "later.jpg": await createPhoto(2) });
    await expect.poll(() => fileEvents).toEqual(["built later.jpg"]);
    writeSync(uploadFd, jpeg.subarray(300));
    closeSync(uploadFd);
    await expect.poll(() => fileEvents).toEqual(["built later.jpg", "built upload.jpg"]);
    expect(trees.manifest("upload.jpg").source.sha256).toBe(computeSha256(jpeg));
  });

  test("continues after the originals directory is temporarily empty", async () => {
    const trees = createTrees(await createPhotos("a.jpg"));
    const { fileEvents, notices } = await startWatch(trees);
    await expect.poll(() => fileEvents).toEqual(["built a.jpg"]);
    renameSync(join(trees.originals, "a.jpg"), join(trees.top, "a.jpg"));
    await expect.poll(() => notices).toEqual([expect.stringContaining("is empty")]);
    renameSync(join(trees.top, "a.jpg"), join(trees.originals, "a.jpg"));
    trees.write({ "b.jpg": await createPhoto(2) });
    await expect.poll(() => fileEvents).toEqual(["built a.jpg", "built b.jpg"]);
  });

  test("runs from the command line until SIGINT", async () => {
    const trees = createTrees();
    const { child, output, done } = startCli(["sync", trees.originals, trees.derived, "--watch"]);
    await expect.poll(() => output.stdout).toContain("Watching");
    trees.write(await createPhotos("a.jpg"));
    await expect.poll(() => output.stdout).toContain("built   a.jpg: new");
    child.kill("SIGINT");
    expect(await done).toMatchObject({ status: 0, stderr: "" });
  });
});

test("sync reports a full.webp downscaled by the memory limit in the summary, not in the manifest", async () => {
  const trees = createTrees({ "big.jpg": await createQuadrantImage(10_000, 7500).jpeg().toBuffer() });
  const { status, stdout } = await runSync(trees, "--memory", "300M");
  const manifest = trees.manifest("big.jpg");
  const { width } = manifest.renditions.at(-1);
  expect([status, width < 10_000, manifest.note]).toEqual([0, true, undefined]);
  expect(stdout).toMatch(new RegExp(`^ +note big.jpg: .*full.webp is ${width}.*memory`, "m"));
});
