import { fstatSync, openSync, type Stats, statSync } from "node:fs";
import type { Entry, FileHandle } from "../../../common/source.ts";
import { createDiskFile } from "../../../platform/pass-fd.ts";
import { READ_FLAGS, syncCalls } from "../../../platform/pin-path.ts";
import { getChangeToken } from "../../change-token.ts";
import type { UploadStorageConfig } from "../../config-types.ts";
import type { FileTree } from "../../file-tree.ts";
import { rejectPrivateKey } from "../../policy/credentials.ts";
import { Policy } from "../../policy/policy.ts";
import { createNotFoundError } from "../../storage-errors.ts";
import { createDiskHandle } from "../local/disk-handle.ts";

/** Without `upload`, returns the config of a service that serves no directory. */
export function createUploadStorageConfig(upload?: UploadStorageConfig["upload"]): UploadStorageConfig {
  return { type: "upload", root: "/", upload, policy: { deny: [], hidden: true } };
}

/** Contains at most one upload. Its name is not a disk path, so no name-based policy applies. */
export class UploadStorage implements FileTree {
  readonly root = "";
  readonly isRemote = false;
  readonly policy: Policy;

  constructor(private readonly config: UploadStorageConfig) {
    // With `explicitFileName` set, no policy file is read.
    this.policy = new Policy({ ...config, explicitFileName: "" });
  }

  async stat(path: string): Promise<Entry> {
    const { id, location } = this.#getUpload(path);
    return createUploadEntry(path, id, statSync(location));
  }

  async find(path: string): Promise<Entry | undefined> {
    return this.stat(path).catch(() => undefined);
  }

  async openFile(path: string): Promise<FileHandle> {
    const { id, location } = this.#getUpload(path);
    const fd = openSync(location, READ_FLAGS);
    const entry = createUploadEntry(path, id, fstatSync(fd));
    const handle = createDiskHandle(entry, createDiskFile(fd, location), syncCalls);
    // An upload's temporary file is never modified.
    return rejectPrivateKey({ ...handle, isUpload: true, isUnchanged: async () => true }, "");
  }

  openDirectory(): Promise<never> {
    return Promise.reject(createNotFoundError());
  }

  #getUpload(path: string) {
    const { upload } = this.config;
    if (upload?.name !== path) throw createNotFoundError();
    return upload;
  }
}

/** `id` distinguishes two uploads that had the same inode, size and time. */
function createUploadEntry(path: string, id: string, stats: Stats): Entry {
  const { size, mtimeMs, ctimeMs } = stats;
  const changeToken = `${id}:${getChangeToken(stats)}`;
  return { path, realPath: path, type: "file", size, mtimeMs, ctimeMs, changeToken };
}
