import { isAscii } from "node:buffer";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { inflateRawSync } from "node:zlib";
import { type Entry, fromRandomAccessReaderPromise, getFileNameLowLevel, RandomAccessReader } from "yauzl";
import { runParser, throwParserError } from "../common/decode-errors.ts";
import { ProofsheetError } from "../common/errors.ts";
import type { Source } from "../common/source.ts";
import { KiB, MiB } from "../common/units.ts";
import type { Limits } from "../config/settings.ts";
import { assertMemberReadable, decodeNames, type Member, NAME_DECODE_BATCH_SIZE } from "./member.ts";
import { readBlocks } from "./read-blocks.ts";

export interface ZipMember extends Member {
  /** Decompresses lazily, so the caller must enforce its own size limit. */
  stream(): AsyncIterable<Buffer>;
}

export interface Zip {
  /** The member count that the archive declares. */
  count: number;
  /** In archive order. Can be iterated once; stopping early skips the remainder of the central directory. */
  members: AsyncIterable<ZipMember>;
}

const BLOCK_BYTES = 64 * KiB;
const END_RECORD_BYTES = 22;
/** The end record, a maximum-length comment and the ZIP64 locator: the range that yauzl reads first. */
const TAIL_BYTES = END_RECORD_BYTES + 0xffff + 20;
const [UTF8_FLAG, UNICODE_NAME] = [0x800, 0x7075];
const [STORED, DEFLATED] = [0, 8];

export async function openZip(source: Source, limits: Limits): Promise<Zip> {
  const reader = new BlockReader(source);
  const zip = await fromRandomAccessReaderPromise(reader, await findArchiveEnd(reader, source.size), {
    autoClose: false,
    // Names are decoded below: yauzl's decoding rejects "../", which is harmless when nothing is extracted.
    decodeStrings: false,
  }).catch(throwParserError);
  if (zip.entryCount > limits.archiveEntries) {
    throw new ProofsheetError("too-large", `The archive has more than ${limits.archiveEntries} entries.`);
  }

  async function readEntry(entry: Entry): Promise<Buffer> {
    assertMemberReadable({ size: entry.uncompressedSize, encrypted: entry.isEncrypted() }, limits);
    const isSmall = Math.max(entry.compressedSize, entry.uncompressedSize) <= MiB;
    if (!isSmall || entry.compressionMethod !== DEFLATED) return buffer(streamEntry(entry));
    // Creating a stream costs several times more than inflating a small member.
    const { fileDataStart } = await zip
      .readLocalFileHeaderPromise(entry, { minimal: true })
      .catch(throwParserError);
    const compressed = await source.read(fileDataStart, entry.compressedSize);
    return runParser(() =>
      inflateRawSync(compressed, { maxOutputLength: Math.max(1, entry.uncompressedSize) }),
    );
  }

  async function* streamEntry(entry: Entry): AsyncGenerator<Buffer> {
    const method = entry.compressionMethod;
    if (method !== STORED && method !== DEFLATED)
      throw new ProofsheetError("unsupported", `ZIP compression method ${method} is not supported.`);
    yield* wrapYauzlErrors<Buffer>(await zip.openReadStreamPromise(entry).catch(throwParserError));
  }

  async function* iterateMembers(): AsyncGenerator<ZipMember> {
    for await (const [entry, name] of iterateNamedEntries(wrapYauzlErrors(zip.eachEntry()))) {
      yield {
        name,
        size: entry.uncompressedSize,
        encrypted: entry.isEncrypted(),
        read: () => readEntry(entry),
        stream: () => streamEntry(entry),
      };
    }
  }

  return { count: zip.entryCount, members: iterateMembers() };
}

/** Returns every member of an archive, by name. */
export async function readZipMembers(source: Source, limits: Limits): Promise<Map<string, ZipMember>> {
  const members = new Map<string, ZipMember>();
  for await (const member of (await openZip(source, limits)).members) members.set(member.name, member);
  return members;
}

/** Returns the offset after the end record and its comment. yauzl would reject a file with trailing bytes. */
async function findArchiveEnd(reader: BlockReader, size: number): Promise<number> {
  const start = Math.max(0, size - TAIL_BYTES);
  const tail = await reader.slice(start, size - start);
  const index = tail.lastIndexOf("PK\x05\x06", -END_RECORD_BYTES, "latin1");
  if (index < 0) return size;
  const commentBytes = tail.readUInt16LE(index + END_RECORD_BYTES - 2);
  return Math.min(size, start + index + END_RECORD_BYTES + commentBytes);
}

/** Buffers entries only from the first name that has no declared encoding. */
async function* iterateNamedEntries(entries: AsyncIterable<Entry>): AsyncGenerator<[Entry, string]> {
  const batch: Entry[] = [];
  for await (const entry of entries) {
    if (batch.length === 0 && !needsEncodingDetection(entry)) yield [entry, getDeclaredName(entry)];
    else if (batch.push(entry) === NAME_DECODE_BATCH_SIZE) yield* await decodeEntryNames(batch.splice(0));
  }
  if (batch.length > 0) yield* await decodeEntryNames(batch);
}

async function decodeEntryNames(entries: Entry[]): Promise<[Entry, string][]> {
  const legacyEntries = entries.filter(needsEncodingDetection);
  const names = await decodeNames(legacyEntries.map(({ fileNameRaw }) => fileNameRaw));
  return entries.map((entry) => [
    entry,
    names[legacyEntries.indexOf(entry)]?.replaceAll("\\", "/") ?? getDeclaredName(entry),
  ]);
}

function needsEncodingDetection({ generalPurposeBitFlag, extraFields, fileNameRaw }: Entry): boolean {
  if (generalPurposeBitFlag & UTF8_FLAG || extraFields.some(({ id }) => id === UNICODE_NAME)) return false;
  return !isAscii(fileNameRaw);
}

function getDeclaredName({ generalPurposeBitFlag, fileNameRaw, extraFields }: Entry): string {
  return getFileNameLowLevel(generalPurposeBitFlag, fileNameRaw, extraFields, false);
}

async function* wrapYauzlErrors<Item>(items: AsyncIterable<Item>): AsyncGenerator<Item> {
  try {
    yield* items;
  } catch (cause) {
    throwParserError(cause);
  }
}

/** yauzl reads the central directory a few bytes at a time; this buffers it, with one system call per block. */
class BlockReader extends RandomAccessReader {
  #start = 0;
  #block: Buffer = Buffer.alloc(0);

  constructor(private readonly source: Source) {
    super();
  }

  override read(
    target: Buffer,
    offset: number,
    length: number,
    position: number,
    callback: (error: Error | null, bytesRead?: number) => void,
  ): void {
    this.slice(position, length).then((bytes) => callback(null, bytes.copy(target, offset)), callback);
  }

  override _readStreamForRange(start: number, end: number): Readable {
    return Readable.from(readBlocks(this.source, start, end), { objectMode: false });
  }

  async slice(position: number, length: number): Promise<Buffer> {
    if (position < this.#start || position + length > this.#start + this.#block.length) {
      this.#block = await this.source.read(position, Math.max(length, BLOCK_BYTES));
      this.#start = position;
    }
    return this.#block.subarray(position - this.#start, position - this.#start + length);
  }
}
