import type { Size } from "../../../common/geometry.ts";
import type { Sniff } from "../../format.ts";

export interface TgaHeader extends Size {
  isGray: boolean;
  bits: number;
  /** Whether the header declares the fourth byte of each color as alpha. */
  hasAlpha: boolean;
  /** Where the pixels end, unless they are run-length coded. */
  end?: number;
}

export const TGA_HEADER_BYTES = 18;
export const TGA_EXTENSIONS = "tga targa icb vda vst";

const FOOTER = "TRUEVISION-XFILE.\0";
const RUN_LENGTH = 8;
const TYPE = { mapped: 1, color: 2, gray: 3 };
const COLOR_BITS = [15, 16, 24, 32];
const BITS_BY_TYPE: Record<number, number[]> = {
  [TYPE.mapped]: [8],
  [TYPE.color]: COLOR_BITS,
  [TYPE.gray]: [8, 16],
};

/**
 * TGA has no signature. A valid header is accepted only with a TGA extension, the exact file length, or the version 2
 * footer.
 */
export async function isTga({ head, extension, source }: Sniff): Promise<boolean> {
  const header = readTgaHeader(head);
  if (!header) return false;
  if (TGA_EXTENSIONS.split(" ").includes(extension)) return true;
  const footer = await source.read(source.size - FOOTER.length, FOOTER.length);
  return header.end === source.size || footer.toString("latin1") === FOOTER;
}

/** Returns `undefined` if `head` is not a valid TGA header. */
export function readTgaHeader(head: Buffer): TgaHeader | undefined {
  if (head.length < TGA_HEADER_BYTES) return undefined;
  const [idBytes = 0, hasMap = 0, coding = 0] = head;
  const type = coding & ~RUN_LENGTH;
  const [mapLength, mapBits] = [head.readUInt16LE(5), head.readUInt8(7)];
  const [width, height] = [head.readUInt16LE(12), head.readUInt16LE(14)];
  const [bits, alphaBits] = [head.readUInt8(16), head.readUInt8(17) & 0xf];
  const isMapValid = hasMap === 1 ? COLOR_BITS.includes(mapBits) : hasMap === 0 && type !== TYPE.mapped;
  if (!isMapValid || !BITS_BY_TYPE[type]?.includes(bits) || alphaBits > 8 || width * height === 0)
    return undefined;
  const start = TGA_HEADER_BYTES + idBytes + hasMap * mapLength * Math.ceil(mapBits / 8);
  return {
    ...{ width, height, bits, isGray: type === TYPE.gray },
    hasAlpha: type === TYPE.mapped ? mapBits === 32 : bits === 32 && alphaBits > 0,
    end: coding & RUN_LENGTH ? undefined : start + width * height * Math.ceil(bits / 8),
  };
}
