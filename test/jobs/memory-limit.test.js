// Jobs never exceed the `memory` setting or, without it, the machine's hard limit.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import sharp from "sharp";
import { expect, test } from "vitest";
import { createGridItem, createHeif, createIrotBox, encodeTiles, withProperties } from "../heif/make-heif.js";
import { buildLadders, createSceneImage, expectSize } from "../images/support.js";
import { renderThumbnail, runCli, startServer } from "../support/built.js";
import { createTempDirectory, repoRoot } from "../support/files.js";
import { createQuadrantImage, expectQuadrants, measureContrast } from "../support/images.js";
import { createStubJobs, stubFormats } from "../support/stubs.js";

const MiB = 1024 ** 2;
const createTooLargeMatcher = (messagePattern) => ({
  code: "too-large",
  message: expect.stringMatching(messagePattern),
});

/** Returns an environment that runs `code` before proofsheet loads, to mock the machine's memory statistics. */
function createPreloadEnv(code) {
  const preload = `
    import fs from "node:fs";
    import os from "node:os";
    import { syncBuiltinESMExports } from "node:module";
    ${code};
    syncBuiltinESMExports();`;
  return { NODE_OPTIONS: `--import=${join(createTempDirectory({ "box.mjs": preload }), "box.mjs")}` };
}

test("a reservation over the memory budget fails before the job starts", async () => {
  const jobs = createStubJobs();
  const thumbnailPromise = renderThumbnail("a", jobs.file({ reserveBytes: 600 * MiB }), {
    formats: stubFormats,
    memory: "512M",
  });
  await expect(thumbnailPromise).rejects.toMatchObject(createTooLargeMatcher(/memory.*512 MiB/));
  expect(jobs.started()).toEqual([]);
});

test("a reservation over the memory budget fails even if the format's estimate covers it", async () => {
  const jobs = createStubJobs();
  const code = `import format from ${JSON.stringify(pathToFileURL(stubFormats[0]))};
    export default { ...format, memory: ${160 * MiB} };`;
  const options = {
    formats: [join(createTempDirectory({ "large.mjs": code }), "large.mjs")],
    memory: "280M",
  };
  await expect(renderThumbnail("a", jobs.file({ reserveBytes: 150 * MiB }), options)).rejects.toMatchObject(
    createTooLargeMatcher(/280 MiB/),
  );
  expect(jobs.started()).toEqual([]);
});

test("a job without a memory setting is limited to the machine's total memory", async () => {
  const jobs = createStubJobs();
  const root = createTempDirectory({
    fits: jobs.file({ reserveBytes: 700 * MiB }),
    past: jobs.file({ reserveBytes: 1024 * MiB }),
  });
  const env = createPreloadEnv(
    `Object.assign(os, { totalmem: () => ${1024 * MiB}, freemem: () => ${900 * MiB} })`,
  );
  const server = await startServer(root, { settings: { formats: stubFormats }, env });
  expect((await server.thumbnail("fits")).status).toBe(200);
  expect((await server.thumbnail("past")).error).toMatchObject(
    createTooLargeMatcher(/memory.*1 GiB that this machine/),
  );
  await server.stop();
});

test("a job that exceeds the memory budget is stopped, and a concurrent job finishes", async () => {
  const jobs = createStubJobs();
  const root = createTempDirectory({
    small: jobs.gated(),
    hog: jobs.file({ allocateBytes: 300 * MiB, spin: true }),
  });
  const server = await startServer(root, { settings: { formats: stubFormats, memory: "350M" } });
  const smallRequest = server.thumbnail("small");
  await expect.poll(jobs.started).toEqual(["small"]);
  const oversizedRequest = server.thumbnail("hog");
  await expect.poll(jobs.started).toContain("hog");
  jobs.open();
  expect((await smallRequest).status).toBe(200);
  expect((await oversizedRequest).error).toMatchObject(createTooLargeMatcher(/memory/));
  expect(jobs.started().filter((path) => path === "small")).toHaveLength(1);
  expect(jobs.started().length).toBeLessThanOrEqual(3);
  await server.stop();
});

test("an OOM-killed job is retried once, and then fails with too-large", async () => {
  const jobs = createStubJobs();
  const alwaysKilledFile = jobs.file({ signal: "SIGKILL" });
  const root = createTempDirectory({
    always: alwaysKilledFile,
    once: jobs.file({ signal: "SIGKILL", times: 1 }),
  });
  const env = createPreloadEnv(`
    const read = fs.readFileSync;
    let kills = 0;
    fs.readFileSync = (path, ...rest) =>
      /memory\\.(events|oom_control)$|vmstat$/.test(path) ? "oom_kill " + kills++ : read(path, ...rest)`);
  const server = await startServer(root, { settings: { formats: stubFormats }, env });
  expect((await server.thumbnail("always")).error).toMatchObject(createTooLargeMatcher(/memory/));
  expect(jobs.started()).toEqual(["always", "always"]);
  expect((await server.thumbnail("once")).status).toBe(200);
  await server.stop();
});

test("an SVG's memory is estimated from its element count before rendering", async () => {
  const createPlot = (dotCount) =>
    `<svg width="90" height="60">${'<circle cx="45" cy="30" r="20"/>'.repeat(dotCount)}</svg>`;
  const settings = { memory: "256M" };
  await expect(renderThumbnail("a.svg", createPlot(40_000), settings)).rejects.toMatchObject(
    createTooLargeMatcher(/about .* of memory/),
  );
  expect((await renderThumbnail("a.svg", createPlot(2000), settings)).width).toBeGreaterThan(0);
});

test.each(["letter.docx", "page.html"])("%s is rendered within 512M", async (name) => {
  const { data } = await renderThumbnail(name, readFileSync(join(repoRoot, "samples", name)), {
    memory: "512M",
  });
  expect(await measureContrast(data)).toBeGreaterThan(5);
});

test("sync writes the fixed-width renditions and a smaller full.webp for a photo over the memory budget", async () => {
  const createPhoto = () => createQuadrantImage(6400, 3200);
  const files = {
    "a.jpg": await createPhoto().jpeg().toBuffer(),
    "progressive.jpg": await createPhoto().jpeg({ progressive: true }).toBuffer(),
    "a.png": await createPhoto().png().toBuffer(),
    "a.tif": await createPhoto().tiff().toBuffer(),
    "a.webp": await createPhoto().webp({ effort: 0 }).toBuffer(),
  };
  const ladders = await buildLadders(files, { memory: "300M" });
  expect(Object.keys(ladders)).toEqual(Object.keys(files));
  for (const ladder of Object.values(ladders)) {
    expect(ladder).toMatchObject({ width: 6400, height: 3200 });
    const full = ladder.renditions.at(-1);
    expect(ladder.renditions.map(({ width }) => width)).toEqual([
      320,
      640,
      960,
      1280,
      1920,
      2560,
      full.width,
    ]);
    expect(full.width).toBeGreaterThan(2560);
    expect(full.width).toBeLessThan(6400);
    await expectSize(ladder.files["full.webp"], full.width, full.height);
    await expectQuadrants(ladder.files["full.webp"]);
  }
});

test("sync retries at a smaller size when encoding exceeds the memory estimate", async () => {
  // libwebp needs three times as much memory for noisy alpha as for smooth alpha.
  const noise = await createSceneImage(900, 7000).extractChannel(0).raw().toBuffer();
  const opacity = noise.map((value) => 224 + (value & 31));
  const raw = { width: 900, height: 7000, channels: 1 };
  const colorImage = sharp(await createQuadrantImage(900, 7000).removeAlpha().png().toBuffer());
  const files = { "a.png": await colorImage.joinChannel(opacity, { raw }).png().toBuffer() };
  const { "a.png": ladder } = await buildLadders(files, { memory: "360M" });
  expect(ladder).toMatchObject({ width: 900, height: 7000 });
  expect(ladder.renditions.map(({ file }) => file)).toEqual(["320.webp", "640.webp", "full.webp"]);
  await expectQuadrants(ladder.files["full.webp"]);
});

test("sync writes the same ladder under any memory budget that the photo fits", async () => {
  // Under the 300M budget, the renditions fit only if they are encoded one at a time.
  const files = { "a.jpg": await createQuadrantImage(3000, 4000).jpeg().toBuffer() };
  const [limitedLadders, unlimitedLadders] = [
    await buildLadders(files, { memory: "300M" }),
    await buildLadders(files),
  ];
  expect(limitedLadders["a.jpg"].renditions).toEqual(unlimitedLadders["a.jpg"].renditions);
});

test("sync fails with a memory error if the fixed-width renditions cannot fit", async () => {
  const originals = createTempDirectory({
    "a.png": await createQuadrantImage(6400, 6400).png({ progressive: true }).toBuffer(),
  });
  const { status, stdout, stderr } = await runCli([
    "sync",
    originals,
    createTempDirectory(),
    "--memory",
    "256M",
  ]);
  expect(status).toBe(1);
  expect(stdout + stderr).toMatch(/a\.png.*needs about .* of memory/);
});

test("a TIFF needs memory for one strip, not for the entire file", async () => {
  const tiff = await createQuadrantImage(7000, 6000).tiff({ compression: "none" }).toBuffer();
  await expectQuadrants((await renderThumbnail("a.tif", tiff, { memory: "256M" })).data);
});

test("sync keeps the full size of a rotated 24 MP HEIC within 512M", async () => {
  const [tile] = await encodeTiles(createQuadrantImage(1024, 1024));
  const photo = createHeif(
    withProperties(createGridItem(Array(30).fill(tile), 6, 5712, 4284), createIrotBox(3)),
  );
  const { "a.heic": ladder } = await buildLadders({ "a.heic": photo }, { memory: "512M" });
  await expectSize(ladder.files["full.webp"], 4284, 5712);
});
