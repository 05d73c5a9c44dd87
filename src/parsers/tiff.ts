import type { Size } from "../common/geometry.ts";
import type { Source } from "../common/source.ts";

export type ReadRange = Source["read"];

export const TAG = {
  subfileType: 254,
  width: 256,
  height: 257,
  bitsPerSample: 258,
  compression: 259,
  photometric: 262,
  stripOffsets: 273,
  orientation: 274,
  samplesPerPixel: 277,
  rowsPerStrip: 278,
  stripBytes: 279,
  xResolution: 282,
  yResolution: 283,
  planarConfiguration: 284,
  tileWidth: 322,
  tileLength: 323,
  tileOffsets: 324,
  tileBytes: 325,
  subDirectories: 330,
  extraSamples: 338,
  jpegTables: 347,
  jpegOffset: 513,
  jpegBytes: 514,
  subsampling: 530,
  xmp: 700,
  iptc: 33723,
  exif: 34665,
  icc: 34675,
  gps: 34853,
  makerNote: 37500,
  exifWidth: 40962,
  exifHeight: 40963,
  interoperability: 40965,
  dngVersion: 50706,
} as const;

/** Any other field type is read as bytes. */
const BYTES_BY_FIELD_TYPE: Record<number, number> = { 3: 2, 4: 4, 5: 4, 8: 2, 9: 4, 13: 4 };
/** A rational is read as two numbers: numerator and denominator. */
const RATIONAL = 5;
const MAX_VALUES = 1 << 16;

interface Field {
  type: number;
  size: number;
  count: number;
  /** The offset of its values. */
  position: number;
}

/** One image file directory (IFD) of the TIFF structure, which EXIF and most camera RAW formats also use. */
export interface TiffDirectory {
  getField(tag: number): Field | undefined;
  readBytes(tag: number): Promise<Buffer>;
  readNumbers(tag: number): Promise<number[]>;
  readNumber(tag: number): Promise<number | undefined>;
  /** Like `readNumber`, but returns `defaultValue` if the tag is missing. */
  readNumberOr(tag: number, defaultValue: number): Promise<number>;
  /** Reads two tags as a size, by default ImageWidth and ImageLength. A missing side is 0. */
  readSize(widthTag?: number, heightTag?: number): Promise<Size>;
  /** Like `readNumbers`, but divides each rational's numerator by its denominator. */
  readValues(tag: number): Promise<number[]>;
  /** Reads the directory that `tag` points to. */
  readChild(tag: number): Promise<TiffDirectory>;
  /** Reads the directory at `position` in the same structure. */
  readDirectoryAt(position: number): Promise<TiffDirectory>;
  /** The offset of the next directory, or 0. */
  nextOffset: number;
  littleEndian: boolean;
}

/** Reads the first directory of a TIFF structure at offset 0. Missing or truncated data reads as empty. */
export async function openTiff(input: ReadRange | Buffer): Promise<TiffDirectory> {
  const read: ReadRange = Buffer.isBuffer(input)
    ? async (offset, length) => input.subarray(offset, offset + length)
    : input;
  const head = await read(0, 8);
  const littleEndian = head[0] === 0x49;
  return readDirectory(read, littleEndian, readUintOrZero(head, 4, 4, littleEndian));
}

export async function readDirectory(
  read: ReadRange,
  littleEndian: boolean,
  start: number,
): Promise<TiffDirectory> {
  const fieldCount = start > 0 ? readUintOrZero(await read(start, 2), 0, 2, littleEndian) : 0;
  const table = fieldCount > 0 ? await read(start + 2, 12 * fieldCount + 4) : Buffer.alloc(0);
  const readTableUint = (offset: number, size: number) => readUintOrZero(table, offset, size, littleEndian);
  const fields = new Map<number, Field>();
  for (let offset = 0; offset + 12 <= table.length; offset += 12) {
    const type = readTableUint(offset + 2, 2);
    const size = BYTES_BY_FIELD_TYPE[type] ?? 1;
    const count = readTableUint(offset + 4, 4) * (type === RATIONAL ? 2 : 1);
    const position = size * count <= 4 ? start + 2 + offset + 8 : readTableUint(offset + 8, 4);
    fields.set(readTableUint(offset, 2), { type, size, count, position });
  }

  const directory: TiffDirectory = {
    littleEndian,
    nextOffset: readTableUint(12 * fieldCount, 4),
    getField: (tag) => fields.get(tag),
    async readBytes(tag) {
      const { position = 0, size = 0, count = 0 } = fields.get(tag) ?? {};
      const length = size * Math.min(count, MAX_VALUES);
      const inlineOffset = position - start - 2;
      return length <= 4 ? table.subarray(inlineOffset, inlineOffset + length) : read(position, length);
    },
    async readNumbers(tag) {
      const bytes = await directory.readBytes(tag);
      const size = fields.get(tag)?.size ?? 1;
      return Array.from({ length: bytes.length / size }, (_, index) =>
        readUintOrZero(bytes, index * size, size, littleEndian),
      );
    },
    readNumber: async (tag) => (await directory.readNumbers(tag))[0],
    readNumberOr: async (tag, defaultValue) => (await directory.readNumber(tag)) ?? defaultValue,
    readSize: async (widthTag = TAG.width, heightTag = TAG.height) => ({
      width: await directory.readNumberOr(widthTag, 0),
      height: await directory.readNumberOr(heightTag, 0),
    }),
    async readValues(tag) {
      const numbers = await directory.readNumbers(tag);
      if (fields.get(tag)?.type !== RATIONAL) return numbers;
      return numbers.flatMap((value, index) => (index % 2 ? [] : value / (numbers[index + 1] || 1)));
    },
    readChild: async (tag) => directory.readDirectoryAt(await directory.readNumberOr(tag, 0)),
    readDirectoryAt: (position) => readDirectory(read, littleEndian, position),
  };
  return directory;
}

function readUintOrZero(bytes: Buffer, offset: number, size: number, littleEndian: boolean): number {
  if (offset + size > bytes.length) return 0;
  return littleEndian ? bytes.readUIntLE(offset, size) : bytes.readUIntBE(offset, size);
}
