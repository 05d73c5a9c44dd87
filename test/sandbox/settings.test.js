import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { createService, inspect, sync, thumbnail } from "../../dist/index.js";
import { listReadablePaths } from "../../src/platform/sandbox/paths.ts";
import { findOnPath, writeShellScript } from "../documents/support.js";
import { createConfigFlags, runCli, startCli } from "../support/built.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";

const PHOTO = getSamplePath("photo.jpg");
const NO_LANDLOCK = { PROOFSHEET_LANDLOCK_ABI: "0" };
const REQUIREMENT = "requires Landlock with seccomp, or bubblewrap";
const createBrokenBubblewrap = () => writeShellScript("bwrap", "exit 1");

function disableLandlock() {
  vi.stubEnv("PROOFSHEET_LANDLOCK_ABI", "0");
  onTestFinished(() => vi.unstubAllEnvs());
}

describe('with sandbox: "all", no Landlock and no working bubblewrap', () => {
  const getSettings = () => ({ sandbox: "all", programs: { bwrap: createBrokenBubblewrap() } });

  test.each([
    ["thumbnail", (settings) => thumbnail(PHOTO, settings)],
    ["inspect", (settings) => inspect(PHOTO, settings)],
    [
      "createService",
      (settings) =>
        createService({ root: createTempDirectory(), cacheDir: createTempDirectory(), ...settings }),
    ],
    ["sync", (settings) => sync(createTempDirectory(), createTempDirectory(), settings)],
  ])("%s rejects", async (_name, call) => {
    disableLandlock();
    const expected = { code: "converter-missing", message: expect.stringContaining(REQUIREMENT) };
    await expect(call(getSettings())).rejects.toMatchObject(expected);
  });

  test.each([
    ["thumb", PHOTO, "-o", "-"],
    ["info", PHOTO],
    ["warm", "."],
    ["serve", ".", "--port", "0"],
    ["worker", "--root", ".", "--redis", "redis://127.0.0.1:1"],
  ])("%s exits at start-up", async (...args) => {
    const options = {
      cwd: createTempDirectory(),
      env: { XDG_CACHE_HOME: createTempDirectory(), ...NO_LANDLOCK },
      timeout: 20_000,
    };
    const { status, stdout, stderr } = await runCli([...args, ...createConfigFlags(getSettings())], options);
    expect([status, stdout, stderr]).toEqual([1, "", expect.stringContaining(REQUIREMENT)]);
  });
});

test("thumbnail returns an install hint if Landlock and bubblewrap are missing", async () => {
  disableLandlock();
  const programs = { bwrap: join(createTempDirectory(), "missing") };
  await expect(thumbnail(PHOTO, { sandbox: "all", programs })).rejects.toMatchObject({
    install: expect.stringContaining("bubblewrap"),
  });
});

test.each(["all", "office"])("info rejects sandbox: %s on a system other than Linux", async (sandbox) => {
  const { status, stderr } = await runCli(["info", PHOTO, ...createConfigFlags({ sandbox })], {
    env: { PROOFSHEET_PORTABLE: "1" },
  });
  expect([status, stderr]).toEqual([1, expect.stringContaining("only available on Linux")]);
});

test('thumbnail rejects sandbox: "office" if neither bubblewrap nor Landlock can confine LibreOffice', async () => {
  disableLandlock();
  const programs = { bwrap: createBrokenBubblewrap() };
  await expect(thumbnail(PHOTO, { sandbox: "office", programs })).rejects.toThrow(REQUIREMENT);
});

test("thumbnail does not run a child unconfined after bubblewrap fails to fork", async () => {
  disableLandlock();
  const bwrap = writeShellScript(
    "bwrap",
    "echo 'bwrap: Creating new namespace failed: Resource temporarily unavailable' >&2; exit 1",
  );
  await expect(thumbnail(getSamplePath("memo.rtf"), { programs: { bwrap } })).rejects.toMatchObject({
    code: "busy",
  });
});

test.each(["all", "office"])(
  "thumbnail accepts Landlock without bubblewrap for sandbox: %s",
  async (sandbox) => {
    const options = { sandbox, programs: { bwrap: createBrokenBubblewrap() } };
    expect((await thumbnail(getSamplePath("memo.rtf"), options)).format).toBe("office");
  },
);

test("thumbnail runs a converter whose files are elsewhere only if sandboxPaths names them", async () => {
  const helper = writeShellScript("helper", `exec ${findOnPath("bsdtar")} "$@"`);
  const programs = { bsdtar: writeShellScript("bsdtar", `exec ${helper} "$@"`) };
  const archive = getSamplePath("archive.7z");
  await expect(thumbnail(archive, { programs })).rejects.toMatchObject({
    code: "converter-missing",
    message: expect.stringContaining("sandboxPaths"),
  });
  expect((await thumbnail(archive, { programs, sandboxPaths: [dirname(helper)] })).format).toBe("archive");
});

test("listReadablePaths omits a served directory that is inside a library directory", () => {
  const prefix = createTempDirectory({ "bin/tool": "", "lib/libtool.so": "", "lib/www/index.html": "" });
  mkdirSync(join(prefix, "lib/www/site"));
  writeFileSync(join(prefix, "lib/www/site/private.txt"), "");
  const paths = listReadablePaths([join(prefix, "bin/tool")], [], [join(prefix, "lib/www/site")]);
  expect(paths.filter((path) => path.startsWith(prefix)).sort()).toEqual(
    ["bin/tool", "lib/libtool.so", "lib/www/index.html"].map((path) => join(prefix, path)),
  );
});

test.each([
  ["Landlock", {}, {}, /Landlock \(ABI \d+\) and seccomp, for every decoder/, "info"],
  ["bubblewrap", NO_LANDLOCK, {}, /bubblewrap and seccomp, for every decoder/, "info"],
  [
    "seccomp alone",
    NO_LANDLOCK,
    { programs: { bwrap: "/missing" } },
    /only seccomp, so a decoder can read/,
    "warn",
  ],
  ["no sandbox", {}, { sandbox: "off" }, /none: the sandbox setting is off/, "info"],
])("serve reports %s in its banner and its log", async (_name, env, settings, pattern, level) => {
  const flags = [
    "--port",
    "0",
    "--cache-dir",
    createTempDirectory(),
    ...createConfigFlags({ ...settings, logLevel: "info" }),
  ];
  const { child, done, output } = startCli(["serve", createTempDirectory(), ...flags], { env });
  await vi.waitFor(() => expect(output.stdout).toContain("Ctrl-C"), { timeout: 30_000 });
  child.kill();
  const { stdout, stderr } = await done;
  expect(stdout).toMatch(pattern);
  expect(JSON.parse(stderr.split("\n")[0])).toMatchObject({ level, msg: expect.stringMatching(pattern) });
});

test("a child's sharp has no loader that no format uses", async () => {
  const { sharp } = await import("../../src/engines/sharp.ts");
  const path = join(createTempDirectory(), "image.v");
  await sharp(PHOTO).toFile(path);
  await expect(sharp(path).metadata()).rejects.toThrow("unsupported image format");
});
