import type { Size } from "../../common/geometry.ts";
import type { FileVersion } from "../../common/source.ts";
import type { Ladder } from "./ladder.ts";
import { isRenditionFile } from "./mapping.ts";

/**
 * Every later release reads these versions. Fields may be added to a version; changing a field's meaning requires a new
 * one.
 */
const VERSIONS = [1, 2] as const;

/**
 * The contents of a rendition directory, and the original that it was built from. `width` and `height` are after
 * orientation.
 */
export interface Manifest extends Size {
  version: (typeof VERSIONS)[number];
  kind: "image" | "video";
  /** `ctimeMs` was read before hashing. While it is unchanged, `sha256` is valid. */
  source: FileVersion & { ctimeMs?: number; sha256: string };
  /**
   * Begins with the format and its version, as in `raw@1`. Changes whenever the same original would produce different
   * output.
   */
  recipe: string;
  /** Absent in manifests from earlier releases. */
  build?: BuildSettings;
  /** A video's duration in seconds. */
  duration?: number;
  /** ISO 8601, with an offset only if the original has one. Present only if the ladder's `keep` includes `date`. */
  takenAt?: string;
  /** Present only if the ladder's `keep` includes `caption`. */
  caption?: string;
  /** The hash of a still photo's pixels, decoded to at most `width`. Metadata edits do not change it. */
  pixels?: { width: number; sha256: string };
  /** A ThumbHash, in base64. */
  placeholder: string;
  /** A photo has each width in each of the ladder's types, and an animation only in WebP. A video may have only its poster. */
  renditions: Rendition[];
}

export interface Rendition extends Size {
  file: string;
  bytes: number;
  sha256: string;
  /** Changes whenever the same pixels would produce a different file. Absent in manifests from the first releases. */
  recipe?: string;
  /** Set if the file contains a copyright or author. Recorded only in a manifest that has `build`. */
  hasAttribution?: boolean;
}

/** The settings that a rendition directory was built with. */
export interface BuildSettings {
  /** The name of the original's format, such as `raw`. */
  format: string;
  /** That format's `renditionsVersion`. */
  formatVersion: number;
  /** Whether the ladder differed from the default one in a setting that applies to this `kind`. */
  customLadder: boolean;
  /** The ladder's `keep`. */
  keep: Ladder["keep"];
}

/**
 * Why a text is not a valid manifest: a later release wrote it, it is unrelated JSON, or it may be a corrupt manifest.
 */
export type InvalidManifestReason = "newer" | "foreign" | "corrupt";

/** The original and the recipe that a directory was built from. */
export type ManifestOrigin = Pick<Manifest, "source" | "recipe" | "build">;

/** The keys at every depth. The origin precedes `width`, where `parseManifestOrigin` stops. */
const KEY_ORDER = [
  ...["version", "kind", "source", "size", "mtimeMs", "ctimeMs", "etag", "recipe"],
  ...["build", "format", "formatVersion", "customLadder", "keep", "hasAttribution"],
  ...["file", "width", "height", "duration", "takenAt", "caption", "bytes", "sha256"],
  ...["pixels", "placeholder", "renditions"],
];
const SIGNATURE_KEYS = ["source", "recipe", "placeholder", "renditions"];
export const SHA256_PATTERN = /^[0-9a-f]{64}$/;

export function decodeManifest(text: string): Manifest | InvalidManifestReason {
  let value: Partial<Manifest>;
  try {
    value = Object(JSON.parse(text));
  } catch {
    return "corrupt";
  }
  if (isManifest(value)) return value;
  const signatureKeyCount = SIGNATURE_KEYS.filter((key) => key in value).length;
  if (Number(value.version) > Math.max(...VERSIONS) && signatureKeyCount > 0) return "newer";
  return signatureKeyCount >= SIGNATURE_KEYS.length - 1 ? "corrupt" : "foreign";
}

/**
 * Parses only the origin of a manifest in the exact format of `encodeManifest`, and returns `undefined` for any other
 * text. This is much faster than `decodeManifest`. It is sufficient to skip a directory, but never to modify one.
 */
export function parseManifestOrigin(text: string): ManifestOrigin | undefined {
  const end = text.endsWith("]\n}\n") ? text.indexOf(',\n  "width"') : -1;
  try {
    const prefix = JSON.parse(`${text.slice(0, Math.max(0, end))}}`);
    return hasOrigin(prefix) ? prefix : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Returns the lowest version that supports `renditions`. A version 1 reader treats an AVIF or JPEG rendition as
 * corruption.
 */
export function getManifestVersion(renditions: Pick<Rendition, "file">[]): Manifest["version"] {
  return renditions.every(({ file }) => /\.(?:webp|mp4)$/.test(file)) ? 1 : 2;
}

/** The output is deterministic. */
export function encodeManifest(manifest: Manifest): string {
  return `${JSON.stringify(manifest, KEY_ORDER, 2)}\n`;
}

// Validated manually, since a schema library would dominate the browser bundle of proofsheet/site.
function isManifest(value: Partial<Manifest>): value is Manifest {
  const { kind, duration, takenAt, caption, placeholder, renditions } = value;
  return (
    hasOrigin(value) &&
    (kind === "image" || kind === "video") &&
    hasSize(value) &&
    (duration === undefined || Number.isFinite(duration)) &&
    [takenAt, caption].every((text) => text === undefined || typeof text === "string") &&
    typeof placeholder === "string" &&
    Array.isArray(renditions) &&
    renditions.length > 0 &&
    renditions.every(isRendition)
  );
}

function hasOrigin({ version, source, recipe, build }: Partial<Manifest>): boolean {
  return (
    VERSIONS.some((supported) => supported === version) &&
    Number.isInteger(source?.size) &&
    Number.isFinite(source?.mtimeMs) &&
    SHA256_PATTERN.test(String(source?.sha256)) &&
    typeof recipe === "string" &&
    (build === undefined || (Number.isInteger(build?.formatVersion) && Array.isArray(build.keep)))
  );
}

/** Removal deletes the files that a manifest lists, so `file` must be a rendition file name. */
function isRendition(value: Partial<Rendition> | null): boolean {
  return (
    typeof value?.file === "string" &&
    isRenditionFile(value.file) &&
    hasSize(value) &&
    Number.isInteger(value.bytes) &&
    typeof value.sha256 === "string"
  );
}

function hasSize({ width, height }: Partial<Size>): boolean {
  return Number.isInteger(width) && Number.isInteger(height);
}
