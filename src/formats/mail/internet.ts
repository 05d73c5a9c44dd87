// Parses Internet mail: one MIME message, or an mbox file of them.
import libmime from "libmime";
import { KiB } from "../../common/units.ts";
import { assertMaxBytes } from "../../parsers/byte-limit.ts";
import { getMimeHeader, MEMORY_PER_BYTE, type MimePart, type Part, splitMime } from "../../parsers/mime.ts";
import { toIsoTime } from "../normalize-metadata.ts";
import { FROM_LINE, MAX_MESSAGE_BYTES, PREAMBLE } from "./envelope.ts";
import type { Message, ReadMessage } from "./message.ts";

const BLOCK_BYTES = 256 * KiB;
/** Longer than any "From " line. */
const OVERLAP_BYTES = KiB;
const NEXT_FROM_LINE = new RegExp(`\n${FROM_LINE.source}`);
const IMAGE_MIME_PATTERN = /^image\/(jpeg|png|gif|webp|avif|bmp)$/;

export const readEmail: ReadMessage = async (source, context) => {
  await context.reserveMemory(MEMORY_PER_BYTE * source.size);
  return parseMessage(await source.read(0, source.size));
};

/** Reads the first message. */
export const readMailbox: ReadMessage = async (source, context) => {
  let end = source.size;
  for (let offset = 0; offset < Math.min(end, MAX_MESSAGE_BYTES); offset += BLOCK_BYTES) {
    const text = (await source.read(offset, BLOCK_BYTES + OVERLAP_BYTES)).toString("latin1");
    const skipped = offset === 0 ? text.indexOf("From ") : 0;
    const matchIndex = text.slice(skipped).search(NEXT_FROM_LINE);
    if (matchIndex >= 0) end = offset + skipped + matchIndex;
  }
  assertMaxBytes("The first message", end, MAX_MESSAGE_BYTES);
  await context.reserveMemory(MEMORY_PER_BYTE * end);
  return parseMessage(await source.read(0, end));
};

async function parseMessage(file: Buffer): Promise<Message> {
  const [preamble = "", length] = PREAMBLE.exec(file.toString("latin1", 0, 8 * KiB)) ?? [];
  // Apple Mail appends its own metadata after the message.
  const message = file.subarray(preamble.length).subarray(0, Number(length ?? file.length));
  const [root, ...otherParts] = await splitMime(message);
  const getHeader = (name: string) => libmime.decodeWords(getMimeHeader(root.node, name));
  // Quotes around a name are only syntax.
  const getAddresses = (name: string) => getHeader(name).replace(/"([^"]{0,256})"(?=\s*<)/g, "$1");
  const body = selectBodyParts(root);
  const files = [root, ...otherParts].filter((part) => !part.node.multipart && !isText(part));
  return {
    subject: getHeader("subject"),
    from: getAddresses("from") || getAddresses("sender"),
    to: getAddresses("to"),
    cc: getAddresses("cc"),
    date: parseMailDate(getHeader("date")),
    readBody: async () => body.map((part) => (part.node.flowed ? unwrapFlowedText(part) : part)),
    files: files.map((part) => Object.assign(part, { name: part.node.filename || part.type })),
  };
}

function selectBodyParts(part: MimePart): MimePart[] {
  const { node, children, type } = part;
  if (!node.multipart)
    return isText(part) || (IMAGE_MIME_PATTERN.test(type) && node.disposition === "inline") ? [part] : [];
  const bodies = children.map(selectBodyParts);
  if (node.multipart === "related") return bodies.find((body) => body.some(isText)) ?? bodies.flat();
  if (node.multipart !== "alternative") return bodies.flat();
  // The richest alternative comes last, though some senders leave it empty.
  const findAlternative = (mimeType: string) =>
    bodies.findLast((body) => body.some((bodyPart) => bodyPart.type === mimeType && bodyPart.size > 2));
  return findAlternative("text/html") ?? findAlternative("text/plain") ?? [];
}

function isText({ node, type }: MimePart): boolean {
  const isAttached = node.disposition === "attachment" || (!!node.filename && node.disposition !== "inline");
  return (type === "text/html" || type === "text/plain") && !isAttached;
}

/** Joins the lines that were wrapped as format=flowed. */
function unwrapFlowedText(part: MimePart): Part {
  return { ...part, readText: async () => libmime.decodeFlowed(await part.readText(), part.node.delSp) };
}

/** Returns the sender's local time, with its UTC offset. */
function parseMailDate(date: string): string | undefined {
  const [, time, hours = "", minutes = ""] =
    /^(.{1,64}?\d:\d\d(?::\d\d)?)\s*(?:([+-]\d\d):?(\d\d))?/.exec(date) ?? [];
  const toIso = (text: string) => new Date(text).toJSON()?.slice(0, 19);
  if (!time) return undefined;
  if (hours) return toIsoTime(`${toIso(`${time} GMT`)}${hours}:${minutes}`);
  // Without a recognized time zone, Date would use the system's.
  const hasZone = /\d\s+(GMT|UTC?|[ECMP][SD]T)\b/.test(date);
  return toIsoTime(hasZone ? `${toIso(date)}Z` : toIso(`${time} GMT`));
}
