// The file systems of Windows and macOS, FAT and network shares open a file under aliases: "NOTES.BAK", "notes.bak." or
// "NOTES~1.BAK". Linux then reports the alias as the fd's path, so only the directory listing has the real name.

import { lstat, readdir, stat } from "node:fs/promises";
import { LRUCache } from "lru-cache";
import { getChangeToken } from "../../change-token.ts";
import { toCaseFoldedName } from "../../paths.ts";

/**
 * Matches a trailing dot or space, a short name, a stream, a Windows separator, or a character that file systems
 * ignore.
 */
const ALIAS_PATTERN = /[. ]$|^ |~\d|[:\\\p{Cf}]/u;
const MAX_CACHED_NAMES = 500_000;

/** Resolves the paths under one root to their on-disk names. */
export class CanonicalNameResolver {
  /** Keyed by device and directory. Entries expire, in case a rename invalidated the probe. */
  readonly #ignoresCase = new LRUCache<string, boolean>({
    maxSize: 10_000,
    sizeCalculation: () => 1,
    ttl: 60_000,
  });
  /** Keyed by directory and change token. Concurrent callers share one read. */
  readonly #listings = new LRUCache<string, Set<string>, string>({
    maxSize: MAX_CACHED_NAMES,
    sizeCalculation: (names) => Math.min(MAX_CACHED_NAMES, names.size + 10),
    ignoreFetchAbort: true,
    fetchMethod: async (_key, _stale, { context: directory }) => new Set(await readdir(directory)),
  });

  constructor(private readonly root: string) {}

  /** Whether `path` on `device` is known to be canonical without disk access, as nearly all are. */
  isKnownCanonical(path: string, device: number): boolean {
    let directory = this.root;
    for (const name of path === "." ? [] : path.split("/")) {
      if (ALIAS_PATTERN.test(name)) return false;
      if (swapCase(name) !== name && this.#ignoresCase.get(`${device}${directory}`) !== false) return false;
      directory += `/${name}`;
    }
    return true;
  }

  /**
   * Returns `path` with the names that its directories list, or `undefined` if no listed name matches, as for a short
   * name.
   */
  async resolveCanonicalPath(path: string, device: number): Promise<string | undefined> {
    const names: string[] = [];
    for (const name of path === "." ? [] : path.split("/")) {
      const directory = [this.root, ...names].join("/");
      const mayBeAlias = ALIAS_PATTERN.test(name) || (await this.#isCaseInsensitive(directory, name, device));
      const listedName = mayBeAlias ? await this.#findListedName(directory, name) : name;
      if (listedName === undefined) return undefined;
      names.push(listedName);
    }
    return names.join("/") || ".";
  }

  async #isCaseInsensitive(directory: string, name: string, device: number): Promise<boolean> {
    const swappedName = swapCase(name);
    if (swappedName === name) return false;
    const cached = this.#ignoresCase.get(`${device}${directory}`);
    if (cached !== undefined) return cached;
    const isInsensitive = await lstat(`${directory}/${swappedName}`).then(Boolean, () => false);
    // Throws if `name` has been removed meanwhile, since the probe is then inconclusive.
    await lstat(`${directory}/${name}`);
    if (/[a-z]/i.test(name)) this.#ignoresCase.set(`${device}${directory}`, isInsensitive);
    return isInsensitive;
  }

  async #findListedName(directory: string, name: string): Promise<string | undefined> {
    const key = `${directory}\0${getChangeToken(await stat(directory))}`;
    if ((await this.#listings.forceFetch(key, { context: directory })).has(name)) return name;
    // On these file systems, a directory's mtime is too coarse to reflect every new name.
    const names = await this.#listings.forceFetch(key, { context: directory, forceRefresh: true });
    const folded = toCaseFoldedName(name);
    return names.has(name) ? name : [...names].find((listedName) => toCaseFoldedName(listedName) === folded);
  }
}

/** Swaps the case of one letter, ASCII if possible: every case-insensitive file system folds those. */
function swapCase(name: string): string {
  const swapLetter = (letter: string) =>
    letter === letter.toLowerCase() ? letter.toUpperCase() : letter.toLowerCase();
  return name.replace(/[a-z]/i.test(name) ? /[a-z]/i : /\p{Changes_When_Casemapped}/u, swapLetter);
}
