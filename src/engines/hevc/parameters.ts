import { type Cicp, UNSPECIFIED } from "../../common/cicp.ts";
import type { Size } from "../../common/geometry.ts";
import { createCorruptStreamError, isSequenceParameterSet } from "./nal-units.ts";

/** The `aspect_ratio_idc` that an explicit sample aspect ratio follows. */
const EXTENDED_SAR_IDC = 255;
const PROFILE_BITS = 88;

/** The output format of a stream. */
export interface HevcParameters extends Size {
  /** The pixel count that a decoder allocates, before cropping the padding. */
  codedPixels: number;
  /** The horizontal and vertical chroma subsampling factors. Absent for grayscale. */
  chroma?: { x: number; y: number };
  depth: number;
  cicp?: Cicp;
  /** The block sizes and coding flags. An encoder uses the same values for every image, so they identify it. */
  codingTools: string;
}

/**
 * Parses the sequence parameter set (H.265, 7.3.2.2) up to its color fields. iPhones declare their range and matrix
 * nowhere else, and the coded size must be known before a decoder allocates memory.
 */
export function parseHevcParameters(parameterSets: Buffer[]): HevcParameters {
  const [nalUnit, ...otherUnits] = parameterSets.filter(isSequenceParameterSet);
  if (!nalUnit || otherUnits.some((other) => !other.equals(nalUnit))) throw createCorruptStreamError();
  const bits = new BitReader(nalUnit);
  bits.readBits(20); // The NAL unit's header and the video parameter set.
  const subLayerCount = bits.readBits(4) >> 1;
  skipProfiles(bits, subLayerCount);
  bits.readExpGolomb(); // sps_seq_parameter_set_id.
  const chromaFormat = bits.readExpGolomb();
  if (chromaFormat === 3) bits.readFlag(); // separate_colour_plane_flag.
  const subsampling = { x: chromaFormat === 1 || chromaFormat === 2 ? 2 : 1, y: chromaFormat === 1 ? 2 : 1 };
  let [width, height] = [bits.readExpGolomb(), bits.readExpGolomb()];
  const codedPixels = width * height;
  if (bits.readFlag()) {
    width -= subsampling.x * (bits.readExpGolomb() + bits.readExpGolomb());
    height -= subsampling.y * (bits.readExpGolomb() + bits.readExpGolomb());
  }
  const [depth, chromaDepth] = [bits.readExpGolomb() + 8, bits.readExpGolomb() + 8];
  const isValid = width > 0 && height > 0 && chromaFormat <= 3 && depth <= 16;
  if (!isValid || (chromaFormat > 0 && chromaDepth !== depth)) throw createCorruptStreamError();
  const codingTools = readCodingTools(bits, subLayerCount);
  const cicp = bits.readFlag() ? readCicp(bits) : undefined;
  const chroma = chromaFormat === 0 ? undefined : subsampling;
  return { width, height, codedPixels, chroma, depth, cicp, codingTools };
}

function skipProfiles(bits: BitReader, subLayerCount: number): void {
  bits.readBits(PROFILE_BITS + 8);
  let length = subLayerCount > 0 ? 2 * (8 - subLayerCount) : 0;
  for (let layer = 0; layer < subLayerCount; layer++) {
    length += (bits.readFlag() ? PROFILE_BITS : 0) + (bits.readFlag() ? 8 : 0);
  }
  bits.readBits(length);
}

function readCodingTools(bits: BitReader, subLayerCount: number): string {
  const pictureOrderCountBits = bits.readExpGolomb() + 4;
  bits.skipExpGolomb(3 * (bits.readFlag() ? subLayerCount + 1 : 1)); // The decoded picture buffer's limits.
  const blockSizes = Array.from({ length: 6 }, () => bits.readExpGolomb());
  const hasScalingLists = bits.readFlag();
  if (hasScalingLists && bits.readFlag()) skipScalingLists(bits);
  const filters = bits.readBits(2); // Asymmetric partitions and the adaptive offset.
  if (bits.readFlag()) {
    // PCM parameters.
    bits.readBits(8);
    bits.skipExpGolomb(2);
    bits.readFlag();
  }
  skipReferenceSets(bits);
  // Long-term references.
  if (bits.readFlag()) bits.readBits(bits.readExpGolomb() * (pictureOrderCountBits + 1));
  const prediction = bits.readBits(2); // Motion prediction and intra smoothing.
  return [pictureOrderCountBits, ...blockSizes, hasScalingLists, filters, prediction].join();
}

function skipScalingLists(bits: BitReader): void {
  for (const [size, coefficients] of [16, 64, 65, 65].entries()) {
    for (let list = 0; list < (size === 3 ? 2 : 6); list++)
      bits.skipExpGolomb(bits.readFlag() ? coefficients : 1);
  }
}

function skipReferenceSets(bits: BitReader): void {
  const setCount = bits.readExpGolomb();
  for (let set = 0, referenceCount = 0; set < setCount; set++) {
    const isPredicted = set > 0 && bits.readFlag();
    if (isPredicted) {
      bits.readFlag();
      bits.readExpGolomb();
      const candidateCount = referenceCount + 1;
      referenceCount = 0;
      for (let remaining = candidateCount; remaining > 0; remaining--)
        referenceCount += Number(bits.readFlag() || bits.readFlag());
    } else {
      referenceCount = bits.readExpGolomb() + bits.readExpGolomb();
      for (let remaining = referenceCount; remaining > 0; remaining--) {
        bits.readExpGolomb();
        bits.readFlag();
      }
    }
  }
}

function readCicp(bits: BitReader): Cicp | undefined {
  if (bits.readFlag() && bits.readBits(8) === EXTENDED_SAR_IDC) bits.readBits(32);
  if (bits.readFlag()) bits.readFlag(); // Overscan.
  if (!bits.readFlag()) return undefined;
  bits.readBits(3); // video_format.
  const fullRange = bits.readFlag();
  const hasColorDescription = bits.readFlag();
  const readColorCode = () => (hasColorDescription ? bits.readBits(8) : UNSPECIFIED);
  return { fullRange, primaries: readColorCode(), transfer: readColorCode(), matrix: readColorCode() };
}

/** Reads the bit fields of a NAL unit. Throws past its end. */
class BitReader {
  readonly #bytes: Uint8Array;
  #bitOffset = 0;

  constructor(nalUnit: Uint8Array) {
    // A 3 after two zeros is an emulation prevention byte, not data.
    this.#bytes = nalUnit.filter(
      (byte, index) => byte !== 3 || nalUnit[index - 1] !== 0 || nalUnit[index - 2] !== 0,
    );
  }

  readFlag(): boolean {
    const byte = this.#bytes[this.#bitOffset >> 3];
    if (byte === undefined) throw createCorruptStreamError();
    return ((byte << (this.#bitOffset++ & 7)) & 0x80) !== 0;
  }

  readBits(length: number): number {
    let value = 0;
    for (let remaining = length; remaining > 0; remaining--) value = value * 2 + Number(this.readFlag());
    return value;
  }

  /** An Exp-Golomb number. */
  readExpGolomb(): number {
    let zeroCount = 0;
    while (!this.readFlag()) zeroCount++;
    return 2 ** zeroCount - 1 + this.readBits(zeroCount);
  }

  skipExpGolomb(count: number): void {
    for (let remaining = count; remaining > 0; remaining--) this.readExpGolomb();
  }
}
