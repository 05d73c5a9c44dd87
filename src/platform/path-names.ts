// Path syntax by platform. Relative paths inside proofsheet always use "/" as the separator.
import { realpathSync } from "node:fs";
import { resolve } from "node:path";
import { isLinux, isWindows, tryOrUndefined } from "./system.ts";

/** Matches a separator, a drive or stream, a wildcard, a trailing dot or space, or a device name. */
const INVALID_WINDOWS_NAME =
  /[\\:*?"<>|]|[. ]$|^(?:con|prn|aux|nul|conin\$|conout\$|(?:com|lpt)[1-9¹²³]) *(?:\.|$)/i;

/** Whether the relative `path` cannot be an alias. On Windows, "a.", "a::$DATA" and "NUL" resolve to other files. */
export function isLiteralPath(path: string): boolean {
  return !isWindows || path === "." || !path.split("/").some((name) => INVALID_WINDOWS_NAME.test(name));
}

export function withSlashes(path: string): string {
  return isWindows ? path.replaceAll("\\", "/") : path;
}

/** Makes `path` absolute as the OS would: Windows resolves ".." lexically, and the others after following links. */
export function toAbsolutePath(path: string): string {
  if (isWindows) return resolve(path);
  return path.startsWith("/") ? path : `${process.cwd()}/${path}`;
}

/**
 * Returns the existing `path` without links, with its on-disk case and long names. On Linux, returns `path` unchanged.
 */
export function toCanonicalPath(path: string): string {
  return isLinux ? path : (tryOrUndefined(() => realpathSync.native(path)) ?? path);
}
