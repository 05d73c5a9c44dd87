import { readFileSync } from "node:fs";
import { zipSync } from "fflate";
import { expect, test } from "vitest";
import { builtInFormats } from "../../src/formats/table.ts";
import { getSamplePath } from "../support/files.js";
import { measureDifference } from "../support/images.js";
import { renderThumbnails } from "./support.js";

const createComic = (page) => Buffer.from(zipSync({ "1.jpg": page }));

test("an image in an archive renders the same as standalone, for every format and under any name", async () => {
  const samples = builtInFormats
    .filter(({ renditions }) => renditions === "image")
    .map(({ sample }) => sample);
  const files = samples.flatMap((name) => {
    const bytes = readFileSync(getSamplePath(name));
    return [
      [name, bytes],
      [`${name}.cbz`, createComic(bytes)],
    ];
  });
  const thumbnailsByName = await renderThumbnails(Object.fromEntries(files));
  for (const name of samples)
    expect(
      await measureDifference(thumbnailsByName[`${name}.cbz`], thumbnailsByName[name]),
      name,
    ).toBeLessThan(1);
});

test("an SVG or a nested archive as a comic page is rejected as unsupported", async () => {
  const files = {
    "svg.cbz": createComic(readFileSync(getSamplePath("drawing.svg"))),
    "nested.cbz": createComic(readFileSync(getSamplePath("comic.cbz"))),
  };
  expect(await renderThumbnails(files)).toEqual({ "svg.cbz": "unsupported", "nested.cbz": "unsupported" });
});
