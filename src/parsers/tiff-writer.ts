import type { Size } from "../common/geometry.ts";
import { TAG } from "./tiff.ts";

/** The PhotometricInterpretation of each color model, and its channel count without alpha. */
export const COLOR_MODELS = {
  grey: { photometric: 1, colorChannelCount: 1 },
  rgb: { photometric: 2, colorChannelCount: 3 },
  cmyk: { photometric: 5, colorChannelCount: 4 },
  lab: { photometric: 8, colorChannelCount: 3 },
};

export interface TiffContent extends Size {
  data: Uint8Array;
  channels: number;
  model: keyof typeof COLOR_MODELS;
  icc?: Uint8Array;
}

const LONG = 4;
const UNDEFINED = 7;
const IFD_BYTES = 256;

/** The first page follows immediately. */
export const TIFF_HEADER = Buffer.from("II*\0\x08\0\0\0", "latin1");

/** Wraps 8-bit pixels in an uncompressed TIFF, the cheapest way to pass their color model and profile to sharp. */
export function encodeTiff(content: TiffContent): Buffer {
  return Buffer.concat([TIFF_HEADER, ...encodeTiffPage(content)]);
}

/** Returns the chunks of one page that starts at file offset `position`. The next page, if any, follows them. */
export function encodeTiffPage(
  { data, width, height, channels, model, icc = new Uint8Array() }: TiffContent,
  { position = TIFF_HEADER.length, isDeflated = false, isLast = true } = {},
): Uint8Array[] {
  const dataOffset = position + IFD_BYTES + icc.length;
  const entries: [tag: number, type: number, count: number, value: number][] = [
    [TAG.width, LONG, 1, width],
    [TAG.height, LONG, 1, height],
    [TAG.bitsPerSample, LONG, 1, 8],
    [TAG.compression, LONG, 1, isDeflated ? 8 : 1],
    [TAG.photometric, LONG, 1, COLOR_MODELS[model].photometric],
    [TAG.stripOffsets, LONG, 1, dataOffset],
    [TAG.samplesPerPixel, LONG, 1, channels],
    [TAG.stripBytes, LONG, 1, data.length],
  ];
  if (channels > COLOR_MODELS[model].colorChannelCount) entries.push([TAG.extraSamples, LONG, 1, 2]); // Alpha, not premultiplied.
  if (icc.length > 4) entries.push([TAG.icc, UNDEFINED, icc.length, position + IFD_BYTES]);
  const directory = Buffer.alloc(IFD_BYTES);
  let offset = directory.writeUInt16LE(entries.length);
  for (const [tag, type, count, value] of entries) {
    offset = directory.writeUInt16LE(type, directory.writeUInt16LE(tag, offset));
    offset = directory.writeUInt32LE(value, directory.writeUInt32LE(count, offset));
  }
  directory.writeUInt32LE(isLast ? 0 : dataOffset + data.length, offset);
  return [directory, icc, data];
}
