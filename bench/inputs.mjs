import {
  appendFileSync,
  chmodSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  utimesSync,
} from "node:fs";
import { dirname, join, relative } from "node:path";
import { resolveRepoPath, runCommand } from "./measure.mjs";
import { sharp } from "./sharp.mjs";

const patternsByKind = {
  JPEG: /\.jpe?g$/i,
  PNG: /\.png$/i,
  HEIC: /\.(hei[cf]|hif)$/i,
  Text: /\.(txt|md|log|json|ya?ml|ts|js|py|css|ipynb)$/i,
  Table: /\.[ct]sv$/i,
  PDF: /\.pdf$/i,
  Video: /\.(mp4|mov|mkv|webm|avi|mts)$/i,
  Audio: /\.(mp3|m4a|wav|flac|ogg|opus)$/i,
  Office: /\.(docx?|xlsx?|pptx?|od[tsp]|rtf)$/i,
  HTML: /\.html?$/i,
  SVG: /\.svg$/i,
  Other: /./,
};
const MAX_FILES_PER_KIND = 30;

export const IMAGEMAGICK = existsSync("/usr/bin/convert") ? "/usr/bin/convert" : "magick";

/** Returns the kind of `path` from its extension, as the baseline does. */
export const getFileKind = (path) =>
  Object.keys(patternsByKind).find((kind) => patternsByKind[kind].test(path));

export function listFilesRecursively(directory) {
  const entries = readdirSync(directory, { recursive: true, withFileTypes: true }).filter((entry) =>
    entry.isFile(),
  );
  return entries.map((entry) => relative(directory, join(entry.parentPath, entry.name))).sort();
}

/**
 * Groups `paths` by kind, with at most `MAX_FILES_PER_KIND` in each. Files in the subdirectory of an HTML page are
 * returned as `assets`.
 */
export function groupByKind(paths) {
  const pageDirectories = new Set(paths.filter((path) => getFileKind(path) === "HTML").map(dirname));
  const isAsset = (path) =>
    getFileKind(path) !== "HTML" && dirname(path) !== "." && pageDirectories.has(dirname(path));
  const groups = Object.keys(patternsByKind).map((kind) => [
    kind,
    paths.filter((path) => getFileKind(path) === kind && !isAsset(path)).slice(0, MAX_FILES_PER_KIND),
  ]);
  return {
    byKind: Object.fromEntries(groups.filter(([, files]) => files.length > 0)),
    assets: paths.filter(isAsset),
  };
}

export async function collectInputs(source, root) {
  const sourceDirectory = source ?? resolveRepoPath("samples");
  const { byKind, assets } = groupByKind(listFilesRecursively(sourceDirectory));
  for (const path of [...Object.values(byKind).flat(), ...assets])
    copyFile(join(sourceDirectory, path), join(root, path));
  if (!source) await createLargeFixtures(root);
  const grouped = groupByKind(listFilesRecursively(root)).byKind;

  // Encrypted and unsupported files have no timing to compare and are skipped. Any other error ends the run.
  const { createService } = await import("../dist/index.js");
  const service = await createService({ root, cache: { diskEntries: 0 }, logLevel: "silent" });
  for (const [kind, paths] of Object.entries(grouped)) {
    grouped[kind] = [];
    for (const path of paths) {
      await service.thumbnail(path).then(
        () => grouped[kind].push(path),
        (error) => {
          if (!["encrypted", "unsupported"].includes(error.code))
            throw new Error(`${path}: ${error.message}`);
          console.log(`Skipped ${path}: ${error.code}`);
        },
      );
    }
  }
  await service.close();
  return { root, byKind: grouped };
}

export function copyFile(from, to) {
  mkdirSync(dirname(to), { recursive: true });
  copyFileSync(from, to);
  chmodSync(to, 0o644);
}

/**
 * Copies `from` to `to` with unique content, so that `sync` cannot reuse another file's renditions. Appends a `free`
 * box, which JPEG and HEIC readers ignore.
 */
export function copyDistinct(from, to, index) {
  copyFile(from, to);
  appendFileSync(to, Buffer.from([0, 0, 0, 12, ...Buffer.from("free"), 0, 0, 0, index]));
}

let lastMtimeSeconds = Math.floor(Date.now() / 1000) - 1_000_000;

/** Sets a new mtime on `path`, which invalidates its cache entries. */
export function touchFile(path) {
  lastMtimeSeconds++;
  utimesSync(path, lastMtimeSeconds, lastMtimeSeconds);
}

/** Creates an image with detail at every scale, which takes about as long to encode as a photo. */
export async function createSyntheticPhoto(width, height) {
  const createNoise = (scaleDivisor, sigma) => {
    const size = { width: Math.ceil(width / scaleDivisor), height: Math.ceil(height / scaleDivisor) };
    const noiseImage = sharp({
      create: { ...size, channels: 3, noise: { type: "gaussian", mean: 128, sigma } },
    });
    return noiseImage
      .raw()
      .toBuffer()
      .then((data) =>
        sharp(data, { raw: { ...size, channels: 3 } })
          .resize(width, height, { fit: "fill" })
          .raw()
          .toBuffer(),
      );
  };
  const raw = { width, height, channels: 3 };
  const [base, ...details] = await Promise.all([
    createNoise(400, 60),
    createNoise(40, 20),
    createNoise(4, 10),
  ]);
  return sharp(base, { raw })
    .composite(details.map((input) => ({ input, raw, blend: "overlay" })))
    .removeAlpha();
}

async function createLargeFixtures(root) {
  for (const index of [1, 2]) {
    const photo = join(root, `large-${index}.jpg`);
    await (await createSyntheticPhoto(4032, 3024)).jpeg({ quality: 90 }).toFile(photo);
    await runCommand(IMAGEMAGICK, [photo, "-quality", "50", join(root, `large-${index}.heic`)]);
  }
  const sources = ["-f", "lavfi", "-i", "testsrc2=s=1920x1080:r=30:d=4", "-f", "lavfi", "-i", "sine=d=4"];
  await runCommand("ffmpeg", [...sources, "-preset", "veryfast", "-b:v", "15M", join(root, "large.mp4")]);
}
