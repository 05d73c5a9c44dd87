import { MiB } from "../../common/units.ts";
import { defineExtensions, documentDefaults, type Format, type Sniff } from "../format.ts";

export const font: Format = {
  ...documentDefaults,
  name: "font",
  label: "TTF, OTF, TTC, WOFF and WOFF2 fonts",
  extensions: defineExtensions("font", {
    "font/ttf": "ttf",
    "font/otf": "otf",
    "font/collection": "ttc",
    "font/woff": "woff",
    "font/woff2": "woff2",
  }),
  version: 1,
  matches: isFont,
  maxBytes: 512 * MiB,
  packages: ["fontkit"],
  themed: true,
  laidOut: true,
  sample: "blocks.ttf",
  loadMetadataReader: () => import("./metadata.ts"),
  load: () => import("./decoder.ts"),
};

function isFont({ head, isText }: Sniff): boolean {
  const tag = head.toString("latin1", 0, 4);
  if (isText) return false;
  if (["OTTO", "ttcf", "wOFF", "wOF2"].includes(tag)) return true;
  // Other files also start with these two tags, so check for the tag of the first table.
  const hasTableTag = /^\0[^\0].{6}[\w /]{4}$/s.test(head.toString("latin1", 4, 16));
  return ["\0\x01\0\0", "true"].includes(tag) && hasTableTag;
}
