import { readFileSync } from "node:fs";
import CFB from "cfb";
import sharp from "sharp";
import { beforeAll, describe, expect, test } from "vitest";
import { renderThumbnail } from "../support/built.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";
import {
  BLUE,
  createSolidImage,
  decodePixels,
  expectColor,
  GREEN,
  measureColorFraction,
  measureDifference,
  RED,
  YELLOW,
} from "../support/images.js";
import {
  convertWithLibreOffice,
  createDocx,
  createOdf,
  createParagraph,
  createPptx,
  createShadedParagraph,
  createTextRun,
  createWordField,
  createWordImage,
  createXlsx,
  createZipPackage,
  repeatMarkup,
  WORD_NAMESPACES,
} from "./make-office.js";
import { createSofficeWithoutKit, readDocumentFixture, WHITE, writeShellScript } from "./support.js";

const createRow = (content) => `<row>${content}</row>`;
const createValueCell = (number) => `<c><v>${number}</v></c>`;
const filledRows = repeatMarkup(4, () => createRow('<c s="1"><v>1</v></c>'.repeat(3)));
const sentence = "The quick brown fox jumps over the lazy dog. ".repeat(12);
const createDocxWithHeader = (body) =>
  createDocx(
    `${body}<w:sectPr><w:headerReference w:type="default" r:id="h"/><w:pgSz w:w="16000" w:h="12000" w:orient="landscape"/></w:sectPr>`,
    {
      links: { h: ["header", "header.xml"] },
      files: { "word/header.xml": `<w:hdr ${WORD_NAMESPACES}>${createShadedParagraph(GREEN)}</w:hdr>` },
    },
  );
const createPng = (color) => createSolidImage(color).png().toBuffer();

async function expectSameThumbnail([name, content], [otherName, otherContent], tolerance = 0) {
  const difference = await measureDifference(
    (await renderThumbnail(name, content)).data,
    (await renderThumbnail(otherName, otherContent)).data,
  );
  expect(difference).toBeLessThanOrEqual(tolerance);
}

describe("every Office format", () => {
  const files = {
    "text.docx": createDocxWithHeader(
      createShadedParagraph(RED) + repeatMarkup(3000, () => createParagraph(sentence)),
    ),
    "sheet.xlsx": createXlsx(
      [
        {},
        { rows: createRow(createValueCell(1)), state: "hidden" },
        { rows: filledRows + repeatMarkup(20_000, (n) => createRow(createValueCell(n + 0.123).repeat(4))) },
      ],
      { fill: RED },
    ),
    "slides.pptx": createPptx([RED, BLUE, GREEN]),
  };
  const convertedExtensions = {
    "text.docx": ["doc", "odt", "ott", "rtf"],
    "sheet.xlsx": ["xls", "ods"],
    "slides.pptx": ["ppt", "odp"],
  };
  const listVariantNames = (sourceName) => [
    sourceName,
    ...convertedExtensions[sourceName].map((extension) => sourceName.replace(/\w+$/, extension)),
  ];
  beforeAll(async () => {
    const profile = createTempDirectory();
    for (const [name, extensions] of Object.entries(convertedExtensions)) {
      for (const extension of extensions)
        Object.assign(files, await convertWithLibreOffice(extension, { [name]: files[name] }, profile));
    }
  });

  test.each(listVariantNames("text.docx"))(
    "%s renders the first of hundreds of pages, with its page size and header",
    async (name) => {
      const { data, width, height } = await renderThumbnail(name, files[name]);
      expect([width, height]).toEqual([320, 240]);
      expect(await measureColorFraction(data, RED)).toBeGreaterThan(0.05);
      expect(await measureColorFraction(data, GREEN)).toBeGreaterThan(0.05);
      const pageBottom = await sharp(data)
        .extract({ left: 40, top: 180, width: 240, height: 20 })
        .png()
        .toBuffer();
      expect(await measureColorFraction(pageBottom, WHITE, 20)).toBeLessThan(0.8);
    },
  );

  test.each(listVariantNames("sheet.xlsx"))(
    "%s renders the top-left cells of the first visible, non-empty sheet",
    async (name) => {
      const { data, width, height } = await renderThumbnail(name, files[name]);
      expect([width, height]).toEqual([360, 240]);
      expectColor((await decodePixels(data)).at(0.02, 0.06), RED, 30);
      expect(await measureColorFraction(data, RED)).toBeGreaterThan(0.04);
    },
  );

  test.each(listVariantNames("slides.pptx"))("%s renders the first slide", async (name) => {
    const { data, width } = await renderThumbnail(name, files[name]);
    expect(width).toBe(360);
    expect(await measureColorFraction(data, RED)).toBeGreaterThan(0.95);
  });

  test("is detected by content, not by file name", async () => {
    await expectSameThumbnail(["a.xlsx", files["slides.ppt"]], ["a", files["slides.ppt"]]);
    await expectSameThumbnail(["a.doc", files["text.rtf"]], ["a.rtf", files["text.rtf"]]);
    await expectSameThumbnail(["a.zip", files["slides.pptx"]], ["a.PPTX", files["slides.pptx"]]);
  });

  test("is rejected as corrupt when truncated", async () => {
    for (const [name, bytes] of Object.entries(files)) {
      const truncated = bytes.subarray(0, name.endsWith("rtf") ? 900 : bytes.length / 2);
      await expect(renderThumbnail(name, truncated), name).rejects.toMatchObject({ code: "corrupt" });
    }
  });

  test("falls back to PDF export when LibreOfficeKit does not load", async () => {
    const options = { programs: { soffice: createSofficeWithoutKit() } };
    for (const name of ["text.doc", "sheet.xlsx", "slides.odp"]) {
      expect(
        await measureColorFraction((await renderThumbnail(name, files[name], options)).data, RED),
        name,
      ).toBeGreaterThan(0.04);
    }
  });

  test("a legacy format is rejected without a sandbox or LibreOffice's installation directory", async () => {
    const options = { sandbox: "off", programs: { soffice: writeShellScript("soffice", "exit 1") } };
    await expect(renderThumbnail("a.doc", files["text.doc"], options)).rejects.toMatchObject({
      code: "unsupported",
    });
  });
});

test.each([
  [
    "a.dotx",
    createDocx(createShadedParagraph(RED), {
      type: "openxmlformats-officedocument.wordprocessingml.template",
    }),
  ],
  ["a.docm", createDocx(createShadedParagraph(RED), { type: "ms-word.document.macroEnabled" })],
  ["a.dotm", createDocx(createShadedParagraph(RED), { type: "ms-word.template.macroEnabledTemplate" })],
  [
    "a.xltx",
    createXlsx([{ rows: filledRows }], {
      fill: RED,
      type: "openxmlformats-officedocument.spreadsheetml.template",
    }),
  ],
  ["a.xlsm", createXlsx([{ rows: filledRows }], { fill: RED, type: "ms-excel.sheet.macroEnabled" })],
  ["a.ppsx", createPptx([RED], { type: "openxmlformats-officedocument.presentationml.slideshow" })],
  ["a.potx", createPptx([RED], { type: "openxmlformats-officedocument.presentationml.template" })],
  ["a.ppsm", createPptx([RED], { type: "ms-powerpoint.slideshow.macroEnabled" })],
  ["write-protected.xls", readDocumentFixture("write-protected.xls")],
])("thumbnail renders %s", async (name, content) => {
  expect(await measureColorFraction((await renderThumbnail(name, content)).data, RED)).toBeGreaterThan(0.002);
});

test.each([
  [{ dpr: 2 }, 480],
  [{ preview: true }, 1920],
])("thumbnail of a docx page fills the box with %o", async (options, height) => {
  const image = await renderThumbnail("a.docx", readFileSync(getSamplePath("letter.docx")), options);
  expect(image.height).toBe(height);
  expect(await measureColorFraction(image.data, YELLOW)).toBeGreaterThan(0.05);
});

describe("text documents", () => {
  test("render embedded images, including SVG", async () => {
    const docxFile = createDocx(createWordImage('r:embed="p"'), {
      links: { p: ["image", "media/a%20b.png"] },
      files: { "word/media/a b.png": await createPng(BLUE) },
    });
    expect(
      await measureColorFraction((await renderThumbnail("a.docx", docxFile)).data, BLUE),
    ).toBeGreaterThan(0.02);
    const frame =
      '<draw:frame text:anchor-type="as-char" svg:width="15cm" svg:height="10cm"><draw:image xlink:href="Pictures/a.svg"/></draw:frame>';
    const odtFile = createOdf("text", `<text:p>${frame}</text:p>`, {
      files: { "Pictures/a.svg": readFileSync(getSamplePath("drawing.svg")) },
    });
    expect(await measureColorFraction((await renderThumbnail("a.odt", odtFile)).data, BLUE)).toBeGreaterThan(
      0.04,
    );
  });

  test("render no markup for comments, tracked changes or fields", async () => {
    const revisionAttributes = 'w:id="1" w:author="a"';
    const createMarkedUpDocx = (fields) =>
      createDocx(
        `<w:p><w:commentRangeStart w:id="0"/><w:ins ${revisionAttributes}>${createTextRun("Mispeled wurds")}</w:ins><w:del ${revisionAttributes}><w:r><w:delText>gone</w:delText></w:r></w:del><w:commentRangeEnd w:id="0"/><w:r><w:commentReference w:id="0"/></w:r></w:p>${fields}`,
        {
          links: { c: ["comments", "comments.xml"] },
          files: {
            "word/comments.xml": `<w:comments ${WORD_NAMESPACES}><w:comment w:id="0">${createParagraph("Note")}</w:comment></w:comments>`,
          },
        },
      );
    const clean = ["a.docx", createDocx(["Mispeled wurds", "400", "Figure 9"].map(createParagraph).join(""))];
    await expectSameThumbnail(
      [
        "a.docx",
        createMarkedUpDocx(createWordField("NUMPAGES", "400") + createWordField("REF far", "Figure 9")),
      ],
      clean,
    );
    // LibreOffice recalculates fields on conversion, so these are compared with its conversion of the plain text.
    const plainDocx = createDocx(["Mispeled wurds", "1"].map(createParagraph).join(""));
    const profile = createTempDirectory();
    for (const extension of ["doc", "odt", "rtf"]) {
      const convertedFiles = await convertWithLibreOffice(
        extension,
        { "a.docx": createMarkedUpDocx(createWordField("NUMPAGES", "1")), "b.docx": plainDocx },
        profile,
      );
      await expectSameThumbnail(...Object.entries(convertedFiles));
    }
  });

  test.each([
    ["paragraphs", (count) => repeatMarkup(count, (n) => createParagraph(`Line ${n}`))],
    [
      "rows",
      (count) =>
        `<w:tbl>${repeatMarkup(count, (n) => `<w:tr><w:tc>${createParagraph(n)}</w:tc></w:tr>`)}</w:tbl><w:p/>`,
    ],
    ["runs", (count) => `<w:p>${createTextRun("Some words in one endless paragraph. ").repeat(count)}</w:p>`],
  ])("with 200,000 %s render the same first page as with 200", async (_name, createBody) => {
    await expectSameThumbnail(
      ["a.docx", createDocx(createBody(200_000))],
      ["a.docx", createDocx(createBody(200))],
    );
  });
});

describe("spreadsheets", () => {
  test("with 300,000 rows render the same cells as with 50", async () => {
    const createWorkbook = (count) =>
      createXlsx(
        [
          {
            rows: repeatMarkup(count, (n) =>
              createRow(`<c t="s"><v>${count - 1 - n}</v></c>${createValueCell(n)}`),
            ),
          },
        ],
        {
          strings: Array.from({ length: count }, (_, n) => `Row ${count - n}`),
        },
      );
    await expectSameThumbnail(["a.xlsx", createWorkbook(300_000)], ["a.xlsx", createWorkbook(50)]);
    const createRows = (count) =>
      repeatMarkup(
        count,
        (n) =>
          `<table:table-row><table:table-cell><text:p>Row ${n}</text:p></table:table-cell></table:table-row>`,
      );
    const createOds = (count) =>
      createOdf("spreadsheet", `<table:table table:name="a">${createRows(count)}</table:table>`);
    await expectSameThumbnail(["a.ods", createOds(300_000)], ["a.ods", createOds(50)]);
  });

  test.each([
    ["saved", "<v>5000</v>", ""],
    ["omitted", "", ""],
    ["empty", "<v></v>", ""],
    ["a placeholder", "<v>0</v>", '<calcPr fullCalcOnLoad="1"/>'],
  ])("render a sum over another sheet when its cached result is %s", async (_name, result, workbook) => {
    const sum = createXlsx(
      [
        { rows: createRow(`<c><f>SUM(S1!A:A)</f>${result}</c>`) },
        { rows: createRow(createValueCell(1)).repeat(5000) },
      ],
      { workbook },
    );
    await expectSameThumbnail(
      ["a.xlsx", sum],
      ["a.xlsx", createXlsx([{ rows: createRow(createValueCell(5000)) }])],
    );
  });

  test("keep merged cells that are declared after the last row", async () => {
    const rows =
      createRow('<c s="1"><v>1</v></c>') +
      createRow("").repeat(9) +
      createRow(createValueCell(2)).repeat(5000);
    const merged = createXlsx([{ rows, after: '<mergeCells><mergeCell ref="A1:E10"/></mergeCells>' }], {
      fill: RED,
    });
    expect(await measureColorFraction((await renderThumbnail("a.xlsx", merged)).data, RED)).toBeGreaterThan(
      0.15,
    );
  });

  test("calculate uncached formulas in a large sheet, from all rows if needed", async () => {
    const createWorkbook = (count, createCell) => [
      "a.xlsx",
      createXlsx([{ rows: repeatMarkup(count, (n) => createRow(createValueCell(n) + createCell(n))) }]),
    ];
    await expectSameThumbnail(
      createWorkbook(100_000, (n) => `<c><f>A${n + 1}*2</f></c>`),
      createWorkbook(50, (n) => createValueCell(2 * n)),
    );
    await expectSameThumbnail(
      createWorkbook(100_000, () => "<c><f>COUNT(A:A)</f></c>"),
      createWorkbook(50, () => createValueCell(100_000)),
    );
  });

  test("render the formula text if calculating it needs too many rows", async () => {
    const createWorkbook = (count, cell) => [
      "a.xlsx",
      createXlsx([
        {
          rows:
            createRow(cell + createValueCell(7)) + repeatMarkup(count, (n) => createRow(createValueCell(n))),
        },
      ]),
    ];
    await expectSameThumbnail(
      createWorkbook(1_040_000, '<c t="n"><f>SUM(B:B)</f><v/></c>'),
      createWorkbook(50, '<c t="inlineStr"><is><t>=SUM(B:B)</t></is></c>'),
    );
  });

  test("render a right-to-left sheet from the right", async () => {
    const before = '<sheetViews><sheetView rightToLeft="1"/></sheetViews>';
    const { data } = await renderThumbnail(
      "a.xlsx",
      createXlsx([{ before, rows: filledRows }], { fill: RED }),
    );
    expectColor((await decodePixels(data)).at(0.95, 0.06), RED, 30);
  });

  test("render content that follows empty rows and columns", async () => {
    const sparseWorkbook = createXlsx([{ rows: '<row r="40"><c r="N40" s="1"><v>1</v></c></row>' }], {
      fill: RED,
    });
    expect(
      await measureColorFraction((await renderThumbnail("a.xlsx", sparseWorkbook)).data, RED),
    ).toBeGreaterThan(0.002);
  });
});

test("a page has no boundary lines for margins, sections or borderless tables", async () => {
  const table = `<table:table table:name="t"><table:table-column/><table:table-row><table:table-cell><text:p/></table:table-cell></table:table-row></table:table>`;
  const body = `<text:p/>${table}<text:section text:name="s"><text:p/></text:section><text:p/>`;
  const { data } = await renderThumbnail("a.odt", createOdf("text", body), {
    width: 800,
    height: 800,
    type: "png",
  });
  expect((await sharp(data).stats()).channels[0].min).toBeGreaterThan(250);
});

function createCompoundFile(streams) {
  const file = CFB.utils.cfb_new();
  for (const [name, content] of Object.entries(streams)) CFB.utils.cfb_add(file, name, Buffer.from(content));
  return CFB.write(file, { type: "buffer" });
}

test.each([
  ["encrypted", "a.docx", createCompoundFile({ EncryptionInfo: "keys", EncryptedPackage: "data" })],
  ["encrypted", "a.ppt", createCompoundFile({ "PowerPoint Document": "data", EncryptedSummary: "data" })],
  ...["locked.doc", "locked.xls", "locked.odt"].map((name) => ["encrypted", name, readDocumentFixture(name)]),
  ["corrupt", "a.docx", Buffer.alloc(9000, "\0\x07junk")],
  ["corrupt", "a.doc", createCompoundFile({ WordDocument: "junk".repeat(500) })],
  ["corrupt", "a.docx", createDocx("<w:p><w:r>")],
  [
    "corrupt",
    "a.odt",
    createZipPackage({
      mimetype: "application/vnd.oasis.opendocument.text",
      "content.xml": '<!DOCTYPE a [<!ENTITY a "a">]><a/>',
      "META-INF/manifest.xml": "<a/>",
    }),
  ],
  ["too-large", "a.docx", createDocx(" ".repeat(100_000_000))],
  ["corrupt", "a.vsd", createCompoundFile({ VisioDocument: "data" })],
  ["unsupported", "a.mpp", createCompoundFile({ Props14: "data" })],
])("thumbnail rejects with %s for %s (%#)", async (code, name, content) => {
  await expect(renderThumbnail(name, content)).rejects.toMatchObject({ code });
});
