import { beforeAll, expect, test } from "vitest";
import { createHeif, encodeGrid, encodeItem } from "../heif/make-heif.js";
import { runCli, startServer } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import { createQuadrantImage, decodePixels, expectQuadrants } from "../support/images.js";
import { createNumberedFiles } from "../support/stubs.js";
import {
  countLiveObjectUrls,
  locateThumbnail,
  openPage,
  readDisplayedImage,
  waitForUnexpectedRequests,
} from "./browser.js";
import { respondJson, startProxy } from "./proxy.js";

const CARD_COUNT = 8;
const HIGH_DPI_OPTIONS = { viewport: { width: 1440, height: 900 }, deviceScaleFactor: 2 };
let photo;
let root;

beforeAll(async () => {
  const [main, preview] = await Promise.all([
    encodeGrid(createQuadrantImage(768, 512)),
    encodeItem(createQuadrantImage(192, 128)),
  ]);
  photo = createHeif(main, { thmb: [preview] });
  root = createTempDirectory(createNumberedFiles(CARD_COUNT, photo, "heic"));
});

const countThumbnails = (page, state) => page.locator(`proofsheet-thumbnail[state=${state}]`).count();

test("the page loads every draft before any final image, and a reload sends one request per card", async () => {
  const blockedResponses = [];
  let isBlocking = true;
  let openDraftCount = 0;
  const proxy = await startProxy(await startServer(root), ({ draft }, response) => {
    if (draft || !isBlocking) return false;
    openDraftCount += proxy.calls.filter((call) => call.draft && call.open).length;
    return blockedResponses.push(response);
  });
  const page = await openPage(`${proxy.url}/`, HIGH_DPI_OPTIONS);
  await expect.poll(() => countThumbnails(page, "draft")).toBe(CARD_COUNT);
  await waitForUnexpectedRequests(page);
  // The other two request slots stay free for cards that scroll into view.
  expect([blockedResponses.length, openDraftCount]).toEqual([2, 0]);
  const size = { width: 504, height: 336 };
  const draft = await readDisplayedImage(locateThumbnail(page, "0.heic"));
  await expectQuadrants(draft);
  expect(await decodePixels(draft)).toMatchObject(size);

  isBlocking = false;
  for (const response of blockedResponses) respondJson(response, 202, { status: "pending" });
  await expect.poll(() => countThumbnails(page, "ready")).toBe(CARD_COUNT);
  const final = await readDisplayedImage(locateThumbnail(page, "0.heic"));
  expect(await decodePixels(final)).toMatchObject(size);
  expect(final.equals(draft)).toBe(false);
  expect(await countLiveObjectUrls(page)).toBe(CARD_COUNT);
  expect(proxy.maxOpenCount).toBeLessThanOrEqual(4);

  proxy.calls.length = 0;
  await page.reload();
  await expect.poll(() => countThumbnails(page, "ready")).toBe(CARD_COUNT);
  expect(proxy.calls).toHaveLength(CARD_COUNT);
});

test("a card discards its draft when the final image fails", async () => {
  const proxy = await startProxy(
    await startServer(createTempDirectory({ "a.heic": photo })),
    ({ draft }, response) => !draft && respondJson(response, 422, { code: "corrupt", message: "Damaged." }),
  );
  const page = await openPage(`${proxy.url}/`);
  await locateThumbnail(page, "a.heic", "failed").waitFor();
  expect(proxy.responses.map(({ status }) => status)).toContain(203);
  expect(await countLiveObjectUrls(page)).toBe(0);
});

test("a card keeps its draft and retries when the request for the final image is interrupted", async () => {
  let shouldDisconnect = true;
  const proxy = await startProxy(
    await startServer(createTempDirectory({ "a.heic": photo })),
    ({ draft }, response) => !draft && shouldDisconnect && response.destroy(),
  );
  const page = await openPage(`${proxy.url}/`);
  await expect.poll(() => proxy.calls.filter(({ draft }) => !draft).length).toBeGreaterThan(1);
  const draft = await readDisplayedImage(locateThumbnail(page, "a.heic", "draft"));
  shouldDisconnect = false;
  expect((await readDisplayedImage(locateThumbnail(page, "a.heic", "ready"))).equals(draft)).toBe(false);
});

test("load() resolves with the final image, and passes the draft only to onDraft", async () => {
  const { ThumbnailLoader } = await import("../../dist/client.js");
  const loader = new ThumbnailLoader({ baseUrl: (await startServer(root)).url });
  const drafts = [];
  const request = { path: "0.heic", session: "one" };
  const onDraft = ({ blob }) => drafts.push([blob.type, loader.recall(request)]);
  const results = [await loader.load(request, { onDraft }), await loader.load({ path: "1.heic" })];
  expect(drafts).toEqual([["image/jpeg", undefined]]);
  expect(results.map(({ blob }) => blob.type)).toEqual(["image/webp", "image/webp"]);
});

test("an element requests the dpr step for its size, and a larger step when it grows", async () => {
  const proxy = await startProxy(await startServer(root));
  const page = await openPage(`${proxy.url}/empty`, HIGH_DPI_OPTIONS);
  const element = await page.evaluateHandle(() =>
    document.body.appendChild(
      Object.assign(document.createElement("proofsheet-thumbnail"), { path: "0.heic" }),
    ),
  );
  const getImageWidth = async () =>
    (await decodePixels(await readDisplayedImage(locateThumbnail(page, "0.heic", "ready")))).width;
  expect(await getImageWidth()).toBe(360);
  for (const [width, expectedWidth] of [
    [200, 504],
    [300, 720],
    [100, 720],
  ]) {
    await element.evaluate(({ style }, width) => style.setProperty("width", `${width}px`), width);
    await expect.poll(getImageWidth).toBe(expectedWidth);
  }
  // A draft was requested only while the element had no image.
  expect(proxy.calls.filter(({ draft }) => draft).map(({ dpr }) => dpr)).not.toContain("1.4");
});

test("the page gets only cache hits after warm, at any pixel ratio and in either theme", async () => {
  const directory = createTempDirectory({
    "a.heic": photo,
    "notes.txt": "Some notes\n",
    "album/b.heic": photo,
  });
  const cacheDir = createTempDirectory();
  await runCli(["warm", directory, "--cache-dir", cacheDir]);
  const server = await startServer(directory, { cacheDir });
  for (const options of [
    HIGH_DPI_OPTIONS,
    { ...HIGH_DPI_OPTIONS, colorScheme: "dark" },
    { colorScheme: "dark" },
  ]) {
    const cacheHeaders = [];
    const recordCacheHeader = (response) =>
      response.url().includes("/api/thumbnail") && cacheHeaders.push(response.headers()["x-thumbnail-cache"]);
    const page = await openPage(`${server.url}/`, {
      ...options,
      before: (page) => page.on("response", recordCacheHeader),
    });
    await expect.poll(() => countThumbnails(page, "ready")).toBe(3);
    expect(cacheHeaders.filter((cacheHeader) => ["disk", "memory"].includes(cacheHeader))).toEqual(
      cacheHeaders,
    );
    expect(cacheHeaders.length).toBeGreaterThanOrEqual(3);
  }
});
