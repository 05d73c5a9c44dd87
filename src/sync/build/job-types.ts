import type { FileJob } from "../../jobs/job.ts";
import type { Ladder } from "../manifest/ladder.ts";

/** Reads an original, and returns its SHA-256. */
export interface HashJob extends FileJob<{ sha256: string }> {
  task: "hash";
  /** The original's ctime when the job was created. The hash is valid while this is unchanged. */
  ctimeMs: number;
}

export interface RenditionsJob extends FileJob<RenditionsResult> {
  /**
   * `renditions` builds them unless they are current. `forecast` writes nothing, and returns what `renditions` would
   * do.
   */
  task: "renditions" | "forecast";
  /** Also hashes current renditions, and rebuilds them if they are corrupt. */
  verify?: boolean;
  /** The original's ctime, for the manifest. It is the sender's value, since two mounts of a disk may differ. */
  ctimeMs: number;
  /** A worker of another version, whose output would differ, rejects the job. */
  recipe: string;
  ladder: Ladder;
  /** The original's hash, if a hash job computed it. */
  sha256?: string;
  /** A directory in the derived tree that was built from the same bytes. */
  reuseSource?: string;
}

export interface RenditionsResult {
  /** `skipped` is a file of a video format that has only audio. */
  outcome: "built" | "reused" | "unchanged" | "skipped";
  /** Of the renditions that the job encoded. */
  bytes: number;
  /** What was wrong with the rendition directory, such as a missing rendition. */
  corruptionReason?: string;
  /** With `reused`, if all renditions came from the original's own directory: what had changed. */
  change?: "time" | "metadata" | "recipe";
  /** A warning about the built renditions, such as a full.webp that was downscaled for lack of memory. */
  note?: string;
}
