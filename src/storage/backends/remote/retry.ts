import { setTimeout as sleep } from "node:timers/promises";
import { asProofsheetError, ProofsheetError } from "../../../common/errors.ts";
import { PausableTimeout } from "../../../common/pausable-timeout.ts";

const MAX_ATTEMPTS = 5;
const INITIAL_BACKOFF_MS = 100;
/** No retry starts this long after the first attempt, so that a hanging store is reported promptly. */
const RETRY_TIMEOUT_MS = 15_000;
/** A user's store may have no timeout of its own. */
const CALL_TIMEOUT_MS = 120_000;

/** Runs the store `call`, and retries it with backoff while it fails with `busy`. */
export async function withRetries<T>(call: () => Promise<T>): Promise<T> {
  let hasTimedOut = false;
  const retryTimeout = new PausableTimeout(RETRY_TIMEOUT_MS, () => (hasTimedOut = true));
  try {
    for (let attemptCount = 1; ; attemptCount++) {
      try {
        return await withCallTimeout(call);
      } catch (cause) {
        const error = asProofsheetError(cause, "busy", "The storage request failed.");
        if (error.code !== "busy" || attemptCount === MAX_ATTEMPTS || hasTimedOut) throw error;
      }
      await sleep(INITIAL_BACKOFF_MS * 2 ** (attemptCount - 1) * (0.5 + Math.random() / 2));
    }
  } finally {
    retryTimeout.cancel();
  }
}

/** Returns the error for a truncated or malformed response. */
export function createBadResponseError(detail: string): ProofsheetError {
  return new ProofsheetError("busy", "The storage returned an incomplete response.", { detail });
}

async function withCallTimeout<T>(call: () => Promise<T>): Promise<T> {
  let timeout: PausableTimeout | undefined;
  const timeoutPromise = new Promise<never>((_, reject) => {
    timeout = new PausableTimeout(CALL_TIMEOUT_MS, () =>
      reject(new Error(`The storage call timed out after ${CALL_TIMEOUT_MS / 1000} s.`)),
    );
  });
  try {
    return await Promise.race([call(), timeoutPromise]);
  } finally {
    timeout?.cancel();
  }
}
