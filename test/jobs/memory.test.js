import { afterEach, expect, test, vi } from "vitest";
import { createService } from "../../dist/index.js";
import { startServer } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import { createTrackedTempDirectory } from "../support/processes.js";
import { createNumberedFiles, createStubJobs, stubFormats } from "../support/stubs.js";

const MiB = 1024 ** 2;

async function measurePeakConcurrency(reservedBytes, options) {
  const jobs = createStubJobs();
  const files = createNumberedFiles(6, jobs.file({ reserveBytes: reservedBytes, ms: 1000 }));
  const service = await createService({
    root: createTempDirectory(files),
    formats: stubFormats,
    cacheDir: createTempDirectory(),
    ...options,
  });
  await Promise.all(Object.keys(files).map((path) => service.thumbnail(path)));
  await service.close();
  return jobs.getPeakConcurrency();
}

test("the memory budget limits how many jobs run concurrently", async () => {
  expect(await measurePeakConcurrency(300 * MiB, { concurrency: 4, memory: "1G" })).toBe(2);
});

test("jobs that each need over half of the memory budget run one at a time", async () => {
  expect(await measurePeakConcurrency(340 * MiB, { concurrency: 4, memory: "512M" })).toBe(1);
});

test("idle children are stopped to free memory for a large job", async () => {
  const jobs = createStubJobs();
  const temp = createTrackedTempDirectory();
  const root = createTempDirectory({
    a: jobs.gated(),
    b: jobs.gated(),
    large: jobs.file({ reserveBytes: 340 * MiB }),
  });
  const server = await startServer(root, {
    // Without the page, no children warm up.
    settings: { formats: stubFormats, memory: "512M", routes: ["thumbnail"] },
    env: temp.env,
  });
  const listChildren = () => temp.processes().filter(({ command }) => command.includes("child.js"));
  const smallRequests = Promise.all([server.thumbnail("a"), server.thumbnail("b")]);
  await expect.poll(jobs.started).toHaveLength(2);
  jobs.open();
  await smallRequests;
  expect(listChildren()).toHaveLength(2);
  expect((await server.thumbnail("large")).status).toBe(200);
  await expect.poll(listChildren).toHaveLength(1);
});

afterEach(() => {
  vi.doUnmock("node:fs");
  vi.doUnmock("node:os");
  vi.resetModules();
});

async function measureAvailableMib({ free, files }) {
  vi.resetModules();
  vi.doMock("node:os", () => ({ freemem: () => free, totalmem: () => 64_000 * MiB }));
  vi.doMock("node:fs", () => ({ readFileSync: (path) => String(files[path] ?? "") }));
  return (await import("../../src/platform/memory.ts")).getAvailableMemory() / MiB;
}

test("available memory is the minimum over all cgroup limits, with page cache counted as free", async () => {
  const v2 = {
    "/proc/self/cgroup": "0::/pods/ours\n",
    "/sys/fs/cgroup/pods/ours/memory.max": "max",
    "/sys/fs/cgroup/pods/memory.max": 1000 * MiB,
    "/sys/fs/cgroup/pods/memory.current": 990 * MiB,
    "/sys/fs/cgroup/pods/memory.stat": `anon 1\ninactive_file ${400 * MiB}\nactive_file ${110 * MiB}\n`,
  };
  expect(await measureAvailableMib({ free: 9000 * MiB, files: v2 })).toBe(520);
  expect(await measureAvailableMib({ free: 300 * MiB, files: v2 })).toBe(300);
  const v1 = {
    "/proc/self/cgroup": "4:memory:/docker/ours\n",
    "/sys/fs/cgroup/memory/memory.limit_in_bytes": 600 * MiB,
    "/sys/fs/cgroup/memory/memory.usage_in_bytes": 200 * MiB,
    "/sys/fs/cgroup/memory/memory.stat": `total_inactive_file ${50 * MiB}\n`,
  };
  expect(await measureAvailableMib({ free: 9000 * MiB, files: v1 })).toBe(450);
});
