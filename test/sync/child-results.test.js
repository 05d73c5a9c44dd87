// Runs the parent's side of a build against a mock child, whose results are untrusted.
import { createHash } from "node:crypto";
import {
  chmodSync,
  linkSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { ProofsheetError } from "../../src/common/errors.ts";
import { defaultSettings } from "../../src/config/settings.ts";
import { builtInFormats } from "../../src/formats/table.ts";
import { createStorageConfig } from "../../src/storage/storage-config.ts";
import { withSyncJobs } from "../../src/sync/build/runner.ts";
import { defaultLadder } from "../../src/sync/manifest/ladder.ts";
import { buildRecipe } from "../../src/sync/manifest/recipe.ts";
import { MAX_INLINE_BYTES } from "../../src/sync/tasks/encoder-types.ts";
import { createTempDirectory, writeFiles } from "../support/files.js";

const SIZE = { width: 200, height: 100 };
const DATA = Buffer.from("rendition");
const computeSha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

const createResult = (renditions, fields) => ({
  ...SIZE,
  placeholder: "HBkSHYSIeHiPiHh8eJd4eTN0EEQG",
  metadata: {},
  renditions: renditions.map((rendition) => ({ ...SIZE, ...rendition })),
  ...fields,
});
const createPhotoResult = (fields) => createResult([{ file: "full.webp", data: DATA }], fields);

/** Writes a video's files into `outputDirectory`, and returns the matching result. */
function writeVideoOutput({ outputDirectory }) {
  writeFiles(outputDirectory, { "720.mp4": DATA, "poster.webp": DATA });
  return createResult([{ file: "720.mp4" }, { file: "poster.webp" }], { duration: 1 });
}

/** `runChildJob(job, options)` returns the mock child's result. */
function createBuild(runChildJob, { isVideo = false, keep = [] } = {}) {
  const top = createTempDirectory({
    "originals/a": "original",
    "derived/.proofsheet-tree": "",
    canary: "secret",
  });
  const derived = join(top, "derived");
  const childJobs = [];
  const mockRunner = {
    prefetch: 1,
    close: async () => {},
    async run(job, options) {
      childJobs.push(job);
      const result = await runChildJob(job, { ...options, top });
      try {
        return options.parseResult(result);
      } catch (cause) {
        throw new ProofsheetError("internal", "A child process sent an invalid result.", { cause });
      }
    },
  };
  const storageConfig = { ...createStorageConfig(join(top, "originals"), defaultSettings), derived };
  const runner = withSyncJobs(mockRunner, storageConfig, defaultSettings);
  const format = builtInFormats.find(({ name, renditions }) =>
    isVideo ? renditions === "video" : name === "jpeg",
  );
  const ladder = { ...defaultLadder, keep };
  const { size, mtimeMs, ctimeMs } = statSync(join(top, "originals/a"));
  const job = {
    ...{ path: "a", fileVersion: { size, mtimeMs }, ctimeMs, ladder },
    ...{ format: format.name, recipe: buildRecipe(format, ladder), resources: {} },
  };
  return {
    top,
    derived,
    childJobs,
    runner,
    run: (task = "renditions") => runner.run({ ...job, task }),
    readManifest: () => JSON.parse(readFileSync(join(derived, "a/manifest.json"), "utf8")),
  };
}

async function expectNothingPublished(build, code = "internal") {
  await expect(build.run()).rejects.toMatchObject({ code });
  expect(readdirSync(build.derived)).toEqual([".proofsheet-tree"]);
  expect(readdirSync(build.top).sort()).toEqual(["canary", "derived", "originals"]);
  expect(readFileSync(join(build.top, "canary"), "utf8")).toBe("secret");
}

test("a hash job starts no child job", async () => {
  const build = createBuild(() => {});
  expect(await build.run("hash")).toEqual({ sha256: computeSha256("original") });
  expect(build.childJobs).toEqual([]);
});

describe("a photo", () => {
  test("takes one child job without an output directory, and the parent computes sizes and hashes", async () => {
    const build = createBuild(() => createPhotoResult({ metadata: { caption: "A\nB" } }), {
      keep: ["caption"],
    });
    expect(await build.run()).toMatchObject({ outcome: "built", bytes: DATA.length });
    expect(build.childJobs).toMatchObject([{ outputDirectory: undefined }]);
    expect(build.readManifest()).toMatchObject({
      caption: "A\nB",
      source: { sha256: computeSha256("original") },
      renditions: [{ file: "full.webp", bytes: DATA.length, sha256: computeSha256(DATA) }],
    });
  });

  test("is encoded into an output directory if its renditions exceed MAX_INLINE_BYTES", async () => {
    const build = createBuild(({ outputDirectory }) => {
      if (!outputDirectory) return "needs-directory";
      writeFiles(outputDirectory, { "full.webp": DATA });
      return createResult([{ file: "full.webp" }]);
    });
    expect(await build.run()).toMatchObject({ outcome: "built", bytes: DATA.length });
    expect(readdirSync(join(build.derived, "a")).sort()).toEqual(["full.webp", "manifest.json"]);
  });

  test("is built again if a concurrent sync removes its staging directory", async () => {
    const build = createBuild(() => {
      const partialName = readdirSync(build.derived).find((name) => name.endsWith(".partial"));
      if (build.childJobs.length === 1) rmSync(join(build.derived, partialName), { recursive: true });
      return createPhotoResult();
    });
    expect(await build.run()).toMatchObject({ outcome: "built" });
    expect(build.childJobs).toHaveLength(2);
  });

  const withFiles = (...files) => ({ renditions: files.map((file) => ({ ...SIZE, file, data: DATA })) });
  const withFull = (fields) => ({ renditions: [{ ...SIZE, file: "full.webp", data: DATA, ...fields }] });
  test.each([
    ["a relative path", withFiles("../../canary")],
    ["the manifest's name", withFiles("full.webp", "manifest.json")],
    ["a rendition that the ladder lacks", withFiles("100.webp", "full.webp")],
    ["a duplicate name", withFiles("full.webp", "full.webp")],
    ["no renditions", withFiles()],
    ["a rendition without data", withFull({ data: undefined })],
    ["a rendition's hash", withFull({ sha256: "0".repeat(64) })],
    ["too many bytes", withFull({ data: new Uint8Array(MAX_INLINE_BYTES + 1) })],
    ["a fractional height", { height: 1.5 }],
    ["a duration", { duration: 1 }],
    ["markup as its placeholder", { placeholder: '"><img src=x>' }],
    ["an invalid pixel hash", { pixels: { width: 1, sha256: "text" } }],
    ["a field that is not in keep", { metadata: { takenAt: "2020-01-01T00:00:00" } }],
    ["a location", { metadata: { location: { latitude: 1, longitude: 1 } } }],
    ["an oversized caption", { metadata: { caption: "x".repeat(2001) } }],
    ["a control character", { metadata: { caption: "\u001b[2J" } }],
    ["an unknown field", { note: "text" }],
  ])("is not published if the result has %s", async (_name, fields) => {
    await expectNothingPublished(createBuild(() => createPhotoResult(fields), { keep: ["caption"] }));
  });
});

describe("a video", () => {
  test("is published without the child's extra files and mode bits", async () => {
    const runChildJob = (job, { top }) => {
      expect(readdirSync(job.outputDirectory)).toEqual([]);
      writeFiles(job.outputDirectory, { "manifest.json": "{}", "1080.mp4": DATA, "nested/index.html": "" });
      symlinkSync(top, join(job.outputDirectory, "link"));
      const result = writeVideoOutput(job);
      chmodSync(join(job.outputDirectory, "720.mp4"), 0o4777);
      return result;
    };
    const build = createBuild(runChildJob, { isVideo: true });
    expect(await build.run()).toMatchObject({ outcome: "built", bytes: 2 * DATA.length });
    expect(readdirSync(join(build.derived, "a")).sort()).toEqual(["720.mp4", "manifest.json", "poster.webp"]);
    expect(statSync(join(build.derived, "a/720.mp4")).mode & 0o7777).toBe(0o644);
    expect(build.readManifest().renditions[0].sha256).toBe(computeSha256(DATA));
    expect(readFileSync(join(build.top, "canary"), "utf8")).toBe("secret");
  });

  test.each([
    ["a symlink", symlinkSync],
    ["a hard link", linkSync],
    ["a directory", (_target, path) => mkdirSync(path)],
    ["missing", () => {}],
  ])("is not published if an output is %s", async (_name, createOutput) => {
    const runChildJob = (job, { top }) => {
      const result = writeVideoOutput(job);
      rmSync(join(job.outputDirectory, "720.mp4"));
      createOutput(join(top, "canary"), join(job.outputDirectory, "720.mp4"));
      return result;
    };
    await expectNothingPublished(createBuild(runChildJob, { isVideo: true }));
  });

  test("is not published if the original changes during the encode", async () => {
    const runChildJob = (job, { top }) => {
      writeFileSync(join(top, "originals/a"), "edited");
      return writeVideoOutput(job);
    };
    await expectNothingPublished(createBuild(runChildJob, { isVideo: true }), "busy");
  });
});

test("close aborts a running job, and resolves after its staging directory is removed", async () => {
  const build = createBuild(
    (_job, { signal }) =>
      new Promise((resolve) => signal.addEventListener("abort", () => resolve(createPhotoResult()))),
  );
  const errorPromise = build.run().catch((error) => error);
  await expect.poll(() => build.childJobs).toHaveLength(1);
  await build.runner.close();
  expect(readdirSync(build.derived)).toEqual([".proofsheet-tree"]);
  expect(await errorPromise).toMatchObject({ code: "busy" });
});
