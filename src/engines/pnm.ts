import type { Raster } from "../common/image-spec.ts";

export const MAX_PNM_HEADER_BYTES = 32;

/** The header of the 8-bit PGM or PPM that a converter writes. Its pixels start after `length` bytes. */
export function readPnmHeader(head: Buffer): (Omit<Raster, "data"> & { length: number }) | undefined {
  const header = /^P([56])\n(\d+) (\d+)\n255\n/.exec(head.toString("latin1", 0, MAX_PNM_HEADER_BYTES));
  if (!header) return undefined;
  const [{ length }, kind, width, height] = header;
  return { width: Number(width), height: Number(height), channels: kind === "5" ? 1 : 3, length };
}
