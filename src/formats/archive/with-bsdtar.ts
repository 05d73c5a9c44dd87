// Opens tar, 7z and RAR archives with bounded time and memory.
import { isUtf8 } from "node:buffer";
import { posix } from "node:path";
import { ProofsheetError } from "../../common/errors.ts";
import type { DiskFile, Source } from "../../common/source.ts";
import { formatBytes, GiB, KiB, MiB } from "../../common/units.ts";
import {
  type BsdtarEntry,
  type BsdtarListing,
  extractEntry,
  type ListingLimits,
  listArchive,
  needsPassword,
  sumEntrySizes,
} from "../../engines/bsdtar.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { assertMaxBytes } from "../../parsers/byte-limit.ts";
import {
  assertMemberReadable,
  createEncryptedArchiveError,
  decodeNames,
  type Member,
  NAME_DECODE_BATCH_SIZE,
} from "../../parsers/member.ts";
import { readRarFlags } from "../../parsers/rar.ts";
import { readBlocks } from "../../parsers/read-blocks.ts";
import type { Archive, ListingExtent } from "./archive.ts";
import { type ArchiveKind, archiveKinds } from "./kinds.ts";

type ListingOptions = { extent: ListingExtent } & Omit<ListingLimits, "dataBytes">;

/** Maximum data that a listing skips when names can only be reached by reading sequentially. */
const MAX_SKIPPED_BYTES = { start: 64 * MiB, full: 256 * MiB };
/** bzip2 decompresses several times slower than the others. */
const BZIP2_COST_FACTOR = 4;
/** Page images compress poorly, even as bitmaps, so a higher ratio suggests a decompression bomb. */
const MAX_COMPRESSION_RATIO = 10;
const MAX_DOWNLOAD_BYTES = GiB;
/** Large enough for the first block of any compressor. */
const FIRST_BLOCK_BYTES = MiB;
/** The largest compression window in the presets of 7-Zip, xz and RAR. */
const TYPICAL_WINDOW_BYTES = 64 * MiB;

export async function openWithBsdtar(
  source: Source,
  kind: ArchiveKind,
  { extent, ...listingLimits }: ListingOptions,
  context: DecodeContext,
): Promise<Archive> {
  const { mime } = archiveKinds[kind];
  const rar = kind === "rar" ? await readRarFlags(source) : undefined;
  const isCompressed = !["tar", "7z", "rar"].includes(kind);
  // A 7z archive stores its names at the end. Any other remote archive is streamed from its start, unless its members
  // are needed.
  const isStreamed =
    isCompressed ||
    (kind !== "7z" && source.isRemote && (extent === "start" || source.size > MAX_DOWNLOAD_BYTES));
  const maxSkippedBytes = MAX_SKIPPED_BYTES[extent] / (kind === "bzip2" ? BZIP2_COST_FACTOR : 1);
  const bounds = { ...listingLimits, dataBytes: isStreamed || rar?.isSolid ? maxSkippedBytes : Infinity };
  const windowBytes = kind === "tar" || kind === "gzip" ? 0 : TYPICAL_WINDOW_BYTES;
  const residentBytes = 32 * MiB + windowBytes;
  await context.reserveMemory(residentBytes);

  const { entries, isTruncated, failure } = isStreamed
    ? await listStream(source, bounds, context)
    : await listArchive(await getDiskFile(source), bounds, context);
  if (isCompressed && entries.length === 0 && !failure)
    return { members: [createSingleMember(source)], isComplete: true, mime };
  if (rar?.isVolume && !rar.isEncrypted && entries.length === 0)
    throw new ProofsheetError("unsupported", "This is one volume of an archive, and cannot be read alone.");
  // bsdtar cannot continue into another volume, or past the first file of a solid RAR 4 archive.
  const endsEarly = rar && (rar.isVolume || rar.isEncrypted || (rar.isSolid && rar.version === 4));
  if (failure && !(endsEarly && entries.length > 0))
    throw rar?.isEncrypted ? createEncryptedArchiveError() : failure;

  const encrypted =
    kind === "7z"
      ? await needsPassword(await getDiskFile(source), entries, context)
      : (rar?.isEncrypted ?? false);
  async function readEntry(entry: BsdtarEntry): Promise<Buffer> {
    assertMemberReadable({ size: entry.size, encrypted }, context.settings.limits);
    // A 7z archive does not report whether it is solid. If it is, all preceding entries are decompressed too.
    const precedingBytes = sumEntrySizes(entries.slice(0, entries.indexOf(entry)));
    const maxBytes = Math.max(MAX_SKIPPED_BYTES.full, MAX_COMPRESSION_RATIO * source.size);
    if (kind === "7z") assertMaxBytes("The uncompressed data before this file", precedingBytes, maxBytes);
    await context.reserveMemory(residentBytes + 2 * entry.size);
    return extractEntry(await getDiskFile(source), entries, entry, context);
  }
  await context.reserveMemory(residentBytes + entries.length * KiB);
  const names = await decodeLegacyNames(entries);
  const members = entries.map((entry) => ({
    name: (names.get(entry) ?? entry.name.toString()).replace(/^(\.\/)+(?=.)/s, ""),
    size: entry.size,
    encrypted,
    read: () => readEntry(entry),
  }));
  return { members, isComplete: !isTruncated && !failure && !rar?.isVolume, mime };
}

/** Lists the archive by streaming at most `bounds.dataBytes` of `source` to bsdtar. */
async function listStream(source: Source, bounds: ListingLimits, context: DecodeContext) {
  async function listUpTo(end: number, maxEntries: number): Promise<BsdtarListing> {
    const readChunks = () => readBlocks(source, 0, Math.min(end, source.size));
    const listing = await listArchive(readChunks, { ...bounds, entries: maxEntries }, context);
    return end < source.size && listing.failure ? { entries: listing.entries, isTruncated: true } : listing;
  }
  // bsdtar buffers some compressed text files entirely before it prints anything, so the first block is tried alone.
  if (source.size > FIRST_BLOCK_BYTES) {
    const initialListing = await listUpTo(FIRST_BLOCK_BYTES, 1);
    if (initialListing.entries.length === 0) return initialListing;
  }
  return listUpTo(bounds.dataBytes, bounds.entries);
}

function getDiskFile(source: Source): Promise<DiskFile> {
  if (!source.isRemote || source.size <= MAX_DOWNLOAD_BYTES) return source.onDisk();
  const message = `The archive must be downloaded, and is larger than ${formatBytes(MAX_DOWNLOAD_BYTES)}.`;
  throw new ProofsheetError("too-large", message);
}

/**
 * The single member of a compressed file that is not an archive, named as decompression would name it. Its size is
 * undeclared.
 */
function createSingleMember({ path }: Source): Member {
  const { name, ext } = posix.parse(path);
  return {
    name: /^\.t(gz|bz2?|xz|zst)$/i.test(ext) ? `${name}.tar` : name,
    size: Number.NaN,
    encrypted: false,
    read: () => Promise.reject(new ProofsheetError("unsupported", "The compressed file is not an archive.")),
  };
}

/** Decodes the names that are in a legacy encoding. */
async function decodeLegacyNames(entries: BsdtarEntry[]): Promise<Map<BsdtarEntry, string | undefined>> {
  const names = new Map<BsdtarEntry, string | undefined>();
  const legacyEntries = entries.filter(({ name }) => !isUtf8(name));
  for (let offset = 0; offset < legacyEntries.length; offset += NAME_DECODE_BATCH_SIZE) {
    const batch = legacyEntries.slice(offset, offset + NAME_DECODE_BATCH_SIZE);
    const decoded = await decodeNames(batch.map(({ name }) => name));
    for (const [index, entry] of batch.entries()) names.set(entry, decoded[index]);
  }
  return names;
}
