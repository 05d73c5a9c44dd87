import type { Source } from "../../common/source.ts";
import { MiB } from "../../common/units.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { assertMaxBytes } from "../../parsers/byte-limit.ts";
import {
  createCorruptDocumentError,
  FULL_PAGE,
  LIVE_FIELDS,
  MEMORY_PER_BYTE,
  type OfficeDocument,
} from "./document.ts";
import { parseRtfProperties } from "./properties.ts";

/** Matches a field's instruction, unless its first word is HYPERLINK or one of `LIVE_FIELDS`. */
const UNSAFE_FIELD = new RegExp(
  `\\\\fldinst(?![a-zA-Z])(?!(?:[\\s{]|\\\\[a-z]+-?\\d*(?![a-z\\d])){0,99}(?:${LIVE_FIELDS}|HYPERLINK)[\\s}])`,
  "g",
);

const OBJECT_OR_COMMENT =
  /(\\\*\s*)?\\(objdata|objclass|annotation|atnid|atnauthor|atrfstart|atrfend)(?![a-zA-Z])/g;

export function openRtf(source: Source, context: DecodeContext): OfficeDocument {
  const limit = context.settings.limits.archiveEntryBytes;
  let trimmed: string | undefined;

  async function readRtf(length: number): Promise<string> {
    const text = (await source.read(0, length)).toString("latin1");
    return text.slice(text.indexOf("{\\rtf"));
  }

  const assertWithinLimit = () => assertMaxBytes("The RTF", source.size, limit, "limits.archiveEntryBytes");

  return {
    application: "writer",
    memory: 2 * MEMORY_PER_BYTE.binary * Math.min(source.size, limit),
    readMetadata: async () => parseRtfProperties(await readRtf(MiB)),
    async trim(): Promise<undefined> {
      // Images are hex-encoded, so even the first page may be long.
      for (const length of [MiB, 16 * MiB, limit]) {
        trimmed = truncateAfterFirstPage(await readRtf(length));
        if (trimmed || length >= source.size) break;
      }
      if (trimmed) return;
      assertWithinLimit();
      throw createCorruptDocumentError("A group is never closed.");
    },
    async sanitize() {
      if (!trimmed) assertWithinLimit();
      const bytes = Buffer.from(sanitizeRtf(trimmed ?? (await readRtf(limit))), "latin1");
      return { bytes, extension: "rtf", application: "writer", hasUncheckedImages: true };
    },
  };
}

function truncateAfterFirstPage(text: string): string | undefined {
  const token = /\\(?:bin(\d+) ?|(par|row|page)(?![a-z])|[\\{}])|[{}]/g;
  let [depth, paragraphCount] = [0, 0];
  for (let match = token.exec(text); match; match = token.exec(text)) {
    const [matchedText, binary, ending] = match;
    if (binary) token.lastIndex += Number(binary);
    if (matchedText === "{") depth++;
    if (matchedText === "}") depth--;
    if (ending) paragraphCount += ending === "page" ? FULL_PAGE.lines / 2 : 1;
    // Deeper groups are headers, text boxes and the like, which do not fill the page.
    if (depth === 0 || (ending && paragraphCount > FULL_PAGE.lines && depth <= 3)) {
      return text.slice(0, token.lastIndex) + "}".repeat(depth);
    }
  }
  return undefined;
}

/**
 * Makes a field of unknown kind show its saved text, strips object data so that the saved preview shows, and hides
 * deleted text.
 */
function sanitizeRtf(text: string): string {
  return text
    .replace(UNSAFE_FIELD, "\\fldinst FROZEN ")
    .replace(OBJECT_OR_COMMENT, "\\*\\skipped")
    .replace(/\\deleted(?![a-zA-Z])/g, "\\v")
    .replace(/\\(object|result|chatn|revised|(rev|cr)(auth|dttm|date)(del)?)(?![a-zA-Z])/g, "\\skipped");
}
