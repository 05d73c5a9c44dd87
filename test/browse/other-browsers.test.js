// Tests the page's main flows in Firefox and WebKit by inspecting screenshots.
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { createPageFill, createPdf } from "../documents/make-pdf.js";
import { createToneInput, encodeMedia } from "../media/clips.js";
import { startServer } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import { BLUE, createSolidImage, GREEN, measureColorFraction, RED } from "../support/images.js";
import { openBrowser, otherBrowsers } from "./other-browsers.js";

const createColorFilter = (rgb, name) =>
  `color=0x${Buffer.from(rgb).toString("hex")}:320x240:5:d=20[${name}];`;

let server;
let documentServer;
beforeAll(async () => {
  const inputArgs = `-f lavfi -i ${createColorFilter(RED, "a")}${createColorFilter(BLUE, "b")}[a][b]concat ${createToneInput(40, 32_000)}`;
  documentServer = await startServer(
    createTempDirectory({
      "pages.pdf": createPdf({ contents: [RED, RED, BLUE].map(createPageFill) }),
      "notes.md": "# Tides\n\nHigh water <b>is</b> at noon.",
      "old.avi": await encodeMedia("avi", inputArgs, "-c:a pcm_u8"),
    }),
  );
});
beforeAll(async () => {
  const createPhoto = (color) => createSolidImage(color, 1500, 1000).png().toBuffer();
  server = await startServer(
    createTempDirectory({
      "album/a.png": await createPhoto(RED),
      "album/b.png": await createPhoto(BLUE),
      "c.png": await createPhoto(GREEN),
    }),
  );
});

describe.each(otherBrowsers)("%s", (name) => {
  let browser;
  beforeAll(async () => {
    browser = await openBrowser(name);
  });
  afterAll(() => browser?.stop());
  const pollColorFraction = (color) =>
    expect.poll(async () => measureColorFraction(await browser.screenshot(), color));

  test("shows cards and a collage, opens a directory, and navigates between previews", async () => {
    await browser.goto(`${server.url}/`);
    for (const color of [RED, BLUE, GREEN]) await pollColorFraction(color).toBeGreaterThan(0.005);
    await browser.click('proofsheet-thumbnail[path="album"]');
    await pollColorFraction(GREEN).toBeLessThan(0.001);
    await pollColorFraction(RED).toBeGreaterThan(0.01);
    await browser.click('proofsheet-thumbnail[path="album/a.png"]');
    await pollColorFraction(RED).toBeGreaterThan(0.25);
    await browser.press("ArrowRight");
    await pollColorFraction(BLUE).toBeGreaterThan(0.25);
    await browser.press("Escape");
    await pollColorFraction(BLUE).toBeLessThan(0.15);
  });

  test("opens a document at a page, and Markdown as text", async () => {
    await browser.goto(`${documentServer.url}/?view=pages.pdf&page=3`);
    await pollColorFraction(BLUE).toBeGreaterThan(0.2);
    await browser.goto(`${documentServer.url}/?view=notes.md`);
    await expect.poll(() => browser.run(() => document.body.textContent)).toMatch(/Tides\s*High water/);
  });

  test("plays and seeks a video that needs transcoding", async () => {
    await browser.goto(`${documentServer.url}/?view=old.avi`);
    await expect
      .poll(() => browser.run(() => document.querySelector("video")?.readyState))
      .toBeGreaterThan(1);
    await browser.run(() => {
      const video = Object.assign(document.querySelector("video"), { muted: true, currentTime: 25 });
      video.play();
    });
    await pollColorFraction(BLUE).toBeGreaterThan(0.05);
  });
});
