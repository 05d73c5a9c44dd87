import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import sharp from "sharp";
import { expect, test } from "vitest";
import { sync } from "../../dist/index.js";
import { createQuadrantInput, encodeMedia } from "../media/clips.js";
import { runCli } from "../support/built.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";
import { createQuadrantImage, decodePixels, expectColor, expectQuadrants } from "../support/images.js";
import { asLong, asShort, createStripTags, createTiff } from "./make/tiff.js";
import { expectSize, renderThumbnails } from "./support.js";

const size = { width: 64, height: 48 };
const createImage = () => createQuadrantImage(size.width, size.height);
const rgb = await createImage().raw().toBuffer();
const jpeg = await createImage().jpeg({ quality: 95, chromaSubsampling: "4:4:4" }).toBuffer();

/** Creates a TIFF whose pixels come from `getSamples`, with `kinds` as its ExtraSamples tag. */
function createTiffWithExtraSamples(kinds, getSamples, photometric = 2) {
  const pixels = Array.from({ length: rgb.length / 3 }, (_, index) =>
    getSamples([...rgb.subarray(3 * index, 3 * index + 3)]),
  );
  const fields = createStripTags(Buffer.from(pixels.flat()), {
    ...size,
    channels: pixels[0].length,
    photometric,
  });
  return createTiff({ ...fields, 338: asShort(...kinds) });
}

const selection = createTiffWithExtraSamples([0], (color) => [...color, 0]);
const fax = await createQuadrantImage(64, 24).tiff({ xres: 8, yres: 4, compression: "lzw" }).toBuffer();

test("a TIFF keeps its aspect ratio, and only an alpha extra sample is transparency", async () => {
  const thumbnailsByName = await renderThumbnails({
    fax,
    selection,
    both: createTiffWithExtraSamples([2, 0], (color) => [...color, 128, 0]),
    lab: createTiffWithExtraSamples([2], () => [120, 55, 43, 128], 8),
    hidden: createTiffWithExtraSamples([2], (color) => [...color, 0]),
    empty: createTiffWithExtraSamples([2], () => [0, 0, 0, 0]),
  });
  await expectSize(thumbnailsByName.fax, 64, 48);
  await expectQuadrants(thumbnailsByName.fax);
  await expectQuadrants(thumbnailsByName.selection);
  expectColor((await decodePixels(thumbnailsByName.selection)).at(0.25, 0.25), [220, 30, 30, 255]);
  expectColor((await decodePixels(thumbnailsByName.both)).at(0.25, 0.25), [220, 30, 30, 128]);
  expectColor((await decodePixels(thumbnailsByName.lab)).at(0.5, 0.5), [200, 60, 40, 128]);
  expect(thumbnailsByName.hidden).toBe("unsupported");
  await expectSize(thumbnailsByName.empty, 64, 48);
});

test("sync rebuilds only the TIFFs that version 1 decoded incorrectly", async () => {
  const files = { fax, selection, plain: await createImage().tiff().toBuffer() };
  const [originals, derived] = [createTempDirectory(files), createTempDirectory()];
  await sync(originals, derived);
  const getModificationTimes = () =>
    Object.keys(files).map((name) => statSync(join(derived, name, "full.webp")).mtimeMs);
  const before = getModificationTimes();
  for (const name of Object.keys(files)) {
    const path = join(derived, name, "manifest.json");
    const manifest = JSON.parse(readFileSync(path, "utf8").replace(/tiff@\d+/, "tiff@1"));
    writeFileSync(path, JSON.stringify({ ...manifest, build: undefined }));
  }
  await sync(originals, derived, { verify: true });
  expect(getModificationTimes().map((mtimeMs, index) => mtimeMs !== before[index])).toEqual([
    true,
    true,
    false,
  ]);
});

test("old-style JPEG in TIFF is rendered with an inline or a separate header", async () => {
  const createOldJpegTags = (data) => createStripTags(data, { ...size, photometric: 6, compression: 6 });
  const dataOffset = jpeg.indexOf("ffda", 0, "hex") + 14;
  const scanOnlyTags = createOldJpegTags(jpeg.subarray(dataOffset));
  const thumbnailsByName = await renderThumbnails({
    inlineHeader: createTiff(createOldJpegTags(jpeg)),
    separateHeader: createTiff({
      ...scanOnlyTags,
      513: asLong(jpeg.subarray(0, dataOffset)),
      514: asLong(dataOffset),
    }),
  });
  await expectQuadrants(thumbnailsByName.inlineHeader);
  await expectQuadrants(thumbnailsByName.separateHeader);
});

test("old-style JPEG in TIFF is rendered from tables in tags and from several strips", async () => {
  /** Creates a TIFF with the entropy-coded data of `image` in one or two bands, and the JPEG tables in tags. */
  async function createTiffWithTableTags(image, { rows = 32, isTiled, ...fields } = {}) {
    const fullImage = await image.png().toBuffer();
    const bands = [0, rows]
      .filter((top) => top < size.height)
      .map((top) => ({ top, height: Math.min(rows, size.height - top) }));
    const options = {
      quality: 95,
      optimiseCoding: false,
      chromaSubsampling: fields[530] ? "4:4:4" : "4:2:0",
    };
    const encodeBand = (band) =>
      sharp(fullImage)
        .extract({ ...size, left: 0, ...band })
        .jpeg(options)
        .toBuffer();
    const jpegs = await Promise.all(bands.map(encodeBand));
    const [first] = jpegs;
    const tables = {};
    let offset = 2;
    for (; first[offset + 1] !== 0xda; offset += 2 + first.readUInt16BE(offset + 2))
      tables[`${first[offset + 1].toString(16)} ${first[offset + 4]}`] = first.subarray(
        offset + 5,
        offset + 2 + first.readUInt16BE(offset + 2),
      );
    const data = jpegs.map((bandJpeg) => bandJpeg.subarray(offset + 14, -2));
    const createTableOffsets = (luma, chroma) => asLong(tables[luma], tables[chroma], tables[chroma]);
    const {
      273: _,
      278: __,
      279: ___,
      ...baseTags
    } = createStripTags(first, { ...size, photometric: 6, compression: 6 });
    const [positions, lengths] = [asLong(...data), asLong(...data.map(({ length }) => length))];
    return createTiff({
      ...baseTags,
      ...(isTiled
        ? { 322: 64, 323: rows, 324: positions, 325: lengths }
        : { 273: positions, 278: rows, 279: lengths }),
      ...{
        512: 1,
        519: createTableOffsets("db 0", "db 1"),
        520: createTableOffsets("c4 0", "c4 1"),
        521: createTableOffsets("c4 16", "c4 17"),
        ...fields,
      },
    });
  }
  const thumbnailsByName = await renderThumbnails({
    one: await createTiffWithTableTags(createImage(), { rows: 48 }),
    strips: await createTiffWithTableTags(createImage()),
    full: await createTiffWithTableTags(createImage(), { 530: asShort(1, 1) }),
    tile: await createTiffWithTableTags(createImage(), { rows: 48, isTiled: true }),
  });
  for (const image of Object.values(thumbnailsByName)) await expectQuadrants(image);
});

test("a progressive JPEG is accepted without its end marker and rejected without a scan", async () => {
  const fullImage = await createImage().jpeg({ progressive: true }).toBuffer();
  const thumbnailsByName = await renderThumbnails({
    marker: fullImage.subarray(0, -2),
    scan: fullImage.subarray(0, fullImage.lastIndexOf("ffda", undefined, "hex")),
  });
  await expectQuadrants(thumbnailsByName.marker);
  expect(thumbnailsByName.scan).toBe("corrupt");
});

test("an AVIF or HEIF sequence without a still image is rendered", async () => {
  const createSequence = async (brand, codec) => {
    const clip = await encodeMedia(
      "mp4",
      createQuadrantInput({ ...size, seconds: 0.3 }),
      codec,
      `-pix_fmt yuv420p -brand ${brand}`,
    );
    clip.write("pict", clip.indexOf("vide", clip.indexOf("hdlr")));
    return clip;
  };
  const thumbnailsByName = await renderThumbnails({
    av1: await createSequence("avis", "-c:v libaom-av1 -cpu-used 8"),
    hevc: await createSequence("msf1", "-c:v libx265 -x265-params log-level=none -tag:v hvc1"),
  });
  await expectQuadrants(thumbnailsByName.av1);
  await expectQuadrants(thumbnailsByName.hevc);
});

test("a DNG's JPEG XL preview is rendered and oriented", async () => {
  const jxl = readFileSync(getSamplePath("picture.jxl"));
  const { plain } = await renderThumbnails({ plain: jxl });
  const { width, height } = await sharp(plain).metadata();
  const preview = createStripTags(jxl, { width, height, compression: 52546 });
  const { dng } = await renderThumbnails({
    dng: createTiff({ ...preview, 274: 3, 50706: Buffer.from([1, 7, 0, 0]) }),
  });
  expectColor((await decodePixels(dng)).at(0.75, 0.75), (await decodePixels(plain)).at(0.25, 0.25));
});

test("a DNG's JPEG XL preview is rendered from tiles that extend past its edges", async () => {
  const jxl = readFileSync(getSamplePath("picture.jxl"));
  const { plain } = await renderThumbnails({ plain: jxl });
  const { width, height } = await sharp(plain).metadata();
  const {
    273: _,
    279: __,
    ...preview
  } = createStripTags(jxl, { width: 1.5 * width, height: 1.5 * height, compression: 52546 });
  const tiles = {
    322: width,
    323: height,
    324: asLong(jxl, jxl, jxl, jxl),
    325: asLong(...Array(4).fill(jxl.length)),
  };
  const { dng } = await renderThumbnails({
    dng: createTiff({ ...preview, ...tiles, 50706: Buffer.from([1, 7, 0, 0]) }),
  });
  const [tiledImage, tile] = [await decodePixels(dng), await decodePixels(plain)];
  for (const x of [0.25, 0.75, 1.25])
    for (const y of [0.25, 0.75, 1.25]) expectColor(tiledImage.at(x / 1.5, y / 1.5), tile.at(x % 1, y % 1));
});

test("--out-dir shortens names that would be too long with the added extension", async () => {
  const names = ["a", "b"].map((suffix) => `x${"é".repeat(124)}${suffix}.jpg`);
  const [cwd, outputDirectory] = [
    createTempDirectory(Object.fromEntries(names.map((name) => [name, jpeg]))),
    createTempDirectory(),
  ];
  expect((await runCli(["thumb", ...names, "--out-dir", outputDirectory], { cwd })).status).toBe(0);
  expect(readdirSync(outputDirectory)).toHaveLength(2);
  for (const name of readdirSync(outputDirectory))
    await expectQuadrants(readFileSync(join(outputDirectory, name)));
});
