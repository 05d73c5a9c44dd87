import { ProofsheetError } from "../common/errors.ts";
import type { Limits } from "../config/settings.ts";
import { assertMaxBytes } from "./byte-limit.ts";

/** A file in an archive of any kind. */
export interface Member {
  name: string;
  /** The uncompressed size in bytes. */
  size: number;
  encrypted: boolean;
  read(): Promise<Buffer>;
}

/** The number of names that are decoded together, since a single name is too short for encoding detection. */
export const NAME_DECODE_BATCH_SIZE = 500;
/** Windows encodes member names in its DOS code page. */
const DOS_ENCODINGS = ["cp437", "cp850", "cp852", "cp866"];

/** Throws if a member is encrypted or exceeds `limits.archiveEntryBytes`. */
export function assertMemberReadable(member: Pick<Member, "size" | "encrypted">, limits: Limits): void {
  if (member.encrypted) throw createEncryptedArchiveError();
  assertMaxBytes("An uncompressed file in the archive", member.size, limits.archiveEntryBytes);
}

export function createEncryptedArchiveError(): ProofsheetError {
  return new ProofsheetError("encrypted", "The archive needs a password.");
}

/** Decodes names for which the archive declares no encoding. */
export async function decodeNames(names: Buffer[]): Promise<string[]> {
  const { decodeText } = await import("./decode-text.ts");
  const joined = Buffer.concat(names.flatMap((name) => [name, Buffer.from("\n")]));
  const lines = decodeText(joined, DOS_ENCODINGS).split("\n");
  // A name may itself contain line breaks.
  return names.map((name) => lines.splice(0, name.toString("latin1").split("\n").length).join("\n"));
}
