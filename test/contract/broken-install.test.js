// A broken installation or a bug is never reported as a corrupt file.
import {
  chmodSync,
  cpSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { unzipSync, zipSync } from "fflate";
import { describe, expect, test } from "vitest";
import { throwCorruptError } from "../../src/common/decode-errors.ts";
import { sharp } from "../../src/engines/sharp.ts";
import { openRaster, toRaster } from "../../src/image/raster.ts";
import { popplerOnlyPdf } from "../documents/make-pdf.js";
import { createSofficeWithoutKit, findOnPath } from "../documents/support.js";
import { createHeif, encodeItem } from "../heif/make-heif.js";
import { renderThumbnail, startServer } from "../support/built.js";
import { createTempDirectory, getSamplePath, repoRoot } from "../support/files.js";
import { createQuadrantImage, expectQuadrants, measureDifference } from "../support/images.js";
import { createStubJobs, createStubProgram, stubFormats } from "../support/stubs.js";

const readSample = (name) => (name === "page.pdf" ? popplerOnlyPdf : readFileSync(getSamplePath(name)));
const captureError = (renderPromise) =>
  renderPromise.then(
    () => ({ code: "drawn" }),
    (error) => error,
  );

function createExecutable(content) {
  const path = join(createTempDirectory({ program: content }), "program");
  chmodSync(path, 0o755);
  return path;
}

const brokenProgramFactories = {
  "lacks a shared library": () =>
    createExecutable(
      Buffer.from(readFileSync("/bin/true", "latin1").replace("libc.so.6", "libq.so.6"), "latin1"),
    ),
  "lacks its interpreter": () => createExecutable("#!/nonexistent/sh\n"),
  "wraps a non-executable file": () => createStubProgram("exec /dev/null"),
  "fails for every input": () => createStubProgram("exit 1"),
  "crashes for every input": () => createStubProgram("kill -SEGV $$"),
};

describe.each([
  ["pdftoppm", "page.pdf", ["off", "all"]],
  ["ffmpeg", "clip.mp4", ["off", "all"]],
  ["bsdtar", "archive.7z", ["off"]],
  ["ffmpeg", "sound.mp3", ["off"]],
  ["soffice", "letter.docx", ["off", "all"]],
  ["chromium", "page.html", ["off"]],
])("%s for %s", (program, name, sandboxes) => {
  test.each(Object.keys(brokenProgramFactories))(
    "fails with converter-missing and an install hint if the program %s",
    async (failureMode) => {
      for (const sandbox of sandboxes) {
        const programs = { [program]: brokenProgramFactories[failureMode]() };
        const { code, message, install } = await captureError(
          renderThumbnail(name, readSample(name), { programs, sandbox }),
        );
        expect([sandbox, code]).toEqual([sandbox, "converter-missing"]);
        expect(install).toContain("reinstall");
        expect(message).toContain(install);
      }
    },
  );
});

test("a working converter that crashes on one file fails with corrupt", async () => {
  const pdftoppm = createStubProgram(`[ "$1" = -v ] && exec ${findOnPath("pdftoppm")} -v; kill -SEGV $$`);
  expect(
    (await captureError(renderThumbnail("a.pdf", readSample("page.pdf"), { programs: { pdftoppm } }))).code,
  ).toBe("corrupt");
});

test.each(["off", "all"])(
  "a working LibreOffice that cannot open a file fails with corrupt (sandbox %s)",
  async (sandbox) => {
    const parts = unzipSync(readSample("letter.docx"));
    const file = zipSync({
      ...parts,
      "word/document.xml": Buffer.from("<w:document><a b></a></w:document>"),
    });
    const options = { sandbox, programs: { soffice: createSofficeWithoutKit() } };
    expect((await captureError(renderThumbnail("a.docx", file, options))).code).toBe("corrupt");
  },
);

test("a HEIC is rendered when FFmpeg is broken", async () => {
  const file = createHeif(await encodeItem(createQuadrantImage(1280, 896)));
  const programs = { ffmpeg: brokenProgramFactories["lacks a shared library"]() };
  await expectQuadrants((await renderThumbnail("a.heic", file, { programs })).data);
});

/** Imports a copy of the built package with symlinked dependencies. `brokenPackage` has only its package.json. */
function importWithBrokenDependency(brokenPackage) {
  const directory = createTempDirectory();
  for (const name of ["dist", "package.json"])
    cpSync(join(repoRoot, name), join(directory, name), { recursive: true });
  const [from, to] = [realpathSync(join(repoRoot, "node_modules")), join(directory, "node_modules")];
  mkdirSync(join(to, brokenPackage), { recursive: true });
  cpSync(join(from, brokenPackage, "package.json"), join(to, brokenPackage, "package.json"));
  for (const name of readdirSync(from))
    if (name !== brokenPackage.split("/")[0]) symlinkSync(join(from, name), join(to, name));
  return import(pathToFileURL(join(directory, "dist/index.js")).href);
}

test.each([
  ["sharp", "photo.jpg"],
  ["libheif-js", "photo.heic"],
  ["jxl-oxide-wasm", "picture.jxl"],
  ["@embedpdf/pdfium", "page.pdf"],
  ["fontkit", "blocks.ttf"],
  ["marked", "guide.md"],
  ["highlight.js", "ferry.py"],
])(
  "thumbnail fails with converter-missing and an install hint if package %s does not load",
  async (brokenPackage, name) => {
    const { thumbnail } = await importWithBrokenDependency(brokenPackage);
    const { code, message, install } = await captureError(thumbnail(getSamplePath(name)));
    expect([code, message]).toEqual(["converter-missing", expect.stringContaining(install)]);
    expect(install).toContain("npm install");
  },
);

test("thumbnail converts a document without the optional koffi package", async () => {
  const { thumbnail } = await importWithBrokenDependency("koffi");
  const { data } = await thumbnail(getSamplePath("letter.docx"));
  const expected = await (await import("../../dist/index.js")).thumbnail(getSamplePath("letter.docx"));
  expect(await measureDifference(data, expected.data)).toBeLessThan(8);
});

test("a bug in a custom format responds with internal and logs the stack only to stderr", async () => {
  const root = createTempDirectory({ a: createStubJobs().file({ bug: "a slip of the pen" }) });
  const server = await startServer(root, { settings: { formats: stubFormats } });
  const { status, error } = await server.thumbnail("a");
  expect([status, error.code]).toEqual([500, "internal"]);
  expect(JSON.stringify(error)).not.toContain("slip");
  await expect.poll(() => server.output.stderr).toMatch(/TypeError: a slip of the pen.*stand-in-format\.js/);
  await server.stop();
});

test.each([
  ["matches() { return undefined.x; }, draw() {}", "internal"],
  [
    "matches: () => true, draw() { throw Object.assign(Error(), { code: 'EMFILE', syscall: 'open' }); }",
    "busy",
  ],
  ["matches: () => true, draw() { return 1; }", "internal"],
  [
    "matches: () => true, draw() { throw Object.assign(Error('Locked.'), { code: 'encrypted' }); }",
    "encrypted",
  ],
])("a custom format with %s fails with %s", async (members, code) => {
  const module = join(createTempDirectory(), "format.mjs");
  writeFileSync(module, `export default { name: "mine", version: 1, ${members} };`);
  expect((await captureError(renderThumbnail("a.mine", "content", { formats: [module] }))).code).toBe(code);
});

test("throwCorruptError maps only sharp's decoding errors to corrupt", async () => {
  const png = await createQuadrantImage(300, 200).png().toBuffer();
  const raster = { data: Buffer.alloc(12), width: 2, height: 2, channels: 3 };
  const getErrorCode = async (operation) =>
    (await captureError((async () => operation())().catch(throwCorruptError))).code;
  expect(await getErrorCode(() => toRaster(sharp(png.subarray(0, png.length >> 1))))).toBe("corrupt");
  expect(await getErrorCode(() => toRaster(sharp(png).resize(0)))).toBe("internal");
  expect(await getErrorCode(() => toRaster(sharp("/nonexistent/a.png")))).toBe("internal");
  expect(
    await getErrorCode(() => toRaster(openRaster(raster).extract({ left: 5, top: 5, width: 1, height: 1 }))),
  ).toBe("internal");
  expect(await getErrorCode(() => new ArrayBuffer(2 ** 50))).toBe("internal");
  expect(await getErrorCode(() => raster.missing.field)).toBe("internal");
});
