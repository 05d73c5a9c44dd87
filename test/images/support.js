import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import sharp from "sharp";
import { expect } from "vitest";
import { sync } from "../../dist/index.js";
import { createConfigFlags, runCli } from "../support/built.js";
import { createTempDirectory, repoRoot } from "../support/files.js";
import { createQuadrantImage } from "../support/images.js";

export const readImageFixture = (name) => readFileSync(join(repoRoot, "test/fixtures/pictures", name));

/** Renders `files` in one CLI run. Returns the WebP or the error code by file name. */
export async function renderThumbnails(files, settings = {}) {
  const [inputDirectory, outputDirectory] = [createTempDirectory(files), createTempDirectory()];
  const names = Object.keys(files);
  const { stderr } = await runCli(
    ["thumb", ...names, "--out-dir", outputDirectory, ...createConfigFlags(settings)],
    {
      cwd: inputDirectory,
    },
  );
  const getErrorCode = (name) =>
    /\(([a-z-]+)\)$/.exec(stderr.split("\n").find((line) => line.includes(` ${name}: `)))?.[1];
  const getResult = (name) =>
    existsSync(join(outputDirectory, `${name}.webp`))
      ? readFileSync(join(outputDirectory, `${name}.webp`))
      : getErrorCode(name);
  return Object.fromEntries(names.map((name) => [name, getResult(name)]));
}

/** Syncs `files`. Returns, for each one that was built, its manifest with the rendition bytes in `files`. */
export async function buildLadders(files, options) {
  const derived = createTempDirectory();
  await sync(createTempDirectory(files), derived, options);
  const builtNames = Object.keys(files).filter((name) => existsSync(join(derived, name)));
  return Object.fromEntries(
    builtNames.map((name) => {
      const readDerivedFile = (file) => readFileSync(join(derived, name, file));
      const renditionNames = readdirSync(join(derived, name)).filter((file) => file.endsWith(".webp"));
      return [
        name,
        {
          ...JSON.parse(readDerivedFile("manifest.json")),
          files: Object.fromEntries(renditionNames.map((file) => [file, readDerivedFile(file)])),
        },
      ];
    }),
  );
}

export async function expectSize(image, width, height) {
  const actual = await sharp(image).metadata();
  expect([actual.width, actual.height]).toEqual([width, height]);
}

/** Returns pixels that become a `width` by `height` quadrant image once the EXIF `orientation` is applied. */
export async function createStoredPixels(orientation, width, height) {
  const inverseOrientation = { 6: 8, 8: 6 }[orientation] ?? orientation;
  const tagged = await createQuadrantImage(width, height)
    .withMetadata({ orientation: inverseOrientation })
    .tiff({ compression: "none" })
    .toBuffer();
  return sharp(tagged, { autoOrient: true, ignoreIcc: true });
}

/** Creates a deterministic color image with detail at every scale. */
export function createSceneImage(width, height) {
  const data = Buffer.alloc(width * height * 3);
  for (let y = 0, offset = 0, seed = 1; y < height; y++) {
    for (let x = 0; x < width; x++) {
      seed = Math.imul(seed, 1103515245) + 12345;
      const grain = (seed >> 25) * (x / width);
      data[offset++] = 128 + 60 * Math.sin(x / 90 + y / 200) + grain;
      data[offset++] = 128 + 60 * Math.sin(y / 40) + grain;
      data[offset++] = 128 + 60 * Math.cos((x * y) / 150_000) - grain;
    }
  }
  return sharp(data, { raw: { width, height, channels: 3 } });
}
