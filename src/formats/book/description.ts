import { decodeHTML } from "entities/decode";
import { KiB } from "../../common/units.ts";

/** Converts a book's description to plain text. Online bookstores write it as HTML. */
export function toPlainDescription(html = ""): string {
  return decodeHTML(html.slice(0, 8 * KiB).replace(/\s*(<[^<>]*>\s*)+/g, " "));
}
