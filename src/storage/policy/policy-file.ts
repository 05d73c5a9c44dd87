import fs from "node:fs";
import { LRUCache } from "lru-cache";
import {
  getErrorMessage,
  getSystemErrorCode,
  ProofsheetError,
  toResourceError,
} from "../../common/errors.ts";
import { isObject } from "../../common/objects.ts";
import type { Source } from "../../common/source.ts";
import { MiB } from "../../common/units.ts";
import { computeShortHash, getChangeToken } from "../change-token.ts";
import { joinChildPath } from "../paths.ts";
import { createGlobMatcher } from "./globs.ts";

export const POLICY_FILE = "proofsheet.json";

/** One list of deny globs, relative to `directory`. */
export interface DenyList {
  directory: string;
  version: string;
  /** `path` is relative to the root, and inside `directory`. */
  matches(path: string): boolean;
}

/** Each pattern identifies a glob that would match no path, and has the reason for the error message. */
const INVALID_GLOB_PATTERNS: [RegExp, string][] = [
  [/^(?:~[^/]*|\$\{?[A-Z_]+\}?|%[A-Z_]+%)[/\\]|^~$/, "starts with ~ or a variable, which is not expanded"],
  [/^(?:[A-Za-z]:[/\\]|\\\\|[a-z]+:\/\/)/, "starts with a drive or a URL"],
  [/(?:^|\/)\s|(?<!\\)\s(?:\/|$)/, "has a space at one end of a name; if it is meant, write [ ]"],
  [/(?:^|\/)\.\.(?:\/|$)/, "contains .., but cannot match outside its directory"],
  [/^[./]*$/, "matches nothing; * denies everything"],
];

const TOO_LARGE_MESSAGE = "not a regular file of at most 1 MiB";

const denyListCache = new LRUCache<string, DenyList>({ max: 256 });

/** Returns the deny list of the policy file in `directory`, or `undefined` if it has none. */
export function readPolicyFile(root: string, directory: string): DenyList | undefined {
  const path = joinChildPath(directory, POLICY_FILE);
  const file = `${root}/${path}`;
  try {
    const linkStats = fs.lstatSync(file, { throwIfNoEntry: false });
    if (!linkStats) return undefined;
    // A dangling link is an unreadable policy, not an absent one.
    const key = `${root}\0${directory}\0${getChangeToken(linkStats.isSymbolicLink() ? fs.statSync(file) : linkStats)}`;
    const denyList = denyListCache.get(key) ?? compileDenyList(root, directory, readGlobs(file));
    denyListCache.set(key, denyList);
    return denyList;
  } catch (cause) {
    // Nothing in an inaccessible directory can be opened, so it needs no policy.
    if (getSystemErrorCode(cause) && !fs.existsSync(`${root}/${directory}/.`)) return undefined;
    throw toResourceError(cause) ?? createUnusablePolicyError(path, cause);
  }
}

/**
 * Returns the deny list of a remote policy file. The error of a failed read is rethrown unchanged.
 */
export async function fetchPolicyFile(root: string, directory: string, source: Source): Promise<DenyList> {
  const cached = denyListCache.get(source.changeToken);
  if (cached) return cached;
  if (source.size > MiB) throw createUnusablePolicyError(source.path, new Error(TOO_LARGE_MESSAGE));
  const bytes = await source.read(0, source.size).catch((error: ProofsheetError) => {
    throw error.code === "archived" ? createUnusablePolicyError(source.path, new Error("archived")) : error;
  });
  try {
    const denyList = compileDenyList(root, directory, parsePolicyGlobs(bytes));
    denyListCache.set(source.changeToken, denyList);
    return denyList;
  } catch (cause) {
    throw createUnusablePolicyError(source.path, cause);
  }
}

function createUnusablePolicyError(path: string, cause: unknown): ProofsheetError {
  // A JSON error quotes the file, whose content is not public.
  const reason =
    getSystemErrorCode(cause) ?? (cause instanceof SyntaxError ? "not valid JSON" : getErrorMessage(cause));
  const message = `${path} cannot be used (${reason}), so its directory is denied until the file is fixed.`;
  const detail = cause instanceof ProofsheetError ? cause.detail : undefined;
  return new ProofsheetError("denied", message, { cause, detail, denial: "unusable-policy" });
}

/** Throws for a glob that can match nothing. Only the error's `detail` quotes it, since globs are not public. */
export function compileDenyList(root: string, directory: string, inputGlobs: string[]): DenyList {
  for (const [index, glob] of inputGlobs.entries()) {
    const [, reason] = INVALID_GLOB_PATTERNS.find(([pattern]) => pattern.test(glob)) ?? [];
    const detail = `the glob is ${JSON.stringify(glob)}`;
    if (reason) throw new ProofsheetError("bad-request", `glob ${index + 1} ${reason}`, { detail });
  }
  const absolute = directory === "." ? root : `${root}/${directory}`;
  // Also accept absolute paths, and paths with Windows separators.
  const globs = inputGlobs
    .flatMap((glob) => (glob.startsWith(`${absolute}/`) ? [glob, glob.slice(absolute.length)] : glob))
    .flatMap((glob) => [glob, glob.replace(/(?<=.)\\(?![[\]{}?\s])/g, "/")]);
  const matches = createGlobMatcher(globs);
  const start = directory === "." ? 0 : directory.length + 1;
  return {
    directory,
    version: computeShortHash(JSON.stringify([directory, inputGlobs])),
    matches: (path) => matches(path.slice(start)),
  };
}

function readGlobs(file: string): string[] {
  const fd = fs.openSync(file, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
  try {
    const stats = fs.fstatSync(fd);
    if (!stats.isFile() || stats.size > MiB) throw new Error(TOO_LARGE_MESSAGE);
    return parsePolicyGlobs(fs.readFileSync(fd));
  } finally {
    fs.closeSync(fd);
  }
}

function parsePolicyGlobs(bytes: Buffer): string[] {
  const policy: unknown = JSON.parse(new TextDecoder().decode(bytes));
  const { deny = [], ...others } = isObject(policy) ? (policy as { deny?: unknown }) : { deny: null };
  const isGlobList = Array.isArray(deny) && deny.every((glob) => typeof glob === "string");
  if (!isGlobList || Object.keys(others).length > 0)
    throw new Error('it may contain only {"deny": ["glob", ...]}');
  return deny;
}
