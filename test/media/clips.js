// Creates clips with the FFmpeg on the PATH, and probes proofsheet's output.
import { execFile, execFileSync } from "node:child_process";
import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { createTempDirectory } from "../support/files.js";
import { BLUE, GREEN, RED, YELLOW } from "../support/images.js";

const tempDirectory = createTempDirectory();
let clipCount = 0;

async function runProgram(program, args) {
  const options = { encoding: "buffer", maxBuffer: 2 ** 28 };
  return (await promisify(execFile)(program, ["-v", "error", ...args], options)).stdout;
}

const splitArguments = (parts) =>
  parts.flatMap((part) => (Array.isArray(part) ? part : part.split(" "))).filter(Boolean);

/**
 * Runs FFmpeg and returns the bytes of its output file. Strings in `args` are split at spaces; arrays are passed
 * unchanged.
 */
export async function encodeMedia(extension, ...args) {
  const path = join(tempDirectory, `${clipCount++}.${extension}`);
  await runProgram("ffmpeg", ["-nostdin", ...splitArguments(args), path]);
  return readFileSync(path);
}

/** Like `encodeMedia`, but writes to a pipe as a live recording does, so the output has no duration and no index. */
export function encodeToPipe(format, ...args) {
  return runProgram("ffmpeg", ["-nostdin", ...splitArguments(args), "-f", format, "pipe:1"]);
}

/** Writes `bytes` to a temporary file and returns the FFmpeg arguments that read it. */
export function createInputArguments(bytes) {
  return ["-i", join(createTempDirectory({ input: bytes }), "input")];
}

/** Returns an FFmpeg input of red, green, blue and yellow quadrants in RGB, with optional `filters`. */
export function createQuadrantInput({ width = 320, height = 240, rate = 10, seconds = 0.5, filters } = {}) {
  const createTileFilter = (rgb, index) =>
    `color=0x${Buffer.from(rgb).toString("hex")}:${width / 2}x${height / 2}:${rate}:d=${seconds},format=gbrp[q${index}];`;
  const graph = `${[RED, GREEN, BLUE, YELLOW].map(createTileFilter).join("")}[q0][q1][q2][q3]xstack=4:0_0|w0_0|0_h0|w0_h0`;
  return ["-f", "lavfi", "-i", filters ? `${graph},${filters}` : graph];
}

export const createToneInput = (seconds = 0.5, rate = 48_000) =>
  `-f lavfi -i sine=440:d=${seconds}:r=${rate}`;
export const H264 = "-c:v libx264 -preset ultrafast -pix_fmt yuv420p";

/** Sets the matrix of an MP4's first track. FFmpeg's options for that differ from version to version. */
export function setTrackMatrix(mp4, [a, b, c, d]) {
  const copy = Buffer.from(mp4);
  const matrix = copy.indexOf("tkhd") + 44;
  for (const [offset, value] of [
    [0, a],
    [4, b],
    [12, c],
    [16, d],
  ])
    copy.writeInt32BE(value << 16, matrix + offset);
  return copy;
}

/** Returns ffprobe's report, with the first stream of each type as `video` and `audio`. */
export async function probeMedia(path, ...args) {
  const report = JSON.parse(
    await runProgram("ffprobe", ["-of", "json", "-show_streams", "-show_format", ...args, path]),
  );
  const findFirstStream = (codecType) => report.streams.find(({ codec_type }) => codec_type === codecType);
  return { ...report, video: findFirstStream("video"), audio: findFirstStream("audio") };
}

/** Returns the frame at `seconds` as a PNG, without autorotation, converted to RGB according to its color tags. */
export function extractFrame(path, seconds = 0) {
  return encodeToPipe(
    "image2pipe",
    `-noautorotate -ss ${seconds} -i`,
    [path],
    "-frames:v 1 -c:v png -pix_fmt rgb24",
  );
}

/** Returns the path of a wrapper that runs FFmpeg with the sed `script` applied to each argument. */
export function createFfmpegWrapper(script) {
  const ffmpegPath = execFileSync("sh", ["-c", "command -v ffmpeg"], { encoding: "utf8" }).trim();
  const body = `for word; do shift; set -- "$@" "$(printf %s "$word" | sed '${script}')"; done`;
  const path = join(
    createTempDirectory({ ffmpeg: `#!/bin/sh\n${body}\nexec '${ffmpegPath}' "$@"\n` }),
    "ffmpeg",
  );
  chmodSync(path, 0o755);
  return path;
}
