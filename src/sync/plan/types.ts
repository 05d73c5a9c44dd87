import type { PlainError } from "../../common/errors.ts";
import type { FileVersion } from "../../common/source.ts";
import type { RemovalCause } from "../report.ts";

/** A complete rendition directory, with the file version and hash of the original that it was built from. */
export interface BuiltDirectory extends FileVersion {
  path: string;
  sha256: string;
  /** Set if its recipe is not current, or a file is missing. Some or all of its renditions may still be valid. */
  outdated?: boolean;
}

/** An original that needs a job. Its kind is not known yet. */
export interface PendingFile extends FileVersion {
  path: string;
  ctimeMs: number;
  reason: string;
  /** Why its directory cannot be written. Relevant only if it is detected as a photo or video. */
  conflictError?: PlainError;
  /** Its existing rendition directory. */
  existingBuild?: BuiltDirectory;
  /** Set if `force` removes its existing directory, whose manifest is corrupt, before the build. */
  removesDirectoryFirst?: boolean;
  /** Set if the file is unmodified since its build, or has the same size as another original. */
  sha256?: string;
  /**
   * A directory that was built from the same content. `needsStagedCopy` is set if this run removes or replaces it. If
   * `isGuess`, the job verifies it.
   */
  reuseSource?: { path: string; needsStagedCopy: boolean; outdated?: boolean; isGuess?: boolean };
  /** Set if this run has yet to build the reuse source. */
  isCopy?: boolean;
}

/** A rendition directory to remove, and the cause. */
export interface Removal {
  path: string;
  cause: RemovalCause;
  /** Set if the path must not be published, so no guard applies. */
  policyRemoval?: "original-exists" | "original-deleted";
  /** The path of a new original whose renditions need this directory's location. */
  blockedPath?: string;
  /** Set if the original has moved. The result for its new path reports that, so the removal is not reported. */
  hasMoved?: boolean;
  /** The file that is now at the original's path, and has no renditions. */
  replacedBy?: FileVersion;
  /**
   * Set if the original exists under a case variant of its name, which a case-insensitive file system would still
   * resolve.
   */
  hasCaseVariant?: boolean;
  /** The now empty directory that contained the original, and its mtime. */
  emptyParent?: { path: string; mtimeMs: number };
}

/** A complete rendition directory that has no original. */
export type Orphan = BuiltDirectory & Removal;

/** Lets a watch defer paths that are still changing to a later run. */
export interface DeferralFilter {
  shouldDeferFile(file: PendingFile): boolean;
  shouldDeferOrphan(path: string): boolean;
}
