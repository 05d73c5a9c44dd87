import { linkSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createPhotos, createSyncedTrees } from "./trees.js";

test("sync detects a move at the end of a plan that exceeds the in-memory limit", async () => {
  const trees = await createSyncedTrees({
    ...(await createPhotos("a.jpg", "b.jpg")),
    "note.txt": "a sidecar",
  });
  const sidecarCount = 21_000;
  mkdirSync(join(trees.originals, "m"));
  for (let index = 0; index < sidecarCount; index++) {
    linkSync(join(trees.originals, "note.txt"), join(trees.originals, `m/é${index}.txt`));
  }
  trees.move("a.jpg", "z.jpg");
  trees.move("b.jpg", "c.jpg");
  const paths = new Set();
  const summary = await trees.sync({ onFile: ({ path }) => paths.add(path) });
  expect(summary).toMatchObject({ reused: 2, built: 0, removed: 0, skipped: sidecarCount + 1 });
  expect([paths.size, summary.files.length]).toEqual([sidecarCount + 3, 10_000]);
});
