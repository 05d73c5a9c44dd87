import { randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, unlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const ITEMS_PER_CHUNK = 20_000;

/** A list of JSON values with constant memory use: all chunks but the last are stored in an unlinked temporary file. */
export class SpillList<T> implements Iterable<T> {
  length = 0;
  #tail: T[] = [];
  #chunkBytes: number[] = [];
  #fd?: number;

  push(item: T): void {
    this.length++;
    if (this.#tail.push(item) < ITEMS_PER_CHUNK) return;
    const bytes = Buffer.from(JSON.stringify(this.#tail));
    this.#fd ??= openUnlinkedTempFile();
    writeFileSync(this.#fd, bytes);
    this.#chunkBytes.push(bytes.length);
    this.#tail = [];
  }

  *readChunks(): Generator<T[]> {
    let position = 0;
    for (const length of this.#chunkBytes) {
      const bytes = Buffer.allocUnsafe(length);
      position += readSync(this.#fd as number, bytes, 0, length, position);
      yield JSON.parse(bytes.toString());
    }
    if (this.#tail.length > 0) yield this.#tail;
  }

  *[Symbol.iterator](): Generator<T> {
    for (const chunk of this.readChunks()) yield* chunk;
  }

  close(): void {
    if (this.#fd !== undefined) closeSync(this.#fd);
  }
}

function openUnlinkedTempFile(): number {
  const path = join(tmpdir(), `proofsheet-plan-${randomUUID()}`);
  const fd = openSync(path, "wx+", 0o600);
  unlinkSync(path);
  return fd;
}
