import { ProofsheetError } from "./errors.ts";

const MAX_QUOTED_LENGTH = 80;
/** A Redis URL, or any URL with user information or a query. */
const SENSITIVE_URL = /rediss?:\/|:\/\/[^@?]{0,2048}[@?]/i;

/** Text that replaces the received value in the message, such as `a URL with the scheme "s3:"`. */
export class ValueDescription {
  constructor(readonly text: string) {}
}

/** Describes a value that may be a secret by its type alone. */
export function redactValue(value: unknown): unknown {
  const mayBeSecret = ["string", "number", "bigint", "symbol"].includes(typeof value) && value !== "";
  return mayBeSecret ? new ValueDescription(`a ${typeof value} (redacted)`) : value;
}

/**
 * Returns the `bad-request` error for an invalid parameter, such as `Expected a boolean for assets, received "yes".`
 * @param name The parameter, option, setting or flag, as the caller spells it.
 * @param expected A noun phrase that describes the valid values.
 * @param received The invalid value. Pass a secret through `redactValue`.
 * @param hint A sentence to append, which suggests a fix.
 */
export function createParameterError(
  name: string,
  expected: string,
  received: unknown,
  hint = "",
): ProofsheetError {
  const message = `Expected ${expected} for ${name}, received ${describeValue(received)}. ${hint}`;
  return new ProofsheetError("bad-request", message.trimEnd());
}

/** Returns the `bad-request` error for an option or query parameter that does not exist. */
export function createUnknownNameError(kind: "option" | "parameter", name: string): ProofsheetError {
  return new ProofsheetError("bad-request", `There is no ${kind} ${describeValue(name)}.`);
}

/** Objects are described by their type, since they may be large, cyclic or hold secrets. */
function describeValue(value: unknown): string {
  if (value instanceof ValueDescription) return value.text;
  if (typeof value === "string" && SENSITIVE_URL.test(value)) return "a URL (redacted)";
  if (typeof value === "string")
    return JSON.stringify(value.length > MAX_QUOTED_LENGTH ? `${value.slice(0, MAX_QUOTED_LENGTH)}…` : value);
  if (typeof value === "function") return "a function";
  if (Array.isArray(value)) return `an array of length ${value.length}`;
  return typeof value === "object" && value !== null ? "an object" : String(value);
}
