import { ProofsheetError } from "../../common/errors.ts";

export const MANIFEST_FILE = "manifest.json";

/** The file extension of each rendition type, most compact type first. */
export const renditionExtensions = { avif: ".avif", webp: ".webp", jpeg: ".jpg" } as const;

const RENDITION_FILE = /^(?:(?:[1-9]\d*|full)\.(?:avif|webp|jpg)|poster\.webp|[1-9]\d*\.mp4)$/;

/** Whether `name` is a valid rendition file name, such as `640.webp` or `720.mp4`. */
export function isRenditionFile(name: string): boolean {
  return RENDITION_FILE.test(name);
}

/**
 * Returns the path of one of an original's files in the derived tree. Names are never normalized, so no two originals
 * share a directory.
 * @param original The original's relative path, such as `trip/a.heic`.
 * @param file A rendition or manifest file name, such as `640.webp`.
 * @returns The relative path, such as `trip/a.heic/640.webp`.
 * @throws {ProofsheetError} `bad-request` if `original` or `file` is invalid.
 */
export function derivedPath(original: string, file: string): string {
  if (!isTreePath(original)) {
    const message = `Expected a path relative to the originals directory, such as "trip/a.jpg", received ${JSON.stringify(original)}.`;
    throw new ProofsheetError("bad-request", message);
  }
  if (!isDerivedFile(file)) {
    const message = `Expected a file such as "640.webp" or "${MANIFEST_FILE}", received ${JSON.stringify(file)}.`;
    throw new ProofsheetError("bad-request", message);
  }
  return `${original}/${file}`;
}

/**
 * The inverse of `derivedPath`.
 * @param derived A path relative to the derived tree.
 * @returns The original's path and the file name, or `undefined` if no original maps to `derived`.
 */
export function originalOf(derived: string): { original: string; file: string } | undefined {
  const slashIndex = derived.lastIndexOf("/");
  const original = derived.slice(0, Math.max(0, slashIndex));
  const file = derived.slice(slashIndex + 1);
  return isTreePath(original) && isDerivedFile(file) ? { original, file } : undefined;
}

export function isDerivedFile(name: string): boolean {
  return name === MANIFEST_FILE || isRenditionFile(name);
}

/** For `a/b/c`, returns `a`, `a/b` and `a/b/c`. */
export function listPathPrefixes(path: string): string[] {
  return path.split("/").map((_, index, names) => names.slice(0, index + 1).join("/"));
}

function isTreePath(path: string): boolean {
  return !path.includes("\0") && path.split("/").every((name) => !["", ".", ".."].includes(name));
}
