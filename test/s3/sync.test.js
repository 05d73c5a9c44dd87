import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import sharp from "sharp";
import { expect, test } from "vitest";
import { signUrl, sync } from "../../dist/index.js";
import { runCli } from "../support/built.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";
import { BLUE, expectColor, measureContrast, RED } from "../support/images.js";
import { startRedis, startWorker } from "../support/redis.js";
import { sumResponseBytes } from "../support/s3.js";
import {
  computeSha256,
  createNumberedNames,
  createPhoto,
  createPhotos,
  createSyncedTrees,
  getOutcomes,
  getRenditionInodes,
  listNames,
  takeTreeSnapshot,
} from "../sync/trees.js";
import { createSolidPng, getCenterColor, simulateLargeTree, useS3 } from "./support.js";

const fixture = useS3();

/** Creates a bucket with `files` under a prefix, and the path of a derived directory. */
async function createBucketTrees(files, derived = join(createTempDirectory(), "derived")) {
  const bucket = await fixture.s3.makeBucket(
    Object.fromEntries(Object.entries(files).map(([key, content]) => [`in/${key}`, content])),
  );
  const [url, cacheDir] = [`${bucket.url}/in`, createTempDirectory()];
  const read = (path) => readFileSync(join(derived, path));
  return {
    ...{ url, derived, read },
    put: (key, content) => bucket.put(`in/${key}`, content),
    remove: (key) => bucket.remove(`in/${key}`),
    sync: (options) => sync(url, derived, { cacheDir, concurrency: 1, ...options }),
    manifest: (path) => JSON.parse(read(`${path}/manifest.json`)),
  };
}

async function createSyncedBucketTrees(files) {
  const trees = await createBucketTrees(files);
  expect(await trees.sync()).toMatchObject({ failed: 0 });
  fixture.proxy.take();
  return trees;
}

const rewriteListings = (rewrite) => (request) => request.isListing && { rewrite };
const isRead = ({ method, isListing }) => method === "GET" && !isListing;

test("sync sends only list requests when nothing changed, even with non-media files", async () => {
  const trees = await createSyncedBucketTrees({
    ...(await createPhotos("a.jpg", "trip/b.jpg")),
    "trip/b.xmp": "<x/>",
  });
  expect(trees.manifest("a.jpg")).toMatchObject({
    version: 1,
    source: { size: 4096, etag: expect.any(String), sha256: computeSha256(await createPhoto(1)) },
  });
  expect(await trees.sync()).toMatchObject({ unchanged: 2, skipped: 1, built: 0 });
  expect(fixture.proxy.take().map(({ isListing }) => isListing)).toEqual([true]);

  fixture.proxy.fault = simulateLargeTree;
  expect(await trees.sync()).toMatchObject({ unchanged: 2, skipped: 1 });
  expect(fixture.proxy.take().map(({ isListing }) => isListing)).toEqual([true, true, true]);

  await trees.put("trip/b.xmp", await createPhoto(3));
  expect(getOutcomes(await trees.sync())).toEqual({ "trip/b.xmp": "built" });
});

test("sync identifies an object version by its ETag, and a dry run predicts each outcome", async () => {
  fixture.proxy.fault = rewriteListings((xml) =>
    xml.replace(/(?<=<LastModified>)[^<]+/g, "2020-01-01T00:00:00Z"),
  );
  const trees = await createSyncedBucketTrees(await createPhotos("changed.jpg", "moved.jpg", "copied.jpg"));
  const [moved, copied] = [getRenditionInodes(trees, "moved.jpg"), getRenditionInodes(trees, "copied.jpg")];
  const old = trees.read("changed.jpg/full.webp");
  await trees.put("changed.jpg", await createPhoto(9));
  await trees.put("x/moved.jpg", await createPhoto(2));
  await trees.remove("moved.jpg");
  await trees.put("copy.jpg", await createPhoto(3));
  await trees.put("new.jpg", await createPhoto(10));
  await trees.put("twin.jpg", await createPhoto(10));
  const expected = {
    ...{ "changed.jpg": "built", "new.jpg": "built" },
    ...{ "x/moved.jpg": "reused", "copy.jpg": "reused", "twin.jpg": "reused" },
  };
  const before = takeTreeSnapshot(trees.derived);
  expect(getOutcomes(await trees.sync({ dryRun: true }))).toEqual(expected);
  expect(takeTreeSnapshot(trees.derived)).toEqual(before);

  expect(getOutcomes(await trees.sync())).toEqual(expected);
  expect(trees.read("changed.jpg/full.webp")).not.toEqual(old);
  expect([getRenditionInodes(trees, "x/moved.jpg"), getRenditionInodes(trees, "copy.jpg")]).toEqual([
    moved,
    copied,
  ]);
  expect(listNames(trees.derived)).not.toContain("moved.jpg");
});

test("sync reuses a tree built from a local directory without encoding, even after a move", async () => {
  const local = await createSyncedTrees(await createPhotos("a.jpg", "trip/b.jpg"));
  const inodes = [getRenditionInodes(local, "a.jpg"), getRenditionInodes(local, "trip/b.jpg")];
  const trees = await createBucketTrees(await createPhotos("a.jpg", "trip/c.jpg"), local.derived);
  expect(await trees.sync()).toMatchObject({ reused: 2, built: 0, removed: 0, failed: 0 });
  expect([getRenditionInodes(trees, "a.jpg"), getRenditionInodes(trees, "trip/c.jpg")]).toEqual(inodes);
  fixture.proxy.take();
  expect(await trees.sync()).toMatchObject({ unchanged: 2 });
  expect(fixture.proxy.take()).toHaveLength(1);
  expect(await local.sync()).toMatchObject({ built: 0, failed: 0 });
});

test("sync downloads originals too large for memory once, and does not download a moved one", async () => {
  const clip = readFileSync(getSamplePath("clip.mp4"));
  const padding = Buffer.alloc(36 * 2 ** 20 - clip.length);
  padding.writeUInt32BE(padding.length);
  padding.write("free", 4);
  const video = Buffer.concat([clip, padding]);
  const image = Buffer.concat([await createPhoto(1)], video.length);
  const trees = await createBucketTrees({ "a.mp4": video, "b.jpg": image });
  expect(await trees.sync()).toMatchObject({ built: 2, failed: 0 });
  expect(sumResponseBytes(fixture.proxy.take()) / video.length).toBeCloseTo(2, 1);
  expect(trees.manifest("a.mp4")).toMatchObject({ kind: "video", source: { sha256: computeSha256(video) } });
  expect(trees.read("a.mp4/720.mp4").toString("latin1", 4, 8)).toBe("ftyp");
  expect(await measureContrast(trees.read("a.mp4/poster.webp"))).toBeGreaterThan(5);

  await trees.put("c.mp4", video);
  await trees.remove("a.mp4");
  expect(getOutcomes(await trees.sync())).toEqual({ "c.mp4": "reused" });
  expect(sumResponseBytes(fixture.proxy.take())).toBeLessThan(2 ** 20);
});

test("sync publishes no mixed rendition of an object that is replaced during a read", async () => {
  const createTiff = ([r, g, b]) =>
    sharp({ create: { width: 900, height: 600, channels: 3, background: { r, g, b } } })
      .tiff({ compression: "none" })
      .toBuffer()
      .then((tiff) => Buffer.concat([tiff, randomBytes(8)]));
  const [first, second] = [await createTiff(RED), await createTiff(BLUE)];
  const trees = await createBucketTrees({ "a.tif": first });
  fixture.proxy.fault = async (request) => {
    if (isRead(request) && request.headers.range.match(/\d+/g).reduce((a, b) => b - a) > 2 ** 19) {
      fixture.proxy.fault = undefined;
      await trees.put("a.tif", second);
    }
  };
  expect((await trees.sync()).files).toMatchObject([{ outcome: "failed", code: "busy" }]);
  expect(listNames(trees.derived)).toEqual([]);
  expect(await trees.sync()).toMatchObject({ built: 1 });
  expect(trees.manifest("a.tif").source.sha256).toBe(computeSha256(second));
  expectColor(await getCenterColor({ data: trees.read("a.tif/full.webp") }), BLUE);
});

test("sync removes nothing after a failed or truncated listing, even with force", async () => {
  const trees = await createSyncedBucketTrees(await createPhotos("a.jpg", "b.jpg", "trip/c.jpg"));
  const before = takeTreeSnapshot(trees.derived);
  const dropFirst = (xml) => xml.replace(/<Contents>.*?<\/Contents>/s, "");
  fixture.proxy.fault = rewriteListings((xml) => dropFirst(xml).replace(/<KeyCount>\d+/, "<KeyCount>2"));
  expect(await trees.sync({ force: true })).toMatchObject({ unchanged: 2, removed: 0 });

  await trees.remove("b.jpg");
  const createTripFault = (fault) => (request) =>
    simulateLargeTree(request) || (request.query.prefix === "in/trip/" && fault);
  for (const [fault, code] of [
    [rewriteListings(dropFirst), "busy"],
    [createTripFault({ status: 503, code: "SlowDown" }), "busy"],
    [createTripFault({ status: 403, code: "AccessDenied" }), "storage-refused"],
  ]) {
    fixture.proxy.fault = fault;
    await expect(trees.sync({ force: true })).rejects.toMatchObject({ code });
  }
  expect(takeTreeSnapshot(trees.derived)).toEqual(before);
  fixture.proxy.fault = simulateLargeTree;
  expect(getOutcomes(await trees.sync())).toEqual({ "b.jpg": "removed" });
});

test("sync rejects an empty or missing bucket, a mass removal and swapped trees", async () => {
  const trees = await createSyncedBucketTrees(await createPhotos("a.jpg", "b.jpg"));
  const before = takeTreeSnapshot(trees.derived);
  const empty = await createBucketTrees({ "": "" });
  await expect(empty.sync()).rejects.toThrow(/is empty. Are the bucket and the prefix correct/);
  expect(existsSync(empty.derived)).toBe(false);
  await expect(sync(empty.url, trees.derived)).rejects.toThrow(/Refused to remove the renditions of 2/);
  await expect(sync("s3://no-such-bucket", trees.derived, { force: true })).rejects.toThrow(/does not exist/);
  await expect(sync(trees.derived, trees.url)).rejects.toThrow(/Expected a local path for derived/);
  const published = await createBucketTrees({
    "a.jpg/manifest.json": trees.read("a.jpg/manifest.json"),
    "a.jpg/full.webp": trees.read("a.jpg/full.webp"),
  });
  await expect(published.sync({ force: true })).rejects.toThrow(/swapped/);
  expect(takeTreeSnapshot(trees.derived)).toEqual(before);
});

test("sync applies policy files, hidden names and policy removals", async () => {
  const album = createNumberedNames(6, "album/");
  const files = await createPhotos(
    ...album,
    "a.jpg",
    "trip/b.jpg",
    "trip/secret.jpg",
    ".drafts/c.jpg",
    "Library/d.jpg",
  );
  const trees = await createSyncedBucketTrees({
    ...files,
    ".bashrc": "",
    "trip/proofsheet.json": '{"deny":["secret.jpg"]}',
  });
  expect(listNames(trees.derived)).toEqual(["a.jpg", "album", "trip"]);
  expect(listNames(join(trees.derived, "trip"))).toEqual(["b.jpg"]);

  fixture.proxy.fault = simulateLargeTree;
  await trees.remove("trip/proofsheet.json");
  for (const key of album) await trees.remove(key);
  const { summary } = await trees.sync().catch((error) => error);
  expect(getOutcomes(summary)).toMatchObject({ "trip/secret.jpg": "failed" });
  expect(listNames(join(trees.derived, "album"))).toHaveLength(6);

  for (const key of album) await trees.put(`private/${key}`, files[key]);
  await trees.put("proofsheet.json", '{"deny":["private","a.jpg"]}');
  await trees.put("trip/proofsheet.json", "{");
  const lastSummary = await trees.sync();
  expect([lastSummary.removed, getOutcomes(lastSummary).trip]).toEqual([7, "failed"]);
  expect(listNames(trees.derived)).toEqual(["trip"]);
});

test("sync builds or reports unusual keys, and writes nothing outside the derived tree", async () => {
  const ordinaryKeys = [
    "a+b c%20.jpg",
    "é/100%.jpg",
    "a..b.jpg",
    "back\\slash.jpg",
    "no-extension",
    "marked/a.jpg",
  ];
  const trees = await createBucketTrees({
    ...(await createPhotos(...ordinaryKeys)),
    "marked/": "",
    "bare/": "",
  });
  // MinIO rejects these keys, but Amazon S3 accepts them.
  const longKey = `${"n".repeat(300)}.jpg`;
  const keys = [
    "../up.jpg",
    "x//y.jpg",
    "x/./y.jpg",
    "..%5C..%5Cup.jpg/",
    "marked",
    "a..b.jpg/z.jpg",
    longKey,
  ];
  const createListingEntry = (key) =>
    `<Contents><Key>in/${key}</Key><Size>${key === longKey ? 4096 : 9}</Size><ETag>"${key.length}"</ETag></Contents>`;
  const jpeg = await createPhoto(20);
  fixture.proxy.fault = ({ isListing, key }) => {
    if (isListing)
      return {
        rewrite: (xml) => xml.replace("<Contents>", (tag) => keys.map(createListingEntry).join("") + tag),
      };
    return (
      key === `in/${longKey}` && { respondWith: { body: jpeg, headers: { etag: `"${longKey.length}"` } } }
    );
  };
  const summary = await trees.sync();
  expect(getOutcomes(summary)).toEqual({
    ...Object.fromEntries(ordinaryKeys.map((key) => [key, "built"])),
    ...{ "../": "failed", "x//": "failed", "x/./": "failed", "a..b.jpg/": "failed", [longKey]: "failed" },
    ...{ marked: "skipped", "..\\..\\up.jpg": "skipped" },
  });
  expect(summary.files.find(({ path }) => path === longKey).reason).toMatch(/too long/);
  expect(listNames(trees.derived).sort()).toEqual(ordinaryKeys.map((key) => key.split("/")[0]).sort());
  expect(readdirSync(join(trees.derived, ".."))).toEqual(["derived"]);
  expect(await trees.sync()).toMatchObject({ unchanged: ordinaryKeys.length, removed: 0 });
});

test("sync keeps the renditions of an archived object, and fails only when it must read it", async () => {
  const trees = await createSyncedBucketTrees(await createPhotos("a.jpg"));
  const before = takeTreeSnapshot(trees.derived);
  fixture.proxy.fault = (request) => isRead(request) && { status: 403, code: "InvalidObjectState" };
  expect(await trees.sync()).toMatchObject({ unchanged: 1, failed: 0 });
  await trees.put("a.jpg", Buffer.concat([await createPhoto(2)], 2 ** 17));
  expect((await trees.sync({ force: true })).files).toMatchObject([
    { outcome: "failed", code: "archived", reason: expect.stringMatching(/Restore/) },
  ]);
  expect(takeTreeSnapshot(trees.derived)).toEqual(before);
});

test("sync in watch mode detects changes in the bucket", async () => {
  const trees = await createBucketTrees(await createPhotos("a.jpg", "b.jpg"));
  const controller = new AbortController();
  const fileEvents = [];
  const onFile = ({ path, outcome }) => fileEvents.push(`${outcome} ${path}`);
  const watchPromise = trees
    .sync({ watch: true, settleMs: 50, signal: controller.signal, onFile })
    .catch(() => {});
  try {
    await expect.poll(() => fileEvents).toContain("built b.jpg");
    await trees.put("c.jpg", await createPhoto(3));
    await trees.remove("a.jpg");
    await expect.poll(() => fileEvents).toEqual(expect.arrayContaining(["built c.jpg", "removed a.jpg"]));
  } finally {
    controller.abort();
    await watchPromise;
  }
});

test("sync --redis builds from the bucket on a worker", async () => {
  const trees = await createBucketTrees({ "a.png": await createSolidPng(RED) });
  const redis = await startRedis();
  const worker = await startWorker(redis, ["--originals", trees.url, "--derived", trees.derived]);
  const { status, stdout } = await runCli(["sync", trees.url, trees.derived, "--redis", redis.url, "--json"]);
  expect([status, JSON.parse(stdout).built]).toEqual([0, 1]);
  expect(trees.manifest("a.png").source.etag).toMatch(/^\w{32}$/);
  expectColor(await getCenterColor({ data: trees.read("a.png/full.webp") }), RED);
  worker.child.kill();
  await worker.done;
});

test("a signed URL returns the thumbnail of only its own object", async () => {
  const { url } = await createBucketTrees({
    "a+b.png": await createSolidPng(RED),
    "c.png": await createSolidPng(BLUE),
  });
  const secret = "0123456789abcdef".repeat(4);
  const service = await fixture.serve(url, { secret, token: "made-up-token-for-this-test" });
  const signed = signUrl("http://localhost/api/thumbnail?path=a%2Bb.png", { secret });
  const response = await service.fetch(new Request(signed));
  expectColor(await getCenterColor({ data: Buffer.from(await response.arrayBuffer()) }), RED);
  expect((await service.fetch(new Request(signed.replace("a%2Bb", "c")))).status).toBe(403);
});

test("sync reports that the address is an object, even with force, and removes nothing", async () => {
  const trees = await createSyncedBucketTrees(await createPhotos("a.jpg"));
  const before = takeTreeSnapshot(trees.derived);
  for (const derived of [join(createTempDirectory(), "derived"), trees.derived])
    for (const force of [false, true])
      await expect(sync(`${trees.url}/a.jpg`, derived, { force })).rejects.toThrow(
        /is an object, not a prefix/,
      );
  expect(takeTreeSnapshot(trees.derived)).toEqual(before);
});

test("sync reports a prefix that has no objects, and does not advise force", async () => {
  const trees = await createBucketTrees(await createPhotos("a.jpg"));
  const { message } = await sync(`${trees.url}/typo`, trees.derived).catch((error) => error);
  expect(message).toMatch(/No object has the prefix "s3:.*\/in\/typo\/"/);
  expect(message).not.toContain("--force");
});

test("sync accepts a URL object whose prefix has a percent sign", async () => {
  const trees = await createBucketTrees(await createPhotos("50% off/a.jpg"));
  expect(await sync(new URL(`${trees.url}/50% off`), trees.derived)).toMatchObject({ built: 1 });
});
