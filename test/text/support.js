import { createHash } from "node:crypto";
import { afterAll, beforeAll, expect } from "vitest";
import { startServer } from "../support/built.js";
import { createTempDirectory, writeFiles } from "../support/files.js";
import { decodePixels } from "../support/images.js";

/** Starts one server per test file, so that its child processes are reused. */
export function useServer(options) {
  const root = createTempDirectory();
  let server;
  let fileCount = 0;
  beforeAll(async () => {
    server = await startServer(root, options);
  });
  afterAll(() => server.stop());

  function requestThumbnail(name, content, query) {
    const path = `${fileCount++}/${name}`;
    writeFiles(root, { [path]: content });
    return server.thumbnail(path, query);
  }
  async function fetchThumbnail(name, content, query) {
    const { data, error } = await requestThumbnail(name, content, query);
    expect(error).toBeUndefined();
    return data;
  }
  const hashThumbnail = async (...file) =>
    createHash("sha1")
      .update(await fetchThumbnail(...file))
      .digest("hex");
  return { requestThumbnail, fetchThumbnail, hashThumbnail };
}

/** Returns the bounding box of the dark pixels of a light `image`, between the rows `top` and `bottom`. */
export async function measureTextBounds(image, top = 0, bottom = Number.POSITIVE_INFINITY) {
  const { data, width, height } = await decodePixels(image);
  const box = { left: width, right: 0, top: height, bottom: 0 };
  for (let y = top; y < Math.min(height, bottom); y++) {
    for (let x = 0; x < width; x++) {
      if (data[(y * width + x) * 4 + 1] > 150) continue;
      [box.left, box.right] = [Math.min(box.left, x), Math.max(box.right, x)];
      [box.top, box.bottom] = [Math.min(box.top, y), Math.max(box.bottom, y)];
    }
  }
  return box;
}
