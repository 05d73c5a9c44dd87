import { setImmediate } from "node:timers/promises";
import { LRUCache } from "lru-cache";
import { createCapacityError, createFileChangedError, ProofsheetError } from "../common/errors.ts";
import type { Source } from "../common/source.ts";
import { KiB } from "../common/units.ts";
import type { RequestContext } from "./http.ts";

const CHUNK_BYTES = 64 * KiB;
/**
 * A range up to this size is sent as one buffer and does not count toward `MAX_DOWNLOADS`, so stalled large downloads
 * do not block it.
 */
const MAX_BUFFERED_BYTES = 32 * KiB;
const MAX_DOWNLOADS = 128;
/** A paused video also stalls, so a stalled download is aborted only when another needs its slot. */
const STALL_TIMEOUT_MS = 10_000;

/** The active downloads, at most `MAX_DOWNLOADS`. Each buffers one chunk. */
export class Downloads {
  /** The time of each download's last chunk, keyed by the function that aborts it. */
  readonly #running = new LRUCache<() => void, number>({ max: MAX_DOWNLOADS });

  constructor(private readonly onError: (error: unknown) => void) {}

  /**
   * Returns a body for the bytes from `start` up to `end` (exclusive). Unless it throws, it takes ownership of
   * `source`.
   */
  async createBody(request: RequestContext, source: Source, start: number, end: number) {
    if (end - start <= MAX_BUFFERED_BYTES) {
      const bytes = await readExactly(source, start, end - start);
      source.close();
      return bytes;
    }
    if (this.#running.size >= MAX_DOWNLOADS) {
      const [abortDownload, activeAt] = this.#running.rentries().next().value as [() => void, number];
      if (performance.now() - activeAt < STALL_TIMEOUT_MS)
        throw createCapacityError(MAX_DOWNLOADS, "concurrent downloads");
      abortDownload();
    }
    return this.#createStream(request, source, start, end);
  }

  #createStream({ raw, node }: RequestContext, source: Source, start: number, end: number): ReadableStream {
    const running = this.#running;
    let position = start;
    let stream: ReadableStreamDefaultController<Uint8Array>;
    const releaseSlot = () => {
      running.delete(abortDownload);
      source.close();
    };
    const abortDownload = () => {
      releaseSlot();
      // @hono/node-server would print a failed stream's error into the JSON log.
      if (node) node.outgoing.destroy();
      else stream.error(new ProofsheetError("busy", "The download was aborted."));
    };
    running.set(abortDownload, performance.now());
    // A response whose client has disconnected may never be read or canceled.
    if (raw.signal.aborted || node?.incoming.socket.destroyed) releaseSlot();
    raw.signal.addEventListener("abort", releaseSlot);

    const pullChunk = async () => {
      // Reads this small are synchronous, so without yielding, a fast client would starve the others.
      await setImmediate();
      if (!running.has(abortDownload)) return abortDownload();
      running.set(abortDownload, performance.now());
      // The slot is released only after the last chunk has been consumed.
      if (position === end) {
        releaseSlot();
        return stream.close();
      }
      const chunk = await readExactly(source, position, Math.min(CHUNK_BYTES, end - position));
      position += chunk.length;
      if (running.has(abortDownload)) stream.enqueue(chunk);
      else abortDownload();
    };
    return new ReadableStream(
      {
        start(controller) {
          stream = controller;
        },
        pull: () =>
          pullChunk().catch((error) => {
            this.onError(error);
            abortDownload();
          }),
        cancel: releaseSlot,
      },
      { highWaterMark: 0 },
    );
  }
}

async function readExactly(source: Source, position: number, length: number): Promise<Buffer> {
  const bytes = await source.read(position, length);
  if (bytes.length < length) throw createFileChangedError();
  return bytes;
}
