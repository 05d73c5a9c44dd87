import fs, { constants, type Stats } from "node:fs";
import { promisify } from "node:util";
import { createFileChangedError } from "../common/errors.ts";
import { KiB } from "../common/units.ts";
import { isLinux, isWindows } from "./system.ts";

/** File system calls, made synchronously or through the thread pool. */
export interface FileSystemCalls {
  open(path: string, flags: number): number | Promise<number>;
  fstat(fd: number): Stats | Promise<Stats>;
  read(fd: number, buffer: Buffer, position: number): number | Promise<number>;
}

/** An fd for the target of a path, and the target's real path. */
export interface PinnedPath {
  fd: number;
  stats: Stats;
  realPath: string;
}

/** Gets an fd without opening the file, so that a FIFO cannot block and a device has no side effects. */
const O_PATH = 0o10000000;
const MAX_SYNC_READ_BYTES = 128 * KiB;
export const READ_FLAGS = constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOCTTY;

const readAsync = promisify(fs.read);
export const syncCalls: FileSystemCalls = {
  open: fs.openSync,
  fstat: fs.fstatSync,
  read: (fd, buffer, position) =>
    buffer.length > MAX_SYNC_READ_BYTES
      ? threadPoolCalls.read(fd, buffer, position)
      : fs.readSync(fd, buffer, 0, buffer.length, position),
};
const threadPoolCalls: FileSystemCalls = {
  open: promisify(fs.open),
  fstat: promisify(fs.fstat),
  read: async (fd, buffer, position) => (await readAsync(fd, buffer, 0, buffer.length, position)).bytesRead,
};
// NFS, SMB, SMB2, CIFS, FUSE, Ceph and 9P, by their statfs numbers.
const networkFileSystemTypes = [0x6969, 0x517b, 0xfe534d42, 0xff534d42, 0x65735546, 0x00c36400, 0x01021997];

/**
 * Synchronous calls are several times as fast as the thread pool's, but on a network file system they would block the
 * process.
 */
export function selectFileSystemCalls(root: string): FileSystemCalls {
  // On other systems the numbers differ, but a share has a UNC path on Windows and is mounted in /Volumes on macOS.
  if (!isLinux) return /^(?:\\\\|\/Volumes\/)/.test(root) ? threadPoolCalls : syncCalls;
  return networkFileSystemTypes.includes(fs.statfsSync(root).type) ? threadPoolCalls : syncCalls;
}

/** Shorter than `length` only at the end of the file. */
export function readRangeSync(fd: number, position: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(length);
  return bytes.subarray(0, fs.readSync(fd, bytes, 0, length, position));
}

/** Returns the path at which a process opens its own `fd`. */
export function getFdPath(fd: number): string {
  return isLinux ? `/proc/self/fd/${fd}` : `/dev/fd/${fd}`;
}

/** Returns the path at which another process opens our `fd` without inheriting it. Linux only. */
export function getSharedFdPath(fd: number): string | undefined {
  return isLinux ? `/proc/${process.pid}/fd/${fd}` : undefined;
}

/** Reads the real path from the fd, after opening, so that a link swap cannot race with it. */
export async function pinPath(path: string, calls: FileSystemCalls): Promise<PinnedPath> {
  const fd = await calls.open(path, isLinux ? O_PATH : READ_FLAGS);
  try {
    const stats = await calls.fstat(fd);
    const realPath = isLinux ? fs.readlinkSync(getFdPath(fd)) : resolveRealPath(path, stats);
    // Linux appends " (deleted)" to the name, which would bypass a deny glob.
    if (realPath.endsWith(" (deleted)")) assertSameFile(realPath, stats);
    return { fd, stats, realPath };
  } catch (error) {
    fs.closeSync(fd);
    throw error;
  }
}

/** Reopens a pinned file for reading, and closes the pinned fd. */
export async function openPinned({ fd }: PinnedPath, calls: FileSystemCalls): Promise<number> {
  if (!isLinux) return fd;
  try {
    return await calls.open(getFdPath(fd), READ_FLAGS);
  } finally {
    fs.closeSync(fd);
  }
}

/** Returns a path to a pinned directory. Only on Linux does it refer to the fd itself. */
export function getPinnedDirectoryPath({ fd, realPath }: Omit<PinnedPath, "stats">): string {
  return isLinux ? getFdPath(fd) : realPath;
}

function resolveRealPath(path: string, openedStats: Stats): string {
  const realPath = fs.realpathSync.native(path);
  assertSameFile(realPath, openedStats);
  return realPath;
}

function assertSameFile(path: string, openedStats: Stats): void {
  const pathStats = fs.lstatSync(path, { throwIfNoEntry: false });
  // Some releases of Node for Windows give a path and its fd different device numbers.
  if (pathStats?.ino !== openedStats.ino || (!isWindows && pathStats.dev !== openedStats.dev))
    throw createFileChangedError();
}
