import { throwCorruptError } from "../../../common/decode-errors.ts";
import { ProofsheetError } from "../../../common/errors.ts";
import type { Size } from "../../../common/geometry.ts";
import type { Raster } from "../../../image/raster.ts";
import { readInt32LE, readUint8, readUint16LE, readUint32LE } from "../../../parsers/integers.ts";

/** The device-independent bitmap in BMP files and icons. */
export interface Dib extends Size {
  topDown: boolean;
  bits: number;
  /** Uncompressed rows, run-length encoding, or an embedded JPEG or PNG file. */
  coding: "raw" | "rle" | "embedded";
  /** Red, green, blue and alpha bit masks, for 16 or more bits per pixel. */
  masks: number[];
  /** Blue, green and red of each color, `paletteStep` bytes apart. */
  palette: Buffer;
  paletteStep: number;
  /** Combined byte length of the header, masks and palette. */
  length: number;
  icc?: Buffer;
}

const CORE_HEADER_BYTES = 12;
const CODINGS = ["raw", "rle", "rle", "raw", "embedded", "embedded", "raw"] as const;
const MASK_COUNT_BY_COMPRESSION: Record<number, number> = { 3: 3, 6: 4 };
const DEFAULT_MASKS = { 16: [0x7c00, 0x3e0, 0x1f, 0], 32: [0xff0000, 0xff00, 0xff, 0xff000000] };

export function readDib(bytes: Buffer): Dib {
  const headerLength = readUint32LE(bytes, 0);
  const isCoreHeader = headerLength === CORE_HEADER_BYTES;
  const readField = (offset: number) => (offset + 4 <= headerLength ? readUint32LE(bytes, offset) : 0);
  const width = isCoreHeader ? readUint16LE(bytes, 4) : readInt32LE(bytes, 4);
  const height = isCoreHeader ? readUint16LE(bytes, 6) : readInt32LE(bytes, 8);
  const bits = readUint16LE(bytes, isCoreHeader ? 10 : 14);
  const compression = readField(16);
  const coding = CODINGS[compression];
  if (width <= 0 || height === 0) throwCorruptError();
  const depths = coding === "rle" ? [4, 8] : [1, 2, 4, 8, 16, 24, 32];
  const maskCount = MASK_COUNT_BY_COMPRESSION[compression] ?? 0;
  // OS/2 reuses the compression codes of bit masks and JPEG for fax coding and 24-bit RLE.
  const isOs2Coding = headerLength === 64 && compression > 2;
  if (!coding || (coding !== "embedded" && !depths.includes(bits)) || isOs2Coding)
    throw new ProofsheetError("unsupported", "The bitmap's compression or bit depth is not supported.");

  const readMask = (index: number) =>
    index < maskCount ? readUint32LE(bytes, 40 + 4 * index) : readField(52);
  const paletteStart = Math.max(headerLength, maskCount && 40 + 4 * maskCount);
  const paletteStep = isCoreHeader ? 3 : 4;
  const length = paletteStart + paletteStep * (readField(32) || (bits <= 8 ? 2 ** bits : 0));
  const hasProfile = headerLength === 124 && bytes.toString("latin1", 56, 60) === "DEBM";
  return {
    ...{ width, height: Math.abs(height), topDown: height < 0, bits, coding, paletteStep, length },
    masks: maskCount ? [0, 1, 2, 3].map(readMask) : DEFAULT_MASKS[bits === 16 ? 16 : 32],
    palette: bytes.subarray(paletteStart, length),
    icc: hasProfile ? bytes.subarray(readField(112), readField(112) + readField(116)) : undefined,
  };
}

/** Rows are padded to four bytes. */
export function computeStride(width: number, bits: number): number {
  return Math.ceil((width * bits) / 32) * 4;
}

type RowReader = (stored: Buffer, row: Uint8Array) => void;

/** Returns a bitmap's pixels, top row first: RGBA if it has usable alpha, else RGB. */
export function readRows(dib: Dib, data: Buffer): Raster {
  const { width, height, bits, coding, masks } = dib;
  const stored = coding === "rle" ? decodeRle(dib, data) : data;
  const stride = coding === "rle" ? width : computeStride(width, bits);
  // Some writers omit the last row's padding.
  if (stored.length < stride * (height - 1) + (width * bits) / 8) throwCorruptError();
  const alphaMask = bits === 16 || bits === 32 ? (masks[3] ?? 0) : 0;
  const channels = hasAlpha(stored.subarray(0, stride * height), bits / 8, alphaMask) ? 4 : 3;
  const readRow =
    bits <= 8 ? createPaletteReader(dib) : bits === 24 ? readBgr : createMaskReader(dib, channels);
  const pixels = new Uint8Array(width * height * channels);
  for (let y = 0; y < height; y++) {
    const sourceOffset = (dib.topDown ? y : height - 1 - y) * stride;
    readRow(stored.subarray(sourceOffset), pixels.subarray(y * width * channels, (y + 1) * width * channels));
  }
  return { data: pixels, width, height, channels };
}

/** Most writers fill the unused byte with zeros, which means opaque. */
function hasAlpha(stored: Buffer, bytesPerPixel: number, mask: number): boolean {
  for (let offset = 0; mask !== 0 && offset + bytesPerPixel <= stored.length; offset += bytesPerPixel) {
    if (stored.readUIntLE(offset, bytesPerPixel) & mask) return true;
  }
  return false;
}

const readBgr: RowReader = (stored, row) => {
  for (let offset = 0; offset < row.length; offset += 3) {
    row[offset] = stored[offset + 2] as number;
    row[offset + 1] = stored[offset + 1] as number;
    row[offset + 2] = stored[offset] as number;
  }
};

function createPaletteReader({ palette, paletteStep, coding, bits: declaredBits }: Dib): RowReader {
  const bits = coding === "rle" ? 8 : declaredBits;
  return (stored, row) => {
    for (let offset = 0, bit = 0; offset < row.length; offset += 3, bit += bits) {
      const paletteOffset =
        (((stored[bit >> 3] as number) >> (8 - bits - (bit & 7))) & ((1 << bits) - 1)) * paletteStep;
      row[offset] = palette[paletteOffset + 2] ?? 0;
      row[offset + 1] = palette[paletteOffset + 1] ?? 0;
      row[offset + 2] = palette[paletteOffset] ?? 0;
    }
  };
}

function createMaskReader({ masks, bits }: Dib, channels: number): RowReader {
  const bytesPerPixel = bits / 8;
  return (stored, row) => {
    const view = new DataView(stored.buffer, stored.byteOffset, stored.length);
    for (const [channel, mask] of masks.slice(0, channels).entries()) {
      const scale = 255 / mask;
      for (let offset = channel, from = 0; offset < row.length; offset += channels, from += bytesPerPixel) {
        const value = bytesPerPixel === 2 ? view.getUint16(from, true) : view.getInt32(from, true);
        row[offset] = ((value & mask) >>> 0) * scale + 0.5;
      }
    }
  };
}

/** The escape codes of run-length encoding. */
const [END_OF_ROW, END_OF_BITMAP, DELTA] = [0, 1, 2];

/** Decodes run-length encoding to one palette index per byte. Skipped pixels keep index 0. */
function decodeRle({ width, height, bits }: Dib, data: Buffer): Buffer {
  const indexes = Buffer.alloc(width * height);
  let [offset, x, y] = [0, 0, 0];
  const writePixels = (count: number, getByte: (pixel: number) => number) => {
    for (let pixel = 0; pixel < count && x < width; pixel++, x++) {
      indexes[y * width + x] =
        bits === 8 ? getByte(pixel) : (getByte(pixel >> 1) >> (pixel & 1 ? 0 : 4)) & 15;
    }
  };
  while (y < height && (y < height - 1 || x < width)) {
    const [count, value] = [readUint8(data, offset), readUint8(data, offset + 1)];
    offset += 2;
    if (count > 0) writePixels(count, () => value);
    else if (value === END_OF_BITMAP) break;
    else if (value === END_OF_ROW) [x, y] = [0, y + 1];
    else if (value === DELTA)
      [x, y, offset] = [x + readUint8(data, offset), y + readUint8(data, offset + 1), offset + 2];
    else {
      writePixels(value, (index) => readUint8(data, offset + index));
      offset += Math.ceil((value * bits) / 16) * 2;
    }
  }
  return indexes;
}
