import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import {
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  rmSync,
  statSync,
  utimesSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { expect } from "vitest";
import { sync } from "../../dist/index.js";
import { createTempDirectory, writeFiles } from "../support/files.js";
import { createSolidImage } from "../support/images.js";

const PHOTO_BYTES = 4096;
let nextMtimeSeconds = 1_700_000_000;

/**
 * Creates a JPEG whose color is derived from `seed`. All are `PHOTO_BYTES` long, so that size never distinguishes them.
 */
export async function createPhoto(seed, width = 400) {
  const color = [(seed * 67) % 256, (seed * 131) % 256, (seed * 29) % 256];
  const jpeg = await createSolidImage(color, width, 100).jpeg().toBuffer();
  return Buffer.concat([jpeg, Buffer.alloc(PHOTO_BYTES - jpeg.length)]);
}

/** Returns `{ name: jpeg }` with a different photo for each of `names`. */
export async function createPhotos(...names) {
  return Object.fromEntries(
    await Promise.all(names.map(async (name, index) => [name, await createPhoto(index + 1)])),
  );
}

export const createNumberedNames = (count, prefix = "") =>
  Array.from({ length: count }, (_, index) => `${prefix}${index}.jpg`);

/** Creates an originals directory that contains `files`, and the path of a sibling derived directory. */
export function createTrees(files = {}) {
  const top = createTempDirectory();
  const [originals, derived] = [join(top, "originals"), join(top, "derived")];
  mkdirSync(originals);
  writeOriginals(originals, files);
  return {
    top,
    originals,
    derived,
    sync: (options) => sync(originals, derived, options),
    write: (additionalFiles) => writeOriginals(originals, additionalFiles),
    remove: (path) => rmSync(join(originals, path), { recursive: true }),
    move(from, to) {
      mkdirSync(dirname(join(originals, to)), { recursive: true });
      renameSync(join(originals, from), join(originals, to));
    },
    manifest: (path) => JSON.parse(readFileSync(join(derived, path, "manifest.json"), "utf8")),
    /** Returns the snapshot of a first sync of the current originals into an empty directory. */
    async snapshotCleanBuild(options) {
      const cleanDirectory = createTempDirectory();
      await sync(originals, cleanDirectory, options);
      return takeTreeSnapshot(cleanDirectory);
    },
    async expectMatchesCleanBuild(options) {
      expect(takeTreeSnapshot(derived)).toEqual(await this.snapshotCleanBuild(options));
    },
  };
}

/**
 * Writes `files` with distinct mtimes. Files written in one clock tick would share both mtime and size, which real
 * photos do not.
 */
function writeOriginals(directory, files) {
  writeFiles(directory, files);
  for (const path of Object.keys(files))
    utimesSync(join(directory, path), ++nextMtimeSeconds, nextMtimeSeconds);
}

export async function createSyncedTrees(files) {
  const trees = createTrees(files);
  expect(await trees.sync()).toMatchObject({ failed: 0 });
  return trees;
}

const STATE_FILE_PATTERN = /^\.proofsheet-(?:tree|policies|refused|ladder)$/;

/** Lists the names in `directory`, except the `.proofsheet-*` state files. */
export function listNames(directory) {
  return readdirSync(directory).filter((name) => !STATE_FILE_PATTERN.test(name));
}

/** Maps every path under `directory` to a file's hash, a symlink's target, or "directory". */
export function takeTreeSnapshot(directory, prefix = "") {
  const entries = readdirSync(directory, { withFileTypes: true }).flatMap((entry) => {
    if (STATE_FILE_PATTERN.test(entry.name)) return [];
    const [path, name] = [join(directory, entry.name), prefix + entry.name];
    if (entry.isDirectory())
      return [[name, "directory"], ...Object.entries(takeTreeSnapshot(path, `${name}/`))];
    return [[name, entry.isFile() ? computeSha256(readFileSync(path)) : `link to ${readlinkSync(path)}`]];
  });
  return Object.fromEntries(entries);
}

/** Returns `{ file: inode }` for the renditions of the original at `path`. A re-encoded file gets a new inode. */
export function getRenditionInodes(trees, path) {
  const getInode = (file) => statSync(join(trees.derived, path, file)).ino;
  return Object.fromEntries(trees.manifest(path).renditions.map(({ file }) => [file, getInode(file)]));
}

export function computeSha256(bytes) {
  return createHash("sha256").update(bytes).digest("hex");
}

/** Returns `{ path: outcome }` for every file in a summary that was not unchanged. */
export function getOutcomes({ files }) {
  return Object.fromEntries(files.map(({ path, outcome }) => [path, outcome]));
}

/** Returns the settings that load `hooks/<name>.js` into the sync process. */
export function createHookSettings(name, parameters) {
  return { formats: [`${new URL(`hooks/${name}.js`, import.meta.url)}?${new URLSearchParams(parameters)}`] };
}

/**
 * Creates synced trees of untrimmed and trimmed clips whose recipes have format version 1, with the `expected` outcomes
 * of the next sync.
 */
export async function createVersion1ClipTrees() {
  const directory = createTempDirectory();
  const runFfmpeg = (flags) =>
    execFileSync("ffmpeg", ["-v", "error", ...flags.split(" ")], { cwd: directory });
  const untrimmedNames = ["whole.mp4", "touched.mp4", "moved.mp4"];
  const trimmedNames = ["trimmed.mp4", "trimmed-moved.mp4"];
  for (const [index, name] of untrimmedNames.entries())
    runFfmpeg(`-f lavfi -i testsrc=s=64x48:d=${index + 2} -pix_fmt yuv420p ${name}`);
  for (const [index, name] of trimmedNames.entries())
    runFfmpeg(`-ss 0.9 -i ${untrimmedNames[index]} -c copy ${name}`);
  const names = [...untrimmedNames, ...trimmedNames];
  const trees = await createSyncedTrees(
    Object.fromEntries(names.map((name) => [name, readFileSync(join(directory, name))])),
  );
  for (const name of names) {
    const manifest = trees.manifest(name);
    manifest.recipe = manifest.recipe.replace(/@\d+/, "@1");
    delete manifest.build;
    writeFiles(trees.derived, { [`${name}/manifest.json`]: JSON.stringify(manifest) });
  }
  utimesSync(join(trees.originals, "touched.mp4"), 1e9, 1e9);
  trees.move("moved.mp4", "x/moved.mp4");
  trees.move("trimmed-moved.mp4", "x/trimmed.mp4");
  const expected = {
    "touched.mp4": "reused",
    "x/moved.mp4": "reused",
    "trimmed.mp4": "built",
    "x/trimmed.mp4": "built",
  };
  return { ...trees, expected };
}
