import { type DenialReason, ProofsheetError } from "../common/errors.ts";
import type { Entry } from "../common/source.ts";

export function createDeniedError(
  denial: DenialReason,
  message = "The policy denies that path.",
  cause?: unknown,
): ProofsheetError {
  const hint = denial === "hidden" ? ' It is a hidden name, which the setting "hidden" allows.' : "";
  return new ProofsheetError("denied", message + hint, { denial, cause });
}

export function createNotFoundError(): ProofsheetError {
  return new ProofsheetError("not-found", "There is no such file or directory.");
}

export function createWrongTypeError(type: Entry["type"], expectedType: Entry["type"]): ProofsheetError {
  const names = { file: "file", folder: "directory" };
  return new ProofsheetError("bad-request", `The path is a ${names[type]}, not a ${names[expectedType]}.`);
}
