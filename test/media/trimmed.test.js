import { readFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { defaultSettings } from "../../src/config/settings.ts";
import { videoDecoder } from "../../src/formats/video/decoders.ts";
import { runCli, startServer } from "../support/built.js";
import { createTempDirectory } from "../support/files.js";
import { decodePixels } from "../support/images.js";
import { createInputArguments, encodeMedia, encodeToPipe, probeMedia } from "./clips.js";
import { downloadRendition, fetchRenditionUrls } from "./streams.js";

// Two seconds each of red, green and blue, each with a different tone. Only the first frame is a keyframe.
const TONES = { red: 400, green: 1200, blue: 3000 };
const VIDEO_FILTER =
  "color=red:96x64:25:d=2[r];color=lime:96x64:25:d=2[g];color=blue:96x64:25:d=2[b];[r][g][b]concat=3";
const AUDIO_FILTER = "aevalsrc='0.5*sin(2*PI*t*if(lt(t,2),400,if(lt(t,4),1200,3000)))':d=6:s=48000";
const createSourceClip = (extension, ...args) =>
  encodeMedia(
    extension,
    `-f lavfi -i ${VIDEO_FILTER} -f lavfi -i ${AUDIO_FILTER}`,
    "-c:v libx264 -g 999 -sc_threshold 0",
    ...args,
  );
const createTrimmedClip = async (extension, args = "", original = createSourceClip("mp4")) =>
  encodeMedia(extension, "-ss 2.9", createInputArguments(await original), "-c copy", args);

/**
 * Sets each track's edit list to `[seconds, start, rate]` entries, where a `start` of null is an empty edit. The `moov`
 * box must be last.
 */
function setEditLists(mp4, videoEdits, audioEdits = videoEdits) {
  let bytes = Buffer.from(mp4);
  let offset = bytes.lastIndexOf("moov");
  for (const edits of [videoEdits, audioEdits]) {
    offset = bytes.indexOf("elst", offset + 4);
    if (!edits) continue;
    const delay = bytes.readInt32BE(offset + 16);
    const timescale = bytes.readUInt32BE(bytes.indexOf("mdhd", offset) + 16);
    const entries = Buffer.alloc(12 * edits.length);
    for (const [index, [seconds, start, rate = 1]] of edits.entries()) {
      entries.writeUInt32BE(seconds * 1000, 12 * index);
      entries.writeInt32BE(start === null ? -1 : Math.round(delay + start * timescale), 12 * index + 4);
      entries.writeInt32BE(rate * 0x10000, 12 * index + 8);
    }
    bytes.writeUInt32BE(edits.length, offset + 8);
    for (const type of ["moov", "trak", "edts", "elst"]) {
      const sizeOffset = bytes.lastIndexOf(type, offset) - 4;
      bytes.writeUInt32BE(bytes.readUInt32BE(sizeOffset) + entries.length - 12, sizeOffset);
    }
    bytes = Buffer.concat([bytes.subarray(0, offset + 12), entries, bytes.subarray(offset + 24)]);
  }
  return bytes;
}

function disableTrack(mp4, track) {
  const offset = track === "first" ? mp4.indexOf("tkhd") : mp4.lastIndexOf("tkhd");
  return Buffer.from(mp4).fill(0, offset + 7, offset + 8);
}

const FRAGMENTED_ARGS = "-movflags frag_keyframe+delay_moov";
const NEGATIVE_TIMESTAMP_ARGS = "-avoid_negative_ts disabled";
const ALL_COLORS = "red green blue";
const createClipWithEdits = (...edits) => createSourceClip("mp4").then((mp4) => setEditLists(mp4, ...edits));

/**
 * Each row has a clip factory, the expected colors, tones and duration, and whether the clip is copied or affected by
 * the version change.
 */
// biome-ignore format: a table
const clips = {
  "a trimmed start": [() => createTrimmedClip("mp4"), "green blue", "green blue", 3.1],
  "a trimmed start in MOV, with PCM": [() => createTrimmedClip("mov", "", createSourceClip("mov", "-c:a pcm_s16le")), "green blue", "green blue", 3.1],
  "a trimmed end": [() => createClipWithEdits([[1.99, 0]]), "red", "red", 2],
  "a removed middle": [() => createClipWithEdits([[1.99, 0], [1.5, 4.2]]), "red blue", "red blue", 3.5],
  "edits out of order": [() => createClipWithEdits([[1, 4.4], [1.5, 0.4]]), "blue red", "blue red", 2.5],
  "a leading empty edit": [() => createClipWithEdits([[1, null], [1.5, 2.2]]), "green", "green", 2.5],
  "an empty edit": [() => createClipWithEdits([[1, 2.2], [1, null], [1, 4.4]]), "green blue", "green blue", 3],
  "an empty edit at the end": [() => createClipWithEdits([[1, 2.2], [1, null]]), "green", "green", 1],
  "slow motion": [() => createClipWithEdits([[1, 2.2], [3, 3.2, 0.25]]), "green", "green", 3.9],
  "trimmed fragments": [() => createTrimmedClip("mp4", FRAGMENTED_ARGS), "green blue", "green blue", 3.1],
  "Matroska blocks before 0": [() => createTrimmedClip("mkv", NEGATIVE_TIMESTAMP_ARGS), "green blue", "green blue", 3.1],
  "WebM blocks before 0": [() => createTrimmedClip("webm", NEGATIVE_TIMESTAMP_ARGS, createSourceClip("webm", "-c:v libvpx -c:a libopus")), "green blue", "green blue", 3.1],
  "trimmed audio": [() => createClipWithEdits(null, [[2.2, null], [1.5, 2.2]]), ALL_COLORS, "green", 6, { copied: true }],
  "audio with only an empty edit": [() => createClipWithEdits(null, [[6, null]]), ALL_COLORS, "", 6, { copied: true }],
  "disabled audio": [async () => disableTrack(await createSourceClip("mp4"), "last"), ALL_COLORS, "", 6, { copied: true }],
  "a disabled first video": [
    async () => disableTrack(await encodeMedia("mp4", createInputArguments(await createSourceClip("mp4")), "-f lavfi -i color=blue:96x64:25:d=1 -map 0:v -map 1 -c:v libx264 -disposition:v default"), "first"),
    "blue", "", 1, { copied: true },
  ],
  "a trim that version 1 also transcoded": [() => createTrimmedClip("mov", "", createSourceClip("mov", "-pix_fmt yuv444p -c:a pcm_s16le")), "green blue", "green blue", 3.1, { affected: false }],
  "no trim": [() => createSourceClip("mp4"), ALL_COLORS, ALL_COLORS, 6, { copied: true, affected: false }],
  "no trim, and negative delays": [() => createSourceClip("mp4", "-movflags negative_cts_offsets"), ALL_COLORS, ALL_COLORS, 6, { copied: true, affected: false }],
  "no trim, in fragments": [() => createSourceClip("mp4", FRAGMENTED_ARGS), ALL_COLORS, ALL_COLORS, 6, { copied: true, affected: false }],
  "no trim, in Matroska": [() => createSourceClip("mkv", "-c:a aac", NEGATIVE_TIMESTAMP_ARGS), ALL_COLORS, ALL_COLORS, 6, { copied: true, affected: false }],
};

const getDominantColor = (rgb) =>
  Object.keys(TONES)[[...rgb].slice(0, 3).indexOf(Math.max(rgb[0], rgb[1], rgb[2]))];
const joinDistinctRuns = (names) => names.filter((name, index) => name !== names[index - 1]).join(" ");
const createRawInputArguments = (path) => [
  ...(path.endsWith(".ts") ? [] : ["-ignore_editlist", "1"]),
  "-i",
  path,
];

async function detectColors(path) {
  const rgb = await encodeToPipe(
    "rawvideo",
    createRawInputArguments(path),
    "-fps_mode passthrough -s 1x1 -pix_fmt rgb24",
  );
  return joinDistinctRuns(
    Array.from({ length: rgb.length / 3 }, (_, frame) => getDominantColor(rgb.subarray(3 * frame))),
  );
}

/** Returns the names of the tones that are loud in any 10 ms window. */
async function detectTones(path) {
  if (!(await probeMedia(path)).audio) return "";
  const samples = new Int8Array(await encodeToPipe("s8", createRawInputArguments(path), "-ac 1 -ar 48000"));
  const detectedTones = [];
  for (let start = 0; start + 480 <= samples.length; start += 480) {
    for (const [name, hertz] of Object.entries(TONES)) {
      const computeCorrelation = (wave) =>
        samples
          .subarray(start, start + 480)
          .reduce((sum, value, index) => sum + value * wave((2 * Math.PI * hertz * index) / 48_000), 0);
      if (Math.hypot(computeCorrelation(Math.sin), computeCorrelation(Math.cos)) / 240 > 20)
        detectedTones.push(name);
    }
  }
  return [...new Set(detectedTones)].join(" ");
}

/** Returns the `mvhd` duration, which players use. ffprobe's value depends on its version. */
function readMovieDuration(path) {
  const mp4 = readFileSync(path);
  const headerOffset = mp4.indexOf("mvhd");
  return mp4.readUInt32BE(headerOffset + 20) / mp4.readUInt32BE(headerOffset + 16);
}

const derived = createTempDirectory();
let originals;

beforeAll(async () => {
  const files = {};
  for (const [name, [createClip]] of Object.entries(clips)) files[name] = await createClip();
  originals = createTempDirectory(files);
  const { status, stdout, stderr } = await runCli(["sync", originals, derived]);
  expect(status, stdout + stderr).toBe(0);
}, 180_000);

describe.each(Object.entries(clips))("a clip with %s", (name, [, colors, tones, seconds, expectations]) => {
  const { copied = false, affected = true } = expectations ?? {};

  test("is published with only its presented content", async () => {
    const path = join(derived, name, "720.mp4");
    expect([await detectColors(path), await detectTones(path)]).toEqual([colors, tones]);
    expect(Math.abs(readMovieDuration(path) - seconds)).toBeLessThan(0.2);
    // x264 writes its name into the streams that it encodes.
    expect(!readFileSync(path).includes("x264")).toBe(copied);
    const poster = await decodePixels(readFileSync(join(derived, name, "poster.webp")));
    expect(colors).toContain(getDominantColor(poster.at(0.5, 0.5)));
  });

  test(`has a thumbnail of its presented content, and is ${affected ? "" : "not "}rebuilt after version 1`, async () => {
    const file = await open(join(originals, name));
    const bytes = await file.readFile();
    const read = async (position, length) => bytes.subarray(position, position + length);
    const source = { fd: file.fd, size: bytes.length, read };
    const context = {
      settings: defaultSettings,
      tempDir: createTempDirectory(),
      reserveMemory: async () => {},
      reportProgress() {},
    };
    try {
      const { image } = await videoDecoder.decodeImage(source, { box: { width: 64, height: 64 } }, context);
      expect(colors).toContain(getDominantColor(await image.raw().toBuffer()));
      expect(await videoDecoder.isAffected(source, 1, context)).toBe(affected);
      expect(await videoDecoder.isAffected(source, 2, context)).toBe(false);
    } finally {
      await file.close();
    }
  });
});

describe("/api/stream", () => {
  let server;
  beforeAll(async () => {
    server = await startServer(originals);
  });

  test.each([
    "a trimmed start",
    "a removed middle",
    "an empty edit",
    "slow motion",
    "Matroska blocks before 0",
    "trimmed audio",
  ])("serves only the presented content of a clip with %s", async (path) => {
    const renditions = await fetchRenditionUrls(server.url, { path, convert: 1 });
    const [videoStream, audio] = await Promise.all(
      [renditions[360], renditions.sound].map(downloadRendition),
    );
    expect([await detectColors(videoStream.path), await detectTones(audio.path)]).toEqual(
      clips[path].slice(1, 3),
    );
  });
});
