/** Time is counted in steps. A step that ends more than `STEP_MS` late shows that the process was suspended. */
const STEP_MS = 1000;

/**
 * A timeout that pauses while this process is suspended, as by Ctrl-Z, a paused container or system sleep. With `ref:
 * false`, it does not keep the process running.
 */
export class PausableTimeout {
  #remainingMs: number;
  #stepStartedAt = 0;
  #timer?: NodeJS.Timeout;
  #pauseCount = 0;
  #isCanceled = false;

  constructor(
    private readonly timeoutMs: number,
    private readonly onTimeout: () => void,
    private readonly options = { ref: true },
  ) {
    this.#remainingMs = timeoutMs;
    this.#scheduleStep();
  }

  restart(): void {
    this.#remainingMs = this.timeoutMs;
    this.#scheduleStep();
  }

  /** Pauses the timeout until `promise` settles. */
  async pauseDuring<T>(promise: Promise<T>): Promise<T> {
    if (this.#pauseCount++ === 0) this.#subtractElapsedTime();
    this.#scheduleStep();
    try {
      return await promise;
    } finally {
      this.#pauseCount--;
      this.#scheduleStep();
    }
  }

  cancel(): void {
    this.#isCanceled = true;
    this.#scheduleStep();
  }

  #scheduleStep(): void {
    clearTimeout(this.#timer);
    if (this.#isCanceled || this.#pauseCount > 0) return;
    this.#stepStartedAt = performance.now();
    this.#timer = setTimeout(() => {
      this.#subtractElapsedTime();
      if (this.#remainingMs > 0) this.#scheduleStep();
      else this.onTimeout();
    }, this.#stepMs);
    if (!this.options.ref) this.#timer.unref();
  }

  #subtractElapsedTime(): void {
    const elapsedMs = performance.now() - this.#stepStartedAt;
    // After a suspension, allow at least `STEP_MS` to read a response that arrived in the meantime.
    if (elapsedMs > this.#stepMs + STEP_MS)
      this.#remainingMs = Math.max(this.#remainingMs - STEP_MS, STEP_MS);
    else this.#remainingMs -= elapsedMs;
  }

  get #stepMs(): number {
    return Math.max(0, Math.min(this.#remainingMs, STEP_MS));
  }
}
