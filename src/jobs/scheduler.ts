import { asProofsheetError, createShutdownError } from "../common/errors.ts";
import type { WorkerType } from "../common/job-resources.ts";
import { Child } from "./child.ts";
import { FairQueue } from "./fair-queue.ts";
import { isFileJob } from "./job.ts";
import { findSmallestBudget, sumResidentBytes } from "./memory-budget.ts";
import { MemoryWatchdog } from "./memory-watchdog.ts";
import { type Caller, hasExtraSlot, hasRegularSlot, type Slot, type SlotRequest } from "./slots.ts";

interface QueuedJob extends SlotRequest {
  start(slot: Slot): void;
  drop(reason: unknown): void;
}

/** Describes a child's current or last job. */
interface ChildState {
  caller: Caller;
  path?: string;
  /** Set while the child is idle. It stops the child. */
  idleTimer?: NodeJS.Timeout;
}

/** Assigns the jobs of all callers to children. A job starts when both a slot and its memory are available. */
export class Scheduler {
  readonly #queue = new FairQueue<QueuedJob>();
  readonly #running = new Set<Slot>();
  /** Least recently used first. */
  readonly #children = new Map<Child, ChildState>();
  readonly #watchdog = new MemoryWatchdog(this.#running, () => this.#getIdleChildren());

  constructor(private readonly startChild = (workerType: WorkerType) => new Child(workerType)) {}

  get children(): Child[] {
    return [...this.#children.keys()];
  }

  /** Rejects if one of the request's signals aborts first. The slot must be passed to `releaseSlot`. */
  async acquireSlot(request: SlotRequest): Promise<Slot> {
    const { signal, dequeueSignal, abandonSignal } = request.options;
    const signals = [signal, dequeueSignal, abandonSignal].filter((abortSignal) => abortSignal !== undefined);
    for (const abortSignal of signals) abortSignal.throwIfAborted();
    return new Promise((resolve, reject) => {
      const onAbort = () => {
        queuedJob.drop(signals.find((abortSignal) => abortSignal.aborted)?.reason);
        this.#scheduleJobs();
      };
      const dequeueJob = <T>(settle: (value: T) => void, value: T) => {
        this.#queue.delete(queuedJob);
        for (const abortSignal of signals) abortSignal.removeEventListener("abort", onAbort);
        settle(value);
      };
      const queuedJob: QueuedJob = {
        ...request,
        start: (slot) => dequeueJob(resolve, slot),
        drop: (reason) => dequeueJob(reject, reason),
      };
      for (const abortSignal of signals) abortSignal.addEventListener("abort", onAbort);
      this.#queue.add(queuedJob);
      this.#scheduleJobs();
    });
  }

  releaseSlot(slot: Slot): void {
    const { child, caller, flow } = slot;
    this.#running.delete(slot);
    this.#queue.endTurn(flow);
    const state = this.#children.get(child);
    if (state && child.isAlive) {
      state.idleTimer = setTimeout(() => child.stop(), caller.settings.idleMs).unref();
      this.#children.delete(child);
      this.#children.set(child, state);
    }
    this.#scheduleJobs();
  }

  /** Resolves when the job in `slot` may use `bytes`, and rejects if it never may. */
  reserveMemory(slot: Slot, bytes: number): Promise<void> {
    return new Promise((grant, reject) => {
      const { budget } = slot.caller;
      if (bytes > budget.maxChildBytes) return reject(budget.createExceededError({ requiredBytes: bytes }));
      slot.reservedBytes = 0;
      slot.pendingReservation = { bytes, grant, reject };
      this.#scheduleJobs();
    });
  }

  markLongRunning(slot: Slot): void {
    slot.isLongRunning = true;
    this.#scheduleJobs();
    const { job, caller, options } = slot;
    const maxChildCount = caller.slotCount + (caller.settings.concurrency === undefined ? 1 : 0);
    if (
      this.#running.size < maxChildCount &&
      [...this.#running].every(({ isLongRunning }) => isLongRunning) &&
      !this.#getIdleChildren().some((child) => child.workerType === job.resources.workerType)
    )
      options.onNoIdleChild?.();
  }

  /** Rejects the jobs of `caller`, and resolves when the children whose current or last job was its have exited. */
  async removeCaller(caller: Caller): Promise<void> {
    for (const queuedJob of [...this.#queue.listItems()])
      if (queuedJob.caller === caller) queuedJob.drop(createShutdownError());
    const exits = [...this.#children].map(([child, state]) => state.caller === caller && child.stop());
    this.#scheduleJobs();
    await Promise.all(exits);
  }

  /** Reservations are FIFO and come before new jobs, so that small jobs cannot starve a large one. */
  #scheduleJobs(): void {
    let isBlocked = false;
    for (const slot of this.#running)
      if ((!isBlocked || slot.isExtra) && !this.#grantReservation(slot)) isBlocked = true;
    while (this.#startNextJob(isBlocked));
  }

  /** Returns `false` if `slot` has a reservation that must wait. */
  #grantReservation(slot: Slot): boolean {
    const { pendingReservation: reservation } = slot;
    if (!reservation) return true;
    if (!this.#ensureCapacity(slot, reservation.bytes, slot.child)) {
      // A reservation that does not fit runs exclusively, once all other jobs have ended or also wait for reservations.
      const others = [...this.#running].filter((other) => other !== slot);
      if (others.some((other) => !other.pendingReservation)) return false;
      // Waiting jobs also use memory. If the total exceeds the limit, the newest is rejected and retried later.
      const newest = others.at(-1);
      const budget = findSmallestBudget([slot, ...others]);
      const totalBytes = reservation.bytes + sumResidentBytes(others.map(({ child }) => child));
      if (newest && totalBytes > budget.maxTotalBytes) {
        newest.pendingReservation?.reject(budget.createExceededError({ retryable: "out-of-memory" }));
        newest.pendingReservation = undefined;
        return false;
      }
    }
    slot.reservedBytes = reservation.bytes;
    slot.pendingReservation = undefined;
    reservation.grant();
    return true;
  }

  /**
   * Returns whether a job left the queue. A job that waits for memory or for exclusive use blocks the jobs behind it,
   * except for one at a time in an extra slot.
   */
  #startNextJob(hasPendingReservation: boolean): boolean {
    const running = [...this.#running];
    if (running.some(({ job }) => job.resources.isExclusive)) return false;
    let isBlocked = hasPendingReservation;
    for (const queuedJob of this.#listQueuedJobs(running)) {
      const { isExclusive } = queuedJob.job.resources;
      if (isExclusive && running.length > 0) isBlocked = true;
      if (isBlocked && running.some(({ isExtra }) => isExtra)) return false;
      const isExtra = isBlocked || !hasRegularSlot(queuedJob, running);
      if (isExtra && !hasExtraSlot(queuedJob, running, () => this.#findIdleChild(queuedJob) !== undefined))
        continue;
      // Memory that earlier jobs left in a child must not count against a job's last attempt.
      if (isExclusive) for (const child of this.#getIdleChildren()) void child.stop();
      const idleChild = this.#findIdleChild(queuedJob);
      if (this.#ensureCapacity(queuedJob, queuedJob.reservedBytes, idleChild) || running.length === 0) {
        this.#startJob(queuedJob, idleChild, isExtra);
        return true;
      }
      if (!isExtra) isBlocked = true;
    }
    return false;
  }

  #listQueuedJobs(running: Slot[]): QueuedJob[] {
    const getPriorityRank = ({ options }: QueuedJob) => (options.isLowPriority?.() ? 1 : 0);
    return [...this.#queue.listItems(running)].sort((a, b) => getPriorityRank(a) - getPriorityRank(b));
  }

  #startJob({ start, drop, ...request }: QueuedJob, idleChild: Child | undefined, isExtra: boolean): void {
    const { job, caller, flow } = request;
    try {
      const child = idleChild ?? this.#addChild(request);
      const previous = this.#children.get(child);
      clearTimeout(previous?.idleTimer);
      this.#children.set(child, { caller, path: isFileJob(job) ? job.path : previous?.path });
      const slot = { ...request, child, isExtra, isLongRunning: false };
      this.#running.add(slot);
      this.#queue.endTurn(flow);
      void this.#watchdog.watch();
      start(slot);
    } catch (error) {
      drop(asProofsheetError(error));
    }
  }

  /**
   * Returns whether `child` may use `bytes`, within the budgets of `request` and of every running job. Stops idle
   * children if that helps, or if the job will run exclusively.
   */
  #ensureCapacity(request: SlotRequest, bytes: number, child?: Child): boolean {
    const others = [...this.#running].filter((slot) => slot.child !== child);
    const budgetBytes = Math.min(...[request, ...others].map(({ caller }) => caller.budget.bytes));
    let freeBytes = budgetBytes - Math.max(bytes, child?.residentBytes ?? 0);
    for (const other of others) freeBytes -= Math.max(other.reservedBytes, sumResidentBytes([other.child]));
    if (freeBytes < 0 && others.some((slot) => !slot.pendingReservation)) return false;
    const idleChildren = this.#getIdleChildren().filter((idleChild) => idleChild !== child);
    while (idleChildren.length > 0 && sumResidentBytes(idleChildren) > freeBytes)
      void idleChildren.shift()?.stop();
    return freeBytes >= 0;
  }

  /** Idle children of the job's worker type cannot run it, and must not accumulate with each new combination of settings. */
  #addChild({ job, caller }: SlotRequest): Child {
    const { workerType } = job.resources;
    const unusableChildren = this.#getIdleChildren().filter((child) => child.workerType === workerType);
    while (unusableChildren.length >= caller.slotCount) void unusableChildren.shift()?.stop();
    const child = this.startChild(workerType);
    child.exited.then(() => {
      clearTimeout(this.#children.get(child)?.idleTimer);
      this.#children.delete(child);
    });
    return child;
  }

  /** Prefers the child that last ran the job's file, which may still have it open. */
  #findIdleChild({ job, storageConfig, caller }: SlotRequest): Child | undefined {
    const { maxChildBytes } = caller.budget;
    // Memory that a child retained under a higher limit must not make this job exceed its own.
    const isWithinLimit = (child: Child) =>
      child.residentBytes < maxChildBytes / 2 ||
      (this.#children.get(child)?.caller.budget.maxChildBytes ?? 0) <= maxChildBytes;
    const idleChildren = this.#getIdleChildren().filter(
      (child) => child.canRun(job, caller.settings, storageConfig, maxChildBytes) && isWithinLimit(child),
    );
    return (
      idleChildren.findLast((child) => isFileJob(job) && this.#children.get(child)?.path === job.path) ??
      idleChildren.at(-1)
    );
  }

  #getIdleChildren(): Child[] {
    return [...this.#children].flatMap(([child, { idleTimer, caller }]) => {
      if (!idleTimer || !child.isAlive) return [];
      if (child.hasStaleFonts || child.residentBytes > caller.budget.maxResidentBytes) void child.stop();
      return child.isAlive ? child : [];
    });
  }
}
