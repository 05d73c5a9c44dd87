import { ProofsheetError } from "../common/errors.ts";
import type { Source } from "../common/source.ts";
import { MiB } from "../common/units.ts";
import {
  type BoxRange,
  findBox,
  iterateBoxes,
  parseMediaHeader,
  readBoxBody,
  readHandlerType,
} from "../parsers/boxes.ts";
import { type Aperture, parseAperture } from "./aperture.ts";

/** A range of a track that plays. Times are in seconds. */
export interface Edit {
  /** The range in movie time. */
  start: number;
  end: number;
  /** The start in track time. */
  from: number;
  /** 1 is normal speed, and 0 holds one frame. */
  rate: number;
}

/** A video or audio track in an MP4 or MOV file. */
export interface MovieTrack {
  id: number;
  isVideo: boolean;
  isEnabled: boolean;
  aperture?: Aperture;
  /** A track without an edit list has one edit with no end. */
  edits: Edit[];
  /** Whether an empty edit follows one that plays. */
  hasPauses: boolean;
  /** Whether it has an edit list, and samples in fragments that its tables do not list. */
  editsFragments: boolean;
  /** Reads the sample tables. Returns `undefined` if they are empty. */
  readExtent(): Promise<Extent | undefined>;
  /** Returns each keyframe's presentation time in the track. Empty if the tables mark none. */
  readKeyframes(): Promise<Keyframe[]>;
}

export interface Keyframe {
  /** In seconds. */
  time: number;
  /** An upper bound for the size of the frames from this keyframe up to the next. */
  byteCount: number;
}

/** When a track's earliest and latest samples start and end, in seconds. */
export type Extent = Record<"first" | "last", { start: number; end: number }>;

const FULL_TRACK_EDIT: Edit = { start: 0, end: Infinity, from: 0, rate: 1 };
/** Enough for 36 hours at 60 fps. */
const MAX_TABLE_BYTES = 64 * MiB;

/** Returns an empty array if the file is not MP4 or MOV. */
export async function readMovieTracks(source: Source): Promise<MovieTrack[]> {
  const movie = await findBox(source, ["moov"]);
  if (!movie) return [];
  const readChild = (parent: BoxRange, ...path: string[]) =>
    readBoxBody(source, path, parent, MAX_TABLE_BYTES);
  const movieScale = parseMediaHeader(await readChild(movie, "mvhd")).timescale;
  const isFragmented = (await findBox(source, ["mvex"], movie)) !== undefined;
  const tracks: MovieTrack[] = [];
  for await (const box of iterateBoxes(source, movie)) {
    const handler = await readHandlerType(source, box);
    if (handler !== "vide" && handler !== "soun") continue;
    const header = await readChild(box, "tkhd");
    const scale = parseMediaHeader(await readChild(box, "mdia", "mdhd")).timescale;
    const list = await readChild(box, "edts", "elst");
    const readTable = (type: string) => readChild(box, "mdia", "minf", "stbl", type);
    const { edits, hasPauses } = parseEditList(list, movieScale, scale);
    const [last] = edits.slice(-1);
    // An edit list written with the first samples does not account for later fragments.
    if (isFragmented && last && getEntryCount(await readTable("stts"), 8) > 0) last.end = Infinity;
    tracks.push({
      // A `tkhd` has its track ID at the offset of the timescale.
      id: parseMediaHeader(header).timescale,
      isVideo: handler === "vide",
      isEnabled: ((header[3] ?? 1) & 1) === 1,
      aperture: handler === "vide" ? parseAperture(await readTable("stsd"), header) : undefined,
      edits,
      hasPauses,
      editsFragments: isFragmented && edits.some(({ from, end }) => from > 0 || end < Infinity),
      readExtent: async () => computeExtent(await readTable("stts"), await readTable("ctts"), scale),
      async readKeyframes() {
        const syncSamples = await readTable("stss");
        const getDecodeTime = createRunLookup(await readTable("stts"));
        const getDelay = createRunLookup(await readTable("ctts"));
        const byteCounts = isFragmented ? [] : getGopSizes(syncSamples, await readTable("stsz"));
        return Array.from({ length: getEntryCount(syncSamples, 4) }, (_, index) => {
          const sample = syncSamples.readUInt32BE(8 + 4 * index) - 1;
          const time = (getDecodeTime(sample).sum + getDelay(sample).value) / scale;
          return { time, byteCount: byteCounts[index] ?? source.size };
        });
      },
    });
  }
  return tracks;
}

/** Returns the declared entry count, limited to what fits in `table`. */
function getEntryCount(table: Buffer, entryBytes: number): number {
  return table.length < 8 ? 0 : Math.min(table.readUInt32BE(4), Math.floor((table.length - 8) / entryBytes));
}

function parseEditList(list: Buffer, movieScale: number, scale: number) {
  const is64Bit = list[0] === 1;
  const entryBytes = is64Bit ? 20 : 12;
  const count = getEntryCount(list, entryBytes);
  if (count === 0) return { edits: [{ ...FULL_TRACK_EDIT }], hasPauses: false };
  if (!movieScale || !scale) throw new ProofsheetError("corrupt", "The video's edit list is corrupt.");
  const edits: Edit[] = [];
  let hasPauses = false;
  for (let index = 0, start = 0; index < count; index++) {
    const offset = 8 + index * entryBytes;
    const ticks = is64Bit ? Number(list.readBigUInt64BE(offset)) : list.readUInt32BE(offset);
    const from = is64Bit ? Number(list.readBigInt64BE(offset + 8)) : list.readInt32BE(offset + 4);
    // A writer that does not know the duration yet writes 0.
    const isUnbounded = ticks === 0 && index === count - 1 && edits.length === 0;
    const end = isUnbounded ? Infinity : start + ticks / movieScale;
    // Some writers leave the rate of their only edit at 0.
    const rate = Math.max(0, list.readInt32BE(offset + entryBytes - 4) / 0x10000) || (count === 1 ? 1 : 0);
    if (from === -1) hasPauses ||= edits.length > 0 && end > start;
    else if (end > start) edits.push({ start, end, from: from / scale, rate });
    start = end;
  }
  return { edits, hasPauses };
}

/** Both tables are run-length coded by sample: `durations` (stts), and composition offsets in `delays` (ctts). */
function computeExtent(durations: Buffer, delays: Buffer, scale: number): Extent | undefined {
  let first = { start: Infinity, end: 0 };
  let last = { start: -Infinity, end: 0 };
  const [durationRuns, delayRuns] = [getEntryCount(durations, 8), getEntryCount(delays, 8)];
  let [time, delayRun, delaySamples, delay] = [0, 0, 0, 0];
  for (let run = 0; run < durationRuns; run++) {
    const duration = durations.readUInt32BE(12 + 8 * run);
    const toSampleRange = (ticks: number) => ({ start: ticks / scale, end: (ticks + duration) / scale });
    for (let remainingSamples = durations.readUInt32BE(8 + 8 * run); remainingSamples > 0; ) {
      for (; delaySamples === 0 && delayRun < delayRuns; delayRun++) {
        delaySamples = delays.readUInt32BE(8 + 8 * delayRun);
        delay = delays.readInt32BE(12 + 8 * delayRun);
      }
      if (delaySamples === 0) [delaySamples, delay] = [Infinity, 0];
      const samples = Math.min(remainingSamples, delaySamples);
      const [minTime, maxTime] = [time + delay, time + delay + (samples - 1) * duration];
      if (minTime / scale < first.start) first = toSampleRange(minTime);
      if (maxTime / scale > last.start) last = toSampleRange(maxTime);
      time += samples * duration;
      remainingSamples -= samples;
      delaySamples -= samples;
    }
  }
  return first.start < Infinity ? { first, last } : undefined;
}

/**
 * Sums the sample sizes from each sync sample up to the next. Returns an empty array if `sampleSizes` lists no sizes.
 */
function getGopSizes(syncSamples: Buffer, sampleSizes: Buffer): number[] {
  // Unlike the other tables, this one has a default size before its entry count.
  const sizeTable = sampleSizes.subarray(4);
  const sampleCount = getEntryCount(sizeTable, 4);
  const groupCount = sampleCount > 0 ? getEntryCount(syncSamples, 4) : 0;
  let sample = 0;
  return Array.from({ length: groupCount }, (_, index) => {
    const nextSyncSample =
      index + 1 < groupCount ? syncSamples.readUInt32BE(12 + 4 * index) - 1 : sampleCount;
    let byteCount = 0;
    for (; sample < Math.min(nextSyncSample, sampleCount); sample++)
      byteCount += sizeTable.readUInt32BE(8 + 4 * sample);
    return byteCount;
  });
}

/**
 * Returns a lookup for a run-length table: a sample's value, and the sum of the values before it. Samples must be
 * requested in ascending order.
 */
function createRunLookup(table: Buffer): (sample: number) => { value: number; sum: number } {
  let [run, first, sum] = [0, 0, 0];
  return (sample) => {
    for (; run < getEntryCount(table, 8); run++) {
      const [count, value] = [table.readUInt32BE(8 + 8 * run), table.readInt32BE(12 + 8 * run)];
      if (sample < first + count) return { value, sum: sum + (sample - first) * value };
      first += count;
      sum += count * value;
    }
    return { value: 0, sum };
  };
}
