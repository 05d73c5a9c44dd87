import { posix } from "node:path";
import type { Decoder } from "../../image/decoder.ts";
import type { ColorName } from "../../text/palette.ts";
import { expandTabs, joinLines, type Span, splitLines } from "../../text/span.ts";
import { createCanvasDecoder, type RenderFunction } from "../../typesetting/canvas.ts";
import { renderCode, renderTextLayout, wrapText } from "../../typesetting/lines.ts";
import { createLineContent, parseFullContent, splitTextLines } from "./content.ts";
import { readLines } from "./read.ts";
import { parseAnsiSpans, stripEscapes } from "./terminal.ts";

const TAB_STOP = 8;
/** The number of lines sampled to classify a text as prose. */
const SAMPLE_LINE_COUNT = 200;
/** Columns, box drawing or a timestamp: signs that the text is meant for a monospace font. */
const PREFORMATTED_PATTERN =
  /[^\s.?!:] {2,}\S|\S\t|[\u2500-\u259f]|[|+][-=]{3}|^.{0,16}\d\d:\d\d:\d\d|[{};]$/;
const LOG_NAME = /\.(?:log|out|err)(?:\.[\d-]+)?$/;
const LOG_PARTS: [ColorName, RegExp][] = [
  ["muted", /(?:\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[-+]\d\d:?\d\d)?/],
  ["red", /\b(?:ERROR|FATAL|CRITICAL|FAIL(?:ED)?)\b/],
  ["yellow", /\bWARN(?:ING)?\b/],
  ["green", /\b(?:INFO|OK|PASS(?:ED)?)\b/],
];
const LOG_PART = new RegExp(`(${LOG_PARTS.map(([, pattern]) => pattern.source).join("|")})`);

/** Prose is wrapped in a proportional font; anything else keeps its columns. */
export const renderPlainText: RenderFunction = async (canvas, source) => {
  // Reads twice `canvas.rows`, since lines of prose may be joined.
  const maxLineLength = 4 * canvas.rows * canvas.columns;
  const lines = (await readLines(source, 2 * canvas.rows)).map((line) => line.slice(0, maxLineLength));
  if (lines.length === 0) return;
  const visibleLines = lines.slice(0, canvas.rows);
  if (isLog(source.path) || !isProse(visibleLines))
    return renderCode(canvas, highlightPlainLines(visibleLines, source.path), TAB_STOP);
  const paragraphs = unwrapLines(lines.map(stripEscapes)).map((text) => expandTabs([{ text }], TAB_STOP));
  const layoutInput = wrapText(canvas, canvas.createProseInput(joinLines(paragraphs)), canvas.margin);
  return renderTextLayout(canvas, layoutInput);
};

export const decodeImage = createCanvasDecoder(renderPlainText);

export const readContent: Decoder["readContent"] = (source, context) =>
  parseFullContent(source, context, (text) => {
    const lines = splitTextLines(text);
    const layout = isLog(source.path) || !isProse(lines.slice(0, SAMPLE_LINE_COUNT)) ? "code" : "prose";
    return createLineContent(layout, lines.length > 0 ? highlightPlainLines(lines, source.path) : []);
  });

function isLog(path: string): boolean {
  return LOG_NAME.test(posix.basename(path).toLowerCase());
}

function highlightPlainLines(lines: string[], path: string): Span[][] {
  const spans = parseAnsiSpans(lines.join("\n"));
  return splitLines(isLog(path) ? spans.flatMap(highlightLogSpan) : spans);
}

function isProse(lines: string[]): boolean {
  const text = lines.join("\n").slice(0, 2000);
  const letterCount = text.match(/[\p{L}\p{M}]/gu)?.length ?? 0;
  const digitCount = text.match(/\d/g)?.length ?? 0;
  const symbolCount = text.match(/[=_/\\{}<>|$#@]/g)?.length ?? 0;
  const preformattedLineCount = lines.filter((line) => PREFORMATTED_PATTERN.test(line.trimEnd())).length;
  if (stripEscapes(text) !== text || preformattedLineCount > lines.length / 8) return false;
  return letterCount > digitCount && symbolCount < letterCount / 20;
}

/** Joins hard-wrapped lines, which would otherwise wrap twice. */
function unwrapLines(lines: string[]): string[] {
  const paragraphs: string[] = [];
  for (const [index, line] of lines.entries()) {
    const previousLine = lines[index - 1]?.trimEnd() ?? "";
    const isHardWrapped =
      previousLine.length >= 55 && previousLine.length <= 120 && /[\p{L},]$/u.test(previousLine);
    const isContinuation =
      isHardWrapped && /^\s*[\p{L}"“(]/u.test(line) && (/^\s*\p{Ll}/u.test(line) || line.length >= 55);
    paragraphs.push(isContinuation ? `${paragraphs.pop()?.trimEnd()} ${line.trimStart()}` : line);
  }
  return paragraphs;
}

function highlightLogSpan(span: Span): Span[] {
  if (span.colour) return [span];
  return span.text.split(LOG_PART).map((text, index) => ({
    ...span,
    text,
    colour: index % 2 === 1 ? LOG_PARTS.find(([, pattern]) => pattern.test(text))?.[0] : undefined,
  }));
}
