import { isUtf8 } from "node:buffer";
import { KiB } from "../common/units.ts";

/** How many bytes of a text file are read for its thumbnail. */
export const MAX_TEXT_READ_BYTES = 256 * KiB;

/** Whether the first bytes of a file are text, in any encoding. */
export function isText(head: Buffer): boolean {
  // UTF-16 and UTF-32, in both byte orders.
  const isWide = (unitBytes: number) =>
    isWideText(head, unitBytes, "readUIntLE") || isWideText(head, unitBytes, "readUIntBE");
  return isByteText(head) || isWide(2) || isWide(4);
}

/** The fraction of control codes that text may contain. Random bytes contain 9%. */
const MAX_CONTROL_FRACTION = 0.02;

function isByteText(head: Buffer): boolean {
  const firstNul = head.indexOf(0);
  // Exports and logs contain stray NULs, but not on the first line, where binary headers have them.
  if (firstNul >= 0 && !head.subarray(0, firstNul).includes("\n")) return false;
  let length = head.length;
  while (head[length - 1] === 0) length--;
  let controlCount = 0;
  for (let offset = 0; offset < length; offset++) if (isControl(head[offset] as number)) controlCount++;

  // The head may end inside a character.
  const isUtf8Without = (byteCount: number) =>
    length > 4 * byteCount && isUtf8(head.subarray(0, length - byteCount));
  if ([0, 1, 2, 3].some(isUtf8Without))
    return controlCount <= length * MAX_CONTROL_FRACTION + Math.min(4, length / 8);
  const isPadding = /([\x80-\xff])\1{255}/.test(head.toString("latin1"));
  return firstNul < 0 && controlCount <= length * MAX_CONTROL_FRACTION && !isPadding;
}

function isWideText(head: Buffer, unitBytes: number, readMethod: "readUIntLE" | "readUIntBE"): boolean {
  const count = Math.floor(head.length / unitBytes);
  let [controlCount, spaceCount, asciiCount] = [0, 0, 0];
  let expectsLowSurrogate = false;
  for (let index = 0; index < count; index++) {
    const unit = head[readMethod](index * unitBytes, unitBytes);
    const isLowSurrogate = unit >= 0xdc00 && unit <= 0xdfff;
    if (unit > 0x10ffff || unit === 0xffff || isLowSurrogate !== expectsLowSurrogate) return false;
    expectsLowSurrogate = unit >= 0xd800 && unit <= 0xdbff;
    if (isControl(unit) && (index < 4 || ++controlCount > count * MAX_CONTROL_FRACTION)) return false;
    if (unit === 0x20 || unit === 0x0a || unit === 0x0d) spaceCount++;
    if (unit < 0x7f) asciiCount++;
  }
  const hasBom = count > 0 && head[readMethod](0, unitBytes) === 0xfeff;
  return hasBom || (count >= 4 && (spaceCount > count / 200 || asciiCount === count));
}

/** Bell, backspace, whitespace, DOS end-of-file and escape are normal in text. */
function isControl(code: number): boolean {
  return code < 7 || (code > 13 && code < 32 && code !== 26 && code !== 27);
}
