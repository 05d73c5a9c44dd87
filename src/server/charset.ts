import { isUtf8 } from "node:buffer";
import type { Source } from "../common/source.ts";
import { KiB } from "../common/units.ts";
import { MAX_TEXT_READ_BYTES } from "../formats/is-text.ts";
import { createLazyImport } from "../platform/lazy-import.ts";

const importDetector = createLazyImport(() => import("../parsers/decode-text.ts"));

/** Bounds the time that the detector blocks the event loop. */
const MAX_DETECTION_BYTES = 16 * KiB;
/** The labels that browsers accept, for the detector's names that they do not. */
const CHARSET_LABELS: Record<string, string> = { cp874: "windows-874", cp932: "shift_jis", cp949: "euc-kr" };

/** Returns the `charset` parameter for a text file, from its first `MAX_TEXT_READ_BYTES` bytes. */
export async function detectCharset(source: Source): Promise<string> {
  const bytes = await source.read(0, MAX_TEXT_READ_BYTES);
  // A truncated read may end inside a character.
  const trimLengths = bytes.length < source.size ? [0, 1, 2, 3] : [0];
  const isValidUtf8 = trimLengths.some((length) => isUtf8(bytes.subarray(0, bytes.length - length)));
  // UTF-16, UTF-32 and ISO-2022-JP can be valid UTF-8 too.
  const hasNul = bytes.includes(0);
  if (isValidUtf8 && !hasNul && !bytes.includes("\x1b$B")) return "utf-8";

  // A long ASCII prefix carries no information about the encoding.
  const firstNonAscii = hasNul ? 0 : bytes.findIndex((byte) => byte > 0x7f || byte === 0x1b);
  const start = firstNonAscii < KiB ? 0 : firstNonAscii - KiB;
  const { detectEncoding } = await importDetector();
  const encoding = detectEncoding(bytes.subarray(start, start + MAX_DETECTION_BYTES)).toLowerCase();
  if (encoding === "utf-16") return bytes[0] === 0xfe ? "utf-16be" : "utf-16le";
  if (encoding === "ascii" || encoding.startsWith("utf-8")) return "utf-8";
  return CHARSET_LABELS[encoding] ?? encoding.replace(/^(utf-\d+)-/, "$1").replace(/^cp(?=125)/, "windows-");
}
