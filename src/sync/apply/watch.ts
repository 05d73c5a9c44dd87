import { dirname } from "node:path";
import { setTimeout } from "node:timers/promises";
import { isCausedByFile, ProofsheetError } from "../../common/errors.ts";
import { findFilesOpenForWriting } from "../../platform/open-writers.ts";
import { watcherBackend } from "../../platform/system.ts";
import { isS3Address } from "../../storage/backends/s3/address.ts";
import { getPathWithin, resolveRealPathIfPossible } from "../../storage/paths.ts";
import type { DeferralFilter } from "../plan/types.ts";
import type { SyncProgress } from "../progress.ts";
import type { FileResult, SyncSummary } from "../report.ts";
import type { SyncRunOptions } from "../sync-context.ts";

export interface WatchOptions {
  /** How long a file must be unmodified to count as fully uploaded, in milliseconds. Default: 2000. */
  settleMs?: number;
  /** Called after the first run, and after each later run that has new results. */
  onPass?: (summary: SyncSummary) => void;
}

type SyncOnce = (options: SyncRunOptions, deferral: DeferralFilter) => Promise<SyncSummary>;

/**
 * Events can be missed: a network file system emits none for other machines' writes, nor does a disk that is mounted
 * later.
 */
const RESCAN_INTERVAL_MS = 60_000;
/** An object store emits no events and charges per listing, so its rescan interval is this multiple of `settleMs`. */
const STORE_RESCAN_FACTOR = 5;
/** Coalesces a burst of events into one run. */
const DEBOUNCE_MS = 250;

/** Syncs now and after every change, until `signal` aborts. `verify` and `force` apply only to the first run. */
export async function watchOriginals(
  originals: string,
  syncOnce: SyncOnce,
  options: SyncRunOptions & WatchOptions,
): Promise<never> {
  const { settleMs = 2000, signal, verify, force, onFile, onPass, onProgress, onNotice } = options;
  const isLocal = !isS3Address(originals);
  const changes = new ChangeMonitor(settleMs, isLocal ? settleMs : STORE_RESCAN_FACTOR * settleMs);
  /** Whether the last run deferred a file that was still being written. */
  let hasDeferredWork = false;
  let scanMs = 0;
  /** Skips and failures that have already been reported. `ctimeMs` is set once the file has been retried. */
  let reported = new Map<string, { result: FileResult; ctimeMs?: number }>();

  if (isLocal) await changes.listen(resolveRealPathIfPossible(originals));
  try {
    let lastRefusal: string | undefined;
    let refusal = await runSync(true);
    for (;;) {
      if (refusal && refusal !== lastRefusal) onNotice?.(refusal);
      lastRefusal = refusal;
      await changes.waitForChange({ hasDeferredWork, scanMs, signal });
      try {
        refusal = await runSync(false);
      } catch (error) {
        if (signal?.aborted || !(error instanceof ProofsheetError)) throw error;
        refusal = error.message;
      }
    }
  } finally {
    await changes.close();
  }

  /** Runs one sync, and returns the message of a refused removal, if any. */
  async function runSync(isFirst: boolean): Promise<string | undefined> {
    const startMs = Date.now();
    const stillReported: typeof reported = new Map();
    let hasNewResults = isFirst;
    let openForWriting: Set<string> | undefined;
    hasDeferredWork = false;
    scanMs = 0;

    const markDeferred = (isBusy: boolean) => {
      hasDeferredWork ||= isBusy;
      return isBusy;
    };
    const deferral: DeferralFilter = {
      shouldDeferFile: ({ path, ctimeMs }) => {
        const previous = reported.get(path);
        if (previous) stillReported.set(path, previous);
        if (previous?.ctimeMs === ctimeMs && isCausedByFile(previous.result)) return true;
        openForWriting ??= isLocal
          ? findFilesOpenForWriting(resolveRealPathIfPossible(originals))
          : new Set();
        const isRecentlyModified = Math.abs(startMs - ctimeMs) < settleMs || changes.isRecent(path);
        if (markDeferred(isRecentlyModified || openForWriting.has(path))) return true;
        if (previous) previous.ctimeMs = ctimeMs;
        return false;
      },
      // If a file moves during a scan, the scan may see neither its old path nor its new one.
      shouldDeferOrphan: (path) => markDeferred(changes.isRecent(path)),
    };
    const reportResult = (result: FileResult) => {
      const { path, outcome, reason } = result;
      const isPersistent = outcome === "skipped" || outcome === "failed";
      if (isPersistent) stillReported.set(path, { ...reported.get(path), result });
      else stillReported.delete(path);
      const isRepeated = isPersistent && reported.get(path)?.result.reason === reason;
      if (!isFirst && (outcome === "unchanged" || isRepeated)) return;
      hasNewResults = true;
      onFile?.(result);
    };
    const handleProgress = (progress: SyncProgress) => {
      if (progress.phase === "scanning") scanMs = Date.now() - startMs;
      if (isFirst || progress.phase !== "scanning") onProgress?.(progress);
    };

    const firstRunOptions = isFirst ? { verify, force } : {};
    const summary = await syncOnce(
      { ...firstRunOptions, signal, onNotice, onFile: reportResult, onProgress: handleProgress },
      deferral,
    );
    reported = stillReported;
    if (hasNewResults) onPass?.(summary);
    return summary.refused;
  }
}

/** Determines when a watch rescans. */
class ChangeMonitor {
  /** The time of each path's last event, from `performance.now()`. */
  readonly #lastEventTimes = new Map<string, number>();
  #lastEventMs = performance.now();
  #eventController = new AbortController();
  #unsubscribe?: () => Promise<void>;

  constructor(
    private readonly settleMs: number,
    /** The rescan interval if there is no event subscription. */
    private readonly pollMs: number,
  ) {}

  /** If the system cannot watch `root`, for example past its watch limit, only periodic rescans detect changes. */
  async listen(root: string): Promise<void> {
    try {
      const { subscribe } = (await import("@parcel/watcher")).default;
      const handleEvents = (_error: unknown, events: { path: string }[] = []) => {
        for (const { path } of events)
          this.#lastEventTimes.set(getPathWithin(root, path) ?? ".", performance.now());
        this.#lastEventMs = performance.now();
        this.#eventController.abort();
      };
      this.#unsubscribe = (await subscribe(root, handleEvents, { backend: watcherBackend })).unsubscribe;
    } catch {
      // Without a subscription, `waitForChange` rescans more often.
    }
  }

  /** Whether `path` or an ancestor had an event within `settleMs`. */
  isRecent(path: string): boolean {
    const ageMs = performance.now() - (this.#lastEventTimes.get(path) ?? -Infinity);
    return ageMs < this.settleMs || (path.includes("/") && this.isRecent(dirname(path)));
  }

  /** Resolves after an event since the last call, or when a rescan is due. A larger `scanMs` lengthens the interval. */
  async waitForChange(state: { hasDeferredWork: boolean; scanMs: number; signal?: AbortSignal }) {
    const { hasDeferredWork, scanMs, signal } = state;
    const idleMs = Math.max(this.#unsubscribe ? RESCAN_INTERVAL_MS : this.pollMs, scanMs * 20);
    // A file may stay open for days, as a photo library's catalog does, so the retry interval backs off.
    const retryMs = Math.min(idleMs, Math.max(this.settleMs, performance.now() - this.#lastEventMs) / 2);
    const wakeSignal = AbortSignal.any([this.#eventController.signal, ...(signal ? [signal] : [])]);
    await setTimeout(hasDeferredWork ? retryMs : idleMs, undefined, { signal: wakeSignal }).catch(() => {});
    await setTimeout(Math.max(DEBOUNCE_MS, 2 * scanMs), undefined, { signal }).catch(() => {});
    signal?.throwIfAborted();
    this.#eventController = new AbortController();
    for (const path of this.#lastEventTimes.keys())
      if (!this.isRecent(path)) this.#lastEventTimes.delete(path);
  }

  async close(): Promise<void> {
    await this.#unsubscribe?.().catch(() => {});
  }
}
