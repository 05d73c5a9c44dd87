import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { PlaybackLimiter } from "../../src/service/playback-limiter.ts";
import { JOB_PENDING } from "../../src/service/request.ts";

/** A segment's name starts with its viewer. `finishers` has the segments that started, in order. */
function createLimiter(settings) {
  const limiter = new PlaybackLimiter(settings);
  const finishers = new Map();
  const requestSegment = (name, signal) =>
    limiter.run(
      { clientId: "", jobClass: name[0] },
      signal,
      () => new Promise((resolve) => finishers.set(name, resolve)),
    );
  return { finishers, requestSegment };
}

test("viewers take turns", async () => {
  const { finishers, requestSegment } = createLimiter({ concurrency: 2 });
  for (const name of ["a1", "a2", "a3", "b1", "b2"]) requestSegment(name);
  await setImmediate();
  expect(finishers.size).toBe(1);
  for (const finishSegment of finishers.values()) {
    finishSegment();
    await setImmediate();
  }
  expect([...finishers.keys()]).toEqual(["a1", "b1", "a2", "b2", "a3"]);
});

test("without concurrency, one more viewer starts at once", async () => {
  const { finishers, requestSegment } = createLimiter({ memory: 512 * 1024 ** 2 });
  for (const name of ["a1", "a2", "b1", "c1"]) requestSegment(name);
  await setImmediate();
  expect([...finishers.keys()]).toEqual(["a1", "b1"]);
});

test("a viewer with 64 waiting segments does not exclude another, and an aborted request stops waiting", async () => {
  const { finishers, requestSegment } = createLimiter({ concurrency: 2 });
  const controller = new AbortController();
  for (let index = 0; index < 65; index++) requestSegment(`a${index}`);
  await expect(requestSegment("a65")).rejects.toMatchObject({ code: "busy" });
  const aborted = requestSegment("b1", controller.signal);
  requestSegment("c1");
  controller.abort();
  await expect(aborted).rejects.toBe(JOB_PENDING);
  finishers.get("a0")();
  await setImmediate();
  expect([...finishers.keys()]).toEqual(["a0", "c1"]);
});
