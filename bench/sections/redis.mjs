// Measures the per-job overhead of Redis, and the speedup from a second single-core worker.
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { createSyntheticPhoto, touchFile } from "../inputs.mjs";
import {
  CLI,
  computeMedian,
  measureInterleaved,
  runCommand,
  runNode,
  startProcess,
  startProofsheetServer,
} from "../measure.mjs";
import { sharp } from "../sharp.mjs";

const PHOTO_COUNT = 24;
const TINY_FILE_COUNT = 2000;

export default async function ({ createTempDirectory, printTable }) {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const port = `${probe.address().port}`;
  await once(probe.close(), "close");
  const redis = await startProcess(["--port", port, "--bind", "127.0.0.1", "--save", ""], /Ready/, {
    command: "redis-server",
    cwd: createTempDirectory(),
  });
  const url = `redis://127.0.0.1:${port}`;
  const startWorker = (core, ...flags) =>
    startProcess(
      ["-c", `${core}`, process.execPath, CLI, "worker", "--redis", url, "--concurrency", "1", ...flags],
      /waiting/,
      { command: "taskset" },
    );
  const readRedisStats = async () => {
    const info = String((await runCommand("redis-cli", ["-p", port, "info"])).stdout);
    const readStat = (name) => Number(new RegExp(`^${name}:([\\d.]+)`, "m").exec(info)[1]);
    return {
      cpuMs: 1000 * (readStat("used_cpu_user") + readStat("used_cpu_sys")),
      bytes: readStat("total_net_input_bytes") + readStat("total_net_output_bytes"),
      clients: readStat("connected_clients"),
    };
  };
  const createSyncBenchmark = (originals, cores) => async () => {
    const derived = createTempDirectory();
    const workers = await Promise.all(
      cores.map((core) => startWorker(core, "--originals", originals, "--derived", derived)),
    );
    const { ms } = await runNode([CLI, "sync", originals, derived, "--redis", url]);
    await Promise.all(workers.map((worker) => worker.stop()));
    return ms;
  };

  const tinyFilesDirectory = createTempDirectory();
  for (let index = 0; index < TINY_FILE_COUNT; index++) {
    const background = { r: index % 256, g: index >> 8, b: 0 };
    await sharp({ create: { width: 8, height: 8, channels: 3, background } })
      .png()
      .toFile(join(tinyFilesDirectory, `${index}.png`));
  }
  const worker = await startWorker("0,1", "--root", tinyFilesDirectory);
  const servers = {
    local: await startProofsheetServer(tinyFilesDirectory, createTempDirectory()),
    remote: await startProofsheetServer(tinyFilesDirectory, createTempDirectory(), "--redis", url),
  };
  const createLatencyBenchmark = (server) => async () => {
    const times = [];
    for (let count = 0; count < 200; count++) {
      touchFile(join(tinyFilesDirectory, "0.png"));
      times.push((await server.thumbnail("0.png")).ms);
    }
    return computeMedian(times);
  };
  const { local, remote } = await measureInterleaved(3, {
    local: createLatencyBenchmark(servers.local),
    remote: createLatencyBenchmark(servers.remote),
  });
  await Promise.all([worker, ...Object.values(servers)].map((child) => child.stop()));

  const before = await readRedisStats();
  const derived = createTempDirectory();
  const workers = await Promise.all(
    [0, 1].map((core) => startWorker(core, "--originals", tinyFilesDirectory, "--derived", derived)),
  );
  const reporterPath = join(createTempDirectory(), "cpu.mjs");
  writeFileSync(
    reporterPath,
    'process.on("exit", () => { const { user, system } = process.cpuUsage(); console.log("cpu", (user + system) / 1000); });',
  );
  const { stdout } = await runNode([
    "--import",
    reporterPath,
    CLI,
    "sync",
    tinyFilesDirectory,
    derived,
    "--redis",
    url,
    "--json",
  ]);
  const after = await readRedisStats();
  await Promise.all(workers.map((child) => child.stop()));
  printTable("Redis overhead per job", [
    {
      "Added thumbnail latency, ms": remote - local,
      "Redis CPU, ms": (after.cpuMs - before.cpuMs) / TINY_FILE_COUNT,
      "sync process CPU, ms": Number(/cpu ([\d.]+)/.exec(stdout)[1]) / TINY_FILE_COUNT,
      "Traffic, bytes": (after.bytes - before.bytes) / TINY_FILE_COUNT,
      "Connections per worker": (after.clients - 1) / workers.length,
    },
  ]);

  const photos = createTempDirectory();
  const photo = await (await createSyntheticPhoto(4032, 3024)).jpeg({ quality: 90 }).toBuffer();
  for (let index = 0; index < PHOTO_COUNT; index++)
    writeFileSync(join(photos, `${index}.jpg`), Buffer.concat([photo, Buffer.from([index])]));
  const { one, two } = await measureInterleaved(1, {
    one: createSyncBenchmark(photos, [0]),
    two: createSyncBenchmark(photos, [0, 1]),
  });
  printTable(`${PHOTO_COUNT} ladders of 12 MP on single-core workers`, [
    { "One worker, s": one / 1000, "Two workers, s": two / 1000, Speedup: one / two, Target: 1.8 },
  ]);
  await redis.stop();
}
