import { escapeMarkup } from "../../common/escape.ts";
import type { Size } from "../../common/geometry.ts";
import { createParameterError } from "../../common/parameter-error.ts";
import type { RenditionType } from "../../sync/manifest/ladder.ts";
import type { Rendition } from "../../sync/manifest/manifest.ts";
import { type Asset, rejectUnknownOptions } from "./asset.ts";
import { buildPlaceholderStyle } from "./placeholder.ts";
import {
  getImageRenditions,
  getRenditionsByExtension,
  isPlayable,
  listImageTypes,
  renditionUrl,
  srcset,
} from "./urls.ts";

export interface ImgOptions {
  /** Default: empty, which marks the image as decorative. */
  alt?: string;
  /** The displayed width. Default: the viewport's width, up to the tag's `width`. */
  sizes?: string;
  /** Default: `lazy`. Use `eager` for an image above the fold. */
  loading?: "lazy" | "eager";
  /** Whether a blurred placeholder shows until the image loads. Default: true, unless it has transparency. */
  placeholder?: boolean;
  /** Additional attributes, such as `class`. */
  attributes?: Attributes;
}

export interface VideoOptions {
  /** Whether a blurred placeholder shows until the poster loads. Default: true. */
  placeholder?: boolean;
  /** Additional attributes, such as `class` or `loop`. `false` removes a default, such as `controls`. */
  attributes?: Attributes;
}

/** `true` renders an attribute without a value; `false` and `undefined` omit it. */
export type Attributes = Record<string, string | number | boolean | undefined>;

/**
 * Renders an `<img>` of a photo, or of a video's poster.
 * @param asset The photo or video.
 * @param options The tag's options.
 * @returns The HTML.
 * @throws {ProofsheetError} `bad-request` for an unknown option or an invalid attribute name.
 */
export function img(asset: Asset, options?: ImgOptions): string {
  return renderOpeningTag("img", buildImgAttributes(asset, options));
}

/**
 * Renders a `<picture>` with a source for each type, most compact first.
 * @param asset The photo or video.
 * @param options The options of its `<img>`.
 * @returns The HTML.
 * @throws {ProofsheetError} `bad-request` for an unknown option or an invalid attribute name.
 */
export function picture(asset: Asset, options?: ImgOptions): string {
  const types = listImageTypes(asset);
  const fallback = buildImgAttributes(asset, options, types.at(-1));
  const sources = types.map((type) =>
    renderOpeningTag("source", { type: `image/${type}`, sizes: fallback.sizes, srcset: srcset(asset, type) }),
  );
  return `<picture>${sources.join("")}${renderOpeningTag("img", fallback)}</picture>`;
}

/**
 * Renders a `<video>` with its poster. A viewport wider than the smaller preset gets the larger one.
 * @param asset The video.
 * @param options The tag's options.
 * @returns The HTML, which is an `<img>` if the video has only a poster.
 * @throws {ProofsheetError} `bad-request` if `asset` is a photo, or for an unknown option or an invalid attribute name.
 */
export function video(asset: Asset, options: VideoOptions = {}): string {
  const { placeholder, attributes = {}, ...unknownOptions } = options;
  rejectUnknownOptions(unknownOptions);
  if (asset.manifest.kind === "video" && !isPlayable(asset)) {
    const imageAttributes = Object.entries(attributes).filter(([name]) => !PLAYER_ATTRIBUTE.test(name));
    return img(asset, { placeholder, attributes: Object.fromEntries(imageAttributes) });
  }
  return `${renderOpeningTag("video", buildVideoAttributes(asset, options))}${renderVideoSources(asset)}</video>`;
}

/** The width of `src`, for clients that ignore `srcset`, such as feed readers and email. */
const FALLBACK_WIDTH = 1280;
const ATTRIBUTE_NAME = /^[a-z_:@][\w:.-]*$/i;
const PLAYER_ATTRIBUTE = /^(?:autoplay|controls|loop|muted|playsinline|poster|preload)$/;
/** These styles offset or shrink an image within its box, which would expose the placeholder. */
const PLACEHOLDER_EXPOSING_STYLE = /object-position|object-fit\s*:\s*(?:none|scale-down)/i;

export function buildImgAttributes(asset: Asset, options: ImgOptions = {}, type?: RenditionType): Attributes {
  const { alt = "", sizes, loading = "lazy", placeholder = true, attributes = {}, ...unknown } = options;
  rejectUnknownOptions(unknown);
  const images = getImageRenditions(asset, type);
  const widest = images.at(-1) as Rendition;
  const fallback = images.find(({ width }) => width >= FALLBACK_WIDTH) ?? widest;
  const size = getDisplaySize(widest, attributes);
  const defaults = {
    alt,
    ...size,
    // These precede the URLs, so that setting the attributes in order starts no unnecessary download.
    loading,
    decoding: "async",
    sizes: sizes ?? `(max-width: ${size.width}px) 100vw, ${size.width}px`,
    srcset: srcset(asset, type),
    src: renditionUrl(asset, fallback.file),
    style: placeholder && buildPlaceholderStyle(asset, images[0] as Rendition),
  };
  return mergeAttributes(defaults, attributes);
}

export function buildVideoAttributes(asset: Asset, options: VideoOptions): Attributes {
  const { placeholder = true, attributes = {} } = options;
  const presets = getRenditionsByExtension(asset, ".mp4");
  const defaults = {
    ...getDisplaySize(presets.at(-1) as Rendition, attributes),
    poster: renditionUrl(asset, "poster.webp"),
    controls: true,
    playsinline: true,
    preload: "metadata",
    // A custom poster may have a different aspect ratio.
    style: placeholder && !attributes.poster && buildPlaceholderStyle(asset, presets[0] as Rendition),
  };
  return mergeAttributes(defaults, attributes);
}

export function renderVideoSources(asset: Asset): string {
  const presets = getRenditionsByExtension(asset, ".mp4").reverse();
  const sources = presets.map(({ file }, index) => {
    const smaller = presets[index + 1];
    const media = smaller && `(min-width: ${smaller.width + 1}px)`;
    return renderOpeningTag("source", { src: renditionUrl(asset, file), type: "video/mp4", media });
  });
  return sources.join("");
}

/** If `attributes` sets one dimension, the other is scaled to preserve the aspect ratio. */
function getDisplaySize({ width, height }: Size, attributes: Attributes): Size {
  const scale = Number(attributes.width) / width || Number(attributes.height) / height || 1;
  return { width: Math.round(width * scale), height: Math.round(height * scale) };
}

/** `overrides` replace `defaults`, except that the two styles are concatenated. */
function mergeAttributes(defaults: Attributes, overrides: Attributes): Attributes {
  const omitsDefault = overrides.style === false || PLACEHOLDER_EXPOSING_STYLE.test(String(overrides.style));
  const style = [!omitsDefault && defaults.style, overrides.style].filter(Boolean).join(";") || undefined;
  const merged = { ...defaults, ...overrides, style };
  // A height in pixels with a width such as "100%" would distort the image.
  const isRelative = String(overrides.width).endsWith("%") && !("height" in overrides);
  return Object.fromEntries(listPresentAttributes(isRelative ? { ...merged, height: false } : merged));
}

export function renderOpeningTag(name: string, attributes: Attributes): string {
  const serialized = listPresentAttributes(attributes).map(([key, value]) => {
    if (!ATTRIBUTE_NAME.test(key)) throw createParameterError("attributes", "a valid attribute name", key);
    return value === true ? ` ${key}` : ` ${key}="${escapeMarkup(String(value))}"`;
  });
  return `<${name}${serialized.join("")}>`;
}

function listPresentAttributes(attributes: Attributes) {
  return Object.entries(attributes).filter(([, value]) => value != null && value !== false);
}
