// A server without a token rejects forwarded requests, since the original client is unknown.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Agent, get } from "node:http";
import { userInfo } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { startServer } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";

const CONTENT = "only for its owner";
const RAW_PATH = "/api/raw?path=private.txt";
let root;
let server;

beforeAll(async () => {
  root = createTempDirectory({ "private.txt": CONTENT });
  server = await startServer(root);
});

async function sendRequest(url, options) {
  const [response] = await once(get(url, options), "response");
  return { status: response.statusCode, body: await text(response) };
}

/** Starts nginx as the test's user on a Unix socket, and returns a function that sends a request through it. */
async function startNginx(upstreamUrl, directives = "") {
  const tempPaths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
    (name) => `${name}_temp_path temp;`,
  );
  const directory = createTempDirectory();
  const socketPath = join(directory, "nginx.sock");
  const config = `
    ${process.getuid() === 0 ? `user ${userInfo().username};` : ""}
    daemon off; pid nginx.pid; events {}
    http {
      access_log off; ${tempPaths.join(" ")}
      server { listen unix:${socketPath}; location / { proxy_pass ${upstreamUrl}; ${directives} } }
    }`;
  const configPath = join(createTempDirectory({ "nginx.conf": config }), "nginx.conf");
  const nginx = spawn("nginx", ["-p", directory, "-c", configPath, "-e", "stderr"], {
    env: { PATH: `${process.env.PATH}:/usr/sbin` },
    stdio: "ignore",
  });
  await once(nginx, "spawn");
  onTestFinished(() => nginx.kill() && once(nginx, "close"));
  const sendThroughNginx = (path) => sendRequest(`http://photos.example${path}`, { socketPath });
  await vi.waitFor(() => sendThroughNginx("/healthz"), { timeout: 30_000 });
  return sendThroughNginx;
}

test.each([
  ["a bare proxy_pass", "", /HTTP\/1\.0|from nginx/],
  ["HTTP/1.1 and no added header", 'proxy_http_version 1.1; proxy_set_header Connection "";', /from nginx/],
])("serve without a token refuses nginx with %s", async (_title, directives, expectedEvidence) => {
  const sendThroughNginx = await startNginx(server.url, directives);
  const { status, body } = await sendThroughNginx(RAW_PATH);
  expect(status).toBe(403);
  expect(body).toMatch(expectedEvidence);
  expect(body).toContain("PROOFSHEET_TOKEN");
  expect(await sendRequest(server.url + RAW_PATH)).toEqual({ status: 200, body: CONTENT });
});

test("serve with a token responds through nginx", async () => {
  const { url } = await startServer(root, { env: { PROOFSHEET_TOKEN: "shared" } });
  const sendThroughNginx = await startNginx(url);
  expect(await sendThroughNginx(`${RAW_PATH}&token=shared`)).toEqual({ status: 200, body: CONTENT });
});

test.each([
  ["forwarded", "for=192.0.2.1"],
  ["x-forwarded-for", "192.0.2.1"],
  ["x-forwarded-proto", "https"],
  ["x-real-ip", "192.0.2.1"],
  ["via", "1.1 proxy"],
  ["cf-connecting-ip", "192.0.2.1"],
  ["tailscale-user-login", "user"],
  ["host", "localhost:8080"],
  ["host", "localhost"],
])("serve without a token refuses the header %s: %s on an admitted connection", async (name, value) => {
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  onTestFinished(() => agent.destroy());
  expect((await sendRequest(server.url + RAW_PATH, { agent })).status).toBe(200);
  const { status, body } = await sendRequest(server.url + RAW_PATH, { agent, headers: { [name]: value } });
  expect(status).toBe(403);
  expect(body).toMatch(new RegExp(`proxy.*${name}`, "i"));
});

test("serve out of file descriptors responds busy, and then admits its owner on the same connection", async () => {
  // The first request's handler runs with every descriptor in use, and they are closed when it has responded.
  const preload = `
    const fs = require("node:fs");
    const { Server } = require("node:http");
    const { emit } = Server.prototype;
    Server.prototype.emit = function (event, ...args) {
      if (event === "request" && args[0].headers["x-exhaust"]) {
        require("node:child_process").execFileSync("prlimit", ["--pid", String(process.pid), "--nofile=256"]);
        const descriptors = [];
        try { for (;;) descriptors.push(fs.openSync("/dev/null")); } catch {}
        args[1].on("finish", () => descriptors.forEach((fd) => fs.closeSync(fd)));
      }
      return emit.call(this, event, ...args);
    };`;
  const env = {
    NODE_OPTIONS: `--require ${join(createTempDirectory({ "preload.cjs": preload }), "preload.cjs")}`,
  };
  const { url } = await startServer(root, { env, args: ["--routes", "raw"] });
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  onTestFinished(() => agent.destroy());
  expect(await sendRequest(url + RAW_PATH, { agent, headers: { "x-exhaust": "1" } })).toEqual({
    status: 503,
    body: expect.stringContaining("EMFILE"),
  });
  expect(await sendRequest(url + RAW_PATH, { agent })).toEqual({ status: 200, body: CONTENT });
});
