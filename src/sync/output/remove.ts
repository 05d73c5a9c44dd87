import type { DerivedTree } from "./derived-tree.ts";
import { createUnverifiedError } from "./errors.ts";
import { discardOldDirectory, moveAside } from "./partials.ts";
import { isManifest } from "./rendition-directory.ts";

/**
 * Removes only the files that the manifest at `path` lists. In an unverified directory, whose manifest is corrupt,
 * removes the files with rendition names. Returns false if there was nothing to remove.
 */
export function removeRenditions(
  tree: DerivedTree,
  path: string,
  scope: "verified" | "all" | "unverified",
): boolean {
  const [directory, existing] = [tree.resolvePath(path), tree.readManifest(path)];
  if (tree.lacksValidManifest(path, existing)) {
    if (scope === "verified") throw createUnverifiedError();
  } else if (scope === "unverified" || !isManifest(existing)) return false;
  const asidePath = moveAside(directory);
  if (asidePath) discardOldDirectory(asidePath, directory);
  tree.removeEmptyParents(path);
  return asidePath !== undefined;
}
