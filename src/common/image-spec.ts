// The single definition of an image request, shared by the library, the flags and the URL.

import { createRequire } from "node:module";
import { DEFAULT_THUMBNAIL_SIZE } from "./card-sizes.ts";
import { ProofsheetError } from "./errors.ts";
import { type Box, getArea, type Size } from "./geometry.ts";
import { createParameterError, createUnknownNameError } from "./parameter-error.ts";

/** The output types, each with its extensions and maximum size. */
export const imageTypes = {
  webp: { mime: "image/webp", extensions: ["webp"], maxSize: { width: 16383, height: 16383 } },
  jpeg: { mime: "image/jpeg", extensions: ["jpg", "jpeg"], maxSize: { width: 65500, height: 65500 } },
  png: { mime: "image/png", extensions: ["png"], maxSize: { width: 65500, height: 65500 } },
  avif: { mime: "image/avif", extensions: ["avif"], maxSize: { width: 16384, height: 16384 } },
} as const;

const FITS = ["inside", "cover", "contain"] as const;
const THEMES = ["light", "dark"] as const;
const EDGES = ["top", "right", "bottom", "left"] as const;
const CORNERS = ["top-left", "top-right", "bottom-left", "bottom-right"] as const;
const POSITIONS = ["center", "centre", ...EDGES, ...CORNERS, "attention"] as const;

export type PictureType = keyof typeof imageTypes;
export type Theme = (typeof THEMES)[number];
export type Position = (typeof POSITIONS)[number];

/** The image that a caller requests. The default is a WebP within 360x240. */
export interface PictureRequest {
  /** The box, before `dpr`. If only one side is set, the other is unconstrained. Pixels are never enlarged. */
  width?: number;
  height?: number;
  /** `cover` crops to the box's aspect ratio, and `contain` pads to the box. Default: inside. */
  fit?: (typeof FITS)[number];
  /** The region that `cover` keeps. Default: the top of a document, and the center of anything else. */
  position?: Position;
  type?: PictureType;
  /** From 1 to 100. A PNG has none. */
  quality?: number;
  /** A CSS color, for padding and for transparency in a JPEG. Default: transparent, and white in a JPEG. */
  background?: string;
  /** From 1: a page, slide or sheet. */
  page?: number;
  /** Seconds into a video or animation. Past the end, the last frame. */
  time?: number;
  /** The region of a photo to show, as fractions of its oriented size: "left,top,width,height". */
  crop?: string;
  /** Multiplies the box, from 1 to 4. */
  dpr?: number;
  /** For text, tables and waveforms. Default: light. */
  theme?: Theme;
  /** Makes the default box 1920 px a side. */
  preview?: boolean;
}

/** A request with its defaults applied. Decoders, encoders and cache keys use only this. */
export interface PictureSpec extends Pick<PictureRequest, "position" | "quality" | "time"> {
  background?: Rgba;
  crop?: Crop;
  /** In pixels. */
  box: Box;
  fit: (typeof FITS)[number];
  /** Set if the request specifies no size or fit, so that a very tall image may be cropped to its top. */
  isCard?: true;
  /** Device pixels per CSS pixel. Content such as text is laid out in `box / density`. */
  density: number;
  page: number;
  theme: Theme;
  type: PictureType;
  /** A thumbnail favors latency, and may come from an embedded preview. A rendition is stored permanently. */
  purpose: "thumbnail" | "rendition";
  /** Lets the decoder skip a full decode and return a draft: an embedded preview that is smaller than `box`. */
  acceptsDraft?: boolean;
}

export type Crop = Size & { left: number; top: number };

/** Channels from 0 to 255, and alpha from 0 to 1. */
export type Rgba = Record<"r" | "g" | "b" | "alpha", number>;

/** 8-bit pixels with no row padding: gray or RGB, each with or without alpha. */
export interface Raster extends Size {
  data: Uint8Array;
  channels: 1 | 2 | 3 | 4;
}

export interface EncodedImage extends Size {
  data: Uint8Array;
  type: PictureType;
}

/** The maximum width or height of an output image, in pixels. */
const MAX_SIDE_PIXELS = 8192;
export const MAX_OUTPUT_SIZE: Size = { width: MAX_SIDE_PIXELS, height: MAX_SIDE_PIXELS };
export const MAX_IMAGES_PER_CALL = 64;
const DEFAULT_PREVIEW_SIZE: Size = { width: 1920, height: 1920 };

interface OptionDefinition {
  /** For the command line's help. */
  description: string;
  expected: string;
  isValid(value: unknown): boolean;
  /** Parses a flag or URL value. Unparsable `text` is returned unchanged, for `isValid` to reject. */
  parse?(text: string): unknown;
}

export const imageOptionDefinitions: Record<keyof PictureRequest, OptionDefinition> = {
  width: defineIntegerOption("the maximum width, before --dpr"),
  height: defineIntegerOption("the maximum height, before --dpr"),
  fit: defineEnumOption("whether to keep the aspect ratio, crop or pad", FITS),
  position: defineEnumOption("the region that --fit cover keeps", POSITIONS),
  type: defineEnumOption("the output image type", Object.keys(imageTypes)),
  quality: defineIntegerOption("the quality of a WebP, JPEG or AVIF", 100),
  background: {
    description: "for padding, and for transparency in a JPEG",
    expected: "a CSS color",
    isValid: (value) => typeof value === "string" && value.length <= 64 && parseColor(value) !== undefined,
    // The `#` is optional, because it would start a URL fragment.
    parse: (text) => text.replace(/^(?=[\da-f]{3,8}$)/i, "#"),
  },
  page: defineIntegerOption("the page, slide or sheet"),
  time: defineNumberOption("seconds into a video or animation", 0),
  crop: {
    description: "the region of a photo to render",
    expected: "left,top,width,height as fractions from 0 to 1",
    isValid: (value) => typeof value === "string" && parseCrop(value) !== undefined,
  },
  dpr: defineNumberOption("multiplies the size, for high-density screens", 1, 4),
  theme: defineEnumOption("for text and tables", THEMES),
  preview: {
    description: "use a default box of 1920x1920 instead of 360x240",
    expected: "a boolean",
    isValid: (value) => typeof value === "boolean",
  },
};

/** Validates an untrusted request, and applies the defaults. */
export function resolveImageSpec(input: { [Key in keyof PictureRequest]?: unknown }): PictureSpec {
  if (typeof input !== "object" || input === null)
    throw createParameterError("the image options", "an object", input);
  for (const [name, value] of Object.entries(input)) {
    if (!isImageOption(name)) throw createUnknownNameError("option", name);
    const { isValid, expected } = imageOptionDefinitions[name];
    if (value !== undefined && !isValid(value)) throw createParameterError(name, expected, value);
  }
  const request = input as PictureRequest;
  const { width, height, preview, dpr = 1, page = 1, theme = "light", type = "webp" } = request;
  const { background, time } = request;
  const isDefaultPreview = preview && !width && !height;
  // With an unconstrained side, there is no aspect ratio to crop or pad to.
  const fit = !width === !height ? (request.fit ?? "inside") : "inside";
  const box = isDefaultPreview ? DEFAULT_PREVIEW_SIZE : computeBox(request, dpr);
  return {
    box: fit === "cover" ? { ...box, cover: box } : box,
    density: isDefaultPreview ? 2 : dpr,
    purpose: "thumbnail",
    isCard: preview || width || height || request.fit || request.crop ? undefined : true,
    // Options that cannot affect the image are dropped, so that equivalent requests share a cache entry.
    position: fit === "cover" ? request.position : undefined,
    quality: type === "png" ? undefined : request.quality,
    background: background === undefined ? undefined : parseColor(background),
    crop: request.crop === undefined ? undefined : parseCrop(request.crop),
    ...{ fit, type, page, time, theme },
  };
}

/** Like `resolveImageSpec`, for options whose values are strings. */
export function parseImageSpec(input: Iterable<[string, unknown]>): PictureSpec {
  const request: Record<string, unknown> = Object.create(null);
  for (const [name, value] of input) {
    const parse = isImageOption(name) ? imageOptionDefinitions[name].parse : undefined;
    request[name] = parse && typeof value === "string" ? parse(value) : value;
  }
  return resolveImageSpec(request);
}

/** Splits `input` into the image options and all other options. */
export function splitImageOptions<Input extends object>(
  input: Input,
): [PictureRequest, Omit<Input, keyof PictureRequest>] {
  const entries = Object.entries(input);
  const pickOptions = (isForImage: boolean) =>
    Object.fromEntries(entries.filter(([name]) => isImageOption(name) === isForImage));
  return [pickOptions(true), pickOptions(false) as Input];
}

export function getLargestSpec(specs: PictureSpec[]): PictureSpec {
  return specs.reduce((largest, spec) => (getArea(spec.box) > getArea(largest.box) ? spec : largest));
}

/** Whether the spec is for a full-screen preview, and not for a thumbnail in a grid. */
export function isScreenSized({ box, density }: PictureSpec): boolean {
  // A grid thumbnail has up to twice the default width and height, and on a high-density screen up to four times.
  return getArea(box) > getArea(DEFAULT_THUMBNAIL_SIZE) * Math.min(2 * density, 4) ** 2;
}

export function createPageNotFoundError(page: number, pageCount: number): ProofsheetError {
  return new ProofsheetError("not-found", `There is no page ${page}: the file has ${pageCount}.`);
}

/** An unconstrained side follows the default aspect ratio, which affects only content without an intrinsic one. */
function computeBox({ width, height }: PictureRequest, dpr: number): Box {
  const toDevicePixels = (size: Partial<Size>) => ({
    width: Math.round((size.width ?? 0) * dpr),
    height: Math.round((size.height ?? 0) * dpr),
  });
  if (!width && !height) return toDevicePixels(DEFAULT_THUMBNAIL_SIZE);
  const requestedSize = toDevicePixels({ width, height });
  const longestSide = Math.max(requestedSize.width, requestedSize.height);
  if (longestSide > MAX_SIDE_PIXELS)
    throw new ProofsheetError(
      "too-large",
      `The requested size of ${longestSide} pixels exceeds the maximum of ${MAX_SIDE_PIXELS} per side.`,
    );
  if (width && height) return requestedSize;
  const aspectRatio = DEFAULT_THUMBNAIL_SIZE.width / DEFAULT_THUMBNAIL_SIZE.height;
  return {
    width: requestedSize.width || Math.min(MAX_SIDE_PIXELS, Math.round(requestedSize.height * aspectRatio)),
    height: requestedSize.height || Math.ceil(requestedSize.width / aspectRatio),
    cover: requestedSize,
  };
}

function parseColor(css: string): Rgba | undefined {
  // Loaded on first use, since most requests have no color.
  const requireModule = createRequire(import.meta.url);
  const { colord, extend }: typeof import("colord") = requireModule("colord");
  extend([requireModule("colord/plugins/names")]);
  const color = colord(css);
  const { a: alpha, ...rgb } = color.toRgb();
  return color.isValid() ? { ...rgb, alpha } : undefined;
}

function parseCrop(text: string): Crop | undefined {
  if (!/^(?:[\d.]{1,24},){3}[\d.]{1,24}$/.test(text)) return undefined;
  const [left, top, width, height] = text.split(",").map(Number) as [number, number, number, number];
  // Rounded fractions may add up to a little over 1.
  const isInside = left < 1 && top < 1 && Math.max(left + width, top + height) <= 1.001;
  return isInside && width > 0 && height > 0 ? { left, top, width, height } : undefined;
}

function isImageOption(name: string): name is keyof PictureRequest {
  return Object.hasOwn(imageOptionDefinitions, name);
}

function defineEnumOption(description: string, names: readonly string[]): OptionDefinition {
  const expected = `${names.slice(0, -1).join(", ")} or ${names.at(-1)}`;
  return { description, expected, isValid: (value) => names.includes(value as string) };
}

function defineNumberOption(
  description: string,
  min: number,
  max = Number.MAX_SAFE_INTEGER,
  isInteger = false,
): OptionDefinition {
  const range = max === Number.MAX_SAFE_INTEGER ? `from ${min}` : `from ${min} to ${max}`;
  return {
    description,
    expected: `${isInteger ? "an integer" : "a number"} ${range}`,
    isValid: (value) =>
      typeof value === "number" && value >= min && value <= max && !(isInteger && value % 1),
    parse: (text) => (/^\d+(\.\d+)?$/.test(text) ? Number(text) : text),
  };
}

function defineIntegerOption(description: string, max?: number): OptionDefinition {
  return defineNumberOption(description, 1, max, true);
}
