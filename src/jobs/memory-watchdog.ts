import { MiB } from "../common/units.ts";
import type { Child } from "./child.ts";
import { findSmallestBudget, type MemoryBudget, sumResidentBytes } from "./memory-budget.ts";
import type { Slot } from "./slots.ts";

/** The interval shrinks as memory nears the limit, according to how fast a process can allocate. */
const MEASURE_INTERVAL_MS = { min: 10, max: 200 };
const MAX_GROWTH_BYTES_PER_MS = 2 * MiB;
/**
 * A job that exceeds its reservation is stopped this far below the limit, since it keeps growing until the next
 * measurement.
 */
const SAFETY_MARGIN_BYTES = 24 * MiB;

/** Measures the resident memory of all children, and stops them before they exceed the budget of any running job. */
export class MemoryWatchdog {
  #isWatching = false;
  #lastBudget!: MemoryBudget;

  constructor(
    private readonly running: ReadonlySet<Slot>,
    private readonly getIdleChildren: () => Child[],
  ) {}

  /** The smallest budget of the running jobs, or else of the last ones. */
  get #budget(): MemoryBudget {
    if (this.running.size > 0) this.#lastBudget = findSmallestBudget([...this.running]);
    return this.#lastBudget;
  }

  /** Runs while there are jobs, and measures once more after the last. */
  async watch(): Promise<void> {
    if (this.#isWatching) return;
    this.#isWatching = true;
    const { min, max } = MEASURE_INTERVAL_MS;
    for (let measureMs = 0; this.running.size > 0; ) {
      // Measuring a browser's many processes must use only a fraction of a core.
      const delayMs = Math.min(
        max,
        Math.max(min, this.#getHeadroomBytes() / MAX_GROWTH_BYTES_PER_MS, 4 * measureMs),
      );
      await new Promise((resolve) => setTimeout(resolve, delayMs).unref());
      const startedAt = performance.now();
      await this.#enforceLimits();
      measureMs = performance.now() - startedAt;
    }
    this.#isWatching = false;
  }

  async #enforceLimits(): Promise<void> {
    const measureChildren = (isProportional: boolean) =>
      Promise.all(this.#getChildren().map((child) => child.measureMemory(isProportional)));
    await measureChildren(false);
    for (const { child, caller } of this.#getLiveSlots())
      if (child.residentBytes > caller.budget.maxResidentBytes)
        void child.stop(caller.budget.createResidentLimitError());
    if (this.#getHeadroomBytes() < 0) await measureChildren(true);
    for (const child of this.getIdleChildren()) if (this.#getHeadroomBytes() < 0) void child.stop();
    if (this.#getHeadroomBytes() >= 0) return;

    const getExcessBytes = ({ child, reservedBytes }: Slot) => child.residentBytes - reservedBytes;
    const [worst, ...others] = this.#getLiveSlots().sort((a, b) => getExcessBytes(b) - getExcessBytes(a));
    // If it ran alone in a new child, a retry would fail too, unless the job has a low-memory mode.
    const isFinal =
      others.length === 0 && worst?.child.jobCount === 1 && !worst.job.resources.canReduceMemory;
    void worst?.child.stop(
      this.#budget.createExceededError({ retryable: isFinal ? undefined : "out-of-memory" }),
    );
  }

  /** Returns how many more bytes the children may use before one is stopped. */
  #getHeadroomBytes(): number {
    const exceedsReservation = this.#getLiveSlots().some(
      ({ child, reservedBytes, pendingReservation }) =>
        !pendingReservation && child.residentBytes > reservedBytes,
    );
    return (
      this.#budget.maxTotalBytes -
      sumResidentBytes(this.#getChildren()) -
      (exceedsReservation ? SAFETY_MARGIN_BYTES : 0)
    );
  }

  #getLiveSlots(): Slot[] {
    return [...this.running].filter(({ child }) => child.isAlive);
  }

  #getChildren(): Child[] {
    return [...this.#getLiveSlots().map(({ child }) => child), ...this.getIdleChildren()];
  }
}
