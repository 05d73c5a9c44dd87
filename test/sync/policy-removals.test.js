import {
  cpSync,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  utimesSync,
} from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import {
  createNumberedNames,
  createPhoto,
  createPhotos,
  createSyncedTrees,
  createTrees,
  getOutcomes,
  listNames,
  takeTreeSnapshot,
} from "./trees.js";

const createPolicyJson = (...deny) => JSON.stringify({ deny });

describe("hidden, trashed and backup images", () => {
  const dotPaths = [".drafts/a.jpg", "x/.b.jpg"];
  const excludedPaths = [
    ...[".dtrash/files/a.jpg", "x/.picasaoriginals/a.jpg", "#recycle/a.jpg", "RECYCLER/a.jpg"],
    ...["My.photoslibrary/originals/a.jpg", "Cat Previews.lrdata/a.jpg", "Old.aplibrary/Masters/a.jpg"],
    ...["a.jpg_original", "a.jpg~", "a.jpg.bak", "a.JPG.orig"],
  ];

  test("are skipped, and `hidden` includes only the dot names", async () => {
    const expectedPaths = ["a.jpg", "scans_original/a.jpg"];
    const trees = createTrees(await createPhotos(...expectedPaths, ...dotPaths, ...excludedPaths));
    symlinkSync("My.photoslibrary/originals", join(trees.originals, "link"));
    const syncAndListPaths = async (options) =>
      (await trees.sync(options)).files
        .flatMap(({ outcome, path }) => (outcome === "skipped" ? [] : path))
        .sort();
    expect(await syncAndListPaths()).toEqual(expectedPaths);
    expect(await syncAndListPaths({ hidden: true })).toEqual(dotPaths);
  });

  test("are unpublished regardless of count, while snapshots of the derived directory are preserved", async () => {
    const trees = await createSyncedTrees(await createPhotos("a.jpg"));
    const published = [...dotPaths, ...excludedPaths];
    const snapshotPaths = [
      "#snapshot/1/a.jpg",
      ".zfs/snapshot/1/a.jpg",
      ".git/wt/a.jpg",
      "#recycle/other.jpg",
    ];
    for (const path of [...published, ...snapshotPaths, ".dtrash/emptied.jpg"])
      cpSync(join(trees.derived, "a.jpg"), join(trees.derived, path), { recursive: true });
    trees.write(await createPhotos(...published, ...snapshotPaths.slice(0, 3)));
    expect(await trees.sync()).toMatchObject({ removed: published.length + 1, failed: 0 });
    const remainingPaths = Object.keys(takeTreeSnapshot(trees.derived)).filter((path) =>
      path.endsWith("/full.webp"),
    );
    expect(remainingPaths.sort()).toEqual(
      ["a.jpg", ...snapshotPaths].map((path) => `${path}/full.webp`).sort(),
    );
  });
});

describe("sync does not treat a policy removal as a mass removal:", () => {
  const changes = {
    "a deny glob": ({ write }) => write({ "proofsheet.json": createPolicyJson("album", "private") }),
    "a deny glob in a subdirectory's policy file": ({ write }) =>
      write({ "album/proofsheet.json": createPolicyJson("*") }),
    "a deny glob for a directory that is also deleted": ({ write, remove }) => {
      write({ "proofsheet.json": createPolicyJson("album") });
      remove("album");
    },
    "a directory moved into a denied directory": ({ move }) => move("album", "private/2024/album"),
    "a directory renamed to a hidden name": ({ move }) => move("album", ".album"),
    "photos moved to a denied directory, leaving theirs empty": ({ move }) => {
      for (const name of createNumberedNames(7)) move(`album/${name}`, `private/${name}`);
    },
  };
  test.each(Object.keys(changes))("%s", async (name) => {
    const files = await createPhotos("a.jpg", ...createNumberedNames(7, "album/"));
    const trees = await createSyncedTrees({ ...files, "proofsheet.json": createPolicyJson("private") });
    changes[name](trees);
    expect(await trees.sync()).toMatchObject({ removed: 7, failed: 0 });
    expect(listNames(trees.derived)).toEqual(["a.jpg"]);
  });
});

test("sync does not treat missing originals as a policy removal because a snapshot or denied backup has a copy", async () => {
  const files = await createPhotos(
    "a.jpg",
    ...createNumberedNames(3, "nas/"),
    ...createNumberedNames(7, "album/"),
  );
  const trees = await createSyncedTrees({ ...files, "proofsheet.json": createPolicyJson("backup") });
  cpSync(join(trees.originals, "nas"), join(trees.originals, "backup"), {
    recursive: true,
    preserveTimestamps: true,
  });
  renameSync(join(trees.originals, "nas"), join(trees.top, "nas"));
  mkdirSync(join(trees.originals, "nas"));
  utimesSync(join(trees.originals, "nas"), 1e9, 1e9);
  trees.move("album", "#snapshot/album");
  await expect(trees.sync()).rejects.toMatchObject({ code: "refused", summary: { removed: 0 } });
});

test("sync fails a photo overwritten with an unsupported variant, and removes its old renditions", async () => {
  const twelveBitJpeg = await createPhoto(2);
  twelveBitJpeg[twelveBitJpeg.indexOf(Buffer.from("ffc00011", "hex")) + 4] = 12;
  const trees = await createSyncedTrees(await createPhotos("a.jpg", "b.jpg"));
  trees.write({ "a.jpg": twelveBitJpeg, "new.jpg": twelveBitJpeg });
  const summary = await trees.sync();
  expect(summary).toMatchObject({ failed: 2, removed: 1, skipped: 0 });
  expect(summary.files.at(-1)).toMatchObject({ path: "a.jpg", code: "unsupported" });
  expect(listNames(trees.derived)).toEqual(["b.jpg"]);
});

describe("sync publishes no previously denied file after the loss of", () => {
  test.each(["proofsheet.json", "trip/proofsheet.json"])("%s", async (file) => {
    const files = await createPhotos("trip/a.jpg", "trip/secret.jpg");
    const trees = await createSyncedTrees({ ...files, [file]: createPolicyJson("secret*") });
    const stateFilePath = join(trees.derived, ".proofsheet-policies");
    expect(readFileSync(stateFilePath, "utf8")).not.toMatch(/secret|trip/);
    trees.remove(file);
    symlinkSync("trip/secret.jpg", join(trees.originals, "link.jpg"));
    for (const force of [false, true]) {
      const failure = { outcome: "failed", reason: expect.stringContaining(`had ${file}`) };
      expect((await trees.sync({ force })).files).toMatchObject([failure, failure]);
    }
    expect(existsSync(join(trees.derived, "trip/secret.jpg"))).toBe(false);
    rmSync(stateFilePath);
    expect(await trees.sync()).toMatchObject({ built: 1, reused: 1, failed: 0 });
  });

  test("the deny setting", async () => {
    const trees = createTrees(await createPhotos("a.jpg", "secret.jpg"));
    await trees.sync({ deny: ["secret*"] });
    expect(getOutcomes(await trees.sync())).toEqual({ "secret.jpg": "failed" });
    expect(await trees.sync({ deny: ["secret*"] })).toMatchObject({ failed: 0, unchanged: 1 });
    expect(listNames(trees.derived)).toEqual(["a.jpg"]);
  });
});

test("sync reports a glob that can never match, and keeps the renditions of its directory", async () => {
  const trees = await createSyncedTrees(await createPhotos("x/a.jpg"));
  trees.write({
    "x/proofsheet.json": createPolicyJson("private "),
    "x/b.jpg": await createPhoto(2),
    "c.jpg": await createPhoto(3),
  });
  const summary = await trees.sync({ force: true });
  expect(getOutcomes(summary)).toEqual({ x: "failed", "c.jpg": "built" });
  expect(summary.files[0].reason).toContain('"private "');
  expect(listNames(join(trees.derived, "x"))).toEqual(["a.jpg"]);
  await expect(trees.sync({ deny: ["~/y"] })).rejects.toMatchObject({
    code: "bad-request",
    message: expect.stringContaining("~/y"),
  });
  trees.write({ "proofsheet.json": createPolicyJson("~/x") });
  await expect(trees.sync()).rejects.toThrow('"~/x"');
});
