// Benchmarks concurrent requests for ten kinds of file, and their effect on listing latency.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { touchFile } from "../inputs.mjs";
import {
  computeGeomean,
  computeMedian,
  measureMs,
  resolveRepoPath,
  startProofsheetServer,
  startServer,
  watchMemory,
} from "../measure.mjs";

const KINDS = ["JPEG", "PNG", "HEIC", "Text", "Table", "PDF", "Video", "Audio", "Office", "HTML"];
const GRID_COUNT = 5;

export default async function ({ getInputs, createTempDirectory, printTable }) {
  const { root, byKind } = await getInputs();
  const tempDirectory = createTempDirectory();
  const startBaseline = () =>
    startServer([resolveRepoPath("bench/baselines/thumbnail-server.mjs"), root, tempDirectory]);
  const measureGrid = (server, grid) => {
    for (const path of grid) touchFile(join(root, path));
    return measureMs(() => Promise.all(grid.map((path) => server.thumbnail(path))));
  };

  // A grid is one file of each kind. Each gets different files, from those that both servers can render.
  // This also initializes the LibreOffice profiles.
  const probeServer = await startBaseline();
  const grids = Array.from({ length: GRID_COUNT }, () => []);
  for (const paths of KINDS.map((kind) => byKind[kind]).filter(Boolean)) {
    const renderablePaths = [];
    for (const path of paths)
      if (await probeServer.thumbnail(path).catch(() => false)) renderablePaths.push(path);
    for (const [index, grid] of grids.entries())
      grid.push(renderablePaths[Math.floor((index * renderablePaths.length) / GRID_COUNT)]);
  }
  await Promise.all((byKind.Office ?? []).slice(0, 2).map((path) => probeServer.thumbnail(path)));
  await probeServer.stop();

  const times = { proofsheet: { cold: [], warm: [] }, baseline: { cold: [], warm: [] } };
  for (const grid of grids) {
    for (const [name, start] of Object.entries({
      proofsheet: () => startProofsheetServer(root, createTempDirectory()),
      baseline: startBaseline,
    })) {
      const server = await start();
      times[name].cold.push(await measureGrid(server, grid));
      times[name].warm.push(
        computeMedian([
          await measureGrid(server, grid),
          await measureGrid(server, grid),
          await measureGrid(server, grid),
        ]),
      );
      await server.stop();
    }
  }
  const buildRow = (Start, state, Target) => {
    const [proofsheet, baseline] = [
      computeGeomean(times.proofsheet[state]),
      computeGeomean(times.baseline[state]),
    ];
    return {
      Start,
      "proofsheet, ms": proofsheet,
      "Baseline, ms": baseline,
      Speedup: baseline / proofsheet,
      Target,
    };
  };
  printTable("Ten mixed formats, requested concurrently", [
    buildRow("Warm", "warm", 3),
    buildRow("Cold", "cold", 1.5),
  ]);

  mkdirSync(join(root, "hundred"), { recursive: true });
  for (let index = 0; index < 100; index++) writeFileSync(join(root, `hundred/${index}.txt`), "x");
  const server = await startProofsheetServer(root, createTempDirectory());
  for (let count = 0; count < 200; count++) await server.requestRoute("list", { path: "hundred" });
  const idle = await measureListingsDuring(server, sleep(2000));
  const starting = await measureListingsDuring(server, measureGrid(server, grids[0]));
  const renderAllGrids = async () => {
    for (const grid of [...grids, ...grids]) await measureGrid(server, grid);
  };
  const running = await measureListingsDuring(server, renderAllGrids());
  const stopWatching = watchMemory(server.pid);
  await renderAllGrids();
  const peakBytes = stopWatching();
  await server.stop();
  printTable(
    "Listing a directory of 100 entries",
    Object.entries({ Idle: idle, "Converters starting": starting, "Converters running": running }).map(
      ([State, times]) => ({
        State,
        "Median, ms": computeMedian(times),
        "Ratio to idle": computeMedian(times) / computeMedian(idle),
        "Max, ms": Math.max(...times),
      }),
    ),
  );
  printTable("The server with every engine warm", [{ "Peak RSS of the process tree, MB": peakBytes / 1e6 }]);
}

async function measureListingsDuring(server, task) {
  let isRunning = true;
  const done = task.finally(() => {
    isRunning = false;
  });
  const times = [];
  while (isRunning) {
    times.push((await server.requestRoute("list", { path: "hundred" })).ms);
    await sleep(20);
  }
  await done;
  return times;
}
