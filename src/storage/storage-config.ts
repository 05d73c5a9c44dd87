import { join, resolve } from "node:path";
import envPaths from "env-paths";
import { asProofsheetError, ProofsheetError } from "../common/errors.ts";
import type { CacheSettings, PolicySettings, RedisSettings } from "../config/settings.ts";
import { LocalStorage } from "./backends/local/local-storage.ts";
import { RemoteStorage } from "./backends/remote/storage.ts";
import { createS3Store, isS3Address } from "./backends/s3/address.ts";
import { UploadStorage } from "./backends/upload/upload-storage.ts";
import type { LocalStorageConfig, RemoteStorageConfig, StorageConfig } from "./config-types.ts";
import type { FileTree } from "./file-tree.ts";
import { parseRoot } from "./location.ts";
import type { Storage } from "./object-store.ts";
import { getPathWithin, resolveRealPathIfPossible } from "./paths.ts";

/** The subdirectories of the cache directory, named so that they cannot collide with the user's. */
export const CACHE_SUBDIRECTORIES = ["proofsheet-thumbnails", "proofsheet-previews"] as const;

const getDefaultCacheDirectory = () => envPaths("proofsheet", { suffix: "" }).cache;

export function getCacheDirectory(settings: Pick<CacheSettings, "cacheDir">): string {
  return resolve(settings.cacheDir ?? getDefaultCacheDirectory());
}

/**
 * Creates the config for `root`. Besides `excluded`, it denies the configured cache and the default one, which another
 * run may fill.
 */
export function createStorageConfig(
  root: string | Storage,
  settings: PolicySettings & CacheSettings & RedisSettings,
  excluded: string[] = [],
): LocalStorageConfig | RemoteStorageConfig {
  const policy = { deny: settings.deny, hidden: settings.hidden };
  const cacheDirectories = [getCacheDirectory(settings), getDefaultCacheDirectory()].map(
    resolveRealPathIfPossible,
  );
  if (typeof root !== "string" || isS3Address(root)) {
    const store = typeof root === "string" ? createS3Store(root) : root;
    return {
      type: "remote",
      root: store.name,
      store,
      policy,
      tree: settings.tree,
      excluded: [...cacheDirectories, ...excluded],
    };
  }
  const realRoot = resolveRealPathIfPossible(parseRoot(root));
  const caches = cacheDirectories.flatMap((cache) =>
    // If the cache directory, such as /tmp, contains the root, only our subdirectories of it are denied.
    getPathWithin(cache, realRoot)
      ? CACHE_SUBDIRECTORIES.map((subdirectory) => join(cache, subdirectory))
      : cache,
  );
  const allExcluded = [...new Set([...caches, ...excluded])];
  return { type: "local", root: realRoot, excluded: allExcluded, policy, tree: settings.tree };
}

/** Lists the local paths of `storageConfig` that a child's sandbox must hide. */
export function listPrivatePaths({ type, root, excluded = [] }: StorageConfig): string[] {
  return type === "local" ? [root, ...excluded] : excluded;
}

export function openStorage(storageConfig: StorageConfig): FileTree {
  if (storageConfig.type === "remote") return new RemoteStorage(storageConfig);
  return storageConfig.type === "upload" ? new UploadStorage(storageConfig) : new LocalStorage(storageConfig);
}

/** Like `openStorage`, for startup: it also reads the policy, and its errors name the root. */
export function openRoot(storageConfig: StorageConfig): FileTree {
  try {
    const storage = openStorage(storageConfig);
    storage.policy.getSnapshot();
    return storage;
  } catch (cause) {
    throw createRootError(storageConfig, cause);
  }
}

/** Like `openRoot`, and also verifies that a remote storage responds and has a usable policy. */
export async function openAndVerifyRoot(storageConfig: StorageConfig): Promise<FileTree> {
  const storage = openRoot(storageConfig);
  await storage.policy
    .getSnapshot()
    .load(".")
    .catch((cause) => Promise.reject(createRootError(storageConfig, cause)));
  return storage;
}

function createRootError({ root }: StorageConfig, cause: unknown): ProofsheetError {
  const { code, message, detail, denial, resource } = asProofsheetError(cause);
  const includesDetail = denial === "unusable-policy" || code === "storage-refused" || code === "busy";
  return new ProofsheetError(code, `${root}: ${message}${includesDetail && detail ? ` (${detail})` : ""}`, {
    cause,
    resource,
  });
}
