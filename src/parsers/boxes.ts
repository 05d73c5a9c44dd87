// The only parser of ISOBMFF box headers, for MP4, MOV, HEIF, CR3, JPEG XL and JPEG 2000.
import { ProofsheetError } from "../common/errors.ts";
import type { Source } from "../common/source.ts";
import { formatBytes, MiB } from "../common/units.ts";

export const MAJOR_BRAND_OFFSET = 8;

const MAX_HEADER_BYTES = 16;
const MAX_TOP_LEVEL_BOXES = 1000;
/** A fragmented file has thousands of boxes, but its `moov` box precedes them. */
const MAX_CHILD_BOXES = 64;
const MAX_BOX_BYTES = 32 * MiB;
const SHORT_BOX_REASON = "a box is shorter than its content";

/** A box that has been read into memory. */
export interface Box {
  type: string;
  body: Buffer;
}

/** The byte range of a box's body. In a truncated file, `end` exceeds the file size. */
export interface BoxRange {
  type: string;
  start: number;
  end: number;
}

/** Reads a box's big-endian fields in order. Throws past its end. */
export class FieldReader {
  #remaining: Buffer;

  constructor(body: Buffer) {
    this.#remaining = body;
  }

  readBytes(length = this.#remaining.length): Buffer {
    if (length < 0 || length > this.#remaining.length) throwMalformedError(SHORT_BOX_REASON);
    const field = this.#remaining.subarray(0, length);
    this.#remaining = this.#remaining.subarray(length);
    return field;
  }

  /** Reads an unsigned integer of `length` bytes. */
  readUint(length: number): number {
    return this.readBytes(length).reduce((value, byte) => value * 256 + byte, 0);
  }

  readText(length: number): string {
    return this.readBytes(length).toString("latin1");
  }

  readList<T>(count: number, read: () => T): T[] {
    const entries: T[] = [];
    while (entries.length < count) entries.push(read());
    return entries;
  }

  /** Parses the remaining bytes as boxes. */
  readBoxes(): Box[] {
    const boxes: Box[] = [];
    while (this.#remaining.length >= 8) {
      const box = parseBoxHeader(this.#remaining, 0, this.#remaining.length);
      if (!box) throwMalformedError(SHORT_BOX_REASON);
      boxes.push({ type: box.type, body: this.readBytes(box.end).subarray(box.start) });
    }
    return boxes;
  }
}

/** Parses the version and flags of a FullBox, and returns a reader for its remaining fields. */
export function parseFullBox(body: Buffer): { version: number; flags: number; fields: FieldReader } {
  const fields = new FieldReader(body);
  return { version: fields.readUint(1), flags: fields.readUint(3), fields };
}

/** Parses the child boxes in `body`. Returns `[]` if `body` is `undefined`. */
export function parseBoxes(body: Buffer | undefined): Box[] {
  return body ? new FieldReader(body).readBoxes() : [];
}

/** Returns the body of the nested box at a path of box types. */
export function findBoxBody(boxes: Box[], ...[type, ...childTypes]: string[]): Buffer | undefined {
  const body = boxes.find((box) => box.type === type)?.body;
  return childTypes.length > 0 ? findBoxBody(parseBoxes(body), ...childTypes) : body;
}

/** Like `findBoxBody`, but throws `corrupt` if the box is missing. */
export function requireBoxBody(boxes: Box[], ...path: string[]): Buffer {
  return findBoxBody(boxes, ...path) ?? throwMalformedError(`it has no ${path.at(-1)} box`);
}

/** Finds the first box of one of `types` in `bytes`, starting at `offset`. Its `end` may exceed `bytes.length`. */
export function findBoxInBuffer(bytes: Buffer, types: string[], offset = 0): BoxRange | undefined {
  for (;;) {
    const box = parseBoxHeader(bytes.subarray(offset), offset, bytes.length);
    if (!box || types.includes(box.type)) return box;
    offset = box.end;
  }
}

/** Yields the children of `parent`, or the top-level boxes, up to the first invalid header. Reads only headers. */
export async function* iterateBoxes(
  source: Source,
  parent?: BoxRange,
  maxCount = MAX_CHILD_BOXES,
): AsyncGenerator<BoxRange> {
  const parentEnd = parent?.end ?? source.size;
  for (let offset = parent?.start ?? 0, count = 0; count < maxCount && offset < parentEnd; count++) {
    const box = parseBoxHeader(await source.read(offset, MAX_HEADER_BYTES), offset, parentEnd);
    if (!box) return;
    yield box;
    offset = box.end;
  }
}

/** Finds the nested box at a `path` of box types. */
export async function findBox(
  source: Source,
  path: string[],
  parent?: BoxRange,
): Promise<BoxRange | undefined> {
  if (path.length === 0) return parent;
  for await (const box of iterateBoxes(source, parent)) {
    if (box.type === path[0]) return findBox(source, path.slice(1), box);
  }
  return undefined;
}

/** Reads up to `maxBytes` of the body of the box at `path` in `parent`. Returns no bytes if there is no such box. */
export async function readBoxBody(
  source: Source,
  path: string[],
  parent: BoxRange | undefined,
  maxBytes: number,
): Promise<Buffer> {
  const box = await findBox(source, path, parent);
  return box ? source.read(box.start, Math.min(box.end - box.start, maxBytes)) : Buffer.alloc(0);
}

/** Reads the body of the top-level box of `targetType`. Throws if it, or a box before it, is truncated. */
export async function readFileBox(source: Source, targetType: string): Promise<Buffer | undefined> {
  let [parsedBytes, boxCount] = [0, 0];
  for await (const { type, start, end } of iterateBoxes(source, undefined, MAX_TOP_LEVEL_BOXES)) {
    if (end > source.size) throwMalformedError("it ends inside a box");
    if (type === targetType) {
      if (end - start <= MAX_BOX_BYTES) return source.read(start, end - start);
      throwMalformedError(`its ${type} box exceeds ${formatBytes(MAX_BOX_BYTES)}`);
    }
    parsedBytes = end;
    boxCount++;
  }
  if (parsedBytes < source.size && boxCount < MAX_TOP_LEVEL_BOXES) throwMalformedError(SHORT_BOX_REASON);
  return undefined;
}

/** Reads the handler type of a `trak` box, such as `vide` or `soun`. Returns "" for any other box. */
export async function readHandlerType(source: Source, box: BoxRange): Promise<string> {
  if (box.type !== "trak") return "";
  return (await readBoxBody(source, ["mdia", "hdlr"], box, 12)).toString("latin1", 8);
}

/** Parses the body of an `mvhd` or `mdhd` box. A truncated field is 0. */
export function parseMediaHeader(body: Buffer): Record<"creationTime" | "timescale" | "duration", number> {
  const readField = (offset: number, length: number) =>
    body.length < offset + length ? 0 : new FieldReader(body.subarray(offset)).readUint(length);
  const timeBytes = body[0] === 1 ? 8 : 4;
  return {
    creationTime: readField(4, timeBytes),
    timescale: readField(4 + 2 * timeBytes, 4),
    duration: readField(8 + 2 * timeBytes, timeBytes),
  };
}

/** Returns the major and compatible brands of the `ftyp` box that `head` starts with, or `[]`. */
export function parseBrands(head: Buffer): string[] {
  const box = parseBoxHeader(head, 0, 0);
  return (box?.type === "ftyp" && head.toString("latin1", box.start, box.end).match(/.{4}/gs)) || [];
}

export function throwMalformedError(reason: string): never {
  throw new ProofsheetError("corrupt", `The image is corrupt or truncated: ${reason}.`);
}

/**
 * Parses the `header` of a box at `offset`. A declared size of 0 extends the box to `parentEnd`.
 * Returns `undefined` if the header is truncated, or longer than the declared size.
 */
function parseBoxHeader(header: Buffer, offset: number, parentEnd: number): BoxRange | undefined {
  if (header.length < 8) return undefined;
  const declaredSize = header.readUInt32BE(0);
  const headerBytes = declaredSize === 1 ? MAX_HEADER_BYTES : 8;
  if (header.length < headerBytes) return undefined;
  const size = declaredSize === 1 ? Number(header.readBigUInt64BE(8)) : declaredSize || parentEnd - offset;
  if (size < headerBytes) return undefined;
  return { type: header.toString("latin1", 4, 8), start: offset + headerBytes, end: offset + size };
}
