import {
  asProofsheetError,
  getSystemErrorCode,
  type PlainError,
  ProofsheetError,
} from "../../common/errors.ts";
import { MANIFEST_FILE } from "../manifest/mapping.ts";
import type { ManifestState } from "./rendition-directory.ts";

export const CORRUPT_MANIFEST_REASON = "its manifest was corrupt";

const descriptionsByCode: Record<string, string> = {
  EACCES: "permission is denied",
  EPERM: "permission is denied",
  ENOTDIR: "a path component is not a directory",
  EROFS: "the file system is read-only",
  ENAMETOOLONG: "the name is too long for the file system",
  EINVAL: "the file system does not allow that name",
  EILSEQ: "the file system does not allow that name",
};

/** Another writer interfered with publishing, so the build can be retried at once. */
export class ConcurrentWriteError extends ProofsheetError {
  constructor(message: string, cause?: unknown) {
    super("busy", message, { cause });
  }
}

/** `path` is relative to the derived tree. */
export function createPathConflictError(path: string): ProofsheetError {
  const message = `"${path}" conflicts with a path that sync must write in the derived directory. No manifest lists it, so it is retained until you move or delete it.`;
  return new ProofsheetError("refused", message);
}

export function createUnverifiedError(): ProofsheetError {
  const message =
    "Its manifest is corrupt, so proofsheet cannot verify that it wrote the renditions. Delete that directory from the derived tree, or use --force.";
  return new ProofsheetError("refused", message);
}

/** Returns the error that prevents replacing the directory at `path`, whose manifest state is `existing`, if any. */
export function getManifestConflictError(path: string, existing: ManifestState): ProofsheetError | undefined {
  if (existing === "foreign") return createPathConflictError(`${path}/${MANIFEST_FILE}`);
  if (existing !== "newer") return undefined;
  const message = "A later version of proofsheet wrote its renditions; this version does not modify them.";
  return new ProofsheetError("refused", message);
}

export function createUnmountedError(): ProofsheetError {
  const message =
    "The derived tree is missing from its recorded path. Is its disk mounted? To build a new tree there, use --force.";
  return new ProofsheetError("refused", message);
}

/** Converts a system error on the derived tree to a `ProofsheetError`. Returns any other error unchanged. */
export function translateDerivedError(cause: unknown): unknown {
  const code = getSystemErrorCode(cause);
  if (!code) return cause;
  // Node lacks a name for EDQUOT on some systems.
  if (/^(?:ENOSPC|EDQUOT|EFBIG|Unknown system error -(?:122|69))$/.test(code)) {
    const message = "There is no space left on the derived directory's file system.";
    return new ProofsheetError("disk-full", message, { cause });
  }
  if (code === "EBUSY") {
    const message =
      "Its directory in the derived tree cannot be renamed: another program has a file in it open, or permission is denied.";
    return new ProofsheetError("busy", message, { cause });
  }
  const message = `The derived directory is not accessible at this path: ${descriptionsByCode[code] ?? `the file system returned ${code}`}.`;
  return new ProofsheetError(code in descriptionsByCode ? "refused" : "busy", message, { cause });
}

export function throwDerivedError(cause: unknown): never {
  throw translateDerivedError(cause);
}

export function toPlainDerivedError(cause: unknown): PlainError {
  return asProofsheetError(translateDerivedError(cause)).toPlain();
}

export function withDerivedErrors<T>(callback: () => T): T {
  try {
    return callback();
  } catch (error) {
    throw translateDerivedError(error);
  }
}

export function createRefusedError(problem: string): ProofsheetError {
  return new ProofsheetError("refused", `${problem} Nothing was changed.`);
}
