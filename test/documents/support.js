import { once } from "node:events";
import { chmodSync, existsSync, readFileSync, realpathSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { afterAll } from "vitest";
import { defaultSettings } from "../../src/config/settings.ts";
import { createTempDirectory, repoRoot } from "../support/files.js";

export const MAGENTA = [255, 0, 255];
export const WHITE = [255, 255, 255];
export const readDocumentFixture = (name) => readFileSync(join(repoRoot, "test/fixtures/documents", name));

/** The part of a decoder's context that is needed to create a sanitized copy of a document. */
export const decoderContext = { settings: defaultSettings, reserveMemory: async () => {} };
export const createBufferSource = (bytes) => ({
  path: "document",
  size: bytes.length,
  read: async (offset, length) => Buffer.from(bytes.subarray(offset, offset + length)),
});

const servers = [];
afterAll(() => {
  for (const server of servers) server.close().closeAllConnections();
});

/**
 * Starts a loopback server that responds to every request with `body` and counts connections. A connection without a
 * request is also a leak.
 */
export async function startConnectionCounter(body) {
  const connectionCounter = { connections: 0 };
  const server = createServer((_request, response) => response.end(body));
  server.on("connection", () => connectionCounter.connections++);
  servers.push(server);
  await once(server.listen(0, "127.0.0.1"), "listening");
  return Object.assign(connectionCounter, { url: `http://127.0.0.1:${server.address().port}` });
}

export function findOnPath(name) {
  const paths = process.env.PATH.split(":").map((directory) => join(directory, name));
  const match = paths.find(existsSync);
  return match && realpathSync(match);
}

export function writeShellScript(name, lines) {
  const path = join(createTempDirectory({ [name]: `#!/bin/sh\n${lines}\n` }), name);
  chmodSync(path, 0o755);
  return path;
}

/** Creates a wrapper for the real LibreOffice in a directory that lacks the LibreOfficeKit library. */
export function createSofficeWithoutKit(firstLine = "") {
  const sofficePath = findOnPath("soffice");
  const directory = createTempDirectory({
    "program/soffice": `#!/bin/sh\n${firstLine}\nexec ${sofficePath} "$@"\n`,
  });
  symlinkSync(join(dirname(sofficePath), "services"), join(directory, "program/services"));
  chmodSync(join(directory, "program/soffice"), 0o755);
  return join(directory, "program/soffice");
}
