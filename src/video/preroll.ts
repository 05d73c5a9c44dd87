import type { Source } from "../common/source.ts";
import { ids, iterateElements, readVint } from "./matroska.ts";

/** The blocks of a Matroska track that lie before time 0: they are decoded, but do not play. */
export interface Preroll {
  /** The track's FFmpeg stream index. */
  index: number;
  blockCount: number;
  seconds: number;
}

/** Enough for the longest preroll, since a block lies at most 33 seconds before its cluster. */
const MAX_ELEMENT_COUNT = 50_000;
/** Frames are stored out of order by less than this many seconds. */
const MAX_REORDER_SECONDS = 1;

/** Reads only up to the first block, unless it precedes time 0. Returns an empty array if the file is not Matroska. */
export async function readPrerolls(source: Source): Promise<Preroll[]> {
  const trackNumbers: number[] = [];
  const prerolls = new Map<number, Preroll>();
  let [tickSeconds, clusterTime, isMatroska] = [0.001, 0, false];
  for await (const { id, start, value } of iterateElements(source, MAX_ELEMENT_COUNT)) {
    isMatroska ||= id === ids.header;
    if (!isMatroska) break;
    if (id === ids.timestampScale) tickSeconds = value / 1e9;
    if (id === ids.trackNumber) trackNumbers.push(value);
    if (id === ids.timestamp) clusterTime = value;
    if (id !== ids.block && id !== ids.simpleBlock) continue;
    const track = readVint(start, 0);
    if (!track || start.length < track.length + 2) break;
    const time = (clusterTime + start.readInt16BE(track.length)) * tickSeconds;
    if (time >= (prerolls.size > 0 ? MAX_REORDER_SECONDS : 0)) break;
    if (time >= 0) continue;
    const index = trackNumbers.indexOf(track.value);
    const { blockCount = 0, seconds = 0 } = prerolls.get(index) ?? {};
    prerolls.set(index, { index, blockCount: blockCount + 1, seconds: Math.max(seconds, -time) });
  }
  return [...prerolls.values()];
}
