import { closeSync, type Dirent, type FSWatcher, realpathSync, type Stats, statSync, watch } from "node:fs";
import { opendir, readdir } from "node:fs/promises";
import { join } from "node:path";
import { getSystemErrorCode, ProofsheetError, toResourceError } from "../../../common/errors.ts";
import type { DirectoryChild, DirectoryHandle, Entry, FileHandle } from "../../../common/source.ts";
import { createDiskFile } from "../../../platform/pass-fd.ts";
import { isLiteralPath } from "../../../platform/path-names.ts";
import {
  type FileSystemCalls,
  getPinnedDirectoryPath,
  openPinned,
  type PinnedPath,
  pinPath,
  selectFileSystemCalls,
} from "../../../platform/pin-path.ts";
import { getChangeToken } from "../../change-token.ts";
import type { LocalStorageConfig } from "../../config-types.ts";
import { type FileTree, ignoreLookupError } from "../../file-tree.ts";
import {
  createOutsideRootError,
  getPathWithin,
  normalizePath,
  resolveRealPathIfPossible,
} from "../../paths.ts";
import { rejectPrivateKey } from "../../policy/credentials.ts";
import { Policy, type PolicySnapshot } from "../../policy/policy.ts";
import { createDeniedError, createNotFoundError, createWrongTypeError } from "../../storage-errors.ts";
import { CanonicalNameResolver } from "./canonical-names.ts";
import { createDiskHandle } from "./disk-handle.ts";

/**
 * A directory on a mounted file system. Each path is pinned (opened as a file descriptor) before it is checked, so that
 * replacing a symbolic link afterwards cannot bypass the check.
 */
export class LocalStorage implements FileTree {
  readonly root: string;
  readonly policy: Policy;
  readonly isRemote = false;
  readonly #excluded: string[];
  readonly #fileSystem: FileSystemCalls;
  readonly #nameResolver?: CanonicalNameResolver;

  constructor(config: LocalStorageConfig) {
    try {
      this.root = realpathSync.native(config.root);
      this.#fileSystem = selectFileSystemCalls(this.root);
    } catch (error) {
      throwStorageError(error);
    }
    if (!statSync(this.root).isDirectory()) throw createWrongTypeError("file", "folder");
    this.policy = new Policy({ ...config, root: this.root });
    this.#excluded = config.excluded.map(resolveRealPathIfPossible);
    // A file that the caller specified is allowed under any alias.
    if (!config.explicitFileName) this.#nameResolver = new CanonicalNameResolver(this.root);
  }

  async stat(path: string, policy?: PolicySnapshot): Promise<Entry> {
    const { entry, pinned } = await this.#resolvePath(path, policy);
    closeSync(pinned.fd);
    return entry;
  }

  async find(path: string, policy = this.policy.getSnapshot()): Promise<Entry | undefined> {
    return this.stat(path, policy).catch(ignoreLookupError);
  }

  async openFile(path: string, policy?: PolicySnapshot): Promise<FileHandle> {
    const { entry, pinned } = await this.#resolvePath(path, policy, "file");
    const fd = await openPinned(pinned, this.#fileSystem).catch(throwStorageError);
    const handle = createDiskHandle(entry, createDiskFile(fd, pinned.realPath), this.#fileSystem);
    return rejectPrivateKey(handle, entry.realPath);
  }

  async openDirectory(path: string, policy?: PolicySnapshot): Promise<DirectoryHandle> {
    const { entry, pinned } = await this.#resolvePath(path, policy, "folder");
    const location = getPinnedDirectoryPath(pinned);
    let watcher: FSWatcher | undefined;
    return {
      ...entry,
      listChildren: (limit) => readChildren(location, limit).catch(throwStorageError),
      watch(onChange) {
        // A change of the directory itself is reported under the path's last segment, and no child can be named ".".
        watcher = watch(`${location}/.`, (_, name) => {
          if (name !== ".") onChange(name ?? undefined);
        }).on("error", () => onChange());
      },
      close() {
        watcher?.close();
        closeSync(pinned.fd);
      },
    };
  }

  async #resolvePath(inputPath: string, policy = this.policy.getSnapshot(), expectedType?: Entry["type"]) {
    const path = normalizePath(inputPath);
    if (!isLiteralPath(path)) throw createNotFoundError();
    policy.assertAllowed(path);
    let pinned: PinnedPath | undefined;
    try {
      pinned = await pinPath(`${this.root}/${path}`, this.#fileSystem);
      const { stats } = pinned;
      let realPath = this.#toAllowedPath(pinned.realPath, policy);
      const nameResolver = this.#nameResolver;
      if (nameResolver && !(realPath === path && nameResolver.isKnownCanonical(path, stats.dev))) {
        // An alias counts as missing, so that it reveals nothing about a denied directory's contents.
        if ((await nameResolver.resolveCanonicalPath(path, stats.dev)) !== path) throw createNotFoundError();
        const canonicalPath =
          realPath === path ? path : await nameResolver.resolveCanonicalPath(realPath, stats.dev);
        if (canonicalPath === undefined) throw createNotFoundError();
        realPath = this.#toAllowedPath(join(this.root, canonicalPath), policy);
      }
      const type = getEntryType(stats);
      if (!type) throw createDeniedError("special-file", "Only regular files and directories are read.");
      if (expectedType && type !== expectedType) throw createWrongTypeError(type, expectedType);
      // Throws if the directory's own policy file is unusable, so that it is not listed as empty.
      if (expectedType === "folder") policy.getVersion(realPath);
      const { size, mtimeMs, ctimeMs } = stats;
      const changeToken = getChangeToken(stats);
      const entry: Entry = { path, realPath, type, size, mtimeMs, ctimeMs, changeToken };
      return { entry, pinned };
    } catch (error) {
      if (pinned) closeSync(pinned.fd);
      // If a link points to a denied path, the error must not reveal what exists there.
      else this.#toAllowedPath(resolveRealPathIfPossible(`${this.root}/${path}`), policy);
      throwStorageError(error);
    }
  }

  /** Returns `absolute` relative to the root. Throws if it is outside the root, denied or excluded. */
  #toAllowedPath(absolute: string, policy: PolicySnapshot): string {
    const path = getPathWithin(this.root, absolute);
    if (path === undefined) throw createOutsideRootError();
    if (!isLiteralPath(path)) throw createNotFoundError();
    policy.assertAllowed(path);
    if (this.#excluded.some((excluded) => getPathWithin(excluded, absolute)))
      throw createDeniedError("policy");
    return path;
  }
}

/** Reads up to `limit` entries of the absolute path `directory`, without any policy check. */
export async function readChildren(directory: string, limit?: number): Promise<DirectoryChild[]> {
  const children: DirectoryChild[] = [];
  if (limit === undefined) {
    const dirents = await readdir(directory, { withFileTypes: true });
    // Each is released once it is copied, so that a huge directory is not in memory twice.
    for (let dirent = dirents.pop(); dirent; dirent = dirents.pop()) children.push(toDirectoryChild(dirent));
    return children.reverse();
  }
  for await (const dirent of await opendir(directory, { bufferSize: 256 })) {
    if (children.push(toDirectoryChild(dirent)) >= limit) break;
  }
  return children;
}

function toDirectoryChild(dirent: Dirent): DirectoryChild {
  return { name: dirent.name, type: getEntryType(dirent) ?? (dirent.isSymbolicLink() ? "link" : "other") };
}

function getEntryType(dirent: Dirent | Stats): Entry["type"] | undefined {
  return dirent.isFile() ? "file" : dirent.isDirectory() ? "folder" : undefined;
}

/** Rethrows a system error as a `ProofsheetError`. */
function throwStorageError(cause: unknown): never {
  const code = getSystemErrorCode(cause);
  if (!code) throw cause;
  if (["ENOENT", "ENOTDIR", "ENAMETOOLONG"].includes(code)) throw createNotFoundError();
  if (code === "ELOOP") throw new ProofsheetError("not-found", "The path contains a symbolic link loop.");
  if (code === "EACCES" || code === "EPERM")
    throw createDeniedError("permission", "proofsheet has no permission to read the path.", cause);
  throw (
    toResourceError(cause) ??
    new ProofsheetError("busy", `The file system operation failed (${code}).`, { cause })
  );
}
