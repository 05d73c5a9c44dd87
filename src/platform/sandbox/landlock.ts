import { closeSync, fstatSync, openSync, statfsSync } from "node:fs";
import { constants } from "node:os";
import { canStartConfined, type Libc } from "./libc.ts";

/** What a sandboxed process may access. A directory includes all that is beneath it. */
export interface SandboxPaths {
  /** May be read, listed and executed. */
  readable: string[];
  /** May only be listed. */
  listable?: string[];
  /** May also be changed in any way. */
  writable: string[];
  /** A directory in which only regular files may be created, read, written and removed. */
  output?: string;
}

/** These numbers are the same on every architecture. */
const [CREATE_RULESET, ADD_RULE, RESTRICT_SELF] = [444, 445, 446];
const [QUERY_VERSION, PATH_BENEATH, RESTRICT_ALL_THREADS, O_PATH] = [1, 1, 8, 0o10000000];
const [EXECUTE, WRITE, READ, LIST, REMOVE_FILE, MAKE_FILE] = [0x1n, 0x2n, 0x4n, 0x8n, 0x20n, 0x100n];
const [MAKE_DEVICE, TRUNCATE] = [0x840n, 0x4000n];
/** A rule belongs to an inode. procfs and 9P, which WSL uses, create a new one for a path that is not open. */
const VOLATILE_FILE_SYSTEMS = [0x9fa0, 0x01021997];

/** The first ABI versions that confine signals, and that can restrict the threads of a running process. */
export const [SIGNAL_SCOPE_VERSION, ALL_THREADS_VERSION] = [6, 8];

/** The rights that each ABI version added. Seccomp blocks sockets on every version. */
const rightsByVersion: [version: number, field: "files" | "network" | "scopes", rights: bigint][] = [
  [1, "files", 0x1fffn],
  // Moving and linking between directories.
  [2, "files", 0x2000n],
  [3, "files", TRUNCATE],
  // TCP.
  [4, "network", 0x3n],
  // Device ioctls.
  [5, "files", 0x8000n],
  // Abstract sockets and signals.
  [SIGNAL_SCOPE_VERSION, "scopes", 0x3n],
  // Sockets with a path.
  [9, "files", 0x10000n],
  // UDP.
  [10, "network", 0xcn],
];

/**
 * Returns the ABI version, or 0 if the kernel lacks Landlock or has it disabled, or a container's filter blocks the
 * call. PROOFSHEET_LANDLOCK_ABI caps it, so that the code for older kernels can be tested.
 */
export function getLandlockVersion(libc: Libc): number {
  const version = libc.syscall(CREATE_RULESET, 0, 0, QUERY_VERSION);
  const { ENOSYS, EOPNOTSUPP, EPERM } = constants.errno;
  if ([ENOSYS, EOPNOTSUPP, EPERM].includes(-version)) return 0;
  const maxVersion = Number(/^\d+$/.exec(process.env.PROOFSHEET_LANDLOCK_ABI ?? "")?.[0] ?? Infinity);
  const usableVersion = Math.min(libc.checkResult("landlock_create_ruleset", version), maxVersion);
  return canStartConfined || usableVersion >= ALL_THREADS_VERSION ? usableVersion : 0;
}

/**
 * Restricts this process and its descendants to `paths`, and to reading the open file `inputFd` by path. Before
 * `ALL_THREADS_VERSION`, only the calling thread is restricted. Requires no_new_privs.
 * @returns The fds that must stay open for the rules to hold.
 */
export function applyLandlock(libc: Libc, version: number, paths: SandboxPaths, inputFd?: number): number[] {
  const getRights = (targetField: string) =>
    rightsByVersion.reduce(
      (all, [since, field, rights]) => (field === targetField && since <= version ? all | rights : all),
      0n,
    );
  const fileRights = getRights("files");
  // An older kernel accepts unknown fields if they are 0.
  const attributes = new BigUint64Array([fileRights, getRights("network"), getRights("scopes")]);
  const ruleset = libc.checkResult(
    "landlock_create_ruleset",
    libc.syscall(CREATE_RULESET, attributes, attributes.byteLength),
  );
  const rule = Buffer.alloc(12);
  const pinnedFds: number[] = [];

  function allowFd(fd: number, rights: bigint): void {
    const applicableRights = fstatSync(fd).isDirectory() ? rights : EXECUTE | READ | WRITE | TRUNCATE;
    rule.writeBigUInt64LE(fileRights & rights & applicableRights);
    rule.writeInt32LE(fd, 8);
    libc.checkResult("landlock_add_rule", libc.syscall(ADD_RULE, ruleset, PATH_BENEATH, rule));
  }
  function allowPath(path: string, rights: bigint): void {
    const fd = openIfAccessible(path);
    if (fd === undefined) return;
    allowFd(fd, rights);
    if (VOLATILE_FILE_SYSTEMS.includes(statfsSync(path).type)) pinnedFds.push(fd);
    else closeSync(fd);
  }

  for (const path of paths.readable) allowPath(path, READ | LIST | EXECUTE);
  for (const path of paths.listable ?? []) allowPath(path, LIST);
  for (const path of paths.writable) allowPath(path, ~MAKE_DEVICE);
  if (paths.output) allowPath(paths.output, READ | WRITE | TRUNCATE | LIST | MAKE_FILE | REMOVE_FILE);
  if (inputFd !== undefined) allowFd(inputFd, READ);
  const flags = version >= ALL_THREADS_VERSION ? RESTRICT_ALL_THREADS : 0;
  libc.checkResult("landlock_restrict_self", libc.syscall(RESTRICT_SELF, ruleset, flags));
  libc.close(ruleset);
  return pinnedFds;
}

/** Returns `undefined` for an inaccessible `path`, which needs no rule. */
function openIfAccessible(path: string): number | undefined {
  try {
    return openSync(path, O_PATH);
  } catch (error) {
    if (["ENOENT", "ENOTDIR", "EACCES", "ELOOP"].includes((error as NodeJS.ErrnoException).code ?? ""))
      return undefined;
    throw error;
  }
}
