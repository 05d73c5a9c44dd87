import { execFileSync } from "node:child_process";
import { existsSync, rmSync } from "node:fs";
import { dirname, extname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { unzipSync } from "fflate";
import { beforeAll, describe, expect, test } from "vitest";
import { inspect, thumbnail } from "../../dist/index.js";
import { openDocument } from "../../src/formats/office/open.ts";
import { createTempDirectory, writeFiles } from "../support/files.js";
import { BLUE, createSolidImage, measureColorFraction, measureDifference, RED } from "../support/images.js";
import {
  convertWithLibreOffice,
  createDocx,
  createOdf,
  createOdfContent,
  createParagraph,
  createPptx,
  createRelationships,
  createShadedParagraph,
  createSlideImage,
  createWordField,
  createWordImage,
  createXlsx,
  createZipPackage,
  EXCEL_NAMESPACES,
  toHex,
} from "./make-office.js";
import {
  createBufferSource,
  createSofficeWithoutKit,
  decoderContext,
  MAGENTA,
  startConnectionCounter,
  writeShellScript,
} from "./support.js";

const outside = createTempDirectory();
const png = await createSolidImage(MAGENTA).png().toBuffer();
const connectionCounter = await startConnectionCounter(png);
const createTableWithRow = (content) =>
  `<table:table table:name="S0"><table:table-row>${content}</table:table-row></table:table>`;
const secrets = {
  "secret.png": png,
  "secret.docx": createDocx(createShadedParagraph(MAGENTA)),
  "secret.xlsx": createXlsx([{ rows: '<row><c s="1"><v>888888888</v></c></row>' }], { fill: MAGENTA }),
  "secret.txt": "SECRET ".repeat(500),
};

const defaultBuilders = { docx: createDocx, odf: createOdf, pptx: createPptx, xlsx: createXlsx };

/** Returns one document per link mechanism. Each links to every entry of `locations`. */
function createLinkingDocuments(locations, builders = defaultBuilders) {
  const { docx, odf, pptx, xlsx } = builders;
  const joinPerLocation = (name, createMarkup) =>
    locations.map((location, index) => createMarkup(`${location}/${name}`, `l${index}`, index)).join("");
  const createLinks = (kind, name, prefix = "") =>
    Object.fromEntries(
      locations.map((location, index) => [`${prefix}l${index}`, [kind, `${location}/${name}`, true]]),
    );
  const createFrame = (content, index = 0, attributes = "") =>
    `<draw:frame ${attributes} text:anchor-type="as-char" svg:x="${index * 3}cm" svg:y="1cm" svg:width="3cm" svg:height="3cm">${content}</draw:frame>`;
  const images = joinPerLocation("secret.png", (url, _, index) =>
    createFrame(`<draw:image xlink:href="${url}"/>`, index),
  );
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" width="99" height="99">${joinPerLocation("secret.png", (url) => `<image width="99" height="99" xlink:href="${url}"/>`)}</svg>`;
  const fills = {
    styles: joinPerLocation(
      "secret.png",
      (url, id) => `<draw:fill-image draw:name="${id}" xlink:href="${url}"/>`,
    ),
    automatic: joinPerLocation(
      "",
      (_, id) =>
        `<style:style style:name="${id}" style:family="graphic"><style:graphic-properties draw:fill="bitmap" draw:fill-image-name="${id}"/></style:style>`,
    ),
  };
  const filledShapes = joinPerLocation(
    "",
    (_, id, index) =>
      `<draw:rect draw:style-name="${id}" svg:x="${index * 3}cm" svg:y="5cm" svg:width="3cm" svg:height="3cm"/>`,
  );
  const forms = `<office:forms><form:form form:name="f">${joinPerLocation("secret.png", (url, id) => `<form:image form:name="${id}" form:id="${id}" form:control-implementation="ooo:com.sun.star.form.component.ImageButton" form:image-data="${url}"/>`)}</form:form></office:forms>`;
  const controls = joinPerLocation(
    "",
    (_, id) =>
      `<draw:control text:anchor-type="as-char" svg:width="3cm" svg:height="3cm" draw:control="${id}"/>`,
  );
  const createRtfFieldBuilder = (name) => (url) =>
    `{\\field{\\*\\fldinst ${name} "${url}" \\\\d}{\\fldrslt saved}}\\par `;

  return {
    "pictures.docx": docx(
      joinPerLocation(
        "",
        (_, id) =>
          `${createWordImage(`r:link="${id}"`)}<w:p><w:r><w:pict><v:shape style="width:50pt;height:50pt"><v:imagedata r:id="${id}"/></v:shape></w:pict></w:r></w:p>`,
      ),
      { links: createLinks("image", "secret.png") },
    ),
    "hyperlink-as-picture.docx": docx(
      joinPerLocation("", (_, id) => createWordImage(`r:link="${id}"`)),
      { links: createLinks("hyperlink", "secret.png") },
    ),
    "fields.docx": docx(
      joinPerLocation("secret.png", (url) => createWordField(`INCLUDEPICTURE "${url}" \\d`, "saved")) +
        joinPerLocation(
          "secret.docx",
          (url) =>
            createWordField(`INCLUDETEXT "${url}"`, "saved") +
            createWordField(`LINK Word.Document.12 "${url}" \\a`, "saved"),
        ),
    ),
    "chunks.docx": docx(
      createParagraph("Text") +
        joinPerLocation(
          "",
          (_, id) =>
            `<w:altChunk r:id="${id}"/><w:p><w:r><w:object><v:shape id="s${id}" style="width:99pt;height:99pt"/><o:OLEObject Type="Link" ProgID="Word.Document.12" ShapeID="s${id}" r:id="o${id}" UpdateMode="Always"/></w:object></w:r></w:p>`,
        ),
      {
        links: { ...createLinks("aFChunk", "secret.docx"), ...createLinks("oleObject", "secret.docx", "o") },
      },
    ),
    "svg.docx": docx(createWordImage('r:embed="p"'), {
      links: { p: ["image", "p.png"] },
      files: { "word/p.png": svg },
    }),
    "pictures.pptx": pptx([BLUE], {
      shapes: joinPerLocation("", (_, id) => createSlideImage(`r:link="${id}"`)),
      links: createLinks("image", "secret.png"),
    }),
    "references.xlsx": xlsx(
      [
        {
          rows: joinPerLocation(
            "secret.txt",
            (url, _, index) =>
              `<row><c><f>_xlfn.WEBSERVICE("${url}")</f></c><c><f>[${index + 1}]S0!A1</f></c><c><v>1</v></c></row>`,
          ),
        },
      ],
      {
        workbook: `<externalReferences>${joinPerLocation("", (_, id) => `<externalReference r:id="${id}"/>`)}</externalReferences>`,
        links: Object.fromEntries(
          locations.map((_, index) => [`l${index}`, ["externalLink", `links/${index}.xml`]]),
        ),
        files: Object.fromEntries(
          locations.flatMap((location, index) => [
            [
              `xl/links/${index}.xml`,
              `<externalLink ${EXCEL_NAMESPACES}><externalBook r:id="b"><sheetNames><sheetName val="S0"/></sheetNames></externalBook></externalLink>`,
            ],
            [
              `xl/links/_rels/${index}.xml.rels`,
              createRelationships({ b: ["externalLinkPath", `${location}/secret.xlsx`, true] }),
            ],
          ]),
        ),
      },
    ),
    "pictures.odt": odf("text", `<text:p>${images}</text:p>`),
    "fills.odt": odf("text", `${forms}<text:p>${controls}${filledShapes}</text:p>`, fills),
    "other-prefix.odt": odf(
      "text",
      `<text:p xmlns:é="http://www.w3.org/1999/xlink">${images.replaceAll("xlink:href=", "é:href\n=")}</text:p>`,
    ),
    "sections.odt": odf(
      "text",
      joinPerLocation(
        "secret.docx",
        (url, id) =>
          `<text:section text:name="${id}"><text:section-source xlink:href="${url}"/><text:p>saved</text:p></text:section>`,
      ),
    ),
    "objects.odt": odf(
      "text",
      `<text:p>${joinPerLocation("secret.docx", (url) => createFrame(`<draw:object xlink:href="${url}"/>`) + createFrame(`<draw:floating-frame xlink:href="${url}"/>`))}</text:p>`,
    ),
    "nested.odt": odf("text", `<text:p>${createFrame('<draw:object xlink:href="./Inner"/>')}</text:p>`, {
      files: { "Inner/content.xml": createOdfContent("text", `<text:p>${images}</text:p>`) },
      types: { "Inner/": "application/vnd.oasis.opendocument.text" },
    }),
    "svg.odt": odf(
      "text",
      `<text:p>${createFrame('<draw:image xlink:href="Pictures/a.svg"/>')}${createFrame('<draw:image xlink:href="Pictures/b.svgz"/>')}${createFrame(`<draw:image><office:binary-data>${btoa(svg)}</office:binary-data></draw:image>`)}</text:p>`,
      {
        files: { "Pictures/a.svg": svg, "Pictures/b.svgz": gzipSync(svg) },
      },
    ),
    "slides.odp": odf("presentation", `<draw:page>${images}${filledShapes}</draw:page>`, fills),
    "cells.ods": odf(
      "spreadsheet",
      createTableWithRow(
        `<table:table-cell>${images}</table:table-cell>${joinPerLocation("secret.xlsx", (url) => `<table:table-cell table:formula="of:=['${url}'#$S0.A1]"/><table:table-cell table:formula="of:=COM.MICROSOFT.WEBSERVICE(&quot;${url}&quot;)"/><table:table-cell table:formula="of:=DDE(&quot;soffice&quot;;&quot;${url}&quot;;&quot;S0.A1&quot;)"/><table:table-cell><table:cell-range-source table:name="A1" xlink:href="${url}" table:filter-name="Calc MS Excel 2007 XML" table:last-column-spanned="1" table:last-row-spanned="1"/></table:table-cell>`)}`,
      ),
    ),
    "fields.rtf": `{\\rtf1 Text\\par ${joinPerLocation("secret.png", createRtfFieldBuilder("INCLUDEPICTURE"))}${joinPerLocation("secret.docx", createRtfFieldBuilder("INCLUDETEXT"))}}`,
    "svg.rtf": `{\\rtf1 Text{\\pict\\pngblip\\picwgoal2000\\pichgoal2000 ${toHex(svg)}}\\par}`,
  };
}

const LEADING_CONTENT = {
  text: "<text:p>Filler</text:p>".repeat(300),
  presentation: "<draw:page/>",
  spreadsheet:
    '<table:table table:name="First"><table:table-row><table:table-cell><text:p>Filler</text:p></table:table-cell></table:table-row></table:table>',
};
const TRAILING_CONTENT = {
  text: "<text:p>Last</text:p>",
  presentation:
    '<draw:page><draw:frame svg:width="9cm" svg:height="3cm"><draw:text-box><text:p>Last</text:p></draw:text-box></draw:frame></draw:page>',
  spreadsheet: LEADING_CONTENT.spreadsheet.replace(/First|Filler/g, "Last"),
};
const createTextSheet = (text) => ({ rows: `<row><c t="inlineStr"><is><t>${text}</t></is></c></row>` });
// These builders put the links after the content that the first page needs.
const laterPageBuilders = {
  docx: (body, options) =>
    createDocx(createParagraph("Filler").repeat(300) + body + createParagraph("Last"), options),
  xlsx: (sheets, options) =>
    createXlsx([createTextSheet("Filler"), ...sheets, createTextSheet("Last")], options),
  pptx: (colors, options) => createPptx([RED, RED, ...colors], options),
  odf: (kind, body, options) =>
    createOdf(kind, LEADING_CONTENT[kind] + body + TRAILING_CONTENT[kind], options),
};
const linkingDocuments = createLinkingDocuments(
  [`file://${outside}`, outside, connectionCounter.url],
  laterPageBuilders,
);

const ABSOLUTE_LINKS = `<oor:items xmlns:oor="http://openoffice.org/2001/registry">
  <item oor:path="/org.openoffice.Office.Common/Save/URL"><prop oor:name="FileSystem"><value>false</value></prop></item>
</oor:items>`;

/** Returns workbooks whose formulas build a URL at run time, so that no sanitizer can detect it. */
function createIndirectDocuments(locations, { xlsx, odf }) {
  const joinPerLocation = (createMarkup) =>
    locations
      .map((location) =>
        createMarkup(`INDIRECT(&quot;'${location}/sec&quot;&amp;&quot;ret.xlsx'#$S0.A1&quot;)`),
      )
      .join("");
  return {
    "indirect.xlsx": xlsx([
      { rows: `<row>${joinPerLocation((formula) => `<c><f>${formula}</f></c>`)}</row>` },
    ]),
    "indirect-name.xlsx": xlsx([{ rows: "<row><c><f>Far</f></c><c><v>1</v></c></row>" }], {
      workbook: `<definedNames><definedName name="Far">&#73;ND<!---->IRECT("'${locations[0]}/secret.xlsx'#$S0.A1")</definedName></definedNames>`,
    }),
    "indirect.ods": odf(
      "spreadsheet",
      createTableWithRow(joinPerLocation((formula) => `<table:table-cell table:formula="of:=${formula}"/>`)),
    ),
  };
}

const addLaterPrefix = (files) =>
  Object.fromEntries(Object.entries(files).map(([name, content]) => [`later-${name}`, content]));
const insertRtfFillerPages = (text) => text.replace("Text", "Filler\\page ".repeat(9));

/** Returns documents with links on the first page and, under names that start with "later-", on later pages. */
function createAllDocuments(locations) {
  const laterPageDocuments = {
    ...createLinkingDocuments(locations, laterPageBuilders),
    ...createIndirectDocuments(locations, laterPageBuilders),
  };
  for (const name of ["fields.rtf", "svg.rtf"])
    laterPageDocuments[name] = insertRtfFillerPages(laterPageDocuments[name]);
  return { ...createLinkingDocuments(locations), ...addLaterPrefix(laterPageDocuments) };
}

let documents;
beforeAll(async () => {
  documents = createAllDocuments([`file://${outside}`, outside, connectionCounter.url]);
  const profile = createTempDirectory({ "user/registrymodifications.xcu": ABSOLUTE_LINKS });
  const legacySources = {
    doc: ["pictures.odt", "fields.docx"],
    xls: ["cells.ods", "indirect.ods"],
    ppt: ["slides.odp"],
  };
  // The images must exist during conversion, or LibreOffice omits their links.
  writeFiles(outside, { "secret.png": await createSolidImage(RED).png().toBuffer() });
  const sourceDocuments = Object.entries(
    createAllDocuments([`file://${outside}`, `${connectionCounter.url}`]),
  );
  for (const [extension, names] of Object.entries(legacySources)) {
    const selectedDocuments = sourceDocuments.filter(([name]) => names.includes(name.replace("later-", "")));
    Object.assign(
      documents,
      await convertWithLibreOffice(extension, Object.fromEntries(selectedDocuments), profile),
    );
  }
});

const listDocumentNames = (isLater) =>
  Object.keys(documents).filter((name) => name.startsWith("later-") === isLater);

const configurations = {
  "LibreOfficeKit in its sandbox": {},
  "LibreOfficeKit without a sandbox": { sandbox: "off" },
};

describe.each(Object.entries(configurations))("%s", (_name, options) => {
  test("renders no linked file and sends no request for a first page", async () => {
    await expectNoLeak(listDocumentNames(false), options);
  });
});

test("later pages, slides and sheets render no linked file and send no request without a sandbox", async () => {
  await expectNoLeak(listDocumentNames(true), { sandbox: "off" });
});

test("PDF export renders no linked file and sends no request without a sandbox", async () => {
  const options = { sandbox: "off", programs: { soffice: createSofficeWithoutKit() } };
  await expectNoLeak(["pictures.doc", "cells.xls", "slides.ppt", "later-cells.xls"], options);
});

test("PDF export runs no interpreter for an embedded PostScript image", async () => {
  const markerPath = join(createTempDirectory(), "ran");
  const interpreterDirectory = dirname(writeShellScript("gs", `touch ${markerPath}`));
  const soffice = createSofficeWithoutKit(`PATH="$PATH:${interpreterDirectory}"`);
  const imageFrame =
    '<draw:frame svg:width="5cm" svg:height="5cm"><draw:image xlink:href="Pictures/a.eps"/></draw:frame>';
  const eps = "%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 100 100\n0 0 100 100 rectfill showpage\n%%EOF\n";
  const root = createTempDirectory({
    "a.odt": createOdf("text", `<text:p>${imageFrame}</text:p>`, { files: { "Pictures/a.eps": eps } }),
  });
  await thumbnail(join(root, "a.odt"), { sandbox: "off", programs: { soffice } });
  expect(existsSync(markerPath)).toBe(false);
});

test("a workbook that calls INDIRECT renders its cached numbers, strings and booleans", async () => {
  const createWorkbook = (cells) =>
    createXlsx([{ rows: `<row><c><v>42</v></c><c t="inlineStr"><is><t>Größe</t></is></c>${cells}</row>` }]);
  const createFormulaWorkbook = (...texts) =>
    createWorkbook(texts.map((text) => `<c><f>${text}</f></c>`).join(""));
  const convertedFiles = await convertWithLibreOffice("xls", {
    "a.xlsx": createFormulaWorkbook('INDIRECT("A1")', 'INDIRECT("B1")', 'INDIRECT("A1")=42'),
    "b.xlsx": createFormulaWorkbook("A1", "B1", "A1=42"),
  });
  const root = createTempDirectory(convertedFiles);
  const [indirect, direct] = await Promise.all(
    Object.keys(convertedFiles).map((name) => thumbnail(join(root, name))),
  );
  expect(await measureDifference(indirect.data, direct.data)).toBe(0);
});

test("an xlsb that may call INDIRECT is rejected without a sandbox", async () => {
  const content = createZipPackage({
    "[Content_Types].xml": "<Types/>",
    "_rels/.rels": createRelationships({ main: ["officeDocument", "xl/workbook.bin"] }),
    "xl/workbook.bin": [0x42, 1, 0x94, 0],
  });
  const path = join(createTempDirectory({ "a.xlsb": content }), "a.xlsb");
  await expect(thumbnail(path, { sandbox: "off" })).rejects.toMatchObject({
    code: "unsupported",
    message: expect.stringContaining("sandbox"),
  });
});

describe("sanitizing without trimming", () => {
  const sanitizeDocument = async (bytes) =>
    (await (await openDocument(createBufferSource(bytes), decoderContext)).sanitize()).bytes;

  test.each(Object.keys(linkingDocuments).filter((name) => !name.endsWith(".rtf")))(
    "removes every external URL from %s",
    async (name) => {
      const listPartsWithUrl = (bytes) =>
        Object.entries(unzipSync(bytes)).flatMap(([part, content]) =>
          Buffer.from(content).includes("/secret.") ? part : [],
        );
      expect(listPartsWithUrl(linkingDocuments[name])).not.toEqual([]);
      expect(listPartsWithUrl(await sanitizeDocument(linkingDocuments[name]))).toEqual([]);
    },
  );

  test("removes external workbook URLs from an xls file", async () => {
    const hasExternalUrl = (bytes) =>
      ["latin1", "utf16le"].some((encoding) => Buffer.from(bytes).includes("secret.xlsx", 0, encoding));
    const workbook = await convertWithLibreOffice("xls", { "a.xlsx": linkingDocuments["references.xlsx"] });
    expect(hasExternalUrl(workbook["a.xls"])).toBe(true);
    expect(hasExternalUrl(await sanitizeDocument(workbook["a.xls"]))).toBe(false);
  });

  test("freezes the fields on an RTF file's later pages", async () => {
    const text = insertRtfFillerPages(linkingDocuments["fields.rtf"]);
    const getFieldInstructions = (rtf) => new Set(String(rtf).match(/(?<=fldinst )\w+/g));
    expect(getFieldInstructions(await sanitizeDocument(Buffer.from(text)))).toEqual(new Set(["FROZEN"]));
  });

  test("keeps every page, and a LibreOffice with default settings fetches nothing for them", async () => {
    connectionCounter.connections = 0;
    const copies = {};
    for (const name of [
      "pictures.docx",
      "references.xlsx",
      "pictures.pptx",
      "fills.odt",
      "cells.ods",
      "slides.odp",
    ]) {
      copies[name.replace(".", "-") + extname(name)] = await sanitizeDocument(linkingDocuments[name]);
    }
    for (const [name, input] of Object.entries(await convertWithLibreOffice("pdf", copies))) {
      const pages = execFileSync("pdftotext", ["-", "-"], { input, encoding: "utf8" })
        .split("\f")
        .slice(0, -1);
      if (name.includes("pptx")) expect(pages, name).toHaveLength(3);
      else expect(pages.slice(1).at(-1), name).toContain("Last");
    }
    expect(connectionCounter.connections).toBe(0);
  });
});

/** Asserts that each page renders the same whether or not the linked files exist. */
async function expectNoLeak(names, options) {
  connectionCounter.connections = 0;
  writeFiles(outside, secrets);
  const images = await renderLinkedPages(names, options);
  for (const name of Object.keys(secrets)) rmSync(join(outside, name));
  for (const [label, baseline] of await renderLinkedPages(names, options)) {
    expect.soft(await measureDifference(images.get(label), baseline), label).toBe(0);
    expect.soft(await measureColorFraction(images.get(label), MAGENTA), label).toBe(0);
  }
}

/** Renders the pages that have links. The files go in a new directory, so that no cached open document is reused. */
async function renderLinkedPages(names, options) {
  const root = createTempDirectory(documents);
  const images = new Map();
  for (const name of names) {
    const path = join(root, name);
    const { pages } = name.startsWith("later-") ? await inspect(path, options) : {};
    if (pages) expect(pages, name).toBeGreaterThan(2);
    for (const page of pages ? [pages - 1, pages] : [1])
      images.set(`${name}, page ${page}`, (await thumbnail(path, { ...options, page })).data);
    expect.soft(connectionCounter.connections, name).toBe(0);
  }
  return images;
}
