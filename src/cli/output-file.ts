import { randomUUID } from "node:crypto";
import { chmodSync, lstatSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { getResourceCode } from "../common/resource-errors.ts";
import { renameWithRetry } from "../platform/file-system.ts";
import { tryOrUndefined } from "../platform/system.ts";

/** Writes through a temporary file, so that a full disk neither leaves a truncated file nor destroys the previous one. */
export function writeOutputFile(path: string, data: Buffer): void {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  // A rename would replace a link or a device, or override a file's write protection.
  if (!stats || (stats.isFile() && stats.nlink === 1 && stats.mode & 0o200)) {
    const tempPath = join(dirname(path), `.proofsheet-${randomUUID()}`);
    try {
      writeFileSync(tempPath, data, { flag: "wx" });
      if (stats) chmodSync(tempPath, stats.mode);
      renameWithRetry(tempPath, path);
      return;
    } catch (error) {
      tryOrUndefined(() => rmSync(tempPath, { force: true }));
      // After any other error the file itself may still be writable, as in a read-only directory.
      if (getResourceCode(error)) throw error;
    }
  }
  writeFileSync(path, data);
}
