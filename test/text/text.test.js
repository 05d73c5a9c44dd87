import { readFileSync, truncateSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import iconv from "iconv-lite";
import { describe, expect, test } from "vitest";
import { isText } from "../../src/formats/is-text.ts";
import { decodeText } from "../../src/parsers/decode-text.ts";
import { renderThumbnail, runCli } from "../support/built.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";
import {
  createSolidImage,
  decodePixels,
  expectColor,
  measureColorFraction,
  measureContrast,
  RED,
} from "../support/images.js";
import { generateMutations } from "../support/mutations.js";
import { measureTextBounds, useServer } from "./support.js";

const { requestThumbnail, fetchThumbnail, hashThumbnail } = useServer();
const RED_TEXT_COLOR = [198, 42, 54];
const highDpr = { dpr: 2 };

describe("text decoding", () => {
  test.each([
    ["utf8", "It was the best of the times, and in the end there was nothing to be done at the café."],
    ["win1252", "Name;Preis\nÄpfel;1,50 €\n"],
    ["win1251", "имя;город\nИван;Москва\n"],
    ["shift_jis", "名前,住所\n山田花子,京都\n鈴木一郎,横浜\n"],
    ["gbk", "姓名,城市\n张三,北京\n"],
    ["euckr", "이름,도시\n김철수,서울\n"],
    ["utf16le", "name,city\nJürgen,Köln\n"],
    ["utf16be", "name,city\nJürgen,Köln\n"],
    ["latin1", '<?xml version="1.0" encoding="ISO-8859-1"?><a>Größe à côté</a>'],
    ["utf8", `${"a\n".repeat(150_000)}é`],
  ])("reads %s (%#)", (encoding, text) => {
    const bytes = iconv.encode(text, encoding);
    expect(isText(bytes.subarray(0, 8192))).toBe(true);
    expect(decodeText(bytes) === text).toBe(true);
  });

  test.each(["utf8", "utf16le", "utf16be", "utf32le", "utf32be"])(
    "reads %s with a BOM, truncated at several lengths",
    (encoding) => {
      const bytes = iconv.encode("こんにちは😀世界".repeat(20), encoding, { addBOM: true });
      for (let length = 200; length < 232; length += 4) {
        expect(isText(bytes.subarray(0, length))).toBe(true);
        expect(decodeText(bytes.subarray(0, length))).toMatch(/^こんにちは😀世界/);
      }
    },
  );

  test("does not detect random bytes, filler or binary headers as text", () => {
    const random = fc.noBias(fc.uint8Array({ minLength: 512, maxLength: 4096 }));
    fc.assert(fc.property(random, (bytes) => !isText(Buffer.from(bytes))));
    const binaryHeader = Buffer.from(`8BPS\0\x01${"<xmp>long metadata</xmp>\n".repeat(300)}`);
    for (const bytes of [Buffer.alloc(4096), Buffer.alloc(4096, 0xff), binaryHeader])
      expect(isText(bytes)).toBe(false);
  });
});

describe("plain text", () => {
  const prose = "Grüße aus Köln, wo der Fährmann über den Fluß setzt.\n\n  Zweite Zeile für später.\n".repeat(
    200,
  );

  test.each([
    ["CRLF", prose.replaceAll("\n", "\r\n")],
    ["CR", prose.replaceAll("\n", "\r")],
    ["combining accents", prose.normalize("NFD")],
    ["leading blank lines", "\n".repeat(9000) + prose],
    ["windows-1252", iconv.encode(prose, "win1252")],
    ["UTF-16 without a BOM", iconv.encode(prose, "utf16le")],
    ["UTF-16BE", iconv.encode(prose, "utf16be", { addBOM: true })],
  ])("with %s renders the same as the reference file", async (_, content) => {
    expect(await hashThumbnail("A.TXT", content)).toBe(await hashThumbnail("a.txt", prose));
  });

  test("fills each box, in both themes", async () => {
    const [light, dark] = [
      await fetchThumbnail("a.txt", prose),
      await fetchThumbnail("a.txt", prose, { theme: "dark", dpr: 2 }),
    ];
    expect(await decodePixels(light)).toMatchObject({ width: 360, height: 240 });
    expect(await decodePixels(dark)).toMatchObject({ width: 720, height: 480 });
    expectColor((await decodePixels(light)).at(0, 0), [255, 255, 255]);
    expectColor((await decodePixels(dark)).at(0, 0), [24, 27, 32]);
    const preview = await renderThumbnail("a.txt", prose, { preview: true });
    expect((await measureTextBounds(preview.data)).bottom).toBeGreaterThan(1750);
  });

  test("renders only the start of a very large file", async () => {
    const root = createTempDirectory({ "huge.log": prose });
    truncateSync(join(root, "huge.log"), 2 ** 33);
    const { thumbnail } = await import("../../dist/index.js");
    const { data } = await thumbnail(join(root, "huge.log"));
    expect(Buffer.from(data).equals(await fetchThumbnail("a.log", prose))).toBe(true);
  });

  test.each(["a.txt", "a.js", "a.md"])("wraps one very long line of %s down the page", async (name) => {
    expect(
      (await measureTextBounds(await fetchThumbnail(name, "word ".repeat(200_000)))).bottom,
    ).toBeGreaterThan(215);
  });

  test("renders right-to-left prose from the right", async () => {
    const box = await measureTextBounds(await fetchThumbnail("a.txt", "مرحبا بالعالم\nשלום עולם"));
    expect(box.left).toBeGreaterThan(240);
    expect(box.right).toBeLessThan(350);
  });

  test("renders emoji in color", async () => {
    expect(
      await measureColorFraction(
        await fetchThumbnail("a.txt", "😀".repeat(100), highDpr),
        [253, 215, 50],
        50,
      ),
    ).toBeGreaterThan(0.02);
  });

  test("applies ANSI color codes and hides escape sequences", async () => {
    expect(await hashThumbnail("a.log", "\x1b]0;title\x07\x1b[2Ka < b\x07 && c\x1b[0m")).toBe(
      await hashThumbnail("a.log", "a < b && c"),
    );
    expect(
      await measureColorFraction(
        await fetchThumbnail("a.log", "\x1b[1;31mMMMMMMMM", highDpr),
        RED_TEXT_COLOR,
      ),
    ).toBeGreaterThan(0.001);
  });

  test("renders markup literally", async () => {
    const image = await fetchThumbnail("a.txt", '<span color="red" size="90pt">MMMM</span> &amp; &', highDpr);
    expect(await measureColorFraction(image, [255, 0, 0], 80)).toBe(0);
    expect((await measureTextBounds(image)).right).toBeGreaterThan(500);
  });

  test.each(["BM is a name\n", "ID3 tags are read\n", "GIF89a is a format\n", "OTTO wrote\n", ""])(
    "is detected for %j",
    async (text) => {
      expect(await measureContrast(await fetchThumbnail("a", text))).toBeGreaterThan(2);
    },
  );

  test("fails with an install hint if no fonts are installed", async () => {
    const directory = createTempDirectory({ "fonts.conf": "<fontconfig></fontconfig>" });
    const { status, stderr } = await runCli(
      ["thumb", getSamplePath("notes.txt"), "-o", join(directory, "out.webp")],
      {
        env: { FONTCONFIG_FILE: join(directory, "fonts.conf") },
      },
    );
    expect(status).toBe(1);
    expect(stderr).toMatch(/No fonts are installed.*install/);
  });
});

describe("code and JSON", () => {
  test("keywords are highlighted, with the language detected by extension, name or first line", async () => {
    const code = "import return\n".repeat(9);
    const measureRedFraction = async (...file) =>
      measureColorFraction(await fetchThumbnail(...file, highDpr), RED_TEXT_COLOR);
    expect(await measureRedFraction("A.PY", code)).toBeGreaterThan(0.002);
    expect(await measureRedFraction("run", `#!/usr/bin/env python3\n${code}`)).toBeGreaterThan(0.002);
    expect(await measureRedFraction("a.txt", code)).toBe(0);
  });

  test("indentation and tabs are kept", async () => {
    expect(await hashThumbnail("a.c", "\tx;\n\t\ty;")).toBe(await hashThumbnail("a.c", "    x;\n        y;"));
    expect((await measureTextBounds(await fetchThumbnail("a.c", "\t\tx;"))).left).toBeGreaterThan(60);
  });

  test("JSON renders the same for any formatting, even past the read limit", async () => {
    const value = Array.from({ length: 9000 }, (_, id) => ({ id, name: "Zoë", tags: [1, 2], none: {} }));
    const minified = JSON.stringify(value);
    const expectedHash = await hashThumbnail("a.json", JSON.stringify(value.slice(0, 9), null, 2));
    for (const text of [minified, minified.replaceAll("ë", "\\u00eb"), JSON.stringify(value, null, "\t")]) {
      expect(await hashThumbnail("a.json", text)).toBe(expectedHash);
    }
    expect(await hashThumbnail("data", minified)).toBe(expectedHash);
  });

  test("invalid JSON is rendered as plain text", async () => {
    expect(await hashThumbnail("a.json", "Not found here")).toBe(
      await hashThumbnail("a.txt", "Not found here"),
    );
  });
});

describe("Markdown and notebooks", () => {
  test.each([
    ["# Title", "Title\n====="],
    ["# Title", '<h1 align="center">Title</h1>'],
    ["- *a* **b**", "* _a_ __b__"],
    ["a & b", "<!-- note -->\n\n[![ci][badge]][runs]\n\na &amp; b"],
    ["[a](https://example.com)", "[a][later]"],
  ])("%j renders the same as %j", async (first, second) => {
    expect(await hashThumbnail("a.md", first)).toBe(await hashThumbnail("a.md", second));
  });

  test("headings are larger than text", async () => {
    const [heading, text] = [await fetchThumbnail("a.md", "# Title"), await fetchThumbnail("a.md", "Title")];
    expect((await measureTextBounds(heading)).right).toBeGreaterThan(
      (await measureTextBounds(text)).right + 12,
    );
  });

  test("a notebook renders its cells and plots, even when truncated at the read limit", async () => {
    const createPlotCell = (data) => ({
      cell_type: "code",
      source: "plot()",
      outputs: [{ data: { "image/png": data } }],
    });
    const png = (await createSolidImage(RED, 200, 80).png().toBuffer()).toString("base64");
    const cells = [
      { cell_type: "markdown", source: ["# Tides"] },
      createPlotCell(png),
      createPlotCell(png.slice(0, 40) + "A".repeat(400_000)),
    ];
    expect(
      await measureColorFraction(await fetchThumbnail("a.ipynb", JSON.stringify({ cells })), RED),
    ).toBeCloseTo(0.18, 1);
  });
});

test.each(["notes.txt", "ferry.py", "route.json", "guide.md", "tides.ipynb", "prices.csv"])(
  "a mutated %s is rendered, or rejected if it is no longer text",
  async (name) => {
    for (const bytes of generateMutations(readFileSync(getSamplePath(name)), 25)) {
      expect((await requestThumbnail(name, bytes)).error?.code).toBe(
        isText(bytes) ? undefined : "unsupported",
      );
    }
  },
);

test("text formats render arbitrary characters without error", async () => {
  const name = fc.constantFrom("a.txt", "a.log", "a.md", "a.csv", "a.json", "a.ts");
  const unit = fc.oneof(
    fc.string({ unit: "grapheme", maxLength: 1 }),
    fc.constantFrom(...'\n\t ,"<&#*>|[{م'),
  );
  await fc.assert(
    fc.asyncProperty(name, fc.string({ unit, maxLength: 200, size: "max" }), async (file, text) => {
      await fetchThumbnail(file, text);
    }),
    { numRuns: 40 },
  );
});
