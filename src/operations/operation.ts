// The contract between an operation and the pipeline that runs it.
import type { ProofsheetError } from "../common/errors.ts";
import type { JobResources } from "../common/job-resources.ts";
import { type Entry, getFileVersion } from "../common/source.ts";
import type { FormatSettings } from "../config/settings.ts";
import type { Format } from "../formats/format.ts";
import type { Job, JobResult } from "../jobs/job.ts";
import type { PathAuthorizer } from "../storage/access.ts";
import type { Dependency } from "../storage/assets.ts";
import type { FileTree } from "../storage/file-tree.ts";
import type { PolicySnapshot } from "../storage/policy/policy.ts";

/** Computes one result for an authorized `entry`. It runs again if a file changes meanwhile. */
export type Operation<Value> = (entry: Entry, context: OperationContext) => Promise<Output<Value>>;

/** What the pipeline provides to an operation during one request. */
export interface OperationContext {
  storage: FileTree;
  settings: FormatSettings;
  policy: PolicySnapshot;
  isPathAllowed?: PathAuthorizer;
  /** The assets that a web page must be rendered without, for this caller. */
  blockedAssets: string[] | "all";
  /** Throws for a file that exceeds its format's size limit. */
  detectFile(entry: Entry): Promise<Detection>;
  /** Like `detectFile`, but also throws for a file that no format decodes. */
  detectFormat(entry: Entry): Promise<DetectedFile>;
  /** Returns text that changes with the engines that render `format`, for use in a cache key. */
  getEngineVersion(format: Format): string;
  /** Returns the cached output for `key`, if there is a valid one. */
  readCache<Value>(key: CacheKey): Promise<Output<Value> | undefined>;
  /** Queues the job of `step` and waits for the result, without reading the cache. */
  runJob<StepJob extends Job>(step: Step<StepJob>): Promise<Output<JobResult<StepJob>>>;
  /** Calls `readCache`, and `runJob` on a miss. */
  runStep<StepJob extends Job>(step: Step<StepJob>): Promise<Output<JobResult<StepJob>>>;
  /** Returns the error with which the job for `key` failed recently, if it did. */
  findRecentError(key: string): ProofsheetError | undefined;
}

export interface DetectedFile {
  entry: Entry;
  format: Format;
  resources: JobResources;
}

/** A file that no format decodes. */
export interface UnsupportedFile {
  error: ProofsheetError;
  /** Set if its first bytes identify a type. */
  mime?: string;
}

export type Detection = DetectedFile | UnsupportedFile;

export type CacheName = "thumbnails" | "previews" | "metadata" | "streamIndexes";

export interface CacheKey {
  /** Identifies the result completely, apart from its assets. Concurrent requests for one key share a job. */
  key: string;
  /** Where the result is stored. Default: nowhere. */
  cacheName?: CacheName;
  /** For a cache on disk, without the dot. */
  fileExtension?: string;
}

/** One job of an operation. */
export interface Step<StepJob extends Job> extends CacheKey {
  /** The job's input, which must not change during the job. A collage has none. */
  file?: DetectedFile;
  /** Called only on a cache miss. */
  createJob(): StepJob;
  /** Validates the child's untrusted result, and throws if `job` cannot have produced it. */
  parseResult(value: unknown, job: StepJob): JobResult<StepJob>;
  /** Default: `shared`. A `playback` job belongs to one request, and may use only some of the pool's slots. */
  priority?: "shared" | "playback";
  /** Whether a running `playback` job is killed when its caller disconnects. */
  isKilledOnAbort?: boolean;
  /** Returns the other files that `result` depends on. */
  getDependencies?(result: JobResult<StepJob>): Dependency[];
  /** The assets of earlier steps whose results are this job's input. */
  inheritedAssets?: Asset[];
  /** Returns whether `result` may be stored. Default: `true`. */
  isCacheable?(result: JobResult<StepJob>): boolean;
}

/** Another file that a result depends on, such as a web page's style sheet. */
export interface Asset {
  path: string;
  /** `null` if the file was missing or denied. */
  changeToken: string | null;
}

/** A result as the caches store it. */
export interface StoredResult<Value> {
  value: Value;
  etag: string;
  assets: Asset[];
}

export interface Output<Value> extends StoredResult<Value> {
  source: "memory" | "disk" | "generated";
  /** Set if every file that `value` shows was checked after the job, so that the caller need not be authorized again. */
  isAuthorized?: boolean;
  /** For a cache hit: the existing files among `assets`, which have just been validated. */
  assetEntries?: Entry[];
  /** The files that `value` shows, if they are not the requested entry. */
  inputEntries?: Entry[];
}

/** Returns the fields that every job on `file` has. */
export function createFileJob({ entry, format, resources }: DetectedFile) {
  const job = { path: entry.path, fileVersion: getFileVersion(entry), format: format.name, resources };
  return isAppendable(format) ? { ...job, appendableRealPath: entry.realPath } : job;
}

/** Whether any prefix of a file in `format` is valid, so that appended data does not invalidate a job. */
export function isAppendable(format: Format): boolean {
  return format.startBytes !== undefined;
}

/** Returns a key for the current version of `entry`. `parts` name the operation and its parameters. */
export function createFileKey(entry: Entry, ...parts: unknown[]): string {
  return `${entry.path}\0${entry.changeToken}\0${parts.join("\0")}`;
}
