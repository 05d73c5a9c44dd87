// EPS and Illustrator files are rendered from their embedded previews.
import { describe, expect, test } from "vitest";
import { inspect, thumbnail } from "../../dist/index.js";
import { renderThumbnail } from "../support/built.js";
import {
  BLUE,
  createQuadrantImage,
  createSolidImage,
  decodePixels,
  expectColor,
  expectQuadrants,
  measureColorFraction,
} from "../support/images.js";
import { createDosEps, createPhotoshopResources, createPostScript, createXmp } from "./make-eps.js";
import { createPageFill, createPdf, createPdfStream } from "./make-pdf.js";

const jpeg = await createQuadrantImage(256, 192).jpeg().toBuffer();
const blue = await createSolidImage(BLUE, 256, 192).jpeg().toBuffer();
const tiff = await createQuadrantImage(320, 240).tiff({ compression: "lzw" }).toBuffer();
const tinyTiff = await createSolidImage(BLUE, 32, 24).tiff({ compression: "none" }).toBuffer();
const bilevelTiff = await createQuadrantImage(320, 240)
  .toColourspace("b-w")
  .tiff({ compression: "packbits", bitdepth: 1 })
  .toBuffer();

/** Creates a TIFF as Illustrator writes it: a palette, and an alpha sample after each index. */
function createPaletteTiff() {
  const [width, height, tagCount] = [64, 48, 11];
  const colorMapOffset = 14 + 12 * tagCount;
  const pixelOffset = colorMapOffset + 1536;
  const file = Buffer.alloc(pixelOffset + 2 * width * height);
  file.write("II*\0\x08\0\0\0\x0b", "latin1");
  const tags = [
    [256, width],
    [257, height],
    [258, 0x80008, 2],
    [259, 1],
    [262, 3],
    [273, pixelOffset],
    [277, 2],
    [278, height],
    [279, 2 * width * height],
    [320, colorMapOffset, 768],
    [338, 1],
  ];
  for (const [index, [tag, value, length = 1]] of tags.entries()) {
    for (const [fieldIndex, field] of [tag | 0x30000, length, value].entries())
      file.writeUInt32LE(field, 10 + 12 * index + 4 * fieldIndex);
  }
  for (const [channel, level] of BLUE.entries())
    file.writeUInt16LE(level * 257, colorMapOffset + 512 * channel + 2);
  return file.fill(Buffer.from([1, 255]), pixelOffset + width * height);
}

describe("EPS", () => {
  test.each([
    ["its TIFF preview", createDosEps(createPostScript(createXmp(blue)), { tiff })],
    ["its XMP thumbnail", createPostScript(createXmp(jpeg)).replaceAll("\n", "\r")],
    [
      "the thumbnail, if the preview is smaller",
      createDosEps(createPostScript(createXmp(jpeg)), { tiff: tinyTiff }),
    ],
    [
      "the thumbnail, if the preview is black and white",
      createDosEps(createPostScript(createXmp(jpeg)), { tiff: bilevelTiff }),
    ],
    [
      "Photoshop's thumbnail",
      createDosEps(createPostScript(createPhotoshopResources(jpeg)), { tiff: bilevelTiff }),
    ],
    [
      "the thumbnail, if the preview is truncated",
      createDosEps(createPostScript(createXmp(jpeg)), { tiff }).subarray(0, -9),
    ],
  ])("without a file name renders %s", async (_, file) => {
    const { data, format } = await thumbnail(Buffer.from(file));
    expect(format).toBe("eps");
    await expectQuadrants(data);
  });

  test("detection treats plain text with an .ai extension as text", async () => {
    expect((await renderThumbnail("notes.ai", "It is right 90%! Or nearly.\n")).format).toBe("text");
  });

  test("keeps the transparency of a palette preview", async () => {
    const { at } = await decodePixels(
      (await renderThumbnail("a.eps", createDosEps(createPostScript(), { tiff: createPaletteTiff() }))).data,
    );
    expectColor(at(0.5, 0.75), BLUE);
    expect([at(0.5, 0.25)[3], at(0.5, 0.75)[3]]).toEqual([0, 255]);
  });

  test.each([
    [1, "FFFF0000", 0],
    [8, "80".repeat(16) + "00".repeat(14), 127],
  ])("renders an EPSI preview of depth %i", async (depth, row, level) => {
    const rows = `% ${row}\n`.repeat(10) + `% ${"0".repeat(row.length)}\n`.repeat(10);
    const file = createPostScript(`%%BeginPreview: 30 20 ${depth} 20\n${rows}%%EndPreview`);
    const { at } = await decodePixels((await renderThumbnail("a.epsi", file)).data);
    expectColor(at(0.25, 0.25), [level, level, level]);
    for (const [x, y] of [
      [0.8, 0.25],
      [0.25, 0.8],
    ])
      expectColor(at(x, y), [255, 255, 255]);
  });

  test.each([
    ["no embedded image", createPostScript(), /without a preview/],
    [
      "only a placed file's image",
      createPostScript(`%%BeginDocument: b.eps\n${createXmp(jpeg)}`),
      /without a preview/,
    ],
    ["only a metafile", createDosEps(createPostScript(), { wmf: Buffer.alloc(40) }), /WMF/],
  ])("with %s is rejected with the cause", async (_, file, cause) => {
    await expect(renderThumbnail("a.eps", file)).rejects.toMatchObject({
      code: "unsupported",
      message: expect.stringMatching(cause),
    });
  });

  test("metadata has the size, title and author", async () => {
    const metadata = await inspect(createDosEps(createPostScript(createXmp(jpeg)), { tiff }));
    expect(metadata).toMatchObject({ width: 160, height: 120, title: "Harbour chart", author: "Ann & Bob" });
  });
});

describe("Illustrator", () => {
  const text = "BT /F 12 Tf 20 100 Td (Diese Datei wurde ohne PDF-Inhalt gespeichert.) Tj ET";
  const fonts = "/Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >>";
  const createIllustratorFile = (content, format = "application/vnd.adobe.illustrator") =>
    createPdf({
      contents: [content],
      catalog: "/Metadata 3 0 R",
      entries: `/MediaBox [0 0 300 200] /Resources << ${fonts} /XObject << /Fm0 4 0 R >> /Properties << /MC0 << /Title (Art) >> >> >>`,
      objects: [
        createPdfStream(createXmp(jpeg, format), "/Type /Metadata /Subtype /XML"),
        createPdfStream(text, `/Subtype /Form /BBox [0 0 300 200] /Resources << ${fonts} >>`),
      ],
    });

  test.each(["a.ai", "renamed.pdf", "bare"])("%s without PDF content renders its thumbnail", async (name) => {
    await expectQuadrants((await renderThumbnail(name, createIllustratorFile("/Fm0 Do /Fm0 Do"))).data);
  });

  test.each([
    ["shapes", "a.ai", createIllustratorFile(createPageFill(BLUE)), BLUE],
    ["only text, in a layer", "a.ai", createIllustratorFile(`/Layer /MC0 BDC ${text} EMC`), [255, 255, 255]],
    ["only text, exported", "a.pdf", createIllustratorFile(text, "application/pdf"), [255, 255, 255]],
  ])("PDF content of %s is rendered", async (_, name, content, color) => {
    expect(await measureColorFraction((await renderThumbnail(name, content)).data, color)).toBeGreaterThan(
      0.9,
    );
  });
});
