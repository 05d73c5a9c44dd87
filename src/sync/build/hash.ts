import { createHash } from "node:crypto";
import { read } from "node:fs";
import { open } from "node:fs/promises";
import { promisify } from "node:util";
import { MiB } from "../../common/units.ts";
import { FLUSH_OPEN_FLAG } from "../../platform/file-system.ts";
import type { Rendition } from "../manifest/manifest.ts";
import { SAFE_READ_FLAGS } from "../output/rendition-directory.ts";

export type Digest = Pick<Rendition, "bytes" | "sha256">;

const CHUNK_BYTES = MiB;

/** Does not follow a symlink. With `flush`, also fsyncs the file before resolving. */
export async function hashFile(path: string, signal: AbortSignal, { flush = false } = {}): Promise<Digest> {
  const file = await open(path, flush ? SAFE_READ_FLAGS | FLUSH_OPEN_FLAG : SAFE_READ_FLAGS);
  try {
    if (flush) await file.sync();
    return await computeDigest(readFileChunks(file.fd, (await file.stat()).size), signal);
  } finally {
    await file.close();
  }
}

/** Reads in the thread pool. Each chunk is valid only until the next one is read. */
export async function* readFileChunks(fd: number, size: number): AsyncGenerator<Uint8Array> {
  const buffer = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, size));
  for (let position = 0; position < size; ) {
    const { bytesRead } = await promisify(read)(fd, buffer, 0, buffer.length, position);
    if (bytesRead === 0) return;
    position += bytesRead;
    yield buffer.subarray(0, bytesRead);
  }
}

export async function computeDigest(
  chunks: AsyncIterable<Uint8Array> | Uint8Array[],
  signal: AbortSignal,
): Promise<Digest> {
  const hash = createHash("sha256");
  let bytes = 0;
  for await (const chunk of chunks) {
    signal.throwIfAborted();
    hash.update(chunk);
    bytes += chunk.length;
  }
  return { bytes, sha256: hash.digest("hex") };
}
