import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { sync } from "../../dist/index.js";
import { runCli } from "../support/built.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";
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

const JUNK = Buffer.from(Array.from({ length: 900 }, (_, index) => (index * 7) % 31));
const mapNamesToValue = (names, value) => Object.fromEntries(names.map((name) => [name, value]));

describe("an original that is overwritten", () => {
  test.each([
    ["empty", ""],
    ["junk", JUNK],
    ["zeros", Buffer.alloc(900)],
  ])("with %s content fails and keeps its renditions, regardless of its name", async (_, content) => {
    const names = ["a.ORF", "b.MTS", "c.psd", "d.ts", "no-extension"];
    const trees = await createSyncedTrees(await createPhotos(...names));
    const before = takeTreeSnapshot(trees.derived);
    trees.write(mapNamesToValue(names, content));
    expect(getOutcomes(await trees.sync({ force: true }))).toEqual(mapNamesToValue(names, "failed"));
    expect(takeTreeSnapshot(trees.derived)).toEqual(before);
  });

  test("fails by its extension if it has no renditions, while source code is skipped", async () => {
    const emptyMediaNames = [
      "a.ORF",
      "a.rw2",
      "a.PEF",
      "a.crw",
      "a.psb",
      "0.MTS",
      "a.mpg",
      "a.mxf",
      "a.flv",
      "a.ico",
    ];
    const sourceCodeFiles = {
      "a.ts": "export {};\n",
      "a.mts": "export {};\n",
      "empty.ts": "",
      "go.mod": "module a\n",
    };
    const trees = createTrees({
      ...mapNamesToValue(emptyMediaNames, ""),
      "junk.ts": JUNK,
      ...sourceCodeFiles,
    });
    expect(getOutcomes(await trees.sync())).toEqual({
      ...mapNamesToValue([...emptyMediaNames, "junk.ts"], "failed"),
      ...mapNamesToValue(Object.keys(sourceCodeFiles), "skipped"),
    });
  });

  test("with a non-media file is a removal that the deletion guards check", async () => {
    const trees = await createSyncedTrees(await createPhotos(...createNumberedNames(7), "a.jpg"));
    trees.write(mapNamesToValue(createNumberedNames(7), "%PDF-1.4\n%\0\0\0".padEnd(600, "\x01")));
    await expect(trees.sync()).rejects.toThrow(/7 of 8 originals.*no longer a photo/);
    expect(listNames(trees.derived)).toHaveLength(8);
    expect(await trees.sync({ force: true })).toMatchObject({ removed: 7 });
  });
});

describe("a refused removal", () => {
  const createAlbums = () => createPhotos(...createNumberedNames(7, "gone/"), "denied.jpg", "a.jpg");

  test("blocks no build or policy removal, and stays refused as the tree grows", async () => {
    const trees = await createSyncedTrees(await createAlbums());
    trees.remove("gone");
    trees.write({
      ...mapNamesToValue(createNumberedNames(20, "new/"), await createPhoto(30)),
      "proofsheet.json": '{"deny": ["denied.jpg"]}',
    });
    const { status, stdout, stderr } = await runCli(["sync", trees.originals, trees.derived]);
    expect([status, stdout, stderr]).toEqual([
      1,
      expect.stringMatching(/^1 built, 19 reused.* 1 removed/m),
      expect.stringContaining("7 of 9"),
    ]);
    expect(stderr).not.toContain("Nothing was changed");
    const secondResult = await runCli(["sync", trees.originals, trees.derived, "--json"]);
    expect([secondResult.status, JSON.parse(secondResult.stdout)]).toMatchObject([
      1,
      { error: { code: "refused" }, unchanged: 21, removed: 0 },
    ]);
    expect(listNames(trees.derived)).toEqual(["a.jpg", "gone", "new"]);
  });

  test("does not stop a watch", async () => {
    const trees = await createSyncedTrees(await createAlbums());
    trees.remove("gone");
    const [controller, notices] = [new AbortController(), []];
    const syncPromise = trees
      .sync({ watch: true, settleMs: 100, signal: controller.signal, onNotice: (text) => notices.push(text) })
      .catch(() => {});
    onTestFinished(() => {
      controller.abort();
      return syncPromise;
    });
    await expect.poll(() => notices).toEqual([expect.stringContaining("7 of 9")]);
    trees.write({ "new.jpg": await createPhoto(30), "proofsheet.json": '{"deny": ["denied.jpg"]}' });
    await expect.poll(() => listNames(trees.derived)).toEqual(["a.jpg", "gone", "new.jpg"]);
    expect(listNames(join(trees.derived, "gone"))).toHaveLength(7);
  });

  test("covers exactly the renditions that --force removes", async () => {
    const trees = await createSyncedTrees(
      await createPhotos(
        ...createNumberedNames(7, "gone/"),
        ...createNumberedNames(3, "nas/"),
        ...createNumberedNames(3, "usb/"),
        "a.jpg",
      ),
    );
    const simulateUnmount = (name) => {
      trees.remove(name);
      mkdirSync(join(trees.originals, name));
    };
    trees.remove("gone");
    simulateUnmount("nas");
    await expect(trees.sync()).rejects.toThrow("10 of 14");
    simulateUnmount("usb");
    expect(await trees.sync({ force: true })).toMatchObject({ removed: 10, failed: 1 });
    expect(listNames(trees.derived)).toEqual(["a.jpg", "usb"]);
    expect(await trees.sync({ force: true })).toMatchObject({ removed: 3, failed: 0 });
    expect(existsSync(join(trees.derived, ".proofsheet-refused"))).toBe(false);
  });

  test("is not overwritten by a new build", async () => {
    const trees = await createSyncedTrees(await createAlbums());
    const before = takeTreeSnapshot(trees.derived);
    trees.remove("gone");
    trees.write({ gone: await createPhoto(30) });
    await expect(trees.sync()).rejects.toMatchObject({ summary: { failed: 1 } });
    expect(takeTreeSnapshot(trees.derived)).toEqual(before);
    expect(await trees.sync({ force: true })).toMatchObject({ removed: 7, built: 1 });
  });
});

describe("sync of a derived tree", () => {
  test("does not modify a nested derived tree, even with force", async () => {
    const trees = await createSyncedTrees(await createPhotos("a.jpg", "b.jpg"));
    const [clips, inner] = [
      createTempDirectory({ "c.mp4": readFileSync(getSamplePath("clip.mp4")) }),
      join(trees.derived, "clips"),
    ];
    await sync(clips, inner);
    const before = takeTreeSnapshot(inner);
    expect(await trees.sync({ force: true })).toMatchObject({ removed: 0, failed: 0 });
    trees.write({ "clips/d.jpg": await createPhoto(5) });
    expect((await trees.sync()).files).toMatchObject([
      { outcome: "failed", reason: expect.stringContaining("another tree") },
    ]);
    expect(takeTreeSnapshot(inner)).toEqual(before);
  });

  test("rejects a directory that belongs to an enclosing derived tree", async () => {
    const trees = await createSyncedTrees(await createPhotos("clips/a.jpg"));
    const other = createTempDirectory({ "b.jpg": await createPhoto(5) });
    await expect(sync(other, join(trees.derived, "clips"))).rejects.toThrow(/renditions of the tree at/);
    expect(listNames(join(trees.derived, "clips"))).toEqual(["a.jpg"]);
  });

  test.each(["disk", "disk/site"])(
    "at %s is refused on an empty mount point, but rebuilds after a deletion",
    async (path) => {
      const { top, originals } = createTrees(await createPhotos("a.jpg"));
      const [disk, cacheDir] = [join(top, "disk"), createTempDirectory()];
      const runSync = (options) => sync(originals, join(top, path), { cacheDir, ...options });
      await runSync();
      rmSync(join(top, path), { recursive: true });
      expect(await runSync()).toMatchObject({ built: 1 });
      renameSync(disk, join(top, "unplugged"));
      mkdirSync(disk);
      utimesSync(disk, 1e9, 1e9);
      await expect(runSync()).rejects.toThrow(/Is its disk mounted/);
      expect(takeTreeSnapshot(disk)).toEqual({});
      expect(await runSync({ force: true })).toMatchObject({ built: 1 });
    },
  );
});
