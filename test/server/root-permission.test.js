// Routes without a path require `authorize` to allow the root.
import { expect, test } from "vitest";
import { createTempDirectory } from "../support/files.js";
import { createQuadrantImage, expectQuadrants } from "../support/images.js";
import { createTestService, serveListener } from "../support/mounted.js";

const ROUTES = ["thumbnail", "metrics", "upload"];
const UPLOAD_PATHS = ["/api/thumbnail", "/api/preview", "/api/info"];

test("authorize returning false denies uploads and /metrics, but not /healthz", async () => {
  const service = await createTestService(createTempDirectory(), { routes: ROUTES, authorize: () => false });
  const origin = await serveListener(service.listener);
  const body = await createQuadrantImage().png().toBuffer();
  for (const path of UPLOAD_PATHS) {
    const response = await fetch(origin + path, { method: "POST", body });
    expect([response.status, (await response.json()).code], path).toEqual([403, "denied"]);
  }
  expect((await fetch(`${origin}/metrics`)).status).toBe(403);
  expect((await fetch(`${origin}/healthz`)).status).toBe(200);
});

test('authorize receives the path "." and the request for uploads and /metrics', async () => {
  const calls = [];
  const authorize = (request, path) => calls.push([request.method, new URL(request.url).pathname, path]) > 0;
  const service = await createTestService(createTempDirectory(), { routes: ROUTES, authorize });
  const origin = await serveListener(service.listener);
  const response = await fetch(`${origin}/api/thumbnail`, {
    method: "POST",
    body: await createQuadrantImage().png().toBuffer(),
  });
  await expectQuadrants(Buffer.from(await response.arrayBuffer()));
  expect(await (await fetch(`${origin}/metrics`)).text()).toContain("proofsheet_queue_jobs");
  expect(calls).toEqual([
    ["POST", "/api/thumbnail", "."],
    ["GET", "/metrics", "."],
  ]);
});
