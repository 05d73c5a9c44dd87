import {
  asProofsheetError,
  createResourceError,
  getErrorMessage,
  getSystemErrorCode,
  ProofsheetError,
} from "./errors.ts";
import { parseResourceCode } from "./resource-errors.ts";

/** JavaScript throws these, and sharp never does. */
const LANGUAGE_ERRORS = [TypeError, RangeError, ReferenceError, SyntaxError];

/** Throws the error for an image that our parser finds corrupt or, with `cause`, that sharp rejected. */
export function throwCorruptError(cause?: unknown): never {
  const isUnexpected =
    getSystemErrorCode(cause) || LANGUAGE_ERRORS.some((errorClass) => cause instanceof errorClass);
  throw isUnexpected ? toUnexpectedError(cause) : classifySharpError(cause);
}

/** Throws the error for bytes that a third-party parser rejected. A JavaScript parser may throw any value. */
export function throwParserError(cause: unknown): never {
  if (getSystemErrorCode(cause) || isFailedAllocation(cause)) throw toUnexpectedError(cause);
  throw asProofsheetError(cause, "corrupt", "The file is corrupt or truncated.");
}

/**
 * Runs one call into a third-party parser. Keep our own code out of `parse`, or its bugs would be reported as
 * `corrupt`.
 */
export function runParser<Result>(parse: () => Result): Result {
  try {
    return parse();
  } catch (cause) {
    return throwParserError(cause);
  }
}

/** Returns a `ProofsheetError` unchanged. Any other becomes transient or `internal`, and never `corrupt`. */
export function toUnexpectedError(error: unknown): ProofsheetError {
  const code = getSystemErrorCode(error);
  return code === "EBUSY"
    ? asProofsheetError(error, "busy", `A system call failed during the conversion (${code}).`)
    : asProofsheetError(error);
}

export function createEncryptedError(): ProofsheetError {
  return new ProofsheetError("encrypted", "The document needs a password.");
}

/**
 * For a step that has a fallback: ignores `error` if the file caused it and the pool would not retry it, and otherwise
 * rethrows it.
 */
export function ignoreUnlessRetryable(error: unknown): undefined {
  const isCausedByFile =
    error instanceof ProofsheetError && ["corrupt", "unsupported", "too-large"].includes(error.code);
  if (!isCausedByFile || error.retryable) throw error;
}

/** V8 gives this failure no code. */
function isFailedAllocation(error: unknown): boolean {
  return error instanceof RangeError && error.message === "Array buffer allocation failed";
}

// sharp and libvips report failures only as text, which these patterns map to error codes.
const INVALID_ARGUMENT = /^Expected .* for .* but received |^Unsupported input /;
const OUT_OF_MEMORY =
  /out of memory|insufficient memory|(memory|failed to|unable to|cannot) allocat|bad_alloc|no space for/i;
/** libtiff reports an allocation failure for a count of 0 in the file, and libheif for an inconsistent size. */
const FALSE_OUT_OF_MEMORY =
  /Failed to allocate memory for .*\(0 elements of |Memory allocation error: Security limit/g;
const SYSTEM_FAILURE =
  /(unix|system) error: (?!Success|Invalid argument)|Input file is missing|(create|creating) thread/i;
const MISSING_CODEC = /compression support is not configured|scheme .* not implemented/i;

/** Classifies a failure of sharp on an encoded image. */
export function classifySharpError(cause: unknown): ProofsheetError {
  if (cause instanceof ProofsheetError) return cause;
  const text = getErrorMessage(cause).replace(FALSE_OUT_OF_MEMORY, "");
  const resource = parseResourceCode(text);
  if (resource) return createResourceError(resource, { cause });
  if ([INVALID_ARGUMENT, OUT_OF_MEMORY, SYSTEM_FAILURE].some((pattern) => pattern.test(text))) {
    return asProofsheetError(cause);
  }
  return MISSING_CODEC.test(text)
    ? asProofsheetError(cause, "unsupported", "The image's compression is not supported.")
    : asProofsheetError(cause, "corrupt", "The image is corrupt or truncated.");
}
