import type { PolicySettings } from "../config/settings.ts";
import type { ExtendedStorage } from "./object-store.ts";

/** Resolves a job's paths on the machine that runs it. Never part of the job. */
export type StorageConfig = LocalStorageConfig | RemoteStorageConfig | UploadStorageConfig;

interface BaseStorageConfig {
  /** A local directory's real path, a store's name, or "/" for uploads. */
  root: string;
  policy: PolicySettings;
  /** Absolute paths that no child may read, such as the cache directory. */
  excluded?: string[];
  /** The real path of a sync's derived directory. */
  derived?: string;
  /** The user's name for the tree on Redis, if there is one. */
  tree?: string;
}

/** The fields that a `Policy` reads. */
export interface PolicyConfig extends Pick<BaseStorageConfig, "root" | "policy"> {
  /**
   * The file that a caller specified without a root. `root` is then its parent directory, and no policy file is read.
   */
  explicitFileName?: string;
}

export interface LocalStorageConfig extends BaseStorageConfig, PolicyConfig {
  type: "local";
  /** The policy denies these too. */
  excluded: string[];
}

export interface RemoteStorageConfig extends BaseStorageConfig, PolicyConfig {
  type: "remote";
  store: ExtendedStorage;
}

export interface UploadStorageConfig extends BaseStorageConfig {
  type: "upload";
  /** Jobs use `name` as their path. `location` is the private temporary file, and `id` is unique to the upload. */
  upload?: { name: string; location: string; id: string };
}
