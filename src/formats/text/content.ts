// Limits for reading a text file's full content, as opposed to only what a thumbnail shows.

import type { Source } from "../../common/source.ts";
import { formatBytes, KiB, MiB } from "../../common/units.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import type { Content, ContentBlock } from "../../text/content.ts";
import { joinSpanText, type Span } from "../../text/span.ts";
import { readText } from "./read.ts";

/** How much output a parser must produce. A canvas satisfies this interface. */
export interface ParseLimits {
  readonly rows: number;
  readonly columns: number;
  /** If true, nothing may be omitted, not even the end of a long line. */
  readonly isFullContent?: boolean;
}

export const MAX_LINE_COUNT = 50_000;
/** One row past the limit indicates truncation. */
export const FULL_CONTENT_LIMITS = { rows: MAX_LINE_COUNT + 1, columns: 100, isFullContent: true };
/** Highlighting costs time in the grammar and the browser, so only this many characters are highlighted. */
export const MAX_HIGHLIGHTED_CHARACTERS = 256 * KiB;
const MAX_CONTENT_BYTES = 2 * MiB;
/** Tokens and spans are objects, and the densest text has one for each byte. */
const MEMORY_PER_BYTE = 96;

/** Parses a file's text, up to `maxBytes` of it. */
export async function parseFullContent(
  source: Source,
  context: DecodeContext,
  parse: (text: string) => Content | Promise<Content>,
  maxBytes = MAX_CONTENT_BYTES,
): Promise<Content> {
  await context.reserveMemory(32 * MiB + MEMORY_PER_BYTE * Math.min(source.size, MAX_CONTENT_BYTES));
  const text = await readText(source, maxBytes);
  if (source.size <= maxBytes) return parse(text);
  // Drop the line that the limit truncated, unless it is more than half of the text.
  const end = text.lastIndexOf("\n");
  const content = await parse(end > text.length / 2 ? text.slice(0, end) : text);
  return { ...content, cutAt: content.cutAt ?? formatBytes(maxBytes) };
}

export function splitTextLines(text: string): string[] {
  return text === "" ? [] : text.replace(/\n$/, "").split("\n", FULL_CONTENT_LIMITS.rows);
}

export function createLineContent(layout: "code" | "prose", allLines: Span[][]): Content {
  let remainingCharacters = MAX_HIGHLIGHTED_CHARACTERS;
  const lines = allLines.slice(0, MAX_LINE_COUNT).map((line) => {
    const text = joinSpanText(line);
    remainingCharacters -= text.length;
    return remainingCharacters < 0 ? [{ text }] : line;
  });
  const cutAt = allLines.length > MAX_LINE_COUNT ? formatLimit(MAX_LINE_COUNT, "lines") : undefined;
  return { layout, blocks: [{ kind: "code", lines, nesting: [] }], cutAt };
}

export async function createBlockContent(allBlocks: AsyncIterable<ContentBlock>): Promise<Content> {
  const blocks: ContentBlock[] = [];
  let lineCount = 0;
  for await (const block of allBlocks) {
    blocks.push(block);
    lineCount +=
      block.kind === "code" ? block.lines.length : block.kind === "table" ? block.table.rows.length : 1;
    if (lineCount > MAX_LINE_COUNT)
      return { layout: "document", blocks, cutAt: formatLimit(MAX_LINE_COUNT, "lines") };
  }
  return { layout: "document", blocks };
}

export function formatLimit(count: number, unit: string): string {
  return `${count.toLocaleString("en")} ${unit}`;
}
