// The checks of the two directories that precede the scan.
import { accessSync, constants, statSync } from "node:fs";
import { basename, dirname } from "node:path";
import {
  asProofsheetError,
  getErrorMessage,
  getSystemErrorCode,
  ProofsheetError,
} from "../../common/errors.ts";
import { tryOrUndefined } from "../../platform/system.ts";
import type { StorageConfig } from "../../storage/config-types.ts";
import type { FileTree } from "../../storage/file-tree.ts";
import { Policy } from "../../storage/policy/policy.ts";
import { openRoot, openStorage } from "../../storage/storage-config.ts";
import { createRefusedError } from "../output/errors.ts";
import { formatErrorReason } from "../report.ts";

/** Unlike `openRoot`, reports errors as a refused sync, and checks that the directory can be listed. */
export function openOriginals(storageConfig: StorageConfig): FileTree {
  // An object store is validated by its first listing.
  if (storageConfig.type === "remote") return openRoot(storageConfig);
  if (tryOrUndefined(() => statSync(storageConfig.root).isFile())) {
    throw createRefusedError(
      `"${basename(storageConfig.root)}" is a file, not a directory. Pass the directory that contains it.`,
    );
  }
  try {
    new Policy(storageConfig).getSnapshot();
  } catch (cause) {
    const error = asProofsheetError(cause).toPlain();
    throw ProofsheetError.fromPlain({ ...error, message: formatErrorReason(error) });
  }
  try {
    const storage = openStorage(storageConfig);
    accessSync(storage.root, constants.R_OK | constants.X_OK);
    return storage;
  } catch (cause) {
    const reason = getSystemErrorCode(cause)
      ? "proofsheet has no permission to read it."
      : getErrorMessage(cause);
    throw createRefusedError(`The originals directory cannot be read. ${reason}`);
  }
}

export function assertDisjointDirectories({ root: originals, type }: StorageConfig, derived: string): void {
  if (statSync(derived, { throwIfNoEntry: false })?.isDirectory() === false)
    throw createRefusedError("The derived path is a file, not a directory.");
  if (type === "remote") return;
  const containsDerived = containsPath(originals, derived);
  const containsOriginals = containsPath(derived, originals);
  if (containsDerived && containsOriginals)
    throw createRefusedError("The originals and the derived directory are the same directory.");
  if (containsDerived)
    throw createRefusedError("The derived directory is inside the originals; move it outside them.");
  if (containsOriginals)
    throw createRefusedError("The originals are inside the derived directory; move them outside it.");
}

/** Compares inodes, since a bind mount or a case-insensitive file system gives one directory several real paths. */
function containsPath(directory: string, path: string): boolean {
  const [outer, inner] = [directory, path].map((candidate) =>
    statSync(candidate, { bigint: true, throwIfNoEntry: false }),
  );
  if (outer && inner && outer.dev === inner.dev && outer.ino === inner.ino) return true;
  return dirname(path) !== path && containsPath(directory, dirname(path));
}
