// Constants shared by the detection and the parsing of stored messages.
import { MiB } from "../../common/units.ts";

export const MAX_MESSAGE_BYTES = 128 * MiB;

/** What may precede a message: a byte order mark, blank lines, and the length that Apple Mail adds. */
export const PREAMBLE = /^(?:\xef\xbb\xbf)?\s*(?:(\d{1,10}) *\r?\n)?/;
/** The "From " line that starts each message of an mbox file (RFC 4155). */
export const FROM_LINE = /From \S+ [^\n]{0,64}\d:\d\d[^\n]{0,64}\n(?=[!-9;-~]{1,76}:)/;
