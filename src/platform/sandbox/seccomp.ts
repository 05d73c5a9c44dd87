// An allowlist of system calls. It covers what Landlock does not: sockets, file attributes, and signals on old kernels.
import { constants } from "node:os";
import type { Libc } from "./libc.ts";
import { getSyscallTables } from "./syscalls.ts";

export interface FilterOptions {
  /** Whether Landlock or a PID namespace confines signals. If not, only this process and its group can be signaled. */
  areSignalsScoped: boolean;
  /** Whether FFmpeg's `socket` calls are passed to a listener in this process. See socket-broker.ts. */
  hasListener: boolean;
}

/** A classic BPF instruction. Jump offsets count the instructions to skip. */
type Instruction = [opcode: number, jumpIfTrue: number, jumpIfFalse: number, operand: number];

const [LOAD, AND, JUMP_IF_EQUAL, RETURN] = [0x20, 0x54, 0x15, 0x06];
const [KILL, ERRNO, NOTIFY, ALLOW] = [0x80000000, 0x50000, 0x7fc00000, 0x7fff0000];
/** Offsets in `struct seccomp_data`. */
const [NUMBER_OFFSET, ARCH_OFFSET, ARGUMENTS_OFFSET] = [0, 4, 16];
const AUDIT_ARCH = process.arch === "x64" ? 0xc000003e : 0xc00000b7;
const SECCOMP_SYSCALL = process.arch === "x64" ? 317 : 277;
const [SET_MODE_FILTER, GET_ACTION_AVAILABLE] = [1, 2];
const [ALL_THREADS, ALLOW_SPECULATION, NEW_LISTENER, ALL_THREADS_ESRCH] = [1, 4, 8, 16];

const [AF_UNIX, AF_INET, SOCK_STREAM, SOCK_SEQPACKET, SOCKET_TYPE_MASK] = [1, 2, 1, 5, 0xf];
const [SOCK_CLOEXEC, IPPROTO_TCP, SOCKADDR_IN_BYTES, MSG_FASTOPEN] = [0x80000, 6, 16, 0x20000000];
const [O_TRUNC, O_ACCMODE, F_SETOWN, F_SETOWN_EX, F_SETLEASE, F_NOTIFY] = [0x200, 3, 8, 15, 1024, 1026];
/** Every CLONE_NEW* flag, and CLONE_PARENT. */
const FORBIDDEN_CLONE_FLAGS = 0x7e028000;
export const LISTENER_IOCTLS = { receive: 0xc0502100, respond: 0xc0182101, addFd: 0x40182103 };
/** FIONREAD, FIONBIO, FIONCLEX and FIOCLEX, and those of the listener. */
const ALLOWED_IOCTLS = [0x541b, 0x5421, 0x5450, 0x5451, ...Object.values(LISTENER_IOCTLS)];
export const RLIMIT_DATA = 2;

const { EACCES, ENOSYS, ENOTTY, EPERM } = constants.errno;
const returnAction = (action: number): Instruction[] => [[RETURN, 0, 0, action]];
const returnErrno = (errno: number) => returnAction(ERRNO | errno);
const allow = returnAction(ALLOW);

/** Runs `body` if the accumulator equals one of `values`. */
function branchOnValues(values: number[], body: Instruction[]): Instruction[] {
  const jumps = values.map((value, index): Instruction => {
    const remainingCount = values.length - 1 - index;
    return [JUMP_IF_EQUAL, remainingCount, remainingCount === 0 ? body.length : 0, value];
  });
  return [...jumps, ...body];
}

/**
 * Runs `body` if the low 32 bits of the argument at `index`, under `mask`, equal one of `values`. Add 0.5 to `index`
 * for the high 32 bits.
 */
function branchOnArgument(index: number, values: number[], body: Instruction[], mask = -1): Instruction[] {
  return [[LOAD, 0, 0, ARGUMENTS_OFFSET + 8 * index], [AND, 0, 0, mask], ...branchOnValues(values, body)];
}

function buildFilter({ areSignalsScoped, hasListener }: FilterOptions): Instruction[] {
  const { allowed, ignored, fatal, named } = getSyscallTables();
  // A datagram socket could send to any address without `connect`.
  const allowUnixSocket = branchOnArgument(
    0,
    [AF_UNIX],
    branchOnArgument(1, [SOCK_STREAM, SOCK_SEQPACKET], allow, SOCKET_TYPE_MASK),
  );
  // Node passes other flags, and so never waits for its own listener.
  const notifyFfmpegSocket = branchOnArgument(
    0,
    [AF_INET],
    branchOnArgument(
      1,
      [SOCK_STREAM | SOCK_CLOEXEC],
      branchOnArgument(2, [IPPROTO_TCP], returnAction(NOTIFY)),
    ),
  );
  // Before ABI 3, Landlock lets an open without write access truncate the file.
  const checkOpenFlags = (index: number) => [
    branchOnArgument(index, [O_TRUNC, O_TRUNC | O_ACCMODE], returnErrno(EACCES), O_TRUNC | O_ACCMODE),
    allow,
  ];
  const allowSignalsTo = (pids: number[]) =>
    areSignalsScoped ? [allow] : [branchOnArgument(0, pids, allow), returnErrno(EPERM)];
  // The new limit is a pointer, and 0 only reads the limit.
  const allowNullLimit = branchOnArgument(2, [0], branchOnArgument(2.5, [0], allow));
  const rules: Record<string, Instruction[][]> = {
    open: checkOpenFlags(1),
    openat: checkOpenFlags(2),
    clone: [branchOnArgument(0, [0], allow, FORBIDDEN_CLONE_FLAGS), returnErrno(EPERM)],
    socket: [allowUnixSocket, hasListener ? notifyFfmpegSocket : [], returnErrno(EACCES)],
    socketpair: [allowUnixSocket, returnErrno(EACCES)],
    // No `connect` is executed. A socket from the listener is connected already.
    connect: [branchOnArgument(2, [SOCKADDR_IN_BYTES], returnErrno(0)), returnErrno(EACCES)],
    // The holder of the listener can get a real TCP socket, which Fast Open would connect.
    sendto: [branchOnArgument(3, [0], allow, MSG_FASTOPEN), returnErrno(EACCES)],
    sendmsg: [branchOnArgument(2, [0], allow, MSG_FASTOPEN), returnErrno(EACCES)],
    ioctl: [branchOnArgument(1, ALLOWED_IOCTLS, allow), returnErrno(ENOTTY)],
    // These would signal another process, block an original's writers, or watch a directory.
    fcntl: [branchOnArgument(1, [F_SETOWN, F_SETOWN_EX, F_SETLEASE, F_NOTIFY], returnErrno(EPERM)), allow],
    prlimit64: [
      allowNullLimit,
      branchOnArgument(1, [RLIMIT_DATA], returnErrno(EPERM)),
      branchOnArgument(0, [0], allow),
      returnErrno(EPERM),
    ],
    kill: allowSignalsTo([0, process.pid, -process.pid]),
    tkill: allowSignalsTo([process.pid]),
    tgkill: allowSignalsTo([process.pid]),
  };
  return [
    [LOAD, 0, 0, ARCH_OFFSET],
    [JUMP_IF_EQUAL, 1, 0, AUDIT_ARCH],
    ...returnAction(KILL),
    [LOAD, 0, 0, NUMBER_OFFSET],
    ...branchOnValues(Object.values(allowed), allow),
    ...branchOnValues(Object.values(ignored), returnErrno(0)),
    ...branchOnValues(Object.values(fatal), returnAction(KILL)),
    ...Object.entries(rules).flatMap(([name, steps]) =>
      named[name] === undefined ? [] : branchOnValues([named[name]], steps.flat()),
    ),
    // Libraries fall back from a call that seems to be missing, as from clone3 and io_uring_setup.
    ...returnErrno(ENOSYS),
  ];
}

const callSeccomp = (libc: Libc, operation: number, flags: number, argument: ArrayBufferView) =>
  libc.syscall(SECCOMP_SYSCALL, operation, flags, argument);

export function hasSeccomp(libc: Libc): boolean {
  return callSeccomp(libc, GET_ACTION_AVAILABLE, 0, new Uint32Array([KILL])) === 0;
}

/**
 * Filters the system calls of every thread of this process, and of its descendants. Requires no_new_privs.
 * @returns The listener's fd. It is `undefined` if none was requested, or if a container manager has the only one.
 */
export function applySeccomp(libc: Libc, options: FilterOptions): number | undefined {
  const instructions = buildFilter(options);
  const program = Buffer.alloc(8 * instructions.length);
  for (const [index, [opcode, jumpIfTrue, jumpIfFalse, operand]] of instructions.entries()) {
    program.writeUInt16LE(opcode, 8 * index);
    program.writeUInt8(jumpIfTrue, 8 * index + 2);
    program.writeUInt8(jumpIfFalse, 8 * index + 3);
    program.writeUInt32LE(operand >>> 0, 8 * index + 4);
  }
  const header = new BigUint64Array([BigInt(instructions.length), libc.getAddress(program)]);
  // Before Linux 5.16, a filter would otherwise enable a Spectre mitigation that slows all code.
  const flags =
    ALL_THREADS | ALLOW_SPECULATION | (options.hasListener ? NEW_LISTENER | ALL_THREADS_ESRCH : 0);
  const result = callSeccomp(libc, SET_MODE_FILTER, flags, header);
  // This keeps `program` reachable until the kernel has copied it.
  program.fill(0);
  if (options.hasListener)
    return result >= 0 ? result : applySeccomp(libc, { ...options, hasListener: false });
  if (libc.checkResult("seccomp", result) > 0) throw new Error(`seccomp could not filter thread ${result}.`);
}
