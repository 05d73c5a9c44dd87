import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { renderThumbnail } from "../support/built.js";
import { getCasePath, repoRoot } from "../support/files.js";
import {
  BLUE,
  decodePixels,
  expectColor,
  expectQuadrants,
  GREEN,
  measureContrast,
  RED,
  YELLOW,
} from "../support/images.js";
import {
  createInputArguments,
  createQuadrantInput,
  createToneInput,
  encodeMedia,
  encodeToPipe,
  H264,
  setTrackMatrix,
} from "./clips.js";

const getSize = ({ width, height }) => [width, height];
const renderCase = (name, options) => renderThumbnail(name, readFileSync(getCasePath(name)), options);
const PAL = { width: 720, height: 576, rate: 25, seconds: 0.2 };

describe("thumbnail detects the container by content:", () => {
  test.each([
    ["mov", "-c:v prores_ks"],
    ["mov", "-c:v qtrle"],
    ["mp4", "-c:v libx265 -x265-params log-level=none -pix_fmt yuv420p10le"],
    ["mp4", `${H264} -movflags frag_keyframe+empty_moov`],
    ["mkv", H264],
    ["webm", "-c:v libvpx-vp9 -deadline realtime -pix_fmt yuv420p"],
    ["avi", "-c:v mjpeg -pix_fmt yuvj422p"],
    ["avi", "-c:v mpeg4 -bf 2"],
    ["ts", H264],
    ["m2ts", H264],
    ["mpg", ""],
    ["vob", ""],
    ["wmv", ""],
    ["flv", "-ar 44100"],
    ["3gp", "-s 352x288 -c:v h263 -c:a aac"],
    ["mxf", ""],
    ["dv", "-pix_fmt yuv420p -ac 2"],
    ["h264", H264],
  ])("%s %s", async (extension, codecArgs) => {
    const clip = await encodeMedia(extension, createQuadrantInput(PAL), createToneInput(0.2), codecArgs);
    const image = await renderThumbnail("holiday.txt", clip);
    expect(image.height).toBe(240);
    await expectQuadrants(image.data, 10);
  });

  test("Ogg Theora", async () => {
    const clip = readFileSync(join(repoRoot, "test/fixtures/media/theora.ogv"));
    await expectQuadrants((await renderThumbnail("clip.ogg", clip)).data);
  });

  test("video in a file with the M4A brand", async () => {
    const clip = await encodeMedia("mp4", createQuadrantInput(), createToneInput(), H264, ["-brand", "M4A "]);
    await expectQuadrants((await renderThumbnail("clip.m4a", clip)).data);
  });

  test("an MP4 with cover art, which is not used as the video stream", async () => {
    const cover = "-f lavfi -i color=gray:64x64:d=0.04";
    const clip = await encodeMedia(
      "mp4",
      cover,
      createQuadrantInput(),
      `-map 0 -map 1 ${H264} -c:v:0 mjpeg -pix_fmt:v:0 yuvj420p -disposition:v:0 attached_pic`,
    );
    await expectQuadrants((await renderThumbnail("clip.mp4", clip)).data);
  });
});

describe("thumbnail selects a non-blank frame", () => {
  const longClipOptions = { width: 640, height: 480, rate: 5, seconds: 20 };
  const createLeadInFilter = (seconds, color) => `drawbox=c=${color}:t=fill:enable='lt(t,${seconds})'`;

  test.each([
    ["a black lead-in", "mp4", { seconds: 4, filters: createLeadInFilter(2.5, "black") }, ""],
    ["a white lead-in", "mkv", { seconds: 4, filters: createLeadInFilter(2.5, "white") }, ""],
    ["a slow fade", "mp4", { seconds: 6, filters: "fade=in:d=3" }, ""],
    ["a long lead-in", "mp4", { ...longClipOptions, filters: createLeadInFilter(9, "black") }, "-g 10"],
    [
      "a long lead-in and one keyframe",
      "mp4",
      { ...longClipOptions, filters: createLeadInFilter(9, "black") },
      "-g 999",
    ],
    [
      "a long lead-in and no index",
      "ts",
      { ...longClipOptions, filters: createLeadInFilter(9, "black") },
      "-g 12",
    ],
    [
      "a lead-in with a logo",
      "mp4",
      { seconds: 4, filters: `${createLeadInFilter(2, "black")},drawbox=4:4:30:20:white:fill` },
      "",
    ],
    ["a single frame", "mp4", { seconds: 0.1 }, ""],
  ])("after %s", async (_, extension, source, codecArgs) => {
    const clip = await encodeMedia(extension, createQuadrantInput(source), H264, codecArgs);
    await expectQuadrants((await renderThumbnail("clip", clip)).data);
  });

  test("of a live recording with no declared duration", async () => {
    const clip = await encodeToPipe(
      "webm",
      createQuadrantInput({ seconds: 3, filters: createLeadInFilter(1.5, "black") }),
      "-c:v libvpx -deadline realtime -live 1",
    );
    await expectQuadrants((await renderThumbnail("clip.webm", clip)).data);
  });

  test.each([H264, "-c:v libx265 -x265-params log-level=none:keyint=10 -pix_fmt yuv420p", "-c:v mpeg2video"])(
    "of a broadcast that starts between keyframes and between packets: %s",
    async (codecArgs) => {
      const clip = await encodeMedia(
        "ts",
        createQuadrantInput({ rate: 25, seconds: 2, filters: "noise=alls=12:allf=t" }),
        codecArgs,
        "-g 10",
      );
      await expectQuadrants(
        (await renderThumbnail("clip.ts", clip.subarray(Math.floor(clip.length / 3)))).data,
      );
    },
  );

  test("of a clip that was trimmed between keyframes", async () => {
    const untrimmedClip = await encodeMedia(
      "mp4",
      createQuadrantInput({ seconds: 3, filters: createLeadInFilter(1, "gray") }),
      H264,
    );
    await expectQuadrants(
      (
        await renderThumbnail(
          "clip.mp4",
          await encodeMedia("mp4", "-ss 1.5", createInputArguments(untrimmedClip), "-c copy"),
        )
      ).data,
    );
  });

  test("after a corrupt first frame", async () => {
    const clip = await encodeMedia(
      "mp4",
      createQuadrantInput({ seconds: 3, filters: "noise=alls=12:allf=t" }),
      H264,
      "-g 5",
    );
    clip.fill(0xff, clip.indexOf("mdat") + 2000, clip.indexOf("mdat") + 3000);
    await expectQuadrants((await renderThumbnail("clip.mp4", clip)).data);
  });

  test("unless the video has only one color", async () => {
    const clip = await encodeMedia("mp4", "-f lavfi -i color=black:d=1", H264);
    expectColor(
      (await decodePixels((await renderThumbnail("clip.mp4", clip)).data)).at(0.5, 0.5),
      [0, 0, 0],
      3,
    );
  });

  test.each(["fade-from-black.mp4", "short.mp4", "unknown-second-audio.mov"])("in %s", async (name) => {
    expect(await measureContrast((await renderCase(name)).data)).toBeGreaterThan(50);
  });
});

describe("thumbnail geometry", () => {
  test.each([
    ["a 90 degree clockwise rotation", [0, 1, -1, 0], [BLUE, RED], [180, 240]],
    ["a 90 degree counterclockwise rotation", [0, -1, 1, 0], [GREEN, YELLOW], [180, 240]],
    ["a 180 degree rotation", [-1, 0, 0, -1], [YELLOW, BLUE], [320, 240]],
    ["a horizontal flip", [-1, 0, 0, 1], [GREEN, RED], [320, 240]],
    ["a vertical flip", [1, 0, 0, -1], [BLUE, YELLOW], [320, 240]],
    ["a transpose", [0, 1, 1, 0], [RED, BLUE], [180, 240]],
    ["an anti-diagonal transpose", [0, -1, -1, 0], [YELLOW, GREEN], [180, 240]],
  ])("applies %s", async (_, matrix, [topLeft, topRight], size) => {
    const image = await renderThumbnail(
      "clip.mp4",
      setTrackMatrix(await encodeMedia("mp4", createQuadrantInput(), H264), matrix),
    );
    const { at: getPixel } = await decodePixels(image.data);
    expect(getSize(image)).toEqual(size);
    expectColor(getPixel(0.25, 0.25), topLeft);
    expectColor(getPixel(0.75, 0.25), topRight);
  });

  test("has square pixels with or without rotation, and is never upscaled", async () => {
    const clip = readFileSync(getCasePath("anamorphic.mp4"));
    expect(getSize(await renderThumbnail("a.mp4", clip, { preview: true }))).toEqual([320, 180]);
    expect(getSize(await renderThumbnail("a.mp4", setTrackMatrix(clip, [0, 1, -1, 0]), { dpr: 2 }))).toEqual([
      180, 320,
    ]);
    expect(getSize(await renderCase("odd-size-444.mp4"))).toEqual([321, 181]);
  });

  test.each(["mkv", "avi", "mov"])("uses the pixel aspect ratio of a %s container", async (extension) => {
    const clip = await encodeMedia(
      extension,
      createInputArguments(await encodeMedia("avi", createQuadrantInput(), "-c:v mpeg4")),
      "-c copy -aspect 2",
    );
    expect(getSize(await renderThumbnail("clip", clip))).toEqual([360, 180]);
  });

  test.each([{}, { preview: true }])("has no combing artifacts for interlaced video: %o", async (options) => {
    const bar = "color=black:640x480:50:d=0.4,geq=lum='if(between(X-40*N,200,300),235,16)':cb=128:cr=128";
    const clip = await encodeMedia(
      "ts",
      `-f lavfi -i ${bar},interlace=lowpass=0`,
      "-c:v mpeg2video -q:v 2 -flags +ilme+ildct",
    );
    const { at: getPixel, height } = await decodePixels(
      (await renderThumbnail("clip.ts", clip, options)).data,
    );
    expectColor(getPixel(220 / 640, 0.5), getPixel(220 / 640, 0.5 + 1.1 / height), 12);
  });
});

describe("thumbnail color conversion", () => {
  const hd = { width: 1280, height: 720, seconds: 0.1 };
  const createColorArguments = (matrix, range, tag) =>
    `-vf scale=out_color_matrix=${matrix}:out_range=${range},format=yuv420p,setparams=colorspace=${tag} -color_range ${range}`;

  test.each([
    ["BT.709 in a small clip", {}, createColorArguments("bt709", "tv", "bt709")],
    ["BT.601 in HD", hd, createColorArguments("bt601", "tv", "smpte170m")],
    ["untagged HD as BT.709", hd, createColorArguments("bt709", "tv", "unknown")],
    ["untagged SD as BT.601", {}, createColorArguments("bt601", "tv", "unknown")],
    ["full range", {}, createColorArguments("bt709", "pc", "bt709")],
    ["full range in 10 bits", {}, "-vf scale=out_range=pc,format=yuv420p10le -color_range pc"],
    ["RGB in HD", hd, "-c:v libx264rgb"],
  ])("reads %s", async (_, source, codecArgs) => {
    await expectQuadrants(
      (
        await renderThumbnail(
          "clip.mkv",
          await encodeMedia("mkv", createQuadrantInput(source), "-c:v libx264 -preset ultrafast", codecArgs),
        )
      ).data,
      6,
    );
  });

  test("tone-maps HLG", async () => {
    expectColor((await decodePixels((await renderCase("hdr-hlg.mov")).data)).at(0.5, 0.5), [200, 60, 40], 8);
  });

  // sRGB 160,80,40 in other spaces, with white at 203 cd/m².
  test.each([
    ["PQ", "color_primaries=bt2020:color_trc=smpte2084", "0x705b44"],
    ["Display P3", "color_primaries=smpte432:color_trc=bt709", "0x965431"],
  ])("converts %s", async (_, tags, color) => {
    const filters = `scale=out_color_matrix=bt709,format=yuv420p10le,setparams=colorspace=bt709:${tags}`;
    const clip = await encodeMedia(
      "mp4",
      `-f lavfi -i color=${color}:d=0.1,format=gbrp -vf ${filters} -c:v libx264`,
    );
    expectColor(
      (await decodePixels((await renderThumbnail("clip.mp4", clip)).data)).at(0.5, 0.5),
      [160, 80, 40],
      7,
    );
  });
});
