import { ProofsheetError } from "../../common/errors.ts";
import type { Size } from "../../common/geometry.ts";
import type { Source } from "../../common/source.ts";
import { findBox, findBoxInBuffer } from "../../parsers/boxes.ts";
import { readUint8, readUint16BE } from "../../parsers/integers.ts";

/** The four encodings of a U32 field, each as its minimum value and its length in bits. */
type U32Distributions = [min: number, bits: number][];

// biome-ignore format: one line per field.
const U32_FIELDS = {
  dimension: [[1, 9], [1, 13], [1, 18], [1, 30]],
  previewDimensionDiv8: [[16, 0], [32, 0], [1, 5], [33, 9]],
  previewDimension: [[1, 6], [65, 8], [321, 10], [1345, 12]],
  ticks: [[100, 0], [1000, 0], [1, 10], [1, 30]],
  seconds: [[1, 0], [1001, 0], [1, 8], [1, 10]],
} satisfies Record<string, U32Distributions>;
type U32Field = keyof typeof U32_FIELDS;
const SIGNATURE = 0xff0a;

/** The predefined aspect ratios that replace an explicit width, from code 1. */
const ASPECT_RATIOS = [1, 12 / 10, 4 / 3, 3 / 2, 16 / 9, 5 / 4, 2];

/** Reads the oriented size without starting the decoder. */
export async function readJxlSize(source: Source): Promise<Size> {
  const isRawCodestream = readUint16BE(await source.read(0, 2), 0) === SIGNATURE;
  const partialBox = isRawCodestream ? undefined : await findBox(source, ["jxlp"]);
  const box = isRawCodestream || partialBox ? undefined : await findBox(source, ["jxlc"]);
  const codestreamOffset = partialBox ? partialBox.start + 4 : (box?.start ?? 0);
  const { readBits, readSize } = createHeaderReader(await source.read(codestreamOffset, 32));
  const { width, height } = readSize();
  // The orientation follows two flags, and counts from 0.
  const isRotated = !readBits(1) && readBits(1) && readBits(3) >= 4;
  return isRotated ? { width: height, height: width } : { width, height };
}

/** Reads the time base of an animated JPEG XL file: `ticks` per `seconds`. The decoder does not expose it. */
export function readTickRate(file: Buffer): { ticks: number; seconds: number } {
  const { readBits, readU32, readSize } = createHeaderReader(file.subarray(findCodestreamOffset(file)));
  readSize();
  readBits(5); // Two flags that are constant for animations, and the orientation.
  if (readBits(1)) readSize(); // The intrinsic size.
  if (readBits(1)) readSize(() => readU32("previewDimensionDiv8"), "previewDimension");
  readBits(1); // The have_animation flag.
  return { ticks: readU32("ticks"), seconds: readU32("seconds") };
}

/** Reads the fields that follow a codestream's signature. */
function createHeaderReader(codestream: Buffer) {
  let bitOffset = 16;
  function readBits(length: number): number {
    let value = 0;
    for (let bit = 0; bit < length; bit++, bitOffset++)
      value |= ((readUint8(codestream, bitOffset >> 3) >> (bitOffset & 7)) & 1) << bit;
    return value;
  }
  function readU32(field: U32Field): number {
    const [min, length] = U32_FIELDS[field][readBits(2)] as U32Distributions[number];
    return min + readBits(length);
  }
  function readSize(readDiv8 = () => readBits(5) + 1, field: U32Field = "dimension"): Size {
    const readDimension = readBits(1) ? () => 8 * readDiv8() : () => readU32(field);
    const height = readDimension();
    const aspectRatio = ASPECT_RATIOS[readBits(3) - 1];
    return { width: aspectRatio ? Math.floor(height * aspectRatio + 1e-6) : readDimension(), height };
  }
  return { readBits, readU32, readSize };
}

/** A file is a raw codestream, or a container in which one box has the entire codestream or its numbered first part. */
function findCodestreamOffset(file: Buffer): number {
  if (readUint16BE(file, 0) === SIGNATURE) return 0;
  const box = findBoxInBuffer(file, ["jxlc", "jxlp"]);
  if (!box) throw new ProofsheetError("corrupt", "The JPEG XL file has no codestream.");
  return box.start + (box.type === "jxlp" ? 4 : 0);
}
