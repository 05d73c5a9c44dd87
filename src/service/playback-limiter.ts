import { ProofsheetError } from "../common/errors.ts";
import type { PoolSettings } from "../config/settings.ts";
import { FairQueue, type Flow, isSameFlow } from "../jobs/fair-queue.ts";
import { getSlotCount } from "../jobs/slots.ts";
import { JOB_PENDING } from "./request.ts";

/** The maximum number of waiting jobs. It is doubled for a viewer that has none waiting. */
const MAX_WAITING_COUNT = 64;
/** The fraction of the pool's slots that segments may use. The others stay free for thumbnails. */
const SLOT_FRACTION = 1 / 2;

interface PlaybackJob {
  flow: Flow;
  start(): void;
}

/** Limits how many segments are encoded at a time, round-robin between viewers. A viewer is a client and a file. */
export class PlaybackLimiter {
  readonly #waiting = new FairQueue<PlaybackJob>();
  readonly #running = new Set<PlaybackJob>();
  readonly #slotCount: number;
  /** Without `concurrency`, a viewer with no running job need not wait for another viewer's segment. */
  readonly #extraSlotCount: number;

  constructor(settings: PoolSettings) {
    this.#slotCount = Math.max(1, Math.floor(getSlotCount(settings) * SLOT_FRACTION));
    this.#extraSlotCount = settings.concurrency === undefined ? 1 : 0;
  }

  /** Queues `work` for the viewer `flow`. Throws `JOB_PENDING` if `signal` aborts before it starts. */
  async run<T>(flow: Flow, signal: AbortSignal | undefined, work: () => Promise<T>): Promise<T> {
    if (this.#waiting.size >= MAX_WAITING_COUNT * (this.#waiting.hasFlow(flow) ? 1 : 2))
      throw new ProofsheetError("busy", "Too many video segments are queued for encoding.");
    if (signal?.aborted) throw JOB_PENDING;
    const job: PlaybackJob = { flow, start() {} };
    let onAbort = () => {};
    try {
      await new Promise<void>((resolve, reject) => {
        job.start = resolve;
        onAbort = () => reject(JOB_PENDING);
        signal?.addEventListener("abort", onAbort);
        this.#waiting.add(job);
        this.#startNextJob();
      });
      return await work();
    } finally {
      signal?.removeEventListener("abort", onAbort);
      this.#waiting.delete(job);
      if (this.#running.delete(job)) this.#waiting.endTurn(flow);
      this.#startNextJob();
    }
  }

  #startNextJob(): void {
    const running = [...this.#running];
    for (const job of this.#waiting.listItems(running)) {
      const isViewerRunning = running.some(({ flow }) => isSameFlow(flow, job.flow));
      if (running.length >= this.#slotCount + (isViewerRunning ? 0 : this.#extraSlotCount)) continue;
      this.#waiting.delete(job);
      this.#running.add(job);
      job.start();
      return;
    }
  }
}
