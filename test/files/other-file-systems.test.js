// Simulates the behavior of other operating systems and file systems on Linux. test/portable has the tests that run
// natively on them.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { findExecutable } from "../../src/platform/system.ts";
import { createConfigFlags, runCli, startServer } from "../support/built.js";
import { createTempDirectory, getCasePath, writeFiles } from "../support/files.js";
import { BLUE, createSolidImage, measureColorFraction, measureContrast, RED } from "../support/images.js";
import { createStubProgram } from "../support/stubs.js";

/** Wraps a converter to read its input as on macOS: from the inherited fd's shared offset, which it leaves at EOF. */
function createSharedOffsetStub(name, log) {
  return createStubProgram(`copy=$(mktemp)
cat <&3 >"$copy" && wc -c <"$copy" >>${log}
exec ${findExecutable([name])} "$@" 3<"$copy"`);
}

test("each converter reads the entire file when inherited fds share an offset", async () => {
  const video = readFileSync(getCasePath("interlaced.MTS"));
  const [originals, derived, log] = [
    createTempDirectory({ "a.mts": video }),
    createTempDirectory(),
    join(createTempDirectory(), "log"),
  ];
  const programs = {
    ffmpeg: createSharedOffsetStub("ffmpeg", log),
    ffprobe: createSharedOffsetStub("ffprobe", log),
  };
  const env = { PROOFSHEET_PORTABLE: "1" };
  const { status, stderr } = await runCli(["sync", originals, derived, ...createConfigFlags({ programs })], {
    env,
  });
  expect(status, stderr).toBe(0);
  const lengths = readFileSync(log, "utf8").trim().split("\n").map(Number);
  expect(lengths.filter((length) => length === video.length).length).toBeGreaterThan(2);
  expect(lengths).not.toContain(0);
  expect(await measureContrast(readFileSync(join(derived, "a.mts/poster.webp")))).toBeGreaterThan(3);
});

test("sync rebuilds an edited photo when a rename onto a directory fails with a permission error", async () => {
  const originals = createTempDirectory({ "a.png": await createSolidImage(RED).png().toBuffer() });
  const derived = createTempDirectory();
  const formats = [new URL("../sync/hooks/no-replacing-disk.js", import.meta.url).href];
  const runSync = () => runCli(["sync", originals, derived, ...createConfigFlags({ formats })]);
  await runSync();
  writeFiles(originals, { "a.png": await createSolidImage(BLUE).png().toBuffer() });
  expect(await runSync()).toMatchObject({ status: 0 });
  expect(await measureColorFraction(readFileSync(join(derived, "a.png/full.webp")), BLUE)).toBe(1);
});

test.each([
  ["has just changed", () => Math.floor(Date.now() / 1000) * 1000],
  ["has an outdated or missing timestamp", () => 0],
])(
  "a listing and a collage update despite coarse timestamps, in a directory that %s",
  async (_name, getTimestampMs) => {
    const root = createTempDirectory({ "trip/b.png": await createSolidImage(RED).png().toBuffer() });
    const formats = [new URL(`coarse-timestamps.js?time=${getTimestampMs()}`, import.meta.url).href];
    const server = await startServer(root, { settings: { formats } });
    const listNames = async () =>
      (await (await server.get("/api/list", { path: "trip" })).json()).entries.map(({ name }) => name);
    const measureBlueFraction = async () => measureColorFraction((await server.thumbnail("trip")).data, BLUE);
    expect([await listNames(), await measureBlueFraction()]).toEqual([["b.png"], 0]);
    writeFiles(root, { "trip/a.png": await createSolidImage(BLUE).png().toBuffer() });
    await expect.poll(listNames, { timeout: 20_000, interval: 300 }).toEqual(["a.png", "b.png"]);
    await expect.poll(measureBlueFraction, { timeout: 20_000, interval: 300 }).toBeGreaterThan(0.01);
    await server.stop();
  },
);
