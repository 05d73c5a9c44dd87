import { ProofsheetError } from "../common/errors.ts";
import type { QueueSettings } from "../config/settings.ts";
import { FairQueue, type Flow } from "./fair-queue.ts";
import { JOB_ABANDONED_ERROR, type RunOptions } from "./job.ts";

export const QUEUE_FULL_ERROR = new ProofsheetError("busy", "The queue is full. Retry the request later.");

/** Work that no caller has polled for this long becomes low priority. A polling client requests more often. */
const LOW_PRIORITY_AFTER_MS = 1500;
/** An expensive class may fill the queue, but beyond this fraction of it its work is evicted for other classes. */
const MAX_EXPENSIVE_FRACTION = 0.75;
const EXPENSIVE_CLASSES = ["slow", "large"] as const;

type Work<T> = (options: Pick<RunOptions, "dequeueSignal" | "abandonSignal" | "isLowPriority">) => Promise<T>;

export interface WorkDescriptor extends Flow {
  key: string;
  jobClass: "quick" | (typeof EXPENSIVE_CLASSES)[number];
}

interface QueueEntry<T> extends WorkDescriptor {
  result: Promise<T>;
  isSettled: boolean;
  waiterCount: number;
  lastRequestedAt: number;
  dequeueController: AbortController;
  abandonController: AbortController;
  timer?: NodeJS.Timeout;
}

/** Limits the admitted work, divides its capacity between clients, deduplicates work by key, and reports abandoned work. */
export class BoundedQueue<T> {
  readonly #entries = new Map<string, QueueEntry<T>>();
  readonly #capacityWaiters = new FairQueue<{ flow: Flow; resolve(hasCapacity: true): void }>();

  constructor(private readonly limits: QueueSettings["queue"]) {}

  get size(): number {
    return this.#entries.size;
  }

  get #isFull(): boolean {
    return this.size >= this.limits.admitted;
  }

  /**
   * Joins or starts the work for `descriptor.key`. The caller counts as a waiter until `callerSignal` aborts. The
   * work's `abandonSignal` aborts `abandonedMs` after the last waiter leaves, and its `dequeueSignal` if it is evicted.
   * Throws `QUEUE_FULL_ERROR` synchronously if the queue is full.
   */
  join(descriptor: WorkDescriptor, callerSignal: AbortSignal, work: Work<T>): Promise<T> {
    const entry = this.#entries.get(descriptor.key) ?? this.#addEntry(descriptor, work);
    const removeWaiter = () => {
      entry.lastRequestedAt = Date.now();
      if (--entry.waiterCount > 0 || entry.isSettled) return;
      const abandonWork = () => entry.abandonController.abort(JOB_ABANDONED_ERROR);
      entry.timer = setTimeout(abandonWork, this.limits.abandonedMs).unref();
    };
    clearTimeout(entry.timer);
    entry.waiterCount++;
    if (callerSignal.aborted) removeWaiter();
    else callerSignal.addEventListener("abort", removeWaiter, { once: true });
    return entry.result;
  }

  /** Resolves when the queue is not full and it is the turn of `flow`. Never settles once `callerSignal` aborts. */
  waitForCapacity(flow: Flow, callerSignal: AbortSignal): Promise<true> {
    return new Promise((resolve) => {
      const waiter = { flow, resolve };
      this.#capacityWaiters.add(waiter);
      callerSignal.addEventListener("abort", () => this.#capacityWaiters.delete(waiter), { once: true });
      this.#wakeNextWaiter();
    });
  }

  /** Wakes one waiter per event loop turn, since that waiter may not use the free queue slot. */
  #wakeNextWaiter = (): void => {
    if (this.#isFull) return;
    const [waiter] = this.#capacityWaiters.listItems();
    if (!waiter) return;
    this.#capacityWaiters.delete(waiter);
    this.#capacityWaiters.endTurn(waiter.flow);
    waiter.resolve(true);
    setImmediate(this.#wakeNextWaiter);
  };

  #addEntry(descriptor: WorkDescriptor, work: Work<T>): QueueEntry<T> {
    if (this.#isFull) {
      const evicted = this.#findEvictableEntry(descriptor);
      if (!evicted) throw QUEUE_FULL_ERROR;
      this.#entries.delete(evicted.key);
      evicted.dequeueController.abort(QUEUE_FULL_ERROR);
    }
    const state = {
      ...descriptor,
      isSettled: false,
      waiterCount: 0,
      lastRequestedAt: Date.now(),
      dequeueController: new AbortController(),
      abandonController: new AbortController(),
    };
    const result = work({
      dequeueSignal: state.dequeueController.signal,
      abandonSignal: state.abandonController.signal,
      isLowPriority: () =>
        state.waiterCount === 0 && Date.now() - state.lastRequestedAt > LOW_PRIORITY_AFTER_MS,
    }).finally(() => this.#removeSettledEntry(entry));
    // Avoids an unhandled rejection if there are no waiters.
    result.catch(() => {});
    const entry: QueueEntry<T> = Object.assign(state, { result });
    this.#entries.set(descriptor.key, entry);
    return entry;
  }

  /**
   * Returns the newest entry of the client with the most entries, if it has at least two more than `clientId`.
   * Otherwise returns the newest of another, expensive class that exceeds `MAX_EXPENSIVE_FRACTION`.
   */
  #findEvictableEntry({ clientId, jobClass }: WorkDescriptor): QueueEntry<T> | undefined {
    const entries = [...this.#entries.values()];
    const counts = new Map<string, number>();
    for (const entry of entries) counts.set(entry.clientId, (counts.get(entry.clientId) ?? 0) + 1);
    const maxCount = Math.max(...counts.values());
    if (maxCount > (counts.get(clientId) ?? 0) + 1)
      return entries.findLast((entry) => counts.get(entry.clientId) === maxCount);
    const maxClassCount = Math.ceil(this.limits.admitted * MAX_EXPENSIVE_FRACTION);
    return EXPENSIVE_CLASSES.filter((name) => name !== jobClass)
      .map((name) => entries.filter((entry) => entry.jobClass === name))
      .find(({ length }) => length > maxClassCount)
      ?.at(-1);
  }

  #removeSettledEntry(entry: QueueEntry<T>): void {
    entry.isSettled = true;
    clearTimeout(entry.timer);
    if (this.#entries.get(entry.key) === entry) this.#entries.delete(entry.key);
    this.#wakeNextWaiter();
  }
}
