/** Letters that Unicode normalization does not decompose, and their common transliterations. */
const TRANSLITERATIONS: Record<string, string> = {
  ß: "ss",
  æ: "ae",
  ð: "d",
  ø: "o",
  þ: "th",
  đ: "d",
  ħ: "h",
  ı: "i",
  ł: "l",
  œ: "oe",
  ς: "σ",
};

/** Returns a predicate for names that contain every word of `query`, in any position and order. */
export function createNameMatcher(query: string): (name: string) => boolean {
  const words = normalizeForSearch(query).split(/\s+/).filter(Boolean);
  return (name) => {
    const normalizedName = normalizeForSearch(name);
    return words.every((word) => normalizedName.includes(word));
  };
}

/** Removes differences of case, accents and Unicode normal form. */
export function normalizeForSearch(text: string): string {
  return text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f]/g, "")
    .replace(/[^ -~]/g, (letter) => TRANSLITERATIONS[letter] ?? letter);
}
