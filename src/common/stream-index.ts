import { ProofsheetError } from "./errors.ts";
import type { Size } from "./geometry.ts";

/** One rendition of a file's video or audio stream. */
export interface StreamRendition {
  name: string;
  /** An upper bound for the bitrate of every segment, container included, in bits per second. */
  bitrate: number;
  /** In seconds: the start of each segment, followed by the end of the last one. */
  segmentBoundaries: number[];
}

export interface VideoRendition extends StreamRendition, Size {
  frameRate: number;
}

/** The data for a video or audio file's playlists. It is known before any segment is created. */
export interface StreamIndex {
  /** Largest first. Empty for an audio file. */
  converted: VideoRendition[];
  /** The original video stream, remuxed, if browsers decode its codec. */
  copied?: VideoRendition;
  audio?: StreamRendition & { channelCount: number };
}

export const AUDIO_RENDITION_NAME = "sound";

export function findRendition(index: StreamIndex, name: string): StreamRendition | undefined {
  return [...index.converted, index.copied, index.audio].find((rendition) => rendition?.name === name);
}

export function createSegmentNotFoundError(rendition: string, index: number): ProofsheetError {
  return new ProofsheetError("not-found", `Segment ${index} of rendition "${rendition}" not found.`);
}

export function createNotStreamableError(): ProofsheetError {
  return new ProofsheetError("unsupported", "Only a video or audio file can be streamed.");
}
