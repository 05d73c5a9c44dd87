/**
 * Jobs of one worker type share children. `office` and `browser` keep a persistent converter process and are slow.
 * `custom` runs the user's own formats, outside the sandbox.
 */
export type WorkerType = "general" | "office" | "browser" | "custom";

export function isSlowWorkerType(workerType: WorkerType): boolean {
  return workerType === "office" || workerType === "browser";
}

/** The resources that a job needs before it can start. */
export interface JobResources {
  workerType: WorkerType;
  /** An initial estimate, in bytes. The job reserves more after it has read the file's header. */
  memory: number;
  timeoutMs: number;
  /** No other job runs concurrently with it. */
  isExclusive?: boolean;
  /** The job gets a child of its own, whose sandbox lets an engine open the file by path. */
  needsPath?: boolean;
  /** Whether the job can plan for less memory, so that it is retried with a lower limit after running out. */
  canReduceMemory?: boolean;
}
