// Tests that the library, services and sync share one process's children, and do not block each other.
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createService, sync, thumbnail } from "../../dist/index.js";
import { createTempDirectory } from "../support/files.js";
import { createQuadrantImage, decodePixels, expectColor, expectQuadrants, GREEN } from "../support/images.js";
import { createNumberedFiles, createStubJobs, stubFormats } from "../support/stubs.js";

async function openService(files, options) {
  const root = createTempDirectory(files);
  const service = await createService({
    root,
    formats: stubFormats,
    cacheDir: createTempDirectory(),
    logLevel: "silent",
    ...options,
  });
  onTestFinished(service.close);
  return service;
}

test.each([
  ["concurrency", { concurrency: 2 }, 0],
  ["memory", { concurrency: 6, memory: "1G" }, 300 * 1024 ** 2],
])("calls with different deny settings share one %s limit", async (_name, settings, reserveBytes) => {
  const jobs = createStubJobs();
  const files = createNumberedFiles(6, jobs.file({ reserveBytes, ms: 700 }));
  const root = createTempDirectory(files);
  await Promise.all(
    Object.keys(files).map((name) =>
      thumbnail(join(root, name), { formats: stubFormats, deny: [`${name}.private`], ...settings }),
    ),
  );
  expect(jobs.getPeakConcurrency()).toBe(2);
});

test("a child that serves calls with different deny settings applies each call's own", async () => {
  const root = createTempDirectory({
    a: createStubJobs().file({ asset: "ink", color: GREEN }),
    ink: "[0, 0, 0]",
  });
  for (const [deny, expectedColor] of [
    [[], [0, 0, 0]],
    [["ink"], GREEN],
    [[], [0, 0, 0]],
  ]) {
    const { data } = await thumbnail("a", { root, assets: true, formats: stubFormats, deny });
    expectColor((await decodePixels(data)).at(0.5, 0.5), expectedColor);
  }
});

test("closing a service and finishing a sync leave another service's job running", async () => {
  const jobs = createStubJobs();
  const [closing, remaining] = await Promise.all([
    openService({ a: jobs.gated() }),
    openService({ b: jobs.gated({ color: GREEN }) }),
  ]);
  const [rejected, result] = [closing.thumbnail("a").catch((error) => error), remaining.thumbnail("b")];
  await expect.poll(jobs.started).toHaveLength(2);
  const originals = createTempDirectory({ "a.jpg": await createQuadrantImage().jpeg().toBuffer() });
  expect(await sync(originals, createTempDirectory())).toMatchObject({ built: 1 });
  await closing.close();
  expect((await rejected).code).toBe("busy");
  jobs.open();
  expectColor((await decodePixels((await result).data)).at(0.5, 0.5), GREEN);
  expect(jobs.started()).toHaveLength(2);
});

test("a photo is rendered while the same client's long-running jobs hold every slot", async () => {
  const jobs = createStubJobs();
  const files = createNumberedFiles(3, jobs.gated());
  // This budget gives two slots on any machine.
  const service = await openService(
    { ...files, "a.png": await createQuadrantImage().png().toBuffer() },
    { memory: "700M" },
  );
  const results = Promise.all(Object.keys(files).map((path) => service.thumbnail(path)));
  await expect.poll(jobs.started).toHaveLength(2);
  await expectQuadrants((await service.thumbnail("a.png", { signal: AbortSignal.timeout(20_000) })).data);
  expect(jobs.started()).toHaveLength(2);
  jobs.open();
  await results;
});
