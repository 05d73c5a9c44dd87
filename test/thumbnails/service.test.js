// Tests each layer of ThumbnailService, with a mock job runner.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { ProofsheetError } from "../../src/common/errors.ts";
import { resolveImageSpec } from "../../src/common/image-spec.ts";
import { JOB_PENDING, NotModified } from "../../src/service/request.ts";
import { createUploadStorageConfig } from "../../src/storage/backends/upload/upload-storage.ts";
import { openStorage } from "../../src/storage/storage-config.ts";
import { createTempDirectory } from "../support/files.js";
import { createJobGate, createJobResult, createMockService, readImageText } from "../support/mock-service.js";

const createFailingHandler = (code, path) => (job) =>
  path && job.path !== path ? createJobResult(job) : Promise.reject(new ProofsheetError(code, "No."));
const getImageText = async (result) => readImageText((await result).value.images[0].data);

describe("authorization", () => {
  test("is checked before the cache", async () => {
    const { get } = createMockService({ "a.txt": "a" });
    await get("a.txt");
    await expect(get("a.txt", { isPathAllowed: async () => false })).rejects.toMatchObject({
      code: "denied",
    });
  });

  test("is checked again after waiting for a job", async () => {
    const { respondWith, reached, release } = createJobGate();
    const { root, get } = createMockService({ "a.txt": "a" }, { respondWith });
    const result = get("a.txt");
    await reached;
    writeFileSync(join(root, "proofsheet.json"), '{"deny": ["a.txt"]}');
    release();
    await expect(result).rejects.toMatchObject({ code: "denied" });
  });

  test("filters a collage's candidates during selection, so allowed files that sort last are used", async () => {
    const files = Object.fromEntries(Array.from({ length: 60 }, (_, index) => [`d/${index}.txt`, "a"]));
    const { get } = createMockService(files);
    const isPathAllowed = async (path) => ["d", "d/58.txt", "d/59.txt"].includes(path);
    expect(await getImageText(get("d", { isPathAllowed }))).toBe("d/58.txt+d/59.txt");
  });
});

describe("the cache", () => {
  test("hits for a repeated request, and misses for another size or a changed file", async () => {
    const { root, get } = createMockService({ "a.txt": "a" });
    const getCacheSource = async (query) => (await get("a.txt", query)).source;
    expect([await getCacheSource(), await getCacheSource()]).toEqual(["generated", "memory"]);
    expect(await getCacheSource({ spec: resolveImageSpec({ dpr: 2 }) })).toBe("generated");
    writeFileSync(join(root, "a.txt"), "longer");
    expect(await getCacheSource()).toBe("generated");
  });

  test("confirms a matching ETag without a job, even without a cache entry", async () => {
    const { get, sentJobs } = createMockService(
      { "a.txt": "a" },
      { cache: { memoryEntries: 0, diskEntries: 0 } },
    );
    const { etag } = await get("a.txt");
    await expect(get("a.txt", { hasEtag: (candidate) => candidate === etag })).rejects.toStrictEqual(
      new NotModified(etag),
    );
    expect(sentJobs).toHaveLength(1);
  });

  test("misses once an asset that was missing appears", async () => {
    let dependencies = [{ path: "a.css" }];
    const { root, get } = createMockService(
      { "a.txt": "a" },
      { respondWith: (job) => createJobResult(job, dependencies) },
    );
    await get("a.txt");
    expect((await get("a.txt")).source).toBe("memory");
    writeFileSync(join(root, "a.css"), "");
    dependencies = [];
    expect((await get("a.txt")).source).toBe("generated");
  });
});

describe("the request queue", () => {
  test("shares one job, and returns pending to a caller that does not wait", async () => {
    const { respondWith, reached, release } = createJobGate();
    const { get, sentJobs } = createMockService({ "a.txt": "a" }, { respondWith });
    const first = get("a.txt");
    await reached;
    await expect(get("a.txt", { resultDeadline: 0 })).rejects.toBe(JOB_PENDING);
    release();
    expect(await getImageText(first)).toBe("a.txt");
    expect(sentJobs).toHaveLength(1);
  });

  test("rejects with busy when full, or waits for capacity if the caller cannot retry", async () => {
    const { respondWith, reached, release } = createJobGate();
    const { get } = createMockService(
      { "a.txt": "a", "b.txt": "b" },
      { respondWith, queue: { admitted: 1 } },
    );
    void get("a.txt");
    await reached;
    const waitingRequest = get("b.txt", { capacityDeadline: Infinity });
    await expect(get("b.txt")).rejects.toMatchObject({ code: "busy" });
    release();
    expect(await getImageText(waitingRequest)).toBe("b.txt");
  });

  test.each([
    ["corrupt", 1],
    ["too-large", 1],
    ["timeout", 1],
    ["internal", 2],
    ["converter-missing", 2],
    ["busy", 2],
  ])("handles two requests that fail with %s by running %i jobs", async (code, jobCount) => {
    const { get, sentJobs } = createMockService(
      { "a.txt": "a" },
      { respondWith: createFailingHandler(code) },
    );
    for (const _ of [1, 2]) await expect(get("a.txt")).rejects.toMatchObject({ code });
    expect(sentJobs).toHaveLength(jobCount);
  });

  test("retries a cached failure on refresh", async () => {
    const { get, sentJobs } = createMockService(
      { "a.txt": "a" },
      { respondWith: createFailingHandler("corrupt") },
    );
    for (const refresh of [false, true]) await get("a.txt", { refresh }).catch(() => {});
    expect(sentJobs).toHaveLength(2);
  });
});

describe("a collage", () => {
  const files = { "d/a.txt": "a", "d/b.txt": "b", "d/c.txt": "c", "d/d.txt": "d", "d/e.txt": "e" };

  test.each(["corrupt", "too-large", "internal"])("skips a file that fails with %s", async (code) => {
    const { get } = createMockService(files, { respondWith: createFailingHandler(code, "d/b.txt") });
    expect(await getImageText(get("d"))).toBe("d/a.txt+d/c.txt+d/d.txt+d/e.txt");
  });

  test("caches its tiles as the files' own thumbnails", async () => {
    const { get } = createMockService(files);
    await get("d");
    expect((await get("d/a.txt")).source).toBe("memory");
  });

  test("fails with converter-missing if no tile can be rendered for that reason", async () => {
    const { get } = createMockService(files, { respondWith: createFailingHandler("converter-missing") });
    await expect(get("d")).rejects.toMatchObject({ code: "converter-missing" });
  });
});

describe("the service", () => {
  test("renders a file again if it changes during its job, a limited number of times", async () => {
    let remainingChangeCount = 1;
    const respondWith = (job) => {
      if (remainingChangeCount-- > 0) writeFileSync(join(root, "a.txt"), "a".repeat(10 - sentJobs.length));
      return createJobResult(job);
    };
    const { root, get, sentJobs } = createMockService({ "a.txt": "a".repeat(10) }, { respondWith });
    await get("a.txt");
    expect(sentJobs.map(({ fileVersion }) => fileVersion.size)).toEqual([10, 9]);
    remainingChangeCount = Infinity;
    await expect(get("a.txt", { spec: resolveImageSpec({ dpr: 2 }) })).rejects.toMatchObject({
      code: "busy",
    });
  });
});

test("an upload's storage ignores the policy file of its root", () => {
  const root = createTempDirectory({ "proofsheet.json": '{"port": 4700}' });
  expect(
    openStorage({ ...createUploadStorageConfig(), root })
      .policy.getSnapshot()
      .getVersion("."),
  ).toBe("");
});
