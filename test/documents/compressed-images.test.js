import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { convertSvgToPng } from "../../src/formats/office/rasterize-svg.ts";
import { decodePixels, expectColor, RED } from "../support/images.js";

test("the sanitizer decompresses a gzipped metafile and rasterizes a gzipped SVG", async () => {
  const metafile = Buffer.concat([Buffer.from([1, 0, 0, 0]), Buffer.alloc(36), Buffer.from(" EMF")]);
  expect(await convertSvgToPng(gzipSync(metafile))).toEqual(metafile);

  const svg = `<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><rect width="9" height="9" fill="rgb(${RED})"/></svg>`;
  for (const compressed of [gzipSync(svg), gzipSync(gzipSync(svg))]) {
    const png = await convertSvgToPng(compressed);
    expect(png.toString("latin1", 1, 4)).toBe("PNG");
    expectColor((await decodePixels(png)).at(0.5, 0.5), RED);
  }
});
