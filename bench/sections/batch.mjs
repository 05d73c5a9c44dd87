// Benchmarks `proofsheet thumb` on many files against a sharp script that uses every core.
import { linkSync, readdirSync, statSync } from "node:fs";
import { extname, join } from "node:path";
import { copyFile, createSyntheticPhoto, getFileKind, listFilesRecursively } from "../inputs.mjs";
import { CLI, measureInterleaved, resolveRepoPath, runNode } from "../measure.mjs";
import { sharp } from "../sharp.mjs";

const ROUNDS = 3;
const [SHARP_DEFAULT_EFFORT, PROOFSHEET_EFFORT] = [4, 1];

export default async function ({ source, createTempDirectory, printTable }) {
  const rows = [];
  for (const { Files, count, originals, Target } of await createBatches(source, createTempDirectory)) {
    const files = createRepeatedFiles(originals, count, createTempDirectory());
    const [proofsheetDirectory, baselineDirectory] = [createTempDirectory(), createTempDirectory()];
    const createScriptBenchmark = (effort, outDir) => async () =>
      (await runNode([resolveRepoPath("bench/baselines/thumbnail-all.mjs"), effort, outDir, ...files])).ms;
    const { proofsheet, baseline, lowEffort } = await measureInterleaved(ROUNDS, {
      proofsheet: async () => (await runNode([CLI, "thumb", ...files, "--out-dir", proofsheetDirectory])).ms,
      baseline: createScriptBenchmark(SHARP_DEFAULT_EFFORT, baselineDirectory),
      lowEffort: createScriptBenchmark(PROOFSHEET_EFFORT, createTempDirectory()),
    });
    rows.push({
      Files: `${count} ${Files}`,
      "Distinct files": originals.length,
      "proofsheet, ms": proofsheet,
      "Script, ms": baseline,
      Speedup: baseline / proofsheet,
      Target,
      "Speedup at equal effort": lowEffort / proofsheet,
      "Extra bytes, %": 100 * (sumFileBytes(proofsheetDirectory) / sumFileBytes(baselineDirectory) - 1),
    });
  }
  printTable("`proofsheet thumb` on many files, end to end", rows);
}

/** The smaller JPEGs and some of the PNGs are downscaled exports of the large photos. */
async function createBatches(source, createTempDirectory) {
  const listSourceFiles = (kind) =>
    (source ? listFilesRecursively(source) : []).flatMap((path) =>
      getFileKind(path) === kind ? join(source, path) : [],
    );
  const largePhotos = [];
  for (const path of listSourceFiles("JPEG")) {
    const { width, height } = await sharp(path).metadata();
    if (width * height > 10e6 && width * height < 17e6) largePhotos.push(path);
  }
  if (largePhotos.length === 0) {
    largePhotos.push(join(createTempDirectory(), "synthetic.jpg"));
    await (await createSyntheticPhoto(4032, 3024)).jpeg({ quality: 90 }).toFile(largePhotos[0]);
  }
  const exportResized = (side, type, options) =>
    Promise.all(
      largePhotos.map(async (path) => {
        const file = join(createTempDirectory(), `export.${type}`);
        await sharp(path).autoOrient().resize(side, side, { fit: "inside" })[type](options).toFile(file);
        return file;
      }),
    );
  return [
    { Files: "JPEGs of 12 to 16 MP", count: 120, originals: largePhotos, Target: 2 },
    {
      Files: "JPEGs of 3 MP",
      count: 300,
      originals: await exportResized(2048, "jpeg", { quality: 90 }),
      Target: 1.3,
    },
    {
      Files: "PNGs",
      count: 80,
      originals: [...listSourceFiles("PNG"), ...(await exportResized(1280, "png"))],
      Target: 1.05,
    },
  ];
}

/** Creates `count` files with distinct names, so that neither candidate can reuse a result. */
function createRepeatedFiles(originals, count, directory) {
  const files = Array.from({ length: count }, (_, index) =>
    join(directory, `${index}${extname(originals[index % originals.length])}`),
  );
  for (const [index, file] of files.entries()) {
    if (index < originals.length) copyFile(originals[index], file);
    else linkSync(files[index % originals.length], file);
  }
  return files;
}

function sumFileBytes(directory) {
  return readdirSync(directory).reduce((sum, name) => sum + statSync(join(directory, name)).size, 0);
}
