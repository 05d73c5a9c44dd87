// These tests run on every OS. On Linux, importing this module makes proofsheet use its macOS code paths.
import { readFileSync } from "node:fs";

process.env.PROOFSHEET_PORTABLE = "1";

export const onWindows = process.platform === "win32";

/** Returns the environment variables that set a process's temporary directory to `directory`. */
export const createTempEnv = (directory) => ({ TMPDIR: directory, TEMP: directory, TMP: directory });

export function isRunning(pid) {
  try {
    return process.kill(pid, 0) && !isZombie(pid);
  } catch {
    return false;
  }
}

/** A container may have no init process that reaps orphans. */
function isZombie(pid) {
  return process.platform === "linux" && /\) Z /.test(readFileSync(`/proc/${pid}/stat`, "latin1"));
}
