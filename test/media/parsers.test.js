import { readFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { defaultSettings } from "../../src/config/settings.ts";
import { audio } from "../../src/formats/audio/descriptors.ts";
import { detectFormat } from "../../src/formats/detect.ts";
import { video } from "../../src/formats/video/descriptors.ts";
import { selectVideoPresets } from "../../src/sync/manifest/presets.ts";
import { assertNotCopyProtected, isMediaTruncated } from "../../src/video/checks.ts";
import { canHideSamples, readTimeline } from "../../src/video/edit-list.ts";
import { getSamplePath } from "../support/files.js";
import { generateMutations } from "../support/mutations.js";
import { createInputArguments, encodeMedia } from "./clips.js";

const createSource = (bytes) => ({
  path: "file",
  size: bytes.length,
  read: async (position, length) => bytes.subarray(position, position + length),
});
const detectFormatName = (bytes) =>
  detectFormat(createSource(bytes), [video, audio], defaultSettings).then(
    ({ name }) => name,
    ({ code }) => code,
  );
const clip = createInputArguments(readFileSync(getSamplePath("clip.mp4")));

describe.each([
  ["mp4", "mov"],
  ["mkv", "matroska"],
  ["asf", "asf"],
  ["avi", "avi"],
  ["ts", "mpegts"],
])("%s", (extension, container) => {
  test("parsers return a result or a typed error for every mutation", async () => {
    const validBytes = await encodeMedia(extension, clip);
    expect([
      await detectFormatName(validBytes),
      await isMediaTruncated(createSource(validBytes), container),
    ]).toEqual(["video", false]);
    for (const bytes of generateMutations(validBytes, 500)) {
      expect(["video", "audio", "unsupported", "corrupt"]).toContain(await detectFormatName(bytes));
      expect(await isMediaTruncated(createSource(bytes), container)).toBeTypeOf("boolean");
      await assertNotCopyProtected(createSource(bytes));
      const hiddenContentCheck = readTimeline(createSource(bytes)).then(canHideSamples);
      expect([true, false, "corrupt"]).toContain(await hiddenContentCheck.catch(({ code }) => code));
    }
  });
});

test("format detection does not classify random bytes as a transport stream", async () => {
  const randomArrays = fc.sample(fc.uint8Array({ minLength: 1000, maxLength: 1000 }), 200);
  for (const bytes of randomArrays) {
    const file = Buffer.from(bytes).fill("\x47\x01\0\x02", 0, 4, "latin1").fill(0x47, 188, 189);
    expect(await detectFormatName(file)).toBe("unsupported");
  }
});

describe("presets", () => {
  const formatPresetSizes = (width, height) =>
    selectVideoPresets({ width, height }).map((preset) => `${preset.file} ${preset.width}x${preset.height}`);

  test("are selected by the short side", () => {
    expect(formatPresetSizes(3840, 2160)).toEqual(["1080.mp4 1920x1080", "720.mp4 1280x720"]);
    expect(formatPresetSizes(2160, 3840)).toEqual(["1080.mp4 1080x1920", "720.mp4 720x1280"]);
    expect(formatPresetSizes(1600, 900)).toEqual(["1080.mp4 1600x900", "720.mp4 1280x720"]);
    expect(formatPresetSizes(1280, 720)).toEqual(["720.mp4 1280x720"]);
    expect(formatPresetSizes(321, 181)).toEqual(["720.mp4 320x180"]);
  });

  test("have even dimensions, preserve the aspect ratio and never upscale", () => {
    const side = fc.integer({ min: 2, max: 9000 });
    fc.assert(
      fc.property(side, side, (width, height) => {
        for (const preset of selectVideoPresets({ width, height })) {
          const scale = Math.min(1, preset.shortSide / Math.min(width, height));
          expect([preset.width % 2, preset.height % 2]).toEqual([0, 0]);
          expect(preset.width <= width && preset.height <= height).toBe(true);
          expect(
            Math.abs(preset.width - width * scale) + Math.abs(preset.height - height * scale),
          ).toBeLessThan(3);
        }
      }),
    );
  });
});
