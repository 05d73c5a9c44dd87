// Classification of paths by name only.

import { isNamedAsMedia } from "../../formats/table.ts";
import { isJunk } from "../../storage/policy/junk.ts";

/**
 * Whether `path` has a photo or video extension. Content determines a file's kind; this only determines whether a
 * mismatch is an error.
 */
export function isMediaName(path: string): boolean {
  // Camcorders share these extensions with TypeScript and Go modules, but write .MOD only in uppercase.
  return isNamedAsMedia(path) || /\.m?ts$/i.test(path) || path.endsWith(".MOD");
}

/** Cameras write .MTS in uppercase. */
export function hasTypeScriptExtension(path: string): boolean {
  return /\.m?ts$/.test(path);
}

const photoToolPatterns = [
  // Libraries and caches, which contain deleted, hidden and unedited images
  /.+\.(?:photos?library|aplibrary|migrated(?:photo|ap)library|imovielibrary|fcpbundle|theater)/,
  /.+\.(?:lrdata|lrlibrary|lrcat-data|cocatalog)|iPhoto Library|Photo Booth Library|CaptureOne/,
  /\.thumbnails|__MACOSX/,
  // Backups of an image before an edit
  /\.picasaoriginals|.+\.\w+_(?:original|exiftool_tmp)|.+~|.+\.bak|.+\.[a-z]\w{1,3}\.(?:orig|original|old|backup|tmp)/,
];
const PHOTO_TOOL_NAME = new RegExp(`^(?:${photoToolPatterns.map(({ source }) => source).join("|")})$`, "is");

/** Whether `name` is a photo tool's private library, cache or backup. */
export function isPhotoToolName(name: string): boolean {
  return PHOTO_TOOL_NAME.test(name);
}

/** Whether a directory with this `name` in the derived tree contains that tree's version history or snapshots. */
export function isHistoryDirectory(name: string): boolean {
  return /^\.(?:git|hg|svn)$/.test(name) || (isJunk(name) && /snap|\.zfs|\.stversions|@GMT-/i.test(name));
}

/** digiKam's trash. Unlike a disk's trash, it can be in the derived tree only because it was published. */
export function isPhotoTrash(name: string): boolean {
  return name.toLowerCase() === ".dtrash";
}
