import { mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { joinChildPath } from "../../storage/paths.ts";
import type { RenditionsJob } from "../build/job-types.ts";
import { createBuildJob, toFileResult } from "../jobs.ts";
import {
  createUnmountedError,
  throwDerivedError,
  toPlainDerivedError,
  withDerivedErrors,
} from "../output/errors.ts";
import { readLadder, writeLadder } from "../output/ladder-file.ts";
import { hasNameCollision, renameCase } from "../output/letter-case.ts";
import { hasWriterExited } from "../output/partial-name.ts";
import { listPartials, removePartial } from "../output/partials.ts";
import { removeRenditions } from "../output/remove.ts";
import { isBuiltFrom } from "../output/rendition-directory.ts";
import {
  appendToStateFile,
  isTreeRoot,
  markTreeRoot,
  POLICIES_STATE_FILE,
  REFUSAL_STATE_FILE,
  replaceStateFile,
} from "../output/state-files.ts";
import { type DeletionCheckResult, isStillAbsent } from "../plan/guards.ts";
import { createReplacedOrphan } from "../plan/match.ts";
import { createCaseCollisionError } from "../plan/pairing.ts";
import type { Plan } from "../plan/plan.ts";
import type { Orphan, Removal } from "../plan/types.ts";
import { createFailedResult, type FileResult } from "../report.ts";
import type { SyncContext } from "../sync-context.ts";
import { removeDroppedMetadata } from "./remove-metadata.ts";
import { StagedCopies } from "./staged-copies.ts";

/**
 * The run stops after this many consecutive `disk-full` errors. After one, a smaller file may still fit.
 */
const MAX_CONSECUTIVE_DISK_FULL_ERRORS = 5;

/** Applies a plan to the derived tree, and returns the final `DeletionCheckResult`. */
export class PlanApplier {
  /** The directories in which a writer may have left a partial directory. */
  readonly #directoriesToClean: Set<string>;
  /** The originals whose jobs failed. */
  readonly #failedPaths = new Set<string>();
  /** The hashes of the originals whose renditions were not published. */
  readonly #unpublishedHashes = new Set<string | undefined>();
  /** The originals that were overwritten with an unsupported format, with their unreported failures. */
  readonly #replacedOrphans = new Map<Orphan, FileResult>();
  readonly #stagedCopies: StagedCopies;

  constructor(
    private readonly context: SyncContext,
    private readonly plan: Plan,
  ) {
    this.#stagedCopies = new StagedCopies(context.tree);
    this.#directoriesToClean = new Set(plan.stagingPaths.map((path) => dirname(path)));
  }

  async apply(): Promise<DeletionCheckResult> {
    const { context, plan } = this;
    const { tree, report } = context;
    withDerivedErrors(() => this.#prepareTree());
    report.addPlannedResults(plan.skipsAndFailures, plan.unchanged);
    let isComplete = false;
    try {
      await this.#cleanPartials({ abandonedOnly: true });
      for (const { reuseSource } of plan.builds) {
        if (reuseSource?.needsStagedCopy)
          await context.yieldIfDue().then(() => this.#stagedCopies.create(reuseSource.path));
      }
      for (const removal of plan.removals) await this.#applyRemoval(removal);
      if (plan.newPolicies.length > 0) appendToStateFile(tree.root, POLICIES_STATE_FILE, plan.newPolicies);
      // A refusal is recorded before the builds, so that it constrains the next run even if this one is killed.
      if (plan.deletionCheck.refused.length > 0)
        replaceStateFile(tree.root, REFUSAL_STATE_FILE, plan.deletionCheck.stateLines);
      // The ladder is also recorded first, so that a sync without options completes an interrupted ladder change.
      if (plan.updatesLadder && plan.writesLadderFile)
        await writeLadder(tree, context.ladder).catch(throwDerivedError);
      await this.#runBuilds();
      for (const orphan of plan.moved)
        if (!this.#unpublishedHashes.has(orphan.sha256)) await this.#applyRemoval(orphan);
      const deletionCheck = await this.#removeReplaced();
      // A refused run may have the wrong originals, so the correct ones may still replace every directory.
      if (!deletionCheck.refusal) await this.#removeDroppedMetadata();
      if (deletionCheck.refused.length > 0 || !plan.hasDeferredOrphans)
        replaceStateFile(tree.root, REFUSAL_STATE_FILE, deletionCheck.stateLines);
      context.nonMediaCache?.save();
      isComplete = true;
      return deletionCheck;
    } finally {
      await context.close();
      this.#stagedCopies.removeAll();
      await this.#cleanPartials({ abandonedOnly: !isComplete });
    }
  }

  #prepareTree(): void {
    const { tree } = this.context;
    const { hasFiles, caseRenames, caseCollisions, blocked } = this.plan;
    mkdirSync(tree.root, { recursive: true });
    if (hasFiles) markTreeRoot(tree);
    // The tree may be copied to a server with a case-sensitive file system.
    for (const [from, to] of caseRenames) renameCase(tree, from, to);
    for (const { directory, name, collidingName } of caseCollisions)
      if (hasNameCollision(tree, collidingName, name))
        blocked.set(joinChildPath(directory, name), createCaseCollisionError(name, collidingName));
  }

  async #runBuilds(): Promise<void> {
    const { context, plan } = this;
    const { tree } = context;
    const hasRootMarker = isTreeRoot(tree.root);
    let diskFullCount = 0;
    await context.runBatch<RenditionsJob>({
      phase: "building",
      rounds: [plan.builds, plan.copies],
      createJob: async (file) => {
        if (hasRootMarker && !isTreeRoot(tree.root)) throw createUnmountedError();
        const job = await createBuildJob(context, file, plan.blocked);
        if ("outcome" in job) {
          this.#unpublishedHashes.add(file.sha256);
          return void context.report.add(job);
        }
        if (job.reuseSource && file.reuseSource?.needsStagedCopy)
          job.reuseSource = this.#stagedCopies.getPath(job.reuseSource);
        if (file.removesDirectoryFirst)
          this.#tryChange(file.path, () => removeRenditions(tree, file.path, "unverified"));
        this.#directoriesToClean.add(dirname(file.path));
        return job;
      },
      onResult: (file, jobResult, { format }) => {
        const { path, existingBuild, sha256, size } = file;
        const result = toFileResult(file, jobResult);
        if (jobResult instanceof Error) this.#failedPaths.add(path);
        else if (jobResult.outcome === "skipped") context.nonMediaCache?.add(file);
        const isOverwritten =
          existingBuild && (sha256 ? sha256 !== existingBuild.sha256 : size !== existingBuild.size);
        // RAW files are exempt: "unsupported" may only mean that the copy was truncated, so the renditions are
        // retained.
        if (isOverwritten && result.code === "unsupported" && format !== "raw") {
          const orphan = createReplacedOrphan(file, existingBuild, "unsupported");
          return void this.#replacedOrphans.set(orphan, result);
        }
        if (result.outcome === "failed" || result.outcome === "skipped") this.#unpublishedHashes.add(sha256);
        context.report.add(result);
        diskFullCount = result.code === "disk-full" ? diskFullCount + 1 : 0;
        if (diskFullCount >= MAX_CONSECUTIVE_DISK_FULL_ERRORS) context.stop(jobResult);
      },
    });
  }

  /** Only a decoder can detect that a file is unsupported, so the guard checks these removals after the builds. */
  async #removeReplaced(): Promise<DeletionCheckResult> {
    const { guard, deletionCheck: earlierCheck } = this.plan;
    if (this.#replacedOrphans.size === 0) return earlierCheck;
    const deletionCheck = guard.checkRemovals(this.#replacedOrphans.keys(), { earlier: earlierCheck });
    for (const orphan of deletionCheck.allowed) await this.#applyRemoval(orphan);
    for (const failedResult of this.#replacedOrphans.values()) this.context.report.add(failedResult);
    return deletionCheck;
  }

  /** Runs last, so that renditions are removed only if no build could replace them. */
  async #removeDroppedMetadata(): Promise<void> {
    const { tree, report, ladder } = this.context;
    for (const path of this.plan.droppedMetadataPaths) {
      await this.context.yieldIfDue();
      try {
        // A concurrent sync may have re-enabled the metadata.
        if (await removeDroppedMetadata(tree, path, readLadder(tree.root) ?? ladder))
          report.addRemoved(path, "dropped-attribution");
      } catch (error) {
        report.add(createFailedResult(path, toPlainDerivedError(error)));
      }
    }
  }

  async #applyRemoval(removal: Removal): Promise<void> {
    const { tree, report, options } = this.context;
    const { path, policyRemoval, hasMoved } = removal;
    if (!(await isStillAbsent(this.context, removal))) return;
    const removalScope = options.force || policyRemoval ? "all" : "verified";
    if (this.#tryChange(path, () => removeRenditions(tree, path, removalScope)) && !hasMoved)
      report.addRemoved(path, removal.cause);
  }

  /** An error in the derived tree fails only `path`, and the run continues. */
  #tryChange(path: string, change: () => boolean): boolean {
    try {
      return change();
    } catch (error) {
      this.context.report.add(createFailedResult(path, toPlainDerivedError(error)));
      return false;
    }
  }

  /**
   * Removes the partial directories of writers that have exited and, unless `abandonedOnly`, those of originals that
   * are built, deleted or failed. A writer on another machine may still be running, but its output is then redundant.
   */
  async #cleanPartials({ abandonedOnly }: { abandonedOnly: boolean }): Promise<void> {
    const { tree, report, storage, policy } = this.context;
    const isWriterRedundant = async (path: string) => {
      const original = await storage.find(path, policy);
      if (original?.type !== "file" || this.#failedPaths.has(path)) return true;
      return isBuiltFrom(tree.readManifest(path), original);
    };
    const partials = [...this.#directoriesToClean].flatMap((directory) => listPartials(tree, directory));
    for (const partial of partials) {
      try {
        const isAbandoned =
          hasWriterExited(partial) || (!abandonedOnly && (await isWriterRedundant(partial.originalPath)));
        // An original may have any name, even that of a partial directory.
        if (isAbandoned && !(await storage.find(partial.path, policy))) removePartial(tree, partial);
      } catch (error) {
        if (!abandonedOnly) report.add(createFailedResult(partial.path, toPlainDerivedError(error)));
      }
    }
  }
}
