// Runs exercise.js in a child process, since an infinite loop or a crash can only be detected from outside.
import { fork } from "node:child_process";
import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { createTempDirectory, repoRoot } from "../../support/files.js";

/**
 * A hang is detected by CPU time, which system load does not inflate. Wall-clock time is only needed for a deadlock.
 */
const [MAX_CPU_SECONDS, MAX_WALL_SECONDS] = [5, 120];
const MAX_RSS_BYTES = 2 ** 31;

export async function startParserProcess() {
  const directory = createTempDirectory();
  for (const name of ["node_modules", "package.json"])
    symlinkSync(join(repoRoot, name), join(directory, name));
  const tabStub = { path: join(repoRoot, "test/contract/mutations/tab.js") };
  await build({
    plugins: [
      {
        name: "no-browser",
        setup: ({ onResolve }) => onResolve({ filter: /chromium\/tab\.ts$/ }, () => tabStub),
      },
    ],
    ...{ entryPoints: [join(repoRoot, "test/contract/mutations/exercise.js")], outdir: directory },
    ...{
      bundle: true,
      splitting: true,
      packages: "external",
      platform: "node",
      format: "esm",
      sourcemap: true,
    },
  });
  let child;

  /** Returns the file's format and the failures it caused. */
  function runCase(name, bytes) {
    child ??= fork(join(directory, "exercise.js"), [createTempDirectory()], {
      ...{ serialization: "advanced", execArgv: ["--enable-source-maps"], detached: true },
    });
    const [startedAt, { cpuSeconds }] = [Date.now(), readResourceUsage(child.pid)];
    return new Promise((resolve) => {
      const resolveOutcome = (outcome) => {
        clearInterval(timer);
        child.off("message", resolveOutcome).off("exit", onExit);
        resolve(outcome);
      };
      const failCase = (failure) => {
        resolveOutcome({ failures: [failure] });
        stopChild();
      };
      const onExit = (code, signal) => failCase(`A crash\n${signal ?? code}`);
      const timer = setInterval(() => {
        const usage = readResourceUsage(child.pid);
        if (usage.bytes > MAX_RSS_BYTES) failCase("Excess memory use\nOver 2 GiB");
        else if (usage.cpuSeconds - cpuSeconds > MAX_CPU_SECONDS) failCase("A hang\nIt computes without end");
        else if (Date.now() - startedAt > MAX_WALL_SECONDS * 1000) failCase("A hang\nIt waits without end");
      }, 100);
      child.on("message", resolveOutcome).on("exit", onExit).send({ name, bytes });
    });
  }

  function stopChild() {
    if (child?.exitCode === null && !child.signalCode) process.kill(-child.pid, "SIGKILL");
    child = undefined;
  }
  return { run: runCase, stop: stopChild };
}

function readResourceUsage(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, "latin1").split(") ")[1].split(" ").map(Number);
  return { cpuSeconds: (fields[11] + fields[12]) / 100, bytes: fields[21] * 4096 };
}
