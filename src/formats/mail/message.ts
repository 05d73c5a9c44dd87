import type { Source } from "../../common/source.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import type { Part } from "../../parsers/mime.ts";

/** An e-mail in any storage format. Missing text fields are empty strings. */
export interface Message {
  subject: string;
  from: string;
  to: string;
  cc: string;
  /** When it was sent, in ISO 8601. */
  date?: string;
  /** Returns the body parts in order: HTML or plain text, and the inline images between them. */
  readBody(): Promise<Part[]>;
  /** The attachments, and the images that the body references. */
  files: Attachment[];
}

export interface Attachment extends Part {
  name: string;
}

export type ReadMessage = (source: Source, context: DecodeContext) => Promise<Message>;

export function createTextPart(type: string, text: string): Part {
  const readBytes = async () => Buffer.from(text);
  return { type, id: "", location: "", size: text.length, readBytes, readText: async () => text };
}
