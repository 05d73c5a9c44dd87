import { LRUCache } from "lru-cache";
import { asProofsheetError, isCausedByFile, type ProofsheetError } from "../common/errors.ts";
import type { PoolSettings, QueueSettings } from "../config/settings.ts";
import { BoundedQueue, QUEUE_FULL_ERROR, type WorkDescriptor } from "../jobs/bounded-queue.ts";
import { JOB_ABANDONED_ERROR, type JobOutcome, type RunOptions } from "../jobs/job.ts";
import { PlaybackLimiter } from "./playback-limiter.ts";
import { getFlowOptions, JOB_PENDING, type PipelineRequest, type QueueTicket, waitUntil } from "./request.ts";

const MAX_ERROR_COUNT = 10_000;
/** A tile's error is cached for longer, so that a request for a cached collage does not rerun the failing job. */
const TILE_ERROR_TTL_MS = 3_600_000;

type WaitOptions = Omit<PipelineRequest, "path">;
type Work<T> = (options: RunOptions) => Promise<T>;

/** Bounds a service's work, shares it between callers, reports its outcomes and caches its errors. */
export class RequestQueue {
  readonly #queue: BoundedQueue<unknown>;
  /** Holds each upload from its first byte to its result, which bounds the number of temporary files. */
  readonly #uploads: BoundedQueue<unknown>;
  readonly #playback: PlaybackLimiter;
  /** Errors that the file causes, which recur while its key is the same. */
  readonly #fileErrors: LRUCache<string, ProofsheetError>;
  /** Transient errors, which may occur between two polls. An entry is deleted when a request receives it. */
  readonly #undeliveredErrors: LRUCache<string, ProofsheetError>;
  readonly #tileErrors = new LRUCache<string, ProofsheetError>({
    max: MAX_ERROR_COUNT,
    ttl: TILE_ERROR_TTL_MS,
  });
  #unsharedCount = 0;

  constructor(
    private readonly settings: QueueSettings & PoolSettings,
    private readonly onOutcome?: (outcome: JobOutcome) => void,
  ) {
    const { queue } = settings;
    this.#queue = new BoundedQueue(queue);
    this.#uploads = new BoundedQueue(queue);
    this.#playback = new PlaybackLimiter(settings);
    this.#fileErrors = new LRUCache({ max: MAX_ERROR_COUNT, ttl: queue.failureMs });
    this.#undeliveredErrors = new LRUCache({ max: queue.admitted, ttl: queue.abandonedMs });
  }

  get size(): number {
    return this.#queue.size;
  }

  /** @throws `JOB_PENDING` if the caller stops waiting first, `QUEUE_FULL_ERROR`, or the error of `work`, which may be cached. */
  async schedule<T>(ticket: QueueTicket, wait: WaitOptions, work: Work<T>): Promise<T> {
    const descriptor = describeWork(ticket, wait);
    const runJob: Work<T> = (options) => work({ ...options, ...getFlowOptions(ticket, descriptor.clientId) });
    if (ticket.priority === "playback") return this.#schedulePlayback(ticket, descriptor, wait, runJob);
    if (wait.refresh)
      for (const errors of [this.#fileErrors, this.#undeliveredErrors, this.#tileErrors])
        errors.delete(ticket.key);
    return retryUntilAdmitted(this.#queue, descriptor, wait, () =>
      this.#joinSharedJob(ticket, descriptor, wait, runJob),
    );
  }

  /**
   * Holds an upload slot, but no slot for a job, while `work` runs. `work` is called once. Its `dequeueSignal` aborts
   * if the slot is reassigned to a client with fewer uploads.
   */
  async admitUpload<T>(wait: WaitOptions, work: Work<T>): Promise<T> {
    const clientId = wait.getClientId?.() ?? "";
    const descriptor: WorkDescriptor = { key: this.#createUniqueKey(), clientId, jobClass: "quick" };
    // The wrapper keeps the result's rejection from causing a retry.
    const { result } = await retryUntilAdmitted(this.#uploads, descriptor, wait, async () => ({
      result: this.#uploads.join(descriptor, new AbortController().signal, work) as Promise<T>,
    }));
    return result;
  }

  /** Queues the job for an upload that has arrived. Neither the job nor its error is shared with other callers. */
  scheduleUpload<T>(ticket: QueueTicket, wait: WaitOptions, work: Work<T>): Promise<T> {
    const descriptor = describeWork(ticket, wait);
    return this.#runUnshared(ticket, descriptor, wait, ({ dequeueSignal }) =>
      work({ dequeueSignal, signal: wait.getSignal?.(), ...getFlowOptions(ticket, descriptor.clientId) }),
    );
  }

  #runUnshared<T>(
    ticket: QueueTicket,
    sharedDescriptor: WorkDescriptor,
    wait: WaitOptions,
    work: Work<T>,
  ): Promise<T> {
    const descriptor = { ...sharedDescriptor, key: this.#createUniqueKey() };
    const runJob: Work<T> = (options) => this.#reportOutcome(ticket, () => work(options));
    return retryUntilAdmitted(
      this.#queue,
      descriptor,
      wait,
      async () => this.#queue.join(descriptor, new AbortController().signal, runJob) as Promise<T>,
    );
  }

  #createUniqueKey(): string {
    return `${this.#unsharedCount++}`;
  }

  async #reportOutcome<T>({ path, format }: QueueTicket, work: () => Promise<T>): Promise<T> {
    const startedAt = performance.now();
    let error: ProofsheetError | undefined;
    try {
      return await work();
    } catch (cause) {
      error = asProofsheetError(cause);
      throw error;
    } finally {
      this.onOutcome?.({ path, format, ms: performance.now() - startedAt, error });
    }
  }

  /** Returns the error for which collages omit the tile with `key`, if there is one. */
  findTileError(key: string): ProofsheetError | undefined {
    return this.#tileErrors.get(key);
  }

  /** A playback job takes a queue slot only when it may run, so that waiting segments do not fill the queue. */
  #schedulePlayback<T>(
    ticket: QueueTicket,
    descriptor: WorkDescriptor,
    wait: WaitOptions,
    work: Work<T>,
  ): Promise<T> {
    const signal = wait.getSignal?.();
    const runJob = () =>
      work(ticket.isKilledOnAbort ? { signal } : { dequeueSignal: signal }).catch((error) =>
        Promise.reject(signal?.aborted ? JOB_PENDING : error),
      );
    const viewer = { clientId: descriptor.clientId, jobClass: ticket.path };
    return this.#playback.run(viewer, signal, () => this.#runUnshared(ticket, descriptor, wait, runJob));
  }

  async #joinSharedJob<T>(
    ticket: QueueTicket,
    descriptor: WorkDescriptor,
    wait: WaitOptions,
    work: Work<T>,
  ): Promise<T> {
    const { key, isSlow } = ticket;
    const deadline = (isSlow ? wait.slowResultDeadline : undefined) ?? wait.resultDeadline ?? Infinity;
    const waiting = new AbortController();
    const runJob = (options: RunOptions) =>
      this.#reportOutcome(ticket, () => work(options)).catch((error) =>
        Promise.reject(this.#cacheError(key, error)),
      );
    let result: T | undefined;
    try {
      const cachedError = this.#fileErrors.get(key) ?? this.#undeliveredErrors.get(key);
      if (cachedError) throw cachedError;
      // One key always has one type of result.
      const job = this.#queue.join(descriptor, waiting.signal, runJob) as Promise<T>;
      result = await waitUntil(job, deadline, wait.getSignal?.());
    } catch (error) {
      this.#undeliveredErrors.delete(key);
      throw error;
    } finally {
      waiting.abort(null);
    }
    if (result === undefined) throw JOB_PENDING;
    this.#tileErrors.delete(key);
    return result;
  }

  #cacheError(key: string, error: ProofsheetError): ProofsheetError {
    if (isCausedByFile(error)) {
      this.#fileErrors.set(key, error);
      this.#tileErrors.set(key, error);
    } else if (["internal", "converter-missing"].includes(error.code) || error.retryable === "killed") {
      this.#undeliveredErrors.set(key, error);
      this.#tileErrors.set(key, error, { ttl: this.settings.queue.abandonedMs });
    } else if (error.code === "not-found" || error.resource) {
      // Only the job can determine that `page` is past the end, or that a resource is exhausted.
      this.#undeliveredErrors.set(key, error);
    }
    return error;
  }
}

function describeWork({ key, isSlow, cacheName }: QueueTicket, wait: WaitOptions): WorkDescriptor {
  const jobClass = isSlow ? "slow" : cacheName === "previews" ? "large" : "quick";
  return { key, clientId: wait.getClientId?.() ?? "", jobClass };
}

/**
 * Calls `join` until its work is neither rejected nor evicted by a full `queue`, nor cancelled as abandoned just as
 * this caller joined it. `join` must take a free slot synchronously, or the next waiter is woken for the same slot.
 */
async function retryUntilAdmitted<T>(
  queue: BoundedQueue<unknown>,
  descriptor: WorkDescriptor,
  { capacityDeadline, getSignal }: WaitOptions,
  join: () => Promise<T>,
): Promise<T> {
  for (;;) {
    try {
      return await join();
    } catch (error) {
      if (error === JOB_ABANDONED_ERROR) continue;
      if (error !== QUEUE_FULL_ERROR || capacityDeadline === undefined) throw error;
      const signal = getSignal?.();
      if (signal?.aborted) throw error;
      const waiting = new AbortController();
      if (await waitUntil(queue.waitForCapacity(descriptor, waiting.signal), capacityDeadline, signal))
        continue;
      waiting.abort(null);
      throw error;
    }
  }
}
