// Produces ffprobe's information for an MP4 or MOV file, from a few small reads of its index.

import { ignoreUnlessRetryable } from "../common/decode-errors.ts";
import type { Size } from "../common/geometry.ts";
import type { Source } from "../common/source.ts";
import { KiB } from "../common/units.ts";
import {
  type BoxRange,
  findBox,
  findBoxBody,
  findBoxInBuffer,
  iterateBoxes,
  parseBoxes,
  parseMediaHeader,
  readHandlerType,
} from "../parsers/boxes.ts";
import { readInt32BE, readUint16BE, readUint32BE } from "../parsers/integers.ts";
import { type Aperture, BOXES_OFFSET, getMatrixOffset, parseAperture, SIZE_OFFSET } from "./aperture.ts";

/** A file's container, streams and tags, with FFmpeg's names. */
export interface Summary {
  container: string;
  duration?: number;
  /** `width` and `height` are before rotation and correction to square pixels. */
  video?: Size & { codec?: string; pixelAspect: number; isRotated: boolean; aperture?: Aperture };
  audioCodec?: string;
  /** Keyed by lowercase tag name. */
  tags: Map<string, string>;
}

const CODECS = indexByCode({
  h264: "avc1 avc3",
  hevc: "hvc1 hev1 dvh1 dvhe",
  av1: "av01",
  vp9: "vp09",
  prores: "apch apcn apcs apco ap4h ap4x",
  aac: "mp4a",
  alac: "alac",
  opus: "Opus",
  flac: "fLaC",
  ac3: "ac-3",
  eac3: "ec-3",
  pcm: "lpcm sowt twos in24 in32 fl32 ipcm",
});
const TAGS = indexByCode({
  title: "©nam",
  artist: "©ART ©aut",
  description: "desc ©des",
  comment: "©cmt",
  copyright: "cprt ©cpy",
  date: "©day",
  location: "©xyz",
  make: "©mak",
  model: "©mod",
});
/** The decoder settings in an `esds` box, if they are for AAC. MP3 uses the same sample entry code. */
const AAC_SETTINGS = /65736473(..)*?04(8.){0,3}..(40|6[678])1[45]/;
const SECONDS_TO_1970 = 2_082_844_800;
/** A larger box contains cover art or vendor data. */
const MAX_BOX_BYTES = 64 * KiB;

/** Returns `undefined` for another container, a fragmented file or a rare codec. */
export async function summarizeMovie(source: Source): Promise<Summary | undefined> {
  const movie = await findBox(source, ["moov"]);
  if (!movie || movie.end > source.size) return undefined;
  const summary: Summary = { container: "mov", tags: new Map() };
  for await (const box of iterateBoxes(source, movie)) {
    if (box.type === "mvex") return undefined;
    if (box.type === "mvhd") readHeader(await readSmallBox(source, box), summary);
    if (box.type === "trak" && !(await readTrack(source, box, summary))) return undefined;
    if (box.type === "udta" || box.type === "meta")
      await readTags(source, box, summary.tags).catch(ignoreUnlessRetryable);
  }
  const isComplete = summary.duration && summary.duration < Infinity && (summary.video || summary.audioCodec);
  return isComplete ? summary : undefined;
}

/** The header's duration is the playback duration, after any edits. */
function readHeader(header: Buffer, summary: Summary): void {
  const { creationTime, timescale, duration } = parseMediaHeader(header);
  if (duration !== 0xffffffff) summary.duration = duration / timescale;
  // Some writers count from 1970, and not from 1904.
  const date = new Date(1000 * (creationTime - (creationTime >= SECONDS_TO_1970 ? SECONDS_TO_1970 : 0)));
  summary.tags.set("creation_time", date.toJSON() ?? "");
}

/** Adds the track to `summary`. Returns false if it needs ffprobe instead. */
async function readTrack(source: Source, track: BoxRange, summary: Summary): Promise<boolean> {
  const handler = await readHandlerType(source, track);
  if (!(handler === "vide" && !summary.video) && !(handler === "soun" && !summary.audioCodec)) return true;
  const header = await readSmallBox(source, track, "tkhd");
  const description = await readSmallBox(source, track, "mdia", "minf", "stbl", "stsd");
  const codec = CODECS.get(description.toString("latin1", 12, 16));
  if (!codec || (readUint32BE(header, 0) & 1) === 0) return false;
  if (handler === "soun") {
    summary.audioCodec = codec;
    return codec !== "aac" || AAC_SETTINGS.test(description.toString("hex", 0, KiB));
  }
  const width = readUint16BE(description, SIZE_OFFSET);
  const height = readUint16BE(description, SIZE_OFFSET + 2);
  const aperture = parseAperture(description, header);
  const pasp = findBoxInBuffer(description, ["pasp"], BOXES_OFFSET);
  // The header ends with the display size. If only that differs, the stream's own aspect ratio decides.
  const hasStoredSize =
    readUint16BE(header, header.length - 8) === width && readUint16BE(header, header.length - 4) === height;
  const pixelAspect = pasp
    ? readUint32BE(description, pasp.start) / readUint32BE(description, pasp.start + 4)
    : 1;
  const isRotated = readInt32BE(header, getMatrixOffset(header)) === 0;
  summary.video = { width, height, codec, aperture, pixelAspect, isRotated };
  return (pasp !== undefined || hasStoredSize) && pixelAspect > 0 && pixelAspect < Infinity;
}

/** QuickTime stores text tags directly in `udta`. iTunes and phones store them in a list in `meta`. */
async function readTags(source: Source, parent: BoxRange, tags: Summary["tags"]): Promise<void> {
  if (parent.type === "meta") return readItemList(source, parent, tags);
  for await (const box of iterateBoxes(source, parent)) {
    const name = box.type.startsWith("©") && TAGS.get(box.type);
    if (box.type === "meta") await readItemList(source, box, tags);
    if (box.type === "loci") tags.set("location", parseLocationBox(await readSmallBox(source, box)));
    if (!name) continue;
    const body = await readSmallBox(source, box);
    // A language code below 0x400 is a Macintosh code, and implies the Macintosh encoding.
    const encoding = readUint16BE(body, 2) < 0x400 ? "macintosh" : "utf-8";
    tags.set(name, new TextDecoder(encoding).decode(body.subarray(4, 4 + readUint16BE(body, 0))));
  }
}

async function readItemList(source: Source, meta: BoxRange, tags: Summary["tags"]): Promise<void> {
  // Only MP4 starts this box with a version.
  const versionBytes = readUint32BE(await source.read(meta.start, 4), 0) === 0 ? 4 : 0;
  const inner = { ...meta, start: meta.start + versionBytes };
  const keys = parseBoxes((await readSmallBox(source, inner, "keys")).subarray(8));
  const list = await findBox(source, ["ilst"], inner);
  for await (const item of list ? iterateBoxes(source, list) : []) {
    const key = keys[Buffer.from(item.type, "latin1").readUInt32BE() - 1];
    const name = key?.body.toString().toLowerCase() ?? TAGS.get(item.type);
    const data = name && findBoxBody(parseBoxes(await readSmallBox(source, item)), "data");
    const isText = data && readUint32BE(data, 0) === 1;
    if (isText) tags.set(name, data.toString("utf8", 8));
  }
}

/** 3GPP's box has a language, a name and a role before its coordinates. The result is in ISO 6709. */
function parseLocationBox(loci: Buffer): string {
  const offset = loci.indexOf(0, 6) + 2;
  const formatCoordinate = (fixed: number) => `${fixed < 0 ? "" : "+"}${fixed / 0x10000}`;
  return formatCoordinate(readInt32BE(loci, offset + 4)) + formatCoordinate(readInt32BE(loci, offset));
}

/** Returns no bytes if the box at `path` in `parent` is missing or exceeds `MAX_BOX_BYTES`. */
async function readSmallBox(source: Source, parent: BoxRange, ...path: string[]): Promise<Buffer> {
  const box = await findBox(source, path, parent);
  if (!box || box.end - box.start > MAX_BOX_BYTES) return Buffer.alloc(0);
  return source.read(box.start, box.end - box.start);
}

/** Inverts `codes` into a map from each four-character code to its name. */
function indexByCode(codes: Record<string, string>): Map<string, string> {
  const entries = Object.entries(codes);
  return new Map(entries.flatMap(([name, list]) => list.split(" ").map((code) => [code, name])));
}
