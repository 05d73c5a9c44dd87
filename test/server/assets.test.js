// Tests which callers may let a web page load assets. The other user's photo is red.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { signUrl, thumbnail } from "../../dist/index.js";
import { runCli, startServer } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import { createSolidImage, measureColorFraction, RED } from "../support/images.js";
import { createTestService } from "../support/mounted.js";

const SECRET = "signing secret";
const PAGE = `<!doctype html><body style="margin:0">text<img src="../user-a/photo.png" width="1000" height="700">`;
const FRAME_PAGE = `<!doctype html><body style="margin:0">text<iframe src="/user-a/red.html" width="1000" height="700"></iframe>`;
const PATHS = ["user-b/page.html", "user-b/frame.html", "user-b"];
let root;

beforeAll(async () => {
  root = createTempDirectory({
    "user-a/photo.png": await createSolidImage(RED).png().toBuffer(),
    "user-a/red.html": `<body style="background:rgb(${RED})">`,
    "user-b/page.html": PAGE,
    "user-b/frame.html": FRAME_PAGE,
    "user-c/avatar.jpg": PAGE,
    "user-c/report.pdf": FRAME_PAGE,
    "user-c/upload": PAGE,
  });
});

async function hasRedPixels(result) {
  const awaited = await result;
  if (awaited instanceof Response) expect(awaited.status).toBe(200);
  const data = awaited instanceof Response ? Buffer.from(await awaited.arrayBuffer()) : awaited.data;
  return (await measureColorFraction(data, RED)) > 0.01;
}

const createUrl = (origin, path) => `${origin}/api/thumbnail?${new URLSearchParams({ path, wait: 30_000 })}`;
const createSignedUrl = (origin, path) => signUrl(createUrl(origin, path), { secret: SECRET });
const fetchUnsigned = (service, path, headers) =>
  service.fetch(new Request(createUrl("http://localhost", path), { headers }));
const fetchSigned = (service, path) => service.fetch(new Request(createSignedUrl("http://localhost", path)));

describe("serve", () => {
  test("loads assets for the token holder but not for a signed URL, whichever fills the cache first", async () => {
    const server = await startServer(root, { env: { PROOFSHEET_SECRET: SECRET, PROOFSHEET_TOKEN: "token" } });
    for (const path of PATHS) {
      expect(await hasRedPixels(server.thumbnail(path, { token: "token" })), path).toBe(true);
      expect(await hasRedPixels(fetch(createSignedUrl(server.url, path))), path).toBe(false);
      expect(await hasRedPixels(server.thumbnail(path, { token: "token" })), path).toBe(true);
    }
    await server.stop();
  });

  test("loads assets for its owner only into files with a web page's extension", async () => {
    const server = await startServer(root);
    expect(await hasRedPixels(server.thumbnail("user-b/page.html"))).toBe(true);
    for (const path of ["user-c/avatar.jpg", "user-c/report.pdf", "user-c/upload", "user-c"])
      expect(await hasRedPixels(server.thumbnail(path)), path).toBe(false);
    await server.stop();
  });
});

test("serve --assets loads assets for a signed URL", async () => {
  const server = await startServer(root, { args: ["--assets"], env: { PROOFSHEET_SECRET: SECRET } });
  expect(await hasRedPixels(fetch(createSignedUrl(server.url, "user-b/page.html")))).toBe(true);
  await server.stop();
});

test.each([
  [[], false],
  [["--assets"], true],
])("thumb with the flags %j loads assets: %s", async (flags, expected) => {
  const outputPath = join(createTempDirectory(), "page.webp");
  await runCli(["thumb", "user-b/page.html", "--root", root, "-o", outputPath, ...flags]);
  expect(await hasRedPixels({ data: readFileSync(outputPath) })).toBe(expected);
});

describe("createService", () => {
  test("loads no assets without authorize or a token", async () => {
    const service = await createTestService(root);
    for (const path of PATHS) {
      expect(await hasRedPixels(fetchUnsigned(service, path)), path).toBe(false);
      expect(await hasRedPixels(service.thumbnail(path)), path).toBe(false);
    }
  });

  test("loads the assets that authorize allows, and none for service.thumbnail()", async () => {
    const authorize = (request, path) =>
      path.startsWith("user-b") || request.headers.get("cookie") === "user=a";
    const service = await createTestService(root, { authorize });
    for (const path of PATHS) {
      expect(await hasRedPixels(fetchUnsigned(service, path, { cookie: "user=a" })), path).toBe(true);
      expect(await hasRedPixels(fetchUnsigned(service, path)), path).toBe(false);
      expect(await hasRedPixels(service.thumbnail(path)), path).toBe(false);
    }
  });

  test("with assets: true loads assets for signed URLs and service.thumbnail()", async () => {
    const service = await createTestService(root, { assets: true, secret: SECRET });
    expect(await hasRedPixels(fetchSigned(service, "user-b/page.html"))).toBe(true);
    expect(await hasRedPixels(service.thumbnail("user-b/page.html"))).toBe(true);
    expect(await hasRedPixels(service.thumbnail("user-c/avatar.jpg"))).toBe(false);
  });

  test("with assets: true still loads no asset that authorize denies", async () => {
    const authorize = (_request, path) => path.startsWith("user-b");
    const service = await createTestService(root, { assets: true, secret: SECRET, authorize });
    expect(await hasRedPixels(fetchUnsigned(service, "user-b/page.html"))).toBe(false);
    expect(await hasRedPixels(fetchSigned(service, "user-b/page.html"))).toBe(false);
  });

  test("with assets: false loads none for the token holder", async () => {
    const service = await createTestService(root, { assets: false, token: "token" });
    const response = fetchUnsigned(service, "user-b/page.html", { authorization: "Bearer token" });
    expect(await hasRedPixels(response)).toBe(false);
  });

  test("shares a photo's cache entry between callers with and without assets", async () => {
    const service = await createTestService(root, { authorize: () => true });
    await fetchUnsigned(service, "user-a/photo.png");
    expect((await service.thumbnail("user-a/photo.png")).cache).toBe("memory");
  });
});

test("thumbnail() with assets: true loads assets only into files with a web page's extension", async () => {
  expect(await hasRedPixels(thumbnail("user-b/page.html", { root, assets: true }))).toBe(true);
  expect(await hasRedPixels(thumbnail("user-c/avatar.jpg", { root, assets: true }))).toBe(false);
});
