// The rows of the format table for resources that Chromium loads. The decoders cannot import the entire table, which
// imports them.
import { defineExtensions, getExtension } from "./format.ts";
import { imageFormats } from "./image/descriptors.ts";
import { textFormats } from "./text/descriptors.ts";

export const svgExtensions = defineExtensions("image", { "image/svg+xml": "svg svgz" });

const resourceTypes = new Map(
  [svgExtensions, ...[...imageFormats, ...textFormats].map(({ extensions }) => extensions)].flatMap(
    Object.entries,
  ),
);

/** Returns the MIME type for the extension of an image or text file that a page or message links to. */
export function getResourceMime(path: string): string {
  return resourceTypes.get(getExtension(path))?.mime ?? "application/octet-stream";
}
