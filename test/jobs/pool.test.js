// Tests the pool, its watchdog and retries, with fake children and fake timers.
import { availableParallelism } from "node:os";
import fc from "fast-check";
import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { createShutdownError, ProofsheetError } from "../../src/common/errors.ts";
import { MiB } from "../../src/common/units.ts";
import { resolveSettings } from "../../src/config/settings.ts";
import { createLocalJobRunner } from "../../src/jobs/local-runner.ts";
import { Pool } from "../../src/jobs/pool.ts";
import { Scheduler } from "../../src/jobs/scheduler.ts";
import { IDLE_CHILD_BYTES } from "../../src/platform/memory.ts";

vi.mock("../../src/platform/memory.ts", async (original) => ({
  ...(await original()),
  getHardMemoryLimit: () => 4000 * 1024 ** 2,
  getAvailableMemory: () => 1000 * 1024 ** 2,
}));

vi.mock("node:os", async (original) => ({ ...(await original()), availableParallelism: vi.fn() }));

beforeEach(() => {
  vi.useFakeTimers();
  availableParallelism.mockReturnValue(2);
});
afterEach(() => vi.useRealTimers());

const runTimers = (ms = 0) => vi.advanceTimersByTimeAsync(ms);
const createError = (retryable) => new ProofsheetError("busy", "It failed.", { retryable });
/** The memory that these tests' default `memory` setting leaves for children, in MiB. */
const MAX_CHILDREN_MIB = 1000;

/** Sizes are in MiB, and include the child's baseline memory. */
class FakeChild {
  isAlive = true;
  residentBytes = 0;
  jobCount = 0;
  /** The RSS that the next measurement reports, in MiB. */
  nextResidentMib = 0;
  /** The bytes that the pool has reserved for this child. */
  reservedBytes = IDLE_CHILD_BYTES;
  exited = new Promise((resolve) => {
    this.end = resolve;
  });

  constructor(workerType, attempts) {
    Object.assign(this, { workerType, attempts });
  }

  canRun(job, { programs }) {
    return job.resources.workerType === this.workerType && programs.ffmpeg === this.programs?.ffmpeg;
  }

  run({ job, settings, signal, onReserveMemory, onProgress }) {
    if (this.job || !this.isAlive) throw new Error("The child is not free.");
    Object.assign(this, {
      job,
      onReserveMemory,
      onProgress,
      programs: settings.programs,
      reservedBytes: IDLE_CHILD_BYTES + job.resources.memory,
      jobCount: this.jobCount + 1,
    });
    this.attempts.push({
      path: job.path,
      isExclusive: job.resources.isExclusive,
      limit: settings.limits.residentBytes,
    });
    const onAbort = () => this.stop(signal.reason);
    signal?.addEventListener("abort", onAbort);
    return new Promise((resolve, reject) => {
      this.finish = (error) => {
        signal?.removeEventListener("abort", onAbort);
        Object.assign(this, { job: undefined, isReserving: false, reservedBytes: IDLE_CHILD_BYTES });
        error ? reject(error) : resolve("done");
      };
    });
  }

  reserve(size) {
    const { job } = this;
    Object.assign(this, { isReserving: true, reservedBytes: IDLE_CHILD_BYTES });
    this.onReserveMemory(size * MiB - IDLE_CHILD_BYTES).then(
      () => this.job === job && Object.assign(this, { isReserving: false, reservedBytes: size * MiB }),
      (error) => this.job === job && this.finish(error),
    );
  }

  async stop(reason = createShutdownError()) {
    this.isAlive = false;
    if (this.job) this.finish(reason);
    this.end();
  }

  async measureMemory() {
    this.residentBytes = this.nextResidentMib * MiB;
  }
}

/** `addCaller` returns a second caller of the same scheduler. Its `add` and `close` apply to its own jobs. */
function createPool(options) {
  const [children, attempts, outcomes] = [[], [], {}];
  const startChild = vi.fn((workerType) => children[children.push(new FakeChild(workerType, attempts)) - 1]);
  const scheduler = new Scheduler(startChild);
  function addCaller(callerOptions, groupId) {
    const pool = new Pool(resolveSettings({ memory: "1080M", ...callerOptions }), { scheduler, groupId });
    const jobs = createLocalJobRunner({}, pool);
    return {
      close: jobs.close,
      add(
        path,
        { canReduceMemory, workerType = "general", size = 100, isExclusive, format, ...options } = {},
      ) {
        const recordOutcome = (outcome) => Object.assign(outcomes, { [path]: outcome });
        const resources = { workerType, memory: size * MiB - IDLE_CHILD_BYTES, isExclusive, canReduceMemory };
        jobs.run({ task: "test", path, format, resources }, options).then(recordOutcome, recordOutcome);
        return runTimers();
      },
    };
  }
  const listBusyChildren = () => children.filter(({ job }) => job);
  const findChild = (path) => listBusyChildren().find(({ job }) => job.path === path);
  return {
    ...{ children, attempts, outcomes, startChild, listBusyChildren, findChild, addCaller },
    ...addCaller(options),
    listRunningPaths: () =>
      listBusyChildren()
        .map(({ job }) => job.path)
        .sort(),
    finish(path, error) {
      findChild(path).finish(error);
      return runTimers();
    },
    reserve(path, size) {
      findChild(path).reserve(size);
      return runTimers();
    },
  };
}

describe("Pool scheduling", () => {
  test("fills slots in arrival order, and reuses children", async () => {
    const pool = createPool();
    for (const path of "abcd") await pool.add(path);
    expect(pool.listRunningPaths()).toEqual(["a", "b"]);
    await pool.finish("b");
    expect(pool.listRunningPaths()).toEqual(["a", "c"]);
    expect(pool.outcomes).toEqual({ b: "done" });
    expect(pool.children).toHaveLength(2);
  });

  test("prefers the idle child that last had the file, and otherwise the most recently used", async () => {
    const pool = createPool();
    for (const path of "ab") await pool.add(path);
    const [first, second] = pool.children;
    for (const path of "ab") await pool.finish(path);
    await pool.add("a");
    expect(pool.findChild("a")).toBe(first);
    await pool.finish("a");
    await pool.add("c");
    expect(pool.findChild("c")).toBe(first);
    await pool.add("a");
    expect(pool.findChild("a")).toBe(second);
  });

  test("runs later jobs before a low-priority job", async () => {
    const pool = createPool({ concurrency: 1 });
    for (const path of "abc") await pool.add(path, { isLowPriority: () => path === "b" });
    await pool.finish("a");
    expect(pool.listRunningPaths()).toEqual(["c"]);
  });

  test("shares one slot between the office and browser worker types, each with its own child", async () => {
    const pool = createPool();
    for (const workerType of ["office", "browser", "general"]) await pool.add(workerType, { workerType });
    expect(pool.listRunningPaths()).toEqual(["general", "office"]);
    await pool.finish("office");
    expect(pool.findChild("browser")).toMatchObject({ workerType: "browser", jobCount: 1 });
  });

  test("runs an exclusive job in a new child after earlier jobs, and blocks later jobs", async () => {
    const pool = createPool();
    for (const path of "abc") await pool.add(path, { isExclusive: path === "b" });
    expect(pool.listRunningPaths()).toEqual(["a"]);
    await pool.finish("a");
    expect(pool.listRunningPaths()).toEqual(["b"]);
    expect(pool.children.map(({ isAlive }) => isAlive)).toEqual([false, true]);
  });
});

describe("Pool memory accounting", () => {
  test("queues a large job until memory is free, and does not let a small job overtake it", async () => {
    const pool = createPool({ concurrency: 3 });
    for (const [path, size] of Object.entries({ a: 600, b: 600, c: 100 })) await pool.add(path, { size });
    expect(pool.listRunningPaths()).toEqual(["a"]);
    await pool.finish("a");
    expect(pool.listRunningPaths()).toEqual(["b", "c"]);
  });

  test("grants a waiting reservation before it starts new jobs", async () => {
    const pool = createPool({ concurrency: 3 });
    await pool.add("a", { size: 500 });
    await pool.add("b");
    await pool.reserve("b", 600);
    await pool.add("c");
    expect([pool.findChild("b").isReserving, pool.listRunningPaths()]).toEqual([true, ["a", "b"]]);
    await pool.finish("a");
    expect([pool.findChild("b").isReserving, pool.listRunningPaths()]).toEqual([false, ["b", "c"]]);
  });

  test("rejects a reservation over the limit immediately, and reports the required memory", async () => {
    const pool = createPool();
    await pool.add("a");
    await pool.reserve("a", 1968);
    expect(pool.outcomes.a).toMatchObject({ code: "too-large", message: expect.stringContaining("2 GiB") });
  });

  test("defaults to half of the available memory, and runs a larger job exclusively", async () => {
    const pool = createPool({ memory: undefined });
    for (const path of "ab") await pool.add(path, { size: 300 });
    await pool.reserve("a", 3000);
    expect([pool.findChild("a").isReserving, pool.listRunningPaths()]).toEqual([false, ["a"]]);
  });

  test("restarts the newer job when two reservations deadlock", async () => {
    const pool = createPool();
    for (const path of "ab") await pool.add(path);
    for (const path of "ab") await pool.reserve(path, MAX_CHILDREN_MIB);
    expect([pool.findChild("a").isReserving, pool.listRunningPaths()]).toEqual([false, ["a"]]);
    await pool.finish("a");
    expect(pool.findChild("b").job.resources.isExclusive).toBe(true);
  });

  test("stops the job furthest over its reservation, and retries it exclusively", async () => {
    const pool = createPool();
    await pool.add("within", { size: 700 });
    await pool.add("over");
    pool.findChild("within").nextResidentMib = 700;
    pool.findChild("over").nextResidentMib = 400;
    await runTimers(200);
    expect(pool.listRunningPaths()).toEqual(["within"]);
    await pool.finish("within");
    expect(pool.findChild("over").job.resources.isExclusive).toBe(true);
  });

  test.each([
    [{}, "the memory setting"],
    [{ memory: "3G", limits: { residentBytes: "500M" } }, "limits.residentBytes"],
  ])("fails a single job that exceeds its limit without a retry: %o", async (settings, limit) => {
    const pool = createPool(settings);
    await pool.add("a");
    pool.findChild("a").nextResidentMib = MAX_CHILDREN_MIB + 1;
    await runTimers(200);
    expect(pool.outcomes.a).toMatchObject({ code: "too-large", message: expect.stringContaining(limit) });
  });
});

describe("an idle child", () => {
  test("exits idleMs after its last job", async () => {
    const pool = createPool({ idleMs: 1000 });
    for (const path of "ab") {
      await pool.add(path);
      await pool.finish(path);
      await runTimers(999);
    }
    expect(pool.children).toMatchObject([{ isAlive: true }]);
    await runTimers(1);
    expect(pool.children).toMatchObject([{ isAlive: false }]);
  });

  test("is stopped to free memory, least recently used first", async () => {
    const pool = createPool();
    for (const workerType of ["office", "browser", "office"]) {
      await pool.add(workerType, { workerType });
      await pool.finish(workerType);
    }
    await pool.add("large", { size: 900 });
    expect(pool.children.filter(({ isAlive }) => isAlive).map(({ workerType }) => workerType)).toEqual([
      "office",
      "general",
    ]);
  });
});

describe("Pool cancellation", () => {
  test.each([
    ["signal", ["a", "b"], "c"],
    ["dequeueSignal", ["b"], "a"],
    ["abandonSignal", ["b"], "a"],
  ])("aborting %s cancels the jobs %o", async (option, stopped, next) => {
    const [pool, controller] = [createPool({ concurrency: 1 }), new AbortController()];
    for (const path of "ab") await pool.add(path, { [option]: controller.signal });
    await pool.add("c");
    controller.abort("gone");
    await pool.add("late", { [option]: controller.signal });
    expect(pool.outcomes).toEqual(Object.fromEntries([...stopped, "late"].map((path) => [path, "gone"])));
    expect(pool.listRunningPaths()).toEqual([next]);
  });

  test("close() stops every child, and rejects running, queued and later jobs", async () => {
    const pool = createPool({ concurrency: 1 });
    for (const path of "ab") await pool.add(path);
    await pool.close();
    await pool.add("c");
    expect(pool.outcomes).toEqual({
      a: createShutdownError(),
      b: createShutdownError(),
      c: createShutdownError(),
    });
    expect(pool.children).toMatchObject([{ isAlive: false }]);
  });

  test("a spawn failure rejects only that job", async () => {
    const [pool, error] = [createPool(), createError()];
    pool.startChild.mockThrowOnce(error);
    for (const path of "ab") await pool.add(path);
    expect([pool.outcomes, pool.listRunningPaths()]).toEqual([{ a: error }, ["b"]]);
  });
});

describe("an abandoned job that is running", () => {
  async function startJob(options) {
    const [pool, controller] = [createPool(), new AbortController()];
    await pool.add("a", { abandonSignal: controller.signal, ...options });
    return { pool, abandonJob: () => controller.abort("abandoned") };
  }

  test.each([
    [{}, 1000],
    [{ isLarge: true }, 500],
    [{ workerType: "office" }, 5000],
  ])("with %o is cancelled once it has run for %d ms", async (options, graceMs) => {
    const { pool, abandonJob } = await startJob(options);
    abandonJob();
    await runTimers(graceMs - 1);
    expect(pool.listRunningPaths()).toEqual(["a"]);
    await runTimers(1);
    expect([pool.outcomes, pool.children[0].isAlive]).toEqual([{ a: "abandoned" }, false]);
  });

  test.each([
    [0.5, []],
    [0.95, ["a"]],
  ])("at the progress %d leaves %o running for one more period", async (progress, expectedPaths) => {
    const { pool, abandonJob } = await startJob();
    await runTimers(10_000);
    pool.findChild("a").onProgress(progress);
    abandonJob();
    await runTimers(999);
    expect(pool.listRunningPaths()).toEqual(expectedPaths);
    await runTimers(1);
    expect(pool.outcomes).toEqual({ a: "abandoned" });
  });

  test("keeps its child if it finishes first", async () => {
    const { pool, abandonJob } = await startJob();
    abandonJob();
    await pool.finish("a");
    await pool.add("b");
    await runTimers(10_000);
    expect([pool.outcomes, pool.listRunningPaths(), pool.children.length]).toEqual([{ a: "done" }, ["b"], 1]);
  });
});

describe("Pool fairness", () => {
  async function finishAll(pool) {
    while (pool.listRunningPaths().length > 0) await pool.finish(pool.listRunningPaths()[0]);
    return pool.attempts.map(({ path }) => path).join(" ");
  }

  test("clients take turns", async () => {
    const pool = createPool({ concurrency: 1 });
    for (const path of ["a1", "a2", "a3", "b1", "b2", "c1"]) await pool.add(path, { clientId: path[0] });
    expect(await finishAll(pool)).toBe("a1 b1 c1 a2 b2 a3");
  });

  test("one client's formats take turns, within that client's turns", async () => {
    const pool = createPool({ concurrency: 1 });
    for (const path of ["ax1", "ax2", "ay1", "az1", "bx1", "bx2"])
      await pool.add(path, { clientId: path[0], format: path[1] });
    expect(await finishAll(pool)).toBe("ax1 bx1 ay1 bx2 az1 ax2");
  });

  test("a free slot goes to the client with the fewest running jobs", async () => {
    const pool = createPool({ concurrency: 2 });
    for (const path of ["a1", "b1", "a2", "b2"]) await pool.add(path, { clientId: path[0] });
    await pool.finish("b1");
    expect(pool.listRunningPaths()).toEqual(["a1", "b2"]);
  });

  test.each([[{ clientId: "b", isLarge: true }], [{ clientId: "a" }]])(
    "a job with %o takes an extra slot when long-running jobs hold all others",
    async (options) => {
      const [pool, onNoIdleChild] = [createPool(), vi.fn()];
      for (const path of ["a1", "a2", "a3"])
        await pool.add(path, { clientId: "a", isLarge: true, onNoIdleChild });
      await pool.add("other", options);
      await runTimers(499);
      expect(pool.listRunningPaths()).toEqual(["a1", "a2"]);
      await runTimers(1);
      expect([pool.listRunningPaths(), onNoIdleChild.mock.calls]).toEqual([["a1", "a2", "other"], []]);
    },
  );

  test("there are two extra slots, and none beyond a concurrency that is set", async () => {
    for (const [concurrency, expectedPaths] of [
      [undefined, ["a", "b", "c", "d"]],
      [2, ["a", "b"]],
    ]) {
      const pool = createPool({ concurrency });
      for (const path of "abcde") await pool.add(path, { clientId: path });
      await runTimers(60_000);
      expect(pool.listRunningPaths()).toEqual(expectedPaths);
    }
  });

  test("onNoIdleChild is called once when no child is left for an extra slot, and an idle child is then used at once", async () => {
    const [pool, onNoIdleChild] = [createPool(), vi.fn()];
    for (const path of ["a1", "a2", "a3"])
      await pool.add(path, { clientId: "a", isLarge: true, onNoIdleChild });
    await runTimers(500);
    await pool.add("warm-up");
    for (const path of ["warm-up", "a1"]) await pool.finish(path);
    await pool.add("photo", { clientId: "a" });
    expect(pool.listRunningPaths()).toEqual(["a2", "a3", "photo"]);
    await pool.finish("photo");
    await runTimers(500);
    expect(onNoIdleChild).toHaveBeenCalledOnce();
  });

  test.each([
    [1, 0],
    [2, 1],
  ])(
    "with concurrency %d, one long-running job calls onNoIdleChild %d times",
    async (concurrency, callCount) => {
      const onNoIdleChild = vi.fn();
      await createPool({ concurrency }).add("a", { onNoIdleChild });
      await runTimers(1000);
      expect(onNoIdleChild).toHaveBeenCalledTimes(callCount);
    },
  );

  test("a job waits for children that are warming up, instead of starting another", async () => {
    const pool = createPool();
    for (const path of "ab") await pool.add(path, { isWarmUp: true });
    await pool.add("photo", { clientId: "" });
    await runTimers(5000);
    expect(pool.listRunningPaths()).toEqual(["a", "b"]);
  });

  test("a web page starts beside a document that has run for 5 s, but the same client's next document does not", async () => {
    const pool = createPool();
    for (const path of ["deck", "letter"]) await pool.add(path, { clientId: "a", workerType: "office" });
    await pool.add("mail", { clientId: "a", workerType: "browser" });
    await runTimers(4999);
    expect(pool.listRunningPaths()).toEqual(["deck"]);
    await runTimers(1);
    await pool.add("photo", { clientId: "a" });
    expect(pool.listRunningPaths()).toEqual(["deck", "mail", "photo"]);
  });

  test("a job that waits for a long-running job's memory does not block other clients", async () => {
    const pool = createPool();
    await pool.add("a1", { clientId: "a", size: 600 });
    await pool.add("a2", { clientId: "a" });
    await pool.reserve("a2", 600);
    await pool.add("photo", { clientId: "b" });
    await runTimers(1000);
    await pool.reserve("photo", 150);
    expect([pool.findChild("a2").isReserving, pool.findChild("photo").isReserving]).toEqual([true, false]);
  });
});

describe("Pool slot counts", () => {
  test.each([
    { coreCount: 1, memory: "3G", slotCount: 2, slowSlotCount: 1 },
    { coreCount: 3, memory: "3G", slotCount: 3, slowSlotCount: 1 },
    { coreCount: 8, memory: "3G", slotCount: 8, slowSlotCount: 4 },
    { coreCount: 8, memory: "1G", slotCount: 4, slowSlotCount: 2 },
  ])("scale with the cores and the budget: %o", async ({ coreCount, memory, slotCount, slowSlotCount }) => {
    availableParallelism.mockReturnValue(coreCount);
    const pool = createPool({ memory });
    for (let index = 0; index < 10; index++) await pool.add(`office${index}`, { workerType: "office" });
    expect(pool.listRunningPaths()).toHaveLength(slowSlotCount);
    for (let index = 0; index < 10; index++) await pool.add(`photo${index}`);
    expect(pool.listRunningPaths()).toHaveLength(slotCount);
  });

  test("slow jobs leave half of the budget to others", async () => {
    const pool = createPool({ concurrency: 8 });
    for (const path of "abc") await pool.add(path, { workerType: "office", size: 400 });
    await pool.add("photo");
    expect(pool.listRunningPaths()).toEqual(["a", "photo"]);
  });
});

describe("callers with different settings", () => {
  test("each stay within their own concurrency, and together within the largest", async () => {
    const pool = createPool({ concurrency: 1 });
    const other = pool.addCaller({ concurrency: 3 });
    for (const path of "ab") await pool.add(path);
    for (const path of "xyz") await other.add(path);
    expect(pool.listRunningPaths()).toEqual(["a", "x", "y"]);
  });

  test("of one group share their slots", async () => {
    const pool = createPool();
    for (const path of "abcd") await pool.addCaller({ concurrency: 2, deny: [path] }, "library").add(path);
    await runTimers(60_000);
    expect(pool.listRunningPaths()).toEqual(["a", "b"]);
  });

  test("a sync's long-running jobs do not block a service, even one whose concurrency is set", async () => {
    const pool = createPool({ concurrency: 2 });
    for (const path of "abc") await pool.add(path);
    await pool.addCaller({ concurrency: 2 }).add("photo", { clientId: "" });
    await runTimers(1000);
    expect(pool.listRunningPaths()).toEqual(["a", "b", "photo"]);
  });

  test("stay within the smallest memory setting of the jobs that run, and no longer", async () => {
    const pool = createPool({ memory: "3G" });
    const smallCaller = pool.addCaller({ memory: "580M" });
    await smallCaller.add("small");
    await pool.add("large", { size: 450 });
    expect(pool.listRunningPaths()).toEqual(["small"]);
    await pool.finish("small");
    await pool.reserve("large", 2000);
    await smallCaller.add("later");
    expect([pool.listRunningPaths(), pool.findChild("large").isReserving]).toEqual([["large"], false]);
  });

  test("do not reuse a child that has grown under a higher limit", async () => {
    const pool = createPool();
    await pool.add("a");
    pool.findChild("a").nextResidentMib = 290;
    await runTimers(200);
    await pool.finish("a");
    await pool.addCaller({ limits: { residentBytes: "300M" } }).add("b");
    expect(pool.findChild("b").jobCount).toBe(1);
  });

  test("do not accumulate idle children that no other caller can use", async () => {
    const pool = createPool();
    for (const path of "abcdef") {
      await pool.addCaller({ programs: { ffmpeg: `/${path}` } }).add(path);
      await pool.finish(path);
    }
    expect(pool.children.filter(({ isAlive }) => isAlive)).toHaveLength(2);
  });

  test("close() affects only its own caller's jobs", async () => {
    const pool = createPool();
    const other = pool.addCaller();
    for (const [caller, path] of [
      [pool, "a"],
      [other, "x"],
      [pool, "b"],
      [other, "y"],
    ])
      await caller.add(path);
    await pool.close();
    await runTimers();
    expect([pool.outcomes, pool.listRunningPaths()]).toEqual([
      { a: createShutdownError(), b: createShutdownError() },
      ["x", "y"],
    ]);
  });
});

describe("Pool retries", () => {
  test.each([
    [undefined, 1],
    ["changed", 1],
    ["crashed", 2],
    ["killed", 4],
  ])("a job that fails with retryable %s is attempted %d times", async (reason, attemptCount) => {
    const [pool, error] = [createPool(), createError(reason)];
    await pool.add("a");
    for (let count = 0; count < attemptCount; count++) await pool.finish("a", error);
    expect(pool.outcomes.a).toBe(error);
  });

  test.each([
    [false, [{ isExclusive: undefined }, { isExclusive: true, limit: MAX_CHILDREN_MIB * MiB }]],
    [
      true,
      [
        { isExclusive: undefined },
        { isExclusive: true },
        { limit: (MAX_CHILDREN_MIB * MiB + IDLE_CHILD_BYTES) / 2 },
      ],
    ],
  ])(
    "a job with canReduceMemory: %s that runs out of memory is retried with adjusted limits, and then fails with too-large",
    async (canReduceMemory, attempts) => {
      const pool = createPool();
      await pool.add("a", { canReduceMemory });
      for (const _ of attempts) await pool.finish("a", createError("out-of-memory"));
      expect(pool.attempts).toMatchObject(attempts);
      expect(pool.outcomes.a).toMatchObject({ code: "too-large", retryable: undefined });
    },
  );
});

test("Pool stays within every caller's limits and settles every job, for any order of events", async () => {
  const step = fc.record({
    event: fc.constantFrom(
      ..."add add add add reserve reserve finish crash abort abandon wait wait close".split(" "),
    ),
    selector: fc.nat(20),
    size: fc.integer({ min: 72, max: MAX_CHILDREN_MIB }),
    workerType: fc.constantFrom("general", "general", "office", "browser"),
    clientId: fc.constantFrom(undefined, "a", "b", "c"),
    isLarge: fc.boolean(),
  });
  const callerLimits = fc.record({
    concurrency: fc.constantFrom(undefined, 1, 2, 3, 4),
    childrenMib: fc.constantFrom(MAX_CHILDREN_MIB, MAX_CHILDREN_MIB / 2),
  });
  const arbitraries = [
    fc.array(callerLimits, { minLength: 1, maxLength: 3 }),
    fc.array(step, { minLength: 20, maxLength: 50 }),
  ];
  const property = fc.asyncProperty(...arbitraries, async (allLimits, steps) => {
    const pool = createPool();
    const callers = allLimits.map(({ concurrency, childrenMib }) => ({
      ...pool.addCaller({ concurrency, memory: (childrenMib + 80) * MiB, idleMs: 500 }),
      concurrency,
      childrenMib,
    }));
    /** Indexed by path. */
    const jobs = [];
    const listWorkingChildren = () => pool.listBusyChildren().filter(({ isReserving }) => !isReserving);
    const countSlowJobs = (running) => running.filter(({ workerType }) => workerType !== "general").length;
    async function assertInvariants() {
      await runTimers();
      const running = pool.listBusyChildren().map(({ job }) => ({ ...job.resources, ...jobs[job.path] }));
      const maxSlotCount = Math.max(...callers.map(({ concurrency = 2 }) => concurrency));
      expect(running.length).toBeLessThanOrEqual(
        running.some(({ isExclusive }) => isExclusive) ? 1 : maxSlotCount + 2,
      );
      expect(countSlowJobs(running)).toBeLessThanOrEqual(Math.max(1, maxSlotCount >> 1) + 1);
      for (const caller of callers) {
        const callerJobs = running.filter((job) => job.caller === caller);
        if (caller.isClosed) expect(callerJobs).toEqual([]);
        if (!caller.concurrency) continue;
        expect(callerJobs.length).toBeLessThanOrEqual(caller.concurrency);
        expect(countSlowJobs(callerJobs)).toBeLessThanOrEqual(Math.max(1, caller.concurrency >> 1));
      }
      const reservedBytes = pool.children.reduce(
        (sum, child) => sum + (child.isAlive ? child.reservedBytes : 0),
        0,
      );
      expect(reservedBytes).toBeLessThanOrEqual(
        Math.min(MAX_CHILDREN_MIB, ...running.map(({ caller }) => caller.childrenMib)) * MiB,
      );
      // No job waits while nothing runs.
      if (listWorkingChildren().length === 0) expect(Object.keys(pool.outcomes)).toHaveLength(jobs.length);
    }
    for (const { event, selector, size, ...options } of steps) {
      const child = listWorkingChildren()[selector % listWorkingChildren().length];
      const caller = callers[selector % callers.length];
      if (event === "add") {
        const [abortController, abandonController] = [new AbortController(), new AbortController()];
        await caller.add(jobs.push({ caller, abortController, abandonController }) - 1, {
          ...options,
          size: Math.max(72, size >> 2),
          isExclusive: selector === 7,
          signal: abortController.signal,
          abandonSignal: abandonController.signal,
        });
      }
      if (event === "reserve") child?.reserve(size + 50);
      if (event === "finish") child?.finish();
      if (event === "crash") child?.stop(createError("crashed"));
      if (event === "abort") jobs[selector % jobs.length]?.abortController.abort();
      if (event === "abandon") jobs[selector % jobs.length]?.abandonController.abort();
      if (event === "wait") await runTimers(selector < 5 ? 5000 : size);
      if (event === "close" && selector < 5) await Object.assign(caller, { isClosed: true }).close();
      await assertInvariants();
    }
    await runTimers(5000);
    for (const { job } of pool.listBusyChildren())
      expect(jobs[job.path].abandonController.signal.aborted).toBe(false);
    while (listWorkingChildren().length > 0) {
      listWorkingChildren()[0].finish();
      await assertInvariants();
    }
    for (const [path, { caller }] of jobs.entries())
      if (!caller.isClosed) expect(pool.outcomes[path]?.message).not.toBe(createShutdownError().message);
    await Promise.all(callers.map((caller) => caller.close()));
    expect(pool.children.filter(({ isAlive }) => isAlive)).toEqual([]);
  });
  await fc.assert(property, { numRuns: 200 });
});
