import { join } from "node:path";
import { LRUCache } from "lru-cache";
import { ProofsheetError } from "../common/errors.ts";
import { MiB } from "../common/units.ts";
import type { Settings } from "../config/settings.ts";
import type { Format } from "../formats/format.ts";
import { loadFormats } from "../formats/table.ts";
import type { JobOutcome, JobRunner } from "../jobs/job.ts";
import { openJobRunner } from "../jobs/open-runner.ts";
import type { Operation, Output } from "../operations/operation.ts";
import type { StorageConfig } from "../storage/config-types.ts";
import type { FileTree } from "../storage/file-tree.ts";
import {
  CACHE_SUBDIRECTORIES,
  getCacheDirectory,
  openAndVerifyRoot,
  openStorage,
} from "../storage/storage-config.ts";
import { DetectionCache } from "./detection-cache.ts";
import { computeEngineVersion } from "./engine-version.ts";
import { ImageCache } from "./image-cache.ts";
import { createMemoryCache } from "./memory-cache.ts";
import { Pipeline, type PipelineOptions } from "./pipeline.ts";
import type { PipelineRequest } from "./request.ts";
import { RequestQueue } from "./request-queue.ts";
import { assertUploadSize, withUploadTempFile } from "./upload/temp-file.ts";
import type { Upload } from "./upload/upload.ts";
import { WarmUp } from "./warm-up.ts";

const ENGINE_VERSION_TTL_MS = 2000;
/** Enough for about 30,000 photos. */
const METADATA_CACHE_BYTES = 8 * MiB;
const STREAM_INDEX_CACHE_BYTES = 8 * MiB;

export interface ServiceHooks {
  /** Called when something delays the work, such as an unreachable Redis. */
  onNotice?: (message: string) => void;
  onOutcome?: (outcome: JobOutcome) => void;
  onCacheError: (error: unknown) => void;
}

export interface UploadRequest extends Pick<PipelineRequest, "getClientId"> {
  upload: Upload;
  /** Whether the operation needs the complete file, even if its format reads only the start. */
  needsFullContent: boolean;
  /** How long to wait for an upload slot, and again for a queue slot once the upload has arrived. */
  capacityWaitMs: number;
  /** Cancels the upload and its job. */
  signal: AbortSignal;
}

export function createUploadOnRedisError(): ProofsheetError {
  return new ProofsheetError(
    "bad-request",
    'Workers on Redis cannot read an upload, which stays on this machine. Serve the route "upload" from a service without redis.',
  );
}

/** The pipeline of one storage, with a bounded queue and caches. */
export class FileService {
  readonly storage: FileTree;
  readonly formats: Format[];
  readonly queue: RequestQueue;
  readonly warmUp: WarmUp;
  readonly #pipeline: Pipeline;
  readonly #imageCaches: ImageCache[];

  /** Opens the service of `config` on the back end that `settings` select. */
  static async open(config: StorageConfig, settings: Settings, hooks: ServiceHooks): Promise<FileService> {
    const storage = await openAndVerifyRoot(config);
    const formats = await loadFormats(settings);
    const jobs = await openJobRunner(config, settings, hooks);
    return new FileService({ storage, formats, jobs, settings }, hooks);
  }

  constructor(
    private readonly backend: Pick<PipelineOptions, "storage" | "formats" | "jobs"> & { settings: Settings },
    hooks: ServiceHooks,
  ) {
    const { storage, formats, jobs, settings } = backend;
    this.storage = storage;
    this.formats = formats;
    this.queue = new RequestQueue(settings, hooks.onOutcome);
    this.warmUp = new WarmUp(jobs, settings);
    const createImageCache = (limits: Settings["cache"], section: string) =>
      new ImageCache(limits, join(getCacheDirectory(settings), section), storage.root, hooks.onCacheError);
    const thumbnails = createImageCache(settings.cache, CACHE_SUBDIRECTORIES[0]);
    const previews = createImageCache(settings.previewCache, CACHE_SUBDIRECTORIES[1]);
    this.#imageCaches = [thumbnails, previews];
    const metadata = createMemoryCache(METADATA_CACHE_BYTES);
    const streamIndexes = createMemoryCache(STREAM_INDEX_CACHE_BYTES);
    const detections = new DetectionCache(backend, settings.queue.abandonedMs);
    const engineVersions = new LRUCache<Format, string>({
      max: 256,
      ttl: ENGINE_VERSION_TTL_MS,
      memoMethod: (format) => computeEngineVersion(format, settings),
    });
    this.#pipeline = new Pipeline({
      ...backend,
      schedule: (ticket, request, work) => {
        this.warmUp.stop();
        const onNoIdleChild = () => this.warmUp.addChild();
        return this.queue.schedule(ticket, request, (options) =>
          work(options.isLarge ? { ...options, onNoIdleChild } : options),
        );
      },
      state: {
        caches: { thumbnails, previews, metadata, streamIndexes },
        detectFormat: (entry, policy, request) => detections.detectFormat(entry, policy, request),
        getEngineVersion: (format) => engineVersions.memo(format),
        findRecentError: (key) => this.queue.findTileError(key),
        onPending: (file) => detections.recordPending(file),
      },
    });
  }

  /** See `Pipeline.run`. */
  run<Value>(operation: Operation<Value>, request: PipelineRequest): Promise<Output<Value>> {
    return this.#pipeline.run(operation, request);
  }

  /** For callers in this process: waits without a deadline, and rejects with the reason of `signal` if it aborts. */
  async runToCompletion<Value>(
    operation: Operation<Value>,
    path: string,
    { signal, assets }: { signal?: AbortSignal; assets?: boolean },
  ): Promise<Output<Value>> {
    signal?.throwIfAborted();
    const request = { path, assets, capacityDeadline: Infinity, getSignal: () => signal };
    return this.run(operation, request).finally(() => signal?.throwIfAborted());
  }

  /** Runs `operation` on an upload, which takes a queue slot only when it has arrived. Nothing is cached. */
  async runOnUpload<Value>(operation: Operation<Value>, request: UploadRequest): Promise<Output<Value>> {
    const { upload, needsFullContent, capacityWaitMs, getClientId } = request;
    const { formats, jobs, settings } = this.backend;
    if (!jobs.forStorage) throw createUploadOnRedisError();
    assertUploadSize(upload.size, settings);
    const createWait = (signal: AbortSignal) => ({
      capacityDeadline: performance.now() + capacityWaitMs,
      getSignal: () => signal,
      getClientId,
    });
    return this.queue.admitUpload(createWait(request.signal), ({ dequeueSignal }) => {
      const signal = AbortSignal.any([request.signal, dequeueSignal as AbortSignal]);
      return withUploadTempFile(upload, { formats, settings, needsFullContent, signal }, (config) =>
        new Pipeline({
          storage: openStorage(config),
          formats,
          jobs: jobs.forStorage?.(config) as JobRunner,
          settings,
          schedule: (ticket, _request, work) => this.queue.scheduleUpload(ticket, createWait(signal), work),
        }).run(operation, { path: upload.name }),
      );
    });
  }

  /** Stops this service's jobs and their child processes, and finishes writing the caches. */
  async close(): Promise<void> {
    await this.backend.jobs.close();
    await Promise.all(this.#imageCaches.map((cache) => cache.flush()));
  }
}
