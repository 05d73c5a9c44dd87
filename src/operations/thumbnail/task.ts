// Runs the `render` job in a child process: decodes once, then fits and encodes each image.

import { isDeepStrictEqual } from "node:util";
import { getEnclosingBox } from "../../common/geometry.ts";
import { type EncodedImage, getLargestSpec, type PictureSpec } from "../../common/image-spec.ts";
import type { Format } from "../../formats/format.ts";
import type { DecodedImage } from "../../image/decoder.ts";
import type { FileTask } from "../file-task.ts";
import { decodeCropped } from "./crop.ts";
import { EncodingPipeline } from "./encoding-pipeline.ts";
import { fitAndEncodeImages, type JobReporter } from "./fit-and-encode.ts";
import type { RenderJob, RenderResult } from "./job.ts";
import { getTopCropSpec } from "./tall-image.ts";

export async function runRenderTask(job: RenderJob, task: FileTask): Promise<RenderResult> {
  const { source, format } = task;
  const decoder = await format.load();
  const pipeline = new EncodingPipeline(task.context, job.specs, format.memory);
  const { context } = pipeline;
  const position = isDocument(format) ? "top" : "center";
  const specs = job.specs.map((spec): PictureSpec => ({ ...spec, position: spec.position ?? position }));
  const images = new Map<PictureSpec, EncodedImage>();
  let isDraft = false;

  async function encodeGroup(
    decoded: DecodedImage,
    { box }: PictureSpec,
    group: PictureSpec[],
    reporter: JobReporter = context,
  ): Promise<void> {
    isDraft ||= decoded.isDraft === true;
    const groupImages = await fitAndEncodeImages(decoded, group, { box, reporter, baseBytes: format.memory });
    for (const [index, spec] of group.entries()) images.set(spec, groupImages[index] as EncodedImage);
    // Restarts the timeout for the next decode.
    if (images.size < specs.length) reporter.reportProgress(images.size / specs.length);
  }

  for (const group of groupItems(specs, (a, b) => canShareDecode(a, b, format))) {
    const decodeSpec = group.length === 1 ? group[0] : getEnclosingSpec(group);
    const decoded = decodeSpec.crop
      ? await decodeCropped(decodeSpec, decodeSpec.crop, { source, format, context })
      : await decoder.decodeImage(source, decodeSpec, context);
    const topCropSpecs = group.map((spec) =>
      getTopCropSpec(job.specs[specs.indexOf(spec)] as PictureSpec, decoded, format),
    );
    if (topCropSpecs.some(Boolean)) {
      // The aspect ratio is known only after a decode, and this one has too few pixels for a crop of the top.
      context.reportProgress(images.size / specs.length);
      const retrySpecs = group.map((spec, index) => topCropSpecs[index] ?? spec);
      const retry = await runRenderTask({ ...job, specs: retrySpecs }, task);
      isDraft ||= retry.isDraft === true;
      for (const [index, spec] of group.entries()) images.set(spec, retry.images[index] as EncodedImage);
    } else if (!decoded.renderForSpec) await encodeGroup(decoded, decodeSpec, group);
    else {
      for (const layoutGroup of groupItems(group, hasSameLayout)) {
        const [spec] = layoutGroup;
        const laidOut = hasSameLayout(spec, decodeSpec) ? decoded : await decoded.renderForSpec(spec);
        await pipeline.start((reporter) => encodeGroup(laidOut, spec, layoutGroup, reporter));
      }
    }
  }
  await pipeline.finish();
  return {
    images: specs.map((spec) => images.get(spec) as EncodedImage),
    // The parent process records the dependencies.
    dependencies: [],
    ...(isDraft && { isDraft }),
  };
}

function groupItems<Item>(items: Item[], isSameGroup: (a: Item, b: Item) => boolean): [Item, ...Item[]][] {
  const groups: [Item, ...Item[]][] = [];
  for (const item of items) {
    const group = groups.find(([first]) => isSameGroup(first, item));
    if (group) group.push(item);
    else groups.push([item]);
  }
  return groups;
}

/** Returns a spec for the uncropped image, with enough pixels for each of `specs`. */
function getEnclosingSpec(specs: PictureSpec[]): PictureSpec {
  return { ...getLargestSpec(specs), fit: "inside", box: getEnclosingBox(specs.map(({ box }) => box)) };
}

function canShareDecode(a: PictureSpec, b: PictureSpec, { themed, laidOut }: Format): boolean {
  const isSameView = a.page === b.page && a.time === b.time && (!themed || a.theme === b.theme);
  return isSameView && isDeepStrictEqual(a.crop, b.crop) && (!laidOut || hasSameLayout(a, b));
}

function hasSameLayout(a: PictureSpec, b: PictureSpec): boolean {
  return a.density === b.density && isDeepStrictEqual(a.box, b.box);
}

/** A document is cropped from its top, and anything else around its center. */
function isDocument({ extensions }: Format): boolean {
  return Object.values(extensions).some(({ kind }) => !["image", "video", "audio"].includes(kind));
}
