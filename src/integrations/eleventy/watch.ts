import { createHash } from "node:crypto";
import { readdir, stat, utimes } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { isJunk } from "../../storage/policy/junk.ts";
import type { EleventyConfig } from "./config.ts";

const MIN_POLL_INTERVAL_MS = 500;
/** The approximate fraction of time spent scanning. A large tree is therefore scanned less often. */
const SCAN_DUTY_CYCLE = 0.05;

/**
 * Returns a function to call before each build, after which a change in `originals` triggers the next build. Eleventy's
 * watcher ignores deleted files and Git-ignored paths, which usually include photos.
 */
export function createRebuildWatcher(eleventy: EleventyConfig, originals: string): () => Promise<void> {
  let configFile: string | undefined;
  let isWatching = false;
  const abortController = new AbortController();
  eleventy.on("eleventy.env", ({ config }: { config?: string }) => (configFile = config));
  eleventy.on("eleventy.reset", () => abortController.abort());
  return async () => {
    // A later build may be incremental, so a change that precedes it must still start a full one.
    if (isWatching) return;
    isWatching = true;
    const { signal } = abortController;
    waitForStableChange(originals, await computeFingerprint(originals), signal)
      // Plug-ins have no API to start a build, but updating the configuration file's mtime triggers a full one.
      .then(() => (configFile ? utimes(configFile, new Date(), new Date()) : undefined))
      .catch(
        (error) => signal.aborted || console.warn(`[proofsheet] Cannot start a build: ${error.message}`),
      );
  };
}

/** Waits until two consecutive scans return the same new fingerprint, so that a partially copied file is not built. */
async function waitForStableChange(directory: string, builtFingerprint: string, signal: AbortSignal) {
  let [previous, latest, scanMs] = [builtFingerprint, builtFingerprint, 0];
  while (latest === builtFingerprint || latest !== previous) {
    // Unlike a watcher, an unref'd timer lets the process exit. Eleventy does not notify plug-ins of shutdown.
    const intervalMs = Math.max(MIN_POLL_INTERVAL_MS, scanMs / SCAN_DUTY_CYCLE);
    await setTimeout(intervalMs, undefined, { signal, ref: false });
    const start = performance.now();
    [previous, latest] = [latest, await computeFingerprint(directory)];
    scanMs = performance.now() - start;
  }
  signal.throwIfAborted();
}

/** Follows one level of symlinks, as `sync` does. Unreadable entries count as absent; `sync` reports them. */
async function computeFingerprint(directory: string, isInsideSymlink = false): Promise<string> {
  const hash = createHash("sha256");
  for (const entry of await readdir(directory, { withFileTypes: true }).catch(() => [])) {
    if (isJunk(entry.name)) continue;
    const path = join(directory, entry.name);
    const stats = await stat(path).catch(() => undefined);
    const isLink = entry.isSymbolicLink();
    if (stats?.isDirectory() && !(isLink && isInsideSymlink))
      hash.update(await computeFingerprint(path, isInsideSymlink || isLink));
    else hash.update(`${path} ${stats?.size} ${stats?.ctimeMs}`);
  }
  return hash.digest("hex");
}
