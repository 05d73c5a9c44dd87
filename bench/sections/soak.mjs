// Sends 10,000 mixed requests from 64 clients to a server on a directory and one on a bucket, while killing converters
// at random. Any incorrect response fails the run.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startS3 } from "../../test/support/s3.js";
import { touchFile } from "../inputs.mjs";
import {
  CLI,
  listProcessTree,
  resolveRepoPath,
  runCommand,
  sendRequest,
  startServer,
  sumResidentBytes,
} from "../measure.mjs";
import { sharp } from "../sharp.mjs";

const REQUEST_COUNT = 10_000;
const CLIENT_COUNT = 64;
const UNCACHED_FRACTION = 0.08;
const KILL_INTERVAL_MS = 700;
const TIMEOUT_MS = 15 * 60_000;
const ROUTES = "thumbnail,info,content,list,raw,stream,upload";
const CORRUPT_JPEG = Buffer.from([0xff, 0xd8, 0xff, 0xe0, 0, 0, 0, 0]);

let seed = 1;
function generateRandom() {
  seed = (seed * 48_271) % 2_147_483_647;
  return seed / 2_147_483_647;
}
const pickRandom = (items) => items[Math.floor(generateRandom() * items.length)];

export default async function ({ getInputs, createTempDirectory, printTable }) {
  const { root, byKind } = await getInputs();
  const files = Object.values(byKind).flatMap((paths) => paths.slice(0, 4));
  writeFileSync(join(root, "corrupt.jpg"), CORRUPT_JPEG);
  const clipArgs = "-v error -f lavfi -i testsrc2=320x240:10:24 -f lavfi -i sine=d=24 -c:v mpeg4 soak.avi";
  await runCommand("ffmpeg", clipArgs.split(" "), { cwd: root });
  const readBytes = (path) => readFileSync(join(root, path));
  // An HTML page would lack its assets in the bucket or as an upload.
  const selfContainedFiles = files.filter((path) => !byKind.HTML?.includes(path));
  const s3 = await startS3();
  const bucket = await s3.makeBucket(
    Object.fromEntries(selfContainedFiles.map((path) => [path, readBytes(path)])),
  );
  function startSoakServer(location, settings, env) {
    const config = join(createTempDirectory(), "config.json");
    writeFileSync(
      config,
      JSON.stringify({ port: 0, cacheDir: createTempDirectory(), logLevel: "silent", ...settings }),
    );
    return startServer([CLI, "serve", location, "--config", config, "--routes", ROUTES], {
      env: { ...process.env, ...env },
    });
  }
  // With no cache, each request reads the bucket.
  const cache = { memoryEntries: 0, diskEntries: 0 };
  const servers = {
    Directory: await startSoakServer(root),
    Bucket: await startSoakServer(bucket.url, { cache }, s3.env),
  };
  const { Directory: local, Bucket: remote } = servers;

  const createThumbnailCase = (server, query) => ({
    send: () =>
      sendRequest(server.url("thumbnail", { ...query, wait: pickRandom([0, 30_000, 30_000, 30_000]) })),
    fetchExpected: () => server.thumbnail(query.path, query),
    matches: isSameImage,
  });
  const createExactCase = (url) => ({
    send: () => sendRequest(url),
    matches: (actual, expected) => actual.equals(expected),
  });
  const createTouchCallback = (path) => () => touchFile(join(root, path));
  const directories = [...new Set(files.map(dirname))];
  const texts = [...(byKind.Text ?? []), ...(byKind.Table ?? [])].filter((path) => files.includes(path));
  const documents = [...(byKind.PDF ?? []), ...(byKind.Office ?? [])];
  const pages = (await findLaterPageQueries(local, documents)).map((query) => ({
    ...createThumbnailCase(local, query),
    invalidate: createTouchCallback(query.path),
    // LibreOffice may shift a chart's lines by 1 or 2 px between loads, so a page only has to be closest to its own
    // expected image.
    async matches(body, expectedBody) {
      const difference = await measureDifference(body, expectedBody);
      if (difference < 1) return true;
      const differences = await Promise.all(
        pages.map(({ expected }) => measureDifference(body, expected.body)),
      );
      return difference < 5 && difference === Math.min(...differences);
    },
  }));
  let substitutedCollageCount = 0;
  const collages = directories.map((path) => ({
    ...createThumbnailCase(local, { path }),
    invalidate: createTouchCallback(path),
    // A file that changes while it is rendered is replaced by the directory's next file, in that response only.
    async matches(body, expectedBody) {
      if (await isSameImage(body, expectedBody)) return true;
      for (const { expected } of collages) if (await isSameImage(body, expected.body)) return false;
      substitutedCollageCount++;
      for (let attempt = 0; attempt < 40; attempt++) {
        const retryResponse = await this.send();
        if (retryResponse.status === 200 && (await isSameImage(retryResponse.body, expectedBody)))
          return true;
        await sleep(500);
      }
      return false;
    },
  }));

  // Each request kind, with its weight in percent and the requests to choose from.
  const mix = {
    Thumbnails: [
      50,
      files.map((path) => ({
        ...createThumbnailCase(local, { path }),
        invalidate: createTouchCallback(path),
      })),
    ],
    Collages: [8, collages],
    "Thumbnails from S3": [6, selfContainedFiles.map((path) => createThumbnailCase(remote, { path }))],
    "Later pages": [10, pages],
    Uploads: [
      3,
      selfContainedFiles.map((path) => ({
        send: () => sendRequest(local.url("thumbnail", { name: basename(path) }), {}, readBytes(path)),
        matches: isSameImage,
      })),
    ],
    "Stream segments": [
      2,
      (await listSegmentUrls(local.url("stream", { path: "soak.avi" }))).map(createExactCase),
    ],
    Metadata: [
      4,
      files.map((path) => ({ ...createExactCase(local.url("info", { path })), matches: isSameJson })),
    ],
    Content: [3, texts.map((path) => createExactCase(local.url("content", { path })))],
    Downloads: [
      2,
      selfContainedFiles.flatMap((path) =>
        [local, remote].map((server) => createExactCase(server.url("raw", { path }))),
      ),
    ],
    Listings: [
      10,
      directories.map((path) => ({ ...createExactCase(local.url("list", { path })), matches: isSameJson })),
    ],
    "A corrupt file": [
      2,
      [
        {
          ...createThumbnailCase(local, { path: "corrupt.jpg" }),
          fetchExpected: async () => ({ status: 422 }),
          matches: () => true,
        },
      ],
    ],
  };
  const weightedKinds = [];
  const rows = [];
  for (const [Kind, [weight, choices]] of Object.entries(mix)) {
    if (choices.length === 0) continue;
    for (const choice of choices) {
      choice.expected = await (choice.fetchExpected ?? choice.send)();
      if (!choice.fetchExpected && choice.expected.status !== 200)
        throw new Error(`${Kind}: ${choice.expected.body}`);
    }
    const row = { Kind, Correct: 0, Pending: 0, Busy: 0 };
    rows.push(row);
    weightedKinds.push(...Array(weight).fill({ row, choices }));
  }

  async function sendRandomRequest() {
    const { row, choices } = pickRandom(weightedKinds);
    const choice = pickRandom(choices);
    if (generateRandom() < UNCACHED_FRACTION) choice.invalidate?.();
    const { status, body } = await choice.send();
    if (status === 202) row.Pending++;
    else if (status === 503) {
      row.Busy++;
      await sleep(500);
    } else if (status === choice.expected.status && (await choice.matches(body, choice.expected.body)))
      row.Correct++;
    else {
      writeFileSync(resolveRepoPath("bench/results/soak-actual"), body);
      writeFileSync(resolveRepoPath("bench/results/soak-expected"), choice.expected.body ?? "");
      throw new Error(
        `${row.Kind}: unexpected response with status ${status}. See soak-actual and soak-expected in bench/results.`,
      );
    }
  }

  let [sentCount, killedCount] = [0, 0];
  const samples = [];
  const startedAt = Date.now();
  async function runClient() {
    while (sentCount < REQUEST_COUNT) {
      if (Date.now() > startedAt + TIMEOUT_MS)
        throw new Error(`The soak test timed out after ${TIMEOUT_MS} ms.`);
      if (++sentCount % (REQUEST_COUNT / 5) === 0) samples.push(sampleResourceUsage(servers, sentCount));
      await sendRandomRequest();
    }
  }
  const killTimer = setInterval(() => {
    killedCount += killRandomDescendant([local, remote]);
  }, KILL_INTERVAL_MS);
  await Promise.all(Array.from({ length: CLIENT_COUNT }, runClient)).finally(() => clearInterval(killTimer));
  const Seconds = (Date.now() - startedAt) / 1000;
  await Promise.all([local.stop(), remote.stop()]);
  await s3.stop();

  printTable("Soak", [
    {
      Requests: sentCount,
      "Processes killed": killedCount,
      "Collages with a substituted file": substitutedCollageCount,
      Seconds,
    },
  ]);
  printTable("Responses", rows);
  printTable("Resource usage of the server processes", samples);
  const [earlySample, lastSample] = [samples[1], samples.at(-1)];
  for (const name of Object.keys(servers)) {
    const [memory, fds] = [`${name}, MB`, `${name}, fds`];
    if (lastSample[memory] > earlySample[memory] * 1.25 || lastSample[fds] > earlySample[fds] + CLIENT_COUNT)
      throw new Error(
        `The ${name.toLowerCase()} server leaks: from ${earlySample[memory]} MB and ${earlySample[fds]} fds to ${lastSample[memory]} MB and ${lastSample[fds]} fds.`,
      );
  }
}

/** Returns queries for pages 2 and 3 of the first six documents that have them. */
async function findLaterPageQueries(server, paths) {
  const queries = [];
  for (const path of paths) {
    const { status } = await sendRequest(server.url("thumbnail", { path, page: 3, wait: 30_000 }));
    if (status === 200) queries.push({ path, page: 2 }, { path, page: 3 });
    if (queries.length === 12) break;
  }
  return queries;
}

/** Returns the URL of each segment of each rendition. */
async function listSegmentUrls(playlist) {
  const relativeUrls = String((await sendRequest(playlist)).body).match(/stream(\/segment\.ts)?\?[^"\n]+/g);
  const urls = relativeUrls.map((url) => new URL(url, playlist).href);
  return urls[0].includes("segment=") ? urls : (await Promise.all(urls.map(listSegmentUrls))).flat();
}

function killRandomDescendant(servers) {
  try {
    const isReaper = (pid) => readFileSync(`/proc/${pid}/cmdline`, "utf8").includes("reaper");
    const pids = servers.flatMap(({ pid }) => listProcessTree(pid).slice(1));
    return Number(process.kill(pickRandom(pids.filter((pid) => !isReaper(pid))), "SIGKILL"));
  } catch {
    // The process had already exited, or none was running.
    return 0;
  }
}

function sampleResourceUsage(servers, sentCount) {
  const columns = Object.entries(servers).flatMap(([name, { pid }]) => [
    [`${name}, MB`, sumResidentBytes([pid]) / 1e6],
    [`${name}, fds`, readdirSync(`/proc/${pid}/fd`).length],
  ]);
  return { "After requests": sentCount, ...Object.fromEntries(columns) };
}

async function isSameImage(first, second) {
  return (await measureDifference(first, second)) < 1;
}

/** Returns the mean absolute difference of two images' samples, from 0 to 255. */
async function measureDifference(first, second) {
  if (first.equals(second)) return 0;
  const [a, b] = await Promise.all(
    [first, second].map((image) => sharp(image).ensureAlpha().raw().toBuffer()),
  );
  if (a.length !== b.length) return Infinity;
  return a.reduce((sum, value, offset) => sum + Math.abs(value - b[offset]), 0) / a.length;
}

/** Compares two JSON bodies without `mtimeMs` and `version`, which the soak test changes. */
function isSameJson(...bodies) {
  const [actual, expected] = bodies.map((body) =>
    JSON.stringify(JSON.parse(body), (key, value) => (/^(mtimeMs|version)$/.test(key) ? undefined : value)),
  );
  return actual === expected;
}
