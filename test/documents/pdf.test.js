import { appendFileSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { deflateSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { inspect, thumbnail } from "../../dist/index.js";
import { renderThumbnail, startServer } from "../support/built.js";
import { createTempDirectory, getCasePath } from "../support/files.js";
import {
  BLUE,
  decodePixels,
  expectColor,
  expectQuadrants,
  GREEN,
  measureContrast,
  RED,
} from "../support/images.js";
import { createStubProgram } from "../support/stubs.js";
import {
  createPageFill,
  createPdf,
  createPdfStream,
  createTextPdf,
  JAPANESE_FONT,
  popplerOnlyPdf,
} from "./make-pdf.js";

const NO_POPPLER = { programs: { pdftoppm: "/nowhere/pdftoppm" } };
const MEDIA_BOX = "/MediaBox [0 0 300 200]";

const renderWithoutPoppler = (name, bytes, options) =>
  renderThumbnail(name, bytes, { ...NO_POPPLER, ...options });
const renderCase = (name) => renderWithoutPoppler(name, readFileSync(getCasePath(name)));
const getCenterPixel = async ({ data }) => (await decodePixels(data)).at(0.5, 0.5);
const expectNotBlank = async (rendering) =>
  expect(await measureContrast((await rendering).data)).toBeGreaterThan(10);
const expectInstallHint = (rendering, packageName) =>
  expect(rendering).rejects.toMatchObject({
    code: "converter-missing",
    install: expect.stringContaining(packageName),
  });

test.each([
  [{}, 360, 240],
  [{ dpr: 2 }, 720, 480],
  [{ preview: true }, 1920, 1280],
  [{ sandbox: "all" }, 360, 240],
])("the first of 1,000 pages fills the box with %o", async (options, width, height) => {
  const image = await renderWithoutPoppler("a.pdf", createPdf({ pages: 1000 }), options);
  expect(image).toMatchObject({ width, height });
  await expectQuadrants(image.data);
});

test("page rotation is applied once", async () => {
  const image = await renderWithoutPoppler(
    "a.pdf",
    createPdf({ entries: "/MediaBox [0 0 300 200] /Rotate 90" }),
  );
  expect(image.height).toBe(240);
  expect(image.width).toBeCloseTo(160, -1);
  const { at } = await decodePixels(image.data);
  expectColor(at(0.25, 0.25), BLUE);
  expectColor(at(0.75, 0.25), RED);
});

test("only the crop box is rendered", async () => {
  const image = await renderCase("crop-box.pdf");
  expect(image).toMatchObject({ width: 240, height: 240 });
  expectColor((await decodePixels(image.data)).at(0.25, 0.5), [0, 0, 255]);
});

test("very large and very narrow pages fit the box", async () => {
  const renderWithSize = (size) =>
    renderWithoutPoppler("a.pdf", createPdf({ entries: `/MediaBox [0 0 ${size}]` }));
  expect(await renderWithSize("14400 14400")).toMatchObject({ width: 240, height: 240 });
  expect((await renderWithSize("100 14400")).height).toBe(240);
});

test.each([
  ["a.pdf", "HTTP/1.1 200 OK\r\n\r\n"],
  ["a.pdf", "\xef\xbb\xbf\n"],
  ["download", "\0\x01junk".repeat(500)],
  ["a.JPG", ""],
])("%s is rendered despite bytes before the PDF header", async (name, prefix) => {
  await expectQuadrants(
    (await renderWithoutPoppler(name, Buffer.concat([Buffer.from(prefix, "latin1"), createPdf()]))).data,
  );
});

test("an encrypted PDF is rejected, and one with only an owner password is rendered", async () => {
  await expect(renderCase("locked.pdf")).rejects.toMatchObject({ code: "encrypted" });
  expectColor(
    (await decodePixels((await renderCase("owner-password-only.pdf")).data)).at(0.25, 0.5),
    [255, 0, 0],
  );
});

test.each([createPdf().subarray(0, 60), Buffer.alloc(5000, "\0\x07junk")])(
  "an invalid PDF is rejected as corrupt (%#)",
  async (bytes) => {
    for (const render of [renderThumbnail, renderWithoutPoppler])
      await expect(render("a.pdf", bytes)).rejects.toMatchObject({ code: "corrupt" });
  },
);

test("thumbnail renders the requested page and reopens a replaced file", async () => {
  const path = join(createTempDirectory(), "a.pdf");
  for (const colors of [
    [RED, GREEN, BLUE],
    [BLUE, RED, GREEN],
  ]) {
    writeFileSync(path, createPdf({ contents: colors.map(createPageFill) }));
    for (const page of [3, 1, 2])
      expectColor(await getCenterPixel(await thumbnail(path, { page, ...NO_POPPLER })), colors[page - 1]);
  }
  await expect(thumbnail(path, { page: 4 })).rejects.toMatchObject({ code: "not-found" });
});

test("inspect returns the page count, the first page's rotated size, the title and the author", async () => {
  const bytes = createPdf({
    pages: 500,
    entries: `${MEDIA_BOX} /CropBox [0 0 250.5 100] /Rotate 90`,
    objects: ["<< /Title <feff65e5672c> /Author (Zo\xeb) >>"],
    trailer: "/Info 3 0 R",
  });
  const root = createTempDirectory({ "a.pdf": bytes, "bare.pdf": createPdf() });
  const metadata = { format: "pdf", pages: 500, width: 100, height: 250.5, title: "日本", author: "Zoë" };
  expect(await inspect(join(root, "a.pdf"), NO_POPPLER)).toMatchObject(metadata);
  expect(await inspect(join(root, "bare.pdf"))).not.toHaveProperty("title");
  await expect(inspect(getCasePath("locked.pdf"))).rejects.toMatchObject({ code: "encrypted" });
});

test("thumbnail renders the correct page when there are more documents than the cache holds", async () => {
  const colors = [0, 50, 100, 150, 200, 250].map((red) => [red, 0, 0]);
  const root = createTempDirectory(
    Object.fromEntries(
      colors.map((color, index) => [`${index}.pdf`, createPdf({ contents: ["", createPageFill(color)] })]),
    ),
  );
  for (const index of [0, 1, 2, 3, 4, 5, 3, 0])
    expectColor(
      await getCenterPixel(await thumbnail(join(root, `${index}.pdf`), { page: 2 })),
      colors[index],
    );
});

test.each([
  [3, NO_POPPLER],
  [5, {}],
])("a file of %i GiB is read by ranges", async (gibibytes, options) => {
  const hole = gibibytes * 2 ** 30;
  const bytes = createPdf({ contents: [createPageFill(RED), createPageFill(BLUE)], hole });
  const [path, xrefOffset] = [join(createTempDirectory(), "a.pdf"), bytes.indexOf("xref")];
  writeFileSync(path, bytes.subarray(0, xrefOffset));
  truncateSync(path, xrefOffset + hole);
  appendFileSync(path, bytes.subarray(xrefOffset));
  const image = await thumbnail(path, { page: 2, width: 100, height: 400, fit: "cover", ...options });
  expect(image).toMatchObject({ width: 100, height: 400 });
  expectColor(await getCenterPixel(image), BLUE);
  await expect(thumbnail(path, { page: 3, ...options })).rejects.toMatchObject({ code: "not-found" });
});

test("a scan that exceeds the default heap is rendered completely, or rejected if it exceeds residentBytes", async () => {
  const side = 4400;
  const pixels = deflateSync(Buffer.alloc(side * side * 3, Buffer.from(GREEN)), { level: 1 });
  const imageDictionary = `/Subtype /Image /Width ${side} /Height ${side} /ColorSpace /DeviceRGB /BitsPerComponent 8`;
  const scan = createPdf({
    contents: ["300 0 0 200 0 0 cm /I Do"],
    entries: `${MEDIA_BOX} /Resources << /XObject << /I 3 0 R >> >>`,
    objects: [createPdfStream(pixels.toString("latin1"), `${imageDictionary} /Filter /FlateDecode`)],
  });
  expectColor(await getCenterPixel(await renderWithoutPoppler("a.pdf", scan)), GREEN);
  await expectQuadrants((await renderWithoutPoppler("a.pdf", createPdf())).data);
  const limits = { residentBytes: "200M" };
  await expect(renderWithoutPoppler("a.pdf", scan, { limits })).rejects.toMatchObject({ code: "too-large" });
  expectColor(await getCenterPixel(await renderThumbnail("a.pdf", scan, { limits })), GREEN);
});

describe("annotations", () => {
  const createAnnotatedPdf = (annotation, { objects = [], catalog } = {}) =>
    createPdf({
      contents: [""],
      entries: `${MEDIA_BOX} /Annots [3 0 R]`,
      objects: [`<< /Type /Annot /Rect [10 10 290 190] /F 4 ${annotation} >>`, ...objects],
      catalog,
    });
  const createFormPdf = (
    value,
    font = "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    script = "",
  ) =>
    createAnnotatedPdf(`/Subtype /Widget /FT /Tx /T (a) /V ${value} /DA (/F 80 Tf 0 g)`, {
      objects: [font],
      catalog: `/AcroForm << /Fields [3 0 R] /NeedAppearances true /DR << /Font << /F 4 0 R >> >> >> ${script}`,
    });

  test("a stamp is rendered", async () => {
    const objects = [createPdfStream(createPageFill(RED), "/Subtype /Form /BBox [0 0 300 200]")];
    const stampPdf = createAnnotatedPdf("/Subtype /Stamp /AP << /N 4 0 R >>", { objects });
    expectColor(await getCenterPixel(await renderWithoutPoppler("a.pdf", stampPdf)), RED);
  });

  test("a form field renders its value, and a script that would clear it does not run", async () => {
    const script = '/OpenAction << /S /JavaScript /JS (this.getField\\("a"\\).value = "") >>';
    await expectNotBlank(renderWithoutPoppler("a.pdf", createFormPdf("(HELLO)", undefined, script)));
  });

  test.each([undefined, "/AcroForm << /Fields [3 0 R] >>"])(
    "a form field keeps its colors with the catalog %s",
    async (catalog) => {
      const objects = [createPdfStream(createPageFill(RED), "/Subtype /Form /BBox [0 0 300 200]")];
      const widget = createAnnotatedPdf("/Subtype /Widget /FT /Tx /T (a) /AP << /N 4 0 R >>", {
        objects,
        catalog,
      });
      expectColor(await getCenterPixel(await renderWithoutPoppler("a.pdf", widget)), RED);
    },
  );

  test("a form field in a writing system that PDFium lacks requires Poppler", async () => {
    await expectInstallHint(
      renderWithoutPoppler("a.pdf", createFormPdf("<feff65e5672c>", JAPANESE_FONT)),
      "poppler",
    );
  });

  test("a line without an appearance stream is rendered", async () => {
    const line = createAnnotatedPdf("/Subtype /Line /L [10 100 290 100] /C [0 0 1] /BS << /W 40 >>");
    expectColor(await getCenterPixel(await renderThumbnail("a.pdf", line)), [0, 0, 255]);
  });
});

describe("a font that is not embedded", () => {
  const createSimpleFont = (name, encoding = "/Encoding /WinAnsiEncoding") =>
    `<< /Type /Font /Subtype /Type1 /BaseFont /${name} ${encoding} >>`;

  test.each([
    ["Helvetica", "(Gr\xfc\xdf \x80)", undefined],
    ["Verdana", "(\x93Caf\xe9\x94)", undefined],
    ["Symbol", "(abgd)", ""],
    ["ZapfDingbats", "(4nls)", ""],
  ])("%s is rendered without Poppler", (name, text, encoding) =>
    expectNotBlank(renderWithoutPoppler("a.pdf", createTextPdf(createSimpleFont(name, encoding), [text]))),
  );

  test.each([
    ["Japanese", popplerOnlyPdf],
    [
      "Cyrillic",
      createTextPdf(createSimpleFont("Arial", "/Encoding << /Differences [65 /afii10024 /afii10042] >>"), [
        "(ABA)",
      ]),
    ],
  ])("%s is rendered by Poppler, or rejected with an install hint", async (_, bytes) => {
    await expectNotBlank(renderThumbnail("a.pdf", bytes));
    await expectInstallHint(renderWithoutPoppler("a.pdf", bytes), "poppler");
  });

  test("is checked for missing glyphs separately on each page of an open document", async () => {
    const path = join(
      createTempDirectory({ "a.pdf": createTextPdf(JAPANESE_FONT, ["<65e5>", "<00410042>", "<672c>"]) }),
      "a.pdf",
    );
    await expectInstallHint(thumbnail(path, NO_POPPLER), "poppler");
    await expectNotBlank(thumbnail(path, { page: 2, ...NO_POPPLER }));
    await expectInstallHint(thumbnail(path, { page: 3, ...NO_POPPLER }), "poppler");
  });

  test("needs no Poppler if it is a Type 3 font with its own glyphs", async () => {
    const font = `<< /Type /Font /Subtype /Type3 /FontBBox [0 0 1 1] /FontMatrix [1 0 0 1 0 0] /FirstChar 65 /LastChar 65
      /Widths [1] /Encoding << /Differences [65 /afii10024] >> /CharProcs << /afii10024 4 0 R >> >>`;
    const bytes = createPdf({
      contents: ["BT /F 90 Tf 10 70 Td (A) Tj ET"],
      entries: `${MEDIA_BOX} /Resources << /Font << /F 3 0 R >> >>`,
      objects: [font, createPdfStream("1 0 d0 0 0 1 1 re f")],
    });
    await expectNotBlank(renderWithoutPoppler("a.pdf", bytes));
  });

  test("needs no Poppler for the invisible text of a scan", async () => {
    expectColor(
      await getCenterPixel(await renderWithoutPoppler("a.pdf", createTextPdf(JAPANESE_FONT, ["<65e5>"], 3))),
      [255, 255, 255],
    );
  });

  test("causes an error, not a blank page, if Poppler lacks its character maps", async () => {
    const pdftoppm = createStubProgram(
      `echo "Syntax Error: Missing language pack for 'Adobe-Japan1' mapping" >&2; exec pdftoppm "$@"`,
    );
    await expectInstallHint(
      renderThumbnail("a.pdf", popplerOnlyPdf, { programs: { pdftoppm } }),
      "poppler-data",
    );
  });

  test("causes an error, not a blank page, if the system has no font for the writing system", async () => {
    const config = `<fontconfig><dir>/usr/share/fonts/truetype/dejavu</dir><cachedir>${createTempDirectory()}</cachedir></fontconfig>`;
    const env = { FONTCONFIG_FILE: join(createTempDirectory({ "fonts.conf": config }), "fonts.conf") };
    const server = await startServer(createTempDirectory({ "a.pdf": popplerOnlyPdf }), { env });
    const { error } = await server.thumbnail("a.pdf");
    expect(error).toMatchObject({ code: "converter-missing", install: expect.stringContaining("noto") });
    await server.stop();
  });
});
