// Benchmarks the same file by path and as an upload, through the library and over HTTP. Neither uses a cache.
import { createReadStream, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { thumbnail } from "../../dist/index.js";
import { touchFile } from "../inputs.mjs";
import { measureInterleaved, measureMs, sendRequest, startProofsheetServer } from "../measure.mjs";

const ROUNDS = 11;

export default async function ({ getInputs, createTempDirectory, printTable }) {
  const { root, byKind } = await getInputs();
  const server = await startProofsheetServer(root, createTempDirectory(), "--routes", "thumbnail,upload");
  const rows = [];
  for (const [Kind, paths] of Object.entries(byKind)) {
    const bySize = paths.toSorted((a, b) => statSync(join(root, a)).size - statSync(join(root, b)).size);
    for (const name of new Set([bySize[0], bySize.at(-1)].filter(Boolean))) {
      const path = join(root, name);
      const bytes = readFileSync(path);
      // A new mtime also keeps an engine from reusing a document that it has open.
      const createUncachedBenchmark = (task) => async () => {
        touchFile(path);
        // The previous candidate's prespawned FFmpeg may still be starting.
        if (Kind === "Video" || Kind === "Audio") await sleep(150);
        return measureMs(task);
      };
      async function postUpload() {
        const { status, body } = await sendRequest(server.url("thumbnail", { name }), {}, bytes);
        if (status !== 200) throw new Error(`${name}: ${status} ${body}`);
      }
      const ms = await measureInterleaved(ROUNDS, {
        path: createUncachedBenchmark(() => thumbnail(path)),
        bytes: createUncachedBenchmark(() => thumbnail(bytes, { name })),
        stream: createUncachedBenchmark(() => thumbnail(createReadStream(path))),
        get: createUncachedBenchmark(() => server.thumbnail(name)),
        post: createUncachedBenchmark(postUpload),
        async write() {
          const copy = join(tmpdir(), `proofsheet-bench-${process.pid}`);
          return measureMs(() => writeFileSync(copy, bytes)).finally(() => rmSync(copy));
        },
      });
      rows.push({
        Kind,
        KiB: bytes.length / 1024,
        "By path, ms": ms.path,
        "File write only, ms": ms.write,
        "Buffer, ratio": ms.bytes / ms.path,
        "Stream, ratio": ms.stream / ms.path,
        "GET, ms": ms.get,
        "POST, ratio": ms.post / ms.get,
      });
    }
  }
  await server.stop();
  printTable("Uploads compared with the same file by path: the smallest and largest file of each kind", rows);
}
