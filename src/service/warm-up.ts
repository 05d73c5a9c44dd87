import { type PictureRequest, resolveImageSpec } from "../common/image-spec.ts";
import { resolvePackageFile } from "../common/package.ts";
import type { FormatSettings, PoolSettings } from "../config/settings.ts";
import { builtInFormats } from "../formats/table.ts";
import type { JobRunner } from "../jobs/job.ts";
import { renderThumbnails } from "../operations/thumbnail/operation.ts";
import { resolveRealPathIfPossible } from "../storage/paths.ts";
import { openStorage } from "../storage/storage-config.ts";
import { Pipeline } from "./pipeline.ts";

interface Sample {
  path: string;
  request: PictureRequest;
}

/** A card's photo is decoded at 1/8 scale by our own decoder, which is slow until V8 has optimized it. */
const JPEG_SAMPLE = { path: "samples/primer.jpg", request: { width: 90 } };
const HEIC_SAMPLE = { path: "samples/photo.heic", request: {} };
const JPEG_SAMPLES = Array<Sample>(5).fill(JPEG_SAMPLE);
/** The browse page requests four images at a time, which keeps two children busy. */
const CHILD_COUNT = 2;

/** Renders the package's sample photos in local child processes, which loads their decoders before the first request. */
export class WarmUp {
  #startedAt = -Infinity;
  #abortController?: AbortController;

  constructor(
    private readonly jobs: JobRunner,
    private readonly settings: FormatSettings & PoolSettings,
  ) {}

  start(): void {
    if (performance.now() - this.#startedAt < this.settings.idleMs / 2) return;
    this.#startedAt = performance.now();
    this.#startRendering([JPEG_SAMPLE, HEIC_SAMPLE, ...JPEG_SAMPLES], CHILD_COUNT);
  }

  /** Prepares one more child, so that a job that arrives beside long-running ones need not wait for a child to start. */
  addChild(): void {
    // On busy cores, a job that arrives during the HEIC sample would wait too long for it.
    this.#startRendering(JPEG_SAMPLES, 1);
  }

  /** Cancels the samples that have not started. */
  stop(): void {
    this.#abortController?.abort();
  }

  #startRendering(samples: Sample[], childCount: number): void {
    this.stop();
    this.#abortController = new AbortController();
    // The first real job fails in the same way, and reports the error.
    this.#renderSamples(samples, childCount, this.#abortController.signal).catch(() => {});
  }

  async #renderSamples(samples: Sample[], childCount: number, dequeueSignal: AbortSignal): Promise<void> {
    const root = resolveRealPathIfPossible(resolvePackageFile("."));
    const storageConfig = { type: "local" as const, root, excluded: [], policy: { deny: [], hidden: false } };
    const jobs = this.jobs.forStorage?.(storageConfig);
    if (!jobs) return;
    const pipeline = new Pipeline({
      storage: openStorage(storageConfig),
      formats: builtInFormats,
      jobs,
      settings: this.settings,
      schedule: (_ticket, _request, work) => work({ dequeueSignal, isWarmUp: true }),
    });
    for (const { path, request } of samples) {
      const operation = renderThumbnails([resolveImageSpec(request)]);
      await Promise.all(Array.from({ length: childCount }, () => pipeline.run(operation, { path })));
    }
  }
}
