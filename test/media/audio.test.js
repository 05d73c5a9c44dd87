import { describe, expect, test } from "vitest";
import { renderThumbnail } from "../support/built.js";
import {
  createQuadrantImage,
  createSolidImage,
  decodePixels,
  expectQuadrants,
  measureDifference,
} from "../support/images.js";
import { createInputArguments, encodeMedia } from "./clips.js";

/** Returns an FFmpeg input with silence in the first half and a tone in the second. */
const createLateToneInput = (level = 0.5, seconds = 2) =>
  `-f lavfi -i aevalsrc='${level}*sin(2765*t)*gt(t,${seconds / 2})':d=${seconds}`;

/** Returns the fraction of the height of `image` that the waveform covers near `x`, a fraction of its width. */
async function measureWaveformHeight(image, x) {
  const { at: getPixel, width, height } = await decodePixels(image.data);
  let rowCount = 0;
  for (let row = 0; row < height; row++) {
    const reds = [0, 1, 2, 3, 4, 5].map((step) => getPixel(x + step / width, row / height)[0]);
    if (reds.some((red) => Math.abs(red - getPixel(0, 0)[0]) > 18)) rowCount++;
  }
  return rowCount / height;
}

async function expectLateTone(image) {
  expect([image.width, image.height]).toEqual([360, 240]);
  expect(await measureWaveformHeight(image, 0.25)).toBeLessThan(0.06);
  expect(await measureWaveformHeight(image, 0.75)).toBeGreaterThan(0.55);
}

describe("the waveform thumbnail", () => {
  test.each([
    ["mp3", ""],
    ["mp3", "-id3v2_version 0 -write_xing 0"],
    ["aac", ""],
    ["m4a", "-c:a alac"],
    ["wav", "-c:a pcm_f32le -ar 96000 -ac 6"],
    ["wav", "-rf64 always"],
    ["wav", "-af pan=10C|c0=c0|c1=c0"],
    ["w64", ""],
    ["aiff", ""],
    ["caf", ""],
    ["au", ""],
    ["flac", ""],
    ["wv", ""],
    ["ac3", ""],
    ["ogg", "-c:a libvorbis"],
    ["opus", ""],
    ["wma", ""],
    ["mp4", ""],
    ["mka", ""],
    ["webm", ""],
    ["ts", ""],
    ["flv", ""],
  ])("is rendered for %s %s", async (extension, codecArgs) => {
    await expectLateTone(
      await renderThumbnail("sound.bin", await encodeMedia(extension, createLateToneInput(), codecArgs)),
    );
  });

  test.each(["wav", "mp4", "mka", "wma"])("of %s uses the theme", async (extension) => {
    const audio = await encodeMedia(extension, createLateToneInput());
    const getCornerRed = async (theme) =>
      (await decodePixels((await renderThumbnail("sound", audio, { theme })).data)).at(0, 0)[0];
    expect(await getCornerRed("light")).toBeGreaterThan(230);
    expect(await getCornerRed("dark")).toBeLessThan(40);
  });

  test("is normalized, so that quiet and loud recordings match", async () => {
    const [quiet, loud] = await Promise.all(
      [0.002, 0.9].map(async (level) =>
        renderThumbnail("a.wav", await encodeMedia("wav", createLateToneInput(level))),
      ),
    );
    expect(await measureDifference(quiet.data, loud.data)).toBeLessThan(1.5);
  });

  test("shows the signal of phase-inverted channels or with a DC offset", async () => {
    await expectLateTone(
      await renderThumbnail(
        "a.wav",
        await encodeMedia("wav", createLateToneInput(), "-af pan=stereo|c0=c0|c1=-1*c0"),
      ),
    );
    await expectLateTone(
      await renderThumbnail("a.wav", await encodeMedia("wav", createLateToneInput(0.1), "-af dcshift=0.3")),
    );
  });

  test("of silence is a flat line", async () => {
    const height = await measureWaveformHeight(
      await renderThumbnail("a.wav", await encodeMedia("wav", createLateToneInput(0))),
      0.75,
    );
    expect(height).toBeGreaterThan(0);
    expect(height).toBeLessThan(0.06);
  });

  test("shows the middle of a recording that starts with a long silence", async () => {
    await expectLateTone(
      await renderThumbnail("a.flac", await encodeMedia("flac", `${createLateToneInput(0.5, 100)}:s=8000`)),
    );
  });

  test("fills the preview size", async () => {
    const { width, height } = await renderThumbnail(
      "a.wav",
      await encodeMedia("wav", createLateToneInput()),
      { preview: true },
    );
    expect([width, height]).toEqual([1920, 1280]);
  });
});

describe("cover art", () => {
  const createAudioWithCovers = (extension, audio, covers, ...args) =>
    encodeMedia(
      extension,
      audio,
      ...covers.map(createInputArguments),
      "-map 0",
      ...covers.map((_, index) => `-map ${index + 1}`),
      "-c:v copy -disposition:v attached_pic",
      ...args,
    );

  test.each([
    ["mp3", "jpeg"],
    ["flac", "png"],
    ["m4a", "jpeg"],
    ["mp4", "png"],
  ])("is used for %s with a %s cover", async (extension, format) => {
    const image = await renderThumbnail(
      "song",
      await createAudioWithCovers(extension, createLateToneInput(), [
        await createQuadrantImage(600, 600)[format]().toBuffer(),
      ]),
    );
    expect([image.width, image.height]).toEqual([240, 240]);
    await expectQuadrants(image.data);
  });

  test("is used when it has several megabytes and precedes a long recording", async () => {
    const cover = await createQuadrantImage(1000, 1000).png({ compressionLevel: 0 }).toBuffer();
    await expectQuadrants(
      (
        await renderThumbnail(
          "song",
          await createAudioWithCovers("mp3", `${createLateToneInput(0.5, 90)}:s=8000`, [cover]),
        )
      ).data,
    );
  });

  test("is the front cover when there are several", async () => {
    const covers = [
      await createSolidImage([90, 90, 90]).jpeg().toBuffer(),
      await createQuadrantImage().jpeg().toBuffer(),
    ];
    const coverTypeArgs = [
      "-metadata:s:v:0",
      "comment=Cover (back)",
      "-metadata:s:v:1",
      "comment=Cover (front)",
    ];
    await expectQuadrants(
      (
        await renderThumbnail(
          "song.mp3",
          await createAudioWithCovers("mp3", createLateToneInput(), covers, coverTypeArgs),
        )
      ).data,
    );
  });

  test.each([0, 0.5])(
    "falls back to the waveform when it is corrupt from fraction %d onward",
    async (fraction) => {
      const cover = await createQuadrantImage().png().toBuffer();
      const song = await createAudioWithCovers("mp3", createLateToneInput(), [cover]);
      const start = song.indexOf(cover);
      await expectLateTone(
        await renderThumbnail(
          "song.mp3",
          song.fill(7, start + Math.floor(fraction * cover.length), start + cover.length),
        ),
      );
    },
  );
});
