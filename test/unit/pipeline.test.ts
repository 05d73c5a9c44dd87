import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { resolveImageSpec } from "../../src/common/image-spec.ts";
import { resolveSettings } from "../../src/config/settings.ts";
import { builtInFormats } from "../../src/formats/table.ts";
import type { JobRunner } from "../../src/jobs/job.ts";
import { readMetadata } from "../../src/operations/metadata/operation.ts";
import { renderThumbnails } from "../../src/operations/thumbnail/operation.ts";
import { DetectionCache } from "../../src/service/detection-cache.ts";
import { Pipeline } from "../../src/service/pipeline.ts";
import { createStorageConfig, openStorage } from "../../src/storage/storage-config.ts";
import { createTempDirectory, getSamplePath } from "../support/files.js";

const photo = readFileSync(getSamplePath("photo.jpg"));
const wasmModule = Buffer.concat([Buffer.from("\0asm\x01")], 64);
const webpImage = { data: Buffer.from("RIFF\0\0\0\0WEBP"), type: "webp", width: 1, height: 1 };
const renderThumbnail = renderThumbnails([resolveImageSpec({})]);

/** Returns a pipeline whose jobs call `runJob` in place of a child, and whose cache never hits. */
function createPipeline(files: Record<string, Buffer>, { isService = true } = {}) {
  const root = createTempDirectory(files);
  const settings = resolveSettings({});
  const storage = openStorage(createStorageConfig(root, settings));
  const runJob = vi.fn((): unknown => ({ images: [webpImage] }));
  // Like the runner for Redis, it ignores `parseResult`.
  const jobs = { run: async () => runJob() } as unknown as JobRunner;
  const parts = { storage, settings, jobs, formats: builtInFormats };
  const cache = { get: vi.fn(async (_key: { key: string }) => undefined), set: vi.fn() };
  const detections = new DetectionCache(parts, 1000);
  const state = {
    caches: { thumbnails: cache, previews: cache, metadata: cache, streamIndexes: cache },
    detectFormat: detections.detectFormat.bind(detections),
    getEngineVersion: vi.fn(() => ""),
    findRecentError: () => undefined,
    onPending() {},
  };
  const pipeline = new Pipeline({
    ...parts,
    schedule: (_ticket, _request, work) => work({}),
    state: isService ? state : undefined,
  });
  const denyFile = (name: string) => writeFileSync(join(root, "proofsheet.json"), `{"deny":["${name}"]}`);
  return { pipeline, storage, runJob, cache, state, denyFile };
}

test("readMetadata opens an unsupported file only once", async () => {
  const { pipeline, storage } = createPipeline({ "a.bin": wasmModule });
  const openFile = vi.spyOn(storage, "openFile");
  for (let index = 0; index < 2; index++) {
    const { value } = await pipeline.run(readMetadata(), { path: "a.bin" });
    expect(value).toEqual({ format: "unknown", size: 64, mime: "application/wasm" });
  }
  await expect(pipeline.run(renderThumbnail, { path: "a.bin" })).rejects.toMatchObject({
    code: "unsupported",
  });
  expect(openFile).toHaveBeenCalledOnce();
});

test("readMetadata has at most 32 unsupported files open", async () => {
  const paths = Array.from({ length: 100 }, (_, index) => `${index}.bin`);
  const { pipeline, storage } = createPipeline(Object.fromEntries(paths.map((path) => [path, wasmModule])));
  const openFile = storage.openFile.bind(storage);
  let [openCount, maxOpenCount] = [0, 0];
  storage.openFile = async (...args) => {
    maxOpenCount = Math.max(maxOpenCount, ++openCount);
    const handle = await openFile(...args);
    return { ...handle, close: () => void [openCount--, handle.close()] };
  };
  await Promise.all(paths.map((path) => pipeline.run(readMetadata(), { path })));
  expect(maxOpenCount).toBeLessThanOrEqual(32);
});

test("a collage creates each tile's step once, and reads each cache key once", async () => {
  const { pipeline, cache, state } = createPipeline({ "a.jpg": photo, "b.jpg": photo });
  await pipeline.run(renderThumbnail, { path: "." });
  const keys = cache.get.mock.calls.map(([{ key }]) => key);
  expect([keys.length, new Set(keys).size]).toEqual([3, 3]);
  expect(state.getEngineVersion).toHaveBeenCalledTimes(2);
});

test.each([true, false])("a file is looked up once after its job (service: %s)", async (isService) => {
  const { pipeline, storage, runJob } = createPipeline({ "a.jpg": photo }, { isService });
  const stat = vi.spyOn(storage, "stat");
  runJob.mockImplementation(() => {
    stat.mockClear();
    return { images: [webpImage] };
  });
  const { etag } = await pipeline.run(renderThumbnail, { path: "a.jpg" });
  expect(stat).toHaveBeenCalledOnce();
  expect(etag !== "").toBe(isService);
});

test.each([true, false])("a file that is denied during its job fails (service: %s)", async (isService) => {
  const { pipeline, runJob, cache, denyFile } = createPipeline({ "a.jpg": photo }, { isService });
  runJob.mockImplementation(() => {
    denyFile("a.jpg");
    return { images: [webpImage] };
  });
  await expect(pipeline.run(renderThumbnail, { path: "a.jpg" })).rejects.toMatchObject({ code: "denied" });
  expect(cache.set).not.toHaveBeenCalled();
});

test("isPathAllowed is called again after the job", async () => {
  const { pipeline, runJob } = createPipeline({ "a.jpg": photo });
  const request = { path: "a.jpg", isPathAllowed: () => runJob.mock.calls.length === 0 };
  await expect(pipeline.run(renderThumbnail, request)).rejects.toMatchObject({ code: "denied" });
  expect(runJob).toHaveBeenCalledOnce();
});

test.each(["a.jpg", "."])("an invalid result for %s is neither returned nor cached", async (path) => {
  const { pipeline, runJob, cache } = createPipeline({ "a.jpg": photo });
  runJob.mockReturnValue({ images: [{ ...webpImage, data: Buffer.from("<html>") }] });
  // The collage's tile is valid.
  if (path === ".") runJob.mockReturnValueOnce({ images: [webpImage] });
  await expect(pipeline.run(renderThumbnail, { path })).rejects.toThrow("invalid signature");
  expect(cache.set).toHaveBeenCalledTimes(path === "." ? 1 : 0);
});
