/** Unlike `decodeURIComponent`, leaves a `%` that starts no valid UTF-8 escape as it is. */
export function decodePercentEscapes(text: string): string {
  return text.replace(/(?:%[\da-f]{2})+/gi, (escapes) => {
    try {
      return decodeURIComponent(escapes);
    } catch {
      return escapes;
    }
  });
}

/** Returns the candidate paths for `url`, most likely first. A file name may contain an unencoded `#`, `?` or `%`. */
export function listUrlSpellings(url: string): string[] {
  return [url.replace(/[?#].*/s, ""), url].flatMap((text) => [decodePercentEscapes(text), text]);
}
