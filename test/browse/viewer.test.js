import { execFileSync } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { startServer } from "../support/built.js";
import { createTempDirectory, getCasePath, writeFiles } from "../support/files.js";
import { createQuadrantImage, decodePixels, expectQuadrants, measureContrast } from "../support/images.js";
import { openPage, readDisplayedImage } from "./browser.js";
import { getFocusedName, locateCard, openBrowsePage, UNSUPPORTED_BYTES } from "./page.js";

let root;
let server;
let photo;

beforeAll(async () => {
  photo = await createQuadrantImage(2400, 1600).jpeg().toBuffer();
  root = createTempDirectory({
    "album/x.txt": "x",
    "a.jpg": photo,
    "b.heic": readFileSync(getCasePath("rotated-in-container-and-exif.heic")),
    "c.rtf": "{\\rtf1\\ansi\\fs96 A letter\\par with two lines\\par}",
    "d.bin": UNSUPPORTED_BYTES,
    "media/notes.txt": "text",
  });
  const clipArgs = ["-loop", "1", "-t", "2", "-i", join(root, "a.jpg"), "-s", "320x240", "-r", "5"];
  const argsByFileName = {
    "clip.webm": [...clipArgs, "-c:v", "libvpx"],
    "no extension": [...clipArgs, "-c:v", "libvpx", "-f", "webm"],
    "old.avi": [...clipArgs, "-c:v", "mpeg4"],
    "voice.webm": ["-f", "lavfi", "-i", "sine=d=2", "-c:a", "libopus"],
    "tone.wav": ["-f", "lavfi", "-i", "sine=d=2"],
  };
  for (const [name, args] of Object.entries(argsByFileName)) {
    execFileSync("ffmpeg", ["-v", "error", ...args, join(root, "media", name)]);
  }
  server = await startServer(root);
});

const locatePreview = (page, path) => page.locator(`dialog [preview][path="${path}"]`);
const getViewerTitle = (page) => page.locator("dialog header h2").textContent();
const openFile = (view) => openPage(`${server.url}/?${new URLSearchParams({ path: "media", view })}`);

test("a click opens a screen-sized preview, and Next and Previous navigate between files", async () => {
  const page = await openPage(server.url);
  await locateCard(page, "a.jpg").click();
  const image = await readDisplayedImage(locatePreview(page, "a.jpg"));
  expect(await decodePixels(image)).toMatchObject({ width: 1920, height: 1280 });
  await expectQuadrants(image);
  expect(await page.getByRole("button", { name: "Previous" }).isDisabled()).toBe(true);

  await page.getByRole("button", { name: "Next" }).click();
  expect(await measureContrast(await readDisplayedImage(locatePreview(page, "b.heic")))).toBeGreaterThan(10);
  await page.keyboard.press("ArrowRight");
  const letter = await readDisplayedImage(locatePreview(page, "c.rtf"));
  expect((await decodePixels(letter)).height).toBeGreaterThan(1000);
  expect(await measureContrast(letter)).toBeGreaterThan(3);
  await page.keyboard.press("ArrowRight");
  await page
    .getByRole("alert")
    .getByText((await server.thumbnail("d.bin")).error.message)
    .waitFor();
  await page.keyboard.press("ArrowLeft");
  expect(await getViewerTitle(page)).toBe("c.rtf");

  await page.keyboard.press("Escape");
  await expect.poll(() => getFocusedName(page)).toBe("c.rtf");
  expect(page.url()).toBe(`${server.url}/`);
});

test("Space, Forward and Back open and close the viewer", async () => {
  const page = await openPage(server.url);
  const dialog = page.getByRole("dialog", { name: "Preview of a.jpg" });
  await locateCard(page, "a.jpg").focus();
  await page.keyboard.press("Space");
  await dialog.waitFor();
  await page.keyboard.press("Space");
  await dialog.waitFor({ state: "detached" });
  expect(await getFocusedName(page)).toBe("a.jpg");
  await page.goForward();
  await dialog.waitFor();
  await page.goBack();
  await dialog.waitFor({ state: "detached" });
});

test("a link opens the viewer, Download saves the original, and Close returns to the directory", async () => {
  const page = await openPage(`${server.url}/?view=a.jpg`);
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("link", { name: "Download" }).click(),
  ]);
  expect(download.suggestedFilename()).toBe("a.jpg");
  expect(readFileSync(await download.path()).equals(photo)).toBe(true);
  await page.getByRole("button", { name: "Close" }).click();
  await expect.poll(() => getFocusedName(page)).toBe("a.jpg");
});

test("a swipe goes to the next file", async () => {
  const page = await openPage(`${server.url}/?view=a.jpg`, {
    hasTouch: true,
    viewport: { width: 390, height: 800 },
  });
  await locatePreview(page, "a.jpg").waitFor();
  const cdpSession = await page.context().newCDPSession(page);
  for (const [type, x] of [["touchStart", 300], ["touchMove", 200], ["touchMove", 100], ["touchEnd"]]) {
    await cdpSession.send("Input.dispatchTouchEvent", { type, touchPoints: x ? [{ x, y: 400 }] : [] });
  }
  await expect.poll(() => getViewerTitle(page)).toBe("b.heic");
});

test.each([
  ["clip.webm", "video"],
  ["no extension", "video"],
  ["old.avi", "video"],
  ["tone.wav", "audio"],
  ["voice.webm", "audio"],
])("the viewer plays %s as %s", async (name, tag) => {
  const page = await openFile(name);
  // A fallback from the raw file to its stream interrupts the first `play()`.
  await page.locator(tag).evaluate((player) =>
    Object.assign(player, { muted: true })
      .play()
      .catch(() => {}),
  );
  await expect.poll(() => page.locator(tag).evaluate(({ currentTime }) => currentTime)).toBeGreaterThan(0);
});

test("the viewer reports a file that is removed while open, and still navigates to adjacent files", async () => {
  writeFiles(root, { "media/removed.txt": "text" });
  const page = await openFile("removed.txt");
  await page.locator(".reader").waitFor();
  rmSync(join(root, "media/removed.txt"));
  await page.getByText("This file is not here").waitFor();
  await page.keyboard.press("ArrowLeft");
  expect(await getViewerTitle(page)).toBe("old.avi");
});

test("the viewer prefetches both adjacent files, and loads no document modules for a photo", async () => {
  const requestUrls = [];
  const recordRequests = (page) => page.on("request", (request) => requestUrls.push(request.url()));
  const page = await openPage(`${server.url}/?view=b.heic`, { before: recordRequests });
  await expect
    .poll(() => [...new Set(page.getApiQueries("preview").map(({ path }) => path))])
    .toEqual(["b.heic", "c.rtf", "a.jpg"]);
  expect(requestUrls.join()).not.toMatch(/assets\/(pages|reader|metadata-panel)/);
});

test("the details panel shows the current file's metadata as escaped text", async () => {
  const exif = { IFD0: { Artist: "<b>Ann</b>" }, IFD2: { DateTimeOriginal: "2021:06:05 14:03:02" } };
  const files = {
    "a.jpg": await createQuadrantImage(300, 200).withExif(exif).jpeg().toBuffer(),
    "b.txt": "text",
  };
  const { page } = await openBrowsePage(files, { query: "?view=a.jpg", timezoneId: "Asia/Tokyo" });
  await page.getByRole("button", { name: "Details" }).click();
  const panel = page.getByRole("complementary", { name: "Details" });
  await panel.getByText("300 × 200 px").waitFor();
  expect(await panel.innerText()).toMatch(/Jun 5, 2021, 2:03\sPM.*<b>Ann<\/b>/s);
  await page.keyboard.press("ArrowRight");
  await panel.getByText("text/plain").waitFor();
  await page.keyboard.press("i");
  await panel.waitFor({ state: "detached" });
});

test("the viewer offers a retry button for a transient failure", async () => {
  const json = { code: "internal", message: "Something went wrong." };
  const failPreviewRoute = (page) =>
    page.route("**/api/preview?*", (route) => route.fulfill({ status: 500, json }));
  const page = await openPage(`${server.url}/?view=a.jpg`, { before: failPreviewRoute });
  await page.getByRole("dialog").getByText(json.message).waitFor();
  await page.unrouteAll();
  await page.getByRole("button", { name: "Try again" }).click();
  await expectQuadrants(await readDisplayedImage(locatePreview(page, "a.jpg")));
});
