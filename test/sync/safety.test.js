import { spawnSync } from "node:child_process";
import {
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { sync } from "../../dist/index.js";
import { createTempDirectory, repoRoot, writeFiles } from "../support/files.js";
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

describe("pruning", () => {
  test("removes the renditions of deleted, denied and replaced originals, and the resulting empty directories", async () => {
    const trees = await createSyncedTrees(
      await createPhotos("keep.jpg", "x/y/gone.jpg", "private/p.jpg", "was-a-photo"),
    );
    trees.remove("x/y/gone.jpg");
    trees.write({ "proofsheet.json": '{"deny": ["private"]}', "was-a-photo": "now a note" });
    const removed = (await trees.sync()).files.filter(({ outcome }) => outcome === "removed");
    expect(Object.fromEntries(removed.map(({ path, reason }) => [path, reason]))).toEqual({
      "x/y/gone.jpg": "the original is gone",
      "private/p.jpg": "denied by the policy",
      "was-a-photo": "the original is no longer a photo or video",
    });
    expect(listNames(trees.derived)).toEqual(["keep.jpg"]);
  });

  test("reports renditions with a corrupt manifest, and removes them only with force or a deny rule", async () => {
    const trees = await createSyncedTrees(
      await createPhotos("changed.jpg", "gone.jpg", "denied.jpg", "keep.jpg"),
    );
    writeFiles(trees.derived, { "changed.jpg/manifest.json": "", "gone.jpg/manifest.json": "{" });
    trees.write({ "changed.jpg": await createPhoto(9) });
    trees.remove("gone.jpg");
    const [before, options] = [takeTreeSnapshot(trees.derived), { deny: ["denied.jpg"] }];
    const { reasons } = await trees.sync();
    expect(reasons).toContainEqual({
      outcome: "failed",
      reason: expect.stringContaining("--force"),
      count: 2,
    });
    expect(takeTreeSnapshot(trees.derived)).toEqual(before);
    writeFiles(trees.derived, { "denied.jpg/manifest.json": "{" });
    expect(getOutcomes(await trees.sync(options))["denied.jpg"]).toBe("removed");
    expect(await trees.sync({ ...options, force: true })).toMatchObject({ built: 1, removed: 1, failed: 0 });
    await trees.expectMatchesCleanBuild(options);
  });

  test("lists removals in a dry run without performing them", async () => {
    const trees = await createSyncedTrees(await createPhotos("a.jpg", "b.jpg"));
    const before = takeTreeSnapshot(trees.derived);
    trees.remove("b.jpg");
    expect(getOutcomes(await trees.sync({ dryRun: true }))).toEqual({ "b.jpg": "removed" });
    expect(takeTreeSnapshot(trees.derived)).toEqual(before);
  });
});

describe("a foreign file in the derived tree", () => {
  test("is preserved by a rebuild, a move and a prune", async () => {
    const trees = await createSyncedTrees(await createPhotos("changed.jpg", "gone.jpg", "moved.jpg"));
    const foreignFiles = {
      "index.html": "page",
      "changed.jpg/caption.txt": "caption",
      "changed.jpg/100.webp": "a rung of my own",
      "gone.jpg/notes/story.md": "story",
      "moved.jpg/caption.txt": "caption",
      "changed.jpg.partial/320.webp": "mine",
      "app/manifest.json": '{"version": 1, "name": "app"}',
      "app/320.webp": "icon",
    };
    writeFiles(trees.derived, foreignFiles);
    mkdirSync(join(trees.derived, "empty"));
    cpSync(join(trees.derived, "gone.jpg"), join(trees.derived, "#snapshot/gone.jpg"), { recursive: true });
    trees.write({ "changed.jpg": await createPhoto(9) });
    trees.remove("gone.jpg");
    trees.move("moved.jpg", "there.jpg");

    expect(await trees.sync({ force: true })).toMatchObject({ built: 1, reused: 1, removed: 1, failed: 0 });
    for (const [path, text] of Object.entries(foreignFiles)) {
      expect(readFileSync(join(trees.derived, path), "utf8")).toBe(text);
    }
    expect(readdirSync(join(trees.derived, "gone.jpg"))).toEqual(["notes"]);
    expect(readdirSync(join(trees.derived, "moved.jpg"))).toEqual(["caption.txt"]);
    expect(existsSync(join(trees.derived, "empty"))).toBe(true);
    expect(existsSync(join(trees.derived, "#snapshot/gone.jpg/full.webp"))).toBe(true);
  });

  test("is never overwritten, and the original fails instead", async () => {
    const names = ["file.jpg", "manifest.jpg", "junk.jpg", "rung.jpg", "link.jpg", "linked/a.jpg"];
    const trees = createTrees(await createPhotos(...names));
    const outsideDirectory = createTempDirectory();
    writeFiles(trees.derived, {
      "file.jpg": "a file",
      "manifest.jpg/manifest.json": '{"name": "app"}',
      "junk.jpg/manifest.json": "not JSON",
      "rung.jpg/full.webp": "made by another tool",
    });
    for (const name of ["link.jpg", "linked"]) symlinkSync(outsideDirectory, join(trees.derived, name));
    const before = takeTreeSnapshot(trees.derived);

    const { files } = await trees.sync({ force: true, verify: true });
    expect(files).toHaveLength(names.length);
    for (const file of files)
      expect(file).toMatchObject({ code: "refused", reason: expect.stringContaining("conflicts with") });
    expect(takeTreeSnapshot(trees.derived)).toEqual(before);
    expect(readdirSync(outsideDirectory)).toEqual([]);
  });

  test("blocks a new rendition with the same name", async () => {
    const trees = await createSyncedTrees({ "a.jpg": await createPhoto(1, 400) });
    writeFiles(trees.derived, { "a.jpg/640.webp": "mine" });
    const before = takeTreeSnapshot(trees.derived);
    trees.write({ "a.jpg": await createPhoto(1, 700) });
    expect((await trees.sync()).files[0].reason).toContain('"a.jpg/640.webp" conflicts with');
    expect(takeTreeSnapshot(trees.derived)).toEqual(before);
  });

  test("is not modified through a symlink or a file name in a manifest", async () => {
    const other = await createSyncedTrees(await createPhotos("theirs.jpg"));
    const trees = await createSyncedTrees(await createPhotos("a.jpg", "b.jpg"));
    symlinkSync(other.derived, join(trees.derived, "link"));
    const manifest = trees.manifest("b.jpg");
    manifest.renditions[0].file = "../../originals/a.jpg";
    writeFileSync(join(trees.derived, "b.jpg/manifest.json"), JSON.stringify(manifest));
    trees.remove("b.jpg");
    const before = [takeTreeSnapshot(other.top), takeTreeSnapshot(trees.originals)];
    await trees.sync({ force: true });
    expect([takeTreeSnapshot(other.top), takeTreeSnapshot(trees.originals)]).toEqual(before);
  });

  test("is preserved if its manifest has a later version", async () => {
    const trees = await createSyncedTrees(await createPhotos("a.jpg", "gone.jpg"));
    for (const name of ["a.jpg", "gone.jpg"]) {
      writeFileSync(
        join(trees.derived, name, "manifest.json"),
        JSON.stringify({ ...trees.manifest(name), version: 99 }),
      );
    }
    const before = takeTreeSnapshot(trees.derived);
    trees.remove("gone.jpg");
    const { files } = await trees.sync({ force: true });
    expect(files).toMatchObject([{ path: "a.jpg", reason: expect.stringContaining("later version") }]);
    expect(takeTreeSnapshot(trees.derived)).toEqual(before);
  });
});

describe("sync guards", () => {
  async function expectRefusal(trees, [from, to], messagePattern, options) {
    const before = takeTreeSnapshot(trees.top);
    await expect(sync(from, to, options)).rejects.toMatchObject({
      code: "refused",
      message: expect.stringMatching(messagePattern),
    });
    expect(takeTreeSnapshot(trees.top)).toEqual(before);
  }

  test("reject invalid directory pairs, even with force", async () => {
    const trees = await createSyncedTrees(await createPhotos("x/a.jpg"));
    const { top, originals, derived } = trees;
    symlinkSync(originals, join(top, "alias"));
    const pairs = [
      [[derived, originals], /swapped/],
      [[derived, join(top, "new")], /swapped/],
      [[originals, originals], /same directory/],
      [[originals, join(top, "alias/new/derived")], /inside the originals/],
      [[originals, top], /inside the derived directory/],
      [[join(top, "unmounted"), derived], /cannot be read.*no such/],
      [[join(originals, "x/a.jpg"), derived], /not a directory/],
      [[originals, join(derived, "x/a.jpg/full.webp")], /is a file/],
    ];
    for (const [pair, messagePattern] of pairs)
      await expectRefusal(trees, pair, messagePattern, { force: true });
  });

  test.each([{}, { ".DS_Store": "" }, { ".not-mounted": "" }])(
    "reject originals that contain only %j",
    async (files) => {
      const trees = await createSyncedTrees(await createPhotos("a.jpg"));
      await expectRefusal(trees, [createTempDirectory(files), trees.derived], /is empty.*mounted/);
      expect(await sync(createTempDirectory(files), trees.derived, { force: true })).toMatchObject({
        removed: 1,
      });
    },
  );

  test("write nothing into originals that are passed as derived with an empty first argument", async () => {
    const trees = createTrees(await createPhotos("a.jpg"));
    await sync(createTempDirectory(), trees.originals, { force: true });
    const emptyTree = createTempDirectory({ ".proofsheet-tree": "" });
    await expectRefusal(trees, [emptyTree, trees.originals], /swapped/);
    expect(readdirSync(trees.originals)).toEqual(["a.jpg"]);
  });

  test("keep every rendition and publish nothing for an unrelated originals directory, on every run", async () => {
    const trees = await createSyncedTrees(await createPhotos("a.jpg", "b.jpg"));
    const unrelatedDirectory = createTempDirectory({
      "other.jpg": await createPhoto(7),
      "proofsheet.json": '{"deny": ["private"]}',
    });
    for (const options of [{ dryRun: true }, {}, {}])
      await expectRefusal(
        trees,
        [unrelatedDirectory, trees.derived],
        /2 of 2 originals.*--force.*nothing in it/,
        options,
      );
    expect(existsSync(join(trees.derived, ".proofsheet-policies"))).toBe(false);
    expect(await sync(unrelatedDirectory, trees.derived, { force: true })).toMatchObject({
      removed: 2,
      built: 1,
    });
  });

  test("allow only policy removals for an unrelated originals directory", async () => {
    const trees = await createSyncedTrees(await createPhotos("a.jpg", "denied.jpg"));
    const unrelatedDirectory = createTempDirectory({ "other.jpg": await createPhoto(7) });
    await expect(sync(unrelatedDirectory, trees.derived, { deny: ["denied.jpg"] })).rejects.toThrow(
      /nothing in it/,
    );
    expect(listNames(trees.derived)).toEqual(["a.jpg"]);
  });

  test.each([
    ["edited", async ({ write }) => write({ "a.jpg": await createPhoto(8) })],
    ["moved", ({ move }) => move("a.jpg", "x/a.jpg")],
    ["denied", ({ write }) => write({ "proofsheet.json": '{"deny": ["a.jpg"]}' })],
    ["hidden", ({ move }) => move("a.jpg", ".drafts/a.jpg")],
  ])("identify the originals directory by one original that was %s", async (_, change) => {
    const trees = await createSyncedTrees(await createPhotos("a.jpg", "b.jpg"));
    trees.remove("b.jpg");
    trees.write({ "new.jpg": await createPhoto(7) });
    await change(trees);
    expect(getOutcomes(await trees.sync())).toMatchObject({ "b.jpg": "removed", "new.jpg": "built" });
  });

  test("allow a small removal, but not a mass removal", async () => {
    const trees = await createSyncedTrees(
      await createPhotos(...createNumberedNames(3, "few/"), ...createNumberedNames(7, "many/"), "a.jpg"),
    );
    trees.remove("few");
    expect(await trees.sync()).toMatchObject({ removed: 3, failed: 0 });
    trees.remove("many");
    await expectRefusal(trees, [trees.originals, trees.derived], /7 of 8 originals/);
  });

  test("keep the renditions of an empty mount point and sync the other files", async () => {
    const trees = await createSyncedTrees(
      await createPhotos(...createNumberedNames(3, "nas/2024/"), "usb/one.jpg", "a.jpg"),
    );
    for (const mount of ["nas", "usb"]) {
      renameSync(join(trees.originals, mount), join(trees.top, mount));
      mkdirSync(join(trees.originals, mount));
    }
    utimesSync(join(trees.originals, "usb"), 1e9, 1e9);
    trees.write({ "new.jpg": await createPhoto(9) });
    expect(getOutcomes(await trees.sync())).toEqual({ nas: "failed", usb: "failed", "new.jpg": "built" });
    expect(readdirSync(join(trees.derived, "nas/2024"))).toHaveLength(3);
    expect(await trees.sync({ force: true })).toMatchObject({ removed: 4 });
  });

  test("reject the sync while the policy is unreadable", async () => {
    const trees = await createSyncedTrees(await createPhotos("a.jpg"));
    trees.write({ "proofsheet.json": "{" });
    await expect(trees.sync()).rejects.toThrow(/proofsheet.json cannot be used/);
  });

  test("never prune the renditions of unreadable directories, even with force", async () => {
    const trees = await createSyncedTrees(
      await createPhotos("a.jpg", "shut/b.jpg", "unlisted/c.jpg", "unentered/d.jpg"),
    );
    const before = takeTreeSnapshot(trees.derived);
    const modes = { shut: 0o000, unlisted: 0o100, unentered: 0o400 };
    for (const [name, mode] of Object.entries(modes)) chmodSync(join(trees.originals, name), mode);
    const { status, stdout } = runWithoutPrivilege([
      "sync",
      trees.originals,
      trees.derived,
      "--force",
      "--json",
    ]);
    for (const name of Object.keys(modes)) chmodSync(join(trees.originals, name), 0o755);
    expect([status, JSON.parse(stdout)]).toMatchObject([1, { failed: 3, unchanged: 1, removed: 0 }]);
    expect(takeTreeSnapshot(trees.derived)).toEqual(before);

    chmodSync(trees.originals, 0o000);
    const refused = runWithoutPrivilege(["sync", trees.originals, trees.derived, "--force"]);
    chmodSync(trees.originals, 0o755);
    expect(refused).toMatchObject({ status: 1, stderr: expect.stringContaining("no permission") });
  });
});

/** Runs the CLI. As root, it first drops the capabilities that bypass file permissions. */
function runWithoutPrivilege(args) {
  const dropPrivilegesCommand =
    process.getuid() === 0 ? ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] : [];
  const [program, ...programArgs] = [
    ...dropPrivilegesCommand,
    process.execPath,
    join(repoRoot, "dist/cli.js"),
    ...args,
  ];
  return spawnSync(program, programArgs, { encoding: "utf8" });
}
