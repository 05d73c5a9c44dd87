import { hash } from "node:crypto";
import { toCaseFoldedName } from "../../storage/paths.ts";

/** At 4 bytes each, a slug and its suffix fit in a 255-byte file name. */
const MAX_CODE_POINTS = 56;
const HASH_LENGTH = 8;

/**
 * Maps each album path to a unique URL segment, which keeps the letters and digits of every script.
 * A slug that is empty or shared gets a hash of its path, unless it equals that path.
 */
export function createSlugs(paths: string[]): Map<string, string> {
  const counts = new Map<string, number>();
  for (const key of paths.map(slugify).map(toCaseFoldedName)) counts.set(key, (counts.get(key) ?? 0) + 1);
  return new Map(
    paths.map((path) => {
      const slug = slugify(path);
      const isUnique =
        slug !== "" && (counts.get(toCaseFoldedName(slug)) === 1 || path === toCaseFoldedName(slug));
      // `slugify` never returns two hyphens in a row, so a suffixed slug cannot equal a plain one.
      return [path, isUnique ? slug : `${slug || "album"}--${hash("sha1", path).slice(0, HASH_LENGTH)}`];
    }),
  );
}

function slugify(path: string): string {
  const normalizedPath = path.normalize("NFKC").toLowerCase();
  const words = normalizedPath.match(/[\p{L}\p{N}][\p{L}\p{N}\p{M}]*/gu) ?? [];
  return [...words.join("-")].slice(0, MAX_CODE_POINTS).join("").replace(/-$/, "");
}
