// Runs `sync` for a site. The derived tree keeps the renditions whose removal `sync` refuses, but the site omits them.
import { statSync } from "node:fs";
import { join } from "node:path";
import { ProofsheetError } from "../../common/errors.ts";
import { tryOrUndefined } from "../../platform/system.ts";
import { listPathPrefixes } from "../../sync/manifest/mapping.ts";
import { EMPTY_DIRECTORY_REASON } from "../../sync/plan/guards.ts";
import { type FileResult, RemovalRefused } from "../../sync/report.ts";
import { runSync, type SyncOptions } from "../../sync/sync.ts";
import { readAlbums } from "../site/albums.ts";
import type { Asset } from "../site/asset.ts";

export interface SiteSync {
  /** The assets to publish, by album path. */
  albums: Map<string, Asset[]>;
  results: Map<string, FileResult>;
  /** Fails the build once `albums` is published. */
  error?: Error;
}

const FORCE_ADVICE = "one build with `force: true` in the plug-in's options";

export async function syncSite(originals: string, derived: string, options: SyncOptions): Promise<SiteSync> {
  const results = new Map<string, FileResult>();
  const onFile = (result: FileResult) => {
    const { path, outcome } = result;
    const reason = replaceForceFlag(result.reason);
    if (outcome === "failed") console.warn(`[proofsheet] ${JSON.stringify(path)} failed: ${reason}`);
    // A policy removal is reported as skipped and then as removed.
    if (outcome !== "removed") results.set(path, { ...result, reason });
    options.onFile?.(result);
  };
  let isRefused = false;
  try {
    // The path comes from the site's configuration, so new content in it is not a mistyped argument.
    const syncOptions = { ...options, onFile, watch: false };
    await runSync(originals, derived, syncOptions, { allowsReplacedOriginals: true });
  } catch (error) {
    isRefused = error instanceof RemovalRefused;
    if (!isRefused && error instanceof ProofsheetError)
      throw ProofsheetError.fromPlain({ ...error.toPlain(), message: replaceForceFlag(error.message) });
    if (!isRefused) throw error;
  }

  const derivedAlbums = await readAlbums(derived);
  const albums = new Map<string, Asset[]>();
  const deletedPaths = new Set<string>();
  for (const [albumPath, assets] of derivedAlbums) {
    for (const { path } of assets) if (isDeleted(path, results, originals, derived)) deletedPaths.add(path);
    const remainingAssets = assets.filter(({ path }) => !deletedPaths.has(path));
    if (remainingAssets.length > 0) albums.set(albumPath, remainingAssets);
  }
  if (isRefused && albums.size === 0) {
    const message = `"${originals}" has no photo or video to publish. Is its disk mounted? Add one, or remove all renditions by ${FORCE_ADVICE}.`;
    return { albums: derivedAlbums, results, error: new ProofsheetError("refused", message) };
  }
  const [example] = deletedPaths;
  if (example !== undefined) {
    console.warn(
      `[proofsheet] Missing originals omitted from the site: ${deletedPaths.size}, such as ${JSON.stringify(example)}. "${derived}" keeps their renditions in case a disk is not mounted; ${FORCE_ADVICE} removes them.`,
    );
  }
  return { albums, results };
}

/** Whether the original at `path` was deleted. One in an unreadable directory or on an unmounted disk was not. */
function isDeleted(path: string, results: SiteSync["results"], originals: string, derived: string): boolean {
  const outcome = results.get(path)?.outcome;
  if (outcome) return outcome === "skipped";
  const failure = listPathPrefixes(path)
    .map((directory) => results.get(directory))
    .find((result) => result?.outcome === "failed");
  if (!failure) return true;
  if (!failure.reason.startsWith(EMPTY_DIRECTORY_REASON)) return false;
  // Deleting a file updates its directory's mtime. An empty mount point is older than the renditions.
  return getMtimeMs(join(originals, failure.path)) >= getMtimeMs(join(derived, path));
}

function getMtimeMs(path: string): number {
  return tryOrUndefined(() => statSync(path).mtimeMs) ?? 0;
}

/** Eleventy's command line has no `--force`. */
function replaceForceFlag(message: string): string {
  return message.replaceAll(" --force", ` ${FORCE_ADVICE}`);
}
