import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { createConfigFlags, runCli } from "../support/built.js";
import { createTempDirectory, getCasePath, getSamplePath } from "../support/files.js";
import { BLUE, decodePixels, expectColor, expectQuadrants, measureContrast, RED } from "../support/images.js";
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

const readCase = (name) => readFileSync(getCasePath(name));
const getSize = ({ width, height }) => [width, height];

async function syncClip(content, settings = {}) {
  const derived = createTempDirectory();
  const result = await runCli([
    "sync",
    createTempDirectory({ clip: content }),
    derived,
    ...createConfigFlags(settings),
  ]);
  return { ...result, output: result.stdout + result.stderr, directory: join(derived, "clip") };
}

/** Syncs a video, and asserts that each of its renditions meets the requirements of browsers. */
async function buildAndValidate(content, settings) {
  const { status, output, directory } = await syncClip(content, settings);
  expect(status, output).toBe(0);
  const manifest = JSON.parse(readFileSync(join(directory, "manifest.json")));
  const built = { manifest, directory, poster: readFileSync(join(directory, "poster.webp")) };
  for (const rendition of manifest.renditions.filter(({ file }) => file.endsWith(".mp4"))) {
    const path = join(directory, rendition.file);
    const report = await probeMedia(path, "-show_entries", "packet=codec_type,pts_time");
    const bytes = readFileSync(path);
    const { width, height } = rendition;
    expect(report.video).toMatchObject({
      codec_name: "h264",
      pix_fmt: "yuv420p",
      field_order: "progressive",
      width,
      height,
    });
    expect(report.video.level).toBeLessThanOrEqual(42);
    expect(report.video.sample_aspect_ratio ?? "1:1").toBe("1:1");
    expect(report.video.side_data_list).toBeUndefined();
    expect(report.streams.map(({ codec_name }) => codec_name)).toEqual(
      report.audio ? ["h264", "aac"] : ["h264"],
    );
    expect(bytes.indexOf("moov")).toBeLessThan(bytes.indexOf("mdat"));
    const frames = report.packets.filter(({ codec_type }) => codec_type === "video");
    const times = frames.map(({ pts_time }) => Number(pts_time)).sort((a, b) => a - b);
    // x264 writes its name into the streams that it encodes. A stream copy strips even the source's x264 signature.
    built[Number.parseInt(rendition.file, 10)] = {
      ...report,
      path,
      bytes,
      times,
      copied: !bytes.includes("x264"),
    };
  }
  return built;
}

describe("video renditions", () => {
  test.each([{ sandbox: "all" }, { memory: "440M" }])(
    "are built in both sizes, with a poster: %o",
    async (settings) => {
      const source = createQuadrantInput({
        width: 2560,
        height: 1440,
        seconds: 0.3,
        filters: "scale=out_color_matrix=bt709,format=yuv420p",
      });
      const built = await buildAndValidate(
        await encodeMedia("mov", source, createToneInput(0.3), H264, "-c:a pcm_s16le"),
        settings,
      );
      expect(readdirSync(built.directory).sort()).toEqual([
        "1080.mp4",
        "720.mp4",
        "manifest.json",
        "poster.webp",
      ]);
      expect(built.manifest).toMatchObject({
        kind: "video",
        width: 2560,
        height: 1440,
        duration: expect.closeTo(0.3, 1),
      });
      expect([built[1080].video, built[720].video].map(getSize)).toEqual([
        [1920, 1080],
        [1280, 720],
      ]);
      expect(built[720].bytes.toString("latin1")).toMatch(/crf=23\.0 .*vbv_maxrate=3000 /);
      expect(built[1080].bytes.toString("latin1")).toMatch(/crf=23\.0 .*vbv_maxrate=6000 /);
      for (const image of [
        built.poster,
        await extractFrame(built[1080].path),
        await extractFrame(built[720].path),
      ]) {
        await expectQuadrants(image, 8);
      }
    },
  );

  test("respect the bitrate cap for a source that exceeds it", async () => {
    const noise = createQuadrantInput({
      width: 640,
      height: 360,
      rate: 25,
      seconds: 3,
      filters: "noise=alls=60:allf=t",
    });
    const { video, copied } = (await buildAndValidate(await encodeMedia("mp4", noise, H264)))[720];
    expect(copied).toBe(false);
    expect(Number(video.bit_rate)).toBeLessThan(3_300_000);
  });

  test.each([
    ["anamorphic.mp4", [320, 180]],
    ["odd-size-444.mp4", [320, 180]],
    ["rotated.mp4", [180, 320]],
  ])("of %s are oriented, with even dimensions and square pixels", async (name, size) => {
    const built = await buildAndValidate(readCase(name));
    expect([built[720].video, await decodePixels(built.poster)].map(getSize)).toEqual([size, size]);
  });

  test.each([
    [[0, 1, -1, 0], [0.25, 0.25], BLUE],
    [[-1, 0, 0, 1], [0.75, 0.25], RED],
  ])("have the matrix %j applied to their pixels", async (matrix, position, color) => {
    const built = await buildAndValidate(
      setTrackMatrix(await encodeMedia("mp4", createQuadrantInput(), H264), matrix),
    );
    expectColor((await decodePixels(await extractFrame(built[720].path))).at(...position), color);
  });

  test.each([
    [
      [1, 0, 0, 1],
      [160, 100],
    ],
    [
      [0, 1, -1, 0],
      [100, 160],
    ],
    [
      [-1, 0, 0, 1],
      [160, 100],
    ],
  ])("contain only the clean aperture, with the matrix %j", async (matrix, size) => {
    const plain = setTrackMatrix(await encodeMedia("mov", createQuadrantInput(), H264), matrix);
    // The aperture is inside the red quadrant, left of and above the center.
    const aperture = Buffer.alloc(40);
    for (const [index, value] of [40, 0, 160, 1, 100, 1, -80, 1, -70, 1].entries())
      aperture.writeInt32BE(value, 4 * index);
    aperture.write("clap", 4);
    const offset = plain.lastIndexOf("avcC") - 4;
    const movie = Buffer.concat([plain.subarray(0, offset), aperture, plain.subarray(offset)]);
    for (const type of ["moov", "trak", "mdia", "minf", "stbl", "stsd", "avc1"]) {
      const boxOffset = movie.lastIndexOf(type) - 4;
      movie.writeUInt32BE(movie.readUInt32BE(boxOffset) + aperture.length, boxOffset);
    }
    const built = await buildAndValidate(movie);
    for (const image of [built.poster, await extractFrame(built[720].path)]) {
      const pixels = await decodePixels(image);
      expect(getSize(pixels)).toEqual(size);
      for (const position of [
        [0.1, 0.1],
        [0.9, 0.9],
      ])
        expectColor(pixels.at(...position), RED);
    }
  });

  test("of HDR are BT.709, and match the poster", async () => {
    const built = await buildAndValidate(readCase("hdr-hlg.mov"), { sandbox: "all" });
    expect(built[720].video).toMatchObject({
      color_space: "bt709",
      color_transfer: "bt709",
      color_primaries: "bt709",
    });
    for (const image of [built.poster, await extractFrame(built[720].path)]) {
      expectColor((await decodePixels(image)).at(0.5, 0.5), [200, 60, 40], 8);
    }
  });

  test.each(["-c:v mjpeg -pix_fmt yuvj422p", "-c:v png"])("preserve the colors of %s", async (codecArgs) => {
    const built = await buildAndValidate(
      await encodeMedia("avi", createQuadrantInput({ width: 1280, height: 720, seconds: 0.2 }), codecArgs),
    );
    await expectQuadrants(await extractFrame(built[720].path), 6);
  });

  test("have a non-blank poster", async () => {
    expect(
      await measureContrast((await buildAndValidate(readCase("fade-from-black.mp4"))).poster),
    ).toBeGreaterThan(50);
  });
});

describe("rendition frames", () => {
  const getIntervals = (times) => times.slice(1).map((time, index) => time - times[index]);

  test("of interlaced video are one per field", async () => {
    const { times } = (await buildAndValidate(readCase("interlaced.MTS")))[720];
    for (const interval of getIntervals(times)) expect(interval).toBeCloseTo(1 / 50, 3);
  });

  test.each([
    [240, 60],
    [100, 50],
  ])("at %d fps are reduced to %d fps", async (rate, expectedRate) => {
    const { times } = (
      await buildAndValidate(await encodeMedia("mp4", createQuadrantInput({ rate, seconds: 1 }), H264))
    )[720];
    expect(Math.abs(times.length - expectedRate)).toBeLessThanOrEqual(1);
  });

  test("of a live recording keep their variable timestamps", async () => {
    const source = createQuadrantInput({
      rate: 1000,
      seconds: 2,
      width: 64,
      height: 48,
      filters: "select='eq(n,0)+eq(n,37)+eq(n,39)+eq(n,150)+eq(n,1900)'",
    });
    const built = await buildAndValidate(
      await encodeToPipe("webm", source, "-fps_mode vfr -enc_time_base 1/1000 -c:v libvpx -live 1"),
    );
    expect(built[720].times).toEqual([0, 0.037, 0.15, 1.9].map((time) => expect.closeTo(time, 2)));
    expect(built.manifest.duration).toBeCloseTo(1.9, 0);
  });
});

describe("audio", () => {
  test("comes from the track that can be decoded", async () => {
    expect((await buildAndValidate(readCase("unknown-second-audio.mov")))[720].audio).toMatchObject({
      profile: "LC",
    });
  });

  test("comes from the default track, downmixed with its center channel", async () => {
    const tracks =
      "-map 0 -map 1 -map 2 -filter:a:0 volume=0 -filter:a:1 pan=5.1|FC=c0 -c:a flac -disposition:a:0 0 -disposition:a:1 default";
    const { audio, path } = (
      await buildAndValidate(
        await encodeMedia(
          "mkv",
          createQuadrantInput(),
          createToneInput(),
          createToneInput(0.5, 96_000),
          H264,
          tracks,
        ),
      )
    )[720];
    expect(audio).toMatchObject({ channels: 2, sample_rate: "48000" });
    const samples = await encodeToPipe("s8", ["-i", path]);
    expect(Math.max(...new Int8Array(samples))).toBeGreaterThan(3);
  });

  test.each(["mp4", "mka", "ogg", "wma", "ts"])("without video in %s is skipped", async (extension) => {
    const { status, output, directory } = await syncClip(await encodeMedia(extension, createToneInput()));
    expect(status, output).toBe(0);
    expect(existsSync(directory)).toBe(false);
  });
});

describe("a video stream that conforms to a preset", () => {
  const hashVideoFrames = (path) => encodeToPipe("md5", ["-i", path], "-map 0:v -fps_mode passthrough");

  test.each(["mp4", "mkv", "ts", "flv"])("is copied from %s", async (extension) => {
    const clip = await encodeMedia(
      extension,
      createQuadrantInput({ rate: 25, filters: "noise=alls=5:allf=t" }),
      createToneInput(),
      H264,
      "-bf 2 -c:a aac",
    );
    const { path, copied } = (await buildAndValidate(clip))[720];
    expect(copied).toBe(true);
    expect(await hashVideoFrames(path)).toEqual(await hashVideoFrames(createInputArguments(clip)[1]));
  });

  test("is copied while the smaller preset is encoded", async () => {
    const built = await buildAndValidate(
      await encodeMedia("mp4", createQuadrantInput({ width: 1920, height: 1080, seconds: 0.2 }), H264),
    );
    expect([built[1080].copied, built[720].copied]).toEqual([true, false]);
  });
});

test.each([
  ["copied", ""],
  ["encoded", "-pix_fmt yuv444p"],
])("sync strips private metadata from %s video", async (_, codecArgs) => {
  const chapters = createInputArguments(
    ";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/10\nSTART=0\nEND=3\ntitle=Private\n",
  );
  const tags = [
    "-metadata location=+48.8584+002.2945/ -metadata title=Private -metadata creation_time=2020-01-02T03:04:05Z",
    "-metadata:s handler_name=Private -bsf:v h264_metadata=sei_user_data=086f3693-b7b3-4f2c-9653-21492feee5b8+Private",
  ];
  const clip = await encodeMedia(
    "mov",
    createQuadrantInput(),
    createToneInput(),
    chapters,
    H264,
    codecArgs,
    ...tags,
  );
  const { bytes, format, streams, copied } = (await buildAndValidate(clip))[720];
  expect(copied).toBe(codecArgs === "");
  expect(bytes.includes("Private")).toBe(false);
  expect(JSON.stringify([format, ...streams].map(({ tags }) => tags))).not.toMatch(
    /location|48\.85|creation_time/,
  );
});

describe("sync publishes nothing and reports the reason", () => {
  async function expectFailure(content, settings, reason) {
    const { status, output, directory } = await syncClip(content, settings);
    expect(output).toMatch(reason);
    expect([status, existsSync(directory)]).toEqual([1, false]);
  }
  const noisy = createQuadrantInput({ seconds: 4, filters: "noise=alls=10:allf=t" });

  test.each([
    ["mp4", "-movflags +faststart", 0.97],
    ["mp4", "-movflags frag_keyframe+empty_moov -g 5", 0.6],
    ["mkv", "", 0.97],
    ["avi", "", 0.9],
    ["flv", "", 0.5],
    ["m2ts", "", 0.5001],
    ["mxf", "-c:v mpeg2video -r 25", 0.5],
    ["wmv", "-c:v wmv2", 0.5],
  ])("for a truncated %s %s", async (extension, codecArgs, fraction) => {
    const clip = await encodeMedia(extension, noisy, H264, codecArgs);
    await expectFailure(clip.subarray(0, Math.floor(clip.length * fraction)), {}, /truncated/);
  });

  test.each([
    ["mp4", "-movflags +faststart"],
    ["mkv", ""],
  ])("for a %s download whose second half is still zeros", async (extension, codecArgs) => {
    const clip = await encodeMedia(extension, noisy, createToneInput(4), H264, codecArgs);
    await expectFailure(clip.fill(0, clip.length >> 1), {}, /truncated/);
  });

  test("for an FFmpeg without x264", async () => {
    const programs = { ffmpeg: createFfmpegWrapper("s/libx264/absent/") };
    await expectFailure(readCase("rotated.mp4"), { programs }, /no "absent" encoder/);
  });

  test.runIf(existsSync("/dev/full"))("for a full disk", async () => {
    const programs = { ffmpeg: createFfmpegWrapper("s|^file:.*mp4$|/dev/full|") };
    await expectFailure(
      readFileSync(getSamplePath("clip.mp4")),
      { programs, sandbox: "off" },
      /no space left/,
    );
  });
});
