import { getResourceCode, type ResourceCode, resourceDescriptions } from "./resource-errors.ts";

/** The HTTP status of each error code. */
export const httpStatusByCode = {
  "bad-request": 400,
  unauthorized: 401,
  denied: 403,
  "not-found": 404,
  /** A sync or a write that would risk data. */
  refused: 409,
  /** An object that must be restored before it can be read. */
  archived: 409,
  "too-large": 413,
  unsupported: 415,
  corrupt: 422,
  encrypted: 422,
  timeout: 422,
  "converter-missing": 422,
  internal: 500,
  /** The credentials, the bucket or their permissions are invalid. It is not specific to a file. */
  "storage-refused": 502,
  /** A transient failure that the file did not cause. The caller should retry. */
  busy: 503,
  /** There is no disk space for a file's renditions, an upload or a converter's temporary files. */
  "disk-full": 507,
} as const;

export type ErrorCode = keyof typeof httpStatusByCode;

/**
 * The converter or child was killed or crashed, the file changed, other jobs may have used up the memory, or the job must
 * run with `JobResources.needsPath`.
 */
export type RetryReason = "killed" | "crashed" | "changed" | "out-of-memory" | "needs-path";

/** Why a path is `denied`. `permission` and `unusable-policy` mean that the policy could not be checked. */
export type DenialReason =
  "policy" | "hidden" | "junk" | "credential" | "outside" | "special-file" | "permission" | "unusable-policy";

interface ErrorExtras {
  /** For logs only, such as the end of a converter's standard error. May contain server paths. */
  detail?: string;
  /** With `converter-missing`: the command that installs it. */
  install?: string;
  /** Set to the reason if a retry may succeed. */
  retryable?: RetryReason;
  denial?: DenialReason;
  /** With `busy` or `disk-full`: the errno name of the system resource that is exhausted. */
  resource?: ResourceCode;
}

/** An error serialized for IPC. */
export interface PlainError extends ErrorExtras {
  code: ErrorCode;
  message: string;
}

/** `message` contains no server path, so it is safe to show to anyone who may read the file. */
export class ProofsheetError extends Error {
  override readonly name = "ProofsheetError";
  readonly code: ErrorCode;
  readonly detail?: string;
  readonly install?: string;
  readonly retryable?: RetryReason;
  readonly denial?: DenialReason;
  readonly resource?: ResourceCode;

  constructor(code: ErrorCode, message: string, extras: ErrorExtras & { cause?: unknown } = {}) {
    super(message, extras.cause === undefined ? undefined : { cause: extras.cause });
    this.code = code;
    this.detail = extras.detail ?? getErrorDetail(code, extras.cause);
    this.install = extras.install;
    this.retryable = extras.retryable;
    this.denial = extras.denial;
    this.resource = extras.resource;
  }

  static fromPlain({ code, message, ...extras }: PlainError): ProofsheetError {
    return new ProofsheetError(code, message, extras);
  }

  toPlain(): PlainError {
    const { code, message, detail, install, retryable, denial, resource } = this;
    return { code, message, detail, install, retryable, denial, resource };
  }

  /** Returns the fields that are safe to send to clients. */
  toJSON(): Pick<PlainError, "code" | "message" | "install"> {
    return { code: this.code, message: this.message, install: this.install };
  }
}

/** Returns the message of `cause`, or for an `internal` error its stack, which IPC would otherwise drop. */
function getErrorDetail(code: ErrorCode, cause: unknown): string | undefined {
  if (cause === undefined) return undefined;
  return (code === "internal" && cause instanceof Error && cause.stack) || getErrorMessage(cause);
}

/** Returns a `ProofsheetError` unchanged. Wraps any other with `code` and `message`, unless it is a resource error. */
export function asProofsheetError(
  error: unknown,
  code: ErrorCode = "internal",
  message = "An internal error occurred in proofsheet. The log has the details.",
): ProofsheetError {
  if (error instanceof ProofsheetError) return error;
  return toResourceError(error) ?? new ProofsheetError(code, message, { cause: error });
}

/** The transient error for an exhausted system resource. It is never cached as a failure of the file. */
export function createResourceError(
  resource: ResourceCode,
  extras: { detail?: string; cause?: unknown } = {},
): ProofsheetError {
  const code = resource === "ENOSPC" || resource === "EDQUOT" ? "disk-full" : "busy";
  const message = `${resourceDescriptions[resource]} (${resource}).`;
  return new ProofsheetError(code, message, { ...extras, resource });
}

/** Returns `undefined` unless `cause` reports an exhausted system resource. */
export function toResourceError(cause: unknown): ProofsheetError | undefined {
  const resource = getResourceCode(cause);
  return resource && createResourceError(resource, { cause });
}

/** Whether the same bytes would fail the same way again, so that the error can be cached. */
export function isCausedByFile({ code }: { code?: ErrorCode }): boolean {
  return ["corrupt", "encrypted", "too-large", "timeout", "unsupported"].includes(code ?? "");
}

export function createBadRequestError(message: string): ProofsheetError {
  return new ProofsheetError("bad-request", message);
}

export function createFileChangedError(): ProofsheetError {
  return new ProofsheetError("busy", "The file changed while it was being read.", { retryable: "changed" });
}

/** @param subject A plural noun phrase for what `maxCount` limits. */
export function createCapacityError(maxCount: number, subject: string): ProofsheetError {
  return new ProofsheetError("busy", `The limit of ${maxCount} ${subject} is reached.`);
}

export function createShutdownError(): ProofsheetError {
  return new ProofsheetError("busy", "proofsheet is shutting down.");
}

/** The signals that indicate a crash. */
const CRASH_SIGNALS = ["SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE", "SIGTRAP", "SIGSYS"];

/** Returns the error for a converter or child that `signal` terminated. */
export function createSignalError(signal: string, detail?: string): ProofsheetError {
  const createError = (code: ErrorCode, event: string, retryable?: RetryReason) =>
    new ProofsheetError(code, `The converter ${event} (${signal}).`, { retryable, detail });
  if (signal === "SIGXFSZ") return createError("disk-full", "exceeded the system's file size limit");
  if (CRASH_SIGNALS.includes(signal)) return createError("corrupt", "crashed on this file", "crashed");
  return createError("busy", "was terminated by another process", "killed");
}

/** Returns the error for package files that are missing, or were replaced after startup. */
export function createBrokenInstallError(detail?: string): ProofsheetError {
  const install = "npm install proofsheet";
  return new ProofsheetError(
    "converter-missing",
    `proofsheet cannot load its own files. If it was upgraded, restart it. Otherwise reinstall it: ${install}`,
    { install, detail },
  );
}

export function getErrorMessage(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Returns the code of a failed system call, such as `ENOENT`, or `undefined` for any other error. */
export function getSystemErrorCode(error: unknown): string | undefined {
  const errnoError = error as NodeJS.ErrnoException | undefined;
  return errnoError?.syscall ? errnoError.code : undefined;
}
