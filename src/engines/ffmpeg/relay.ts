// FFmpeg can seek only in a file that it opens by path, or over HTTP. A source without a path is therefore served to it
// with range requests: through the socket broker in a sandbox, and otherwise on loopback.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import type { IncomingMessage, Server, ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import type { Source } from "../../common/source.ts";
import { KiB } from "../../common/units.ts";
import { getConfinement } from "../../platform/sandbox/confine.ts";
import { acceptBrokeredSocket } from "../../platform/sandbox/socket-broker.ts";
import type { Converter } from "../process.ts";

const CHUNK_BYTES = 64 * KiB;

/** By secret URL path, which is valid until its converter exits. */
const sources = new Map<string, Source>();
let serverPromise: Promise<Server> | undefined;
let isAccepting = false;

/** Sends the source's URL to the converter on stdin, since command lines are visible to all users. */
export function relaySource({ child, exited }: Converter, source: Source): void {
  const path = `/${randomUUID()}`;
  sources.set(path, source);
  const unregisterSource = () => sources.delete(path);
  exited.then(unregisterSource, unregisterSource);
  serverPromise ??= startRelayServer();
  serverPromise
    .then((server) => {
      // A brokered socket ignores the address.
      const port = (server.address() as AddressInfo | null)?.port ?? 80;
      child.stdin?.end(`http://127.0.0.1:${port}${path}\n`);
      return acceptBrokeredSockets(server);
    })
    .catch(() => {
      serverPromise = undefined;
      child.kill("SIGKILL");
    });
}

async function startRelayServer(): Promise<Server> {
  const { createServer } = await import("node:http");
  const server = createServer((request, response) =>
    handleRequest(request, response).catch(() => response.destroy()),
  );
  if (getConfinement()?.listenerFd === undefined)
    await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return server;
}

/** Runs only while a converter has a source, since it occupies a thread of the pool that sharp uses. */
async function acceptBrokeredSockets(server: Server): Promise<void> {
  const listenerFd = getConfinement()?.listenerFd;
  if (listenerFd === undefined || isAccepting) return;
  isAccepting = true;
  try {
    while (sources.size > 0) {
      const socket = await acceptBrokeredSocket(listenerFd);
      if (socket) server.emit("connection", socket);
    }
  } finally {
    isAccepting = false;
  }
}

/** FFmpeg requests open-ended ranges, and closes the connection to seek. */
async function handleRequest(
  { url = "", headers }: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const source = sources.get(url);
  if (!source) return void response.writeHead(404).end();
  const { size } = source;
  const start = Number(/^bytes=(\d+)-/.exec(headers.range ?? "")?.[1] ?? 0);
  if (start >= size) return void response.writeHead(416).end();
  response.writeHead(206, {
    "content-range": `bytes ${start}-${size - 1}/${size}`,
    "content-length": size - start,
  });
  for (let position = start; position < size && !response.destroyed; position += CHUNK_BYTES) {
    const bytes = await source.read(position, CHUNK_BYTES);
    await new Promise((resolve) => response.write(bytes, resolve));
  }
  response.end();
}
