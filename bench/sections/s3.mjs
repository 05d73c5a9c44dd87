// Benchmarks thumbnails of S3 objects over a slow link against a full download followed by the baseline. Neither
// uses a cache.
import { once } from "node:events";
import { createWriteStream, readFileSync, statSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { setTimeout as sleep } from "node:timers/promises";
import aws4 from "aws4";
import { unzipSync, zipSync } from "fflate";
import { S3_CREDENTIALS, startProxy, startS3, sumResponseBytes } from "../../test/support/s3.js";
import { createSyntheticPhoto, getFileKind, IMAGEMAGICK, listFilesRecursively } from "../inputs.mjs";
import {
  CLI,
  computeMedian,
  measureInterleaved,
  measureMs,
  resolveRepoPath,
  runCommand,
  startServer,
} from "../measure.mjs";
import { sharp } from "../sharp.mjs";

const ROUNDS = 3;
const LINK = { latencyMs: 20, bytesPerSecond: 50e6 };

export default async function ({ source, createTempDirectory, printTable }) {
  const files = await createFiles(source, createTempDirectory());
  const s3 = await startS3();
  const proxy = await startProxy(s3, LINK);
  const bucket = await s3.makeBucket();
  // Each round uses a separate, unread key. The first request is a warm-up.
  for (const { name, bytes } of files)
    for (let round = 0; round <= ROUNDS; round++) await bucket.put(`${round}-${name}`, bytes);
  const downloads = createTempDirectory();
  const [proofsheetServer, baselineServer] = await Promise.all([
    startServer([CLI, "serve", bucket.url, "--port", "0", "--cache-dir", createTempDirectory()], {
      env: { ...process.env, ...proxy.env },
    }),
    startServer([resolveRepoPath("bench/baselines/thumbnail-server.mjs"), downloads, createTempDirectory()]),
  ]);

  async function downloadAndRender(key) {
    const request = { service: "s3", region: "us-east-1", host: new URL(proxy.url).host };
    const signed = aws4.sign({ ...request, path: `/${bucket.name}/${key}` }, S3_CREDENTIALS);
    const [response] = await once(get(proxy.url, signed), "response");
    await pipeline(response, createWriteStream(join(downloads, key)));
    if (!key.endsWith(".cbz")) return baselineServer.thumbnail(key);
    const first = unzipSync(readFileSync(join(downloads, key)), { filter: ({ name }) => name === "000.jpg" });
    return sharp(first["000.jpg"]).resize(360, 240, { fit: "inside" }).webp().toBuffer();
  }

  const rows = [];
  for (const { File, name, bytes } of files) {
    await Promise.all([
      proofsheetServer.thumbnail(`${ROUNDS}-${name}`),
      downloadAndRender(`${ROUNDS}-${name}`),
    ]);
    const requestLogs = [];
    const ms = await measureInterleaved(ROUNDS, {
      async proofsheet(round) {
        proxy.take();
        const durationMs = await measureMs(() => proofsheetServer.thumbnail(`${round}-${name}`));
        // Read-ahead requests count too.
        await sleep(200);
        requestLogs.push(proxy.take());
        return durationMs;
      },
      baseline: (round) => measureMs(() => downloadAndRender(`${round}-${name}`)),
    });
    rows.push({
      File,
      MB: bytes.length / 1e6,
      "Read, %": (100 * computeMedian(requestLogs.map(sumResponseBytes))) / bytes.length,
      Requests: computeMedian(requestLogs.map(({ length }) => length)),
      "proofsheet, ms": ms.proofsheet,
      "Download and baseline, ms": ms.baseline,
      Speedup: ms.baseline / ms.proofsheet,
    });
  }
  await Promise.all([proofsheetServer.stop(), baselineServer.stop(), proxy.stop(), s3.stop()]);
  printTable("Objects in S3, over a link of 20 ms and 50 MB/s", rows);
}

async function createFiles(source, directory) {
  const createJpeg = async (width, height) =>
    (await createSyntheticPhoto(width, height)).jpeg({ quality: 85 }).toBuffer();
  const page = await createJpeg(1600, 2400);
  const pages = Array.from({ length: 120 }, (_, index) => [`${index}.jpg`.padStart(7, "0"), page]);
  return [
    ["Video, 1080p", "video.mp4", await createVideo(directory)],
    ["PDF, 1,000 pages with a photo on each", "photos.pdf", createPdf(await createJpeg(640, 480))],
    ["PDF, 1,000 pages of text", "text.pdf", createPdf()],
    ["Comic, 120 pages", "comic.cbz", zipSync(Object.fromEntries(pages), { level: 0 })],
    ["HEIC", "photo.heic", readFileSync(await chooseHeic(source))],
    ["Small JPEG", "small.jpg", await createJpeg(1200, 800)],
  ].map(([File, name, bytes]) => ({ File, name, bytes }));
}

/** Returns the largest HEIC in `source` that the baseline can read. */
async function chooseHeic(source) {
  const paths = (source ? listFilesRecursively(source) : []).filter((path) => getFileKind(path) === "HEIC");
  const files = paths.map((path) => join(source, path)).sort((a, b) => statSync(b).size - statSync(a).size);
  for (const file of files)
    if (await runCommand(IMAGEMAGICK, [`${file}[0]`, "null:"]).catch(() => false)) return file;
  return resolveRepoPath("samples/photo.heic");
}

/** Creates a 100 s video at 16 Mbit/s with its index at the end, as phones write it. */
async function createVideo(directory) {
  const runFfmpeg = (line) => runCommand("ffmpeg", ["-v", "error", ...line.split(" ")], { cwd: directory });
  const rate = "-b:v 16M -minrate 16M -maxrate 16M -bufsize 8M -x264-params nal-hrd=cbr";
  await runFfmpeg(
    `-f lavfi -i testsrc2=1920x1080:30:2,noise=alls=12:allf=t -preset superfast ${rate} part.mp4`,
  );
  const loops = Math.ceil(200e6 / statSync(join(directory, "part.mp4")).size) - 1;
  await runFfmpeg(`-stream_loop ${loops} -i part.mp4 -c copy video.mp4`);
  return readFileSync(join(directory, "video.mp4"));
}

/** Creates a PDF in which each page's objects are contiguous, as a page-by-page writer stores them. */
function createPdf(jpeg) {
  const formatStream = (entries, content) =>
    `<< ${entries} /Length ${content.length} >>\nstream\n${content}\nendstream`;
  const pages = Array.from({ length: 1000 }, (_, page) => {
    const objectNumber = 4 + 3 * page;
    const formatLine = (_, row) =>
      `(Page ${page + 1}, line ${row + 1}: the ferry leaves the north pier when the tide has turned.) '`;
    const text = `BT /F 11 Tf 14 TL 60 800 Td ${Array.from({ length: jpeg ? 24 : 52 }, formatLine).join("\n")} ET`;
    const image =
      "/Subtype /Image /Width 640 /Height 480 /ColorSpace /DeviceRGB /BitsPerComponent 8 /Filter /DCTDecode";
    const resources = `/Font << /F 3 0 R >> ${jpeg ? `/XObject << /I ${objectNumber + 2} 0 R >>` : ""}`;
    return [
      `<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Contents ${objectNumber + 1} 0 R /Resources << ${resources} >> >>`,
      formatStream("", jpeg ? `${text} 480 0 0 360 60 60 cm /I Do` : text),
      jpeg ? formatStream(image, jpeg.toString("latin1")) : "null",
    ];
  });
  const objects = [
    "<< /Type /Catalog /Pages 2 0 R >>",
    `<< /Type /Pages /Count 1000 /Kids [${pages.map((_, page) => `${4 + 3 * page} 0 R`).join(" ")}] >>`,
    "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ...pages.flat(),
  ];
  let [body, xref] = ["%PDF-1.4\n", `xref\n0 ${objects.length + 1}\n0000000000 65535 f \n`];
  for (const [number, object] of objects.entries()) {
    xref += `${String(body.length).padStart(10, "0")} 00000 n \n`;
    body += `${number + 1} 0 obj\n${object}\nendobj\n`;
  }
  const trailer = `trailer\n<< /Size ${objects.length + 1} /Root 1 0 R >>\nstartxref\n${body.length}\n%%EOF\n`;
  return Buffer.from(body + xref + trailer, "latin1");
}
