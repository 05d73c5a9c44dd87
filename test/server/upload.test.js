import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { connect, createServer as createHttp2Server } from "node:http2";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import express from "express";
import Fastify from "fastify";
import { describe, expect, onTestFinished, test } from "vitest";
import { createService } from "../../dist/index.js";
import { runCli, startServer } from "../support/built.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";
import { expectQuadrants } from "../support/images.js";
import { createTrackedTempDirectory, listOpenFiles } from "../support/processes.js";
import { createStubJobs, stubFormats } from "../support/stubs.js";

const photo = readFileSync(getSamplePath("photo.jpg"));
const listOpenTempFiles = () => listOpenFiles(process.pid, join(tmpdir(), ".proofsheet-"));
const readBody = async (response) => Buffer.from(await response.arrayBuffer());

async function createUploadService(options) {
  const service = await createService({
    routes: ["upload"],
    cacheDir: createTempDirectory(),
    logLevel: "silent",
    ...options,
  });
  onTestFinished(service.close);
  return service;
}

async function listenOnLoopback(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections?.());
  return `http://127.0.0.1:${server.address().port}`;
}

const startUploadServer = async (options) =>
  listenOnLoopback(createServer((await createUploadService(options)).listener));
const postBody = (url, body, init) => fetch(url, { method: "POST", body, duplex: "half", ...init });

/** Starts a POST request and writes `start`, without ending the body. */
function startUpload(url, start, headers) {
  const uploadRequest = request(url, { method: "POST", headers }).on("error", () => {});
  uploadRequest.write(start);
  const responseBody = new Promise((resolve) =>
    uploadRequest.on("response", (response) => resolve(json(response))),
  );
  return { uploadRequest, responseBody };
}

describe("an upload", () => {
  test("to serve --routes upload returns thumbnails and metadata, exposes no directory, and rejects other origins", async () => {
    const { url, get, output, stop } = await startServer(createTempDirectory({ "a.jpg": photo }), {
      args: ["--routes", "upload"],
    });
    const thumbnailResponse = await postBody(
      `${url}/api/thumbnail?width=60&type=png&name=..%2F.env%00`,
      photo,
    );
    expect(Object.fromEntries(thumbnailResponse.headers)).toMatchObject({
      "content-type": "image/png",
      "cache-control": "no-store",
    });
    await expectQuadrants(await readBody(thumbnailResponse));
    expect(await (await postBody(`${url}/api/info?name=a.csv`, "a,b\n")).json()).toMatchObject({
      format: "table",
      size: 4,
    });

    const getResponses = ["/api/thumbnail", "/api/raw", "/api/list", "/", "/healthz"].map((route) =>
      get(route, route === "/healthz" ? {} : { path: "a.jpg" }),
    );
    expect((await Promise.all(getResponses)).map(({ status }) => status)).toEqual([405, 404, 404, 404, 200]);
    expect(output.stdout).toContain("Root     none");
    for (const headers of [
      { origin: "https://other.example" },
      { origin: "null" },
      { "sec-fetch-site": "cross-site" },
    ])
      expect((await postBody(`${url}/api/thumbnail`, photo, { headers })).status).toBe(403);
    await stop();
  });

  test("works through fetch and over HTTP/2", async () => {
    const service = await createUploadService();
    const postRequest = new Request("http://localhost/api/thumbnail", { method: "POST", body: photo });
    await expectQuadrants(await readBody(await service.fetch(postRequest)));
    expect((await (await service.fetch(postRequest)).json()).message).toContain("already read");
    const session = connect(await listenOnLoopback(createHttp2Server(service.listener)));
    const stream = session.request({ ":method": "POST", ":path": "/api/thumbnail" }).end(photo);
    await expectQuadrants(Buffer.concat(await stream.toArray()));
    session.close();
  });

  test("that is invalid gets a specific error message, and its connection stays usable", async () => {
    const url = await startUploadServer({ limits: { uploadBytes: "8M", sourceBytes: { jpeg: "1M" } } });
    const form = new FormData();
    form.set("file", new Blob([photo]), "a.jpg");
    for (const [route, body, status, expectedText] of [
      ["thumbnail", form, 400, "--data-binary"],
      ["thumbnail?path=a.jpg", photo, 400, "path"],
      ["info?location=1", photo, 400, "location"],
      ["thumbnail", Buffer.concat([photo, Buffer.alloc(5e6)]), 413, "sourceBytes.jpeg"],
      ["info", Buffer.alloc(9e6), 413, "uploadBytes"],
      ["thumbnail", Buffer.alloc(5e6), 415, "cannot render"],
    ]) {
      const response = await postBody(`${url}/api/${route}`, body);
      expect([response.status, (await response.json()).message]).toEqual([
        status,
        expect.stringContaining(expectedText),
      ]);
    }
    const { responseBody } = startUpload(`${url}/api/thumbnail`, photo, { "content-length": 2 ** 40 });
    expect((await responseBody).code).toBe("too-large");
    await expect.poll(listOpenTempFiles).toEqual([]);
  });

  test("whose body Express or Fastify already consumed gets an explanatory error", async () => {
    const { listener } = await createUploadService();
    const fastify = Fastify().all("/*", (req, reply) => void listener(req.raw, reply.hijack().raw));
    await fastify.ready();
    for (const server of [createServer(express().use(express.text(), listener)), fastify.server]) {
      const response = await postBody(`${await listenOnLoopback(server)}/api/thumbnail`, "Some text");
      expect((await response.json()).message).toContain("before any body parser");
    }
  });

  test("of a document leaves no copy for later page requests", async () => {
    const { env } = createTrackedTempDirectory();
    const { url, stop } = await startServer(".", { args: ["--routes", "upload"], env });
    const letter = readFileSync(getSamplePath("letter.docx"));
    expect(await (await postBody(`${url}/api/info`, letter)).json()).toMatchObject({ pages: 1 });
    const paths = readdirSync(env.TMPDIR, { recursive: true });
    expect(paths.filter((path) => /office\/in\/box\/|\.proofsheet-/.test(path))).toEqual([]);
    await stop();
  });

  test("route is rejected at startup with Redis, whose workers cannot read uploads", async () => {
    await expect(createUploadService({ redis: "redis://127.0.0.1:1" })).rejects.toThrow(
      "Workers on Redis cannot read an upload",
    );
  });
});

describe("the upload queue", () => {
  test("reads no body while it is full, and makes an upload wait for a slot", async () => {
    const jobs = createStubJobs();
    const service = await createUploadService({ formats: stubFormats, queue: { admitted: 1 } });
    const postUpload = (query, body) =>
      service.fetch(
        new Request(`http://localhost/api/thumbnail?${query}`, { method: "POST", body, duplex: "half" }),
      );
    const first = postUpload("name=first", jobs.gated());
    await expect.poll(jobs.started).toEqual(["first"]);
    let pullCount = 0;
    const createBody = () =>
      new ReadableStream(
        {
          pull(controller) {
            pullCount++;
            controller.enqueue(photo);
            controller.close();
          },
        },
        { highWaterMark: 0 },
      );
    const waiting = postUpload("", createBody());
    const rejected = await postUpload("wait=50", createBody());
    expect([rejected.status, rejected.headers.get("retry-after"), pullCount]).toEqual([503, "1", 0]);
    jobs.open();
    expect((await first).status).toBe(200);
    await expectQuadrants(await readBody(await waiting));
  });

  test("times out an upload that is too slow", async () => {
    const url = await startUploadServer({ queue: { admitted: 1, stalledMs: 200 } });
    const { uploadRequest, responseBody } = startUpload(`${url}/api/thumbnail`, photo);
    const writeTimer = setInterval(() => uploadRequest.write("x"), 20);
    expect(await responseBody.finally(() => clearInterval(writeTimer))).toMatchObject({ code: "timeout" });
    await expectQuadrants(await readBody(await postBody(`${url}/api/thumbnail?wait=0`, photo)));
  });

  test("frees the slot of a client that disconnects during its upload or its job", async () => {
    const jobs = createStubJobs();
    const url = `${await startUploadServer({ formats: stubFormats, queue: { admitted: 1 } })}/api/thumbnail`;
    const uploading = startUpload(url, photo);
    await expect.poll(listOpenTempFiles).toHaveLength(1);
    uploading.uploadRequest.destroy();
    const working = startUpload(`${url}?name=held`, jobs.gated());
    working.uploadRequest.end();
    await expect.poll(jobs.started).toEqual(["held"]);
    working.uploadRequest.destroy();
    await expectQuadrants(await readBody(await postBody(url, photo)));
    await expect.poll(listOpenTempFiles).toEqual([]);
  });

  async function startServerWithStalledUploads() {
    const url = await startUploadServer({
      root: createTempDirectory({ "a.docx": readFileSync(getSamplePath("letter.docx")) }),
      routes: ["upload", "thumbnail", "metrics"],
      queue: { admitted: 4, stalledMs: 120_000 },
    });
    const uploads = Array.from({ length: 4 }, () => startUpload(`${url}/api/thumbnail`, photo));
    await expect.poll(listOpenTempFiles).toHaveLength(4);
    return { url, uploads };
  }

  test("holds no slot of the job queue while uploads arrive", async () => {
    const { url, uploads } = await startServerWithStalledUploads();
    expect(await (await fetch(`${url}/metrics`)).text()).toContain("proofsheet_queue_jobs 0");
    expect((await fetch(`${url}/api/thumbnail?path=a.docx&wait=30000`)).status).toBe(200);
    expect(listOpenTempFiles()).toHaveLength(4);
    for (const { uploadRequest } of uploads) uploadRequest.destroy();
    await expect.poll(listOpenTempFiles).toEqual([]);
  });

  test("evicts one client's newest upload for another client's, but not for its own", async () => {
    const { url, uploads } = await startServerWithStalledUploads();
    expect((await startUpload(`${url}/api/thumbnail?wait=0`, photo).responseBody).code).toBe("busy");
    const otherClient = { headers: { "x-forwarded-for": "192.0.2.7" } };
    await expectQuadrants(await readBody(await postBody(`${url}/api/thumbnail?wait=0`, photo, otherClient)));
    expect((await Promise.race(uploads.map(({ responseBody }) => responseBody))).code).toBe("busy");
    await expect.poll(listOpenTempFiles).toHaveLength(3);
    for (const { uploadRequest } of uploads) uploadRequest.destroy();
    await expect.poll(listOpenTempFiles).toEqual([]);
  });

  test("makes an upload that has arrived wait for a slot of the job queue", async () => {
    const jobs = createStubJobs();
    const url = await startUploadServer({
      root: createTempDirectory({ a: jobs.gated() }),
      routes: ["upload", "thumbnail"],
      formats: stubFormats,
      queue: { admitted: 1 },
    });
    const stored = fetch(`${url}/api/thumbnail?path=a&wait=30000`);
    await expect.poll(jobs.started).toEqual(["a"]);
    expect((await postBody(`${url}/api/thumbnail?wait=50`, photo)).status).toBe(503);
    const uploaded = postBody(`${url}/api/thumbnail`, photo);
    await expect.poll(listOpenTempFiles).toHaveLength(1);
    jobs.open();
    await expectQuadrants(await readBody(await uploaded));
    expect((await stored).status).toBe(200);
  });
});

describe("the routes option", () => {
  const root = createTempDirectory({ "a.jpg": photo });

  test("disables uploads by default", async () => {
    const response = await postBody(
      `${await startUploadServer({ root, routes: undefined })}/api/thumbnail`,
      photo,
    );
    expect([response.status, (await response.json()).message]).toEqual([
      405,
      expect.stringContaining('"upload"'),
    ]);
  });

  test("can enable only /api/thumbnail", async () => {
    const url = await startUploadServer({ root, routes: ["thumbnail"] });
    await expectQuadrants(await readBody(await fetch(`${url}/api/thumbnail?path=a.jpg&wait=30000`)));
    for (const route of [
      "api/raw",
      "api/list",
      "api/info",
      "api/preview",
      "api/events",
      "",
      "client.js",
      "metrics",
    ])
      expect((await fetch(`${url}/${route}?path=a.jpg`)).status, route).toBe(404);
  });

  test("rejects an unknown name, and a file route without a root", async () => {
    await expect(createService({ routes: ["upload", "raw"] })).rejects.toThrow("root");
    expect(await runCli(["serve", "--routes", "uplaod"])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("upload"),
    });
  });
});
