import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { defaultSettings } from "../../src/config/settings.ts";
import { builtInFormats } from "../../src/formats/table.ts";
import { createStorageConfig, openStorage } from "../../src/storage/storage-config.ts";
import { defaultLadder } from "../../src/sync/manifest/ladder.ts";
import { encodeRenditions } from "../../src/sync/tasks/encode.ts";
import { createTempDirectory } from "../support/files.js";
import { createQuadrantImage, expectQuadrants } from "../support/images.js";

vi.mock("../../src/sync/tasks/encoder-types.ts", () => ({ MAX_INLINE_BYTES: 100 }));

test("encodeRenditions requires an output directory for renditions over MAX_INLINE_BYTES", async () => {
  const originals = createTempDirectory({ "a.jpg": await createQuadrantImage(400, 300).jpeg().toBuffer() });
  const source = await openStorage(createStorageConfig(originals, defaultSettings)).openFile("a.jpg");
  onTestFinished(() => source.close());
  const context = { settings: defaultSettings, reserveMemory: async () => {}, reportProgress() {} };
  const task = { source, context, format: builtInFormats.find(({ name }) => name === "jpeg") };
  const request = { ladder: defaultLadder, existingFiles: [] };
  expect(await encodeRenditions(task, request)).toBe("needs-directory");

  const outputDirectory = createTempDirectory();
  await encodeRenditions(task, { ...request, outputDirectory });
  expect(readdirSync(outputDirectory).sort()).toEqual(["320.webp", "full.webp"]);
  await expectQuadrants(join(outputDirectory, "full.webp"));
});
