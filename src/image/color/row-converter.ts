import type { Size } from "../../common/geometry.ts";
import { type ColorSpace, HDR_PEAK, toSrgb, type Vector3 } from "./color-space.ts";
import type { Weights } from "./ycbcr.ts";

// Uses integer arithmetic throughout, which V8 runs about twice as fast as floating point.
const MAX_LEVEL = 4095;
const WEIGHT_BITS = 16;
const WHITE = 16_383;
const MATRIX_BITS = 12;
/** Far above the displayed peak, and low enough for the sums to fit 32 bits. */
const MAX_LINEAR_VALUE = 16 * WHITE;

/** FFmpeg's Möbius tone curve: linear up to `KNEE`, then compressed to reach white at the peak. */
const KNEE = 0.5;
// The curve is `GAIN * (x + MOBIUS_A) / (x + MOBIUS_B)`.
const MOBIUS_A = (-KNEE * KNEE * (HDR_PEAK - 1)) / (KNEE * KNEE - 2 * KNEE + HDR_PEAK);
const MOBIUS_B = (KNEE * KNEE - 2 * KNEE * HDR_PEAK + HDR_PEAK) / (HDR_PEAK - 1);
const GAIN = (MOBIUS_B + KNEE) ** 2 / (MOBIUS_B - MOBIUS_A);

// Filled by the first `createRowConverter` call, since most photos need neither and they would delay every child's
// startup.
const linearToSrgbTable = new Uint8Array(WHITE + 1);
const levelToByteTable = new Uint8Array(MAX_LEVEL + 1);

/** The layout of the three samples of each pixel in a row. */
export interface SampleRow {
  samples: Uint16Array;
  starts: Vector3;
  /** The stride between the samples of adjacent pixels. */
  step: number;
  /** 1 if the second and third samples are each shared by two pixels. */
  chromaShift: number;
  /** The range of pixels to convert. */
  from: number;
  to: number;
}

/** Writes `row` as 8-bit sRGB: the first pixel at `target[offset]`, and each next one `step` bytes later. */
type RowConverter = (row: SampleRow, target: Uint8Array, offset: number, step: number) => void;

interface ConversionTables {
  /** The weights of red, green and blue, followed by the matrix. */
  factors: Int32Array;
  linear: Int32Array;
  knee: number;
}

/** If `space` is `undefined`, only `weights` are applied. */
export function createRowConverter(weights: Weights[], space: ColorSpace | undefined): RowConverter {
  if (linearToSrgbTable[WHITE] === 0) {
    linearToSrgbTable.set(linearToSrgbTable.map((_, light) => Math.round(255 * toSrgb(light / WHITE))));
    levelToByteTable.set(levelToByteTable.map((_, value) => Math.round((255 * value) / MAX_LEVEL)));
  }
  const roundingOffset = 0.5 / MAX_LEVEL;
  const flatWeights = weights.flatMap(([a, b, c, constant]) => [a, b, c, constant + roundingOffset]);
  const tables = {
    factors: Int32Array.from([
      ...flatWeights.map((weight) => Math.round(weight * (MAX_LEVEL << WEIGHT_BITS))),
      ...(space?.matrix.flat() ?? []).map((weight) => Math.round(weight * (1 << MATRIX_BITS))),
    ]),
    linear: new Int32Array(MAX_LEVEL + 1).map((_, value) =>
      Math.min(MAX_LINEAR_VALUE, Math.round((space?.toLinear(value / MAX_LEVEL) ?? 0) * WHITE)),
    ),
    knee: space?.isHdr ? Math.round(KNEE * WHITE) : 2 * MAX_LINEAR_VALUE,
  };
  let levels = new Uint16Array(0);
  return (row, target, offset, step) => {
    const length = 3 * (row.to - row.from);
    if (levels.length < length) levels = new Uint16Array(length);
    readLevels(tables.factors, row, levels);
    if (space) writeConverted(tables, levels, length, target, offset, step);
    else writeLevels(levels, length, target, offset, step);
  };
}

// The loops below use numeric literals and read factors by index. The bundler turns module constants into variables,
// and V8 then cannot infer that they, or destructured values, are integers.

/** Writes red, green and blue in the file's color space to `levels`, from 0 to `MAX_LEVEL`. */
function readLevels(factors: Int32Array, row: SampleRow, levels: Uint16Array): void {
  const { samples, starts } = row;
  const first = starts[0] | 0;
  const second = starts[1] | 0;
  const third = starts[2] | 0;
  const step = row.step | 0;
  const shift = row.chromaShift | 0;
  const end = row.to | 0;
  const r0 = factors[0] as number;
  const r1 = factors[1] as number;
  const r2 = factors[2] as number;
  const r3 = factors[3] as number;
  const g0 = factors[4] as number;
  const g1 = factors[5] as number;
  const g2 = factors[6] as number;
  const g3 = factors[7] as number;
  const b0 = factors[8] as number;
  const b1 = factors[9] as number;
  const b2 = factors[10] as number;
  const b3 = factors[11] as number;
  for (let x = row.from | 0, to = 0; x < end; x++, to += 3) {
    const chromaOffset = Math.imul(x >> shift, step);
    const a = samples[(first + Math.imul(x, step)) | 0] as number;
    const b = samples[(second + chromaOffset) | 0] as number;
    const c = samples[(third + chromaOffset) | 0] as number;
    let red = (Math.imul(r0, a) + Math.imul(r1, b) + Math.imul(r2, c) + r3) >> 16;
    let green = (Math.imul(g0, a) + Math.imul(g1, b) + Math.imul(g2, c) + g3) >> 16;
    let blue = (Math.imul(b0, a) + Math.imul(b1, b) + Math.imul(b2, c) + b3) >> 16;
    if ((red | green | blue) >>> 12 !== 0) {
      red = clampLevel(red, 4095);
      green = clampLevel(green, 4095);
      blue = clampLevel(blue, 4095);
    }
    levels[to] = red;
    levels[to + 1] = green;
    levels[to + 2] = blue;
  }
}

function writeConverted(
  tables: ConversionTables,
  levels: Uint16Array,
  length: number,
  target: Uint8Array,
  offset: number,
  step: number,
): void {
  const { factors, linear } = tables;
  const table = linearToSrgbTable;
  const knee = tables.knee | 0;
  const rr = factors[12] as number;
  const rg = factors[13] as number;
  const rb = factors[14] as number;
  const gr = factors[15] as number;
  const gg = factors[16] as number;
  const gb = factors[17] as number;
  const br = factors[18] as number;
  const bg = factors[19] as number;
  const bb = factors[20] as number;
  for (let from = 0, to = offset | 0; from < length; from += 3, to = (to + step) | 0) {
    const r = linear[levels[from] as number] as number;
    const g = linear[levels[from + 1] as number] as number;
    const b = linear[levels[from + 2] as number] as number;
    let red = (Math.imul(rr, r) + Math.imul(rg, g) + Math.imul(rb, b)) >> 12;
    let green = (Math.imul(gr, r) + Math.imul(gg, g) + Math.imul(gb, b)) >> 12;
    let blue = (Math.imul(br, r) + Math.imul(bg, g) + Math.imul(bb, b)) >> 12;
    if (red > knee || green > knee || blue > knee) {
      // One factor for all three channels preserves the hue.
      const factor = computeToneMapFactor(Math.max(red, green, blue) / WHITE);
      red = (red * factor) | 0;
      green = (green * factor) | 0;
      blue = (blue * factor) | 0;
    }
    if ((red | green | blue) >>> 14 !== 0) {
      red = clampLevel(red, 16_383);
      green = clampLevel(green, 16_383);
      blue = clampLevel(blue, 16_383);
    }
    target[to] = table[red] as number;
    target[(to + 1) | 0] = table[green] as number;
    target[(to + 2) | 0] = table[blue] as number;
  }
}

function writeLevels(levels: Uint16Array, length: number, target: Uint8Array, offset: number, step: number) {
  const table = levelToByteTable;
  for (let from = 0, to = offset | 0; from < length; from += 3, to = (to + step) | 0) {
    target[to] = table[levels[from] as number] as number;
    target[(to + 1) | 0] = table[levels[from + 1] as number] as number;
    target[(to + 2) | 0] = table[levels[from + 2] as number] as number;
  }
}

function computeToneMapFactor(maxChannel: number): number {
  return (GAIN * (maxChannel + MOBIUS_A)) / ((maxChannel + MOBIUS_B) * maxChannel);
}

function clampLevel(value: number, maxValue: number): number {
  return Math.max(0, Math.min(value, maxValue));
}

/** Full-range RGB or RGBA of 8 or 16 bits, with no row padding. */
interface RgbPixels extends Size {
  data: Uint8Array | Uint16Array;
  channels: number;
}

/** Converts the pixels to 8-bit sRGB, tone-mapped if `space` is HDR. Alpha is preserved. `result` may be `data`. */
export function convertToSrgb(
  { data, width, height, channels }: RgbPixels,
  space: ColorSpace | undefined,
  result: Uint8Array = Buffer.allocUnsafe(data.length),
): Buffer {
  const maxValue = 256 ** data.BYTES_PER_ELEMENT - 1;
  const weights: Weights[] = [
    [1 / maxValue, 0, 0, 0],
    [0, 1 / maxValue, 0, 0],
    [0, 0, 1 / maxValue, 0],
  ];
  const convertRow = createRowConverter(weights, space);
  const samples = new Uint16Array(width * channels);
  const row: SampleRow = { samples, starts: [0, 1, 2], step: channels, chromaShift: 0, from: 0, to: width };
  for (let start = 0; start < samples.length * height; start += samples.length) {
    samples.set(data.subarray(start, start + samples.length));
    convertRow(row, result, start, channels);
    for (let offset = 3; channels === 4 && offset < samples.length; offset += 4) {
      result[start + offset] = Math.round(((samples[offset] as number) * 255) / maxValue);
    }
  }
  return Buffer.from(result.buffer, result.byteOffset, data.length);
}
