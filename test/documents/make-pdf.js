import { BLUE, GREEN, RED, YELLOW } from "../support/images.js";

const fillRectangle = (color, x, y) =>
  `${color.map((value) => (value / 255).toFixed(3)).join(" ")} rg ${x} ${y} 150 100 re f`;
const QUADRANT_CONTENT = [
  fillRectangle(RED, 0, 100),
  fillRectangle(GREEN, 150, 100),
  fillRectangle(BLUE, 0, 0),
  fillRectangle(YELLOW, 150, 0),
].join("\n");

export const createPdfStream = (content, entries = "") =>
  `<< ${entries} /Length ${content.length} >>\nstream\n${content}\nendstream`;
export const createPageFill = (color) => `2 0 0 2 0 0 cm ${fillRectangle(color, 0, 0)}`;

/**
 * Creates a PDF of 300 by 200 points whose pages have `contents`; any further pages are blank. By default the first
 * page has four colored quadrants. `objects` are numbered from 3. `hole` is the size in bytes of a gap before the xref
 * table.
 */
export function createPdf({
  contents = [QUADRANT_CONTENT],
  pages = contents.length,
  entries = "/MediaBox [0 0 300 200]",
  catalog = "",
  trailer = "",
  objects = [],
  hole = 0,
} = {}) {
  const firstContent = 3 + objects.length;
  const numbers = Array.from({ length: pages }, (_, page) => firstContent + contents.length + page);
  const getContentsEntry = (page) => (page < contents.length ? `/Contents ${firstContent + page} 0 R ` : "");
  const allObjects = [
    `<< /Type /Catalog /Pages 2 0 R ${catalog} >>`,
    `<< /Type /Pages /Count ${pages} /Kids [${numbers.map((number) => `${number} 0 R`).join(" ")}] >>`,
    ...objects,
    ...contents.map((content) => createPdfStream(content)),
    ...numbers.map((_, page) => `<< /Type /Page /Parent 2 0 R ${entries} ${getContentsEntry(page)}>>`),
  ];
  let body = "%PDF-1.4\n";
  let xrefTable = `xref\n0 ${allObjects.length + 1}\n0000000000 65535 f \n`;
  for (const [index, object] of allObjects.entries()) {
    xrefTable += `${String(body.length).padStart(10, "0")} 00000 n \n`;
    body += `${index + 1} 0 obj\n${object}\nendobj\n`;
  }
  // A parser reads a few tokens past the last object, and would cross the entire gap for them.
  if (hole) body += "null null null\n";
  const end = `trailer\n<< /Size ${allObjects.length + 1} /Root 1 0 R ${trailer} >>\nstartxref\n${body.length + hole}\n%%EOF\n`;
  return Buffer.from(body + xrefTable + end, "latin1");
}

export const JAPANESE_FONT = `<< /Type /Font /Subtype /Type0 /BaseFont /MS-Gothic /Encoding /UniJIS-UCS2-H /DescendantFonts [
  << /Type /Font /Subtype /CIDFontType2 /BaseFont /MS-Gothic
    /CIDSystemInfo << /Registry (Adobe) /Ordering (Japan1) /Supplement 2 >>
    /FontDescriptor << /Type /FontDescriptor /FontName /MS-Gothic /Flags 4 /FontBBox [0 -140 1000 860] >> >> ] >>`;

/** Creates one page per entry of `strings`, in a `font` that is not embedded. */
export function createTextPdf(font, strings, mode = 0) {
  return createPdf({
    contents: strings.map((string) => `BT /F 90 Tf ${mode} Tr 10 70 Td ${string} Tj ET`),
    entries: "/MediaBox [0 0 300 200] /Resources << /Font << /F 3 0 R >> >>",
    objects: [font],
  });
}

/** Only Poppler can render this PDF. */
export const popplerOnlyPdf = createTextPdf(JAPANESE_FONT, ["<65e5672c8a9e>"]);
