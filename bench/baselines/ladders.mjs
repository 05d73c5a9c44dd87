// Builds the same renditions with other tools. Usage: node ladders.mjs METHOD ORIGINALS OUTPUT_DIRECTORY
import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { basename, join } from "node:path";

const [method, originals, outputDirectory] = process.argv.slice(2);
const WIDTHS = [320, 640, 960, 1280, 1920, 2560];
const names = readdirSync(originals);

const CUSTOM_LADDER = { widths: [400, 800, 1600], formats: ["avif", "webp"] };

async function runEleventyImg(overrides) {
  const { default: Image } = await import("@11ty/eleventy-img");
  Image.concurrency = availableParallelism();
  const options = {
    widths: [...WIDTHS, "auto"],
    formats: ["webp"],
    outputDir: outputDirectory,
    fixOrientation: true,
    filenameFormat: (_id, source, width, type) => `${basename(source)}-${width}.${type}`,
    ...overrides,
  };
  await Promise.all(names.map((name) => Image(join(originals, name), options)));
}

const methods = {
  eleventy: () => runEleventyImg({ sharpWebpOptions: { quality: 82 } }),
  "eleventy-same-effort": () => runEleventyImg({ sharpWebpOptions: { quality: 82, effort: 2 } }),
  custom: () => runEleventyImg(CUSTOM_LADDER),
  "custom-same-effort": () =>
    runEleventyImg({ ...CUSTOM_LADDER, sharpAvifOptions: { effort: 2 }, sharpWebpOptions: { effort: 2 } }),
  async sharp() {
    const [{ sharp }, { runCommand }, { IMAGEMAGICK, getFileKind }] = await Promise.all(
      ["sharp", "measure", "inputs"].map((name) => import(`../${name}.mjs`)),
    );
    for (const name of names) {
      const file = join(originals, name);
      // An uncompressed TIFF is the fastest transfer format from ImageMagick to sharp, and keeps the profile.
      const converted = join(outputDirectory, "converted.tif");
      if (getFileKind(name) === "HEIC")
        await runCommand(IMAGEMAGICK, [`${file}[0]`, "-auto-orient", "-compress", "none", converted]);
      const input = readFileSync(getFileKind(name) === "HEIC" ? converted : file);
      mkdirSync(join(outputDirectory, name));
      await Promise.all(
        [...WIDTHS, undefined].map((width) =>
          sharp(input)
            .rotate()
            .resize(width)
            .webp({ quality: 82 })
            .toFile(join(outputDirectory, name, `${width ?? "full"}.webp`)),
        ),
      );
    }
  },
};

await methods[method]();
