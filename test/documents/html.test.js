import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import iconv from "iconv-lite";
import { describe, expect, test } from "vitest";
import { thumbnail } from "../../dist/index.js";
import { renderThumbnail } from "../support/built.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";
import {
  BLUE,
  createSolidImage,
  expectQuadrants,
  GREEN,
  measureColorFraction,
  measureContrast,
  measureDifference,
  RED,
  YELLOW,
} from "../support/images.js";
import { repeatMarkup } from "./make-office.js";
import { findOnPath, MAGENTA, startConnectionCounter } from "./support.js";

const sampleHtml = readFileSync(getSamplePath("page.html"), "utf8");
const createPng = (color) => createSolidImage(color).png().toBuffer();
const magenta = await createPng(MAGENTA);
const FULL_VIEWPORT_STYLE = "position:fixed;inset:0;width:100%;height:100%";
const browsers = ["chromium-headless-shell", "chromium"].map(findOnPath).filter(Boolean);

describe.each(browsers.length > 0 ? browsers : ["chromium"])("HTML rendering in %s", (chromium) => {
  const options = { programs: { chromium } };

  test("loads styles, images and frames from the root for every URL form", async () => {
    const root = createTempDirectory({
      "a b#1/100%?.html": `<!doctype html><link rel="stylesheet" href="../css/main.css?v=2">
        <img src="caf%C3%A9 %231.png"><img src="/green.png"><div></div><iframe src="frame.htm#top"></iframe>`,
      "a b#1/café #1.png": await createPng(RED),
      "a b#1/frame.htm": `<body style="background: rgb(${YELLOW})">`,
      "green.png": await createPng(GREEN),
      "css/main.css":
        '@import "more.css"; body { margin: 0 } body > * { float: left; width: 50vw; height: 50vh; border: 0 }',
      "css/more.css": "div { background: url(blue.png) }",
      "css/blue.png": await createPng(BLUE),
    });
    const image = await thumbnail(join(root, "a b#1/100%?.html"), { root, assets: true, ...options });
    expect(image).toMatchObject({ width: 360, height: 240 });
    await expectQuadrants(image.data);
  });

  test("runs no script, sends no request and renders no denied or external file", async () => {
    const connectionCounter = await startConnectionCounter(magenta);
    const secrets = { "a.png": magenta, "a.html": `<body bgcolor="#f0f">` };
    const outside = createTempDirectory(secrets);
    const locations = [
      connectionCounter.url,
      `file://${outside}`,
      outside,
      `../../..${outside}`,
      `..%2f..%2f..${outside}`,
      "private",
    ];
    const links = locations.map(
      (
        location,
      ) => `<img style="${FULL_VIEWPORT_STYLE}" src="${location}/a.png"><object style="${FULL_VIEWPORT_STYLE}" data="${location}/a.html"></object>
        <iframe style="${FULL_VIEWPORT_STYLE}" sandbox srcdoc="<img src='${location}/a.png'>"></iframe><iframe style="position:fixed;inset:0" src="${location}/a.html"></iframe>
        ${["preconnect", "dns-prefetch", "prefetch", "prerender", "stylesheet", "icon"].map((rel) => `<link rel="${rel}" href="${location}/a.html">`).join("")}`,
    );
    const others = {
      "private/a.png": magenta,
      "private/a.html": secrets["a.html"],
      "next.html": secrets["a.html"],
    };
    const activeContent = `<meta http-equiv="refresh" content="0; url=next.html"><body onload="document.write('<body bgcolor=#f0f>')">`;
    const { data } = await renderThumbnail("a.html", sampleHtml + activeContent + links.join(""), {
      siblingFiles: others,
      deny: ["private"],
      sandbox: "off",
      ...options,
    });
    expect(await measureColorFraction(data, MAGENTA)).toBe(0);
    expect(await measureColorFraction(data, YELLOW)).toBeGreaterThan(0.2);
    expect(connectionCounter.connections).toBe(0);
  });

  test("keeps no state between pages", async () => {
    const html = `<img style="${FULL_VIEWPORT_STYLE}" src="a.png"><div style="height: 9000px"></div><input autofocus>`;
    for (const color of [RED, BLUE, undefined, GREEN]) {
      const others = color && { "a.png": await createPng(color) };
      const { data } = await renderThumbnail("a.html", html, { siblingFiles: others, ...options });
      expect(await measureColorFraction(data, color ?? [255, 255, 255])).toBeGreaterThan(0.95);
    }
    await expectQuadrants((await renderThumbnail("a.html", sampleHtml, options)).data);
  });
});

test.each([
  [{ dpr: 2 }, 720, 480],
  [{ preview: true }, 1920, 1920],
])("thumbnail of an HTML page fills the box with %o", async (options, width, height) => {
  const image = await renderThumbnail("a.html", sampleHtml, options);
  expect(image).toMatchObject({ width, height });
  await expectQuadrants(image.data);
});

test.each([
  [
    "fades in",
    `${sampleHtml}<style>div { animation: in 60s both } @keyframes in { from { opacity: 0 } }</style>`,
  ],
  [
    "focuses a field below the viewport",
    `${sampleHtml}<input autofocus style="position:absolute;top:9000px">`,
  ],
  ["has megabytes of script first", `<script>${"if (a<b) c();".repeat(500_000)}</script>${sampleHtml}`],
  [
    "has half a million rows",
    `${sampleHtml}<table style="position:absolute;top:100vh">${"<tr><td>1<td>2".repeat(500_000)}`,
  ],
  [
    "has thousands of images",
    `${sampleHtml}<p style="position:absolute;top:100vh">${repeatMarkup(5000, (n) => `<img src="${n}.png">`)}`,
  ],
  ["is XHTML", `<?xml version="1.0"?><html><script src="a.js"/>${sampleHtml}</html>`],
  [
    "embeds itself in a frame",
    `${sampleHtml}<iframe hidden src="a.html"></iframe><iframe hidden src="a.html?b"></iframe>`,
  ],
])("thumbnail renders the top of a page that %s", async (_name, html) => {
  await expectQuadrants((await renderThumbnail("a.html", html)).data);
});

test("thumbnail uses a font linked by an HTML page", async () => {
  const html =
    '<style>@font-face { font-family: a; src: url(a.ttf) }</style><p style="font: 200px a, serif">Aa';
  const others = {
    "a.ttf": readFileSync(execFileSync("fc-match", ["--format=%{file}", "monospace"], { encoding: "utf8" })),
  };
  const [withoutFont, withFont] = [
    await renderThumbnail("a.html", html),
    await renderThumbnail("a.html", html, { siblingFiles: others }),
  ];
  expect(await measureDifference(withoutFont.data, withFont.data)).toBeGreaterThan(0.5);
});

test.each([
  ["utf-16le", "\ufeff", "Größe, café, 日本語"],
  ["utf-16be", '\ufeff<meta charset="utf-8">', "Größe, café, 日本語"],
  ["windows-1252", "", "Die Größe der Äpfel: 1,50 € für Jürgen"],
  ["windows-1252", '<meta charset="utf-8">', "Die Größe der Äpfel: 1,50 € für Jürgen"],
  ["shift_jis", '<meta charset="Shift_JIS">', "日本語のページ"],
  ["koi8-r", '<meta http-equiv="Content-Type" content="text/html; charset=koi8-r">', "Привет"],
])("HTML in %s with the prefix %j renders the same as UTF-8", async (encoding, prefix, text) => {
  const body = `<p style="font-size: 90px">${text}`;
  const [utf8Image, legacyImage] = [
    await renderThumbnail("a.html", body),
    await renderThumbnail("a.html", iconv.encode(prefix + body, encoding)),
  ];
  expect(await measureContrast(utf8Image.data)).toBeGreaterThan(10);
  expect(await measureDifference(utf8Image.data, legacyImage.data)).toBe(0);
});

test.each(["a.doc", "a.XLS", "page", "a.pdf"])("HTML content named %s is rendered as HTML", async (name) => {
  await expectQuadrants((await renderThumbnail(name, sampleHtml)).data);
});

test("HTML that starts with an svg element is rendered as HTML", async () => {
  await expectQuadrants(
    (await renderThumbnail("a.html", `<svg style="position:fixed" width="9" height="9"></svg>${sampleHtml}`))
      .data,
  );
});

test.each([
  ["a.vue", sampleHtml],
  ["a.md", sampleHtml],
  ["a.txt", sampleHtml],
  ["a.jsx", '<svg viewBox="0 0 1 1"><rect width="1" height="1" fill="rgb(220, 30, 30)"/></svg>'],
  ["script", `print("""${sampleHtml}""")`],
])("markup in %s is rendered as text", async (name, content) => {
  const { data } = await renderThumbnail(name, content, { programs: { chromium: "/nowhere/chromium" } });
  expect(await measureColorFraction(data, RED)).toBeLessThan(0.05);
});
