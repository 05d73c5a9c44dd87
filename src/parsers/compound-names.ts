// The layout of compound files (MS-CFB), and the parts that format detection reads. The server process loads this
// module, so it must not import the `cfb` package.
import type { Source } from "../common/source.ts";

export const HEADER = { sectorShift: 30, directory: 48, difatStart: 68, fatSectors: 76, size: 512 };
export const ENTRY = { nameLength: 64, left: 68, right: 72, child: 76, start: 116, length: 120, size: 128 };
/** An invalid sector or entry index, like every negative number. */
export const NO_INDEX = -1;

const FAT_SECTORS_IN_HEADER = 109;
const MAX_NAMES = 200;
const MAX_SECTORS = 512;

export function isCompound(head: Buffer): boolean {
  return head.toString("latin1", 0, 4) === "\xd0\xcf\x11\xe0";
}

/**
 * Reads the top-level entry names of a compound file from its directory only. A corrupt file yields fewer names and
 * does not throw.
 */
export async function readCompoundNames(source: Pick<Source, "read" | "size">): Promise<string[]> {
  const header = await source.read(0, HEADER.size);
  const shift = header[HEADER.sectorShift];
  if (shift !== 9 && shift !== 12) return [];
  const sectorSize = 2 ** shift;
  const [intsPerSector, entriesPerSector] = [sectorSize / 4, sectorSize / ENTRY.size];
  const sectors = new Map<number, Buffer>();
  const directory = [readInt32(header, HEADER.directory)];

  async function readSector(sector: number): Promise<Buffer> {
    const offset = (sector + 1) * sectorSize;
    if (sector >= 0 && !sectors.has(sector) && sectors.size < MAX_SECTORS && offset < source.size)
      sectors.set(sector, await source.read(offset, sectorSize));
    return sectors.get(sector) ?? Buffer.alloc(0);
  }

  /** The header lists the first sectors of the file allocation table (FAT), and the DIFAT chain lists the rest. */
  async function findFatSector(index: number): Promise<number> {
    if (index < FAT_SECTORS_IN_HEADER) return readInt32(header, HEADER.fatSectors + 4 * index);
    let difat = await readSector(readInt32(header, HEADER.difatStart));
    let remainingIndex = index - FAT_SECTORS_IN_HEADER;
    for (; remainingIndex >= intsPerSector - 1 && difat.length > 0; remainingIndex -= intsPerSector - 1)
      difat = await readSector(readInt32(difat, sectorSize - 4));
    return readInt32(difat, 4 * remainingIndex);
  }

  async function readEntry(index: number): Promise<Buffer> {
    const chainIndex = Math.floor(index / entriesPerSector);
    while (chainIndex < MAX_SECTORS && directory.length <= chainIndex) {
      const last = directory.at(-1) as number;
      if (last < 0 || last * sectorSize >= source.size) break;
      const fat = await readSector(await findFatSector(Math.floor(last / intsPerSector)));
      directory.push(readInt32(fat, 4 * (last % intsPerSector)));
    }
    const sector = await readSector(directory[chainIndex] ?? NO_INDEX);
    return sector.subarray((index % entriesPerSector) * ENTRY.size);
  }

  const names: string[] = [];
  const siblings = new Set([readInt32(await readEntry(0), ENTRY.child)]);
  for (const index of siblings) {
    const bytes = await readEntry(index);
    if (bytes.length < ENTRY.size) continue;
    const name = bytes.toString("utf16le", 0, ENTRY.nameLength).split("\0", 1)[0] as string;
    if (names.push(name) >= MAX_NAMES) break;
    siblings.add(readInt32(bytes, ENTRY.left)).add(readInt32(bytes, ENTRY.right));
  }
  return names;
}

export function readInt32(bytes: Buffer, offset: number): number {
  return offset + 4 <= bytes.length ? bytes.readInt32LE(offset) : NO_INDEX;
}
