export interface SyncProgress {
  /** `comparing` hashes the files that may only have been moved or touched. */
  phase: "scanning" | "comparing" | "building";
  /** The file counts of this phase. `total` is absent while scanning. */
  done: number;
  total?: number;
  /** From 0 to 1, with each file weighted by its size. */
  fraction?: number;
  /** Absent until a rate can be estimated. */
  secondsLeft?: number;
}

/** The fixed cost of a file, as the number of input bytes that take equally long. */
const PER_FILE_WEIGHT_BYTES = 100_000;

/** The progress of one phase over a known set of files. */
export class ProgressTracker {
  #doneCount = 0;
  #totalCount = 0;
  #totalWeight = 0;
  #doneWeight = 0;
  readonly #runningWeights = new Map<string, number>();
  readonly #startMs = performance.now();

  constructor(
    private readonly phase: SyncProgress["phase"],
    private readonly onProgress?: (progress: SyncProgress) => void,
  ) {}

  addFile(size: number): void {
    this.#totalCount++;
    this.#totalWeight += size + PER_FILE_WEIGHT_BYTES;
  }

  updateFile(path: string, size: number, fraction: number): void {
    const weight = (size + PER_FILE_WEIGHT_BYTES) * fraction;
    this.#runningWeights.set(path, Math.max(this.#runningWeights.get(path) ?? 0, weight));
    this.reportProgress();
  }

  /** A file that required no work is removed from the total weight, so that it does not inflate the rate. */
  finishFile(path: string, size: number, requiredWork: boolean): void {
    this.#runningWeights.delete(path);
    this.#doneCount++;
    if (requiredWork) this.#doneWeight += size + PER_FILE_WEIGHT_BYTES;
    else this.#totalWeight -= size + PER_FILE_WEIGHT_BYTES;
    this.reportProgress();
  }

  reportProgress(): void {
    if (!this.onProgress) return;
    let completedWeight = this.#doneWeight;
    for (const weight of this.#runningWeights.values()) completedWeight += weight;
    const fraction = this.#totalWeight > 0 ? Math.min(1, completedWeight / this.#totalWeight) : 1;
    const seconds = (performance.now() - this.#startMs) / 1000;
    const secondsLeft = fraction > 0 ? (seconds * (1 - fraction)) / fraction : undefined;
    const { phase } = this;
    this.onProgress({ phase, done: this.#doneCount, total: this.#totalCount, fraction, secondsLeft });
  }
}
