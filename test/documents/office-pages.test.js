import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import sharp from "sharp";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { inspect, thumbnail, thumbnails } from "../../dist/index.js";
import {
  cacheDocument,
  evictDocuments,
  takeCachedDocument,
} from "../../src/formats/office/document-cache.ts";
import { renderThumbnail, startServer } from "../support/built.js";
import { createTempDirectory, writeFiles } from "../support/files.js";
import { BLUE, GREEN, measureColorFraction, measureDifference, RED, YELLOW } from "../support/images.js";
import { createTrackedTempDirectory } from "../support/processes.js";
import {
  convertWithLibreOffice,
  createDocx,
  createOdf,
  createParagraph,
  createPptx,
  createShadedParagraph,
  createXlsx,
  repeatMarkup,
  toHex,
} from "./make-office.js";
import { createSofficeWithoutKit, findOnPath, MAGENTA, readDocumentFixture } from "./support.js";

const COLORS = [RED, GREEN, BLUE];
const [title, author] = ["Größe & 大小", "Zoë Ampère"];
const properties = {
  "docProps/core.xml": `<cp:coreProperties xmlns:cp="http://schemas.openxmlformats.org/package/2006/metadata/core-properties" xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:title>${title.replace("&", "&amp;")}</dc:title><dc:creator>${author}</dc:creator></cp:coreProperties>`,
};

const createSectionProperties = (type, size) =>
  `<w:sectPr><w:type w:val="${type}"/><w:pgSz ${size}/></w:sectPr>`;
const [PORTRAIT, LANDSCAPE] = ['w:w="12000" w:h="16000"', 'w:w="16000" w:h="12000" w:orient="landscape"'];
const createSectionBreak = (...args) => `<w:p><w:pPr>${createSectionProperties(...args)}</w:pPr></w:p>`;
/** The second section starts on an odd page, so Writer inserts a blank page before it. The third is landscape. */
const createTextDocument = (colors) =>
  createDocx(
    `${createShadedParagraph(colors[0])}${createSectionBreak("nextPage", PORTRAIT)}${createShadedParagraph(colors[1])}${createSectionBreak("oddPage", PORTRAIT)}${createShadedParagraph(colors[2])}${createSectionProperties("nextPage", LANDSCAPE)}`,
    { files: properties },
  );
const createFilledRows = (style) =>
  repeatMarkup(6, () => `<row>${`<c s="${style}"><v>1</v></c>`.repeat(3)}</row>`);
const createWorkbook = (extraRows = "") =>
  createXlsx(
    [
      {},
      { rows: createFilledRows(1) },
      { rows: createFilledRows(4), state: "hidden" },
      { rows: createFilledRows(2) + extraRows },
      {},
      { rows: createFilledRows(3) },
      {},
    ],
    { fills: [...COLORS, MAGENTA], files: properties },
  );
const drawing = createOdf(
  "graphics",
  repeatMarkup(
    3,
    (n) => `<draw:page><draw:rect draw:style-name="c${n}" svg:width="15cm" svg:height="15cm"/></draw:page>`,
  ),
  {
    automatic: repeatMarkup(
      3,
      (n) =>
        `<style:style style:name="c${n}" style:family="graphic"><style:graphic-properties draw:fill="solid" draw:fill-color="#${toHex(COLORS[n])}"/></style:style>`,
    ),
  },
);

const files = {
  "text.docx": createTextDocument(COLORS),
  "sheets.xlsx": createWorkbook(),
  "slides.pptx": createPptx([MAGENTA, RED, MAGENTA, GREEN, BLUE, MAGENTA], {
    hidden: [0, 2, 5],
    files: properties,
  }),
};
const convertedExtensions = {
  "text.docx": ["doc", "odt", "rtf"],
  "sheets.xlsx": ["xls", "ods"],
  "slides.pptx": ["ppt", "odp"],
};
const names = Object.entries(convertedExtensions).flatMap(([name, extensions]) => [
  name,
  ...extensions.map((extension) => name.replace(/\w+$/, extension)),
]);
const root = createTempDirectory({ ...files, "drawing.odg": drawing });
const resolvePath = (name) => join(root, name);

beforeAll(async () => {
  const profile = createTempDirectory();
  for (const [name, extensions] of Object.entries(convertedExtensions))
    for (const extension of extensions)
      writeFiles(root, await convertWithLibreOffice(extension, { [name]: files[name] }, profile));
});

/** Returns the test colors that cover more than 2% of the image. */
async function detectColors({ data }) {
  const candidates = [...COLORS, YELLOW, MAGENTA];
  const fractions = await Promise.all(candidates.map((color) => measureColorFraction(data, color)));
  return candidates.filter((_, index) => fractions[index] > 0.02);
}

async function expectThreePages(path, options) {
  for (const page of [3, 1, 2])
    expect(await detectColors(await thumbnail(path, { ...options, page })), `${page}`).toEqual([
      COLORS[page - 1],
    ]);
  await expect(thumbnail(path, { ...options, page: 4 })).rejects.toMatchObject({
    code: "not-found",
    message: expect.stringContaining("has 3"),
  });
  expect((await inspect(path, options)).pages).toBe(3);
}

test.each([...names, "drawing.odg"])("%s has three pages, each with its own color", (name) =>
  expectThreePages(resolvePath(name)),
);

test.each(names)("inspect returns the title, author and size of %s", async (name) => {
  const [width, height] = { text: [600, 800], slides: [720, 405], sheets: [] }[name.split(".")[0]];
  const metadata = await inspect(resolvePath(name));
  expect(metadata).toMatchObject({ title, author });
  expect([metadata.width, metadata.height].map((side) => side && Math.round(side))).toEqual([width, height]);
});

test("inspect counts slides and sheets without LibreOffice", async () => {
  const programs = { soffice: findOnPath("false") };
  for (const name of names.filter((name) => !name.startsWith("text")))
    expect((await inspect(resolvePath(name), { programs })).pages, name).toBe(3);
});

test("the last page of a long document is counted and rendered", async () => {
  const createParagraphs = (count) =>
    repeatMarkup(count, (n) => createParagraph(`${n} ${"Some words to fill a line. ".repeat(n % 40)}`));
  const path = join(
    createTempDirectory({ "a.docx": createDocx(createParagraphs(900) + createShadedParagraph(GREEN)) }),
    "a.docx",
  );
  const { pages } = await inspect(path);
  expect(pages).toBeGreaterThan(50);
  expect(await detectColors(await thumbnail(path, { page: pages }))).toEqual([GREEN]);
  await expect(thumbnail(path, { page: pages + 1 })).rejects.toMatchObject({ code: "not-found" });
});

test("a workbook too large to load completely has the same pages", async () => {
  const large = createWorkbook("<row><c><v>123456789</v></c></row>".repeat(130_000));
  await expectThreePages(join(createTempDirectory({ "a.xlsx": large }), "a.xlsx"));
});

test("a later sheet renders cached formula results and calculates missing ones", async () => {
  const createTwoSheetWorkbook = (cells) =>
    createXlsx([{ rows: "<row><c><v>7</v></c></row>" }, { rows: `<row>${cells}</row>` }]);
  const renderSecondSheet = async (cells) =>
    (await renderThumbnail("a.xlsx", createTwoSheetWorkbook(cells), { page: 2 })).data;
  const expectedImage = await renderSecondSheet("<c><v>14</v></c>");
  for (const cell of ["<c><f>S0!A1*2</f></c>", "<c><f>RAND()</f><v>14</v></c>"])
    expect(await measureDifference(await renderSecondSheet(cell), expectedImage), cell).toBe(0);
});

test("inspect counts one page for an empty workbook and for a write-protected one", async () => {
  const directory = createTempDirectory({
    "a.xlsx": createXlsx([{}, {}]),
    "b.xls": readDocumentFixture("write-protected.xls"),
  });
  for (const name of ["a.xlsx", "b.xls"]) expect((await inspect(join(directory, name))).pages, name).toBe(1);
});

test("an RTF file over archiveEntryBytes renders page 1 and rejects later pages as too-large", async () => {
  const rtf = `{\\rtf1 ${"Some text\\page ".repeat(9000)}}`;
  const limits = { archiveEntryBytes: 100_000 };
  expect((await renderThumbnail("a.rtf", rtf, { limits })).height).toBe(240);
  await expect(renderThumbnail("a.rtf", rtf, { limits, page: 2 })).rejects.toMatchObject({
    code: "too-large",
  });
});

describe("output size", () => {
  test.each([
    ["text.docx", 2, { width: 600 }, [600, 800]],
    ["text.docx", 3, { width: 600 }, [600, 450]],
    ["text.docx", 1, { height: 64 }, [48, 64]],
    ["text.docx", 2, { width: 1200, height: 630, fit: "cover" }, [1200, 630]],
    ["slides.pptx", 2, { width: 300, height: 600, fit: "cover" }, [300, 600]],
    ["slides.pptx", 3, { width: 8192, type: "jpeg" }, [8192, 4608]],
    ["sheets.xlsx", 2, { width: 600 }, [600, 400]],
    ["sheets.xlsx", 3, { width: 200, height: 500, fit: "cover" }, [200, 500]],
    ["sheets.xlsx", 3, { width: 8192, height: 100 }, [8192, 100]],
  ])("of %s, page %i, is correct with %o", async (name, page, options, size) => {
    const image = await thumbnail(resolvePath(name), { ...options, page });
    expect([image.width, image.height]).toEqual(size);
    const small = await sharp(image.data).resize(300, 300, { fit: "fill" }).png().toBuffer();
    expect(await measureColorFraction(small, COLORS[page - 1])).toBeGreaterThan(0.005);
  });

  test("is rejected if the image exceeds residentBytes", async () => {
    const options = { page: 2, width: 8192, limits: { residentBytes: 640 * 2 ** 20 } };
    await expect(thumbnail(resolvePath("slides.pptx"), options)).rejects.toMatchObject({ code: "too-large" });
  });

  test("determines the layout of a sheet separately for each box", async () => {
    const boxes = [{ width: 200 }, { width: 900, height: 300 }];
    for (const [index, { data }] of (await thumbnails(resolvePath("sheets.xlsx"), boxes)).entries())
      expect(
        await measureDifference(data, (await thumbnail(resolvePath("sheets.xlsx"), boxes[index])).data),
      ).toBe(0);
  });
});

describe("the open document cache", () => {
  test("loads a document once, holds at most four, and reloads a changed one", async () => {
    const decks = Object.fromEntries([1, 2, 3, 4].map((n) => [`${n}.pptx`, createPptx([RED, YELLOW])]));
    const directory = createTempDirectory({ ...files, ...decks });
    const temp = createTrackedTempDirectory();
    const server = await startServer(directory, { env: temp.env });
    const listInputCopies = () =>
      readdirSync(temp.env.TMPDIR, { recursive: true }).filter((path) => /input\/documents\/./.test(path));
    const renderPageColors = async (name, page) => detectColors(await server.thumbnail(name, { page }));

    for (const name of Object.keys(files)) expect(await renderPageColors(name, 2)).toEqual([GREEN]);
    const initialCopies = listInputCopies();
    expect(initialCopies).toHaveLength(3);
    expect(await renderPageColors("1.pptx", 1)).toEqual([RED]);
    for (const name of Object.keys(files)) expect(await renderPageColors(name, 3)).toEqual([BLUE]);
    expect(listInputCopies()).toEqual(initialCopies);

    writeFiles(directory, { "text.docx": createTextDocument([RED, YELLOW, BLUE]) });
    expect(await renderPageColors("text.docx", 2)).toEqual([YELLOW]);
    for (const name of Object.keys(decks)) expect(await renderPageColors(name, 2)).toEqual([YELLOW]);
    expect(listInputCopies()).toHaveLength(4);
    await server.stop();
    await temp.expectNoLeaks();
  });

  test("closes a document when it is idle or its memory is needed", async () => {
    vi.useFakeTimers();
    const closedPaths = [];
    const add = (path, memory) =>
      cacheDocument(
        { path },
        { memory, copy: { isOpen: () => true, close: async () => closedPaths.push(path) } },
      );
    add("large", 200 * 2 ** 20);
    add("small", 1);
    await evictDocuments(100 * 2 ** 20, { willCache: true });
    expect(closedPaths).toEqual(["large"]);
    await vi.runAllTimersAsync();
    vi.useRealTimers();
    expect(closedPaths).toEqual(["large", "small"]);
    expect(await takeCachedDocument({ path: "small" })).toBeUndefined();
  });
});

test("PDF export gives the same pages, with one conversion for all pages after the first", async () => {
  const logPath = join(createTempDirectory({ log: "" }), "log");
  const options = {
    sandbox: "off",
    programs: { soffice: createSofficeWithoutKit(`echo run >> ${logPath}`) },
  };
  for (const name of Object.keys(files)) await expectThreePages(resolvePath(name), options);
  expect(readFileSync(logPath, "utf8")).toBe("run\n".repeat(6));
  const getThumbnailSize = async (name) => {
    const { width, height } = await thumbnail(resolvePath(name), { ...options, page: 3, width: 600 });
    return [width, height];
  };
  expect(await getThumbnailSize("text.docx")).toEqual([600, 450]);
  expect(await getThumbnailSize("sheets.xlsx")).toEqual([600, 400]);
});
