import { Redis } from "ioredis";
import { getErrorMessage } from "../../common/errors.ts";

/** A Redis connection that reconnects indefinitely, and reports outages and recoveries. */
export class Connection {
  readonly client: Redis;
  /** Why Redis is unavailable, if it is. It contains no password. */
  errorMessage?: string;
  /** Resolves when the first connection attempt succeeds or fails. */
  readonly firstAttempt: Promise<void>;

  constructor(url: string, onNotice: (message: string) => void) {
    const { host } = new URL(url);
    this.client = new Redis(url, {
      // BullMQ needs commands to wait through an outage.
      maxRetriesPerRequest: null,
      retryStrategy: (attempt) => Math.min(attempt * 100, 1000),
      connectTimeout: 5000,
    });
    this.client.on("error", (error: NodeJS.ErrnoException) => {
      if (this.errorMessage) return;
      this.errorMessage = `Redis at ${host} cannot be used (${error.code ?? error.message}).`;
      onNotice(this.errorMessage);
    });
    this.client.on("ready", () => {
      if (this.errorMessage) onNotice(`Redis at ${host} is back.`);
      this.errorMessage = undefined;
    });
    this.firstAttempt = new Promise((resolve) =>
      this.client.once("ready", resolve).once("error", () => resolve()),
    );
  }

  get isReady(): boolean {
    return this.client.status === "ready";
  }

  /** Waits up to 2 s for `pendingCommands` if Redis is connected, and then disconnects. */
  async close(pendingCommands: Promise<unknown>[]): Promise<void> {
    const timeout = new Promise((resolve) => setTimeout(resolve, this.isReady ? 2000 : 0).unref());
    await Promise.race([Promise.allSettled(pendingCommands), timeout]);
    this.client.disconnect();
  }
}

/** Runs `task` now, and again `intervalMs` after each run ends. Returns a function that stops it. */
export function runPeriodically(
  intervalMs: number,
  task: () => Promise<void>,
  onNotice: (message: string) => void,
): () => void {
  let timer: NodeJS.Timeout | undefined;
  let isStopped = false;
  let lastErrorMessage = "";
  const runTask = async () => {
    await task().catch((error) => {
      // The next run retries, so a persistent error is reported only once.
      const errorMessage = getErrorMessage(error);
      if (!isStopped && errorMessage !== lastErrorMessage)
        onNotice(`A periodic Redis task failed, and will be retried: ${errorMessage}`);
      lastErrorMessage = errorMessage;
    });
    if (!isStopped) timer = setTimeout(runTask, intervalMs);
  };
  void runTask();
  return () => {
    isStopped = true;
    clearTimeout(timer);
  };
}
