import { eastAsianWidth } from "get-east-asian-width";
import type { ColorName } from "./palette.ts";

export interface TextStyle {
  colour?: ColorName;
  bold?: boolean;
  italic?: boolean;
  /** Strikethrough. */
  struck?: boolean;
  /** Inline code. */
  code?: boolean;
  /** The link's http, https or mailto URL. */
  link?: string;
  /** Not painted, but takes up space and counts toward the rendered bounds. */
  invisible?: boolean;
}

/** A run of the user's text, unescaped, in one style. */
export interface Span extends TextStyle {
  text: string;
}

const ZERO_WIDTH_CHARACTER = /[\p{M}\p{Cf}]/u;

/** Returns the approximate width of `text` in terminal columns. */
export function countColumns(text: string): number {
  let columns = 0;
  for (const character of text) columns += countCharacterColumns(character);
  return columns;
}

/** Returns the prefix of `text` that fits in `columns`. */
export function truncateText(text: string, columns: number): string {
  let remainingColumns = columns;
  let end = 0;
  for (const character of text) {
    remainingColumns -= countCharacterColumns(character);
    // The second condition bounds a run of zero-width characters.
    if (remainingColumns < 0 || end > 8 * columns) break;
    end += character.length;
  }
  return text.slice(0, end);
}

export function truncateSpans(spans: Span[], columns: number): Span[] {
  const clippedSpans: Span[] = [];
  let remainingColumns = columns;
  for (const span of spans) {
    const text = truncateText(span.text, remainingColumns);
    clippedSpans.push({ ...span, text });
    remainingColumns -= countColumns(text);
    if (text.length < span.text.length) break;
  }
  return clippedSpans;
}

export function joinSpanText(spans: Span[]): string {
  return spans.map((span) => span.text).join("");
}

export function splitLines(spans: Span[]): Span[][] {
  const lines: Span[][] = [[]];
  for (const span of spans) {
    for (const [index, text] of span.text.split("\n").entries()) {
      if (index > 0) lines.push([]);
      if (text) lines.at(-1)?.push({ ...span, text });
    }
  }
  return lines;
}

export function joinLines(lines: Span[][]): Span[] {
  return lines.flatMap((line, index) => (index > 0 ? [{ text: "\n" }, ...line] : line));
}

/** Replaces each tab in `line` with spaces up to the next multiple of `tabWidth`. */
export function expandTabs(line: Span[], tabWidth: number): Span[] {
  if (!line.some((span) => span.text.includes("\t"))) return line;
  let column = 0;
  const expandToken = (token: string) => {
    const text = token === "\t" ? " ".repeat(tabWidth - (column % tabWidth)) : token;
    column += countColumns(text);
    return text;
  };
  return line.map((span) => ({ ...span, text: span.text.replace(/\t|[^\t]+/g, expandToken) }));
}

function countCharacterColumns(character: string): number {
  if (character < "\u0300") return 1;
  if (ZERO_WIDTH_CHARACTER.test(character)) return 0;
  return eastAsianWidth(character.codePointAt(0) as number);
}
