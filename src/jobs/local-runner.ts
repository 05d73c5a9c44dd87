import { getErrorMessage, ProofsheetError, type RetryReason } from "../common/errors.ts";
import type { StorageConfig } from "../storage/config-types.ts";
import { listPrivatePaths } from "../storage/storage-config.ts";
import type { Job, JobResult, JobRunner, RunOptions } from "./job.ts";
import type { Pool } from "./pool.ts";

/** Two crashes are attributed to the file, and kills never are. A changed file needs a new job. */
const maxAttemptsByReason: Record<Exclude<RetryReason, "out-of-memory">, number> = {
  killed: 4,
  crashed: 2,
  changed: 1,
  "needs-path": 2,
};

/** Runs jobs in `pool`, and retries retryable failures. Several storages can share a pool. */
export function createLocalJobRunner(storageConfig: StorageConfig, pool: Pool): JobRunner {
  return {
    prefetch: 2 * pool.slotCount,
    async run<J extends Job>(job: J, options: RunOptions = {}) {
      const failures: RetryReason[] = [];
      let { resources } = job;
      let lowMemoryMode = false;
      for (;;) {
        try {
          return (await pool.run(
            { ...job, resources },
            storageConfig,
            options,
            lowMemoryMode,
          )) as JobResult<J>;
        } catch (error) {
          const retryable = error instanceof ProofsheetError ? error.retryable : undefined;
          if (!retryable) throw error;
          if (retryable === "out-of-memory") {
            // Other jobs may have used the memory. Failing in exclusive mode is final, unless the job has a low-memory
            // mode.
            if (resources.isExclusive && (lowMemoryMode || !resources.canReduceMemory))
              throw new ProofsheetError("too-large", getErrorMessage(error));
            lowMemoryMode = resources.isExclusive === true;
            resources = { ...resources, isExclusive: true };
            continue;
          }
          if (retryable === "needs-path") resources = { ...resources, needsPath: true };
          failures.push(retryable);
          if (failures.filter((reason) => reason === retryable).length >= maxAttemptsByReason[retryable])
            throw error;
        }
      }
    },
    forStorage: (otherConfig) =>
      createLocalJobRunner(
        otherConfig.type === "upload"
          ? { ...otherConfig, excluded: listPrivatePaths(storageConfig) }
          : otherConfig,
        pool,
      ),
    close: () => pool.close(),
  };
}
