// Bounds-checked integer reads. Offsets come from the file too, so an out-of-range offset throws `corrupt`.
import { ProofsheetError } from "../common/errors.ts";

/** Returns `bytes`. Throws `corrupt` unless it contains `size` bytes at `offset`. */
function requireRange(bytes: Buffer, offset: number, size: number): Buffer {
  if (offset < 0 || offset + size > bytes.length) {
    throw new ProofsheetError("corrupt", "The file is corrupt or truncated.", {
      detail: `A field at ${offset} lies outside its ${bytes.length} bytes.`,
    });
  }
  return bytes;
}

export const readUintBE = (bytes: Buffer, offset: number, size: number) =>
  requireRange(bytes, offset, size).readUIntBE(offset, size);
export const readUintLE = (bytes: Buffer, offset: number, size: number) =>
  requireRange(bytes, offset, size).readUIntLE(offset, size);
export const readUint8 = (bytes: Buffer, offset: number) => requireRange(bytes, offset, 1).readUInt8(offset);
export const readUint16BE = (bytes: Buffer, offset: number) => readUintBE(bytes, offset, 2);
export const readUint16LE = (bytes: Buffer, offset: number) => readUintLE(bytes, offset, 2);
export const readUint32BE = (bytes: Buffer, offset: number) => readUintBE(bytes, offset, 4);
export const readUint32LE = (bytes: Buffer, offset: number) => readUintLE(bytes, offset, 4);
export const readInt32BE = (bytes: Buffer, offset: number) => readUint32BE(bytes, offset) | 0;
export const readInt32LE = (bytes: Buffer, offset: number) => readUint32LE(bytes, offset) | 0;
export const readUint64BE = (bytes: Buffer, offset: number) =>
  Number(requireRange(bytes, offset, 8).readBigUInt64BE(offset));
