import pLimit from "p-limit";
import { ProofsheetError } from "../common/errors.ts";
import type { Source } from "../common/source.ts";
import {
  type FileCall,
  MAX_PENDING_CALLS,
  type MessageFromChild,
  type MessageToChild,
  type SharedFile,
} from "../jobs/messages.ts";
import { sendToPool } from "./channel.ts";
import type { PoolLink } from "./job-file.ts";
import { openSharedFile } from "./shared-file.ts";

let lastCallId = 0;

/**
 * One job's requests to the pool, and its open files. Work that outlives the job can send nothing, since the pool would
 * kill the child for it.
 */
export class JobScope {
  /** The bytes of the job's last reservation. */
  reservedBytes = 0;
  #pendingReservation?: { grant(): void; reject(reason: unknown): void };
  readonly #pendingCalls = new Map<
    number,
    { resolve(value: unknown): void; reject(reason: unknown): void }
  >();
  readonly #limitCalls = pLimit(MAX_PENDING_CALLS);
  readonly #assets = new Map<string, Promise<Source | undefined>>();
  readonly #sources: Source[] = [];
  #isClosed = false;
  readonly poolLink: PoolLink;

  /** @param initialBytes The memory that was reserved when the job started. */
  constructor(tempDir: string, initialBytes: number) {
    this.poolLink = {
      tempDir,
      reserveMemory: (bytes) => {
        // Most thumbnails fit in `initialBytes`, which saves a round trip to the pool.
        if (this.reservedBytes === 0 && bytes <= initialBytes) return Promise.resolve();
        this.reservedBytes = bytes;
        this.#send({
          type: "reserve-memory",
          bytes: bytes < Infinity ? Math.max(0, bytes) : Number.MAX_VALUE,
        });
        return new Promise((grant, reject) => {
          this.#pendingReservation = { grant, reject };
        });
      },
      reportProgress: (fraction) =>
        this.#send({ type: "progress", fraction: Math.min(1, Math.max(0, fraction || 0)) }),
      openAsset: (path) => {
        const asset = this.#assets.get(path) ?? this.#requestAsset(path);
        this.#assets.set(path, asset);
        return asset;
      },
    };
  }

  openFile(shared: SharedFile): Source {
    const source = openSharedFile(shared, (call) => this.#callParent(call), this.poolLink.tempDir);
    if (this.#isClosed) source.close();
    else this.#sources.push(source);
    return source;
  }

  handleResponse(message: Exclude<MessageToChild, { type: "job" }>): void {
    if (message.type === "memory-granted") this.#pendingReservation?.grant();
    else if (message.type === "memory-denied")
      this.#pendingReservation?.reject(ProofsheetError.fromPlain(message.error));
    else {
      const { id, value } = message;
      const call = this.#pendingCalls.get(id);
      this.#pendingCalls.delete(id);
      try {
        // A file is opened even if nothing awaits it, to remove its descriptor from the channel.
        const response = value && "access" in value ? this.openFile(value) : value;
        call?.resolve(response);
      } catch (error) {
        call?.reject(error);
      }
    }
  }

  close(): void {
    this.#isClosed = true;
    this.#pendingCalls.clear();
    for (const source of this.#sources) source.close();
  }

  async #requestAsset(path: string): Promise<Source | undefined> {
    // No file has a longer path.
    return path.length > 32_768
      ? undefined
      : (this.#callParent({ method: "openAsset", path }) as Promise<Source>);
  }

  #callParent(call: FileCall): Promise<unknown> {
    return this.#limitCalls(
      () =>
        new Promise((resolve, reject) => {
          this.#pendingCalls.set(++lastCallId, { resolve, reject });
          this.#send({ type: "file-request", id: lastCallId, call });
        }),
    );
  }

  #send(message: MessageFromChild): void {
    if (!this.#isClosed) sendToPool(message);
  }
}
