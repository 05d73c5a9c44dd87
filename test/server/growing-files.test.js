// Text files that another process appends to while they are read.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { inspect, thumbnail } from "../../dist/index.js";
import { createTempDirectory } from "../support/files.js";
import { measureContrast, measureDifference } from "../support/images.js";
import { createTestService } from "../support/mounted.js";

const INITIAL_TEXT = "12:00:00,request,200\n".repeat(100);

/** Appends to `path` about once a millisecond until the test ends. */
async function startAppending(path) {
  const script = `setInterval(() => require("node:fs").appendFileSync(process.argv[1], "1,x,2\\n"), 1)`;
  const writer = spawn(process.execPath, ["-e", script, path]);
  onTestFinished(() => writer.kill() && once(writer, "close"));
  await expect.poll(() => statSync(path).size).toBeGreaterThan(INITIAL_TEXT.length);
}

async function createGrowingFile(name) {
  const root = createTempDirectory({ [`growing/${name}`]: INITIAL_TEXT, [`static/${name}`]: INITIAL_TEXT });
  await startAppending(join(root, "growing", name));
  return root;
}

const fetchRoute = (service, route) => service.fetch(new Request(`http://localhost/api/${route}`));

test.each(["app.log", "app.csv"])(
  "thumbnail() and inspect() read the start of a growing %s",
  async (name) => {
    const root = await createGrowingFile(name);
    const expected = await thumbnail(`static/${name}`, { root });
    expect(await measureContrast(expected.data)).toBeGreaterThan(5);
    expect(await measureDifference((await thumbnail(`growing/${name}`, { root })).data, expected.data)).toBe(
      0,
    );
    expect((await inspect(`growing/${name}`, { root })).format).toBe(expected.format);
  },
);

test("a service returns a growing log's thumbnail, collage, info and content", async () => {
  const service = await createTestService(await createGrowingFile("app.log"));
  for (const suffix of ["/app.log", ""]) {
    const [actual, expected] = [
      await service.thumbnail(`growing${suffix}`),
      await service.thumbnail(`static${suffix}`),
    ];
    expect(await measureDifference(actual.data, expected.data)).toBe(0);
  }
  expect(await (await fetchRoute(service, "info?path=growing/app.log")).json()).toMatchObject({
    format: "text",
  });
  expect(await (await fetchRoute(service, "content?path=growing/app.log")).text()).toContain(",request,200");
});

test.each(["growing/app.log", "growing"])(
  "/api/thumbnail of %s completes for a caller that polls",
  async (path) => {
    const service = await createTestService(await createGrowingFile("app.log"));
    const getStatus = async () => (await fetchRoute(service, `thumbnail?path=${path}`)).status;
    await expect.poll(getStatus, { interval: 200 }).toBe(200);
  },
);

test("/api/thumbnail shows the new content of a file that was rewritten during a pending job", async () => {
  const root = createTempDirectory({ "app.log": "first\n", "expected.log": INITIAL_TEXT });
  const service = await createTestService(root);
  expect((await fetchRoute(service, "thumbnail?path=app.log")).status).toBe(202);
  writeFileSync(join(root, "app.log"), INITIAL_TEXT);
  const response = await vi.waitUntil(
    () => fetchRoute(service, "thumbnail?path=app.log").then((polled) => polled.status === 200 && polled),
    { timeout: 30_000 },
  );
  const expected = await service.thumbnail("expected.log");
  expect(await measureDifference(Buffer.from(await response.arrayBuffer()), expected.data)).toBe(0);
});
