import { setImmediate } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import { createCapacityError } from "../common/errors.ts";
import { getNameFromSortKey, getSortKey } from "../common/natural-sort.ts";
import type { DirectoryChild, Entry } from "../common/source.ts";
import { MiB } from "../common/units.ts";
import { getListingExpiry, isSameFile } from "./change-token.ts";
import type { FileTree } from "./file-tree.ts";
import { joinChildPath } from "./paths.ts";

const MAX_CACHE_BYTES = 32 * MiB;
/** A directory counts as at most this much, so that one of any size can be cached. */
const MAX_COUNTED_BYTES = 12 * MiB;
/** A directory with more entries is large: sorting it takes significant memory. */
const MAX_SMALL_DIRECTORY_ENTRIES = 2000;
const MAX_QUEUED_READS = 256;
/** Yield to the event loop after this many entries. */
const KEY_BATCH_SIZE = 5000;
/** For this long, later pages of a large directory that has changed use its cached listing. */
const STALE_PAGING_MS = 10_000;

interface CachedListing {
  names: SortedNames;
  changeToken: string;
  validUntil: number;
  completedAt: number;
}

/**
 * Reads and sorts directories, and caches the latest listing of each. Large ones are read serially, and do not block
 * small ones.
 */
export class SortedDirectoryCache {
  readonly #listings = new LRUCache<string, CachedListing>({
    maxSize: MAX_CACHE_BYTES,
    sizeCalculation: ({ names }) => Math.min(MAX_COUNTED_BYTES, names.bytes + 1000),
  });
  readonly #readSmall = createSharedReader(4, (path) =>
    this.#readDirectory(path, MAX_SMALL_DIRECTORY_ENTRIES),
  );
  readonly #readLarge = createSharedReader(1, (path) => this.#readDirectory(path));

  constructor(private readonly storage: FileTree) {}

  /** Returns the current names. With `isLaterPage`, the listing that an earlier page used may be returned. */
  async getSortedNames(directory: Entry, { isLaterPage }: { isLaterPage: boolean }): Promise<SortedNames> {
    const { realPath, changeToken } = directory;
    const cached = this.#listings.get(realPath);
    if (cached && isCurrent(cached, directory)) return cached.names;
    const wasLarge = cached && cached.names.length > MAX_SMALL_DIRECTORY_ENTRIES;
    if (wasLarge && isSameFile(cached.changeToken, changeToken)) {
      if (isLaterPage && performance.now() - cached.completedAt < STALE_PAGING_MS) return cached.names;
    } else {
      const names = await this.#readSmall(realPath);
      if (names) return names;
    }
    return (await this.#readLarge(realPath)) as SortedNames;
  }

  /** Returns `undefined` if the directory has more than `maxEntries` entries. */
  async #readDirectory(path: string, maxEntries?: number): Promise<SortedNames | undefined> {
    const directory = await this.storage.openDirectory(path);
    try {
      const cached = this.#listings.get(path);
      if (cached && isCurrent(cached, directory)) return cached.names;
      const validUntil = getListingExpiry(directory, this.storage);
      const children = await directory.listChildren(maxEntries && maxEntries + 1);
      if (maxEntries && children.length > maxEntries) return undefined;
      const names = new SortedNames(await this.#buildSortKeys(path, children));
      const { changeToken } = directory;
      this.#listings.set(path, { names, changeToken, validUntil, completedAt: performance.now() });
      return names;
    } finally {
      directory.close();
    }
  }

  /** Empties `children` as it iterates, so that the entries and their keys are not all in memory at once. */
  async #buildSortKeys(path: string, children: DirectoryChild[]): Promise<string[]> {
    const policy = this.storage.policy.getSnapshot();
    const keys: string[] = [];
    for (let child = children.pop(); child; child = children.pop()) {
      const linkTarget =
        child.type === "link" && (await this.storage.find(joinChildPath(path, child.name), policy));
      const isDirectory = (linkTarget || child).type === "folder";
      if (keys.push(getPrefixedSortKey((isDirectory ? "0" : "1") + child.name)) % KEY_BATCH_SIZE === 0)
        await setImmediate();
    }
    return keys;
  }
}

/**
 * A directory's sorted names, each with a prefix: "0" for a directory, "1" for a file. They are packed into one buffer
 * to save memory.
 */
class SortedNames {
  readonly length: number;
  readonly #text: Buffer;
  readonly #ends: Uint32Array;

  constructor(keys: string[]) {
    const getPrefixedName = (key: string) => key[0] + getNameFromSortKey(key);
    this.length = keys.length;
    this.#text = Buffer.alloc(
      keys.reduce((bytes, key) => bytes + Buffer.byteLength(getPrefixedName(key)), 0),
    );
    this.#ends = new Uint32Array(keys.length);
    let end = 0;
    for (const [index, key] of keys.sort().entries()) {
      end += this.#text.write(getPrefixedName(key), end);
      this.#ends[index] = end;
    }
  }

  get bytes(): number {
    return this.#text.length + this.#ends.byteLength;
  }

  getName(index: number): string {
    return this.#text.toString("utf8", this.#ends[index - 1] ?? 0, this.#ends[index]);
  }

  /** Returns the index of the first name that sorts after `prefixedName`, which need not be present. */
  findIndexAfter(prefixedName: string): number {
    const key = getPrefixedSortKey(prefixedName);
    let [low, high] = [0, this.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (getPrefixedSortKey(this.getName(middle)) <= key) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

function getPrefixedSortKey(prefixedName: string): string {
  // `join` produces a flat string. With +, every part would be retained until the sort.
  return [prefixedName[0], getSortKey(prefixedName.slice(1))].join("");
}

function isCurrent(listing: CachedListing, directory: Entry): boolean {
  return listing.changeToken === directory.changeToken && performance.now() < listing.validUntil;
}

/**
 * Runs up to `concurrency` reads at once. Only a read that has not started is shared, so no result is older than its
 * call.
 */
function createSharedReader<T>(concurrency: number, read: (path: string) => Promise<T>): typeof read {
  const limit = pLimit(concurrency);
  const queuedReads = new Map<string, Promise<T>>();
  return (path) => {
    const shared = queuedReads.get(path);
    if (shared) return shared;
    if (queuedReads.size >= MAX_QUEUED_READS)
      throw createCapacityError(MAX_QUEUED_READS, "queued directory listings");
    const result = limit(() => {
      queuedReads.delete(path);
      return read(path);
    });
    queuedReads.set(path, result);
    return result;
  };
}
