import {
  closeSync,
  constants,
  type Dirent,
  fstatSync,
  lstatSync,
  openSync,
  readdirSync,
  readSync,
} from "node:fs";
import { getSystemErrorCode } from "../../common/errors.ts";
import { type FileVersion, isSameVersion } from "../../common/source.ts";
import { KiB } from "../../common/units.ts";
import {
  decodeManifest,
  type InvalidManifestReason,
  type Manifest,
  type ManifestOrigin,
  parseManifestOrigin,
} from "../manifest/manifest.ts";
import { isDerivedFile, MANIFEST_FILE } from "../manifest/mapping.ts";
import { type MigratedManifest, migrateManifest } from "../manifest/migration.ts";

/** A directory's manifest, or the reason that it has no valid one. */
export type ManifestState = MigratedManifest | InvalidManifestReason | "none";

type OriginFilter = (origin: ManifestOrigin) => boolean;

/** Does not follow a symlink or block on a FIFO. */
export const SAFE_READ_FLAGS = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;

/** This is far larger than any manifest that proofsheet writes. */
export const MAX_MANIFEST_BYTES = 64 * KiB;

const readBuffer = Buffer.allocUnsafeSlow(MAX_MANIFEST_BYTES);

/**
 * Decodes and migrates the manifest in `directory`. Returns only its origin if `acceptsOrigin` returns true and the
 * directory is no newer than its manifest: then no file has been removed from it, which is much faster to check than
 * listing it.
 */
export function findManifest(directory: string): ManifestState;
export function findManifest(
  directory: string,
  acceptsOrigin?: OriginFilter,
): ManifestState | MigratedManifest<ManifestOrigin>;
export function findManifest(directory: string, acceptsOrigin?: OriginFilter) {
  let fd: number | undefined;
  try {
    fd = openSync(`${directory}/${MANIFEST_FILE}`, SAFE_READ_FLAGS);
    const length = readSync(fd, readBuffer, 0, readBuffer.length, 0);
    if (length === readBuffer.length) return "foreign";
    const text = readBuffer.toString("utf8", 0, length);
    const origin =
      acceptsOrigin && lstatSync(directory).mtimeMs <= fstatSync(fd).mtimeMs && parseManifestOrigin(text);
    const manifest = origin && acceptsOrigin(origin) ? origin : decodeManifest(text);
    return typeof manifest === "string" ? manifest : migrateManifest(manifest);
  } catch (error) {
    // A directory with this name contains the renditions of an original called manifest.json.
    if (isMissingPathError(error) || getSystemErrorCode(error) === "EISDIR") return "none";
    if (["ELOOP", "ESPIPE"].includes(getSystemErrorCode(error) ?? "")) return "foreign";
    throw error;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}

/** Returns the first of `files` that is not in `directory`. */
export function findMissingFile(directory: string, files: string[]): string | undefined {
  const names = withMissingIgnored(() => readdirSync(directory)) ?? [];
  return files.find((file) => !names.includes(file));
}

export function isManifest(state: ManifestState): state is MigratedManifest {
  return typeof state !== "string";
}

export function isBuiltFrom(state: ManifestState, source: FileVersion): state is MigratedManifest {
  return isManifest(state) && isSameVersion(state.source, source);
}

/**
 * Partitions a rendition directory's entries into those that proofsheet wrote and the others. Without a manifest it
 * uses names only, so the caller must verify by other means that the directory is proofsheet's.
 */
export function partitionEntries(
  directory: string,
  state: Manifest | ManifestState,
): { managed: string[]; unmanaged: string[] } {
  const isManaged = (entry: Dirent) => entry.isFile() && isManagedName(entry.name, state);
  const entries = listEntries(directory);
  return {
    managed: entries.filter(isManaged).map(({ name }) => name),
    unmanaged: entries.filter((entry) => !isManaged(entry)).map(({ name }) => name),
  };
}

export function isManagedName(name: string, state: Manifest | ManifestState): boolean {
  if (typeof state !== "string") return name === MANIFEST_FILE || listRenditionFiles(state).includes(name);
  return (state === "none" || state === "corrupt") && isDerivedFile(name);
}

export function listRenditionFiles({ renditions }: Manifest): string[] {
  return renditions.map(({ file }) => file);
}

/** Returns `[]` if `directory` does not exist. */
export function listEntries(directory: string): Dirent[] {
  return withMissingIgnored(() => readdirSync(directory, { withFileTypes: true })) ?? [];
}

/**
 * Returns `undefined` if `callback` throws ENOENT or ENOTDIR, since a concurrent sync may remove any path in the
 * derived tree.
 */
export function withMissingIgnored<T>(callback: () => T): T | undefined {
  try {
    return callback();
  } catch (error) {
    if (isMissingPathError(error)) return undefined;
    throw error;
  }
}

export function isMissingPathError(error: unknown): boolean {
  return ["ENOENT", "ENOTDIR"].includes(getSystemErrorCode(error) ?? "");
}
