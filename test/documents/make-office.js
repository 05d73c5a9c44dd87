// Builders for minimal Office packages with arbitrary content.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { zipSync } from "fflate";
import { createTempDirectory } from "../support/files.js";

export const toHex = (color) => Buffer.from(color).toString("hex");
export const repeatMarkup = (count, createItem) =>
  Array.from({ length: count }, (_, index) => createItem(index)).join("");

export function createZipPackage(files) {
  const entries = Object.entries(files).map(([name, content]) => [
    name,
    [Buffer.from(content), { level: name === "mimetype" ? 0 : 1, mtime: "2020-01-02" }],
  ]);
  return Buffer.from(zipSync(Object.fromEntries(entries)));
}

const SCHEMAS = "http://schemas.openxmlformats.org";
const RELATIONSHIPS_NAMESPACE = `${SCHEMAS}/officeDocument/2006/relationships`;
const CORE_PROPERTIES_PATH = "docProps/core.xml";
const DRAWING_NAMESPACES = `xmlns:r="${RELATIONSHIPS_NAMESPACE}" xmlns:a="${SCHEMAS}/drawingml/2006/main"`;

/** `links` is `{ id: [kind, target] }`. A target with a scheme is external. */
export function createRelationships(links) {
  const lines = Object.entries(links).map(([id, [kind, target, external = target.includes(":")]]) => {
    return `<Relationship Id="${id}" Type="${RELATIONSHIPS_NAMESPACE}/${kind}" Target="${target}"${external ? ' TargetMode="External"' : ""}/>`;
  });
  return `<Relationships xmlns="${SCHEMAS}/package/2006/relationships">${lines.join("")}</Relationships>`;
}

function createOoxmlPackage(main, type, xml, links, files) {
  return createZipPackage({
    "[Content_Types].xml": `<Types xmlns="${SCHEMAS}/package/2006/content-types"><Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/><Default Extension="xml" ContentType="application/xml"/><Default Extension="png" ContentType="image/png"/><Override PartName="/${main}" ContentType="application/vnd.${type}.main+xml"/></Types>`,
    "_rels/.rels": createRelationships({
      main: ["officeDocument", main],
      ...(files?.[CORE_PROPERTIES_PATH] && { core: ["core-properties", CORE_PROPERTIES_PATH] }),
    }).replace(`${RELATIONSHIPS_NAMESPACE}/core-`, `${SCHEMAS}/package/2006/relationships/metadata/core-`),
    [main]: xml,
    [main.replace(/\/(.*)/, "/_rels/$1.rels")]: createRelationships(links),
    ...files,
  });
}

export const WORD_NAMESPACES = `xmlns:w="${SCHEMAS}/wordprocessingml/2006/main" ${DRAWING_NAMESPACES} xmlns:wp="${SCHEMAS}/drawingml/2006/wordprocessingDrawing" xmlns:pic="${SCHEMAS}/drawingml/2006/picture" xmlns:v="urn:schemas-microsoft-com:vml" xmlns:o="urn:schemas-microsoft-com:office:office"`;

export function createDocx(
  body,
  { links = {}, files, type = "openxmlformats-officedocument.wordprocessingml.document" } = {},
) {
  return createOoxmlPackage(
    "word/document.xml",
    type,
    `<w:document ${WORD_NAMESPACES}><w:body>${body}</w:body></w:document>`,
    links,
    files,
  );
}

export const createTextRun = (text) => `<w:r><w:t xml:space="preserve">${text}</w:t></w:r>`;
export const createParagraph = (text) => `<w:p>${createTextRun(text)}</w:p>`;
export const createShadedParagraph = (color) =>
  `<w:p><w:pPr><w:shd w:val="clear" w:fill="${toHex(color)}"/></w:pPr><w:r><w:rPr><w:sz w:val="144"/></w:rPr><w:t>proofsheet</w:t></w:r></w:p>`;
export const createWordField = (instruction, cachedResult) =>
  `<w:p><w:r><w:fldChar w:fldCharType="begin"/></w:r><w:r><w:instrText xml:space="preserve"> ${instruction} </w:instrText></w:r><w:r><w:fldChar w:fldCharType="separate"/></w:r>${createTextRun(cachedResult)}<w:r><w:fldChar w:fldCharType="end"/></w:r></w:p>`;
const SQUARE =
  '<a:xfrm><a:off x="0" y="0"/><a:ext cx="1500000" cy="1500000"/></a:xfrm><a:prstGeom prst="rect"/>';
export const createWordImage = (reference) =>
  `<w:p><w:r><w:drawing><wp:inline><wp:extent cx="1500000" cy="1500000"/><wp:docPr id="1" name="p"/><a:graphic><a:graphicData uri="${SCHEMAS}/drawingml/2006/picture"><pic:pic><pic:nvPicPr><pic:cNvPr id="1" name="p"/><pic:cNvPicPr/></pic:nvPicPr><pic:blipFill><a:blip ${reference}/><a:stretch/></pic:blipFill><pic:spPr>${SQUARE}</pic:spPr></pic:pic></a:graphicData></a:graphic></wp:inline></w:drawing></w:r></w:p>`;

export const EXCEL_NAMESPACES = `xmlns="${SCHEMAS}/spreadsheetml/2006/main" xmlns:r="${RELATIONSHIPS_NAMESPACE}"`;

/** Each sheet is `{ before, rows, after, state }`. A cell with `s="1"` is filled with `fill`, or the first of `fills`. */
export function createXlsx(
  sheets,
  {
    fill = [0, 0, 0],
    fills = [fill],
    strings = [],
    workbook = "",
    links,
    files,
    type = "openxmlformats-officedocument.spreadsheetml.sheet",
  } = {},
) {
  const list = sheets.map(
    ({ state = "visible" }, index) =>
      `<sheet name="S${index}" sheetId="${index + 1}" state="${state}" r:id="s${index}"/>`,
  );
  const mapSheetsToObject = (createItem) => Object.fromEntries(sheets.map(createItem));
  return createOoxmlPackage(
    "xl/workbook.xml",
    type,
    `<workbook ${EXCEL_NAMESPACES}><sheets>${list.join("")}</sheets>${workbook}</workbook>`,
    {
      ...mapSheetsToObject((_, index) => [`s${index}`, ["worksheet", `worksheets/${index}.xml`]]),
      styles: ["styles", "styles.xml"],
      strings: ["sharedStrings", "sharedStrings.xml"],
      ...links,
    },
    {
      ...mapSheetsToObject(({ before = "", rows = "", after = "" }, index) => [
        `xl/worksheets/${index}.xml`,
        `<worksheet ${EXCEL_NAMESPACES}>${before}<sheetData>${rows}</sheetData>${after}</worksheet>`,
      ]),
      "xl/styles.xml": `<styleSheet ${EXCEL_NAMESPACES}><fonts><font><sz val="11"/><name val="Arial"/></font></fonts><fills><fill/><fill/>${repeatMarkup(fills.length, (n) => `<fill><patternFill patternType="solid"><fgColor rgb="ff${toHex(fills[n])}"/></patternFill></fill>`)}</fills><borders><border/></borders><cellStyleXfs><xf/></cellStyleXfs><cellXfs><xf/>${repeatMarkup(fills.length, (n) => `<xf fillId="${n + 2}" applyFill="1"/>`)}</cellXfs></styleSheet>`,
      "xl/sharedStrings.xml": `<sst ${EXCEL_NAMESPACES}>${strings.map((text) => `<si><t>${text}</t></si>`).join("")}</sst>`,
      ...files,
    },
  );
}

const POWERPOINT_NAMESPACES = `xmlns:p="${SCHEMAS}/presentationml/2006/main" ${DRAWING_NAMESPACES}`;
const createSlidePart = (root, background, shapes = "", after = "") =>
  `<p:${root} ${POWERPOINT_NAMESPACES}><p:cSld>${background}<p:spTree>${shapes}</p:spTree></p:cSld>${after}</p:${root}>`;
export const createSlideImage = (reference) =>
  `<p:pic><p:nvPicPr><p:cNvPr id="2" name="p"/><p:cNvPicPr/><p:nvPr/></p:nvPicPr><p:blipFill><a:blip ${reference}/><a:stretch/></p:blipFill><p:spPr>${SQUARE}</p:spPr></p:pic>`;

/** Creates one 16:9 slide per entry of `colors`, stored in reverse order. Each slide has `shapes` and `links`. */
export function createPptx(
  colors,
  {
    shapes,
    links,
    files,
    hidden = [],
    type = "openxmlformats-officedocument.presentationml.presentation",
  } = {},
) {
  const getSlideName = (index) => `slide${colors.length - index}.xml`;
  const slides = colors.flatMap((color, index) => [
    [
      `ppt/slides/${getSlideName(index)}`,
      createSlidePart(
        "sld",
        `<p:bg><p:bgPr><a:solidFill><a:srgbClr val="${toHex(color)}"/></a:solidFill></p:bgPr></p:bg>`,
        shapes,
      ).replace("<p:sld ", hidden.includes(index) ? '<p:sld show="0" ' : "$&"),
    ],
    [
      `ppt/slides/_rels/${getSlideName(index)}.rels`,
      createRelationships({ layout: ["slideLayout", "../layouts/1.xml"], ...links }),
    ],
  ]);
  const list = repeatMarkup(colors.length, (index) => `<p:sldId id="${256 + index}" r:id="s${index}"/>`);
  return createOoxmlPackage(
    "ppt/presentation.xml",
    type,
    `<p:presentation ${POWERPOINT_NAMESPACES}><p:sldMasterIdLst><p:sldMasterId id="2147483648" r:id="master"/></p:sldMasterIdLst><p:sldIdLst>${list}</p:sldIdLst><p:sldSz cx="9144000" cy="5143500"/><p:notesSz cx="6858000" cy="9144000"/></p:presentation>`,
    {
      master: ["slideMaster", "masters/1.xml"],
      ...Object.fromEntries(
        colors.map((_, index) => [`s${index}`, ["slide", `slides/${getSlideName(index)}`]]),
      ),
    },
    {
      ...Object.fromEntries(slides),
      "ppt/masters/1.xml": createSlidePart(
        "sldMaster",
        "",
        "",
        '<p:sldLayoutIdLst><p:sldLayoutId id="2147483649" r:id="layout"/></p:sldLayoutIdLst>',
      ),
      "ppt/masters/_rels/1.xml.rels": createRelationships({ layout: ["slideLayout", "../layouts/1.xml"] }),
      "ppt/layouts/1.xml": createSlidePart("sldLayout", ""),
      "ppt/layouts/_rels/1.xml.rels": createRelationships({ master: ["slideMaster", "../masters/1.xml"] }),
      ...files,
    },
  );
}

const getOasisNamespace = (name) => `urn:oasis:names:tc:opendocument:xmlns:${name}:1.0`;
const ODF_NAMESPACES = [
  ...["office", "style", "text", "table", "form", "presentation"].map(
    (name) => `xmlns:${name}="${getOasisNamespace(name)}"`,
  ),
  `xmlns:draw="${getOasisNamespace("drawing")}" xmlns:fo="${getOasisNamespace("xsl-fo-compatible")}" xmlns:svg="${getOasisNamespace("svg-compatible")}"`,
  'xmlns:xlink="http://www.w3.org/1999/xlink" xmlns:of="urn:oasis:names:tc:opendocument:xmlns:of:1.2"',
  'xmlns:ooo="http://openoffice.org/2004/office" office:version="1.2"',
].join(" ");

export function createOdfContent(kind, body, automatic = "") {
  return `<office:document-content ${ODF_NAMESPACES}><office:automatic-styles>${automatic}</office:automatic-styles><office:body><office:${kind}>${body}</office:${kind}></office:body></office:document-content>`;
}

/** `kind` is "text", "spreadsheet" or "presentation". */
export function createOdf(kind, body, { automatic, styles = "", files, types = {} } = {}) {
  const mimetype = `application/vnd.oasis.opendocument.${kind}`;
  const parts = {
    "content.xml": createOdfContent(kind, body, automatic),
    "styles.xml": `<office:document-styles ${ODF_NAMESPACES}><office:styles>${styles}</office:styles></office:document-styles>`,
    ...files,
  };
  const mediaTypeByPath = {
    "/": mimetype,
    ...Object.fromEntries(Object.keys(parts).map((name) => [name, ""])),
    ...types,
  };
  const entries = Object.entries(mediaTypeByPath).map(
    ([path, type]) => `<manifest:file-entry manifest:full-path="${path}" manifest:media-type="${type}"/>`,
  );
  const manifest = `<manifest:manifest xmlns:manifest="${getOasisNamespace("manifest")}" manifest:version="1.2">${entries.join("")}</manifest:manifest>`;
  return createZipPackage({ mimetype, ...parts, "META-INF/manifest.xml": manifest });
}

/**
 * Converts `files` (`{ name: content }`) to `extension` with LibreOffice, and returns the outputs by their new names.
 */
export async function convertWithLibreOffice(extension, files, profile = createTempDirectory()) {
  const directory = createTempDirectory(files);
  const args = [`-env:UserInstallation=file://${profile}`, "--headless", "--convert-to", extension];
  await promisify(execFile)("soffice", [...args, ...Object.keys(files)], {
    cwd: directory,
    env: { PATH: process.env.PATH, HOME: profile },
  });
  const names = Object.keys(files).map((name) => name.replace(/\w+$/, extension));
  return Object.fromEntries(names.map((name) => [name, readFileSync(join(directory, name))]));
}
