import { zipSync } from "fflate";
import iconv from "iconv-lite";
import { beforeAll, expect, test } from "vitest";
import { createTar } from "../packages/make-archives.js";
import { startServer } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import { createSolidImage, measureColorFraction, RED } from "../support/images.js";
import { createTestService, serveListener } from "../support/mounted.js";
import { openPage } from "./browser.js";
import { setHidden } from "./page.js";

const mapNumbers = (count, createItem) => Array.from({ length: count }, (_, index) => createItem(index + 1));
const CODE = `def f():\n\n\treturn "${"long ".repeat(2000)}"  # <b>end</b>`;
const MARKUP = '<script>document.title = "ran"</script><img src="missing.png">';

let root;
let server;
beforeAll(async () => {
  const plot = (await createSolidImage(RED).png().toBuffer()).toString("base64");
  const cell = { cell_type: "code", source: "plot()", outputs: [{ data: { "image/png": plot } }] };
  root = createTempDirectory({
    "code.py": CODE,
    "long.log": mapNumbers(3000, (n) => `line ${n}`).join("\n"),
    "endless.log": "x\n".repeat(50_001),
    "wide.log": `${"word ".repeat(199)}ends\n`.repeat(2200),
    "prices.csv": iconv.encode(
      "Preisliste\nStraße;Größe;Preis\nMüllerstraße;groß;1,50\nKönigsallee;<i>schön</i>;12,00\n",
      "cp1252",
    ),
    "guide.md": `# Guide\n\n${MARKUP}\n\n- [site](https://example.com/) [bad](javascript:void(0)) ![x](missing.png)\n`,
    "page.html": `<!doctype html>${MARKUP}`,
    "plots.ipynb": JSON.stringify({ cells: [cell] }),
    "faulty.json": `[${mapNumbers(100, String)}, oops, "last"]`,
    "few.tar": createTar([["d/last.txt", "x"]]),
    "many.zip": zipSync(Object.fromEntries(mapNumbers(2500, (n) => [`d/${n}.txt`, new Uint8Array(1)]))),
    "picture.txt": await createSolidImage(RED).png().toBuffer(),
    "empty.txt": "",
    ".hidden.txt": "hidden",
  });
  server = await startServer(root);
});

const openViewer = (view) => openPage(`${server.url}/?view=${view}`);
const fetchContent = async (path) => (await server.get("/api/content", { path })).json();
const selectAllText = (page) =>
  page.locator(".reader").evaluate((reader) => {
    getSelection().selectAllChildren(reader);
    return String(getSelection()).trim();
  });

test("the viewer highlights code, preserves its text in a selection, and scrolls or wraps it", async () => {
  const page = await openViewer("code.py");
  expect(await selectAllText(page)).toBe(CODE);
  const getTextColor = (locator) => locator.evaluate((element) => getComputedStyle(element).color);
  expect(await getTextColor(page.getByText("def", { exact: true }))).not.toBe(
    await getTextColor(page.locator(".reader")),
  );
  const hasOverflow = () =>
    page.locator(".reader").evaluate((element) => element.scrollWidth > element.clientWidth);
  expect(await hasOverflow()).toBe(true);
  await page.getByRole("button", { name: "Wrap" }).click();
  await expect.poll(hasOverflow).toBe(false);
});

test("the viewer makes the end of a long text searchable and reachable by key, and keeps its position in a hidden tab", async () => {
  const page = await openViewer("long.log");
  const lastLine = page.getByText("line 3000");
  await lastLine.waitFor({ state: "attached" });
  await page.keyboard.press("End");
  const isInView = () => lastLine.evaluate((line) => line.getBoundingClientRect().bottom < innerHeight);
  await expect.poll(isInView).toBe(true);
  await setHidden(page, true);
  await lastLine.waitFor({ state: "hidden" });
  await setHidden(page, false);
  await lastLine.waitFor();
  expect(await isInView()).toBe(true);
  await page.keyboard.press("Home");
  await expect.poll(isInView).toBe(false);
  expect(await page.evaluate(() => window.find("line 2999"))).toBe(true);
});

test("the viewer detects a table's encoding, separator and header, and copies it as cells", async () => {
  const page = await openViewer("prices.csv");
  await page.getByRole("cell", { name: "<i>schön</i>" }).waitFor();
  expect(await page.getByRole("columnheader").allTextContents()).toEqual(["Straße", "Größe", "Preis"]);
  expect(await selectAllText(page)).toMatch(/^Preisliste\n.*Müllerstraße\tgroß\t1,50\n/s);
});

test.each(["guide.md", "page.html"])(
  "the viewer never executes the markup in %s, and shows it under Source",
  async (name) => {
    const page = await openViewer(name);
    if (name === "guide.md") {
      await page.getByRole("heading", { name: "Guide", level: 1 }).waitFor();
      expect(
        await page
          .locator(".reader :is(a, img, script)")
          .evaluateAll((elements) => elements.map(({ href }) => href)),
      ).toEqual(["https://example.com/"]);
    }
    await page.getByRole("button", { name: "Source" }).click();
    await page.locator(".reader.code").getByText(MARKUP).waitFor();
    expect(await page.title()).toContain(name);
  },
);

test("the viewer shows a notebook's plots, an archive's last file, and an image with a text extension", async () => {
  const page = await openViewer("plots.ipynb");
  expect(await measureColorFraction(await page.locator(".reader img").screenshot(), RED)).toBeGreaterThan(
    0.9,
  );
  await page.goto(`${server.url}/?view=many.zip`);
  await page.getByText("d/2500.txt").waitFor({ state: "attached" });
  expect(await page.locator("tbody tr").count()).toBe(2500);
  await page.goto(`${server.url}/?view=few.tar`);
  await page.getByRole("cell", { name: "d/last.txt" }).waitFor();
  await page.goto(`${server.url}/?view=picture.txt`);
  await page.locator(".photo[data-zoom]").waitFor();
  await page.goto(`${server.url}/?view=empty.txt`);
  await page.getByText("There is nothing to read").waitFor();
});

test("/api/content reports the limit that truncated a text, and does not truncate invalid JSON", async () => {
  const wideContent = await fetchContent("wide.log");
  expect(wideContent.cutAt).toBe("2 MiB");
  expect(wideContent.blocks[0].lines.at(-1)[0].text).toMatch(/ends$/);
  expect(JSON.stringify(await fetchContent("faulty.json"))).toContain("last");
  await (await openViewer("endless.log")).getByText("Only the first 50,000 lines are shown").waitFor();
});

test("/api/content applies the policy, authorize and routes before its ETag", async () => {
  expect((await fetchContent(".hidden.txt")).code).toBe("denied");
  expect((await fetchContent("picture.txt")).code).toBe("unsupported");
  expect((await fetchContent(".")).code).toBe("unsupported");
  let isAllowed = true;
  const fetchContentStatus = async (origin, headers) =>
    (await fetch(`${origin}/api/content?path=code.py`, { headers })).status;
  const origin = await serveListener(
    (await createTestService(root, { authorize: () => isAllowed })).listener,
  );
  const headers = {
    "if-none-match": (await fetch(`${origin}/api/content?path=code.py`)).headers.get("etag"),
  };
  expect(await fetchContentStatus(origin, headers)).toBe(304);
  isAllowed = false;
  expect(await fetchContentStatus(origin, headers)).toBe(403);
  expect(
    await fetchContentStatus(
      await serveListener((await createTestService(root, { routes: ["preview"] })).listener),
    ),
  ).toBe(404);
});
