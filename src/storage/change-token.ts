import { hash } from "node:crypto";
import type { Stats } from "node:fs";
import type { Entry } from "../common/source.ts";
import { getMtimeValidityMs } from "../platform/file-system.ts";

/**
 * Returns a token that changes with any change to a file, even one that restores its size and mtime. It contains an
 * inode number, so it is valid only on this machine: jobs carry a `FileVersion` instead.
 */
export function getChangeToken(stats: Stats): string {
  return `${stats.ino}:${stats.size}:${stats.mtimeMs}:${stats.ctimeMs}`;
}

/**
 * Returns a short public hash of a change token, a path or any other `text`. Derived trees store it, so it must not
 * change.
 */
export function computeShortHash(text: string): string {
  return hash("sha1", text, "base64url").slice(0, 12);
}

/** Whether two change tokens belong to the same file or directory, changed or not. */
export function isSameFile(a: string, b: string): boolean {
  return a.split(":")[0] === b.split(":")[0];
}

/** Whether `current` is `previous` unchanged, or the same local file with a larger size. */
export function isSameOrAppended(previous: Entry, current: Entry | undefined): boolean {
  if (!current) return false;
  if (current.changeToken === previous.changeToken) return true;
  const isSameLocalFile =
    !current.etag &&
    current.realPath === previous.realPath &&
    isSameFile(current.changeToken, previous.changeToken);
  return isSameLocalFile && current.size > previous.size;
}

/**
 * Returns the `performance.now()` time until which a listing read from now on is valid, if the change token of
 * `directory` stays the same.
 */
export function getListingExpiry(directory: Entry, { isRemote }: { isRemote: boolean }): number {
  return isRemote ? Infinity : performance.now() + getMtimeValidityMs(directory.mtimeMs);
}
