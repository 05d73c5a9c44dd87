import { ProofsheetError } from "../../common/errors.ts";
import type { RenditionType } from "../../sync/manifest/ladder.ts";
import type { Rendition } from "../../sync/manifest/manifest.ts";
import { derivedPath, renditionExtensions } from "../../sync/manifest/mapping.ts";
import type { Asset } from "./asset.ts";

/**
 * Returns the URL of one rendition. It changes whenever the file does, so it may be cached forever.
 * @param asset The photo or video.
 * @param file The rendition's file name, such as `640.webp`.
 * @returns The URL.
 * @throws {ProofsheetError} `not-found` if the asset has no such rendition.
 */
export function renditionUrl({ path, baseUrl, manifest }: Asset, file: string): string {
  const rendition = manifest.renditions.find((candidate) => candidate.file === file);
  if (!rendition) {
    const files = manifest.renditions.map((other) => other.file).join(", ");
    throw new ProofsheetError("not-found", `${JSON.stringify(path)} has no ${file}, only ${files}.`);
  }
  // A space would end the URL in a srcset.
  const base = baseUrl.replace(/\/+$/, "").replace(/\s/g, encodeURIComponent);
  const segments = derivedPath(path, file).split("/").map(encodePathSegment);
  return `${base}/${segments.join("/")}?v=${encodePathSegment(rendition.sha256.slice(0, 12))}`;
}

/**
 * Builds a `srcset` of every image rendition of one type, narrowest first. For a video, that is its poster.
 * @param asset The photo or video.
 * @param type Default: WebP, or else the most widely supported type.
 * @returns The attribute value.
 * @throws {ProofsheetError} `bad-request` if the asset has no renditions of `type`.
 */
export function srcset(asset: Asset, type?: RenditionType): string {
  return getImageRenditions(asset, type)
    .map(({ file, width }) => `${renditionUrl(asset, file)} ${width}w`)
    .join(", ");
}

/**
 * Returns the URL to use in a link to an original.
 * @param asset The photo or video.
 * @returns The URL of its widest image, or of its largest video.
 */
export function largestUrl(asset: Asset): string {
  const renditions = isPlayable(asset) ? getRenditionsByExtension(asset, ".mp4") : getImageRenditions(asset);
  return renditionUrl(asset, (renditions.at(-1) as Rendition).file);
}

/** A ladder with no video presets publishes only a video's poster. */
export function isPlayable(asset: Asset): boolean {
  return hasFiles(asset, ".mp4");
}

/** Lists the types of an asset's image renditions, most compact first. */
export function listImageTypes(asset: Asset): RenditionType[] {
  const types = Object.keys(renditionExtensions) as RenditionType[];
  return types.filter((type) => hasFiles(asset, renditionExtensions[type]));
}

/**
 * Returns the image renditions of `type`. The default suits a standalone `<img>`: WebP, or else the most widely
 * supported type.
 */
export function getImageRenditions(asset: Asset, type?: RenditionType): Rendition[] {
  const selectedType = type ?? listImageTypes(asset).find((candidate) => candidate !== "avif") ?? "avif";
  return getRenditionsByExtension(asset, renditionExtensions[selectedType] ?? selectedType);
}

/**
 * Returns the renditions with `extension`, narrowest first. Widths are deduplicated, since full.webp may equal a fixed
 * width.
 */
export function getRenditionsByExtension({ path, manifest }: Asset, extension: string): Rendition[] {
  const matching = manifest.renditions.filter(({ file }) => file.endsWith(extension));
  if (matching.length === 0) {
    throw new ProofsheetError("bad-request", `${JSON.stringify(path)} has no ${extension} renditions.`);
  }
  const byWidth = new Map(matching.map((rendition) => [rendition.width, rendition]));
  return [...byWidth.values()].sort((a, b) => a.width - b.width);
}

function hasFiles({ manifest }: Asset, extension: string): boolean {
  return manifest.renditions.some(({ file }) => file.endsWith(extension));
}

/** Percent-encodes a name, with the quotes and parentheses that would end a URL in CSS or Markdown. */
export function encodePathSegment(name: string): string {
  return encodeURIComponent(name).replace(/['()]/g, (match) => `%${match.charCodeAt(0).toString(16)}`);
}
