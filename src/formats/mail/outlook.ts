// An Outlook message is a compound file with a stream for each property, named by its number and type (MS-OXMSG).
import { decompressRTF } from "@kenjiuno/decompressrtf";
import iconv from "iconv-lite";
import { deEncapsulateSync } from "rtf-stream-parser";
import { runParser, throwParserError } from "../../common/decode-errors.ts";
import { MiB } from "../../common/units.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { getCharsetName, getWindowsCodePage } from "../../parsers/code-pages.ts";
import { getCompoundStreams, parseCompound } from "../../parsers/compound.ts";
import { decodeWithCharset, type Part } from "../../parsers/mime.ts";
import { toIsoTime } from "../normalize-metadata.ts";
import { getResourceMime } from "../resource-types.ts";
import { type Attachment, createTextPart, type ReadMessage } from "./message.ts";

/** The streams of the message, of a recipient or of an attachment, by name in lower case. */
type Streams = Map<string, Buffer>;

/** Property numbers, from MS-OXPROPS. */
const MESSAGE = { subject: "0037", to: "0e04", cc: "0e03", text: "1000", rtf: "1009", html: "1013" };
const AUTHOR = { name: "0042", smtp: "5d02", address: "0065" };
const SENDER = { name: "0c1a", smtp: "5d01", address: "0c1f" };
const RECIPIENT = { name: "3001", smtp: "39fe", address: "3003" };
const FILE = { data: "3701", type: "370e", id: "3712", location: "3713" };
/** An attachment's long file name, display name and short file name, in order of preference. */
const FILE_NAMES = ["3707", "3001", "3704"];
/** Fixed-size values are rows of one table, keyed by property number and type. */
const [SENT, DELIVERED, RECIPIENT_TYPE] = [0x00390040, 0x0e060040, 0x0c150003];
const [MESSAGE_CODE_PAGE, BODY_CODE_PAGE] = [0x3ffd0003, 0x3fde0003];
const [TO, CC] = [1, 2];
const PROPERTY_TABLE = "__properties_version1.0";

const MS_FROM_1601_TO_1970 = 11_644_473_600_000;
const MEMORY_PER_BYTE = 4;
const MAX_RTF_BYTES = 2 * MiB;
/** Compressed RTF may expand eightfold, and is decompressed into an array of numbers. */
const MEMORY_PER_RTF_BYTE = 200;

export const readOutlook: ReadMessage = async (source, context) => {
  const memory = MEMORY_PER_BYTE * source.size;
  await context.reserveMemory(memory);
  const directories = groupStreamsByDirectory(await source.read(0, source.size));
  const message = directories.get("");
  if (!message?.has(PROPERTY_TABLE)) return throwParserError("The message has no properties.");
  const directoryNames = [...directories.keys()].sort();
  const listStorages = (prefix: string) =>
    directoryNames.filter((name) => name.startsWith(prefix)).map((name) => directories.get(name) as Streams);
  // Many messages declare only the code page in which they were sent.
  const charset = getCharsetName(
    readNumber(message, MESSAGE_CODE_PAGE) || getWindowsCodePage(readNumber(message, BODY_CODE_PAGE)),
  );
  const readString = (streams: Streams, id: string) => {
    const ansiBytes = getPropertyStream(streams, id, "001e");
    const wideBytes = getPropertyStream(streams, id, "001f");
    const text = ansiBytes ? decodeWithCharset(charset, ansiBytes) : wideBytes?.toString("utf16le");
    return text?.replaceAll("\0", "") ?? "";
  };
  const formatAddress = (streams: Streams, ids: typeof SENDER) => {
    const name = readString(streams, ids.name);
    // Exchange addresses are directory paths, which may contain an "@" too.
    const address = [ids.smtp, ids.address]
      .map((id) => readString(streams, id))
      .find((text) => text.includes("@") && !text.startsWith("/"));
    return address && name && !name.includes(address) ? `${name} <${address}>` : name || address || "";
  };
  const formatRecipients = (type: number) =>
    listStorages("__recip")
      .filter((streams) => readNumber(streams, RECIPIENT_TYPE) === type)
      .map((streams) => formatAddress(streams, RECIPIENT))
      .join(", ");

  function toAttachment(streams: Streams): Attachment {
    const data = getPropertyStream(streams, FILE.data, "0102") ?? Buffer.alloc(0);
    const name = FILE_NAMES.reduce((name, id) => name || readString(streams, id), "");
    const type = /^[\w.+-]+\/[\w.+-]+/.exec(readString(streams, FILE.type))?.[0] ?? getResourceMime(name);
    const id = readString(streams, FILE.id).replace(/^<|>$/g, "");
    const location = readString(streams, FILE.location);
    const [readBytes, readText] = [async () => data, async () => decodeWithCharset(false, data)];
    return { name: name || type, type, id, location, size: data.length, readBytes, readText };
  }

  const sent = readNumber(message, SENT) || readNumber(message, DELIVERED);
  return {
    subject: readString(message, MESSAGE.subject),
    from: formatAddress(message, AUTHOR) || formatAddress(message, SENDER),
    to: formatRecipients(TO) || readString(message, MESSAGE.to),
    cc: formatRecipients(CC) || readString(message, MESSAGE.cc),
    date: sent ? toIsoTime(new Date(Math.round(sent / 10_000) - MS_FROM_1601_TO_1970).toJSON()) : undefined,
    files: listStorages("__attach").map(toAttachment),
    async readBody() {
      const bytes = getPropertyStream(message, MESSAGE.html, "0102");
      const html = bytes
        ? decodeWithCharset(getCharsetName(readNumber(message, BODY_CODE_PAGE)), bytes)
        : readString(message, MESSAGE.html);
      if (html) return [createTextPart("text/html", html)];
      const reserveMemory = (extraBytes: number) => context.reserveMemory(memory + extraBytes);
      const rtf = getPropertyStream(message, MESSAGE.rtf, "0102");
      const body = await extractEncapsulatedBody(rtf, reserveMemory);
      const plain = readString(message, MESSAGE.text);
      // Text encapsulated in RTF has lost the characters that its code page lacks.
      return [body && (body.type === "text/html" || !plain) ? body : createTextPart("text/plain", plain)];
    },
  };
};

/**
 * Groups streams by directory. The message's own are under the empty name. Deeper streams belong to attached messages
 * and are omitted.
 */
function groupStreamsByDirectory(bytes: Buffer): Map<string, Streams> {
  const directories = new Map<string, Streams>();
  for (const [path, content] of getCompoundStreams(parseCompound(bytes))) {
    const [, directory = "", name] = /^(?:([^/]+)\/)?([^/]+)$/.exec(path) ?? [];
    if (name) directories.set(directory, (directories.get(directory) ?? new Map()).set(name, content));
  }
  return directories;
}

function getPropertyStream(streams: Streams, id: string, type: string): Buffer | undefined {
  return streams.get(`__substg1.0_${id}${type}`);
}

/**
 * Returns an integer or timestamp property, or 0. Rows have 16 bytes, after a header of 32 bytes in a message and 8
 * elsewhere.
 */
function readNumber(streams: Streams, tag: number): number {
  const table = streams.get(PROPERTY_TABLE) ?? Buffer.alloc(0);
  for (let offset = table.length % 16 || 32; offset + 16 <= table.length; offset += 16) {
    if (table.readUInt32LE(offset) !== tag) continue;
    return (tag & 0xffff) === 3 ? table.readUInt32LE(offset + 8) : Number(table.readBigUInt64LE(offset + 8));
  }
  return 0;
}

/** Extracts the HTML or text that Outlook encapsulated in RTF. A body authored as RTF also has a plain text copy. */
async function extractEncapsulatedBody(
  compressedRtf: Buffer | undefined,
  reserveMemory: DecodeContext["reserveMemory"],
): Promise<Part | undefined> {
  if (!compressedRtf || compressedRtf.length < 16 || compressedRtf.length > MAX_RTF_BYTES) return undefined;
  // The library would keep reading to the declared length.
  if (compressedRtf.readUInt32LE(0) > compressedRtf.length)
    throwParserError("The message's RTF is truncated.");
  await reserveMemory(MEMORY_PER_RTF_BYTE * compressedRtf.length);
  const rtf = Buffer.from(runParser(() => decompressRTF(compressedRtf as unknown as number[])));
  if (!/\\from(html|text)/.test(rtf.toString("latin1", 0, 256))) return undefined;
  const options = { decode: iconv.decode, outlookQuirksMode: true, replaceSymbolFontChars: true, warn() {} };
  const { mode, text } = runParser(() => deEncapsulateSync(rtf, options));
  return createTextPart(mode === "html" ? "text/html" : "text/plain", String(text));
}
