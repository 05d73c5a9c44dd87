import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { createElement } from "react";
import { renderToStaticMarkup } from "react-dom/server";
import sharp from "sharp";
import { beforeAll, describe, expect, test, vi } from "vitest";
import * as site from "../../dist/site.js";
import { getCasePath, repoRoot } from "../support/files.js";
import { decodePixels, expectColor } from "../support/images.js";
import { createPhoto, createSyncedTrees } from "../sync/trees.js";

const name = fc
  .oneof(
    fc.string({ unit: "binary", minLength: 1 }),
    fc.string({ minLength: 1 }),
    fc.constantFrom(
      "manifest.json",
      "full.webp",
      "a.jpg",
      "a.jpg.partial",
      "%2F",
      "...",
      "\u00e9",
      "e\u0301",
    ),
  )
  .filter((text) => !/[/\0]|^\.\.?$/.test(text));
const path = fc.array(name, { minLength: 1, maxLength: 4 }).map((names) => names.join("/"));
const file = fc.constantFrom("320.webp", "full.webp", "poster.webp", "720.mp4", "manifest.json");

let trees;
beforeAll(async () => {
  const pixels = Buffer.alloc(1000 * 1000 * 4, 255).fill(0, 2_002_000, 2_002_004);
  trees = await createSyncedTrees({
    "pinhole.png": await sharp(pixels, { raw: { width: 1000, height: 1000, channels: 4 } })
      .png()
      .toBuffer(),
    "a.jpg": await createPhoto(1, 640),
    "clear.png": readFileSync(getCasePath("transparent.png")),
  });
});

describe("the mapping between original and derived paths", () => {
  test("round-trips every original path", () => {
    const property = fc.property(path, file, (original, file) => {
      expect(site.originalOf(site.derivedPath(original, file))).toEqual({ original, file });
    });
    fc.assert(property, { numRuns: 2000 });
  });

  test("round-trips every derived path that originalOf accepts", () => {
    const part = fc.oneof(name, file, fc.constantFrom("", ".", ".."));
    const property = fc.property(fc.array(part, { maxLength: 4 }), (parts) => {
      const parsed = site.originalOf(parts.join("/"));
      if (parsed) expect(site.derivedPath(parsed.original, parsed.file)).toBe(parts.join("/"));
    });
    fc.assert(property, { numRuns: 2000 });
  });

  test.each(["", "/a.jpg", "../a.jpg", "a//b.jpg", "a/"])("rejects the path %j", async (original) => {
    await expect(site.readManifest(trees.derived, original)).rejects.toMatchObject({ code: "bad-request" });
  });

  test("round-trips through a URL, with no character that would split a srcset", async () => {
    const asset = await site.loadAsset(trees.derived, "a.jpg", { baseUrl: "https://example.com/" });
    const property = fc.property(path, (original) => {
      const url = site.renditionUrl({ ...asset, path: original }, "full.webp");
      expect(url).not.toMatch(/[\s,"'()<>]/);
      expect(site.originalOf(decodeURIComponent(new URL(url).pathname.slice(1))).original).toBe(original);
    });
    fc.assert(property, { numRuns: 2000 });
  });
});

test("srcset lists each width once, and its URLs change with the image", async () => {
  const before = site.srcset(await site.loadAsset(trees.derived, "a.jpg"));
  expect(before).toMatch(/^\/derived\/a.jpg\/320.webp\?v=\w+ 320w, \/derived\/a.jpg\/full.webp\?v=\w+ 640w$/);
  trees.write({ "a.jpg": await createPhoto(2, 640) });
  await trees.sync();
  const after = site.srcset(await site.loadAsset(trees.derived, "a.jpg"));
  for (const candidate of after.split(", ")) expect(before).not.toContain(candidate);
});

test("img omits the placeholder where it would remain visible", async () => {
  const [opaque, transparent] = await Promise.all(
    ["a.jpg", "clear.png"].map((path) => site.loadAsset(trees.derived, path)),
  );
  expect(site.img(opaque, { attributes: { style: "margin:0" } })).toMatch(
    / style="background:.*;margin:0">$/,
  );
  for (const options of [{ placeholder: false }, { attributes: { style: false } }])
    expect(site.img(opaque, options)).not.toContain("style");
  expect(site.img(opaque, { attributes: { style: "object-position:top" } })).not.toContain("background");
  expect(site.img(transparent)).not.toContain("style");
  expect(site.img(site.loadAssetSync(trees.derived, "pinhole.png"))).not.toContain("style");
});

test("a placeholder is under 400 bytes", async () => {
  const asset = site.loadAssetSync(trees.derived, "a.jpg");
  for (const [width, height] of [
    [320, 320],
    [16383, 16383],
    [1, 9000],
  ]) {
    const renditions = [{ ...asset.manifest.renditions[0], width, height }];
    const resizedAsset = { ...asset, manifest: { ...asset.manifest, width, height, renditions } };
    const bytes = site.img(resizedAsset).length - site.img(resizedAsset, { placeholder: false }).length;
    expect(bytes).toBeGreaterThan(0);
    expect(bytes).toBeLessThan(400);
    expect(site.placeholderUrl(resizedAsset).length).toBeLessThan(400);
  }
  const { at: getPixel } = await decodePixels(
    Buffer.from(site.placeholderUrl(asset).split(",")[1], "base64"),
  );
  expectColor(getPixel(0.5, 0.5), (await decodePixels(join(trees.originals, "a.jpg"))).at(0.5, 0.5));
});

test("imgAttributes spreads onto a React img with no warning", () => {
  const warnings = vi.spyOn(console, "error");
  const attributes = { class: "wide", fetchpriority: "high", style: "margin-top: 0; --gap: 1px", width: 320 };
  const props = site.imgAttributes(site.loadAssetSync(trees.derived, "a.jpg"), { attributes });
  const markup = renderToStaticMarkup(createElement("img", props));
  expect(warnings).not.toHaveBeenCalled();
  expect(markup).toMatch(/width="320" height="50".* srcSet="\S+ 320w, .* class="wide"/);
  expect(markup).toMatch(/style="background:url.*;base64,.*content-box;margin-top:0;--gap:1px"/);
  warnings.mockRestore();
});

test("loadAssetSync returns the same result as loadAsset", async () => {
  const loadWith = (loader, path) => loader(trees.derived, path, { baseUrl: "/m" });
  expect(loadWith(site.loadAssetSync, "a.jpg")).toEqual(await loadWith(site.loadAsset, "a.jpg"));
  expect(() => loadWith(site.loadAssetSync, "b.jpg")).toThrow('"b.jpg" has no renditions');
});

test.each(["version-1", "version-2"])(
  "listAssets reads an entire %s tree, and the markup references every rendition",
  async (version) => {
    const derived = join(repoRoot, "test/fixtures/sync", version, "derived");
    expect(await site.listAlbums(derived)).toEqual(["trip"]);
    const [photo, clip] = await site.listAssets(derived, "trip");
    const markup = site.picture(photo) + site.video(clip);
    for (const asset of [photo, clip])
      for (const { file } of asset.manifest.renditions)
        expect(markup).toContain(site.renditionUrl(asset, file));
  },
);

test("invalid arguments throw an error that names the problem", async () => {
  const asset = await site.loadAsset(trees.derived, "a.jpg");
  await expect(site.loadAsset(trees.derived, "b.jpg")).rejects.toThrow('"b.jpg" has no renditions');
  expect(() => site.renditionUrl(asset, "960.webp")).toThrow("has no 960.webp");
  expect(() => site.video(asset)).toThrow("has no .mp4");
  expect(() => site.img(asset, { size: "50vw" })).toThrow('no option "size"');
  expect(() => site.img(asset, { attributes: { 'a="b" onload': "c" } })).toThrow("valid attribute name");
  expect(() => site.parseManifest(JSON.stringify({ ...asset.manifest, version: 99 }))).toThrow(
    "later version",
  );
});

test("the entry point imports only the shared errors module", () => {
  const code = ["site", "errors"]
    .map((name) => readFileSync(join(repoRoot, `dist/${name}.js`), "utf8"))
    .join("");
  expect(code.replace(/^import [^;]* from "\.\/errors\.js";/gm, "")).not.toMatch(
    /^import |\bimport\(|\brequire\(/m,
  );
});
