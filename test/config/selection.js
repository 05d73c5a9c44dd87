// Selects test files by their content, so that there is no list to maintain.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { posix } from "node:path";

const ROOT_URL = new URL("../../", import.meta.url);
const INTEGRATION_PATTERN = /\bdist\/|"node:child_process"|"playwright-core"/;
const UID_PATTERN = /\bgete?uid\b/;
const USER_DEPENDENT_PATTERN =
  /chmod|chown|umask|permission|EACCES|EPERM|setpriv|unshare|sandbox|landlock|bwrap|bubblewrap|tmpfs|\/dev\/shm|prlimit|ulimit/i;

const readSource = (path) => readFileSync(new URL(path, ROOT_URL), "utf8");

/** Lists the test files that, with their helpers, use neither dist/ nor another process. */
export function listUnitTests() {
  return listTests().filter((path) => !matchesWithHelpers(path, INTEGRATION_PATTERN));
}

/**
 * Lists the test files that read the user ID, also through a helper, or that mention permissions, a sandbox, tmpfs or
 * resource limits.
 */
export function listUserDependentTests() {
  return listTests().filter(
    (path) => USER_DEPENDENT_PATTERN.test(readSource(path)) || matchesWithHelpers(path, UID_PATTERN),
  );
}

function listTests() {
  // The other tests inspect processes through /proc, or replace converters with shell scripts.
  const directory = process.platform === "linux" ? "test" : "test/portable";
  return readdirSync(new URL(directory, ROOT_URL), { recursive: true })
    .filter((path) => /\.test\.[jt]s$/.test(path) && !path.includes("node_modules"))
    .map((path) => `${directory}/${path}`);
}

/** Tests `pattern` against `testPath` and every module outside src/ that it imports, directly or not. */
function matchesWithHelpers(testPath, pattern) {
  const paths = new Set([testPath]);
  for (const path of paths) {
    const source = readSource(path);
    if (pattern.test(source)) return true;
    for (const [, specifier] of source.matchAll(/(?:from |import\(?) ?"(\.[^"]+\.m?[jt]s)"/g)) {
      const importedPath = posix.join(posix.dirname(path), specifier);
      if (!/^(src|dist)\//.test(importedPath) && existsSync(new URL(importedPath, ROOT_URL)))
        paths.add(importedPath);
    }
  }
  return false;
}
