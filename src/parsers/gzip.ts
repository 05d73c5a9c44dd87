import { promisify } from "node:util";
import { constants, gunzip } from "node:zlib";
import { throwParserError } from "../common/decode-errors.ts";
import { ProofsheetError } from "../common/errors.ts";
import { formatBytes, MiB } from "../common/units.ts";

const MAX_HEAD_OUTPUT_BYTES = 32 * MiB;

export function isGzipped(bytes: Buffer): boolean {
  return bytes[0] === 0x1f && bytes[1] === 0x8b;
}

/** Decompresses `bytes` if they are gzipped. Throws `too-large` if the output exceeds `maxBytes`. */
export async function decompressIfGzipped(bytes: Buffer, maxBytes: number): Promise<Buffer> {
  if (!isGzipped(bytes)) return bytes;
  return promisify(gunzip)(bytes, { maxOutputLength: maxBytes }).catch((error) => {
    if (error.code !== "ERR_BUFFER_TOO_LARGE") throwParserError(error);
    throw new ProofsheetError("too-large", `The file decompresses to more than ${formatBytes(maxBytes)}.`);
  });
}

/**
 * Decompresses the start of a gzipped file. Returns an empty buffer if it is corrupt or the output exceeds
 * `MAX_HEAD_OUTPUT_BYTES`.
 */
export async function decompressGzipHead(head: Buffer): Promise<Buffer> {
  const options = { finishFlush: constants.Z_SYNC_FLUSH, maxOutputLength: MAX_HEAD_OUTPUT_BYTES };
  return promisify(gunzip)(head, options).catch(() => Buffer.alloc(0));
}
