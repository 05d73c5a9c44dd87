import { isSameVersion } from "../../common/source.ts";
import { isLookupError } from "../../storage/file-tree.ts";
import { joinChildPath } from "../../storage/paths.ts";
import { isJunk } from "../../storage/policy/junk.ts";
import { POLICY_FILE } from "../../storage/policy/policy-file.ts";
import type { ManifestOrigin } from "../manifest/manifest.ts";
import type { MigratedManifest } from "../manifest/migration.ts";
import {
  CORRUPT_MANIFEST_REASON,
  createPathConflictError,
  getManifestConflictError,
  toPlainDerivedError,
} from "../output/errors.ts";
import {
  findManifest,
  findMissingFile,
  isManagedName,
  isManifest,
  listRenditionFiles,
  type ManifestState,
} from "../output/rendition-directory.ts";
import { isTreeRoot, ROOT_MARKER_FILE } from "../output/state-files.ts";
import { createSkippedResult, RECIPE_CHANGED } from "../report.ts";
import type { SyncContext } from "../sync-context.ts";
import {
  classifyOriginal,
  createInvalidNameEntry,
  type OriginalFile,
  type OriginalsDirectory,
  toSkippedEntry,
} from "./originals.ts";
import { createCaseCollisionError, type DerivedMatch, EntryMatcher } from "./pairing.ts";
import { createNestedTreeError, DerivedScanner, type Destination } from "./scan-derived.ts";
import { createEmptyScanResult, type ScanResult } from "./scan-result.ts";
import type { BuiltDirectory } from "./types.ts";

/** Walks both trees in parallel. It reads listings, file times and manifests, and opens no original. */
export async function scanDirectories(context: SyncContext): Promise<ScanResult> {
  const scanner = new TreeScanner(context);
  await scanner.scanDirectory({ path: ".", realPath: "." }, { isDirectory: true });
  return scanner.scanResult;
}

class TreeScanner {
  readonly scanResult: ScanResult;
  readonly #derived: DerivedScanner;

  constructor(private readonly context: SyncContext) {
    this.scanResult = createEmptyScanResult(context);
    this.#derived = new DerivedScanner(context, this.scanResult);
  }

  async scanDirectory(directory: OriginalsDirectory, destination: Destination): Promise<void> {
    const { context, scanResult } = this;
    const { path } = directory;
    const listing = await context.originals.list(directory).catch((error) => {
      // During an outage, moved originals would appear deleted, so a failed remote listing aborts the plan.
      if (path === "." || (context.storage.isRemote && !isLookupError(error))) throw error;
      return toSkippedEntry(path, error);
    });
    if (!("names" in listing)) return this.#derived.handleSkippedEntry(path, listing, destination);
    const { names, mtimeMs } = listing;
    if (listing.isRenditionDirectory) {
      scanResult.renditionsInOriginals.directoryCount++;
      scanResult.renditionsInOriginals.hasDirectoryForOriginal ||= destination.isFile === true;
      return scanResult.skipsAndFailures.push(
        createSkippedResult(path, "a directory of proofsheet's renditions"),
      );
    }

    if (path === ".") scanResult.renditionsInOriginals.hasRootMarker = names.includes(ROOT_MARKER_FILE);
    for (const result of listing.omitted) scanResult.skipsAndFailures.push(result);
    scanResult.policies.visitDirectory(directory.realPath);
    const { entries, manifest, conflictError } = this.#derived.readDirectory(path, destination);
    if (isManifest(manifest)) {
      const built = this.#derived.createBuiltDirectory(path, manifest);
      scanResult.orphans.push({ ...built, cause: "now-directory", blockedPath: path });
    }
    const matcher = new EntryMatcher(context.tree.resolvePath(path), entries, names);
    for (const [index, name] of names.entries()) {
      if (context.shouldYield) await this.#derived.reportAndYield();
      const entryPath = joinChildPath(path, name);
      // Two names that are not valid UTF-8 can decode to the same string.
      let original =
        name === names[index - 1]
          ? createInvalidNameEntry(entryPath)
          : classifyOriginal(context.policy, directory, listing, name, entryPath);
      if (original instanceof Promise) original = await original;
      if ("removalCause" in original && ["policy", "hidden", "tool"].includes(original.removalCause ?? ""))
        scanResult.excludedPaths.push(joinChildPath(directory.realPath, name));
      const derivedMatch = matcher.matchName(name);
      const childDestination = conflictError
        ? { conflictError }
        : this.#resolveDestination(path, name, derivedMatch, manifest);
      if ("directory" in original) await this.scanDirectory(original.directory, childDestination);
      else if (!("file" in original))
        await this.#derived.handleSkippedEntry(entryPath, original, childDestination);
      else if (!this.#scanFile(entryPath, original, childDestination) && childDestination.isDirectory) {
        await this.#derived.collectOrphans(entryPath, { cause: "parent-now-file", blockedPath: entryPath });
      }
    }

    // A mount point may contain a marker such as .not-mounted.
    const looksEmpty = names.every((name) => name.startsWith(".") || isIgnorableName(name));
    if (path === ".") scanResult.isEmpty = names.every(isIgnorableName);
    for (const entry of matcher.listUnmatched()) {
      const hasCaseVariant = matcher.hasEquivalentOriginal(entry.name);
      const emptyParent = looksEmpty ? { path, mtimeMs } : undefined;
      await this.#derived.scanUnmatchedEntry(path, entry, { cause: "deleted", hasCaseVariant, emptyParent });
    }
  }

  /** Compares an original with its manifest. Returns whether it has a rendition directory. */
  #scanFile(
    path: string,
    { file, realPath }: { file: OriginalFile; realPath: string },
    destination: Destination,
  ): boolean {
    const { current, stale, pending, toVerify, policies } = this.scanResult;
    const { verify, force } = this.context.options;
    const { size, mtimeMs, ctimeMs, etag } = file;
    const directory = this.context.tree.resolvePath(path);
    let { conflictError } = destination;
    let manifest: ManifestState | MigratedManifest<ManifestOrigin> = "none";
    let missingFile: string | undefined;
    let removesDirectoryFirst: boolean | undefined;
    // Another file can have the same size and mtime, as in a renumbered photo series. A rename or write changes ctime.
    const isUnmodified = ({ source }: ManifestOrigin) =>
      isSameVersion(source, file) && source.ctimeMs === ctimeMs;
    try {
      if (destination.isDirectory) manifest = findManifest(directory, verify ? undefined : isUnmodified);
      if (typeof manifest === "string") conflictError ??= getManifestConflictError(path, manifest)?.toPlain();
      else if ("renditions" in manifest)
        missingFile = findMissingFile(directory, listRenditionFiles(manifest));
      if (manifest === "corrupt" && force)
        removesDirectoryFirst = this.context.tree.lacksValidManifest(path, manifest);
    } catch (error) {
      conflictError = toPlainDerivedError(error);
    }
    let reason = manifest === "corrupt" ? CORRUPT_MANIFEST_REASON : "new";
    let existingBuild: BuiltDirectory | undefined;
    let sha256: string | undefined;
    if (typeof manifest !== "string") {
      existingBuild = this.#derived.createBuiltDirectory(path, manifest);
      if (missingFile) existingBuild.outdated = true;
      const isCurrent = isUnmodified(manifest) && !existingBuild.outdated;
      (isCurrent ? current : stale).push(existingBuild);
      if (isCurrent && verify) toVerify.push({ path, size, mtimeMs, ctimeMs, etag, reason, existingBuild });
      if (isCurrent) return true;
      reason =
        existingBuild.outdated && isSameVersion(existingBuild, file)
          ? RECIPE_CHANGED
          : "the original changed";
      if (isUnmodified(manifest) && !verify) sha256 = existingBuild.sha256;
    } else if (manifest === "none") {
      if (destination.isDirectory && isTreeRoot(directory)) conflictError ??= createNestedTreeError(path);
      conflictError ??= policies.findMissingPolicyError([path, realPath]);
    }
    const fileFields = { path, size, mtimeMs, ctimeMs, etag };
    pending.push({ ...fileFields, reason, conflictError, existingBuild, sha256, removesDirectoryFirst });
    return manifest !== "none";
  }

  #resolveDestination(
    parent: string,
    name: string,
    { entry, caseCollision, possibleCaseCollision }: DerivedMatch,
    parentManifest: ManifestState,
  ): Destination {
    if (caseCollision !== undefined) return { conflictError: createCaseCollisionError(name, caseCollision) };
    if (possibleCaseCollision !== undefined)
      this.scanResult.caseCollisions.push({ directory: parent, name, collidingName: possibleCaseCollision });
    if (!entry) return {};
    if (entry.isDirectory()) {
      if (entry.name !== name)
        this.scanResult.caseRenames.push([joinChildPath(parent, entry.name), joinChildPath(parent, name)]);
      return { isDirectory: true };
    }
    // The parent used to be a file, and its old renditions are removed before anything is built.
    if (entry.isFile() && isManifest(parentManifest) && isManagedName(entry.name, parentManifest)) return {};
    const conflictError = createPathConflictError(joinChildPath(parent, entry.name)).toPlain();
    return { isFile: entry.isFile(), conflictError };
  }
}

function isIgnorableName(name: string): boolean {
  return isJunk(name) || name === POLICY_FILE;
}
