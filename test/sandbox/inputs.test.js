// Tests how engines that need a path or a socket get their input in the sandbox.
import { copyFileSync, readdirSync, readFileSync, symlinkSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { create as createFont } from "fontkit";
import { describe, expect, test } from "vitest";
import { createConfigFlags, runCli } from "../support/built.js";
import { createTempDirectory, getSamplePath, writeFiles } from "../support/files.js";
import { createQuadrantImage, expectQuadrants, measureDifference } from "../support/images.js";

async function renderWithCli(path, settings, env) {
  const output = join(createTempDirectory(), "out.png");
  const { status, stderr } = await runCli(["thumb", path, "-o", output, ...createConfigFlags(settings)], {
    env,
  });
  expect([status, status === 0 || stderr]).toEqual([0, true]);
  return readFileSync(output);
}

describe.each([
  ["the default sandbox", {}],
  ["Landlock ABI 1", { PROOFSHEET_LANDLOCK_ABI: "1" }],
  ["bubblewrap", { PROOFSHEET_LANDLOCK_ABI: "0" }],
])("in %s", (_name, env) => {
  test.each(["clip.mp4", "sound.mp3", "picture.exr", "guide.md", "memo.rtf", "page.html"])(
    "thumb renders %s as it does without a sandbox",
    async (name) => {
      const path = getSamplePath(name);
      const images = await Promise.all([
        renderWithCli(path, {}, env),
        renderWithCli(path, { sandbox: "off" }),
      ]);
      expect(await measureDifference(...images)).toBe(0);
    },
  );

  test("thumb renders a TIFF that is too large to copy", async () => {
    const path = join(
      createTempDirectory({ "a.tif": await createQuadrantImage().tiff().toBuffer() }),
      "a.tif",
    );
    truncateSync(path, 200 * 2 ** 20);
    await expectQuadrants(await renderWithCli(path, {}, env));
  });
});

test("thumb fills the shared font cache, which its child cannot write", async () => {
  const [fonts, cache] = [createTempDirectory(), createTempDirectory()];
  copyFileSync(getSamplePath("blocks.ttf"), join(fonts, "blocks.ttf"));
  const config = `<fontconfig><cachedir>${cache}</cachedir><dir>${fonts}</dir><include>/etc/fonts/fonts.conf</include></fontconfig>`;
  const env = { FONTCONFIG_FILE: join(createTempDirectory({ "fonts.conf": config }), "fonts.conf") };
  await renderWithCli(getSamplePath("guide.md"), {}, env);
  expect(readdirSync(cache).filter((name) => name.includes(".cache-"))).not.toEqual([]);
});

test.each([
  [
    "a link in ~/.fonts",
    (home, fonts) => symlinkSync(join(fonts, "blocks.ttf"), join(home, ".fonts/blocks.ttf")),
  ],
  [
    "the user's fonts.conf",
    (home, fonts) =>
      writeFiles(home, { ".config/fontconfig/fonts.conf": `<fontconfig><dir>${fonts}</dir></fontconfig>` }),
  ],
])("thumb uses a font in another directory that %s names", async (_name, installFont) => {
  const font = readFileSync(getSamplePath("blocks.ttf"));
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="99" height="40"><text y="30" font-size="30" font-family="${createFont(font).familyName}">ABC</text></svg>`;
  const path = join(createTempDirectory({ "a.svg": svg }), "a.svg");
  const home = createTempDirectory({ ".fonts/README": "" });
  const env = { HOME: home, XDG_CONFIG_HOME: join(home, ".config") };
  // A run with this home would cache its empty font directory, and fontconfig may miss a change in the same second.
  const withoutFont = await renderWithCli(path, {});
  installFont(home, createTempDirectory({ "blocks.ttf": font }));
  const withFont = await renderWithCli(path, {}, env);
  expect(await measureDifference(withFont, withoutFont)).toBeGreaterThan(1);
  expect(await measureDifference(withFont, await renderWithCli(path, { sandbox: "off" }, env))).toBe(0);
});
