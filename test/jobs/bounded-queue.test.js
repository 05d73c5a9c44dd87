import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { BoundedQueue, QUEUE_FULL_ERROR } from "../../src/jobs/bounded-queue.ts";

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

const runTimers = (ms = 0) => vi.advanceTimersByTimeAsync(ms);

/** Creates a queue whose tasks the test settles. `started` has each task's context, `resolve` and `reject` by key. */
function createQueue(admitted) {
  const queue = new BoundedQueue({ admitted, abandonedMs: 5000 });
  const started = {};
  function joinQueue(key, { jobClass = "quick", clientId = "" } = {}) {
    const controller = new AbortController();
    const runTask = (taskContext) =>
      new Promise((resolve, reject) => {
        started[key] = { ...taskContext, resolve, reject };
      });
    return {
      result: queue.join({ key, jobClass, clientId }, controller.signal, runTask),
      leave: () => controller.abort(),
    };
  }
  return { queue, started, joinQueue };
}

test("BoundedQueue shares one task among callers with the same key, even when full", async () => {
  const { queue, started, joinQueue } = createQueue(1);
  const callers = [joinQueue("a"), joinQueue("a")];
  expect(() => joinQueue("b")).toThrow(QUEUE_FULL_ERROR);
  started.a.resolve("image");
  expect(await Promise.all(callers.map(({ result }) => result))).toEqual(["image", "image"]);
  expect(queue.size).toBe(0);
});

test("BoundedQueue frees a failed task's slot, and does not cache the failure", async () => {
  const { started, joinQueue } = createQueue(1);
  const first = joinQueue("a");
  started.a.reject(new Error("corrupt"));
  await expect(first.result).rejects.toThrow("corrupt");
  const second = joinQueue("a");
  started.a.resolve("image");
  expect(await second.result).toBe("image");
});

test("BoundedQueue deprioritizes and then abandons a task only after its last caller aborts", async () => {
  const { started, joinQueue } = createQueue(1);
  const getState = () => [started.a.isLowPriority(), started.a.abandonSignal.aborted];
  const [first, second] = [joinQueue("a"), joinQueue("a")];
  first.leave();
  await runTimers(60_000);
  expect(getState()).toEqual([false, false]);
  second.leave();
  await runTimers(4999);
  expect(getState()).toEqual([true, false]);
  await runTimers(1);
  expect(getState()).toEqual([true, true]);
});

test("BoundedQueue keeps a task active while a caller polls", async () => {
  const { started, joinQueue } = createQueue(1);
  for (let poll = 0; poll < 10; poll++) {
    joinQueue("a").leave();
    await runTimers(1000);
    expect([started.a.isLowPriority(), started.a.abandonSignal.aborted]).toEqual([false, false]);
  }
});

test("BoundedQueue evicts the newest slow task for a fast one, down to three quarters of its capacity", () => {
  const { started, joinQueue } = createQueue(4);
  for (const key of "abcd") joinQueue(key, { jobClass: "slow" });
  expect(() => joinQueue("e", { jobClass: "slow" })).toThrow(QUEUE_FULL_ERROR);
  joinQueue("photo");
  expect(started.d.dequeueSignal.reason).toBe(QUEUE_FULL_ERROR);
  expect(() => joinQueue("another photo")).toThrow(QUEUE_FULL_ERROR);
  expect(started.c.dequeueSignal.aborted).toBe(false);
});

test("BoundedQueue wakes capacity waiters in order, and passes an unused slot to the next waiter", async () => {
  const { queue, started, joinQueue } = createQueue(1);
  joinQueue("a");
  const woken = [];
  const flow = { clientId: "", jobClass: "quick" };
  const [activeController, abortedController] = [new AbortController(), new AbortController()];
  queue.waitForCapacity(flow, activeController.signal).then(() => woken.push("first"));
  queue.waitForCapacity(flow, abortedController.signal).then(() => woken.push("aborted"));
  queue.waitForCapacity(flow, activeController.signal).then(() => woken.push("second") && joinQueue("b"));
  queue.waitForCapacity(flow, activeController.signal).then(() => woken.push("third"));
  abortedController.abort();
  await runTimers(10);
  expect(woken).toEqual([]);
  started.a.resolve();
  await runTimers(10);
  expect(woken).toEqual(["first", "second"]);
});

test("BoundedQueue evicts a large task for a task of another class", () => {
  const { started, joinQueue } = createQueue(4);
  for (const key of "abcd") joinQueue(key, { jobClass: "large" });
  expect(() => joinQueue("e", { jobClass: "large" })).toThrow(QUEUE_FULL_ERROR);
  joinQueue("document", { jobClass: "slow" });
  expect(started.d.dequeueSignal.reason).toBe(QUEUE_FULL_ERROR);
});

test("BoundedQueue evicts the newest tasks of the client with the most, until the shares are equal", () => {
  const { queue, started, joinQueue } = createQueue(4);
  for (const key of "abcd") joinQueue(key, { clientId: "first" });
  for (const key of "ef") joinQueue(key, { clientId: "second" });
  for (const clientId of ["first", "second"])
    expect(() => joinQueue("g", { clientId })).toThrow(QUEUE_FULL_ERROR);
  expect(Object.keys(started).filter((key) => started[key].dequeueSignal.aborted)).toEqual(["c", "d"]);
  expect(queue.size).toBe(4);
});

test("BoundedQueue reports an evicted task as abandoned, since it may be running", async () => {
  const { started, joinQueue } = createQueue(2);
  const [, evicted] = ["a", "b"].map((key) => joinQueue(key));
  joinQueue("c", { clientId: "other" });
  evicted.leave();
  await runTimers(5000);
  expect(started.b.abandonSignal.aborted).toBe(true);
});

test("BoundedQueue wakes the capacity waiters of different clients in turn", async () => {
  const { queue, started, joinQueue } = createQueue(1);
  joinQueue("a");
  const woken = [];
  for (const clientId of "xxxyy")
    queue
      .waitForCapacity({ clientId, jobClass: "quick" }, new AbortController().signal)
      .then(() => woken.push(clientId));
  started.a.resolve();
  await runTimers(10);
  expect(woken.join("")).toBe("xyxyx");
});
