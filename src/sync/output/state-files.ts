// The state files at the root of a derived tree. They are as public as the renditions, so they contain no names or
// globs.
import {
  closeSync,
  constants,
  existsSync,
  mkdirSync,
  openSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { tryOrUndefined } from "../../platform/system.ts";
import { withDerivedErrors } from "./errors.ts";
import { SAFE_READ_FLAGS, withMissingIgnored } from "./rendition-directory.ts";

/** An empty file. It tells a sync of an ancestor directory that this subtree is another derived tree. */
export const ROOT_MARKER_FILE = ".proofsheet-tree";
/** A line for each policy that the tree was built under. */
export const POLICIES_STATE_FILE = ".proofsheet-policies";
/** The ladder as JSON. Exists once the tree has had a non-default ladder. */
export const LADDER_STATE_FILE = ".proofsheet-ladder";
/** The tree's original count when removals were refused, then a line for each refused removal. */
export const REFUSAL_STATE_FILE = ".proofsheet-refused";

interface TreePaths {
  root: string;
  /** The file that records the tree's mount point. */
  recordPath?: string;
}

const { O_WRONLY, O_CREAT, O_APPEND, O_NOFOLLOW, O_NONBLOCK } = constants;
const APPEND_FLAGS = O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK;

export function isTreeRoot(directory: string): boolean {
  return existsSync(join(directory, ROOT_MARKER_FILE));
}

/** Returns the root of the nearest derived tree that contains `directory`. */
export function findAncestorRoot(directory: string): string | undefined {
  const parent = dirname(directory);
  if (parent === directory) return undefined;
  return isTreeRoot(parent) ? parent : findAncestorRoot(parent);
}

export function readStateFile(root: string, name: string): string[] {
  const text = withDerivedErrors(() =>
    withMissingIgnored(() => withFile(join(root, name), SAFE_READ_FLAGS, (fd) => readFileSync(fd, "utf8"))),
  );
  return text?.split("\n").filter(Boolean) ?? [];
}

/** Appends, so that concurrent syncs do not overwrite each other's lines. */
export function appendToStateFile(root: string, name: string, lines: string[]): void {
  const text = lines.map((line) => `${line}\n`).join("");
  withDerivedErrors(() =>
    withFile(join(root, name), APPEND_FLAGS, (fd) => writeFileSync(fd, text, { flush: true })),
  );
}

/** Removes the file if `lines` is empty. */
export function replaceStateFile(root: string, name: string, lines: string[]): void {
  if (lines.join() === readStateFile(root, name).join()) return;
  withDerivedErrors(() => rmSync(join(root, name), { force: true }));
  if (lines.length > 0) appendToStateFile(root, name, lines);
}

/**
 * Writes the root marker, and records the tree's mount point. The record is stored on this machine, since the tree is
 * inaccessible when its disk is unmounted.
 */
export function markTreeRoot({ root, recordPath }: TreePaths): void {
  try {
    if (!isTreeRoot(root)) appendToStateFile(root, ROOT_MARKER_FILE, []);
    const mountPoint = findMountPoint(root);
    const current = { mountPoint, markedMs: statSync(join(root, ROOT_MARKER_FILE)).mtimeMs };
    if (!recordPath || JSON.stringify(current) === JSON.stringify(readMountRecord(recordPath))) return;
    mkdirSync(dirname(recordPath), { recursive: true, mode: 0o700 });
    writeFileSync(recordPath, JSON.stringify(current));
  } catch {
    // A user with no home directory can still sync, and errors of the derived disk are reported with each file.
  }
}

/** Whether the tree is missing without having been deleted. */
export function isLikelyUnmounted({ root, recordPath }: TreePaths): boolean {
  const recorded = recordPath && !isTreeRoot(root) && readMountRecord(recordPath);
  if (!recorded) return false;
  let ancestor = root;
  while (!existsSync(ancestor)) ancestor = dirname(ancestor);
  // Deleting a tree updates the mtime of the remaining ancestor. An unmounted mount point retains its mtime.
  return findMountPoint(ancestor) !== recorded.mountPoint || statSync(ancestor).mtimeMs < recorded.markedMs;
}

function readMountRecord(recordPath: string): { mountPoint: string; markedMs: number } | undefined {
  return tryOrUndefined(() => JSON.parse(readFileSync(recordPath, "utf8")));
}

function findMountPoint(directory: string): string {
  const parent = dirname(directory);
  return parent === directory || statSync(parent).dev !== statSync(directory).dev
    ? directory
    : findMountPoint(parent);
}

function withFile<T>(path: string, flags: number, callback: (fd: number) => T): T {
  const fd = openSync(path, flags);
  try {
    return callback(fd);
  } finally {
    closeSync(fd);
  }
}
