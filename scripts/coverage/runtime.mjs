// Part of a coverage build. Writes the counters of this process or thread to one file, ahead of any SIGKILL.
import { randomUUID } from "node:crypto";
import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const WRITE_INTERVAL_MS = 1000;

export function startCoverage(countersDirectory) {
  if (globalThis.writeCoverageCounters) return;
  const path = join(countersDirectory, randomUUID());
  const writeCounters = () => {
    const counters = Object.values(globalThis.__coverage__ ?? {}).map(({ path, s, f, b }) => ({
      path,
      s,
      f,
      b,
    }));
    try {
      writeFileSync(`${path}.tmp`, JSON.stringify(counters));
      renameSync(`${path}.tmp`, `${path}.json`);
    } catch {
      // A test that exhausts file descriptors denies the write.
    }
  };
  globalThis.writeCoverageCounters = writeCounters;
  process.on("exit", writeCounters);
  setInterval(writeCounters, WRITE_INTERVAL_MS).unref();
}
