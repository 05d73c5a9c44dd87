import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { inspect } from "../../dist/index.js";
import { getCasePath, getSamplePath, repoRoot } from "../support/files.js";
import {
  BLUE,
  createSolidImage,
  decodePixels,
  expectColor,
  measureColorFraction,
  measureContrast,
  RED,
} from "../support/images.js";
import { generateMutations } from "../support/mutations.js";
import { useServer } from "../text/support.js";
import { createZip } from "./make-zip.js";

const { requestThumbnail, fetchThumbnail, hashThumbnail } = useServer();
const expectedImage = await createSolidImage(RED).jpeg().toBuffer();
const decoyImage = await createSolidImage(BLUE).jpeg().toBuffer();
const readFixture = (name) => readFileSync(join(repoRoot, "test/fixtures/packages", name));

async function expectCover(files) {
  expectColor((await decodePixels(await fetchThumbnail("no-extension", createZip(files)))).at(0.5, 0.5), RED);
}

describe("EPUB", () => {
  const createBookFiles = (opf, extraFiles) => ({
    mimetype: "application/epub+zip",
    "META-INF/container.xml": '<container><rootfile full-path="OPS/book.opf"/></container>',
    "OPS/book.opf": `<package><dc:title>Tides</dc:title><item id="x" href="a.jpg"/>${opf}</package>`,
    "OPS/a.jpg": decoyImage,
    "OPS/art/the front.jpg": expectedImage,
    "OPS/text/first.xhtml": '<svg><image xlink:href="../art/the%20front.jpg"/></svg>',
    ...extraFiles,
  });
  const coverItem = '<item href="art/the%20front.jpg" properties="svg cover-image"/>';

  test.each([
    ["EPUB 3's property", coverItem],
    ["EPUB 2's meta", `<opf:meta content='f' name='cover'/><item id="f" href="Art/The Front.jpg"/>`],
    ["the guide", '<reference type="cover" href="text/first.xhtml#top"/>'],
    ["an item's name", '<item id="back-cover" href="a.jpg"/><item id="Cover" href="art/the front.jpg"/>'],
    [
      "the first page",
      '<!-- <meta name="cover" content="x"/> --><item id="p" href="text/first.xhtml"/><itemref idref="p"/>',
    ],
  ])("finds the cover by %s", (_, opf) => expectCover(createBookFiles(opf)));

  test("reads a title and a description that are CDATA", async () => {
    const opf = `<package><dc:title><![CDATA[Tides]]></dc:title><dc:creator/><dc:creator>A &amp; B</dc:creator>
      <dc:description>\n<![CDATA[<p>Ebb &amp; flow</p>]]></dc:description></package>`;
    expect(await inspect(createZip(createBookFiles("", { "OPS/book.opf": opf })))).toMatchObject({
      title: "Tides",
      author: "A & B",
      caption: "Ebb & flow",
    });
  });

  test("renders the title if there is no readable cover", async () => {
    const encryptionFiles = {
      "META-INF/encryption.xml": '<enc:CipherReference URI="OPS/art/the%20front.jpg"/>',
    };
    expect(
      await measureContrast(await fetchThumbnail("a.epub", createZip(createBookFiles("")))),
    ).toBeGreaterThan(5);
    expect(await hashThumbnail("a.epub", createZip(createBookFiles(coverItem, encryptionFiles)))).toBe(
      await hashThumbnail("a.epub", createZip(createBookFiles(""))),
    );
  });
});

describe("comics and iWork", () => {
  test("page 2 comes before page 10", async () => {
    const image = await fetchThumbnail("a.cbz", readFileSync(getCasePath("page-order.cbz")));
    expectColor((await decodePixels(image)).at(0.25, 0.25), [200, 60, 40], 12);
  });

  test.each([
    {
      "__MACOSX/._0.jpg": "x",
      "c/._0.jpg": "x",
      "c/1a.jpg": decoyImage,
      "c/1.JPG": expectedImage,
      "ComicInfo.xml": "<a/>",
    },
    {
      "Index/Document.iwa": "x",
      "Data/a.jpg": decoyImage,
      "preview-web.jpg": decoyImage,
      "preview.jpg": expectedImage,
    },
    { "Talk.key/Index.zip": "x", "Talk.key/preview.jpg": expectedImage },
    { "index.xml": "<a/>", "a.jpg": decoyImage, "QuickLook/Thumbnail.jpg": expectedImage },
  ])("the cover image is found in layout %#", expectCover);

  test("an iWork document that is encrypted or has no preview is rejected with the cause", async () => {
    const filesWithoutPreview = { "Index/Document.iwa": "x" };
    expect(
      (await requestThumbnail("a.key", createZip({ ...filesWithoutPreview, ".iwpv2": "x" }))).error.code,
    ).toBe("encrypted");
    expect((await requestThumbnail("a.key", createZip(filesWithoutPreview))).error.message).toMatch(
      /without a preview/,
    );
  });
});

describe("listings", () => {
  const files = { "a.jpg": expectedImage, "report <b>.doc": "text" };

  test("names and sizes are listed in order, without junk files", async () => {
    const expectedHash = await hashThumbnail("a.zip", createZip(files));
    expect(
      await hashThumbnail(
        "a.zip",
        createZip({ "report <b>.doc": "text", ".DS_Store": "x", "d/": "", "a.jpg": expectedImage }),
      ),
    ).toBe(expectedHash);
    expect(await hashThumbnail("a.zip", createZip({ ...files, "report <b>.doc": "longer" }))).not.toBe(
      expectedHash,
    );
  });

  test.each([
    ["encrypted", createZip(files, { flags: 1 })],
    ["a set of encrypted images", createZip({ "1.jpg": expectedImage }, { flags: 1 })],
    ["empty", createZip({})],
    [
      "huge",
      createZip(Object.fromEntries(Array.from({ length: 60_000 }, (_, index) => [`../f${index}`, ""]))),
    ],
  ])("an archive that is %s is listed", async (_, bytes) => {
    const image = await fetchThumbnail("a.zip", bytes);
    expect(await measureContrast(image)).toBeGreaterThan(4);
    expect(await measureColorFraction(image, RED)).toBe(0);
  });
});

describe("fonts", () => {
  const ttf = readFileSync(getSamplePath("blocks.ttf"));
  const measureGlyphCoverage = async (bytes) =>
    measureColorFraction(await fetchThumbnail("font", bytes), [30, 35, 42]);

  test.each(["otf", "ttc", "woff", "woff2"])(
    "%s renders the same specimen as the equivalent TTF",
    async (kind) => {
      expect(await measureGlyphCoverage(ttf)).toBeGreaterThan(0.08);
      expect(await measureGlyphCoverage(readFixture(`blocks.${kind}`))).toBeCloseTo(
        await measureGlyphCoverage(ttf),
        2,
      );
    },
  );

  test("a font without Latin glyphs renders the glyphs it has", async () => {
    expect(await measureGlyphCoverage(readFixture("icons.ttf"))).toBeGreaterThan(0.08);
  });

  test.each(["ttf", "woff2"])("a color font in %s renders its layers", async (kind) => {
    expect(
      await measureColorFraction(await fetchThumbnail("font", readFixture(`colour.${kind}`)), RED),
    ).toBeGreaterThan(0.01);
  });
});

test.each(["book.epub", "comic.cbz", "report.pages", "archive.zip", "blocks.ttf"])(
  "a mutated %s renders or fails with an input error",
  async (name) => {
    for (const bytes of generateMutations(readFileSync(getSamplePath(name)), 20)) {
      const { error } = await requestThumbnail(name, bytes);
      expect([undefined, "corrupt", "unsupported", "too-large", "encrypted"]).toContain(error?.code);
    }
  },
);
