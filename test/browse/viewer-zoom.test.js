import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import sharp from "sharp";
import { beforeAll, expect, test } from "vitest";
import { startServer } from "../support/built.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";
import {
  BLUE,
  createQuadrantImage,
  createSolidImage,
  decodePixels,
  GREEN,
  measureColorFraction,
  measureContrast,
  RED,
  YELLOW,
} from "../support/images.js";
import { openPage } from "./browser.js";

/** Returns an image of 1-pixel stripes, which turns gray under any downscaling. */
function createStripedImage(width, height) {
  const data = Buffer.alloc(width * height, Buffer.from([0, 255]));
  return sharp(data, { raw: { width, height, channels: 1 } });
}

let server;
beforeAll(async () => {
  const frames = await Promise.all(
    [RED, GREEN].map((color) => createSolidImage(color, 200, 200).png().toBuffer()),
  );
  const createAnimation = () => sharp(frames, { join: { animated: true } });
  const files = {
    "a.jpg": await createQuadrantImage(2400, 1600).jpeg().toBuffer(),
    "b small.png": await createQuadrantImage(60, 40).png().toBuffer(),
    "c.heic": readFileSync(getSamplePath("photo.heic")),
    "moving.gif": await createAnimation()
      .gif({ delay: [150, 150] })
      .toBuffer(),
    "moving.webp": await createAnimation()
      .webp({ delay: [150, 150] })
      .toBuffer(),
    "notes.txt": "text",
    "panorama.tif": await createStripedImage(12_000, 300).tiff({ compression: "deflate" }).toBuffer(),
    "screenshot.png": await createStripedImage(300, 12_000).png().toBuffer(),
    "texture.tga": execFileSync("ffmpeg", "-v error -i - -c:v targa -f image2pipe -".split(" "), {
      input: await createStripedImage(12_000, 300).png().toBuffer(),
      maxBuffer: Infinity,
    }),
    "turned.jpg": await createQuadrantImage(800, 400).withMetadata({ orientation: 3 }).jpeg().toBuffer(),
  };
  server = await startServer(createTempDirectory(files));
});

async function openViewer(view, options) {
  const page = await openPage(`${server.url}/?view=${view}`, {
    viewport: { width: 900, height: 600 },
    ...options,
  });
  await page.locator("[data-zoom]").waitFor();
  return page;
}
const getImageBox = (page) => page.locator(".layers").boundingBox();
const measurePhotoFraction = async (page, color) =>
  measureColorFraction(await page.locator(".photo").screenshot(), color);

test("a click zooms to 100% at that point, a drag pans, and Enter restores the fit", async () => {
  const page = await openViewer("a.jpg");
  const fittedBox = await getImageBox(page);
  await page.mouse.click(fittedBox.x + fittedBox.width * 0.8, fittedBox.y + fittedBox.height * 0.8);
  await expect.poll(async () => (await getImageBox(page)).width).toBe(2400);
  expect(await measurePhotoFraction(page, YELLOW)).toBeGreaterThan(0.9);
  for (let dragCount = 0; dragCount < 2; dragCount++) {
    await page.mouse.move(100, 300);
    await page.mouse.down();
    await page.mouse.move(800, 300, { steps: 3 });
    await page.mouse.up();
  }
  expect(await measurePhotoFraction(page, BLUE)).toBeGreaterThan(0.9);
  await page.keyboard.press("Enter");
  await expect.poll(() => getImageBox(page)).toEqual(fittedBox);
});

test("the wheel and a pinch zoom, and a drag while zoomed pans instead of swiping", async () => {
  const page = await openViewer("a.jpg", { hasTouch: true });
  const fittedBox = await getImageBox(page);
  await page.mouse.move(450, 300);
  await page.mouse.wheel(0, -100);
  await expect.poll(async () => (await getImageBox(page)).width).toBeGreaterThan(fittedBox.width * 1.2);
  await page.mouse.wheel(0, 100);
  await expect.poll(() => getImageBox(page)).toEqual(fittedBox);

  const cdpSession = await page.context().newCDPSession(page);
  const dispatchTouch = (type, ...xs) =>
    cdpSession.send("Input.dispatchTouchEvent", {
      type,
      touchPoints: xs.map((x, id) => ({ x, y: 300, id })),
    });
  await dispatchTouch("touchStart", 400, 500);
  await dispatchTouch("touchMove", 300, 600);
  await dispatchTouch("touchEnd");
  await expect.poll(async () => (await getImageBox(page)).width / fittedBox.width).toBeCloseTo(3, 1);
  const { x } = await getImageBox(page);
  await dispatchTouch("touchStart", 600);
  await dispatchTouch("touchMove", 400);
  await dispatchTouch("touchEnd");
  await expect.poll(async () => (await getImageBox(page)).x).toBeCloseTo(x - 200, -1);
  expect(page.url()).toContain("a.jpg");
});

test.each([
  ["panorama.tif", "width"],
  ["screenshot.png", "height"],
  ["texture.tga", "width"],
])(
  "the viewer shows the oversized %s at full resolution, and loads only the visible tile",
  async (name, side) => {
    const page = await openViewer(name);
    await page.keyboard.press("Enter");
    await expect.poll(async () => (await getImageBox(page))[side]).toBe(12_000);
    await page.locator(".detail [state=ready]").waitFor();
    const clip = { x: 400, y: 250, width: 100, height: 100 };
    await expect.poll(async () => measureContrast(await page.screenshot({ clip }))).toBeGreaterThan(110);
    expect(new Set(page.getApiQueries("preview").flatMap(({ crop }) => crop ?? [])).size).toBe(1);
  },
);

test("the arrow keys go to the next file after a click on a small image", async () => {
  const page = await openViewer("b small.png");
  await page.locator(".photo").click();
  await expect.poll(async () => (await getImageBox(page)).width).toBe(120);
  await page.keyboard.press("ArrowRight");
  await page.getByRole("heading", { name: "c.heic" }).waitFor();
});

test.each(["moving.gif", "moving.webp"])("the viewer animates %s until it is paused", async (name) => {
  const page = await openViewer(name);
  await page.locator(".animation").waitFor();
  for (const color of [GREEN, RED])
    await expect.poll(() => measurePhotoFraction(page, color)).toBeGreaterThan(0.05);
  await page.getByRole("button", { name: "Pause" }).click();
  await page.locator(".animation").waitFor({ state: "detached" });
});

test("crop returns a region of the oriented image, and rejects invalid regions and text files", async () => {
  const { data } = await server.thumbnail("turned.jpg", { crop: "0,0,0.5,0.5", width: 1000 });
  expect(await decodePixels(data)).toMatchObject({ width: 400, height: 200 });
  expect(await measureColorFraction(data, YELLOW)).toBeGreaterThan(0.95);
  const fullImage = (await server.thumbnail("c.heic", { width: 4000, type: "png" })).data;
  const { width, height } = await decodePixels(fullImage);
  const rightHalf = await server.thumbnail("c.heic", { width: 4000, type: "png", crop: "0.5,0,0.5,1" });
  const expected = sharp(fullImage).extract({ left: width / 2, top: 0, width: width / 2, height });
  expect((await sharp(rightHalf.data).raw().toBuffer()).equals(await expected.raw().toBuffer())).toBe(true);
  for (const [path, crop] of [
    ["a.jpg", "0,0,2,1"],
    ["a.jpg", "0,0,0,1"],
    ["a.jpg", "1,2"],
    ["notes.txt", "0,0,1,1"],
  ])
    expect((await server.thumbnail(path, { crop })).error.code).toBe("bad-request");
});

test("the zoom button zooms in on the center, as the Enter key does", async () => {
  const readZoomedImage = async (zoomIn) => {
    const page = await openViewer("a.jpg");
    await zoomIn(page);
    await page.locator('[data-zoom="in"]').waitFor();
    return page.locator("[data-zoom] > *").first().boundingBox();
  };
  const expected = await readZoomedImage((page) => page.keyboard.press("Enter"));
  expect(expected.width).toBeGreaterThan(900);
  expect(await readZoomedImage((page) => page.getByRole("button", { name: /^Zoom:/ }).click())).toEqual(
    expected,
  );
});
