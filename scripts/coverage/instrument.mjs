// Adds Istanbul's counters to the TypeScript source, so that dist/ and the tests that import src/ count the same
// statements. V8's coverage is written at exit, which a child process never reaches: its pool sends SIGKILL.
import { readFileSync } from "node:fs";
import { relative, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { createInstrumenter } from "istanbul-lib-instrument";

export const SOURCE_DIRECTORY = fileURLToPath(new URL("../../src", import.meta.url));
export const COUNTERS_DIRECTORY = fileURLToPath(new URL("../../coverage/counters", import.meta.url));
const RUNTIME_PATH = fileURLToPath(new URL("runtime.mjs", import.meta.url));

const instrumenter = createInstrumenter({
  esModules: true,
  parserPlugins: ["typescript"],
  coverageGlobalScope: "globalThis",
  coverageGlobalScopeFunc: false,
});

/** Returns whether the absolute `path` is a module of src/ that runs in Node. */
export function isInstrumented(path) {
  return /^(?!\.\.|web\/).*(?<!\.d)\.ts$/.test(relative(SOURCE_DIRECTORY, path).replaceAll(sep, "/"));
}

/** Returns the instrumented `code`, and the file's `coverage` with all counters at 0. */
export function instrumentSource(source, path, { hasRuntime = true } = {}) {
  const code = instrumenter
    .instrumentSync(source, path)
    .replace(/(?<=writable: \[)tempDir/, `tempDir, ${JSON.stringify(COUNTERS_DIRECTORY)}`)
    // The pool may kill a child as soon as it has the job's result.
    .replace(
      /function sendToPool\(.*?\{/,
      '$& if ("result" in message || "error" in message) globalThis.writeCoverageCounters?.();',
    );
  const runtime = `import { startCoverage } from ${JSON.stringify(RUNTIME_PATH)};
    startCoverage(${JSON.stringify(COUNTERS_DIRECTORY)});`;
  return {
    // The runtime starts before the module's body, which may await or exit, and after its hashbang.
    code: hasRuntime ? code.replace(/^(#!.*\n)?/, (hashbang) => hashbang + runtime) : code,
    coverage: instrumenter.lastFileCoverage(),
  };
}

/** Adds counters without the runtime, which needs Node. Another module of the process writes them. */
export const esbuildPlugin = {
  name: "coverage",
  setup: ({ onLoad }) =>
    onLoad({ filter: /\.ts$/ }, ({ path }) => {
      if (!isInstrumented(path)) return undefined;
      const { code } = instrumentSource(readFileSync(path, "utf8"), path, { hasRuntime: false });
      return { contents: code, loader: "ts" };
    }),
};
