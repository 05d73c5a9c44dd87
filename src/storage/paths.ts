import { lstatSync, readlinkSync } from "node:fs";
import { join, parse } from "node:path";
import { ProofsheetError } from "../common/errors.ts";
import { toAbsolutePath, toCanonicalPath, withSlashes } from "../platform/path-names.ts";
import { tryOrUndefined } from "../platform/system.ts";

const MAX_PATH_LENGTH = 4096;
const MAX_LINK_HOPS = 40;
const NORMALIZED_PATH = /^(?!\.\.?(?:\/|$))[^/\0]+(?:\/(?!\.\.?(?:\/|$))[^/\0]+)*$/;

/** Returns the canonical form of a user's `path`: no `.`, `..` or empty segments, and `.` for the root. */
export function normalizePath(path: string): string {
  // The message does not quote `path`, which may be absolute.
  if (path.length > MAX_PATH_LENGTH || path.includes("\0"))
    throw new ProofsheetError(
      "bad-request",
      `A path must have at most ${MAX_PATH_LENGTH} characters, and no NUL.`,
    );
  if (NORMALIZED_PATH.test(path)) return path;
  if (path.startsWith("/")) throw createOutsideRootError();
  const names: string[] = [];
  for (const name of path.split("/")) {
    if (name === ".." && names.pop() === undefined) throw createOutsideRootError();
    if (name !== "" && name !== "." && name !== "..") names.push(name);
  }
  return names.join("/") || ".";
}

export function joinChildPath(directory: string, name: string): string {
  return directory === "." ? name : `${directory}/${name}`;
}

/** Returns `path` relative to `directory`, or `undefined` if it is outside. Both must be absolute and real. */
export function getPathWithin(directory: string, path: string): string | undefined {
  const [outer, inner] = [withSlashes(directory), withSlashes(path)];
  if (inner === outer) return ".";
  const prefix = outer.endsWith("/") ? outer : `${outer}/`;
  return inner.startsWith(prefix) ? inner.slice(prefix.length) : undefined;
}

export function createOutsideRootError(): ProofsheetError {
  return new ProofsheetError("denied", "The path is outside the root directory.", { denial: "outside" });
}

/** Resolves the links in `path`, including dangling ones. Segments that do not exist are kept as written. */
export function resolveRealPathIfPossible(path: string): string {
  const start = splitPath(toAbsolutePath(path));
  const { names } = start;
  let [resolvedPath, linkCount] = [start.root, 0];
  for (let name = names.shift(); name !== undefined; name = names.shift()) {
    const next = join(resolvedPath, name);
    const target = linkCount < MAX_LINK_HOPS ? readLinkTarget(next) : undefined;
    if (target === undefined) return join(toCanonicalPath(resolvedPath), name, ...names);
    if (target === "") resolvedPath = next;
    else {
      linkCount++;
      const parts = splitPath(target);
      names.unshift(...parts.names);
      resolvedPath = parts.root || resolvedPath;
    }
  }
  return toCanonicalPath(resolvedPath);
}

/** `root` is "/", a drive or a share, and is empty for a relative path. */
function splitPath(path: string): { root: string; names: string[] } {
  const { root } = parse(path);
  return { root, names: withSlashes(path.slice(root.length)).split("/") };
}

/** Returns "" if `path` is not a link, and `undefined` if it does not exist. */
function readLinkTarget(path: string): string | undefined {
  const stats = tryOrUndefined(() => lstatSync(path, { throwIfNoEntry: false }));
  return stats && (stats.isSymbolicLink() ? tryOrUndefined(() => readlinkSync(path)) : "");
}

/** Returns the same key for any two names that some file system treats as equal. */
export function toCaseFoldedName(name: string): string {
  return name
    .normalize()
    .toUpperCase()
    .toLowerCase()
    .replace(/[. ]+$/, "");
}
