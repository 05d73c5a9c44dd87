// Each fixture is a derived tree written by the release that introduced its version. Never regenerate one: every later
// release must read it.
import { cpSync, readFileSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { img, loadAsset, parseManifest, video } from "../../dist/site.js";
import { repoRoot } from "../support/files.js";
import { generateMutations } from "../support/mutations.js";
import { computeSha256, createTrees, getRenditionInodes, takeTreeSnapshot } from "./trees.js";

const fixture = join(repoRoot, "test/fixtures/sync/version-1");
const originals = ["trip/a.jpg", "trip/b.mp4"];

test("loadAsset reads every manifest and rendition of a version-1 tree", async () => {
  for (const path of originals) {
    const asset = await loadAsset(join(fixture, "derived"), path);
    const directory = join(fixture, "derived", path);
    expect(asset.manifest).toEqual(JSON.parse(readFileSync(join(directory, "manifest.json"), "utf8")));
    expect(asset.manifest.source.sha256).toBe(computeSha256(readFileSync(join(fixture, "originals", path))));
    const markup = asset.manifest.kind === "video" ? video(asset) : img(asset);
    for (const rendition of asset.manifest.renditions) {
      expect(computeSha256(readFileSync(join(directory, rendition.file)))).toBe(rendition.sha256);
      expect(markup).toContain(`/derived/${path}/${rendition.file}?v=`);
    }
  }
});

test("sync recognizes a version-1 tree as up to date, and can prune it", async () => {
  const trees = createTrees();
  cpSync(fixture, trees.top, { recursive: true });
  for (const path of originals) utimesSync(join(trees.originals, path), 1_700_000_000.25, 1_700_000_000.25);
  for (const options of [{ dryRun: true }, { verify: true }, {}])
    expect(await trees.sync(options)).toMatchObject({ unchanged: 2, files: [] });

  cpSync(fixture, trees.top, { recursive: true });
  trees.remove("trip");
  expect(await trees.sync({ force: true })).toMatchObject({ removed: 2 });
  expect(takeTreeSnapshot(trees.derived)).toEqual({});
});

test("sync keeps the renditions of a version-1 tree when its ladder changes", async () => {
  const trees = createTrees();
  cpSync(fixture, trees.top, { recursive: true });
  const before = originals.map((path) => getRenditionInodes(trees, path));
  expect(await trees.sync({ keep: ["caption"] })).toMatchObject({ built: 0, failed: 0 });
  expect(trees.manifest("trip/a.jpg")).toMatchObject({ version: 1, pixels: { width: 16_383 } });
  expect(await trees.sync({ types: ["avif", "webp"] })).toMatchObject({ built: 1, failed: 0 });
  expect(originals.map((path) => getRenditionInodes(trees, path))).toMatchObject(before);
});

test("loadAsset reads a version-2 tree, and sync keeps its ladder and every file", async () => {
  const trees = createTrees();
  cpSync(join(repoRoot, "test/fixtures/sync/version-2"), trees.top, { recursive: true });
  const { manifest } = await loadAsset(trees.derived, "trip/a.jpg");
  expect(manifest).toEqual(trees.manifest("trip/a.jpg"));
  expect(manifest).toMatchObject({ version: 2, takenAt: "2023-11-14T22:13:20", caption: "Four colours" });
  const before = originals.map((path) => getRenditionInodes(trees, path));
  for (const path of originals) utimesSync(join(trees.originals, path), 1_700_000_000.25, 1_700_000_000.25);
  for (const options of [{ dryRun: true }, { verify: true }, {}])
    expect(await trees.sync(options)).toMatchObject({ unchanged: 2, files: [] });
  expect(originals.map((path) => getRenditionInodes(trees, path))).toEqual(before);
});

test("parseManifest rejects a mutated manifest or returns only valid rendition names", () => {
  const validManifest = readFileSync(join(fixture, "derived/trip/a.jpg/manifest.json"));
  const texts = [
    ...generateMutations(validManifest, 2000).map(String),
    "null",
    "1",
    "[]",
    '{"version":1,"renditions":[null]}',
  ];
  for (const text of texts) {
    let manifest;
    try {
      manifest = parseManifest(text);
    } catch (error) {
      expect(["corrupt", "unsupported"]).toContain(error.code);
    }
    for (const { file } of manifest?.renditions ?? []) expect(file).toMatch(/^\w+\.(avif|webp|jpg|mp4)$/);
  }
});
