import { throwCorruptError } from "../../../common/decode-errors.ts";
import type { Size } from "../../../common/geometry.ts";
import type { Source } from "../../../common/source.ts";
import { MiB } from "../../../common/units.ts";
import { readInt32LE, readUint32LE } from "../../../parsers/integers.ts";

/** The first part of an OpenEXR file. The size is that of its display window, with square pixels. */
export interface ExrHeader extends Size {
  /** The size in stored pixels, which may not be square. */
  stored: Size;
  /** Fully qualified, as in "ViewLayer.Combined.R". */
  channels: string[];
  /** The x and y of red, green, blue and white. Defaults to those of sRGB. */
  chromaticities?: number[];
  flags: number;
  /** File offset of the chunk offset table. */
  tableOffset: number;
}

/** Renderers write the names of all their objects into the header. */
const MAX_HEADER_BYTES = 4 * MiB;
const TYPICAL_HEADER_BYTES = MiB / 16;
const MAX_TABLE_BYTES = 2 * MiB;
const FLAG = { tiled: 0x200, deep: 0x800, multipart: 0x1000 };
/** The type and sampling fields that follow a channel's name. */
const CHANNEL_FIELD_BYTES = 16;
/** More extreme pixel aspect ratios are treated as invalid. */
const MAX_PIXEL_ASPECT_RATIO = 8;

export async function readExrHeader(source: Source): Promise<ExrHeader> {
  const { attributes, tableOffset, flags } =
    parseHeaders(await source.read(0, TYPICAL_HEADER_BYTES)) ??
    parseHeaders(await source.read(0, MAX_HEADER_BYTES)) ??
    throwCorruptError();
  const window = attributes.get("displayWindow") ?? throwCorruptError();
  const readSide = (offset: number) => readInt32LE(window, offset + 8) - readInt32LE(window, offset) + 1;
  const stored = { width: readSide(0), height: readSide(4) };
  if (stored.width < 1 || stored.height < 1) throwCorruptError();
  const [ratio = 1] = parseFloats(attributes.get("pixelAspectRatio"), 1) ?? [];
  const aspect = ratio >= 1 / MAX_PIXEL_ASPECT_RATIO && ratio <= MAX_PIXEL_ASPECT_RATIO ? ratio : 1;
  return {
    width: Math.round(stored.width * Math.max(1, aspect)),
    height: Math.round(stored.height / Math.min(1, aspect)),
    ...{ stored, flags, tableOffset },
    channels: parseChannelNames(attributes.get("channels") ?? throwCorruptError()),
    chromaticities: parseFloats(attributes.get("chromaticities"), 8),
  };
}

/** Throws unless the last chunk ends within the file. FFmpeg would render missing chunks as black. */
export async function assertExrComplete(source: Source, { tableOffset, flags }: ExrHeader): Promise<void> {
  const table = await source.read(tableOffset, Math.min(MAX_TABLE_BYTES, source.size - tableOffset));
  // The table has no length field, and ends where the first chunk starts.
  let [first, last] = [Infinity, 0];
  for (let offset = 0; offset + 8 <= table.length && tableOffset + offset < first; offset += 8) {
    const position = Number(table.readBigUInt64LE(offset));
    [first, last] = [Math.min(first, position), Math.max(last, position)];
  }
  if (first <= tableOffset || last >= source.size) throwCorruptError();
  // For a multipart or deep file, the type of the last chunk is not known here.
  if (flags & (FLAG.multipart | FLAG.deep)) return;
  const lengthOffset = flags & FLAG.tiled ? 16 : 4;
  if (last + lengthOffset + 4 + readUint32LE(await source.read(last, 20), lengthOffset) > source.size)
    throwCorruptError();
}

/**
 * Each attribute is a name, a type, a length and a value. Returns `undefined` if `bytes` ends before the headers do.
 */
function parseHeaders(bytes: Buffer) {
  const flags = readUint32LE(bytes, 4);
  const attributes = new Map<string, Buffer>();
  for (let offset = 8, part = 0; offset < bytes.length; ) {
    if (bytes[offset] === 0) {
      offset++;
      part++;
      if (!(flags & FLAG.multipart)) return { attributes, flags, tableOffset: offset };
      if (bytes[offset] === 0) return { attributes, flags, tableOffset: offset + 1 };
    }
    const nameEnd = bytes.indexOf(0, offset);
    const typeEnd = bytes.indexOf(0, nameEnd + 1);
    if (nameEnd < 0 || typeEnd < 0 || typeEnd + 5 > bytes.length) break;
    const end = typeEnd + 5 + readUint32LE(bytes, typeEnd + 1);
    if (part === 0)
      attributes.set(bytes.toString("latin1", offset, nameEnd), bytes.subarray(typeEnd + 5, end));
    offset = end;
  }
  return undefined;
}

function parseChannelNames(list: Buffer): string[] {
  const names: string[] = [];
  for (let offset = 0, end = list.indexOf(0); end > offset; end = list.indexOf(0, offset)) {
    names.push(list.toString("utf8", offset, end));
    offset = end + 1 + CHANNEL_FIELD_BYTES;
  }
  return names;
}

function parseFloats(value: Buffer | undefined, count: number): number[] | undefined {
  if (value?.length !== 4 * count) return undefined;
  return Array.from({ length: count }, (_, index) => value.readFloatLE(4 * index));
}
