import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, test } from "vitest";
import { resolveSettings } from "../../src/config/settings.ts";
import { Sender } from "../../src/jobs/redis/sender.ts";
import { createStorageConfig } from "../../src/storage/storage-config.ts";
import { createCameraHeic } from "../images/make/camera.js";
import { createQuadrantInput, encodeMedia, extractFrame } from "../media/clips.js";
import { downloadRendition, fetchPlaylistUrls, fetchRenditionUrls } from "../media/streams.js";
import { createConfigFlags, startCli, startServer } from "../support/built.js";
import { createTempDirectory, writeFiles } from "../support/files.js";
import {
  BLUE,
  createQuadrantImage,
  decodePixels,
  expectColor,
  expectQuadrants,
  GREEN,
  RED,
} from "../support/images.js";
import { createTrackedTempDirectory } from "../support/processes.js";
import { startRedis, startWorker } from "../support/redis.js";
import { createStubJobs, stubFormats } from "../support/stubs.js";

let redis;
beforeEach(async () => {
  redis = await startRedis();
});

const startQueueServer = (root, settings, options) =>
  startServer(root, { settings: { formats: stubFormats, redis: redis.url, ...settings }, ...options });
const startQueueWorker = (root, settings) =>
  startWorker(redis, ["--root", root], { settings: { formats: stubFormats, concurrency: 2, ...settings } });
const getCenterColor = async ({ data }) => (await decodePixels(data)).at(0.5, 0.5);

/** Copies `root` to simulate its mount on another machine: different paths and inode numbers, the same timestamps. */
function simulateMount(root) {
  const mount = join(createTempDirectory(), "mount");
  execFileSync("cp", ["-a", root, mount]);
  return mount;
}

test("two servers share one job and start no local converter", async () => {
  const jobs = createStubJobs();
  const root = createTempDirectory({ a: jobs.gated({ color: GREEN }) });
  const temp = createTrackedTempDirectory();
  const servers = await Promise.all(
    [root, simulateMount(root)].map((directory) => startQueueServer(directory, {}, { env: temp.env })),
  );
  await startQueueWorker(simulateMount(root));
  const first = servers[0].thumbnail("a");
  await expect.poll(jobs.started).toEqual(["a"]);
  expect((await servers[1].thumbnail("a", { wait: 2000 })).status).toBe(202);
  const second = servers[1].thumbnail("a");
  jobs.open();
  for (const response of await Promise.all([first, second]))
    expectColor(await getCenterColor(response), GREEN);
  expect([jobs.started(), temp.processes()]).toEqual([["a"], []]);
});

test("a job that one server abandons keeps running while another server waits for it", async () => {
  const jobs = createStubJobs();
  const root = createTempDirectory({
    shared: jobs.gated({ color: GREEN }),
    abandoned: jobs.gated(),
    next: jobs.file(),
  });
  const settings = { queue: { abandonedMs: 1000 } };
  const [leaving, waiting] = await Promise.all([
    startQueueServer(root, settings),
    startQueueServer(root, settings),
    startQueueWorker(root),
  ]);
  const response = waiting.thumbnail("shared");
  await expect.poll(jobs.started).toEqual(["shared"]);
  await leaving.thumbnail("shared", { wait: 0 });
  await expect.poll(() => leaving.thumbnail("abandoned", { wait: 0 }).then(jobs.started)).toHaveLength(2);
  expect((await leaving.thumbnail("next")).status).toBe(200);
  jobs.open();
  expectColor(await getCenterColor(await response), GREEN);
  expect(jobs.started()).toEqual(["shared", "abandoned", "next"]);
});

test("trees with the same file names are isolated, whether identified by content or by name", async () => {
  const jobs = createStubJobs();
  for (const names of [[], ["one", "two"]]) {
    const trees = [RED, BLUE].map((color, index) => ({
      color,
      tree: names[index],
      root: createTempDirectory({ "d/a": jobs.file({ color }) }),
    }));
    await Promise.all(
      trees.map(async ({ color, tree, root }) => {
        const [server, worker] = await Promise.all([
          startQueueServer(root, { tree }),
          startQueueWorker(root, { tree }),
        ]);
        expectColor(await getCenterColor(await server.thumbnail("d/a")), color);
        worker.child.kill();
        await Promise.all([server.stop(), worker.done]);
      }),
    );
  }
});

test("a worker takes no job for a directory that matches only at the top level", async () => {
  const skeleton = createTempDirectory({ "Readme.txt": "Put photos in Photos.", "Photos/.keep": "" });
  writeFileSync(Buffer.from(`${skeleton}/caf\xe9.txt`, "latin1"), "A name that is not UTF-8.");
  const [matchingRoot, otherRoot] = [simulateMount(skeleton), simulateMount(skeleton)];
  writeFiles(matchingRoot, { "Photos/a": createStubJobs().file({ color: GREEN }) });
  writeFiles(otherRoot, { "Photos/b": "Another photo." });
  const [server] = await Promise.all([startQueueServer(matchingRoot), startQueueWorker(otherRoot)]);
  const response = server.thumbnail("Photos/a");
  await expect.poll(() => server.output.stderr).toContain("No worker is listening");
  await startQueueWorker(matchingRoot);
  expectColor(await getCenterColor(await response), GREEN);
});

test("the server's deny rules apply to a page's assets on the worker", async () => {
  const root = createTempDirectory({
    a: createStubJobs().file({ asset: "ink", color: GREEN }),
    ink: JSON.stringify(RED),
  });
  const [server] = await Promise.all([startQueueServer(root, { deny: ["ink"] }), startQueueWorker(root)]);
  expectColor(await getCenterColor(await server.thumbnail("a")), GREEN);
});

test("the server serves cached images and returns busy for others while Redis is down", async () => {
  const photo = await createQuadrantImage().png().toBuffer();
  const root = createTempDirectory({ "a.png": photo, "b.png": photo });
  const [server] = await Promise.all([startQueueServer(root), startQueueWorker(root)]);
  await server.thumbnail("a.png");
  await redis.stop();
  await expect.poll(() => server.output.stderr).toContain("cannot be used");
  await expectQuadrants((await server.thumbnail("a.png")).data);
  expect((await server.thumbnail("b.png")).error).toMatchObject({
    code: "busy",
    message: expect.stringContaining("Redis"),
  });

  expect((await server.stop()).status).toBe(0);
  const restartedServer = await startQueueServer(root, {}, { cacheDir: server.cacheDir });
  await expectQuadrants((await restartedServer.thumbnail("a.png")).data);
  await redis.start();
  await expect.poll(async () => (await restartedServer.thumbnail("b.png")).status).toBe(200);
});

test("a file that repeatedly crashes workers fails without affecting other jobs", async () => {
  const jobs = createStubJobs();
  const root = createTempDirectory({
    poison: jobs.file({ killParent: true, ms: 5000 }),
    innocent: jobs.gated({ color: GREEN }),
  });
  const server = await startQueueServer(root, { queue: { abandonedMs: 120_000 } });
  let isSupervising = true;
  let worker;
  const supervisor = (async () => {
    while (isSupervising) {
      worker = startCli([
        "worker",
        "--redis",
        redis.url,
        "--root",
        root,
        ...createConfigFlags({ formats: stubFormats, concurrency: 2 }),
      ]);
      await worker.done;
    }
  })();
  await server.thumbnail("innocent", { wait: 0 });
  await expect.poll(jobs.started).toEqual(["innocent"]);
  await server.thumbnail("poison", { wait: 0 });
  await expect.poll(jobs.started).toContain("poison");
  jobs.open();
  await expect
    .poll(async () => (await server.thumbnail("poison")).error?.code, { timeout: 150_000 })
    .toBe("internal");
  expectColor(await getCenterColor(await server.thumbnail("innocent")), GREEN);
  isSupervising = false;
  worker.child.kill();
  await supervisor;
});

test("a worker encodes stream segments", async () => {
  const root = createTempDirectory({ "a.avi": await encodeMedia("avi", createQuadrantInput()) });
  const server = await startQueueServer(root);
  await startQueueWorker(simulateMount(root));
  const { path } = await downloadRendition((await fetchRenditionUrls(server.url, { path: "a.avi" }))[360]);
  await expectQuadrants(await extractFrame(path), 40);
});

test("a draft from a worker has status 203 and is not cached", async () => {
  const root = createTempDirectory({ "a.heic": await createCameraHeic() });
  const [server] = await Promise.all([startQueueServer(root), startQueueWorker(root)]);
  const draft = await server.thumbnail("a.heic", {}, { headers: { "x-thumbnail-draft": "1" } });
  const final = await server.thumbnail("a.heic");
  expect([draft.status, final.status, final.headers.get("content-type")]).toEqual([203, 200, "image/webp"]);
  for (const { data } of [draft, final]) await expectQuadrants(data);
});

test("Sender.run does not send a job whose dequeue signal is already aborted", async () => {
  const sender = await Sender.open(
    createStorageConfig(createTempDirectory(), resolveSettings({})),
    redis.url,
    () => {},
  );
  const job = { task: "collage", tiles: [], resources: { workerType: "general" } };
  await expect(sender.run(job, { dequeueSignal: AbortSignal.abort("left") })).rejects.toBe("left");
  await sender.close();
});

test("the server limits concurrent segment jobs to half its concurrency", async () => {
  const root = createTempDirectory({ "a.avi": await encodeMedia("avi", createQuadrantInput()) });
  const [server, worker] = await Promise.all([
    startQueueServer(root, { concurrency: 4 }),
    startQueueWorker(root),
  ]);
  const [segment] = await fetchPlaylistUrls((await fetchRenditionUrls(server.url, { path: "a.avi" }))[360]);
  worker.child.kill("SIGKILL");
  await worker.done;
  const controller = new AbortController();
  const rejectedStatuses = [];
  // Two requests are sent to workers and 64 are queued.
  for (let count = 0; count < 70; count++)
    fetch(segment, { signal: controller.signal }).then(
      ({ status }) => rejectedStatuses.push(status),
      () => {},
    );
  await expect.poll(() => rejectedStatuses).toEqual([503, 503, 503, 503]);
  controller.abort();
});

test("every command that takes a Redis URL removes it from its process title", async () => {
  const [originals, derived] = [createTempDirectory({ "a.txt": "Text" }), createTempDirectory()];
  const commands = [
    ["worker", "--root", createTempDirectory()],
    ["warm", originals, "--cache-dir", createTempDirectory()],
    ["sync", originals, derived, "--watch"],
  ].map((args) => ({ name: args[0], ...startCli([...args, `--redis=${redis.url}`]) }));
  for (const { name, child, done } of commands) {
    const readCommandLine = () => readFileSync(`/proc/${child.pid}/cmdline`, "utf8").replaceAll("\0", "");
    await expect.poll(readCommandLine).toBe(`proofsheet ${name}`);
    child.kill("SIGKILL");
    await done;
  }
});
