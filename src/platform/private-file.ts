import { randomUUID } from "node:crypto";
import {
  close,
  closeSync,
  constants,
  fchmodSync,
  fstatSync,
  lstatSync,
  openSync,
  rmSync,
  statSync,
  unlinkSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { resolve } from "node:path";
import { getPinnedDirectoryPath, getSharedFdPath } from "./pin-path.ts";
import { removeAtExit } from "./processes.ts";
import { isOwnUser, isWindows, tryOrUndefined } from "./system.ts";

/** A temporary file that only this user can read, and that is removed when this process exits for any reason. */
interface PrivateFile {
  fd: number;
  /** The path by which this process and its children open it. */
  location: string;
  remove(): void;
}

const PREFIX = `.proofsheet-${randomUUID()}-`;
const prefixesRemovedAtExit = new Set<string>();

export function createPrivateFile(): PrivateFile {
  const prefix = resolve(tmpdir(), PREFIX);
  const path = prefix + randomUUID();
  const fd = openSync(path, "wx+", 0o600);
  // Freeing a large file's pages is slow, so it runs in the thread pool.
  const closeFd = () => close(fd, () => {});
  const sharedPath = getSharedFdPath(fd);
  // On Linux, only root can access the fds of a process that has changed its user or has capabilities.
  if (sharedPath && tryOrUndefined(() => isOwnUser(statSync("/proc/self/fd").uid))) {
    unlinkSync(path);
    return { fd, location: sharedPath, remove: closeFd };
  }
  if (!prefixesRemovedAtExit.has(prefix)) removeAtExit(prefix);
  prefixesRemovedAtExit.add(prefix);
  const removeFile = () => {
    rmSync(path, { force: true });
    closeFd();
  };
  return { fd, location: path, remove: removeFile };
}

/**
 * Calls `callback` with a path to `directory`, after verifying that it is not a link, belongs to this user, and is
 * inaccessible to others. Reopening it on each call costs microseconds, and tolerates its deletion.
 */
export async function withPrivateDirectory<T>(
  directory: string,
  callback: (location: string) => Promise<T>,
): Promise<T> {
  if (isWindows) {
    // Node can neither read nor set an ACL. The directory inherits its parent's.
    if (!lstatSync(directory).isDirectory()) throw new Error("the directory is a link");
    return callback(directory);
  }
  const fd = openSync(directory, constants.O_RDONLY | constants.O_DIRECTORY | constants.O_NOFOLLOW);
  try {
    const { uid, mode } = fstatSync(fd);
    if (!isOwnUser(uid)) throw new Error("the directory belongs to another user");
    if (mode & 0o077) fchmodSync(fd, 0o700);
    return await callback(getPinnedDirectoryPath({ fd, realPath: directory }));
  } finally {
    closeSync(fd);
  }
}
