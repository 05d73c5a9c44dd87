import type { Cicp } from "../../common/cicp.ts";
import { type ColorSpace, getCicpColorSpace, isHdr, isSrgb, srgb, type Vector3 } from "./color-space.ts";

/**
 * Selects an image's color description: a `space` that we convert from, an `icc` profile for sharp, or neither for
 * sRGB. A profile takes precedence over CICP, unless CICP declares HDR, which a profile's curves cannot represent.
 */
export function selectColorSpace(
  cicp: Cicp | undefined,
  icc: Buffer | undefined,
): { space?: ColorSpace; icc?: Buffer } {
  if (!icc || (cicp && isHdr(cicp))) return { space: cicp && getCicpColorSpace(cicp) };
  const space = parseIccColorSpace(icc);
  if (!space) return { icc };
  return isSrgb(space) ? {} : { space };
}

const TAG_TABLE_OFFSET = 132;
/** Converts from the profile connection space (XYZ, D50) to linear sRGB. */
const XYZ_TO_SRGB = [
  [3.134186, -1.617209, -0.490694],
  [-0.978749, 1.91613, 0.033433],
  [0.071964, -0.228994, 1.405754],
] as const;

/**
 * Parses a profile with three primaries and one curve, as cameras write, or one that declares HDR. Returns `undefined`
 * for any other profile, which is left to sharp's much slower conversion. A profile with invalid primaries is treated
 * as sRGB.
 */
export function parseIccColorSpace(icc: Buffer): ColorSpace | undefined {
  try {
    const tags = parseTags(icc);
    const cicpTag = tags.get("cicp");
    const cicp = cicpTag && { primaries: cicpTag.readUInt8(8), transfer: cicpTag.readUInt8(9) };
    if (cicp && isHdr(cicp)) return getCicpColorSpace(cicp);
    if (icc.toString("latin1", 16, 24) !== "RGB XYZ " || tags.has("A2B0")) return undefined;
    const [red, green, blue] = ["r", "g", "b"].map((channel) => tags.get(`${channel}TRC`));
    const primaries = ["r", "g", "b"].flatMap((channel) => tags.get(`${channel}XYZ`) ?? []);
    if (!red || !green?.equals(red) || !blue?.equals(red) || primaries.length < 3) return undefined;
    const toLinear = parseCurve(red);
    const matrix = XYZ_TO_SRGB.map(([x, y, z]) =>
      primaries.map((tag) => x * readFixed16(tag, 8) + y * readFixed16(tag, 12) + z * readFixed16(tag, 16)),
    ) as Vector3[];
    if (!matrix.every(isPlausibleRow)) return srgb;
    return toLinear && { toLinear, matrix };
  } catch (error) {
    if (error instanceof RangeError) return undefined;
    throw error;
  }
}

/** Whether a matrix row has a plausible response to white. Invalid primaries would produce black or noise. */
function isPlausibleRow([red, green, blue]: Vector3): boolean {
  return red + green + blue > 0.1 && Math.hypot(red, green, blue) < 16;
}

function parseTags(icc: Buffer): Map<string, Buffer> {
  const tags = new Map<string, Buffer>();
  const tableEnd = TAG_TABLE_OFFSET + 12 * icc.readUInt32BE(TAG_TABLE_OFFSET - 4);
  for (let offset = TAG_TABLE_OFFSET; offset < tableEnd; offset += 12) {
    const [start, length] = [icc.readUInt32BE(offset + 4), icc.readUInt32BE(offset + 8)];
    tags.set(icc.toString("latin1", offset, offset + 4), icc.subarray(start, start + length));
  }
  return tags;
}

function parseCurve(tag: Buffer): ColorSpace["toLinear"] | undefined {
  const type = tag.toString("latin1", 0, 4);
  if (type === "para") return parseParametricCurve(tag);
  if (type !== "curv") return undefined;
  const lastIndex = tag.readUInt32BE(8) - 1;
  if (lastIndex < 1) {
    const gamma = lastIndex < 0 ? 1 : tag.readUInt16BE(12) / 256;
    return (value) => value ** gamma;
  }
  if (tag.length < 14 + 2 * lastIndex) return undefined;
  const readPoint = (index: number) => tag.readUInt16BE(12 + 2 * index) / 65_535;
  return (value) => {
    const index = Math.min(lastIndex - 1, Math.floor(value * lastIndex));
    return readPoint(index) + (readPoint(index + 1) - readPoint(index)) * (value * lastIndex - index);
  };
}

/** Parses a pure power curve, or one with a linear segment like that of sRGB. */
function parseParametricCurve(tag: Buffer): ColorSpace["toLinear"] | undefined {
  const count = { 0: 1, 3: 5, 4: 7 }[tag.readUInt16BE(8)];
  if (!count) return undefined;
  const parameters = Array.from({ length: count }, (_, index) => readFixed16(tag, 12 + 4 * index));
  const [gamma = 1, scale = 1, shift = 0, slope = 0, knee = 0, offset = 0, linearOffset = 0] = parameters;
  return (value) => (value < knee ? slope * value + linearOffset : (scale * value + shift) ** gamma + offset);
}

function readFixed16(tag: Buffer, offset: number): number {
  return tag.readInt32BE(offset) / 65_536;
}
