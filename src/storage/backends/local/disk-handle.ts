import { closeSync } from "node:fs";
import { clampLength, type DiskFile, type Entry, type FileHandle } from "../../../common/source.ts";
import { type FileSystemCalls, readRangeSync } from "../../../platform/pin-path.ts";
import { getChangeToken } from "../../change-token.ts";

/** The handle owns the file's fd, and closes it. */
export function createDiskHandle(entry: Entry, file: DiskFile, calls: FileSystemCalls): FileHandle {
  const { fd } = file;
  let isClosed = false;
  let pendingCount = 0;

  // The fd must not be closed and reused while the thread pool may still use it.
  async function withOpenFd<T>(call: () => Promise<T>): Promise<T> {
    if (isClosed) throw new Error("The file is closed.");
    pendingCount++;
    try {
      return await call();
    } finally {
      if (--pendingCount === 0 && isClosed) closeSync(fd);
    }
  }

  return {
    ...entry,
    file,
    onDisk: async () => file,
    readSync: (position, length) => readRangeSync(fd, position, length),
    read: (position, length) =>
      withOpenFd(async () => {
        const bytes = Buffer.allocUnsafeSlow(clampLength(entry.size, position, length));
        let filled = 0;
        while (filled < bytes.length) {
          const bytesRead = await calls.read(fd, bytes.subarray(filled), position + filled);
          if (bytesRead === 0) break;
          filled += bytesRead;
        }
        return bytes.subarray(0, filled);
      }),
    isUnchanged: () => withOpenFd(async () => getChangeToken(await calls.fstat(fd)) === entry.changeToken),
    close() {
      if (!isClosed && pendingCount === 0) closeSync(fd);
      isClosed = true;
    },
  };
}
