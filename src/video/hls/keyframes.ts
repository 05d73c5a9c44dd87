import type { Source } from "../../common/source.ts";
import { MiB } from "../../common/units.ts";
import type { ProbedStream } from "../../engines/ffmpeg/ffprobe.ts";
import { findStreamTrack, readTimeline } from "../edit-list.ts";
import { ids, iterateElements } from "../matroska.ts";
import type { Keyframe } from "../movie-tracks.ts";
import type { Media } from "../probe.ts";

const MAX_HEADER_ELEMENT_COUNT = 5000;
const MAX_CUES_BYTES = 8 * MiB;

/** Returns the keyframes in the file's index, or an empty array if it has no reliable index. */
export async function readKeyframeTimes(source: Source, media: Media, video: ProbedStream) {
  if (media.trim?.isManual) return [];
  if (media.container === "matroska") return readCueTimes(source, video);
  const track = findStreamTrack(video, await readTimeline(source));
  const [edit, ...laterEdits] = track?.edits ?? [];
  if (!track || !edit || laterEdits.length > 0) return [];
  const keyframes = await track.readKeyframes();
  return keyframes.map(({ time, byteCount }) => ({ time: time - edit.from + edit.start, byteCount }));
}

async function readCueTimes(source: Source, video: ProbedStream): Promise<Keyframe[]> {
  const trackNumbers: number[] = [];
  let [tickSeconds, segmentOffset, seekId, cuesOffset] = [0.001, 0, 0, 0];
  for await (const { id, position, value } of iterateElements(source, MAX_HEADER_ELEMENT_COUNT)) {
    if (id === ids.cluster) break;
    if (id === ids.segment) segmentOffset = position;
    if (id === ids.timestampScale) tickSeconds = value / 1e9;
    if (id === ids.trackNumber) trackNumbers.push(value);
    if (id === ids.seekId) seekId = value;
    if (id === ids.seekPosition && seekId === ids.cues) cuesOffset = segmentOffset + value;
  }
  const { value: cues } = await iterateElements(source, 1, cuesOffset).next();
  if (cues?.id !== ids.cues || cues.size > MAX_CUES_BYTES) return [];

  // One read, since a long video has tens of thousands of these elements.
  const bytes = await source.read(cues.position, cues.size);
  const read = async (offset: number, length: number) => bytes.subarray(offset, offset + length);
  const cuePoints: { time: number; track: number; offset: number }[] = [];
  let time = 0;
  for await (const { id, value } of iterateElements({ read, size: bytes.length }, Infinity)) {
    if (id === ids.cueTime) time = value * tickSeconds;
    if (id === ids.cueTrackPositions) cuePoints.push({ time, track: 0, offset: segmentOffset });
    const cuePoint = cuePoints.at(-1);
    if (!cuePoint) continue;
    if (id === ids.cueTrack) cuePoint.track = value;
    if (id === ids.cueClusterPosition || id === ids.cueRelativePosition) cuePoint.offset += value;
  }
  // The distance between two keyframes includes the other tracks, which are interleaved.
  return cuePoints
    .filter(({ track }) => track === trackNumbers[video.index])
    .map(({ time, offset }, index, videoPoints) => ({
      time,
      byteCount: Math.max(0, Math.min(videoPoints[index + 1]?.offset ?? Infinity, source.size) - offset),
    }));
}
