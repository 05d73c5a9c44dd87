import { throwCorruptError } from "../../../common/decode-errors.ts";
import type { Size } from "../../../common/geometry.ts";

export interface Frame extends Size {
  coding: "baseline" | "progressive" | "lossless" | "other";
  precision: number;
  /** `samplingX` and `samplingY` are the horizontal and vertical sampling factors, in blocks per MCU. */
  components: { id: number; samplingX: number; samplingY: number; quantTable: number }[];
}

export interface Scan {
  /**
   * One per component. `dcStep` is its DC quantization step. Huffman tables are as stored: 16 counts, then the symbols.
   */
  parts: { component: number; dcStep?: number; dcTable?: Buffer; acTable?: Buffer }[];
  firstCoefficient: number;
  lastCoefficient: number;
  /** In a progressive file: whether the scan adds one bit to an earlier scan, and the lowest bit that it codes. */
  isRefinement: boolean;
  lowestBit: number;
  restartInterval: number;
  data: Buffer;
}

export interface JpegStructure {
  frame?: Frame;
  scans: Scan[];
  /** The offset after the end-of-image marker. Unset for a truncated file. */
  end?: number;
  /** Whether an Adobe segment declares that the components are not transformed to YCbCr. */
  isUntransformed?: boolean;
}

const MARKER = { huffman: 0xc4, end: 0xd9, scan: 0xda, quant: 0xdb, restarts: 0xdd, adobe: 0xee };
/** Encoders write about ten scans. Each costs a pass over the entire image, however few bytes it has. */
const MAX_SCAN_COUNT = 500;
const CODINGS: Record<number, Frame["coding"]> = {
  192: "baseline",
  193: "baseline",
  194: "progressive",
  195: "lossless",
};

/** Parses the segments of a possibly truncated JPEG. With `headOnly`, stops before the first scan. */
export function parseJpegStructure(bytes: Buffer, { headOnly = false } = {}): JpegStructure {
  const structure: JpegStructure = { scans: [] };
  const huffman = new Map<number, Buffer>();
  const dcSteps = new Map<number, number>();
  let restartInterval = 0;

  for (let offset = findNextMarker(bytes, 2); offset < bytes.length; offset = findNextMarker(bytes, offset)) {
    const marker = bytes.readUInt8(offset + 1);
    if (marker === MARKER.end) return { ...structure, end: offset + 2 };
    const start = offset + 4;
    offset = start > bytes.length ? start : offset + 2 + Math.max(2, bytes.readUInt16BE(offset + 2));
    if (offset > bytes.length || (headOnly && marker === MARKER.scan)) break;
    const body = bytes.subarray(start, offset);
    if (body.length < getMinSegmentLength(marker, body))
      throwCorruptError("A segment of the JPEG is too short.");

    if (marker === MARKER.huffman) readHuffmanTables(body, huffman);
    else if (marker === MARKER.quant) readDcSteps(body, dcSteps);
    else if (marker === MARKER.restarts) restartInterval = body.readUInt16BE(0);
    else if (isFrameMarker(marker)) structure.frame ??= readFrame(marker, body);
    else if (marker === MARKER.adobe) structure.isUntransformed = body[11] === 0;
    else if (marker === MARKER.scan) {
      const components = structure.frame?.components ?? [];
      const parts = Array.from({ length: body.readUInt8(0) }, (_, index) => {
        const component = components.findIndex(({ id }) => id === body[1 + 2 * index]);
        const tables = body.readUInt8(2 + 2 * index);
        const dcStep = dcSteps.get(components[component]?.quantTable ?? -1);
        const [dcTable, acTable] = [huffman.get(tables >> 4), huffman.get(16 + (tables & 15))];
        return { component, dcStep, dcTable, acTable };
      });
      const [firstCoefficient = 0, lastCoefficient = 0, bits = 0] = body.subarray(-3);
      const data = bytes.subarray(offset, findNextMarker(bytes, offset));
      offset += data.length;
      const coefficients = { firstCoefficient, lastCoefficient, isRefinement: bits > 15 };
      structure.scans.push({ parts, ...coefficients, lowestBit: bits & 15, restartInterval, data });
      if (structure.scans.length > MAX_SCAN_COUNT)
        throwCorruptError(`The JPEG has over ${MAX_SCAN_COUNT} scans.`);
    }
  }
  return structure;
}

export function isFrameMarker(marker: number): boolean {
  return marker >> 4 === 0xc && marker !== MARKER.huffman && marker !== 0xcc;
}

/** Returns how many bytes of a segment are read without further bounds checks. */
function getMinSegmentLength(marker: number, body: Buffer): number {
  if (marker === MARKER.restarts) return 2;
  if (marker === MARKER.scan) return 1 + 2 * (body[0] ?? 0);
  return isFrameMarker(marker) ? 6 : 0;
}

/** Skips entropy-coded data with its restart markers, padding and stray bytes. */
function findNextMarker(bytes: Buffer, from: number): number {
  for (let offset = bytes.indexOf(0xff, from); offset >= 0; offset = bytes.indexOf(0xff, offset + 1)) {
    const code = bytes[offset + 1] ?? 0;
    if (code >= 0xc0 && code !== 0xff && (code < 0xd0 || code > 0xd8)) return offset;
  }
  return bytes.length;
}

function readFrame(marker: number, body: Buffer): Frame {
  const components = Array.from({ length: body.readUInt8(5) }, (_, index) => {
    const [id = 0, sampling = 0, quantTable = 0] = body.subarray(6 + 3 * index);
    return { id, samplingX: sampling >> 4, samplingY: sampling & 15, quantTable };
  });
  const size = { width: body.readUInt16BE(3), height: body.readUInt16BE(1) };
  return { ...size, coding: CODINGS[marker] ?? "other", precision: body.readUInt8(0), components };
}

function readHuffmanTables(body: Buffer, tables: Map<number, Buffer>): void {
  for (let offset = 0; offset + 17 <= body.length; ) {
    const end = body.subarray(offset + 1, offset + 17).reduce((sum, count) => sum + count, offset + 17);
    tables.set(body.readUInt8(offset), body.subarray(offset + 1, end));
    offset = end;
  }
}

function readDcSteps(body: Buffer, steps: Map<number, number>): void {
  for (let offset = 0; offset + 65 <= body.length; ) {
    const bytesPerValue = body.readUInt8(offset) > 15 ? 2 : 1;
    steps.set(body.readUInt8(offset) & 15, body.readUIntBE(offset + 1, bytesPerValue));
    offset += 1 + 64 * bytesPerValue;
  }
}
