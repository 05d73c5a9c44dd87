import { once } from "node:events";
import express from "express";
import { afterEach, expect, test } from "vitest";
import { createService } from "../../dist/index.js";
import { createTempDirectory } from "../support/files.js";

let stopServer;
afterEach(() => stopServer());

/**
 * Mounts the service behind `middleware`. Returns a function that requests a private file with `headers` and returns
 * the status.
 */
async function mountService(middleware, authorize) {
  const root = createTempDirectory({ "private.txt": "Dear diary" });
  const service = await createService({ root, cacheDir: createTempDirectory(), authorize });
  const signIn = (req, _res, next) => {
    middleware(req);
    next();
  };
  const server = express().use(signIn).use("/files", service.listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  stopServer = () => {
    server.close().closeAllConnections();
    return service.close();
  };
  const url = `http://127.0.0.1:${server.address().port}/files/api/raw?path=private.txt`;
  return async (headers) => (await fetch(url, { headers })).status;
}

const isSignedIn = (req) => req.headers.cookie === "session=admin";
const isAdminByHeader = (request) => request.headers.get("x-user") === "admin";

test.each(["x-user", "X-User"])(
  "authorize receives the %s header that middleware set, not the client's",
  async (name) => {
    const getStatus = await mountService((req) => {
      req.headers[name] = isSignedIn(req) ? "admin" : "guest";
      Object.assign(req.headers, { "x-name": "李\n", "x-id": 7, "x-team": undefined });
    }, isAdminByHeader);
    expect([await getStatus({ "x-user": "admin" }), await getStatus({ cookie: "session=admin" })]).toEqual([
      403, 200,
    ]);
  },
);

test("authorize does not receive a header that middleware deleted, even in a cloned request", async () => {
  const getStatus = await mountService(
    (req) => isSignedIn(req) || delete req.headers["x-user"],
    (request) => isAdminByHeader(request) || isAdminByHeader(request.clone()),
  );
  expect(await getStatus({ "x-user": "admin" })).toBe(403);
  expect(await getStatus({ "x-user": "admin", cookie: "session=admin" })).toBe(200);
});

test("authorize can read req.user", async () => {
  const getStatus = await mountService(
    (req) => Object.assign(req, { user: isSignedIn(req) ? { admin: true } : undefined }),
    (_request, _path, req) => req.user?.admin === true,
  );
  expect([await getStatus({ user: "admin" }), await getStatus({ cookie: "session=admin" })]).toEqual([
    403, 200,
  ]);
});
