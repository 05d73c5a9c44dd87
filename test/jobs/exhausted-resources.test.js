import { execFile } from "node:child_process";
import { chmodSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { thumbnail } from "../../dist/index.js";
import { createSofficeWithoutKit } from "../documents/support.js";
import { createConfigFlags } from "../support/built.js";
import { createTempDirectory, getSamplePath, repoRoot } from "../support/files.js";
import { createTestService } from "../support/mounted.js";
import { createStubProgram } from "../support/stubs.js";

const NOBODY = 65_534;
const CLI = [process.execPath, join(repoRoot, "dist/cli.js")];

function runCommand([command, ...args], options) {
  return promisify(execFile)(command, args, options).catch((failure) => failure);
}

/** Returns a command prefix that mounts a tmpfs of `size` at `directory`, in a private mount namespace. */
function createTmpfsPrefix(directory, size) {
  const script = `mount -t tmpfs -o size=${size} tmpfs ${directory} && exec "$@"`;
  return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"];
}

/** Runs `body` in a new Node process that has a `service` for `root`, and returns its result. */
async function runWithService(prefix, root, body, options) {
  const script = `
    import fs from "node:fs";
    import { createService } from ${JSON.stringify(join(repoRoot, "dist/index.js"))};
    const service = await createService(${JSON.stringify({ root, cacheDir: createTempDirectory(), logLevel: "silent" })});
    const getOutcome = (path) => service.thumbnail(path).then(({ format }) => format, ({ code, message }) => code + ": " + message);
    console.log(JSON.stringify(await (async () => { ${body} })()));
    await service.close();`;
  const { stdout, stderr } = await runCommand(
    [...prefix, process.execPath, "--input-type=module", "-e", script],
    options,
  );
  expect(stdout, stderr).not.toBe("");
  return JSON.parse(stdout);
}

const copySamples = (...names) =>
  createTempDirectory(Object.fromEntries(names.map((name) => [name, readFileSync(getSamplePath(name))])));

describe("with a nearly full TMPDIR", () => {
  test.each([
    ["memo.rtf", "office"],
    ["page.html", "html"],
  ])("service.thumbnail(%s) fails with disk-full, and succeeds once there is space", async (name, format) => {
    const tempDir = createTempDirectory();
    const outcomes = await runWithService(
      createTmpfsPrefix(tempDir, "32m"),
      copySamples(name),
      `const outcomes = [];
      for (const freeKib of [16, 100, 300]) {
        fs.writeFileSync("${tempDir}/filler", Buffer.alloc((32 * 1024 - freeKib) * 1024));
        outcomes.push(await getOutcome("${name}"));
        fs.rmSync("${tempDir}/filler");
        if (!outcomes.at(-1).startsWith("disk-full")) break;
      }
      return [...outcomes, await getOutcome("${name}")];`,
      { env: { ...process.env, TMPDIR: tempDir } },
    );
    expect(outcomes).toEqual([...Array(3).fill(expect.stringMatching(/^disk-full: .*ENOSPC/)), format]);
  });

  test("thumb discards a result of LibreOffice if the disk was full during the conversion", async () => {
    const tempDir = createTempDirectory();
    const soffice = createSofficeWithoutKit(
      'cat /dev/zero > "$TMPDIR/filler" 2> /dev/null; sleep 1; rm "$TMPDIR/filler"',
    );
    const { stderr } = await runCommand(
      [
        ...createTmpfsPrefix(tempDir, "32m"),
        ...[
          ...CLI,
          "thumb",
          getSamplePath("memo.rtf"),
          "-o",
          "-",
          ...createConfigFlags({ programs: { soffice } }),
        ],
      ],
      { env: { ...process.env, TMPDIR: tempDir } },
    );
    expect(stderr).toMatch(/ENOSPC.*disk-full/);
  });

  test("thumb keeps the previous output file if the new one does not fit", async () => {
    const directory = createTempDirectory();
    const script = `printf previous > out.png; "$@"; ls -A; head -c 8 out.png`;
    const { stdout, stderr } = await runCommand([
      ...createTmpfsPrefix(directory, "4k"),
      ...["sh", "-c", `cd ${directory}; ${script}`, "sh", ...CLI],
      ...["thumb", getSamplePath("primer.jpg"), "-o", "out.png"],
    ]);
    expect([stdout, stderr]).toEqual(["out.png\nprevious", expect.stringMatching(/ENOSPC.*disk-full/)]);
  });
});

describe("with too few file descriptors", () => {
  test("service.thumbnail fails with busy at every count, and then succeeds", async () => {
    const root = createTempDirectory({
      "proofsheet.json": '{"deny": ["*.bak"]}',
      "album/proofsheet.json": '{"deny": ["*.bak"]}',
      "album/a.jpg": readFileSync(getSamplePath("photo.jpg")),
      "album/a.docx": readFileSync(getSamplePath("letter.docx")),
    });
    const outcomes = await runWithService(
      ["prlimit", "--nofile=256"],
      root,
      `const descriptors = [];
      const outcomes = new Set();
      for (let freeCount = 0; freeCount < 8; freeCount++) {
        try { for (;;) descriptors.push(fs.openSync("/dev/null")); } catch {}
        for (const descriptor of descriptors.splice(0, freeCount)) fs.closeSync(descriptor);
        for (const path of ["album/a.jpg", "album/a.docx"]) outcomes.add(await getOutcome(path));
      }
      for (const descriptor of descriptors) fs.closeSync(descriptor);
      return [[...outcomes], await getOutcome("album/a.jpg"), await getOutcome("album/a.docx")];`,
    );
    expect(outcomes).toEqual([
      [expect.stringMatching(/^busy: .*file descriptors \(EMFILE\)/)],
      "jpeg",
      "office",
    ]);
  });

  test.each([
    ["memo.rtf", 36],
    ["page.html", 48],
    ["clip.mp4", 30],
  ])("thumb %s fails with busy under a limit of %d", async (name, limit) => {
    const { stderr } = await runCommand([
      "prlimit",
      `--nofile=${limit}`,
      ...CLI,
      "thumb",
      getSamplePath(name),
      "-o",
      "-",
    ]);
    expect(stderr).toMatch(/file descriptors \(EMFILE\)\. \(busy\)/);
  });
});

test.each([
  ["photo.jpg", 16],
  ["memo.rtf", 32],
  ["page.html", 40],
])("thumb %s fails with busy under a limit of %d processes", async (name, limit) => {
  const home = createTempDirectory();
  chmodSync(home, 0o777);
  // The kernel exempts root from the limit, and counts processes separately in a user namespace.
  const { stderr } = await runCommand(
    [
      "unshare",
      "--map-current-user",
      "prlimit",
      `--nproc=${limit}`,
      ...CLI,
      "thumb",
      getSamplePath(name),
      "-o",
      "-",
    ],
    {
      env: { ...process.env, HOME: home, TMPDIR: home },
      ...(process.getuid() === 0 && { uid: NOBODY, gid: NOBODY }),
    },
  );
  expect(stderr).toMatch(/processes or threads \(EAGAIN\)\. \(busy\)/);
});

test.each([
  [
    "ffmpeg",
    "clip.mp4",
    "[error] pthread_create() failed: Resource temporarily unavailable",
    "busy",
    "EAGAIN",
  ],
  ["bsdtar", "archive.7z", "bsdtar: Error opening archive: Too many open files in system", "busy", "ENFILE"],
  [
    "pdftoppm",
    "unembedded-font.pdf",
    "I/O Error: Could not write: Disk quota exceeded",
    "disk-full",
    "EDQUOT",
  ],
])(
  "service.thumbnail does not cache a resource error that %s reports",
  async (program, name, line, code, errno) => {
    const logDirectory = createTempDirectory();
    const path = createStubProgram(`case "$1" in -version|--version|-v) exit 0;; esac
    mktemp -p ${logDirectory} > /dev/null; echo '${line}' >&2; exit 1`);
    const service = await createTestService(copySamples(name), {
      programs: { [program]: path },
      sandbox: "off",
      logLevel: "silent",
    });
    const expected = { code, message: expect.stringContaining(errno) };
    await expect(service.thumbnail(name)).rejects.toMatchObject(expected);
    const startCount = readdirSync(logDirectory).length;
    await expect(service.thumbnail(name)).rejects.toMatchObject(expected);
    expect(readdirSync(logDirectory).length).toBeGreaterThan(startCount);
  },
);

test("thumbnail reports corrupt if only a tag of the file quotes a resource error", async () => {
  const ffmpeg = createStubProgram(`[ "$1" = -version ] && exit 0
    echo '[info]     title           : Too many open files' >&2; exit 1`);
  await expect(thumbnail(getSamplePath("clip.mp4"), { programs: { ffmpeg } })).rejects.toMatchObject({
    code: "corrupt",
  });
});
