// Tests the parent against a child that runs hostile code for one file.
import { spawn } from "node:child_process";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, onTestFinished, test, vi } from "vitest";
import { startConnectionCounter } from "../documents/support.js";
import { createTempDirectory } from "../support/files.js";
import { createQuadrantImage, expectQuadrants } from "../support/images.js";
import { createPatchedPackage } from "./support.js";

/**
 * Starts a service whose children run the async function body `code`, and not the job, for a file named "hostile.*". It
 * can call `send(message)`, `await request(call)` and `report(value)`, which fails the job with `value` as its message.
 */
async function startHostileService(code, options = {}) {
  const directory = createPatchedPackage(`{
    const fs = await import("node:fs");
    const loadLibc = async () => (await import("koffi")).default.load(null);
    const send = (message) => {
      const frame = Buffer.from(" ".repeat(8) + JSON.stringify(message));
      frame.writeBigUInt64LE(BigInt(frame.length - 8));
      fs.writeSync(3, frame);
    };
    const report = (value) => send({ type: "failed", error: { code: "corrupt", message: JSON.stringify(value) } });
    const request = (call) => new Promise((resolve) => {
      process.stdin.once("data", (frame) => resolve(JSON.parse(frame.toString("utf8", 8, 8 + frame.readUInt32LE())).value));
      send({ type: "file-request", id: 1, call });
    });
    const [readMessages] = process.stdin.listeners("data");
    let isHostile = false;
    process.stdin.off("data", readMessages).on("data", async (chunk) => {
      if (isHostile) return;
      isHostile = chunk.includes("hostile.");
      if (!isHostile) return readMessages(chunk);
      ${code}
    });
  }`);
  const image = await createQuadrantImage().png().toBuffer();
  const files = {
    "hostile.png": image,
    "hostile.html": "<p>a",
    "a.png": image,
    ".env": "text",
    "style.css": "p {}",
  };
  const root = createTempDirectory(files);
  const { createService } = await import(pathToFileURL(join(directory, "dist/index.js")));
  const service = await createService({ root, cacheDir: createTempDirectory(), concurrency: 1, ...options });
  onTestFinished(() => service.close());
  const readReport = (path) => service.thumbnail(path).catch(({ message }) => JSON.parse(message));
  return { service, root, readReport };
}

test.each([
  ["bytes that are no frame", `fs.writeSync(3, Buffer.alloc(64, 255));`],
  ["a frame that is no JSON", `fs.writeSync(3, Buffer.from([1, 0, 0, 0, 0, 0, 0, 0, 123]));`],
  ["null", "send(null);"],
  ["an unknown type", `send({ type: "constructor" });`],
  ["an unknown error code", `send({ type: "failed", error: { code: "toString", message: "" } });`],
  ["a byte array past its frame", `send({ type: "done", result: { $bytes: 9 } });`],
  ["a result of another shape", `send({ type: "done", result: { images: [{ data: "/etc/passwd" }] } });`],
  ["a reservation that is no number", `send({ type: "reserve-memory", bytes: "1" });`],
  [
    "a read of a file that it was not given",
    `request({ method: "read", fileId: 1, position: 0, length: 1 });`,
  ],
  ["a read past the length limit", `request({ method: "read", fileId: 0, position: 0, length: 2 ** 31 });`],
  [
    "too many calls",
    `for (let count = 0; count < 9999; count++) send({ type: "reserve-memory", bytes: 1 }), send({ type: "file-request", id: 1, call: { method: "read", fileId: 0, position: 0, length: 9999 } });`,
  ],
])("a child that sends %s fails its job as internal, and is replaced", async (_name, code) => {
  const { service } = await startHostileService(code);
  await expect(service.thumbnail("hostile.png")).rejects.toMatchObject({ code: "internal" });
  // The hostile child ignores every later job.
  await expectQuadrants((await service.thumbnail("a.png")).data);
});

test("a child that calls ptrace is killed", async () => {
  const { service } = await startHostileService(
    `(await loadLibc()).func("long ptrace(long, long, long, long)")(0, 0, 0, 0); report(0);`,
  );
  await expect(service.thumbnail("hostile.png")).rejects.toThrow("SIGSYS");
});

test.each([
  ["a photo", "hostile.png", []],
  ["a web page", "hostile.html", ["style.css"]],
])("the parent opens only the assets that %s may load", async (_name, path, expectedPaths) => {
  const canary = join(createTempDirectory({ canary: "text" }), "canary");
  const { readReport } = await startHostileService(
    `const opened = [];
    for (const path of ["style.css", ".env", "../canary", ${JSON.stringify(canary)}])
      if (await request({ method: "openAsset", path })) opened.push(path);
    report(opened);`,
    { assets: true },
  );
  expect(await readReport(path)).toEqual(expectedPaths);
});

test("the parent kills no process outside a child's group for it", async () => {
  const bystander = spawn("sleep", ["600"]);
  onTestFinished(() => bystander.kill());
  const { readReport } = await startHostileService(
    `send({ type: "kill", pid: ${bystander.pid} }); report("sent");`,
  );
  expect(await readReport("hostile.png")).toBe("sent");
  expect(readFileSync(`/proc/${bystander.pid}/stat`, "latin1")).toMatch(/\) [RS] /);
});

test("a child cannot change an original through its descriptor", async () => {
  const { readReport, root } = await startHostileService(`
    const listFds = () => fs.readdirSync("/proc/self/fd").map(Number);
    const attempt = (action) => { try { return action(); } catch {} };
    readMessages(chunk);
    const fd = listFds().find((number) => attempt(() => fs.readlinkSync("/proc/self/fd/" + number).endsWith("hostile.png")));
    attempt(() => fs.fchmodSync(fd, 0o777));
    attempt(() => fs.futimesSync(fd, 1, 1));
    attempt(() => fs.ftruncateSync(fd, 1));
    attempt(() => fs.writeFileSync("/proc/self/fd/" + fd, "a"));
    attempt(() => fs.linkSync("/proc/self/fd/" + fd, process.env.TMPDIR + "/link"));
    report(fd > 3);`);
  const readStats = () => {
    const { mode, size, mtimeMs, ctimeMs, nlink } = statSync(join(root, "hostile.png"));
    return { mode, size, mtimeMs, ctimeMs, nlink };
  };
  const initialStats = readStats();
  expect(await readReport("hostile.png")).toBe(true);
  expect(readStats()).toEqual(initialStats);
});

test("a child cannot allocate past the hard memory limit, or raise it", async () => {
  const { readReport } = await startHostileService(
    `const libc = await loadLibc();
    const raiseResult = libc.func("int setrlimit(int, void *)")(2, new BigUint64Array([-1n, -1n]));
    const allocate = libc.func("void *malloc(size_t)");
    report([raiseResult, Boolean(allocate(2 ** 28)), Boolean(allocate(2 ** 32))]);`,
    { limits: { residentBytes: "512M" } },
  );
  expect(await readReport("hostile.png")).toEqual([-1, true, false]);
});

test("a child that lets its own socket call through cannot connect with TCP Fast Open", async () => {
  vi.stubEnv("PROOFSHEET_LANDLOCK_ABI", "3");
  onTestFinished(() => vi.unstubAllEnvs());
  const server = await startConnectionCounter("");
  const { readReport } = await startHostileService(`
    const libc = await loadLibc();
    const ioctl = libc.func("int ioctl(int, unsigned long, void *)");
    const { listenerFd } = JSON.parse(process.env.PROOFSHEET_CONFINEMENT);
    const socket = new Promise((resolve) => libc.func("int socket(int, int, int)").async(2, 0x80001, 6, (_, fd) => resolve(fd)));
    const notification = Buffer.alloc(80);
    ioctl(listenerFd, 0xc0502100, notification);
    ioctl(listenerFd, 0xc0182101, new BigInt64Array([notification.readBigInt64LE(), 0n, 1n << 32n]));
    const address = Buffer.from([2, 0, 0, 0, 127, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0]);
    address.writeUInt16BE(${new URL(server.url).port}, 2);
    const sendto = libc.func("long sendto(int, const char *, size_t, int, void *, int)");
    report([(await socket) > 0, sendto(await socket, "a", 1, 0x20000000, address, 16)]);`);
  expect([await readReport("hostile.png"), server.connections]).toEqual([[true, -1], 0]);
});
