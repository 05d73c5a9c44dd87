import { fileURLToPath } from "node:url";
import { createParameterError, ValueDescription } from "../common/parameter-error.ts";

/** A single letter is a Windows drive, and a file name may contain a colon. One slash suffices, since `path.join` collapses two. */
const URL_SCHEME = /^[a-z][a-z\d+.-]+(?=:\/)|^data(?=:[\w.+-]+\/[^,]*,)|^blob(?=:\w+:)/i;

/**
 * Returns a path unchanged, converts a `file:` URL, and throws `bad-request` for any other URL.
 * The message names only the scheme, because a URL may contain credentials.
 */
export function parseLocalPath(value: string, parameterName: string, hint = ""): string {
  const scheme = URL_SCHEME.exec(value)?.[0].toLowerCase();
  if (scheme === undefined) return value;
  const createError = (received: string, suffix?: string) =>
    createParameterError(parameterName, "a local path", new ValueDescription(received), suffix);
  if (scheme !== "file") throw createError(`a URL with the scheme "${scheme}:"`, hint);
  try {
    return fileURLToPath(value);
  } catch {
    throw createError("a file: URL that is invalid or names another host");
  }
}
