// Several servers may share one job, so Redis holds the set of senders that wait for it. A worker treats a cancelable
// job as abandoned when that set is empty.
import type { Redis } from "ioredis";
import { JOB_ABANDONED_ERROR } from "../job.ts";
import { REDIS_KEY_PREFIX } from "./protocol.ts";

/** The jobs of a sender that has crashed are abandoned after this long. */
const WAITERS_TTL_MS = 15_000;
const POLL_INTERVAL_MS = 250;

/** Its commands ignore errors, since `Connection` reports an outage and the sender repeats `add`. */
export class WaiterSet {
  readonly #key: string;

  constructor(
    private readonly client: Redis,
    queueName: string,
    jobId: string,
  ) {
    this.#key = `${REDIS_KEY_PREFIX}:${queueName}:waiters:${jobId}`;
  }

  /** Must be repeated within `WAITERS_TTL_MS`. */
  add(senderId: string): void {
    const transaction = this.client.multi().sadd(this.#key, senderId).pexpire(this.#key, WAITERS_TTL_MS);
    transaction.exec().catch(() => {});
  }

  remove(senderId: string): void {
    this.client.srem(this.#key, senderId).catch(() => {});
  }

  /** Calls `callback` with a signal that aborts when the set is empty. */
  async watch<T>(callback: (abandonSignal: AbortSignal) => Promise<T>): Promise<T> {
    const controller = new AbortController();
    const checkWaiters = async () => {
      if (this.client.status === "ready" && (await this.client.exists(this.#key).catch(() => 1)) === 0)
        controller.abort(JOB_ABANDONED_ERROR);
    };
    const timer = setInterval(checkWaiters, POLL_INTERVAL_MS);
    return callback(controller.signal).finally(() => clearInterval(timer));
  }
}
