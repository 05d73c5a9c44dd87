// Tests metadata through the CLI, the service, HTTP and Redis.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createService } from "../../dist/index.js";
import { runCli, startServer } from "../support/built.js";
import { createTempDirectory, getSamplePath, writeFiles } from "../support/files.js";
import { startRedis, startWorker } from "../support/redis.js";

const photoDirectory = createTempDirectory({ "a.jpg": readFileSync(getSamplePath("photo.jpg")) });
const tags = ["-Artist=Ana\x1b[2J\nsize 0\u202e", "-GPSLatitude=1.5", "-GPSLongitude=2.5"];
execFileSync("exiftool", [
  "-q",
  ...tags,
  "-GPSLatitudeRef=N",
  "-GPSLongitudeRef=E",
  join(photoDirectory, "a.jpg"),
]);
const photo = readFileSync(join(photoDirectory, "a.jpg"));
const location = { latitude: 1.5, longitude: 2.5 };

async function openService(root, options) {
  const service = await createService({ root, cacheDir: createTempDirectory(), ...options });
  onTestFinished(() => service.close());
  const fetchInfo = (query, headers) =>
    service.fetch(new Request(`http://localhost/api/info?${query}`, { headers }));
  return { service, get: fetchInfo };
}

test("info prints one escaped field per line, and continues after a failed file", async () => {
  const { status, stdout, stderr } = await runCli(["info", "missing.jpg", "a.jpg"], { cwd: photoDirectory });
  expect([status, stderr]).toEqual([1, expect.stringContaining("(not-found)")]);
  expect(stdout).toMatch(/^a\.jpg\n.*^ {2}width +640\n.*^ {2}author +Ana \[2J size 0\\u202e\n$/ms);
  const json = await runCli(["info", "a.jpg", "--json", "--location"], { cwd: photoDirectory });
  expect(JSON.parse(json.stdout)).toMatchObject([
    { path: "a.jpg", format: "jpeg", size: photo.length, location },
  ]);
});

test("/api/info never returns the location, and its ETag changes with the file", async () => {
  const root = createTempDirectory({ "a.jpg": photo });
  const { service, get } = await openService(root);
  expect((await service.inspect("a.jpg", { location: true })).location).toEqual(location);
  const response = await get("path=a.jpg");
  const metadata = await response.json();
  expect(metadata).toEqual(await service.inspect("a.jpg"));
  expect(metadata).not.toHaveProperty("location");
  expect((await get("path=a.jpg&location=1")).status).toBe(400);
  const conditionalHeaders = { "if-none-match": response.headers.get("etag") };
  expect((await get("path=a.jpg", conditionalHeaders)).status).toBe(304);
  writeFiles(root, { "a.jpg": readFileSync(getSamplePath("picture.bmp")) });
  expect(await (await get("path=a.jpg", conditionalHeaders)).json()).toMatchObject({ mime: "image/bmp" });
});

test("/api/info applies authorize and the policy before the cache", async () => {
  const root = createTempDirectory({ "a.jpg": photo });
  const { get } = await openService(root, { authorize: (request) => request.headers.has("x-member") });
  const memberHeaders = { "x-member": "1" };
  expect((await get("path=a.jpg", memberHeaders)).status).toBe(200);
  expect((await get("path=a.jpg")).status).toBe(403);
  writeFiles(root, { "proofsheet.json": JSON.stringify({ deny: ["a.jpg"] }) });
  expect((await get("path=a.jpg", memberHeaders)).status).toBe(403);
});

test("/api/info waits for capacity in a small queue, and reads each file once", async () => {
  const files = Object.fromEntries(Array.from({ length: 12 }, (_, index) => [`${index}.jpg`, photo]));
  const root = createTempDirectory({ ...files, "cut.jpg": photo.subarray(0, 20) });
  const { service, get } = await openService(root, { queue: { admitted: 2 }, logLevel: "silent" });
  for (const _ of [1, 2]) {
    const responses = await Promise.all(
      [...Object.keys(files), "cut.jpg"].map((path) => get(`path=${path}`)),
    );
    expect(responses.map(({ status }) => status)).toEqual([...Array(12).fill(200), 422]);
  }
  const metrics = await (await service.fetch(new Request("http://localhost/metrics"))).text();
  const counts = [...metrics.matchAll(/^proofsheet_job\w*_count\S* (\d+)/gm)].map(([, count]) =>
    Number(count),
  );
  expect(counts.reduce((sum, count) => sum + count)).toBe(12);
});

test("/api/info returns metadata from a Redis worker", async () => {
  const redis = await startRedis();
  const root = createTempDirectory({ "a.jpg": photo });
  const [server] = await Promise.all([
    startServer(root, { settings: { redis: redis.url } }),
    startWorker(redis, ["--root", root]),
  ]);
  const metadata = await (await server.get("/api/info", { path: "a.jpg" })).json();
  expect([metadata.width, metadata.location]).toEqual([640, undefined]);
});
