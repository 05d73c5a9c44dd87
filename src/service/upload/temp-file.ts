// Copies an upload into a private temporary file, which a child decodes like any other file.

import { randomUUID } from "node:crypto";
import { write, writeSync } from "node:fs";
import { promisify, types } from "node:util";
import { asProofsheetError, getSystemErrorCode, ProofsheetError } from "../../common/errors.ts";
import { PausableTimeout } from "../../common/pausable-timeout.ts";
import { formatBytes, KiB } from "../../common/units.ts";
import type { FormatSettings, QueueSettings } from "../../config/settings.ts";
import { detectFormatFromPrefix, getMaxSourceBytes } from "../../formats/detect.ts";
import type { Format } from "../../formats/format.ts";
import { TEMP_VARIABLE } from "../../platform/environment.ts";
import { syncCalls } from "../../platform/pin-path.ts";
import { createPrivateFile } from "../../platform/private-file.ts";
import { createUploadStorageConfig } from "../../storage/backends/upload/upload-storage.ts";
import type { StorageConfig } from "../../storage/config-types.ts";
import type { Upload } from "./upload.ts";

export interface TempFileOptions {
  formats: Format[];
  settings: FormatSettings & QueueSettings;
  /** Metadata includes the size, so it needs the complete file. A thumbnail of text needs only a prefix. */
  needsFullContent: boolean;
  /** Aborts the copy. */
  signal?: AbortSignal;
  /** Whether a stalled upload may keep its slot for now. */
  canStall?(): boolean;
}

/** An upload has stalled if it sends less than this in `queue.stalledMs`. */
const MIN_PROGRESS_BYTES = 16 * KiB;
const FIRST_DETECTION_BYTES = 8 * KiB;
/** A smaller write is cheaper synchronously than through the thread pool. */
const MAX_SYNC_WRITE_BYTES = 256 * KiB;

/**
 * Copies `upload` to a temporary file, calls `use` with a storage config that contains it, and then removes the file.
 */
export async function withUploadTempFile<T>(
  upload: Upload,
  options: TempFileOptions,
  use: (storageConfig: StorageConfig) => Promise<T>,
): Promise<T> {
  const file = await withTempFileErrors(createPrivateFile);
  try {
    await copyUpload(upload, file.fd, options);
    const uploadFile = { name: upload.name, location: file.location, id: randomUUID() };
    return await use(createUploadStorageConfig(uploadFile));
  } finally {
    file.remove();
  }
}

/** Throws `too-large` if the actual or declared `size` exceeds `limits.uploadBytes`. */
export function assertUploadSize(size = 0, { limits }: FormatSettings): void {
  if (size > limits.uploadBytes) throw createTooLargeError("uploadBytes", limits.uploadBytes);
}

async function copyUpload(upload: Upload, fd: number, options: TempFileOptions): Promise<void> {
  const { formats, settings, needsFullContent } = options;
  const limits = formats.map((format) => getMaxSourceBytes(format, settings));
  const prefixSizes = formats.map(({ startBytes = Infinity }) => (needsFullContent ? Infinity : startBytes));
  // Below `detectionThreshold`, the format does not affect the copy.
  const [detectionThreshold, maxSourceBytes] = [Math.min(...limits, ...prefixSizes), Math.max(...limits)];
  let format: Format | "unsupported" | undefined;
  let nextDetectionOffset = FIRST_DETECTION_BYTES;
  let writtenBytes = 0;

  for await (const chunk of readChunks(upload, options)) {
    const size = Math.max(upload.size ?? 0, writtenBytes + chunk.length);
    assertUploadSize(size, settings);
    for (let remaining = chunk; remaining.length > 0; ) {
      // Until the format is known, a large chunk is written only up to `nextDetectionOffset`.
      const needsDetection = !format && size > detectionThreshold;
      const prefixLength = Math.max(FIRST_DETECTION_BYTES, nextDetectionOffset - writtenBytes);
      const length = await writeChunk(fd, needsDetection ? remaining.subarray(0, prefixLength) : remaining);
      remaining = remaining.subarray(length);
      writtenBytes += length;
      if (needsDetection && writtenBytes >= nextDetectionOffset) {
        const prefix = createPrefixSource(fd, upload.name, writtenBytes);
        format = await detectFormatFromPrefix(prefix, formats, settings);
        nextDetectionOffset = 4 * writtenBytes;
      }
      if (format === "unsupported") {
        if (!needsFullContent) return;
      } else if (format) {
        const limit = getMaxSourceBytes(format, settings);
        if (size > limit) throw createTooLargeError(`sourceBytes.${format.name}`, limit);
        if (!needsFullContent && writtenBytes > (format.startBytes ?? Infinity)) return;
      } else if (size > maxSourceBytes) throw createTooLargeError("sourceBytes", maxSourceBytes);
    }
  }
}

/** Yields the upload's chunks. Each is read only after the previous one has been written. */
async function* readChunks(upload: Upload, options: TempFileOptions): AsyncGenerator<Uint8Array> {
  const { settings, signal, canStall } = options;
  const { stalledMs } = settings.queue;
  let interrupt = (_reason: unknown) => {};
  const onAbort = () => interrupt(signal?.reason);
  const onStall = () => {
    if (!canStall?.())
      interrupt(new ProofsheetError("timeout", `The upload stalled for ${stalledMs / 1000} s.`));
    stallTimeout.restart();
  };
  const stallTimeout: PausableTimeout = new PausableTimeout(stalledMs, onStall, { ref: false });
  signal?.addEventListener("abort", onAbort);
  try {
    for (let bytesSinceProgress = 0; ; ) {
      signal?.throwIfAborted();
      const { done, value } = await new Promise<Awaited<ReturnType<Upload["next"]>>>((resolve, reject) => {
        interrupt = reject;
        const message = "The stream failed before its end.";
        (async () => upload.next())().then(resolve, (cause) =>
          reject(asProofsheetError(cause, "bad-request", message)),
        );
      });
      if (done) return;
      if (!types.isUint8Array(value))
        throw new ProofsheetError("bad-request", `The stream must give bytes, not ${typeof value}s.`);
      yield value;
      bytesSinceProgress += value.length;
      if (bytesSinceProgress < MIN_PROGRESS_BYTES) continue;
      bytesSinceProgress = 0;
      stallTimeout.restart();
    }
  } finally {
    stallTimeout.cancel();
    signal?.removeEventListener("abort", onAbort);
    upload.release();
  }
}

function createPrefixSource(fd: number, path: string, size: number) {
  async function read(position: number, length: number): Promise<Buffer> {
    const bytes = Buffer.allocUnsafe(length);
    return bytes.subarray(0, await syncCalls.read(fd, bytes, position));
  }
  return { path, size, read };
}

function writeChunk(fd: number, bytes: Uint8Array): Promise<number> {
  return withTempFileErrors(async () =>
    bytes.length <= MAX_SYNC_WRITE_BYTES
      ? writeSync(fd, bytes)
      : (await promisify(write)(fd, bytes.subarray(0, 2 ** 30))).bytesWritten,
  );
}

async function withTempFileErrors<T>(call: () => T | Promise<T>): Promise<T> {
  try {
    return await call();
  } catch (cause) {
    const code = getSystemErrorCode(cause);
    const isFull = code === "ENOSPC" || code === "EDQUOT";
    const message = `The upload cannot be written to the temporary directory (${code}). Set ${TEMP_VARIABLE} to another directory.`;
    throw new ProofsheetError(isFull ? "disk-full" : "busy", message, { cause });
  }
}

function createTooLargeError(setting: string, limit: number): ProofsheetError {
  const message = `The file is over the ${formatBytes(limit)} that limits.${setting} allows.`;
  return new ProofsheetError("too-large", message);
}
