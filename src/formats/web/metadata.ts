import { Parser } from "htmlparser2";
import type { FileMetadata } from "../../common/metadata.ts";
import { KiB } from "../../common/units.ts";
import type { Decoder } from "../../image/decoder.ts";
import { decodeText } from "../../parsers/decode-text.ts";

const HEAD_BYTES = 256 * KiB;

export const html: Pick<Decoder, "readMetadata"> = {
  readMetadata: async (source) => parsePageMetadata(decodeText(await source.read(0, HEAD_BYTES))),
};

export const svg: Pick<Decoder, "readMetadata"> = {
  async readMetadata(source, context) {
    const { svg: bytes, width, height } = await (await import("./svg.ts")).readSvg(source, context);
    // A more deeply nested title describes a single shape.
    const isRootChild = (openElements: string[]) => openElements.length === 2;
    const texts = collectTexts(bytes.toString("utf8", 0, HEAD_BYTES), isRootChild, { xmlMode: true });
    const size = { width: Math.round(width), height: Math.round(height) };
    return { ...size, title: texts.get("title"), caption: texts.get("desc") };
  },
};

export function parsePageMetadata(html: string): FileMetadata {
  const texts = collectTexts(html, (openElements) => !openElements.includes("svg"));
  return {
    mime: /^\s*<\?xml/.test(html) ? "application/xhtml+xml" : "text/html",
    title: texts.get("title") || texts.get("og:title"),
    caption: texts.get("description") || texts.get("og:description"),
    author: texts.get("author"),
    copyright: texts.get("copyright"),
  };
}

/**
 * Collects the first `<title>` and `<desc>` for which `isInScope(openElements)` is true, and each `<meta>` by its name.
 */
function collectTexts(markup: string, isInScope: (openElements: string[]) => boolean, options = {}) {
  const texts = new Map<string, string>();
  const openElements: string[] = [];
  let text = "";
  const recordText = (name: string, value: string) => {
    if (!texts.has(name) && isInScope(openElements)) texts.set(name, value.replace(/\s+/g, " ").trim());
  };
  const parser = new Parser(
    {
      onopentag(tag, { name, property, content }) {
        openElements.push(tag);
        text = "";
        if (tag === "meta" && content) recordText((name ?? property ?? "").toLowerCase(), content);
      },
      ontext(part) {
        text += part;
      },
      onclosetag(tag) {
        if (tag === "title" || tag === "desc") recordText(tag, text);
        openElements.pop();
      },
    },
    options,
  );
  parser.end(markup);
  return texts;
}
