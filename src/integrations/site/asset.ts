import { getSystemErrorCode, ProofsheetError } from "../../common/errors.ts";
import { createUnknownNameError } from "../../common/parameter-error.ts";
import { decodePercentEscapes, listUrlSpellings } from "../../common/percent-escapes.ts";
import { decodeManifest, type Manifest } from "../../sync/manifest/manifest.ts";
import { derivedPath, MANIFEST_FILE } from "../../sync/manifest/mapping.ts";

/** An original's path and manifest. Plain JSON, so that a server can pass it to a browser. */
export interface Asset {
  /** Relative to the originals root, with `/` separators. */
  path: string;
  /** The URL at which the site serves the derived directory. */
  baseUrl: string;
  manifest: Manifest;
}

const manifestErrors = {
  newer: ["unsupported", "was written by a later version of proofsheet"],
  foreign: ["corrupt", "was not written by proofsheet"],
  corrupt: ["corrupt", "is corrupt"],
} as const;

export interface AssetOptions {
  /** The URL at which the site serves the derived directory. Default: `/derived`. */
  baseUrl?: string;
}

/**
 * Loads the asset for one original.
 * @param derived The path of the derived tree.
 * @param path The original's relative path.
 * @param options The base URL.
 * @returns The asset.
 * @throws {ProofsheetError} `not-found` if the original has no renditions.
 */
export async function loadAsset(derived: string, path: string, options: AssetOptions = {}): Promise<Asset> {
  return { path, baseUrl: resolveBaseUrl(options), manifest: await readManifest(derived, path) };
}

/**
 * The synchronous form of `loadAsset`, for callers such as a Markdown renderer.
 * @param derived The path of the derived tree.
 * @param path The original's relative path.
 * @param options The base URL.
 * @returns The asset.
 * @throws {ProofsheetError} `not-found` if the original has no renditions.
 */
export function loadAssetSync(derived: string, path: string, options: AssetOptions = {}): Asset {
  const baseUrl = resolveBaseUrl(options);
  const file = getManifestPath(derived, path);
  let text: string;
  try {
    text = getFileSystem().readFileSync(file, "utf8");
  } catch (cause) {
    throw translateMissingError(cause, path);
  }
  return { path, baseUrl, manifest: parseAssetManifest(path, text) };
}

/** Like `loadAssetSync`, for a path as an author writes it in a URL: percent-encoded or not, in either Unicode form. */
export function resolveAssetSync(derived: string, urlPath: string, options: AssetOptions = {}): Asset {
  const spellings = listUrlSpellings(urlPath);
  const paths = [...spellings, ...spellings.flatMap((path) => [path.normalize(), path.normalize("NFD")])];
  const { existsSync } = getFileSystem();
  const path = paths.find((candidate) => existsSync(`${derived}/${candidate}/${MANIFEST_FILE}`));
  return loadAssetSync(derived, path ?? decodePercentEscapes(urlPath), options);
}

/**
 * Reads the manifest of one original.
 * @param derived The path of the derived tree.
 * @param path The original's relative path.
 * @returns The manifest.
 * @throws {ProofsheetError} `not-found` if the original has no renditions.
 */
export async function readManifest(derived: string, path: string): Promise<Manifest> {
  const textPromise = getFileSystem().promises.readFile(getManifestPath(derived, path), "utf8");
  const text = await textPromise.catch((cause) => Promise.reject(translateMissingError(cause, path)));
  return parseAssetManifest(path, text);
}

/**
 * Parses and validates a manifest that the caller has fetched.
 * @param text The content of a manifest.json.
 * @returns The manifest.
 * @throws {ProofsheetError} `corrupt` if it is invalid; `unsupported` if a later version wrote it.
 */
export function parseManifest(text: string): Manifest {
  return decodeOrThrow(text, "The manifest");
}

export function resolveBaseUrl({ baseUrl = "/derived", ...unknownOptions }: AssetOptions): string {
  rejectUnknownOptions(unknownOptions);
  return baseUrl;
}

/** A static import would prevent this entry point from loading in a browser. */
export function getFileSystem() {
  return process.getBuiltinModule("node:fs");
}

export function translateMissingError(cause: unknown, path: string): unknown {
  if (!["ENOENT", "ENOTDIR", "EISDIR"].includes(getSystemErrorCode(cause) ?? "")) return cause;
  return new ProofsheetError("not-found", `${JSON.stringify(path)} has no renditions.`, { cause });
}

export function parseAssetManifest(path: string, text: string): Manifest {
  return decodeOrThrow(text, `The manifest of ${JSON.stringify(path)}`);
}

export function getManifestPath(derived: string, path: string): string {
  return `${derived}/${derivedPath(path, MANIFEST_FILE)}`;
}

function decodeOrThrow(text: string, label: string): Manifest {
  const manifest = decodeManifest(text);
  if (typeof manifest !== "string") return manifest;
  const [code, problem] = manifestErrors[manifest];
  throw new ProofsheetError(code, `${label} ${problem}.`);
}

/** `unknownOptions` is an options object without its known options, so any key in it is an error. */
export function rejectUnknownOptions(unknownOptions: object): void {
  const [name] = Object.keys(unknownOptions);
  if (name !== undefined) throw createUnknownNameError("option", name);
}
