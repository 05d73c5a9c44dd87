// Benchmarks each file kind over HTTP: first use, uncached with warm engines, memory hit and disk hit.
import { join } from "node:path";
import { touchFile } from "../inputs.mjs";
import {
  computeGeomean,
  measureInterleaved,
  resolveRepoPath,
  startProofsheetServer,
  startServer,
  watchMemory,
} from "../measure.mjs";

const targets = {
  Office: 8,
  HEIC: 8,
  HTML: 4,
  Text: 1,
  Table: 1,
  SVG: 1,
  PDF: 2,
  Video: 2,
  Audio: 2,
  JPEG: 1,
  PNG: 1,
};
const SLOW_KINDS = ["Office", "HEIC"];

export default async function ({ getInputs, createTempDirectory, printTable }) {
  const { root, byKind } = await getInputs();
  const baselineServer = await startServer([
    resolveRepoPath("bench/baselines/thumbnail-server.mjs"),
    root,
    createTempDirectory(),
  ]);
  const ipx = await startServer([resolveRepoPath("bench/baselines/ipx-server.mjs"), root]);
  const rows = [];
  const details = [];

  for (const [kind, paths] of Object.entries(byKind)) {
    if (process.env.KINDS && !process.env.KINDS.split(",").includes(kind)) continue;
    const cacheDir = createTempDirectory();
    let proofsheetServer = await startProofsheetServer(root, cacheDir);
    const firstUseMs = (await proofsheetServer.thumbnail(paths[0])).ms;
    const stopWatching = watchMemory(proofsheetServer.pid, 5);
    for (const path of paths) await measureUncached(proofsheetServer, root, path);
    const peakBytes = stopWatching();

    const baselines = {
      ...(kind !== "Other" && { baseline: baselineServer }),
      ...(["JPEG", "PNG"].includes(kind) && { ipx }),
    };
    const timings = [];
    for (const path of paths) {
      const candidates = { proofsheet: () => measureUncached(proofsheetServer, root, path) };
      for (const [name, server] of Object.entries(baselines)) {
        // This also warms up the baseline. A file that it cannot render is excluded from the ratio.
        if (await server.thumbnail(path).catch(() => false))
          candidates[name] = async () => (await server.thumbnail(path)).ms;
      }
      timings.push(await measureInterleaved(SLOW_KINDS.includes(kind) ? 3 : 7, candidates));
      details.push({ File: path, ...timings.at(-1) });
    }
    const memory = await measureCacheHits(proofsheetServer, paths, "memory");
    await proofsheetServer.stop();
    proofsheetServer = await startProofsheetServer(root, cacheDir);
    const disk = await measureCacheHits(proofsheetServer, paths, "disk");
    await proofsheetServer.stop();

    const computeSpeedup = (baselineName) => {
      const comparable = timings.filter((timing) => timing[baselineName]);
      return comparable.length > 0
        ? computeGeomean(comparable.map((timing) => timing[baselineName] / timing.proofsheet))
        : undefined;
    };
    const baselineTimes = timings.map((timing) => timing.baseline).filter(Boolean);
    rows.push({
      Kind: kind,
      Files: paths.length,
      "First use, ms": firstUseMs,
      "Uncached, ms": computeGeomean(timings.map((timing) => timing.proofsheet)),
      "Baseline, ms": baselineTimes.length > 0 ? computeGeomean(baselineTimes) : undefined,
      Speedup: computeSpeedup("baseline"),
      Target: targets[kind],
      "Speedup over ipx": computeSpeedup("ipx"),
      "Memory hit, ms": memory,
      "Disk hit, ms": disk,
      "Peak, MB": peakBytes / 1e6,
    });
  }
  await Promise.all([baselineServer.stop(), ipx.stop()]);
  if (process.env.KINDS) printTable("Each file, ms", details);
  printTable("Thumbnails over HTTP", rows);
}

async function measureUncached(server, root, path) {
  touchFile(join(root, path));
  return assertCacheStatus("generated", await server.thumbnail(path));
}

async function measureCacheHits(server, paths, cache) {
  const times = [];
  for (const path of paths) times.push(assertCacheStatus(cache, await server.thumbnail(path)));
  return computeGeomean(times);
}

function assertCacheStatus(cache, response) {
  if (response.cache !== cache)
    throw new Error(`Expected X-Thumbnail-Cache "${cache}", received "${response.cache}".`);
  return response.ms;
}
