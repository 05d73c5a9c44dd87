import { join } from "node:path";
import sharp from "sharp";
import { afterAll, beforeAll } from "vitest";
import { startServer } from "../support/built.js";
import { createTempDirectory, repoRoot, writeFiles } from "../support/files.js";

export const getHeifFixturePath = (name) => join(repoRoot, "test/fixtures/heif", name);
export const WITHOUT_FFMPEG = { programs: { ffmpeg: "/nowhere/ffmpeg" } };

/** Returns a function that renders bytes through one server, which runs for the duration of the test file. */
export function useServer(settings = {}) {
  const root = createTempDirectory();
  let server;
  let fileCount = 0;
  beforeAll(async () => {
    server = await startServer(root, { settings });
  });
  afterAll(() => server.stop());
  return async (bytes, query) => {
    const name = `${fileCount++}`;
    writeFiles(root, { [name]: bytes });
    const { data, error } = await server.thumbnail(name, query);
    if (error) throw Object.assign(new Error(error.message), error);
    return data;
  };
}

/** Creates a deterministic image with detail in every region. */
export function createTexturedImage(width, height) {
  const data = Buffer.alloc(width * height * 3).map((_, offset) => {
    const [x, y] = [Math.floor(offset / 3) % width, Math.floor(offset / 3 / width)];
    return 128 + 60 * Math.sin((x * y) / 9000 + (offset % 3)) + 40 * Math.sin(x / 3.1) * Math.cos(y / 2.3);
  });
  return sharp(data, { raw: { width, height, channels: 3 } });
}

export async function getImageSize(image) {
  const { width, height } = await sharp(image).metadata();
  return [width, height];
}
