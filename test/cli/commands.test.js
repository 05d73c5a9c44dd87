import { copyFileSync, linkSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { builtInFormats } from "../../src/formats/table.ts";
import { createConfigFlags, runCli, startServer } from "../support/built.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";
import {
  BLUE,
  createQuadrantImage,
  createSolidImage,
  decodePixels,
  expectColor,
  expectQuadrants,
  RED,
} from "../support/images.js";
import { createTrackedTempDirectory } from "../support/processes.js";
import { createNumberedFiles, createStubProgram } from "../support/stubs.js";

const photo = await createQuadrantImage(1200, 800).jpeg().toBuffer();

test.each([
  [[], "Usage"],
  [["frobnicate"], "unknown command"],
  [["serve", "--prot", "1"], "unknown option"],
  [["serve", "--port", "many"], "integer for --port"],
  [["serve", "--memory", "lots"], "512M"],
  [["serve", ...createConfigFlags({ cache: { diskEntrys: 1 } })], "diskEntrys"],
  [["serve", ...createConfigFlags({ limits: { sourceBytes: { jpg: 1 } } })], "jpg"],
  [["serve", "--config", "missing.json"], "missing.json"],
  [["thumb", "a.jpg"], "-o FILE"],
  [["thumb", "a.jpg", "b.jpg", "-o", "x"], "--out-dir"],
  [["thumb", "a.jpg", "-o", "x", "--dpr", "5"], "dpr"],
  [["worker", "--root", "."], "--redis"],
  [["worker", "--redis", "redis://127.0.0.1:1", "--originals", "."], "--derived"],
])("the CLI exits with status 2 for the arguments %j", async (args, expectedText) => {
  const { status, stderr } = await runCli(args, { cwd: createTempDirectory() });
  expect([status, stderr]).toEqual([2, expect.stringContaining(expectedText)]);
});

describe("thumb", () => {
  test("writes the output file and leaves no temporary files", async () => {
    const [cwd, temp] = [createTempDirectory({ "-a b.jpg": photo }), createTrackedTempDirectory()];
    expect(
      (await runCli(["thumb", "-o", "out/a.webp", "--dpr", "2", "--", "-a b.jpg"], { cwd, env: temp.env }))
        .status,
    ).toBe(0);
    await expectQuadrants(join(cwd, "out/a.webp"));
    expect((await decodePixels(join(cwd, "out/a.webp"))).width).toBe(720);
    await temp.expectNoLeaks();
  });

  test("continues after a failed input, and gives inputs with the same name separate outputs", async () => {
    const [red, blue] = await Promise.all(
      [RED, BLUE].map((color) => createSolidImage(color).png().toBuffer()),
    );
    const cwd = createTempDirectory({ "a/x.png": red, "b/x.png": blue, "cut.jpg": photo.subarray(0, 100) });
    const { status, stdout } = await runCli(
      ["thumb", "a/x.png", "cut.jpg", "nope", "b/x.png", "b", "--out-dir", "out", "--json"],
      { cwd },
    );
    const results = JSON.parse(stdout);
    expect([status, ...results.map(({ format, error }) => format ?? error.code)]).toEqual([
      1,
      "png",
      "corrupt",
      "not-found",
      "png",
      "folder",
    ]);
    for (const [index, color] of [
      [0, RED],
      [3, BLUE],
      [4, BLUE],
    ]) {
      expectColor((await decodePixels(join(cwd, results[index].output))).at(0.5, 0.5), color);
    }
  });

  test("refuses to overwrite its input, even through a hard link", async () => {
    const cwd = createTempDirectory({ "a.jpg": photo });
    linkSync(join(cwd, "a.jpg"), join(cwd, "link.webp"));
    for (const output of ["./a.jpg", "link.webp"])
      expect((await runCli(["thumb", "a.jpg", "-o", output], { cwd })).status).toBe(1);
    expect(readFileSync(join(cwd, "a.jpg")).equals(photo)).toBe(true);
  });

  test("escapes control characters in file names", async () => {
    const { stderr } = await runCli(["thumb", "\x1b[2Jx", "-o", "x"], { cwd: createTempDirectory() });
    expect(stderr).toContain("\\u001b[2Jx");
  });
});

describe("warm", () => {
  test("populates the cache that serve reads", async () => {
    const root = createTempDirectory({
      "d/a.jpg": photo,
      "b.txt": "text",
      "c.bin": Buffer.alloc(9),
      ".env": "x",
      "cut.jpg": photo.subarray(0, 100),
    });
    const cacheDir = createTempDirectory();
    const runWarm = () => runCli(["warm", root, "--cache-dir", cacheDir, "--json"]);
    const firstRun = await runWarm();
    expect([firstRun.status, JSON.parse(firstRun.stdout)]).toMatchObject([
      1,
      { made: 3, skipped: 1, failures: [{ path: "cut.jpg" }] },
    ]);
    expect(JSON.parse((await runWarm()).stdout)).toMatchObject({ made: 0, cached: 3 });
    const server = await startServer(root, { cacheDir });
    for (const path of ["d/a.jpg", "d", "b.txt"]) {
      expect((await server.thumbnail(path, { wait: 0 })).headers.get("x-thumbnail-cache")).toBe("disk");
    }
  });

  test("warns that the cache is too small, and names the setting", async () => {
    const cacheDir = createTempDirectory();
    const args = [
      "warm",
      createTempDirectory(createNumberedFiles(50, "text", "txt")),
      "--dpr=1",
      "--cache-dir",
      cacheDir,
      ...createConfigFlags({ cache: { diskEntries: 5 } }),
    ];
    const lines = (await runCli(args)).stderr.trim().split("\n");
    expect(lines[0]).toMatch(/may be too small.*cache.diskEntries from 5 to at least 50/);
    expect(lines.at(-1)).toMatch(/is too small.*cache.diskEntries from 5 to at least 50/);
    expect(readdirSync(join(cacheDir, "proofsheet-thumbnails"))).toHaveLength(5);
  });
});

describe("doctor", () => {
  test("passes the check of every format", async () => {
    const { status, stdout } = await runCli(["doctor", "--json"]);
    const { checks, confined } = JSON.parse(stdout);
    expect(checks.filter(({ ok }) => !ok)).toEqual([]);
    expect([status, checks.length, confined.ffmpegAndPoppler]).toEqual([0, builtInFormats.length + 5, true]);
  });

  test("reports missing converters with their install commands", async () => {
    const { status, stdout } = await runCli(["doctor"], { env: { PATH: "/nonexistent" } });
    expect(status).toBe(1);
    for (const line of [
      /ok +heic/,
      /ok +pdf /,
      /missing +pdf-fonts.*\n.*install poppler-utils/,
      /missing +raw-sensor.*\n.*install libraw-bin/,
      /missing +web-video/,
      /Sandbox +Landlock/,
    ]) {
      expect(stdout).toMatch(line);
    }
  });
});

describe("serve", () => {
  test("exits with status 1 if the port is in use or the root does not exist", async () => {
    const server = await startServer(createTempDirectory());
    const portInUseResult = await runCli([
      "serve",
      createTempDirectory(),
      "--port",
      new URL(server.url).port,
    ]);
    expect([portInUseResult.status, portInUseResult.stderr]).toEqual([1, expect.stringContaining("--port")]);
    const missingRootResult = await runCli(["serve", "no-such-folder", "--port", "0"]);
    expect([missingRootResult.status, missingRootResult.stderr]).toEqual([
      1,
      expect.stringContaining("no-such-folder"),
    ]);
  });

  test("passes the URL to xdg-open with --open", async () => {
    const bin = createTempDirectory({ opened: "" });
    copyFileSync(createStubProgram(`echo "$1" > ${bin}/opened`), join(bin, "xdg-open"));
    const server = await startServer(getSamplePath("."), { args: ["--open"], env: { PATH: bin } });
    await expect.poll(() => readFileSync(join(bin, "opened"), "utf8")).toBe(`${server.url}/\n`);
  });
});
