// The main operations that need FFmpeg, LibreOffice or Chromium.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTempDirectory, getSamplePath } from "../support/files.js";
import { measureContrast } from "../support/images.js";
import "./support.js";

const { sync, thumbnail } = await import("../../dist/index.js");

test.each(["clip.mp4", "sound.mp3", "letter.docx", "page.html"])(
  "thumbnail renders %s from a path and from bytes",
  async (name) => {
    const path = getSamplePath(name);
    for (const { data } of [await thumbnail(path), await thumbnail(readFileSync(path), { name })])
      expect(await measureContrast(data)).toBeGreaterThan(3);
  },
);

test("sync builds a video rendition and a poster", async () => {
  const [originals, derived] = [
    createTempDirectory({ "é/a.mp4": readFileSync(getSamplePath("clip.mp4")) }),
    createTempDirectory(),
  ];
  expect((await sync(originals, derived)).files).toMatchObject([{ outcome: "built" }]);
  const directory = join(derived, "é/a.mp4");
  const video = readdirSync(directory).find((name) => name.endsWith(".mp4"));
  for (const file of [video, "poster.webp"])
    expect(await measureContrast((await thumbnail(join(directory, file))).data)).toBeGreaterThan(3);
});
