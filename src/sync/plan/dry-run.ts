import type { RenditionsJob } from "../build/job-types.ts";
import { createBuildJob, toFileResult } from "../jobs.ts";
import { hasDroppedAttribution } from "../manifest/recipe.ts";
import { isManifest } from "../output/rendition-directory.ts";
import type { FileResult } from "../report.ts";
import type { SyncContext } from "../sync-context.ts";
import { type DeletionCheckResult, isStillAbsent } from "./guards.ts";
import type { Plan } from "./plan.ts";
import type { PendingFile } from "./types.ts";

const REMOVED_ON_FAILURE =
  "Its renditions contain a copyright or author that is no longer in keep, so they are removed if the build fails.";

/** Reports what applying a plan would do. */
export async function reportPlan(context: SyncContext, plan: Plan): Promise<DeletionCheckResult> {
  const { report } = context;
  const removesMetadata = plan.droppedMetadataPaths.length > 0 && !plan.deletionCheck.refusal;
  /** The directories that are removed or replaced before the metadata removal step. */
  const removedOrReplaced = context.createSpillList<string>();
  /** The hashes of the originals whose renditions would not be published. */
  const unpublishedHashes = new Set<string | undefined>();

  function recordResult(file: PendingFile, result: FileResult): undefined {
    const { path, existingBuild, reuseSource, sha256 } = file;
    const isPublished = result.outcome !== "failed" && result.outcome !== "skipped";
    if (isPublished) removedOrReplaced.push(path);
    else unpublishedHashes.add(sha256);
    const previousBuild = existingBuild ?? reuseSource;
    const isRemovedOnFailure =
      removesMetadata &&
      result.outcome === "built" &&
      previousBuild &&
      shouldRemoveForAttribution(context, previousBuild.path);
    report.add(isRemovedOnFailure ? { ...result, note: REMOVED_ON_FAILURE } : result);
  }

  report.addPlannedResults(plan.skipsAndFailures, plan.unchanged);
  for (const removal of plan.removals) {
    if (!(await isStillAbsent(context, removal))) continue;
    removedOrReplaced.push(removal.path);
    if (!removal.hasMoved) report.addRemoved(removal.path, removal.cause);
  }
  await context.runBatch<RenditionsJob>({
    phase: "building",
    rounds: [plan.builds, plan.copies],
    async createJob(file) {
      const { existingBuild, reuseSource } = file;
      const job = await createBuildJob(context, file, plan.blocked);
      if ("outcome" in job) return recordResult(file, job);
      // Only a job can determine which existing renditions are valid.
      if (existingBuild || reuseSource?.outdated || reuseSource?.isGuess) return { ...job, task: "forecast" };
      return recordResult(file, toFileResult(file, { outcome: reuseSource ? "reused" : "built", bytes: 0 }));
    },
    onResult(file, jobResult) {
      const isReused = file.isCopy && "outcome" in jobResult && jobResult.outcome === "built";
      recordResult(file, toFileResult(file, isReused ? { outcome: "reused", bytes: 0 } : jobResult));
    },
  });
  if (removesMetadata) {
    for (const { path, sha256 } of plan.moved)
      if (!unpublishedHashes.has(sha256)) removedOrReplaced.push(path);
    await reportMetadataRemovals(context, plan, removedOrReplaced);
  }
  return plan.deletionCheck;
}

async function reportMetadataRemovals(
  context: SyncContext,
  { droppedMetadataPaths }: Plan,
  removedOrReplaced: Iterable<string>,
): Promise<void> {
  for (const chunk of droppedMetadataPaths.readChunks()) {
    const remaining = new Set(chunk);
    for (const path of removedOrReplaced) remaining.delete(path);
    for (const path of remaining) {
      await context.yieldIfDue();
      if (shouldRemoveForAttribution(context, path)) context.report.addRemoved(path, "dropped-attribution");
    }
  }
}

/** Whether the directory at `path` is removed unless a build replaces it. */
function shouldRemoveForAttribution({ tree, ladder }: SyncContext, path: string): boolean {
  const manifest = tree.readManifest(path);
  return isManifest(manifest) && hasDroppedAttribution(manifest, ladder);
}
