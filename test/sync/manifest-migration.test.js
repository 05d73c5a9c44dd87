// Manifests from earlier releases have no `build` or `hasAttribution`, so sync derives both from their recipes.
import { cpSync, existsSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseManifest } from "../../dist/site.js";
import { repoRoot } from "../support/files.js";
import { createSolidImage, RED } from "../support/images.js";
import { createPhoto, createTrees, getOutcomes, getRenditionInodes, takeTreeSnapshot } from "./trees.js";

const ALL_FIELDS = ["copyright", "author", "date", "caption"];
const [PHOTO, VIDEO] = ["trip/a.jpg", "trip/b.mp4"];

function copyFixtureTrees(version) {
  const trees = createTrees();
  cpSync(join(repoRoot, `test/fixtures/sync/version-${version}`), trees.top, { recursive: true });
  for (const path of [PHOTO, VIDEO])
    utimesSync(join(trees.originals, path), 1_700_000_000.25, 1_700_000_000.25);
  return trees;
}

/** Rewrites the manifest of `path` as a release without the structured fields wrote it. */
function removeStructuredFields(trees, path) {
  const omitFields = (key, value) => (key === "build" || key === "hasAttribution" ? undefined : value);
  const text = JSON.stringify(trees.manifest(path), omitFields, 2);
  writeFileSync(join(trees.derived, path, "manifest.json"), `${text}\n`);
}

test("a default tree records its build settings in a version-1 manifest", async () => {
  const trees = createTrees({ "a.jpg": await createPhoto(1) });
  await trees.sync();
  const manifest = trees.manifest("a.jpg");
  expect(manifest).toMatchObject({ version: 1, recipe: "jpeg@1 ladder1-w320.640.960.1280.1920.2560-q82-e2" });
  expect(manifest.build).toEqual({ format: "jpeg", formatVersion: 1, customLadder: false, keep: [] });
  for (const build of [null, {}, { ...manifest.build, keep: "caption" }])
    expect(() => parseManifest(JSON.stringify({ ...manifest, build }))).toThrow("is corrupt");
});

test.each([1, 2])(
  "sync encodes nothing in a version-%i tree, and rewrites no current manifest",
  async (version) => {
    const trees = copyFixtureTrees(version);
    const getInodes = () => [PHOTO, VIDEO].map((path) => getRenditionInodes(trees, path));
    const inodes = getInodes();
    // A copied original has a new ctime, which this sync records.
    expect(await trees.sync()).toMatchObject({ unchanged: 2, bytes: 0 });
    for (const path of [PHOTO, VIDEO]) removeStructuredFields(trees, path);
    const snapshot = takeTreeSnapshot(trees.derived);
    for (const options of [{}, { verify: true }])
      expect(await trees.sync(options)).toMatchObject({ unchanged: 2, bytes: 0 });
    expect([getInodes(), takeTreeSnapshot(trees.derived)]).toEqual([inodes, snapshot]);
  },
);

test.each([
  ["date", "takenAt", "caption"],
  ["caption", "caption", "takenAt"],
])(
  "dropping %s removes it from a version-2 manifest whose original is corrupt",
  async (field, removedKey, retainedKey) => {
    const trees = copyFixtureTrees(2);
    const [before, inodes] = [trees.manifest(PHOTO), getRenditionInodes(trees, PHOTO)];
    trees.write({ [PHOTO]: "" });
    await trees.sync({ keep: ALL_FIELDS.filter((name) => name !== field) });
    const after = trees.manifest(PHOTO);
    expect([after[removedKey], after[retainedKey]]).toEqual([undefined, before[retainedKey]]);
    expect(after.build).toEqual({ format: "jpeg", formatVersion: 1, customLadder: true, keep: ALL_FIELDS });
    expect(getRenditionInodes(trees, PHOTO)).toEqual(inodes);

    // The rewritten manifest must still record that the renditions have attribution.
    expect(getOutcomes(await trees.sync({ keep: [] }))[PHOTO]).toBe("removed");
  },
);

test.each([
  ["copyright", "recipes"],
  ["author", "recipes"],
  ["copyright", "structured fields"],
  ["author", "structured fields"],
])(
  "dropping %s removes only the renditions with attribution, according to their %s",
  async (field, source) => {
    const exif = { IFD0: { Copyright: "All rights reserved", Artist: "Ann" } };
    const tagged = await createSolidImage(RED, 100, 100).withExif(exif).jpeg().toBuffer();
    const trees = createTrees({ "tagged.jpg": tagged, "plain.jpg": await createPhoto(1) });
    await trees.sync({ keep: ALL_FIELDS });
    if (source === "recipes")
      for (const path of ["tagged.jpg", "plain.jpg"]) removeStructuredFields(trees, path);
    const readPlainManifest = () => readFileSync(join(trees.derived, "plain.jpg/manifest.json"), "utf8");
    const plainManifest = readPlainManifest();
    trees.write({ "tagged.jpg": "", "plain.jpg": "" });
    expect(await trees.sync({ keep: ALL_FIELDS.filter((name) => name !== field) })).toMatchObject({
      removed: 1,
    });
    expect([existsSync(join(trees.derived, "tagged.jpg")), readPlainManifest()]).toEqual([
      false,
      plainManifest,
    ]);
  },
);
