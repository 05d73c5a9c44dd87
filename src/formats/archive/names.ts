import { isJunk } from "../../storage/policy/junk.ts";
import { bookImageExtensions } from "../image/descriptors.ts";

const IMAGE_EXTENSION = new RegExp(`\\.(?:${bookImageExtensions.join("|")})$`, "i");
/** Sidecar files that scanners and comic readers store beside the pages. */
const SIDECAR = /\.(?:xml|acbf|nfo|sfv|txt|url|json|md5)$/i;
/** A zipped bundle keeps its top-level directory. */
const IWORK_INDEX = /^((?:[^/]+\/)?)(?:Index\/Document\.iwa|Index\.zip|index\.(?:apxl|xml)(?:\.gz)?)$/;
const IWORK_PREVIEWS = [
  "preview.jpg",
  "QuickLook/Thumbnail.jpg",
  "QuickLook/Thumbnail.png",
  "preview-web.jpg",
];
/** A format is detected by a member that matches `marker`. `previews` are ordered largest first. */
const ARTWORK_FORMATS = [
  {
    mime: "application/x-krita",
    marker: /^maindoc\.xml$/,
    previews: [/^mergedimage\.png$/, /^preview\.png$/],
  },
  {
    mime: "image/openraster",
    marker: /^stack\.xml$/,
    previews: [/^mergedimage\.png$/, /^Thumbnails\/thumbnail\.png$/],
  },
  {
    mime: "model/3mf",
    marker: /^3D\/[^/]+\.model$/i,
    // Some 3D printing programs save an image of each build plate instead.
    previews: [/^(Metadata|Thumbnails)\/[^/]*thumbnail[^/]*\.(png|jpe?g)$/i, /^Metadata\/plate_\d+\.png$/i],
  },
];

/** Created lazily: construction takes 15 ms, and every process loads this module. */
let naturalCollator: Intl.Collator | undefined;

/** Whether `name` is a regular file, as opposed to a directory or operating system metadata. */
export function isContentFile(name: string): boolean {
  return !name.endsWith("/") && !name.split("/").some((part) => part === "__MACOSX" || isJunk(part));
}

export function isImageName(name: string): boolean {
  return IMAGE_EXTENSION.test(name) && isContentFile(name);
}

export function isComic(names: string[]): boolean {
  const files = names.filter(isContentFile);
  const otherNames = files.filter((name) => !isImageName(name));
  const pageCount = files.length - otherNames.length;
  const hasOnlySidecars = otherNames.every((name) => SIDECAR.test(name));
  return pageCount > 0 && otherNames.length <= Math.min(pageCount, 4) && hasOnlySidecars;
}

/** Natural sort order: page 2 before page 10, and "1.jpg" before "1a.jpg". */
export function compareNatural(first: string, second: string): number {
  const getStem = (name: string) => name.replace(IMAGE_EXTENSION, "");
  naturalCollator ??= new Intl.Collator("en", { numeric: true });
  return naturalCollator.compare(getStem(first), getStem(second));
}

/** Returns the candidate preview paths of an iWork document, largest first. Empty for any other archive. */
export function listIworkPreviewNames(names: string[]): string[] {
  for (const name of names) {
    const directory = IWORK_INDEX.exec(name)?.[1];
    if (directory === undefined) continue;
    const previews = IWORK_PREVIEWS.map((preview) => directory + preview);
    // Only the `.iwa` index is unique to iWork.
    if (name.endsWith(".iwa") || previews.some((preview) => names.includes(preview))) return previews;
  }
  return [];
}

/**
 * Returns the MIME type of a Krita, OpenRaster or 3MF file, and the name of the largest preview image in its archive.
 */
export function detectArtwork(names: string[]): { mime: string; imageName: string } | undefined {
  for (const { mime, marker, previews } of ARTWORK_FORMATS) {
    if (!names.some((name) => marker.test(name))) continue;
    const [imageName] = previews.flatMap((pattern) => names.find((name) => pattern.test(name)) ?? []);
    if (imageName) return { mime, imageName };
  }
  return undefined;
}
