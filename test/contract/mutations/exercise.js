// The child process that runs the parsers on each file it receives, and replies with their unexpected errors.
import { closeSync, openSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ProofsheetError } from "../../../src/common/errors.ts";
import { resolveImageSpec } from "../../../src/common/image-spec.ts";
import { sanitizeMetadata } from "../../../src/common/metadata.ts";
import { defaultSettings } from "../../../src/config/settings.ts";
import { programs } from "../../../src/engines/programs.ts";
import { detectFormat } from "../../../src/formats/detect.ts";
import { createFullCopy, createTrimmedCopy, openDocument } from "../../../src/formats/office/open.ts";
import { builtInFormats } from "../../../src/formats/table.ts";
import { fitAndEncodeImages } from "../../../src/operations/thumbnail/fit-and-encode.ts";
import { isMediaTruncated } from "../../../src/video/checks.ts";
import {
  canDecodeDirectly,
  canHideSamples,
  computeTrim,
  readTimeline,
} from "../../../src/video/edit-list.ts";
import { readKeyframeTimes } from "../../../src/video/hls/keyframes.ts";

const MiB = 2 ** 20;
const MAX_RESERVATION_BYTES = 400 * MiB;
/** Allowance for lazily loaded engines and uncollected garbage. */
const UNRESERVED_ALLOWANCE_BYTES = 128 * MiB;
const EXPECTED_ERROR_CODES = [
  "corrupt",
  "unsupported",
  "too-large",
  "encrypted",
  "not-found",
  "converter-missing",
];

// Converters are slow, so processing stops at the first one a file needs. bsdtar is fast, and proofsheet parses its
// output.
const disabledPrograms = Object.keys(programs).filter((name) => name !== "bsdtar");
const settings = {
  ...defaultSettings,
  limits: { ...defaultSettings.limits, pixels: 2_000_000 },
  programs: Object.fromEntries(disabledPrograms.map((name) => [name, `/nowhere/${name}`])),
};
const [, , tempDir] = process.argv;
const spec = resolveImageSpec({ width: 96, height: 64 });
let reservedBytes = 0;
let inputCount = 0;
const context = {
  settings,
  tempDir,
  reportProgress() {},
  openAsset: async () => {},
  async reserveMemory(bytes) {
    if (Number.isNaN(bytes)) throw new Error("reserveMemory received NaN.");
    if (bytes > MAX_RESERVATION_BYTES)
      throw new ProofsheetError("too-large", "The reservation is too large.");
    reservedBytes = Math.max(reservedBytes, bytes);
  },
};

process.on("disconnect", () => process.exit());
process.on("message", async ({ name, bytes }) => {
  // Resets the peak RSS to the current RSS.
  writeFileSync("/proc/self/clear_refs", "5");
  const initialPeakBytes = readPeakRss();
  reservedBytes = 0;
  const { format, failures } = await runParsers(name, bytes);
  const growthBytes = readPeakRss() - initialPeakBytes;
  if (growthBytes > Math.max(reservedBytes, format?.memory ?? 0) + UNRESERVED_ALLOWANCE_BYTES) {
    failures.push(
      `Excess memory use\n${Math.round(growthBytes / MiB)} MiB, after a reservation of ${Math.round(reservedBytes / MiB)}`,
    );
  }
  process.send({ format: format?.name, failures });
});

async function runParsers(name, bytes) {
  const path = join(tempDir, `input-${inputCount++}`);
  writeFileSync(path, bytes);
  const file = { fd: openSync(path), location: path, fdPath: path };
  const source = {
    ...{ path: name, changeToken: path, size: bytes.length, mtimeMs: 0, file },
    onDisk: async () => file,
    isUnchanged: async () => true,
    read: async (position, length) => source.readSync(position, length),
    readSync(position, length) {
      if (!(position >= 0 && length >= 0)) throw new RangeError(`A read of ${length} bytes at ${position}.`);
      return Buffer.from(new Uint8Array(bytes.subarray(position, position + length)).buffer);
    },
  };
  const failures = [];
  async function tryStep(step) {
    try {
      return await step();
    } catch (error) {
      if (!EXPECTED_ERROR_CODES.includes(error.code))
        failures.push(error.cause?.stack ?? error.detail ?? error.stack);
    }
  }
  const format = await tryStep(() => detectFormat(source, builtInFormats, settings));
  for (const step of format ? await listSteps(format, source) : []) await tryStep(step);
  closeSync(file.fd);
  rmSync(path);
  return { format, failures };
}

async function listSteps(format, source) {
  const [decoder, reader] = [await format.load(), await (format.loadMetadataReader ?? format.load)()];
  const renderImage = async (targetSpec) =>
    fitAndEncodeImages(await decoder.decodeImage(source, targetSpec, context), [targetSpec], {
      box: spec.box,
      reporter: context,
    });
  return [
    () => renderImage(spec),
    () => format.paged && renderImage({ ...spec, page: 2 }),
    async () => sanitizeMetadata((await reader.readMetadata?.(source, context)) ?? {}),
    async () => JSON.stringify(await decoder.readContent?.(source, context)),
    () => decoder.readFrames?.(source, context),
    () => decoder.isAffected?.(source, 1, context, { ...spec.box, box: spec.box }),
    ...(format.workerType === "office" ? listOfficeSteps(source) : []),
    ...(format.loadStream ? listMediaSteps(source) : []),
  ];
}

/** The decoder runs these steps only after LibreOffice has started. */
function listOfficeSteps(source) {
  const openSourceDocument = () => openDocument(source, context);
  return [
    async () => createTrimmedCopy(await openSourceDocument(), spec),
    async () => createFullCopy(await openSourceDocument()),
  ];
}

/** The decoder runs these steps only after FFmpeg has responded. */
function listMediaSteps(source) {
  const video = { id: "1", index: 0, codec_type: "video" };
  const audio = { id: "2", index: 1, codec_type: "audio", sample_rate: "48000" };
  return [
    ...["mov", "avi", "asf", "mpegts"].map((container) => () => isMediaTruncated(source, container)),
    ...["mov", "matroska"].map((container) => () => readKeyframeTimes(source, { container }, video)),
    ...[canDecodeDirectly, canHideSamples, (timeline) => computeTrim(timeline, video, audio)].map(
      (consumeTimeline) => () => readTimeline(source).then(consumeTimeline),
    ),
  ];
}

function readPeakRss() {
  return 1024 * Number(/VmHWM:\s*(\d+)/.exec(readFileSync("/proc/self/status", "latin1"))[1]);
}
