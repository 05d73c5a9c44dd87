import type { FileResult } from "../report.ts";
import type { SyncContext } from "../sync-context.ts";
import { PolicyGuard } from "./policy-guard.ts";
import type { BuiltDirectory, Orphan, PendingFile, Removal } from "./types.ts";

export type ScanResult = ReturnType<typeof createEmptyScanResult>;

export function createEmptyScanResult(context: SyncContext) {
  return {
    /** Complete directories, by whether their original is unchanged, changed, or missing. */
    current: context.createSpillList<BuiltDirectory>(),
    stale: context.createSpillList<BuiltDirectory>(),
    orphans: context.createSpillList<Orphan>(),
    get builtCount(): number {
      return this.current.length + this.stale.length + this.orphans.length;
    },
    /** Directories with a corrupt manifest and no original. */
    withoutManifest: [] as Removal[],
    pending: context.createSpillList<PendingFile>(),
    /** With `verify`, the originals of the current directories. */
    toVerify: context.createSpillList<PendingFile>(),
    skipsAndFailures: context.createSpillList<FileResult>(),
    /** The real paths of the files and directories that are denied or hidden. */
    excludedPaths: context.createSpillList<string>(),
    /** The directories that were built with metadata fields that are not in the current ladder's `keep`. */
    droppedMetadataPaths: context.createSpillList<string>(),
    policies: new PolicyGuard(context),
    stagingPaths: [] as string[],
    /** Paths that a case-insensitive file system stores in a previous letter case. */
    caseRenames: [] as [from: string, to: string][],
    /** New names that may collide on the derived file system. Only a write can determine that. */
    caseCollisions: [] as { directory: string; name: string; collidingName: string }[],
    isEmpty: false,
    /** Whether any directory was built with a non-default ladder. */
    hasCustomLadder: false,
    /**
     * The count of rendition directories among the originals, whether one has a file at the same path in the derived
     * tree, and whether the originals have the root marker.
     */
    renditionsInOriginals: { directoryCount: 0, hasDirectoryForOriginal: false, hasRootMarker: false },
  };
}
