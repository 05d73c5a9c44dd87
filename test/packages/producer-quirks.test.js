// Archives, covers and PDFs with the quirks of the programs that produce them.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import iconv from "iconv-lite";
import { expect, test } from "vitest";
import { inspect } from "../../dist/index.js";
import { readZipMembers } from "../../src/parsers/zip.ts";
import { createBufferSource, decoderContext } from "../documents/support.js";
import { renderThumbnail } from "../support/built.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";
import {
  BLUE,
  createSolidImage,
  decodePixels,
  expectColor,
  measureColorFraction,
  measureDifference,
  RED,
} from "../support/images.js";
import { createZip } from "./make-zip.js";

const [red, blue] = await Promise.all([RED, BLUE].map((color) => createSolidImage(color).jpeg().toBuffer()));
const measureRedFraction = async (name, bytes) =>
  measureColorFraction((await renderThumbnail(name, bytes)).data, RED);

test.each([
  ["gbk", ["项目资料/会议记录.txt", "项目资料/年度报告.docx", "项目资料/使用说明.pdf"]],
  ["shift_jis", ["資料/予定表.xlsx", "資料/会議のメモ.txt", "readme.txt"]],
  ["cp866", ["Документы/Годовой отчет.docx", "Документы/Список сотрудников.xlsx"]],
  ["cp850", ["Verträge/Kündigung für Müller.pdf", "Verträge/Übersicht der Gebühren.txt"]],
  ["utf-8", ["café.txt"]],
])("ZIP member names in %s are decoded without the UTF-8 flag", async (encoding, names) => {
  const bytes = createZip(Object.fromEntries(names.map((name) => [name, "x"])), { encoding });
  expect([
    ...(await readZipMembers(createBufferSource(bytes), decoderContext.settings.limits)).keys(),
  ]).toEqual(names);
});

test.each([
  ["archive.zip", "", "\n"],
  ["letter.docx", "", "\0".repeat(3000)],
  ["page.pdf", "\ufeff", ""],
  ["page.pdf", "\ufeff\r\n", ""],
])("%s renders the same with leading or trailing bytes (%#)", async (name, before, after) => {
  const bytes = readFileSync(getSamplePath(name));
  const padded = await renderThumbnail(name, Buffer.concat([Buffer.from(before), bytes, Buffer.from(after)]));
  expect(await measureDifference(padded.data, (await renderThumbnail(name, bytes)).data)).toBe(0);
});

test("a comic's first page is its declared cover", async () => {
  const createComicInfo = (pageIndex) =>
    `<ComicInfo><Pages><Page Image="${pageIndex}" Type="FrontCover"/></Pages></ComicInfo>`;
  expect(
    await measureRedFraction(
      "a.cbz",
      createZip({ "1.jpg": blue, "2.jpg": red, "ComicInfo.xml": createComicInfo(1) }),
    ),
  ).toBe(1);
  expect(
    await measureRedFraction(
      "a.cbz",
      createZip({ "1.jpg": red, "2.jpg": blue, "ComicInfo.xml": createComicInfo(9) }),
    ),
  ).toBe(1);
});

test("a comic's pages may be JPEG XL", async () => {
  const page = readFileSync(getSamplePath("picture.jxl"));
  const [comic, standalone] = [
    await renderThumbnail("a.cbz", createZip({ "1.jxl": page })),
    await renderThumbnail("a.jxl", page),
  ];
  expect(await measureDifference(comic.data, standalone.data)).toBeLessThan(2);
});

test.each(["jpeg", "png"])("a tall %s comic page is cropped to its top", async (type) => {
  const strip = createSolidImage(RED, 400, 620).extend({ bottom: 6000, background: "blue" }).toFormat(type);
  const image = await renderThumbnail("a.cbz", createZip({ [`1.${type}`]: await strip.toBuffer() }));
  expect(image).toMatchObject({ width: 160, height: 240 });
  expect(await measureColorFraction(image.data, RED)).toBeGreaterThan(0.98);
});

test("a book's cover may be an SVG", async () => {
  const book = createZip({
    "META-INF/container.xml": '<container><rootfile full-path="a.opf"/></container>',
    "a.opf": '<package><item href="c.svg" media-type="image/svg+xml" properties="cover-image"/></package>',
    "c.svg": `<svg viewBox="0 0 2 3"><rect width="2" height="3" fill="rgb(${RED})"/></svg>`,
  });
  expect(await measureRedFraction("a.epub", book)).toBe(1);
});

test.each([
  ["image/png", "jpeg"],
  ["image/jpeg", "png"],
  ["image/avif", "avif"],
])("an audio cover declared as %s and encoded as %s is rendered", async (declaredMime, type) => {
  const body = Buffer.concat([
    Buffer.from(`\0${declaredMime}\0\x03\0`),
    await createSolidImage(RED).toFormat(type).toBuffer(),
  ]);
  const size = body.length + 10;
  const tag = [
    Buffer.from([...Buffer.from("ID3"), 3, 0, 0, 0, 0, size >> 7, size & 127]),
    Buffer.from([...Buffer.from("APIC"), 0, 0, body.length >> 8, body.length & 255, 0, 0]),
  ];
  const audio = readFileSync(getSamplePath("sound.mp3"));
  const { data } = await renderThumbnail(
    "a.mp3",
    Buffer.concat([...tag, body, audio.subarray(audio.indexOf("\xff", 0, "latin1"))]),
  );
  expectColor((await decodePixels(data)).at(0.1, 0.1), RED);
});

test.each([
  ["a.kra", { "maindoc.xml": "", "preview.png": blue, "mergedimage.png": red }],
  ["a.krz", { "maindoc.xml": "", "preview.png": red }],
  [
    "a.ora",
    { "stack.xml": "", "data/0.png": blue, "Thumbnails/thumbnail.png": blue, "mergedimage.png": red },
  ],
  ["a.3mf", { "3D/3dmodel.model": "", "3D/Textures/a.png": blue, "Metadata/thumbnail.png": red }],
  ["b.3mf", { "3D/3dmodel.model": "", "Metadata/pick_1.png": blue, "Metadata/plate_1.png": red }],
])("%s renders its largest embedded composite image", async (name, files) => {
  expect(await measureRedFraction(name, createZip(files))).toBe(1);
});

test("a FictionBook's cover, title and author are read in its declared encoding", async () => {
  const createBinaryElement = (id, bytes) =>
    `<binary id="${id}">${bytes.toString("base64").replace(/.{60}/g, "$&\r\n")}</binary>`;
  const info =
    '<author><first-name>Лев</first-name><last-name>Толстой</last-name></author><book-title>Детство</book-title><coverpage><image l:href="#c"/></coverpage>';
  const xml = `<?xml version="1.0" encoding="windows-1251"?><FictionBook><description><title-info>${info}</title-info></description>${createBinaryElement("b", blue)}${createBinaryElement("c", red)}</FictionBook>`;
  const book = iconv.encode(xml, "cp1251");
  expect(await measureRedFraction("a.fb2", book)).toBe(1);
  const metadata = await inspect(join(createTempDirectory({ "a.fb2": book }), "a.fb2"));
  expect(metadata).toMatchObject({ format: "fb2", title: "Детство", author: "Лев Толстой" });
});
