import { decodeXML } from "entities/decode";
import { createEncryptedError, throwParserError } from "../../common/decode-errors.ts";
import type { Source } from "../../common/source.ts";
import { MiB } from "../../common/units.ts";
import type { DecodeContext, Decoder } from "../../image/decoder.ts";
import { assertMaxBytes } from "../../parsers/byte-limit.ts";
import {
  collectTexts,
  findTags,
  getAttribute,
  getLeadingText,
  readXml,
  XmlReader,
} from "../../parsers/xml.ts";
import { readZipMembers } from "../../parsers/zip.ts";
import { isContentFile } from "../archive/names.ts";
import { decodeEmbedded } from "../embedded-image.ts";
import { createTitlePageDecoder } from "./title-page.ts";

interface Book {
  /** Size of the XML in bytes. */
  size: number;
  /** Reads the XML from the start, to the end or for about `maxBytes`. */
  read(maxBytes?: number): XmlReader;
}

const MAX_DESCRIPTION_BYTES = MiB;
const MEMORY_PER_BYTE = 5;

export const fb2Decoder = createBookDecoder(async (source) => ({
  size: source.size,
  read: (maxBytes) => readXml(source, maxBytes),
}));

export const fbzDecoder = createBookDecoder(async (source, { settings }) => {
  const members = [...(await readZipMembers(source, settings.limits)).values()];
  const member =
    members.find(({ name }) => /\.fb2$/i.test(name) && isContentFile(name)) ??
    throwParserError("The book is missing.");
  assertMaxBytes("The uncompressed book", member.size, settings.limits.archiveEntryBytes);
  if (member.encrypted) throw createEncryptedError();
  async function* readBlocks(remainingBytes: number) {
    for await (const block of member.stream()) {
      yield block;
      remainingBytes -= block.length;
      if (remainingBytes <= 0) return;
    }
  }
  return { size: member.size, read: (maxBytes = member.size) => new XmlReader(readBlocks(maxBytes)) };
});

function createBookDecoder(openBook: (source: Source, context: DecodeContext) => Promise<Book>): Decoder {
  return {
    /** Decodes the cover, or else renders a title page. */
    async decodeImage(source, spec, context) {
      const book = await openBook(source, context);
      const { cover, title, author } = await readDescription(book);
      if (cover) {
        await context.reserveMemory(MEMORY_PER_BYTE * book.size);
        // Images follow the text, in base64.
        const xml = await book.read().readRemaining();
        const binary = findTags(xml, "binary").find((tag) => `#${getAttribute(tag, "id")}` === cover);
        if (binary)
          return decodeEmbedded(Buffer.from(decodeXML(getLeadingText(xml, binary)), "base64"), spec, context);
      }
      return createTitlePageDecoder(title, author)(source, spec, context);
    },
    async readMetadata(source, context) {
      const { title, author } = await readDescription(await openBook(source, context));
      return { title, author };
    },
  };
}

async function readDescription(book: Book) {
  const reader = book.read(MAX_DESCRIPTION_BYTES);
  const xml = await reader.readUntil(({ name, closes }) => name === "title-info" && closes);
  // Translators also have name elements, so only those inside `author` are read.
  const authors = findTags(xml, "author")
    .slice(0, 20)
    .map(({ end }) => xml.slice(end, xml.indexOf("author>", end)));
  const covers = findTags(xml, "coverpage", "image");
  const coverTag = covers.find((_, index) => covers[index - 1]?.name === "coverpage");
  const names = authors.map((part) => collectTexts(part, "first-name", "middle-name", "last-name").join(" "));
  const [title] = collectTexts(xml, "book-title");
  return { title, author: names.join(", "), cover: getAttribute(coverTag, "href") };
}
