import { setImmediate } from "node:timers/promises";
import { createParameterError } from "../common/parameter-error.ts";
import type { Entry } from "../common/source.ts";
import { withSlashes } from "../platform/path-names.ts";
import { isEntryAllowed, openAuthorizedDirectory, type PathAuthorizer } from "./access.ts";
import { computeShortHash } from "./change-token.ts";
import { type FileTree, ignoreLookupError } from "./file-tree.ts";
import { joinChildPath } from "./paths.ts";
import { hasKeyExtension } from "./policy/credentials.ts";
import type { PolicySnapshot } from "./policy/policy.ts";
import { SortedDirectoryCache } from "./sorted-directories.ts";

export interface ListingEntry extends Pick<Entry, "type" | "size" | "mtimeMs"> {
  name: string;
  /** Changes when the entry does. It differs by user where the thumbnail can. */
  version: string;
}

export interface Listing {
  path: string;
  name: string;
  entries: ListingEntry[];
  /** The cursor of the next page. */
  next: string | null;
}

/** Yield to the event loop after this many entries. */
const CHECK_BATCH_SIZE = 50;

/** Lists a directory in pages: directories first, in natural order. Only a page's own entries are checked. */
export class DirectoryLister {
  readonly #sortedDirectories: SortedDirectoryCache;

  constructor(private readonly storage: FileTree) {
    this.#sortedDirectories = new SortedDirectoryCache(storage);
  }

  /** `cursor` encodes the last name returned, so a change between two pages neither repeats nor skips other entries. */
  async getPage(
    path: string,
    cursor: string | undefined,
    limit: number,
    isPathAllowed?: PathAuthorizer,
  ): Promise<Listing> {
    const directory = await openAuthorizedDirectory(this.storage, path, isPathAllowed);
    directory.close();
    const cursorName = cursor ? parseCursor(cursor) : undefined;
    // A stale listing of a remote directory would cost a request for each of its names.
    const isLaterPage = cursorName !== undefined && !this.storage.isRemote;
    const names = await this.#sortedDirectories.getSortedNames(directory, { isLaterPage });
    // The policy is read after the names, so that a deny added during that wait takes effect.
    const policy = this.storage.policy.getSnapshot();
    const start = cursorName ? names.findIndexAfter(cursorName) : 0;
    const entries: ListingEntry[] = [];
    let position = start;
    let lastName = "";
    // The cursor encodes the last returned entry, since any other could be a denied name.
    while (position < names.length && entries.length < limit) {
      const length = Math.min(CHECK_BATCH_SIZE, limit - entries.length, names.length - position);
      const batch = Array.from({ length }, (_, index) => names.getName(position + index));
      if (position > start) await setImmediate();
      position += length;
      const batchEntries = await Promise.all(
        batch.map((name) => {
          const type = name[0] === "0" ? "folder" : "file";
          return findListingEntry(this.storage, directory.path, name.slice(1), policy, isPathAllowed, type);
        }),
      );
      for (const [index, listingEntry] of batchEntries.entries()) {
        if (listingEntry && entries.push(listingEntry)) lastName = batch[index] as string;
      }
    }
    const name =
      (directory.path === "." ? withSlashes(this.storage.root) : directory.path).split("/").at(-1) || "/";
    const next = position < names.length ? Buffer.from(lastName).toString("base64url") : null;
    return {
      path: directory.path,
      name,
      entries: isPathAllowed ? await filterStillAllowed(this.storage, directory.path, entries) : entries,
      next,
    };
  }
}

/**
 * Rechecks `entries` against the current policy: `authorize` may be slow, and a deny added during that wait must take
 * effect.
 */
export async function filterStillAllowed(
  storage: FileTree,
  directory: string,
  entries: ListingEntry[],
): Promise<ListingEntry[]> {
  const policy = storage.policy.getSnapshot();
  const allowedEntries: ListingEntry[] = [];
  for (const entry of entries) {
    if (await storage.find(joinChildPath(directory, entry.name), policy, entry.type))
      allowedEntries.push(entry);
  }
  return allowedEntries;
}

/** Yields every allowed entry under `path`, recursively. Links to directories are not followed. */
export async function* walkTree(storage: FileTree, path = "."): AsyncGenerator<Entry> {
  const directory = await storage.openDirectory(path).catch(ignoreLookupError);
  if (!directory) return;
  const children = await directory.listChildren().catch(ignoreLookupError).finally(directory.close);
  const policy = storage.policy.getSnapshot();
  for (const child of children ?? []) {
    const type = child.type === "folder" ? "folder" : undefined;
    const entry = await storage.find(joinChildPath(path, child.name), policy, type);
    if (!entry) continue;
    if (child.type === "folder") yield* walkTree(storage, entry.path);
    // A directory comes after its children, whose thumbnails form its collage.
    yield entry;
  }
}

/** Returns the listing entry for `name`, or `undefined` if it is missing or denied to this user. */
export async function findListingEntry(
  storage: FileTree,
  directory: string,
  name: string,
  policy: PolicySnapshot,
  isPathAllowed?: PathAuthorizer,
  expectedType?: Entry["type"],
): Promise<ListingEntry | undefined> {
  const entry = await storage.find(joinChildPath(directory, name), policy, expectedType);
  if (!entry || (isPathAllowed && !(await isEntryAllowed(entry, isPathAllowed)))) return undefined;
  if (entry.type === "file" && hasKeyExtension(entry.realPath)) {
    const source = await storage
      .openFile(entry.path, policy)
      .catch((error) => (error.code === "archived" ? undefined : ignoreLookupError(error)));
    if (!source) return undefined;
    source.close();
  }
  const { type, size, mtimeMs, changeToken } = entry;
  const version = computeShortHash(changeToken + (isPathAllowed?.getVersionSalt?.(entry) ?? ""));
  return { name, type, size: type === "file" ? size : 0, mtimeMs, version };
}

function parseCursor(cursor: string): string {
  const prefixedName = Buffer.from(cursor, "base64url").toString();
  if (!/^[01]./s.test(prefixedName))
    throw createParameterError("cursor", 'the "next" value of a listing', cursor);
  return prefixedName;
}
