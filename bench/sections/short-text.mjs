// Benchmarks short text, tables and SVG over HTTP, where the baseline is fastest. Each server is new and receives
// each file once.
import { readdirSync, statSync, writeFileSync } from "node:fs";
import { extname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { inspect } from "../../dist/index.js";
import { copyFile, listFilesRecursively } from "../inputs.mjs";
import {
  computeGeomean,
  computeMedian,
  resolveRepoPath,
  startProofsheetServer,
  startServer,
} from "../measure.mjs";
import { sharp } from "../sharp.mjs";

const KINDS = {
  "Plain text": /\.(txt|log)$|\/LICENSE$/,
  Code: /\.(ts|js|py|css|ya?ml)$/,
  JSON: /\.json$/,
  Markdown: /\.md$/,
  CSV: /\.[ct]sv$/,
  SVG: /\.svg$/,
  // The baseline renders these at their intrinsic size, while proofsheet scales them to the box.
  "SVG icons": /\.svg$/,
};
const FILE_COUNT = 12;
const MAX_FILE_BYTES = 64 * 1024;
const ROUNDS = 3;
/** Delay between server startup and the first request: less than a user takes to open its page. */
const PAUSE_MS = 1000;

export default async function ({ source, createTempDirectory, printTable }) {
  const root = createTempDirectory();
  const sourceDirectory = source ?? resolveRepoPath("node_modules");
  const sourceFiles = listFilesRecursively(sourceDirectory).map((path) => join(sourceDirectory, path));
  const candidates = source
    ? sourceFiles
    : [...sourceFiles, ...createListingTables(sourceDirectory, createTempDirectory())];
  const rows = [];
  for (const [kind, pattern] of Object.entries(KINDS)) {
    if (process.env.KINDS && !process.env.KINDS.split(",").includes(kind)) continue;
    const sampledPaths = sampleEvenly(candidates.filter((path) => pattern.test(path)));
    const paths = (
      kind.startsWith("SVG") ? await filterSharpRenderable(sampledPaths, kind === "SVG icons") : sampledPaths
    ).map((path, index) => {
      const name = `${kind}/${index}${extname(path) || ".txt"}`;
      copyFile(path, join(root, name));
      return name;
    });
    if (paths.length === 0) continue;

    const rounds = [];
    for (let round = 0; round < ROUNDS; round++) {
      // Each round starts with a different file.
      const first = Math.floor((round * paths.length) / ROUNDS);
      rounds.push(
        await measureServers(
          root,
          [...paths.slice(first), ...paths.slice(0, first)],
          createTempDirectory,
          round,
        ),
      );
    }
    const row = { Kind: kind, Files: paths.length, Target: 1 };
    const summarizers = { First: (times) => times[0], Later: (times) => computeGeomean(times.slice(1)) };
    for (const [title, summarize] of Object.entries(summarizers).slice(0, paths.length)) {
      const [proofsheet, baseline] = ["proofsheet", "baseline"].map((name) =>
        computeMedian(rounds.map((roundTimes) => summarize(roundTimes[name]))),
      );
      row[`${title}, ms`] = proofsheet;
      row[`${title}, baseline ms`] = baseline;
      row[`${title}, speedup`] = baseline / proofsheet;
    }
    rows.push(row);
  }
  printTable("Short text and SVG on a new server", rows);
}

/** Returns each server's time for each file. The servers alternate in going first. */
async function measureServers(root, paths, createTempDirectory, round) {
  const [proofsheet, baseline] = await Promise.all([
    startProofsheetServer(root, createTempDirectory()),
    startServer([resolveRepoPath("bench/baselines/thumbnail-server.mjs"), root, createTempDirectory()]),
  ]);
  await sleep(PAUSE_MS);
  const times = { proofsheet: [], baseline: [] };
  const servers = Object.entries({ proofsheet, baseline });
  if (round % 2 === 1) servers.reverse();
  for (const path of paths) {
    for (const [name, server] of servers) times[name].push((await server.thumbnail(path)).ms);
    servers.reverse();
  }
  await Promise.all([proofsheet.stop(), baseline.stop()]);
  return times;
}

/** Samples short files evenly from `paths`, to avoid selection bias. */
function sampleEvenly(paths) {
  const step = Math.max(1, Math.floor(paths.length / (2 * FILE_COUNT)));
  const short = paths.filter((path, index) => index % step === 0 && statSync(path).size <= MAX_FILE_BYTES);
  return short.filter((_, index) => index % Math.ceil(short.length / FILE_COUNT) === 0);
}

/** Omits files that the baseline cannot render, which have no timing to compare. */
async function filterSharpRenderable(paths, areIcons) {
  const renderablePaths = [];
  for (const path of paths) {
    const size = await sharp(path)
      .metadata()
      .catch(() => false);
    if (!size || (size.width < 360 && size.height < 240) !== areIcons) continue;
    // sharp renders a black or blank image for the SVGs that proofsheet renders in a browser.
    if ((await inspect(path)).format === "svg") renderablePaths.push(path);
  }
  return renderablePaths;
}

/** Packages contain few tables, so this writes their directory listings as CSV files. */
function createListingTables(packages, directory) {
  const names = readdirSync(packages).filter((name) => /^\w/.test(name));
  return names.map((name) => {
    const lines = readdirSync(join(packages, name)).map((entry) => {
      const stats = statSync(join(packages, name, entry));
      return [entry, stats.isFile() ? "file" : "folder", stats.size, stats.mtime.toISOString()].join();
    });
    writeFileSync(join(directory, `${name}.csv`), ["name,type,bytes,changed", ...lines].join("\n"));
    return join(directory, `${name}.csv`);
  });
}
