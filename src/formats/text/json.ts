import { createScanner } from "jsonc-parser";
import type { Decoder } from "../../image/decoder.ts";
import type { ColorName } from "../../text/palette.ts";
import { joinSpanText, type Span } from "../../text/span.ts";
import { createCanvasDecoder, type RenderFunction } from "../../typesetting/canvas.ts";
import { renderCode } from "../../typesetting/lines.ts";
import {
  createLineContent,
  FULL_CONTENT_LIMITS,
  type ParseLimits,
  parseFullContent,
  splitTextLines,
} from "./content.ts";
import { renderPlainText } from "./plain.ts";
import { readItems } from "./read.ts";

const INDENT = "  ";
/** Deeper levels are not indented further, or a file of brackets would expand to gigabytes. */
const MAX_INDENT_DEPTH = 64;
const PUNCTUATION = /^[{}[\],:]$/;
const COMMENT = /^\/[/*]/;
const LITERAL = /^(?:true|false|null|NaN|-?Infinity)$/;

/** Always reformats, so that minified and indented files with the same content look the same. */
export const renderJson: RenderFunction = async (canvas, source, context) => {
  const limits = { rows: canvas.rows + 1, columns: canvas.columns };
  const lines = await readItems(source, canvas.rows, (text) => formatJsonLines(text, limits));
  return lines.length > 0 ? renderCode(canvas, lines) : renderPlainText(canvas, source, context);
};

export const decodeImage = createCanvasDecoder(renderJson);

export const readContent: NonNullable<Decoder["readContent"]> = (source, context) =>
  parseFullContent(source, context, (text) => {
    const lines = formatJsonLines(text, FULL_CONTENT_LIMITS);
    if (lines.length > 0) return createLineContent("code", lines);
    const plainLines = splitTextLines(text).map((line) => [{ text: line }]);
    return createLineContent("code", plainLines);
  });

/**
 * Returns the first lines of JSON, JSON Lines or JSON with comments, indented. It works token by token, so `text` may
 * be truncated anywhere. Returns no lines if `text` is not JSON.
 */
function formatJsonLines(text: string, { rows, columns, isFullContent }: ParseLimits): Span[][] {
  const tokens = tokenizeJson(text, rows * columns, isFullContent);
  const lines: Span[][] = [];
  let depth = 0;
  let line: Span[] | undefined;
  let width = 0;
  const appendSpans = (...spans: Span[]) => {
    line ??= [{ text: INDENT.repeat(Math.min(depth, MAX_INDENT_DEPTH)) }];
    if (line !== lines.at(-1)) {
      lines.push(line);
      width = joinSpanText(line).length;
    }
    line.push(...spans);
    width += joinSpanText(spans).length;
  };

  for (let index = 0; index < tokens.length && lines.length <= rows; index++) {
    const token = tokens[index] as Span;
    const usedColumns = line ? width : depth * INDENT.length;
    const isOpening = /^[{[]$/.test(token.text);
    const inlineSpans = isOpening && formatInline(tokens, index, columns - usedColumns);
    if (inlineSpans) {
      appendSpans(...inlineSpans);
      index += inlineSpans.length - 1;
    } else if (isOpening) {
      appendSpans(token);
      depth++;
      line = undefined;
    } else if (/^[}\]]$/.test(token.text)) {
      depth = Math.max(0, depth - 1);
      line = undefined;
      appendSpans(token);
    } else if (token.text === ",") {
      appendSpans(token);
      // Numbers in a long array share lines.
      const [previousToken, nextToken] = [tokens[index - 1], tokens[index + 1]];
      const isNumberRun = previousToken?.colour === "yellow" && nextToken?.colour === "yellow";
      if (isNumberRun && usedColumns + nextToken.text.length + 3 <= columns) appendSpans({ text: " " });
      else line = undefined;
    } else if (COMMENT.test(token.text)) {
      for (const part of token.text.split("\n", rows)) {
        appendSpans({ ...token, text: `${line ? " " : ""}${part.trim()}` });
        line = undefined;
      }
    } else appendSpans(token.text === ":" ? { ...token, text: ": " } : token);
    if (depth === 0 && !/^[,:]$/.test(tokens[index + 1]?.text ?? "") && token.text !== ":") line = undefined;
  }
  return lines.slice(0, rows);
}

/** Returns an empty object, or an array without objects, as one line if it fits in `columns`. */
function formatInline(tokens: Span[], first: number, columns: number): Span[] | undefined {
  if (/^[}\]]$/.test(tokens[first + 1]?.text ?? "")) return tokens.slice(first, first + 2);
  const spans: Span[] = [];
  let depth = 0;
  let remainingColumns = columns;
  for (let index = first; index < tokens.length; index++) {
    const token = tokens[index] as Span;
    const text = token.text === "," ? ", " : token.text;
    remainingColumns -= text.length;
    if (remainingColumns < 1 || text === "{" || COMMENT.test(text)) return undefined;
    spans.push({ ...token, text });
    if (text === "[") depth++;
    if (text === "]" && --depth === 0) return spans;
  }
  return undefined;
}

/** Returns enough tokens to fill a canvas of `maxCharacters`. */
function tokenizeJson(text: string, maxCharacters: number, isFullContent = false): Span[] {
  const scanner = createScanner(text);
  const tokens: Span[] = [];
  while (tokens.length < maxCharacters && scanner.getPosition() < text.length) {
    scanner.scan();
    const raw = text.slice(scanner.getTokenOffset(), scanner.getPosition()).trim();
    if (raw === "") continue;
    const color = getTokenColor(raw);
    // A thumbnail can use the tokens before a syntax error, but the full content cannot.
    if (color === "red" && scanner.getPosition() < text.length)
      return tokens.length > 64 && !isFullContent ? tokens : [];
    const key = tokens.at(-1);
    if (raw === ":" && key) key.colour = "blue";
    // Unicode escapes are displayed as characters.
    const displayText =
      color === "green" ? JSON.stringify(scanner.getTokenValue().slice(0, maxCharacters).normalize()) : raw;
    tokens.push({ text: displayText, colour: color });
  }
  return tokens;
}

function getTokenColor(raw: string): ColorName {
  if (raw.startsWith('"')) return "green";
  if (PUNCTUATION.test(raw) || COMMENT.test(raw)) return "muted";
  if (LITERAL.test(raw)) return "purple";
  return /^-?\d/.test(raw) ? "yellow" : "red";
}
