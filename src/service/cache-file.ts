// A cache file is the image, JSON with the entry's other fields, the image's length, and a checksum. Viewers stop at
// the end of the image data, so the file is still a valid image.

import { chmodSync, mkdirSync, readdirSync } from "node:fs";
import { dirname } from "node:path";
import { crc32 } from "node:zlib";
import type { EncodedImage } from "../common/image-spec.ts";
import type { StoredResult } from "../operations/operation.ts";
import { CACHE_SUBDIRECTORIES } from "../storage/storage-config.ts";

export type CacheEntry = EncodedImage & Omit<StoredResult<unknown>, "value">;

const TRAILER_BYTES = 8;
const CHECKSUM_BYTES = 4;

export function packEntry(name: string, { data, ...fields }: CacheEntry): Buffer {
  const file = Buffer.concat([data, Buffer.from(JSON.stringify(fields)), Buffer.alloc(TRAILER_BYTES)]);
  file.writeUInt32LE(data.length, file.length - TRAILER_BYTES);
  file.writeUInt32LE(computeChecksum(name, file), file.length - CHECKSUM_BYTES);
  return file;
}

/** Returns `undefined` if `file` is corrupt, or was written under a different `name`. */
export function unpackEntry(name: string, file: Buffer): CacheEntry | undefined {
  if (file.length < TRAILER_BYTES) return undefined;
  if (file.readUInt32LE(file.length - CHECKSUM_BYTES) !== computeChecksum(name, file)) return undefined;
  const imageLength = file.readUInt32LE(file.length - TRAILER_BYTES);
  const fields = JSON.parse(file.toString("utf8", imageLength, file.length - TRAILER_BYTES));
  return { ...fields, data: file.subarray(0, imageLength) };
}

export function createCacheDirectory(directory: string): void {
  if (!mkdirSync(directory, { recursive: true, mode: 0o700 })) return;
  // Leave the permissions of a cache directory that has other contents, such as /tmp.
  const subdirectories: readonly string[] = CACHE_SUBDIRECTORIES;
  if (readdirSync(dirname(directory)).every((name) => subdirectories.includes(name)))
    chmodSync(dirname(directory), 0o700);
}

function computeChecksum(name: string, file: Buffer): number {
  return crc32(file.subarray(0, -CHECKSUM_BYTES), crc32(name));
}
