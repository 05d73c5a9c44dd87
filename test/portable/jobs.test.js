// The main operations, with the engines that are bundled with the package.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { runCli, startCli, startServer } from "../support/built.js";
import { createTempDirectory, getSamplePath, writeFiles } from "../support/files.js";
import {
  BLUE,
  createQuadrantImage,
  createSolidImage,
  expectQuadrants,
  measureColorFraction,
  measureContrast,
  RED,
} from "../support/images.js";
import { onWindows } from "./support.js";

const { inspect, sync, thumbnail } = await import("../../dist/index.js");
const photo = await createQuadrantImage().jpeg().toBuffer();
const [red, blue] = await Promise.all([RED, BLUE].map((color) => createSolidImage(color).tiff().toBuffer()));

test("thumbnail renders a path, a file URL, a buffer and a directory", async () => {
  const root = createTempDirectory({ "Föto's 写真/a b.jpg": photo });
  const path = join(root, "Föto's 写真", "a b.jpg");
  for (const input of [path, pathToFileURL(path), photo])
    await expectQuadrants((await thumbnail(input)).data);
  await expectQuadrants((await thumbnail(join("Föto's 写真", "a b.jpg"), { root })).data);
  expect(await measureColorFraction((await thumbnail(root)).data, RED)).toBeGreaterThan(0.02);
  expect(await inspect(path)).toMatchObject({ format: "jpeg", width: 640, height: 480 });
});

test("an engine that opens files by path reads the requested file despite special characters in its name", async () => {
  const root = createTempDirectory({ "a.tif": blue, "a.tif[page=0]": red, "写真.tif": red });
  for (const input of [join(root, "a.tif[page=0]"), join(root, "写真.tif"), red])
    expect(await measureColorFraction((await thumbnail(input)).data, RED)).toBe(1);
});

test.each(["photo.heic", "page.pdf", "unembedded-font.pdf", "ferry.py"])(
  "thumbnail renders %s",
  async (name) => {
    expect(await measureContrast((await thumbnail(getSamplePath(name))).data)).toBeGreaterThan(3);
  },
);

test("thumb and info accept relative paths", async () => {
  const cwd = createTempDirectory({ "in/a.jpg": photo });
  const path = join("in", "a.jpg");
  expect(await runCli(["thumb", path, "--out-dir", "out"], { cwd })).toMatchObject({ status: 0 });
  await expectQuadrants(readFileSync(join(cwd, "out/a.jpg.webp")));
  expect((await runCli(["info", path, "--json"], { cwd })).stdout).toMatch(/"width": ?640/);
});

test("serve lists a directory, emits change events, and responds from the disk cache after a restart", async () => {
  const root = join(createTempDirectory({ "photos/trip/a.jpg": photo }), "photos");
  const [cacheDir, settings, token] = [
    createTempDirectory(),
    { token: "a-long-enough-token" },
    "a-long-enough-token",
  ];
  const firstServer = await startServer(root, { cacheDir, settings });
  const listing = await (await firstServer.get("/api/list", { path: ".", token })).json();
  expect(listing).toMatchObject({ name: "photos", entries: [{ name: "trip", type: "folder" }] });
  await expectQuadrants((await firstServer.thumbnail("trip/a.jpg", { token })).data);

  const events = (await firstServer.get("/api/events", { path: "trip", token })).body.getReader();
  await events.read();
  writeFiles(root, { "trip/new.txt": "New" });
  expect(Buffer.from((await events.read()).value).toString()).toContain("new.txt");
  await events.cancel();

  const listCachedFiles = () =>
    readdirSync(cacheDir, { recursive: true }).filter((name) => name.endsWith(".webp"));
  await expect.poll(listCachedFiles).toHaveLength(1);
  await firstServer.stop();
  const restartedServer = await startServer(root, { cacheDir, settings });
  const { headers, data } = await restartedServer.thumbnail("trip/a.jpg", { token });
  expect(headers.get("x-thumbnail-cache")).toBe("disk");
  await expectQuadrants(data);
  await restartedServer.stop();
});

function createSyncFixture(files) {
  const [originals, derived] = [createTempDirectory(files), join(createTempDirectory(), "derived")];
  const runSync = async () =>
    (await sync(originals, derived)).files.map(({ path, outcome }) => `${outcome} ${path}`);
  const measureRenditionColor = (path, color) =>
    measureColorFraction(readFileSync(join(derived, path, "full.webp")), color);
  return { originals, derived, runSync, measureRenditionColor };
}

test("sync builds, rebuilds, moves and removes renditions", async () => {
  const { originals, derived, runSync, measureRenditionColor } = createSyncFixture({
    "trip/a.tif": red,
    "b.jpg": photo,
  });
  // An empty directory must be replaced, which a rename on Windows does not do.
  mkdirSync(join(derived, "b.jpg"), { recursive: true });
  expect((await runSync()).sort()).toEqual(["built b.jpg", "built trip/a.tif"]);
  expect(await measureRenditionColor("trip/a.tif", RED)).toBe(1);
  writeFiles(originals, { "trip/a.tif": blue });
  expect((await runSync()).sort()).toEqual(["built trip/a.tif"]);
  renameSync(join(originals, "trip"), join(originals, "tour"));
  await runSync();
  expect(await measureRenditionColor("tour/a.tif", BLUE)).toBe(1);
  rmSync(join(originals, "b.jpg"));
  expect((await runSync()).sort()).toEqual(["removed b.jpg"]);
  expect(readdirSync(derived).filter((name) => !name.startsWith("."))).toEqual(["tour"]);
});

test("sync replaces a rendition directory that a process has open atomically, or leaves it intact", async () => {
  const { originals, derived, runSync, measureRenditionColor } = createSyncFixture({ "a.tif": red });
  await runSync();
  const cwd = join(derived, "a.tif");
  const lockingProcess = spawn(process.execPath, ["-e", "console.log(); process.stdin.resume()"], { cwd });
  onTestFinished(() => lockingProcess.kill());
  await once(lockingProcess.stdout, "data");
  writeFiles(originals, { "a.tif": blue });
  if (onWindows) {
    const [result] = (await sync(originals, derived)).files;
    expect(result).toMatchObject({ code: "busy", reason: expect.stringContaining("another program") });
    expect(await measureRenditionColor("a.tif", RED)).toBe(1);
    // The process releases the directory while the next sync is waiting for it.
    const isStaged = (name) => name.endsWith(".partial") && existsSync(join(derived, name, "manifest.json"));
    const pollTimer = setInterval(() => readdirSync(derived).some(isStaged) && lockingProcess.kill(), 100);
    onTestFinished(() => clearInterval(pollTimer));
  }
  expect(await runSync()).toEqual(["built a.tif"]);
  expect(await measureRenditionColor("a.tif", BLUE)).toBe(1);
  expect(readdirSync(derived).filter((name) => !name.startsWith("."))).toEqual(["a.tif"]);
});

test("sync --watch builds a photo that is added", async () => {
  const { originals, derived } = createSyncFixture({ "a.tif": red });
  const { child, done } = startCli(["sync", originals, derived, "--watch"]);
  await expect.poll(() => existsSync(join(derived, "a.tif"))).toBe(true);
  writeFiles(originals, { "new/b.jpg": photo });
  await expect.poll(() => existsSync(join(derived, "new/b.jpg"))).toBe(true);
  child.kill();
  await done;
  await expectQuadrants(readFileSync(join(derived, "new/b.jpg/full.webp")));
});

test("doctor reports the embedded engines as working, with install hints for missing converters", async () => {
  const missingPath = join(createTempDirectory(), "absent");
  const programs = { ffmpeg: missingPath, ffprobe: missingPath, soffice: missingPath, chromium: missingPath };
  const config = join(createTempDirectory({ "c.json": JSON.stringify({ programs }) }), "c.json");
  const { checks, cacheDir } = JSON.parse((await runCli(["doctor", "--json", "--config", config])).stdout);
  const failed = checks.filter(({ ok }) => !ok);
  const command = { win32: "winget", darwin: "brew" }[process.platform] ?? "install";
  for (const { name, error } of failed)
    expect(error, name).toMatchObject({
      code: "converter-missing",
      install: expect.stringContaining(command),
    });
  expect(failed.map(({ name }) => name)).toEqual(expect.arrayContaining(["video", "office", "html"]));
  expect(checks.length - failed.length).toBeGreaterThanOrEqual(24);
  expect(cacheDir).toContain("proofsheet");
});
