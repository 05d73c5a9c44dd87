// Measures the peak RSS of one process under load: concurrent listings, stalled downloads and pending calls.
import { once } from "node:events";
import { linkSync, mkdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { touchFile } from "../inputs.mjs";
import { measureMs, resolveRepoPath, runNode, startProofsheetServer } from "../measure.mjs";

const ENTRY_COUNT = 50_000;
const CONCURRENCY = 30;
const createArray = (length, createItem) => Array.from({ length }, (_, index) => createItem(index));
const parsePeakRss = (status) => Number(/VmHWM:\s*(\d+)/.exec(status)[1]) * 1024;

export default async function ({ createTempDirectory, printTable }) {
  const root = createTempDirectory();
  for (let directoryIndex = 0; directoryIndex < CONCURRENCY; directoryIndex++)
    fillDirectory(join(root, `${directoryIndex}`));
  writeFileSync(join(root, "large.bin"), "");
  truncateSync(join(root, "large.bin"), 2 ** 30);

  const listConcurrently = (server, getPath) =>
    Promise.all(createArray(CONCURRENCY, (index) => server.requestRoute("list", { path: getPath(index) })));
  const loads = {
    "30 first listings of a directory of 50,000 entries": (server) => listConcurrently(server, () => "0"),
    "30 such directories, listed concurrently": (server) => listConcurrently(server, String),
    async "5 rounds of 30 listings of a directory that keeps changing"(server) {
      const touchTimer = setInterval(() => touchFile(join(root, "0")), 5);
      for (let round = 0; round < 5; round++) await listConcurrently(server, () => "0");
      clearInterval(touchTimer);
    },
    "1,000 stalled downloads": openStalledDownloads,
  };
  const rows = [];
  const addRow = (Load, bytes, target, ms) =>
    rows.push({ Load, "Peak MB": bytes / 1e6, "Target MB": target, Seconds: ms / 1000 });
  for (const [title, load] of Object.entries(loads)) {
    const server = await startProofsheetServer(root, createTempDirectory());
    const ms = await measureMs(() => load(server));
    addRow(title, parsePeakRss(readFileSync(`/proc/${server.pid}/status`, "utf8")), 220, ms);
    await server.stop();
  }
  const { stdout, ms } = await runNode(["--input-type=module", "-e", PENDING_CALLS_SCRIPT]);
  addRow("2,000 pending `thumbnail()` calls", parsePeakRss(stdout), 400, ms);
  printTable("Peak memory of the serving or calling process", rows);
}

const PENDING_CALLS_SCRIPT = `
  import { readFileSync } from "node:fs";
  const { thumbnail } = await import(${JSON.stringify(resolveRepoPath("dist/index.js"))});
  const path = ${JSON.stringify(resolveRepoPath("samples/picture.png"))};
  await Promise.all(Array.from({ length: 2000 }, () => thumbnail(path)));
  console.log(readFileSync("/proc/self/status", "utf8"));`;

/** Fills `directory` with hard links, which are much faster to create than files and use no inodes. */
function fillDirectory(directory) {
  mkdirSync(directory);
  const getPath = (index) => join(directory, `IMG_${index}.jpg`);
  writeFileSync(getPath(0), "");
  for (let index = 1; index < ENTRY_COUNT; index++) linkSync(getPath(0), getPath(index));
}

/** Opens 1,000 downloads that stop reading after the first bytes of the response. */
async function openStalledDownloads(server) {
  const { port, host, pathname, search } = new URL(server.url("raw", { path: "large.bin" }));
  const sockets = createArray(1000, () => connect(Number(port), "127.0.0.1"));
  for (const socket of sockets) socket.write(`GET ${pathname}${search} HTTP/1.1\r\nHost: ${host}\r\n\r\n`);
  await Promise.all(sockets.map((socket) => once(socket, "readable")));
  await sleep(2000);
  for (const socket of sockets) socket.destroy();
}
