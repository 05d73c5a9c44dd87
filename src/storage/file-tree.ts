import { ProofsheetError } from "../common/errors.ts";
import type { DirectoryHandle, Entry, FileHandle } from "../common/source.ts";
import type { Policy, PolicySnapshot } from "./policy/policy.ts";

/**
 * A tree of a user's files, and the only way to read them. Paths are relative to its root. Each call throws for a path
 * that is missing, outside the root or denied. Pass `policy` to check many paths against one snapshot.
 */
export interface FileTree {
  /** Identifies the tree in cache keys and messages. For a local directory, it is the real, absolute path. */
  readonly root: string;
  readonly policy: Policy;
  /** Each lookup in a remote tree may cost a request. */
  readonly isRemote: boolean;
  /** Checks a path without opening it for reading. */
  stat(path: string, policy?: PolicySnapshot): Promise<Entry>;
  /**
   * Like `stat`, but returns `undefined` if `path` is missing or denied. If a remote file and directory share a name,
   * `type` selects one.
   */
  find(path: string, policy?: PolicySnapshot, type?: Entry["type"]): Promise<Entry | undefined>;
  openFile(path: string, policy?: PolicySnapshot): Promise<FileHandle>;
  openDirectory(path: string, policy?: PolicySnapshot): Promise<DirectoryHandle>;
}

/** Whether `error` means that a path is missing, denied or of the wrong type. */
export function isLookupError(error: unknown): error is ProofsheetError {
  return error instanceof ProofsheetError && ["not-found", "denied", "bad-request"].includes(error.code);
}

/** For `catch`: returns `undefined` for a lookup error, and rethrows any other. */
export function ignoreLookupError(error: unknown): undefined {
  if (!isLookupError(error)) throw error;
}
