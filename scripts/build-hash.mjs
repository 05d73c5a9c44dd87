// Detects a stale dist/. The build records a hash of its inputs, and the tests compare it with the current one.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";

export const BUILD_HASH_FILE = "dist/.build-hash";
const BUILD_INPUTS = ["src", "scripts", "package.json", "package-lock.json", "tsconfig.json"];

/** Hashes the build's command-line `flags`, and the path and content of every input under `root`. */
export function computeBuildHash(root, flags) {
  const hash = createHash("sha256").update(JSON.stringify(flags));
  const hashPath = (path) => {
    const absolutePath = join(root, path);
    if (statSync(absolutePath).isDirectory()) {
      for (const name of readdirSync(absolutePath).sort()) hashPath(`${path}/${name}`);
    } else {
      const content = readFileSync(absolutePath);
      hash.update(`${path}\0${content.length}\0`).update(content);
    }
  };
  for (const path of BUILD_INPUTS) hashPath(path);
  return hash.digest("hex");
}

/** Builds `root` unless dist/ was built from the current inputs with the same `flags`. Throws if the build fails. */
export function rebuildIfStale(root, flags = []) {
  const hashPath = join(root, BUILD_HASH_FILE);
  if (existsSync(hashPath) && readFileSync(hashPath, "utf8") === computeBuildHash(root, flags)) return;
  console.error("dist/ is missing or stale. Rebuilding it.");
  execFileSync(process.execPath, ["scripts/build.mjs", ...flags], { cwd: root, stdio: "inherit" });
}
