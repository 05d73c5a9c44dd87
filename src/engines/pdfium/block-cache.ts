import { LRUCache } from "lru-cache";
import type { Source } from "../../common/source.ts";
import { KiB } from "../../common/units.ts";

const BLOCK_BYTES = 64 * KiB;
const MAX_BLOCKS = 32;

/**
 * Serves PDFium's reads of one file. It reads 512 bytes at a time and cannot await, so this reads blocks synchronously.
 */
export class BlockCache {
  readonly #cache = new LRUCache<number, Buffer>({ max: MAX_BLOCKS });

  /** A source is closed with its job, so each later job replaces `source`. */
  constructor(public source: Source) {}

  /** Returns false if the file ends before `target` is full. */
  copy(position: number, target: Buffer): boolean {
    for (let totalCopied = 0; totalCopied < target.length; ) {
      const offset = position + totalCopied;
      const copied = this.getBlock(Math.floor(offset / BLOCK_BYTES))
        .subarray(offset % BLOCK_BYTES)
        .copy(target, totalCopied);
      if (copied === 0) return false;
      totalCopied += copied;
    }
    return true;
  }

  getBlock(index: number): Buffer {
    let block = this.#cache.get(index);
    if (!block) {
      block = this.source.readSync(index * BLOCK_BYTES, BLOCK_BYTES);
      this.#cache.set(index, block);
    }
    return block;
  }
}
