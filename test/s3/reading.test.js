import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { zipSync } from "fflate";
import sharp from "sharp";
import { expect, test } from "vitest";
import { inspect, thumbnail } from "../../dist/index.js";
import { createPageFill, createPdf, createPdfStream, popplerOnlyPdf } from "../documents/make-pdf.js";
import { createQuadrantInput, encodeMedia, extractFrame } from "../media/clips.js";
import { createRar5 } from "../packages/make-archives.js";
import { runCli, startServer } from "../support/built.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";
import {
  BLUE,
  createQuadrantImage,
  expectColor,
  expectQuadrants,
  GREEN,
  measureColorFraction,
  RED,
} from "../support/images.js";
import { startRedis, startWorker } from "../support/redis.js";
import { sumResponseBytes } from "../support/s3.js";
import { createSolidPng, getCenterColor, getErrorCode, useS3 } from "./support.js";

const fixture = useS3();
const MB = 1_000_000;

test("thumbnail and inspect return the same results from S3 as from disk for every read strategy", async () => {
  const names =
    "photo.jpg photo.heic photo.dng picture.tif picture.gif clip.mp4 sound.mp3 page.pdf book.epub notes.txt";
  const files = Object.fromEntries(names.split(" ").map((name) => [name, readFileSync(getSamplePath(name))]));
  files["a.7z"] = readFileSync(getSamplePath("archive.7z"));
  files["a.cbr"] = createRar5([["1.png", await createQuadrantImage().png().toBuffer()]]);
  files["poppler.pdf"] = popplerOnlyPdf;
  const [directory, { url }] = [createTempDirectory(files), await fixture.s3.makeBucket(files)];
  for (const name of Object.keys(files)) {
    const { data } = await thumbnail(`${url}/${name}`);
    expect(
      fixture.proxy.take().map(({ method }) => method),
      name,
    ).toEqual(["HEAD", "GET"]);
    expect(data.equals((await thumbnail(join(directory, name))).data), name).toBe(true);
    expect(await inspect(`${url}/${name}`)).toEqual(await inspect(join(directory, name)));
    fixture.proxy.take();
  }
});

test("thumb, info and warm accept an s3:// URL", async () => {
  const { url } = await fixture.s3.makeBucket({
    "in/a b+.png": await createQuadrantImage().png().toBuffer(),
    out: "text",
  });
  const cwd = createTempDirectory();
  const runCommand = async (...args) => {
    const { status, stdout, stderr } = await runCli(args, { cwd });
    expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
    return stdout;
  };
  await runCommand("thumb", `${url}/in/a b+.png`, `${url}/in`, "--out-dir", ".");
  await expectQuadrants(join(cwd, "a b+.png.webp"));
  expect(await measureColorFraction(join(cwd, "in.webp"), RED)).toBeGreaterThan(0.05);
  expect(JSON.parse(await runCommand("info", "--root", `${url}/in/`, "a b+.png", "--json"))).toMatchObject([
    { width: 640 },
  ]);
  expect(await runCommand("warm", `${url}/in`, "--cache-dir", cwd)).toContain("1 made");
  for (const path of ["../out", `${url}/out`, `${url}/in/../out`])
    expect(await getErrorCode(thumbnail(path, { root: `${url}/in` }))).toBe("denied");
  expect(await getErrorCode(thumbnail(`${url}/missing`))).toBe("not-found");
});

test("a video, PDF or comic thumbnail and photo metadata read a small fraction of the object", async () => {
  const directory = createTempDirectory({ "frame.png": await createQuadrantImage().png().toBuffer() });
  const encoding = "-t 4 -c:v rawvideo -pix_fmt uyvy422 -vtag 2vuy".split(" ");
  execFileSync("ffmpeg", ["-v", "error", "-loop", "1", "-i", "frame.png", ...encoding, "a.mov"], {
    cwd: directory,
  });
  const pages = Array.from({ length: 30 }, (_, page) => [`${page + 1}.jpg`, randomBytes(300_000)]);
  const objects = {
    "a.mov": readFileSync(join(directory, "a.mov")),
    "a.pdf": createPdf({ pages: 100, objects: [createPdfStream("x".repeat(8 * MB))] }),
    "a.cbz": zipSync(
      { ...Object.fromEntries(pages), "0.png": await createQuadrantImage().png().toBuffer() },
      { level: 0 },
    ),
  };
  const photo = Buffer.concat([await createQuadrantImage().jpeg().toBuffer(), Buffer.alloc(8 * MB)]);
  const { url } = await fixture.s3.makeBucket({ ...objects, "a.jpg": photo });
  // Without latency, FFmpeg's socket buffer would fill before the first frame is decoded.
  fixture.proxy.latencyMs = 20;
  for (const [name, { length }] of Object.entries(objects)) {
    await expectQuadrants((await thumbnail(`${url}/${name}`)).data);
    const requests = fixture.proxy.take();
    expect(sumResponseBytes(requests), name).toBeLessThan(length / (name === "a.mov" ? 4 : 10));
    expect(requests.length, name).toBeLessThan(16);
  }
  expect(await inspect(`${url}/a.jpg`)).toMatchObject({ width: 640, height: 480 });
  expect(sumResponseBytes(fixture.proxy.take())).toBeLessThan(photo.length / 10);
});

test("a converter receives no credentials and no address except the relay's", async () => {
  const logPath = join(createTempDirectory(), "seen");
  const script = `#!/bin/sh\n{ env; tr '\\0' '\\n' </proc/$PPID/environ; echo "$@"; } >>${logPath}\nexec ffmpeg "$@"\n`;
  const ffmpeg = join(createTempDirectory({ ffmpeg: script }), "ffmpeg");
  execFileSync("chmod", ["+x", ffmpeg]);
  const playlist = `#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n${fixture.proxy.url}/b/linked.ts\n#EXT-X-ENDLIST\n`;
  const clip = readFileSync(getSamplePath("clip.mp4"));
  const { url } = await fixture.s3.makeBucket({ "a.mp4": clip, "list.mp4": `${playlist}\0` });
  const { data } = await thumbnail(`${url}/a.mp4`, { programs: { ffmpeg }, sandbox: "off" });
  expect(readFileSync(logPath, "utf8")).toContain("concatf:pipe:0");
  expect(readFileSync(logPath, "utf8")).not.toMatch(/AWS_|made-up|127\.0\.0\.1/);
  await getErrorCode(thumbnail(`${url}/list.mp4`, { sandbox: "off" }));
  expect(fixture.proxy.take().map(({ key }) => key)).not.toContain("linked.ts");
  expect((await thumbnail(`${url}/a.mp4`, { sandbox: "all" })).data.equals(data)).toBe(true);
});

test("thumbnail renders only the new version of an object that is replaced during a read", async () => {
  const createTiff = (color) =>
    sharp({ create: { width: 900, height: 900, channels: 3, background: `rgb(${color})` } })
      .tiff({ compression: "none" })
      .toBuffer();
  const createFilledPdf = (color) =>
    createPdf({ contents: [createPageFill(color)], objects: [createPdfStream("x".repeat(2 * MB))] });
  for (const createObject of [createTiff, createFilledPdf]) {
    const bucket = await fixture.s3.makeBucket({ a: await createObject(RED) });
    const service = await fixture.serve(bucket.url);
    let readCount = 0;
    fixture.proxy.fault = async ({ headers }) => {
      if (headers.range && ++readCount === 2) await bucket.put("a", await createObject(BLUE));
    };
    expect(await measureColorFraction((await service.thumbnail("a")).data, BLUE)).toBeGreaterThan(0.99);
    const ranged = fixture.proxy.take().filter(({ headers }) => headers.range);
    expect(new Set(ranged.map(({ headers }) => headers["if-match"])).size).toBe(2);
  }
});

test("network latency does not count toward deadlineMs, and a failed read is reported as a storage error", async () => {
  const pdf = createPdf({ objects: [createPdfStream("x".repeat(2 * MB))] });
  const { url } = await fixture.s3.makeBucket({ "first.pdf": createPdf(), "a.pdf": pdf });
  const service = await fixture.serve(url, { limits: { deadlineMs: { "*": 3000 } } });
  await service.thumbnail("first.pdf");
  const isNonInitialRange = ({ headers }) => headers.range && !headers.range.startsWith("bytes=0-");
  fixture.proxy.fault = (request) => isNonInitialRange(request) && { status: 403, code: "ExpiredToken" };
  expect(await getErrorCode(service.thumbnail("a.pdf"))).toBe("storage-refused");
  fixture.proxy.fault = () => {
    fixture.proxy.fault = undefined;
    return new Promise((resolve) => setTimeout(resolve, 3200));
  };
  await expectQuadrants((await service.thumbnail("a.pdf")).data);
});

test("two workers with no shared directory serve one bucket through Redis", async () => {
  const colors = { a: RED, b: GREEN, c: BLUE, d: RED };
  const bucket = await fixture.s3.makeBucket();
  for (const [name, color] of Object.entries(colors))
    await bucket.put(`files/${name}`, Buffer.concat([await createSolidPng(color), Buffer.alloc(MB / 10)]));
  const [redis, root] = [await startRedis(), `${bucket.url}/files`];
  const createIsolatedOptions = () => ({
    cwd: createTempDirectory(),
    env: { TMPDIR: createTempDirectory() },
  });
  const [server, ...workers] = await Promise.all([
    startServer(root, { settings: { redis: redis.url }, env: fixture.s3.env }),
    ...[1, 2].map(() =>
      startWorker(redis, ["--root", root], { settings: { concurrency: 1 }, ...createIsolatedOptions() }),
    ),
  ]);
  // Only the workers use the proxy. Each runs one job at a time, so two concurrent reads come from different workers.
  const pendingResolvers = [];
  fixture.proxy.fault = ({ headers }) =>
    headers.range && pendingResolvers.length < 2 && new Promise((resolve) => pendingResolvers.push(resolve));
  const responses = Promise.all(Object.keys(colors).map((name) => server.thumbnail(name)));
  await expect.poll(() => pendingResolvers.length).toBe(2);
  for (const release of pendingResolvers) release();
  for (const [index, response] of (await responses).entries())
    expectColor(await getCenterColor(response), Object.values(colors)[index]);

  // The new server lists this object immediately, while the workers' cached listings predate it.
  await bucket.put("files/e", await createSolidPng(GREEN));
  const secondServer = await startServer(root, { settings: { redis: redis.url }, env: fixture.s3.env });
  expectColor(await getCenterColor(await secondServer.thumbnail("e")), GREEN);
  for (const cliProcess of [server, secondServer, ...workers]) cliProcess.child.kill();
});

test("/api/stream serves a segment from the middle of an S3 video", async () => {
  const { url } = await fixture.s3.makeBucket({
    "a.avi": await encodeMedia("avi", createQuadrantInput({ seconds: 8 })),
  });
  const response = await (await fixture.serve(url)).get("stream/segment.ts", {
    path: "a.avi",
    rendition: 360,
    segment: 1,
  });
  const directory = createTempDirectory({ "1.ts": Buffer.from(await response.arrayBuffer()) });
  await expectQuadrants(await extractFrame(join(directory, "1.ts")), 40);
});
