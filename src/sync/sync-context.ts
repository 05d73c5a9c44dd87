import { setMaxListeners } from "node:events";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import pMap from "p-map";
import { asProofsheetError, type ProofsheetError } from "../common/errors.ts";
import type {
  CacheSettings,
  ChildSettings,
  PolicySettings,
  PoolSettings,
  RedisSettings,
} from "../config/settings.ts";
import type { Format } from "../formats/format.ts";
import { loadFormats } from "../formats/table.ts";
import type { Job, JobResult, JobRunner } from "../jobs/job.ts";
import { RemoteStorage } from "../storage/backends/remote/storage.ts";
import { computeShortHash } from "../storage/change-token.ts";
import type { StorageConfig } from "../storage/config-types.ts";
import type { FileTree } from "../storage/file-tree.ts";
import { getPathWithin, resolveRealPathIfPossible } from "../storage/paths.ts";
import type { PolicySnapshot } from "../storage/policy/policy.ts";
import { createStorageConfig, getCacheDirectory } from "../storage/storage-config.ts";
import { defaultLadder, type Ladder } from "./manifest/ladder.ts";
import { applyLadderOptions, type LadderOptions } from "./manifest/ladder-options.ts";
import { buildRecipe } from "./manifest/recipe.ts";
import { NonMediaCache } from "./non-media-cache.ts";
import { DerivedTree } from "./output/derived-tree.ts";
import { withDerivedErrors } from "./output/errors.ts";
import { readLadder } from "./output/ladder-file.ts";
import { LocalOriginals } from "./plan/local-originals.ts";
import { assertDisjointDirectories, openOriginals } from "./plan/open-directories.ts";
import type { Originals } from "./plan/originals.ts";
import { RemoteOriginals } from "./plan/remote-originals.ts";
import type { PendingFile } from "./plan/types.ts";
import { ProgressTracker, type SyncProgress } from "./progress.ts";
import { type FileResult, SyncReport } from "./report.ts";
import { SpillList } from "./spill-list.ts";

export interface SyncRunOptions {
  /** Reads every original and rendition, and rebuilds missing or corrupt renditions. */
  verify?: boolean;
  /**
   * Overrides refusals: of removals, of a different originals directory, or of a new tree where the old one seems
   * unmounted.
   */
  force?: boolean;
  signal?: AbortSignal;
  onProgress?: (progress: SyncProgress) => void;
  onFile?: (result: FileResult) => void;
  /** Receives messages about what blocks progress: a Redis with no worker or, in a watch, an unmounted disk. */
  onNotice?: (message: string) => void;
}

export interface InternalSyncOptions {
  /** Builds the originals even if the derived tree has none of them. Removals are still guarded. */
  allowsReplacedOriginals?: boolean;
}

type JobSettings = ChildSettings & PoolSettings & RedisSettings;

/** At most one job per original. */
interface JobBatch<J extends Job<object>> {
  phase: SyncProgress["phase"];
  /** All jobs of one round finish before the next round begins. */
  rounds: Iterable<PendingFile>[];
  /** Returns `undefined` if `file` needs no job. */
  createJob(file: PendingFile): Promise<J | undefined>;
  /** Not called for a job that was aborted because the run stopped. */
  onResult(file: PendingFile, result: JobResult<J> | ProofsheetError, job: J): void;
}

const MAX_BLOCKING_MS = 20;

/**
 * Validates the two directories as a pair. Each is an absolute path or, for `originals`, an S3 URL, with symlinks not
 * yet resolved.
 */
export async function openSyncContext(
  originals: string,
  derived: string,
  settings: PolicySettings & CacheSettings & JobSettings,
  options: SyncRunOptions & InternalSyncOptions,
  getLadderChanges: (storedLadder?: Ladder) => LadderOptions,
): Promise<SyncContext> {
  const baseConfig = createStorageConfig(originals, settings);
  const storageConfig = { ...baseConfig, derived: resolveRealPathIfPossible(derived) };
  const storage = openOriginals(storageConfig);
  withDerivedErrors(() => assertDisjointDirectories(storageConfig, storageConfig.derived));
  const recordPath = join(getCacheDirectory(settings), "proofsheet-trees", computeShortHash(derived));
  const isRecordInOriginals = getPathWithin(storageConfig.root, recordPath);
  const tree = new DerivedTree(storageConfig.derived, isRecordInOriginals ? undefined : recordPath);
  const storedLadder = readLadder(tree.root);
  const changes = getLadderChanges(storedLadder);
  const ladder = applyLadderOptions(storedLadder ?? defaultLadder, changes);
  const hasLadderOptions = Object.values(changes).some((value) => value !== undefined);
  const ladderOrigin = { storedLadder, hasLadderOptions };
  const formats = await loadFormats(settings);
  return new SyncContext(storage, tree, storageConfig, formats, settings, options, ladder, ladderOrigin);
}

/** The state shared by the steps of one sync run. */
export class SyncContext {
  /** One policy snapshot is used for the entire plan. Each job reloads the policy. */
  readonly policy: PolicySnapshot;
  readonly originals: Originals;
  /** Only for an object store, where each read is a request. */
  readonly nonMediaCache?: NonMediaCache;
  readonly report: SyncReport;
  readonly signal: AbortSignal;
  readonly #abortController = new AbortController();
  readonly #spillLists: SpillList<unknown>[] = [];
  #jobRunner?: JobRunner;
  #lastYieldMs = performance.now();

  constructor(
    readonly storage: FileTree,
    readonly tree: DerivedTree,
    readonly storageConfig: StorageConfig,
    readonly formats: Format[],
    readonly settings: JobSettings,
    readonly options: SyncRunOptions & InternalSyncOptions,
    readonly ladder: Ladder,
    /** The ladder in the tree's state file, and whether any ladder option was passed. */
    readonly ladderOrigin: { storedLadder?: Ladder; hasLadderOptions: boolean },
  ) {
    this.policy = storage.policy.getSnapshot();
    const yieldIfDue = () => this.yieldIfDue();
    this.originals =
      storage instanceof RemoteStorage
        ? new RemoteOriginals(storage, this.policy, yieldIfDue)
        : new LocalOriginals(storage, this.policy, yieldIfDue);
    if (storage.isRemote && tree.recordPath) {
      const recipes = formats.map((format) => buildRecipe(format, defaultLadder)).join();
      this.nonMediaCache = new NonMediaCache(`${tree.recordPath}-other-kinds`, computeShortHash(recipes));
    }
    this.report = new SyncReport(options.onFile);
    const callerSignals = options.signal ? [options.signal] : [];
    this.signal = AbortSignal.any([this.#abortController.signal, ...callerSignals]);
    setMaxListeners(0, this.signal);
  }

  createSpillList<T>(): SpillList<T> {
    const list = new SpillList<T>();
    this.#spillLists.push(list);
    return list;
  }

  /** Planning uses synchronous system calls, which are several times as fast but block the event loop. */
  get shouldYield(): boolean {
    return performance.now() - this.#lastYieldMs > MAX_BLOCKING_MS;
  }

  /** Yields to the event loop if `shouldYield`, and throws if the run is aborted. */
  async yieldIfDue(): Promise<void> {
    if (this.shouldYield) {
      await setImmediate();
      this.#lastYieldMs = performance.now();
    }
    this.signal.throwIfAborted();
  }

  /** Keeps as many jobs submitted as the children can run. A batch without jobs starts no child and needs no Redis. */
  async runBatch<J extends Job<object>>(batch: JobBatch<J>): Promise<void> {
    const progressTracker = new ProgressTracker(batch.phase, this.options.onProgress);
    for (const files of batch.rounds) for (const { size } of files) progressTracker.addFile(size);
    progressTracker.reportProgress();
    for (const files of batch.rounds) await this.#runRound(files, batch, progressTracker);
  }

  async #runRound<J extends Job<object>>(
    files: Iterable<PendingFile>,
    { createJob, onResult }: JobBatch<J>,
    progressTracker: ProgressTracker,
  ): Promise<void> {
    const { signal, options } = this;
    const yieldIfDue = () => this.yieldIfDue();
    const queue = (async function* () {
      for (const file of files) {
        await yieldIfDue();
        const job = await createJob(file);
        if (job) yield { file, job };
        else progressTracker.finishFile(file.path, file.size, false);
      }
    })();
    const { value: first } = await queue.next();
    if (!first) return;
    this.#jobRunner ??= await this.#openJobRunner();
    const runner = this.#jobRunner;

    const runJob = async ({ file, job }: typeof first) => {
      const { path, size } = file;
      const onProgress = (fraction: number) => progressTracker.updateFile(path, size, fraction);
      const result = await runner.run(job, { signal, onProgress }).catch((error) => asProofsheetError(error));
      if (result instanceof Error && signal.aborted) return;
      onResult(file, result, job);
      const requiredWork = !("outcome" in result) || result.outcome === "built" || !!options.verify;
      progressTracker.finishFile(path, size, requiredWork);
    };
    await pMap(prependItem(first, queue), (item) => runJob(item).catch((error) => this.stop(error)), {
      concurrency: runner.prefetch,
    });
    signal.throwIfAborted();
  }

  async #openJobRunner(): Promise<JobRunner> {
    const { storageConfig, settings, options } = this;
    const { openJobRunner } = await import("../jobs/open-runner.ts");
    const runner = await openJobRunner(storageConfig, settings, options);
    // With Redis, each worker wraps its own runner.
    if (settings.redis) return runner;
    return (await import("./build/runner.ts")).withSyncJobs(runner, storageConfig, settings);
  }

  stop(reason?: unknown): void {
    this.#abortController.abort(reason);
  }

  /** Aborts the run, and resolves when the local children have exited. */
  async close(): Promise<void> {
    this.stop();
    await this.#jobRunner?.close();
    this.#jobRunner = undefined;
    for (const list of this.#spillLists.splice(0)) list.close();
  }
}

async function* prependItem<T>(first: T, remaining: AsyncIterable<T>): AsyncGenerator<T> {
  yield first;
  yield* remaining;
}
