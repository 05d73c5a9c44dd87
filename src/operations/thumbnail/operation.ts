import { ProofsheetError } from "../../common/errors.ts";
import type { Size } from "../../common/geometry.ts";
import {
  imageTypes,
  isScreenSized,
  MAX_IMAGES_PER_CALL,
  type PictureSpec,
  type PictureType,
} from "../../common/image-spec.ts";
import { renderCollage } from "../collage/operation.ts";
import type { Operation, Output } from "../operation.ts";
import type { RenderResult } from "./job.ts";
import { createRenderStep, runRenderStep } from "./step.ts";

export interface Thumbnail extends Size {
  data: Buffer<ArrayBuffer>;
  type: PictureType;
  mime: string;
  /** The name of the detected format, or `"folder"` for a directory. */
  format: string;
  cache: "memory" | "disk" | "generated";
}

type RenderedImages = Pick<RenderResult, "images" | "isDraft"> & Pick<Thumbnail, "format">;

/**
 * Renders a file, or a directory's collage, once for each of `specs` and from one decode.
 * @param acceptsDraft Whether an enlarged embedded preview is an acceptable result.
 */
export function renderThumbnails(specs: PictureSpec[], acceptsDraft = false): Operation<RenderedImages> {
  return async (entry, context) => {
    if (specs.length > MAX_IMAGES_PER_CALL)
      throw new ProofsheetError(
        "too-large",
        `Expected at most ${MAX_IMAGES_PER_CALL} images per call, received ${specs.length}.`,
      );
    if (entry.type !== "file") {
      const collage = await renderCollage(entry, specs, context);
      return { ...collage, value: { images: collage.value.images, format: "folder" } };
    }
    const file = await context.detectFormat(entry);
    // An embedded preview has too few pixels for a crop, or to fill a screen.
    const allowsDraft = acceptsDraft && !specs.some((spec) => spec.crop || isScreenSized(spec));
    const step = createRenderStep(file, specs, context, allowsDraft);
    const output = await runRenderStep(step, context, allowsDraft);
    const { images, isDraft } = output.value;
    return { ...output, value: { images, isDraft, format: file.format.name } };
  };
}

/** Converts `output` to the public type. The bytes are copied, so that a caller cannot modify a cached image. */
export function toThumbnails({ value: { images, format }, source }: Output<RenderedImages>): Thumbnail[] {
  return images.map(({ data, width, height, type }) => {
    const { mime } = imageTypes[type];
    return { data: Buffer.from(data), width, height, type, mime, format, cache: source };
  });
}
