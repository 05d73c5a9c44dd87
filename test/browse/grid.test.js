import { execFileSync } from "node:child_process";
import { utimesSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { startServer } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import { BLUE, createSolidImage, measureColorFraction, RED } from "../support/images.js";
import {
  countLiveObjectUrls,
  locateThumbnail,
  openPage,
  readDisplayedImage,
  waitForUnexpectedRequests,
} from "./browser.js";
import {
  getCardNames,
  getFocusedName,
  getScrollTop,
  getStatusText,
  getVisibleThumbnails,
  locateCard,
  openBrowsePage,
  scrollGridTo,
} from "./page.js";

const waitUntilSettled = (page) =>
  expect.poll(async () => (await getVisibleThumbnails(page)).settled).toBe(true);

describe("a grid of 5,000 files", () => {
  let server;
  beforeAll(async () => {
    const photo = await createSolidImage(RED).png().toBuffer();
    const files = Array.from({ length: 5000 }, (_, index) => [`many/photo ${index + 1}.png`, photo]);
    server = await startServer(createTempDirectory({ ...Object.fromEntries(files), "few/one.png": photo }));
  });

  async function openLargeDirectory(options) {
    const page = await openPage(`${server.url}/?path=many`, options);
    await expect.poll(() => getStatusText(page)).toBe("5,000 files");
    await waitUntilSettled(page);
    return page;
  }

  test("requests only the visible thumbnails after a jump to the end", async () => {
    const page = await openLargeDirectory();
    const initialView = await getVisibleThumbnails(page);
    await scrollGridTo(page, 1e9);
    await locateThumbnail(page, "many/photo 5000.png", "ready").waitFor();
    await waitUntilSettled(page);
    await waitForUnexpectedRequests(page);
    const requestedPaths = new Set(page.getApiQueries("thumbnail").map(({ path }) => path));
    expect(requestedPaths).toEqual(
      new Set([...initialView.paths, ...(await getVisibleThumbnails(page)).paths]),
    );
    expect(requestedPaths.size).toBeLessThanOrEqual(45);
  });

  test("keeps the counts of object URLs and DOM nodes bounded while scrolling", async () => {
    const page = await openLargeDirectory();
    for (let step = 1; step <= 8; step++) {
      await scrollGridTo(page, step * 25_000);
      await expect
        .poll(async () => Number(/\d+/.exec((await getVisibleThumbnails(page)).paths[0])))
        .toBeGreaterThan(step * 450);
      await waitUntilSettled(page);
      expect(await countLiveObjectUrls(page)).toBeLessThanOrEqual(50);
      expect(await page.evaluate(() => document.querySelectorAll("*").length)).toBeLessThan(700);
    }
  });

  test("restores the scroll position after Back and after a reload", async () => {
    const page = await openLargeDirectory();
    await scrollGridTo(page, 123_456);
    await expect.poll(async () => (await getVisibleThumbnails(page)).paths[0]).not.toBe("many/photo 1.png");
    await waitUntilSettled(page);
    const previousView = await getVisibleThumbnails(page);
    await page.getByRole("navigation").getByRole("link").first().click();
    await locateCard(page, "few").waitFor();
    await waitUntilSettled(page);

    await page.goBack();
    await expect.poll(() => getVisibleThumbnails(page)).toEqual(previousView);
    expect(await getScrollTop(page)).toBe(123_456);

    await page.reload();
    await expect.poll(() => getVisibleThumbnails(page)).toEqual(previousView);
  });

  test("moves the keyboard focus to cards that are not rendered yet", async () => {
    const page = await openLargeDirectory();
    const steps = [
      ["ArrowDown", 1],
      ["ArrowRight", 2],
      ["ArrowDown", 7],
      ["PageDown", 22],
      ["ArrowUp", 17],
      ["End", 5000],
      ["ArrowRight", 5000],
      ["ArrowLeft", 4999],
      ["Home", 1],
    ];
    for (const [key, number] of steps) {
      await page.keyboard.press(key);
      await expect.poll(() => getFocusedName(page), { message: key }).toBe(`photo ${number}.png`);
      expect((await getVisibleThumbnails(page)).paths).toContain(`many/photo ${number}.png`);
    }
    await scrollGridTo(page, 100_000);
    await page.keyboard.press("ArrowRight");
    const focused = page.getByRole("listbox").getByRole("option", { selected: true });
    await expect.poll(() => focused.getAttribute("aria-label")).toMatch(/^photo 2\.png, \d+ bytes · /);
    expect(await focused.evaluate((card) => [card.ariaPosInSet, card.ariaSetSize])).toEqual(["2", "5000"]);
  });

  test("keeps the visible files when the card size changes, and persists the size", async () => {
    const page = await openLargeDirectory();
    await scrollGridTo(page, 100_000);
    await expect.poll(async () => (await getVisibleThumbnails(page)).paths[0]).not.toBe("many/photo 1.png");
    const { paths } = await getVisibleThumbnails(page);
    await page.getByRole("slider", { name: "Card size" }).fill("120");
    await expect
      .poll(async () => (await getVisibleThumbnails(page)).paths.length)
      .toBeGreaterThan(paths.length);
    expect((await getVisibleThumbnails(page)).paths).toEqual(expect.arrayContaining(paths.slice(5)));
    await page.reload();
    expect(await page.getByRole("slider").inputValue()).toBe("120");
  });

  test("shows two columns without horizontal overflow on a phone", async () => {
    const page = await openLargeDirectory({ viewport: { width: 360, height: 700 }, deviceScaleFactor: 2 });
    const boxes = await page
      .locator(".card, button, input, select")
      .evaluateAll((nodes) =>
        nodes.map((node) => ({ card: node.matches(".card"), ...node.getBoundingClientRect().toJSON() })),
      );
    expect(new Set(boxes.filter(({ card }) => card).map(({ left }) => left)).size).toBe(2);
    expect(boxes.filter(({ left, right }) => left < 0 || right > 360)).toEqual([]);
    // A card of this size needs no more pixels than the default box.
    expect(page.getApiQueries("thumbnail").filter(({ dpr }) => dpr)).toEqual([]);
  });

  test("applies Page Down from the current scroll position", async () => {
    const page = await openLargeDirectory();
    await page.keyboard.press("Home");
    await scrollGridTo(page, 100_000);
    await expect.poll(async () => (await getVisibleThumbnails(page)).paths[0]).not.toBe("many/photo 1.png");
    // No card is visible until the grid has rendered the new scroll position.
    await expect.poll(async () => (await getVisibleThumbnails(page)).paths.length).toBeGreaterThan(0);
    await page.keyboard.press("PageDown");
    await expect.poll(() => getScrollTop(page)).toBeGreaterThan(100_300);
    expect(await getScrollTop(page)).toBeLessThan(101_000);
  });

  test("keeps the matched photo visible and the focus in the search box when the filter is cleared", async () => {
    const page = await openLargeDirectory();
    await page.getByRole("searchbox").fill("4321");
    await expect.poll(() => getCardNames(page)).toEqual(["photo 4321.png"]);
    await page.getByRole("button", { name: "Clear the filter" }).click();
    await expect.poll(() => getStatusText(page)).toBe("5,000 files");
    expect((await getVisibleThumbnails(page)).paths).toContain("many/photo 4321.png");
    expect(await page.evaluate(() => document.activeElement.type)).toBe("search");
    await page.keyboard.press("Enter");
    expect(await getFocusedName(page)).toBe("photo 4321.png");
  });

  test("moves to the last card on End after sorting with the mouse", async () => {
    const page = await openLargeDirectory();
    const sort = page.getByLabel("Sort by");
    await sort.focus();
    await sort.dispatchEvent("pointerdown");
    await sort.selectOption("size");
    await page.keyboard.press("End");
    await expect.poll(() => getFocusedName(page)).toBe("photo 5000.png");
    expect(await sort.inputValue()).toBe("size");
    await page.getByRole("button", { name: "Reverse the order" }).click();
    await page.keyboard.press("End");
    await expect.poll(() => getFocusedName(page)).toBe("photo 1.png");
  });

  test("does not open the viewer on a space during type-ahead", async () => {
    const page = await openLargeDirectory();
    await page.keyboard.type("photo 33");
    await expect.poll(() => getFocusedName(page)).toBe("photo 33.png");
    expect(page.url()).not.toContain("view");
  });

  test("scrolls to the end with one touch drag of the handle", async () => {
    const page = await openLargeDirectory({
      viewport: { width: 360, height: 700 },
      hasTouch: true,
      isMobile: true,
    });
    const { x, y } = await page.locator(".fast-scroll .handle").boundingBox();
    const cdpSession = await page.context().newCDPSession(page);
    for (const [type, touchY] of [
      ["touchStart", y + 20],
      ["touchMove", 400],
      ["touchMove", 699],
    ])
      await cdpSession.send("Input.dispatchTouchEvent", { type, touchPoints: [{ x: x + 30, y: touchY }] });
    await expect
      .poll(async () => (await getVisibleThumbnails(page)).paths.at(-1))
      .toBe("many/photo 5000.png");
  });

  test("scrolls to the end when it exceeds the browser's maximum element height", async () => {
    const entries = Array.from({ length: 120_000 }, (_, index) => ({
      name: `${index}`,
      type: "file",
      size: 1,
      mtimeMs: 0,
      version: "1",
    }));
    const json = { path: "few", name: "few", entries, next: null };
    const page = await openPage(`${server.url}/?path=few`, {
      viewport: { width: 280, height: 700 },
      before: (page) => page.route("**/api/list?path=few*", (route) => route.fulfill({ json })),
    });
    await expect.poll(() => getStatusText(page)).toBe("120,000 files");
    await scrollGridTo(page, 1e9);
    await expect.poll(async () => (await getVisibleThumbnails(page)).paths.at(-1)).toBe("few/119999");
    expect(await getScrollTop(page)).toBeLessThan(17_000_000);
  });
});

test("the page filters and sorts entries, and keeps both in the URL", async () => {
  const files = { "b 10.txt": "1", "b 9.md": "333", "Cafe\u0301.txt": "22", "zoo/a.txt": "a" };
  const root = createTempDirectory(files);
  ["b 9.md", "b 10.txt", "Cafe\u0301.txt"].forEach((name, offsetSeconds) => {
    utimesSync(join(root, name), 1e9, 1e9 + offsetSeconds);
  });
  const page = await openPage((await startServer(root)).url);
  const [cafe, getNames] = ["Cafe\u0301.txt", () => getCardNames(page)];
  await expect.poll(getNames).toEqual(["zoo", "b 9.md", "b 10.txt", cafe]);
  await page.getByLabel("Sort by").selectOption("date");
  await expect.poll(getNames).toEqual(["zoo", cafe, "b 10.txt", "b 9.md"]);
  await page.getByLabel("Sort by").selectOption("size");
  await expect.poll(getNames).toEqual(["zoo", "b 9.md", cafe, "b 10.txt"]);
  await page.getByRole("button", { name: "Reverse the order" }).click();
  await page.keyboard.press("/");
  await page.keyboard.type("TXT");
  await page.reload();
  await expect.poll(getNames).toEqual(["b 10.txt", cafe]);
  expect(await getStatusText(page)).toBe("2 of 4 items");

  for (const filter of ["caf\u00e9", "txt cafe"]) {
    await page.getByRole("searchbox").fill(filter);
    await expect.poll(getNames).toEqual([cafe]);
  }
  await page.getByRole("searchbox").fill("nothing");
  await page.getByText("No matches").waitFor();
  await page.keyboard.press("Escape");
  await expect.poll(getNames).toHaveLength(4);
});

test("the keyboard opens directories, and going to the parent selects the previous directory", async () => {
  const { page } = await openBrowsePage({ "alps/a.txt": "a", "coast/day 1/b.txt": "b" });
  await locateThumbnail(page, "coast", "ready").waitFor();
  await page.keyboard.type("co");
  await page.keyboard.press("Enter");
  await expect.poll(() => getFocusedName(page)).toBe("day 1");
  await page.keyboard.press("Enter");
  await expect.poll(() => getFocusedName(page)).toBe("b.txt");
  expect((await page.getByRole("navigation").getByRole("link").allTextContents()).slice(1)).toEqual([
    "coast",
    "day 1",
  ]);
  expect(new URL(page.url()).search).toBe("?path=coast/day+1");
  await page.keyboard.press("Backspace");
  await expect.poll(() => getFocusedName(page)).toBe("day 1");
  await page.keyboard.press("Alt+ArrowUp");
  await expect.poll(() => getFocusedName(page)).toBe("coast");
});

test("a double click opens a directory but no entry inside it", async () => {
  const { page } = await openBrowsePage({ "a/b/c.txt": "c" });
  await locateCard(page, "a").click();
  await locateCard(page, "b").waitFor();
  await page.mouse.down({ clickCount: 2 });
  await page.mouse.up({ clickCount: 2 });
  await waitForUnexpectedRequests(page);
  expect(await getCardNames(page)).toEqual(["b"]);
  await locateCard(page, "b").click();
  await locateCard(page, "c.txt").waitFor();
});

test("a card truncates a long name in the middle, in any script", async () => {
  const stems = ["Отпуск на море ", "家族旅行の写真", "رحلة إلى البحر ", "Trip – day ", "Cafe\u0301 "];
  const names = stems.map((stem) => `${stem.repeat(6)}1041.numbers`);
  const { page } = await openBrowsePage(Object.fromEntries(names.map((name) => [name, "text"])));
  for (const name of names) {
    const isSuffixVisible = await locateCard(page, name)
      .locator(".name")
      .evaluate((label) => {
        const text = [...label.children].findLast((part) => part.textContent).firstChild;
        const range = new Range();
        range.setStart(text, text.length - "1041.numbers".length);
        range.setEnd(text, text.length);
        const [inner, outer] = [range.getBoundingClientRect(), label.getBoundingClientRect()];
        return inner.left >= outer.left && inner.right <= outer.right;
      });
    expect(isSuffixVisible, name).toBe(true);
  }
});

test("a video's card shows its duration and the frame under the pointer", async () => {
  const root = createTempDirectory();
  const filterGraph = "color=0xdc1e1e:64x48:2:40[a];color=0x1e3cdc:64x48:2:35[b];[a][b]concat";
  execFileSync("ffmpeg", ["-v", "error", "-filter_complex", filterGraph, join(root, "clip.mp4")]);
  const page = await openPage((await startServer(root)).url);
  await page.getByText("1:15").waitFor();
  await locateThumbnail(page, "clip.mp4", "ready").waitFor();
  const scrubber = page.locator(".scrubber");
  for (const [x, color] of [
    [200, BLUE],
    [10, RED],
  ]) {
    await scrubber.hover({ position: { x, y: 50 } });
    await expect
      .poll(async () => measureColorFraction(await readDisplayedImage(scrubber), color))
      .toBeGreaterThan(0.9);
  }
  await page.mouse.move(900, 600);
  await expect.poll(() => countLiveObjectUrls(page)).toBe(1);
});

test("the page escapes names that contain markup or URL syntax", async () => {
  const directory = `<h1 id=injected>"'&amp; ?a=b#c%2F+`;
  const file = "<img id=injected src=x onerror=alert(1)>.txt";
  const { page } = await openBrowsePage({ [`${directory}/${file}`]: "the file's words" });
  await locateCard(page, directory).click();
  await page.reload();
  await expect.poll(() => getCardNames(page)).toEqual([file]);
  await locateCard(page, file).click();
  await page.getByText("the file's words").waitFor();
  expect(await page.getByRole("heading").textContent()).toBe(file);
  expect(await page.locator("[aria-current]").textContent()).toBe(directory);
  expect(await page.title()).toContain(file);
  expect(await page.locator("#injected").count()).toBe(0);
});

test("the page and its thumbnails follow the system theme until the user switches it", async () => {
  const { page } = await openBrowsePage({ "notes.txt": "text" }, { colorScheme: "dark" });
  const getBackgroundColor = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  await locateThumbnail(page, "notes.txt", "ready").waitFor();
  expect(await getBackgroundColor()).toBe("rgb(21, 23, 28)");
  expect(page.getApiQueries("thumbnail").at(-1).theme).toBe("dark");
  await page.getByRole("button", { name: "light theme" }).click();
  await page.reload();
  await locateThumbnail(page, "notes.txt", "ready").waitFor();
  expect(await getBackgroundColor()).toBe("rgb(255, 255, 255)");
  expect(page.getApiQueries("thumbnail").at(-1).theme).toBe("light");
});
