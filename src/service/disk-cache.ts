import { randomUUID } from "node:crypto";
import { closeSync, constants } from "node:fs";
import { lstat, lutimes, readdir, rename, rm, writeFile } from "node:fs/promises";
import { setImmediate as nextTurn } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import pMap from "p-map";
import type { CacheLimits } from "../config/settings.ts";
import { type FileSystemCalls, READ_FLAGS, selectFileSystemCalls } from "../platform/pin-path.ts";
import { withPrivateDirectory } from "../platform/private-file.ts";
import { type CacheEntry, createCacheDirectory, packEntry, unpackEntry } from "./cache-file.ts";

const CACHE_FILE_NAME = /^[0-9a-f]{40}\.[a-z]{3,4}$/;
const TEMP_FILE_NAME = /^[0-9a-f-]{36}\.tmp$/;
const TEMP_FILE_TTL_MS = 60_000;
const STAT_CONCURRENCY = 32;
/** A file's mtime records its last use for the next server, with this precision. */
const TOUCH_INTERVAL_MS = 1000;

interface IndexEntry {
  bytes: number;
  usedAt: number;
  mtimeMs: number;
}

/** An LRU cache of images on disk. It is disposable, so its errors never fail a request. */
export class DiskCache {
  /** Reads do not need the index, so a large cache does not delay startup. */
  readonly #index: LRUCache<string, IndexEntry>;
  /** Evicted files that are not yet deleted. */
  readonly #evicted = new Set<string>();
  #fileSystem?: FileSystemCalls;
  #writesUntilScan = 0;
  /** Cleanup runs serially, in the background. */
  #cleanupPromise: Promise<void> = Promise.resolve();
  readonly #writes = new Set<Promise<void>>();

  constructor(
    private readonly directory: string,
    private readonly limits: CacheLimits,
    private readonly onError: (error: unknown) => void,
  ) {
    this.#index = new LRUCache({
      maxSize: limits.diskBytes,
      sizeCalculation: ({ bytes }) => Math.max(1, Math.min(bytes, limits.diskBytes)),
      dispose: (_indexEntry, name, reason) => reason === "evict" && this.#evicted.add(name),
    });
  }

  async get(name: string): Promise<CacheEntry | undefined> {
    const file = await withPrivateDirectory(this.directory, (location) =>
      this.#readFile(`${location}/${name}`),
    ).catch(() => undefined);
    const entry = file && unpackEntry(name, file);
    if (entry) this.touch(name, file.length);
    return entry;
  }

  /** Records a use, also for a memory cache hit. Otherwise the most requested images would be evicted first. */
  touch(name: string, bytes = this.#index.get(name)?.bytes): void {
    if (bytes === undefined) return;
    const indexEntry = this.#recordUse(name, bytes);
    if (indexEntry.usedAt - indexEntry.mtimeMs < TOUCH_INTERVAL_MS) return;
    indexEntry.mtimeMs = indexEntry.usedAt;
    const now = new Date();
    withPrivateDirectory(this.directory, (location) => lutimes(`${location}/${name}`, now, now)).catch(
      () => {},
    );
  }

  set(name: string, entry: CacheEntry): void {
    // Deferred, so that the response is sent first.
    const write = nextTurn()
      .then(() => this.#writeFile(name, packEntry(name, entry)))
      .catch(this.onError)
      .finally(() => this.#writes.delete(write));
    this.#writes.add(write);
  }

  async flush(): Promise<void> {
    await Promise.all(this.#writes);
    await this.#cleanupPromise;
  }

  async #readFile(path: string): Promise<Buffer | undefined> {
    this.#fileSystem ??= selectFileSystemCalls(this.directory);
    const fd = await this.#fileSystem.open(path, READ_FLAGS | constants.O_NOFOLLOW);
    try {
      const { size } = await this.#fileSystem.fstat(fd);
      if (size > this.limits.diskBytes) return undefined;
      const file = Buffer.allocUnsafeSlow(size);
      return file.subarray(0, await this.#fileSystem.read(fd, file, 0));
    } finally {
      closeSync(fd);
    }
  }

  async #writeFile(name: string, file: Buffer): Promise<void> {
    if (file.length > this.limits.diskBytes) return;
    createCacheDirectory(this.directory);
    await withPrivateDirectory(this.directory, async (location) => {
      const tempPath = `${location}/${randomUUID()}.tmp`;
      try {
        await writeFile(tempPath, file, { flag: "wx", mode: 0o600 });
        await rename(tempPath, `${location}/${name}`);
      } catch (error) {
        await rm(tempPath, { force: true });
        throw error;
      }
    });
    this.#recordUse(name, file.length).mtimeMs = Date.now();
    this.#cleanupPromise = this.#cleanupPromise
      .then(() => withPrivateDirectory(this.directory, (location) => this.#evictFiles(location)))
      .catch(this.onError);
  }

  #recordUse(name: string, bytes: number): IndexEntry {
    const indexEntry = { bytes, usedAt: Date.now(), mtimeMs: this.#index.get(name)?.mtimeMs ?? 0 };
    this.#evicted.delete(name);
    this.#index.set(name, indexEntry);
    return indexEntry;
  }

  async #evictFiles(location: string): Promise<void> {
    if (--this.#writesUntilScan < 0) {
      await this.#scanDirectory(location);
      // Other servers may share the directory. Scanning at this rate keeps the amortized cost per write constant.
      this.#writesUntilScan = this.#index.size >> 3;
    }
    // The option `max` would preallocate memory for every entry.
    while (this.#index.size > this.limits.diskEntries) this.#index.pop();
    for (const name of this.#evicted) {
      this.#evicted.delete(name);
      await rm(`${location}/${name}`, { force: true, recursive: true });
    }
  }

  /** Indexes files that other processes wrote or removed, and deletes the temporary files of interrupted writes. */
  async #scanDirectory(location: string): Promise<void> {
    const startedAt = Date.now();
    const names = new Set(await readdir(location));
    const unindexedNames = [...names].filter(
      (name) => (CACHE_FILE_NAME.test(name) && !this.#index.has(name)) || TEMP_FILE_NAME.test(name),
    );
    const discovered: [string, IndexEntry][] = [];
    async function scanFile(name: string): Promise<void> {
      const stats = await lstat(`${location}/${name}`).catch(() => undefined);
      if (!stats) return;
      const { size: bytes, mtimeMs } = stats;
      if (CACHE_FILE_NAME.test(name)) discovered.push([name, { bytes, usedAt: mtimeMs, mtimeMs }]);
      else if (startedAt - mtimeMs > TEMP_FILE_TTL_MS) await rm(`${location}/${name}`, { force: true });
    }
    await pMap(unindexedNames, scanFile, { concurrency: STAT_CONCURRENCY });
    const stillPresent = [...this.#index]
      .reverse()
      .filter(([name, { usedAt }]) => names.has(name) || usedAt >= startedAt);
    const allEntries = [...discovered.filter(([name]) => !this.#index.has(name)), ...stillPresent];
    this.#index.clear();
    for (const [name, indexEntry] of allEntries.sort(([, a], [, b]) => a.usedAt - b.usedAt))
      this.#index.set(name, indexEntry);
  }
}
