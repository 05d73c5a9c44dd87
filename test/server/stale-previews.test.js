// Each embedded preview shows a magenta region that has since been removed from the photo.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import sharp from "sharp";
import { beforeAll, describe, expect, test } from "vitest";
import { inspect, thumbnail } from "../../dist/index.js";
import { createGridItem, createHeif, encodeItem, encodeTiles } from "../heif/make-heif.js";
import { concatBytes as concatenate, packLittleEndian, withSegment } from "../images/make/bytes.js";
import { encodeCameraJpeg, withCameraExif } from "../images/make/camera.js";
import { asLong, createStripTags, createTiff } from "../images/make/tiff.js";
import { startServer } from "../support/built.js";
import { createTempDirectory, repoRoot } from "../support/files.js";
import { BLUE, createSolidImage, measureColorFraction } from "../support/images.js";
import { createTrees } from "../sync/trees.js";

const MAGENTA = [255, 0, 255];
const ACCEPT_DRAFT = { headers: { "x-thumbnail-draft": "1" } };

async function expectNoMagenta(image) {
  expect(await measureColorFraction(image, MAGENTA)).toBe(0);
}

describe("a JPEG that was redacted after its previews were written", () => {
  let files;
  beforeAll(async () => {
    const size = { width: 3072, height: 2048 };
    const photo = await encodeCameraJpeg(createSolidImage(BLUE, size.width, size.height));
    const createPreview = (width, height) =>
      encodeCameraJpeg(
        createSolidImage(BLUE, width, height / 2).extend({ bottom: height / 2, background: "#f0f" }),
      );
    const largePreview = await createPreview(900, 600);
    const addIndex = (length) => {
      const entries = packLittleEndian(
        4,
        0x20030000,
        length,
        0,
        0,
        0x010002,
        largePreview.length,
        length - 10,
        0,
      );
      return withSegment(photo, 0xe2, "MPF\0", createTiff({ 45058: entries }));
    };
    files = {
      "exif.jpg": withCameraExif(photo, { ...size, thumbnail: await createPreview(162, 108) }),
      "mpf.jpg": concatenate(addIndex(addIndex(0).length), largePreview),
    };
  });

  test.each(["exif.jpg", "mpf.jpg"])("the server never shows the old pixels of %s", async (name) => {
    const server = await startServer(createTempDirectory({ [`album/${name}`]: files[name] }));
    for (const path of [`album/${name}`, "album"]) {
      const { status, data } = await server.thumbnail(path, {}, ACCEPT_DRAFT);
      expect(status).toBe(200);
      await expectNoMagenta(data);
    }
  });

  test.each(["exif.jpg", "mpf.jpg"])(
    "thumbnail, thumb and sync never show the old pixels of %s",
    async (name) => {
      const root = createTempDirectory(files);
      await expectNoMagenta((await thumbnail(join(root, name), { width: 64 })).data);
      execFileSync(process.execPath, [join(repoRoot, "dist/cli.js"), "thumb", name, "-o", "out.png"], {
        cwd: root,
      });
      await expectNoMagenta(readFileSync(join(root, "out.png")));
      const trees = createTrees({ [name]: files[name] });
      await trees.sync({ widths: [160], full: false });
      await expectNoMagenta(readFileSync(join(trees.derived, name, "160.webp")));
    },
  );
});

test.each(["next", "330"])(
  "thumbnail and inspect skip a TIFF's leading preview, linked by %s",
  async (link) => {
    const createDirectory = async (color, width, height) =>
      createStripTags(await createSolidImage(color, width, height).raw().toBuffer(), { width, height });
    const image = await createDirectory(BLUE, 120, 80);
    const file = createTiff({
      ...(await createDirectory(MAGENTA, 30, 20)),
      254: asLong(1),
      [link]: link === "next" ? image : asLong(image),
    });
    const path = join(createTempDirectory({ "a.tif": file }), "a.tif");
    expect(await measureColorFraction((await thumbnail(path)).data, BLUE)).toBe(1);
    expect(await inspect(path)).toMatchObject({ width: 120, height: 80, pages: 1 });
  },
);

describe("a HEIC's preview", () => {
  const [WIDTH, HEIGHT] = [768, 576];
  const TILE = { width: 256, height: 192 };
  /** Gray noise. With `hasSecret`, the last tile has a magenta square. */
  function createPhoto({ hasSecret = false, flatRows = 0 } = {}) {
    const data = Buffer.alloc(3 * WIDTH * HEIGHT);
    for (let pixel = 0, seed = 1; pixel < WIDTH * HEIGHT; pixel++) {
      const [x, y] = [pixel % WIDTH, Math.floor(pixel / WIDTH)];
      seed = (seed * 48_271) % 2_147_483_647;
      const gray = x >= 512 && y >= HEIGHT - flatRows ? 128 : 64 + (seed % 128);
      data.set(hasSecret && x >= 720 && y >= 540 ? MAGENTA : [gray, gray, gray], 3 * pixel);
    }
    return sharp(data, { raw: { width: WIDTH, height: HEIGHT, channels: 3 } });
  }
  const createExifItem = (width, height) => ({
    type: "Exif",
    properties: [],
    data: Buffer.concat([Buffer.alloc(4), createTiff({ 34665: asLong({ 40962: width, 40963: height }) })]),
  });
  let server;

  beforeAll(async () => {
    const preview = await encodeItem(createPhoto({ hasSecret: true }).resize(320, 240));
    const createFile = (main, links) => createHeif(main, { thmb: [preview], ...links });
    const original = await encodeTiles(createPhoto({ hasSecret: true }), TILE);
    const edited = await encodeTiles(createPhoto(), TILE);
    const encodeLastTile = async (photo, options) =>
      (await encodeTiles(photo, { ...TILE, ...options })).at(-1);
    const replaceLastTile = (tile) => createFile(createGridItem(original.with(8, tile), 3, WIDTH, HEIGHT));
    const shorter = await encodeLastTile(createPhoto({ flatRows: 40 }));
    const padded = { ...shorter, data: Buffer.concat([shorter.data], original[8].data.length) };
    const files = {
      // The tiles lack the square, so it appears only if the preview is used.
      "unedited.heic": createFile(createGridItem(edited, 3, WIDTH, HEIGHT)),
      "unedited-padded.heic": createFile(createGridItem(edited, 3, 704, 528), {
        cdsc: [createExifItem(704, 528)],
      }),
      "wiped-tile.heic": replaceLastTile(await encodeLastTile(createPhoto({ flatRows: 192 }))),
      "blurred-tile.heic": replaceLastTile(await encodeLastTile(createPhoto().blur(4))),
      "other-encoder-tile.heic": replaceLastTile(
        await encodeLastTile(createPhoto(), { x265: "qp=8:ctu=16" }),
      ),
      "repeated-tile.heic": replaceLastTile(original[0]),
      "overwritten-tile.heic": replaceLastTile(padded),
      "smaller-grid.heic": createFile(createGridItem(original, 3, 704, 528)),
      "smaller-than-exif.heic": createFile(createGridItem(original, 3, 704, 528), {
        cdsc: [createExifItem(WIDTH, HEIGHT)],
      }),
      "single-tile.heic": createFile(await encodeItem(createPhoto())),
    };
    server = await startServer(createTempDirectory(files));
  });

  test.each(["unedited.heic", "unedited-padded.heic"])("is used for %s", async (path) => {
    const { status, data } = await server.thumbnail(path, { dpr: 2 }, ACCEPT_DRAFT);
    expect(status).toBe(203);
    expect(await measureColorFraction(data, MAGENTA)).toBeGreaterThan(0);
  });

  test.each([
    "wiped-tile.heic",
    "blurred-tile.heic",
    "other-encoder-tile.heic",
    "repeated-tile.heic",
    "overwritten-tile.heic",
    "smaller-grid.heic",
    "smaller-than-exif.heic",
    "single-tile.heic",
  ])("is used for neither the draft nor the thumbnail of %s", async (path) => {
    for (const query of [{ dpr: 2 }, { width: 200 }]) {
      const { status, data } = await server.thumbnail(path, query, ACCEPT_DRAFT);
      expect(status).toBe(200);
      await expectNoMagenta(data);
    }
  });
});
