// Drawings and legacy documents, which LibreOffice opens with an explicitly selected import filter.
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import CFB from "cfb";
import { describe, expect, test } from "vitest";
import { inspect, thumbnail } from "../../dist/index.js";
import { readCompoundNames } from "../../src/parsers/compound-names.ts";
import { createTempDirectory } from "../support/files.js";
import {
  BLUE,
  createSolidImage,
  measureColorFraction,
  measureContrast,
  measureDifference,
  RED,
} from "../support/images.js";
import {
  createAbw,
  createDif,
  createEmf,
  createOpenOfficeDocument,
  createPict,
  createSlk,
  createVdx,
  createVisioForeignShape,
  createVisioRectangle,
  createVsdx,
  createWk1,
  createWmf,
  createWpd,
  createWpg,
  createWri,
} from "./make-imports.js";
import { createOdf, createOdfContent } from "./make-office.js";
import { createBufferSource, createSofficeWithoutKit, MAGENTA, startConnectionCounter } from "./support.js";

const unconfined = { sandbox: "off" };
const writeTempFile = (name, content) => join(createTempDirectory({ [name]: content }), name);
const renderThumbnail = (name, content, options) => thumbnail(writeTempFile(name, content), options);
const LINES = "The ferry leaves the harbour at nine, and is back by noon.\n".repeat(30).trim();

function createCompoundFile(streams) {
  const file = CFB.utils.cfb_new();
  for (const [path, content] of Object.entries(streams)) CFB.utils.cfb_add(file, path, Buffer.from(content));
  return CFB.write(file, { type: "buffer" });
}

const drawings = [
  ["vsdx", createVsdx([createVisioRectangle("vsdx", RED)]), "application/vnd.ms-visio.drawing"],
  ["vdx", createVdx([createVisioRectangle("vdx", RED)]), "application/vnd.visio"],
  ["emf", createEmf(RED), "image/emf"],
  ["emz", gzipSync(createEmf(RED)), "image/emf"],
  ["wmf", createWmf(RED), "image/wmf"],
  ["wmz without a placeable header", gzipSync(createWmf(RED, { isPlaceable: false })), "image/wmf"],
  ["pict", createPict(RED), "image/x-pict"],
  ["pict without its 512-byte header", createPict(RED).subarray(512), "image/x-pict"],
  ["wpg", createWpg(RED), "application/x-wpg"],
];
const textFormats = [
  ["wpd", createWpd, "application/vnd.wordperfect"],
  ["wri", createWri, "application/x-mswrite"],
  ["abw", createAbw, "application/x-abiword"],
  ["zabw", (lines) => gzipSync(createAbw(lines)), "application/x-abiword"],
  ["wk1", createWk1, "application/vnd.lotus-1-2-3"],
  ["slk", createSlk, "application/x-sylk"],
  ["dif", createDif, "application/x-dif"],
];

test.each(drawings)(
  "%s is detected by content and rendered at its own page size",
  async (_, content, mime) => {
    const path = writeTempFile("a.doc", content);
    const { data, width, height, format } = await thumbnail(path);
    expect([format, width]).toEqual(["drawing", 360]);
    expect(width / height).toBeCloseTo(2, 1);
    expect(await measureColorFraction(data, RED)).toBeCloseTo(0.5, 1);
    expect(await inspect(path)).toMatchObject({ mime, pages: 1 });
    await expect(thumbnail(path, { page: 2 })).rejects.toMatchObject({ code: "not-found" });
  },
);

test("inspect returns the size of a metafile in points", async () => {
  for (const createFile of [createEmf, createWmf, createPict])
    expect(await inspect(writeTempFile("a", createFile(RED)))).toMatchObject({ width: 288, height: 144 });
});

test.each(textFormats)("%s is detected by content and its text is rendered", async (_, createFile, mime) => {
  const [shortDocument, longDocument] = [
    await renderThumbnail("a.doc", createFile("Tides\n".repeat(4).trim())),
    await renderThumbnail("a.doc", createFile(LINES)),
  ];
  expect(longDocument.format).toBe("legacy");
  expect(await measureContrast(longDocument.data)).toBeGreaterThan(
    1.5 * (await measureContrast(shortDocument.data)),
  );
  expect(await inspect(writeTempFile("a", createFile(LINES)))).toMatchObject({ mime, pages: 1 });
});

test.each([
  ["a.vsdx", createVsdx([createVisioRectangle("vsdx", RED), createVisioRectangle("vsdx", BLUE)])],
  [
    "a.vssx",
    createVsdx([createVisioRectangle("vsdx", RED), createVisioRectangle("vsdx", BLUE)], { isStencil: true }),
  ],
  ["a.vdx", createVdx([createVisioRectangle("vdx", RED), createVisioRectangle("vdx", BLUE)])],
  [
    "a.vsx",
    createVdx([createVisioRectangle("vdx", RED), createVisioRectangle("vdx", BLUE)], { isStencil: true }),
  ],
])("%s has one page per Visio page or master", async (name, content) => {
  const path = writeTempFile(name, content);
  const { pages, width, height } = await inspect(path);
  expect([pages, Math.round(width), Math.round(height)]).toEqual([2, 576, 288]);
  expect(await measureColorFraction((await thumbnail(path)).data, RED)).toBeCloseTo(0.5, 1);
  expect(await measureColorFraction((await thumbnail(path, { page: 2 })).data, BLUE)).toBeCloseTo(0.5, 1);
});

test("WordPerfect files have multiple pages, and encrypted ones are rejected", async () => {
  const path = writeTempFile("a.wpd", createWpd(`Tides\f${LINES}\fEnd`));
  expect((await inspect(path)).pages).toBe(3);
  const [first, second] = [await thumbnail(path), await thumbnail(path, { page: 2 })];
  expect(await measureContrast(second.data)).toBeGreaterThan(3 * (await measureContrast(first.data)));
  await expect(renderThumbnail("a.wpd", createWpd(LINES, { key: 77 }))).rejects.toMatchObject({
    code: "encrypted",
  });
});

test("a CSV file that starts like SYLK is detected as a table", async () => {
  for (const rows of ["1;20\n2;30\n", "B;Cheap\nC;Dear\n", "P;Pear\n"])
    expect((await renderThumbnail("a.csv", `ID;Price\n${rows}`)).format).toBe("table");
});

test.each([
  ["a.emf", createEmf(RED).subarray(0, 120), "corrupt"],
  ["a.wmf", createWmf(RED).subarray(0, 70), "corrupt"],
  ["a.vdx", createVdx([createVisioRectangle("vdx", RED)]).slice(0, -99), "corrupt"],
  ["a.emz", gzipSync(Buffer.concat([createEmf(RED)], 65 * 2 ** 20), { level: 1 }), "too-large"],
  ["a.vss", createCompoundFile({ VisioDocument: "Visio (TM) Drawing\r\n\0" }), "unsupported"],
])("thumbnail rejects an invalid %s", async (name, content, code) => {
  await expect(renderThumbnail(name, content)).rejects.toMatchObject({ code });
});

describe("a compound file", () => {
  test("lists only its top-level names, at any directory offset", async () => {
    const nestedStreams = Object.fromEntries(
      Array.from({ length: 30 }, (_, index) => [`Pool/S${index}`, "x"]),
    );
    const file = createCompoundFile({
      ...nestedStreams,
      "Pool/VisioDocument": "x",
      Big: Buffer.alloc(8e6),
      WordDocument: "x",
    });
    const names = await readCompoundNames(createBufferSource(file));
    expect(names).toEqual(expect.arrayContaining(["Pool", "Big", "WordDocument"]));
    expect(names).not.toContain("VisioDocument");
  });

  test.each(["VisioDocument", "Contents", "PageMaker", "MN0"])(
    "with invalid data in %s is rejected as corrupt",
    async (name) => {
      await expect(renderThumbnail("a.doc", createCompoundFile({ [name]: "Junk" }))).rejects.toMatchObject({
        code: "corrupt",
      });
    },
  );
});

test("a file rejected by its import filter is not opened with another filter", async () => {
  // With filter auto-detection, LibreOffice would open this as plain text.
  const file = "RIFF    CDR!{ Tides and more text }";
  for (const options of [{}, { programs: { soffice: createSofficeWithoutKit() } }]) {
    const rendering = renderThumbnail("a.txt", file, options);
    await expect(rendering).rejects.toMatchObject({ code: "corrupt" });
  }
});

const secret = await createSolidImage(MAGENTA).png().toBuffer();
const red = await createSolidImage(RED).png().toBuffer();
const connectionCounter = await startConnectionCounter(secret);
const outside = createTempDirectory({
  "secret.png": secret,
  "secret.txt": LINES,
  "secret.slk": createSlk(LINES),
});

describe("external links", () => {
  const toBase64 = (content) => Buffer.from(content).toString("base64");
  const size = 'svg:width="6cm" svg:height="6cm"';
  const bitmap = 'ForeignType="Bitmap" CompressionType="PNG"';
  const createLinkingSvg = (locations) =>
    `<svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink" width="99" height="99">${locations.map((location) => `<image width="99" height="99" xlink:href="${location}/secret.png"/>`).join("")}</svg>`;

  /** Returns documents by file name. Each has its own red content and links to every entry of `locations`. */
  function createLinkingDocuments(locations) {
    const joinPerLocation = (name, createMarkup) =>
      locations.map((location, index) => createMarkup(`${location}/${name}`, index)).join("");
    const svg = createLinkingSvg(locations);
    const frames = `<text:p>${joinPerLocation("secret.png", (url) => `<draw:frame text:anchor-type="as-char" ${size}><draw:image xlink:href="${url}"/></draw:frame>`)}</text:p>`;
    const embeddedOdt = createOdf("text", frames);
    const flatOdt = createOdfContent("text", frames)
      .replaceAll("document-content", "document")
      .replace(" ", ' office:mimetype="application/vnd.oasis.opendocument.text" ');
    const data = Object.entries({
      "image/png": red,
      "image/svg+xml": svg,
      "object/ole": embeddedOdt,
      "application/mathml+xml": flatOdt,
    });
    const createLegacyImages = (attributes) =>
      `<draw:image ${attributes} ${size} xlink:href="#Pictures/a.png"/>${joinPerLocation("secret.png", (url, index) => `<draw:image ${attributes} svg:x="7cm" svg:y="${6 * index}cm" ${size} xlink:href="${url}"/>`)}`;
    const images = { "Pictures/a.png": red };
    const prologue = `<!DOCTYPE a SYSTEM "${locations[0]}/secret.txt">`;
    return {
      "a.vsdx": createVsdx(
        [
          createVisioRectangle("vsdx", RED) +
            [0, 1, 2, 3]
              .map((id) =>
                createVisioForeignShape(
                  "vsdx",
                  4 + id,
                  id < 3 ? bitmap : 'ForeignType="Object"',
                  `<Rel r:id="l${id}"/>`,
                ),
              )
              .join(""),
        ],
        {
          links: {
            ...Object.fromEntries(
              locations.map((location, id) => [`l${id}`, ["image", `${location}/secret.png`, true]]),
            ),
            l2: ["image", "a.png"],
            l3: ["image", "a.bin"],
          },
          files: { "visio/pages/a.png": svg, "visio/pages/a.bin": embeddedOdt },
        },
      ),
      "a.vdx": createVdx(
        [
          createVisioRectangle("vdx", RED) +
            createVisioForeignShape("vdx", 3, 'ForeignType="Object"', toBase64(embeddedOdt)),
        ],
        {
          prologue,
        },
      ),
      "a.abw": createAbw("Tides", {
        content: data.map((_, id) => `<image dataid="d${id}" props="width:2in; height:2in"/>`).join(""),
        data: data
          .map(
            ([type, content], id) =>
              `<d name="d${id}" mime-type="${type}" base64="yes">${toBase64(content)}</d>`,
          )
          .join(""),
        prologue,
      }),
      "a.sxw": createOpenOfficeDocument(
        "writer",
        `<text:p>${createLegacyImages('text:anchor-type="as-char"')}</text:p>${joinPerLocation("secret.txt", (url, id) => `<text:section text:name="s${id}"><text:section-source xlink:href="${url}"/><text:p/></text:section>`)}`,
        images,
      ),
      "a.sxc": createOpenOfficeDocument(
        "calc",
        `<table:table table:name="A"><table:shapes>${createLegacyImages("")}</table:shapes><table:table-row>${joinPerLocation("secret.slk", (url) => `<table:table-cell table:formula="=INDIRECT(&quot;'${url}'#$Sheet1.A1&quot;)"/>`)}</table:table-row></table:table>`,
        images,
      ),
      "a.sxi": createOpenOfficeDocument(
        "impress",
        `<draw:page>${createLegacyImages("")}</draw:page>`,
        images,
      ),
      "a.sxd": createOpenOfficeDocument("draw", `<draw:page>${createLegacyImages("")}</draw:page>`, images),
    };
  }

  const [withExistingTargets, withMissingTargets] = [outside, `${outside}/absent`].map((directory) =>
    createLinkingDocuments([connectionCounter.url, `file://${directory}`]),
  );

  test.each(Object.keys(withExistingTargets))("in %s are not followed without a sandbox", async (name) => {
    const [{ data }, baseline] = [
      await renderThumbnail(name, withExistingTargets[name], unconfined),
      await renderThumbnail(name, withMissingTargets[name], unconfined),
    ];
    expect(await measureColorFraction(data, RED)).toBeGreaterThan(0.02);
    expect([
      await measureColorFraction(data, MAGENTA),
      await measureDifference(data, baseline.data),
      connectionCounter.connections,
    ]).toEqual([0, 0, 0]);
  });

  test("in an SVG declared as a bitmap are not followed, because no filter decodes it", async () => {
    const image = createVisioForeignShape(
      "vdx",
      2,
      bitmap,
      toBase64(createLinkingSvg([connectionCounter.url, `file://${outside}`])),
    );
    const { data, code } = await renderThumbnail("a.vdx", createVdx([image]), unconfined).catch(
      (error) => error,
    );
    expect([0, "corrupt"]).toContain(code ?? (await measureColorFraction(data, MAGENTA)));
    expect(connectionCounter.connections).toBe(0);
  });

  test("in XML entities are rejected", async () => {
    const prologue = `<!DOCTYPE a [<!ENTITY far SYSTEM "file://${outside}/secret.txt">]>`;
    for (const xml of [
      createAbw("&far;", { prologue }),
      createVdx([createVisioRectangle("vdx", RED, { text: "&far;" })], { prologue }),
    ])
      await expect(renderThumbnail("a", xml, unconfined)).rejects.toMatchObject({ code: "corrupt" });
  });

  test("in SYLK formulas are replaced by the cached results", async () => {
    const createSheet = (formula) =>
      createSlk("Tides", { writer: "CALCOOO32", more: `C;X1;Y2;K42${formula}\r\n` });
    const baseline = await renderThumbnail("a.slk", createSheet(""), unconfined);
    for (const formula of [
      `INDIRECT("'file://${outside}/secret.slk'#$Sheet1.A1")`,
      `WEBSERVICE("${connectionCounter.url}")`,
    ]) {
      const { data } = await renderThumbnail("a.slk", createSheet(`;E${formula}`), unconfined);
      expect([await measureDifference(data, baseline.data), connectionCounter.connections]).toEqual([0, 0]);
    }
  });

  test("in a Lotus sheet cannot be removed, so the format requires a sandbox", async () => {
    await expect(renderThumbnail("a.wk1", createWk1("Tides"), unconfined)).rejects.toMatchObject({
      code: "unsupported",
      message: expect.stringContaining("sandbox"),
    });
  });
});
