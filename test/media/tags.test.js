// FFmpeg logs a file's tags on the same stream as its own messages.
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { sync } from "../../dist/index.js";
import { renderThumbnail } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import { createSolidImage, expectQuadrants, measureDifference, RED } from "../support/images.js";
import {
  createInputArguments,
  createQuadrantInput,
  createToneInput,
  encodeMedia,
  H264,
  probeMedia,
} from "./clips.js";

const FRAME_INFO = "x fmt:yuv420p sar:1/1 s:64x64 i:P x";
const DOLBY_VISION = "DOVI configuration record: version: 1.0, profile: 5, level: 4";
const SHOWINFO = `[Parsed_showinfo_0 @ 0x1] [info] n:   0 pts:      0 ${FRAME_INFO}`;
const COLORED_SHOWINFO = `\x1b[1;32m[Parsed_showinfo_0 @ 0x1] \x1b[0m[info] n:   0 pts:      0 ${FRAME_INFO}`;

/** FFmpeg logs a key verbatim, so newlines in it start a line without a prefix. */
const createKeyArguments = (line) => ["-metadata", `a\n${line}\nb=c`];
const createChapterArguments = (title) =>
  createInputArguments(`;FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/10\nSTART=0\nEND=4\ntitle=${title}\n`);
const createQuickTimeClip = (...args) => encodeMedia("mov", ...args, H264, "-movflags use_metadata_tags");

describe("thumbnail ignores FFmpeg messages quoted in", () => {
  test.each([
    ["a comment", ["-metadata", `comment=${FRAME_INFO}`]],
    ["a title", ["-metadata", `title=${DOLBY_VISION}`]],
    ["a multiline comment", ["-metadata", `comment=a\n${SHOWINFO}\n${DOLBY_VISION}`]],
    ["a stream's handler name", ["-metadata:s:v", `handler_name=${FRAME_INFO}`]],
    ["a chapter title", createChapterArguments(FRAME_INFO)],
    ["a key", createKeyArguments(SHOWINFO)],
    ["a key with escape sequences", createKeyArguments(COLORED_SHOWINFO)],
  ])("%s", async (_, args) => {
    const image = await renderThumbnail("a.mov", await createQuickTimeClip(createQuadrantInput(), args));
    expect(image).toMatchObject({ width: 320, height: 240 });
    await expectQuadrants(image.data);
  });
});

test("thumbnail does not classify a black video as corrupt by its title", async () => {
  const clip = await createQuickTimeClip("-f lavfi -i color=black:64x48:d=0.2", [
    "-metadata",
    "title=corrupt decoded frame",
  ]);
  expect(await renderThumbnail("a.mov", clip)).toMatchObject({ width: 64 });
});

test("thumbnail seeks by the real duration when a key quotes another", async () => {
  const input = createQuadrantInput({
    rate: 25,
    seconds: 12,
    filters: "drawbox=c=black:t=fill:enable='lt(t,4.5)'",
  });
  const clip = await createQuickTimeClip(input, createKeyArguments("[info]   Duration: 00:00:00.20, start"));
  await expectQuadrants((await renderThumbnail("a.mov", clip)).data);
});

test.each([
  "[error] No space left on device",
  "[error] Unknown encoder 'libx264'",
  "[info] Exiting normally, received signal 15.",
])("thumbnail draws a waveform when a key quotes %s", async (line) => {
  const [tagged, untagged] = [
    await encodeMedia("flac", createToneInput(), createKeyArguments(line)),
    await encodeMedia("flac", createToneInput()),
  ];
  const [actual, expected] = [
    await renderThumbnail("a.flac", tagged),
    await renderThumbnail("a.flac", untagged),
  ];
  expect(await measureDifference(actual.data, expected.data)).toBe(0);
});

test.each(["No space left on device", "Unknown encoder 'libx264'"])(
  "thumbnail draws a waveform when an FFmpeg error quotes the cover type %s",
  async (mimeType) => {
    const flac = await encodeMedia("flac", createToneInput());
    const pictureBlock = Buffer.alloc(4 + 8 + mimeType.length + 32);
    pictureBlock.writeUInt32BE((6 << 24) | (pictureBlock.length - 4));
    pictureBlock.writeUInt32BE(mimeType.length, 8);
    pictureBlock.write(mimeType, 12);
    const streamInfoEnd = 42;
    const tagged = Buffer.concat([
      flac.subarray(0, streamInfoEnd),
      pictureBlock,
      flac.subarray(streamInfoEnd),
    ]);
    expect(
      await measureDifference(
        (await renderThumbnail("a.flac", tagged)).data,
        (await renderThumbnail("a.flac", flac)).data,
      ),
    ).toBe(0);
  },
);

test("sync publishes a tagged video at its real size", async () => {
  const tags = [["-metadata", `comment=${FRAME_INFO}`], createKeyArguments("[error] File ended prematurely")];
  const originals = createTempDirectory({
    "a.mov": await createQuickTimeClip(createQuadrantInput(), ...tags),
  });
  const derived = createTempDirectory();
  await sync(originals, derived);
  expect((await probeMedia(join(derived, "a.mov/720.mp4"))).video).toMatchObject({ width: 320, height: 240 });
});

test("sync rebuilds only the version 3 renditions that may be wrong", async () => {
  const files = {
    "tagged.mov": await createQuickTimeClip(createQuadrantInput(), ["-metadata", `comment=${FRAME_INFO}`]),
    "chapter.mov": await createQuickTimeClip(createQuadrantInput(), createChapterArguments(FRAME_INFO)),
    "fade.mov": await createQuickTimeClip(
      createQuadrantInput({ seconds: 3, filters: "fade=in:d=2:c=white" }),
    ),
    "plain.mov": await createQuickTimeClip(createQuadrantInput(), "-metadata comment=Holiday"),
  };
  const [originals, derived] = [createTempDirectory(files), createTempDirectory()];
  await sync(originals, derived);
  const getModifiedTime = (name) => statSync(join(derived, name, "720.mp4")).mtimeMs;
  const previousTimes = new Map(Object.keys(files).map((name) => [name, getModifiedTime(name)]));
  for (const name of Object.keys(files)) {
    const path = join(derived, name, "manifest.json");
    const manifest = JSON.parse(readFileSync(path));
    writeFileSync(
      path,
      JSON.stringify({ ...manifest, recipe: manifest.recipe.replace(/@\d+/, "@3"), build: undefined }),
    );
  }
  await sync(originals, derived, { verify: true });
  const rebuilt = Object.keys(files).filter((name) => getModifiedTime(name) !== previousTimes.get(name));
  expect(rebuilt).toEqual(["tagged.mov", "chapter.mov", "fade.mov"]);
}, 120_000);

test("sync keeps a user's own poster when it rebuilds a video of an earlier renditions version", async () => {
  const clip = await createQuickTimeClip(createQuadrantInput(), ["-metadata", `comment=${FRAME_INFO}`]);
  const [originals, derived] = [createTempDirectory({ "a.mov": clip }), createTempDirectory()];
  await sync(originals, derived);
  const [manifestPath, posterPath] = ["manifest.json", "poster.webp"].map((name) =>
    join(derived, "a.mov", name),
  );
  const manifest = JSON.parse(readFileSync(manifestPath));
  writeFileSync(
    manifestPath,
    JSON.stringify({ ...manifest, recipe: manifest.recipe.replace(/@\d+/, "@3"), build: undefined }),
  );
  const customPoster = await createSolidImage(RED).webp().toBuffer();
  writeFileSync(posterPath, customPoster);
  expect(await sync(originals, derived)).toMatchObject({ built: 1 });
  expect(readFileSync(posterPath).equals(customPoster)).toBe(true);
  expect(JSON.parse(readFileSync(manifestPath)).renditions.map(({ file }) => file)).toEqual([
    "720.mp4",
    "poster.webp",
  ]);
});
