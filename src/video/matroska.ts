import type { Source } from "../common/source.ts";

/** EBML element IDs. */
export const ids = {
  header: 0x1a45dfa3,
  segment: 0x18538067,
  seekHead: 0x114d9b74,
  seek: 0x4dbb,
  seekId: 0x53ab,
  seekPosition: 0x53ac,
  info: 0x1549a966,
  timestampScale: 0x2ad7b1,
  tracks: 0x1654ae6b,
  trackEntry: 0xae,
  trackNumber: 0xd7,
  cluster: 0x1f43b675,
  timestamp: 0xe7,
  blockGroup: 0xa0,
  block: 0xa1,
  simpleBlock: 0xa3,
  cues: 0x1c53bb6b,
  cuePoint: 0xbb,
  cueTime: 0xb3,
  cueTrackPositions: 0xb7,
  cueTrack: 0xf7,
  cueClusterPosition: 0xf1,
  cueRelativePosition: 0xf0,
};
const MASTER_ELEMENT_IDS = [
  ...[ids.segment, ids.seekHead, ids.seek, ids.info, ids.tracks, ids.trackEntry],
  ...[ids.cluster, ids.blockGroup, ids.cuePoint, ids.cueTrackPositions],
];

interface MatroskaElement {
  id: number;
  /** The file offset of the element's content. */
  position: number;
  size: number;
  /** Up to 8 bytes from the start of the content. `value` is their unsigned integer value. */
  start: Buffer;
  value: number;
}

/** Yields up to `maxElements` elements in file order, descending into `MASTER_ELEMENT_IDS`. */
export async function* iterateElements(
  source: Pick<Source, "read" | "size">,
  maxElements: number,
  from = 0,
): AsyncGenerator<MatroskaElement> {
  for (let position = from, count = 0; count < maxElements && position < source.size; count++) {
    const bytes = await source.read(position, 20);
    const idField = readVint(bytes, 0);
    const size = idField && idField.length <= 4 && readVint(bytes, idField.length);
    if (!size) return;
    const id = bytes.readUIntBE(0, idField.length);
    const offset = idField.length + size.length;
    const start = bytes.subarray(offset, offset + Math.min(8, size.value));
    const value = start.reduce((sum, byte) => sum * 256 + byte, 0);
    yield { id, position: position + offset, size: size.value, start, value };
    position += offset + (MASTER_ELEMENT_IDS.includes(id) ? 0 : size.value);
  }
}

/** Reads an EBML variable-length integer, whose length is encoded by the position of its first set bit. */
export function readVint(bytes: Buffer, offset: number): { value: number; length: number } | undefined {
  const first = bytes[offset] ?? 0;
  const length = Math.clz32(first) - 23;
  if (length > 8 || offset + length > bytes.length) return undefined;
  const trailingBytes = bytes.subarray(offset + 1, offset + length);
  return { length, value: trailingBytes.reduce((sum, byte) => sum * 256 + byte, first & (0xff >> length)) };
}
