import { randomUUID } from "node:crypto";
import { Queue, QueueEvents } from "bullmq";
import type { Redis } from "ioredis";
import { type JobEnvelope, type JobReply, REDIS_KEY_PREFIX } from "./protocol.ts";
import { WaiterSet } from "./waiters.ts";

interface ChannelListener {
  onReply(id: string, reply: JobReply): void;
  onProgress(id: string, fraction: number): void;
}

/** Replies pass through the event stream and may contain images, so its length is limited. */
const MAX_EVENTS_BY_KIND = { thumbnails: 500, renditions: 10_000 };
/** An HLS segment is about 100 times the size of a thumbnail. */
const MAX_EVENTS_WITH_SEGMENTS = 100;

/** A sender's side of one BullMQ queue. */
export class Channel {
  readonly #queue: Queue<JobEnvelope>;
  readonly #events: QueueEvents<JobReply>;
  readonly #senderId = randomUUID();

  /** `sinceMs` is the time on Redis's clock from which replies are received. */
  constructor(
    name: string,
    private readonly connection: Redis,
    kind: keyof typeof MAX_EVENTS_BY_KIND,
    sinceMs: number,
    listener: ChannelListener,
  ) {
    const commonOptions = { connection, prefix: REDIS_KEY_PREFIX };
    const streams = { events: { maxLen: MAX_EVENTS_BY_KIND[kind] } };
    this.#queue = new Queue(name, { ...commonOptions, streams });
    this.#events = new QueueEvents(name, { ...commonOptions, lastEventId: `${sinceMs}-0` });
    // `Connection` reports an outage, once.
    this.#queue.on("error", () => {});
    this.#events.on("error", () => {});
    this.#events.on("completed", ({ jobId, returnvalue }) => listener.onReply(jobId, returnvalue));
    this.#events.on("progress", ({ jobId, data }) => listener.onProgress(jobId, Number(data)));
    this.#events.on("failed", ({ jobId, failedReason: detail }) => {
      const message = "No worker could finish the job.";
      listener.onReply(jobId, { error: { code: "busy", message, detail } });
    });
  }

  /** Workers take the job with the lowest `priority` first. */
  async add(jobId: string, envelope: JobEnvelope, priority: number): Promise<void> {
    const options = { jobId, priority, removeOnComplete: true, removeOnFail: true };
    await this.#queue.add(envelope.job.task, envelope, options);
    if (envelope.job.hasLargeResult) await this.#queue.trimEvents(MAX_EVENTS_WITH_SEGMENTS);
  }

  /** Records whether this sender waits for the job. */
  setWaiting(id: string, isWaiting: boolean): void {
    new WaiterSet(this.connection, this.#queue.name, id)[isWaiting ? "add" : "remove"](this.#senderId);
  }

  async has(id: string): Promise<boolean> {
    return (await this.#queue.getJobState(id)) !== "unknown";
  }

  /** Returns `false` if a worker has already taken the job. */
  async remove(id: string): Promise<boolean> {
    return (await this.#queue.remove(id)) === 1;
  }

  /** Managed services may forbid the client list that this queries. The result is then `true`. */
  async hasWorker(): Promise<boolean> {
    return (await this.#queue.getWorkersCount().catch(() => 1)) > 0;
  }

  async close(): Promise<void> {
    await Promise.all([this.#events.close(), this.#queue.close()]);
  }
}
