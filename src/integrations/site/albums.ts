import { createParameterError } from "../../common/parameter-error.ts";
import { isJunk } from "../../storage/policy/junk.ts";
import { decodeManifest } from "../../sync/manifest/manifest.ts";
import { derivedPath, MANIFEST_FILE } from "../../sync/manifest/mapping.ts";
import { migrateManifest } from "../../sync/manifest/migration.ts";
import {
  type Asset,
  type AssetOptions,
  getFileSystem,
  getManifestPath,
  parseAssetManifest,
  resolveBaseUrl,
  translateMissingError,
} from "./asset.ts";

export interface ListOptions extends AssetOptions {
  /** Default: `name`. With `taken`, the oldest is first, and those with no date follow by name. */
  sort?: "name" | "taken";
}

/** One photo or video. If the camera saved it as several files, the item is the processed photo. */
export interface AlbumItem extends Asset {
  /** The video of a Live Photo. */
  live?: Asset;
  /** The RAW file that was saved beside this photo. */
  raw?: Asset;
}

/**
 * Lists the photos and videos directly in one directory.
 * @param derived The path of the derived tree.
 * @param directory A path relative to `derived`. The root is "".
 * @param options The base URL and the sort order.
 * @returns The items, with RAW files and Live Photo videos attached to their photos.
 * @throws {ProofsheetError} `not-found` if the directory does not exist; `bad-request` for an invalid path or option.
 */
export async function listAssets(
  derived: string,
  directory = "",
  options: ListOptions = {},
): Promise<AlbumItem[]> {
  const { sort = "name", ...assetOptions } = options;
  const path = normalizeDirectoryPath(directory);
  const { assets } = await readAlbumDirectory(derived, path, resolveBaseUrl(assetOptions));
  return groupAlbumItems(assets, sort);
}

/**
 * Lists the directories that directly contain a photo or video.
 * @param derived The path of the derived tree.
 * @param directory The subtree to search, relative to `derived`. The root is "".
 * @returns Paths relative to `derived`.
 * @throws {ProofsheetError} `not-found` if the directory does not exist; `bad-request` for an invalid path.
 */
export async function listAlbums(derived: string, directory = ""): Promise<string[]> {
  return [...(await readAlbums(derived, normalizeDirectoryPath(directory), resolveBaseUrl({}))).keys()];
}

/** Reads the assets of each album at or below `directory`, sorted by name. */
export async function readAlbums(derived: string, directory = "", baseUrl = "") {
  const { assets, subdirectories } = await readAlbumDirectory(derived, directory, baseUrl);
  const albums: Map<string, Asset[]> = new Map(assets.length > 0 ? [[directory, assets]] : []);
  for (const subdirectory of subdirectories)
    for (const album of await readAlbums(derived, subdirectory, baseUrl)) albums.set(...album);
  return albums;
}

/** Attaches RAW files and Live Photo videos to their photos, and sorts. `assets` is one directory, in name order. */
export function groupAlbumItems(assets: Asset[], sort: ListOptions["sort"] = "name"): AlbumItem[] {
  if (sort !== "name" && sort !== "taken") throw createParameterError("sort", '"name" or "taken"', sort);
  const photos = new Map<string, AlbumItem>();
  const items = assets.map((asset): AlbumItem => ({ ...asset }));
  for (const item of items.toReversed()) if (isCameraPhoto(item)) photos.set(getStem(item), item);
  const primaryItems = items.filter((item) => {
    const photo = photos.get(getStem(item));
    const role = photo && getCompanionRole(photo, item);
    if (!role || photo[role]) return true;
    photo[role] = item;
    return false;
  });
  return sort === "taken" ? sortByDate(primaryItems) : primaryItems;
}

/** A Live Photo's video lasts about three seconds. A longer video with the same stem is unrelated. */
const MAX_LIVE_PHOTO_SECONDS = 6;
const PARTIAL_NAME = /\.proofsheet-(?:new|old)-.*\.partial$/s;
const UTC_OFFSET = /T.*(?:Z|[+-]\d\d:?\d\d)$/;
/** A fixed locale gives the same order on every machine. */
const compareNames = new Intl.Collator("en", { numeric: true }).compare;

async function readAlbumDirectory(derived: string, directory: string, baseUrl: string) {
  const { readdir, readFile } = getFileSystem().promises;
  const entries = await readdir(`${derived}/${directory}`, { withFileTypes: true }).catch((cause) => {
    throw translateMissingError(cause, directory || derived);
  });
  const names = entries.filter((entry) => entry.isDirectory()).map(({ name }) => name);
  const assets: Asset[] = [];
  const subdirectories: string[] = [];
  for (const name of names.sort().sort(compareNames)) {
    if (name === ".git" || isJunk(name) || PARTIAL_NAME.test(name)) continue;
    const path = directory ? `${directory}/${name}` : name;
    const text = await readFile(getManifestPath(derived, path), "utf8").catch((cause) => {
      if (translateMissingError(cause, path) === cause) throw cause;
    });
    // A site may have an unrelated manifest.json in the tree.
    if (text === undefined || decodeManifest(text) === "foreign") subdirectories.push(path);
    else assets.push({ path, baseUrl, manifest: parseAssetManifest(path, text) });
  }
  return { assets, subdirectories };
}

function normalizeDirectoryPath(directory: string): string {
  if (directory === "" || directory === ".") return "";
  const path = directory.replace(/\/$/, "");
  // Throws for a path that escapes the tree.
  derivedPath(path, MANIFEST_FILE);
  return path;
}

function getCompanionRole(photo: Asset, { manifest }: Asset): "live" | "raw" | undefined {
  if (manifest.kind === "video")
    return (manifest.duration ?? Infinity) <= MAX_LIVE_PHOTO_SECONDS ? "live" : undefined;
  // A camera's counter wraps around, so two photos can share a name.
  const days = [photo.manifest, manifest].flatMap(({ takenAt }) => takenAt?.slice(0, 10) ?? []);
  return migrateManifest(manifest).build.format === "raw" && new Set(days).size < 2 ? "raw" : undefined;
}

function isCameraPhoto({ path, manifest }: Asset): boolean {
  return manifest.kind === "image" && /\.(?:jpe?g|hei[cf]|hif)$/i.test(path);
}

function getStem({ path }: Asset): string {
  return path.replace(/\.[^./]*$/, "").toLowerCase();
}

/** A date without a UTC offset is a local time. If any photo has such a date, the album is sorted by local times. */
function sortByDate(items: AlbumItem[]): AlbumItem[] {
  const dates = items.flatMap(({ manifest }) => manifest.takenAt ?? []);
  const isLocal = !dates.every((date) => UTC_OFFSET.test(date));
  const getTakenTime = ({ manifest: { takenAt = "" } }: Asset) => {
    const date = isLocal && takenAt.includes("T") ? `${takenAt.replace(/Z$|[+-][\d:]+$/, "")}Z` : takenAt;
    const time = Date.parse(date);
    return Number.isNaN(time) ? Number.MAX_SAFE_INTEGER : time;
  };
  return items.sort((a, b) => getTakenTime(a) - getTakenTime(b));
}
