// Vitest global setup: clears the counters, and after the tests merges those of all processes into a report.
import { mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import libCoverage from "istanbul-lib-coverage";
import libReport from "istanbul-lib-report";
import reports from "istanbul-reports";
import { COUNTERS_DIRECTORY, instrumentSource, isInstrumented, SOURCE_DIRECTORY } from "./instrument.mjs";

const reportDirectory = dirname(COUNTERS_DIRECTORY);

export function setup() {
  rmSync(reportDirectory, { recursive: true, force: true });
  mkdirSync(COUNTERS_DIRECTORY, { recursive: true });
}

export function teardown() {
  const coverageMap = libCoverage.createCoverageMap();
  for (const path of listPaths(SOURCE_DIRECTORY).filter(isInstrumented))
    coverageMap.addFileCoverage(instrumentSource(readFileSync(path, "utf8"), path).coverage);
  for (const countersPath of listPaths(COUNTERS_DIRECTORY).filter((path) => path.endsWith(".json"))) {
    for (const { path, s, f, b } of JSON.parse(readFileSync(countersPath, "utf8"))) {
      const totals = coverageMap.fileCoverageFor(path);
      addCounts(totals.s, s);
      addCounts(totals.f, f);
      for (const id of Object.keys(b)) addCounts(totals.b[id], b[id]);
    }
  }
  rmSync(COUNTERS_DIRECTORY, { recursive: true, maxRetries: 5 });
  const context = libReport.createContext({ dir: reportDirectory, coverageMap });
  for (const name of ["html", "lcovonly", "text-summary"]) reports.create(name).execute(context);
}

function listPaths(directory) {
  return readdirSync(directory, { recursive: true }).map((path) => join(directory, path));
}

function addCounts(totals, counts) {
  for (const [id, count] of Object.entries(counts)) totals[id] += count;
}
