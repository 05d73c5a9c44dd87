import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { sync } from "../../dist/index.js";
import { renderThumbnail } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import {
  BLUE,
  decodePixels,
  expectColor,
  expectQuadrants,
  measureDifference,
  RED,
} from "../support/images.js";
import {
  createInputArguments,
  createQuadrantInput,
  encodeMedia,
  encodeToPipe,
  extractFrame,
  H264,
  probeMedia,
} from "./clips.js";

const GRAY = [205, 205, 205];
const createSmallInput = (options) => createQuadrantInput({ width: 160, height: 120, ...options });
const transparentLeftFilter = "format=rgba,geq=r='r(X,Y)':g='g(X,Y)':b='b(X,Y)':a='255*gte(X,W/2)'";

/** Creates one second of frames, the last of which lasts until second 5. */
const createLongLastFrameClip = async (extension, codec) =>
  encodeMedia(
    extension,
    createInputArguments(await encodeMedia(extension, createSmallInput({ seconds: 1 }), codec)),
    "-c copy -bsf:v",
    ["setts=duration='if(eq(N,9),4.1/TB,DURATION)'"],
  );

async function createResolutionChangeClip() {
  const encodePart = (size, offset) =>
    encodeToPipe("mpegts", createQuadrantInput({ ...size, seconds: 1 }), H264, `-output_ts_offset ${offset}`);
  const parts = [
    await encodePart({ width: 160, height: 120 }, 0),
    await encodePart({ width: 120, height: 160 }, 1),
  ];
  return encodeMedia("mkv", createInputArguments(Buffer.concat(parts)), "-c copy -color_range tv");
}

test("sync handles a long last frame, an orientation change and transparency, and rebuilds only those videos after version 2", async () => {
  const files = {
    "held.mp4": await createLongLastFrameClip("mp4", "-c:v libx264 -bf 0 -pix_fmt yuv444p"),
    "held.webm": await createLongLastFrameClip("webm", "-c:v libvpx"),
    "clear.webm": await encodeMedia(
      "webm",
      createSmallInput({ filters: transparentLeftFilter }),
      "-c:v libvpx-vp9 -pix_fmt yuva420p",
    ),
    "turned.mkv": await createResolutionChangeClip(),
    "plain.webm": await encodeMedia("webm", createSmallInput(), "-c:v libvpx"),
  };
  const [originals, derived] = [createTempDirectory(files), createTempDirectory()];
  const getVideoPath = (name) => join(derived, name, "720.mp4");
  await sync(originals, derived);
  for (const name of ["held.mp4", "held.webm"]) {
    expect(Number((await probeMedia(getVideoPath(name))).format.duration)).toBeCloseTo(5, 0);
    // FFmpeg 7 sets the last frame's duration, so a seek past its start returns no frame.
    const lastFrame = encodeToPipe(
      "image2pipe",
      "-i",
      [getVideoPath(name)],
      "-vf reverse -frames:v 1 -c:v png -pix_fmt rgb24",
    );
    await expectQuadrants(await lastFrame, 40);
  }
  expectColor((await decodePixels(await extractFrame(getVideoPath("clear.webm")))).at(0.25, 0.25), GRAY);
  const rotatedPixels = await decodePixels(await extractFrame(getVideoPath("turned.mkv"), 1.5));
  expectColor(rotatedPixels.at(0.1, 0.25), [0, 0, 0]);
  expectColor(rotatedPixels.at(0.35, 0.25), RED, 30);

  const getMtimes = () => Object.keys(files).map((name) => statSync(getVideoPath(name)).mtimeMs);
  const before = getMtimes();
  for (const name of Object.keys(files)) {
    const path = join(derived, name, "manifest.json");
    const manifest = JSON.parse(readFileSync(path));
    const duration = Math.min(manifest.duration, name.startsWith("held") ? 1 : Infinity);
    writeFileSync(
      path,
      JSON.stringify({
        ...manifest,
        duration,
        recipe: manifest.recipe.replace(/@\d+/, "@2"),
        build: undefined,
      }),
    );
  }
  await sync(originals, derived, { verify: true });
  expect(getMtimes().map((mtime, index) => mtime !== before[index])).toEqual([true, true, true, true, false]);
}, 120_000);

test.each([
  ["mov", "-c:v qtrle"],
  ["mov", "-c:v prores_ks -pix_fmt yuva444p10le"],
  ["webm", "-c:v libvpx -auto-alt-ref 0 -pix_fmt yuva420p"],
])("thumbnail renders transparency as gray: %s %s", async (extension, codec) => {
  const clip = await encodeMedia(extension, createSmallInput({ filters: transparentLeftFilter }), codec);
  const { at: getPixel } = await decodePixels((await renderThumbnail(`a.${extension}`, clip)).data);
  expectColor(getPixel(0.25, 0.75), GRAY);
  expectColor(getPixel(0.75, 0.25), [30, 180, 60], 30);
});

test("thumbnail ignores an alpha channel that is fully transparent", async () => {
  const clip = await encodeMedia("mov", createSmallInput({ filters: "format=rgba,lutrgb=a=0" }), "-c:v png");
  await expectQuadrants((await renderThumbnail("a.mov", clip)).data);
});

test.each([
  ["white", 4, 2],
  ["black", 20, 5],
])("thumbnail selects a frame after a fade from %s", async (color, seconds, fadeSeconds) => {
  const filters = `fade=in:d=${fadeSeconds}:c=${color}`;
  const clip = await encodeMedia(
    "mp4",
    createQuadrantInput({ width: 480, height: 360, rate: 5, seconds, filters }),
    H264,
    "-g 5",
  );
  expectColor((await decodePixels((await renderThumbnail("a.mp4", clip)).data)).at(0.25, 0.75), BLUE, 20);
});

test.each(["white", "black"])(
  "thumbnail selects a frame after a fade from %s that starts before the clip",
  async (color) => {
    const filters = `fade=in:d=3:c=${color},trim=start=1.2,setpts=PTS-STARTPTS`;
    const clip = await encodeMedia("mp4", createQuadrantInput({ rate: 5, seconds: 5, filters }), H264);
    const { at: getPixel } = await decodePixels((await renderThumbnail("a.mp4", clip)).data);
    expectColor(getPixel(0.25, 0.75), BLUE, 20);
  },
);

test("thumbnail accepts a transport stream with a PID whose first byte equals the sync byte", async () => {
  const clip = await encodeMedia("ts", createSmallInput(), H264, "-mpegts_start_pid 0x701");
  await expectQuadrants((await renderThumbnail("a.ts", clip)).data, 30);
});

test("thumbnail decodes 4:4:4 after a seek using the x264 version from the first frame", async () => {
  // No current encoder produces the old bitstream, so the clip's x264 version is rewritten, which changes how it
  // decodes.
  const clip = await encodeMedia(
    "mp4",
    "-f lavfi -i testsrc2=160x120:5:d=3 -c:v libx264 -pix_fmt yuv444p -g 5 -bf 0",
  );
  const relabeledClip = Buffer.from(clip);
  relabeledClip.write("core 142", relabeledClip.indexOf("core "));
  const renderAfterSeek = async (bytes) => (await renderThumbnail("a.mp4", bytes, { time: 2 })).data;
  const expectedFrame = await encodeToPipe(
    "image2pipe",
    createInputArguments(clip),
    "-ss 2 -frames:v 1 -c:v png",
  );
  expect(await measureDifference(await renderAfterSeek(clip), expectedFrame)).toBeLessThan(12);
  expect(await measureDifference(await renderAfterSeek(relabeledClip), expectedFrame)).toBeGreaterThan(30);
});
