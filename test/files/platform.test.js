import { chmodSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { findExecutable } from "../../src/platform/system.ts";
import { createTempDirectory, repoRoot } from "../support/files.js";

/** Returns the paths of the files in src that match `pattern`. */
function findSourceFiles(pattern) {
  return readdirSync(join(repoRoot, "src"), { recursive: true })
    .filter((path) => /\.tsx?$/.test(path))
    .filter((path) => pattern.test(readFileSync(join(repoRoot, "src", path), "utf8")));
}

test.each([
  [
    "detects the operating system",
    /process\.platform|\bis(Linux|Windows)\b|import \{[^}]*\bplatform\b[^}]*\} from "node:/,
  ],
  ["names a path in /proc or /sys", /["'`:]\/(proc|sys|dev\/fd)\b/],
  ["reads a user ID", /\b[gs]ete?[ug]id\b|\buserInfo\b/],
  ["starts or signals a process group", /\bdetached:|process\.kill\((?!process\.pid)/],
])("only platform/ %s", (_, pattern) => {
  const directories = findSourceFiles(pattern).map((path) => path.split("/")[0]);
  expect([...new Set(directories)]).toEqual(["platform"]);
});

test("no decoder reads a source through its fd", () => {
  const readers = findSourceFiles(
    /\b(read|readSync|readFile|readFileSync|createReadStream|fstat|fstatSync|open|openSync)\([^)]*\bsource\.file/,
  );
  expect(readers).toEqual([]);
});

test("findExecutable searches PATH but never the working directory", () => {
  const directory = realpathSync(createTempDirectory({ converter: "#!/bin/sh", plain: "" }));
  chmodSync(join(directory, "converter"), 0o755);
  const originalCwd = process.cwd();
  process.chdir(directory);
  onTestFinished(() => {
    process.chdir(originalCwd);
    vi.unstubAllEnvs();
  });
  const findWithPath = (path) => {
    vi.stubEnv("PATH", path);
    return findExecutable(["missing", "plain", "converter"]);
  };
  expect(findWithPath(`/nowhere:${directory}`)).toBe(join(directory, "converter"));
  expect(["", ".", "/nowhere:", undefined].map(findWithPath).filter(Boolean)).toEqual([]);
});
