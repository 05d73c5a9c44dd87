import { once } from "node:events";
import { createServer, request as forward } from "node:http";
import { afterEach } from "vitest";

/** The token for servers that require one. The proxy adds it only to requests for /client.js. */
export const TOKEN = "a-token-for-this-test";

const runningServers = [];
afterEach(() => {
  for (const server of runningServers.splice(0)) server.close().closeAllConnections();
});

const EMPTY_PAGE = `<!doctype html><body style="margin: 0">
  <script type="module">import * as client from "/client.js"; window.client = client;</script>`;

/**
 * Starts a proxy between the browser and `server`. It also serves a page with only the client at /empty.
 * `intercept(call, response)` returns true to handle or block a thumbnail request instead of forwarding it.
 * `calls` has each thumbnail request's query, its arrival time `receivedAt`, and `open`, which is true until it ends.
 * `responses` has the server's responses.
 */
export async function startProxy(server, intercept = () => false) {
  const target = new URL(server.url);
  const proxy = { calls: [], responses: [], maxOpenCount: 0, streams: 0, down: false };
  const listener = createServer((request, response) => {
    const { pathname, searchParams } = new URL(request.url, target);
    if (proxy.down) return response.destroy();
    if (pathname === "/empty")
      return response.writeHead(200, { "Content-Type": "text/html" }).end(EMPTY_PAGE);
    if (pathname === "/client.js") request.headers.authorization = `Bearer ${TOKEN}`;
    if (pathname === "/api/events") {
      proxy.streams++;
      response.on("close", () => proxy.streams--);
    }
    if (pathname === "/api/thumbnail") {
      const call = {
        wait: request.headers["x-thumbnail-wait"],
        slowWait: request.headers["x-thumbnail-slow-wait"],
        draft: request.headers["x-thumbnail-draft"],
        ...Object.fromEntries(searchParams),
        receivedAt: performance.now(),
        open: true,
      };
      proxy.calls.push(call);
      proxy.maxOpenCount = Math.max(proxy.maxOpenCount, proxy.calls.filter(({ open }) => open).length);
      response.on("close", () => Object.assign(call, { open: false }));
      if (intercept(call, response)) return;
    }
    const headers = { ...request.headers, host: target.host, connection: "close" };
    if (headers.origin) headers.origin = target.origin;
    const upstream = forward(target, { path: request.url, headers }, (upstreamResponse) => {
      proxy.responses.push({
        pathname,
        status: upstreamResponse.statusCode,
        encoding: upstreamResponse.headers["content-encoding"],
      });
      response.writeHead(upstreamResponse.statusCode, {
        ...upstreamResponse.headers,
        connection: "keep-alive",
      });
      upstreamResponse.pipe(response);
    });
    upstream.on("error", () => response.destroy()).end();
    response.on("close", () => upstream.destroy());
  });
  runningServers.push(listener.listen(0, "127.0.0.1"));
  await once(listener, "listening");
  return Object.assign(proxy, {
    url: `http://127.0.0.1:${listener.address().port}`,
    getCallsForPath: (path) => proxy.calls.filter((call) => call.path === path),
    disconnect() {
      proxy.down = true;
      listener.closeAllConnections();
    },
  });
}

export function respondJson(response, status, body, headers = {}) {
  response.writeHead(status, { "Content-Type": "application/json", ...headers }).end(JSON.stringify(body));
  return true;
}
