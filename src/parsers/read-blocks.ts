import type { Source } from "../common/source.ts";
import { KiB } from "../common/units.ts";

const BLOCK_BYTES = 256 * KiB;

/** Yields the bytes of `source` from offset `start` to offset `end`, one block at a time. */
export async function* readBlocks(source: Source, start: number, end: number): AsyncGenerator<Buffer> {
  for (let offset = start; offset < end; offset += BLOCK_BYTES)
    yield source.read(offset, Math.min(BLOCK_BYTES, end - offset));
}
