// Builders for drawings and legacy documents, based on their specifications.
import { createRelationships, createZipPackage, repeatMarkup, toHex } from "./make-office.js";

const packInt16 = (...numbers) => Buffer.from(Int16Array.from(numbers).buffer);
const packInt32 = (...numbers) => Buffer.from(Int32Array.from(numbers).buffer);
const packColorRef = (color) => Buffer.from([...color, 0]);
const concatBytes = (...parts) => Buffer.concat(parts.flat().map((part) => Buffer.from(part, "latin1")));

/** Visio has two XML syntaxes for the same cells. Lengths are in inches. */
const visioSyntaxes = {
  vsdx: {
    cells: (_group, cells) =>
      Object.entries(cells)
        .map(([name, value]) => `<Cell N="${name}" V="${value}"/>`)
        .join(""),
    row: (type, index, cells) => `<Row T="${type}" IX="${index}">${cells}</Row>`,
    geometry: (rows) => `<Section N="Geometry" IX="0">${rows}</Section>`,
  },
  vdx: {
    cells(group, cells) {
      const xml = Object.entries(cells).map(([name, value]) => `<${name}>${value}</${name}>`);
      return group ? `<${group}>${xml.join("")}</${group}>` : xml.join("");
    },
    row: (type, index, cells) => `<${type} IX="${index}">${cells}</${type}>`,
    geometry: (rows) => `<Geom IX="0">${rows}</Geom>`,
  },
};

const createPlacement = (x, y, width, height) => ({
  ...{ PinX: x, PinY: y, Width: width, Height: height },
  ...{ LocPinX: 0, LocPinY: 0 },
});
const createPageSheet = ({ cells }, isHidden) =>
  `<PageSheet>${cells("PageProps", { PageWidth: 8, PageHeight: 4, PageScale: 1, DrawingScale: 1, UIVisibility: Number(isHidden) })}</PageSheet>`;

/** Creates a filled rectangle. The default `area` is the left half of a page. */
export function createVisioRectangle(syntax, color, { id = 1, area = [0, 0, 4, 4], text = "" } = {}) {
  const { cells, row, geometry } = visioSyntaxes[syntax];
  const [, , width, height] = area;
  const corners = [0, 1, 3, 2, 0].map((corner, index) =>
    row(
      index ? "LineTo" : "MoveTo",
      index + 1,
      cells("", { X: (corner & 1) * width, Y: (corner >> 1) * height }),
    ),
  );
  const fill = cells("Fill", { FillForegnd: `#${toHex(color)}`, FillPattern: 1 });
  return `<Shape ID="${id}" Type="Shape">${cells("XForm", createPlacement(...area))}${fill}${geometry(corners.join(""))}${text && `<Text>${text}</Text>`}</Shape>`;
}

/** Creates an image or embedded object in the right half of a page. */
export function createVisioForeignShape(syntax, id, attributes, content) {
  const { cells } = visioSyntaxes[syntax];
  const size = cells("Foreign", { ImgOffsetX: 0, ImgOffsetY: 0, ImgWidth: 4, ImgHeight: 1 });
  return `<Shape ID="${id}" Type="Foreign">${cells("XForm", createPlacement(4, id % 4, 4, 1))}${size}<ForeignData ${attributes}>${content}</ForeignData></Shape>`;
}

/** `sheets` has the shapes of each page, or of each master of a stencil. */
export function createVsdx(sheets, { isStencil = false, links = {}, files, hidden = [] } = {}) {
  const [Name, name] = isStencil ? ["Master", "master"] : ["Page", "page"];
  const namespaces =
    'xmlns="http://schemas.microsoft.com/office/visio/2012/main" xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships"';
  const createVisioRelationships = (links) =>
    createRelationships(links).replaceAll(
      "openxmlformats.org/officeDocument/2006",
      "microsoft.com/visio/2010",
    );
  const createEntry = (index) =>
    `<${Name} ID="${index}" NameU="S${index}">${createPageSheet(visioSyntaxes.vsdx, hidden.includes(index))}<Rel r:id="s${index}"/></${Name}>`;
  const parts = sheets.flatMap((shapes, index) => [
    [
      `visio/${name}s/${index}.xml`,
      `<${Name}Contents ${namespaces}><Shapes>${shapes}</Shapes></${Name}Contents>`,
    ],
    [`visio/${name}s/_rels/${index}.xml.rels`, createRelationships(links)],
  ]);
  return createZipPackage({
    "[Content_Types].xml": `<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types"><Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/><Default Extension="xml" ContentType="application/xml"/><Override PartName="/visio/document.xml" ContentType="application/vnd.ms-visio.${isStencil ? "stencil" : "drawing"}.main+xml"/></Types>`,
    "_rels/.rels": createVisioRelationships({ main: ["document", "visio/document.xml"] }),
    "visio/document.xml": `<VisioDocument ${namespaces}></VisioDocument>`,
    "visio/_rels/document.xml.rels": createVisioRelationships({ list: [`${name}s`, `${name}s/list.xml`] }),
    [`visio/${name}s/list.xml`]: `<${Name}s ${namespaces}>${repeatMarkup(sheets.length, createEntry)}</${Name}s>`,
    [`visio/${name}s/_rels/list.xml.rels`]: createVisioRelationships(
      Object.fromEntries(sheets.map((_, index) => [`s${index}`, [name, `${index}.xml`]])),
    ),
    ...Object.fromEntries(parts),
    ...files,
  });
}

export function createVdx(sheets, { isStencil = false, prologue = "", hidden = [] } = {}) {
  const createList = (Name, contents) =>
    `<${Name}s>${contents.map((shapes, id) => `<${Name} ID="${id}">${createPageSheet(visioSyntaxes.vdx, hidden.includes(id))}<Shapes>${shapes}</Shapes></${Name}>`).join("")}</${Name}s>`;
  const body = isStencil
    ? createList("Master", sheets) + createList("Page", [""])
    : createList("Page", sheets);
  return `<?xml version="1.0"?>${prologue}<VisioDocument xmlns="http://schemas.microsoft.com/visio/2003/core">${body}</VisioDocument>`;
}

// Each metafile has a 2:1 aspect ratio, and its left half is filled with `color`.

export function createEmf(color) {
  const createRecord = (type, ...body) => concatBytes(packInt32(type, 8 + concatBytes(body).length), body);
  const records = concatBytes(
    createRecord(39, packInt32(1, 0), packColorRef(color), packInt32(0)),
    createRecord(37, packInt32(1)),
    createRecord(43, packInt32(0, 0, 200, 200)),
    createRecord(14, packInt32(0, 16, 20)),
  );
  const [bounds, frame, device] = [
    packInt32(0, 0, 399, 199),
    packInt32(0, 0, 10160, 5080),
    packInt32(1000, 1000, 254, 254),
  ];
  const counts = packInt32(0x10000, 88 + records.length, 5, 2, 0, 0, 0);
  return concatBytes(createRecord(1, bounds, frame, " EMF", counts, device), records);
}

export function createWmf(color, { isPlaceable = true } = {}) {
  const createRecord = (type, ...body) =>
    concatBytes(packInt32(3 + concatBytes(body).length / 2), packInt16(type), body);
  const records = concatBytes(
    createRecord(0x20b, packInt16(0, 0)),
    createRecord(0x20c, packInt16(200, 400)),
    createRecord(0x2fc, packInt16(0), packColorRef(color), packInt16(0)),
    createRecord(0x12d, packInt16(0)),
    createRecord(0x41b, packInt16(200, 200, 0, 0)),
    createRecord(0),
  );
  const header = concatBytes(
    packInt16(1, 9, 0x300),
    packInt32(9 + records.length / 2),
    packInt16(1),
    packInt32(7),
    packInt16(0),
  );
  const placement = [0xcdd7, 0x9ac6, 0, 0, 0, 400, 200, 100, 0, 0];
  const checksum = placement.reduce((sum, word) => sum ^ word);
  return concatBytes(isPlaceable ? packInt16(...placement, checksum) : [], header, records);
}

export function createPict(color) {
  const frame = [0, 0, 144, 288];
  const header = [0, ...frame, 0x11, 0x2ff, 0xc00, -2, 0, 72, 0, 72, 0, ...frame, 0, 0];
  const drawing = [1, 10, ...frame, 0x1a, ...color.map((level) => 257 * level), 0x31, 0, 0, 144, 144, 0xff];
  return concatBytes(Buffer.alloc(512), packInt16(...header, ...drawing).swap16());
}

export function createWpg(color) {
  const createRecord = (type, ...body) => concatBytes(Buffer.from([type, concatBytes(body).length]), body);
  return concatBytes(
    "\xffWPC\x10\0\0\0\x01\x16\x01\0\0\0\0\0",
    createRecord(15, "\x01\0", packInt16(4800, 2400)),
    createRecord(14, packInt16(16, 1), Buffer.from(color)),
    createRecord(1, "\x01\x10"),
    createRecord(7, packInt16(0, 0, 2400, 2400)),
    createRecord(16),
  );
}

/** WordPerfect 5.1. A form feed starts a page. */
export const createWpd = (text, { key = 0 } = {}) =>
  concatBytes("\xffWPC\x10\0\0\0\x01\x0a\0\x01", packInt16(key, 0), text);

/** Windows Write. */
export function createWri(lines) {
  const text = Buffer.from(lines.replaceAll("\n", "\r\n"), "latin1");
  const end = 128 + text.length;
  const textEndBlock = Math.ceil(end / 128);
  const createBlock = (...parts) => Buffer.concat([concatBytes(...parts)], 128);
  const defaultFormatBlock = createBlock(packInt32(128, end), packInt16(-1)).fill(1, 127);
  const tables = Array(5).fill(textEndBlock + 2);
  const header = createBlock(
    packInt16(0xbe31, 0, 0xab00, 0, 0, 0, 0),
    packInt32(end),
    packInt16(textEndBlock + 1, ...tables),
  );
  header.writeUInt16LE(textEndBlock + 2, 96);
  return concatBytes(
    header,
    Buffer.concat([text], 128 * (textEndBlock - 1)),
    defaultFormatBlock,
    defaultFormatBlock,
  );
}

export function createAbw(lines, { content = "", data = "", prologue = "" } = {}) {
  const paragraphs = lines.split("\n").map((line) => `<p>${line}</p>`);
  return `<?xml version="1.0"?>${prologue}<abiword xmlns="http://www.abisource.com/awml.dtd" xmlns:xlink="http://www.w3.org/1999/xlink"><section><p>${content}</p>${paragraphs.join("")}</section><data>${data}</data></abiword>`;
}

// Each sheet has one of `lines` in each cell of its first column.

/** Lotus 1-2-3 release 2. */
export function createWk1(lines) {
  const createRecord = (type, ...body) => concatBytes(packInt16(type, concatBytes(body).length), body);
  const labels = lines
    .split("\n")
    .map((line, row) => createRecord(15, "\xff", packInt16(0, row), `'${line}\0`));
  return concatBytes(
    createRecord(0, packInt16(0x406)),
    createRecord(6, packInt16(0, 0, 0, labels.length)),
    labels,
    createRecord(1),
  );
}

export const createSlk = (lines, { writer = "WXL", more = "" } = {}) =>
  `ID;P${writer}\r\n${lines.replace(/.+\n?/g, (line, offset) => `C;X1;Y${lines.slice(0, offset).split("\n").length};K"${line.trim()}"\r\n`)}${more}E\r\n`;

export const createDif = (lines) =>
  `TABLE\n0,1\n""\nVECTORS\n0,1\n""\nTUPLES\n0,1\n""\nDATA\n0,0\n""\n${lines.replace(/.+/g, '-1,0\nBOT\n1,0\n"$&"')}\n-1,0\nEOD\n`;

/** OpenOffice.org 1. `kind` is "writer", "calc", "impress" or "draw". */
export function createOpenOfficeDocument(kind, body, files) {
  const mimetype = `application/vnd.sun.xml.${kind}`;
  const namespaces = [
    ...["office", "text", "table", "script"].map(
      (name) => `xmlns:${name}="http://openoffice.org/2000/${name}"`,
    ),
    'xmlns:draw="http://openoffice.org/2000/drawing" xmlns:svg="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"',
  ];
  const doctype =
    '<!DOCTYPE office:document-content PUBLIC "-//OpenOffice.org//DTD OfficeDocument 1.0//EN" "office.dtd">';
  return createZipPackage({
    "content.xml": `<?xml version="1.0"?>${doctype}<office:document-content ${namespaces.join(" ")} office:version="1.0"><office:body>${body}</office:body></office:document-content>`,
    "META-INF/manifest.xml": `<manifest:manifest xmlns:manifest="http://openoffice.org/2001/manifest"><manifest:file-entry manifest:media-type="${mimetype}" manifest:full-path="/"/></manifest:manifest>`,
    ...files,
  });
}
