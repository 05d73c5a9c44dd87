import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { tryOrUndefined } from "../platform/system.ts";
import { computeShortHash } from "../storage/change-token.ts";
import type { PendingFile } from "./plan/types.ts";

/**
 * Records the objects in a store that are not photos or videos. They have no manifest, so each run would otherwise read
 * them again. The file is in the cache directory, and losing it costs only those reads.
 */
export class NonMediaCache {
  readonly #previousKeys: Set<string>;
  readonly #currentKeys = new Set<string>();

  /** `formatsHash` identifies the format table, which determines a file's kind. */
  constructor(
    private readonly cachePath: string,
    private readonly formatsHash: string,
  ) {
    this.#previousKeys = new Set(
      tryOrUndefined(() => readFileSync(cachePath, "utf8").split("\n").filter(Boolean)),
    );
  }

  has(file: PendingFile): boolean {
    return this.#previousKeys.has(this.#computeKey(file));
  }

  add(file: PendingFile): void {
    this.#currentKeys.add(this.#computeKey(file));
  }

  /** Saves only the entries added during this run. */
  save(): void {
    const lines = [...this.#currentKeys];
    if (lines.length === this.#previousKeys.size && lines.every((line) => this.#previousKeys.has(line)))
      return;
    tryOrUndefined(() => {
      mkdirSync(dirname(this.cachePath), { recursive: true, mode: 0o700 });
      writeFileSync(this.cachePath, lines.join("\n"));
    });
  }

  #computeKey({ path, size, etag }: PendingFile): string {
    return computeShortHash(JSON.stringify([this.formatsHash, path, size, etag]));
  }
}
