// Converters often fail without naming the resource that they lacked. Each probe returns its errno name, or `undefined`.
import { closeSync, openSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { devNull } from "node:os";
import { dirname, join } from "node:path";
import { getResourceCode, type ResourceCode } from "../common/resource-errors.ts";
import { MiB } from "../common/units.ts";
import { isLinux, isRunningAsRoot, listNamesOrEmpty, readTextOrEmpty, tryOrUndefined } from "./system.ts";

/** Covers the profile of LibreOffice or Chromium and the temporary files of a typical document. */
export const MIN_FREE_BYTES = 8 * MiB;
const MIN_FREE_INODES = 128;
/** A converter inherits the limit, and Chromium opens about this many. */
const MIN_FREE_DESCRIPTORS = 96;
/** Chromium starts about this many processes and threads. */
const MIN_FREE_TASKS = 64;

export function probeDiskSpace(directory: string): ResourceCode | undefined {
  const stats = tryOrUndefined(() => statfsSync(directory));
  if (!stats) return undefined;
  // A file system without a limit reports a total of 0. Root may use the reserved blocks.
  const lacksBlocks =
    stats.blocks > 0 && (isRunningAsRoot() ? stats.bfree : stats.bavail) * stats.bsize < MIN_FREE_BYTES;
  return lacksBlocks || (stats.files > 0 && stats.ffree < MIN_FREE_INODES) ? "ENOSPC" : undefined;
}

/** Writes `byteCount` bytes, because `statfs` does not reflect a user's quota. */
export function probeDiskQuota(directory: string, byteCount: number): ResourceCode | undefined {
  const path = join(directory, "quota-probe");
  try {
    writeFileSync(path, Buffer.alloc(byteCount));
  } catch (error) {
    return getResourceCode(error);
  } finally {
    tryOrUndefined(() => rmSync(path, { force: true }));
  }
}

export function probeFileDescriptors(count = MIN_FREE_DESCRIPTORS): ResourceCode | undefined {
  const descriptors: number[] = [];
  try {
    while (descriptors.length < count) descriptors.push(openSync(devNull, "r"));
  } catch (error) {
    return getResourceCode(error);
  } finally {
    for (const descriptor of descriptors) closeSync(descriptor);
  }
}

/** Compares the number of processes and threads with the limits of the cgroups and with RLIMIT_NPROC. Linux only. */
export function probeTaskLimit(minFreeCount = MIN_FREE_TASKS): ResourceCode | undefined {
  if (isLinux && (isNearCgroupTaskLimit(minFreeCount) || isNearUserTaskLimit(minFreeCount))) return "EAGAIN";
}

function isNearCgroupTaskLimit(minFreeCount: number): boolean {
  const memberships = readTextOrEmpty("/proc/self/cgroup");
  for (const [, controller, path = ""] of memberships.matchAll(/^\d+:(pids|):(.*)$/gm)) {
    const mount = join("/sys/fs/cgroup", controller ?? "");
    for (let group = join(mount, path, "."); group.startsWith(mount); group = dirname(group)) {
      const readCount = (name: string) => Number.parseInt(readTextOrEmpty(join(group, name)), 10);
      if (readCount("pids.max") - readCount("pids.current") < minFreeCount) return true;
    }
  }
  return false;
}

function isNearUserTaskLimit(minFreeCount: number): boolean {
  const limit = Number(/^Max processes +(\d+)/m.exec(readTextOrEmpty("/proc/self/limits"))?.[1] ?? Infinity);
  const systemTaskCount = Number(/\/(\d+)/.exec(readTextOrEmpty("/proc/loadavg"))?.[1]);
  // The kernel exempts root.
  if (isRunningAsRoot() || limit - systemTaskCount >= minFreeCount) return false;
  let userTaskCount = 0;
  for (const pid of listNamesOrEmpty("/proc").filter((name) => /^\d+$/.test(name))) {
    const [, uid, threadCount] =
      /^Uid:\s+(\d+).*^Threads:\s+(\d+)/ms.exec(readTextOrEmpty(`/proc/${pid}/status`)) ?? [];
    if (Number(uid) === process.getuid?.()) userTaskCount += Number(threadCount);
  }
  return limit - userTaskCount < minFreeCount;
}
