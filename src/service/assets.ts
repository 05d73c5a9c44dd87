// A page's image also depends on its style sheets and images. They are not in its cache key, since finding them would
// require parsing the page on each hit. The cache entry lists them, and they are checked on each use.
import { posix } from "node:path";
import { createFileChangedError } from "../common/errors.ts";
import { type Entry, isSameVersion } from "../common/source.ts";
import type { Asset } from "../operations/operation.ts";
import type { Dependency } from "../storage/assets.ts";
import type { FileTree } from "../storage/file-tree.ts";
import type { PolicySnapshot } from "../storage/policy/policy.ts";

/** Converts a job's `dependencies`, which are valid on any machine, to this machine's stricter change tokens. */
export function resolveAssetTokens(dependencies: Dependency[], storage: FileTree): Promise<Asset[]> {
  const policy = storage.policy.getSnapshot();
  const sorted = dependencies.toSorted((a, b) => (a.path < b.path ? -1 : 1));
  return Promise.all(
    sorted.map(async ({ path, fileVersion, deniedPolicyVersion }) => {
      const entry = await storage.find(path, policy);
      // A worker's settings may deny a file that this process allows, but both must have read the same policy files.
      const isConsistent = fileVersion
        ? entry && isSameVersion(entry, fileVersion)
        : !entry || deniedPolicyVersion === policy.getVersion(posix.dirname(path));
      if (!isConsistent) throw createFileChangedError();
      return { path, changeToken: entry?.changeToken ?? null };
    }),
  );
}

/** Returns the entries of the `assets` that exist, or `undefined` if any has changed since the image was rendered. */
export async function findUnchangedAssets(
  assets: Asset[],
  storage: Pick<FileTree, "find">,
  policy: PolicySnapshot,
): Promise<Entry[] | undefined> {
  const entries: Entry[] = [];
  for (const { path, changeToken } of assets) {
    const entry = await storage.find(path, policy);
    if ((entry?.changeToken ?? null) !== changeToken) return undefined;
    if (entry) entries.push(entry);
  }
  return entries;
}
