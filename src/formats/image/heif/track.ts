import type { Size } from "../../../common/geometry.ts";
import type { Source } from "../../../common/source.ts";
import {
  type Box,
  FieldReader,
  findBoxBody,
  MAJOR_BRAND_OFFSET,
  parseBoxes,
  parseFullBox,
  parseMediaHeader,
  readFileBox,
  requireBoxBody,
} from "../../../parsers/boxes.ts";

const SEQUENCE_BRANDS = ["avis", "msf1", "hevc", "hevx"];
const LOOP_FOREVER = 0;

/** The timing of an animated AVIF or HEIF file. */
export interface Track {
  size: Size;
  count: number;
  /** Runs of `count` frames that are each displayed for `delay` milliseconds. */
  runs: { count: number; delay: number }[];
  loop: number;
  hasAlpha: boolean;
}

/**
 * Returns `undefined` if the file is not animated. A photo may contain a clip too, but its major brand is that of a
 * still image.
 */
export async function readTrack(source: Source, minFrames = 2): Promise<Track | undefined> {
  if (!SEQUENCE_BRANDS.includes((await source.read(MAJOR_BRAND_OFFSET, 4)).toString("latin1")))
    return undefined;
  const movie = parseBoxes(await readFileBox(source, "moov"));
  const tracks = movie.filter(({ type }) => type === "trak").map(({ body }) => parseBoxes(body));
  const track = tracks.find((trackBoxes) => ["pict", "vide"].includes(getHandlerType(trackBoxes)));
  if (!track) return undefined;
  const timescale = parseMediaHeader(requireBoxBody(track, "mdia", "mdhd")).timescale || 1;
  const { fields } = parseFullBox(requireBoxBody(track, "mdia", "minf", "stbl", "stts"));
  const runs = fields.readList(fields.readUint(4), () => ({
    count: fields.readUint(4),
    delay: Math.round((fields.readUint(4) * 1000) / timescale),
  }));
  const count = runs.reduce((sum, run) => sum + run.count, 0);
  const hasAlpha = tracks.some((trackBoxes) => getHandlerType(trackBoxes) === "auxv");
  // A track's header ends with its size, in 16.16 fixed point.
  const end = new FieldReader(requireBoxBody(track, "tkhd").subarray(-8));
  const size = { width: end.readUint(4) >>> 16, height: end.readUint(4) >>> 16 };
  return count >= minFrames ? { size, count, runs, loop: getLoopCount(track), hasAlpha } : undefined;
}

function getHandlerType(track: Box[]): string {
  return requireBoxBody(track, "mdia", "hdlr").toString("latin1", 8, 12);
}

/**
 * The edit list's flags specify whether the track repeats, and its duration how often. Browsers loop a file without an
 * edit list.
 */
function getLoopCount(track: Box[]): number {
  const list = findBoxBody(track, "edts", "elst");
  if (!list) return LOOP_FOREVER;
  const edits = parseFullBox(list);
  if (!(edits.flags & 1)) return 1;
  edits.fields.readBytes(4); // The entry count.
  const editDuration = edits.fields.readUint(edits.version === 0 ? 4 : 8);
  const { version, fields } = parseFullBox(requireBoxBody(track, "tkhd"));
  fields.readBytes(version === 0 ? 16 : 24); // Creation and modification times, the track ID and a reserved field.
  const trackDuration = fields.readUint(version === 0 ? 4 : 8);
  return editDuration === 0 || trackDuration >= 0xffff_ffff
    ? LOOP_FOREVER
    : Math.ceil(trackDuration / editDuration);
}
