// A child cannot open a user's path, and has no credentials. The parent opens each file under the policy, shares it,
// and records which files the job saw.
import { posix } from "node:path";
import { createFileChangedError, ProofsheetError } from "../common/errors.ts";
import { type FileHandle, getFileVersion, isSameVersion } from "../common/source.ts";
import { KiB, MiB } from "../common/units.ts";
import type { Dependency } from "../storage/assets.ts";
import { RemoteStorage } from "../storage/backends/remote/storage.ts";
import type { StorageConfig } from "../storage/config-types.ts";
import { type FileTree, ignoreLookupError, isLookupError } from "../storage/file-tree.ts";
import { normalizePath } from "../storage/paths.ts";
import type { PolicySnapshot } from "../storage/policy/policy.ts";
import { openStorage } from "../storage/storage-config.ts";
import type { FileJob } from "./job.ts";

/** Each call counts as at least this much of a job's read quota. */
const MIN_COUNTED_BYTES = 32 * KiB;
const MAX_ASSET_REQUESTS = 20_000;

const storages = new WeakMap<StorageConfig, FileTree>();

/** The files of one job. A file's ID is its index, and the job's own file has the ID 0. */
export class JobInput {
  readonly #storage: FileTree;
  #policy?: PolicySnapshot;
  readonly #handles: FileHandle[] = [];
  readonly #dependencies = new Map<string, Dependency>();
  #assetRequestCount = 0;
  /** The job's remaining read quota. A job on a valid file does not exhaust it. */
  #quotaBytes: number;
  #isClosed = false;

  constructor(
    private readonly job: FileJob,
    storageConfig: StorageConfig,
  ) {
    this.#storage = storages.get(storageConfig) ?? openStorage(storageConfig);
    storages.set(storageConfig, this.#storage);
    this.#quotaBytes = 256 * MiB + 8 * job.fileVersion.size;
  }

  get isRemote(): boolean {
    return this.#storage.isRemote;
  }

  /** Whether the job's timeout still pauses while it waits for a remote store. */
  get shouldPauseTimeout(): boolean {
    return this.isRemote && this.#quotaBytes > 0;
  }

  /** Every asset that the job requested, including missing and denied ones. */
  get dependencies(): Dependency[] {
    return [...this.#dependencies.values()];
  }

  getHandle(fileId: number): FileHandle | undefined {
    return this.#handles[fileId];
  }

  /** Opens the job's file, and throws if it does not have the version that the job expects. */
  async openJobFile(): Promise<number> {
    const { path, fileVersion } = this.job;
    if (this.#storage instanceof RemoteStorage) await this.#storage.invalidateIfOutdated(path, fileVersion);
    const fileId = await this.#openFile(path);
    const handle = this.#handles[fileId] as FileHandle;
    const hasGrown = this.#isAppendable && handle.size > fileVersion.size;
    if (!hasGrown && !isSameVersion(handle, fileVersion)) throw createFileChangedError();
    return fileId;
  }

  /** Returns the asset's ID, or `undefined` if it is blocked, missing or denied. */
  async openAsset(requestedPath: string): Promise<number | undefined> {
    this.#quotaBytes -= MIN_COUNTED_BYTES;
    if (++this.#assetRequestCount > MAX_ASSET_REQUESTS)
      throw new ProofsheetError(
        "too-large",
        `The file refers to more than ${MAX_ASSET_REQUESTS} other files.`,
      );
    const { blockedAssets = "all" } = this.job;
    const path = await Promise.resolve(requestedPath).then(normalizePath).catch(ignoreLookupError);
    if (path === undefined || blockedAssets === "all" || blockedAssets.includes(path)) return undefined;
    const dependency: Dependency = { path };
    // If the file changes between two requests, the first version makes the result stale.
    if (!this.#dependencies.has(path)) this.#dependencies.set(path, dependency);
    try {
      const fileId = await this.#openFile(path);
      dependency.fileVersion = getFileVersion(this.#handles[fileId] as FileHandle);
      return fileId;
    } catch (error) {
      if (!isLookupError(error)) throw error;
      if (error.code === "not-found" || error.denial === "unusable-policy") return undefined;
      await this.#policy?.load(posix.dirname(path));
      dependency.deniedPolicyVersion = this.#policy?.getVersion(posix.dirname(path));
    }
  }

  read(handle: FileHandle, position: number, length: number): Promise<Buffer> {
    this.#quotaBytes -= Math.max(MIN_COUNTED_BYTES, length);
    return handle.read(position, length);
  }

  /** A partially written file is indistinguishable from a corrupt one, so this also follows a failure. */
  async assertUnchanged(hasFailed: boolean): Promise<void> {
    // The pipeline verifies that an appendable file has only grown.
    if (this.#isAppendable && !hasFailed) return;
    if (!(await this.#handles[0]?.isUnchanged())) throw createFileChangedError();
  }

  close(): void {
    this.#isClosed = true;
    for (const handle of this.#handles) handle.close();
  }

  get #isAppendable(): boolean {
    return !this.isRemote && this.#handles[0]?.realPath === this.job.appendableRealPath;
  }

  /** All files are opened under one policy snapshot. */
  async #openFile(path: string): Promise<number> {
    this.#policy ??= this.#storage.policy.getSnapshot();
    const handle = await this.#storage.openFile(path, this.#policy);
    if (this.#isClosed) handle.close();
    return this.#handles.push(handle) - 1;
  }
}
