// A directory is published by one atomic rename, so a writer may be killed at any point. There is no lock: a rename never
// replaces a non-empty directory, and the original is checked before each one.
import { existsSync, lstatSync } from "node:fs";
import { lutimes, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { ProofsheetError } from "../../common/errors.ts";
import type { FileVersion } from "../../common/source.ts";
import { renameIfFree, renameWithRetry } from "../../platform/file-system.ts";
import { encodeManifest, type Manifest } from "../manifest/manifest.ts";
import { MANIFEST_FILE } from "../manifest/mapping.ts";
import type { DerivedTree } from "./derived-tree.ts";
import {
  ConcurrentWriteError,
  createPathConflictError,
  createUnverifiedError,
  getManifestConflictError,
} from "./errors.ts";
import {
  createStagingDirectory,
  discardOldDirectory,
  discardStagingDirectory,
  flushDirectory,
  moveAside,
} from "./partials.ts";
import {
  findManifest,
  isBuiltFrom,
  isManagedName,
  isManifest,
  type ManifestState,
  partitionEntries,
} from "./rendition-directory.ts";

/** One job's view of the directory to which it publishes an original's renditions. */
export interface PublishTarget {
  path: string;
  source: FileVersion;
  recipe: string;
  /** The directory's manifest when the job began. */
  previous: ManifestState;
  /** Throws if the original or the ladder has changed since the job began. */
  assertUnchanged(): Promise<void>;
  computeSha256(file: string): Promise<string>;
}

/** Replacing only a manifest requires no hashing. */
type ManifestTarget = Omit<PublishTarget, "computeSha256">;

const MAX_ATTEMPTS = 5;

/**
 * Calls `populateDirectory` to write renditions into a staging directory, and renames that to the target. Returns
 * false if another writer published first.
 */
export function publishDirectory(
  tree: DerivedTree,
  target: PublishTarget,
  populateDirectory: (directory: string) => Promise<Manifest>,
): Promise<boolean> {
  return withStagingDirectory(tree, target, async (stagingDirectory) => {
    const manifest = await populateDirectory(stagingDirectory);
    await writeManifest(stagingDirectory, manifest);
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      await target.assertUnchanged();
      tree.assertOnlyDirectories(target.path);
      if (renameIfFree(stagingDirectory, tree.resolvePath(target.path))) return true;
      if (isPublishedConcurrently(tree, target)) return false;
      await assertReplaceable(tree, target, manifest);
      if (await swapDirectory(tree, target, stagingDirectory)) return true;
    }
    throw new ProofsheetError("busy", "Another writer repeatedly replaced its directory.");
  });
}

/**
 * Replaces only the manifest, which preserves the user's changes to the renditions. Returns false if another writer
 * published first.
 */
export function publishManifest(
  tree: DerivedTree,
  target: ManifestTarget,
  manifest: Manifest,
): Promise<boolean> {
  return withStagingDirectory(tree, target, async (stagingDirectory) => {
    await writeManifest(stagingDirectory, manifest);
    await target.assertUnchanged();
    if (isSameManifest(tree.readManifest(target.path), target.previous)) {
      const directory = tree.resolvePath(target.path);
      renameWithRetry(join(stagingDirectory, MANIFEST_FILE), join(directory, MANIFEST_FILE));
      await touchManifest(directory);
      return true;
    }
    if (isPublishedConcurrently(tree, target)) return false;
    throw new ConcurrentWriteError("Another writer replaced its directory.");
  });
}

/** Calls `callback` with an empty staging directory beside the target. */
async function withStagingDirectory(
  tree: DerivedTree,
  target: ManifestTarget,
  callback: (stagingDirectory: string) => Promise<boolean>,
): Promise<boolean> {
  let stagingDirectory: string | undefined;
  try {
    stagingDirectory = createStagingDirectory(tree, target.path);
    return await callback(stagingDirectory);
  } catch (error) {
    if (!stagingDirectory || existsSync(stagingDirectory)) throw error;
    // A concurrent sync removes the staging directory once it has published the same original.
    if (isPublishedConcurrently(tree, target)) return false;
    throw new ConcurrentWriteError("Its staging directory was removed during the build.", error);
  } finally {
    if (stagingDirectory) discardStagingDirectory(stagingDirectory);
    if (!existsSync(tree.resolvePath(target.path))) tree.removeEmptyParents(target.path);
  }
}

async function swapDirectory(tree: DerivedTree, target: PublishTarget, stagingDirectory: string) {
  const directory = tree.resolvePath(target.path);
  const asidePath = moveAside(directory);
  if (!asidePath) return false;
  let isPublished = false;
  try {
    // After a stall, what was just moved aside may be the renditions of a newer original.
    await target.assertUnchanged();
    isPublished = renameIfFree(stagingDirectory, directory);
    await flushDirectory(dirname(directory));
    return isPublished;
  } finally {
    if (isPublished || !renameIfFree(asidePath, directory)) discardOldDirectory(asidePath, directory);
  }
}

/** Whether another writer has published this same original, by the same recipe, since the job began. */
function isPublishedConcurrently(tree: DerivedTree, { path, source, recipe, previous }: ManifestTarget) {
  const current = findManifest(tree.resolvePath(path));
  return isBuiltFrom(current, source) && current.recipe === recipe && !isSameManifest(current, previous);
}

/** Throws if replacing the existing directory could destroy files that proofsheet did not write. */
async function assertReplaceable(
  tree: DerivedTree,
  { path, computeSha256 }: PublishTarget,
  manifest: Manifest,
): Promise<void> {
  const target = tree.resolvePath(path);
  const existing = findManifest(target);
  const conflictError = getManifestConflictError(path, existing);
  if (conflictError) throw conflictError;
  const { managed, unmanaged } = partitionEntries(target, existing);
  let conflictingName = unmanaged.find((name) => isManagedName(name.toLowerCase(), manifest));
  if (!isManifest(existing)) {
    // A directory without a valid manifest is verified as proofsheet's if one of its files equals a newly built one.
    let isVerified = false;
    for (const { file, sha256 } of manifest.renditions)
      isVerified ||= managed.includes(file) && (await computeSha256(join(target, file))) === sha256;
    if (!isVerified && tree.lacksValidManifest(path, existing)) throw createUnverifiedError();
    conflictingName ??= managed.find((name) => !isVerified || !isManagedName(name, manifest));
  }
  if (conflictingName) throw createPathConflictError(`${path}/${conflictingName}`);
}

function isSameManifest(first: ManifestState, second: ManifestState): boolean {
  return JSON.stringify(first) === JSON.stringify(second);
}

async function writeManifest(directory: string, manifest: Manifest): Promise<void> {
  await writeFile(join(directory, MANIFEST_FILE), encodeManifest(manifest), { flag: "wx", flush: true });
  await flushDirectory(directory);
}

/** Sets a manifest's mtime to at least its directory's, so that `findManifest` can use its fast path. */
async function touchManifest(directory: string): Promise<void> {
  try {
    const seconds = Math.ceil(lstatSync(directory).mtimeMs + 0.01) / 1000;
    await lutimes(join(directory, MANIFEST_FILE), seconds, seconds);
  } catch {
    // The only effect is that later runs read the directory more slowly.
  }
}
