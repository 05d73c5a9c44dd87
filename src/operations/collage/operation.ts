import type { EncodedImage, PictureSpec } from "../../common/image-spec.ts";
import type { JobResources } from "../../common/job-resources.ts";
import type { Entry } from "../../common/source.ts";
import { MiB } from "../../common/units.ts";
import type { Job } from "../../jobs/job.ts";
import type { FileTree } from "../../storage/file-tree.ts";
import type { OperationContext, Output } from "../operation.ts";
import type { RenderResult } from "../thumbnail/job.ts";
import { parseRenderResult } from "../thumbnail/result.ts";
import {
  assertSupported,
  createRenderStep,
  extendTimeout,
  getFileExtension,
  type RenderStep,
  runRenderStep,
  selectImageCache,
  serializeSpecs,
} from "../thumbnail/step.ts";
import { CollageSampler, getTileSpec } from "./sampler.ts";

export interface CollageJob extends Job<RenderResult> {
  task: "collage";
  collages: CollageInput[];
}

export interface CollageInput {
  spec: PictureSpec;
  /**
   * The files' thumbnails, in base64. `cropsFromTop` is set for a page or listing, which is cropped from its top left.
   * A photo is cropped around its center.
   */
  tiles: { data: string; cropsFromTop: boolean }[];
}

const COLLAGE_RESOURCES: JobResources = { workerType: "general", memory: 32 * MiB, timeoutMs: 20_000 };

/** Memoizes `getTileSpec`. `serializeSpecs` caches by object identity, so a new spec object would slow a cache hit. */
const tileSpecsBySpec = new WeakMap<PictureSpec, PictureSpec>();
const samplers = new WeakMap<FileTree, CollageSampler>();

/** Tiles are ordinary thumbnails, and the collage's own job is queued only when they are complete. */
export function renderCollage(
  directory: Entry,
  specs: PictureSpec[],
  context: OperationContext,
): Promise<Output<RenderResult>> {
  const sampler = samplers.get(context.storage) ?? new CollageSampler(context.storage);
  samplers.set(context.storage, sampler);
  const tileSpecs = specs.map((spec) => {
    if (!tileSpecsBySpec.has(spec)) tileSpecsBySpec.set(spec, getTileSpec(spec));
    return tileSpecsBySpec.get(spec) as PictureSpec;
  });
  const createCacheKey = (steps: RenderStep[]) => ({
    key: ["collage", serializeSpecs(specs), ...steps.map(({ key }) => key)].join("\0\0"),
    cacheName: selectImageCache(specs),
    fileExtension: getFileExtension(specs),
  });

  function createJob(steps: RenderStep[], tiles: Output<RenderResult>[]): CollageJob {
    assertSupported(specs);
    const collages = specs.map((spec, specIndex) => ({
      spec,
      tiles: tiles.map(({ value }, index) => ({
        data: Buffer.from((value.images[specIndex] as EncodedImage).data).toString("base64"),
        cropsFromTop: !steps[index]?.file.format.renditions,
      })),
    }));
    return { task: "collage", collages, resources: extendTimeout(COLLAGE_RESOURCES, specs) };
  }

  return sampler.createCollage(directory, context.policy, {
    isPathAllowed: context.isPathAllowed,
    async createTileStep(entry) {
      const step = createRenderStep(await context.detectFormat(entry), tileSpecs, context);
      const recentError = context.findRecentError(step.key);
      if (recentError) throw recentError;
      return step;
    },
    findCached: (steps) => context.readCache(createCacheKey(steps)),
    renderTile: (step) => runRenderStep(step, context),
    async compose(steps, tiles) {
      const output = await context.runJob({
        ...createCacheKey(steps),
        createJob: () => createJob(steps, tiles),
        parseResult: parseCollageResult,
        inheritedAssets: tiles.flatMap(({ assets }) => assets),
      });
      return { ...output, inputEntries: steps.map(({ file }) => file.entry) };
    },
  });
}

export function parseCollageResult(value: unknown, { collages }: CollageJob): RenderResult {
  return parseRenderResult(value, { specs: collages.map(({ spec }) => spec) });
}
