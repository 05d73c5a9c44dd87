// How many jobs may run at a time. `scheduler.ts` also requires that their memory is available.
import { availableParallelism } from "node:os";
import { isSlowWorkerType } from "../common/job-resources.ts";
import { MiB } from "../common/units.ts";
import type { ChildSettings, PoolSettings } from "../config/settings.ts";
import { getHardMemoryLimit } from "../platform/memory.ts";
import type { StorageConfig } from "../storage/config-types.ts";
import type { Child } from "./child.ts";
import { type Flow, isSameFlow } from "./fair-queue.ts";
import type { Job, RunOptions } from "./job.ts";
import type { MemoryBudget } from "./memory-budget.ts";

const MIN_DEFAULT_SLOT_COUNT = 2;
/** A child and a typical job. */
const BYTES_PER_DEFAULT_SLOT = 256 * MiB;
/** With two, a job that takes an extra slot and then runs long still leaves one. */
const EXTRA_SLOT_COUNT = 2;
/** Slow jobs may use this fraction of the slots and of the memory budget. One may always run. */
const MAX_SLOW_FRACTION = 1 / 2;

/** A service, a sync, a worker or the library, with the limits that its settings give. */
export interface Caller {
  /** Callers with the same ID share their slots. */
  readonly groupId: string;
  readonly settings: PoolSettings & ChildSettings;
  readonly slotCount: number;
  readonly slowSlotCount: number;
  readonly budget: MemoryBudget;
}

export interface SlotRequest {
  job: Job;
  storageConfig: StorageConfig;
  options: RunOptions;
  caller: Caller;
  flow: Flow;
  reservedBytes: number;
}

/** A running job, and the memory that is reserved for it. */
export interface Slot extends SlotRequest {
  child: Child;
  isExtra: boolean;
  /** Whether the job has run for `getLongRunningMs`. */
  isLongRunning: boolean;
  /** Set while the job waits for more memory than it started with. */
  pendingReservation?: { bytes: number; grant(): void; reject(reason: unknown): void };
}

/** Returns `concurrency`, or else one slot for each core that the memory budget can supply. */
export function getSlotCount({ concurrency, memory }: PoolSettings): number {
  if (concurrency !== undefined) return concurrency;
  const hardLimit = getHardMemoryLimit();
  const memorySlotCount = Math.floor(Math.min(memory ?? hardLimit / 2, hardLimit) / BYTES_PER_DEFAULT_SLOT);
  return Math.max(MIN_DEFAULT_SLOT_COUNT, Math.min(availableParallelism(), memorySlotCount));
}

export function getSlowSlotCount(slotCount: number): number {
  return Math.max(1, Math.floor(slotCount * MAX_SLOW_FRACTION));
}

/** Returns the run time beyond which a job costs more than starting another child and its engine would. */
export function getLongRunningMs(request: SlotRequest): number {
  if (request.options.isWarmUp) return 30_000;
  if (isSlow(request)) return 5000;
  return request.options.isLarge ? 500 : 1000;
}

/** Whether `request` is within the slots of its caller, and within the most slots of any caller that has a job running. */
export function hasRegularSlot(request: SlotRequest, running: Slot[]): boolean {
  return (
    isWithinCallerSlots(request, running) &&
    running.length < getMaxCount("slotCount", request, running) &&
    hasSlowSlot(request, running)
  );
}

/**
 * Whether `request` may start without a regular slot, because long-running jobs of other flows are in its way.
 * @param hasIdleChild Whether no child must be started, so that a job that is only expected to run long also counts.
 */
export function hasExtraSlot(request: SlotRequest, running: Slot[], hasIdleChild: () => boolean): boolean {
  if (request.job.resources.isExclusive || running.some(({ flow }) => isSameFlow(flow, request.flow)))
    return false;
  if (request.caller.settings.concurrency !== undefined && !isWithinCallerSlots(request, running))
    return false;
  if (running.length >= getMaxCount("slotCount", request, running) + EXTRA_SLOT_COUNT) return false;
  if (!hasSlowSlot(request, running)) {
    const slowSlots = running.filter(isSlow);
    if (slowSlots.length > getMaxCount("slowSlotCount", request, running)) return false;
    if (!slowSlots.every(({ isLongRunning }) => isLongRunning)) return false;
  }
  const recentSlots = running.filter((slot) => !slot.isLongRunning && !isSlow(slot));
  return recentSlots.length === 0 || (recentSlots.every(({ options }) => options.isLarge) && hasIdleChild());
}

function isWithinCallerSlots(request: SlotRequest, running: Slot[]): boolean {
  const { groupId, slotCount, slowSlotCount } = request.caller;
  const groupSlots = running.filter(({ caller }) => caller.groupId === groupId);
  return (
    groupSlots.length < slotCount && (!isSlow(request) || groupSlots.filter(isSlow).length < slowSlotCount)
  );
}

function hasSlowSlot(request: SlotRequest, running: Slot[]): boolean {
  const slowSlots = running.filter(isSlow);
  if (!isSlow(request) || slowSlots.length === 0) return true;
  const slowBytes = slowSlots.reduce((sum, slot) => sum + slot.reservedBytes, request.reservedBytes);
  return (
    slowSlots.length < getMaxCount("slowSlotCount", request, running) &&
    slowBytes <= request.caller.budget.bytes * MAX_SLOW_FRACTION
  );
}

function getMaxCount(name: "slotCount" | "slowSlotCount", request: SlotRequest, running: Slot[]): number {
  return Math.max(request.caller[name], ...running.map(({ caller }) => caller[name]));
}

function isSlow({ job }: SlotRequest): boolean {
  return isSlowWorkerType(job.resources.workerType);
}
