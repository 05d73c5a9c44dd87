import { createRequire } from "node:module";
import type SharpModule from "sharp";
import type { Source } from "../common/source.ts";
import { requirePackage } from "./npm-package.ts";

/** Node loads sharp's CommonJS build in half the time of its ES modules. */
export const sharp: typeof SharpModule = requirePackage("sharp", () =>
  createRequire(import.meta.url)("sharp"),
);

// libvips caches by file name, and an fd's path refers to a different file in the next job.
sharp.cache(false);
// Decoders and the WebP encoder are serial, so more threads per pipeline only add memory and synchronization.
sharp.concurrency(1);
// A decoder passes only content that it has detected, but libvips detects it again, and has many more loaders.
sharp.block({ operation: ["VipsForeignLoad"] });
sharp.unblock({
  operation: ["Jpeg", "Png", "Webp", "Nsgif", "Tiff", "Svg", "Heif", "Jxl"].map(
    (name) => `VipsForeignLoad${name}`,
  ),
});

/** Whether the installed sharp has a loader for `suffix`, such as ".jxl". */
export function canSharpRead(suffix: string): boolean {
  return Object.values(sharp.format).some(({ input }) => input.fileSuffix?.includes(suffix));
}

/** libvips parses the trailing brackets of "a.tif[1]" as options, and would open "a.tif" instead. */
export async function getSharpPath(source: Source): Promise<string> {
  const { fdPath } = await source.onDisk();
  return fdPath.endsWith("]") ? `${fdPath}[]` : fdPath;
}
