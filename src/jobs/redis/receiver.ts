import { type Job as BullJob, Worker as Consumer } from "bullmq";
import pLimit from "p-limit";
import { asProofsheetError, ProofsheetError } from "../../common/errors.ts";
import type { ChildSettings, PoolSettings, RedisSettings } from "../../config/settings.ts";
import type { StorageConfig } from "../../storage/config-types.ts";
import {
  isFileJob,
  JOB_ABANDONED_ERROR,
  type Job,
  type JobOutcome,
  type JobRunner,
  type RunOptions,
} from "../job.ts";
import { createLocalJobRunner } from "../local-runner.ts";
import { Pool } from "../pool.ts";
import { Connection, runPeriodically } from "./connection.ts";
import {
  getQueueName,
  type JobEnvelope,
  type JobReply,
  REDIS_KEY_PREFIX,
  SPEEDS,
  serializeResult,
} from "./protocol.ts";
import { TreeFinder } from "./tree-discovery.ts";
import { WaiterSet } from "./waiters.ts";

type QueuedJob = BullJob<JobEnvelope, JobReply>;

interface ReceiverHooks {
  onNotice(message: string): void;
  onOutcome(outcome: JobOutcome): void;
  /** Returns a runner that adds the tasks that run in this process, and passes any other job to `runner`. */
  wrapRunner(runner: JobRunner, config: StorageConfig): JobRunner;
}

const TREE_POLL_INTERVAL_MS = 250;
const PROGRESS_INTERVAL_MS = 1000;
// A crashed worker's lock expires within 10 s, and two stall checks later its job is requeued.
const stalledJobOptions = {
  lockDuration: 10_000,
  lockRenewTime: 2500,
  stalledInterval: 4000,
  maxStalledCount: 20,
};
const MAX_EXCLUSIVE_ATTEMPTS = 2;

/** Consumes jobs from BullMQ and runs them in a local pool. */
export class Receiver {
  readonly #connection: Connection;
  readonly #pool: Pool;
  readonly #consumers = new Set<Consumer<JobEnvelope, JobReply>>();
  readonly #activeRunners = new Set<JobRunner>();
  readonly #stopPolling: (() => void)[];
  readonly #runSerially = pLimit(1);
  #isStopping = false;

  constructor(
    configs: StorageConfig[],
    settings: RedisSettings & PoolSettings & ChildSettings,
    private readonly hooks: ReceiverHooks,
  ) {
    this.#pool = new Pool(settings);
    this.#connection = new Connection(settings.redis as string, hooks.onNotice);
    this.#stopPolling = configs.map((config) => {
      const finder = new TreeFinder(this.#connection.client, config);
      const unsubscribeByTree = new Map<string, () => void>();
      const pollTrees = async () => {
        const trees = await finder.findMatchingTrees();
        if (this.#isStopping) return;
        for (const tree of trees)
          if (!unsubscribeByTree.has(tree)) unsubscribeByTree.set(tree, this.#subscribeToTree(tree, config));
        for (const [tree, unsubscribe] of unsubscribeByTree)
          if (!trees.includes(tree) && unsubscribeByTree.delete(tree)) unsubscribe();
      };
      return runPeriodically(TREE_POLL_INTERVAL_MS, pollTrees, hooks.onNotice);
    });
  }

  /** Stops consuming jobs, and waits until running jobs finish or `timeout` settles. */
  async close(timeout: Promise<unknown>): Promise<void> {
    this.#isStopping = true;
    for (const stop of this.#stopPolling) stop();
    if (this.#connection.isReady)
      await Promise.race([Promise.all([...this.#consumers].map((consumer) => consumer.pause())), timeout]);
    // Close before the pool, so that an interrupted job is requeued and not reported as failed.
    await this.#connection.close([...this.#consumers].map((consumer) => consumer.close(true)));
    await Promise.all([this.#pool, ...this.#activeRunners].map((runner) => runner.close()));
  }

  /** Returns a function that unsubscribes once the running jobs finish. */
  #subscribeToTree(tree: string, config: StorageConfig): () => void {
    const consumers = SPEEDS.map((speed) => {
      const consumer = new Consumer<JobEnvelope, JobReply>(
        getQueueName(tree, speed),
        (bullJob, _token, signal) => {
          const { deny, isCancelable } = bullJob.data;
          const processJob = (abandonSignal?: AbortSignal) =>
            this.#processJob(bullJob, withDenyGlobs(config, deny), { signal, abandonSignal });
          const waiters = new WaiterSet(this.#connection.client, bullJob.queueName, `${bullJob.id}`);
          return isCancelable ? waiters.watch(processJob) : processJob();
        },
        {
          connection: this.#connection.client,
          prefix: REDIS_KEY_PREFIX,
          concurrency: speed === "slow" ? this.#pool.slowSlotCount : this.#pool.slotCount,
          runRetryDelay: 1000,
          ...stalledJobOptions,
        },
      );
      // Another worker has taken over the job.
      consumer.on("lockRenewalFailed", (ids) => ids.map((id) => consumer.cancelJob(id)));
      consumer.on("error", () => {});
      consumer.once("closed", () => this.#consumers.delete(consumer));
      this.#consumers.add(consumer);
      return consumer;
    });
    this.hooks.onNotice(`Working for tree ${tree}.`);
    return () => void Promise.allSettled(consumers.map((consumer) => consumer.close()));
  }

  async #processJob(
    bullJob: QueuedJob,
    config: StorageConfig,
    { signal, abandonSignal }: Pick<RunOptions, "signal" | "abandonSignal">,
  ): Promise<JobReply> {
    const { job } = bullJob.data;
    const startedAt = performance.now();
    let reportedAt = startedAt;
    const onProgress = (fraction: number) => {
      if (performance.now() - reportedAt < PROGRESS_INTERVAL_MS) return;
      reportedAt = performance.now();
      bullJob.updateProgress(fraction).catch(() => {});
    };
    const runner = this.hooks.wrapRunner(createLocalJobRunner(config, this.#pool), config);
    this.#activeRunners.add(runner);
    // Only this process may grant a child write access to a directory.
    const runJob = (jobToRun: Job) =>
      runner.run({ ...jobToRun, outputDirectory: undefined }, { signal, abandonSignal, onProgress });
    const logFields = isFileJob(job)
      ? { path: job.path, format: job.format }
      : { path: "", format: "folder" };
    try {
      const wasStalled = bullJob.stalledCounter > 0;
      const result = await (wasStalled ? this.#retryExclusively(bullJob, runJob) : runJob(job));
      this.hooks.onOutcome({ ...logFields, ms: performance.now() - startedAt });
      return serializeResult(result);
    } catch (cause) {
      const error = asProofsheetError(cause, signal?.aborted ? "busy" : "internal");
      this.hooks.onOutcome({ ...logFields, ms: performance.now() - startedAt, error });
      return error === JOB_ABANDONED_ERROR ? { isCanceled: true } : { error: error.toPlain() };
    } finally {
      this.#activeRunners.delete(runner);
    }
  }

  /** A worker's crash interrupts all its jobs. Retrying each exclusively shows whether one was the cause. */
  #retryExclusively<T>(bullJob: QueuedJob, runJob: (job: Job) => Promise<T>): Promise<T> {
    const { job, exclusiveAttemptCount = 0 } = bullJob.data;
    return this.#runSerially(async () => {
      const message = "Every worker that started this job exited before completing it.";
      if (exclusiveAttemptCount >= MAX_EXCLUSIVE_ATTEMPTS) throw new ProofsheetError("internal", message);
      await bullJob.updateData({ ...bullJob.data, exclusiveAttemptCount: exclusiveAttemptCount + 1 });
      return runJob({ ...job, resources: { ...job.resources, isExclusive: true } });
    });
  }
}

function withDenyGlobs(config: StorageConfig, deny: string[]): StorageConfig {
  return { ...config, policy: { ...config.policy, deny: [...config.policy.deny, ...deny] } };
}
