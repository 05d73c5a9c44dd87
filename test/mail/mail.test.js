// An e-mail renders its headers and body, in every storage format.
import CFB from "cfb";
import iconv from "iconv-lite";
import sharp from "sharp";
import { describe, expect, test } from "vitest";
import { inspect, thumbnail } from "../../dist/index.js";
import { MAGENTA, startConnectionCounter } from "../documents/support.js";
import { renderThumbnail } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import { createSolidImage, measureColorFraction, measureDifference, RED } from "../support/images.js";
import { compressRtf, createMsg } from "./make-msg.js";

const red = await createSolidImage(RED, 300, 200).png().toBuffer();
const HEADERS = {
  From: '"Ann" <ann@example.invalid>',
  To: "bob@example.invalid",
  Subject: "Привет",
  Date: "Mon, 2 Mar 2026 10:00:00 GMT",
};
const TEXT = "Паром уходит в девять.";
const HTML = `<h1>${TEXT}</h1><img src="cid:one@a">`;

const createPart = (type, body, extraHeaders = "") =>
  `Content-Type: ${type}\r\nContent-Transfer-Encoding: base64\r\n${extraHeaders}\r\n${Buffer.from(body).toString("base64")}\r\n`;
const createMultipart = (kind, ...parts) =>
  `Content-Type: multipart/${kind}; boundary=${kind}\r\n\r\n${parts.map((bodyPart) => `--${kind}\r\n${bodyPart}`).join("")}--${kind}--\r\n`;
const createMessage = (body, headers) =>
  Object.entries({ ...HEADERS, ...headers })
    .map(([name, value]) => `${name}: ${value}\r\n`)
    .join("") + body;
const plainPart = createPart("text/plain; charset=utf-8", TEXT);
const createHtmlPart = (markup) => createPart("text/html; charset=utf-8", markup);
const createRichBody = (name = "tides.pdf") =>
  createMultipart(
    "mixed",
    createMultipart(
      "alternative",
      plainPart,
      createMultipart(
        "related",
        createHtmlPart(HTML),
        createPart("image/png", red, "Content-ID: <one@a>\r\n"),
      ),
    ),
    createPart("application/pdf", "%PDF", `Content-Disposition: attachment; filename="${name}"\r\n`),
  );

const renderMessage = async (content, name = "a.eml") =>
  (await renderThumbnail(name, content, { type: "png" })).data;
const isDifferent = async (first, second) => (await measureDifference(first, second)) > 0;
const [plainImage, richImage] = [
  await renderMessage(createMessage(plainPart)),
  await renderMessage(createMessage(createRichBody())),
];

describe("MIME rendering", () => {
  test("shows the HTML body with its inline image", async () => {
    expect(await measureColorFraction(richImage, RED)).toBeGreaterThan(0.1);
  });

  test.each(["From", "To", "Cc", "Subject", "Date"])("shows the %s header", async (name) => {
    expect(
      await isDifferent(
        plainImage,
        await renderMessage(createMessage(plainPart, { [name]: "3 Mar 2026 11:00" })),
      ),
    ).toBe(true);
  });

  test("shows the plain body and attachment names", async () => {
    expect(
      await isDifferent(plainImage, await renderMessage(createMessage(createPart("text/plain", "")))),
    ).toBe(true);
    expect(
      await isDifferent(richImage, await renderMessage(createMessage(createRichBody("fares.pdf")))),
    ).toBe(true);
  });

  test("shows an image between two text parts", async () => {
    const photo = createPart("image/png", red, "Content-Disposition: inline; filename=a.png\r\n");
    expect(
      await measureColorFraction(
        await renderMessage(createMessage(createMultipart("mixed", plainPart, photo, plainPart))),
        RED,
      ),
    ).toBeGreaterThan(0.1);
  });

  const encodeKoi8 = (text) => iconv.encode(text, "koi8-r");
  const mboxFromLine = "From ann@example.invalid Mon Mar  2 10:00:00 2026\n";
  test.each([
    [
      "many trace headers and no file name",
      "bare",
      "Received: from a by b;\r\n\t2 Mar 2026\r\n".repeat(400) + createMessage(plainPart),
    ],
    ["a Maildir file name", "1772445600.M1P2.host,S=9", createMessage(plainPart)],
    ["a BOM and LF line endings", "a.eml", `\ufeff${createMessage(plainPart).replaceAll("\r", "")}`],
    [
      "KOI8-R and encoded words",
      "a.eml",
      createMessage(createPart("text/plain; charset=koi8-r", encodeKoi8(TEXT)), {
        Subject: `=?koi8-r?B?${encodeKoi8("Привет").toString("base64")}?=`,
      }),
    ],
    [
      "format=flowed lines",
      "a.eml",
      createMessage(createPart("text/plain; charset=utf-8; format=flowed", TEXT.replaceAll(" ", " \r\n"))),
    ],
    [
      "an empty HTML alternative",
      "a.eml",
      createMessage(createMultipart("alternative", plainPart, createHtmlPart(""))),
    ],
    [
      "Apple Mail's emlx wrapper",
      "1.emlx",
      `${Buffer.byteLength(createMessage(plainPart))}   \n${createMessage(plainPart)}<plist>notes</plist>`,
    ],
    [
      "a mailbox named for a domain",
      "example.org",
      `${mboxFromLine}Return-Path: <ann@a>\n${createMessage(plainPart)}`,
    ],
    ["an mbox From line", "a.eml", mboxFromLine + createMessage(plainPart)],
    [
      "an enclosing mailbox",
      "Inbox",
      `${mboxFromLine}${createMessage(plainPart)}\n${mboxFromLine}${createMessage(createRichBody())}`,
    ],
  ])("gives the same image for a message with %s", async (_, name, content) => {
    expect(await measureDifference(plainImage, await renderMessage(content, name))).toBe(0);
  });

  test("prevents a body from covering or restyling the header, and sends no request", async () => {
    const secret = await createSolidImage(MAGENTA).png().toBuffer();
    const connectionCounter = await startConnectionCounter(secret);
    const links = [
      `${connectionCounter.url}/a.png`,
      `file://${createTempDirectory({ "a.png": secret })}/a.png`,
      "a.png",
      "/a.png",
    ];
    const body = `</iframe><style>* { background: rgb(${RED}) !important } header { display: none }</style>
      <div style="position: fixed; inset: -500px; z-index: -1"></div><script>document.body.style.cssText = "background: #f0f !important"</script>
      ${links.map((url) => `<img width=99 src="${url}"><link rel=stylesheet href="${url}">`).join("")}`;
    const { data } = await renderThumbnail("a.eml", createMessage(createHtmlPart(body)), {
      type: "png",
      siblingFiles: { "a.png": secret },
      sandbox: "off",
    });
    const extractHeader = (image) =>
      sharp(image).extract({ left: 0, top: 0, width: 360, height: 50 }).toBuffer();
    expect(await measureDifference(await extractHeader(data), await extractHeader(plainImage))).toBe(0);
    expect(await measureColorFraction(data, RED)).toBeGreaterThan(0.6);
    expect([await measureColorFraction(data, MAGENTA), connectionCounter.connections]).toEqual([0, 0]);
  });

  test("escapes markup in headers, attachment names and plain text", async () => {
    const markup = "<b style='position:fixed;inset:0;background:#f0f'>";
    const file = createPart(
      "application/pdf",
      "a",
      `Content-Disposition: attachment; filename="${markup}"\r\n`,
    );
    const headers = { Subject: markup, From: markup, To: markup, Cc: markup, Date: markup };
    expect(
      await measureColorFraction(
        await renderMessage(
          createMessage(createMultipart("mixed", createPart("text/plain", markup), file), headers),
        ),
        MAGENTA,
      ),
    ).toBe(0);
  });

  test.each([
    ["Mon, 2 Mar 2026 10:00:00 -0330 (NST)", "2026-03-02T10:00:00-03:30"],
    ["2 Mar 26 10:00 EST", "2026-03-02T15:00:00Z"],
    ["Mon, 2 Mar 2026 10:00:00", "2026-03-02T10:00:00"],
    ["at 10:00", undefined],
  ])("reads the metadata of a message dated %s", async (date, takenAt) => {
    const metadata = await inspect(
      Buffer.from(createMessage(plainPart, { Date: date, Subject: "=?iso-2022-jp?B?GyRCRnxLXBsoQg==?=" })),
    );
    expect(metadata).toMatchObject({ format: "email", title: "日本", author: "Ann <ann@example.invalid>" });
    expect(metadata.takenAt).toBe(takenAt);
  });

  const diff = "\nMend it\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n";
  test.each([
    ["a.txt", "text", createMessage(plainPart)],
    ["memo", "text", "From: Ann\nTo: Bob\nDate: Monday\n\nThe ferry is late.\n"],
    ["stock", "text", "Received: 5 boxes\nSent: 3 boxes\n"],
    ["20260302100000.yaml", "code", "from: ann@example.invalid\ndate: 2026-03-02\n"],
    ["from-git", "text", `From ${"ab".repeat(20)} Mon Sep 17 00:00:00 2001\n${createMessage("\nMend it\n")}`],
    ["from-quilt", "text", createMessage(diff)],
    ["mailed.patch", "code", `${mboxFromLine}Return-Path: <ann@a>\n${createMessage(diff)}`],
  ])("is not used for %s, which is detected as %s", async (name, format, content) => {
    expect((await renderThumbnail(name, content)).format).toBe(format);
  });
});

describe("an Outlook message", () => {
  const header = {
    "0037001F": "Привет",
    "0C1A001F": "Ann",
    "0C1F001F": "/O=HARBOUR/CN=ANN",
    "5D01001F": "ann@example.invalid",
    "00390040": new Date("2026-03-02T10:00:00Z"),
  };
  const recipients = [
    { "0C150003": 1, "3003001F": "bob@example.invalid" },
    { "0C150003": 3, "3001001F": "Blind copy" },
  ];
  const attachments = [
    { "3707001F": "image001.png", "3712001F": "one@a", 37010102: red },
    { "3707001F": "tides.pdf", 37010102: Buffer.from("%PDF") },
  ];
  const encodeCp1251 = (text) => iconv.encode(text, "cp1251");
  const escaped = encodeCp1251(TEXT).toString("hex").replace(/../g, "\\'$&");
  const createRtf = (mode, body) =>
    compressRtf(`{\\rtf1\\ansi\\ansicpg1251${mode}\\deff0{\\fonttbl{\\f0\\fcharset204 Arial;}}${body}}`);
  const htmlInRtf = createRtf(
    "\\fromhtml1",
    `{\\*\\htmltag <h1>}${escaped}{\\*\\htmltag </h1><img src="cid:one@a">}`,
  );

  test.each([
    ["HTML", { 10130102: encodeCp1251(HTML), "3FDE0003": 1251, "1000001F": "Other" }],
    ["HTML in RTF", { 10090102: htmlInRtf, "1000001F": "Other" }],
  ])("with an HTML body stored as %s renders the same as MIME", async (_, body) => {
    const { data, format } = await thumbnail(createMsg({ ...header, ...body }, { recipients, attachments }), {
      type: "png",
    });
    expect([format, await measureDifference(data, richImage)]).toEqual(["outlook", 0]);
  });

  test.each([
    ["Unicode text", { "1000001F": TEXT }],
    ["text in a code page", { "1000001E": encodeCp1251(`${TEXT}\0`), "3FFD0003": 1251 }],
    ["text in RTF", { 10090102: createRtf("\\fromtext", escaped) }],
    ["text with a lossy RTF copy", { 10090102: createRtf("\\fromtext", "???"), "1000001F": TEXT }],
    ["RTF with a plain copy", { 10090102: createRtf("", escaped), "1000001F": TEXT }],
  ])("with a plain body stored as %s renders the same as MIME", async (_, body) => {
    expect(
      await measureDifference(
        await renderMessage(createMsg({ ...header, ...body }, { recipients }), "a.msg"),
        plainImage,
      ),
    ).toBe(0);
  });

  test.each([
    [950, "big5", "格式測試"],
    [50220, "cp932", "件名"],
    [20866, "cp1251", "Да"],
  ])("with a short subject is decoded using its code page %i", async (codePage, encoding, title) => {
    const message = createMsg({ "0037001E": iconv.encode(title, encoding), "3FDE0003": codePage });
    expect(await inspect(message)).toMatchObject({ title });
  });

  test("does not report an Exchange path as the sender's address", async () => {
    const message = createMsg({ "0C1A001F": "Ann", "0C1F001F": "/O=HARBOUR/CN=ANN@HARBOUR" });
    expect(await inspect(message)).toMatchObject({ author: "Ann" });
  });

  test("has its subject, sender and date as metadata", async () => {
    const metadata = {
      title: "Привет",
      author: "Ann <ann@example.invalid>",
      takenAt: "2026-03-02T10:00:00Z",
    };
    expect(await inspect(createMsg(header))).toMatchObject(metadata);
  });

  test("is detected when other streams precede its properties in the directory", async () => {
    // A message that was embedded in a document has these streams, and their short names sort first.
    const file = CFB.read(createMsg(header));
    for (const name of ["\x01Ole", "\x01CompObj", "\x03MailStream"])
      CFB.utils.cfb_add(file, name, Buffer.alloc(20));
    expect(await inspect(CFB.write(file, { type: "buffer" }))).toMatchObject({
      format: "outlook",
      title: "Привет",
    });
  });

  test("is readable with a directory cycle, and corrupt with a sector cycle", async () => {
    const file = createMsg(header);
    const directorySector = file.readUInt32LE(48);
    // The second entry becomes its own left sibling.
    file.writeUInt32LE(1, 512 * (directorySector + 1) + 128 + 68);
    expect((await inspect(file)).title).toBe("Привет");
    file.writeUInt32LE(directorySector, 512 * (file.readUInt32LE(76) + 1) + 4 * directorySector);
    await expect(inspect(file)).rejects.toMatchObject({ code: "corrupt" });
  });

  test("with truncated RTF is rejected as corrupt", async () => {
    await expect(
      renderThumbnail("a.msg", createMsg({ 10090102: htmlInRtf.subarray(0, 40) })),
    ).rejects.toMatchObject({
      code: "corrupt",
    });
  });
});
