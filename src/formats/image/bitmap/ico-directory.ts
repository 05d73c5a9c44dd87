import type { Size } from "../../../common/geometry.ts";
import { readInt32LE, readUint16LE, readUint32BE, readUint32LE } from "../../../parsers/integers.ts";
import { signatures } from "../signatures.ts";

/** Returns the byte range of each image in an icon file. */
export function parseIconRanges(directory: Buffer): { start: number; length: number }[] {
  return Array.from({ length: readUint16LE(directory, 4) }, (_, index) => ({
    start: readUint32LE(directory, 18 + 16 * index),
    length: readUint32LE(directory, 14 + 16 * index),
  }));
}

/**
 * Reads the image's own header: the directory's sizes stop at 256 pixels, and a cursor's directory has no bit depth.
 */
export function parseIconHeader(image: Buffer): Size & { bits: number } {
  if (signatures.png(image))
    return { width: readUint32BE(image, 16), height: readUint32BE(image, 20), bits: 32 };
  // The height includes the mask, which follows the color data.
  const height = Math.ceil(readUint32LE(image, 8) / 2);
  return { width: readInt32LE(image, 4), height, bits: readUint16LE(image, 14) };
}
