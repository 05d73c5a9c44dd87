// A preload script mocks the memory statistics of a small and a large machine.
import { join } from "node:path";
import { expect, test } from "vitest";
import { runCli } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import { createQuadrantImage, expectQuadrants } from "../support/images.js";

const MiB = 1024 ** 2;

/** Runs `sync` on 12 MP photos, and returns the peak number of ladders that hold a memory reservation at once. */
async function measurePeakConcurrency({ total, free }) {
  // The children's RSS is subtracted from free memory, as on a real machine.
  const preloadScript = `
    import childProcess from "node:child_process";
    import os from "node:os";
    import { syncBuiltinESMExports } from "node:module";
    import { sumChildrenRss } from ${JSON.stringify(new URL("../support/children-rss.js", import.meta.url))};
    Object.assign(os, { totalmem: () => ${total}, freemem: () => ${free} - sumChildrenRss(), availableParallelism: () => 4 });
    const { spawn } = childProcess;
    const busyChildren = new Set();
    let peakCount = 0;
    childProcess.spawn = (...args) => {
      const child = spawn(...args);
      if (!child.stdio[3]) return child;
      const write = child.stdin.write.bind(child.stdin);
      child.stdin.write = (chunk, ...rest) => {
        if (Buffer.from(chunk).includes('"memory-granted"')) peakCount = Math.max(peakCount, busyChildren.add(child).size);
        return write(chunk, ...rest);
      };
      child.stdio[3].on("data", (chunk) => chunk.includes('"type":"done"') && busyChildren.delete(child));
      child.on("exit", () => busyChildren.delete(child));
      return child;
    };
    process.on("exit", () => console.error("peak", peakCount));
    syncBuiltinESMExports();`;
  const photos = {};
  for (const index of [0, 1, 2, 3])
    photos[`${index}.jpg`] = await createQuadrantImage(4032, 3024 + index)
      .jpeg()
      .toBuffer();
  const derived = join(createTempDirectory(), "derived");
  const env = {
    NODE_OPTIONS: `--import=${join(createTempDirectory({ "box.mjs": preloadScript }), "box.mjs")}`,
  };
  const { status, stderr } = await runCli(["sync", createTempDirectory(photos), derived], { env });
  expect(status).toBe(0);
  await expectQuadrants(join(derived, "3.jpg/640.webp"));
  return Number(/^peak (\d+)/m.exec(stderr)[1]);
}

test("sync converts one photo at a time with 520 MiB free of 1.87 GiB", async () => {
  expect(await measurePeakConcurrency({ total: 1915 * MiB, free: 520 * MiB })).toBe(1);
});

test("sync converts several photos concurrently with 12,000 MiB free", async () => {
  expect(await measurePeakConcurrency({ total: 16_000 * MiB, free: 12_000 * MiB })).toBeGreaterThan(1);
});
