import { type FileVersion, getFileVersion } from "../../common/source.ts";
import type { HashJob } from "../build/job-types.ts";
import { createJobForFormat } from "../jobs.ts";
import type { RemovalCause } from "../report.ts";
import type { SyncContext } from "../sync-context.ts";
import { isEmptyMountPoint } from "./guards.ts";
import type { ScanResult } from "./scan-result.ts";
import type { BuiltDirectory, DeferralFilter, Orphan, PendingFile } from "./types.ts";

/** An ETag of this form is a digest or random. Other forms, such as time-based ones, cannot be compared across keys. */
const CONTENT_ETAG = /^[0-9a-f]{32}(?:-\d+)?$/;

/** The files to build, and the orphans grouped by the state of their originals. */
export type Matches = ReturnType<typeof createEmptyMatches>;

function createEmptyMatches(context: SyncContext) {
  return {
    builds: context.createSpillList<PendingFile>(),
    copies: context.createSpillList<PendingFile>(),
    policyRemovals: context.createSpillList<Orphan>(),
    /** Orphans whose originals were not found anywhere. */
    missing: context.createSpillList<Orphan>(),
    moved: context.createSpillList<Orphan>(),
    /** Orphans whose originals have moved, and that occupy a path needed by new renditions. */
    blockingOrphans: context.createSpillList<Orphan>(),
    hasDeferredOrphans: false,
  };
}

/**
 * Finds the originals that were only moved, copied or touched. There is no index, so each chunk of files is compared
 * with every manifest: first by size, then by hash.
 */
export async function matchOriginals(
  context: SyncContext,
  scan: ScanResult,
  deferral?: DeferralFilter,
): Promise<Matches> {
  const matches = createEmptyMatches(context);
  const replaced = context.createSpillList<Orphan>();
  const unreadSizes = new Set<number>();
  const duplicateSizes = findDuplicateSizes(scan.pending);
  /** By hash or ETag, the first of several identical files that need encoding. */
  const firstPathByContent = new Map<string, string>();
  for (const chunk of scan.pending.readChunks()) {
    const ready: PendingFile[] = [];
    for (const file of chunk) {
      if (deferral?.shouldDeferFile(file)) unreadSizes.add(file.size);
      else {
        const orphan = file.existingBuild && (await findReplacedOrphan(context, file, file.existingBuild));
        if (orphan) replaced.push(orphan);
        else ready.push(file);
      }
    }
    const { isRemote } = context.storage;
    if (isRemote && !context.options.verify) assignHashesByEtag(scan, ready);
    const hashCandidates = isRemote
      ? selectPossiblyMoved(scan, ready)
      : selectSameSizeFiles(scan, ready, duplicateSizes);
    await hashFiles(context, hashCandidates, unreadSizes);
    chooseReuseSources(scan, ready);
    if (isRemote) guessReuseSources(scan, ready);
    for (const file of ready) {
      const { path, size, sha256, reuseSource } = file;
      const contentKey = sha256 ?? getContentTag(file);
      const mayShareBuild =
        contentKey &&
        duplicateSizes.has(size) &&
        (!reuseSource || reuseSource.outdated || reuseSource.isGuess);
      const firstPath = mayShareBuild && firstPathByContent.get(contentKey);
      if (firstPath) {
        const copySource = { path: firstPath, needsStagedCopy: false };
        matches.copies.push({ ...file, reuseSource: copySource, isCopy: true });
      } else matches.builds.push(file);
      if (mayShareBuild && !firstPath) firstPathByContent.set(contentKey, path);
    }
  }

  const mayHaveMoved = ({ path, size, cause }: Orphan) =>
    cause === "deleted" && (unreadSizes.has(size) || deferral?.shouldDeferOrphan(path));
  for (const orphans of [scan.orphans, replaced]) {
    for (const chunk of orphans.readChunks()) {
      const unmatchedHashes = new Set(chunk.map(({ sha256 }) => sha256));
      for (const { sha256 = "" } of matches.builds) unmatchedHashes.delete(sha256);
      for (const orphan of chunk) {
        if (orphan.policyRemoval) matches.policyRemovals.push(orphan);
        else if (!unmatchedHashes.has(orphan.sha256))
          matches[orphan.blockedPath ? "blockingOrphans" : "moved"].push({ ...orphan, hasMoved: true });
        else if (!mayHaveMoved(orphan)) matches.missing.push(orphan);
        else matches.hasDeferredOrphans = true;
      }
      await context.yieldIfDue();
    }
  }
  return matches;
}

/**
 * Converts each missing original that is now at a denied or hidden path to a policy removal. Files there are not
 * opened, so they are matched by size and mtime, or by ETag.
 */
export async function detectMovesToExcluded(
  context: SyncContext,
  { excludedPaths }: ScanResult,
  matches: Matches,
): Promise<Matches> {
  // A move to another file system may round the mtime.
  const getMatchKey = (file: FileVersion) =>
    getContentTag(file) ?? `${file.size} ${Math.floor(file.mtimeMs / 1000)}`;
  const missing = context.createSpillList<Orphan>();
  for (const chunk of matches.missing.readChunks()) {
    const unmatchedKeys = new Set(chunk.map(getMatchKey));
    for (const path of excludedPaths)
      for await (const file of context.originals.walkFiles(path)) unmatchedKeys.delete(getMatchKey(file));
    for (const orphan of chunk) {
      // Nothing was moved out of an unmounted mount point, so a matching file is a backup.
      const isMoved =
        orphan.cause === "deleted" &&
        !unmatchedKeys.has(getMatchKey(orphan)) &&
        !isEmptyMountPoint(context, orphan);
      if (isMoved)
        matches.policyRemovals.push({
          ...orphan,
          cause: "moved-to-excluded",
          policyRemoval: "original-exists",
        });
      else missing.push(orphan);
    }
  }
  return { ...matches, missing };
}

/** Creates the orphan for an original that was overwritten with a file that has no renditions. */
export function createReplacedOrphan(
  file: FileVersion,
  existingBuild: BuiltDirectory,
  cause: RemovalCause,
): Orphan {
  return { ...existingBuild, cause, replacedBy: getFileVersion(file) };
}

async function findReplacedOrphan(
  context: SyncContext,
  file: PendingFile,
  existingBuild: BuiltDirectory,
): Promise<Orphan | undefined> {
  await context.yieldIfDue();
  const job = await createJobForFormat(context, file);
  const cause = "result" in job ? job.removalCause : undefined;
  if (cause === "credential" || cause === "policy")
    return { ...existingBuild, cause, policyRemoval: "original-exists" };
  return cause === "not-media" ? createReplacedOrphan(file, existingBuild, cause) : undefined;
}

function findDuplicateSizes(files: Iterable<PendingFile>): Set<number> {
  const [seen, duplicates] = [new Set<number>(), new Set<number>()];
  for (const { size } of files) (seen.has(size) ? duplicates : seen).add(size);
  return duplicates;
}

/** Selects the files whose size equals that of another file or of a built original. */
function selectSameSizeFiles(scan: ScanResult, files: PendingFile[], duplicateSizes: Set<number>) {
  const unmatched = new Set(files.map(({ size }) => size).filter((size) => !duplicateSizes.has(size)));
  for (const [{ size }] of iterateBuiltDirectories(scan)) unmatched.delete(size);
  return files.filter(({ size }) => !unmatched.has(size));
}

/** Returns a tag that is equal for two objects only if their content is. */
function getContentTag({ size, etag = "" }: FileVersion): string | undefined {
  return CONTENT_ETAG.test(etag) ? `${size} ${etag}` : undefined;
}

/** Assigns each object the hash of a built original with the same ETag, so that a copy or a move needs no download. */
function assignHashesByEtag(scan: ScanResult, files: PendingFile[]): void {
  const hashes = new Map(files.map((file) => [getContentTag(file), undefined as string | undefined]));
  hashes.delete(undefined);
  for (const [built] of iterateBuiltDirectories(scan))
    if (hashes.has(getContentTag(built))) hashes.set(getContentTag(built), built.sha256);
  for (const file of files) file.sha256 ??= hashes.get(getContentTag(file));
}

/** Hashing requires a download, so only files on which a removal depends are selected. A move can change an ETag. */
function selectPossiblyMoved({ orphans }: ScanResult, files: PendingFile[]): PendingFile[] {
  const unmatched = new Set(files.map(({ size }) => size));
  const knownHashes = new Set(files.map(({ sha256 }) => sha256));
  for (const { size, sha256 } of orphans) if (!knownHashes.has(sha256)) unmatched.delete(size);
  return files.filter(({ size }) => !unmatched.has(size));
}

/** Assigns each unhashed object a tentative reuse source whose original has the same size. */
function guessReuseSources({ current }: ScanResult, files: PendingFile[]): void {
  const unhashed = files.filter(({ sha256 }) => !sha256);
  const paths = new Map(unhashed.map(({ size }) => [size, ""]));
  for (const { size, path } of current) if (paths.has(size)) paths.set(size, path);
  for (const file of unhashed) {
    const path = paths.get(file.size);
    if (path) file.reuseSource = { path, needsStagedCopy: false, isGuess: true };
  }
}

/** Hashes the files that have no hash yet, and adds the sizes of unreadable ones to `unreadSizes`. */
async function hashFiles(context: SyncContext, files: PendingFile[], unreadSizes: Set<number>) {
  const hashCandidates = files.filter(({ sha256, conflictError }) => !sha256 && !conflictError);
  if (hashCandidates.length === 0) return;
  await context.runBatch<HashJob>({
    phase: "comparing",
    rounds: [hashCandidates],
    async createJob(file) {
      const job = await createJobForFormat(context, file);
      if (!("result" in job)) {
        const { path, fileVersion, ctimeMs, format, resources } = job;
        return { task: "hash", path, fileVersion, ctimeMs, format, resources };
      }
      // Any error recurs, and is reported, when the file is built.
      if (job.result.outcome === "failed" && job.result.code !== "corrupt") unreadSizes.add(file.size);
      return undefined;
    },
    onResult(file, result, { fileVersion, ctimeMs }) {
      if (result instanceof Error) unreadSizes.add(file.size);
      else Object.assign(file, fileVersion, { ctimeMs, sha256: result.sha256 });
    },
  });
}

/**
 * Prefers a directory with the current recipe, then the file's own, then one that this run does not remove or replace.
 */
function chooseReuseSources(scan: ScanResult, files: PendingFile[]): void {
  const hashed = new Map(files.filter(({ sha256 }) => sha256).map((file) => [file.path, file]));
  if (hashed.size === 0) return;
  const reuseSources = new Map(
    [...hashed.values()].map(({ sha256 }) => [sha256, undefined as PendingFile["reuseSource"]]),
  );
  for (const [{ path, sha256, outdated }, needsStagedCopy] of iterateBuiltDirectories(scan)) {
    if (!reuseSources.has(sha256)) continue;
    const fileAtPath = hashed.get(path);
    if (fileAtPath?.sha256 === sha256) fileAtPath.reuseSource = { path, needsStagedCopy: false, outdated };
    const best = reuseSources.get(sha256);
    if (!best || (best.outdated === outdated ? !needsStagedCopy : !outdated))
      reuseSources.set(sha256, { path, needsStagedCopy, outdated });
  }
  for (const file of hashed.values()) {
    const best = reuseSources.get(file.sha256);
    if (!file.reuseSource || (file.reuseSource.outdated && !best?.outdated)) file.reuseSource = best;
  }
}

/** Yields every complete directory, and whether this run replaces or removes it before all builds finish. */
function* iterateBuiltDirectories(scan: ScanResult): Generator<[BuiltDirectory, boolean]> {
  const { current, orphans, stale } = scan;
  for (const built of current) yield [built, false];
  for (const orphan of orphans) yield [orphan, Boolean(orphan.blockedPath ?? orphan.policyRemoval)];
  for (const built of stale) yield [built, true];
}
