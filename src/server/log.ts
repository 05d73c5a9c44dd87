import { type Logger, pino } from "pino";
import type { ProofsheetError } from "../common/errors.ts";
import type { ServerSettings, Settings } from "../config/settings.ts";
import { describeSandbox, isSandboxDegraded } from "../engines/sandbox.ts";
import type { JobOutcome } from "../jobs/job.ts";

export type { Logger };

/** JSON lines on standard error. URLs and headers are never logged, so a token cannot be. */
export function createLog({ logLevel }: ServerSettings): Logger {
  const formatters = { level: (level: string) => ({ level }) };
  return pino(
    { level: logLevel, base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters },
    process.stderr,
  );
}

export function logSandbox(log: Logger, settings: Settings): void {
  log[isSandboxDegraded(settings) ? "warn" : "info"](`Sandbox: ${describeSandbox(settings)}`);
}

/** A job's error reaches every request that shares the job or hits the error cache. */
const loggedErrors = new WeakSet<ProofsheetError>();

/** Logs an `internal` error with its stack, once per error object. Ignores other errors. */
export function logInternal(log: Logger, error: ProofsheetError, fields: object = {}): void {
  if (error.code !== "internal" || loggedErrors.has(error)) return;
  loggedErrors.add(error);
  log.error({ ...fields, code: error.code, detail: error.detail ?? error.stack }, error.message);
}

export function logJob(log: Logger, { path, format, ms, error }: JobOutcome): void {
  const fields = { path, format, ms: Math.round(ms) };
  if (!error) log.info(fields, "made");
  else if (error.code === "internal") logInternal(log, error, fields);
  else {
    // `busy` for a canceled job or a changed file is expected. A repeatedly killed converter is a warning.
    const level = error.code === "busy" && error.retryable !== "killed" && !error.detail ? "info" : "warn";
    log[level]({ ...fields, code: error.code, detail: error.detail }, error.message);
  }
}
