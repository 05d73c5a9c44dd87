import { ProofsheetError } from "../common/errors.ts";
import type { JobResources } from "../common/job-resources.ts";
import type { FileVersion } from "../common/source.ts";
import type { StorageConfig } from "../storage/config-types.ts";

/** Plain JSON, so that it can be sent to another process or through Redis. Each operation declares its own kind. */
export interface Job<Result = unknown> {
  /** The key of the function in `child/tasks.ts` that runs it. */
  task: string;
  resources: JobResources;
  /** Whether the result is megabytes in size, so that Redis should retain few of them. */
  hasLargeResult?: boolean;
  /** An existing, empty directory, which is all that the job's child may write to besides its temporary directory. */
  outputDirectory?: string;
  /** Never set. It carries the type of the result. */
  readonly resultType?: Result;
}

/** A job on one file. */
export interface FileJob<Result = unknown> extends Job<Result> {
  path: string;
  fileVersion: FileVersion;
  /** The name of the detected format. */
  format: string;
  /** If set, the file may be larger than `fileVersion.size`, provided that `path` still resolves to this path. */
  appendableRealPath?: string;
  /** The assets that the job must not load. If this is set, the parent adds `dependencies` to the result. */
  blockedAssets?: string[] | "all";
}

export type JobResult<J extends Job> = J extends Job<infer Result> ? Result : never;

export function isFileJob(job: Job): job is FileJob {
  return "path" in job;
}

export const JOB_ABANDONED_ERROR = new ProofsheetError(
  "busy",
  "The job was dropped, because no client polled for its result.",
);

export interface RunOptions {
  /** Aborts the job, queued or running. */
  signal?: AbortSignal;
  /** Removes the job from the queue, if it has not started. */
  dequeueSignal?: AbortSignal;
  /** Like `dequeueSignal`, but also cancels a running job, unless it is cheaper to let it finish. */
  abandonSignal?: AbortSignal;
  /** Clients take turns, and so do one client's classes of job. Jobs without an ID start in order of arrival. */
  clientId?: string;
  /** Whether the output is a screen-sized image or a video segment, which is expected to take long. */
  isLarge?: boolean;
  /** Whether the job only prepares a child. Waiting for it is quicker than starting another child. */
  isWarmUp?: boolean;
  /** Called when this job becomes long-running, if all others are too, and the next job would have a slot but no child. */
  onNoIdleChild?: () => void;
  /** Whether later jobs may start first, because no caller has polled for this one recently. */
  isLowPriority?: () => boolean;
  /** From 0 to 1, for long jobs. */
  onProgress?: (fraction: number) => void;
  /** Validates a child's result, which is untrusted. If it throws, the child is killed and the job fails as `internal`. */
  parseResult?: (value: unknown) => unknown;
}

/** How one job ended, for logs and metrics. */
export interface JobOutcome {
  path: string;
  format: string;
  /** Measured from admission, so it includes the time in the queue. */
  ms: number;
  error?: ProofsheetError;
}

/** Runs jobs: in this machine's child processes, or through Redis. */
export interface JobRunner {
  /** How many jobs to keep submitted so that no child is idle. */
  readonly prefetch: number;
  run<J extends Job>(job: J, options?: RunOptions): Promise<JobResult<J>>;
  /** Returns a runner that uses the same children for another storage on this machine. Not available with Redis. */
  forStorage?(storageConfig: StorageConfig): JobRunner;
  /** Stops this runner's jobs, and resolves when their children have exited. */
  close(): Promise<void>;
}
