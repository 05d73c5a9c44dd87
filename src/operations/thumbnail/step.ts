// The job that renders one file, and the parts of it that a collage's job shares.
import { hash } from "node:crypto";
import { ProofsheetError } from "../../common/errors.ts";
import { getArea } from "../../common/geometry.ts";
import {
  createPageNotFoundError,
  getLargestSpec,
  imageTypes,
  isScreenSized,
  type PictureSpec,
} from "../../common/image-spec.ts";
import type { JobResources } from "../../common/job-resources.ts";
import {
  type CacheName,
  createFileJob,
  createFileKey,
  type DetectedFile,
  type OperationContext,
  type Step,
} from "../operation.ts";
import type { RenderJob } from "./job.ts";
import { parseRenderResult } from "./result.ts";

/** Increment this whenever the code that all formats share would resize, encode or tile the same pixels differently. */
const IMAGE_PIPELINE_VERSION = 3;
/** A format's timeout covers an image of this size. Larger ones get `TIMEOUT_MS_PER_PIXEL` more. */
const TYPICAL_PIXEL_COUNT = 4_000_000;
const TIMEOUT_MS_PER_PIXEL = 0.001;

/** Requests with equal parameters share one spec object, so a cache hit need not serialize it again. */
const keysBySpec = new WeakMap<PictureSpec, string>();

export type RenderStep = Step<RenderJob> & { file: DetectedFile };

export function createRenderStep(
  file: DetectedFile,
  specs: PictureSpec[],
  context: OperationContext,
  acceptsDraft = false,
): RenderStep {
  const { entry, format, resources } = file;
  const blockedAssets = format.canLoadAssets?.(entry.path) ? context.blockedAssets : "all";
  const engineVersion = context.getEngineVersion(format);
  const specsKey = serializeSpecs(specs, format.themed);
  return {
    file,
    key: createFileKey(entry, engineVersion, specsKey, JSON.stringify(blockedAssets)),
    cacheName: selectImageCache(specs),
    fileExtension: getFileExtension(specs),
    createJob() {
      assertSupported(specs, { isPaged: format.paged, isRaster: format.renditions === "image" });
      const jobSpecs = acceptsDraft ? specs.map((spec) => ({ ...spec, acceptsDraft })) : specs;
      return {
        task: "render",
        ...createFileJob(file),
        resources: extendTimeout(resources, specs),
        specs: jobSpecs,
        blockedAssets,
      };
    },
    parseResult: parseRenderResult,
    getDependencies: ({ dependencies }) => dependencies,
    isCacheable: ({ isDraft }) => !isDraft,
  };
}

/** Runs `step`. Callers share its job regardless of `acceptsDraft`, so if that is `false`, a draft result is retried. */
export async function runRenderStep(step: RenderStep, context: OperationContext, acceptsDraft = false) {
  for (;;) {
    const output = await context.runStep(step);
    if (acceptsDraft || !output.value.isDraft) return output;
  }
}

/** Screen-sized images are cached separately, so that they never evict thumbnails. */
export function selectImageCache(specs: PictureSpec[]): CacheName {
  return specs.some(isScreenSized) ? "previews" : "thumbnails";
}

export function getFileExtension([spec]: PictureSpec[]): string | undefined {
  return spec && imageTypes[spec.type].extensions[0];
}

/** Returns the part of a cache key that describes `specs`. The theme is included only if `isThemed`. */
export function serializeSpecs(specs: PictureSpec[], isThemed = false): string {
  return specs.map((spec) => `${serializeSpec(spec)} ${isThemed && spec.theme}`).join();
}

function serializeSpec(spec: PictureSpec): string {
  let key = keysBySpec.get(spec);
  if (!key) {
    const { theme, ...fields } = spec;
    key = hash("sha256", JSON.stringify([IMAGE_PIPELINE_VERSION, fields]), "base64url");
    keysBySpec.set(spec, key);
  }
  return key;
}

/** The timeout restarts for each image, so the largest of `specs` determines it. */
export function extendTimeout(resources: JobResources, specs: PictureSpec[]): JobResources {
  const extraPixelCount = Math.max(0, getArea(getLargestSpec(specs).box) - TYPICAL_PIXEL_COUNT);
  const timeoutMs = resources.timeoutMs + Math.round(extraPixelCount * TIMEOUT_MS_PER_PIXEL);
  return { ...resources, timeoutMs };
}

/** Throws if a spec has a `page` or a `crop` that the input cannot provide. */
export function assertSupported(specs: PictureSpec[], { isPaged = false, isRaster = false } = {}): void {
  for (const { page, crop } of specs) {
    if (page > 1 && !isPaged) throw createPageNotFoundError(page, 1);
    // Other content renders at any size, so a small crop of it would need an unbounded full image.
    if (crop && !isRaster) throw new ProofsheetError("bad-request", "crop applies only to raster images.");
  }
}
