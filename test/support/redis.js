import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { afterAll, expect } from "vitest";
import { createConfigFlags, startCli } from "./built.js";
import { createTempDirectory } from "./files.js";

const runningChildren = new Set();
afterAll(() => {
  for (const child of runningChildren) child.kill("SIGKILL");
});

/** Starts the system's redis-server on a free loopback port, with persistence disabled. */
export async function startRedis() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  let child;
  const redis = {
    url: `redis://127.0.0.1:${port}`,
    async start() {
      child = spawn("redis-server", ["--port", port, "--bind", "127.0.0.1", "--save", ""], {
        cwd: createTempDirectory(),
      });
      runningChildren.add(child);
      await new Promise((resolve, reject) => {
        child.stdout.on("data", (text) => String(text).includes("Ready to accept") && resolve());
        child.once("error", reject).once("exit", () => reject(new Error("redis-server did not start")));
      });
    },
    async stop() {
      child.kill("SIGKILL");
      await once(child, "exit");
    },
  };
  await redis.start();
  return redis;
}

export async function startWorker(redis, flags, { settings = {}, ...options } = {}) {
  const worker = startCli(
    ["worker", "--redis", redis.url, ...flags, ...createConfigFlags(settings)],
    options,
  );
  await expect.poll(() => worker.output.stdout + worker.output.stderr).toContain("waiting for jobs");
  return worker;
}
