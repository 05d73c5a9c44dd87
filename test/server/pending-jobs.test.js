// Tests what routes do before and after waiting for a job, with a mock job runner.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { readContent } from "../../src/operations/content/operation.ts";
import { readMetadata } from "../../src/operations/metadata/operation.ts";
import { createInfoRoute } from "../../src/server/info-route.ts";
import { createSearchRoute } from "../../src/server/search-route.ts";
import { createStreamRoutes } from "../../src/server/stream-route.ts";
import { DirectoryLister } from "../../src/storage/listing.ts";
import { createJobGate, createMockService } from "../support/mock-service.js";

function callRoute(route, query, { signal, isPathAllowed } = {}) {
  const raw = new Request("http://localhost/", { signal });
  return route({ raw, query: new URLSearchParams(query), getHeader: () => undefined, isPathAllowed });
}

const writeDenyRule = (root, name) =>
  writeFileSync(join(root, "proofsheet.json"), JSON.stringify({ deny: [name] }));

test.each([
  ["metadata", readMetadata()],
  ["content", readContent(false)],
])("a request for %s waits for queue capacity only until its deadline", async (_name, operation) => {
  const { respondWith, reached, release } = createJobGate();
  const { service, get } = createMockService(
    { "a.txt": "a", "b.txt": "b" },
    { respondWith, queue: { admitted: 1 } },
  );
  const first = get("a.txt");
  await reached;
  const queuedRequest = service.run(operation, { path: "b.txt", capacityDeadline: performance.now() });
  await expect(queuedRequest).rejects.toMatchObject({ code: "busy" });
  release();
  await first;
});

test("an /api/info batch denies a file that became denied while a later file was pending", async () => {
  const { respondWith, reached, release } = createJobGate();
  const { root, service } = createMockService(
    { "a.txt": "a", "b.txt": "b" },
    { respondWith: (job) => (job.path === "a.txt" ? { title: "Secret" } : respondWith(job)) },
  );
  await service.run(readMetadata(), { path: "a.txt" });
  const response = callRoute(createInfoRoute(service), { names: "a.txt/b.txt" });
  await reached;
  writeDenyRule(root, "a.txt");
  release();
  expect(await (await response).json()).toMatchObject([{ error: { code: "denied" } }, { size: 1 }]);
});

test("an /api/info batch stops when its request is aborted", async () => {
  const { respondWith, reached, release } = createJobGate();
  const names = Array.from({ length: 40 }, (_, index) => `${index}.txt`);
  const { service } = createMockService(Object.fromEntries(names.map((name) => [name, "a"])), {
    respondWith,
  });
  const controller = new AbortController();
  const response = callRoute(createInfoRoute(service), { names: names.join("/") }, controller);
  await reached;
  controller.abort();
  await expect(response).rejects.toMatchObject({ code: "busy" });
  await sleep(300);
  expect(service.queue.size).toBeLessThanOrEqual(8);
  release();
});

test("a search omits a name that became denied while authorize was pending", async () => {
  const { root, service } = createMockService({ "cat 1.txt": "a", "cat 2.txt": "b" });
  const isPathAllowed = async (path) => {
    if (path !== ".") writeDenyRule(root, "cat 2.txt");
    return true;
  };
  const route = createSearchRoute(service.storage, new AbortController().signal, expect.unreachable);
  const lines = await (await callRoute(route, { q: "cat" }, { isPathAllowed })).text();
  expect(lines).toContain("cat 1.txt");
  expect(lines).not.toContain("cat 2.txt");
});

test("a listing omits a name that became denied while authorize was pending", async () => {
  const { root, service } = createMockService({ "a.txt": "a", "b.txt": "b" });
  const isPathAllowed = async (path) => {
    if (path !== ".") writeDenyRule(root, "b.txt");
    return true;
  };
  const { entries } = await new DirectoryLister(service.storage).getPage(".", undefined, 10, isPathAllowed);
  expect(entries.map(({ name }) => name)).toEqual(["a.txt"]);
});

test("a playlist fails with too-large instead of repeating a long query for every segment", async () => {
  const audio = {
    name: "sound",
    bitrate: 1,
    segmentBoundaries: Array.from({ length: 10_000 }, (_, index) => 4 * index),
  };
  const run = async () => ({ value: { streamIndex: { converted: [], audio }, version: "1" } });
  const route = new Map(createStreamRoutes({ run })).get("/api/stream");
  const query = { path: "a.mp3", rendition: "sound" };
  expect((await callRoute(route, query)).status).toBe(200);
  await expect(callRoute(route, { ...query, token: "x".repeat(8000) })).rejects.toMatchObject({
    code: "too-large",
  });
});
