// Every request takes these steps: authorize, detect format, cache, queue, job, authorize again.
import { createFileChangedError, ProofsheetError } from "../common/errors.ts";
import { isSlowWorkerType } from "../common/job-resources.ts";
import type { Entry } from "../common/source.ts";
import type { FormatSettings } from "../config/settings.ts";
import type { Format } from "../formats/format.ts";
import type { Job, JobResult, JobRunner, RunOptions } from "../jobs/job.ts";
import {
  type CacheKey,
  type CacheName,
  type DetectedFile,
  type Detection,
  isAppendable,
  type Operation,
  type OperationContext,
  type Output,
  type Step,
  type StoredResult,
} from "../operations/operation.ts";
import { isSameOrAppended } from "../storage/change-token.ts";
import type { FileTree } from "../storage/file-tree.ts";
import type { PolicySnapshot } from "../storage/policy/policy.ts";
import { findUnchangedAssets, resolveAssetTokens } from "./assets.ts";
import { authorizeOutput, authorizePath } from "./authorize.ts";
import { detectFile } from "./detect.ts";
import { computeEtag } from "./etag.ts";
import { JOB_PENDING, NotModified, type PipelineRequest, type QueueTicket } from "./request.ts";

/** A file that changes during this many consecutive attempts is still being written. */
const MAX_ATTEMPT_COUNT = 3;

export interface ResultCache<Value = unknown> {
  get(key: CacheKey): Promise<{ result: StoredResult<Value>; source: "memory" | "disk" } | undefined>;
  set(key: CacheKey, result: StoredResult<Value>): void;
}

export interface PipelineOptions {
  storage: FileTree;
  formats: Format[];
  jobs: JobRunner;
  settings: FormatSettings;
  /** Decides when `work` runs. The library runs it at once, and a service queues it. */
  schedule<T>(
    ticket: QueueTicket,
    request: PipelineRequest,
    work: (options: RunOptions) => Promise<T>,
  ): Promise<T>;
  /** What a service caches between requests. Without it, outputs have no ETag. */
  state?: {
    caches: Record<CacheName, ResultCache>;
    detectFormat(entry: Entry, policy: PolicySnapshot, request: PipelineRequest): Promise<Detection>;
    getEngineVersion(format: Format): string;
    findRecentError(key: string): ProofsheetError | undefined;
    onPending(file: DetectedFile): void;
  };
}

/** Runs operations on the files of one storage. */
export class Pipeline {
  constructor(private readonly options: PipelineOptions) {}

  /**
   * Returns the output of `operation` for `request.path`, and never one that shows a file which the caller may not read.
   * @throws `JOB_PENDING` if the caller stops waiting first, and `NotModified` if it already has the output.
   */
  async run<Value>(operation: Operation<Value>, request: PipelineRequest): Promise<Output<Value>> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.#runAuthorized(operation, request, []);
      } catch (error) {
        const hasChanged = error instanceof ProofsheetError && error.retryable === "changed";
        if (!hasChanged || attempt === MAX_ATTEMPT_COUNT) throw error;
      }
    }
  }

  async #runAuthorized<Value>(
    operation: Operation<Value>,
    request: PipelineRequest,
    deniedAssets: string[],
  ): Promise<Output<Value>> {
    const { storage } = this.options;
    const { entry, policy } = await authorizePath(storage, request);
    let output: Output<Value>;
    try {
      output = await operation(entry, this.#createContext(request, policy, deniedAssets));
    } catch (error) {
      // Even an error reveals something about a file, which may have been denied during the wait.
      if (error !== JOB_PENDING && !(error instanceof NotModified)) await authorizePath(storage, request);
      throw error;
    }
    const newlyDenied = await authorizeOutput(storage, request, entry, output);
    // An image that shows a denied asset is rendered again without it, under another key.
    if (newlyDenied.length > 0)
      return this.#runAuthorized(operation, request, [...deniedAssets, ...newlyDenied].sort());
    if (request.hasEtag?.(output.etag)) throw new NotModified(output.etag);
    return output;
  }

  #createContext(request: PipelineRequest, policy: PolicySnapshot, deniedAssets: string[]): OperationContext {
    const { storage, settings, state } = this.options;
    const detectEntry = (entry: Entry) =>
      state?.detectFormat(entry, policy, request) ?? detectFile(entry, policy, this.options);
    return {
      storage,
      settings,
      policy,
      isPathAllowed: request.isPathAllowed,
      blockedAssets: request.assets ? deniedAssets : "all",
      detectFile: detectEntry,
      async detectFormat(entry) {
        const detection = await detectEntry(entry);
        if ("error" in detection) throw detection.error;
        return detection;
      },
      getEngineVersion: (format) => state?.getEngineVersion(format) ?? "",
      findRecentError: (key) => (request.refresh ? undefined : state?.findRecentError(key)),
      readCache: (key) => this.#readCache(key, request, policy),
      runJob: (step) => this.#runJob(step, request),
      runStep: async (step) => (await this.#readCache(step, request, policy)) ?? this.#runJob(step, request),
    };
  }

  async #readCache<Value>(
    cacheKey: CacheKey,
    request: PipelineRequest,
    policy: PolicySnapshot,
  ): Promise<Output<Value> | undefined> {
    const { storage, state } = this.options;
    const { key, cacheName } = cacheKey;
    const hit = cacheName && (await state?.caches[cacheName].get(cacheKey));
    const assetEntries = hit && (await findUnchangedAssets(hit.result.assets, storage, policy));
    if (hit && assetEntries) {
      // One key always has one type of value.
      const { value, etag, assets } = hit.result as StoredResult<Value>;
      return { value, etag, assets, source: hit.source, assetEntries };
    }
    // A result without assets has the ETag of its key, so the caller's copy stays valid after ours is evicted.
    const etag = request.hasEtag && computeEtag(storage.root + key);
    if (etag && request.hasEtag?.(etag)) throw new NotModified(etag);
    return undefined;
  }

  async #runJob<StepJob extends Job>(
    step: Step<StepJob>,
    request: PipelineRequest,
  ): Promise<Output<JobResult<StepJob>>> {
    const { storage, jobs, state } = this.options;
    const { key, cacheName, file, priority, isKilledOnAbort, inheritedAssets = [] } = step;
    const job = step.createJob();
    const logFields = { path: file?.entry.path ?? request.path, format: file?.format.name ?? "folder" };
    const isSlow = isSlowWorkerType(job.resources.workerType);
    const ticket = { key, cacheName, priority, isKilledOnAbort, isSlow, ...logFields };
    try {
      const result = await this.options.schedule(ticket, request, async (options) => {
        const value = await runAndValidate(jobs, job, step, options);
        if (file) await assertUnchanged(storage, file);
        const jobAssets = await resolveAssetTokens(step.getDependencies?.(value) ?? [], storage);
        const assets = [...inheritedAssets, ...jobAssets];
        const stored = { value, assets, etag: state ? computeEtag(storage.root + key, assets) : "" };
        if (cacheName && (step.isCacheable?.(value) ?? true)) state?.caches[cacheName].set(step, stored);
        return stored;
      });
      // The job's input and assets have just been looked up under the current policy. Only `isPathAllowed` remains,
      // and it may be slow enough for them to change again.
      return { ...result, source: "generated", isAuthorized: file !== undefined && !request.isPathAllowed };
    } catch (error) {
      if (error === JOB_PENDING && file) state?.onPending(file);
      throw error;
    }
  }
}

/** A local runner calls `parseResult` itself, so that it can kill the child. A result from Redis is validated here. */
async function runAndValidate<StepJob extends Job>(
  jobs: JobRunner,
  job: StepJob,
  step: Step<StepJob>,
  options: RunOptions,
): Promise<JobResult<StepJob>> {
  let isValidated = false;
  const parseResult = (value: unknown) => {
    const result = step.parseResult(value, job);
    isValidated = true;
    return result;
  };
  const result = await jobs.run(job, { ...options, parseResult });
  return isValidated ? result : parseResult(result);
}

/**
 * Throws if `entry` has changed or been denied. The child compares only size and mtime, which are valid on any machine.
 * The change token also detects a restored mtime.
 */
async function assertUnchanged(storage: FileTree, { entry, format }: DetectedFile): Promise<void> {
  const current = await storage.find(entry.path);
  const isUnchanged = isAppendable(format)
    ? isSameOrAppended(entry, current)
    : current?.changeToken === entry.changeToken;
  if (!isUnchanged) throw createFileChangedError();
}
