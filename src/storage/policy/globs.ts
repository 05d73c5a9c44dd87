// Globs may come from an untrusted directory. Glob libraries compile them to regular expressions, which can backtrack
// for hours on a few stars. This matcher takes O(glob length × name length).
import { createRequire } from "node:module";
import { LRUCache } from "lru-cache";

const WILDCARD = Symbol("*");
const MAX_GLOBS = 2000;
const MAX_TOTAL_CHARACTERS = 65_536;
const MAX_CACHED_RESULTS = 2000;

type Pattern<T> = (typeof WILDCARD | ((item: T) => boolean))[];

/**
 * Returns a predicate that matches relative paths against `*`, `**`, `?`, `[a-z]` and `{a,b}`, ignoring case and
 * Unicode form. As in .gitignore, a glob without a slash matches a name at any depth.
 */
export function createGlobMatcher(globs: string[]): (path: string) => boolean {
  if (globs.length === 0) return () => false;
  const { expand }: typeof import("brace-expansion") = createRequire(import.meta.url)("brace-expansion");
  const variants = new Set<string>();
  for (const glob of globs.map(normalizeText)) {
    // "Photos [raw]" is meant literally, though a glob would parse its brackets as a character class.
    for (const expansion of [glob, ...expand(glob, { max: MAX_GLOBS + 1 })])
      variants.add(expansion).add(expansion.replaceAll("[", "\\["));
    if (variants.size > MAX_GLOBS || [...variants].join("").length > MAX_TOTAL_CHARACTERS)
      throw new Error(
        `more than ${MAX_GLOBS} globs, or more than ${MAX_TOTAL_CHARACTERS} characters in total`,
      );
  }
  const patterns = [...variants].map(compilePathPattern);
  const resultCache = new LRUCache<string, boolean>({
    // With `max`, the cache would preallocate all its entries.
    maxSize: MAX_CACHED_RESULTS,
    sizeCalculation: () => 1,
    memoMethod(path) {
      const names = normalizeText(path)
        .split("/")
        .map((name) => [...name]);
      return patterns.some((pattern) => matchesPattern(pattern, names));
    },
  });
  return (path) => resultCache.memo(path);
}

function normalizeText(text: string): string {
  return text.normalize().toLowerCase();
}

function compilePathPattern(glob: string): Pattern<string[]> {
  const names = glob.split("/").filter((name) => name !== "" && name !== ".");
  const isAnchored = /\/[^/]/.test(glob);
  return (isAnchored ? names : ["**", ...names]).map((name) => {
    if (name === "**") return WILDCARD;
    const pattern = compileNamePattern(name);
    return (characters) => matchesPattern(pattern, characters);
  });
}

function compileNamePattern(name: string): Pattern<string> {
  return (name.match(/\\.|\[[^\]]+\]|./gsu) ?? []).map((token) => {
    if (token === "*") return WILDCARD;
    if (token === "?") return () => true;
    if (/^\[.+\]$/s.test(token)) return compileCharacterClass(token.slice(1, -1));
    const literal = token.replace(/^\\(?=.)/s, "");
    return (character) => character === literal;
  });
}

function compileCharacterClass(list: string): (character: string) => boolean {
  const isNegated = /^[!^]./s.test(list);
  const ranges = [...list.slice(isNegated ? 1 : 0).matchAll(/(.)(?:-(.))?/gsu)];
  return (character) =>
    isNegated !== ranges.some(([, low = "", high = low]) => low <= character && character <= high);
}

/** After a mismatch, only the latest wildcard is extended, since extending an earlier one cannot help. */
function matchesPattern<T>(pattern: Pattern<T>, items: T[]): boolean {
  let [patternIndex, itemIndex, backtrackPatternIndex, backtrackItemIndex] = [0, 0, -1, 0];
  while (itemIndex < items.length) {
    const test = pattern[patternIndex];
    if (test === WILDCARD) [backtrackPatternIndex, backtrackItemIndex] = [++patternIndex, itemIndex];
    else if (test?.(items[itemIndex] as T)) [patternIndex, itemIndex] = [patternIndex + 1, itemIndex + 1];
    else if (backtrackPatternIndex >= 0)
      [patternIndex, itemIndex] = [backtrackPatternIndex, ++backtrackItemIndex];
    else return false;
  }
  return pattern.slice(patternIndex).every((test) => test === WILDCARD);
}
