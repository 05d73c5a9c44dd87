import { posix } from "node:path";
import type { WorkerType } from "../common/job-resources.ts";
import type { Source } from "../common/source.ts";
import { MiB } from "../common/units.ts";
import type { ProgramName } from "../config/settings.ts";
import type { Decoder, Streamer } from "../image/decoder.ts";

/** The input to format detection (content sniffing). */
export interface Sniff {
  /** The first 8 KiB. */
  head: Buffer;
  /** The file's name in lower case. */
  name: string;
  /** In lower case, without the dot. Used only where the content is ambiguous. */
  extension: string;
  /** Whether `head` decodes as text in some encoding. */
  isText: boolean;
  /** The name of the built-in signature that `head` matches, else the `ext` from file-type. Never set for text. */
  type?: string;
  source: Source;
  /**
   * Lists the member names of a ZIP archive, as many as detection needs.
   * @returns The names, or an empty array for any other file.
   */
  zipNames(): Promise<string[]>;
}

/** The user-facing category of a file. The browse page has an icon for most of these. */
export type Kind =
  "image" | "video" | "audio" | "pdf" | "document" | "table" | "slides" | "archive" | "font" | "text";

export interface FileType {
  mime: string;
  kind: Kind;
}

/** File types by extension, in lower case and without the dot. */
export type Extensions = Record<string, FileType>;

/** A row of the format table. Import decoders lazily: the server process loads every descriptor. */
export interface Format {
  name: string;
  /** A human-readable description: "JPEG", "Word, Excel and PowerPoint". */
  label: string;
  /** The format's file extensions, most common first. Detection uses `matches`, not these. */
  extensions: Extensions;
  /** Increment it whenever the same file would produce a different thumbnail. Only the caches depend on it. */
  version: number;
  /**
   * Increment it whenever some originals would produce different renditions, and implement `isAffected` to select them.
   * Default: 1.
   */
  renditionsVersion?: number;
  /**
   * An optional converter that improves some originals' renditions. `isAffected` is called again once it is installed.
   */
  optionalConverter?: ProgramName;
  matches(sniff: Sniff): boolean | Promise<boolean>;
  /** The maximum file size. */
  maxBytes: number;
  /**
   * Set if a thumbnail needs only this many leading bytes, so that a stream can be truncated there and the file may
   * grow during a job.
   */
  startBytes?: number;
  deadlineMs: number;
  /** Bytes that a typical thumbnail needs beyond an idle child, including any persistent engine process. */
  memory: number;
  /** The converters and npm packages whose versions go into cache keys, besides sharp. */
  programs?: ProgramName[];
  packages?: string[];
  workerType?: WorkerType;
  /** Whether the light and dark themes produce different images. */
  themed?: boolean;
  /** Whether its content is laid out for the box, so that one decode is valid for only one size. */
  laidOut?: boolean;
  /** Whether it can have more than one page. Its decoder then throws `not-found` past the last. */
  paged?: boolean;
  /** Whether a file at `path` may load other files through `context.openAsset`. Default: never. */
  canLoadAssets?(path: string): boolean;
  /** The kind of renditions that `sync` builds, if any. */
  renditions?: "image" | "video";
  /** Whether comics and books use it for their pages and covers. */
  inBooks?: boolean;
  /** A tiny file of this format in samples/, for `doctor` and the contract tests. */
  sample?: string;
  load(): Promise<Decoder>;
  /** Loads a `readMetadata` that needs neither the decoder nor its worker type. Defaults to the decoder's. */
  loadMetadataReader?(): Promise<Pick<Decoder, "readMetadata">>;
  /** Set for audio and video formats. */
  loadStream?(): Promise<Streamer>;
}

/** The timeout and typical memory of a document that needs no persistent converter. */
export const documentDefaults = { deadlineMs: 30_000, memory: 96 * MiB };

/** Builds `Extensions` of one `kind`. `types` has space-separated extensions: `{ "image/jpeg": "jpg jpeg" }`. */
export function defineExtensions(kind: Kind, types: Record<string, string>): Extensions {
  const entries = Object.entries(types).flatMap(([mime, extensions]) =>
    extensions.split(" ").map((extension) => [extension, { mime, kind }]),
  );
  return Object.fromEntries(entries);
}

/** Returns the extension of `path` in lower case, without the dot. */
export function getExtension(path: string): string {
  return posix.extname(path).slice(1).toLowerCase();
}

/**
 * Returns the format's MIME type for the extension of `path`, or its first MIME type if the extension is not listed.
 */
export function getFormatMime({ extensions }: Pick<Format, "extensions">, path: string): string | undefined {
  const extension = getExtension(path);
  return (Object.hasOwn(extensions, extension) ? extensions[extension] : Object.values(extensions)[0])?.mime;
}
