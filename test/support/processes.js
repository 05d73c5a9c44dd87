import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { expect } from "vitest";
import { createTempDirectory } from "./files.js";

function tryOrDefault(action, fallback) {
  try {
    return action();
  } catch {
    return fallback;
  }
}

const readProcFile = (pid, file) => tryOrDefault(() => readFileSync(`/proc/${pid}/${file}`, "latin1"), "");

/**
 * Creates a TMPDIR for one proofsheet process. Every child and converter has its path in its environment or arguments,
 * so `processes` finds them even after their parent has exited.
 */
export function createTrackedTempDirectory() {
  const directory = createTempDirectory();
  const listProcesses = () =>
    readdirSync("/proc")
      .filter(
        (pid) =>
          /^\d+$/.test(pid) &&
          (readProcFile(pid, "environ") + readProcFile(pid, "cmdline")).includes(`${directory}/`),
      )
      .map((pid) => ({ pid: Number(pid), command: readProcFile(pid, "cmdline").replaceAll("\0", " ") }));
  return {
    env: { TMPDIR: directory },
    processes: listProcesses,
    async expectNoLeaks() {
      await expect.poll(listProcesses).toEqual([]);
      await expect.poll(() => readdirSync(directory)).toEqual([]);
    },
  };
}

/** Returns the pids of the live processes in the process group `leaderPid`: a child and its converters. */
export function listProcessGroup(leaderPid) {
  const isMember = (pid) => new RegExp(`\\) [^Z] \\d+ ${leaderPid} `).test(readProcFile(pid, "stat"));
  return readdirSync("/proc").map(Number).filter(isMember);
}

/** Returns the paths under `directory` that process `pid` has open. */
export function listOpenFiles(pid, directory) {
  return tryOrDefault(() => readdirSync(`/proc/${pid}/fd`), [])
    .map((fd) => tryOrDefault(() => readlinkSync(`/proc/${pid}/fd/${fd}`), ""))
    .filter((target) => target.startsWith(directory));
}

export function killProcess(pid, signal = "SIGKILL") {
  tryOrDefault(() => process.kill(pid, signal));
}
