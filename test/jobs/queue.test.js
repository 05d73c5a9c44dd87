// Contract tests for the job queue, run against both backends.
import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterEach, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { startServer } from "../support/built.js";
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
import { startRedis, startWorker } from "../support/redis.js";
import { createNumberedFiles, createStubJobs, createStubProgram, stubFormats } from "../support/stubs.js";

const getCenterColor = async ({ data }) => (await decodePixels(data)).at(0.5, 0.5);
const startedProcesses = [];
afterEach(() => {
  for (const { child } of startedProcesses.splice(0)) child.kill("SIGKILL");
});

describe.each(["local", "redis"])("the %s job queue", (backend) => {
  let redis;
  beforeAll(async () => {
    if (backend === "redis") redis = await startRedis();
  });

  async function startQueueServer(files, overrides = {}) {
    const root = createTempDirectory(files);
    const settings = { formats: stubFormats, concurrency: 2, ...overrides };
    if (redis) {
      const mountPath = join(createTempDirectory(), "mount");
      symlinkSync(root, mountPath);
      startedProcesses.push(await startWorker(redis, ["--root", mountPath], { settings }));
    }
    const server = await startServer(root, { settings: { ...settings, redis: redis?.url } });
    startedProcesses.push(server);
    const requestWithoutWait = (path, query) => server.thumbnail(path, { wait: 0, ...query });
    return { ...server, root, requestWithoutWait };
  }

  test("renders a photo and a directory", async () => {
    const server = await startQueueServer({ "trip/a.png": await createQuadrantImage().png().toBuffer() });
    await expectQuadrants((await server.thumbnail("trip/a.png")).data);
    await expectQuadrants((await server.thumbnail("trip")).data);
  });

  test("admits 32 jobs, runs two at a time, and still serves listings", async () => {
    const jobs = createStubJobs();
    const server = await startQueueServer(createNumberedFiles(33, jobs.gated({ color: GREEN })), {
      queue: { abandonedMs: 120_000 },
    });
    for (let index = 0; index < 32; index++)
      expect((await server.requestWithoutWait(`${index}.job`)).status).toBe(202);
    const rejected = await server.requestWithoutWait("32.job");
    expect([rejected.status, rejected.error.code, rejected.headers.get("retry-after")]).toEqual([
      503,
      "busy",
      "1",
    ]);
    expect((await server.requestWithoutWait(".", { dpr: 2 })).status).toBe(503);
    expect((await server.requestWithoutWait("5.job")).status).toBe(202);
    await expect.poll(jobs.started).toHaveLength(2);
    expect((await (await server.get("/api/list")).json()).entries).toHaveLength(33);

    // A plain <img> cannot retry, so its request also waits for a queue slot.
    const image = server.get(
      "/api/thumbnail",
      { path: "32.job" },
      { headers: { "sec-fetch-dest": "image" } },
    );
    await sleep(100);
    jobs.open();
    expectColor(await getCenterColor({ data: Buffer.from(await (await image).arrayBuffer()) }), GREEN);
    expectColor(await getCenterColor(await server.thumbnail("31.job")), GREEN);
    expect(jobs.getPeakConcurrency()).toBe(2);
  });

  test("shares one job among duplicate requests", async () => {
    const jobs = createStubJobs();
    const server = await startQueueServer({ a: jobs.gated({ color: RED }) });
    const responses = Promise.all(Array.from({ length: 10 }, () => server.thumbnail("a")));
    await expect.poll(jobs.started).toHaveLength(1);
    jobs.open();
    for (const response of await responses) expectColor(await getCenterColor(response), RED);
    expect(jobs.started()).toEqual(["a"]);
  });

  test("caches a failure until the file changes or refresh is set, and logs the error's detail", async () => {
    const jobs = createStubJobs();
    const server = await startQueueServer({ a: jobs.file({ fail: "broken at /secret/place" }) });
    const { status, error } = await server.thumbnail("a");
    expect([status, error.code]).toEqual([422, "corrupt"]);
    expect(error.message).not.toContain("/secret");
    await expect.poll(() => server.output.stderr).toContain("\n");
    expect(
      JSON.parse(server.output.stderr.split("\n").find((line) => line.includes("corrupt"))),
    ).toMatchObject({
      path: "a",
      format: "stand-in",
      detail: "broken at /secret/place",
    });
    expect((await server.requestWithoutWait("a")).status).toBe(422);
    expect(jobs.started()).toHaveLength(1);
    expect((await server.thumbnail("a", { refresh: 1 })).status).toBe(422);
    expect(jobs.started()).toHaveLength(2);
    writeFiles(server.root, { a: jobs.file({ color: BLUE }) });
    expectColor(await getCenterColor(await server.thumbnail("a")), BLUE);
  });

  test("expires a cached failure after queue.failureMs", async () => {
    const jobs = createStubJobs();
    const server = await startQueueServer({ a: jobs.file({ fail: "no" }) }, { queue: { failureMs: 50 } });
    await server.thumbnail("a");
    await sleep(100);
    await server.thumbnail("a");
    expect(jobs.started()).toHaveLength(2);
  });

  test("drops an abandoned queued job, and keeps one with a waiting request", async () => {
    const jobs = createStubJobs();
    const files = { a: jobs.gated(), b: jobs.gated(), left: jobs.file(), awaited: jobs.file() };
    const server = await startQueueServer(files, { queue: { abandonedMs: 300 } });
    const running = [server.thumbnail("a"), server.thumbnail("b")];
    await expect.poll(jobs.started).toHaveLength(2);
    await server.requestWithoutWait("left");
    const awaited = server.thumbnail("awaited");
    const fetchMetrics = async () => (await server.get("/metrics")).text();
    await expect
      .poll(fetchMetrics)
      .toContain('proofsheet_job_failures_total{format="stand-in",code="busy"} 1');
    jobs.open();
    expect((await Promise.all([awaited, ...running])).map(({ status }) => status)).toEqual([200, 200, 200]);
    expect(jobs.started()).not.toContain("left");
    expect((await server.thumbnail("left")).status).toBe(200);
  });

  test("cancels an abandoned running job, keeps one that is polled, and runs the cancelled one again on request", async () => {
    const jobs = createStubJobs();
    const files = {
      abandoned: jobs.gated({ color: RED }),
      polled: jobs.gated(),
      next: jobs.file({ color: GREEN }),
    };
    const server = await startQueueServer(files, { queue: { abandonedMs: 2000 } });
    const pollTimer = setInterval(() => server.requestWithoutWait("polled"), 100);
    onTestFinished(() => clearInterval(pollTimer));
    await expect.poll(() => server.requestWithoutWait("abandoned").then(jobs.started)).toHaveLength(2);
    expectColor(await getCenterColor(await server.thumbnail("next")), GREEN);
    clearInterval(pollTimer);
    jobs.open();
    expect((await server.thumbnail("polled")).status).toBe(200);
    expectColor(await getCenterColor(await server.thumbnail("abandoned")), RED);
    expect(jobs.started().sort()).toEqual(["abandoned", "abandoned", "next", "polled"]);
  });

  test("admits a second client to a full queue, and runs its job before the first client's backlog", async () => {
    const jobs = createStubJobs();
    const server = await startQueueServer(
      { ...createNumberedFiles(6, jobs.gated()), other: jobs.file() },
      { concurrency: 1, queue: { admitted: 6, abandonedMs: 120_000 } },
    );
    const responses = [];
    const fetchMetrics = async () => (await server.get("/metrics")).text();
    for (let index = 0; index < 6; index++) {
      responses.push(
        server.get("/api/thumbnail", { path: `${index}.job` }, { headers: { "sec-fetch-dest": "image" } }),
      );
      await expect.poll(fetchMetrics).toContain(`proofsheet_queue_jobs ${index + 1}`);
    }
    await expect.poll(jobs.started).toHaveLength(1);
    const otherClient = { headers: { cookie: "user=other" } };
    expect((await server.thumbnail("other", { wait: 200 }, otherClient)).status).toBe(202);
    responses.push(server.thumbnail("other", {}, otherClient));
    jobs.open();
    expect((await Promise.all(responses)).map(({ status }) => status)).toEqual(Array(7).fill(200));
    expect(jobs.started().indexOf("other")).toBe(1);
  });

  test("limits slow formats to one slot, and admits a photo when they fill the queue", async () => {
    const startLogPath = join(createTempDirectory({ starts: "" }), "starts");
    const chromium = createStubProgram(`echo >> ${startLogPath}; exec sleep 600`);
    const files = {
      ...createNumberedFiles(32, "<!doctype html><p>Hello", "html"),
      "a.png": await createQuadrantImage().png().toBuffer(),
    };
    const server = await startQueueServer(files, {
      programs: { chromium },
      sandbox: "off",
      queue: { abandonedMs: 120_000 },
      limits: { deadlineMs: { html: 120_000 } },
    });
    for (let index = 0; index < 32; index++)
      expect((await server.requestWithoutWait(`${index}.html`)).status).toBe(202);
    await expect.poll(() => readFileSync(startLogPath, "utf8")).toBe("\n");
    await expectQuadrants((await server.thumbnail("a.png")).data);
    expect(readFileSync(startLogPath, "utf8")).toBe("\n");
  });

  test("applies a deny rule that is added while a request waits", async () => {
    const jobs = createStubJobs();
    const server = await startQueueServer({ a: jobs.gated() });
    const response = server.thumbnail("a");
    await expect.poll(jobs.started).toHaveLength(1);
    writeFiles(server.root, { "proofsheet.json": '{"deny": ["a"]}' });
    jobs.open();
    expect((await response).error.code).toBe("denied");
  });

  test("returns the new image of a file that changes during conversion", async () => {
    const jobs = createStubJobs();
    const server = await startQueueServer({ a: jobs.gated({ color: RED }) });
    const response = server.thumbnail("a");
    await expect.poll(jobs.started).toHaveLength(1);
    writeFiles(server.root, { a: jobs.file({ color: BLUE }) });
    jobs.open();
    expectColor(await getCenterColor(await response), BLUE);
  });

  test("renders again when an asset is added, changed or denied", async () => {
    const server = await startQueueServer({ a: createStubJobs().file({ asset: "ink", color: GREEN }) });
    const expectColorAfterWrite = async (files, color) => {
      writeFiles(server.root, files);
      expectColor(await getCenterColor(await server.thumbnail("a")), color);
    };
    await expectColorAfterWrite({}, GREEN);
    await expectColorAfterWrite({ ink: JSON.stringify(RED) }, RED);
    await expectColorAfterWrite({ ink: JSON.stringify(BLUE) }, BLUE);
    await expectColorAfterWrite({ "proofsheet.json": '{"deny": ["ink"]}' }, GREEN);
    await expectColorAfterWrite({ "proofsheet.json": "{}" }, BLUE);
    expect((await server.thumbnail("a")).headers.get("x-thumbnail-cache")).toBe("memory");
  });

  test("retries after SIGKILL or a single crash, and fails only the file that always crashes", async () => {
    const jobs = createStubJobs();
    const server = await startQueueServer({
      killed: jobs.file({ signal: "SIGKILL", times: 2, color: RED }),
      unlucky: jobs.file({ signal: "SIGSEGV", times: 1, color: GREEN }),
      poison: jobs.file({ signal: "SIGSEGV" }),
      hunted: jobs.file({ signal: "SIGKILL", times: 4, color: BLUE }),
    });
    const [killed, crashedOnce, alwaysCrashed, repeatedlyKilled] = await Promise.all(
      ["killed", "unlucky", "poison", "hunted"].map((path) => server.thumbnail(path)),
    );
    expectColor(await getCenterColor(killed), RED);
    expectColor(await getCenterColor(crashedOnce), GREEN);
    expect(alwaysCrashed.error).toMatchObject({
      code: "corrupt",
      message: expect.stringContaining("crashed"),
    });
    expect(repeatedlyKilled.error.code).toBe("busy");
    expectColor(await getCenterColor(await server.thumbnail("hunted")), BLUE);
  });

  test("fails a job with timeout after deadlineMs, and runs the next job", async () => {
    const files = {
      spin: createStubJobs().file({ spin: true }),
      "a.png": await createQuadrantImage().png().toBuffer(),
    };
    const server = await startQueueServer(files, { limits: { deadlineMs: { "stand-in": 500 } } });
    expect((await server.thumbnail("spin")).error.code).toBe("timeout");
    await expectQuadrants((await server.thumbnail("a.png")).data);
  });
});
