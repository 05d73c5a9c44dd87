// Shared by the parsers of job results. A child decodes untrusted files, so its result is untrusted too.

export function assertValidResult(condition: unknown, fieldName: string): asserts condition {
  if (!condition) throw new TypeError(`The job's result has an invalid ${fieldName}.`);
}

/** Check this before iterating: a few bytes of IPC can encode a sparse array of any length. */
export function isBoundedArray(value: unknown, maxLength: number): boolean {
  return Array.isArray(value) && value.length <= maxLength;
}
