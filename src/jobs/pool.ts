import { createShutdownError } from "../common/errors.ts";
import { isSlowWorkerType } from "../common/job-resources.ts";
import type { ChildSettings, PoolSettings } from "../config/settings.ts";
import { assertSandboxAvailable } from "../engines/sandbox.ts";
import { IDLE_CHILD_BYTES } from "../platform/memory.ts";
import type { StorageConfig } from "../storage/config-types.ts";
import type { Flow } from "./fair-queue.ts";
import { isFileJob, type Job, type JobResult, type RunOptions } from "./job.ts";
import { MemoryBudget } from "./memory-budget.ts";
import { Scheduler } from "./scheduler.ts";
import { type Caller, getLongRunningMs, getSlotCount, getSlowSlotCount, type Slot } from "./slots.ts";

const processScheduler = new Scheduler();
let lastGroupId = 0;

/** One caller's handle to this process's children, which all instances share. */
export class Pool implements Caller {
  readonly groupId: string;
  readonly slotCount: number;
  readonly slowSlotCount: number;
  readonly budget: MemoryBudget;
  readonly #scheduler: Scheduler;
  #isClosed = false;

  constructor(
    readonly settings: PoolSettings & ChildSettings,
    { groupId = `${++lastGroupId}`, scheduler = processScheduler } = {},
  ) {
    assertSandboxAvailable(settings);
    this.groupId = groupId;
    this.slotCount = getSlotCount(settings);
    this.slowSlotCount = getSlowSlotCount(this.slotCount);
    this.budget = new MemoryBudget(settings, () => scheduler.children);
    this.#scheduler = scheduler;
  }

  /** With `lowMemoryMode`, the job gets half the memory limit, since its estimate was too low. */
  async run(
    job: Job,
    storageConfig: StorageConfig,
    options: RunOptions,
    lowMemoryMode = false,
  ): Promise<JobResult<Job>> {
    if (this.#isClosed) throw createShutdownError();
    const slot = await this.#scheduler.acquireSlot({
      job,
      storageConfig,
      options,
      caller: this,
      flow: this.#getFlow(job, options),
      reservedBytes: IDLE_CHILD_BYTES + job.resources.memory,
    });
    const { onProgress, stopWatching } = this.#watchRunTime(slot);
    try {
      if (this.#isClosed) throw createShutdownError();
      options.signal?.throwIfAborted();
      const onReserveMemory = (bytes: number) =>
        this.#scheduler.reserveMemory(slot, IDLE_CHILD_BYTES + bytes);
      const settings = this.#getChildSettings(lowMemoryMode);
      return await slot.child.run({ ...options, job, storageConfig, settings, onReserveMemory, onProgress });
    } finally {
      stopWatching();
      this.#scheduler.releaseSlot(slot);
    }
  }

  /** Stops this caller's jobs and the children that it used last. Other callers' jobs continue. */
  close(): Promise<void> {
    this.#isClosed = true;
    return this.#scheduler.removeCaller(this);
  }

  /** Copies settings by name, since the pool's settings may include a token or a password. */
  #getChildSettings(lowMemoryMode: boolean): ChildSettings {
    const { formats, limits, sandbox, sandboxPaths, isolateFiles, programs, memory } = this.settings;
    const residentBytes = lowMemoryMode ? this.budget.lowMemoryLimit : this.budget.maxChildBytes;
    return {
      formats,
      limits: { ...limits, residentBytes },
      sandbox,
      sandboxPaths,
      isolateFiles,
      programs,
      memory,
    };
  }

  /** Jobs of one class have similar costs, so a cheap job need not wait for an expensive one of the same client. */
  #getFlow(job: Job, { clientId, isLarge = false }: RunOptions): Flow {
    if (clientId === undefined) return { clientId: this.groupId, jobClass: "" };
    const { workerType } = job.resources;
    const jobClass = isSlowWorkerType(workerType)
      ? workerType
      : [job.task, isFileJob(job) && job.format, isLarge].join();
    return { clientId: `${this.groupId} ${clientId}`, jobClass };
  }

  /**
   * Marks `slot` when its job becomes long-running, and from then on cancels the job if it is abandoned. A job whose
   * progress predicts that it is nearly complete gets one more period of `getLongRunningMs`.
   */
  #watchRunTime(slot: Slot) {
    const { abandonSignal } = slot.options;
    const periodMs = getLongRunningMs(slot);
    const startedAt = performance.now();
    let progress = 0;
    const cancelJob = () => void slot.child.stop(abandonSignal?.reason);
    const onAbandoned = () => {
      const remainingMs = ((performance.now() - startedAt) * (1 - progress)) / progress;
      if (remainingMs < periodMs) timer = setTimeout(cancelJob, periodMs).unref();
      else cancelJob();
    };
    let timer = setTimeout(() => {
      if (abandonSignal?.aborted) onAbandoned();
      else abandonSignal?.addEventListener("abort", onAbandoned);
      if (slot.child.isAlive) this.#scheduler.markLongRunning(slot);
    }, periodMs).unref();
    return {
      onProgress(fraction: number) {
        progress = fraction;
        slot.options.onProgress?.(fraction);
      },
      stopWatching() {
        clearTimeout(timer);
        abandonSignal?.removeEventListener("abort", onAbandoned);
      },
    };
  }
}
