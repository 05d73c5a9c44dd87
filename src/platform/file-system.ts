// Renames, flushes and timestamps, which differ on Windows and network file systems from a local Unix one.
import { constants, lstatSync, renameSync, rmdirSync } from "node:fs";
import { getSystemErrorCode } from "../common/errors.ts";
import { isWindows, tryOrUndefined } from "./system.ts";

/** Add this to the open flags of a file that is read and then flushed. Windows requires write access to flush. */
export const FLUSH_OPEN_FLAG = isWindows ? constants.O_RDWR : 0;

const PERMISSION_ERROR_CODES = ["EPERM", "EACCES"];
const RETRY_DELAYS_MS = [10, 20, 40, 80, 150, 300, 400, 500, 500];

/**
 * Windows cannot rename a directory that contains an open file, and a virus scanner briefly opens every new file. So on
 * Windows this retries for up to two seconds, and then throws EBUSY.
 */
export function renameWithRetry(from: string, to: string): void {
  retryWhileBusy(() => renameSync(from, to));
}

/** Renames a directory. Returns `false` if a non-empty directory exists at `to`. */
export function renameIfFree(from: string, to: string): boolean {
  return retryWhileBusy(() => {
    try {
      renameSync(from, to);
    } catch (error) {
      const code = getSystemErrorCode(error) ?? "";
      if (["ENOTEMPTY", "EEXIST"].includes(code)) return false;
      // Windows, its shares and sshfs never replace a directory, even an empty one, and report a permission error.
      if (!PERMISSION_ERROR_CODES.includes(code) || !isDirectory(to)) throw error;
      tryOrUndefined(() => rmdirSync(to));
      if (isDirectory(to)) return false;
      return renameIfFree(from, to);
    }
    return true;
  });
}

function isDirectory(path: string): boolean {
  return lstatSync(path, { throwIfNoEntry: false })?.isDirectory() === true;
}

/** Blocks between attempts, since callers check the tree and rename in one event loop turn. */
function retryWhileBusy<T>(call: () => T): T {
  for (let retryCount = 0; ; retryCount++) {
    try {
      return call();
    } catch (error) {
      // Windows also reports a permission error for a directory that is in use.
      if (!isWindows || ![...PERMISSION_ERROR_CODES, "EBUSY"].includes(getSystemErrorCode(error) ?? ""))
        throw error;
      if (retryCount === RETRY_DELAYS_MS.length) throw Object.assign(error as Error, { code: "EBUSY" });
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, RETRY_DELAYS_MS[retryCount]);
    }
  }
}

/** A directory that changed this recently may change again within the same timestamp tick. */
const [FINE_TICK_MS, COARSE_TICK_MS] = [50, 3000];

/**
 * Returns how long from now an unchanged `mtimeMs` proves that a directory has the same entries. FAT and SFTP have
 * one-second resolution and possibly another clock, and FAT has no timestamp for its root, so there the time is short.
 */
export function getMtimeValidityMs(mtimeMs: number): number {
  const isCoarse = mtimeMs % 1000 === 0;
  if (Math.abs(Date.now() - mtimeMs) <= (isCoarse ? COARSE_TICK_MS : FINE_TICK_MS)) return 0;
  return isCoarse ? COARSE_TICK_MS : Infinity;
}
