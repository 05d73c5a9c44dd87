import type { Size } from "../../common/geometry.ts";
import { MiB } from "../../common/units.ts";
import type { Attribution } from "../../image/attribution.ts";
import type { Ladder } from "../manifest/ladder.ts";
import type { Manifest } from "../manifest/manifest.ts";

/** The maximum total size of the renditions in a job's result, which bounds the parent's memory per job. */
export const MAX_INLINE_BYTES = 64 * MiB;

export interface EncodeRequest {
  ladder: Ladder;
  /** The files that already exist and need no encoding. */
  existingFiles: string[];
  /** Receives the renditions as files, and is required for a video. Without it, they are returned in `data`. */
  outputDirectory?: string;
}

export interface EncoderInput extends EncodeRequest {
  attribution?: Attribution;
  saveRendition(file: string, data: Uint8Array): Promise<void>;
}

/** The manifest fields that describe the image or video itself. */
export type MediaDescription = Pick<Manifest, "width" | "height" | "duration" | "pixels" | "placeholder">;

export interface EncoderOutput extends MediaDescription {
  renditions: (Size & { file: string; data?: Uint8Array })[];
  /** The limit that made the full rendition smaller than the original, if any. */
  exceededLimit?: "webp" | "memory";
}
