// Eleventy never clears its output directory, so this removes what earlier builds published and this one must not.
import { createHash } from "node:crypto";
import { createReadStream, readFileSync, statSync } from "node:fs";
import { basename, join, posix } from "node:path";
import { pipeline } from "node:stream/promises";
import { decodePercentEscapes } from "../../common/percent-escapes.ts";
import { tryOrUndefined } from "../../platform/system.ts";
import { getPathWithin, resolveRealPathIfPossible } from "../../storage/paths.ts";
import { decodeManifest } from "../../sync/manifest/manifest.ts";
import { listPathPrefixes, MANIFEST_FILE, originalOf } from "../../sync/manifest/mapping.ts";
import { ROOT_MARKER_FILE } from "../../sync/output/state-files.ts";
import type { Asset } from "../site/asset.ts";
import { removeFile, walkFiles } from "./files.ts";
import type { PassthroughGuard } from "./passthrough.ts";

interface Site {
  directories: { input: string; output: string };
  guard: PassthroughGuard;
  assets: Asset[];
  /** The directory of the renditions of `assets`, relative to the output directory. */
  renditionsPath: string;
  /** The `renditionsPath` of every instance of the plug-in. */
  urlPaths: string[];
}

const PAGE_FILE = /\.(?:html?|xml|atom|rss|json)$/i;
/** The end of a URL that `renditionUrl` returns. */
const RENDITION_URL = /\.(?:avif|webp|jpg|mp4)\?v=[\da-f]{12}$/;
const URL_DELIMITER = /[\s"'<>&;#\\)]+/;
const UNPUBLISHED_DIRECTORIES = new Set([".git", "node_modules"]);

export async function removeStaleOutput(site: Site): Promise<void> {
  const { directories, guard } = site;
  const output = resolveRealPathIfPossible(directories.output);
  const sourceDirectories = [".", directories.input].map(resolveRealPathIfPossible);
  // If `output` contains the sources, they are indistinguishable from earlier output.
  if (sourceDirectories.some((directory) => getPathWithin(output, directory))) return;

  const isSkipped = (path: string) =>
    UNPUBLISHED_DIRECTORIES.has(posix.basename(path)) || guard.contains(join(output, path));
  const paths: string[] = [];
  for (const [path, entry] of walkFiles(output, isSkipped)) {
    if (entry.isFile()) paths.push(path);
    else if (guard.isPrivate(join(output, path))) await removeFile(output, path);
  }
  const staleRenditions = findStaleRenditions(output, paths, site);
  // Pages are removed first: an interrupted build must leave the manifests that identify them.
  const stalePaths = [
    ...findStalePages(output, paths, new Set(staleRenditions.keys()), site),
    ...(await findCopiedOriginals(output, paths, guard)),
    ...[...staleRenditions.values()].flat(),
  ];
  for (const path of stalePaths) await removeFile(output, path);
}

/** Returns the files of each rendition directory that is under an earlier `urlPath`, with the manifest last. */
function findStaleRenditions(output: string, paths: string[], { urlPaths }: Site): Map<string, string[]> {
  const listParents = (name: string) =>
    paths.filter((path) => posix.basename(path) === name).map((path) => posix.dirname(path));
  // The plug-in never publishes `ROOT_MARKER_FILE`, so a tree that has it was created by the user.
  const retainedRoots = new Set([...urlPaths.map((path) => path || "."), ...listParents(ROOT_MARKER_FILE)]);
  const filesByDirectory = new Map<string, string[]>();
  for (const directory of listParents(MANIFEST_FILE)) {
    if ([".", ...listPathPrefixes(directory)].some((root) => retainedRoots.has(root))) continue;
    const manifest = decodeManifest(readText(join(output, directory, MANIFEST_FILE)));
    if (typeof manifest === "string") continue;
    const files = [...manifest.renditions.map(({ file }) => file), MANIFEST_FILE];
    const filePaths = files.map((file) => `${directory}/${file}`);
    filesByDirectory.set(directory, filePaths);
  }
  return filesByDirectory;
}

/** Returns the pages that link to a removed rendition. The build rewrites those that still have a template. */
function findStalePages(output: string, paths: string[], staleDirectories: Set<string>, site: Site) {
  const { assets, renditionsPath, urlPaths } = site;
  const currentUrls = new Set(
    assets.flatMap(({ path, manifest }) =>
      manifest.renditions.map(({ file, sha256 }) =>
        posix.join(renditionsPath, path, `${file}?v=${sha256.slice(0, 12)}`),
      ),
    ),
  );
  const isStale = (url: string) => {
    const names = decodePercentEscapes(url).split("/");
    // The origin and the path prefix of an earlier build are unknown, so any suffix may be the path in the site.
    const suffixes = names.map((_, index) => names.slice(index).join("/"));
    if (suffixes.some((path) => staleDirectories.has(posix.dirname(path)))) return true;
    if (suffixes.some((path) => currentUrls.has(path))) return false;
    const roots = urlPaths.filter((root) => !root || suffixes.some((path) => path.startsWith(`${root}/`)));
    return roots.length === 1 && roots[0] === renditionsPath;
  };
  const pages = paths.filter((path) => PAGE_FILE.test(path) && posix.basename(path) !== MANIFEST_FILE);
  const listUrls = (page: string) => readText(join(output, page)).split(URL_DELIMITER);
  return pages.filter((page) => listUrls(page).some((url) => RENDITION_URL.test(url) && isStale(url)));
}

/** Returns the files with the content of a private file in the originals, whichever copy wrote them. */
async function findCopiedOriginals(output: string, paths: string[], guard: PassthroughGuard) {
  const candidatesByKey = new Map<string, string[]>();
  const pathSet = new Set(paths);
  for (const path of paths) {
    const directory = originalOf(path)?.original;
    if (directory && pathSet.has(`${directory}/${MANIFEST_FILE}`)) continue;
    const key = getSizeKey(join(output, path));
    if (key) candidatesByKey.set(key, [...(candidatesByKey.get(key) ?? []), path]);
  }
  const [root = ""] = guard.originalsRoots;
  const privateHashes = new Set<string | undefined>();
  const candidates = new Set<string>();
  for (const [path] of walkFiles(root)) {
    const source = join(root, path);
    const matches = candidatesByKey.get(getSizeKey(source) ?? "");
    if (!matches || !guard.isPrivate(source)) continue;
    privateHashes.add(await hashFile(source));
    for (const match of matches) candidates.add(match);
  }
  privateHashes.delete(undefined);
  const copies: string[] = [];
  for (const path of candidates) if (privateHashes.has(await hashFile(join(output, path)))) copies.push(path);
  return copies;
}

/** Returns a key that a file shares with its copies: its size, plus its name if it is empty. */
function getSizeKey(path: string): string | undefined {
  const stats = tryOrUndefined(() => statSync(path));
  return stats?.isFile() ? `${stats.size}${stats.size === 0 ? `/${basename(path)}` : ""}` : undefined;
}

/** Returns `undefined` if `path` cannot be read. */
function hashFile(path: string): Promise<string | undefined> {
  const hash = createHash("sha256");
  return pipeline(createReadStream(path), hash).then(
    () => hash.digest("hex"),
    () => undefined,
  );
}

function readText(path: string): string {
  return tryOrUndefined(() => readFileSync(path, "utf8")) ?? "";
}
