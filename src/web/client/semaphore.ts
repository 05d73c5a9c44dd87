type Task<T> = () => Promise<T>;

/** Limits the number of concurrent tasks, in FIFO order. */
export class Semaphore {
  readonly #waiting: (() => void)[] = [];

  constructor(private availableCount: number) {}

  async run<T>(task: Task<T>, signal: AbortSignal, isUrgent = false): Promise<T> {
    await this.#acquirePermit(signal, isUrgent);
    try {
      signal.throwIfAborted();
      return await task();
    } finally {
      const next = this.#waiting.shift();
      if (next) next();
      else this.availableCount++;
    }
  }

  /** Like `run`, but runs `fallback` instead if no permit is acquired within `timeoutMs`. */
  async runWithin<T>(timeoutMs: number, task: Task<T>, fallback: Task<T>, signal: AbortSignal) {
    const timeoutController = new AbortController();
    const timer = setTimeout(() => timeoutController.abort(), timeoutMs);
    const startTask = () => {
      clearTimeout(timer);
      return task();
    };
    try {
      return await this.run(startTask, AbortSignal.any([signal, timeoutController.signal]));
    } catch (error) {
      if (!timeoutController.signal.aborted) throw error;
      return fallback();
    } finally {
      clearTimeout(timer);
    }
  }

  #acquirePermit(signal: AbortSignal, isUrgent: boolean): Promise<void> {
    return waitAbortable(signal, (done) => {
      if (this.availableCount > 0) {
        this.availableCount--;
        done();
      } else if (isUrgent) this.#waiting.unshift(done);
      else this.#waiting.push(done);
      return () => this.#waiting.splice(this.#waiting.indexOf(done), 1);
    });
  }
}

export function sleep(timeoutMs: number, signal: AbortSignal): Promise<void> {
  return waitAbortable(signal, (done) => {
    const timer = setTimeout(done, timeoutMs);
    return () => clearTimeout(timer);
  });
}

/** Waits until `start` calls `done`. If `signal` aborts first, calls the cleanup function that `start` returned. */
function waitAbortable(signal: AbortSignal, start: (done: () => void) => () => void): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const handleAbort = () => {
      cleanup();
      reject(signal.reason);
    };
    signal.addEventListener("abort", handleAbort);
    const cleanup = start(() => {
      signal.removeEventListener("abort", handleAbort);
      resolve();
    });
  });
}
