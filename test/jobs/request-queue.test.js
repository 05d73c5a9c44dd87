import { afterEach, expect, test, vi } from "vitest";
import { resolveSettings } from "../../src/config/settings.ts";
import { JOB_PENDING } from "../../src/service/request.ts";
import { RequestQueue } from "../../src/service/request-queue.ts";

afterEach(() => vi.useRealTimers());

test("a request that joins an abandoned job just before it is cancelled gets the result of a new job", async () => {
  vi.useFakeTimers();
  const queue = new RequestQueue(resolveSettings({}));
  const ticket = { key: "a", path: "a", format: "jpeg", isSlow: false };
  const attempts = [];
  const runJob = ({ abandonSignal }) =>
    new Promise((resolve, reject) => attempts.push({ abandonSignal, resolve, reject }));
  await expect(queue.schedule(ticket, { resultDeadline: 0 }, runJob)).rejects.toBe(JOB_PENDING);
  await vi.advanceTimersByTimeAsync(5000);
  const result = queue.schedule(ticket, {}, runJob);
  attempts[0].reject(attempts[0].abandonSignal.reason);
  await vi.advanceTimersByTimeAsync(60_000);
  expect(attempts.map(({ abandonSignal }) => abandonSignal.aborted)).toEqual([true, false]);
  attempts[1].resolve("image");
  expect(await result).toBe("image");
});
