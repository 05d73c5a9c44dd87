// Guards against deleting renditions because of an unmounted disk or a wrong directory.
import { lstatSync } from "node:fs";
import { isSameVersion } from "../../common/source.ts";
import { computeShortHash } from "../../storage/change-token.ts";
import { REFUSAL_STATE_FILE, readStateFile } from "../output/state-files.ts";
import { CAUSE_MESSAGES, createFailedResult, type FileResult } from "../report.ts";
import type { SpillList } from "../spill-list.ts";
import type { SyncContext } from "../sync-context.ts";
import { toSkippedEntry } from "./originals.ts";
import type { ScanResult } from "./scan-result.ts";
import type { Orphan, Removal } from "./types.ts";

/** A mass deletion exceeds both `fraction` of a tree and `smallCount`, or reaches `largeCount`. */
const MASS_DELETION = { smallCount: 5, fraction: 1 / 3, largeCount: 1000 };
/** An empty directory with this many missing originals may be an unmounted mount point. */
const MIN_SUSPECT_MISSING_COUNT = 3;
/** Starts the `reason` of a subdirectory that fails as a possible mount point. */
export const EMPTY_DIRECTORY_REASON = "The directory is empty, and may be an unmounted mount point.";

export function describeEmptyOriginals({ storageConfig }: SyncContext): string {
  return storageConfig.type === "remote"
    ? `${storageConfig.root} is empty. Are the bucket and the prefix correct?`
    : "The originals directory is empty. Is its disk mounted, and is it the first argument?";
}

/** Which removals may proceed. */
export interface DeletionCheckResult {
  allowed: SpillList<Orphan>;
  refused: SpillList<Orphan>;
  /** One for each subdirectory that seems unmounted. */
  failures: FileResult[];
  /** The lines of the refusal state file, which applies this result to later runs. */
  stateLines: string[];
  /** Set if the run must end as refused. */
  refusal?: string;
}

/** Checks the removals of missing originals. Policy removals and moves bypass it. */
export class RemovalGuard {
  readonly #totalCount: number;
  readonly #previouslyRefused: Set<string>;

  constructor(
    private readonly context: SyncContext,
    private readonly scan: ScanResult,
  ) {
    const [totalAtRefusal, ...previouslyRefused] = readStateFile(context.tree.root, REFUSAL_STATE_FILE);
    this.#previouslyRefused = new Set(previouslyRefused);
    // Builds since a refusal must not lower the fraction of originals that is missing.
    this.#totalCount = Math.min(scan.builtCount, Number(totalAtRefusal) || Infinity);
  }

  /** The removals that an `earlier` check in this run refused or allowed are counted too. */
  checkRemovals(
    missing: Iterable<Orphan>,
    { earlier, isWrongDirectory }: { earlier?: DeletionCheckResult; isWrongDirectory?: boolean },
  ) {
    const { context, scan } = this;
    const { force } = context.options;
    const allowed = context.createSpillList<Orphan>();
    const refused = context.createSpillList<Orphan>();
    const unforced = context.createSpillList<Orphan>();
    for (const orphan of missing) (force && this.#isCoveredByForce(orphan) ? allowed : unforced).push(orphan);
    for (const orphan of earlier?.refused ?? []) unforced.push(orphan);
    const earlierAllowedCount = force ? 0 : (earlier?.allowed.length ?? 0);
    const suspects = findSuspectDirectories(context, unforced);
    const suspectOrphanCount = [...suspects.values()].reduce((sum, count) => sum + count, 0);
    const isEmpty = suspects.delete(".");
    const isRefused =
      isWrongDirectory ||
      isEmpty ||
      isMassDeletion(earlierAllowedCount + unforced.length - suspectOrphanCount, this.#totalCount);
    for (const orphan of unforced) {
      const isSuspect = orphan.emptyParent && suspects.has(orphan.emptyParent.path);
      (isRefused || isSuspect ? refused : allowed).push(orphan);
    }
    const failures = [...suspects].map(([path, count]) => {
      const message = `${EMPTY_DIRECTORY_REASON} Retained the renditions of ${formatOriginalCount(count)}; --force removes them.`;
      return createFailedResult(path, { code: "refused", message });
    });
    const pathHashes = Array.from(refused, ({ path }) => computeShortHash(path));
    const stateLines = pathHashes.length > 0 ? [`${this.#totalCount}`, ...pathHashes] : [];
    const result: DeletionCheckResult = { allowed, refused, failures, stateLines };
    if (!isRefused) return result;

    const [example] = refused;
    const unverifiedCount = force
      ? 0
      : scan.withoutManifest.filter(({ policyRemoval }) => !policyRemoval).length;
    const question = isEmpty
      ? describeEmptyOriginals(context)
      : "Is this the correct directory, and is every disk mounted?";
    const consequence = isWrongDirectory
      ? "This directory contains none of the tree's originals, so nothing in it was published."
      : "All other work proceeds.";
    result.refusal = `Refused to remove the renditions of ${refused.length + unverifiedCount} of ${formatOriginalCount(Math.max(this.#totalCount, refused.length) + unverifiedCount)}, such as "${example?.path}" (${example && CAUSE_MESSAGES[example.cause]}). ${question} If the removal is intended, --force removes them, and --force --dry-run lists them. ${consequence}`;
    return result;
  }

  /** After a refusal, `force` covers only the refused paths, and not originals that have gone missing since. */
  #isCoveredByForce({ path }: Orphan): boolean {
    return this.#previouslyRefused.size === 0 || this.#previouslyRefused.has(computeShortHash(path));
  }
}

/** Deleting or moving a file updates its directory's mtime. An unmounted mount point retains its original mtime. */
export function isEmptyMountPoint({ tree }: SyncContext, { path, emptyParent }: Orphan): boolean {
  if (!emptyParent) return false;
  return emptyParent.mtimeMs < (lstatSync(tree.resolvePath(path), { throwIfNoEntry: false })?.mtimeMs ?? 0);
}

/** The plan may be hours old, and another sync may have built an original that was restored since. */
export async function isStillAbsent(
  context: SyncContext,
  { path, policyRemoval, hasCaseVariant, replacedBy }: Removal,
) {
  await context.yieldIfDue();
  if (policyRemoval || hasCaseVariant) return true;
  return context.originals.statFile(path).then(
    (current) => !current || (replacedBy !== undefined && isSameVersion(current, replacedBy)),
    (error) => toSkippedEntry(path, error).removalCause !== undefined,
  );
}

function isMassDeletion(missingCount: number, totalCount: number): boolean {
  return (
    (missingCount >= totalCount && missingCount > 1) ||
    (missingCount > MASS_DELETION.smallCount && missingCount > totalCount * MASS_DELETION.fraction) ||
    missingCount >= MASS_DELETION.largeCount
  );
}

/** Returns the empty directories that seem unmounted, each with its count of missing originals. */
function findSuspectDirectories(context: SyncContext, missing: Iterable<Orphan>): Map<string, number> {
  const counts = new Map<string, number>();
  const suspects = new Set<string>();
  for (const orphan of missing) {
    const directory = orphan.emptyParent?.path;
    if (directory === undefined) continue;
    const count = (counts.get(directory) ?? 0) + 1;
    counts.set(directory, count);
    if (directory === "." || count >= MIN_SUSPECT_MISSING_COUNT || isEmptyMountPoint(context, orphan))
      suspects.add(directory);
  }
  return new Map([...counts].filter(([path]) => suspects.has(path)));
}

function formatOriginalCount(count: number): string {
  return count === 1 ? "1 original" : `${count} originals`;
}
