// The input and output types of every format's decoder.
import type { Sharp } from "sharp";
import type { Size } from "../common/geometry.ts";
import type { PictureSpec, Raster } from "../common/image-spec.ts";
import type { FileMetadata } from "../common/metadata.ts";
import type { Source } from "../common/source.ts";
import type { StreamIndex } from "../common/stream-index.ts";
import type { EngineContext } from "../engines/context.ts";
import type { VideoEncoding } from "../engines/ffmpeg/encoding.ts";
import type { Content } from "../text/content.ts";
import type { Attribution } from "./attribution.ts";

/** The services available to a decoder, in addition to its source. */
export interface DecodeContext extends EngineContext {
  /**
   * Waits until the budget has `bytes` for the job, beyond an idle child's memory. The timeout pauses meanwhile. Call
   * it once the image size is known and before the expensive step.
   * @param bytes The peak memory of the decode.
   * @param image The oriented size. With it, a ladder reserves its resizing memory in the same step, and so never waits
   * while it holds pixels. `retainedBytes` is the part of `bytes` that remains in use after decoding, if not all of it.
   * @throws {ProofsheetError} `too-large` if `bytes` exceeds a job's limit.
   */
  reserveMemory(bytes: number, image?: Size & { hasAlpha?: boolean; retainedBytes?: number }): Promise<void>;
  /** Reports progress from 0 to 1, and restarts the timeout. */
  reportProgress(fraction: number): void;
  /**
   * Opens another file through the policy, and records it as a dependency of the image whether or not it opens. The
   * child closes it.
   * @param path Relative to the root.
   * @returns `undefined` if the file is missing or denied.
   */
  openAsset(path: string): Promise<Source | undefined>;
}

/** One decoded image of a file. `width` and `height` are the file's intrinsic oriented size, if it has one. */
export interface DecodedImage extends Size {
  /** Produces oriented sRGB pixels, at any size from the target size up to the intrinsic size. */
  image: Sharp;
  /** The input of `image`, if that is raw RGB or RGBA in memory. It saves a ladder a copy. */
  raster?: Raster;
  /** Set for text and line art, which lossy WebP blurs and discolors. */
  isGraphic?: boolean;
  /** Set if the pixels were enlarged from a small preview, as a spec with `acceptsDraft` allows. */
  isDraft?: boolean;
  /**
   * Set if the content was laid out for its box. Returns the image for `spec`, without rereading the file if possible.
   */
  renderForSpec?(spec: PictureSpec): DecodedImage | Promise<DecodedImage>;
}

/** All frames of an animation. */
export interface Frames {
  /** The duration of each frame, in milliseconds. */
  delays: number[];
  /** The loop count; 0 is infinite. */
  loop: number;
  /** Returns a new pipeline that streams the frames as pages. */
  open(): Sharp;
}

export interface Decoder {
  /** Decodes as cheaply as `spec.box` allows. If `spec.fit` is cover, `raster` may contain only the cropped region. */
  decodeImage(source: Source, spec: PictureSpec, context: DecodeContext): Promise<DecodedImage>;
  /** Reads the file's metadata, without decoding pixels. */
  readMetadata?(source: Source, context: DecodeContext): Promise<FileMetadata>;
  /** Returns the file as styled text, truncated at the content limits. */
  readContent?(source: Source, context: DecodeContext): Promise<Content>;
  /** Returns `undefined` if the file is not animated. */
  readFrames?(source: Source, context: DecodeContext): Promise<Frames | undefined>;
  /** For video formats: writes web video from one decode. Throws `unsupported` if the file has only audio. */
  transcode?(source: Source, request: VideoRequest, context: DecodeContext): Promise<TranscodeResult>;
  /**
   * Whether this file's renditions are stale. `builtBy` is the `renditionsVersion` that built them. If it is not
   * implemented, all are. `built` has their manifest's values, and the current box of the widest rendition.
   */
  isAffected?(
    source: Source,
    builtBy: number,
    context: DecodeContext,
    built: Size & { duration?: number; box: Size },
  ): Promise<boolean>;
}

/** Streams a video or audio file. A segment's bytes do not depend on which child creates it, or in what order. */
export interface Streamer {
  readStreamIndex(source: Source, context: DecodeContext): Promise<StreamIndex>;
  /** Returns the segment as an MPEG transport stream. */
  createSegment(
    source: Source,
    rendition: string,
    index: number,
    context: DecodeContext,
  ): Promise<Uint8Array>;
}

/** One MP4 file to write. */
export interface VideoTarget extends Size, VideoEncoding {
  path: string;
  attribution?: Attribution;
}

export interface VideoRequest {
  /**
   * Returns the outputs for a video of the oriented `size`, largest first. If there are none, only the poster is
   * created.
   */
  getTargets(size: Size): VideoTarget[];
  posterBox: Size;
}

/** `width` and `height` are the video's intrinsic oriented size. */
export interface TranscodeResult extends Size {
  /** In seconds. A raw stream declares none, so it is then known only after an output is written. */
  duration?: number;
  poster: DecodedImage;
}
