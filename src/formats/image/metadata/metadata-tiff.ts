import { TAG, type TiffDirectory } from "../../../parsers/tiff.ts";

/** The metadata blocks found in a file. */
export interface MetadataBlocks {
  main?: TiffDirectory;
  exif?: TiffDirectory;
  gps?: TiffDirectory;
  xmp?: Buffer;
  iptc?: Buffer;
  /** Text values by EXIF tag, from a format that predates EXIF. */
  texts?: Map<number, string>;
}

interface Entry {
  tag: number;
  type: number;
  count: number;
  bytes: Buffer;
}

const TYPE = { byte: 1, ascii: 2, long: 4, rational: 5, undefined: 7 };
/**
 * The description, make, model, artist and copyright, Windows' title and author, and two timestamps with their offsets.
 */
const TEXT_TAGS = [270, 271, 272, 315, 33432, 40091, 40093, 36867, 36868, 36881, 36882];
/** Latitude and longitude, each with its hemisphere. */
const GPS_TAGS = [1, 2, 3, 4];

/** Builds a TIFF with only the fields that metadata is read from. In a TIFF or RAW file they may be gigabytes apart. */
export async function buildMetadataTiff(blocks: MetadataBlocks): Promise<Buffer> {
  const { main, exif, gps, xmp, iptc, texts } = blocks;
  // Only the coordinates have a byte order.
  const littleEndian = gps?.littleEndian ?? true;
  const encodeUint = (value: number, size: number) => {
    const bytes = Buffer.alloc(size);
    bytes.writeUIntBE(value, 0, size);
    return littleEndian ? bytes.reverse() : bytes;
  };
  const createEntry = (tag: number, type: number, bytes?: Buffer): Entry[] =>
    bytes?.length ? [{ tag, type, bytes, count: Math.floor(bytes.length / (BYTES_BY_TYPE[type] ?? 1)) }] : [];
  const copyEntries = async (directory: TiffDirectory | undefined, tags: number[]) => {
    const copyEntry = async (tag: number) =>
      createEntry(tag, directory?.getField(tag)?.type ?? 0, await directory?.readBytes(tag));
    return (await Promise.all(tags.map(copyEntry))).flat();
  };
  const encodeDirectory = (start: number, entries: Entry[]) => {
    let nextValueOffset = start + 2 + 12 * entries.length + 4;
    const values: Buffer[] = [];
    const table = entries.flatMap(({ tag, type, count, bytes }) => {
      const value = bytes.length > 4 ? encodeUint(nextValueOffset, 4) : Buffer.concat([bytes], 4);
      if (bytes.length > 4) nextValueOffset += bytes.length;
      if (bytes.length > 4) values.push(bytes);
      return [encodeUint(tag, 2), encodeUint(type, 2), encodeUint(count, 4), value];
    });
    return Buffer.concat([encodeUint(entries.length, 2), ...table, encodeUint(0, 4), ...values]);
  };

  const coordinates = encodeDirectory(8, await copyEntries(gps, GPS_TAGS));
  const start = 8 + coordinates.length;
  const entries = [
    ...(await copyEntries(main, TEXT_TAGS)),
    ...(await copyEntries(exif, TEXT_TAGS)),
    ...[...(texts ?? [])].flatMap(([tag, text]) => createEntry(tag, TYPE.ascii, Buffer.from(`${text}\0`))),
    ...createEntry(TAG.xmp, TYPE.byte, xmp),
    ...createEntry(TAG.iptc, TYPE.undefined, iptc),
    ...createEntry(TAG.gps, TYPE.long, encodeUint(8, 4)),
  ];
  const header = [Buffer.from(littleEndian ? "II" : "MM"), encodeUint(42, 2), encodeUint(start, 4)];
  return Buffer.concat([...header, coordinates, encodeDirectory(start, entries)]);
}

const BYTES_BY_TYPE: Record<number, number> = { [TYPE.long]: 4, [TYPE.rational]: 8 };
