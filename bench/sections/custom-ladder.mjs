// Benchmarks a custom ladder (400, 800 and 1600 px in AVIF and WebP) against eleventy-img: time, bytes and SSIM.
import { readFileSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { CLI, measureInterleaved, resolveRepoPath, runNode } from "../measure.mjs";
import { sharp } from "../sharp.mjs";
import { collectTwelveMegapixelPhotos, computeSsim, toRawPixels } from "./ladders.mjs";

const LADDER_FLAGS = "--widths 400,800,1600 --types avif,webp --no-full".split(" ");

export default async function ({ getInputs, createTempDirectory, printTable }) {
  const { root, byKind } = await getInputs();
  const { directory, count, distinct } = await collectTwelveMegapixelPhotos(
    root,
    byKind.JPEG,
    createTempDirectory(),
  );
  if (count === 0) return;
  const outputs = {};
  const createCandidate = (name, buildArgs) => [
    name,
    async () => {
      outputs[name] = createTempDirectory();
      return (await runNode(buildArgs(outputs[name]))).ms;
    },
  ];
  const createBaselineArgs = (method) => (outputDirectory) => [
    resolveRepoPath("bench/baselines/ladders.mjs"),
    method,
    directory,
    outputDirectory,
  ];
  const candidates = [
    createCandidate("eleventy-img", createBaselineArgs("custom")),
    createCandidate("eleventy-img at equal effort", createBaselineArgs("custom-same-effort")),
    createCandidate("proofsheet", (outputDirectory) => [
      CLI,
      "sync",
      directory,
      outputDirectory,
      ...LADDER_FLAGS,
    ]),
  ];
  const times = await measureInterleaved(3, Object.fromEntries(candidates));

  const totals = Object.fromEntries(candidates.map(([name]) => [name, { bytes: 0, ssims: [] }]));
  for (const photo of distinct) {
    const { data, raw } = await toRawPixels(sharp(photo).rotate());
    const { renditions } = JSON.parse(
      readFileSync(join(outputs.proofsheet, basename(photo), "manifest.json")),
    );
    for (const { file } of renditions) {
      for (const [name, total] of Object.entries(totals)) {
        const path = join(outputs[name], `${basename(photo)}${name === "proofsheet" ? "/" : "-"}${file}`);
        const { width, height } = await sharp(path).metadata();
        const reference = await toRawPixels(sharp(data, { raw }).resize(width, height, { fit: "fill" }));
        total.bytes += statSync(path).size;
        total.ssims.push(await computeSsim(reference, path));
      }
    }
  }
  const computeMean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
  const baselineTotals = totals["eleventy-img"];
  printTable(
    `400, 800 and 1600 px in AVIF and WebP, of ${count} JPEGs of 12 MP`,
    Object.entries(totals).map(([name, { bytes, ssims }]) => ({
      Method: name,
      "ms per photo": times[name] / count,
      Speedup: times["eleventy-img"] / times[name],
      "Extra bytes, %": 100 * (bytes / baselineTotals.bytes - 1),
      "SSIM loss, thousandths": 1000 * (computeMean(baselineTotals.ssims) - computeMean(ssims)),
    })),
  );
}
