// MIME messages, the container of both email and web archives.
import { buffer } from "node:stream/consumers";
import mailsplit, { type SplitterChunk } from "@zone-eu/mailsplit";
import iconv from "iconv-lite";
import { throwParserError } from "../common/decode-errors.ts";
import { ProofsheetError } from "../common/errors.ts";
import { decodeText } from "./decode-text.ts";

export type MimeNode = Extract<SplitterChunk, { type: "node" }>;

/** One file of a multipart container. */
export interface Part {
  type: string;
  /** The identifier that `cid:` URLs use. */
  id: string;
  /** The URL that it was saved from, if any. */
  location: string;
  /** The encoded size in bytes. */
  size: number;
  readBytes(): Promise<Buffer>;
  readText(): Promise<string>;
}

export interface MimePart extends Part {
  node: MimeNode;
  /** Empty unless the part is multipart. An attached message is not parsed. */
  children: MimePart[];
}

/** Bytes of memory per input byte needed to split a message and decode its parts. */
export const MEMORY_PER_BYTE = 6;
const MAX_PARTS = 2000;

/** Returns the root part, followed by all its descendants. */
export async function splitMime(message: Buffer): Promise<[MimePart, ...MimePart[]]> {
  const splitter = new mailsplit.Splitter({ ignoreEmbedded: true, maxChildNodes: MAX_PARTS });
  const bodies = new Map<MimeNode, Buffer[]>();
  let chunks: Buffer[] = [];
  splitter.end(message);
  try {
    for await (const chunk of splitter as AsyncIterable<SplitterChunk>) {
      if (chunk.type === "body") chunks.push(chunk.value);
      if (chunk.type !== "node") continue;
      chunks = [];
      bodies.set(chunk, chunks);
    }
  } catch (cause) {
    if ((cause as { code?: string }).code !== "EMAXLEN") throwParserError(cause);
    throw new ProofsheetError("too-large", `The file has over ${MAX_PARTS} parts or an oversized header.`);
  }
  const parts = new Map<unknown, MimePart>();
  for (const [node, body] of bodies) parts.set(node, createMimePart(node, body));
  for (const part of parts.values()) parts.get(part.node.parentNode)?.children.push(part);
  const [root, ...descendants] = parts.values();
  return [root ?? throwParserError("The message is empty."), ...descendants];
}

/** Returns the unfolded header value without decoding its encoded words, or "" if it is absent. */
export function getMimeHeader({ headers }: MimeNode, name: string): string {
  return headers ? headers.getFirst(name) : "";
}

/** Decodes `bytes` as `charset` if that is supported, and otherwise detects the encoding. */
export function decodeWithCharset(charset: string | false, bytes: Buffer): string {
  return charset && iconv.encodingExists(charset) ? iconv.decode(bytes, charset) : decodeText(bytes);
}

function createMimePart(node: MimeNode, chunks: Buffer[]): MimePart {
  function readBytes(): Promise<Buffer> {
    const decoder = node.getDecoder();
    decoder.end(Buffer.concat(chunks));
    return buffer(decoder).catch(throwParserError);
  }
  return {
    node,
    children: [],
    type: node.contentType || "application/octet-stream",
    id: getMimeHeader(node, "content-id").replace(/^<|>$/g, ""),
    location: getMimeHeader(node, "content-location"),
    size: chunks.reduce((sum, { length }) => sum + length, 0),
    readBytes,
    readText: async () => decodeWithCharset(node.charset, await readBytes()),
  };
}
