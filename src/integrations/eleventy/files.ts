import { type Dirent, readdirSync } from "node:fs";
import { rm, rmdir } from "node:fs/promises";
import { join } from "node:path";
import { tryOrUndefined } from "../../platform/system.ts";
import { joinChildPath } from "../../storage/paths.ts";
import { listPathPrefixes } from "../../sync/manifest/mapping.ts";

/**
 * Yields the files and symlinks below `root` by relative path. Skips a path, and all below it, that `isSkipped`
 * accepts.
 */
export function* walkFiles(
  root: string,
  isSkipped: (path: string) => boolean = () => false,
  directory = ".",
): Generator<[path: string, entry: Dirent]> {
  const entries = tryOrUndefined(() => readdirSync(join(root, directory), { withFileTypes: true }));
  for (const entry of entries ?? []) {
    const path = joinChildPath(directory, entry.name);
    if (isSkipped(path)) continue;
    if (entry.isDirectory()) yield* walkFiles(root, isSkipped, path);
    else if (entry.isFile() || entry.isSymbolicLink()) yield [path, entry];
  }
}

/** Removes `path` and the directories below `root` that become empty, since an album's name can be private too. */
export async function removeFile(root: string, path: string): Promise<void> {
  await rm(join(root, path), { force: true });
  await removeEmptyParents(root, path);
}

/** Removes the empty directories between `root` and `path`. */
export async function removeEmptyParents(root: string, path: string): Promise<void> {
  try {
    for (const directory of listPathPrefixes(path).slice(0, -1).reverse()) await rmdir(join(root, directory));
  } catch {
    // The directory is not empty, or is already gone.
  }
}
