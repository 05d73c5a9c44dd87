import { ProofsheetError } from "../../common/errors.ts";
import { readUint8, readUint16BE, readUintBE } from "../../parsers/integers.ts";

const SPS_NAL_TYPE = 33;
const FIRST_NON_VCL_NAL_TYPE = 32;
const ARRAY_COUNT_OFFSET = 22;
const THREE_ZEROS = Buffer.alloc(3);
const MAX_PADDING_BYTES = 16;

/** The NAL units of one frame: parameter sets, then slices. */
export type CodedTile = Buffer[];

/**
 * Splits a tile's `data` according to its `hvcC` `configuration`. Both decoders receive the same validated NAL units.
 */
export function parseCodedTile(configuration: Buffer, data: Buffer): CodedTile {
  const lengthBytes = (readUint8(configuration, ARRAY_COUNT_OFFSET - 1) & 3) + 1;
  const nalUnits: Buffer[] = [];
  for (let offset = 0; offset + lengthBytes < data.length; ) {
    const start = offset + lengthBytes;
    offset = start + readUintBE(data, offset, lengthBytes);
    if (offset > data.length) throw createCorruptStreamError();
    if (offset === start) break;
    nalUnits.push(validateNalUnit(data.subarray(start, offset)));
  }
  const slices = nalUnits.filter((unit) => getNalType(unit) < FIRST_NON_VCL_NAL_TYPE && isBaseLayer(unit));
  const frameCount = slices.filter((slice) => (slice[2] ?? 0) >= 0x80).length;
  if (frameCount !== 1) throw createCorruptStreamError();
  return [...parseParameterSets(configuration), ...slices];
}

export function parseParameterSets(configuration: Buffer): Buffer[] {
  const nalUnits: Buffer[] = [];
  let offset = ARRAY_COUNT_OFFSET + 1;
  for (let arrayCount = readUint8(configuration, ARRAY_COUNT_OFFSET); arrayCount > 0; arrayCount--) {
    let count = readUint16BE(configuration, offset + 1);
    for (offset += 3; count > 0; count--) {
      const start = offset + 2;
      offset = start + readUint16BE(configuration, offset);
      nalUnits.push(validateNalUnit(configuration.subarray(start, offset)));
    }
  }
  // SEI messages are omitted, since one of them would make FFmpeg rotate the tile.
  return nalUnits.filter((unit) => Math.abs(getNalType(unit) - SPS_NAL_TYPE) <= 1 && isBaseLayer(unit));
}

export function isSequenceParameterSet(nalUnit: Buffer): boolean {
  return getNalType(nalUnit) === SPS_NAL_TYPE;
}

export function createCorruptStreamError(detail?: string): ProofsheetError {
  return new ProofsheetError("corrupt", "The image is corrupt: its pixels cannot be decoded.", { detail });
}

/**
 * HEVC escapes runs of zeros, so a run indicates a zero-filled region of a corrupt file, which decoders would silently
 * conceal.
 */
function validateNalUnit(nalUnit: Buffer): Buffer {
  const zeroRunOffset = nalUnit.indexOf(THREE_ZEROS);
  const isPadding =
    zeroRunOffset >= nalUnit.length - MAX_PADDING_BYTES &&
    nalUnit.subarray(zeroRunOffset).every((byte) => byte === 0);
  if (nalUnit.length < 2 || (zeroRunOffset >= 0 && !isPadding)) throw createCorruptStreamError();
  return nalUnit;
}

function getNalType(nalUnit: Buffer): number {
  return (readUint8(nalUnit, 0) >> 1) & 63;
}

function isBaseLayer(nalUnit: Buffer): boolean {
  return (readUint16BE(nalUnit, 0) & 0x1f8) === 0;
}
