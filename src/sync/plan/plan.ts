// Plans all the work of a sync run. Nothing in this directory writes to either tree.

import { isDeepStrictEqual } from "node:util";
import type { PlainError } from "../../common/errors.ts";
import { defaultLadder } from "../manifest/ladder.ts";
import { createUnverifiedError } from "../output/errors.ts";
import { createFailedResult, type FileResult } from "../report.ts";
import type { SpillList } from "../spill-list.ts";
import type { SyncContext } from "../sync-context.ts";
import {
  assertCorrectDirectories,
  assertLadderKnown,
  assertMounted,
  assertS3Prefix,
  isWrongDirectory,
} from "./directory-guards.ts";
import { type DeletionCheckResult, RemovalGuard } from "./guards.ts";
import { detectMovesToExcluded, matchOriginals } from "./match.ts";
import { scanDirectories } from "./scan.ts";
import type { ScanResult } from "./scan-result.ts";
import type { BuiltDirectory, DeferralFilter, Orphan, PendingFile, Removal } from "./types.ts";

/** The work of one run, in the order in which it is applied. */
export interface Plan extends Pick<ScanResult, "stagingPaths" | "caseRenames" | "caseCollisions"> {
  /** The results that are determined without a job. */
  skipsAndFailures: Iterable<FileResult>;
  unchanged: Iterable<BuiltDirectory>;
  /** Applied before any build, since these may be denied, block a build, or fill the disk. */
  removals: Iterable<Removal>;
  /** The policies that are not yet in the tree's state file. */
  newPolicies: string[];
  /** Whether the run's ladder becomes the tree's, and whether that requires writing the state file. */
  updatesLadder: boolean;
  writesLadderFile: boolean;
  builds: Iterable<PendingFile>;
  /** The files that are identical to one of `builds`, which is their reuse source once it is built. */
  copies: Iterable<PendingFile>;
  /** Paths at and below which nothing can be built. */
  blocked: Map<string, PlainError>;
  /** The old directories of moved originals. Each is removed once its renditions are at the new path. */
  moved: Iterable<Orphan>;
  /**
   * The directories that may contain metadata that is no longer in `keep`. Unless the run is refused, it is removed
   * from those that no build replaces.
   */
  droppedMetadataPaths: SpillList<string>;
  deletionCheck: DeletionCheckResult;
  /** Checks the removals that only a build detects, by the same rules as the others. */
  guard: RemovalGuard;
  /** Whether some orphans are deferred to a later run, since their originals may only have moved. */
  hasDeferredOrphans: boolean;
  /** Whether either tree contains a file. If not, the two directory arguments may be swapped. */
  hasFiles: boolean;
}

const BLOCKED_ERROR = {
  code: "refused",
  message: "Its path in the derived tree contains renditions whose removal was refused.",
} as const;

/** Throws if the entire run is refused. Refused removals are in the plan's `deletionCheck`. */
export async function createPlan(context: SyncContext, deferral?: DeferralFilter): Promise<Plan> {
  const { force, verify } = context.options;
  assertMounted(context);
  const scan = await scanDirectories(context);
  const mayBeEmpty = deferral !== undefined;
  await assertS3Prefix(context, scan, { mayBeEmpty });
  assertCorrectDirectories(context, scan, { mayBeEmpty });
  assertLadderKnown(context, scan);
  const guard = new RemovalGuard(context, scan);
  let matches = await matchOriginals(context, scan, deferral);
  const checkRemovals = () =>
    guard.checkRemovals(matches.missing, { isWrongDirectory: isWrongDirectory(context, scan, matches) });
  let deletionCheck = checkRemovals();
  // Denied directories can be huge, so they are searched only if a removal was refused.
  if (deletionCheck.refused.length > 0) {
    matches = await detectMovesToExcluded(context, scan, matches);
    deletionCheck = checkRemovals();
  }

  const { builds, copies, policyRemovals, blockingOrphans, moved, hasDeferredOrphans } = matches;
  const { stagingPaths, caseRenames, caseCollisions, droppedMetadataPaths, current, toVerify } = scan;
  const canRemove = ({ policyRemoval }: Removal) => force || policyRemoval;
  const unverifiedRemovals = scan.withoutManifest.filter(canRemove);
  const unverifiedFailures = scan.withoutManifest
    .filter((removal) => !canRemove(removal))
    .map(({ path }) => createFailedResult(path, createUnverifiedError()));
  const hasFiles = scan.builtCount + scan.pending.length > 0;
  // Empty originals may be an unmounted disk, and nothing is built that would need the new ladder.
  const isRefusedAsEmpty =
    deletionCheck.refusal && scan.pending.length + current.length + toVerify.length === 0;
  const recordedLadder =
    context.ladderOrigin.storedLadder ?? (scan.hasCustomLadder ? undefined : defaultLadder);
  const plan: Plan = {
    ...{ stagingPaths, caseRenames, caseCollisions, droppedMetadataPaths },
    ...{ copies, moved, deletionCheck, guard, hasDeferredOrphans, hasFiles },
    skipsAndFailures: chainIterables(scan.skipsAndFailures, deletionCheck.failures, unverifiedFailures),
    unchanged: verify ? [] : current,
    removals: chainIterables(policyRemovals, deletionCheck.allowed, unverifiedRemovals, blockingOrphans),
    newPolicies: scan.policies.listUnrecorded(),
    builds: chainIterables(builds, toVerify),
    blocked: new Map(),
    updatesLadder: hasFiles && !isRefusedAsEmpty,
    writesLadderFile: !isDeepStrictEqual(recordedLadder, context.ladder),
  };
  for (const { blockedPath } of deletionCheck.refused)
    if (blockedPath) plan.blocked.set(blockedPath, BLOCKED_ERROR);
  // If the originals are the wrong directory, nothing from them is published or recorded. Policy removals still
  // proceed.
  if (!isWrongDirectory(context, scan, matches)) return plan;
  const noBuilds = { builds: [], copies: [], caseCollisions: [], caseRenames: [] };
  return { ...plan, ...noBuilds, skipsAndFailures: [], newPolicies: [], updatesLadder: false };
}

/** Unlike a generator, the result can be iterated more than once. */
function chainIterables<T>(...parts: Iterable<T>[]): Iterable<T> {
  return {
    *[Symbol.iterator]() {
      for (const part of parts) yield* part;
    },
  };
}
