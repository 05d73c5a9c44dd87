// Peak resident memory of sync's process tree: the parent, its children and their converters.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { copyDistinct, createSyntheticPhoto, IMAGEMAGICK } from "../inputs.mjs";
import { CLI, runCommand, runNode, watchMemory } from "../measure.mjs";
import { sharp } from "../sharp.mjs";

const MIN_FILE_COUNT = 8;

export default async function ({ getInputs, createTempDirectory, printTable }) {
  const { root, byKind } = await getInputs();
  const [jpegs, heics] = await Promise.all(
    [byKind.JPEG, byKind.HEIC].map((paths = []) => readMegapixels(paths.map((path) => join(root, path)))),
  );
  const filterByMegapixels = (photos, minMegapixels, maxMegapixels) =>
    photos.filter(({ megapixels }) => megapixels >= minMegapixels && megapixels <= maxMegapixels);
  const mixed = filterByMegapixels([...jpegs, ...heics], 11.5, 25);
  if (filterByMegapixels(mixed, 23, 25).length === 0)
    mixed.push(...(await readMegapixels(await create24MegapixelPhotos(createTempDirectory()))));

  const huge = await readMegapixels([await create200MegapixelPhoto(createTempDirectory())]);

  const cases = [
    ["12 MP HEICs", filterByMegapixels(heics, 11.5, 13), ["--concurrency", "1"], 400e6],
    ["12 to 24 MP JPEGs and HEICs", mixed, ["--memory", "512M"], 512 * 2 ** 20],
    ["12 to 24 MP JPEGs and HEICs", mixed, ["--memory", "512M", "--concurrency", "8"], 512 * 2 ** 20],
    // The widest AVIF of a portrait HEIC is rejected with a 512M budget.
    ["12 to 24 MP JPEGs and HEICs", mixed, ["--memory", "600M", "--types", "avif,webp"], 600 * 2 ** 20],
    ["200 MP JPEGs", huge, ["--memory", "512M"], 512 * 2 ** 20, 2],
  ];
  const rows = [];
  for (const [title, photos, flags, target, minCount = MIN_FILE_COUNT] of cases.filter(
    ([, photos]) => photos.length > 0,
  )) {
    const originals = createTempDirectory();
    const count = Math.max(minCount, photos.length);
    for (let index = 0; index < count; index++) {
      copyDistinct(photos[index % photos.length].path, join(originals, `${index}`), index);
    }
    const { ms, peakBytes, stdout } = await runNode(
      [CLI, "sync", originals, createTempDirectory(), "--json", ...flags],
      {
        memory: true,
      },
    );
    if (JSON.parse(stdout).built !== count)
      throw new Error(`Expected ${count} built files, received ${stdout}`);
    const metrics = { "Peak MB": peakBytes / 1e6, "Target MB": target / 1e6, Seconds: ms / 1000 };
    rows.push({ Photos: `${count} of ${title}`, Flags: `\`${flags.join(" ")}\``, ...metrics });
  }
  printTable("Peak memory of sync", rows);
  printTable("Peak memory of a scatter plot's thumbnail under `--memory 512M`", [
    await measureScatterPlot(createTempDirectory(), 50_000),
    await measureScatterPlot(createTempDirectory(), 110_000),
  ]);
}

/** A plot that exceeds the memory budget is rejected, and `thumb` then exits with status 1. */
async function measureScatterPlot(directory, pointCount) {
  const circles = Array.from({ length: pointCount }, (_, index) => {
    const [x, y] = [(index * 7.31) % 800, (index * index * 0.37) % 600].map((coordinate) =>
      coordinate.toFixed(1),
    );
    return `<circle cx="${x}" cy="${y}" r="2" fill="#36c"/>`;
  });
  const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="800" height="600">${circles.join("")}</svg>`;
  const [plot, config] = [join(directory, "plot.svg"), join(directory, "config.json")];
  await Promise.all([writeFile(plot, svg), writeFile(config, '{"memory": "512M"}')]);
  const args = [CLI, "thumb", plot, "--out-dir", directory, "--config", config];
  const child = spawn(process.execPath, args, { stdio: ["ignore", "ignore", "pipe"] });
  const stopWatching = watchMemory(child.pid);
  const [stderr, [status]] = await Promise.all([text(child.stderr), once(child, "close")]);
  const peakBytes = stopWatching();
  if (status !== 0 && !stderr.includes("(too-large)")) throw new Error(stderr);
  const outcome = status === 0 ? "rendered" : "`too-large`";
  return { Points: pointCount, "File MB": svg.length / 1e6, Outcome: outcome, "Peak MB": peakBytes / 1e6 };
}

async function create200MegapixelPhoto(directory) {
  const path = join(directory, "200.jpg");
  const small = await (await createSyntheticPhoto(4080, 3060)).jpeg({ quality: 95 }).toBuffer();
  await sharp(small).resize(16_320, 12_240).jpeg({ quality: 90, optimiseCoding: false }).toFile(path);
  return path;
}

/** Returns each path with its megapixels. sharp reads a HEIC's header even if it cannot decode the image. */
function readMegapixels(paths) {
  return Promise.all(
    paths.map(async (path) => {
      const { width = 0, height = 0 } = await sharp(path, { unlimited: true, limitInputPixels: false })
        .metadata()
        .catch(() => ({}));
      return { path, megapixels: (width * height) / 1e6 };
    }),
  );
}

async function create24MegapixelPhotos(directory) {
  const [jpeg, heic] = [join(directory, "24.jpg"), join(directory, "24.heic")];
  await (await createSyntheticPhoto(5712, 4284)).jpeg({ quality: 90 }).toFile(jpeg);
  await runCommand(IMAGEMAGICK, [jpeg, "-quality", "50", heic]);
  return [jpeg, heic];
}
