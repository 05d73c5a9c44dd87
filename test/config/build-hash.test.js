import { readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { BUILD_HASH_FILE, computeBuildHash, rebuildIfStale } from "../../scripts/build-hash.mjs";
import { createTempDirectory, repoRoot, writeFiles } from "../support/files.js";

vi.spyOn(console, "error").mockImplementation(() => {});

const MOCK_BUILD = `
  import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
  import { BUILD_HASH_FILE, computeBuildHash } from "${new URL("../../scripts/build-hash.mjs", import.meta.url)}";
  appendFileSync("builds.log", "x");
  mkdirSync("dist", { recursive: true });
  writeFileSync(BUILD_HASH_FILE, computeBuildHash(".", process.argv.slice(2)));`;

function createBuiltProject() {
  const root = createTempDirectory({
    "src/common/a.ts": "1",
    "scripts/build.mjs": MOCK_BUILD,
    "package.json": "{}",
    "package-lock.json": "{}",
    "tsconfig.json": "{}",
  });
  rebuildIfStale(root);
  return root;
}

const countBuilds = (root) => readFileSync(join(root, "builds.log")).length;

test.each([
  ["an edited source file", (root) => writeFiles(root, { "src/common/a.ts": "2" })],
  ["a new source file", (root) => writeFiles(root, { "src/b.ts": "" })],
  [
    "a renamed source file",
    (root) => renameSync(join(root, "src/common/a.ts"), join(root, "src/common/b.ts")),
  ],
  ["an edited lockfile", (root) => writeFiles(root, { "package-lock.json": "[]" })],
  ["a missing dist/", (root) => rmSync(join(root, "dist"), { recursive: true })],
  [
    "a build with other flags",
    (root) => writeFiles(root, { [BUILD_HASH_FILE]: computeBuildHash(root, ["--coverage"]) }),
  ],
])("rebuildIfStale rebuilds after %s", (_, changeProject) => {
  const root = createBuiltProject();
  changeProject(root);
  rebuildIfStale(root);
  expect(countBuilds(root)).toBe(2);
});

test("rebuildIfStale ignores modification times and test files", () => {
  const root = createBuiltProject();
  writeFiles(root, { "src/common/a.ts": "1", "test/a.test.js": "" });
  rebuildIfStale(root);
  expect(countBuilds(root)).toBe(1);
});

test("rebuildIfStale throws if the build fails", () => {
  const root = createBuiltProject();
  writeFiles(root, { "scripts/build.mjs": "process.exit(1)" });
  expect(() => rebuildIfStale(root)).toThrow("scripts/build.mjs");
});

test("the global setup leaves dist/ with the hash of the current inputs", () => {
  const currentHashes = [[], ["--coverage"]].map((flags) => computeBuildHash(repoRoot, flags));
  expect(currentHashes).toContain(readFileSync(join(repoRoot, BUILD_HASH_FILE), "utf8"));
});
