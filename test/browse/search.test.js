import { symlinkSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { startServer } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import { createSolidImage, RED } from "../support/images.js";
import { createTestService, serveListener } from "../support/mounted.js";
import { locateThumbnail, openPage } from "./browser.js";
import { getCardNames, getStatusText, locateCard, openBrowsePage } from "./page.js";

const red = await createSolidImage(RED).png().toBuffer();
const createPhotoWithDate = (day) =>
  createSolidImage(RED)
    .withExif({ IFD2: { DateTimeOriginal: `${day} 12:00:00` } })
    .jpeg()
    .toBuffer();

test("the page searches subdirectories, keeps the search in the URL, and opens a result", async () => {
  const files = {
    "t/Łódź.png": red,
    "t/2024/05/lodz 2.png": red,
    "t/2024/x.png": red,
    "lodz outside.png": red,
  };
  const { page } = await openBrowsePage(files, { query: "?path=t" });
  await page.getByRole("searchbox").fill("lodz");
  await expect.poll(() => getCardNames(page)).toEqual(["Łódź.png"]);
  await page.getByRole("button", { name: "Subfolders too" }).click();
  await page.reload();
  await expect.poll(() => getStatusText(page)).toBe("2 found");
  expect(await getCardNames(page)).toEqual(["Łódź.png", "lodz 2.png"]);
  await locateThumbnail(page, "t/2024/05/lodz 2.png", "ready").waitFor();
  await locateCard(page, "2024/05/lodz 2.png").getByText("in 2024/05").click();
  const link = await page.getByRole("link", { name: "Download" }).getAttribute("href");
  expect(await (await page.request.get(link)).body()).toEqual(red);
});

test("the page shows a message when the search route is disabled", async () => {
  const settings = { routes: ["page", "list", "events", "thumbnail"] };
  const { page } = await openBrowsePage({ "a/b.png": red }, { settings, query: "?filter=b" });
  await page.getByRole("button", { name: "Search the subfolders" }).click();
  await page.getByText("The subfolders cannot be searched").waitFor();
});

describe("the API", () => {
  const names = [
    "a/cat 1.png",
    "a/b/cat 2.png",
    "denied/cat.png",
    ".hidden/cat.png",
    "bob/cat.png",
    "a/cat bob.png",
  ];
  async function startApi() {
    const files = Object.fromEntries(names.map((name) => [name, red]));
    const root = createTempDirectory({ ...files, "proofsheet.json": '{"deny": ["denied"]}' });
    symlinkSync(root, join(root, "a/loop"));
    symlinkSync(join(root, "bob/cat.png"), join(root, "cat link.png"));
    const service = await createTestService(root, { authorize: (_, path) => !path.includes("bob") });
    const origin = await serveListener(service.listener);
    return (route, query) => fetch(`${origin}/api/${route}?${new URLSearchParams(query)}`);
  }

  test("/api/search applies the policy, authorize and limit", async () => {
    const fetchRoute = await startApi();
    const searchNames = async (query) => {
      const batches = (await (await fetchRoute("search", query)).text()).trim().split("\n").map(JSON.parse);
      return [...batches.flatMap(({ entries }) => entries.map(({ name }) => name)), batches.at(-1).end];
    };
    expect(await searchNames({ q: "CAT" })).toEqual(["a/cat 1.png", "a/b/cat 2.png", "complete"]);
    expect(await searchNames({ q: "2 cat", path: "a" })).toEqual(["b/cat 2.png", "complete"]);
    expect(await searchNames({ q: "cat", limit: 1 })).toEqual(["a/cat 1.png", "limit"]);
    for (const path of ["bob", "denied", ".."])
      expect((await fetchRoute("search", { q: "cat", path })).status).toBe(403);
    expect((await fetchRoute("search", { q: " " })).status).toBe(400);
  });

  test("/api/info with names returns a separate result or error for each name", async () => {
    const fetchRoute = await startApi();
    const results = await (
      await fetchRoute("info", { path: "a", names: "cat 1.png/cat bob.png/gone.png" })
    ).json();
    expect(results).toMatchObject([
      { width: 64 },
      { error: { code: "denied" } },
      { error: { code: "not-found" } },
    ]);
    for (const invalidNames of ["..", "a//b", "x/".repeat(101)])
      expect((await fetchRoute("info", { path: "a", names: invalidNames })).status).toBe(400);
  });
});

test("sorting by date taken requests metadata in batches, and falls back to mtime", async () => {
  const [old, middle, recent] = await Promise.all(
    ["2001:02:03", "2010:01:01", "2020:05:03"].map(createPhotoWithDate),
  );
  const otherFiles = Array.from({ length: 120 }, (_, index) => [`m ${index}.jpg`, middle]);
  const root = createTempDirectory({
    "a.jpg": old,
    "z.jpg": recent,
    "notes.txt": "text",
    ...Object.fromEntries(otherFiles),
  });
  utimesSync(join(root, "notes.txt"), new Date("2015-01-01"), new Date("2015-01-01"));
  const page = await openPage((await startServer(root)).url);
  await page.getByLabel("Sort by").selectOption("taken");
  await expect
    .poll(async () => (await getCardNames(page)).slice(0, 3))
    .toEqual(["z.jpg", "notes.txt", "m 0.jpg"]);
  expect(await locateCard(page, "z.jpg").textContent()).toContain("May 3, 2020");
  await page.getByRole("button", { name: "Reverse the order" }).click();
  await expect.poll(async () => (await getCardNames(page))[0]).toBe("a.jpg");
  expect(page.getApiQueries("info")).toHaveLength(2);
});
