// A ThumbnailService with a mock job runner.

import { resolveImageSpec } from "../../src/common/image-spec.ts";
import { resolveSettings } from "../../src/config/settings.ts";
import { builtInFormats } from "../../src/formats/table.ts";
import { renderThumbnails } from "../../src/operations/thumbnail/operation.ts";
import { FileService } from "../../src/service/file-service.ts";
import { createStorageConfig, openRoot } from "../../src/storage/storage-config.ts";
import { createTempDirectory } from "./files.js";

const WEBP_SIGNATURE = "RIFF....WEBP";
export const readImageText = (data) => String(data).replace(WEBP_SIGNATURE, "");

/** `respondWith` returns each job's result. The default result's image bytes are the source paths, as text. */
export function createMockService(files, { respondWith = createJobResult, ...options } = {}) {
  const root = createTempDirectory(files);
  const settings = resolveSettings({
    cache: { diskEntries: 0 },
    previewCache: { diskEntries: 0 },
    ...options,
  });
  const sentJobs = [];
  const jobs = {
    async run(job) {
      sentJobs.push(job);
      return respondWith(job);
    },
  };
  const storage = openRoot(createStorageConfig(root, settings));
  const service = new FileService({ storage, formats: builtInFormats, jobs, settings }, {});
  const get = (path, { spec = resolveImageSpec({}), ...request } = {}) =>
    service.run(renderThumbnails([spec]), { path, ...request });
  return { root, service, sentJobs, get };
}

export function createJobResult(job, dependencies = []) {
  const text =
    job.collages?.[0].tiles.map(({ data }) => readImageText(Buffer.from(data, "base64"))).join("+") ??
    job.path;
  return {
    images: [{ data: Buffer.from(WEBP_SIGNATURE + text), type: "webp", width: 1, height: 1 }],
    dependencies,
  };
}

/**
 * Returns a `respondWith` that blocks every job until `release` is called. `reached` resolves when the first job
 * arrives.
 */
export function createJobGate() {
  const jobGate = {};
  jobGate.reached = new Promise((resolveReached) => {
    const released = new Promise((resolve) => Object.assign(jobGate, { release: resolve }));
    jobGate.respondWith = async (job) => {
      resolveReached();
      await released;
      return createJobResult(job);
    };
  });
  return jobGate;
}
