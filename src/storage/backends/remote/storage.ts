import { hash } from "node:crypto";
import { posix } from "node:path";
import type { ProofsheetError } from "../../../common/errors.ts";
import {
  type DirectoryChild,
  type DirectoryHandle,
  type Entry,
  type FileHandle,
  type FileVersion,
  isSameVersion,
  parentSourceStubs,
} from "../../../common/source.ts";
import type { RemoteStorageConfig } from "../../config-types.ts";
import { type FileTree, ignoreLookupError } from "../../file-tree.ts";
import type { ExtendedStorage, StoredFile } from "../../object-store.ts";
import { joinChildPath, normalizePath } from "../../paths.ts";
import { rejectPrivateKey } from "../../policy/credentials.ts";
import { Policy, type PolicySnapshot } from "../../policy/policy.ts";
import { type DenyList, fetchPolicyFile, POLICY_FILE } from "../../policy/policy-file.ts";
import { createNotFoundError, createWrongTypeError } from "../../storage-errors.ts";
import { readBlocks } from "./block-cache.ts";
import {
  type DirectoryContents,
  getContentsDigest,
  METADATA_TTL_MS,
  RemoteMetadataCache,
} from "./metadata-cache.ts";

/** In a tree too large for one listing, each directory's policy file costs a request, so it is cached for longer. */
const POLICY_TTL_MS = 30_000;

/** A service and its pool each open the storage, and share one cache so that requests are not duplicated. */
const metadataCaches = new WeakMap<ExtendedStorage, RemoteMetadataCache>();

/** A tree in S3 or in a user's store. It has no links, and each read is pinned to one version of a file. */
export class RemoteStorage implements FileTree {
  readonly root: string;
  readonly policy: Policy;
  readonly isRemote = true;
  readonly metadataCache: RemoteMetadataCache;
  readonly #store: ExtendedStorage;

  constructor(config: RemoteStorageConfig) {
    const { store } = config;
    this.#store = store;
    this.root = config.root;
    this.metadataCache =
      metadataCaches.get(store) ?? new RemoteMetadataCache(store, config.explicitFileName !== undefined);
    metadataCaches.set(store, this.metadataCache);
    this.policy = new Policy(config, {
      fetchDenyList: (directory) => this.#fetchDenyList(directory),
      has: (directory, path) => this.#hasEntry(directory, path),
    });
  }

  stat(path: string, policy?: PolicySnapshot): Promise<Entry> {
    return this.#resolvePath(path, policy);
  }

  find(path: string, policy?: PolicySnapshot, type?: Entry["type"]): Promise<Entry | undefined> {
    return this.#resolvePath(path, policy, type).catch(ignoreLookupError);
  }

  async openFile(path: string, policy?: PolicySnapshot): Promise<FileHandle> {
    const source = this.#createHandle(await this.#resolvePath(path, policy, "file"));
    return rejectPrivateKey(source, source.path);
  }

  /** Drops the cached metadata of `path` unless it has `version`. A worker's cache may be older than the job. */
  async invalidateIfOutdated(path: string, version: FileVersion): Promise<void> {
    const cachedEntry = await this.find(path);
    if (!cachedEntry || !isSameVersion(cachedEntry, version)) this.metadataCache.invalidate(path);
  }

  async openDirectory(path: string, policy = this.policy.getSnapshot()): Promise<DirectoryHandle> {
    const entry = await this.#resolvePath(path, policy, "folder");
    await policy.load(entry.path);
    let isOpen = true;
    return {
      ...entry,
      listChildren: async (limit) =>
        listChildren(await this.metadataCache.getContents(entry.path, limit)).slice(0, limit),
      watch: (onChange) => void this.#pollChanges(entry.path, onChange, () => isOpen).catch(() => onChange()),
      close() {
        isOpen = false;
      },
    };
  }

  async #resolvePath(
    requestedPath: string,
    policy = this.policy.getSnapshot(),
    expectedType?: Entry["type"],
  ): Promise<Entry> {
    const path = normalizePath(requestedPath);
    await policy.loadForPath(path);
    policy.assertAllowed(path);
    const findFile = async () => (path === "." ? undefined : this.metadataCache.getFile(path));
    const file = expectedType === "folder" ? undefined : await findFile();
    // Some programs mark a directory with an empty object of the same name.
    if (file && (file.size > 0 || !(await this.metadataCache.isDirectory(path))))
      return this.#createFileEntry(path, file);
    if (!(await this.metadataCache.isDirectory(path)))
      throw expectedType === "folder" && (await findFile())
        ? createWrongTypeError("file", "folder")
        : createNotFoundError();
    if (expectedType === "file") throw createWrongTypeError("folder", "file");
    return this.#createDirectoryEntry(path);
  }

  #createFileEntry(path: string, { size, etag, mtimeMs = 0 }: StoredFile): Entry & StoredFile {
    const changeToken = `${this.#getPathId(path)}:${size}:${etag}`;
    return { path, realPath: path, type: "file", size, etag, mtimeMs, ctimeMs: mtimeMs, changeToken };
  }

  /**
   * A directory has no mtime or version. Unless its listing is cached, its change token changes every
   * `METADATA_TTL_MS`.
   */
  #createDirectoryEntry(path: string): Entry {
    const contents = this.metadataCache.getCachedContents(path);
    const version = contents?.isComplete
      ? getContentsDigest(contents)
      : Math.floor(Date.now() / METADATA_TTL_MS);
    const changeToken = `${this.#getPathId(path)}:${version}`;
    return { path, realPath: path, type: "folder", size: 0, mtimeMs: 0, ctimeMs: 0, changeToken };
  }

  #getPathId(path: string): string {
    return hash("sha256", `${this.root}\0${path}`, "base64url");
  }

  #createHandle(entry: Entry): FileHandle {
    // Format detection may swallow a failed read as a mismatch, so `isUnchanged` rethrows it.
    let readError: ProofsheetError | undefined;
    return {
      ...entry,
      read: (position, length) =>
        readBlocks(this.#store, entry as Entry & StoredFile, position, length).catch((error) => {
          readError = error;
          if (readError?.retryable === "changed") this.metadataCache.invalidate(entry.path);
          throw error;
        }),
      ...parentSourceStubs,
      isUnchanged: async () => (readError ? Promise.reject(readError) : true),
      close() {},
    };
  }

  async #fetchDenyList(directory: string): Promise<DenyList | undefined> {
    const path = joinChildPath(directory, POLICY_FILE);
    const file = await this.metadataCache.getFile(path, POLICY_TTL_MS);
    if (!file) return undefined;
    return fetchPolicyFile(this.root, directory, this.#createHandle(this.#createFileEntry(path, file)));
  }

  async #hasEntry(directory: string, path: string): Promise<boolean> {
    const [name = "", ...rest] = path.split("/");
    const { files, directories } = await this.metadataCache.getContents(directory, Infinity, POLICY_TTL_MS);
    if (rest.length === 0) return files.has(name) || directories.has(name);
    return directories.has(name) && this.#hasEntry(joinChildPath(directory, name), posix.join(...rest));
  }

  /** A store has no change notifications, so consecutive listings are compared. */
  async #pollChanges(directory: string, onChange: (name: string) => void, isActive: () => boolean) {
    const getEntryVersion = ({ files, directories }: DirectoryContents, name: string) =>
      `${files.get(name)?.etag} ${directories.has(name)}`;
    for (let previous = await this.metadataCache.getContents(directory); ; ) {
      await new Promise((resolve) => setTimeout(resolve, METADATA_TTL_MS + 10).unref());
      if (!isActive()) return;
      const current = await this.metadataCache.getContents(directory);
      for (const { name } of [...listChildren(previous), ...listChildren(current)])
        if (getEntryVersion(previous, name) !== getEntryVersion(current, name)) onChange(name);
      previous = current;
    }
  }
}

function listChildren({ files, directories }: DirectoryContents): DirectoryChild[] {
  const children = [...directories].map((name): DirectoryChild => ({ name, type: "folder" }));
  for (const [name, { size }] of files)
    if (size > 0 || !directories.has(name)) children.push({ name, type: "file" });
  return children;
}
