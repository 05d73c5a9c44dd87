import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { renameWithRetry } from "../../platform/file-system.ts";
import type { DerivedTree } from "./derived-tree.ts";
import { createStagingDirectory, discardStagingDirectory } from "./partials.ts";
import { withMissingIgnored } from "./rendition-directory.ts";

/** Changes the letter case of a directory's name on a case-insensitive file system. */
export function renameCase(tree: DerivedTree, from: string, to: string): void {
  withMissingIgnored(() => renameWithRetry(tree.resolvePath(from), tree.resolvePath(to)));
}

/**
 * Whether the file system treats two names as the same. This is tested in a temporary directory, since there is no
 * other way to tell.
 */
export function hasNameCollision(tree: DerivedTree, first: string, second: string): boolean {
  let tempDirectory: string | undefined;
  try {
    tempDirectory = createStagingDirectory(tree, "names");
    mkdirSync(join(tempDirectory, first));
    return existsSync(join(tempDirectory, second));
  } catch {
    // Building either original will raise the same error, and report it.
    return false;
  } finally {
    if (tempDirectory) discardStagingDirectory(tempDirectory);
  }
}
