// Locators and actions for tests of the browse page.
import { startServer } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import { openPage } from "./browser.js";

export const UNSUPPORTED_BYTES = Buffer.alloc(600, Buffer.from([0, 1, 2, 250]));

/** Starts a server for `files` and opens the browse page. */
export async function openBrowsePage(files, { settings, query = "", ...options } = {}) {
  const root = createTempDirectory(files);
  const server = await startServer(root, { settings });
  return { root, server, page: await openPage(`${server.url}/${query}`, options) };
}

export const getCardNames = (page) => page.locator(".card .name").allTextContents();
export const locateCard = (page, name) =>
  page.locator(".card").filter({ has: page.getByTitle(name, { exact: true }) });
export const getFocusedName = (page) =>
  page.evaluate(() => document.activeElement.closest(".card")?.querySelector(".name").title);
export const getStatusText = (page) => page.getByRole("status").textContent();
export const getScrollTop = (page) => page.getByRole("main").evaluate(({ scrollTop }) => scrollTop);
export const scrollGridTo = (page, top) =>
  page.getByRole("main").evaluate((main, top) => main.scrollTo({ top }), top);

/** Returns the `paths` of the visible thumbnails, and `settled`, which is true if all of them are ready or failed. */
export function getVisibleThumbnails(page) {
  return page.getByRole("main").evaluate((main) => {
    const { top, bottom } = main.getBoundingClientRect();
    const visibleElements = [...main.querySelectorAll("proofsheet-thumbnail")].filter((element) => {
      const box = element.getBoundingClientRect();
      return box.bottom > top && box.top < bottom;
    });
    const settled =
      visibleElements.length > 0 &&
      visibleElements.every((element) => element.matches("[state=ready], [state=failed]"));
    return { paths: visibleElements.map(({ path }) => path), settled };
  });
}

/** Simulates `document.hidden`, since headless Chromium never hides a tab. */
export const setHidden = (page, value) =>
  page.evaluate((value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  }, value);
