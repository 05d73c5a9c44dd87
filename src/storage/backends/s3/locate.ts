import type { StorageConfig } from "../../config-types.ts";
import { createOutsideRootError, getPathWithin } from "../../paths.ts";
import { createStorageConfig, openStorage } from "../../storage-config.ts";
import { isS3Address, splitS3Address } from "./address.ts";

type Settings = Parameters<typeof createStorageConfig>[1];

/**
 * Returns the storage config and path of `target`, when it or `root` is in S3. With `root`, `target` may be relative to
 * it.
 */
export async function locateInS3(
  target: string,
  root: string | undefined,
  settings: Settings,
): Promise<[StorageConfig, string]> {
  if (root !== undefined) {
    const storageConfig = createStorageConfig(root, settings);
    const path = isS3Address(target) ? getPathWithin(storageConfig.root, target) : target;
    if (path === undefined) throw createOutsideRootError();
    return [storageConfig, path];
  }
  const explicitFileName = splitS3Address(target).key.split("/").at(-1);
  if (explicitFileName) {
    const parentAddress = target.slice(0, -explicitFileName.length);
    const config = { ...createStorageConfig(parentAddress, settings), explicitFileName };
    if ((await openStorage(config).stat(explicitFileName)).type === "file") return [config, explicitFileName];
  }
  return [createStorageConfig(target, settings), "."];
}
