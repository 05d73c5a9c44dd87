import { type Dirent, existsSync } from "node:fs";
import type { PlainError } from "../../common/errors.ts";
import { toCaseFoldedName } from "../../storage/paths.ts";

/** The derived tree's entry for one name. */
export interface DerivedMatch {
  entry?: Dirent;
  /** Another original whose name is equivalent to this one on the derived file system. */
  caseCollision?: string;
  /**
   * Another original whose name is equivalent on some file systems. Neither has a directory yet, so the collision is
   * unconfirmed.
   */
  possibleCaseCollision?: string;
}

/**
 * Matches the entries of a derived directory with the names in the originals, using the derived file system's name
 * equivalence.
 */
export class EntryMatcher {
  readonly #unmatched: Map<string, Dirent>;
  #foldedIndex?: { listed: Map<string, string>; originals: Map<string, string>; exact: Set<string> };

  constructor(
    private readonly directory: string,
    private readonly entries: Dirent[],
    private readonly originals: string[],
  ) {
    this.#unmatched = new Map(entries.map((entry) => [entry.name, entry]));
  }

  matchName(name: string): DerivedMatch {
    const entry = this.#takeEntry(name);
    if (entry) return { entry };
    const { listed, originals, exact } = this.#getFoldedIndex();
    const equivalentName = listed.get(toCaseFoldedName(name));
    if (equivalentName === undefined) {
      const first = originals.get(toCaseFoldedName(name)) ?? name;
      return first === name ? {} : { possibleCaseCollision: first };
    }
    // If `name` exists but is not listed, the file system treats it as the listed name.
    if (!existsSync(`${this.directory}/${name}`)) return {};
    const alias = exact.has(equivalentName) ? undefined : this.#takeEntry(equivalentName);
    return alias ? { entry: alias } : { caseCollision: equivalentName };
  }

  listUnmatched(): Iterable<Dirent> {
    return this.#unmatched.values();
  }

  hasEquivalentOriginal(name: string): boolean {
    return this.#getFoldedIndex().originals.has(toCaseFoldedName(name));
  }

  #takeEntry(name: string): Dirent | undefined {
    const entry = this.#unmatched.get(name);
    this.#unmatched.delete(name);
    return entry;
  }

  #getFoldedIndex() {
    const indexByFoldedName = (names: string[]) =>
      new Map(names.toReversed().map((name) => [toCaseFoldedName(name), name]));
    this.#foldedIndex ??= {
      listed: indexByFoldedName(this.entries.map(({ name }) => name)),
      originals: indexByFoldedName(this.originals),
      exact: new Set(this.originals),
    };
    return this.#foldedIndex;
  }
}

export function createCaseCollisionError(name: string, collidingName: string): PlainError {
  const message = `The derived directory's file system cannot distinguish "${name}" from "${collidingName}". Rename one of them.`;
  return { code: "refused", message };
}
