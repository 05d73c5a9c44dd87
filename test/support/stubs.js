import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createTempDirectory, repoRoot } from "./files.js";

export const stubFormats = [join(repoRoot, "test/support/stand-in-format.js")];

/**
 * Creates a factory for files of the stub format, with a log of their jobs and a gate that blocks `gated` jobs until
 * `open` is called.
 */
export function createStubJobs() {
  const directory = createTempDirectory({ log: "" });
  const [log, gatePath] = [join(directory, "log"), join(directory, "gate")];
  const readLogLines = () => readFileSync(log, "utf8").split("\n").filter(Boolean);
  const createFileContent = (instructions = {}) => `STAND-IN ${JSON.stringify({ log, ...instructions })}`;
  return {
    file: createFileContent,
    gated: (instructions) => createFileContent({ until: gatePath, ...instructions }),
    open: () => writeFileSync(gatePath, ""),
    /** Returns the paths whose jobs have started, in order. */
    started: () =>
      readLogLines()
        .filter((line) => line.startsWith("start "))
        .map((line) => line.slice(6)),
    getPeakConcurrency() {
      let [runningCount, maxRunningCount] = [0, 0];
      for (const line of readLogLines()) {
        runningCount += line.startsWith("start ") ? 1 : -1;
        maxRunningCount = Math.max(maxRunningCount, runningCount);
      }
      return maxRunningCount;
    },
  };
}

/** Writes `script` to an executable shell script and returns its path, for the `programs` setting. */
export function createStubProgram(script) {
  const path = join(createTempDirectory({ program: `#!/bin/sh\n${script}\n` }), "program");
  chmodSync(path, 0o755);
  return path;
}

export function createNumberedFiles(count, content, extension = "job") {
  return Object.fromEntries(Array.from({ length: count }, (_, index) => [`${index}.${extension}`, content]));
}
