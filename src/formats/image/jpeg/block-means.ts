import type { Size } from "../../../common/geometry.ts";
import { MiB } from "../../../common/units.ts";
import type { Raster } from "../../../image/raster.ts";
import { buildSkipTable, buildSymbolTable, type McuBlock, readMcus, readRefinementBits } from "./entropy.ts";
import type { Frame, JpegStructure, Scan } from "./structure.ts";

/**
 * Decodes a grayscale or YCbCr JPEG at 1/8 scale. Returns `undefined` for any other JPEG, or one that may be corrupt.
 */
export function decodeEighthScale(structure: JpegStructure): Raster | undefined {
  const { frame, isUntransformed } = structure;
  const names = String.fromCharCode(...(frame?.components.map(({ id }) => id) ?? []));
  const isGrayOrYcbcr = names.length === 1 || (names.length === 3 && names !== "RGB" && !isUntransformed);
  const [luma, ...chroma] = (isGrayOrYcbcr && readBlockMeans(structure)) || [];
  if (!frame || luma?.scaleX !== 1 || chroma.some(({ scaleX }) => ![1, 0.5].includes(scaleX)))
    return undefined;

  const width = Math.round(frame.width / 8);
  const height = Math.round(frame.height / 8);
  const data = new Uint8ClampedArray(width * height * 3);
  const neutralChroma = { ...luma, step: 0 };
  const [blue = neutralChroma, red = neutralChroma] = chroma;
  for (let y = 0; y < height; y++)
    writeRow(luma, blue, red, y, data.subarray(y * width * 3, (y + 1) * width * 3));
  return { data: new Uint8Array(data.buffer), width, height, channels: 3 };
}

/**
 * JFIF's YCbCr to RGB conversion, with its factors times 1024. Chroma is replicated, not interpolated: WebP subsamples
 * it again.
 */
function writeRow(luma: Plane, blue: Plane, red: Plane, y: number, row: Uint8ClampedArray): void {
  const getPlaneRow = ({ values, width, scaleY }: Plane) => values.subarray(Math.floor(y * scaleY) * width);
  const [lumas, blues, reds] = [getPlaneRow(luma), getPlaneRow(blue), getPlaneRow(red)];
  const [lumaStep, blueStep, redStep] = [luma.step << 10, blue.step, red.step];
  const [blueShift, redShift] = [blue.scaleX < 1 ? 1 : 0, red.scaleX < 1 ? 1 : 0];
  for (let x = 0, offset = 0; offset < row.length; x++, offset += 3) {
    const gray = Math.imul(lumas[x] as number, lumaStep) + (257 << 12);
    const cb = Math.imul(blues[x >> blueShift] as number, blueStep);
    const cr = Math.imul(reds[x >> redShift] as number, redStep);
    row[offset] = (gray + Math.imul(1436, cr)) >> 13;
    row[offset + 1] = (gray - Math.imul(352, cb) - Math.imul(731, cr)) >> 13;
    row[offset + 2] = (gray + Math.imul(1815, cb)) >> 13;
  }
}

/** The DC coefficient of each 8x8 block of one component. A block's mean is 128 + value * step / 8. */
export interface Plane extends Size {
  values: Int16Array;
  /** The quantization step of the DC coefficient. */
  step: number;
  /** The plane's resolution as a fraction of the image's. */
  scaleX: number;
  scaleY: number;
}

/**
 * Returns the DC coefficients of each component. The 63 AC coefficients of each block are skipped, or in a progressive
 * file never read. Returns `undefined` if the data is truncated, corrupt or unsupported.
 */
export function readBlockMeans({ frame, scans }: JpegStructure): Plane[] | undefined {
  if (!frame || !isSupportedFrame(frame)) return undefined;
  const maxSamplingX = Math.max(...frame.components.map((component) => component.samplingX));
  const maxSamplingY = Math.max(...frame.components.map((component) => component.samplingY));
  const mcus = {
    width: Math.ceil(frame.width / 8 / maxSamplingX),
    height: Math.ceil(frame.height / 8 / maxSamplingY),
  };
  const planes = frame.components.map((component) => {
    const size = { width: mcus.width * component.samplingX, height: mcus.height * component.samplingY };
    const values = new Int16Array(size.width * size.height);
    const [scaleX, scaleY] = [component.samplingX / maxSamplingX, component.samplingY / maxSamplingY];
    return { ...size, values, step: 0, scaleX, scaleY };
  });
  // Some phones write invalid values in the progressive fields of a baseline scan.
  const dcScans = scans.filter((scan) => frame.coding === "baseline" || scan.firstCoefficient === 0);
  const isComplete = dcScans.every((scan) => readScan(scan, frame, planes, mcus));
  return isComplete && planes.every(({ step }) => step > 0) ? planes : undefined;
}

function isSupportedFrame({ width, height, precision, coding, components }: Frame): boolean {
  const samplingFactors = components.flatMap(({ samplingX, samplingY }) => [samplingX, samplingY]);
  const hasValidCounts = [components.length, ...samplingFactors].every((count) => count >= 1 && count <= 4);
  const isHuffmanDct = coding === "baseline" || coding === "progressive";
  return width * height > 0 && precision === 8 && isHuffmanDct && hasValidCounts;
}

/** A position in a scan is in bits, and must fit a signed 32-bit integer. */
export const MAX_SCAN_BYTES = 240 * MiB;
const NO_TABLE = new Uint16Array(0);

function readScan(scan: Scan, frame: Frame, planes: Plane[], allMcus: Size): boolean {
  const hasAc = frame.coding === "baseline";
  const isRefinement = !hasAc && scan.isRefinement;
  if (scan.parts.length > planes.length || scan.data.length > MAX_SCAN_BYTES) return false;
  const isSingleComponent = scan.parts.length === 1;
  let mcus = allMcus;
  const blocks: McuBlock[] = [];
  for (const { component, dcStep, dcTable, acTable } of scan.parts) {
    const plane = planes[component];
    if (!plane || !dcStep || (!isRefinement && !dcTable) || (hasAc && !acTable)) return false;
    plane.step = dcStep;
    if (isSingleComponent)
      mcus = {
        width: Math.ceil((frame.width * plane.scaleX) / 8),
        height: Math.ceil((frame.height * plane.scaleY) / 8),
      };
    const columns = isSingleComponent ? 1 : plane.width / mcus.width;
    const rows = isSingleComponent ? 1 : plane.height / mcus.height;
    const dc = dcTable ? buildSymbolTable(dcTable) : NO_TABLE;
    const ac = hasAc && acTable ? buildSymbolTable(acTable) : NO_TABLE;
    const skip = hasAc ? buildSkipTable(ac) : NO_TABLE;
    const { values } = plane;
    const [columnStride, rowStride] = [columns, rows * plane.width];
    for (let block = 0; block < columns * rows; block++) {
      const offset = Math.floor(block / columns) * plane.width + (block % columns);
      blocks.push({ values, offset, columnStride, rowStride, component, dc, ac, skip });
    }
  }

  const { view, ends } = removeByteStuffing(scan.data, mcus.width * blocks.length);
  const predictions = new Int32Array(planes.length);
  const reader = { view, position: 0, predictions, blocks, lowestBit: hasAc ? 0 : scan.lowestBit, hasAc };
  const mcuCount = mcus.width * mcus.height;
  const interval = scan.restartInterval || mcuCount;
  for (let mcu = 0, intervalIndex = 0; mcu < mcuCount; intervalIndex++) {
    const end = ends[intervalIndex] ?? -1;
    for (const last = Math.min(mcuCount, mcu + interval); mcu < last; ) {
      const column = mcu % mcus.width;
      const count = Math.min(last - mcu, mcus.width - column);
      const read = isRefinement ? readRefinementBits : readMcus;
      if (!read(reader, (mcu - column) / mcus.width, column, column + count) || reader.position > end)
        return false;
      mcu += count;
    }
    reader.position = end;
    predictions.fill(0);
  }
  return true;
}

const MAX_BYTES_PER_BLOCK = 256;
/** Allocation costs a millisecond per megabyte, so the scans of typical photos share one buffer. */
let sharedBuffer: Uint8Array | undefined;
const SHARED_BYTES = 8 * MiB;

/** Returns a scan's data without byte stuffing or markers, and the bit position at which each restart interval ends. */
export function removeByteStuffing(data: Buffer, blocksInRow: number): { view: DataView; ends: number[] } {
  // The end is checked only after each row, so the buffer has capacity for one more row.
  const requiredBytes = data.length + (blocksInRow + 1) * MAX_BYTES_PER_BLOCK;
  sharedBuffer ??= new Uint8Array(SHARED_BYTES);
  const unstuffed = requiredBytes <= SHARED_BYTES ? sharedBuffer : new Uint8Array(requiredBytes);
  unstuffed.set(data);
  const ends: number[] = [];
  let length = 0;
  let from = 0;
  for (let offset = data.indexOf(0xff); offset >= 0; offset = data.indexOf(0xff, from)) {
    const code = data[offset + 1] ?? 0xff;
    const end = code === 0 ? offset + 1 : offset;
    unstuffed.copyWithin(length, from, end);
    length += end - from;
    from = code === 0xff ? offset + 1 : offset + 2;
    if (code !== 0 && code !== 0xff) ends.push(length * 8);
  }
  unstuffed.copyWithin(length, from, data.length);
  ends.push((length + data.length - from) * 8);
  return { view: new DataView(unstuffed.buffer), ends };
}
