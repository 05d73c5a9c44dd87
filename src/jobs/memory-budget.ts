import { ProofsheetError, type RetryReason } from "../common/errors.ts";
import { formatBytes, MiB } from "../common/units.ts";
import type { Settings } from "../config/settings.ts";
import { getAvailableMemory, getHardMemoryLimit, IDLE_CHILD_BYTES } from "../platform/memory.ts";
import type { Child } from "./child.ts";

/** A budget or hard limit applies to the entire process tree, so it must cover the parent process. */
const PARENT_PROCESS_BYTES = 80 * MiB;
const MEASURE_INTERVAL_MS = 1000;

/** The memory that all children and their converters may use while one caller has a job running. */
export class MemoryBudget {
  /** The limit for all children together. */
  readonly maxTotalBytes: number;
  /** The limit for one child. */
  readonly maxChildBytes: number;
  readonly maxResidentBytes: number;
  readonly #processTreeBytes: number;
  #bytes = 0;
  #measuredAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly settings: Pick<Settings, "memory" | "limits">,
    private readonly getChildren: () => Child[],
  ) {
    this.#processTreeBytes = Math.min(settings.memory ?? Infinity, getHardMemoryLimit());
    this.maxTotalBytes = Math.max(0, this.#processTreeBytes - PARENT_PROCESS_BYTES);
    this.maxResidentBytes = settings.limits.residentBytes;
    this.maxChildBytes = Math.min(this.maxTotalBytes, this.maxResidentBytes);
  }

  /** The memory that concurrent jobs share. A job that needs more runs exclusively. */
  get bytes(): number {
    if (this.settings.memory !== undefined) return this.maxTotalBytes;
    if (performance.now() - this.#measuredAt > MEASURE_INTERVAL_MS) {
      const availableWithoutChildren = this.getChildren().reduce(
        (sum, { residentBytes }) => sum + residentBytes,
        getAvailableMemory(),
      );
      this.#bytes = Math.min(this.maxTotalBytes, availableWithoutChildren / 2);
      this.#measuredAt = performance.now();
    }
    return this.#bytes;
  }

  /** The limit in low-memory mode: midway between an idle child's memory and what a child could get now. */
  get lowMemoryLimit(): number {
    return (IDLE_CHILD_BYTES + Math.min(this.maxChildBytes, getAvailableMemory())) / 2;
  }

  /** Returns the error for a job that cannot fit. `requiredBytes` is its reservation, if it made one. */
  createExceededError({
    requiredBytes,
    retryable,
  }: {
    requiredBytes?: number;
    retryable?: RetryReason;
  }): ProofsheetError {
    if (this.maxChildBytes < this.maxTotalBytes && !retryable)
      return this.createResidentLimitError(requiredBytes);
    const limit =
      this.#processTreeBytes === this.settings.memory ? "the memory setting allows" : "this machine has";
    const message = `${describeRequirement(requiredBytes && requiredBytes + PARENT_PROCESS_BYTES)} the ${formatBytes(this.#processTreeBytes)} that ${limit}.`;
    return new ProofsheetError("too-large", message, { retryable });
  }

  createResidentLimitError(requiredBytes?: number): ProofsheetError {
    const message = `${describeRequirement(requiredBytes)} the ${formatBytes(this.maxResidentBytes)} that limits.residentBytes allows.`;
    return new ProofsheetError("too-large", message);
  }
}

/** Returns the budget with the lowest total limit among the callers of `jobs`, which must not be empty. */
export function findSmallestBudget(jobs: { caller: { budget: MemoryBudget } }[]): MemoryBudget {
  return jobs
    .map(({ caller }) => caller.budget)
    .reduce((a, b) => (b.maxTotalBytes < a.maxTotalBytes ? b : a));
}

/** A child that has not been measured yet counts as `IDLE_CHILD_BYTES`. */
export function sumResidentBytes(children: Child[]): number {
  return children.reduce((sum, { residentBytes }) => sum + Math.max(IDLE_CHILD_BYTES, residentBytes), 0);
}

function describeRequirement(bytes?: number): string {
  return bytes
    ? `The file needs about ${formatBytes(bytes)} of memory, which is more than`
    : "The file needs more memory than";
}
