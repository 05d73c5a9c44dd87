import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { freemem, totalmem } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { KiB, MiB } from "../common/units.ts";
import { getJobObjectResidentBytes } from "./processes.ts";
import { isLinux, isWindows, listNamesOrEmpty, readTextOrEmpty } from "./system.ts";

/** The memory of an idle child with sharp loaded. */
export const IDLE_CHILD_BYTES = 72 * MiB;

const cgroupV2 = { limit: "memory.max", usage: "memory.current", events: "memory.events" };
const cgroupV1 = {
  limit: "memory.limit_in_bytes",
  usage: "memory.usage_in_bytes",
  events: "memory.oom_control",
};
const hierarchies = [
  { line: /^0::(.*)$/m, mount: "/sys/fs/cgroup", prefix: "", ...cgroupV2 },
  { line: /^\d+:memory:(.*)$/m, mount: "/sys/fs/cgroup/memory", prefix: "total_", ...cgroupV1 },
];

/**
 * Returns the bytes available without swapping, within every cgroup limit of this process. `process.availableMemory()`
 * counts a container's page cache as used, so it nears 0 during any sync.
 */
export function getAvailableMemory(): number {
  // macOS also reports its file cache as used, and has no metric that excludes it.
  let available = isLinux || isWindows ? freemem() : Math.max(freemem(), totalmem() / 2);
  for (const { group, limitBytes, usage, prefix } of listLimitedCgroups()) {
    const cacheField = new RegExp(`^${prefix}(?:in)?active_file (\\d+)`, "gm");
    const matches = readTextOrEmpty(join(group, "memory.stat")).matchAll(cacheField);
    const cacheBytes = sumValues([...matches].map((match) => Number(match[1])));
    available = Math.min(available, limitBytes - Number(readTextOrEmpty(join(group, usage))) + cacheBytes);
  }
  return Math.max(0, available);
}

/** Returns the machine's total memory, or the lowest cgroup limit of this process. */
export function getHardMemoryLimit(): number {
  return Math.min(totalmem(), ...listLimitedCgroups().map(({ limitBytes }) => limitBytes));
}

/** Every job reads the counter, so its path is cached once found. */
let oomCounterPath: string | undefined;

/** Returns the kernel's OOM kill count, from the nearest cgroup that has one. */
export function countOomKills(): number {
  if (!isLinux) return 0;
  const readOomCount = (path: string) => /^oom_kill (\d+)/m.exec(readTextOrEmpty(path))?.[1];
  oomCounterPath ??= [...listCgroups().map(({ group, events }) => join(group, events)), "/proc/vmstat"].find(
    readOomCount,
  );
  return Number((oomCounterPath && readOomCount(oomCounterPath)) ?? 0);
}

/** Measures the resident bytes of the group `leader` and its descendants. A shared page counts once per process. */
export async function measureResidentBytes(leader: number): Promise<number> {
  if (isLinux) return sumValues([leader, ...listDescendants(leader)].map((pid) => readResidentBytes(pid)));
  if (isWindows) return getJobObjectResidentBytes(leader);
  const { stdout } = await promisify(execFile)("ps", ["-axo", "pgid=,rss="]).catch(() => ({ stdout: "" }));
  const rows = stdout.split("\n").map((line) => line.trim().split(/\s+/).map(Number));
  return sumValues(rows.map(([group, kibibytes = 0]) => (group === leader ? kibibytes * KiB : 0)));
}

/**
 * Like `measureResidentBytes`, but divides shared pages among the converters that share them, which halves the result
 * for Chromium. It is slower, since the kernel walks every page.
 */
export async function measureProportionalBytes(leader: number): Promise<number> {
  if (!isLinux) return measureResidentBytes(leader);
  const proportionalBytes = listDescendants(leader).map((pid) =>
    readFile(`/proc/${pid}/smaps_rollup`, "latin1").then(
      (rollup) => parseByteField(rollup, "Pss"),
      // A sandboxed process may deny its own user access to its page maps.
      () => readResidentBytes(pid, ["RssAnon", "RssShmem"]),
    ),
  );
  return sumValues(await Promise.all(proportionalBytes)) + readResidentBytes(leader);
}

/** Lists this process's control groups, innermost first. */
function listCgroups() {
  const memberships = isLinux ? readTextOrEmpty("/proc/self/cgroup") : "";
  return hierarchies.flatMap(({ line, mount, ...files }) => {
    const cgroupPath = line.exec(memberships)?.[1];
    if (cgroupPath === undefined) return [];
    const groups = [];
    for (let group = join(mount, cgroupPath, "."); group.startsWith(mount); group = dirname(group))
      groups.push({ group, ...files });
    return groups;
  });
}

function listLimitedCgroups() {
  return listCgroups().flatMap((cgroup) => {
    const limitBytes = Number.parseInt(readTextOrEmpty(join(cgroup.group, cgroup.limit)), 10);
    return limitBytes < totalmem() ? { ...cgroup, limitBytes } : [];
  });
}

function readResidentBytes(pid: number, fields = ["VmRSS"]): number {
  const status = readTextOrEmpty(`/proc/${pid}/status`);
  return sumValues(fields.map((field) => parseByteField(status, field)));
}

function listDescendants(pid: number): number[] {
  return listNamesOrEmpty(`/proc/${pid}/task`)
    .flatMap((thread) => readTextOrEmpty(`/proc/${pid}/task/${thread}/children`).match(/\d+/g) ?? [])
    .map(Number)
    .flatMap((child) => [child, ...listDescendants(child)]);
}

function parseByteField(report: string, field: string): number {
  return Number(new RegExp(`^${field}:\\s*(\\d+)`, "m").exec(report)?.[1] ?? 0) * KiB;
}

function sumValues(values: number[]): number {
  return values.reduce((sum, value) => sum + value, 0);
}
