// Tests each image option, on files whose colors identify the region, page or frame.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import sharp from "sharp";
import { describe, expect, test } from "vitest";
import { createService, thumbnail, thumbnails } from "../../dist/index.js";
import { encodeTiffPage, TIFF_HEADER } from "../../src/parsers/tiff-writer.ts";
import {
  createInputArguments,
  createQuadrantInput,
  encodeMedia,
  encodeToPipe,
  H264,
} from "../media/clips.js";
import { createZip } from "../packages/make-zip.js";
import { renderThumbnail, runCli, startServer } from "../support/built.js";
import { createTempDirectory, getSamplePath, repoRoot } from "../support/files.js";
import {
  BLUE,
  createQuadrantImage,
  createSolidImage,
  decodePixels,
  expectColor,
  expectQuadrants,
  GREEN,
  measureColorFraction,
  measureContrast,
  measureDifference,
  RED,
  YELLOW,
} from "../support/images.js";

const COLORS = [RED, GREEN, BLUE];
const writeTempFile = (name, content) => join(createTempDirectory({ [name]: content }), name);
const getSize = ({ width, height }) => [width, height];
const getCenterColor = async ({ data }) => (await decodePixels(data)).at(0.5, 0.5);
const toHex = (color) => Buffer.from(color).toString("hex");

async function expectCenterColors(path, requests, colors) {
  for (const [index, result] of (await thumbnails(path, requests)).entries())
    expectColor(await getCenterColor(result), colors[index], 24);
}

describe("fit: cover", () => {
  const withExifRotation = (image) => image.rotate(270).withMetadata({ orientation: 6 });
  test.each([
    ["a.jpg", () => createQuadrantImage(800, 400).jpeg().toBuffer()],
    ["turned.jpg", () => withExifRotation(createQuadrantImage(800, 400)).jpeg().toBuffer()],
    ["a.tif", () => createQuadrantImage(800, 400).tiff().toBuffer()],
    ["a.mp4", () => encodeMedia("mp4", createQuadrantInput({ width: 800, height: 400 }), H264)],
    ["a.cbz", async () => createZip({ "1.png": await createQuadrantImage(800, 400).png().toBuffer() })],
    [
      "a.mp3",
      async () =>
        encodeMedia(
          "mp3",
          "-f lavfi -i sine=d=0.3",
          createInputArguments(await createQuadrantImage(800, 400).png().toBuffer()),
          "-map 0 -map 1 -c:v copy",
        ),
    ],
  ])("decodes %s large enough for the crop, and for a height-only request", async (name, createBytes) => {
    const path = writeTempFile(name, await createBytes());
    const square = await thumbnail(path, { width: 200, height: 200, fit: "cover" });
    expect(getSize(square)).toEqual([200, 200]);
    await expectQuadrants(square.data);
    expect(getSize(await thumbnail(path, { height: 300 }))).toEqual([600, 300]);
    expect(getSize(await thumbnail(path, { width: 4000, height: 4000, fit: "cover" }))).toEqual([400, 400]);
  });

  test("keeps the region that position selects", async () => {
    const path = writeTempFile("a.png", await createQuadrantImage(400, 400).png().toBuffer());
    const createStripRequest = (position, width, height) => ({ width, height, fit: "cover", position });
    const [top, corner, right] = await thumbnails(path, [
      createStripRequest("top", 100, 20),
      createStripRequest("bottom-left", 100, 20),
      createStripRequest("right", 20, 100),
    ]);
    expect(await measureColorFraction(top.data, RED)).toBeGreaterThan(0.4);
    expect(await measureColorFraction(corner.data, BLUE)).toBeGreaterThan(0.4);
    expect(await measureColorFraction(right.data, YELLOW)).toBeGreaterThan(0.4);
  });

  test.each([1, 2, 5, 6, 8])(
    "keeps the same region of a JPEG with orientation %i when cropping during decoding",
    async (orientation) => {
      const path = writeTempFile(
        "a.jpg",
        await createQuadrantImage(400, 300).withMetadata({ orientation }).jpeg().toBuffer(),
      );
      const requests = ["top-right", "bottom-left", undefined].flatMap((position) => [
        { width: 120, height: 30, fit: "cover", type: "png", position },
        { width: 30, height: 900, fit: "cover", type: "png", position },
      ]);
      for (const [index, { data }] of (await thumbnails(path, requests)).entries())
        expect(await measureDifference((await thumbnail(path, requests[index])).data, data)).toBeLessThan(3);
    },
  );

  test("keeps the subject with position: attention", async () => {
    const subject = { input: await createQuadrantImage(80, 80).png().toBuffer(), left: 500, top: 10 };
    const png = await createSolidImage([128, 128, 128], 600, 100).composite([subject]).png().toBuffer();
    const { data } = await renderThumbnail("a.png", png, {
      width: 100,
      height: 100,
      fit: "cover",
      position: "attention",
    });
    expect(await measureColorFraction(data, RED)).toBeGreaterThan(0.05);
  });

  test("keeps the top of a document and the center of an SVG by default", async () => {
    const bands = COLORS.map(
      (color, index) => `<rect y="${index * 100}" width="100" height="100" fill="#${toHex(color)}"/>`,
    );
    const svg = Buffer.from(
      `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 100 300">${bands.join("")}</svg>`,
    );
    const square = [{ width: 50, height: 50, fit: "cover" }];
    await expectCenterColors(writeTempFile("a.svg", svg), square, [GREEN]);
    await expectCenterColors(
      writeTempFile("a.cbz", createZip({ "1.png": await sharp(svg).png().toBuffer() })),
      square,
      [RED],
    );
  });

  test("fills a large box with a directory's photos", async () => {
    const directory = createTempDirectory({
      "a.png": await createSolidImage(RED, 1300, 1300).png().toBuffer(),
    });
    const result = await thumbnail(directory, { width: 1200, height: 630, fit: "cover" });
    expect(getSize(result)).toEqual([1200, 630]);
    expect(await measureColorFraction(result.data, RED)).toBe(1);
  });
});

test("AVIF keeps transparency, and JPEG flattens it onto background over white", async () => {
  const path = writeTempFile("a.png", await createSolidImage(RED).ensureAlpha(0).png().toBuffer());
  const jpegs = [undefined, "transparent", "rgb(0 0 255 / 50%)", "hsl(120, 100%, 50%)"].map((background) => ({
    type: "jpeg",
    background,
  }));
  await expectCenterColors(path, jpegs, [
    [255, 255, 255],
    [255, 255, 255],
    [128, 128, 255],
    [0, 255, 0],
  ]);
  expect((await getCenterColor(await thumbnail(path, { type: "avif" })))[3]).toBe(0);
});

test.each(["webp", "jpeg", "avif"])("a lower quality produces a smaller %s", async (type) => {
  const [low, high] = await thumbnails(
    getSamplePath("guide.md"),
    [10, 90].map((quality) => ({ type, quality })),
  );
  expect(low.data.length).toBeLessThan(high.data.length / 1.5);
});

test.each(["guide.md", "prices.csv"])(
  "thumbnails() of %s equals separate thumbnail() calls, under any memory limit",
  async (name) => {
    const requests = [200, 1600, 400].map((width) => ({ width }));
    const separateResults = await Promise.all(
      requests.map((request) => thumbnail(getSamplePath(name), request)),
    );
    for (const options of [{}, { limits: { residentBytes: "256M" } }]) {
      const batchResults = await thumbnails(getSamplePath(name), requests, options);
      expect(batchResults.map(({ data }) => toHex(data))).toEqual(
        separateResults.map(({ data }) => toHex(data)),
      );
    }
  },
);

describe("the page option", () => {
  /**
   * Returns a TIFF with one page per color, each wider than the previous. Page `reducedIndex` is marked as a
   * reduced-resolution image.
   */
  function createMultipageTiff(colors, reducedIndex) {
    const parts = [TIFF_HEADER];
    for (const [index, color] of colors.entries()) {
      const size = { width: 20 + index, height: 10 };
      const data = Buffer.alloc(size.width * size.height * 3, Buffer.from(color));
      const pageLayout = { position: Buffer.concat(parts).length, isLast: index === colors.length - 1 };
      const [directory, ...dataParts] = encodeTiffPage(
        { ...size, data, channels: 3, model: "rgb" },
        pageLayout,
      );
      if (index === reducedIndex) {
        directory.copyWithin(14, 2).write("fe0004000100000001000000", 2, "hex");
        directory[0]++;
      }
      parts.push(directory, ...dataParts);
    }
    return Buffer.concat(parts);
  }
  const createPng = (color) => createSolidImage(color).png().toBuffer();
  const createComic = async () =>
    createZip({
      "p10.png": await createPng(BLUE),
      "p1.png": await createPng(RED),
      "p2.png": await createPng(GREEN),
    });

  test.each([
    ["a.tif", () => createMultipageTiff(COLORS)],
    ["with-preview.tif", () => createMultipageTiff([RED, YELLOW, GREEN, BLUE], 1)],
    ["a.cbz", createComic],
  ])("selects each page of %s, and fails with not-found past the last", async (name, createBytes) => {
    const path = writeTempFile(name, await createBytes());
    await expectCenterColors(path, [{ page: 3 }, {}, { page: 2 }], [BLUE, RED, GREEN]);
    await expect(thumbnail(path, { page: 4 })).rejects.toMatchObject({
      code: "not-found",
      message: expect.stringContaining("has 3"),
    });
  });

  test("responds 404 to a polling client for a page out of range, and still serves other pages", async () => {
    const server = await startServer(createTempDirectory({ "a.cbz": await createComic() }));
    const getStatus = async (page) =>
      (await server.get("/api/thumbnail", { path: "a.cbz", page, wait: 0 })).status;
    await expect.poll(() => getStatus(4), { interval: 300 }).toBe(404);
    await expect.poll(() => getStatus(3)).toBe(200);
    await server.stop();
  });
});

describe("the time option", () => {
  /** Returns FFmpeg input arguments for one second of each color, at `rate` frames per second. */
  const createColorSequenceInput = (rate) => {
    const parts = COLORS.map(
      (color, index) => `color=0x${toHex(color)}:64x48:${rate}:d=1,format=gbrp[c${index}];`,
    );
    return ["-f", "lavfi", "-i", `${parts.join("")}[c0][c1][c2]concat=3`];
  };
  test.each([
    ["a.mp4", () => encodeMedia("mp4", createColorSequenceInput(10), "-c:v libx264 -pix_fmt yuv420p -g 7")],
    ["slides.mp4", () => encodeMedia("mp4", createColorSequenceInput(10), "-vf fps=1", H264)],
    ["a.ts", () => encodeMedia("ts", createColorSequenceInput(10), H264)],
    ["live.mkv", () => encodeToPipe("matroska", createColorSequenceInput(10), H264, "-live 1")],
    ["a.gif", () => encodeMedia("gif", createColorSequenceInput(2))],
    ["a.png", () => encodeMedia("apng", createColorSequenceInput(2))],
    [
      "a.webp",
      async () =>
        sharp(await encodeMedia("gif", createColorSequenceInput(2)), { pages: -1 })
          .webp()
          .toBuffer(),
    ],
  ])("selects the frame of %s at that time, and the last frame past the end", async (name, createBytes) => {
    const times = [0, 1, 1.95, 1e6].map((time) => ({ time }));
    const path = writeTempFile(name, await createBytes());
    // A GIF's palette is coarse.
    for (const [index, result] of (await thumbnails(path, times)).entries())
      expectColor(await getCenterColor(result), [RED, GREEN, GREEN, BLUE][index], 45);
  });

  test.each(["moving.avif", "moving.jxl"])("uses the per-frame delays of %s", async (name) => {
    const path = join(repoRoot, "test/fixtures/heif", name);
    const [first, second, last] = await thumbnails(path, [{ time: 0 }, { time: 0.39 }, { time: 9 }]);
    expectColor(await getCenterColor(first), [0, 0, 0]);
    await expectQuadrants(second.data);
    expect((await decodePixels(last.data)).at(0.75, 0.5)[3]).toBe(0);
  });

  test("is ignored for a still image", async () => {
    await expectCenterColors(
      writeTempFile("a.png", await createSolidImage(RED).png().toBuffer()),
      [{ time: 9 }],
      [RED],
    );
  });
});

test("a table fills a box of the maximum height", async () => {
  const csv = Array.from({ length: 600 }, (_, row) => `a,b,c,d,e,${row}`).join("\n");
  const { data } = await renderThumbnail("a.csv", csv, { width: 300, height: 8192, type: "png" });
  const bottomStrip = await sharp(data).extract({ left: 0, top: 8000, width: 300, height: 100 }).toBuffer();
  expect(await measureContrast(bottomStrip)).toBeGreaterThan(10);
});

describe("limits", () => {
  test.each([
    [{ width: 0 }, "bad-request"],
    [{ height: 1.5 }, "bad-request"],
    [{ dpr: 4.1 }, "bad-request"],
    [{ time: Number.NaN }, "bad-request"],
    [{ fit: "fill" }, "bad-request"],
    [{ background: "bleu" }, "bad-request"],
    [{ width: 8193 }, "too-large"],
    [{ height: 4097, dpr: 2 }, "too-large"],
  ])("%j is rejected before the file is opened", async (request, code) => {
    await expect(thumbnail("/missing", request)).rejects.toMatchObject({ code });
  });

  test("thumbnails() accepts at most 64 requests", async () => {
    const createRequests = (length) => Array.from({ length }, (_, index) => ({ width: index + 1 }));
    const path = writeTempFile("a.png", await createSolidImage(RED).png().toBuffer());
    expect((await thumbnails(path, createRequests(64))).map(({ width }) => ({ width }))).toEqual(
      createRequests(64),
    );
    await expect(thumbnails(path, createRequests(65))).rejects.toMatchObject({ code: "too-large" });
  });

  test("a request that exceeds the memory budget fails without affecting other requests for the file", async () => {
    const root = createTempDirectory({ "a.png": await createSolidImage(RED).png().toBuffer() });
    const service = await createService({ root, cacheDir: createTempDirectory(), memory: "600M" });
    const huge = { width: 8192, height: 8192, fit: "contain", type: "avif" };
    await expect(service.thumbnail("a.png", huge)).rejects.toMatchObject({ code: "too-large" });
    expectColor(await getCenterColor(await service.thumbnail("a.png")), RED);
    await service.close();
  });
});

test("large images do not evict thumbnails from the cache, and equivalent options share an entry", async () => {
  const root = createTempDirectory({ "a.png": await createSolidImage(RED).png().toBuffer() });
  const cache = { memoryEntries: 1, diskEntries: 0 };
  const service = await createService({ root, cacheDir: createTempDirectory(), cache });
  await service.thumbnail("a.png", { dpr: 3 });
  await service.thumbnail("a.png", { width: 1200, height: 630 });
  expect((await service.thumbnail("a.png", { dpr: 3, position: "top" })).cache).toBe("memory");
  await service.close();
});

test("the CLI and HTTP return the same image as thumbnail(), and -o selects the type", async () => {
  const root = createTempDirectory({ "a.png": await createQuadrantImage().png().toBuffer() });
  const request = { width: 90, height: 30, fit: "contain", quality: 60, dpr: 1.5, background: "00ff00" };
  const { data } = await thumbnail(join(root, "a.png"), { ...request, background: "lime", type: "jpeg" });
  const flags = Object.entries(request).map(([name, value]) => `--${name}=${value}`);
  const output = join(createTempDirectory(), "a.jpg");
  await runCli(["thumb", join(root, "a.png"), "-o", output, ...flags]);
  expect(readFileSync(output).equals(data)).toBe(true);
  const server = await startServer(root);
  const response = await server.get("/api/thumbnail", {
    path: "a.png",
    ...request,
    type: "jpeg",
    wait: 30_000,
  });
  expect(response.headers.get("content-type")).toBe("image/jpeg");
  expect(Buffer.from(await response.arrayBuffer()).equals(data)).toBe(true);
  await server.stop();
});
