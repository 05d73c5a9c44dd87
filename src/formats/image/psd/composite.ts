import { throwCorruptError } from "../../../common/decode-errors.ts";
import { ProofsheetError } from "../../../common/errors.ts";
import type { Size } from "../../../common/geometry.ts";
import type { Source } from "../../../common/source.ts";
import { MiB } from "../../../common/units.ts";
import { toSrgb } from "../../../image/color/color-space.ts";
import { readUint16BE, readUintBE } from "../../../parsers/integers.ts";
import type { PsdDocument } from "./document.ts";

const PACKBITS_COMPRESSION = 1;

export function getSampledSize({ width, height }: Size, step: number): Size {
  return { width: Math.ceil(width / step), height: Math.ceil(height / step) };
}

/** Returns every `step`th pixel of the composite's first `channels` channels, interleaved, in 8 bits. */
export async function readComposite(
  source: Source,
  document: PsdDocument,
  channels: number,
  step: number,
): Promise<Uint8Array> {
  const rowBytes = Math.ceil((document.width * document.bits) / 8);
  const { starts, isPacked } = await locateRows(source, document, channels, rowBytes);
  const { width, height } = getSampledSize(document, step);
  const pixels = new Uint8Array(width * height * channels);
  const unpacked = Buffer.alloc(rowBytes);
  let window = { start: 0, bytes: Buffer.alloc(0) as Buffer };
  for (let channel = 0; channel < channels; channel++) {
    const readSample = createSampleReader(document.bits, document.hasAlpha && channel === channels - 1);
    for (let y = 0; y < height; y++) {
      const index = channel * document.height + y * step;
      const [start = 0, end = 0] = starts.subarray(index, index + 2);
      if (end > window.start + window.bytes.length) {
        // Read-ahead helps only if few rows are skipped.
        window = { start, bytes: await source.read(start, Math.max(end - start, step < 4 ? MiB : 0)) };
      }
      const stored = window.bytes.subarray(start - window.start, end - window.start);
      const row = isPacked ? decodePackBits(stored, unpacked) : stored;
      for (let x = 0, offset = y * width * channels + channel; x < width; x++, offset += channels)
        pixels[offset] = readSample(row, x * step);
    }
  }
  return pixels;
}

/** Returns the start offset of each row of each channel, and the end offset of the last. */
async function locateRows(source: Source, document: PsdDocument, channels: number, rowBytes: number) {
  const { compositeOffset, height, isPsb } = document;
  const compression = readUint16BE(await source.read(compositeOffset, 2), 0);
  if (compression > PACKBITS_COMPRESSION)
    throw new ProofsheetError("unsupported", `Photoshop compression method ${compression} is not supported.`);
  const isPacked = compression === PACKBITS_COMPRESSION;
  const size = isPacked ? (isPsb ? 4 : 2) : 0;
  const rows = channels * height;
  if (channels > document.channels || rows > source.size) throwCorruptError();
  const lengths = await source.read(compositeOffset + 2, rows * size);
  const starts = new Float64Array(rows + 1);
  let offset = compositeOffset + 2 + document.channels * height * size;
  for (let row = 0; row < rows; row++) {
    starts[row] = offset;
    const length = isPacked ? readUintBE(lengths, row * size, size) : rowBytes;
    offset += length;
    if (length > 2 * rowBytes + 2 || offset > source.size) throwCorruptError();
  }
  starts[rows] = offset;
  return { starts, isPacked };
}

/** Decodes one PackBits row. */
function decodePackBits(packed: Buffer, row: Buffer): Buffer {
  let to = 0;
  for (let from = 0; from < packed.length && to < row.length; ) {
    const code = packed[from++] as number;
    if (code < 128) {
      for (const end = from + code + 1; from < end; ) row[to++] = packed[from++] as number;
    } else if (code > 128) {
      const value = packed[from++] as number;
      for (const end = to + 257 - code; to < end; ) row[to++] = value;
    }
  }
  return to < row.length ? throwCorruptError() : row;
}

function createSampleReader(bits: number, isAlpha: boolean): (row: Buffer, x: number) => number {
  if (bits === 1) return (row, x) => ((row[x >> 3] as number) & (0x80 >> (x & 7)) ? 0 : 255);
  if (bits === 8 || bits === 16) return (row, x) => row[x << (bits >> 4)] as number;
  if (bits !== 32) throwCorruptError();
  // 32-bit colors are linear light.
  return (row, x) => {
    const value = Math.max(0, Math.min(1, row.readFloatBE(4 * x)));
    return Math.round(255 * (isAlpha ? value : toSrgb(value)));
  };
}
