import { createShutdownError, ProofsheetError } from "../../common/errors.ts";
import type { StorageConfig } from "../../storage/config-types.ts";
import type { Job, JobResult, JobRunner, RunOptions } from "../job.ts";
import { Channel } from "./channel.ts";
import { Connection, runPeriodically } from "./connection.ts";
import {
  computeJobId,
  deserializeResult,
  getJobSpeed,
  getQueueName,
  type JobEnvelope,
  type JobReply,
  type Speed,
} from "./protocol.ts";
import { registerTree, resolveTreeName, unregisterTree } from "./tree-discovery.ts";

interface PendingJob extends Pick<RunOptions, "onProgress" | "abandonSignal" | "clientId"> {
  id: string;
  envelope: JobEnvelope;
  channel?: Channel;
  priority: number;
  /** The number of consecutive checks in which Redis did not have the job. */
  missCount: number;
  resolve(result: JobResult<Job>): void;
  reject(reason: unknown): void;
}

interface OpenChannels {
  tree: string;
  channels: Record<Speed, Channel>;
}

const CHECK_INTERVAL_MS = 1000;
/** Workers take some time to discover a new tree. */
const CHECKS_BEFORE_NOTICE = 3;

/** Sends jobs to BullMQ workers. During an outage, a sync waits and a server responds with `busy`. */
export class Sender implements JobRunner {
  /** Enough pending jobs to saturate a few hundred cores. They use little memory. */
  readonly prefetch = 1024;
  readonly #connection: Connection;
  readonly #pending = new Map<string, Set<PendingJob>>();
  readonly #removals = new Set<Promise<unknown>>();
  #openPromise?: Promise<OpenChannels>;
  #openChannels?: OpenChannels;
  #stopChecks = () => {};
  #checksWithoutWorker = 0;
  #isClosed = false;

  static async open(
    config: StorageConfig,
    url: string,
    onNotice: (message: string) => void,
  ): Promise<Sender> {
    const sender = new Sender(config, url, onNotice);
    await sender.#connection.firstAttempt;
    const { errorMessage } = sender.#connection;
    if (errorMessage && sender.#isSync) {
      await sender.close();
      throw new ProofsheetError("busy", errorMessage);
    }
    return sender;
  }

  private constructor(
    private readonly config: StorageConfig,
    url: string,
    private readonly onNotice: (message: string) => void,
  ) {
    this.#connection = new Connection(url, (message) => {
      if (!this.#isSync || this.#openPromise) onNotice(message);
      if (!this.#isSync && this.#connection.errorMessage) this.#rejectAll(createUnreachableError());
    });
  }

  get #isSync(): boolean {
    return this.config.derived !== undefined;
  }

  async run<J extends Job>(
    job: J,
    { signal, dequeueSignal, abandonSignal, clientId, onProgress }: RunOptions = {},
  ): Promise<JobResult<J>> {
    for (const abortSignal of [signal, dequeueSignal, abandonSignal]) abortSignal?.throwIfAborted();
    if (this.#isClosed) throw createShutdownError();
    if (!this.#isSync && !this.#connection.isReady) throw createUnreachableError();
    const envelope = { job, deny: this.config.policy.deny, isCancelable: this.#isSync ? undefined : true };
    const id = computeJobId(envelope);
    const priority = this.#computePriority(clientId);
    let pending!: PendingJob;
    const result = new Promise<JobResult<Job>>((resolve, reject) => {
      pending = {
        id,
        envelope,
        priority,
        abandonSignal,
        clientId,
        onProgress,
        missCount: 0,
        resolve,
        reject,
      };
    });
    const onAbort = () => {
      void this.#removeJob(pending);
      pending.reject(signal?.reason);
    };
    // A running job is left to its worker, which replies with its result or cancels it.
    const onDequeue = async () => {
      this.#updateWaiter(pending);
      if (await this.#removeJob(pending)) pending.reject(abandonSignal?.reason ?? dequeueSignal?.reason);
    };
    const subscribers = this.#pending.get(id) ?? new Set();
    this.#pending.set(id, subscribers.add(pending));
    signal?.addEventListener("abort", onAbort);
    dequeueSignal?.addEventListener("abort", onDequeue);
    abandonSignal?.addEventListener("abort", onDequeue);
    this.#sendJob(pending).catch(pending.reject);
    try {
      return (await result) as JobResult<J>;
    } finally {
      signal?.removeEventListener("abort", onAbort);
      dequeueSignal?.removeEventListener("abort", onDequeue);
      abandonSignal?.removeEventListener("abort", onDequeue);
      if (subscribers.delete(pending) && subscribers.size === 0) this.#pending.delete(id);
      this.#updateWaiter(pending);
    }
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    this.#stopChecks();
    for (const pending of this.#getPendingJobs()) {
      this.#updateWaiter(pending);
      void this.#removeJob(pending);
    }
    this.#rejectAll(createShutdownError());
    const { client } = this.#connection;
    const openChannels = this.#openChannels;
    if (openChannels) await unregisterTree(client, this.config, openChannels.tree);
    const closePromises = Object.values(openChannels?.channels ?? {}).map((channel) => channel.close());
    await this.#connection.close([...this.#removals, ...closePromises, client.ping()]);
  }

  /** A client's nth pending job comes after every other client's earlier ones, and never before its own earlier jobs. */
  #computePriority(clientId?: string): number {
    if (clientId === undefined) return 0;
    const clientJobs = this.#getPendingJobs().filter((pending) => pending.clientId === clientId);
    return Math.max(clientJobs.length, ...clientJobs.map(({ priority }) => priority));
  }

  async #sendJob(pending: PendingJob): Promise<void> {
    this.#openPromise ??= this.#createChannels().catch((error) => {
      this.#openPromise = undefined;
      throw error;
    });
    const { channels } = await this.#openPromise;
    if (!this.#pending.get(pending.id)?.has(pending)) return;
    pending.channel = channels[getJobSpeed(pending.envelope.job)];
    this.#updateWaiter(pending);
    await pending.channel.add(pending.id, pending.envelope, pending.priority).catch((cause) => {
      throw new ProofsheetError("busy", "Redis refused the job.", { cause });
    });
  }

  /** Tells the workers whether any caller in this process still waits for the job. */
  #updateWaiter({ id, envelope, channel }: PendingJob): void {
    if (!envelope.isCancelable) return;
    const isAwaited = [...(this.#pending.get(id) ?? [])].some(({ abandonSignal }) => !abandonSignal?.aborted);
    channel?.setWaiting(id, isAwaited && !this.#isClosed);
  }

  /** Runs on the first job, so that a run with no jobs writes nothing to Redis. */
  async #createChannels(): Promise<OpenChannels> {
    const { client } = this.#connection;
    const [seconds, microseconds] = await client.time();
    const now = Number(seconds) * 1000 + Math.floor(Number(microseconds) / 1000);
    const tree = await resolveTreeName(client, this.config);
    if (this.#isClosed) {
      await unregisterTree(client, this.config, tree);
      throw createShutdownError();
    }
    const listener = {
      onReply: (id: string, reply: JobReply) => this.#handleReply(id, reply),
      onProgress: (id: string, fraction: number) => {
        for (const pending of this.#pending.get(id) ?? []) pending.onProgress?.(fraction);
      },
    };
    const kind = this.#isSync ? "renditions" : "thumbnails";
    const createChannel = (speed: Speed) =>
      new Channel(getQueueName(tree, speed), client, kind, now, listener);
    const openChannels = { tree, channels: { quick: createChannel("quick"), slow: createChannel("slow") } };
    this.#openChannels = openChannels;
    const checkJobs = () => this.#checkPendingJobs(openChannels);
    this.#stopChecks = runPeriodically(CHECK_INTERVAL_MS, checkJobs, this.onNotice);
    return openChannels;
  }

  /** Resends missing jobs: Redis may have restarted empty, or another server may have removed a shared job. */
  async #checkPendingJobs({ tree, channels }: OpenChannels): Promise<void> {
    await registerTree(this.#connection.client, this.config, tree);
    if (this.#pending.size === 0) return;
    await Promise.all(
      this.#getPendingJobs().map(async (pending) => {
        if (!pending.channel) return;
        this.#updateWaiter(pending);
        pending.missCount = (await pending.channel.has(pending.id)) ? 0 : pending.missCount + 1;
        // After one miss, its reply may still be in transit.
        if (pending.missCount > 1) await this.#sendJob(pending);
      }),
    );
    this.#checksWithoutWorker = (await channels.quick.hasWorker()) ? 0 : this.#checksWithoutWorker + 1;
    if (this.#checksWithoutWorker === CHECKS_BEFORE_NOTICE) {
      const directoryFlags = this.#isSync ? "--originals DIR --derived DIR" : "--root DIR";
      this.onNotice(
        `No worker is listening; waiting for one. Start it with: proofsheet worker --redis URL ${directoryFlags}`,
      );
    }
  }

  #handleReply(id: string, reply: JobReply): void {
    for (const pending of this.#pending.get(id) ?? []) {
      if ("error" in reply) pending.reject(ProofsheetError.fromPlain(reply.error));
      else if ("result" in reply) pending.resolve(deserializeResult(reply));
      else if (pending.abandonSignal?.aborted) pending.reject(pending.abandonSignal.reason);
      // This caller joined the job just as another server abandoned it.
      else this.#sendJob(pending).catch(pending.reject);
    }
  }

  #removeJob({ channel, id }: PendingJob): Promise<boolean> {
    const removal = channel?.remove(id).catch(() => false) ?? Promise.resolve(true);
    this.#removals.add(removal);
    return removal.finally(() => this.#removals.delete(removal));
  }

  #rejectAll(reason: unknown): void {
    for (const pending of this.#getPendingJobs()) pending.reject(reason);
  }

  #getPendingJobs(): PendingJob[] {
    return [...this.#pending.values()].flatMap((subscribers) => [...subscribers]);
  }
}

function createUnreachableError(): ProofsheetError {
  return new ProofsheetError("busy", "Redis cannot be reached, so only cached images are served.");
}
