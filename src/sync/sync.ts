import { availableParallelism } from "node:os";
import { resolve } from "node:path";
import { createBadRequestError } from "../common/errors.ts";
import { createParameterError } from "../common/parameter-error.ts";
import { decodePercentEscapes } from "../common/percent-escapes.ts";
import { parseLocalPath } from "../config/local-path.ts";
import {
  type ConversionOptions,
  type Options,
  type RedisOptions,
  resolveSettings,
} from "../config/settings.ts";
import { assertSandboxAvailable } from "../engines/sandbox.ts";
import { isS3Address } from "../storage/backends/s3/address.ts";
import { PlanApplier } from "./apply/apply.ts";
import type { WatchOptions } from "./apply/watch.ts";
import { defaultLadder, type Ladder } from "./manifest/ladder.ts";
import { applyLadderOptions, type LadderOptions, splitLadderOptions } from "./manifest/ladder-options.ts";
import { reportPlan } from "./plan/dry-run.ts";
import { createPlan } from "./plan/plan.ts";
import type { DeferralFilter } from "./plan/types.ts";
import { RemovalRefused, type SyncSummary } from "./report.ts";
import { type InternalSyncOptions, openSyncContext, type SyncRunOptions } from "./sync-context.ts";

export interface SyncOptions
  extends ConversionOptions,
    RedisOptions,
    LadderOptions,
    SyncRunOptions,
    WatchOptions {
  /** Writes nothing, and reports what would happen. */
  dryRun?: boolean;
  /** Keeps the tree up to date until `signal` stops it. */
  watch?: boolean;
}

const syncOptionTypes = {
  ...{ dryRun: "boolean", verify: "boolean", force: "boolean", watch: "boolean", settleMs: "number" },
  ...{ onProgress: "function", onFile: "function", onPass: "function", onNotice: "function" },
  signal: "object",
} satisfies Record<Exclude<keyof SyncOptions, keyof Options | keyof LadderOptions>, string>;

/**
 * Updates `derived` to contain web renditions of every photo and video in `originals`.
 * @param originals A directory, or `s3://bucket/prefix`.
 * @param derived The output directory.
 * @param options Settings, ladder options and callbacks.
 * @returns The summary. A file that cannot be processed is a failure in it, and does not reject.
 * @throws {ProofsheetError} `refused` if the run or a removal is refused. If `options.signal` aborts, rejects with its
 * reason.
 */
export function sync(
  originals: string | URL,
  derived: string | URL,
  options: SyncOptions = {},
): Promise<SyncSummary> {
  return runSync(originals, derived, options);
}

/** Implements `sync`. `internalOptions` is not public, so it is not validated. */
export async function runSync(
  originals: string | URL,
  derived: string | URL,
  options: SyncOptions,
  internalOptions: InternalSyncOptions = {},
): Promise<SyncSummary> {
  const originalsPath = toS3Address(originals) ?? resolveDirectoryPath(originals, "originals");
  const derivedPath = resolveDirectoryPath(derived, "derived");
  const [changes, otherOptions] = splitLadderOptions(options);
  // Validates the ladder options before either directory is accessed.
  applyLadderOptions(defaultLadder, changes);
  const settings = resolveSettings(validateSyncOptions(otherOptions));
  settings.concurrency ??= availableParallelism();
  const { dryRun = false } = options;
  // Sending jobs would write a marker into the derived tree, and wait for a worker.
  if (dryRun) settings.redis = undefined;
  // The pool opens only with the first job, which may come after the removals or never.
  if (!settings.redis) assertSandboxAvailable(settings);

  // A watch applies its ladder options once, and then uses the tree's stored ladder, so that it does not undo a later
  // sync's changes.
  let hasUpdatedLadder = false;
  const getLadderChanges = (storedLadder?: Ladder) => (storedLadder && hasUpdatedLadder ? {} : changes);

  async function syncOnce(runOptions: SyncRunOptions, deferral?: DeferralFilter): Promise<SyncSummary> {
    const allOptions = { ...runOptions, ...internalOptions };
    const context = await openSyncContext(originalsPath, derivedPath, settings, allOptions, getLadderChanges);
    try {
      context.signal.throwIfAborted();
      const plan = await createPlan(context, deferral);
      const { refusal } = await (dryRun ? reportPlan(context, plan) : new PlanApplier(context, plan).apply());
      hasUpdatedLadder ||= plan.updatesLadder;
      return { ...context.report.getSummary(dryRun), ...(refusal && { refused: refusal }) };
    } finally {
      await context.close();
    }
  }

  if (options.watch)
    return (await import("./apply/watch.ts")).watchOriginals(originalsPath, syncOnce, options);
  const summary = await syncOnce(options);
  if (summary.refused) throw new RemovalRefused(summary.refused, summary);
  return summary;
}

/** Validates the options that only `sync` has, and returns the others, which are settings. */
function validateSyncOptions(options: SyncOptions): Options {
  for (const [name, type] of Object.entries(syncOptionTypes)) {
    const value = options[name as keyof typeof syncOptionTypes];
    if (value !== undefined && typeof value !== type)
      throw createParameterError(name, `a value of type ${type}`, value);
  }
  const { signal, settleMs = 1, watch, dryRun } = options;
  if (signal !== undefined && !(signal instanceof AbortSignal))
    throw createParameterError("signal", "an AbortSignal", signal);
  if (!(settleMs > 0 && settleMs < 2 ** 31))
    throw createParameterError("settleMs", "a positive number of milliseconds", settleMs);
  if (watch && dryRun) throw createBadRequestError("A watch cannot be a dry run.");
  return Object.fromEntries(
    Object.entries(options).filter(([name]) => !Object.hasOwn(syncOptionTypes, name)),
  );
}

function toS3Address(input: string | URL): string | undefined {
  if (!isS3Address(String(input))) return undefined;
  return input instanceof URL ? decodePercentEscapes(input.href) : input;
}

/** Rejects an empty string, as from an unset shell variable, which would resolve to the working directory. */
function resolveDirectoryPath(input: string | URL, name: string): string {
  const advice = name === "originals" ? "The only remote form is s3://bucket/prefix." : "";
  if (input instanceof URL || (typeof input === "string" && input !== ""))
    return resolve(parseLocalPath(String(input), name, advice));
  throw createParameterError(name, "the path of a directory", input);
}
