import { getEncoding } from "encoding-sniffer/sniffer";
import { decodeXML } from "entities/decode";
import { Tokenizer } from "htmlparser2";
import { runParser, throwParserError } from "../common/decode-errors.ts";
import { escapeMarkup } from "../common/escape.ts";
import type { Source } from "../common/source.ts";
import { readBlocks } from "./read-blocks.ts";

interface QualifiedName {
  /** The local name, without the namespace prefix, which varies by document. */
  name: string;
  fullName: string;
}

export interface Attribute extends QualifiedName {
  /** Still escaped: no entity is ever expanded. */
  value: string;
}

/** An opening or closing tag. A self-closing tag is both. */
export interface Tag extends QualifiedName {
  attributes: Attribute[];
  opens: boolean;
  closes: boolean;
  /** Offsets into the XML that was scanned. */
  start: number;
  end: number;
  /** The text since the previous tag, still escaped, without comments and declarations. */
  textBefore: string;
}

/** The edit for an element: drop it, remove only its tags, replace its attributes, or leave it unchanged. */
export type ElementEdit = "drop" | "unwrap" | Attribute[] | undefined;

/** The tokenizer is lenient. Another parser could interpret a tag that does not match this differently. */
const WELL_FORMED =
  /<\/?[^\s<>"'=/]+(?:[ \t\r\n]+[^\s<>"'=/]+[ \t\r\n]*=[ \t\r\n]*(?:"[^<"]*"|'[^<']*'))*\s*\/?>/y;

/** Calls `visit` with each tag in turn, until it returns true. */
export function scanXml(xml: string, visit: (tag: Tag) => unknown): void {
  let fullName = "";
  let attributes: Attribute[] = [];
  let start = 0;
  let textBefore = "";

  function startTag(from: number, to: number): void {
    fullName = xml.slice(from, to);
    attributes = [];
    start = xml.lastIndexOf("<", from - 1);
  }

  function endTag(opens: boolean, closes: boolean, lastIndex: number): void {
    const name = getLocalName(fullName);
    const tag = { name, fullName, attributes, opens, closes, start, end: lastIndex + 1, textBefore };
    textBefore = "";
    if (lastIndex < 0 || visit(tag) === true) tokenizer.pause();
  }

  const ignore = () => {};
  const tokenizer = new Tokenizer(
    { xmlMode: true, decodeEntities: false },
    {
      onopentagname: startTag,
      onopentagend: (lastIndex) => endTag(true, false, lastIndex),
      onselfclosingtag: (lastIndex) => endTag(true, true, lastIndex),
      onclosetag(from, to) {
        startTag(from, to);
        endTag(false, true, xml.indexOf(">", to));
      },
      onattribname(from, to) {
        const fullName = xml.slice(from, to);
        attributes.push({ name: getLocalName(fullName), fullName, value: "" });
      },
      onattribdata(from, to) {
        (attributes.at(-1) as Attribute).value += xml.slice(from, to);
      },
      ontext(from, to) {
        textBefore += xml.slice(from, to);
      },
      oncdata(from, to, closerLength) {
        textBefore += escapeMarkup(xml.slice(from, to - closerLength));
      },
      onattribend: ignore,
      onattribentity: ignore,
      ontextentity: ignore,
      oncomment: ignore,
      ondeclaration: ignore,
      onprocessinginstruction: ignore,
      onend: ignore,
    },
  );
  tokenizer.write(xml);
}

/**
 * Applies `edit` to each element, and copies everything else unchanged. The result contains only text and the tags
 * passed to `edit`: comments, declarations and malformed tags are omitted, so that they cannot conceal markup.
 */
export function rewriteXml(xml: string, edit: (tag: Tag) => ElementEdit): string {
  const fragments: string[] = [];
  // For each open element, whether its tags are removed.
  const unwrapped: boolean[] = [];
  let [copiedOffset, end, droppedDepth] = [0, 0, 0];

  function replaceRange(from: number, to: number, text: string): void {
    fragments.push(xml.slice(copiedOffset, from), text);
    copiedOffset = to;
  }

  scanXml(xml, (tag) => {
    const previousEnd = end;
    end = tag.end;
    if (droppedDepth > 0) {
      droppedDepth += Number(tag.opens) - Number(tag.closes);
      copiedOffset = end;
      return;
    }
    if (xml.indexOf("<", previousEnd) < tag.start) {
      replaceRange(previousEnd, tag.start, tag.textBefore.replaceAll("<", "&lt;"));
    }
    const isOmitted = (!tag.opens && unwrapped.pop()) || !isWellFormed(xml, tag);
    const change = isOmitted ? "unwrap" : tag.opens && edit(tag);
    if (change) replaceRange(tag.start, end, Array.isArray(change) ? formatTag(tag, change) : "");
    if (tag.closes) return;
    if (change === "drop") droppedDepth = 1;
    else unwrapped.push(change === "unwrap");
  });
  return fragments.join("") + xml.slice(copiedOffset, end);
}

/** Like `rewriteXml`, but only drops the elements for which `shouldDrop` returns true. */
export function dropElements(xml: string, shouldDrop: (tag: Tag) => boolean): string {
  return rewriteXml(xml, (tag) => (shouldDrop(tag) ? "drop" : undefined));
}

/** Returns the opening tags of the elements with any of `names`. */
export function findTags(xml: string, ...names: string[]): Tag[] {
  const tags: Tag[] = [];
  scanXml(xml, (tag) => tag.opens && names.includes(tag.name) && tags.push(tag));
  return tags;
}

export function getAttribute(tag: Tag | undefined, name: string): string | undefined {
  return tag?.attributes.find((attribute) => attribute.name === name)?.value;
}

/** Returns the leading text, including CDATA, of each element with one of `names`. Omits empty elements. */
export function collectTexts(xml: string, ...names: string[]): string[] {
  const texts: string[] = [];
  let isInside = false;
  scanXml(xml, ({ name, closes, textBefore }) => {
    const text = isInside && decodeXML(textBefore).trim();
    if (text) texts.push(text);
    isInside = !closes && names.includes(name);
  });
  return texts;
}

/** Returns an element's text up to the first markup, still escaped. */
export function getLeadingText(xml: string, { end, closes }: Tag): string {
  return closes ? "" : xml.slice(end, xml.indexOf("<", end));
}

/** Returns the closing tags for `openNames`, which are ordered outermost first. */
export function formatClosingTags(openNames: string[]): string {
  return openNames.reduce((closingTags, name) => `</${name}>${closingTags}`, "");
}

/** Reads XML lazily, so that reading the start of a part costs the same regardless of its size. */
export class XmlReader {
  /** The full names of the elements that are open where reading stopped. */
  readonly openNames: string[] = [];
  readonly #chunks: AsyncIterator<string>;
  #text = "";

  constructor(bytes: AsyncIterable<Buffer> | Buffer[]) {
    this.#chunks = decodeXmlChunks(bytes);
  }

  /** Reads up to and including the first tag for which `shouldStop` is true, or to the end. */
  async readUntil(shouldStop: (tag: Tag) => boolean): Promise<string> {
    const parts: string[] = [];
    await this.#scanUntil(shouldStop, (text) => parts.push(text));
    return parts.join("");
  }

  skipUntil(shouldStop: (tag: Tag) => boolean): Promise<void> {
    return this.#scanUntil(shouldStop, () => {});
  }

  /** Discards the text before `marker`, much faster than tokenizing it. Returns false after `maxChars` characters. */
  async skipTo(marker: RegExp, maxChars: number): Promise<boolean> {
    let skippedCount = 0;
    do {
      const index = this.#text.search(marker);
      skippedCount += this.#text.length;
      this.#text = index < 0 ? "" : this.#text.slice(index);
      if (index >= 0) return true;
    } while (skippedCount < maxChars && (await this.#readNextChunk()));
    return false;
  }

  async readRemaining(): Promise<string> {
    while (await this.#readNextChunk());
    return this.#text;
  }

  /** Returns the closing tags for all open elements except the outermost `depth`. */
  closeToDepth(depth: number): string {
    return formatClosingTags(this.openNames.splice(depth));
  }

  async #scanUntil(shouldStop: (tag: Tag) => boolean, onText: (text: string) => void): Promise<void> {
    do {
      let end: number | undefined;
      scanXml(this.#text, (tag) => {
        if (!tag.closes) this.openNames.push(tag.fullName);
        else if (!tag.opens) this.openNames.pop();
        if (shouldStop(tag)) end = tag.end;
        return end !== undefined;
      });
      onText(this.#text.slice(0, end));
      this.#text = this.#text.slice(end ?? this.#text.length);
      if (end !== undefined) return;
    } while (await this.#readNextChunk());
    if (this.openNames.length > 0) throwParserError("An XML part has an unclosed element.");
  }

  async #readNextChunk(): Promise<boolean> {
    const { done, value } = await this.#chunks.next();
    if (!done) this.#text += value;
    return !done;
  }
}

/** Creates a reader for an XML file, limited to its first `maxBytes`. */
export function readXml(source: Source, maxBytes = source.size): XmlReader {
  return new XmlReader(readBlocks(source, 0, Math.min(maxBytes, source.size)));
}

/** Decodes XML into chunks that never end inside a tag. */
async function* decodeXmlChunks(bytes: AsyncIterable<Buffer> | Buffer[]): AsyncGenerator<string> {
  let decoder: TextDecoder | undefined;
  let pending = "";
  for await (const chunk of bytes) {
    decoder ??= runParser(() => new TextDecoder(getEncoding(chunk, { defaultEncoding: "utf-8" })));
    const text = decoder.decode(chunk, { stream: true });
    const splitIndex = text.slice(0, text.lastIndexOf("<") + 1).lastIndexOf(">") + 1;
    if (splitIndex > 0) yield pending + text.slice(0, splitIndex);
    pending = splitIndex > 0 ? text.slice(splitIndex) : pending + text;
  }
  yield pending;
}

function getLocalName(fullName: string): string {
  return fullName.slice(fullName.indexOf(":") + 1);
}

function isWellFormed(xml: string, { start, end }: Tag): boolean {
  WELL_FORMED.lastIndex = start;
  return WELL_FORMED.test(xml) && WELL_FORMED.lastIndex === end;
}

function formatTag({ fullName, closes }: Tag, attributes: Attribute[]): string {
  const pairs = attributes.map(({ fullName, value }) => ` ${fullName}="${value.replaceAll('"', "&quot;")}"`);
  return `<${fullName}${pairs.join("")}${closes ? "/" : ""}>`;
}
