import { ignoreUnlessRetryable, throwCorruptError } from "../../../common/decode-errors.ts";
import type { Source } from "../../../common/source.ts";
import { type Box, FieldReader, findBoxBody, parseBoxes, readFileBox } from "../../../parsers/boxes.ts";
import {
  readInt32LE,
  readUint16LE,
  readUint32BE,
  readUint32LE,
  readUint64BE,
} from "../../../parsers/integers.ts";
import { openTiff, TAG } from "../../../parsers/tiff.ts";
import { ADOBE_RGB } from "../adobe-rgb.ts";
import type { Extent, RawContents } from "./contents.ts";

const UUID_BYTES = 16;
/** The offset from the type of the PRVW box to its JPEG. The four bytes before the JPEG are its length. */
const PREVIEW_HEADER_BYTES = 20;
/** The ID of the CTBO table entry that points to the screen-sized preview. */
const PREVIEW_ENTRY = 2;
const COLOR_SPACE = { tag: 0xb4, adobeRgb: 2 };

/** Reads Canon's CR3, an ISOBMFF file. Its first track is a full-size JPEG, unless the camera was set to HDR. */
export async function readCr3(source: Source): Promise<RawContents> {
  const { movie, canon, openDirectory } = await readCr3Boxes(source);
  const tracks = movie.filter(({ type }) => type === "trak").flatMap(getFirstSample);
  if (tracks.some(({ position, length }) => position + length > source.size)) throwCorruptError();

  const [exif, makerNote] = [await openDirectory("CMT1"), await openDirectory("CMT3")];
  return {
    jpegs: [...tracks, ...(await findScreenPreview(canon, source))],
    orientation: await exif.readNumber(TAG.orientation),
    space: (await makerNote.readNumber(COLOR_SPACE.tag)) === COLOR_SPACE.adobeRgb ? ADOBE_RGB : undefined,
  };
}

/** Returns the children of a CR3's `moov` box, and of Canon's `uuid` box among them. */
export async function readCr3Boxes(source: Source) {
  const movie = parseBoxes(await readFileBox(source, "moov"));
  const canon = parseBoxes(findBoxBody(movie, "uuid")?.subarray(UUID_BYTES));
  /** Opens the TIFF directory in Canon's box of `type`, from CMT1 to CMT4. */
  const openDirectory = (type: string) => openTiff(findBoxBody(canon, type) ?? Buffer.alloc(0));
  return { movie, canon, openDirectory };
}

function getFirstSample(track: Box): Extent[] {
  const table = parseBoxes(findBoxBody(parseBoxes(track.body), "mdia", "minf", "stbl"));
  const [sizes, positions] = [findBoxBody(table, "stsz"), findBoxBody(table, "co64")];
  if (!sizes || !positions) return [];
  const position = readUint64BE(positions, 8);
  return [{ position, length: readUint32BE(sizes, 4) || readUint32BE(sizes, 12) }];
}

async function findScreenPreview(canon: Box[], source: Source): Promise<Extent[]> {
  const table = new FieldReader(findBoxBody(canon, "CTBO") ?? Buffer.alloc(4));
  const entries = table.readList(table.readUint(4), () => ({
    id: table.readUint(4),
    position: table.readUint(8),
    length: table.readUint(8),
  }));
  const start = entries.find(({ id }) => id === PREVIEW_ENTRY)?.position ?? 0;
  const head = await source.read(Math.min(start, source.size), 128);
  const typeOffset = head.indexOf("PRVW");
  if (typeOffset < 0) return [];
  const jpegOffset = typeOffset + PREVIEW_HEADER_BYTES;
  return [{ position: start + jpegOffset, length: readUint32BE(head, jpegOffset - 4) }];
}

const RECORD = {
  jpeg: 0x2007,
  thumbnail: 0x2008,
  properties: 0x300a,
  imageInfo: 0x1810,
  time: 0x180e,
  camera: 0x2807,
  names: 0x080a,
};
const EXIF = { make: 271, model: 272, takenAt: 36867 };
const ORIENTATION_BY_DEGREES: Record<number, number> = { 0: 1, 90: 6, 180: 3, 270: 8 };

/** Reads Canon's CRW. In its CIFF format, a heap is a block of records that ends with their table. */
export async function readCrw(source: Source): Promise<RawContents> {
  const { records, orientation } = await readCrwProperties(source);
  return { jpegs: [RECORD.jpeg, RECORD.thumbnail].flatMap((type) => records.get(type) ?? []), orientation };
}

/** `texts` is keyed by the equivalent EXIF tag. */
export async function readCrwProperties(source: Source) {
  const position = readUint32LE(await source.read(2, 4), 0);
  const records = await readHeap(source, { position, length: source.size - position });
  const properties = await readHeap(source, records.get(RECORD.properties) ?? throwCorruptError());
  const readRecord = (record?: Extent) => record && source.read(record.position, Math.min(record.length, 64));
  const info = await readRecord(properties.get(RECORD.imageInfo));
  const time = await readRecord(properties.get(RECORD.time));
  const camera = properties.get(RECORD.camera);
  const cameraRecords = camera && (await readHeap(source, camera).catch(ignoreUnlessRetryable));
  const [make = "", model = ""] =
    (await readRecord(cameraRecords?.get(RECORD.names)))?.toString("latin1").split("\0") ?? [];
  // The timestamp is in the camera's local time, with no time zone.
  const takenAt =
    time && time.length >= 4 ? new Date(1000 * readUint32LE(time, 0)).toISOString().slice(0, 19) : "";
  return {
    records,
    size: info && { width: readUint32LE(info, 0), height: readUint32LE(info, 4) },
    orientation: ORIENTATION_BY_DEGREES[((info ? readInt32LE(info, 12) : 0) + 360) % 360],
    texts: new Map([
      [EXIF.make, make],
      [EXIF.model, model],
      [EXIF.takenAt, takenAt],
    ]),
  };
}

async function readHeap(source: Source, { position, length }: Extent): Promise<Map<number, Extent>> {
  const tableOffset = position + readUint32LE(await source.read(position + length - 4, 4), 0);
  const table = await source.read(tableOffset, 2 + 10 * 256);
  const records = new Map<number, Extent>();
  const end = 2 + 10 * readUint16LE(table, 0);
  for (let offset = 2; offset < end; offset += 10) {
    records.set(readUint16LE(table, offset), {
      length: readUint32LE(table, offset + 2),
      position: position + readUint32LE(table, offset + 6),
    });
  }
  return records;
}
