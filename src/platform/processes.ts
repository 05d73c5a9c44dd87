import { ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { readFileSync, readlinkSync } from "node:fs";
import type { Socket } from "node:net";
import { constants } from "node:os";
import { parse } from "node:path";
import { getSystemErrorCode } from "../common/errors.ts";
import { resolvePackageFile } from "../common/package.ts";
import { createJobObject, type JobObject } from "./job-object.ts";
import { isLinux, isWindows, tryOrUndefined } from "./system.ts";

// Waits for this process's end of the pipe to close, which happens even on SIGKILL.
const REAPER_SCRIPT = 'read -r _; kill -s KILL -- "-$1"; rm -rf -- "$2" || { sleep 1; rm -rf -- "$2"; }';
/** Windows reports a crash with an exit code in this range. One code in it means Ctrl-C. */
const [FIRST_CRASH_CODE, CONTROL_C, CRASH_CODES_END] = [0xc0000000, 0xc000013a, 0xd0000000];

/**
 * Options for every Node process that is started on Windows. Without a title, libuv reads the console's,
 * and aborts if that is empty (nodejs/node#58695). On other systems `--title` would overwrite the command line.
 */
const NODE_OPTIONS = isWindows ? ["--title=proofsheet"] : [];

/** Windows only: the job objects by leader pid, and the single reaper with the path prefixes that it must remove. */
const jobObjects = new Map<number, JobObject>();
const guardedPrefixes = new Set<string>();
let windowsReaper: ChildProcess | undefined;
let killDelegate: ((pid: number) => void) | undefined;

/**
 * Runs `module` in Node, with `tempDir` as its argument and under the `wrapper` command if there is one, as the leader
 * of a new process group. If this process exits first, for any reason, a reaper process kills the group
 * and removes `tempDir`. Call `stopReaper` after doing both.
 */
export function spawnGroup(module: string, tempDir: string, options: SpawnOptions, wrapper: string[] = []) {
  // With its own hidden console, a group on Windows opens no window and does not receive the user's Ctrl-C.
  const groupOptions = isWindows ? { windowsHide: true } : { detached: true };
  // Any V8 flag would invalidate Node's code cache for its built-in modules, and double the startup time.
  const [command = "", ...args] = [...wrapper, process.execPath, ...NODE_OPTIONS, module, tempDir];
  const leader = spawn(command, args, { ...options, ...groupOptions });
  if (isWindows) {
    // Without a job object, Node still kills each process with its parent, but only if Node spawned it.
    const jobObject = leader.pid && createJobObject(leader.pid);
    if (jobObject) jobObjects.set(leader.pid as number, jobObject);
    return { leader, stopReaper: registerWithWindowsReaper(tempDir) };
  }
  const reaper = startReaper(REAPER_SCRIPT, `${leader.pid}`, tempDir);
  return { leader, stopReaper: () => void reaper.kill("SIGKILL") };
}

/** Removes the files whose paths start with `prefix` when this process exits, for any reason. */
export function removeAtExit(prefix: string): void {
  if (isWindows) registerWithWindowsReaper(prefix);
  else startReaper('read -r _; rm -f -- "$1"*', prefix);
}

/** Returns a function that removes `prefix` from the reaper's list. */
function registerWithWindowsReaper(prefix: string): () => void {
  windowsReaper ??= spawnDetached(
    process.execPath,
    [...NODE_OPTIONS, resolvePackageFile("dist/windows-reaper.js")],
    {},
  );
  const sendPrefixes = () => void windowsReaper?.stdin?.write(`${JSON.stringify([...guardedPrefixes])}\n`);
  guardedPrefixes.add(prefix);
  sendPrefixes();
  return () => {
    guardedPrefixes.delete(prefix);
    sendPrefixes();
  };
}

function startReaper(script: string, ...parameters: string[]) {
  return spawnDetached("/bin/sh", ["-c", script, "proofsheet-reaper", ...parameters], {
    PATH: "/usr/bin:/bin",
  });
}

function spawnDetached(program: string, args: string[], env: NodeJS.ProcessEnv): ChildProcess {
  // Windows cannot remove a directory that is a process's working directory.
  const cwd = parse(process.execPath).root;
  const reaper = spawn(program, args, { detached: true, stdio: ["pipe", "ignore", "ignore"], cwd, env });
  reaper.on("error", () => {}).unref();
  (reaper.stdin as Socket | null)?.on("error", () => {}).unref();
  return reaper;
}

/** Kills the group `leader` and its descendants, if they are still running. */
export function killGroup(leader: ChildProcess | NodeJS.Process): void {
  const { pid } = leader;
  if (!pid) return;
  if (!isWindows) return void tryOrUndefined(() => process.kill(-pid, "SIGKILL"));
  // Windows reuses pids quickly, so a child is killed by its handle.
  if (leader instanceof ChildProcess) leader.kill("SIGKILL");
  else process.kill(pid, "SIGKILL");
  jobObjects.get(pid)?.close();
  jobObjects.delete(pid);
}

/** Kills `pid` if it belongs to the group `leader`. Linux only. */
export function killGroupMember(leader: number | undefined, pid: number): void {
  const stat = tryOrUndefined(() => readFileSync(`/proc/${pid}/stat`, "latin1")) ?? "";
  // The fields after the command's name are the state, the parent and the group.
  const group = stat.slice(stat.lastIndexOf(")")).split(" ")[3];
  if (leader && group === `${leader}`) tryOrUndefined(() => process.kill(pid, "SIGKILL"));
}

/** For a process that may not send signals: its converters are killed through `requestKill`. */
export function delegateKills(requestKill: (pid: number) => void): void {
  killDelegate = requestKill;
}

/** Makes `child.kill()` use the delegate, if one is set. */
export function applyKillDelegate(child: ChildProcess): void {
  if (!killDelegate) return;
  child.kill = () => {
    if (!child.pid || child.exitCode !== null || child.signalCode !== null) return false;
    killDelegate?.(child.pid);
    return Object.assign(child, { killed: true }).killed;
  };
}

/** The resident bytes of a group on Windows. */
export function getJobObjectResidentBytes(leader: number): number {
  return jobObjects.get(leader)?.getResidentBytes() ?? 0;
}

/** A wrapper, such as bubblewrap or a shell script, reports its child's signal as 128 plus the signal's number. */
export function getWrappedSignal(exitCode: number | null): string | undefined {
  return Object.entries(constants.signals).find(([, number]) => 128 + number === exitCode)?.[0];
}

/** Returns the signal that terminated a process. On Windows, it is the equivalent of `exitCode`. */
export function getExitSignal(exitCode: number | null, signal: string | null): string | undefined {
  if (signal || !isWindows || !exitCode || exitCode < FIRST_CRASH_CODE || exitCode >= CRASH_CODES_END)
    return signal ?? undefined;
  return exitCode === CONTROL_C ? "SIGINT" : "SIGSEGV";
}

export function hasProcessEnded(pid: number): boolean {
  try {
    process.kill(pid, 0);
    return false;
  } catch (error) {
    return getSystemErrorCode(error) === "ESRCH";
  }
}

/** Distinguishes the containers and boots of one host name, since each has its own pids. */
export function getPidNamespace(): string {
  if (!isLinux) return "";
  return `${readFileSync("/proc/sys/kernel/random/boot_id")} ${readlinkSync("/proc/self/ns/pid")}`;
}
