import { fitInside } from "../../common/geometry.ts";
import type { Decoder } from "../../image/decoder.ts";
import { HTML_LABEL } from "./librsvg-limits.ts";
import { renderScreenshot } from "./screenshot.ts";
import { readSvg } from "./svg.ts";

// Inside an `<img>`, an SVG cannot load other resources.
const FRAME = '<!doctype html><img src="/svg" style="position:fixed;inset:0;width:100%;height:100%">';

/** Renders an SVG that librsvg does not support. */
export const decodeImage: Decoder["decodeImage"] = async (source, { box }, context) => {
  const { svg, ...size } = await readSvg(source, context);
  const fitted = fitInside(size, box, { enlarge: true });
  const serve = async (_path: string, resourceType: string) =>
    resourceType === "Document"
      ? { type: "text/html", body: Buffer.from(FRAME) }
      : { type: "image/svg+xml", body: svg };
  // A diagram with HTML labels gets a white background, since those are nearly always dark.
  const isTransparent = !HTML_LABEL.test(svg.toString("latin1"));
  return renderScreenshot({ path: "/", size: fitted, scale: 1, isTransparent, serve }, context);
};
