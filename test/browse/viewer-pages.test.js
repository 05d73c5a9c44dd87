import { zipSync } from "fflate";
import { beforeAll, expect, test } from "vitest";
import { createRar5 } from "../packages/make-archives.js";
import { startServer } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import { BLUE, createSolidImage, GREEN, measureColorFraction, RED } from "../support/images.js";
import { openPage, readDisplayedImage } from "./browser.js";
import { setHidden } from "./page.js";

const COLORS = [RED, GREEN, BLUE];

/** Returns a PDF of `pageCount` pages that cycle through COLORS. Page 2 is landscape. */
function createColoredPdf(pageCount) {
  const createFillOperators = (color) => `${color.map((value) => value / 255).join(" ")} rg 0 0 900 900 re f`;
  const pages = Array.from({ length: pageCount }, (_, index) => index);
  const objects = [
    "<</Type/Catalog/Pages 2 0 R>>",
    `<</Type/Pages/Count ${pageCount}/Kids[${pages.map((index) => `${index + 6} 0 R`).join(" ")}]>>`,
    ...COLORS.map(createFillOperators).map((text) => `<</Length ${text.length}>>stream\n${text}\nendstream`),
    ...pages.map(
      (index) =>
        `<</Type/Page/Parent 2 0 R/MediaBox[0 0 ${index === 1 ? "800 600" : "600 800"}]/Contents ${3 + (index % 3)} 0 R>>`,
    ),
  ];
  const body = objects.map((object, index) => `${index + 1} 0 obj\n${object}\nendobj\n`).join("");
  return `%PDF-1.4\n${body}trailer\n<</Root 1 0 R>>\n%%EOF`;
}

let server;
beforeAll(async () => {
  const images = await Promise.all(COLORS.map((color) => createSolidImage(color, 320, 180).png().toBuffer()));
  server = await startServer(
    createTempDirectory({
      "a long.pdf": createColoredPdf(1000),
      "b short.pdf": createColoredPdf(3),
      "comic.cbz": zipSync(Object.fromEntries(images.map((data, index) => [`${index}.png`, data]))),
      "comic.cbr": createRar5(images.map((data, index) => [`${index}.png`, data])),
      "letter.rtf": "{\\rtf1\\ansi One\\page Two\\page Three\\par}",
    }),
  );
});

const openViewer = (query) => openPage(`${server.url}/?${query}`);
const locatePageInput = (page) => page.getByRole("textbox", { name: "Page" });
const getRequestedPages = (page, name) =>
  new Set(page.getApiQueries("preview").flatMap(({ path, page = 1 }) => (path === name ? Number(page) : [])));
const expectPage = async (page, pageNumber) => {
  await expect.poll(() => locatePageInput(page).inputValue()).toBe(`${pageNumber}`);
  const color = COLORS[(pageNumber - 1) % 3];
  await expect
    .poll(async () => measureColorFraction(await page.locator(".pages").screenshot(), color))
    .toBeGreaterThan(0.4);
  await expect.poll(() => new URL(page.url()).searchParams.get("page") ?? "1").toBe(`${pageNumber}`);
};

test("the viewer lazily loads 1,000 pages when navigated by wheel, key or page number", async () => {
  const page = await openViewer("view=a long.pdf");
  await page.getByText("Page 1 of 1,000").waitFor();
  await expectPage(page, 1);
  expect(Math.max(...getRequestedPages(page, "a long.pdf"))).toBeLessThanOrEqual(2);
  await page.mouse.move(600, 400);
  await page.mouse.wheel(0, 1212);
  await expectPage(page, 2);
  await expect
    .poll(async () => (await page.getByRole("img", { name: "Page 2" }).boundingBox()).height)
    .toBe(675);
  await locatePageInput(page).fill("600");
  await page.keyboard.press("Enter");
  await expectPage(page, 600);
  await page.keyboard.press("End");
  await expectPage(page, 1000);
  expect(getRequestedPages(page, "a long.pdf").size).toBeLessThan(10);
  expect(await page.locator(".page").count()).toBeLessThan(5);
  await page.keyboard.press("ArrowRight");
  await page.getByText("Page 1 of 3").waitFor();
  expect(page.url()).not.toContain("page=");
});

test("the viewer opens at the URL's page, and keeps it after zooming or hiding the tab", async () => {
  const page = await openViewer("view=a long.pdf&page=500");
  await page.getByText("Page 500 of 1,000").waitFor();
  await expectPage(page, 500);
  await page.keyboard.press("Enter");
  await expect
    .poll(async () => (await page.getByRole("img", { name: "Page 500" }).boundingBox()).width)
    .toBe(1800);
  await expectPage(page, 500);
  await setHidden(page, true);
  await page.getByRole("img", { name: "Page 500" }).waitFor({ state: "detached" });
  await setHidden(page, false);
  await page.getByRole("img", { name: "Page 500" }).waitFor();
  await expectPage(page, 500);
});

test("the viewer shows the last page if the URL's page is out of range", async () => {
  await expectPage(await openViewer("view=b short.pdf&page=9"), 3);
});

test("the viewer shows every page of an Office document", async () => {
  const page = await openViewer("view=letter.rtf");
  await page.getByText("Page 1 of 3").waitFor();
  const firstPageImage = await readDisplayedImage(page.locator(".page").first());
  await page.keyboard.press("End");
  await page.getByRole("img", { name: "Page 3" }).waitFor();
  expect((await readDisplayedImage(page.locator(".page").last())).equals(firstPageImage)).toBe(false);
});

test.each(["comic.cbz", "comic.cbr"])("the viewer pages through %s and lists its files", async (name) => {
  const page = await openViewer(`view=${name}`);
  await page.getByText("Page 1 of 3").waitFor();
  await expectPage(page, 1);
  await page.keyboard.press("PageDown");
  await expectPage(page, 2);
  await page.getByRole("button", { name: "Listing" }).click();
  await page.getByRole("cell", { name: "2.png" }).waitFor();
});
