import { hash, randomBytes } from "node:crypto";
import { hostname } from "node:os";
import { basename, dirname, join } from "node:path";
import { getPidNamespace, hasProcessEnded } from "../../platform/processes.ts";

/** A `new` directory is being written, and contains only proofsheet's files. An `old` one was a complete directory. */
type PartialRole = "new" | "old";

/** The fields of a partial directory's name. */
export interface PartialName {
  /** The original's name, or the start of a very long one. */
  stem: string;
  role: PartialRole;
  machineId: string;
  pid: number;
}

// The name identifies the directory's creator, so no partial directory exists without that information.
const PARTIAL_NAME =
  /^(?!\.{2,3}proofsheet-)(.+)\.proofsheet-(new|old)-([0-9a-f]{8})-([1-9]\d{0,8})-[0-9a-f]{8}\.partial$/s;
/** Keeps the full name within the 143 bytes that an encrypted home directory or NAS share allows. */
const MAX_STEM_BYTES = 90;

let cachedMachineId: string | undefined;

/** Returns a unique sibling path of `target`, which no original or other writer uses. */
export function createPartialPath(target: string, role: PartialRole): string {
  const name = basename(target);
  const { read } = new TextEncoder().encodeInto(name, new Uint8Array(MAX_STEM_BYTES));
  const writerId = `${getMachineId()}-${process.pid}-${randomBytes(4).toString("hex")}`;
  return join(dirname(target), `${name.slice(0, read)}.proofsheet-${role}-${writerId}.partial`);
}

export function parsePartialName(name: string): PartialName | undefined {
  const match = name.endsWith(".partial") && PARTIAL_NAME.exec(name);
  if (!match) return undefined;
  const [, stem = "", role, machineId = "", pid] = match;
  return { stem, role: role as PartialRole, machineId, pid: Number(pid) };
}

/** Only the exit of a writer on this machine can be detected. */
export function hasWriterExited(name: PartialName): boolean {
  return name.machineId === getMachineId() && hasProcessEnded(name.pid);
}

/** Processes with the same value share a PID namespace. */
function getMachineId(): string {
  cachedMachineId ??= hash("sha256", `${hostname()} ${getPidNamespace()}`).slice(0, 8);
  return cachedMachineId;
}
