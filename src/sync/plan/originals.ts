// The interface through which a plan reads everything about the originals except their content.
import { asProofsheetError, getSystemErrorCode } from "../../common/errors.ts";
import type { FileVersion } from "../../common/source.ts";
import { joinChildPath } from "../../storage/paths.ts";
import type { PolicySnapshot } from "../../storage/policy/policy.ts";
import {
  CAUSE_MESSAGES,
  createFailedResult,
  createSkippedResult,
  type FileResult,
  type RemovalCause,
} from "../report.ts";
import { isPhotoToolName } from "./names.ts";

/** The originals of one run, on a disk or in an object store. */
export interface Originals {
  list(directory: OriginalsDirectory): Promise<OriginalsListing>;
  /**
   * Returns the current version of the file at `path`. If there is none, returns `undefined` or throws the storage's
   * error.
   */
  statFile(path: string): Promise<FileVersion | undefined>;
  /** Whether anything exists at `path`, ignoring the policy. */
  has(path: string): Promise<boolean>;
  /**
   * Yields the files at or below `path`, ignoring the policy. Omits junk, since snapshots and trash also contain
   * accidentally deleted files.
   */
  walkFiles(path: string): AsyncGenerator<FileVersion>;
}

export interface OriginalsListing {
  /** Sorted. The policy has not been applied. */
  names: string[];
  /** Whether the directory contains proofsheet's renditions. */
  isRenditionDirectory: boolean;
  mtimeMs: number;
  /** Results for the entries that cannot be mapped to a path in the derived tree. */
  omitted: FileResult[];
  /** Classifies one of `names`. Returns a promise only for a symlink. */
  classifyEntry(path: string, realPath: string): Original | Promise<Original>;
}

/** A directory of originals, with its logical path and its real path. */
export interface OriginalsDirectory {
  path: string;
  realPath: string;
}

export interface OriginalFile extends FileVersion {
  ctimeMs: number;
}

/** An entry with no renditions to build. If `removalCause` is set, its existing renditions must be removed. */
export interface SkippedEntry {
  result?: FileResult;
  removalCause?: RemovalCause;
}

const EXCLUSIONS = ["policy", "credential", "hidden", "junk", "tool"] as const;

export type Original =
  { file: OriginalFile; realPath: string } | { directory: OriginalsDirectory } | SkippedEntry;

/** Returns why `path` is never published, or `undefined`. Its parent directory must be allowed. */
export function getExclusionCause(
  policy: PolicySnapshot,
  path: string,
  name: string,
): RemovalCause | undefined {
  const denial = policy.getDenialReason(path);
  if (isExclusion(denial) && denial !== "hidden") return denial;
  return isPhotoToolName(name) ? "tool" : denial && "hidden";
}

export function isExclusion(code?: string): code is (typeof EXCLUSIONS)[number] {
  return EXCLUSIONS.some((exclusion) => exclusion === code);
}

/** Classifies one directory entry without opening it. */
export function classifyOriginal(
  policy: PolicySnapshot,
  parent: OriginalsDirectory,
  listing: OriginalsListing,
  name: string,
  path: string,
): Original | Promise<Original> {
  const realPath = parent.path === parent.realPath ? path : joinChildPath(parent.realPath, name);
  try {
    const exclusion =
      getExclusionCause(policy, path, name) ??
      (realPath === path ? undefined : getExclusionCause(policy, realPath, name));
    if (exclusion) return createSkippedEntry(path, exclusion);
    return listing.classifyEntry(path, realPath);
  } catch (error) {
    const code = getSystemErrorCode(error);
    if (!code) return toSkippedEntry(path, error);
    if (code === "ENOENT")
      return name.includes("\uFFFD") ? createInvalidNameEntry(path) : { removalCause: "deleted" };
    const message = `proofsheet cannot read that (${code}).`;
    return { result: createFailedResult(path, { code: "denied", message }) };
  }
}

/** Node decodes invalid UTF-8 in a name as U+FFFD, so the decoded name does not exist. */
export function createInvalidNameEntry(path: string): SkippedEntry {
  const message =
    "The name is not valid UTF-8, so no URL can refer to it. Rename it, for example with convmv.";
  return { result: createFailedResult(path, { code: "bad-request", message }) };
}

/** Maps a storage error for `path` to a skipped entry. A file that exists but cannot be read retains its renditions. */
export function toSkippedEntry(path: string, cause: unknown): SkippedEntry & { result: FileResult } {
  const error = asProofsheetError(cause);
  const { code, denial } = error;
  if (code === "not-found")
    return { result: createSkippedResult(path, "missing, or a dangling symlink"), removalCause: "deleted" };
  if (isExclusion(denial) || denial === "outside" || denial === "special-file")
    return createSkippedEntry(path, denial);
  return { result: createFailedResult(path, error) };
}

export function createSkippedEntry(path: string, cause: RemovalCause): Required<SkippedEntry> {
  return { result: createSkippedResult(path, CAUSE_MESSAGES[cause]), removalCause: cause };
}
