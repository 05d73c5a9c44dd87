import { decodeHTMLStrict } from "entities/decode";
import type { Lexer, MarkedToken, Token } from "marked";
import { runParser } from "../../common/decode-errors.ts";
import { joinSpanText, type Span, type TextStyle } from "../../text/span.ts";

/** Matches HTML comments and common tags. Other words in angle brackets, such as List<T>, are the author's text. */
const TAG =
  /<!--[\s\S]*?(?:-->|$)|<(script|style|svg)\b[\s\S]*?(?:<\/\1>|$)|<\/?(?:a|abbr|b|blockquote|br|center|code|d[dlt]|del|details|div|em|figcaption|figure|font|h[1-6r]|i|iframe|img|ins|kbd|li|mark|[ou]l|p|picture|pre|s|samp|section|small|source|span|strong|su[bp]|summary|table|tbody|thead|t[dhrt]|u|video)(?:[\s/][^<>]*)?>/gi;
/** Reference-style images and links, whose definitions are usually below the part that is read. */
const REFERENCE = /(`+)[^`]*\1|(?<![\w\]])(!?\[(?:[^[\]]|\[[^[\]]*\])*\])\[[^[\]]+\]/g;

const LINK_URL = /^(?:https?:\/\/|mailto:).+/i;

/** Returns the styled text of one block. Images are omitted: they are separate files, and most are badges. */
export function parseInlineSpans(lexer: Lexer, source: string): Span[] {
  const markdown = replaceReferences(source);
  const tokens = runParser(() => lexer.inlineTokens(markdown));
  const spans = toSpans(tokens, {});
  const first = spans.findIndex((span) => span.text.trim());
  const visibleSpans = spans.slice(Math.max(0, first));
  return visibleSpans.map((span, index) => (index === 0 ? { ...span, text: span.text.trimStart() } : span));
}

/** Returns the headings and paragraphs of an HTML block, such as the header of a README. */
export function parseHtmlParagraphs(html: string): { spans: Span[]; level?: number }[] {
  return html
    .replace(TAG, (tag) => (/^<\/?(?:h\d|p|div|li|tr|br)\b/i.test(tag) ? tag : ""))
    .split(/(?=<(?:h\d|p|div|li|tr|br)\b)|(?<=<\/h\d>)/i)
    .map((part) => ({
      spans: [{ text: toPlainText(part.replace(TAG, "")).trim() }],
      level: Number(/^<h([1-6])/i.exec(part)?.[1]) || undefined,
    }))
    .filter(({ spans }) => joinSpanText(spans));
}

function replaceReferences(source: string): string {
  return source.replace(REFERENCE, (match, _, label?: string) =>
    label ? `${label.replace(/\]\[[^[\]]+\]/g, "](#)")}(#)` : match,
  );
}

function toSpans(tokens: Token[], style: TextStyle): Span[] {
  return (tokens as MarkedToken[]).flatMap((token): Span[] => {
    switch (token.type) {
      case "strong":
        return toSpans(token.tokens, { ...style, bold: true });
      case "em":
        return toSpans(token.tokens, { ...style, italic: true });
      case "del":
        return toSpans(token.tokens, { ...style, struck: true });
      case "link":
        return toSpans(token.tokens, { ...style, colour: "blue", link: LINK_URL.exec(token.href)?.[0] });
      case "codespan":
        return [{ colour: "purple", ...style, code: true, text: token.text }];
      case "br":
        return [{ text: "\n" }];
      case "html":
        return [{ ...style, text: /^<br\b/i.test(token.text) ? "\n" : token.text.replace(TAG, "") }];
      case "escape":
        return [{ ...style, text: token.text }];
      case "text":
        return [{ ...style, text: toPlainText(token.raw) }];
      default:
        return [];
    }
  });
}

function toPlainText(source: string): string {
  return decodeHTMLStrict(source.replace(/[ \t\n]+/g, " "));
}
