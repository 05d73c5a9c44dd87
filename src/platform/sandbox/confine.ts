// Puts the calling process into its sandbox, before it has read any input.
import { readdirSync, readlinkSync } from "node:fs";
import { tryOrUndefined } from "../system.ts";
import {
  ALL_THREADS_VERSION,
  applyLandlock,
  getLandlockVersion,
  type SandboxPaths,
  SIGNAL_SCOPE_VERSION,
} from "./landlock.ts";
import { type Libc, loadLibc, requireLibc } from "./libc.ts";
import { applySeccomp, RLIMIT_DATA } from "./seccomp.ts";

/** The mechanisms that confine a child. */
export interface Mechanisms {
  /** The ABI version, or 0. */
  landlock: number;
  seccomp: boolean;
  /** Used only without Landlock, inside which it could not mount. */
  bubblewrap: boolean;
}

export interface SandboxPolicy extends Mechanisms {
  paths: SandboxPaths;
  /** The limit on each process's private memory, past which its allocations fail. */
  maxDataBytes: number;
  /** Whether FFmpeg may be started. */
  needsBroker: boolean;
}

/** What the rest of a child needs to know about its sandbox. */
export interface Confinement extends Mechanisms {
  /** Whether the job's file can be opened by path. */
  hasInput: boolean;
  /** If set, `acceptBrokeredSocket` can serve a converter's connections. */
  listenerFd?: number;
}

const [NO_NEW_PRIVILEGES, F_SETFD, FD_CLOEXEC, RLIMIT_CORE] = [38, 2, 1, 4];
/** A restarted process finds its `Confinement` in this variable. */
const STATE_VARIABLE = "PROOFSHEET_CONFINEMENT";

let confinement: Confinement | undefined = JSON.parse(process.env[STATE_VARIABLE] ?? "null") ?? undefined;

// Converters must not inherit the listener.
if (confinement?.listenerFd) requireLibc().fcntl(confinement.listenerFd, F_SETFD, FD_CLOEXEC);

/** Returns `undefined` until `confineProcess` has been called. */
export const getConfinement = () => confinement;

export const isFileSystemConfined = ({ landlock, bubblewrap }: Partial<Mechanisms> = {}) =>
  Boolean(landlock || bubblewrap);

export const areSignalsScoped = ({ landlock, bubblewrap }: Mechanisms) =>
  bubblewrap || landlock >= SIGNAL_SCOPE_VERSION;

/** Whether a converter can connect to this process, over loopback or through the socket broker. */
export const canUseSockets = () =>
  confinement?.listenerFd !== undefined || !(confinement?.seccomp || confinement?.landlock);

/**
 * Whether `confineProcess` has to replace this process with a new Node. Node has several threads before any script
 * runs, which an older Landlock cannot restrict. From version 22 it also has an io_uring, which bypasses seccomp.
 */
export function needsRestart(): boolean {
  const libc = confinement ? undefined : loadLibc();
  if (!libc) return false;
  const version = getLandlockVersion(libc);
  const isRing = (fd: string) =>
    tryOrUndefined(() => readlinkSync(`/proc/self/fd/${fd}`))?.includes("io_uring");
  return (version > 0 && version < ALL_THREADS_VERSION) || readdirSync("/proc/self/fd").some(isRing);
}

/**
 * Applies `policy` to this process and its descendants, and throws if a step fails.
 * @param inheritedFds The fds that survive a restart.
 * @param inputFd An open file that may also be opened by path.
 */
export function confineProcess(policy: SandboxPolicy, inheritedFds: number[], inputFd?: number): void {
  const { landlock, seccomp, bubblewrap } = policy;
  const shouldRestart = needsRestart();
  confinement = { landlock, seccomp, bubblewrap, hasInput: inputFd !== undefined };
  if (!landlock && !seccomp) return;
  const libc = requireLibc();
  lowerLimit(libc, RLIMIT_DATA, policy.maxDataBytes);
  // A core dump would store the input outside the sandbox.
  lowerLimit(libc, RLIMIT_CORE, 0);
  libc.checkResult("prctl", libc.prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0));
  const pinnedFds = landlock ? applyLandlock(libc, landlock, policy.paths, inputFd) : [];
  if (seccomp)
    confinement.listenerFd = applySeccomp(libc, {
      areSignalsScoped: areSignalsScoped(policy),
      hasListener: policy.needsBroker,
    });
  if (!shouldRestart) return;
  for (const fd of [...inheritedFds, ...pinnedFds, confinement.listenerFd ?? []].flat())
    libc.checkResult("fcntl", libc.fcntl(fd, F_SETFD, 0));
  // Node does not start if OpenSSL's config exists but is unreadable.
  const env = { ...process.env, OPENSSL_CONF: "/dev/null", [STATE_VARIABLE]: JSON.stringify(confinement) };
  const variables = Object.entries(env).map((pair) => pair.join("="));
  libc.checkResult("execve", libc.execve(process.execPath, [...process.argv, null], [...variables, null]));
}

function lowerLimit(libc: Libc, resource: number, max: number): void {
  const limits = new BigUint64Array(2);
  libc.checkResult("getrlimit", libc.getrlimit(resource, limits));
  const loweredLimits = limits.map((limit) => (limit > max ? BigInt(Math.ceil(max)) : limit));
  libc.checkResult("setrlimit", libc.setrlimit(resource, loweredLimits));
}
