import type { EncodedImage, PictureSpec } from "../../common/image-spec.ts";
import type { FileJob } from "../../jobs/job.ts";
import type { Dependency } from "../../storage/assets.ts";

export interface RenderJob extends FileJob<RenderResult> {
  task: "render";
  specs: PictureSpec[];
  /** The assets that the page must not load. */
  blockedAssets: string[] | "all";
}

export interface RenderResult {
  /** In the order of the job's `specs`. */
  images: EncodedImage[];
  dependencies: Dependency[];
  /** The images have the requested size, but were enlarged from a small preview. */
  isDraft?: boolean;
}
