import type { HLJSApi } from "highlight.js";
import { importPackage } from "../../engines/npm-package.ts";
import type { Decoder } from "../../image/decoder.ts";
import { joinSpanText, type Span, splitLines, type TextStyle } from "../../text/span.ts";
import { createCanvasDecoder } from "../../typesetting/canvas.ts";
import { renderCode } from "../../typesetting/lines.ts";
import {
  createLineContent,
  FULL_CONTENT_LIMITS,
  MAX_HIGHLIGHTED_CHARACTERS,
  type ParseLimits,
  parseFullContent,
  splitTextLines,
} from "./content.ts";
import { detectLanguage } from "./languages.ts";
import { readLines } from "./read.ts";
import { stripEscapes } from "./terminal.ts";

const scopes: [TextStyle, string][] = [
  [{ colour: "red" }, "keyword deletion doctag template-tag"],
  [{ colour: "green" }, "string regexp addition"],
  [
    { colour: "blue" },
    "attr attribute property name selector-tag selector-attr variable template-variable link",
  ],
  [{ colour: "yellow" }, "number literal symbol bullet"],
  [{ colour: "purple" }, "title section selector-id selector-class selector-pseudo"],
  [{ colour: "cyan" }, "built_in type meta"],
  [{ colour: "muted" }, "comment quote"],
  [{ colour: "ink" }, "subst"],
];
const styleByScope = new Map(
  scopes.flatMap(([style, names]) => names.split(" ").map((name) => [name, style])),
);
const entities: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', "#x27": "'" };
const decodeEntities = (html: string) => html.replace(/&(#?\w+);/g, (_, name) => entities[name] ?? "");

/** Grammars take quadratic time on some input. Minified code is truncated to this, which still fills a preview. */
const MAX_CHARACTER_COUNT = 6000;
const MAX_LINE_LENGTH = 400;

export const decodeImage = createCanvasDecoder(async (canvas, source) => {
  const lines = await readLines(source, canvas.rows);
  if (lines[0])
    await renderCode(canvas, await highlightLines(lines, detectLanguage(source.path, lines[0]), canvas));
});

export const readContent: NonNullable<Decoder["readContent"]> = (source, context) =>
  parseFullContent(source, context, async (text) => {
    const lines = splitTextLines(text);
    const language = detectLanguage(source.path, lines[0] ?? "");
    return createLineContent("code", await highlightLines(lines, language, FULL_CONTENT_LIMITS));
  });

/** Returns `lines` with syntax highlighting. Loads only the grammar of `language`. */
export async function highlightLines(
  lines: string[],
  language: string | undefined,
  limits: ParseLimits,
): Promise<Span[][]> {
  if (!limits.isFullContent) return highlightTruncated(lines, language);
  let remainingCharacters = MAX_HIGHLIGHTED_CHARACTERS;
  const end = lines.findIndex(({ length }) => {
    remainingCharacters -= Math.min(length, MAX_LINE_LENGTH);
    return remainingCharacters < 0;
  });
  const plainLines = lines.map(stripEscapes);
  const highlighted = await highlightTruncated(end < 0 ? plainLines : plainLines.slice(0, end), language);
  return plainLines.map((line, index) => {
    const start = highlighted[index] ?? [];
    const remainder = line.slice(joinSpanText(start).length);
    return remainder ? [...start, { text: remainder }] : start;
  });
}

/** Highlights `lines` after truncating long ones. */
async function highlightTruncated(lines: string[], language: string | undefined): Promise<Span[][]> {
  const maxLineLength = Math.max(MAX_LINE_LENGTH, MAX_CHARACTER_COUNT / lines.length);
  const plainLines = lines.map((line) => stripEscapes(line.slice(0, maxLineLength)));
  if (!language) return plainLines.map((text) => [{ text }]);
  const hljs = await loadHighlighter(language);
  // A truncated line may end inside a string, which must not affect the highlighting of later lines.
  const runs: string[][] = [[]];
  for (const [index, line] of plainLines.entries()) {
    runs.at(-1)?.push(line);
    if ((lines[index] as string).length > maxLineLength && index < lines.length - 1) runs.push([]);
  }
  const htmlRuns = runs.map((run) => hljs.highlight(run.join("\n"), { language }).value);
  return htmlRuns.flatMap((html) => splitLines(parseHighlightedHtml(html)));
}

async function loadHighlighter(language: string): Promise<HLJSApi> {
  const { default: hljs } = await importPackage("highlight.js", import("highlight.js/lib/core"));
  if (!hljs.listLanguages().includes(language)) {
    const grammar = await importPackage("highlight.js", import(`highlight.js/lib/languages/${language}`));
    hljs.registerLanguage(language, grammar.default);
  }
  return hljs;
}

function parseHighlightedHtml(html: string): Span[] {
  const spans: Span[] = [];
  const styleStack: TextStyle[] = [];
  for (const [fragment, scope] of html.matchAll(/<span class="(?:hljs-)?([\w-]*)[^>]*>|<\/span>|[^<]+/g)) {
    if (scope !== undefined) styleStack.push(styleByScope.get(scope) ?? styleStack.at(-1) ?? {});
    else if (fragment === "</span>") styleStack.pop();
    else spans.push({ ...styleStack.at(-1), text: decodeEntities(fragment) });
  }
  return spans;
}
