// Regression cases for bugs reported against similar tools, each with its expected result.
import { readFileSync } from "node:fs";
import { beforeAll, expect, test } from "vitest";
import { startServer } from "../support/built.js";
import { getCasePath } from "../support/files.js";
import { decodePixels, expectColor, measureColorFraction, measureContrast } from "../support/images.js";

let server;
beforeAll(async () => {
  server = await startServer(getCasePath("."));
});

test.each(JSON.parse(readFileSync(getCasePath("expected.json"))))("$file: $description", async (expected) => {
  const { data, error } = await server.thumbnail(expected.file);
  expect(error?.code).toBe(expected.error);
  if (error) return;
  const image = await decodePixels(data);
  if (expected.size) {
    const [width, height] = expected.size;
    // A PDF has no intrinsic pixel size, so it may be scaled up to the box.
    const scale = Math.min(360 / width, 240 / height, expected.file.endsWith(".pdf") ? Infinity : 1);
    expect(Math.abs(image.width - width * scale)).toBeLessThanOrEqual(1);
    expect(Math.abs(image.height - height * scale)).toBeLessThanOrEqual(1);
  }
  for (const { x, y, rgb, within } of expected.pixels ?? []) expectColor(image.at(x, y), rgb, within);
  if (expected.notBlack) expect(await measureColorFraction(data, [0, 0, 0], 24)).toBeLessThan(0.5);
  if (expected.hasContrast) expect(await measureContrast(data)).toBeGreaterThan(4);
  if (expected.alpha) expect(image.data.some((value, offset) => offset % 4 === 3 && value < 128)).toBe(true);
});
