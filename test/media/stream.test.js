import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { createService } from "../../dist/index.js";
import { startServer } from "../support/built.js";
import { createTempDirectory, getCasePath, writeFiles } from "../support/files.js";
import { createQuadrantImage, expectQuadrants } from "../support/images.js";
import { createTrackedTempDirectory } from "../support/processes.js";
import {
  createFfmpegWrapper,
  createInputArguments,
  createQuadrantInput,
  createToneInput,
  encodeMedia,
  encodeToPipe,
  extractFrame,
  H264,
  probeMedia,
  setTrackMatrix,
} from "./clips.js";
import { downloadRendition, fetchPlaylistUrls, fetchRenditionUrls, fetchText } from "./streams.js";

const DURATION_SECONDS = 7;
/** Each frame's luma encodes its number. The audio is a single tone. */
const FRAME_COUNTER_INPUT = `-f lavfi -i nullsrc=64x48:25:d=${DURATION_SECONDS},geq=30+N:128:128,format=yuv420p`;
const TONE = createToneInput(DURATION_SECONDS);

const root = createTempDirectory();
let server;
beforeAll(async () => {
  server = await startServer(root);
});

async function writeAndFetchRenditions(path, bytes, query) {
  writeFiles(root, { [path]: await bytes });
  return fetchRenditionUrls(server.url, { path, ...query });
}

/** Returns each frame's number and its timestamp in the stream. */
async function readFrames(path) {
  const luma = await encodeToPipe("rawvideo", "-i", [path], "-fps_mode passthrough -s 2x2 -pix_fmt yuv420p");
  const { packets } = await probeMedia(path, "-show_entries", "packet=pts_time");
  const times = packets.map(({ pts_time }) => pts_time - 10).sort((a, b) => a - b);
  return { numbers: [...luma].filter((_, index) => index % 6 === 0).map((value) => value - 30), times };
}

async function readSamples(path) {
  return new Float32Array(new Uint8Array(await encodeToPipe("f32le", "-i", [path], "-ac 1")).buffer);
}

/** Returns the maximum deviation of `samples` from a continuous 440 Hz tone, as a fraction of the tone's amplitude. */
function measureMaxToneError(samples) {
  const steadySamples = samples.subarray(12_000, (DURATION_SECONDS - 0.25) * 48_000);
  const getPhase = (index) => (2 * Math.PI * 440 * index) / 48_000;
  const computeCoefficient = (wave) =>
    (2 * steadySamples.reduce((sum, value, index) => sum + value * wave(getPhase(index)), 0)) /
    steadySamples.length;
  const [a, b] = [computeCoefficient(Math.sin), computeCoefficient(Math.cos)];
  const computeError = (value, index) =>
    Math.abs(value - a * Math.sin(getPhase(index)) - b * Math.cos(getPhase(index)));
  return (
    steadySamples.reduce((maxError, value, index) => Math.max(maxError, computeError(value, index)), 0) /
    Math.hypot(a, b)
  );
}

describe("concatenated segments", () => {
  // biome-ignore format: a table
  test.each([
    ["hevc.mov", "360", "-c:v libx265 -x265-params log-level=0:keyint=40:qp=4 -c:a alac"],
    ["one-keyframe.mp4", "360", "-c:v libx264 -pix_fmt yuv444p -g 999 -qp 4 -ar 44100"],
    ["surround.mkv", "copy", "-c:v libx264 -g 45 -qp 4 -c:a ac3 -ar 44100 -ac 6"],
    ["surround.mp4", "copy", "-c:v libx264 -g 45 -qp 4 -c:a ac3"],
    ["open-groups.mkv", "360", "-c:v libx264 -g 42 -qp 4 -x264-params open-gop=1:b-adapt=0 -c:a flac"],
    ["camcorder.mts", "360", "-c:v libx264 -g 70 -qp 4 -c:a ac3 -output_ts_offset 5000"],
    ["old.avi", "360", "-c:v mpeg4 -q:v 1 -g 1 -c:a pcm_s16le"],
  ])("of %s, rendition %s, contain each frame once and a continuous tone", async (name, rendition, args) => {
    const renditions = await writeAndFetchRenditions(name, encodeMedia(name.split(".")[1], FRAME_COUNTER_INPUT, TONE, args));
    expect(Object.keys(renditions).sort()).toEqual([rendition, "sound"]);
    const [videoStream, audio] = await Promise.all([renditions[rendition], renditions.sound].map(downloadRendition));
    expect(Math.min(videoStream.count, audio.count)).toBeGreaterThan(1);
    const { numbers, times } = await readFrames(videoStream.path);
    expect(Math.abs(numbers.length - 25 * DURATION_SECONDS)).toBeLessThanOrEqual(1);
    expect(numbers.filter((number, index) => Math.abs(number - index) > 1.5)).toEqual([]);
    expect(times.filter((time, index) => Math.abs(time - times[0] - index / 25) > 0.002)).toEqual([]);
    expect(Math.abs(times[0])).toBeLessThan(0.03);

    const samples = await readSamples(audio.path);
    expect(samples.length / 48_000).toBeCloseTo(DURATION_SECONDS, 0.8);
    expect(Number((await probeMedia(audio.path)).audio.start_time)).toBeCloseTo(10, 3);
    expect(measureMaxToneError(samples)).toBeLessThan(0.1);
  });

  test("of an audio file have only an audio rendition", async () => {
    const renditions = await writeAndFetchRenditions(
      "song.wma",
      encodeMedia("wma", createToneInput(DURATION_SECONDS, 44_100), "-b:a 128k"),
    );
    expect(Object.keys(renditions)).toEqual(["sound"]);
    expect(
      measureMaxToneError(await readSamples((await downloadRendition(renditions.sound)).path)),
    ).toBeLessThan(0.15);
  });

  test.each([
    ["short-picture.mkv", `-t 1 ${FRAME_COUNTER_INPUT} ${TONE}`, 24],
    ["short-sound.mov", `${FRAME_COUNTER_INPUT} ${createToneInput(1)}`, 174],
  ])("of %s are padded to the full duration", async (name, inputs, lastFrameNumber) => {
    const renditions = await writeAndFetchRenditions(
      name,
      encodeMedia(name.split(".")[1], inputs, "-c:v ffv1 -c:a pcm_s16le"),
    );
    const { numbers } = await readFrames((await downloadRendition(renditions[360])).path);
    expect(numbers).toHaveLength(25 * DURATION_SECONDS);
    expect(Math.abs(numbers.at(-1) - lastFrameNumber)).toBeLessThan(2);
    expect((await readSamples((await downloadRendition(renditions.sound)).path)).length / 48_000).toBeCloseTo(
      DURATION_SECONDS,
      1,
    );
  });

  test.each([
    ["mpegts", "backward", 0, `${H264} -g 25 -qp 4 -c:a ac3`],
    ["mpegts", "forward", 5000, `${H264} -g 25 -qp 4 -c:a ac3`],
    ["vob", "backward", 0, "-c:v mpeg2video -g 1 -q:v 1 -vf scale=320:240 -c:a mp2"],
  ])("of %s continue past a %s timestamp discontinuity", async (format, direction, offset, codecs) => {
    const first = await encodeToPipe(format, FRAME_COUNTER_INPUT, TONE, codecs, "-t 4");
    const second = await encodeToPipe(
      format,
      FRAME_COUNTER_INPUT,
      TONE,
      codecs,
      `-output_ts_offset ${offset}`,
    );
    const renditions = await writeAndFetchRenditions(
      `${direction}.${format}`,
      Buffer.concat([first, second]),
    );
    const { numbers, times } = await readFrames((await downloadRendition(renditions[360])).path);
    const expectedSeconds = 4 + DURATION_SECONDS;
    expect(Math.abs(numbers.length - 25 * expectedSeconds)).toBeLessThanOrEqual(2);
    expect(Math.abs(numbers[90] - 90)).toBeLessThan(3);
    expect(numbers.slice(103).filter((number, index) => Math.abs(number - 3 - index) > 3)).toEqual([]);
    expect(times.filter((time, index) => Math.abs(time - index / 25) > 0.04)).toEqual([]);
    const samples = await readSamples((await downloadRendition(renditions.sound)).path);
    expect(samples.length / 48_000).toBeCloseTo(expectedSeconds, 0);
    expect(Math.max(...samples.subarray(10 * 48_000, 10.1 * 48_000))).toBeGreaterThan(0.05);
  });

  test.each(["matroska", "h264"])("of %s with no declared duration reach the end", async (format) => {
    const renditions = await writeAndFetchRenditions(
      `live.${format}`,
      encodeToPipe(format, FRAME_COUNTER_INPUT, H264, "-qp 4 -g 30"),
    );
    const { numbers } = await readFrames((await downloadRendition(renditions[360])).path);
    expect(numbers.length).toBeGreaterThan(25 * DURATION_SECONDS - 3);
    expect(numbers.filter((number, index) => Math.abs(number - index) > 1.5)).toEqual([]);
  });
});

test("/api/stream applies a video's rotation and offers each size up to the source size", async () => {
  const encodedClip = await encodeMedia(
    "mp4",
    createQuadrantInput({ width: 500, height: 800, filters: "transpose=cclock" }),
    H264,
  );
  const renditions = await writeAndFetchRenditions("turned.mp4", setTrackMatrix(encodedClip, [0, 1, -1, 0]));
  expect(Object.keys(renditions)).toEqual(["360", "480", "720"]);
  const { path } = await downloadRendition(renditions[480]);
  expect((await probeMedia(path)).video).toMatchObject({ width: 480, height: 768 });
  await expectQuadrants(await extractFrame(path), 40);
});

test.each(["hdr-hlg.mov", "interlaced.MTS"])(
  "/api/stream converts %s to progressive BT.709",
  async (name) => {
    const { path } = await downloadRendition(
      (await writeAndFetchRenditions(name, readFileSync(getCasePath(name))))[360],
    );
    expect((await probeMedia(path)).video).toMatchObject({
      pix_fmt: "yuv420p",
      color_transfer: "bt709",
      field_order: "progressive",
    });
  },
);

describe("/api/stream access control", () => {
  let clip;
  beforeAll(async () => {
    clip = await encodeMedia("avi", FRAME_COUNTER_INPUT, "-t 1");
  });
  const fetchFirstSegmentUrl = async (base, query, init) =>
    (await fetchPlaylistUrls((await fetchRenditionUrls(base, query, init))[360], init))[0];
  const fetchErrorCode = async (url) => (await (await fetch(url)).json()).code;

  test("checks each segment against the policy and the file version", async () => {
    writeFiles(root, { 'a/#?&" \n.avi': clip, "a/changed.avi": clip });
    const denied = await fetchFirstSegmentUrl(server.url, { path: 'a/#?&" \n.avi' });
    const changed = await fetchFirstSegmentUrl(server.url, { path: "a/changed.avi" });
    expect((await fetch(denied)).headers.get("content-type")).toBe("video/mp2t");
    writeFileSync(join(root, "a/changed.avi"), Buffer.concat([clip, clip]));
    expect(await fetchErrorCode(changed)).toBe("not-found");
    writeFiles(root, { "a/proofsheet.json": '{"deny":["*.avi"]}' });
    await expect.poll(async () => (await fetch(denied)).status).toBe(403);
  });

  test("preserves a mount's prefix and token, and calls authorize for each segment", async () => {
    let isAllowed = true;
    const options = { basePath: "/files", token: "a+long+enough+token", authorize: () => isAllowed };
    const service = await createService({
      root: createTempDirectory({ "a.avi": clip }),
      cacheDir: createTempDirectory(),
      ...options,
    });
    const host = createServer(service.listener);
    await new Promise((resolve) => host.listen(0, "127.0.0.1", resolve));
    onTestFinished(() => service.close().then(() => host.close().closeAllConnections()));
    const segment = await fetchFirstSegmentUrl(`http://127.0.0.1:${host.address().port}/files`, {
      path: "a.avi",
      token: options.token,
    });
    expect((await fetch(segment)).status).toBe(200);
    isAllowed = false;
    expect(await fetchErrorCode(segment)).toBe("denied");
    segment.searchParams.delete("token");
    expect(await fetchErrorCode(segment)).toBe("unauthorized");
  });

  test("returns 404 unless routes includes stream", async () => {
    const service = await createService({ root, cacheDir: createTempDirectory(), routes: ["raw"] });
    onTestFinished(() => service.close());
    expect((await service.fetch(new Request("http://localhost/api/stream?path=old.avi"))).status).toBe(404);
  });

  test("returns error codes for invalid requests and invalid files", async () => {
    writeFiles(root, {
      "b.avi": clip,
      "cut.mp4": (await encodeMedia("mp4", createInputArguments(clip))).subarray(0, 600),
      "b.txt": "text",
    });
    const requestPlaylist = (query) => fetchErrorCode(`${server.url}/api/stream?${query}`);
    const requestSegment = (query) => fetchErrorCode(`${server.url}/api/stream/segment.ts?${query}`);
    expect(await requestPlaylist("path=b.txt")).toBe("unsupported");
    expect(await requestPlaylist("path=.")).toBe("unsupported");
    expect(await requestPlaylist("path=cut.mp4")).toBe("corrupt");
    expect(await requestPlaylist("path=b.avi&rendition=1080")).toBe("not-found");
    expect(await requestSegment("path=b.avi&rendition=360&segment=1")).toBe("not-found");
    expect(await requestSegment("path=b.avi&rendition=360&segment=-1")).toBe("bad-request");
    expect(await fetchText(`${server.url}/api/stream?path=b.avi&rendition=360`)).toContain("#EXT-X-ENDLIST");
  });
});

test("segment jobs leave a slot free for thumbnails, and stop when their clients disconnect", async () => {
  const temp = createTrackedTempDirectory();
  const files = {
    "a.avi": await encodeMedia("avi", FRAME_COUNTER_INPUT),
    "b.jpg": await createQuadrantImage(64, 48).jpeg().toBuffer(),
  };
  // This FFmpeg takes a thousand seconds for each second of a segment.
  const programs = { ffmpeg: createFfmpegWrapper("s/,tpad=/,realtime=limit=9999:speed=0.001,tpad=/") };
  const slowServer = await startServer(createTempDirectory(files), {
    settings: { programs, concurrency: 2 },
    env: temp.env,
  });
  const listConverterProcesses = () =>
    temp.processes().filter(({ command }) => command.includes("realtime=limit") && !command.includes("sed"));
  const controller = new AbortController();
  for (const url of await fetchPlaylistUrls(
    (await fetchRenditionUrls(slowServer.url, { path: "a.avi" }))[360],
  ))
    fetch(url, controller).catch(() => {});
  await expect.poll(listConverterProcesses).toHaveLength(1);
  await expectQuadrants((await slowServer.thumbnail("b.jpg")).data);
  controller.abort();
  await expect.poll(listConverterProcesses).toEqual([]);
  expect((await slowServer.stop()).stderr).toBe("");
  await temp.expectNoLeaks();
});
