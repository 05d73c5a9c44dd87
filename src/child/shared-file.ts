// Turns a file that the parent has shared into a `Source`.
import { randomUUID } from "node:crypto";
import { closeSync, openSync, rmSync, writeSync } from "node:fs";
import { join } from "node:path";
import pLimit from "p-limit";
import { ProofsheetError } from "../common/errors.ts";
import { clampLength, type DiskFile, type Entry, type Source } from "../common/source.ts";
import { MiB } from "../common/units.ts";
import { CHANNEL_FD, type FileCall, MAX_READ_BYTES, type SharedFile } from "../jobs/messages.ts";
import { createDiskFile, reopenFile } from "../platform/pass-fd.ts";
import { readRangeSync, syncCalls } from "../platform/pin-path.ts";
import { getConfinement } from "../platform/sandbox/confine.ts";
import { receiveDescriptor } from "../platform/sandbox/descriptors.ts";
import { createDiskHandle } from "../storage/backends/local/disk-handle.ts";
import { readFromPool, sendToPool } from "./channel.ts";

/** Sends `call` to the parent, and resolves with its response. It never rejects: on a failure, the parent kills the child. */
export type ParentCaller = (call: FileCall) => Promise<unknown>;

type Reader = Pick<Source, "file" | "read" | "readSync" | "close">;

/** Copying a larger file takes longer than starting a child that may open it by path. */
const MAX_COPY_BYTES = 128 * MiB;
const MAX_CONCURRENT_READS = 2;

/** Call this as soon as the message with `shared` arrives, since descriptors are received in that order. */
export function openSharedFile(shared: SharedFile, callParent: ParentCaller, tempDir: string): Source {
  const { fileId, access, ...entry } = shared;
  const reader =
    access === "ranges" ? createRangeReader(shared, callParent) : createDiskReader(shared, access);
  // Landlock also checks a path in /proc/self/fd, and allows it only for the file that the child was started for.
  const canOpenByPath = access !== "descriptor" || (fileId === 0 && getConfinement()?.hasInput === true);
  let copy: DiskFile | undefined;
  let copyPromise: Promise<DiskFile> | undefined;

  async function copyToTempFile(): Promise<DiskFile> {
    if (access === "descriptor" && fileId === 0 && entry.size > MAX_COPY_BYTES)
      throw new ProofsheetError("busy", "The file needs a child of its own.", { retryable: "needs-path" });
    const location = join(tempDir, `input-${randomUUID()}`);
    const file = createDiskFile(openSync(location, "wx+", 0o600), location);
    copy = file;
    const chunkBytes = access === "ranges" ? MAX_READ_BYTES : MiB;
    await mapChunks(0, entry.size, chunkBytes, async (position, length) => {
      const bytes = await reader.read(position, length);
      if (!copy) throw new Error("The file is closed.");
      for (let offset = 0; offset < bytes.length; )
        offset += writeSync(file.fd, bytes, offset, bytes.length - offset, position + offset);
    });
    source.file = file;
    return file;
  }

  const source: Source = {
    ...entry,
    file: canOpenByPath ? reader.file : undefined,
    async read(position, length) {
      const isDownloaded = copy && source.file && !reader.file;
      if (!isDownloaded) return reader.read(position, length);
      return Buffer.from(
        new Uint8Array(
          readRangeSync((copy as DiskFile).fd, position, clampLength(entry.size, position, length)),
        ).buffer,
      );
    },
    readSync: reader.readSync,
    async onDisk() {
      copyPromise ??= source.file ? Promise.resolve(source.file) : copyToTempFile();
      return copyPromise;
    },
    // The parent checks this after the job.
    isUnchanged: async () => true,
    close() {
      reader.close();
      if (!copy) return;
      closeSync(copy.fd);
      rmSync(copy.location, { force: true });
      copy = undefined;
    },
  };
  return source;
}

function createDiskReader(shared: SharedFile, access: Exclude<SharedFile["access"], "ranges">): Reader {
  const file =
    access === "descriptor"
      ? createDiskFile(receiveDescriptor(CHANNEL_FD), "")
      : createDiskFile(reopenFile(access.location, access.inode), access.location);
  return createDiskHandle({ size: shared.size } as Entry, file, syncCalls);
}

function createRangeReader(shared: SharedFile, callParent: ParentCaller): Reader {
  const { fileId } = shared;
  let isClosed = false;
  const allocateRange = (position: number, length: number) => {
    if (isClosed) throw new Error("The file is closed.");
    return Buffer.allocUnsafeSlow(clampLength(shared.size, position, length));
  };
  return {
    async read(start, maxLength) {
      const bytes = allocateRange(start, maxLength).fill(0);
      await mapChunks(start, start + bytes.length, MAX_READ_BYTES, async (position, length) => {
        bytes.set(
          (await callParent({ method: "read", fileId, position, length })) as Buffer,
          position - start,
        );
      });
      return bytes;
    },
    readSync(start, maxLength) {
      const bytes = allocateRange(start, maxLength);
      for (let offset = 0; offset < bytes.length; offset += MAX_READ_BYTES) {
        const chunk = bytes.subarray(offset, offset + MAX_READ_BYTES);
        const call = {
          method: "readBlocking",
          fileId,
          position: start + offset,
          length: chunk.length,
        } as const;
        sendToPool({ type: "file-request", id: 0, call });
        readFromPool(chunk);
      }
      return bytes;
    },
    close() {
      isClosed = true;
    },
  };
}

function mapChunks(
  start: number,
  end: number,
  chunkBytes: number,
  onChunk: (position: number, length: number) => Promise<void>,
) {
  const positions = Array.from(
    { length: Math.ceil((end - start) / chunkBytes) },
    (_, index) => start + index * chunkBytes,
  );
  return pLimit(MAX_CONCURRENT_READS).map(positions, (position) =>
    onChunk(position, Math.min(chunkBytes, end - position)),
  );
}
