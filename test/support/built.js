// Helpers that run the built package through its public interfaces.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { afterAll } from "vitest";
import { createTempDirectory, repoRoot } from "./files.js";

const runningChildren = new Set();
afterAll(() => {
  for (const child of runningChildren) child.kill("SIGKILL");
});

/** Writes `content` to a temporary file called `name`, next to `siblingFiles`, and returns its `thumbnail()` result. */
export async function renderThumbnail(name, content, { siblingFiles, ...options } = {}) {
  const { thumbnail } = await import("../../dist/index.js");
  return thumbnail(join(createTempDirectory({ ...siblingFiles, [name]: content }), name), {
    assets: Boolean(siblingFiles),
    ...options,
  });
}

/** Spawns the CLI. `output` accumulates stdout and stderr, and `done` resolves with them and the exit status. */
export function startCli(args, { env, ...options } = {}) {
  const child = spawn(process.execPath, [join(repoRoot, "dist/cli.js"), ...args], {
    env: { ...process.env, ...env },
    ...options,
  });
  runningChildren.add(child);
  const output = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"]) {
    child[stream].setEncoding("utf8").on("data", (text) => {
      output[stream] += text;
    });
  }
  const done = once(child, "close").then(([status, signal]) => {
    runningChildren.delete(child);
    return { status, signal, ...output };
  });
  return { child, output, done };
}

export function runCli(args, options) {
  return startCli(args, options).done;
}

/** Writes `settings` to a config file and returns the `--config` flags for it. */
export function createConfigFlags(settings) {
  return ["--config", join(createTempDirectory({ "config.json": JSON.stringify(settings) }), "config.json")];
}

/** Starts `serve` on a free loopback port. `cacheDir` defaults to a new temporary directory. */
export async function startServer(
  root,
  { settings = {}, cacheDir = createTempDirectory(), args = [], ...options } = {},
) {
  const flags = ["--port", "0", "--cache-dir", cacheDir, ...createConfigFlags(settings), ...args];
  const cli = startCli(["serve", root, ...flags], options);
  const url = await new Promise((resolve, reject) => {
    cli.child.stdout.on("data", () => {
      const match = /http:\/\/[^\s/]+(?=[\s/])/.exec(cli.output.stdout);
      if (match) resolve(match[0]);
    });
    cli.done.then(({ stderr }) => reject(new Error(`serve exited: ${stderr}`)));
  });
  const get = (route, query = {}, init = {}) => fetch(`${url}${route}?${new URLSearchParams(query)}`, init);
  return {
    ...cli,
    url,
    cacheDir,
    get,
    /**
     * Requests a thumbnail and waits for it. Returns the body as `data`, and the parsed `error` for a status of 400 or
     * more.
     */
    async thumbnail(path, query = {}, init = {}) {
      const response = await get("/api/thumbnail", { path, wait: 30_000, ...query }, init);
      const data = Buffer.from(await response.arrayBuffer());
      const { status, headers } = response;
      return { status, headers, data, error: status >= 400 ? JSON.parse(data) : undefined };
    },
    async stop() {
      cli.child.kill("SIGTERM");
      return cli.done;
    },
  };
}
