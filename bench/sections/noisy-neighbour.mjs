// Measures an uncached photo's thumbnail on an idle server, and beside loads that hold its slots. All requests have the
// same address and headers, so the server cannot tell the clients apart.
import { readFileSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { zipSync } from "fflate";
import { copyFile, createSyntheticPhoto, touchFile } from "../inputs.mjs";
import {
  computeMedian,
  resolveRepoPath,
  runCommand,
  sendRequest,
  startProofsheetServer,
} from "../measure.mjs";

const TARGET_RATIO = 5;
const LOAD_HEAD_START_MS = 1500;
const PROBE_COUNT = 9;
const PROBE_INTERVAL_MS = 100;
const SLIDE_COUNT = 2000;

export default async function ({ createTempDirectory, printTable }) {
  const root = createTempDirectory();
  await createInputs(root);
  const [photoRows, otherRows] = [[], []];
  for (const { name, startLoad, isAbandoned, other } of LOADS) {
    const server = await startProofsheetServer(
      root,
      createTempDirectory(),
      "--routes",
      "thumbnail,stream,upload",
    );
    const measureUncached = async (path) => {
      touchFile(join(root, path));
      return (await server.thumbnail(path)).ms;
    };
    async function probePhoto() {
      const durations = [];
      for (let index = 0; index < PROBE_COUNT; index++) {
        durations.push(await measureUncached("photo.jpg"));
        await sleep(PROBE_INTERVAL_MS);
      }
      return durations;
    }
    const measureOther = () => other?.measure(server, measureUncached);
    // The first requests start the engines.
    await measureOther();
    await probePhoto();
    const [idleMs, otherIdleMs] = [computeMedian(await probePhoto()), await measureOther()];

    const requests = await startLoad(server, root);
    const disconnectLoad = () => requests.map((loadRequest) => loadRequest.destroy());
    await sleep(LOAD_HEAD_START_MS);
    if (isAbandoned) disconnectLoad();
    const durations = await probePhoto();
    const openRequestCount = requests.filter(({ res }) => !res).length;
    if (other) {
      const ms = await measureOther().catch((error) => error.message);
      otherRows.push({ Load: name, Request: other.name, "Idle, ms": otherIdleMs, "Beside the load, ms": ms });
    }
    photoRows.push({
      Load: name,
      "Idle, ms": idleMs,
      "First, ms": durations[0],
      "Median, ms": computeMedian(durations),
      "Slowest, ms": Math.max(...durations),
      "Median, times": computeMedian(durations) / idleMs,
      "Slowest, times": Math.max(...durations) / idleMs,
      Target: TARGET_RATIO,
      "Load unanswered": `${openRequestCount} of ${requests.length}`,
    });
    disconnectLoad();
    await server.stop();
  }
  printTable(
    `An uncached 12 MP photo, ${PROBE_COUNT} times from ${LOAD_HEAD_START_MS} ms after a load starts`,
    photoRows,
  );
  printTable("The request that competes with each load, after those photos", otherRows);
}

const startAvifLoad = (server) =>
  ["large-1.jpg", "large-2.jpg"].map((path) =>
    startThumbnailRequest(server, { path, width: 5000, type: "avif" }),
  );

/** `startLoad` returns the load's open requests. */
const LOADS = [
  { name: "Two 5000 px AVIFs, abandoned", startLoad: startAvifLoad, isAbandoned: true },
  { name: "Two 5000 px AVIFs, awaited", startLoad: startAvifLoad },
  {
    name: "A deck of 2,000 slides",
    startLoad: (server) => [startThumbnailRequest(server, { path: "deck.odp", page: SLIDE_COUNT })],
    other: { name: "An e-mail", measure: (_server, measureUncached) => measureUncached("message.eml") },
  },
  {
    name: "Four segments of a 4K video",
    startLoad: async (server) =>
      (await listSegmentUrls(server, "first.avi")).slice(0, 4).map((url) => openRequest(url).end()),
    other: {
      name: "Another viewer's segment",
      async measure(server) {
        const { status, body, ms } = await sendRequest((await listSegmentUrls(server, "second.avi"))[0]);
        if (status !== 200) throw new Error(`${status} ${body}`);
        return ms;
      },
    },
  },
  {
    name: "32 slow uploads",
    startLoad: (server, root) => {
      const prefix = readFileSync(join(root, "photo.jpg")).subarray(0, 64 * 1024);
      return Array.from({ length: 32 }, () => {
        const upload = openRequest(server.url("thumbnail", {}), { method: "POST" });
        upload.write(prefix);
        return upload;
      });
    },
    other: { name: "A Word file", measure: (_server, measureUncached) => measureUncached("letter.docx") },
  },
];

function openRequest(url, options) {
  return request(url, { agent: false, ...options }, (response) => response.on("error", () => {}).resume()).on(
    "error",
    () => {},
  );
}

function startThumbnailRequest(server, query) {
  return openRequest(server.url("thumbnail", { wait: 30_000, ...query })).end();
}

async function listSegmentUrls(server, path) {
  const { body } = await server.requestRoute("stream", { path, rendition: "1080" });
  return String(body)
    .match(/^stream\/.+/gm)
    .map((line) => new URL(`api/${line}`, server.base));
}

async function createInputs(root) {
  await (await createSyntheticPhoto(4032, 3024)).jpeg({ quality: 90 }).toFile(join(root, "photo.jpg"));
  await (await createSyntheticPhoto(6000, 4000)).jpeg({ quality: 90 }).toFile(join(root, "large-1.jpg"));
  copyFile(join(root, "large-1.jpg"), join(root, "large-2.jpg"));
  for (const name of ["message.eml", "letter.docx"])
    copyFile(resolveRepoPath(`samples/${name}`), join(root, name));
  writeFileSync(join(root, "deck.odp"), createDeck());
  const clip = join(root, "clip.avi");
  await runCommand("ffmpeg", [..."-f lavfi -i testsrc2=s=3840x2160:r=30:d=1 -q:v 5".split(" "), clip]);
  await runCommand("ffmpeg", ["-stream_loop", "19", "-i", clip, "-c", "copy", join(root, "first.avi")]);
  copyFile(join(root, "first.avi"), join(root, "second.avi"));
}

function createDeck() {
  const mime = "application/vnd.oasis.opendocument.presentation";
  const declareNamespace = (prefix, name = prefix) =>
    `xmlns:${prefix}="urn:oasis:names:tc:opendocument:xmlns:${name}:1.0"`;
  const namespaces = [["office"], ["text"], ["draw", "drawing"], ["svg", "svg-compatible"]].map((names) =>
    declareNamespace(...names),
  );
  const createFrame = (_, index) =>
    `<draw:frame svg:x="1cm" svg:y="${index}cm" svg:width="20cm" svg:height="1cm"><draw:text-box><text:p>Line ${index}</text:p></draw:text-box></draw:frame>`;
  const slide = `<draw:page>${Array.from({ length: 16 }, createFrame).join("")}</draw:page>`;
  const createEntry = (path, type) =>
    `<manifest:file-entry manifest:full-path="${path}" manifest:media-type="${type}"/>`;
  return zipSync({
    mimetype: [Buffer.from(mime), { level: 0 }],
    "META-INF/manifest.xml": Buffer.from(
      `<manifest:manifest ${declareNamespace("manifest")}>${createEntry("/", mime)}${createEntry("content.xml", "text/xml")}</manifest:manifest>`,
    ),
    "content.xml": Buffer.from(
      `<office:document-content ${namespaces.join(" ")}><office:body><office:presentation>${slide.repeat(SLIDE_COUNT)}</office:presentation></office:body></office:document-content>`,
    ),
  });
}
