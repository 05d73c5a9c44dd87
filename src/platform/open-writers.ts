import { readlinkSync } from "node:fs";
import { isLinux, listNamesOrEmpty, readTextOrEmpty, tryOrUndefined } from "./system.ts";

/**
 * Returns the relative paths of the files under `root` that a process has open for writing, such as a stalled upload.
 * Works only on Linux, and only for processes that this user may inspect.
 */
export function findFilesOpenForWriting(root: string): Set<string> {
  const prefix = root === "/" ? root : `${root}/`;
  const paths = new Set<string>();
  if (!isLinux) return paths;
  for (const pid of listNamesOrEmpty("/proc")) {
    if (!/^\d+$/.test(pid)) continue;
    for (const fd of listNamesOrEmpty(`/proc/${pid}/fd`)) {
      const path = tryOrUndefined(() => readlinkSync(`/proc/${pid}/fd/${fd}`));
      if (!path?.startsWith(prefix)) continue;
      const fdInfo = readTextOrEmpty(`/proc/${pid}/fdinfo/${fd}`);
      // The flags are octal, and their last digit is the access mode.
      if (/^flags:\s*\d*[12]$/m.test(fdInfo)) paths.add(path.slice(prefix.length));
    }
  }
  return paths;
}
