// Timing, statistics and process helpers for the benchmark sections.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { Agent, request as send } from "node:http";
import { fileURLToPath } from "node:url";

export const resolveRepoPath = (path) => fileURLToPath(new URL(`../${path}`, import.meta.url));
export const CLI = resolveRepoPath("dist/cli.js");

export const computeMedian = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
export const computeGeomean = (values) =>
  Math.exp(values.reduce((sum, value) => sum + Math.log(value), 0) / values.length);

/** Returns the duration of `task` in milliseconds. */
export async function measureMs(task) {
  const startedAt = performance.now();
  await task();
  return performance.now() - startedAt;
}

/**
 * Returns the median result of each entry of `candidates`. Runs are interleaved, so that system noise affects all
 * candidates equally.
 */
export async function measureInterleaved(roundCount, candidates) {
  const results = Object.fromEntries(Object.keys(candidates).map((name) => [name, []]));
  for (let round = 0; round < roundCount; round++) {
    for (const [name, measure] of Object.entries(candidates)) results[name].push(await measure(round));
  }
  return Object.fromEntries(Object.entries(results).map(([name, values]) => [name, computeMedian(values)]));
}

/**
 * Runs `command` to completion and throws if its exit status is not 0. With `memory`, also returns the peak RSS of its
 * process tree.
 */
export async function runCommand(command, args, { memory = false, ...options } = {}) {
  const startedAt = performance.now();
  const child = spawn(command, args, { stdio: ["ignore", "pipe", "pipe"], ...options });
  const stopWatching = memory ? watchMemory(child.pid) : () => undefined;
  const [stdout, stderr] = [[], []];
  child.stdout.on("data", (chunk) => stdout.push(chunk));
  child.stderr.on("data", (chunk) => stderr.push(chunk));
  const [status] = await once(child, "close");
  const ms = performance.now() - startedAt;
  const peakBytes = stopWatching();
  if (status !== 0)
    throw new Error(
      `${command} ${args.join(" ")} failed: ${Buffer.concat([...stderr, ...stdout]).subarray(-2000)}`,
    );
  return { ms, peakBytes, stdout: Buffer.concat(stdout) };
}

export const runNode = (args, options) => runCommand(process.execPath, args, options);

/** Returns `pid` and the ids of all its descendants. */
export function listProcessTree(pid) {
  try {
    const threads = readdirSync(`/proc/${pid}/task`);
    const children = threads.flatMap(
      (thread) => readFileSync(`/proc/${pid}/task/${thread}/children`, "utf8").match(/\d+/g) ?? [],
    );
    return [pid, ...children.map(Number).flatMap(listProcessTree)];
  } catch {
    return [];
  }
}

/** Returns the total RSS of `pids`. Shared pages count once per process, so this is an upper bound. */
export function sumResidentBytes(pids) {
  return pids.reduce((sum, pid) => {
    try {
      return sum + Number(readFileSync(`/proc/${pid}/statm`, "utf8").split(" ")[1]) * 4096;
    } catch {
      return sum;
    }
  }, 0);
}

/**
 * Samples the RSS of a process tree every `intervalMs`. The returned function stops sampling and returns the peak in
 * bytes.
 */
export function watchMemory(pid, intervalMs = 10) {
  let peakBytes = 0;
  const timer = setInterval(() => {
    peakBytes = Math.max(peakBytes, sumResidentBytes(listProcessTree(pid)));
  }, intervalMs);
  return () => {
    clearInterval(timer);
    return peakBytes;
  };
}

const agent = new Agent({ keepAlive: true });

/**
 * Sends a GET, or a POST of `body`, timed to the last byte. Avoids `fetch`, whose overhead is significant in a 1 ms
 * response.
 */
export function sendRequest(url, headers = {}, body = undefined) {
  const startedAt = performance.now();
  return new Promise((resolve, reject) => {
    send(url, { agent, headers, method: body ? "POST" : "GET" }, (response) => {
      const chunks = [];
      response.on("data", (chunk) => chunks.push(chunk)).on("error", reject);
      response.on("end", () => {
        const { statusCode: status, headers } = response;
        resolve({ ms: performance.now() - startedAt, status, headers, body: Buffer.concat(chunks) });
      });
    })
      .on("error", reject)
      .end(body);
  });
}

/** Creates a client for a server with proofsheet's routes. Its requests throw if the status is not 200. */
export function createClient(base) {
  const token = new URL(base).searchParams.get("token");
  const buildUrl = (route, query) => new URL(`api/${route}?${new URLSearchParams(query)}`, base).href;
  async function requestRoute(route, query) {
    const response = await sendRequest(
      buildUrl(route, query),
      token ? { authorization: `Bearer ${token}` } : {},
    );
    if (response.status !== 200) throw new Error(`${query.path}: ${response.status} ${response.body}`);
    return { ...response, cache: response.headers["x-thumbnail-cache"] };
  }
  return {
    base,
    url: buildUrl,
    requestRoute,
    thumbnail: (path, query) => requestRoute("thumbnail", { path, wait: 30_000, ...query }),
  };
}

/** Starts a long-running program and waits until its stdout matches `readyPattern`. */
export async function startProcess(args, readyPattern, { command = process.execPath, ...options } = {}) {
  const child = spawn(command, args, { stdio: ["ignore", "pipe", "inherit"], ...options });
  const closed = once(child, "close");
  const killChild = () => child.kill();
  process.prependOnceListener("exit", killChild);
  const readyMatch = await new Promise((resolve, reject) => {
    child.stdout.on("data", (text) => readyPattern.test(text) && resolve(readyPattern.exec(text)[0]));
    closed.then(() => reject(new Error(`${args[0]} exited before it was ready`)));
  });
  const stopProcess = () => {
    process.off("exit", killChild);
    killChild();
    return closed;
  };
  return { readyMatch, pid: child.pid, stop: stopProcess };
}

export async function startServer(args, options) {
  const server = await startProcess(args, /http:\S+/, options);
  return { ...server, ...createClient(server.readyMatch) };
}

export function startProofsheetServer(root, cacheDir, ...flags) {
  return startServer([CLI, "serve", root, "--port", "0", "--cache-dir", cacheDir, ...flags]);
}
