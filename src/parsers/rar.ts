// The flags of a RAR archive, which bsdtar does not report.
import type { Source } from "../common/source.ts";
import { KiB } from "../common/units.ts";

export interface RarFlags {
  version: 4 | 5;
  /** Whether the archive is solid: all files share one compressed stream. */
  isSolid: boolean;
  /** Whether the file is one volume of a multi-volume archive. */
  isVolume: boolean;
  /** Whether the names, or the first file that is not empty, need a password. */
  isEncrypted: boolean;
}

interface Block extends Partial<RarFlags> {
  /** The length in bytes, including the block's data. */
  length: number;
  hasFileData?: boolean;
}

/** Directories and comments may precede the first file. */
const MAX_BLOCKS = 64;
const MAX_HEADER_BYTES = 4 * KiB;

/** A corrupt archive leaves flags unset. bsdtar reports the error. */
export async function readRarFlags(source: Source): Promise<RarFlags> {
  const version = (await source.read(6, 1))[0] === 0 ? 4 : 5;
  const flags: RarFlags = { version, isSolid: false, isVolume: false, isEncrypted: false };
  let offset = version === 4 ? 7 : 8;
  for (let count = 0; count < MAX_BLOCKS && offset < source.size; count++) {
    const header = Buffer.concat([await source.read(offset, MAX_HEADER_BYTES)], MAX_HEADER_BYTES);
    const { length, hasFileData, ...blockFlags } =
      version === 4 ? parseRar4Block(header) : parseRar5Block(header);
    Object.assign(flags, blockFlags);
    if (hasFileData || flags.isEncrypted) break;
    offset += length;
  }
  return flags;
}

function parseRar4Block(header: Buffer): Block {
  const [MAIN, FILE] = [0x73, 0x74];
  const hasFlag = (flag: number) => (header.readUInt16LE(3) & flag) !== 0;
  const dataLength = header[2] === FILE || hasFlag(0x8000) ? header.readUInt32LE(7) : 0;
  const length = header.readUInt16LE(5) + dataLength;
  if (header[2] === MAIN)
    return { length, isVolume: hasFlag(1), isSolid: hasFlag(8), isEncrypted: hasFlag(0x80) };
  return header[2] === FILE ? { length, hasFileData: dataLength > 0, isEncrypted: hasFlag(4) } : { length };
}

function parseRar5Block(header: Buffer): Block {
  const [MAIN, FILE, ENCRYPTION] = [1, 2, 4];
  const ENCRYPTION_RECORD = 1;
  let offset = 4;
  /** Reads 7 bits per byte, least significant first. */
  function readVarint(): number {
    let value = 0;
    for (let shift = 0; shift < 70; shift += 7) {
      const byte = header[offset++] ?? 0;
      value += (byte & 0x7f) * 2 ** shift;
      if (byte < 0x80) break;
    }
    return value;
  }
  const end = readVarint() + offset;
  const [type, flags] = [readVarint(), readVarint()];
  const [extraLength, dataLength] = [flags & 1 ? readVarint() : 0, flags & 2 ? readVarint() : 0];
  const length = end + dataLength;
  if (type === MAIN) {
    const archiveFlags = readVarint();
    return { length, isVolume: (archiveFlags & 1) !== 0, isSolid: (archiveFlags & 4) !== 0 };
  }
  if (type !== FILE) return { length, isEncrypted: type === ENCRYPTION };
  for (offset = Math.max(offset, end - extraLength); offset < Math.min(end, header.length); ) {
    const recordEnd = readVarint() + offset;
    if (readVarint() === ENCRYPTION_RECORD) return { length, isEncrypted: true };
    offset = recordEnd;
  }
  return { length, hasFileData: dataLength > 0 };
}
