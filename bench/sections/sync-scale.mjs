// Benchmarks a no-op sync end to end against a script that only stats files and reads manifests.
import { mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createSyntheticPhoto } from "../inputs.mjs";
import { CLI, measureInterleaved, resolveRepoPath, runNode } from "../measure.mjs";

const FILE_COUNTS = [10_000, 100_000];
const FILES_PER_DIRECTORY = 200;

export default async function ({ createTempDirectory, printTable }) {
  const manifest = await buildManifest(createTempDirectory());
  const baseDirectory = createTempDirectory();
  const trees = [join(baseDirectory, "originals"), join(baseDirectory, "derived")];
  const syncArgs = [CLI, "sync", ...trees, "--json"];
  const rows = [];
  for (const [index, count] of FILE_COUNTS.entries()) {
    for (let fileIndex = FILE_COUNTS[index - 1] ?? 0; fileIndex < count; fileIndex++)
      addFile(trees, fileIndex, manifest);
    const createBenchmark = (args) => async () => {
      const { ms, stdout } = await runNode(args);
      if (JSON.parse(stdout).unchanged !== count)
        throw new Error(`Expected ${count} unchanged files, received ${stdout}`);
      return ms;
    };
    const { proofsheet, baseline } = await measureInterleaved(5, {
      proofsheet: createBenchmark(syncArgs),
      baseline: createBenchmark([resolveRepoPath("bench/baselines/stat-and-read.mjs"), ...trees]),
    });
    rows.push({
      Files: count,
      "sync, ms": proofsheet,
      "Baseline, ms": baseline,
      "Ratio (target: at most 2)": proofsheet / baseline,
      "µs per file": (proofsheet * 1000) / count,
      "Peak MB": (await runNode(syncArgs, { memory: true })).peakBytes / 1e6,
    });
  }
  printTable("No-op sync", rows);
}

/** Returns the manifest of a synced photo with all seven renditions. */
async function buildManifest(baseDirectory) {
  mkdirSync(join(baseDirectory, "originals"));
  await (await createSyntheticPhoto(2600, 200)).toFile(join(baseDirectory, "originals/a.jpg"));
  await runNode([CLI, "sync", join(baseDirectory, "originals"), join(baseDirectory, "derived")]);
  return JSON.parse(readFileSync(join(baseDirectory, "derived/a.jpg/manifest.json"), "utf8"));
}

/** Neither candidate opens an original or a rendition, so those files are empty. */
function addFile([originals, derived], fileIndex, manifest) {
  const directory = `album ${Math.floor(fileIndex / FILES_PER_DIRECTORY)}`;
  const path = `${directory}/IMG_${fileIndex}.jpg`;
  mkdirSync(join(originals, directory), { recursive: true });
  writeFileSync(join(originals, path), "");
  const { size, mtimeMs, ctimeMs } = statSync(join(originals, path));
  const fileManifest = { ...manifest, source: { ...manifest.source, size, mtimeMs, ctimeMs } };
  mkdirSync(join(derived, path), { recursive: true });
  for (const { file } of manifest.renditions) writeFileSync(join(derived, path, file), "");
  writeFileSync(join(derived, path, "manifest.json"), `${JSON.stringify(fileManifest, null, 2)}\n`);
}
