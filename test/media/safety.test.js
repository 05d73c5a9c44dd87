import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { renderThumbnail, startServer } from "../support/built.js";
import { createTempDirectory, getSamplePath } from "../support/files.js";
import { expectQuadrants, measureColorFraction, RED } from "../support/images.js";
import { createFfmpegWrapper, createQuadrantInput, createToneInput, encodeMedia, H264 } from "./clips.js";

const clip = readFileSync(getSamplePath("clip.mp4"));
const audio = readFileSync(getSamplePath("sound.mp3"));

describe.each(["off", "all"])("with sandbox %s", (sandbox) => {
  let connectionCount = 0;
  const listener = createServer((socket) => {
    connectionCount++;
    socket.destroy();
  });
  let root;
  let server;
  beforeAll(async () => {
    await once(listener.listen(0, "127.0.0.1"), "listening");
    root = createTempDirectory({
      "secret.ts": await encodeMedia("ts", createQuadrantInput(), H264),
      "secret.mov": clip,
      clip,
      sound: audio,
    });
    server = await startServer(root, { settings: { sandbox, deny: ["secret.*"] } });
  });
  afterAll(async () => {
    listener.close();
    await server.stop();
  });

  async function expectNoSecretLeak(name, content) {
    writeFileSync(join(root, name), content);
    const { status, data } = await server.thumbnail(name);
    if (status === 200) expect(await measureColorFraction(data, RED)).toBeLessThan(0.02);
    else expect([415, 422]).toContain(status);
    expect(connectionCount).toBe(0);
  }

  test("the server renders video and audio thumbnails repeatedly", async () => {
    for (const name of ["a", "b", "c"]) {
      writeFileSync(join(root, `${name}.mp4`), clip);
      writeFileSync(join(root, `${name}.mp3`), audio);
      await expectQuadrants((await server.thumbnail(`${name}.mp4`)).data);
      expect((await server.thumbnail(`${name}.mp3`)).status).toBe(200);
    }
  });

  test("playlists and concat scripts open no file or URL, under any extension or tag", async () => {
    // A file with an ID3 tag is detected as MP3, and FFmpeg probes the data after the tag for the real format.
    const tag = Buffer.concat([Buffer.from("ID3\x03\0\0\0\0\0\x40"), Buffer.alloc(0x40)]);
    const targets = [
      join(root, "secret.ts"),
      "secret.ts",
      `http://127.0.0.1:${listener.address().port}/a.ts`,
    ];
    const scripts = targets.flatMap((target) => [
      `#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:1,\n${target}\n#EXT-X-ENDLIST\n`,
      `ffconcat version 1.0\nfile ${target}\n`,
    ]);
    for (const [index, script] of scripts.entries()) {
      await expectNoSecretLeak(`plain-${index}.mp4`, script);
      await expectNoSecretLeak(`tagged-${index}.m3u8`, Buffer.concat([tag, Buffer.from(script)]));
    }
  });

  test("a reference movie does not expose the referenced file", async () => {
    await expectNoSecretLeak("reference.mov", createReferenceMovie(join(root, "secret.mov")));
    // Confirms that the reference is valid.
    const input = ["-enable_drefs", "1", "-use_absolute_path", "1", "-i", join(root, "reference.mov")];
    await expectQuadrants(await encodeMedia("png", input, "-frames:v 1"));
  });
});

/** Returns the sample's `moov` box without media data, with a QuickTime alias that points to `path`. */
function createReferenceMovie(path) {
  const name = Buffer.from(path.length % 2 ? `${path}\0` : path);
  const alias = Buffer.concat([Buffer.alloc(12 + 154), name, Buffer.from([0xff, 0xff, 0, 0])]);
  alias.writeUInt32BE(alias.length);
  alias.write("alis", 4);
  alias.writeUInt32BE(0x0001_0001, 12 + 130);
  alias.writeUInt16BE(2, 12 + 150);
  alias.writeUInt16BE(name.length, 12 + 152);
  const offset = clip.indexOf("url ") - 4;
  const movie = Buffer.concat([
    clip.subarray(0, offset),
    alias,
    clip.subarray(offset + 12, clip.indexOf("mdat") - 4),
  ]);
  for (const type of ["moov", "trak", "mdia", "minf", "dinf", "dref"]) {
    const boxOffset = movie.indexOf(type) - 4;
    movie.writeUInt32BE(movie.readUInt32BE(boxOffset) + alias.length - 12, boxOffset);
  }
  return movie;
}

describe("thumbnail", () => {
  test("rejects a frame above limits.pixels and accepts one at the limit", async () => {
    for (const pixels of [1000, 320 * 240 - 1]) {
      const expectedError = { code: "too-large", message: expect.stringContaining("320x240") };
      await expect(renderThumbnail("a.mp4", clip, { limits: { pixels } })).rejects.toMatchObject(
        expectedError,
      );
    }
    await expectQuadrants((await renderThumbnail("a.mp4", clip, { limits: { pixels: 320 * 240 } })).data);
  });

  test("accepts a video larger than 4K", async () => {
    const large = await encodeMedia(
      "mp4",
      createQuadrantInput({ width: 5120, height: 2880, seconds: 0.1 }),
      H264,
    );
    await expectQuadrants((await renderThumbnail("a.mp4", large)).data);
  });

  test.each([
    ["video", [createQuadrantInput(), H264]],
    ["audio", [createToneInput()]],
  ])("rejects copy-protected %s", async (_, source) => {
    const key = "0".repeat(32);
    const encryptedClip = await encodeMedia(
      "mp4",
      ...source,
      `-encryption_scheme cenc-aes-ctr -encryption_key ${key} -encryption_kid ${key}`,
    );
    await expect(renderThumbnail("a.mp4", encryptedClip)).rejects.toMatchObject({ code: "encrypted" });
  });

  test("rejects Dolby Vision without a compatible base layer", async () => {
    const dolbyVisionBox = Buffer.concat([
      Buffer.from("\0\0\0\x20dvcC\x01\0\x0a\x1d", "latin1"),
      Buffer.alloc(20),
    ]);
    const plain = await encodeMedia("mp4", createQuadrantInput(), H264);
    const offset = plain.lastIndexOf("avcC") - 4;
    const movie = Buffer.concat([plain.subarray(0, offset), dolbyVisionBox, plain.subarray(offset)]);
    for (const type of ["moov", "trak", "mdia", "minf", "stbl", "stsd", "avc1"]) {
      const boxOffset = movie.lastIndexOf(type) - 4;
      movie.writeUInt32BE(movie.readUInt32BE(boxOffset) + dolbyVisionBox.length, boxOffset);
    }
    const expectedError = { code: "unsupported", message: expect.stringContaining("profile 5") };
    await expect(renderThumbnail("a.mp4", movie)).rejects.toMatchObject(expectedError);
  });

  test("rejects a file truncated before the end of its first frame, and logs none of its metadata", async () => {
    const completeClip = await encodeMedia(
      "mp4",
      createQuadrantInput({ filters: "noise=alls=30" }),
      H264,
      "-metadata title=Private -movflags +faststart",
    );
    for (const length of [200, completeClip.indexOf("mdat") + 4, completeClip.indexOf("mdat") + 3000]) {
      const expectedError = { code: "corrupt", detail: expect.not.stringContaining("Private") };
      await expect(renderThumbnail("a.mp4", completeClip.subarray(0, length))).rejects.toMatchObject(
        expectedError,
      );
    }
  });
});

describe("thumbnail reports converter-missing for a missing", () => {
  test.each([
    ["a.mp4", clip],
    ["a.mp3", audio],
  ])("FFmpeg, for %s", async (name, content) => {
    const expectedError = { code: "converter-missing", install: expect.stringContaining("ffmpeg") };
    await expect(
      renderThumbnail(name, content, { programs: { ffmpeg: "/nowhere/ffmpeg" } }),
    ).rejects.toMatchObject(expectedError);
  });

  test.each([
    ["muxer", "s/yuv4mpegpipe/absent/"],
    ["filter option", "s/checksum=0/absent=0/"],
    ["option", "s/^-fps_mode$/-absent/"],
  ])("FFmpeg %s", async (kind, script) => {
    const expectedError = {
      code: "converter-missing",
      message: expect.stringContaining(`"absent" ${kind}.`),
    };
    await expect(
      renderThumbnail("a.mp4", clip, { programs: { ffmpeg: createFfmpegWrapper(script) } }),
    ).rejects.toMatchObject(expectedError);
  });

  test("FFmpeg filter", async () => {
    const expectedError = { code: "converter-missing", message: expect.stringContaining('"absent" filter') };
    const programs = { ffmpeg: createFfmpegWrapper("s/showinfo/absent/") };
    await expect(renderThumbnail("a.mp4", clip, { programs })).rejects.toMatchObject(expectedError);
  });
});

test.each([
  ["a log without frame information", "s/showinfo=checksum=0/null/"],
  ["output that is not a valid frame", "s/yuv4mpegpipe/rawvideo/"],
])("thumbnail reports an internal error for %s", async (_, script) => {
  const programs = { ffmpeg: createFfmpegWrapper(script) };
  await expect(renderThumbnail("a.mp4", clip, { programs })).rejects.toMatchObject({ code: "internal" });
});

test("thumbnail reports a codec unknown to FFmpeg as unsupported, not corrupt", async () => {
  const unknown = Buffer.from(
    clip.toString("latin1").replaceAll("avc1", "zzzz").replace("avcC", "free"),
    "latin1",
  );
  await expect(renderThumbnail("a.mp4", unknown)).rejects.toMatchObject({ code: "unsupported" });
});

test("the server does not use a prespawned FFmpeg that has exited", async () => {
  const directory = createTempDirectory({ a: clip, b: clip });
  // Without a sandbox, only a prespawned FFmpeg has this argument.
  const programs = { ffmpeg: createFfmpegWrapper("s/concatf:pipe:0/absent:/") };
  const server = await startServer(directory, { settings: { programs, sandbox: "off" } });
  for (const name of ["a", "b"]) await expectQuadrants((await server.thumbnail(name)).data);
  await server.stop();
});
