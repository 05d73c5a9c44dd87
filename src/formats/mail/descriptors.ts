import { readCompoundNames } from "../../parsers/compound-names.ts";
import { defineExtensions, type Format, type Sniff } from "../format.ts";
import { isNamedAsText } from "../text/descriptors.ts";
import { browserFormatDefaults, isAmbiguousExtension } from "../web/descriptors.ts";
import { FROM_LINE, MAX_MESSAGE_BYTES, PREAMBLE } from "./envelope.ts";

const FIRST_FROM_LINE = new RegExp(`^${FROM_LINE.source}`);
/** The trace headers (RFC 5322) that mail servers add on delivery. */
const TRACE_HEADER = /^(received:\s*(from |by |\()|return-path:[ \t]*(<|\S+@))/im;
/** A timestamp, a unique part and a host name. */
const MAILDIR_NAME = /^\d{9,}\.[^.]+\./;
/** Git writes a patch as a message, with a fixed date in its "From " line. */
const PATCH = /^(From [\da-f]{40,} Mon Sep 17 00:00:00 2001|diff --git |--- .*\r?\n\+\+\+ )/m;

export const email: Format = {
  ...defineMail("email", "E-mail", { "message/rfc822": "eml emlx" }),
  matches: (sniff) => isMail(sniff, email),
  sample: "message.eml",
};

export const mailbox: Format = {
  ...defineMail("mailbox", "Mailboxes (mbox)", { "application/mbox": "mbox mbx" }),
  matches: (sniff) => isMail(sniff, mailbox) && FIRST_FROM_LINE.test(getMessageStart(sniff)),
  // Only the first message is read.
  maxBytes: Number.POSITIVE_INFINITY,
  sample: "inbox.mbox",
};

export const outlook: Format = {
  ...defineMail("outlook", "Outlook messages", { "application/vnd.ms-outlook": "msg oft" }),
  matches: isOutlook,
  sample: "message.msg",
};

function defineMail(name: "email" | "mailbox" | "outlook", label: string, types: Record<string, string>) {
  return {
    ...browserFormatDefaults,
    name,
    label,
    extensions: defineExtensions("document", types),
    maxBytes: MAX_MESSAGE_BYTES,
    loadMetadataReader: async () => (await import("./metadata.ts"))[name],
    load: async () => (await import("./decoders.ts"))[name],
  };
}

function isMail(sniff: Sniff, { extensions }: Format): boolean {
  const { isText, name, extension } = sniff;
  if (!isText) return false;
  const start = getMessageStart(sniff);
  const [headers = ""] = start.replace(FIRST_FROM_LINE, "").split(/\r?\n\r?\n/, 1);
  if (!/^[!-9;-~]+:/.test(headers)) return false;
  if (Object.hasOwn(extensions, extension)) return true;
  // Trace headers may fill all of `head`.
  const wasDelivered = TRACE_HEADER.test(headers);
  // A mailbox has a user-chosen name, which may contain a dot.
  if (wasDelivered && FIRST_FROM_LINE.test(start)) return !isNamedAsText(sniff);
  // Some programs save MIME as ".msg".
  if (!(isAmbiguousExtension(extension) || extension === "msg" || MAILDIR_NAME.test(name))) return false;
  return wasDelivered || (hasSenderHeaders(headers) && !PATCH.test(start));
}

/** A memo or a YAML file may have "From" and "Date" too, but seldom an address. */
function hasSenderHeaders(headers: string): boolean {
  const from = /^from:.*(\r?\n[ \t].*)*/im.exec(headers)?.[0];
  if (!from) return false;
  return /^(message-id|mime-version):/im.test(headers) || (from.includes("@") && /^date:/im.test(headers));
}

function getMessageStart({ head }: Sniff): string {
  return head.toString("latin1").replace(PREAMBLE, "");
}

/** A corrupt message may have no readable stream names, and is then detected by its extension. */
async function isOutlook({ type, extension, source }: Sniff): Promise<boolean> {
  if (type !== "cfb") return false;
  const names = await readCompoundNames(source);
  const hasStream = (pattern: RegExp) => names.some((name) => pattern.test(name));
  if (hasStream(/^__(substg|(properties|nameid|recip|attach)_version)1\.0/)) return true;
  return extension === "msg" && !hasStream(/^(WordDocument|Workbook|PowerPoint)/);
}
