import { mkdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { startServer } from "../support/built.js";
import { createTempDirectory, writeFiles } from "../support/files.js";
import {
  BLUE,
  createQuadrantImage,
  createSolidImage,
  decodePixels,
  expectColor,
  expectQuadrants,
  GREEN,
  measureColorFraction,
  measureDifference,
  RED,
  YELLOW,
} from "../support/images.js";
import { createTrackedTempDirectory } from "../support/processes.js";

const SPECIAL_NAME = "a b&c=d+e%41#?'\"<é>\n.png";
let server;
let root;
const createPng = (color) => createSolidImage(color, 400, 300).png().toBuffer();

beforeAll(async () => {
  root = createTempDirectory({
    "photo.jpg": await createQuadrantImage(3000, 2000).jpeg().toBuffer(),
    "small.png": await createQuadrantImage(40, 30).png().toBuffer(),
    [SPECIAL_NAME]: await createPng(RED),
    "notes.txt": "0123456789",
    "page.html": "<!doctype html><script>alert(1)</script>",
    "picture.svg": '<svg xmlns="http://www.w3.org/2000/svg"><script>alert(1)</script></svg>',
    "junk.bin": Buffer.alloc(100),
  });
  server = await startServer(root);
});

describe("/api/list", () => {
  const fetchListing = async (query) => (await server.get("/api/list", query)).json();

  test("starts no child process", async () => {
    const temp = createTrackedTempDirectory();
    const { get } = await startServer(root, { env: temp.env, settings: { routes: ["list", "thumbnail"] } });
    expect((await get("/api/list")).status).toBe(200);
    expect(temp.processes()).toEqual([]);
  });

  test("paginates in natural order with directories first", async () => {
    writeFiles(root, {
      "order/b10": "",
      "order/B2": "",
      "order/ä": "",
      "order/z/x": "",
      "order/.DS_Store": "",
      "order/.env": "",
    });
    symlinkSync("z", join(root, "order/y"));
    const first = await fetchListing({ path: "order", limit: 3 });
    expect(first.entries.map(({ name, type }) => `${name} ${type}`)).toEqual([
      "y folder",
      "z folder",
      "ä file",
    ]);
    rmSync(join(root, "order/ä"));
    const second = await fetchListing({ path: "order", limit: 3, cursor: first.next });
    expect(second.entries.map(({ name }) => name)).toEqual(["B2", "b10"]);
    expect(second.next).toBeNull();
  });

  test("changes an entry's version when its content changes", async () => {
    writeFiles(root, { "versions/a": "1" });
    const [before] = (await fetchListing({ path: "versions" })).entries;
    writeFiles(root, { "versions/a": "22" });
    const [after] = (await fetchListing({ path: "versions" })).entries;
    expect([before.size, after.size, after.version === before.version]).toEqual([1, 2, false]);
  });
});

describe("/api/thumbnail", () => {
  test("responds 202, then 200, then from the cache, then 304", async () => {
    const pending = await server.get("/api/thumbnail", { path: "photo.jpg" });
    expect([pending.status, await pending.json()]).toEqual([202, { status: "pending" }]);
    const { data, headers } = await server.thumbnail("photo.jpg");
    await expectQuadrants(data);
    expect(await decodePixels(data)).toMatchObject({ width: 360, height: 240 });
    expect(headers.get("content-type")).toBe("image/webp");
    expect(headers.get("server-timing")).toMatch(/;dur=[\d.]+$/);
    const hit = await server.thumbnail("photo.jpg", { wait: 0 });
    expect([hit.headers.get("x-thumbnail-cache"), hit.headers.get("etag")]).toEqual([
      "memory",
      headers.get("etag"),
    ]);
    const revalidated = await server.thumbnail(
      "photo.jpg",
      {},
      { headers: { "if-none-match": headers.get("etag") } },
    );
    expect([revalidated.status, revalidated.data.length]).toEqual([304, 0]);
  });

  test("scales by dpr without upscaling, and /api/preview is screen-sized", async () => {
    expect(await decodePixels((await server.thumbnail("photo.jpg", { dpr: 2 })).data)).toMatchObject({
      width: 720,
      height: 480,
    });
    expect(await decodePixels((await server.thumbnail("small.png", { dpr: 2 })).data)).toMatchObject({
      width: 40,
      height: 30,
    });
    const preview = Buffer.from(
      await (await server.get("/api/preview", { path: "photo.jpg", wait: 30_000 })).arrayBuffer(),
    );
    expect(await decodePixels(preview)).toMatchObject({ width: 1920, height: 1280 });
    await expectQuadrants(preview);
  });

  test("renders text per theme, and shares a photo's cache entry between themes", async () => {
    const [light, dark] = await Promise.all(
      ["light", "dark"].map((theme) => server.thumbnail("notes.txt", { theme })),
    );
    expect(await measureDifference(light.data, dark.data)).toBeGreaterThan(100);
    await server.thumbnail("small.png");
    expect((await server.thumbnail("small.png", { theme: "dark" })).headers.get("x-thumbnail-cache")).toBe(
      "memory",
    );
  });

  test("accepts a name with special characters, which /api/raw encodes in Content-Disposition", async () => {
    expectColor((await decodePixels((await server.thumbnail(SPECIAL_NAME)).data)).at(0.5, 0.5), RED);
    const disposition = (await server.get("/api/raw", { path: SPECIAL_NAME, download: 1 })).headers.get(
      "content-disposition",
    );
    expect(
      decodeURIComponent(
        /^attachment; filename="[ -~]+"; filename\*=UTF-8''([\w%.!~-]+)$/.exec(disposition)[1],
      ),
    ).toBe(SPECIAL_NAME);
  });

  test.each([
    [{}, 400, "bad-request"],
    [{ path: "a\0b" }, 400, "bad-request"],
    [{ path: "photo.jpg", wait: 30_001 }, 400, "bad-request"],
    [{ path: "photo.jpg", wait: "soon" }, 400, "bad-request"],
    [{ path: "photo.jpg", theme: "sepia" }, 400, "bad-request"],
    [{ path: "photo.jpg", dpr: 5 }, 400, "bad-request"],
    [{ path: "../x" }, 403, "denied"],
    [{ path: "missing.jpg" }, 404, "not-found"],
    [{ path: "photo.jpg/x" }, 404, "not-found"],
    [{ path: "junk.bin" }, 415, "unsupported"],
  ])("responds to %j with %i", async (query, status, code) => {
    const response = await server.get("/api/thumbnail", query);
    const error = await response.json();
    expect([response.status, error.code]).toEqual([status, code]);
    expect(error.message).not.toContain(root);
  });
});

describe("a directory's collage", () => {
  const detectColors = async (path) => {
    const { data } = await server.thumbnail(path);
    const fractions = await Promise.all(
      [RED, GREEN, BLUE, YELLOW].map((color) => measureColorFraction(data, color)),
    );
    return ["red", "green", "blue", "yellow"].filter((_, index) => fractions[index] > 0.15);
  };

  test("has four tiles, and updates when a file or the policy changes", async () => {
    writeFiles(root, {
      "four/1.png": await createPng(RED),
      "four/2.png": await createPng(GREEN),
      "four/10.png": await createPng(BLUE),
      "four/below/4.png": await createPng(YELLOW),
    });
    await expectQuadrants((await server.thumbnail("four")).data);
    expect((await server.thumbnail("four")).headers.get("x-thumbnail-cache")).toBe("memory");
    writeFiles(root, { "four/1.png": await createPng(GREEN) });
    expect(await detectColors("four")).toEqual(["green", "blue", "yellow"]);
    writeFiles(root, { "proofsheet.json": '{"deny": ["below"]}' });
    expect(await detectColors("four")).toEqual(["green", "blue"]);
    rmSync(join(root, "proofsheet.json"));
  });

  test("skips corrupt and unsupported files, and limits its search depth", async () => {
    const truncatedPng = (await createPng(RED)).subarray(0, 60);
    const corruptFiles = Object.fromEntries(
      [1, 2, 3, 4, 5].map((number) => [`mixed/${number}.png`, truncatedPng]),
    );
    writeFiles(root, {
      ...corruptFiles,
      "mixed/6.bin": Buffer.alloc(9),
      "mixed/7.png": await createPng(BLUE),
      [`mixed/${"a/".repeat(17)}8.png`]: await createPng(RED),
    });
    expect(await detectColors("mixed")).toEqual(["blue"]);
  });

  test("fails with 415 for an empty directory", async () => {
    mkdirSync(join(root, "empty"));
    expect((await server.thumbnail("empty")).status).toBe(415);
  });
});

describe("/api/raw", () => {
  const fetchRaw = (path, headers) => server.get("/api/raw", { path }, { headers });

  test("returns the file's bytes", async () => {
    const response = await fetchRaw("photo.jpg");
    expect(response.headers.get("content-type")).toBe("image/jpeg");
    expect(Buffer.from(await response.arrayBuffer()).equals(readFileSync(join(root, "photo.jpg")))).toBe(
      true,
    );
  });

  test.each([
    ["bytes=2-4", 206, "234", "bytes 2-4/10"],
    ["bytes=7-", 206, "789", "bytes 7-9/10"],
    ["bytes=-2", 206, "89", "bytes 8-9/10"],
    ["bytes=-99", 206, "0123456789", "bytes 0-9/10"],
    ["bytes=8-99", 206, "89", "bytes 8-9/10"],
    ["bytes=0-1,4-5", 200, "0123456789", null],
    ["bytes=10-", 416, expect.stringContaining("outside"), "bytes */10"],
  ])("handles Range: %s", async (range, ...expected) => {
    const response = await fetchRaw("notes.txt", { range });
    expect([response.status, await response.text(), response.headers.get("content-range")]).toEqual(expected);
  });

  test("returns the entire file for a stale If-Range", async () => {
    expect((await fetchRaw("notes.txt", { range: "bytes=2-4", "if-range": '"old"' })).status).toBe(200);
  });

  test("serves HTML as text/plain, and SVG with a sandbox policy", async () => {
    expect((await fetchRaw("page.html")).headers.get("content-type")).toContain("text/plain");
    expect((await fetchRaw("picture.svg")).headers.get("content-security-policy")).toMatch(/^sandbox;/);
  });
});

test("/api/events reports changes, but never denied names", async () => {
  writeFiles(root, { "live/old.txt": "x" });
  const controller = new AbortController();
  const response = await server.get("/api/events", { path: "live" }, { signal: controller.signal });
  let receivedText = "";
  const streamEnded = (async () => {
    for await (const chunk of response.body) receivedText += Buffer.from(chunk);
  })();
  await expect.poll(() => receivedText).toContain("event: ready");
  writeFiles(root, { "live/.env": "x", "live/site.key": "x", "live/new.txt": "abc" });
  await expect.poll(() => receivedText).toContain('"name":"new.txt","type":"file","size":3');
  for (const name of [".env", "old.txt"]) rmSync(join(root, "live", name));
  await expect.poll(() => receivedText).toContain('"removed":["old.txt"]');
  expect(receivedText).not.toMatch(/\.env|site\.key/);
  writeFiles(root, { "proofsheet.json": '{"deny": ["new.txt"]}' });
  await streamEnded;
  expect(receivedText).toContain("event: reset");
});

test("the server responds to /healthz and /metrics, and rejects other methods and routes", async () => {
  await server.thumbnail("small.png");
  expect(await (await server.get("/healthz")).json()).toEqual({ status: "ok" });
  const metrics = await (await server.get("/metrics")).text();
  expect(metrics).toMatch(/^proofsheet_queue_jobs 0$/m);
  expect(metrics).toMatch(/^proofsheet_job_duration_seconds_count\{format="png"\} [1-9]/m);
  expect(metrics).toMatch(/^proofsheet_pictures_total\{cache="generated"\} [1-9]/m);
  expect((await server.get("/api/list", {}, { method: "POST" })).status).toBe(405);
  expect((await server.get("/assets/..%2Fcli.js")).status).toBe(404);
});
