// Guards that refuse an entire run because the two directories cannot be the intended ones.

import { asProofsheetError } from "../../common/errors.ts";
import { withRetries } from "../../storage/backends/remote/retry.ts";
import { RemoteStorage } from "../../storage/backends/remote/storage.ts";
import { createS3Store, isS3Address, splitS3Address } from "../../storage/backends/s3/address.ts";
import { createRefusedError, createUnmountedError, withDerivedErrors } from "../output/errors.ts";
import { findAncestorRoot, isLikelyUnmounted, isTreeRoot, LADDER_STATE_FILE } from "../output/state-files.ts";
import type { SyncContext } from "../sync-context.ts";
import { describeEmptyOriginals } from "./guards.ts";
import type { Matches } from "./match.ts";
import type { ScanResult } from "./scan-result.ts";

export function assertMounted({ tree, options }: SyncContext): void {
  if (!options.force && withDerivedErrors(() => isLikelyUnmounted(tree))) throw createUnmountedError();
}

/** S3 returns an empty listing both for an object's key and for a prefix that does not exist. */
export async function assertS3Prefix(
  context: SyncContext,
  scan: ScanResult,
  { mayBeEmpty = false },
): Promise<void> {
  const { storage, storageConfig, options } = context;
  if (!scan.isEmpty || !(storage instanceof RemoteStorage) || !isS3Address(storageConfig.root)) return;
  const { bucket, key } = splitS3Address(storageConfig.root);
  if (key === "" || (await storage.metadataCache.getContents(".")).exists) return;
  const object = await withRetries(() => createS3Store(`s3://${bucket}`).stat(key)).catch((error) => {
    // Credentials that are limited to the prefix cannot read the key itself.
    if (asProofsheetError(error).code !== "storage-refused") throw error;
  });
  // Some tools mark a directory with an empty object.
  if (object?.size)
    throw createRefusedError(
      `"${storageConfig.root}" is an object, not a prefix. Pass the prefix that contains it.`,
    );
  if (!object && scan.builtCount === 0 && !mayBeEmpty && !options.force)
    throw createRefusedError(
      `No object has the prefix "${storageConfig.root}/". Check its spelling and letter case.`,
    );
}

export function assertCorrectDirectories(
  context: SyncContext,
  scan: ScanResult,
  { mayBeEmpty = false },
): void {
  const { tree, options } = context;
  const { renditionsInOriginals, current, pending, builtCount } = scan;
  const { hasRootMarker, hasDirectoryForOriginal, directoryCount } = renditionsInOriginals;
  // `force` does not override this guard, since the directory passed as derived would contain the user's photos.
  if (hasRootMarker || hasDirectoryForOriginal || directoryCount > current.length + pending.length) {
    throw createRefusedError(
      "The originals directory contains proofsheet's renditions: the two directories seem to be swapped.",
    );
  }
  if (options.force) return;
  const outerRoot = builtCount > 0 && !isTreeRoot(tree.root) && findAncestorRoot(tree.root);
  if (outerRoot) {
    throw createRefusedError(
      `The derived directory contains renditions of the tree at ${outerRoot}. Sync that tree, or use --force to make this directory a separate tree.`,
    );
  }
  if (scan.isEmpty && builtCount === 0 && !mayBeEmpty)
    throw createRefusedError(`${describeEmptyOriginals(context)} If it should be empty, use --force.`);
}

/** A copy of a tree may lack its dotfiles. The default ladder would then publish what the custom ladder omitted. */
export function assertLadderKnown(
  { ladderOrigin, options }: SyncContext,
  { hasCustomLadder }: ScanResult,
): void {
  if (!hasCustomLadder || ladderOrigin.storedLadder || ladderOrigin.hasLadderOptions || options.force) return;
  throw createRefusedError(
    `The tree was built with a custom ladder, but ${LADDER_STATE_FILE} is missing from it. Pass all of that ladder's flags again, or use --force for the default ladder.`,
  );
}

/** Whether there are files to publish, while none of the tree's two or more originals is present or has moved. */
export function isWrongDirectory({ options }: SyncContext, scan: ScanResult, matches: Matches): boolean {
  const { builtCount, orphans } = scan;
  const { builds, missing, moved, blockingOrphans, policyRemovals } = matches;
  if (options.force || options.allowsReplacedOriginals) return false;
  if (builtCount < 2 || builds.length === 0 || missing.length === 0) return false;
  if (orphans.length < builtCount || moved.length + blockingOrphans.length > 0) return false;
  for (const { policyRemoval } of policyRemovals) if (policyRemoval === "original-exists") return false;
  return true;
}
