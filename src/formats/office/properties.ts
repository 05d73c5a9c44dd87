// A document's title and author, in the three ways that Office files store them.

import type { FileMetadata } from "../../common/metadata.ts";
import { getCharsetName } from "../../parsers/code-pages.ts";
import { readUint16LE, readUint32LE } from "../../parsers/integers.ts";
import { collectTexts } from "../../parsers/xml.ts";
import type { Package } from "./package.ts";
import { findLinkedPart } from "./relationships.ts";

type Properties = Pick<FileMetadata, "title" | "author">;

/** Property IDs, a type and an offset, from [MS-OLEPS]. */
const [CODE_PAGE, TITLE, AUTHOR] = [1, 2, 4];
const WIDE_TEXT = 0x1f;
const FIRST_SET_OFFSET = 44;
const [UTF_16, WESTERN] = [1200, 1252];

/** Parses OOXML's core properties or OpenDocument's meta.xml, whose `creator` is the last person who saved it. */
export function parseXmlProperties(xml: string): Properties {
  const readText = (name: string) => collectTexts(xml, name)[0];
  return { title: readText("title"), author: readText("initial-creator") || readText("creator") };
}

/** Reads the properties of a package of Word, Excel, PowerPoint or Visio. */
export async function readCoreProperties(zip: Package): Promise<Properties> {
  const part = await findLinkedPart(zip, "", "core-properties");
  return part ? parseXmlProperties(await zip.readText(part)) : {};
}

/** Parses a compound file's SummaryInformation stream. */
export async function parseSummaryProperties(stream: Buffer): Promise<Properties> {
  const set = stream.subarray(readUint32LE(stream, FIRST_SET_OFFSET));
  const values = new Map<number, Buffer>();
  for (let index = 1; index <= readUint32LE(set, 4); index++)
    values.set(readUint32LE(set, 8 * index), set.subarray(readUint32LE(set, 8 * index + 4)));
  const codePageValue = values.get(CODE_PAGE);
  const decode = await createTextDecoder(codePageValue ? readUint16LE(codePageValue, 4) : WESTERN);

  function readText(property: number): string | undefined {
    const value = values.get(property);
    if (!value) return undefined;
    const length = readUint32LE(value, 4);
    const isWide = readUint16LE(value, 0) === WIDE_TEXT;
    const text = isWide
      ? value.toString("utf16le", 8, 8 + 2 * length)
      : decode(value.subarray(8, 8 + length));
    return text.split("\0", 1)[0];
  }

  return { title: readText(TITLE), author: readText(AUTHOR) };
}

/** Parses the properties at the start of an RTF file. */
export async function parseRtfProperties(rtf: string): Promise<Properties> {
  const decode = await createTextDecoder(Number(/\\ansicpg(\d+)/.exec(rtf)?.[1] ?? WESTERN));
  // A Unicode character and its fallback, a run of bytes, or any other control word.
  const token = /\\u(-?\d+) ?(?:\\'\w\w|[^\\])?|((?:\\'\w\w|\\[\\{}]|[^\\])+)|\\[a-z]*-?\d* ?/gi;
  const decodeEscapes = (run: string) =>
    run.replace(/\\'(\w\w)|\\(.)|[\r\n]/g, (_, hex, sign = "") =>
      hex ? String.fromCharCode(Number.parseInt(hex, 16)) : sign,
    );

  function readText(name: string): string | undefined {
    // If the property occurs twice, the second is in Unicode.
    const groups = [...rtf.matchAll(new RegExp(`\\{\\\\${name}\\b ?((?:\\\\.|[^\\\\{}]){0,4096})\\}`, "g"))];
    return groups
      .at(-1)?.[1]
      ?.replace(token, (_, unit, run = "") =>
        unit ? String.fromCharCode(Number(unit)) : decode(Buffer.from(decodeEscapes(run), "latin1")),
      );
  }

  return { title: readText("title"), author: readText("author") };
}

async function createTextDecoder(codePage: number): Promise<(bytes: Buffer) => string> {
  const { default: iconv } = await import("iconv-lite");
  const encoding = codePage === UTF_16 ? "utf16le" : getCharsetName(codePage);
  return (bytes) => (iconv.encodingExists(encoding) ? iconv.decode(bytes, encoding) : "");
}
