import { ProofsheetError } from "../common/errors.ts";
import type { DirectoryHandle, Entry } from "../common/source.ts";
import type { FileTree } from "./file-tree.ts";
import { normalizePath } from "./paths.ts";
import type { PolicySnapshot } from "./policy/policy.ts";

/** Checks one user's permission for a path, in addition to the policy. */
export interface PathAuthorizer {
  (path: string): boolean | Promise<boolean>;
  /** Returns text that differs by user if the thumbnail of `entry` can differ by user, and otherwise "". */
  getVersionSalt?(entry: Entry): string;
}

/** A link must be allowed under both its own path and its target's. */
export async function isEntryAllowed(
  entry: Pick<Entry, "path" | "realPath">,
  isPathAllowed: PathAuthorizer,
): Promise<boolean> {
  if (!(await isPathAllowed(entry.path))) return false;
  return entry.realPath === entry.path || isPathAllowed(entry.realPath);
}

/** Looks up `path` for a user. Permission is checked first, so that errors do not reveal what exists. */
export async function lookUpAuthorized<T extends Entry & { close?(): void }>(
  isPathAllowed: PathAuthorizer | undefined,
  path: string,
  lookUp: (path: string) => Promise<T>,
): Promise<T> {
  if (!isPathAllowed) return lookUp(path);
  const createAccessError = () =>
    new ProofsheetError("denied", "You do not have permission to access that path.");
  if (!(await isPathAllowed(normalizePath(path)))) throw createAccessError();
  const entry = await lookUp(path);
  try {
    if (entry.realPath !== entry.path && !(await isPathAllowed(entry.realPath))) throw createAccessError();
    return entry;
  } catch (error) {
    entry.close?.();
    throw error;
  }
}

export function openAuthorizedDirectory(
  storage: FileTree,
  path: string,
  isPathAllowed?: PathAuthorizer,
  policy?: PolicySnapshot,
): Promise<DirectoryHandle> {
  return lookUpAuthorized(isPathAllowed, path, () => storage.openDirectory(path, policy));
}
