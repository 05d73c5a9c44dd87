import { appendFileSync, cpSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { createTempDirectory, repoRoot } from "../support/files.js";

/** Copies the package, and makes each of its children run `code` once it is inside its sandbox. */
export function createPatchedPackage(code) {
  const directory = createTempDirectory();
  for (const name of ["dist", "samples", "package.json"])
    cpSync(join(repoRoot, name), join(directory, name), { recursive: true });
  symlinkSync(join(repoRoot, "node_modules"), join(directory, "node_modules"));
  appendFileSync(join(directory, "dist/child.js"), `\n${code}\n`);
  return directory;
}
