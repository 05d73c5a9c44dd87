// Runs pages in real Chromium, with network access limited to loopback.
import { afterAll, afterEach, expect } from "vitest";
import { launchChromium } from "../../scripts/chromium.mjs";

let browser;
const openPages = [];

afterEach(async () => {
  const pages = openPages.splice(0);
  await Promise.all(pages.map((page) => page.context().close()));
  expect(pages.flatMap((page) => page.unexpectedErrors)).toEqual([]);
});
afterAll(() => browser?.close());

/**
 * Opens `url` in a new browser context. An uncaught error, a Content Security Policy violation or a cross-origin
 * request fails the test. `page.getApiQueries(route)` returns the query of each API request so far.
 */
export async function openPage(url, { before, ...options } = {}) {
  browser ??= await launchChromium();
  const context = await browser.newContext({
    viewport: { width: 1200, height: 800 },
    locale: "en-US",
    ...options,
  });
  const page = await context.newPage();
  const requests = [];
  openPages.push(page);
  page.unexpectedErrors = [];
  page.getApiQueries = (route) =>
    requests
      .filter(({ pathname }) => pathname.endsWith(`/api/${route}`))
      .map(({ searchParams }) => Object.fromEntries(searchParams));
  page.on("pageerror", (error) => page.unexpectedErrors.push(error.stack));
  page.on(
    "console",
    (message) =>
      message.text().includes("Content Security Policy") && page.unexpectedErrors.push(message.text()),
  );
  page.on("request", (request) => {
    const target = new URL(request.url());
    requests.push(target);
    if (target.protocol !== "data:" && target.origin !== new URL(url).origin)
      page.unexpectedErrors.push(target.href);
  });
  await page.addInitScript(trackObjectUrls);
  await before?.(page);
  await page.goto(url);
  return page;
}

export const countLiveObjectUrls = (page) => page.evaluate(() => window.liveUrls.size);

/** Returns a locator for the thumbnail element of `path`, restricted to `state` if that is set. */
export function locateThumbnail(page, path, state) {
  return page.locator(`proofsheet-thumbnail[path=${JSON.stringify(path)}]${state ? `[state=${state}]` : ""}`);
}

/** Returns the image that `element` displays, as a PNG at its natural size. */
export async function readDisplayedImage(element) {
  const url = await element.locator("img").evaluate(async (image) => {
    await image.decode();
    const canvas = Object.assign(document.createElement("canvas"), {
      width: image.naturalWidth,
      height: image.naturalHeight,
    });
    canvas.getContext("2d").drawImage(image, 0, 0);
    return canvas.toDataURL();
  });
  return Buffer.from(url.split(",")[1], "base64");
}

/** Waits 400 ms, long enough for an unexpected request to be sent. */
export const waitForUnexpectedRequests = (page) => page.waitForTimeout(400);

function trackObjectUrls() {
  const { createObjectURL, revokeObjectURL } = URL;
  window.liveUrls = new Set();
  URL.createObjectURL = (blob) => {
    const url = createObjectURL(blob);
    window.liveUrls.add(url);
    return url;
  };
  URL.revokeObjectURL = (url) => {
    window.liveUrls.delete(url);
    revokeObjectURL(url);
  };
}
