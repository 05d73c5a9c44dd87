// Single-file documents: flat XML, web archives, and the raw streams of early Word and Excel.
import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { inspect, thumbnail } from "../../dist/index.js";
import { openDocument } from "../../src/formats/office/open.ts";
import { renderThumbnail } from "../support/built.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";
import { createSolidImage, measureColorFraction, measureContrast, RED } from "../support/images.js";
import { createOdfContent, repeatMarkup, toHex } from "./make-office.js";
import { createBufferSource, decoderContext, MAGENTA, startConnectionCounter } from "./support.js";

const secret = await createSolidImage(MAGENTA).png().toBuffer();
const red = (await createSolidImage(RED).png().toBuffer()).toString("base64");
const connectionCounter = await startConnectionCounter(secret);
const externalUrls = [
  `${connectionCounter.url}/secret.png`,
  `file://${createTempDirectory({ "secret.png": secret })}/secret.png`,
];
const joinPerUrl = (createMarkup) => externalUrls.map(createMarkup).join("");

const createFrame = (image) =>
  `<draw:frame text:anchor-type="as-char" svg:width="8cm" svg:height="8cm">${image}</draw:frame>`;
const frames =
  createFrame(`<draw:image><office:binary-data>${red}</office:binary-data></draw:image>`) +
  joinPerUrl((url) => createFrame(`<draw:image xlink:href="${url}"/>`));
const createFlatOdf = (kind, body) =>
  createOdfContent(kind, body)
    .replaceAll("document-content", "document")
    .replace(" ", ` office:mimetype="application/vnd.oasis.opendocument.${kind}" `);
const createShape = (url) =>
  `<v:shape style="width:200pt;height:200pt"><v:imagedata src="${url}"/></v:shape>`;
const wordXml = `<w:wordDocument xmlns:w="http://schemas.microsoft.com/office/word/2003/wordml" xmlns:v="urn:schemas-microsoft-com:vml"><w:body>
  <w:p><w:r><w:pict><w:binData w:name="wordml://1.png">${red}</w:binData>${createShape("wordml://1.png")}</w:pict></w:r></w:p>
  ${joinPerUrl((url) => `<w:p><w:r><w:pict>${createShape(url)}</w:pict></w:r><w:fldSimple w:instr="INCLUDEPICTURE ${url}"><w:r><w:t>a</w:t></w:r></w:fldSimple></w:p>`)}
  <w:sectPr><w:pgSz w:w="11906" w:h="16838"/></w:sectPr></w:body></w:wordDocument>`;
const createCell = (url) =>
  `<Cell ss:StyleID="a" ss:HRef="${url}" ss:Formula="=WEBSERVICE(&quot;${url}&quot;)"><Data ss:Type="Number">1</Data></Cell>`;
const excelXml = `<?xml version="1.0"?><Workbook xmlns="urn:schemas-microsoft-com:office:spreadsheet" xmlns:ss="urn:schemas-microsoft-com:office:spreadsheet">
  <Styles><Style ss:ID="a"><Interior ss:Color="#${toHex(RED)}" ss:Pattern="Solid"/></Style></Styles>
  <Worksheet ss:Name="A"><Table>${repeatMarkup(20, () => `<Row>${joinPerUrl(createCell)}</Row>`)}</Table></Worksheet></Workbook>`;

async function expectEmbeddedContentOnly(name, content, format) {
  const image = await renderThumbnail(name, content);
  expect(image.format).toBe(format);
  // LibreOffice renders the image in this Word XML very small.
  expect(await measureColorFraction(image.data, RED)).toBeGreaterThan(content === wordXml ? 0 : 0.03);
  expect([await measureColorFraction(image.data, MAGENTA), connectionCounter.connections]).toEqual([0, 0]);
}

test.each([
  ["a.fodt", createFlatOdf("text", `<text:p>${frames}</text:p>`)],
  ["a.fodp", createFlatOdf("presentation", `<draw:page>${frames}</draw:page>`)],
  ["a.doc", wordXml],
  ["a.xls", excelXml],
  ["utf-16.xml", Buffer.from(`\ufeff${excelXml}`, "utf16le")],
])("the XML in %s is rendered as a document, without its external links", async (name, xml) => {
  await expectEmbeddedContentOnly(name, xml, "office");
  const copy = await (await openDocument(createBufferSource(Buffer.from(xml)), decoderContext)).sanitize();
  expect(String(copy.bytes)).not.toContain("secret");
});

test("macros in flat XML do not run, although they do in a LibreOffice that allows macros", async () => {
  const markerPath = join(createTempDirectory(), "ran");
  const scripts = `<office:scripts xmlns:script="urn:oasis:names:tc:opendocument:xmlns:script:1.0" xmlns:dom="http://www.w3.org/2001/xml-events">
    <office:script script:language="ooo:Basic"><ooo:libraries><ooo:library-embedded ooo:name="Standard"><ooo:module ooo:name="M">
    <ooo:source-code>Sub Main\nMkDir "${markerPath}"\nEnd Sub</ooo:source-code></ooo:module></ooo:library-embedded></ooo:libraries></office:script>
    <office:event-listeners><script:event-listener script:language="ooo:script" script:event-name="dom:load" xlink:href="vnd.sun.star.script:Standard.M.Main?language=Basic&amp;location=document"/></office:event-listeners></office:scripts>`;
  const withScripts = (xml) => xml.replace("<office:automatic-styles>", `${scripts}$&`);
  const text = withScripts(createFlatOdf("text", "<text:p>Tides</text:p>"));
  const vba = '<w:docSuppData><w:binData w:name="editdata.mso">MkDir</w:binData></w:docSuppData>';
  const files = {
    "a.fodt": text,
    "a.fods": withScripts(createFlatOdf("spreadsheet", "<table:table/>")),
    "a.fodp": withScripts(createFlatOdf("presentation", "<draw:page/>")),
    "a.doc": wordXml.replace("<w:body>", `${vba}${scripts}$&`),
    "a.xls": excelXml.replace("<Styles>", `${scripts}$&`),
  };
  for (const [name, xml] of Object.entries(files)) {
    const { format } = await thumbnail(join(createTempDirectory(files), name), { sandbox: "off" });
    const copy = await (await openDocument(createBufferSource(Buffer.from(xml)), decoderContext)).sanitize();
    expect([format, existsSync(markerPath)], name).toEqual(["office", false]);
    expect(String(copy.bytes), name).not.toMatch(/MkDir|sun\.star\.script/);
  }

  const allowMacrosConfig = `<oor:items xmlns:oor="http://openoffice.org/2001/registry"><item oor:path="/org.openoffice.Office.Common/Security/Scripting"><prop oor:name="MacroSecurityLevel"><value>0</value></prop></item></oor:items>`;
  const directory = createTempDirectory({
    "a.fodt": `<?xml version="1.0"?>${text}`,
    "user/registrymodifications.xcu": allowMacrosConfig,
  });
  const args = [`-env:UserInstallation=file://${directory}`, "--headless", "--norestore", "a.fodt"];
  const env = { PATH: process.env.PATH, HOME: directory };
  const { pid } = spawn("soffice", args, { cwd: directory, env, detached: true, stdio: "ignore" });
  onTestFinished(() => process.kill(-pid, "SIGKILL"));
  await expect.poll(() => existsSync(markerPath)).toBe(true);
});

test("truncated flat XML is rejected as corrupt", async () => {
  await expect(renderThumbnail("a.xls", excelXml.slice(0, 900))).rejects.toMatchObject({ code: "corrupt" });
});

test.each([
  ["a.doc", "Content-Location: file:///C:/a_files/1.png", '<img width=500 src="a_files/1.png">'],
  ["a.mht", "Content-ID: <one@a>", '<div style="height:300px;background:url(cid:one@a)"></div>'],
])(
  "the web archive %s renders its embedded parts, runs no script and sends no request",
  async (name, header, html) => {
    const archive = [
      'MIME-Version: 1.0\r\nContent-Type: multipart/related;\r\n\tboundary="b"\r\n',
      "--b\r\nContent-Type: text/html\r\nContent-Location: file:///C:/a.htm\r\n",
      `${html}${joinPerUrl((url) => `<img width=300 src="${url}">`)}<script>document.body.bgColor="#ff00ff"</script>`,
      `--b\r\nContent-Type: image/png\r\nContent-Transfer-Encoding: base64\r\n${header}\r\n\r\n${red}\r\n--b--`,
    ];
    await expectEmbeddedContentOnly(name, archive.join("\r\n"), "mhtml");
  },
);

test("inspect returns the page title of a web archive", async () => {
  expect(await inspect(getSamplePath("page.mhtml"))).toMatchObject({
    format: "mhtml",
    title: "Harbour notes",
  });
});

test("thumbnail renders an Excel 4 sheet", async () => {
  const createRecord = (type, body) => Buffer.from([type & 255, type >> 8, body.length, 0, ...body]);
  const createLabel = (row) =>
    createRecord(0x204, [row, 0, 0, 0, 0, 0, 30, 0, ...Buffer.from("Tides ".repeat(5))]);
  const createSheet = (rows) =>
    Buffer.concat([
      createRecord(0x409, [0, 0, 0x10, 0, 0, 0]),
      ...rows.map(createLabel),
      createRecord(0x0a, []),
    ]);
  const [shortSheet, longSheet] = [
    await renderThumbnail("a.xls", createSheet([0])),
    await renderThumbnail("a.xls", createSheet([0, 1, 2, 3, 4, 5, 6])),
  ];
  expect(await measureContrast(longSheet.data)).toBeGreaterThan(
    1.3 * (await measureContrast(shortSheet.data)),
  );
});

test("thumbnail renders a Word 2 document", async () => {
  const text = Buffer.from("The ferry leaves the harbour at nine, and is back by noon.\r\n".repeat(40));
  const header = Buffer.alloc(384);
  header.writeUInt32LE(0x2da5db, 0);
  header.writeUInt32LE(header.length, 24);
  header.writeUInt32LE(header.length + text.length, 28);
  header.writeUInt32LE(text.length, 52);
  const image = await renderThumbnail("a.doc", Buffer.concat([header, text]));
  expect(image.format).toBe("office");
  expect(await measureContrast(image.data)).toBeGreaterThan(5);
});
