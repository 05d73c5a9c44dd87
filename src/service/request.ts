import { ProofsheetError } from "../common/errors.ts";
import type { Job, JobOutcome, RunOptions } from "../jobs/job.ts";
import type { Step } from "../operations/operation.ts";
import type { PathAuthorizer } from "../storage/access.ts";

/** One caller's request to the pipeline. Deadlines are on the `performance` clock. */
export interface PipelineRequest {
  path: string;
  isPathAllowed?: PathAuthorizer;
  /** Whether a web page may load other files. `isPathAllowed` is still checked for each. Default: `false`. */
  assets?: boolean;
  /** Until when to wait for capacity in a full queue. Default: fail with `busy` at once. */
  capacityDeadline?: number;
  /** Until when to wait for a job's result, before `JOB_PENDING` is thrown. Default: no limit. */
  resultDeadline?: number;
  /** Replaces `resultDeadline` for a job of a slow worker type. */
  slowResultDeadline?: number;
  /** Returns the signal that ends any wait. It is a function, since creating a signal doubles the cost of a cache hit. */
  getSignal?(): AbortSignal | undefined;
  /** Returns the client ID for round-robin scheduling. Default: one ID for all callers in this process. */
  getClientId?(): string;
  /** Whether to retry a job whose failure is cached. */
  refresh?: boolean;
  /** Returns whether the caller already has the result with `etag`. */
  hasEtag?(etag: string): boolean;
}

/** Describes a job to the queue. `path` and `format` are for the log and the metrics. */
export interface QueueTicket
  extends Pick<Step<Job>, "key" | "cacheName" | "priority" | "isKilledOnAbort">,
    Pick<JobOutcome, "path" | "format"> {
  isSlow: boolean;
}

/** Returns the options by which the pool orders the job of `ticket`. */
export function getFlowOptions({ cacheName, priority }: QueueTicket, clientId = ""): RunOptions {
  return { clientId, isLarge: cacheName === "previews" || priority === "playback" };
}

/** Thrown when a caller's deadline or signal comes before the result. The job stays queued for a later request. */
export const JOB_PENDING = new ProofsheetError("busy", "The caller stopped waiting.");

/** Thrown in place of a result that the caller already has. It is no `Error`, since a stack trace is slow to capture. */
export class NotModified {
  constructor(readonly etag: string) {}
}

/** Resolves with `undefined` if `deadline` passes or `signal` aborts before `promise` settles. */
export async function waitUntil<T>(
  promise: Promise<T>,
  deadline: number,
  signal?: AbortSignal,
): Promise<T | undefined> {
  let timer: NodeJS.Timeout | undefined;
  let stopWaiting = () => {};
  try {
    return await new Promise((resolve, reject) => {
      stopWaiting = () => resolve(undefined);
      promise.then(resolve, reject);
      const remainingMs = deadline - performance.now();
      if (remainingMs <= 0 || signal?.aborted) stopWaiting();
      else if (Number.isFinite(remainingMs)) timer = setTimeout(stopWaiting, remainingMs);
      signal?.addEventListener("abort", stopWaiting);
    });
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", stopWaiting);
  }
}
