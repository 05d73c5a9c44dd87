import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import type { Entry } from "../common/source.ts";
import { createFileKey, type DetectedFile, type Detection, isAppendable } from "../operations/operation.ts";
import { isSameOrAppended } from "../storage/change-token.ts";
import type { PolicySnapshot } from "../storage/policy/policy.ts";
import { type DetectionContext, detectFile } from "./detect.ts";
import type { PipelineRequest } from "./request.ts";

/** A file that was last modified longer ago than this has stopped growing. */
const MAX_APPEND_INTERVAL_MS = 1500;

/** Caches the detected format of each version of a file. */
export class DetectionCache {
  readonly #results = new LRUCache<string, Detection>({ max: 30_000 });
  readonly #pendingByPath: LRUCache<string, { file: DetectedFile; hasGrown: boolean }>;
  /** A complete directory may be requested at once, and each detection holds a file open. */
  readonly #limitOpenFiles = pLimit(32);

  /** @param maxPendingAgeMs How long the version of a pending job may be used in place of the current one. */
  constructor(
    private readonly context: DetectionContext,
    maxPendingAgeMs: number,
  ) {
    this.#pendingByPath = new LRUCache({ max: 1000, ttl: maxPendingAgeMs });
  }

  /** Errors are not cached, since apparent corruption may have been a failed read. */
  async detectFormat(entry: Entry, policy: PolicySnapshot, request: PipelineRequest): Promise<Detection> {
    const key = createFileKey(entry);
    let detection = this.#results.get(key);
    if (!detection) {
      detection = await this.#limitOpenFiles(detectFile, entry, policy, this.context);
      this.#results.set(key, detection);
    }
    return "error" in detection ? detection : (this.#findPendingVersion(entry, request) ?? detection);
  }

  /** Records that a caller stopped waiting for a job on `file`. */
  recordPending(file: DetectedFile): void {
    const { entry, format } = file;
    const previous = this.#pendingByPath.get(entry.path)?.file.entry;
    if (!isAppendable(format) || previous?.changeToken === entry.changeToken) return;
    const hasGrown = previous !== undefined && isSameOrAppended(previous, entry);
    this.#pendingByPath.set(entry.path, { file, hasGrown });
  }

  /**
   * A file that is appended to between two polls has a new cache key at each poll, so a caller that does not wait
   * would never receive a result. After a file has grown during one pending job, such callers use the next job's version.
   */
  #findPendingVersion(
    entry: Entry,
    { resultDeadline = Infinity }: PipelineRequest,
  ): DetectedFile | undefined {
    const pending = this.#pendingByPath.get(entry.path);
    if (!pending?.hasGrown || resultDeadline > performance.now()) return undefined;
    const isGrowing = Date.now() - entry.mtimeMs < MAX_APPEND_INTERVAL_MS;
    return isGrowing && isSameOrAppended(pending.file.entry, entry) ? pending.file : undefined;
  }
}
