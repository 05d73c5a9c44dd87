// A real S3 server on loopback, and a proxy for it that records requests, throttles them and injects faults.
// Does not import the test runner, so benchmarks can use it too. Call `stop` when done.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { createServer, request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import aws4 from "aws4";

export const S3_CREDENTIALS = { accessKeyId: "made-up-key", secretAccessKey: "made-up-secret" };

/** The paths where scripts/setup.sh installs MinIO, for root and for other users. */
const MINIO_PATHS = [
  "/opt/proofsheet-minio/bin/minio",
  fileURLToPath(new URL("../../node_modules/.cache/minio/bin/minio", import.meta.url)),
];

/**
 * Returns environment variables that select `endpoint` and disable the user's AWS profiles and the metadata service.
 */
export function createAwsEnv(endpoint) {
  return {
    ...Object.fromEntries(
      Object.keys(process.env).flatMap((name) => (/^AWS_/.test(name) ? [[name, ""]] : [])),
    ),
    AWS_ENDPOINT_URL: endpoint,
    AWS_ACCESS_KEY_ID: S3_CREDENTIALS.accessKeyId,
    AWS_SECRET_ACCESS_KEY: S3_CREDENTIALS.secretAccessKey,
    AWS_REGION: "us-east-1",
    AWS_EC2_METADATA_DISABLED: "true",
    AWS_CONFIG_FILE: "/dev/null",
    AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
  };
}

/** Starts MinIO on a free port, with an empty data directory. */
export async function startS3() {
  const probe = createServer();
  const url = await listenOnLoopback(probe);
  await once(probe.close(), "close");
  const { host } = new URL(url);
  const directory = mkdtempSync(join(tmpdir(), "proofsheet-minio-"));
  const args = [
    "server",
    "--quiet",
    "--address",
    host,
    "--certs-dir",
    join(directory, "certs"),
    join(directory, "data"),
  ];
  const child = spawn(MINIO_PATHS.find(existsSync) ?? "minio", args, {
    stdio: "ignore",
    env: {
      PATH: process.env.PATH,
      HOME: directory,
      MINIO_ROOT_USER: S3_CREDENTIALS.accessKeyId,
      MINIO_ROOT_PASSWORD: S3_CREDENTIALS.secretAccessKey,
      MINIO_BROWSER: "off",
      MINIO_UPDATE: "off",
    },
  });
  const killServer = () => child.kill("SIGKILL");
  const removeDirectory = () => rmSync(directory, { recursive: true, force: true, maxRetries: 5 });
  process.once("exit", killServer).once("exit", removeDirectory);
  await once(child, "spawn").catch(() => {
    throw new Error("MinIO is missing. Run: sh scripts/setup.sh test");
  });
  const exited = once(child, "exit");

  async function sendRequest(method, key, body) {
    const path = `/${key.split("/").map(encodeURIComponent).join("/")}`;
    const signed = aws4.sign(
      { service: "s3", region: "us-east-1", method, host, path, body },
      S3_CREDENTIALS,
    );
    const [response] = await once(request(url, signed).end(body), "response");
    const text = await buffer(response);
    if (response.statusCode >= 300) throw new Error(`${method} ${key}: ${response.statusCode} ${text}`);
  }
  const isReady = () =>
    sendRequest("GET", "").then(
      () => true,
      () => false,
    );
  while (!(await isReady())) {
    if (child.exitCode !== null) throw new Error("MinIO did not start.");
    await sleep(50);
  }

  let bucketCount = 0;
  return {
    url,
    env: createAwsEnv(url),
    /** Creates a bucket with `objects`, given as `{ key: content }`. */
    async makeBucket(objects = {}) {
      const name = `bucket-${++bucketCount}`;
      await sendRequest("PUT", name);
      const putObject = (key, content) => sendRequest("PUT", `${name}/${key}`, Buffer.from(content));
      const remainingObjects = Object.entries(objects).values();
      const putRemainingObjects = async () => {
        for (const [key, content] of remainingObjects) await putObject(key, content);
      };
      await Promise.all(Array.from({ length: 8 }, putRemainingObjects));
      return {
        name,
        url: `s3://${name}`,
        put: putObject,
        remove: (key) => sendRequest("DELETE", `${name}/${key}`),
      };
    },
    async stop() {
      killServer();
      await exited;
      removeDirectory();
    },
  };
}

/**
 * Forwards requests to `s3`, and records each in `requests` as { method, key, query, headers, isListing, bytes }.
 * To inject faults, set `fault` to a function of that record. It may be async, and may return:
 * - { status, code, headers }, to respond with that S3 error;
 * - { drop: true }, to close the connection, or { truncateAfter: bytes }, to close it during the body;
 * - { respondWith: { body, headers } }, for an object that MinIO cannot store;
 * - { rewrite(text) }, to change the body.
 * All connections share the bandwidth `bytesPerSecond`, and each request is delayed by `latencyMs`.
 */
export async function startProxy(s3, { latencyMs = 0, bytesPerSecond = Infinity } = {}) {
  let linkIdleAtMs = 0;
  async function forwardRequest(incoming, outgoing) {
    const { method, url, headers } = incoming;
    const [path, search] = url.split("?");
    const query = Object.fromEntries(new URLSearchParams(search));
    const key = decodeURIComponent(path.split("/").slice(2).join("/"));
    const requestRecord = { method, key, query, headers, isListing: "list-type" in query, bytes: 0 };
    proxy.requests.push(requestRecord);
    if (proxy.latencyMs) await sleep(proxy.latencyMs);
    const fault = (await proxy.fault?.(requestRecord)) || {};
    if (fault.drop) return outgoing.destroy();
    if (fault.respondWith)
      return outgoing.writeHead(200, fault.respondWith.headers).end(fault.respondWith.body);
    if (fault.status) {
      const error = `<?xml version="1.0" encoding="UTF-8"?>\n<Error><Code>${fault.code}</Code></Error>`;
      return outgoing.writeHead(fault.status, fault.headers).end(error);
    }
    const [upstreamResponse] = await once(
      incoming.pipe(request(s3.url, { method, path: url, headers })),
      "response",
    );
    const body = fault.rewrite && Buffer.from(fault.rewrite(String(await buffer(upstreamResponse))));
    if (body) delete upstreamResponse.headers["transfer-encoding"];
    outgoing.writeHead(upstreamResponse.statusCode, {
      ...upstreamResponse.headers,
      ...(body && { "content-length": body.length }),
    });
    for await (const upstreamChunk of body ? [body] : upstreamResponse) {
      const chunk = upstreamChunk.subarray(0, (fault.truncateAfter ?? Infinity) - requestRecord.bytes);
      // Timers are coarse, so unused bandwidth of the last 4 ms carries over.
      linkIdleAtMs = Math.max(linkIdleAtMs, performance.now() - 4) + (1000 * chunk.length) / bytesPerSecond;
      if (linkIdleAtMs > performance.now() + 1) await sleep(linkIdleAtMs - performance.now());
      if (outgoing.destroyed) return;
      requestRecord.bytes += chunk.length;
      await new Promise((resolve) => outgoing.write(chunk, resolve));
      if (chunk.length < upstreamChunk.length) return outgoing.destroy();
    }
    outgoing.end();
  }
  const server = createServer((incoming, outgoing) =>
    forwardRequest(incoming, outgoing).catch(() => outgoing.destroy()),
  );
  const url = await listenOnLoopback(server);
  const proxy = {
    url,
    env: createAwsEnv(url),
    latencyMs,
    fault: undefined,
    requests: [],
    /** Returns the recorded requests and clears the list. */
    take: () => proxy.requests.splice(0),
    async stop() {
      server.close().closeAllConnections();
    },
  };
  return proxy;
}

export function sumResponseBytes(requests) {
  return requests.reduce((sum, { bytes }) => sum + bytes, 0);
}

async function listenOnLoopback(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}
