import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import sharp from "sharp";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { img, loadAsset, video } from "../../dist/site.js";
import { launchChromium } from "../../scripts/chromium.mjs";
import {
  createQuadrantImage,
  decodePixels,
  expectColor,
  expectQuadrants,
  measureDifference,
} from "../support/images.js";
import { createTrees } from "../sync/trees.js";

const PHOTO = `50% #1, "é" <b>?/it's.jpg`;
const ALT = '"><script>document.title = "ran"</script>';
let browser;
let server;
let assets;

beforeAll(async () => {
  const { originals, derived, sync } = createTrees({
    [PHOTO]: await createQuadrantImage(2000, 1000).jpeg().toBuffer(),
  });
  const input = ["-f", "lavfi", "-i", "testsrc2=s=1920x1080:r=10:d=0.5", "-f", "lavfi", "-i", "sine=d=0.5"];
  execFileSync("ffmpeg", ["-v", "error", ...input, "-c:v", "mpeg4", join(originals, "a clip.mov")]);
  const portrait = ["-f", "lavfi", "-i", "color=orange:s=271x481:r=10:d=0.3,format=yuv444p"];
  execFileSync("ffmpeg", ["-v", "error", ...portrait, join(originals, "portrait.mp4")]);
  expect(await sync()).toMatchObject({ built: 3 });
  assets = { photo: await loadAsset(derived, PHOTO), portrait: await loadAsset(derived, "portrait.mp4") };

  const page = `<!doctype html><meta charset="utf-8"><style>img, video { width: 50vw; height: auto }</style>
    ${img(await loadAsset(derived, PHOTO), { alt: ALT, sizes: "50vw" })}
    ${video(await loadAsset(derived, "a clip.mov"), { attributes: { muted: true } })}`;
  server = createServer(async ({ url }, response) => {
    const path = decodeURIComponent(url.split("?")[0]);
    if (!path.startsWith("/derived/")) return response.setHeader("content-type", "text/html").end(page);
    response.end(await readFile(join(derived, path.slice("/derived/".length))));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  browser = await launchChromium();
});

afterAll(async () => {
  await browser?.close();
  server?.close();
});

test.each([
  { width: 600, density: 1, rendition: "320.webp", preset: 720 },
  { width: 600, density: 2, rendition: "640.webp", preset: 720 },
  { width: 1900, density: 1, rendition: "960.webp", preset: 1080 },
  { width: 2000, density: 2, rendition: "full.webp", preset: 1080 },
])(
  "a viewport of $width px at $density x displays $rendition and plays $preset",
  async ({ width, density, rendition, preset }) => {
    const page = await browser.newPage({ viewport: { width, height: 700 }, deviceScaleFactor: density });
    await page.goto(`http://127.0.0.1:${server.address().port}/`);
    const displayedImage = await page.locator("img").evaluate(async (image) => {
      await image.decode();
      return { url: image.currentSrc, alt: image.alt, title: document.title };
    });
    expect(displayedImage).toEqual({ url: expect.stringContaining(`/${rendition}?v=`), alt: ALT, title: "" });
    await expectQuadrants(await page.locator("img").screenshot());

    const playback = await page.locator("video").evaluate(async (player) => {
      const ended = new Promise((resolve) => player.addEventListener("ended", resolve));
      await player.play();
      await ended;
      return { height: player.videoHeight, hasAudio: player.webkitAudioDecodedByteCount > 0 };
    });
    expect(playback).toEqual({ height: preset, hasAudio: true });
    await page.close();
  },
);

async function openPage(markup, css, isOffline = false) {
  const page = await browser.newPage({ viewport: { width: 700, height: 500 } });
  const body = `<!doctype html><style>${css}</style>${markup}`;
  await page.route("**/own", (route) => route.fulfill({ contentType: "text/html", body }));
  // A request that never gets a response simulates an image that is still loading.
  if (isOffline) await page.route("**/derived/**", () => {});
  await page.goto(`http://127.0.0.1:${server.address().port}/own`, { waitUntil: "domcontentloaded" });
  return page;
}

test("the placeholder shows the image's colors until the image loads", async () => {
  const page = await openPage(img(assets.photo), "img { width: 600px; height: auto }", true);
  await vi.waitFor(async () => expectQuadrants(await page.locator("img").screenshot(), 75), 5000);
  await page.close();
});

test("the placeholder is not visible beside a padded or letterboxed image, or a fullscreen video", async () => {
  const takeScreenshots = async (placeholder) => {
    const tags = ["padded", "tall", "flat"].map((id) =>
      img(assets.photo, { placeholder, attributes: { id } }),
    );
    const page = await openPage(
      tags.join("") + video(assets.portrait, { placeholder, attributes: { controls: false, muted: true } }),
      `img, video { width: 201px; height: 151px } #padded { padding: 20px; border: 9px dotted }
       #tall, #flat { object-fit: contain } #flat { height: 33px }`,
    );
    await page.evaluate(async () => {
      await Promise.all([...document.images].map((image) => image.decode()));
      const player = document.querySelector("video");
      await Promise.all([player.play(), new Promise((resolve) => player.addEventListener("ended", resolve))]);
    });
    const inline = await page.screenshot();
    await page.locator("video").evaluate((player) => player.requestFullscreen());
    const { data, info } = await sharp(await page.screenshot())
      .raw()
      .toBuffer({ resolveWithObject: true });
    // Chromium draws its controls over the lower part.
    const full = await sharp(data, { raw: info })
      .extract({ left: 0, top: 0, width: 700, height: 200 })
      .png()
      .toBuffer();
    await page.close();
    return { inline, full };
  };
  const [blurred, plain] = [await takeScreenshots(true), await takeScreenshots(false)];
  expect(await measureDifference(blurred.inline, plain.inline)).toBeLessThan(0.01);
  expect(await measureDifference(blurred.full, plain.full)).toBeLessThan(0.01);
  const { at: getPixel } = await decodePixels(blurred.full);
  expectColor(getPixel(0.1, 0.5), [0, 0, 0]);
  expectColor(getPixel(0.5, 0.5), [255, 165, 0]);
});
