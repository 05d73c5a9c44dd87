import type { Source } from "../../common/source.ts";
import { KiB } from "../../common/units.ts";
import { decodeText } from "../../parsers/decode-text.ts";
import { MAX_TEXT_READ_BYTES } from "../is-text.ts";

/**
 * Parses a growing prefix of the file until it yields more than `count` items, since the last may be truncated. The
 * result therefore does not depend on how many bytes a character takes.
 */
export async function readItems<Item>(
  source: Source,
  count: number,
  parse: (text: string) => Item[],
): Promise<Item[]> {
  for (let length = 4 * KiB; ; length *= 4) {
    const items = parse(await readText(source, length));
    if (items.length > count || length >= Math.min(source.size, MAX_TEXT_READ_BYTES))
      return items.slice(0, count);
  }
}

/** Returns up to `count` lines, starting at the first that is not blank. */
export async function readLines(source: Source, count: number): Promise<string[]> {
  return readItems(source, count, (text) => {
    const start = text.search(/\S/);
    if (start < 0) return [];
    const body = text.slice(text.lastIndexOf("\n", start) + 1);
    return body.trimEnd().split("\n", count + 1);
  });
}

/** Returns the first `length` bytes as text, with LF line endings and in Unicode NFC. */
export async function readText(source: Source, length: number): Promise<string> {
  const text = decodeText(await source.read(0, length));
  return text.replace(/\r\r?\n|\r/g, "\n").normalize();
}
