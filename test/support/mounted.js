// Helpers that mount the built service in a test's HTTP server.
import { once } from "node:events";
import { createServer } from "node:http";
import { onTestFinished } from "vitest";
import { createService } from "../../dist/index.js";
import { createTempDirectory } from "./files.js";

/** Creates a service with a temporary cache directory, and closes it when the test ends. */
export async function createTestService(root, options) {
  const service = await createService({ root, cacheDir: createTempDirectory(), ...options });
  onTestFinished(() => service.close());
  return service;
}

/** Serves `listener` on a free loopback port until the test ends, and returns its origin. */
export async function serveListener(listener, createHttpServer = createServer) {
  const server = createHttpServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections?.());
  return `http://127.0.0.1:${server.address().port}`;
}

export const createHtmlHandler = (markup) => (_request, response) =>
  response.setHeader("content-type", "text/html").end(`<!doctype html>${markup}`);
