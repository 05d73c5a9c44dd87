// Parses a complete compound file. A cycle in a corrupt file would make cfb exhaust memory, so cycles are rejected or
// removed first.
import CFB from "cfb";
import { runParser, throwParserError } from "../common/decode-errors.ts";
import { ENTRY, HEADER, NO_INDEX, readInt32 } from "./compound-names.ts";

/** A shorter stream is stored in the mini stream, where its length bounds the read. */
const MINI_STREAM_CUTOFF = 4096;
const STREAM_ENTRY_TYPE = 2;

/** May mutate `bytes`. */
export function parseCompound(bytes: Buffer): CFB.CFB$Container {
  const sectorSize = bytes[HEADER.sectorShift] === 12 ? 4096 : 512;
  const getSector = (index: number) =>
    bytes.subarray(...(index < 0 ? [0, 0] : [(index + 1) * sectorSize, (index + 2) * sectorSize]));
  const fat = listFatSectors(bytes, sectorSize, getSector);
  const chainsBySector = new Map<number, Buffer[]>();

  function followChain(start: number): Buffer[] {
    const chain: Buffer[] = [];
    let index = start;
    while (index >= 0 && !chainsBySector.has(index)) {
      chainsBySector.set(index, chain);
      chain.push(getSector(index));
      const fatSector = getSector(fat[Math.floor((4 * index) / sectorSize)] ?? NO_INDEX);
      index = readInt32(fatSector, (4 * index) % sectorSize);
    }
    return chainsBySector.get(index) === chain ? throwParserError("A sector chain has a cycle.") : chain;
  }

  const entries = followChain(readInt32(bytes, HEADER.directory)).flatMap((sector) =>
    Array.from({ length: Math.floor(sector.length / ENTRY.size) }, (_, index) =>
      sector.subarray(index * ENTRY.size),
    ),
  );
  for (const entry of entries) {
    if (readInt32(entry, ENTRY.length) >= MINI_STREAM_CUTOFF) followChain(readInt32(entry, ENTRY.start));
  }
  pruneToTree(entries);
  return runParser(() => CFB.parse(bytes));
}

/**
 * Returns the non-empty streams by lowercase path from the root. The buffers are shared with the container, so
 * mutations affect it.
 */
export function getCompoundStreams({ FileIndex, FullPaths }: CFB.CFB$Container): Map<string, Buffer> {
  const streams = new Map<string, Buffer>();
  for (const [index, entry] of FileIndex.entries()) {
    if (entry.type !== STREAM_ENTRY_TYPE || entry.size === 0) continue;
    if (!(entry.content?.length >= entry.size)) throwParserError(`${entry.name} is truncated.`);
    const content = Buffer.isBuffer(entry.content) ? entry.content : Buffer.from(entry.content);
    entry.content = content;
    const path = FullPaths[index] ?? "";
    streams.set(path.slice(path.indexOf("/") + 1).toLowerCase(), content);
  }
  return streams;
}

/** Returns the sectors of the file allocation table. The header lists the first, and the DIFAT chain the rest. */
function listFatSectors(bytes: Buffer, sectorSize: number, getSector: (index: number) => Buffer): number[] {
  const readInt32Array = (list: Buffer) =>
    Array.from({ length: list.length >> 2 }, (_, index) => readInt32(list, 4 * index));
  const fat = readInt32Array(bytes.subarray(HEADER.fatSectors, HEADER.size));
  const difatSectors = new Set([readInt32(bytes, HEADER.difatStart)]);
  for (const index of difatSectors) {
    const numbers = readInt32Array(getSector(index));
    if (numbers.length === sectorSize / 4) difatSectors.add(numbers.pop() as number);
    fat.push(...numbers);
  }
  return fat;
}

/** Clears every directory link except the first path from the root to each entry. */
function pruneToTree(entries: Buffer[]): void {
  const linkOffsets = [ENTRY.left, ENTRY.right, ENTRY.child];
  const visited = new Set(entries.slice(0, 1));
  for (const entry of visited) {
    for (const offset of linkOffsets) {
      const next = entries[readInt32(entry, offset)];
      if (next && !visited.has(next)) visited.add(next);
      else entry.writeInt32LE(NO_INDEX, offset);
    }
  }
  for (const entry of entries) {
    if (!visited.has(entry)) for (const offset of linkOffsets) entry.writeInt32LE(NO_INDEX, offset);
  }
}
