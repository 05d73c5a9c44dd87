import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import sharp from "sharp";
import { describe, expect, test } from "vitest";
import { inspect, sync } from "../../dist/index.js";
import { img, loadAsset } from "../../dist/site.js";
import { runCli } from "../support/built.js";
import { createTempDirectory, writeFiles } from "../support/files.js";
import {
  createQuadrantImage,
  createSolidImage,
  expectColor,
  expectQuadrants,
  RED,
} from "../support/images.js";
import {
  createPhoto,
  createPhotos,
  createSyncedTrees,
  createTrees,
  getOutcomes,
  getRenditionInodes,
  takeTreeSnapshot,
} from "./trees.js";

const listRenditionFiles = (trees, path) => trees.manifest(path).renditions.map(({ file }) => file);
const readDerivedFile = (trees, path) => readFileSync(join(trees.derived, path));
const runSyncCommand = (trees, flags = "") =>
  runCli(["sync", trees.originals, trees.derived, ...flags.split(" ").filter(Boolean)]);

/** Syncs, and asserts that a preceding dry run predicted the same results and changed nothing. */
async function syncAndCompareDryRun(trees, options) {
  const before = existsSync(trees.derived) && takeTreeSnapshot(trees.derived);
  const dryRunSummary = await trees.sync({ ...options, dryRun: true });
  expect(existsSync(trees.derived) && takeTreeSnapshot(trees.derived)).toEqual(before);
  const summary = await trees.sync(options);
  const formatResults = ({ files }) =>
    files.map(({ path, outcome, reason }) => `${path} ${outcome} ${reason}`).sort();
  expect(formatResults(dryRunSummary)).toEqual(formatResults(summary));
  return summary;
}

function createClip(...flags) {
  const path = join(createTempDirectory(), "a.mp4");
  execFileSync("ffmpeg", [..."-v error -f lavfi -i testsrc=s=740x730:d=0.3:r=10".split(" "), ...flags, path]);
  return readFileSync(path);
}

describe("a custom ladder", () => {
  test("has each width in each type, and the source width of a photo narrower than the largest", async () => {
    const createJpeg = (width) =>
      createQuadrantImage(width, width / 2)
        .jpeg()
        .toBuffer();
    const trees = createTrees({
      "large.jpg": await createJpeg(500),
      "between.jpg": await createJpeg(150),
      "small.jpg": await createJpeg(60),
    });
    expect(await runSyncCommand(trees, "--widths 200,100 --types jpeg,avif,webp --no-full")).toMatchObject({
      status: 0,
    });
    const formats = { avif: "heif", webp: "webp", jpg: "jpeg" };
    for (const [path, widths] of [
      ["large.jpg", [100, 200]],
      ["between.jpg", [100, 150]],
      ["small.jpg", [60]],
    ]) {
      const files = widths.flatMap((width) =>
        Object.keys(formats).map((extension) => `${width}.${extension}`),
      );
      expect([trees.manifest(path).version, listRenditionFiles(trees, path)]).toEqual([2, files]);
      expect(readdirSync(join(trees.derived, path)).sort()).toEqual([...files, "manifest.json"].sort());
      for (const file of files) {
        const [image, [width, extension]] = [readDerivedFile(trees, `${path}/${file}`), file.split(".")];
        expect(await sharp(image).metadata()).toMatchObject({
          format: formats[extension],
          width: +width,
          height: width / 2,
        });
        await expectQuadrants(image);
      }
    }
  });

  test("preserves animation, and flattens transparency onto white in a JPEG", async () => {
    const frames = await Promise.all(
      [createQuadrantImage(80, 60), createQuadrantImage(80, 60).flop()].map((frame) =>
        frame.png().toBuffer(),
      ),
    );
    const transparentImage = {
      width: 80,
      height: 60,
      channels: 4,
      background: { r: 0, g: 0, b: 0, alpha: 0 },
    };
    const trees = createTrees({
      "a.gif": await sharp(frames, { join: { animated: true } })
        .gif()
        .toBuffer(),
      "b.png": await sharp({ create: transparentImage }).png().toBuffer(),
    });
    await trees.sync({ widths: [], types: ["jpeg"] });
    expect(img(await loadAsset(trees.derived, "b.png"))).toContain("full.jpg");
    expect(getOutcomes(await syncAndCompareDryRun(trees, { types: ["avif", "jpeg"] }))).toEqual({
      "b.png": "built",
    });
    expect(trees.manifest("a.gif")).toMatchObject({ version: 1, renditions: [{ file: "full.webp" }] });
    expect(await sharp(readDerivedFile(trees, "a.gif/full.webp")).metadata()).toMatchObject({ pages: 2 });
    const readAveragePixel = async (file) => [
      ...(await sharp(readDerivedFile(trees, file)).resize(1, 1).raw().toBuffer()),
    ];
    expectColor(await readAveragePixel("b.png/full.jpg"), [255, 255, 255], 2);
    expect((await readAveragePixel("b.png/full.avif"))[3]).toBe(0);
  });

  test("is persisted, and a flag overrides only its own option", async () => {
    const trees = createTrees(await createPhotos("a.jpg"));
    await runSyncCommand(trees, "--widths 100,200 --types webp,jpeg --no-full --quality 40");
    const before = getRenditionInodes(trees, "a.jpg");
    trees.write({ "b.jpg": await createPhoto(2) });
    await runSyncCommand(trees);
    await runSyncCommand(trees, "--quality jpeg=90");
    const after = getRenditionInodes(trees, "a.jpg");
    expect(Object.keys(after).filter((file) => after[file] === before[file])).toEqual([
      "100.webp",
      "200.webp",
    ]);
    await trees.expectMatchesCleanBuild({
      widths: [100, 200],
      types: ["webp", "jpeg"],
      full: false,
      quality: { webp: 40, jpeg: 90 },
    });
    await runSyncCommand(trees, "--full");
    expect(listRenditionFiles(trees, "b.jpg")).toContain("full.jpg");
  });

  test("encodes only an added width, and encodes nothing for a removed width", async () => {
    const trees = await createSyncedTrees(await createPhotos("a.jpg"));
    writeFiles(trees.derived, { "a.jpg/mine.txt": "mine" });
    const before = getRenditionInodes(trees, "a.jpg");
    const added = await syncAndCompareDryRun(trees, { widths: [100, 320] });
    expect(added).toMatchObject({ built: 1, bytes: statSync(join(trees.derived, "a.jpg/100.webp")).size });
    expect(getRenditionInodes(trees, "a.jpg")).toMatchObject(before);
    expect(await syncAndCompareDryRun(trees, { widths: [100, 320, 5000] })).toMatchObject({ unchanged: 1 });
    expect(await syncAndCompareDryRun(trees, { widths: [320], full: false })).toMatchObject({
      reused: 1,
      bytes: 0,
    });
    expect(getRenditionInodes(trees, "a.jpg")).toEqual({ "320.webp": before["320.webp"] });
    expect(readdirSync(join(trees.derived, "a.jpg")).sort()).toEqual([
      "320.webp",
      "manifest.json",
      "mine.txt",
    ]);
  });

  test("accepts video presets by name, or none", async () => {
    const trees = createTrees({ "a.mp4": createClip() });
    await runSyncCommand(trees, "--video none");
    expect(trees.manifest("a.mp4")).toMatchObject({ duration: 0.3, renditions: [{ file: "poster.webp" }] });
    await syncAndCompareDryRun(trees, { video: ["web-720"] });
    const before = getRenditionInodes(trees, "a.mp4");
    await runSyncCommand(trees, "--video web-720,web-1080 --widths 100");
    expect(listRenditionFiles(trees, "a.mp4")).toEqual(["1080.mp4", "720.mp4", "poster.webp"]);
    expect(getRenditionInodes(trees, "a.mp4")).toMatchObject(before);
    expect(await syncAndCompareDryRun(trees, { video: ["web-1080"] })).toMatchObject({ reused: 1 });
    expect(listRenditionFiles(trees, "a.mp4")).toEqual(["1080.mp4", "poster.webp"]);
  });

  test("is unchanged by a sync that is refused for empty originals", async () => {
    const trees = createTrees(await createPhotos("a.jpg", "b.jpg"));
    await trees.sync({ widths: [50] });
    const unmounted = createTrees({ ".not-mounted": "" }).originals;
    await expect(sync(unmounted, trees.derived, { widths: [70] })).rejects.toMatchObject({ code: "refused" });
    expect(await trees.sync()).toMatchObject({ unchanged: 2, built: 0 });
  });

  test("is not reset when its state file is missing or corrupt", async () => {
    const trees = createTrees(await createPhotos("a.jpg"));
    await trees.sync({ full: false });
    const [stateFilePath, before] = [
      join(trees.derived, ".proofsheet-ladder"),
      takeTreeSnapshot(trees.derived),
    ];
    for (const corruptStateFile of [
      () => writeFileSync(stateFilePath, '{"ful'),
      () => rmSync(stateFilePath),
    ]) {
      corruptStateFile();
      await expect(trees.sync()).rejects.toThrow(".proofsheet-ladder");
    }
    expect(await trees.sync({ full: false })).toMatchObject({ unchanged: 1 });
    expect(await trees.sync()).toMatchObject({ unchanged: 1 });
    expect(takeTreeSnapshot(trees.derived)).toEqual(before);
  });

  test("has its renditions removed for a denied original, even if the manifest is corrupt", async () => {
    const trees = createTrees(await createPhotos("a.jpg", "b.jpg"));
    await trees.sync({ full: false, types: ["jpeg"] });
    writeFiles(trees.derived, { "a.jpg/manifest.json": "" });
    await trees.sync({ deny: ["a.jpg"] });
    expect(existsSync(join(trees.derived, "a.jpg"))).toBe(false);
  });

  test("is used by a watch, which does not revert a later change", async () => {
    const trees = createTrees(await createPhotos("a.jpg"));
    const [controller, summaries] = [new AbortController(), []];
    const options = {
      watch: true,
      settleMs: 1,
      signal: controller.signal,
      onPass: (summary) => summaries.push(summary),
    };
    const watchPromise = trees.sync({ ...options, widths: [100], full: false }).catch(() => {});
    await expect.poll(() => summaries.some(({ built }) => built)).toBe(true);
    await trees.sync({ widths: [50] });
    trees.write({ "b.jpg": await createPhoto(2) });
    await expect.poll(() => existsSync(join(trees.derived, "b.jpg"))).toBe(true);
    controller.abort();
    await watchPromise;
    expect([listRenditionFiles(trees, "a.jpg"), listRenditionFiles(trees, "b.jpg")]).toEqual([
      ["50.webp"],
      ["50.webp"],
    ]);
  });

  test.each([
    { widths: [0] },
    { widths: "400" },
    { widths: [], full: false },
    { types: ["png"] },
    { types: [] },
    { quality: 101 },
    { quality: { jpg: 80 } },
    { full: "no" },
    { video: ["web-480"] },
    { keep: ["location"] },
  ])("rejects %j", async (options) => {
    const trees = createTrees(await createPhotos("a.jpg"));
    const message = expect.stringContaining(Object.keys(options)[0]);
    await expect(trees.sync(options)).rejects.toMatchObject({ code: "bad-request", message });
    expect(existsSync(trees.derived)).toBe(false);
  });
});

test("sync encodes identical files once, and once more for a new width", async () => {
  const trees = createTrees({
    "a.jpg": await createPhoto(1),
    "x/b.jpg": await createPhoto(1),
    "c.jpg": await createPhoto(2),
  });
  for (const options of [{}, { widths: [100] }]) {
    const summary = await syncAndCompareDryRun(trees, options);
    expect(getOutcomes(summary)).toEqual({ "a.jpg": "built", "x/b.jpg": "reused", "c.jpg": "built" });
    expect(getRenditionInodes(trees, "x/b.jpg")).toEqual(getRenditionInodes(trees, "a.jpg"));
  }
});

test("sync without --verify detects a missing rendition and rebuilds only that file", async () => {
  const trees = await createSyncedTrees(await createPhotos("a.jpg"));
  // This replaces only the manifest.
  await trees.sync({ widths: [320, 5000] });
  const [before, inodes] = [takeTreeSnapshot(trees.derived), getRenditionInodes(trees, "a.jpg")];
  rmSync(join(trees.derived, "a.jpg/320.webp"));
  expect((await syncAndCompareDryRun(trees)).files).toMatchObject([
    { outcome: "built", reason: "320.webp is missing" },
  ]);
  expect([takeTreeSnapshot(trees.derived), getRenditionInodes(trees, "a.jpg")["full.webp"]]).toEqual([
    before,
    inodes["full.webp"],
  ]);
});

describe("the keep option", () => {
  const [author, copyright] = ["Zoë <Ng> & Co", "© 2024 Zoë (all rights, reserved)"];
  const allKeepFields = ["copyright", "author", "date", "caption"];
  const createTaggedImage = (caption, { image = createQuadrantImage(120, 90), owner = copyright } = {}) =>
    image
      .withExif({
        IFD0: { Make: "SECRET" },
        IFD2: { DateTimeOriginal: "2021:03:04 05:06:07" },
        IFD3: { GPSLatitudeRef: "N", GPSLatitude: "51/1 30/1 0/1", GPSMapDatum: "SECRET" },
      })
      .withXmp(
        `<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" dc:coverage="SECRET" dc:creator="Zoë &lt;Ng> &amp; Co" dc:rights="${owner}" dc:description="${caption}"/></rdf:RDF></x:xmpmeta>`,
      );
  const createTaggedJpeg = (...args) =>
    createTaggedImage(...args)
      .jpeg()
      .toBuffer();
  const readMetadata = (trees, path) => inspect(join(trees.derived, path), { location: true });
  const findFilesMatching = (trees, pattern) =>
    Object.entries(takeTreeSnapshot(trees.derived))
      .filter(([path, kind]) => kind !== "directory" && pattern.test(readDerivedFile(trees, path)))
      .map(([path]) => path);

  test("publishes only the listed fields, and strips a field that is removed from the list", async () => {
    const frames = await Promise.all(
      [createQuadrantImage(80, 60), createQuadrantImage(80, 60).flop()].map((frame) =>
        frame.png().toBuffer(),
      ),
    );
    const trees = createTrees({
      "a.jpg": await createTaggedJpeg("At the lake"),
      "moving.webp": await createTaggedImage("At the lake", {
        image: sharp(frames, { join: { animated: true } }),
      })
        .webp()
        .toBuffer(),
      "b.mp4": createClip(
        "-metadata",
        `copyright=${copyright}`,
        "-metadata",
        `artist=${author}`,
        "-metadata",
        "album=SECRET",
      ),
    });
    const ladder = { widths: [], types: ["avif", "webp", "jpeg"], video: ["web-720"] };
    await trees.sync({ ...ladder, keep: allKeepFields });
    expect(trees.manifest("a.jpg")).toMatchObject({ takenAt: "2021-03-04T05:06:07", caption: "At the lake" });
    for (const path of ["a.jpg", "moving.webp", "b.mp4"]) {
      for (const file of listRenditionFiles(trees, path)) {
        const metadata = await readMetadata(trees, `${path}/${file}`);
        expect(metadata, `${path}/${file}`).toMatchObject({ author, copyright });
        expect(
          [metadata.location, metadata.takenAt, metadata.caption, metadata.camera].filter(Boolean),
        ).toEqual([]);
      }
    }
    const { exif } = await sharp(readDerivedFile(trees, "a.jpg/full.jpg")).metadata();
    expect(exif.toString("latin1")).toMatch(/ 2024 .* \(all rights, reserved\)\0/);
    expect(findFilesMatching(trees, /SECRET/)).toEqual([]);

    expect(await syncAndCompareDryRun(trees, { keep: ["copyright", "author", "date"] })).toMatchObject({
      built: 0,
      failed: 0,
    });
    expect(findFilesMatching(trees, /lake/)).toEqual([]);
    await trees.sync({ keep: ["copyright"] });
    expect(findFilesMatching(trees, /& Co|&#38; Co|2021-03/)).toEqual([]);
    await runSyncCommand(trees, "--keep none");
    expect(findFilesMatching(trees, /all rights/)).toEqual([]);
  });

  test("also strips a removed field from directories that cannot be rebuilt", async () => {
    const files = {
      "plain.jpg": await createSolidImage(RED).jpeg().toBuffer(),
      "ok.jpg": await createTaggedJpeg("lake 1"),
    };
    const unbuildablePaths = ["corrupt.jpg", "closed/below/a.jpg", "unmounted/a.jpg"];
    for (const path of unbuildablePaths) files[path] = await createTaggedJpeg(`lake ${path}`);
    const trees = createTrees(files);
    await trees.sync({ keep: allKeepFields, widths: [] });
    const inodes = [getRenditionInodes(trees, "corrupt.jpg"), getRenditionInodes(trees, "plain.jpg")];
    trees.write({ "corrupt.jpg": "", "plain.jpg": "", "closed/proofsheet.json": "{" });
    trees.remove("unmounted/a.jpg");
    utimesSync(join(trees.originals, "unmounted"), 1, 1);

    expect(await trees.sync({ keep: ["copyright", "author"] })).toMatchObject({ failed: 4, removed: 0 });
    expect(findFilesMatching(trees, /lake|2021-03/)).toEqual([]);
    expect([getRenditionInodes(trees, "corrupt.jpg"), getRenditionInodes(trees, "plain.jpg")]).toEqual(
      inodes,
    );

    const { files: results } = await syncAndCompareDryRun(trees, { keep: ["copyright"] });
    const removed = results.filter(({ outcome }) => outcome === "removed").map(({ path }) => path);
    expect(removed.sort()).toEqual(unbuildablePaths.toSorted());
    expect(findFilesMatching(trees, /& Co|&#38; Co/)).toEqual([]);
    expect(getRenditionInodes(trees, "plain.jpg")).toEqual(inodes[1]);

    trees.write(files);
    trees.remove("closed/proofsheet.json");
    rmSync(join(trees.derived, ".proofsheet-policies"), { force: true });
    await trees.sync({ keep: allKeepFields });
    await trees.expectMatchesCleanBuild({ keep: allKeepFields, widths: [] });
  });

  test("makes a dry run report which renditions are removed if their build fails", async () => {
    const files = { "plain.jpg": await createSolidImage(RED).jpeg().toBuffer() };
    for (const name of ["cut", "deleted", "moved", "sound"])
      files[`${name}.jpg`] = await createTaggedJpeg(name);
    const trees = createTrees(files);
    await trees.sync({ keep: allKeepFields, widths: [] });
    trees.write({ "cut.jpg": files["cut.jpg"].subarray(0, 100) });
    trees.remove("deleted.jpg");
    trees.move("moved.jpg", "there.jpg");
    const filterPaths = ({ files }, predicate) =>
      files.flatMap((file) => (predicate(file) ? file.path : [])).sort();
    const isRemoved = ({ outcome }) => outcome === "removed";

    const dryRunSummary = await trees.sync({ keep: [], dryRun: true });
    expect(filterPaths(dryRunSummary, ({ note }) => /removed if the build fails/.test(note))).toEqual([
      "sound.jpg",
      "there.jpg",
    ]);
    expect(filterPaths(dryRunSummary, isRemoved)).toEqual(["cut.jpg", "deleted.jpg"]);
    expect(filterPaths(await trees.sync({ keep: [] }), isRemoved)).toEqual(["cut.jpg", "deleted.jpg"]);
  });

  test("strips nothing in a refused sync, and strips in the next one", async () => {
    const trees = createTrees({
      "a.jpg": await createTaggedJpeg("lake a"),
      "b.jpg": await createTaggedJpeg("lake b"),
    });
    await trees.sync({ keep: allKeepFields, widths: [] });
    const takeSnapshots = () => ["a.jpg", "b.jpg"].map((path) => takeTreeSnapshot(join(trees.derived, path)));
    const before = takeSnapshots();
    const [unrelated, unmounted] = [
      createTrees(await createPhotos("other.jpg")),
      createTrees({ ".not-mounted": "" }),
    ];
    for (const { originals } of [unrelated, unmounted]) {
      for (const options of [{ keep: ["copyright", "author"] }, { keep: [], dryRun: true }, { keep: [] }]) {
        await expect(sync(originals, trees.derived, options)).rejects.toMatchObject({
          code: "refused",
          summary: { removed: 0 },
        });
        expect(takeSnapshots()).toEqual(before);
      }
    }
    expect(await trees.sync({ keep: [] })).toMatchObject({ built: 2, removed: 0 });
    expect(findFilesMatching(trees, /all rights|lake/)).toEqual([]);
  });

  test("encodes nothing for a new caption, and re-encodes for a new copyright or new pixels", async () => {
    const trees = createTrees({ "a.jpg": await createTaggedJpeg("Before") });
    await trees.sync({ keep: allKeepFields, widths: [50], full: false });
    await trees.sync({ widths: [50, 100] });
    const before = getRenditionInodes(trees, "a.jpg");
    trees.write({ "a.jpg": await createTaggedJpeg("Afterwards") });
    expect((await syncAndCompareDryRun(trees)).files).toMatchObject([
      { outcome: "reused", reason: "only its metadata changed" },
    ]);
    expect([getRenditionInodes(trees, "a.jpg"), trees.manifest("a.jpg").caption]).toEqual([
      before,
      "Afterwards",
    ]);

    trees.write({ "a.jpg": await createTaggedJpeg("Afterwards", { owner: "Another" }) });
    await trees.sync();
    expect(await readMetadata(trees, "a.jpg/50.webp")).toMatchObject({ copyright: "Another" });
    trees.write({
      "a.jpg": await createTaggedJpeg("Afterwards", {
        owner: "Another",
        image: createSolidImage(RED, 120, 90),
      }),
    });
    await trees.sync();
    expectColor(
      [...(await sharp(readDerivedFile(trees, "a.jpg/50.webp")).resize(1, 1).raw().toBuffer())],
      RED,
    );
  });
});
