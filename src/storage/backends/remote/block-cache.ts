import { LRUCache } from "lru-cache";
import { createFileChangedError } from "../../../common/errors.ts";
import type { Entry } from "../../../common/source.ts";
import { KiB, MiB } from "../../../common/units.ts";
import type { Storage, StoredFile } from "../../object-store.ts";
import { createBadResponseError, withRetries } from "./retry.ts";

const BLOCK_BYTES = 32 * KiB;
/** A file up to this size is read in one request, since a second request would take longer than its bytes. */
const MAX_SINGLE_REQUEST_FILE_BYTES = 1 * MiB;
/** A request for part of a larger file reads 1% of it, within these bounds. */
const WINDOW_BYTES = { min: 64 * KiB, max: 256 * KiB };
const MAX_READ_AHEAD_BYTES = 2 * MiB;
const MAX_REQUEST_BYTES = 8 * MiB;

type RemoteFile = Entry & StoredFile;

/** Keyed by change token and index, for all stores. It includes blocks in flight, so that none is requested twice. */
const blockCache = new LRUCache<string, Promise<Buffer>>({ max: (32 * MiB) / BLOCK_BYTES });

/** Reads a range in cached blocks. Adjacent missing blocks share a request, which also reads ahead. */
export async function readBlocks(store: Storage, file: RemoteFile, position: number, length: number) {
  const end = Math.min(file.size, position + length);
  const bytes = Buffer.allocUnsafeSlow(Math.max(0, end - position));
  for (let from = position; from < end; ) {
    const first = Math.floor(from / BLOCK_BYTES);
    const last = Math.min(Math.ceil(end / BLOCK_BYTES), first + MAX_REQUEST_BYTES / BLOCK_BYTES);
    const parts: Promise<Buffer>[] = [];
    for (let index = first; index < last; index++) {
      if (!blockCache.has(getBlockKey(file, index)))
        requestBlocks(store, file, ...getRequestRange(file, index, last));
      parts.push(blockCache.get(getBlockKey(file, index)) as Promise<Buffer>);
    }
    for (const part of await Promise.all(parts))
      from += part.copy(bytes, from - position, from % BLOCK_BYTES);
  }
  return bytes;
}

/**
 * Returns the block range to request, when blocks `index` up to `requiredEnd` (exclusive) are needed and the first is
 * missing.
 */
function getRequestRange(file: RemoteFile, index: number, requiredEnd: number): [first: number, end: number] {
  const isMissing = (blockIndex: number) => !blockCache.has(getBlockKey(file, blockIndex));
  const blockCount = Math.ceil(file.size / BLOCK_BYTES);
  const bytes = Math.max(WINDOW_BYTES.min, Math.min(WINDOW_BYTES.max, file.size / 100));
  const window = file.size <= MAX_SINGLE_REQUEST_FILE_BYTES ? blockCount : Math.ceil(bytes / BLOCK_BYTES);
  // Read-ahead grows with the length of the preceding sequential read.
  let sequentialCount = 0;
  while (sequentialCount < MAX_READ_AHEAD_BYTES / BLOCK_BYTES && !isMissing(index - sequentialCount - 1))
    sequentialCount++;
  const targetEnd = Math.min(blockCount, Math.max(requiredEnd, index + Math.max(window, sequentialCount)));
  let [first, end] = [index, index + 1];
  while (end < targetEnd && isMissing(end)) end++;
  // ZIP and PDF are read from the end backwards.
  while (first > Math.max(0, blockCount - window) && isMissing(first - 1)) first--;
  return [first, end];
}

function requestBlocks(store: Storage, file: RemoteFile, first: number, last: number): void {
  const [start, end] = [first * BLOCK_BYTES, Math.min(file.size, last * BLOCK_BYTES)];
  const response = withRetries(async () => {
    const bytes = await store.read(file.path, { start, end, etag: file.etag });
    if (bytes && bytes.length !== end - start)
      throw createBadResponseError(`A read of ${end - start} bytes returned ${bytes.length}.`);
    return bytes;
  }).then((bytes) => bytes ?? Promise.reject(createFileChangedError()));
  for (let index = first; index < last; index++) {
    const offset = (index - first) * BLOCK_BYTES;
    // Copy, so that one cached block does not retain the entire response.
    const block = response.then((bytes) => Buffer.from(bytes.subarray(offset, offset + BLOCK_BYTES)));
    blockCache.set(getBlockKey(file, index), block);
    block.catch(() => blockCache.delete(getBlockKey(file, index)));
  }
}

function getBlockKey({ changeToken }: RemoteFile, index: number): string {
  return `${index} ${changeToken}`;
}
