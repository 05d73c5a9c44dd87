import { mkdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { popplerOnlyPdf } from "../documents/make-pdf.js";
import { startServer } from "../support/built.js";
import { createTempDirectory, getSamplePath, writeFiles } from "../support/files.js";
import { BLUE, createSolidImage, measureColorFraction, RED } from "../support/images.js";
import { locateThumbnail, openPage, readDisplayedImage } from "./browser.js";
import {
  getCardNames,
  getFocusedName,
  getVisibleThumbnails,
  locateCard,
  openBrowsePage,
  scrollGridTo,
  setHidden,
  UNSUPPORTED_BYTES,
} from "./page.js";
import { startProxy } from "./proxy.js";

const red = await createSolidImage(RED).png().toBuffer();
const blue = await createSolidImage(BLUE).png().toBuffer();

test("the page updates live when files are added, changed, renamed or removed", async () => {
  const { page, root } = await openBrowsePage({ "a 2.png": red, "z.png": red });
  const measureFraction = async (color) =>
    measureColorFraction(await readDisplayedImage(locateThumbnail(page, "z.png")), color);
  expect(await measureFraction(RED)).toBeGreaterThan(0.9);
  writeFiles(root, { "a 10.png": red, "z.png": blue, "trip/b.png": red });
  await expect.poll(() => getCardNames(page)).toEqual(["trip", "a 2.png", "a 10.png", "z.png"]);
  await expect.poll(() => measureFraction(BLUE)).toBeGreaterThan(0.9);

  await page.keyboard.press("End");
  renameSync(join(root, "a 2.png"), join(root, "B.png"));
  rmSync(join(root, "z.png"));
  await expect.poll(() => getCardNames(page)).toEqual(["trip", "a 10.png", "B.png"]);
  expect(await getFocusedName(page)).toBe("B.png");
});

test("a failed thumbnail is retried after Refresh or a change to its file, but not after other changes", async () => {
  const { page, root } = await openBrowsePage({ "broken.png": UNSUPPORTED_BYTES });
  const getRequests = () => page.getApiQueries("thumbnail").filter(({ path }) => path === "broken.png");
  await locateThumbnail(page, "broken.png", "failed").waitFor();
  const previousCount = getRequests().length;
  writeFiles(root, { "a.png": red, "secret.png": red });
  await locateThumbnail(page, "secret.png", "ready").waitFor();
  expect(getRequests()).toHaveLength(previousCount);
  writeFiles(root, { "proofsheet.json": '{"deny": ["secret.png"]}' });
  await locateCard(page, "secret.png").waitFor({ state: "detached" });
  // A new policy ends the event stream. After reconnecting, each card sends a new request and gets the cached failure.
  await expect.poll(() => getRequests().length).toBeGreaterThan(previousCount);
  expect(getRequests().filter(({ refresh }) => refresh)).toEqual([]);

  await page.getByRole("button", { name: "Refresh" }).click();
  await expect.poll(() => getRequests().at(-1).refresh).toBe("1");
  await locateThumbnail(page, "broken.png", "failed").waitFor();
  writeFiles(root, { "broken.png": blue });
  await locateThumbnail(page, "broken.png", "ready").waitFor();
});

test("added files change neither the focus nor the visible photos", async () => {
  const createBatch = (prefix, length) =>
    Object.fromEntries(Array.from({ length }, (_, index) => [`trip/${prefix} ${index}.png`, red]));
  const { page, root } = await openBrowsePage(createBatch("m", 100));
  await locateCard(page, "trip").click();
  await expect.poll(() => getFocusedName(page)).toBe("m 0.png");
  await scrollGridTo(page, 2000);
  await expect.poll(async () => (await getVisibleThumbnails(page)).paths[0]).not.toBe("trip/m 0.png");
  const { paths } = await getVisibleThumbnails(page);
  writeFiles(root, createBatch("a", 50));
  await page.getByText("150 files").waitFor();
  expect((await getVisibleThumbnails(page)).paths).toEqual(paths);
  await page.keyboard.press("Enter");
  await expect.poll(() => new URL(page.url()).searchParams.get("view")).toBe("m 0.png");
});

test("a directory's card updates when its contents change at any depth", async () => {
  const [red, blue] = await Promise.all(
    [RED, BLUE].map((color) => createSolidImage(color, 360, 240).png().toBuffer()),
  );
  const { page, root } = await openBrowsePage({
    "2024/05/03/a.png": red,
    "empty/.keep": "",
    "full/a.png": red,
  });
  const measureFraction = async (path, color) =>
    measureColorFraction(await readDisplayedImage(locateThumbnail(page, path)), color);
  expect(await measureFraction("2024", RED)).toBeGreaterThan(0.5);
  await locateThumbnail(page, "empty", "failed").waitFor();
  await locateThumbnail(page, "full", "ready").waitFor();
  writeFiles(root, { "2024/05/03/a.png": blue, "empty/b.png": blue });
  rmSync(join(root, "full/a.png"));
  for (const path of ["2024", "empty"])
    await expect.poll(() => measureFraction(path, BLUE)).toBeGreaterThan(0.5);
  await locateThumbnail(page, "full", "failed").waitFor();
});

test("failed cards name the cause: missing FFmpeg for video directories, and corruption for a zeroed header", async () => {
  const video = readFileSync(getSamplePath("clip.mp4"));
  const zeroed = (await createSolidImage(RED, 640, 480).jpeg().toBuffer()).fill(0, 0, 512);
  const settings = { programs: { ffmpeg: "/nowhere/ffmpeg", ffprobe: "/nowhere/ffprobe" } };
  const { page } = await openBrowsePage(
    { "flat/a.mp4": video, "deep/05/03/a.mp4": video, "a.jpg": zeroed },
    { settings },
  );
  const getErrorText = (path) => locateThumbnail(page, path, "failed").locator("[part=reason]").textContent();
  for (const path of ["flat", "deep"]) expect(await getErrorText(path)).toContain("FFmpeg");
  expect(await page.locator(".notice code").textContent()).toContain("ffmpeg");
  expect(await getErrorText("a.jpg")).toContain("corrupt");
});

test("the page shows a disconnection notice while the server is suspended", async () => {
  const { page, server } = await openBrowsePage({ "a.png": red }, { before: (page) => page.clock.install() });
  await locateThumbnail(page, "a.png", "ready").waitFor();
  const notice = page.getByText("Disconnected from the server");
  server.child.kill("SIGSTOP");
  await expect.poll(() => page.clock.runFor(3000).then(() => notice.count())).toBe(1);
  server.child.kill("SIGCONT");
  await notice.waitFor({ state: "detached" });
});

test("the page updates the root's name after a restart with another root", async () => {
  const { page, server } = await openBrowsePage({ "trip/a.png": red }, { query: "?path=trip" });
  await locateCard(page, "a.png").waitFor();
  await server.stop();
  const otherRoot = join(createTempDirectory({ "other/b.png": red }), "other");
  await startServer(otherRoot, { args: ["--port", new URL(server.url).port] });
  await page.getByText("This folder does not exist").waitFor();
  await expect.poll(() => page.getByRole("navigation").getByRole("link").first().textContent()).toBe("other");
});

test("seven open windows all show the directory and its changes", async () => {
  const { page, root } = await openBrowsePage({ "a.png": red });
  const windows = [page];
  while (windows.length < 7) {
    const newPage = await page.context().newPage();
    await newPage.goto(page.url());
    await locateThumbnail(newPage, "a.png", "ready").waitFor();
    windows.push(newPage);
  }
  writeFiles(root, { "b.png": red });
  for (const openWindow of windows) await locateThumbnail(openWindow, "b.png", "ready").waitFor();
});

test("Back shows changes made since the directory was left", async () => {
  const { page, root } = await openBrowsePage({ "trip/a.png": red, "old.png": red });
  await locateCard(page, "trip").click();
  await locateCard(page, "a.png").waitFor();
  renameSync(join(root, "old.png"), join(root, "new.png"));
  await page.goBack();
  await expect.poll(() => getCardNames(page)).toEqual(["trip", "new.png"]);
});

test("a hidden tab closes its event stream, and updates when it becomes visible", async () => {
  const root = createTempDirectory({ "a.png": red });
  const proxy = await startProxy(await startServer(root));
  const page = await openPage(proxy.url);
  await expect.poll(() => proxy.streams).toBe(1);
  await setHidden(page, true);
  await expect.poll(() => proxy.streams).toBe(0);
  writeFiles(root, { "b.png": red });
  await setHidden(page, false);
  await expect.poll(() => getCardNames(page)).toEqual(["a.png", "b.png"]);
});

test("the page shows a notice when the connection is lost, and updates after reconnecting", async () => {
  const root = createTempDirectory({ "a.png": red });
  const proxy = await startProxy(await startServer(root));
  const page = await openPage(proxy.url);
  await locateThumbnail(page, "a.png", "ready").waitFor();
  proxy.disconnect();
  const notice = page.getByText("Disconnected from the server");
  await notice.waitFor();
  expect(await getCardNames(page)).toEqual(["a.png"]);
  writeFiles(root, { "b.png": red });
  proxy.down = false;
  await locateThumbnail(page, "b.png", "ready").waitFor();
  await notice.waitFor({ state: "detached" });
});

test("the page lists the directory with a notice when /api/events fails", async () => {
  const failEventsRoute = (page) => page.route("**/api/events?*", (route) => route.fulfill({ status: 500 }));
  const { page } = await openBrowsePage({ "a.png": red }, { before: failEventsRoute });
  await locateThumbnail(page, "a.png", "ready").waitFor();
  await page.getByText("not updating live").waitFor();
});

test("the page shows a message for an empty, removed or denied directory", async () => {
  const { page, root, server } = await openBrowsePage({ ".git/config": "x" }, { query: "?path=later" });
  await page.getByText("This folder does not exist").waitFor();
  mkdirSync(join(root, "later"));
  await page.getByText("This folder is empty").waitFor();
  rmSync(join(root, "later"), { recursive: true });
  await page.getByText("This folder does not exist").waitFor();
  await page.goto(`${server.url}/?path=.git`);
  await page.getByText("Access to this folder is denied").waitFor();
  await page.getByRole("button", { name: "Go to the top folder" }).click();
  expect(page.url()).toBe(`${server.url}/`);
});

test("the page shows one dismissible notice with the install command for a missing converter", async () => {
  const pdf = popplerOnlyPdf;
  const settings = { programs: { pdftoppm: "/nowhere/pdftoppm" } };
  const { page, server } = await openBrowsePage({ "a.pdf": pdf, "b.pdf": pdf, "c.png": red }, { settings });
  await locateThumbnail(page, "a.pdf", "failed").waitFor();
  await locateThumbnail(page, "b.pdf", "failed").waitFor();
  await locateThumbnail(page, "c.png", "ready").waitFor();
  const notice = page.locator(".notice");
  expect(await notice.textContent()).toContain("Poppler is not installed.");
  expect(await notice.locator("code").textContent()).toBe((await server.thumbnail("a.pdf")).error.install);

  await page.keyboard.press("Home");
  const reason = locateThumbnail(page, "a.pdf").locator("[part=reason]");
  await expect.poll(() => reason.evaluate((node) => getComputedStyle(node).opacity)).toBe("1");

  await page.getByRole("button", { name: "Dismiss" }).click();
  await page.reload();
  await locateThumbnail(page, "a.pdf", "failed").waitFor();
  expect(await notice.count()).toBe(0);
});

test("a token in the first URL authenticates all later requests", async () => {
  const token = "a-token-for-this-test";
  const { page, root } = await openBrowsePage(
    { "a.png": red },
    { settings: { token }, query: `?token=${token}` },
  );
  await locateThumbnail(page, "a.png", "ready").waitFor();
  expect(page.url()).not.toContain(token);
  writeFiles(root, { "b.png": red });
  await locateThumbnail(page, "b.png", "ready").waitFor();
  await page.context().clearCookies();
  await page.getByRole("button", { name: "Refresh" }).click();
  await page.getByText("This server needs a token").waitFor();
  await page.getByRole("button", { name: "Sign in" }).click();
  await page.getByLabel("Token").waitFor();
});

test("the sign-in form accepts a pasted token and redirects to the requested directory", async () => {
  const [token, directory] = ["a+token/for+this+test==", '"><b id=injected>'];
  const query = `?${new URLSearchParams({ path: directory })}`;
  const { page, server } = await openBrowsePage(
    { [`${directory}/a.png`]: red },
    { settings: { token }, query },
  );
  await page.getByLabel("Token").fill("another");
  await page.keyboard.press("Enter");
  await page.getByText("not this server’s token").waitFor();
  expect(await page.locator("#injected").count()).toBe(0);
  await page.getByLabel("Token").fill(` ${token} `);
  await page.keyboard.press("Enter");
  await locateThumbnail(page, `${directory}/a.png`, "ready").waitFor();
  expect(page.url()).not.toContain("token");

  await page.context().clearCookies();
  await page.goto(`${server.url}/?token=${token}`);
  await locateCard(page, directory).waitFor();
});
