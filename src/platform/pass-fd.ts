// Passes an open file to an engine that requires a path.
import { closeSync, fstatSync, openSync } from "node:fs";
import { toNamespacedPath } from "node:path";
import { createFileChangedError, toResourceError } from "../common/errors.ts";
import type { DiskFile } from "../common/source.ts";
import { getFdPath, READ_FLAGS } from "./pin-path.ts";
import { isLinux, isWindows } from "./system.ts";

/** A converter's first fd after its standard ones. */
const INPUT_FD = 3;
const MAX_WINDOWS_PATH_LENGTH = 259;

/** Windows has no path to an fd, so engines there reopen the file at the checked `location`. */
export function createDiskFile(fd: number, location: string): DiskFile {
  if (!isWindows) return { fd, location, fdPath: getFdPath(fd) };
  const isLong = location.length > MAX_WINDOWS_PATH_LENGTH;
  return { fd, location, fdPath: isLong ? toNamespacedPath(location) : location };
}

/** Returns the path at which a converter, sandboxed or not, opens its input `file`. */
export function getConverterInputPath(file: DiskFile): string {
  return isWindows ? file.fdPath : getFdPath(INPUT_FD);
}

/**
 * Calls `start` with the fd that a converter inherits for its input. On macOS, opening /dev/fd/3 only duplicates it, so
 * two converters would share one offset. The file is therefore reopened for each.
 */
export function withInheritedFd<T>({ fd, location }: DiskFile, start: (fd: number | "ignore") => T): T {
  if (isLinux) return start(fd);
  const reopenedFd = reopenFile(location, getInodeId(fd));
  try {
    return start(isWindows ? "ignore" : reopenedFd);
  } finally {
    closeSync(reopenedFd);
  }
}

/** Identifies the file that `fd` refers to, in any process. */
export function getInodeId(fd: number): string {
  const { dev, ino } = fstatSync(fd, { bigint: true });
  return `${dev}:${ino}`;
}

/** Opens `location` for reading, and throws unless it is still the file that was checked, `inodeId`. */
export function reopenFile(location: string, inodeId: string): number {
  let fd: number;
  try {
    fd = openSync(location, READ_FLAGS);
  } catch (error) {
    throw toResourceError(error) ?? createFileChangedError();
  }
  if (getInodeId(fd) === inodeId) return fd;
  closeSync(fd);
  throw createFileChangedError();
}
