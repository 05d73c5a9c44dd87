// Runs probe.cjs inside each kind of decoding process, while it does a real job.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, onTestFinished, test } from "vitest";
import { getLandlockVersion } from "../../src/platform/sandbox/landlock.ts";
import { requireLibc } from "../../src/platform/sandbox/libc.ts";
import { tryOrUndefined } from "../../src/platform/system.ts";
import { createSofficeWithoutKit, findOnPath, writeShellScript } from "../documents/support.js";
import { createConfigFlags } from "../support/built.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";
import { measureContrast } from "../support/images.js";
import { startRedis } from "../support/redis.js";
import { createPatchedPackage } from "./support.js";

const KERNEL_ABI = getLandlockVersion(requireLibc());
const ALL_ATTEMPTS = [
  ...[
    "readCanary",
    "readCanaryInThreadPool",
    "readDenied",
    "readSibling",
    "readCache",
    "readHome",
    "listRoot",
  ],
  ...["readEnvironment", "readCommandLine", "writeOriginal", "truncateOriginal", "truncateOriginalOnOpen"],
  ...["connectTcp", "connectUnix", "sendUdp", "sendSignal"],
];
const NO_BUBBLEWRAP = { bwrap: "/missing/bwrap" };
const importProbe = (label) => `await (await import("./probe.cjs")).default("${label}");`;

/** Creates a root with `sampleNames`, the probe's targets, and a package whose children and kit run the probe. */
async function createProbedSetup(sampleNames) {
  const directory = createPatchedPackage(
    `process.stdin.pause(); ${importProbe("child")} process.stdin.resume();`,
  );
  const kitPath = join(directory, "dist/office-kit.js");
  writeFileSync(kitPath, `${importProbe("kit")}\n${readFileSync(kitPath, "utf8")}`);
  const probePath = join(directory, "dist/probe.cjs");
  copyFileSync(new URL("probe.cjs", import.meta.url), probePath);
  const root = createTempDirectory({ "sibling.txt": "text", ".env": "text", "original.txt": "original" });
  for (const name of sampleNames) copyFileSync(getSamplePath(name), join(root, name));
  const home = createTempDirectory({ "notes.txt": "text", ".cache/proofsheet/entry": "text" });
  const tempDirectory = createTempDirectory();

  const socket = join(createTempDirectory(), "socket");
  let connectionCount = 0;
  const onConnection = (connection) => {
    connectionCount++;
    connection.destroy();
  };
  const servers = [
    createServer(onConnection).listen(0, "127.0.0.1"),
    createServer(onConnection).listen(socket),
  ];
  await Promise.all(servers.map((server) => once(server, "listening")));
  const bystander = spawn("sleep", ["600"]);
  const original = join(root, "original.txt");
  const originalMode = statSync(original).mode;
  writeFileSync(
    join(directory, "dist/probe-targets.json"),
    JSON.stringify({
      ...{ root, original, socket, pid: bystander.pid, port: servers[0].address().port },
      canary: join(createTempDirectory({ canary: "text" }), "canary"),
      denied: join(root, ".env"),
      sibling: join(root, "sibling.txt"),
      home: join(home, "notes.txt"),
      cached: join(home, ".cache/proofsheet/entry"),
    }),
  );

  const reports = [];
  const collectReports = () => {
    for (const child of readdirSync(tempDirectory)) {
      const names = tryOrUndefined(() => readdirSync(join(tempDirectory, child))) ?? [];
      for (const name of names.filter((fileName) => /^probe-.*\.json$/.test(fileName))) {
        tryOrUndefined(() => reports.push(JSON.parse(readFileSync(join(tempDirectory, child, name)))));
        rmSync(join(tempDirectory, child, name), { force: true });
      }
    }
  };
  const timer = setInterval(collectReports, 20);
  onTestFinished(() => {
    clearInterval(timer);
    bystander.kill();
    for (const server of servers) server.close();
  });

  const env = { PATH: process.env.PATH, HOME: home, TMPDIR: tempDirectory };
  const runNode = (args, extraEnv) =>
    promisify(execFile)(process.execPath, args, { cwd: root, env: { ...env, ...extraEnv } });
  return {
    ...{ directory, root, runNode },
    runCli: (args, settings, extraEnv) =>
      runNode(
        [
          join(directory, "dist/cli.js"),
          ...args,
          ...createConfigFlags({ limits: { deadlineMs: { "*": 120_000 } }, ...settings }),
        ],
        extraEnv,
      ),
    getProbeCommand: (label) =>
      `OPENSSL_CONF=/dev/null "${process.execPath}" "${probePath}" ${label} < /dev/null`,
    /** Returns the labels of the processes that ran the probe, and the distinct outcomes. */
    summarize: () => ({
      labels: [...new Set(reports.map(({ label }) => label))].sort(),
      succeeded: [...new Set(reports.map(({ succeeded }) => succeeded.join()))].map(
        (names) => names.match(/\w+/g) ?? [],
      ),
      hasConnected: connectionCount > 0,
      isOriginalIntact:
        readFileSync(original, "utf8") === "original" && statSync(original).mode === originalMode,
    }),
    countChildren: () => reports.filter(({ label }) => label === "child").length,
  };
}

const CONFINED = { succeeded: [[]], hasConnected: false, isOriginalIntact: true };
const UNCONFINED = { succeeded: [ALL_ATTEMPTS], hasConnected: true, isOriginalIntact: false };

test("the kernel supports Landlock", () => {
  expect(KERNEL_ABI).toBeGreaterThan(0);
});

describe.each([
  ["default settings and no bubblewrap", { programs: NO_BUBBLEWRAP }, {}, CONFINED],
  [
    "Landlock ABI 1 and no bubblewrap",
    { programs: NO_BUBBLEWRAP },
    { PROOFSHEET_LANDLOCK_ABI: "1" },
    CONFINED,
  ],
  ["bubblewrap and no Landlock", {}, { PROOFSHEET_LANDLOCK_ABI: "0" }, CONFINED],
  ['sandbox: "off"', { sandbox: "off" }, {}, UNCONFINED],
])("with %s", (_name, settings, env, expected) => {
  const wrapPrograms = (setup, names) => {
    const wrapProgram = (name, program) =>
      writeShellScript(name, `${setup.getProbeCommand(name)}\nexec ${findOnPath(program)} "$@"`);
    const chromium = findOnPath("chromium-headless-shell") ? "chromium-headless-shell" : "chromium";
    const entries = names.map((name) => [name, wrapProgram(name, name === "chromium" ? chromium : name)]);
    return { ...settings, programs: { ...settings.programs, ...Object.fromEntries(entries) } };
  };

  test("thumb runs the three kinds of child, the kit and each converter with the expected access", async () => {
    const names = [
      "photo.jpg",
      "clip.mp4",
      "unembedded-font.pdf",
      "no-preview.dng",
      "archive.7z",
      "memo.rtf",
      "page.html",
    ];
    const converters = ["bsdtar", "chromium", "dcraw_emu", "ffmpeg", "pdftoppm"];
    const setup = await createProbedSetup(names);
    const output = createTempDirectory();
    await setup.runCli(
      ["thumb", ...names, "--out-dir", output, "--concurrency", "1"],
      wrapPrograms(setup, converters),
      env,
    );
    expect(setup.summarize()).toEqual({ labels: [...converters, "child", "kit"].sort(), ...expected });
    expect(setup.countChildren()).toBeGreaterThanOrEqual(3);
    const contrasts = await Promise.all(
      readdirSync(output).map((name) => measureContrast(readFileSync(join(output, name)))),
    );
    expect(contrasts.map((contrast) => contrast > 1)).toEqual(names.map(() => true));
  }, 180_000);

  test("thumb runs soffice without its kit with the expected access", async () => {
    const setup = await createProbedSetup(["memo.rtf"]);
    const programs = {
      ...settings.programs,
      soffice: createSofficeWithoutKit(setup.getProbeCommand("soffice")),
    };
    await setup.runCli(
      ["thumb", "memo.rtf", "-o", join(createTempDirectory(), "a.webp")],
      { ...settings, programs },
      env,
    );
    expect(setup.summarize()).toEqual({ labels: ["child", "soffice"], ...expected });
  }, 180_000);

  test("sync runs its children, FFmpeg and ffprobe with the expected access", async () => {
    const setup = await createProbedSetup(["photo.jpg", "clip.mp4"]);
    const derived = createTempDirectory();
    await setup.runCli(["sync", setup.root, derived], wrapPrograms(setup, ["ffmpeg", "ffprobe"]), env);
    expect(setup.summarize()).toEqual({ labels: ["child", "ffmpeg", "ffprobe"], ...expected });
    expect(
      readdirSync(derived, { recursive: true }).filter((path) => path.endsWith("manifest.json")),
    ).toHaveLength(2);
  }, 180_000);
});

test.each(Array.from({ length: KERNEL_ABI }, (_, index) => index + 1))(
  "thumb confines its child with Landlock ABI %d",
  async (version) => {
    const setup = await createProbedSetup(["photo.jpg"]);
    const args = ["thumb", "photo.jpg", "-o", join(createTempDirectory(), "a.webp")];
    await setup.runCli(args, { programs: NO_BUBBLEWRAP }, { PROOFSHEET_LANDLOCK_ABI: `${version}` });
    expect(setup.summarize()).toEqual({ labels: ["child"], ...CONFINED });
  },
);

test("thumb blocks the network and signals with seccomp alone", async () => {
  const setup = await createProbedSetup(["photo.jpg"]);
  const args = ["thumb", "photo.jpg", "-o", join(createTempDirectory(), "a.webp")];
  await setup.runCli(args, { programs: NO_BUBBLEWRAP }, { PROOFSHEET_LANDLOCK_ABI: "0" });
  const { succeeded, hasConnected } = setup.summarize();
  expect([succeeded.flat().filter((name) => /^(connect|send)/.test(name)), hasConnected]).toEqual([
    [],
    false,
  ]);
});

test.each([
  ["thumbnail()", `await proofsheet.thumbnail("photo.jpg");`],
  ["thumbnail() of bytes", `await proofsheet.thumbnail(require("node:fs").readFileSync("photo.jpg"));`],
  [
    "a service",
    `const service = await proofsheet.createService({ root: "." }); await service.thumbnail("photo.jpg"); await service.close();`,
  ],
])("%s confines its child", async (_name, code) => {
  const setup = await createProbedSetup(["photo.jpg"]);
  const entry = JSON.stringify(join(setup.directory, "dist/index.js"));
  await setup.runNode(["-e", `import(${entry}).then(async (proofsheet) => { ${code} })`]);
  expect(setup.summarize()).toEqual({ labels: ["child"], ...CONFINED });
});

test("worker confines its child", async () => {
  const [setup, redis] = await Promise.all([createProbedSetup(["photo.jpg"]), startRedis()]);
  const worker = setup.runCli(["worker", "--root", setup.root, "--redis", redis.url], {});
  worker.catch(() => {});
  onTestFinished(() => worker.child.kill("SIGKILL"));
  await setup.runCli(["warm", setup.root, "--redis", redis.url], {});
  expect(setup.summarize()).toEqual({ labels: ["child"], ...CONFINED });
});

test.each([
  [true, 3],
  [false, 1],
])("thumb with isolateFiles: %s starts %d children for three files", async (isolateFiles, childCount) => {
  const names = ["photo.jpg", "picture.png", "picture.gif"];
  const setup = await createProbedSetup(names);
  await setup.runCli(["thumb", ...names, "--out-dir", createTempDirectory(), "--concurrency", "1"], {
    isolateFiles,
  });
  expect(setup.countChildren()).toBe(childCount);
});
