import { throwCorruptError } from "../../common/decode-errors.ts";
import { decodePages } from "../../image/animation/pages.ts";
import { createBufferDecoder, loadHeader } from "../../image/pixels/load.ts";

const EXTENSION = 0x21;
const IMAGE = 0x2c;

export const decodeImage = createBufferDecoder(async (bytes, box, context, time) => {
  const image = await loadHeader(bytes, context);
  return isTruncated(bytes) ? throwCorruptError() : decodePages(image, box, context, time);
});

export { readFrames } from "../../image/animation/pages.ts";

/**
 * sharp treats the frames before a truncation as the entire animation. A missing trailer alone is common and harmless.
 */
function isTruncated(bytes: Buffer): boolean {
  const getPaletteBytes = (flags = 0) => (flags & 0x80 ? 6 << (flags & 7) : 0);
  let offset = 13 + getPaletteBytes(bytes[10]);
  while (bytes[offset] === EXTENSION || bytes[offset] === IMAGE) {
    offset += bytes[offset] === IMAGE ? 11 + getPaletteBytes(bytes[offset + 9]) : 2;
    while (bytes[offset]) offset += 1 + (bytes[offset] as number);
    offset++;
  }
  return offset > bytes.length;
}
