import { Readable } from "node:stream";
import fc from "fast-check";
import { unzipSync } from "fflate";
import { beforeAll, expect, test } from "vitest";
import { ProofsheetError } from "../../src/common/errors.ts";
import { sanitizeOdfPart } from "../../src/formats/office/odf-sanitize.ts";
import { createTrimmedCopy, openDocument } from "../../src/formats/office/open.ts";
import { truncateHtml } from "../../src/formats/web/truncate-html.ts";
import { rewriteXml, XmlReader } from "../../src/parsers/xml.ts";
import { createTempDirectory } from "../support/files.js";
import { BLUE, RED } from "../support/images.js";
import { generateMutations } from "../support/mutations.js";
import {
  convertWithLibreOffice,
  createDocx,
  createOdf,
  createPptx,
  createShadedParagraph,
  createWordField,
  createXlsx,
  createZipPackage,
} from "./make-office.js";
import { createBufferSource, decoderContext } from "./support.js";

const spec = { page: 1, box: { width: 360, height: 240 }, density: 1 };
const files = {
  "a.docx": createDocx(createShadedParagraph(RED) + createWordField("NUMPAGES", "1")),
  "a.xlsx": createXlsx([{ rows: '<row><c t="s"><v>1</v></c><c><f>A1</f></c></row>' }], {
    strings: ["a", "b"],
  }),
  "a.pptx": createPptx([RED, BLUE]),
  "a.odt": createOdf("text", "<text:p>Text</text:p>"),
  "a.ods": createOdf(
    "spreadsheet",
    "<table:table><table:table-row><table:table-cell/></table:table-row></table:table>",
  ),
};
const legacySourceByName = { "a.doc": "a.docx", "a.rtf": "a.docx", "a.xls": "a.xlsx", "a.ppt": "a.pptx" };
const legacyFiles = {};
beforeAll(async () => {
  const profile = createTempDirectory();
  for (const [name, sourceName] of Object.entries(legacySourceByName)) {
    Object.assign(
      legacyFiles,
      await convertWithLibreOffice(name.slice(2), { [sourceName]: files[sourceName] }, profile),
    );
  }
});

async function expectCopyOrInputError(bytes) {
  const outcome = await openDocument(createBufferSource(bytes), decoderContext)
    .then((document) => createTrimmedCopy(document, spec))
    .catch((error) => error);
  if (outcome instanceof ProofsheetError)
    expect(["corrupt", "encrypted", "unsupported"]).toContain(outcome.code);
  else expect(outcome.bytes.length).toBeLessThan(2 * bytes.length + 20_000);
}

test.each(Object.keys(legacySourceByName))(
  "trimming a mutated %s returns a copy or throws an input error",
  async (name) => {
    for (const bytes of generateMutations(legacyFiles[name], 200)) await expectCopyOrInputError(bytes);
  },
);

test.each(Object.keys(files))(
  "trimming %s with a mutated part returns a copy or throws an input error",
  async (name) => {
    const parts = unzipSync(files[name]);
    for (const [part, content] of Object.entries(parts)) {
      for (const bytes of generateMutations(content, 12))
        await expectCopyOrInputError(createZipPackage({ ...parts, [part]: bytes }));
    }
  },
);

test("XmlReader returns the same text and tags for every chunk size and encoding", async () => {
  const xml = `<a:b c=">" d='"'>é日本<e/>text<f>more</f></a:b>`;
  const property = fc.asyncProperty(
    fc.constantFrom("utf8", "utf16le"),
    fc.integer({ min: 3, max: 40 }),
    async (encoding, chunkSize) => {
      const bytes = Buffer.from(`\ufeff${xml}`, encoding);
      const chunks = Array.from({ length: Math.ceil(bytes.length / chunkSize) }, (_, n) =>
        bytes.subarray(n * chunkSize, (n + 1) * chunkSize),
      );
      const visitedTags = [];
      const text = await new XmlReader(Readable.from(chunks)).readUntil(
        ({ name, textBefore }) => !visitedTags.push(`${textBefore.length}${name}`),
      );
      expect([text, visitedTags.join()]).toEqual([xml, "0b,3e,4f,4f,0b"]);
    },
  );
  await fc.assert(property);
});

test.each([
  ["<a  b = '1' >x &amp; &e;<c/></a >", "<a  b = '1' >x &amp; &e;<c/></a >"],
  ["<a><drop><drop>x</drop>y</drop><unwrap>z<unwrap/></unwrap></a>", "<a>z</a>"],
  ["<?xml?><!DOCTYPE a><a>x<!-- <drop> -->y<![CDATA[<b>]]></a>", "<a>xy&#60;b&#62;</a>"],
  ['<a><b c=d"e="f">x</b></a>', "<a>x</a>"],
])("XML rewriting converts %s to %s", (xml, expected) => {
  expect(rewriteXml(xml, ({ name }) => ["drop", "unwrap"].find((edit) => edit === name))).toBe(expected);
});

test("the OpenDocument sanitizer removes a link after any comment or text", () => {
  const noise = fc.array(
    fc.constantFrom("<!--", "-->", "<![CDATA[", "]]>", "<a b=", '"', "'", ">", "<x:notes/>", " "),
  );
  fc.assert(
    fc.property(
      noise,
      (pieces) =>
        !sanitizeOdfPart(`${pieces.join("")}<d:image y=">" x:href = 'file:///a'/>`, () => false).includes(
          "file:",
        ),
    ),
  );
});

test("HTML truncation returns a short page without scripts unchanged", () => {
  const pieces = fc.constantFrom(
    "<p>",
    "<",
    ">",
    "<!--",
    "-->",
    "<style>",
    "</style>",
    '<a b="',
    '"',
    "text",
    "<title>",
    "<img a>",
  );
  fc.assert(fc.property(fc.array(pieces), (html) => truncateHtml(html.join("")) === html.join("")));
});
