import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll } from "vitest";

export const repoRoot = fileURLToPath(new URL("../..", import.meta.url));
export const getSamplePath = (name) => join(repoRoot, "samples", name);
export const getCasePath = (name) => join(repoRoot, "test/cases", name);

const tempDirectories = [];
afterAll(() => {
  for (const directory of tempDirectories) rmSync(directory, { recursive: true, force: true, maxRetries: 5 });
});

/**
 * Creates a temporary directory with `files`, given as `{ "relative/path": content }`. It is removed after the test
 * file.
 */
export function createTempDirectory(files = {}) {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), "ps-test-")));
  tempDirectories.push(directory);
  writeFiles(directory, files);
  return directory;
}

export function writeFiles(directory, files) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, path)), { recursive: true });
    writeFileSync(join(directory, path), content);
  }
}
