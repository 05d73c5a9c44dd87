import { type ErrorCode, type PlainError, ProofsheetError } from "../common/errors.ts";

export type Outcome = "built" | "reused" | "unchanged" | "skipped" | "failed" | "removed";

/** What happened to one file, or in a dry run what would. */
export interface FileResult {
  /** Relative to the originals root. */
  path: string;
  outcome: Outcome;
  reason: string;
  /** With `reused`: the original whose renditions were reused. */
  from?: string;
  /** With `built`: the size of its renditions. */
  bytes?: number;
  /**
   * With `built`: a remark on its renditions, such as a full.webp reduced by the memory limit or, in a dry run, that a
   * failure would remove them.
   */
  note?: string;
  /** With `failed`. */
  code?: ErrorCode;
  install?: string;
  /** For example, the end of a converter's stderr. May contain absolute paths. */
  detail?: string;
}

export interface SyncSummary extends Record<Outcome, number> {
  dryRun: boolean;
  /** The total size of the renditions that were encoded. */
  bytes: number;
  seconds: number;
  /** How many files had each outcome for each reason. */
  reasons: { outcome: Outcome; reason: string; count: number }[];
  /** Set if removals were refused. The message states whether all other work was done. */
  refused?: string;
  /** Every failure and note, and up to 10,000 other files that were not unchanged. `onFile` receives all files. */
  files: FileResult[];
}

/** Thrown by a run whose guards refused removals. `summary` reports what it did. */
export class RemovalRefused extends ProofsheetError {
  constructor(
    message: string,
    readonly summary: SyncSummary,
  ) {
    super("refused", message);
  }
}

/** Why a path has no renditions, or has them removed. Logic uses the keys; only reports use the messages. */
export const CAUSE_MESSAGES = {
  deleted: "the original is gone",
  policy: "denied by the policy",
  credential: "denied by the policy",
  hidden: "a hidden name",
  junk: "left by a NAS or an operating system",
  tool: "a photo tool's own library or backup",
  outside: "a symlink that points outside the originals",
  "special-file": "not a regular file",
  "nested-link": "a symlinked directory inside a symlinked directory",
  "looping-link": "a symlink to an ancestor directory",
  "now-directory": "the original is now a directory",
  "parent-now-file": "its parent directory is now a file",
  "moved-to-excluded": "the original was moved to a denied or hidden path",
  "not-media": "the original is no longer a photo or video",
  unsupported: "the original now has an unsupported format",
  "dropped-attribution":
    "its renditions contain a copyright or author that is no longer in keep, and could not be rebuilt",
};
export type RemovalCause = keyof typeof CAUSE_MESSAGES;

export const UP_TO_DATE = "up to date";
export const RECIPE_CHANGED = "the recipe changed";
const MAX_LISTED_FILES = 10_000;

/** Accumulates the results of a run. */
export class SyncReport {
  readonly #counts = { built: 0, reused: 0, unchanged: 0, skipped: 0, failed: 0, removed: 0, bytes: 0 };
  readonly #reasons = new Map<string, SyncSummary["reasons"][number]>();
  readonly #files: FileResult[] = [];
  readonly #startMs = performance.now();

  constructor(private readonly onFile?: (result: FileResult) => void) {}

  add(result: FileResult): void {
    const { outcome, reason, bytes = 0 } = result;
    this.#counts[outcome]++;
    this.#counts.bytes += bytes;
    const group = this.#reasons.get(outcome + reason) ?? { outcome, reason, count: 0 };
    if (group.count++ === 0) this.#reasons.set(outcome + reason, group);
    const hasCapacity = this.#files.length - this.#counts.failed < MAX_LISTED_FILES;
    if (outcome === "failed" || result.note || (outcome !== "unchanged" && hasCapacity))
      this.#files.push(result);
    this.onFile?.(result);
  }

  /** Adds the files of a plan that need no work. */
  addPlannedResults(skipsAndFailures: Iterable<FileResult>, unchanged: Iterable<{ path: string }>): void {
    for (const result of skipsAndFailures) this.add(result);
    for (const { path } of unchanged) this.add({ path, outcome: "unchanged", reason: UP_TO_DATE });
  }

  addRemoved(path: string, cause: RemovalCause): void {
    this.add({ path, outcome: "removed", reason: CAUSE_MESSAGES[cause] });
  }

  getSummary(dryRun: boolean): SyncSummary {
    const seconds = Math.round(performance.now() - this.#startMs) / 1000;
    const reasons = [...this.#reasons.values()].sort((a, b) => b.count - a.count);
    return { dryRun, ...this.#counts, seconds, reasons, files: this.#files };
  }
}

export function createSkippedResult(path: string, reason: string): FileResult {
  return { path, outcome: "skipped", reason };
}

/** Includes details, since a sync has no separate log and its operator is allowed to see the policy. */
export function formatErrorReason({ code, message, detail, denial }: PlainError): string {
  const [firstLine] = detail?.split("\n") ?? [];
  if (!firstLine) return message;
  if (code === "internal") return `An internal error occurred in proofsheet: ${firstLine}`;
  return denial === "unusable-policy" ? `${message} (${firstLine})` : message;
}

export function createFailedResult(path: string, error: PlainError): FileResult {
  const { code, install, detail } = error;
  const reason = formatErrorReason(error);
  return { path, outcome: "failed", reason, code, ...(install && { install }), ...(detail && { detail }) };
}
