// The two authorization steps of the pipeline.
import { createFileChangedError } from "../common/errors.ts";
import type { Entry } from "../common/source.ts";
import type { Output } from "../operations/operation.ts";
import { isEntryAllowed, lookUpAuthorized } from "../storage/access.ts";
import { isSameOrAppended } from "../storage/change-token.ts";
import type { FileTree } from "../storage/file-tree.ts";
import { findUnchangedAssets } from "./assets.ts";
import type { PipelineRequest } from "./request.ts";

type Caller = Pick<PipelineRequest, "path" | "isPathAllowed">;

/** Resolves `path` under the current policy, and throws unless the caller may read it. */
export async function authorizePath(storage: FileTree, { path, isPathAllowed }: Caller) {
  const policy = await storage.policy.getBatchedSnapshot();
  return { policy, entry: await lookUpAuthorized(isPathAllowed, path, () => storage.stat(path, policy)) };
}

/**
 * Checks every file that `output` shows. After a wait for a job, any of them may have changed or been denied.
 * @returns The paths of the assets that the caller may not read.
 */
export async function authorizeOutput(
  storage: FileTree,
  caller: Caller,
  requestedEntry: Entry,
  { assets, isAuthorized, assetEntries, inputEntries = [] }: Output<unknown>,
): Promise<string[]> {
  if (isAuthorized) return [];
  if (assetEntries) return assetEntries.length > 0 ? findDeniedPaths(assetEntries, caller) : [];
  const { policy, entry } = await authorizePath(storage, caller);
  if (entry.type !== requestedEntry.type) throw createFileChangedError();
  if (entry.type === "file" && !isSameOrAppended(requestedEntry, entry)) throw createFileChangedError();
  for (const input of inputEntries)
    if (!isSameOrAppended(input, await storage.find(input.path, policy))) throw createFileChangedError();
  const currentAssets = await findUnchangedAssets(assets, storage, policy);
  if (!currentAssets || (await findDeniedPaths(inputEntries, caller)).length > 0)
    throw createFileChangedError();
  return findDeniedPaths(currentAssets, caller);
}

async function findDeniedPaths(entries: Entry[], { isPathAllowed }: Caller): Promise<string[]> {
  if (!isPathAllowed) return [];
  const results = await Promise.all(entries.map((entry) => isEntryAllowed(entry, isPathAllowed)));
  return entries.filter((_, index) => !results[index]).map(({ path }) => path);
}
