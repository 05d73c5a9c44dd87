import { createFileChangedError, createShutdownError, ProofsheetError } from "../../common/errors.ts";
import type { ChildSettings } from "../../config/settings.ts";
import { loadFormats } from "../../formats/table.ts";
import type { Job, JobResult, JobRunner, RunOptions } from "../../jobs/job.ts";
import type { StorageConfig } from "../../storage/config-types.ts";
import type { FileTree } from "../../storage/file-tree.ts";
import { openStorage } from "../../storage/storage-config.ts";
import { buildRecipe } from "../manifest/recipe.ts";
import { DerivedTree } from "../output/derived-tree.ts";
import type { HashJob, RenditionsJob } from "./job-types.ts";
import { Original } from "./original.ts";
import { buildRenditions } from "./renditions.ts";

type SyncJob = HashJob | RenditionsJob;

/**
 * Wraps a local `runner`. The jobs of `sync` run in this process, which alone accesses the derived tree, and submit
 * their parsing and encoding to `runner`. Any other job is passed through.
 */
export function withSyncJobs(
  runner: JobRunner,
  storageConfig: StorageConfig,
  settings: ChildSettings,
): JobRunner {
  const abortControllers = new Map<Promise<unknown>, AbortController>();
  let storage: FileTree | undefined;

  async function createBuildContext(job: RenditionsJob, original: Original) {
    if (!storageConfig.derived)
      throw new ProofsheetError("refused", "The worker was started without --derived.");
    const format = (await loadFormats(settings)).find(({ name }) => name === job.format);
    if (!format || job.recipe !== buildRecipe(format, job.ladder))
      throw new ProofsheetError("refused", "The worker runs another version of proofsheet than this sync.");
    return { job, original, format, settings, tree: new DerivedTree(storageConfig.derived) };
  }

  async function runSyncJob(job: SyncJob, options: RunOptions & { signal: AbortSignal }) {
    options.signal.throwIfAborted();
    storage ??= openStorage(storageConfig);
    const original = await Original.open(job, storage, runner, options);
    try {
      if (job.task === "hash") return { sha256: await original.computeSha256() };
      return await buildRenditions(await createBuildContext(job, original));
    } catch (error) {
      throw (await original.source.isUnchanged()) ? error : createFileChangedError();
    } finally {
      original.close();
    }
  }

  return {
    prefetch: runner.prefetch,
    async run<J extends Job>(job: J, options: RunOptions = {}) {
      if (!isSyncJob(job)) return runner.run(job, options);
      // `AbortSignal.any` would retain an entry in the run's signal for every job.
      const controller = new AbortController();
      const onAbort = () => controller.abort(options.signal?.reason);
      if (options.signal?.aborted) onAbort();
      options.signal?.addEventListener("abort", onAbort);
      const result = runSyncJob(job, { ...options, signal: controller.signal });
      abortControllers.set(result, controller);
      try {
        return (await result) as JobResult<J>;
      } finally {
        abortControllers.delete(result);
        options.signal?.removeEventListener("abort", onAbort);
      }
    },
    /** Also waits until the aborted jobs have removed their staging directories. */
    async close() {
      for (const controller of abortControllers.values()) controller.abort(createShutdownError());
      await Promise.all([runner.close(), Promise.allSettled(abortControllers.keys())]);
    },
  };
}

function isSyncJob(job: Job): job is SyncJob {
  return ["hash", "renditions", "forecast"].includes(job.task);
}
