import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { popplerOnlyPdf } from "../documents/make-pdf.js";
import { startServer } from "../support/built.js";
import { createTempDirectory, getSamplePath, writeFiles } from "../support/files.js";
import { createQuadrantImage, expectQuadrants, measureContrast } from "../support/images.js";
import { createTrackedTempDirectory, killProcess, listOpenFiles } from "../support/processes.js";
import { createStubJobs, createStubProgram, stubFormats } from "../support/stubs.js";

const samples = Object.fromEntries(
  ["page.pdf", "clip.mp4", "letter.docx", "page.html", "photo.jpg"].map((name) => [
    name,
    name === "page.pdf" ? popplerOnlyPdf : readFileSync(getSamplePath(name)),
  ]),
);
const sampleByProgram = {
  pdftoppm: "page.pdf",
  ffmpeg: "clip.mp4",
  chromium: "page.html",
  soffice: "letter.docx",
};

async function startTrackedServer(files, settings = {}, env = {}) {
  const temp = createTrackedTempDirectory();
  const root = createTempDirectory({ ...files, "good.png": await createQuadrantImage().png().toBuffer() });
  const server = await startServer(root, {
    settings: { formats: stubFormats, idleMs: 300, ...settings },
    env: { ...temp.env, ...env },
  });
  return {
    ...server,
    temp,
    root,
    /**
     * Expects that a valid file still renders, and that idle children leak no process, temporary file or descriptor.
     */
    async expectRecovered() {
      await expectQuadrants((await server.thumbnail("good.png")).data);
      await temp.expectNoLeaks();
      await expect.poll(() => listOpenFiles(server.child.pid, root)).toEqual([]);
      expect((await server.stop()).status).toBe(0);
    },
  };
}

test.each(Object.keys(sampleByProgram))("a hanging %s is killed with its children", async (name) => {
  const programs = { [name]: createStubProgram("sleep 600 & sleep 600") };
  const limits = { deadlineMs: { pdf: 1500, video: 1500, html: 1500, office: 1500 } };
  const server = await startTrackedServer(samples, { programs, limits, sandbox: "off" });
  expect((await server.thumbnail(sampleByProgram[name])).error.code).toBe("timeout");
  await server.expectRecovered();
});

test.each(Object.keys(sampleByProgram))("a crash of %s fails only that file", async (name) => {
  const programs = { [name]: createStubProgram("echo last words >&2; kill -SEGV $$") };
  const server = await startTrackedServer(samples, { programs, sandbox: "off" });
  expect((await server.thumbnail(sampleByProgram[name])).status).toBe(422);
  await expect.poll(() => server.output.stderr).toContain("last words");
  await server.expectRecovered();
});

test.each(["pdftoppm", "ffmpeg"])("%s is stopped when it writes unlimited output", async (name) => {
  const server = await startTrackedServer(samples, {
    programs: { [name]: createStubProgram("exec yes") },
    limits: { outputBytes: "8M" },
  });
  // FFmpeg's frames are parsed as they arrive, so the output fails as an invalid frame before it reaches `outputBytes`.
  const code = name === "ffmpeg" ? "internal" : "too-large";
  expect((await server.thumbnail(sampleByProgram[name])).error.code).toBe(code);
  await server.expectRecovered();
});

test("errors for missing converters include the install command, and other formats still work", async () => {
  const server = await startTrackedServer(samples, {}, { PATH: "/nonexistent" });
  await expect.poll(() => server.output.stdout).toContain("Missing  FFmpeg");
  for (const path of Object.values(sampleByProgram)) {
    const { status, error } = await server.thumbnail(path);
    expect([status, error.code]).toEqual([422, "converter-missing"]);
    expect(error.message).toContain(error.install);
  }
  await server.expectRecovered();
});

test("a child that exceeds limits.residentBytes is stopped", async () => {
  const files = {
    hog: createStubJobs().gated({ allocateBytes: 400 * 1024 ** 2, createsTempFileAndProcess: true }),
  };
  const server = await startTrackedServer(files, { limits: { residentBytes: "300M" } });
  expect((await server.thumbnail("hog")).error).toMatchObject({
    code: "too-large",
    message: expect.stringContaining("memory"),
  });
  await server.expectRecovered();
});

test("converters do not inherit the server's environment", async () => {
  const pdftoppm = createStubProgram("env >&2; cat /proc/$PPID/environ >&2; exit 1");
  const server = await startTrackedServer(samples, { programs: { pdftoppm } }, { API_SECRET: "hunter2" });
  await server.thumbnail("page.pdf");
  await expect.poll(() => server.output.stderr).toContain("TMPDIR=");
  expect(server.output.stderr).not.toContain("hunter2");
});

test("killed persistent engines are restarted", async () => {
  const server = await startTrackedServer(samples, { idleMs: 60_000 });
  async function renderAllSamples() {
    writeFiles(server.root, samples);
    for (const path of Object.keys(samples)) {
      expect(await measureContrast((await server.thumbnail(path)).data), path).toBeGreaterThan(5);
    }
  }
  await renderAllSamples();
  for (const commandPattern of [/child\.js/, /^(?!.*(child\.js|reaper))/]) {
    for (const { pid, command } of server.temp.processes())
      if (commandPattern.test(command)) killProcess(pid);
    await renderAllSamples();
  }
  await server.stop();
  await server.temp.expectNoLeaks();
});

test("SIGKILL of the server ends all descendants, including a child in a busy loop", async () => {
  const jobs = createStubJobs();
  const server = await startTrackedServer(
    { ...samples, spin: jobs.file({ spin: true, createsTempFileAndProcess: true }) },
    { idleMs: 60_000 },
  );
  for (const path of Object.keys(samples)) expect((await server.thumbnail(path)).status).toBe(200);
  await server.thumbnail("spin", { wait: 0 });
  await expect.poll(jobs.started).toEqual(["spin"]);
  expect(server.temp.processes().length).toBeGreaterThan(6);
  server.child.kill("SIGKILL");
  await server.temp.expectNoLeaks();
});

test("SIGTERM lets a pending request finish, ends event streams and exits with status 0", async () => {
  const jobs = createStubJobs();
  const server = await startTrackedServer({ a: jobs.gated() });
  const events = await server.get("/api/events");
  const response = server.thumbnail("a");
  await expect.poll(jobs.started).toEqual(["a"]);
  const stopped = server.stop();
  expect(await events.text()).toContain("ready");
  jobs.open();
  expect([(await response).status, (await stopped).status]).toEqual([200, 0]);
  await server.temp.expectNoLeaks();
});

test("client disconnects leak no file descriptors", async () => {
  const jobs = createStubJobs();
  const server = await startTrackedServer({ a: jobs.gated(), large: Buffer.alloc(64 * 1024 ** 2) });
  const controller = new AbortController();
  const init = { signal: controller.signal };
  const waiting = server.thumbnail("a", {}, init).catch(() => "left");
  await Promise.all([server.get("/api/raw", { path: "large" }, init), server.get("/api/events", {}, init)]);
  await server.get("/api/raw", { path: "large" }, { method: "HEAD" });
  await expect.poll(jobs.started).toEqual(["a"]);
  // The running job's file, the download and the watched directory.
  expect(listOpenFiles(server.child.pid, server.root)).toHaveLength(3);
  controller.abort();
  expect(await waiting).toBe("left");
  jobs.open();
  await server.expectRecovered();
});
