import type { Dirent } from "node:fs";
import type { PlainError } from "../../common/errors.ts";
import { joinChildPath } from "../../storage/paths.ts";
import { isJunk } from "../../storage/policy/junk.ts";
import type { BuildSettings, ManifestOrigin } from "../manifest/manifest.ts";
import { MANIFEST_FILE } from "../manifest/mapping.ts";
import type { MigratedManifest } from "../manifest/migration.ts";
import { buildRecipe, listDroppedFields } from "../manifest/recipe.ts";
import { toPlainDerivedError, translateDerivedError } from "../output/errors.ts";
import { parsePartialName } from "../output/partial-name.ts";
import { findManifest, isManifest, listEntries, type ManifestState } from "../output/rendition-directory.ts";
import { ROOT_MARKER_FILE } from "../output/state-files.ts";
import type { SyncContext } from "../sync-context.ts";
import { isHistoryDirectory, isPhotoTrash } from "./names.ts";
import { getExclusionCause, isExclusion, type SkippedEntry } from "./originals.ts";
import type { ScanResult } from "./scan-result.ts";
import type { BuiltDirectory, Removal } from "./types.ts";

/** Why a subtree of the derived tree has no originals. */
type OrphanReason = Omit<Removal, "path">;

/** What the derived tree has at a path: a real directory, nothing, or a conflict that prevents writing there. */
export interface Destination {
  isDirectory?: boolean;
  isFile?: boolean;
  conflictError?: PlainError;
}

/** Reads the derived tree's side of a scan, and walks the subtrees that have no originals to publish. */
export class DerivedScanner {
  readonly #recipes: Set<string | undefined>;

  constructor(
    private readonly context: SyncContext,
    private readonly scanResult: ScanResult,
  ) {
    const { formats, ladder, settings } = context;
    // Only a worker knows which converters it has.
    const variants = settings.redis ? [undefined] : [undefined, settings];
    this.#recipes = new Set(
      variants.flatMap((engineSettings) =>
        formats.map((format) => buildRecipe(format, ladder, engineSettings)),
      ),
    );
  }

  async handleSkippedEntry(
    path: string,
    { result, removalCause }: SkippedEntry,
    { isDirectory }: Destination,
  ): Promise<void> {
    if (result) this.scanResult.skipsAndFailures.push(result);
    const policyRemoval = isExclusion(removalCause) ? "original-exists" : undefined;
    if (removalCause && isDirectory) await this.collectOrphans(path, { cause: removalCause, policyRemoval });
    else if (isDirectory && this.context.ladderOrigin.storedLadder) await this.#collectDroppedMetadata(path);
  }

  /** Renditions of unreadable originals are retained, but metadata that is no longer in `keep` is still removed. */
  async #collectDroppedMetadata(path: string): Promise<void> {
    if (this.context.shouldYield) await this.reportAndYield();
    const { entries, manifest } = this.readDirectory(path, { isDirectory: true });
    if (isManifest(manifest)) this.#recordDroppedMetadata(path, manifest.build);
    for (const entry of entries) {
      const isPublished =
        !parsePartialName(entry.name) && !isHistoryDirectory(entry.name) && !isJunk(entry.name);
      if (entry.isDirectory() && isPublished)
        await this.#collectDroppedMetadata(joinChildPath(path, entry.name));
    }
  }

  #recordDroppedMetadata(path: string, build: BuildSettings): void {
    if (listDroppedFields(build, this.context.ladder).length > 0)
      this.scanResult.droppedMetadataPaths.push(path);
  }

  async scanUnmatchedEntry(parent: string, entry: Dirent, reason: OrphanReason): Promise<void> {
    if (!entry.isDirectory()) return;
    const path = joinChildPath(parent, entry.name);
    if (parsePartialName(entry.name)) return void this.scanResult.stagingPaths.push(path);
    await this.context.policy.loadForPath(path);
    const cause =
      reason.cause === "deleted" ? getExclusionCause(this.context.policy, path, entry.name) : undefined;
    // A hidden directory that is absent from the originals may be the user's own copy, so the guards apply to it.
    await this.collectOrphans(
      path,
      cause && cause !== "hidden" ? { cause, policyRemoval: "original-deleted" } : reason,
    );
  }

  async collectOrphans(path: string, reason: OrphanReason): Promise<void> {
    if (this.context.shouldYield) await this.reportAndYield();
    if (await this.#isSystemDirectory(path)) return;
    const { entries, manifest } = this.readDirectory(path, { isDirectory: true });
    if (isManifest(manifest))
      this.scanResult.orphans.push({ ...this.createBuiltDirectory(path, manifest), ...reason });
    if (this.context.tree.lacksValidManifest(path, manifest))
      this.scanResult.withoutManifest.push({ path, ...reason });
    for (const entry of entries) await this.scanUnmatchedEntry(path, entry, reason);
  }

  /**
   * The derived disk has its own snapshots and trash. A path in the trash was published only if the originals have it
   * too.
   */
  async #isSystemDirectory(path: string): Promise<boolean> {
    const names = path.split("/");
    if (names.some(isHistoryDirectory)) return true;
    const isInTrash = names.some((name) => isJunk(name) && !isPhotoTrash(name));
    return isInTrash && !(await this.context.originals.has(path));
  }

  readDirectory(
    path: string,
    { isDirectory, conflictError }: Destination,
  ): { entries: Dirent[]; manifest: ManifestState; conflictError?: PlainError } {
    try {
      const directory = this.context.tree.resolvePath(path);
      const entries = isDirectory ? listEntries(directory) : [];
      if (path !== "." && entries.some(({ name }) => name === ROOT_MARKER_FILE))
        return { entries: [], manifest: "none", conflictError: createNestedTreeError(path) };
      const hasManifest = entries.some((entry) => entry.name === MANIFEST_FILE && entry.isFile());
      const manifest = path !== "." && hasManifest ? findManifest(directory) : "none";
      return { entries, manifest, conflictError };
    } catch (error) {
      if (path === ".") throw translateDerivedError(error);
      return { entries: [], manifest: "none", conflictError: toPlainDerivedError(error) };
    }
  }

  createBuiltDirectory(
    path: string,
    { source: { size, mtimeMs, etag, sha256 }, recipe, build }: MigratedManifest<ManifestOrigin>,
  ): BuiltDirectory {
    this.scanResult.hasCustomLadder ||= build.customLadder;
    const built = { path, size, mtimeMs, etag, sha256 };
    if (this.#recipes.has(recipe)) return built;
    this.#recordDroppedMetadata(path, build);
    return { ...built, outdated: true };
  }

  reportAndYield(): Promise<void> {
    const { current, pending } = this.scanResult;
    this.context.options.onProgress?.({ phase: "scanning", done: current.length + pending.length });
    return this.context.yieldIfDue();
  }
}

export function createNestedTreeError(path: string): PlainError {
  const message = `"${path}" in the derived directory is the root of another tree. Rename the original, or delete the ${ROOT_MARKER_FILE} there to make it part of this one.`;
  return { code: "refused", message };
}
