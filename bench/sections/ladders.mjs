// Benchmarks ladders of 12 MP photos end to end, and measures the size and quality cost of the lower encoder effort.
import { readFileSync, statSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { basename, join } from "node:path";
import ssimJs from "ssim.js";
import { copyDistinct, getFileKind, IMAGEMAGICK } from "../inputs.mjs";
import { CLI, measureInterleaved, measureMs, resolveRepoPath, runCommand, runNode } from "../measure.mjs";
import { sharp } from "../sharp.mjs";

const MIN_FILE_COUNT = 8;
const MAX_EXTRA_BYTES_RATIO = 0.05;
const MAX_SSIM_LOSS = 0.005;

export default async function ({ getInputs, createTempDirectory, printTable }) {
  const { root, byKind } = await getInputs();
  const createSyncBenchmark =
    (originals, ...flags) =>
    async () =>
      (await runNode([CLI, "sync", originals, createTempDirectory(), ...flags])).ms;
  const createBaselineBenchmark = (originals, method) => async () =>
    (
      await runNode([
        resolveRepoPath("bench/baselines/ladders.mjs"),
        method,
        originals,
        createTempDirectory(),
      ])
    ).ms;
  const rows = [];
  const addRows = ({ proofsheet, ...baselineTimes }, Photos, count, targets) => {
    for (const [Baseline, ms] of Object.entries(baselineTimes)) {
      rows.push({
        Photos,
        Baseline,
        "Baseline, ms per photo": ms / count,
        "proofsheet, ms per photo": proofsheet / count,
        Speedup: ms / proofsheet,
        Target: targets[Baseline],
      });
    }
  };

  const jpegs = await collectTwelveMegapixelPhotos(root, byKind.JPEG, createTempDirectory());
  if (jpegs.distinct.length > 0) {
    const { directory, count } = jpegs;
    const times = await measureInterleaved(3, {
      proofsheet: createSyncBenchmark(directory),
      "eleventy-img": createBaselineBenchmark(directory, "eleventy"),
      "eleventy-img at equal effort": createBaselineBenchmark(directory, "eleventy-same-effort"),
    });
    times["Lower bound"] = await measureLowerBound(jpegs.all);
    addRows(times, `${count} JPEGs`, count, { "eleventy-img": 2.3 });
  }

  const heics = await collectTwelveMegapixelPhotos(root, byKind.HEIC, createTempDirectory());
  if (heics.distinct.length > 0) {
    const { directory, count } = heics;
    const config = join(createTempDirectory(), "config.json");
    await writeFile(config, JSON.stringify({ programs: { ffmpeg: "/nonexistent" } }));
    const { wasm, ...times } = await measureInterleaved(3, {
      proofsheet: createSyncBenchmark(directory),
      wasm: createSyncBenchmark(directory, "--config", config),
      "ImageMagick and sharp": createBaselineBenchmark(directory, "sharp"),
    });
    addRows(times, `${count} HEICs`, count, { "ImageMagick and sharp": 3 });
    addRows({ ...times, proofsheet: wasm }, `${count} HEICs, without FFmpeg`, count, {
      "ImageMagick and sharp": 3,
    });
  }
  printTable("Ladders of 12 MP photos", rows);

  const quality = await measureQuality(jpegs, createTempDirectory());
  printTable("Ladders compared with sharp's default effort", [
    {
      "Extra bytes, %": 100 * quality.extraBytesRatio,
      "SSIM loss, mean": quality.meanSsimLoss,
      "SSIM loss, max": quality.maxSsimLoss,
    },
  ]);
  if (quality.extraBytesRatio > MAX_EXTRA_BYTES_RATIO || quality.meanSsimLoss > MAX_SSIM_LOSS)
    throw new Error(
      `Expected an extra bytes ratio of at most ${MAX_EXTRA_BYTES_RATIO} and an SSIM loss of at most ${MAX_SSIM_LOSS}, received ${quality.extraBytesRatio} and ${quality.meanSsimLoss}.`,
    );
}

/**
 * Fills `directory` with at least `MIN_FILE_COUNT` 12 MP photos. Repeated photos get a unique suffix, so that no two
 * files are identical.
 */
export async function collectTwelveMegapixelPhotos(root, paths = [], directory) {
  const distinct = [];
  for (const path of paths.map((relativePath) => join(root, relativePath))) {
    const { width, height } = await sharp(path, { unlimited: true })
      .metadata()
      .catch(() => ({}));
    const isReadable =
      getFileKind(path) !== "HEIC" ||
      (await runCommand(IMAGEMAGICK, ["-ping", path, "null:"]).catch(() => false));
    if (isReadable && width * height > 11.5e6 && width * height < 13.5e6) distinct.push(path);
  }
  const count = distinct.length && distinct.length * Math.ceil(MIN_FILE_COUNT / distinct.length);
  const all = [];
  for (let index = 0; index < count; index++) {
    const from = distinct[index % distinct.length];
    all.push(join(directory, `${index}-${basename(from)}`));
    copyDistinct(from, all[index], index);
  }
  return { directory, count, all, distinct: all.slice(0, distinct.length) };
}

export async function toRawPixels(pipeline) {
  const { data, info } = await pipeline.raw().toBuffer({ resolveWithObject: true });
  return { data, raw: { width: info.width, height: info.height, channels: info.channels } };
}

const resizePixels = (full, width) => toRawPixels(sharp(full.data, { raw: full.raw }).resize(width));
const encodeWebp = ({ data, raw }, options) =>
  sharp(data, { raw })
    .webp({ quality: 82, ...options })
    .toBuffer();

/**
 * Returns the lower bound in ms: one decode plus the encodes at proofsheet's effort, single-threaded, divided by the
 * core count.
 */
async function measureLowerBound(files) {
  sharp.cache(false);
  sharp.concurrency(1);
  let ms = 0;
  for (const file of files) {
    let full;
    ms += await measureMs(async () => {
      full = await toRawPixels(sharp(file).rotate());
    });
    for (const width of [320, 640, 960, 1280, 1920, 2560, undefined]) {
      const rendition = await resizePixels(full, width);
      ms += await measureMs(() => encodeWebp(rendition, { effort: 2 }));
    }
  }
  return ms / availableParallelism();
}

/**
 * Compares each rendition that `sync` wrote, and sharp's default encoding of it, with a direct resize of the original.
 */
async function measureQuality({ directory, distinct }, derived) {
  await runNode([CLI, "sync", directory, derived]);
  const totals = { proofsheet: 0, default: 0 };
  const losses = [];
  for (const file of distinct) {
    const full = await toRawPixels(sharp(file).rotate());
    const assetDirectory = join(derived, basename(file));
    for (const { file: name, width, height } of JSON.parse(
      readFileSync(join(assetDirectory, "manifest.json")),
    ).renditions) {
      const rendition = await toRawPixels(
        sharp(full.data, { raw: full.raw }).resize(width, height, { fit: "fill" }),
      );
      const defaultEncoded = await encodeWebp(rendition);
      totals.proofsheet += statSync(join(assetDirectory, name)).size;
      totals.default += defaultEncoded.length;
      losses.push(
        (await computeSsim(rendition, defaultEncoded)) -
          (await computeSsim(rendition, join(assetDirectory, name))),
      );
    }
  }
  const meanSsimLoss = losses.reduce((sum, loss) => sum + loss, 0) / losses.length;
  return {
    extraBytesRatio: totals.proofsheet / totals.default - 1,
    meanSsimLoss,
    maxSsimLoss: Math.max(...losses),
  };
}

export async function computeSsim({ data, raw }, encoded) {
  const images = [sharp(data, { raw }), sharp(encoded)].map(async (image) => ({
    ...raw,
    data: await image.ensureAlpha().raw().toBuffer(),
  }));
  // At full size: the library's default shrinks to 256 px first, which would hide any loss.
  return ssimJs.ssim(...(await Promise.all(images)), { downsample: false, ssim: "weber" }).mssim;
}
