// Many concurrent listings and downloads are deduplicated or rejected, so memory stays bounded.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import fs, { linkSync, mkdirSync, truncateSync, utimesSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { createService } from "../../dist/index.js";
import { startServer } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";

const createArray = (length, createItem) => Array.from({ length }, (_, index) => createItem(index));

describe("concurrent listings", () => {
  const { readdir } = fs.promises;
  let root;
  let service;

  beforeAll(async () => {
    root = createTempDirectory({ seed: "", "small/a": "" });
    service = await createService({ root, cacheDir: createTempDirectory() });
  });
  afterAll(() => service.close());
  afterEach(() => {
    vi.restoreAllMocks();
    syncBuiltinESMExports();
  });

  function createLargeDirectory(name) {
    mkdirSync(join(root, name));
    for (let index = 0; index < 2500; index++) linkSync(join(root, "seed"), join(root, name, `é ${index}`));
    // An integer mtime looks like FAT's, where a cached listing is trusted for only three seconds.
    utimesSync(join(root, name), 1000.5, 1000.5);
    return name;
  }

  /** Counts the `readdir` calls on large directories, and passes each result through `transform`. */
  function mockReaddir(transform = (children) => children) {
    const reads = { count: 0, running: 0, peakConcurrency: 0 };
    vi.spyOn(fs.promises, "readdir").mockImplementation(async (...args) => {
      const children = await readdir(...args);
      if (children.length < 2500) return children;
      reads.count++;
      reads.peakConcurrency = Math.max(reads.peakConcurrency, ++reads.running);
      await sleep(50);
      const transformed = await transform(children);
      reads.running--;
      return transformed;
    });
    syncBuiltinESMExports();
    return reads;
  }

  async function fetchListing(path, query) {
    const search = new URLSearchParams({ path, limit: 2, ...query });
    const page = await (await service.fetch(new Request(`http://app.test/api/list?${search}`))).json();
    return { ...page, names: page.entries?.map(({ name }) => name) };
  }

  test("share one readdir among 30 first pages", async () => {
    const path = createLargeDirectory("shared");
    const reads = mockReaddir();
    const pages = await Promise.all(createArray(30, () => fetchListing(path)));
    expect(pages.map(({ names }) => names)).toEqual(createArray(30, () => ["é 0", "é 1"]));
    expect(reads.count).toBe(1);
  });

  test("read large directories one at a time, without blocking a small one", async () => {
    const paths = createArray(4, (index) => createLargeDirectory(`turn ${index}`));
    const gate = new EventTarget();
    const opened = once(gate, "open");
    const reads = mockReaddir((children) => opened.then(() => children));
    const pages = Promise.all(paths.map((path) => fetchListing(path)));
    await expect.poll(() => reads.count).toBeGreaterThan(0);
    expect((await fetchListing("small")).names).toEqual(["a"]);
    gate.dispatchEvent(new Event("open"));
    expect((await pages).map(({ names }) => names[0])).toEqual(createArray(4, () => "é 0"));
    expect(reads).toMatchObject({ count: 4, peakConcurrency: 1 });
  });

  test("share a fresh readdir for first pages of a changing directory, and need none for later pages", async () => {
    const path = createLargeDirectory("changing");
    const reads = mockReaddir();
    const earlyListing = fetchListing(path);
    await expect.poll(() => reads.count, { interval: 1 }).toBe(1);
    writeFileSync(join(root, path, "a new one"), "");
    const pages = await Promise.all(createArray(30, () => fetchListing(path)));
    await earlyListing;
    expect(pages.map(({ names }) => names)).toEqual(createArray(30, () => ["a new one", "é 0"]));
    const previousCount = reads.count;
    expect(previousCount).toBeLessThanOrEqual(3);
    writeFileSync(join(root, path, "another"), "");
    expect((await fetchListing(path, { cursor: pages[0].next })).names).toEqual(["é 1", "é 2"]);
    expect(reads.count).toBe(previousCount);
  });

  test("sort a directory of over 500,000 entries once", async () => {
    const path = createLargeDirectory("huge");
    // The fake entries sort last, so no page in this test looks them up on disk.
    const createFakeEntry = (index) =>
      new fs.Dirent(`z${index}`.padEnd(70, "z"), fs.constants.UV_DIRENT_FILE, root);
    const reads = mockReaddir((children) => children.concat(createArray(500_000, createFakeEntry)));
    const first = await fetchListing(path);
    expect((await fetchListing(path, { cursor: first.next })).names).toEqual(["é 2", "é 3"]);
    expect((await fetchListing(path)).names).toEqual(first.names);
    expect(reads.count).toBe(1);
  });
});

describe("concurrent downloads", () => {
  const content = randomBytes(700_000);
  let root;

  beforeAll(() => {
    root = createTempDirectory({
      "large.bin": "",
      "shrinks.bin": "",
      "whole.bin": content,
      "small.txt": "Hello",
    });
    for (const name of ["large.bin", "shrinks.bin"]) truncateSync(join(root, name), 2 ** 28);
  });

  async function startDownload(server, path) {
    const [response] = await once(get(`${server.url}/api/raw?path=${path}`, { agent: false }), "response");
    return response.on("error", () => {});
  }

  test("are limited to 128, exempt small files, and evict stalled downloads", async () => {
    const server = await startServer(root);
    const fetchRaw = (path) => server.get("/api/raw", { path });
    const stalled = await Promise.all(createArray(140, () => startDownload(server, "large.bin")));
    expect(stalled.filter(({ statusCode }) => statusCode === 200)).toHaveLength(128);
    const rejected = await fetchRaw("whole.bin");
    expect([rejected.headers.get("retry-after"), (await rejected.json()).code]).toEqual(["1", "busy"]);
    expect(await (await fetchRaw("small.txt")).text()).toBe("Hello");

    const canDownload = async () =>
      content.equals(Buffer.from(await (await fetchRaw("whole.bin")).arrayBuffer()));
    await expect.poll(canDownload, { timeout: 30_000, interval: 500 }).toBe(true);
    for (const response of stalled) response.destroy();
    expect((await server.stop()).stderr).toBe("");
  });

  test("release their slots when they finish or are aborted", async () => {
    const server = await startServer(root);
    for (let round = 0; round < 140; round++) {
      const abandoned = await startDownload(server, "large.bin");
      abandoned.destroy();
      const finished = await startDownload(server, "whole.bin");
      await once(finished.resume(), "end");
      expect([abandoned.statusCode, finished.statusCode]).toEqual([200, 200]);
    }
  });

  test("are aborted without a logged error if the file shrinks", async () => {
    const server = await startServer(root);
    const response = await startDownload(server, "shrinks.bin");
    truncateSync(join(root, "shrinks.bin"), 0);
    await expect(once(response.resume(), "end")).rejects.toThrow("aborted");
    expect((await server.stop()).stderr).toBe("");
  });
});
