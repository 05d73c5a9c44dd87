import { posix } from "node:path";
import { LRUCache } from "lru-cache";
import { ProofsheetError } from "../../../common/errors.ts";
import { computeShortHash } from "../../change-token.ts";
import type { ExtendedStorage, StoredFile, StoredPage } from "../../object-store.ts";
import { joinChildPath } from "../../paths.ts";
import { createBadResponseError, withRetries } from "./retry.ts";

/** How long a store's responses are cached. */
export const METADATA_TTL_MS = 5000;
/** How long to wait before retrying a tree that one request could not list. */
const TREE_LISTING_RETRY_MS = 3_600_000;
const MAX_CACHED_NAMES = 200_000;
/** A directory's listing is in memory in full, at about 300 bytes per name. */
const MAX_DIRECTORY_NAMES = 500_000;
/** A page counts as at least this many names, so that endless empty pages also reach the limit. */
const MIN_NAMES_PER_PAGE = 10;
/** Detecting that a directory is too large takes hundreds of requests, so the result is cached. */
const TOO_LARGE_TTL_MS = 600_000;

/** A directory's entries. One name may be both a file and a directory. */
export interface DirectoryContents {
  files: Map<string, StoredFile>;
  directories: Set<string>;
  /** Key segments that are not valid path segments, such as `..`. */
  invalidNames: Set<string>;
  exists: boolean;
  /** `false` if the listing was stopped early. */
  isComplete: boolean;
  fetchedAt: number;
  digest?: string;
}

/** Caches a store's file metadata and listings. Concurrent callers share a request. */
export class RemoteMetadataCache {
  /** A complete small tree, by directory. One request then serves file, directory and policy lookups. */
  #tree?: { directories: Map<string, DirectoryContents>; fetchedAt: number };
  #nextTreeListingAt: number;
  readonly #files = new LRUCache<string, { file?: StoredFile; fetchedAt: number }>({ max: 10_000 });
  readonly #directories = new LRUCache<string, DirectoryContents>({
    maxSize: MAX_CACHED_NAMES,
    sizeCalculation: ({ files, directories }) =>
      Math.min(MAX_CACHED_NAMES / 2, files.size + directories.size + 10),
  });
  readonly #tooLarge = new LRUCache<string, true>({ max: 100, ttl: TOO_LARGE_TTL_MS });
  readonly #pendingRequests = new Map<string, Promise<unknown>>();

  /** With `isForOneFile`, the complete tree is never listed. */
  constructor(
    private readonly store: ExtendedStorage,
    isForOneFile: boolean,
  ) {
    this.#nextTreeListingAt = store.listAll && !isForOneFile ? 0 : Infinity;
  }

  /** `maxAgeMs` applies only where the lookup would need its own request. */
  async getFile(path: string, maxAgeMs = METADATA_TTL_MS): Promise<StoredFile | undefined> {
    await this.#listSmallTree();
    const parent = this.getCachedContents(posix.dirname(path), maxAgeMs);
    const listedFile = parent?.files.get(posix.basename(path));
    const cachedStat = this.#files.get(path);
    const isStatNewer = parent && cachedStat && cachedStat.fetchedAt > parent.fetchedAt;
    if ((listedFile || parent?.isComplete) && !isStatNewer) return listedFile;
    if (cachedStat && isFresh(cachedStat.fetchedAt, maxAgeMs)) return cachedStat.file;
    return this.fetchFile(path);
  }

  /** Requests one file's metadata from the store, ignoring cached listings. */
  fetchFile(path: string): Promise<StoredFile | undefined> {
    return this.#joinRequest(`stat ${path}`, async () => {
      const statResult = await withRetries(() => this.store.stat(path));
      const file = statResult ? validateStoredFile(statResult) : undefined;
      this.#files.set(path, { file, fetchedAt: performance.now() });
      return file;
    });
  }

  async isDirectory(path: string): Promise<boolean> {
    if (path === ".") return true;
    await this.#listSmallTree();
    const parent = this.getCachedContents(posix.dirname(path));
    const isListed = parent?.directories.has(posix.basename(path)) === true;
    return isListed || parent?.isComplete ? isListed : (await this.getContents(path, 1)).exists;
  }

  /**
   * Returns all entries of the directory `path`, or at least `limit` of them. A listing that fails partway returns no
   * partial result.
   */
  async getContents(path: string, limit = Infinity, maxAgeMs = METADATA_TTL_MS): Promise<DirectoryContents> {
    await this.#listSmallTree();
    const cached = this.getCachedContents(path, maxAgeMs);
    if (cached && (cached.isComplete || cached.files.size + cached.directories.size >= limit)) return cached;
    const key = getListingKey(path, limit);
    if (this.#tooLarge.has(key)) throw createTooLargeError(path);
    return this.#joinRequest(key, () => this.#listDirectory(path, limit));
  }

  /** Returns the cached contents of `directory`, or `undefined` if they would need a request. */
  getCachedContents(directory: string, maxAgeMs = METADATA_TTL_MS): DirectoryContents | undefined {
    if (this.#tree && isFresh(this.#tree.fetchedAt, maxAgeMs))
      return this.#tree.directories.get(directory) ?? createEmptyContents(this.#tree.fetchedAt);
    const contents = this.#directories.get(directory);
    return contents && isFresh(contents.fetchedAt, maxAgeMs) ? contents : undefined;
  }

  /** Call it when the cached metadata of `path` has proved stale. */
  invalidate(path: string): void {
    this.#tree = undefined;
    this.#files.delete(path);
    this.#directories.delete(posix.dirname(path));
  }

  async #listDirectory(directory: string, limit: number): Promise<DirectoryContents> {
    const contents = createEmptyContents(0);
    const cursors = new Set<string>();
    let cursor: string | undefined;
    let nameCount = 0;
    do {
      const page = await withRetries(() => this.store.list(directory === "." ? "" : directory, cursor));
      nameCount += Math.max(MIN_NAMES_PER_PAGE, page.files.length + (page.folders?.length ?? 0));
      if (nameCount > MAX_DIRECTORY_NAMES) {
        this.#tooLarge.set(getListingKey(directory, limit), true);
        throw createTooLargeError(directory);
      }
      for (const file of page.files) {
        if (isValidName(file.name)) contents.files.set(file.name, validateStoredFile(file));
        else if (file.name !== "") contents.invalidNames.add(file.name);
      }
      for (const name of page.folders ?? [])
        contents[isValidName(name) ? "directories" : "invalidNames"].add(name);
      contents.exists ||= Boolean(page.hasDirectoryMarker || page.files.length || page.folders?.length);
      cursor = page.next || undefined;
      if (cursor && cursors.has(cursor))
        throw createBadResponseError("A listing returned the same cursor twice.");
      if (cursor) cursors.add(cursor);
    } while (cursor && contents.files.size + contents.directories.size < limit);
    Object.assign(contents, { isComplete: !cursor, fetchedAt: performance.now() });
    this.#directories.set(directory, contents);
    return contents;
  }

  async #listSmallTree(): Promise<void> {
    if (performance.now() < this.#nextTreeListingAt) return;
    if (this.#tree && isFresh(this.#tree.fetchedAt, METADATA_TTL_MS)) return;
    await this.#joinRequest("tree", async () => {
      const keys = await withRetries(async () => this.store.listAll?.());
      const fetchedAt = performance.now();
      this.#tree = keys && { directories: groupByDirectory(keys, fetchedAt), fetchedAt };
      if (!keys) this.#nextTreeListingAt = fetchedAt + TREE_LISTING_RETRY_MS;
    });
  }

  #joinRequest<T>(key: string, sendRequest: () => Promise<T>): Promise<T> {
    const pending = this.#pendingRequests;
    const request = pending.get(key) ?? sendRequest().finally(() => pending.delete(key));
    pending.set(key, request);
    return request as Promise<T>;
  }
}

/** Returns a digest that changes with any entry of `contents`. */
export function getContentsDigest(contents: DirectoryContents): string {
  contents.digest ??= computeShortHash(JSON.stringify([[...contents.files], [...contents.directories]]));
  return contents.digest;
}

function groupByDirectory(keys: StoredPage["files"], fetchedAt: number): Map<string, DirectoryContents> {
  const directories = new Map<string, DirectoryContents>();
  for (const key of keys) {
    let directory = ".";
    const names = key.name.split("/");
    for (const [index, name] of names.entries()) {
      const contents = directories.get(directory) ?? { ...createEmptyContents(fetchedAt), exists: true };
      directories.set(directory, contents);
      const isMarker = name === "" && index === names.length - 1;
      if (!isValidName(name) && !isMarker) contents.invalidNames.add(name);
      if (!isValidName(name)) break;
      if (index === names.length - 1) contents.files.set(name, validateStoredFile(key));
      else contents.directories.add(name);
      directory = joinChildPath(directory, name);
    }
  }
  return directories;
}

function createEmptyContents(fetchedAt: number): DirectoryContents {
  return {
    files: new Map(),
    directories: new Set(),
    invalidNames: new Set(),
    exists: false,
    isComplete: true,
    fetchedAt,
  };
}

/** A key may contain `..` or consecutive slashes, but no path can refer to it. */
function isValidName(name: string): boolean {
  return !/^\.{0,2}$|[/\0]/.test(name);
}

function getListingKey(directory: string, limit: number): string {
  return `list ${limit} ${directory}`;
}

function createTooLargeError(directory: string): ProofsheetError {
  const subject = directory === "." ? "The root directory" : `The directory ${JSON.stringify(directory)}`;
  return new ProofsheetError(
    "too-large",
    `${subject} has over ${MAX_DIRECTORY_NAMES.toLocaleString("en")} entries, the limit for a remote listing.`,
  );
}

function isFresh(fetchedAt: number, maxAgeMs: number): boolean {
  return performance.now() - fetchedAt < maxAgeMs;
}

function validateStoredFile({ size, etag, mtimeMs }: StoredFile): StoredFile {
  if (!Number.isSafeInteger(size) || size < 0 || typeof etag !== "string" || etag === "")
    throw new ProofsheetError("internal", "The storage must return a size and an etag for each file.");
  return { size, etag, mtimeMs: Number(mtimeMs) || 0 };
}
