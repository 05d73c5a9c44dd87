import type { MarkedToken, Token, Tokens } from "marked";
import { runParser } from "../../common/decode-errors.ts";
import { importPackage } from "../../engines/npm-package.ts";
import type { Decoder } from "../../image/decoder.ts";
import type { Nesting, TextBlock } from "../../text/content.ts";
import { joinSpanText } from "../../text/span.ts";
import { renderBlocks } from "../../typesetting/blocks.ts";
import { createCanvasDecoder } from "../../typesetting/canvas.ts";
import { highlightLines } from "./code.ts";
import { createBlockContent, FULL_CONTENT_LIMITS, type ParseLimits, parseFullContent } from "./content.ts";
import { findLanguageByName } from "./languages.ts";
import { parseHtmlParagraphs, parseInlineSpans } from "./markdown-inline.ts";
import { renderPlainText } from "./plain.ts";
import { readLines } from "./read.ts";
import { stripEscapes } from "./terminal.ts";

/** Badges, comments and front matter take many lines of the file and few of the canvas. */
const EXTRA_LINE_COUNT = 60;

const { Lexer } = await importPackage("marked", import("marked"));

const FRONT_MATTER = /^(---|\+\+\+)[ \t]*\n(\s*["\w#[][\s\S]*?)\n(?:\1|\.\.\.)[ \t]*(?:\n|$)/;
const BULLETS = ["•", "◦", "▪"];
/** marked recurses once for each level of a list or quote. */
const DEEP_NESTING = /^((?:[ \t]*(?:>|[-*+] |\d+[.)] )){16})(?:[ \t]*(?:>|[-*+] |\d+[.)] ))+/gm;

export const decodeImage = createCanvasDecoder(async (canvas, source, context) => {
  const top = canvas.y;
  const lines = await readLines(source, 3 * canvas.rows + EXTRA_LINE_COUNT);
  await renderBlocks(canvas, parseMarkdownBlocks(lines, canvas));
  // A file with only images or comments is not empty.
  if (canvas.y === top) await renderPlainText(canvas, source, context);
});

export const readContent: Decoder["readContent"] = (source, context) =>
  parseFullContent(source, context, (text) =>
    createBlockContent(parseMarkdownBlocks(text.trimStart().split("\n"), FULL_CONTENT_LIMITS)),
  );

/** Parses block by block. A block's inline text is parsed only when that block is consumed. */
export async function* parseMarkdownBlocks(lines: string[], limits: ParseLimits): AsyncGenerator<TextBlock> {
  const maxLineLength = 2 * limits.rows * limits.columns;
  const text = stripEscapes(lines.map((line) => truncateLine(line, maxLineLength)).join("\n"));
  const [frontMatter = "", fence, fields] = FRONT_MATTER.exec(text) ?? [];
  if (fields) {
    const fieldLines = fields.split("\n", Math.ceil(limits.rows / 5));
    const language = fence === "+++" ? "ini" : "yaml";
    yield { kind: "code", lines: await highlightLines(fieldLines, language, limits), nesting: [] };
  }
  const lexer = new Lexer({ gfm: true });
  const body = text.slice(frontMatter.length).replace(DEEP_NESTING, "$1");
  const tokens = runParser(() => lexer.blockTokens(body));
  const parseInline = (source: string) => parseInlineSpans(lexer, source.slice(0, 2 * maxLineLength));
  yield* toBlocks(tokens, [], { limits, parseInline });
}

/** An image in a data URL can be longer than all the text. */
function truncateLine(line: string, maxLineLength: number): string {
  return line.replace(/data:[\w/+.-]+;base64,[\w+/=]+/g, "data:").slice(0, maxLineLength);
}

interface Parser {
  limits: ParseLimits;
  parseInline(source: string): ReturnType<typeof parseInlineSpans>;
}

async function* toBlocks(tokens: Token[], nesting: Nesting, parser: Parser): AsyncGenerator<TextBlock> {
  for (const token of tokens as MarkedToken[]) {
    switch (token.type) {
      case "heading":
      case "paragraph":
      case "text": {
        const spans = parser.parseInline(token.text);
        const level = token.type === "heading" ? token.depth : undefined;
        if (joinSpanText(spans).trim()) yield { kind: "paragraph", spans, level, nesting };
        break;
      }
      case "html":
        for (const paragraph of parseHtmlParagraphs(token.text))
          yield { kind: "paragraph", ...paragraph, nesting };
        break;
      case "code": {
        const language = findLanguageByName(/[\w+#]+/.exec(token.lang ?? "")?.[0] ?? "");
        const lines = token.text.split("\n", parser.limits.rows);
        yield { kind: "code", lines: await highlightLines(lines, language, parser.limits), nesting };
        break;
      }
      case "blockquote":
        yield* toBlocks(token.tokens, [...nesting, "quote"], parser);
        break;
      case "list":
        yield* toListBlocks(token, nesting, parser);
        break;
      case "table":
        yield toTableBlock(token, nesting, parser);
        break;
      case "hr":
        yield { kind: "rule", nesting };
    }
  }
}

async function* toListBlocks(list: Tokens.List, outer: Nesting, parser: Parser): AsyncGenerator<TextBlock> {
  const depth = outer.filter((kind) => kind === "list").length;
  for (const [index, item] of list.items.entries()) {
    let bullet = list.ordered ? `${Number(list.start) + index}.` : BULLETS[depth % BULLETS.length];
    if (item.task) bullet = item.checked ? "☑" : "☐";
    for await (const block of toBlocks(item.tokens, [...outer, "list"], parser)) {
      yield block.kind === "paragraph" ? { bullet, ...block } : block;
      bullet = undefined;
    }
  }
}

function toTableBlock({ header, rows, align }: Tokens.Table, nesting: Nesting, parser: Parser): TextBlock {
  const toCell = ({ text }: Tokens.TableCell) => {
    const spans = parser.parseInline(text);
    return { ...(spans.length === 1 && spans[0]), text: joinSpanText(spans).replaceAll("\n", " ") };
  };
  const maxColumns = parser.limits.isFullContent ? undefined : 40;
  const cells = [header, ...rows.slice(0, parser.limits.rows)].map((row) =>
    row.slice(0, maxColumns).map(toCell),
  );
  const alignsRight = align.map((side) => (side ? side === "right" : undefined));
  return { kind: "table", table: { rows: cells, hasHeader: true, alignsRight }, nesting };
}
