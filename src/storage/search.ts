import { setImmediate } from "node:timers/promises";
import { createNameMatcher } from "../common/name-matching.ts";
import type { DirectoryChild } from "../common/source.ts";
import { openAuthorizedDirectory, type PathAuthorizer } from "./access.ts";
import { type FileTree, ignoreLookupError } from "./file-tree.ts";
import { filterStillAllowed, findListingEntry, type ListingEntry } from "./listing.ts";
import { joinChildPath } from "./paths.ts";

interface SearchQuery {
  path: string;
  words: string;
  limit: number;
  isPathAllowed?: PathAuthorizer;
}

/** An entry's `name` is its path relative to the searched directory. Only the last step has `end`. */
export interface SearchStep {
  entries: ListingEntry[];
  /** "effort" means that the search was aborted, or reached `MAX_SCANNED_NAMES` or `SEARCH_TIMEOUT_MS`. */
  end?: "complete" | "limit" | "effort";
}

const MAX_SCANNED_NAMES = 200_000;
const SEARCH_TIMEOUT_MS = 20_000;
/** Yield to the event loop after this many names. */
const BATCH_SIZE = 500;

/**
 * Yields the entries under `path` that match `words` and that this user may list, breadth first. Links to directories
 * are not followed. The first step is empty, and throws if `path` is denied.
 */
export async function* searchTree(
  storage: FileTree,
  { path, words, limit, isPathAllowed }: SearchQuery,
  signal: AbortSignal,
): AsyncGenerator<SearchStep> {
  const openDirectory = (directory: string) => openAuthorizedDirectory(storage, directory, isPathAllowed);
  const startDirectory = await openDirectory(path);
  startDirectory.close();
  yield { entries: [] };

  const recheckEntries = (entries: ListingEntry[]) =>
    isPathAllowed ? filterStillAllowed(storage, startDirectory.path, entries) : entries;
  const matches = createNameMatcher(words);
  const deadline = performance.now() + SEARCH_TIMEOUT_MS;
  const directories = ["."];
  let [remainingNames, remainingResults] = [MAX_SCANNED_NAMES, limit];
  for (const relativePath of directories) {
    const directoryPath =
      relativePath === "." ? startDirectory.path : joinChildPath(startDirectory.path, relativePath);
    const directory = await openDirectory(directoryPath).catch(ignoreLookupError);
    const children = await directory
      ?.listChildren(remainingNames)
      .catch(ignoreLookupError)
      .finally(directory.close);
    for (const batch of splitIntoBatches(children ?? [])) {
      const policy = storage.policy.getSnapshot();
      const entries: ListingEntry[] = [];
      for (const { name, type } of batch) {
        if (type === "folder") directories.push(joinChildPath(relativePath, name));
        const expectedType = type === "folder" ? type : undefined;
        const listingEntry =
          matches(name) &&
          (await findListingEntry(storage, directoryPath, name, policy, isPathAllowed, expectedType));
        if (!listingEntry) continue;
        if (remainingResults-- === 0) return yield { entries: await recheckEntries(entries), end: "limit" };
        entries.push({ ...listingEntry, name: joinChildPath(relativePath, name) });
      }
      const allowed = await recheckEntries(entries);
      if (allowed.length > 0) yield { entries: allowed };
      await setImmediate();
      remainingNames -= batch.length;
      if (remainingNames <= 0 || signal.aborted || performance.now() > deadline)
        return yield { entries: [], end: "effort" };
    }
  }
  yield { entries: [], end: "complete" };
}

/** An empty directory yields one empty batch, so that the limits are also checked after it. */
function* splitIntoBatches(children: DirectoryChild[]): Generator<DirectoryChild[]> {
  do yield children.splice(0, BATCH_SIZE);
  while (children.length > 0);
}
