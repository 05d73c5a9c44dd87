import { ProofsheetError } from "../common/errors.ts";
import { formatBytes } from "../common/units.ts";

/** Throws `too-large` if `byteCount` exceeds `maxBytes`. The message names `subject`, and the `setting` if any. */
export function assertMaxBytes(subject: string, byteCount: number, maxBytes: number, setting?: string): void {
  const limit = setting ? `${formatBytes(maxBytes)} (${setting})` : formatBytes(maxBytes);
  if (byteCount > maxBytes) throw new ProofsheetError("too-large", `${subject} exceeds ${limit}.`);
}
