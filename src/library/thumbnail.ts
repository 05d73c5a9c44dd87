// The library's functions. They validate their arguments, and pass them to a shared `Thumbnailer`.

import { type PictureRequest, resolveImageSpec, splitImageOptions } from "../common/image-spec.ts";
import type { Facts } from "../common/metadata.ts";
import { isObject } from "../common/objects.ts";
import { createParameterError, redactValue, ValueDescription } from "../common/parameter-error.ts";
import { type ConversionOptions, type Options, resolveSettings } from "../config/settings.ts";
import type { Thumbnail } from "../operations/thumbnail/operation.ts";
import { createUpload, type Upload, type Uploadable } from "../service/upload/upload.ts";
import { parseLocation, parseRoot } from "../storage/location.ts";
import { type CallOptions, Thumbnailer } from "./thumbnailer.ts";

/** A path, a `file:` URL, or a file's content. */
export type Input = string | URL | Uploadable;

export interface InputOptions extends CallOptions, ConversionOptions {
  /** The name of a file that is passed as content. It distinguishes text formats, and may be any string. */
  name?: string;
  queue?: Pick<NonNullable<Options["queue"]>, "admitted" | "stalledMs">;
}

export interface ThumbnailOptions extends PictureRequest, InputOptions {}

export interface InspectOptions extends Omit<InputOptions, "assets"> {
  /** Also returns the GPS location of a photo or video. */
  location?: boolean;
}

/** All instances share the same child processes, which do not keep the program running while they are idle. */
const thumbnailersBySettings = new Map<string, Thumbnailer>();

/**
 * Renders the thumbnail of a file or directory. Nothing is cached: use a service for caching.
 * @param input A path, a `file:` URL, or a file's content.
 * @param options The image options, input options and settings.
 * @returns The encoded image, with its size, type and source format.
 * @throws {ProofsheetError} If an option is invalid, or `input` is missing, denied or cannot be rendered.
 */
export async function thumbnail(input: Input, options: ThumbnailOptions = {}): Promise<Thumbnail> {
  const [request, otherOptions] = isObject(options) ? splitImageOptions(options) : [{}, options];
  return (await thumbnails(input, [request], otherOptions))[0] as Thumbnail;
}

/**
 * Renders several images of one file from one decode.
 * @param input A path, a `file:` URL, or a file's content.
 * @param requests The images to render, from 1 to 64.
 * @param options The input options and settings.
 * @returns The thumbnails, in the order of `requests`.
 * @throws {ProofsheetError} If an argument is invalid, or `input` is missing, denied or cannot be rendered.
 */
export function thumbnails(
  input: Input,
  requests: PictureRequest[],
  options: InputOptions = {},
): Promise<Thumbnail[]> {
  return withTarget(input, options, (target, { root, assets = false, signal, ...settings }) => {
    if (typeof assets !== "boolean") throw createParameterError("assets", "a boolean", assets);
    if (!Array.isArray(requests) || requests.length === 0)
      throw createParameterError("requests", "a non-empty array", requests);
    const thumbnailer = getThumbnailer(settings);
    return thumbnailer.thumbnails(target, requests.map(resolveImageSpec), { root, assets, signal });
  });
}

/**
 * Reads a file's metadata. No pixels are decoded.
 * @param input A path, a `file:` URL, or a file's content.
 * @param options The input options and settings.
 * @returns The metadata that the file declares.
 * @throws {ProofsheetError} If an option is invalid, or `input` is missing, denied or unreadable.
 */
export function inspect(input: Input, options: InspectOptions = {}): Promise<Facts> {
  return withTarget(input, options, (target, { root, location = false, signal, ...settings }) => {
    if (typeof location !== "boolean") throw createParameterError("location", "a boolean", location);
    return getThumbnailer(settings).inspect(target, { root, location, signal });
  });
}

/** Takes ownership of a stream before validating `options`, so that it is closed on any error. */
async function withTarget<CallerOptions extends InputOptions, T>(
  input: Input,
  options: CallerOptions,
  use: (target: string | Upload, options: Omit<CallerOptions, "name">) => Promise<T>,
): Promise<T> {
  const { name, ...otherOptions } = isObject(options) ? options : ({} as CallerOptions);
  const isPath = typeof input === "string" || input instanceof URL;
  const target = isPath
    ? toInputPath(input)
    : createUpload(input, { name: typeof name === "string" ? name : undefined });
  try {
    if (!isObject(options)) throw createParameterError("options", "an object", options);
    const { root, signal } = options;
    if (name !== undefined && typeof name !== "string") throw createParameterError("name", "a string", name);
    if (name !== undefined && isPath)
      throw createParameterError("name", "no value", name, "It applies only to bytes or a stream.");
    if (root !== undefined && (typeof root !== "string" || root === ""))
      throw createParameterError("root", "a directory path", root);
    if (signal !== undefined && typeof signal?.throwIfAborted !== "function")
      throw createParameterError("signal", "an AbortSignal", signal);
    return await use(target, { ...otherOptions, root: root && parseRoot(root) });
  } finally {
    if (typeof target !== "string") target.release();
  }
}

function toInputPath(input: string | URL): string {
  const hint = "Fetch it, and pass the response's body.";
  if (input instanceof URL && input.protocol !== "file:") {
    const received = new ValueDescription(`a URL with the scheme "${input.protocol}"`);
    const schemeHint = input.protocol === "s3:" ? "Pass an s3:// address as a string." : hint;
    throw createParameterError("the input", "a file: URL", received, schemeHint);
  }
  const path = parseLocation(String(input), "the input", hint);
  if (path === "") throw createParameterError("the input", "a non-empty path", path);
  return path;
}

function getThumbnailer(options: Options): Thumbnailer {
  const settings = resolveSettings(options);
  if (settings.redis)
    throw createParameterError("redis", "no value", redactValue(settings.redis), "Use a service for Redis.");
  const key = JSON.stringify(settings);
  const thumbnailer = thumbnailersBySettings.get(key) ?? new Thumbnailer(settings);
  thumbnailersBySettings.set(key, thumbnailer);
  return thumbnailer;
}
