// Partial directories: a staging directory before it is published, and an old directory before it is deleted.
import { existsSync, lstatSync, mkdirSync, rmdirSync, rmSync } from "node:fs";
import { open } from "node:fs/promises";
import { basename, join } from "node:path";
import { getSystemErrorCode } from "../../common/errors.ts";
import { renameWithRetry } from "../../platform/file-system.ts";
import { joinChildPath } from "../../storage/paths.ts";
import { listPathPrefixes, MANIFEST_FILE } from "../manifest/mapping.ts";
import type { DerivedTree } from "./derived-tree.ts";
import { createPathConflictError } from "./errors.ts";
import { createPartialPath, type PartialName, parsePartialName } from "./partial-name.ts";
import {
  findManifest,
  isMissingPathError,
  listEntries,
  partitionEntries,
  withMissingIgnored,
} from "./rendition-directory.ts";

/** A partial directory at `path`, created for the original at `originalPath`. */
type PartialDirectory = PartialName & { path: string; originalPath: string };

const MAX_ATTEMPTS = 5;

/** Creates an empty partial directory beside `path`, and any missing ancestors. */
export function createStagingDirectory(tree: DerivedTree, path: string): string {
  for (let attempt = 1; ; attempt++) {
    try {
      for (const directory of listPathPrefixes(path).slice(0, -1)) ensureDirectory(tree, directory);
      const partial = createPartialPath(tree.resolvePath(path), "new");
      mkdirSync(partial);
      return partial;
    } catch (error) {
      // Another writer may have removed a parent that became empty.
      if (!isMissingPathError(error) || attempt === MAX_ATTEMPTS) throw error;
    }
  }
}

function ensureDirectory(tree: DerivedTree, path: string): void {
  try {
    mkdirSync(tree.resolvePath(path));
  } catch (error) {
    if (getSystemErrorCode(error) !== "EEXIST") throw error;
    if (!lstatSync(tree.resolvePath(path)).isDirectory()) throw createPathConflictError(path);
  }
}

export function listPartials(tree: DerivedTree, directory: string): PartialDirectory[] {
  try {
    tree.assertOnlyDirectories(directory);
    return listEntries(tree.resolvePath(directory)).flatMap((entry) => {
      const name = entry.isDirectory() && parsePartialName(entry.name);
      if (!name) return [];
      const path = joinChildPath(directory, entry.name);
      return { ...name, path, originalPath: joinChildPath(directory, name.stem) };
    });
  } catch {
    // No writer can have written to an inaccessible directory.
    return [];
  }
}

/** Removes a partial directory, whether or not its writer is running. */
export function removePartial(tree: DerivedTree, { path, originalPath, role }: PartialDirectory): void {
  // It is renamed first, so that a running writer cannot publish a partly deleted directory.
  const renamedPath = createPartialPath(tree.resolvePath(originalPath), role);
  withMissingIgnored(() => renameWithRetry(tree.resolvePath(path), renamedPath));
  if (role === "new") discardStagingDirectory(renamedPath);
  else discardOldDirectory(renamedPath, tree.resolvePath(originalPath));
  tree.removeEmptyParents(path);
}

export async function flushDirectory(directory: string): Promise<void> {
  const handle = await open(directory, "r");
  // Some network file systems cannot fsync a directory.
  await handle.sync().catch(() => {});
  await handle.close();
}

/**
 * Atomically renames a complete directory to a partial name. Returns the new path, or `undefined` if it did not exist.
 */
export function moveAside(target: string): string | undefined {
  const asidePath = createPartialPath(target, "old");
  return withMissingIgnored(() => {
    renameWithRetry(target, asidePath);
    return asidePath;
  });
}

/**
 * Deletes proofsheet's files from a directory that was moved aside. Any other entries are moved to `restoreDirectory`.
 */
export function discardOldDirectory(asidePath: string, restoreDirectory: string): void {
  const { managed, unmanaged } = partitionEntries(asidePath, findManifest(asidePath));
  if (unmanaged.length > 0) mkdirSync(restoreDirectory, { recursive: true });
  for (const name of unmanaged) {
    const isOccupied =
      lstatSync(restoreDirectory).isSymbolicLink() || existsSync(join(restoreDirectory, name));
    if (isOccupied && existsSync(join(asidePath, name)))
      throw createPathConflictError(`${basename(restoreDirectory)}/${name}`);
    withMissingIgnored(() => renameWithRetry(join(asidePath, name), join(restoreDirectory, name)));
  }
  // The manifest is deleted last, so that after an interruption it still lists proofsheet's files.
  for (const name of managed.filter((name) => name !== MANIFEST_FILE))
    rmSync(join(asidePath, name), { force: true });
  if (managed.includes(MANIFEST_FILE)) rmSync(join(asidePath, MANIFEST_FILE), { force: true });
  withMissingIgnored(() => rmdirSync(asidePath));
}

export function discardStagingDirectory(stagingDirectory: string): void {
  // A converter may still be adding a file.
  rmSync(stagingDirectory, { recursive: true, force: true, maxRetries: 3 });
}
