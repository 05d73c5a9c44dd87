// Without a token, the server accepts connections only from its own user and root.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { chmodSync } from "node:fs";
import { get } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, expect, test } from "vitest";
import { startServer } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";

const isRoot = process.getuid() === 0;
const OTHER_UID = 54_321;
const SECRET = "only for its owner";
const ROUTES = ["api/raw?path=secret.txt", "api/thumbnail?path=secret.txt", "api/list", "metrics", ""];
let root;

beforeAll(() => {
  root = createTempDirectory({ "secret.txt": SECRET });
  chmodSync(join(root, "secret.txt"), 0o600);
});

/** Returns an environment that runs `code` in the server process before the CLI loads. */
function createPreloadEnv(code) {
  return { NODE_OPTIONS: `--require ${join(createTempDirectory({ "preload.cjs": code }), "preload.cjs")}` };
}

/** Only root can run a client as another user. Otherwise, this environment mocks the server's own uid. */
const createOtherUserEnv = () =>
  isRoot
    ? {}
    : createPreloadEnv(`
  const net = require("node:net");
  const { listen } = net.Server.prototype;
  net.Server.prototype.listen = function (...args) {
    if (this instanceof require("node:http").Server) process.geteuid = () => ${OTHER_UID};
    return listen.apply(this, args);
  };`);

async function fetchAsOtherUser(urls) {
  const script = `Promise.all(process.argv.slice(1).map(async (url) => {
    const response = await fetch(url);
    return [response.status, await response.text()];
  })).then((answers) => console.log(JSON.stringify(answers)))`;
  const options = { cwd: "/", env: {}, ...(isRoot && { uid: OTHER_UID, gid: OTHER_UID }) };
  return JSON.parse((await promisify(execFile)(process.execPath, ["-e", script, ...urls], options)).stdout);
}

const ADDRESSES = [
  ["127.0.0.1", "127.0.0.1"],
  ["127.0.0.1", "[::ffff:127.0.0.1]"],
  ["::1", "[::1]"],
];

async function startServerOnHost(host, address, env) {
  const settings = { allowedHosts: ["[::ffff:7f00:1]"] };
  const server = await startServer(root, { args: ["--host", host], settings, env });
  return `http://${address}:${new URL(server.url).port}/`;
}

test.each(ADDRESSES)("serve on %s accepts its own user at %s", async (host, address) => {
  const url = `${await startServerOnHost(host, address)}${ROUTES[0]}`;
  // Each request has its own connection, and they share reads of the socket table.
  const responses = await Promise.all(
    Array.from({ length: 100 }, () => once(get(url, { agent: false }), "response")),
  );
  expect(new Set(responses.map(([response]) => response.resume().statusCode))).toEqual(new Set([200]));
});

test.each(ADDRESSES)(
  "serve on %s rejects another user at %s, and suggests a token",
  async (host, address) => {
    const url = await startServerOnHost(host, address, createOtherUserEnv());
    const [health, ...responses] = await fetchAsOtherUser(["healthz", ...ROUTES].map((route) => url + route));
    expect(health[0]).toBe(200);
    expect(responses).toEqual(
      ROUTES.map(() => [403, expect.stringMatching(/"denied".*proxy.*PROOFSHEET_TOKEN/)]),
    );
  },
);

test("serve with a token accepts another user", async () => {
  const server = await startServer(root, { env: { ...createOtherUserEnv(), PROOFSHEET_TOKEN: "shared" } });
  expect(await fetchAsOtherUser([`${server.url}/${ROUTES[0]}&token=shared`])).toEqual([[200, SECRET]]);
});

test("serve does not attribute a closed socket to root", async () => {
  // The server keeps its end of the socket open, as it briefly does when a client sends a request and disconnects.
  const env = createPreloadEnv(`
    const { Server } = require("node:http");
    const { emit } = Server.prototype;
    Server.prototype.emit = function (event, ...args) {
      this.httpAllowHalfOpen = true;
      if (event !== "request" || !args[0].url.includes("late")) return emit.call(this, event, ...args);
      args[1].on("finish", () => console.error("answered " + args[1].statusCode));
      setTimeout(() => emit.call(this, event, ...args), 300);
      return true;
    };`);
  const server = await startServer(root, { env });
  const socket = connect(Number(new URL(server.url).port), "127.0.0.1");
  socket.write("GET /api/list?late HTTP/1.1\r\nHost: localhost\r\n\r\n", () => socket.destroy());
  await expect.poll(() => server.output.stderr).toContain("answered 403");
});

test("serve generates a token if the system has no socket table", async () => {
  const env = createPreloadEnv(`
    const fs = require("node:fs");
    const { createReadStream } = fs;
    fs.createReadStream = (path, ...rest) => createReadStream(/^.proc.net/.test(path) ? "/dev/null" : path, ...rest);
    require("node:module").syncBuiltinESMExports();`);
  const server = await startServer(root, { env });
  const [, token] = /\?token=([\w-]{20,})/.exec(server.output.stdout);
  expect((await server.get("/api/list")).status).toBe(401);
  expect((await server.get("/api/list", { token })).status).toBe(200);
});
