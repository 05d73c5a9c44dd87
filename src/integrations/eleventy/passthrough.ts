import { existsSync, statSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { decodePercentEscapes } from "../../common/percent-escapes.ts";
import { withSlashes } from "../../platform/path-names.ts";
import { tryOrUndefined } from "../../platform/system.ts";
import { getPathWithin, resolveRealPathIfPossible } from "../../storage/paths.ts";
import { NOT_MEDIA_REASON } from "../../sync/jobs.ts";
import { isDerivedFile, MANIFEST_FILE } from "../../sync/manifest/mapping.ts";
import type { EleventyConfig } from "./config.ts";
import { removeEmptyParents, removeFile } from "./files.ts";
import type { SiteOriginals } from "./originals.ts";

/**
 * The originals that a passthrough copy may publish. An allowlist, since sidecars with GPS data have many extensions.
 */
const WEB_ASSET = /\.(?:css|m?js|wasm|svg|woff2?|[ot]tf|vtt|pdf)$/i;

interface CopyOptions {
  /** Unlike `filter`, receives each source path in full. */
  rawPathFilter?: (source: string) => boolean;
}

interface RelativeCopy {
  source: string;
  target: string;
  options: CopyOptions;
}

interface MergedConfig {
  passthroughCopies: Record<string, { copyOptions?: CopyOptions }>;
  serverPassthroughCopyBehavior: string;
}

interface ExtensionMap {
  formatKeys: string[];
  hasEngine(path: string): boolean;
}

/** Keeps Eleventy from copying, serving or rendering the private files in the originals and the derived tree. */
export class PassthroughGuard {
  /** Each directory as configured, and with its symlinks resolved. */
  readonly originalsRoots: string[];
  readonly #derivedRoots: string[];
  readonly #blockedSources = new Set<string>();
  /** The absolute destinations of blocked copies, where they are known. */
  readonly #blockedTargets = new Set<string>();
  readonly #filteredOptions = new WeakSet<CopyOptions>();
  #extensionMap?: ExtensionMap;
  #ignoreGlobs: string[] = [];

  constructor(
    private readonly eleventy: EleventyConfig,
    private readonly originals: SiteOriginals,
    directories: { originals: string; derived: string },
  ) {
    this.originalsRoots = listAbsolutePaths(directories.originals);
    this.#derivedRoots = listAbsolutePaths(directories.derived);
    eleventy.on("eleventy.config", (config: { getConfig(): MergedConfig }) =>
      this.#installFilters(config.getConfig()),
    );
    eleventy.on("eleventy.extensionmap", (map: ExtensionMap) => (this.#extensionMap = map));
    eleventy.on("eleventy.ignores", (globs: string[]) => (this.#ignoreGlobs = globs));
    eleventy.on("eleventy.passthrough", ({ map }: { map: Record<string, string> }) =>
      this.#removeCopies(map),
    );
  }

  /** Whether the absolute `path` is in the originals or the derived tree. Does not resolve symlinks. */
  contains(path: string): boolean {
    return [...this.originalsRoots, ...this.#derivedRoots].some((root) => getPathWithin(root, path));
  }

  /** Whether `source`, or the target of a symlink in it, must not be copied into the site. */
  isPrivate(source: string): boolean {
    return listAbsolutePaths(source).some((absolutePath) => {
      if (!this.contains(absolutePath)) return false;
      const path = this.originalsRoots.map((root) => getPathWithin(root, absolutePath)).find(Boolean);
      // A denied or hidden file has another reason, or no result.
      return !path || !WEB_ASSET.test(path) || this.originals.results.get(path)?.reason !== NOT_MEDIA_REASON;
    });
  }

  /**
   * Hides private files from the search for templates, which also finds what `templateFormats` copies. Call it after a
   * sync.
   */
  ignoreTemplates(): void {
    const formats = this.#extensionMap?.formatKeys.map((format) => format.trim().toLowerCase()) ?? [];
    const isTemplate = (path: string) => this.#extensionMap?.hasEngine(path) === true;
    const [originalsRoot = ""] = this.originalsRoots;
    const privateFormats = formats.filter((format) => !isTemplate(format) && !WEB_ASSET.test(`.${format}`));
    const globs = privateFormats.map((format) => `${escapeGlob(originalsRoot)}/**/*.${format}`);
    globs.push(...this.#derivedRoots.map((root) => `${escapeGlob(root)}/**`));
    for (const { path, outcome, reason } of this.originals.results.values()) {
      if ((outcome !== "skipped" && outcome !== "failed") || reason === NOT_MEDIA_REASON) continue;
      const source = join(originalsRoot, path);
      if (isDirectory(source)) globs.push(`${escapeGlob(source)}/**`);
      else if (isTemplate(path) || WEB_ASSET.test(path)) globs.push(escapeGlob(source));
    }
    for (const glob of globs) this.#ignoreGlobs.push(glob);
  }

  /** Filters each copy before it is written, since a failed build emits no `eleventy.passthrough`. */
  #installFilters(config: MergedConfig): void {
    const rawPathFilter = (source: string) => {
      const isPrivate = this.isPrivate(source);
      if (isPrivate && !isDirectory(source)) this.#blockedSources.add(resolve(source));
      return !isPrivate;
    };
    const addFilter = (options: CopyOptions) => {
      if (this.#filteredOptions.has(options)) return;
      this.#filteredOptions.add(options);
      // Another instance of the plug-in may have set one.
      const previousFilter = options.rawPathFilter ?? (() => true);
      options.rawPathFilter = (source) => previousFilter(source) && rawPathFilter(source);
    };
    const roots = [...this.originalsRoots, ...this.#derivedRoots];
    for (const [source, copy] of Object.entries(config.passthroughCopies)) {
      copy.copyOptions ??= {};
      addFilter(copy.copyOptions);
      const isOverlapping = (path: string) =>
        this.contains(path) || roots.some((root) => getPathWithin(path, root));
      // The development server would serve the entire directory from its source, unfiltered.
      if (isDirectory(source) && listAbsolutePaths(source).some(isOverlapping))
        config.serverPassthroughCopyBehavior = "copy";
    }
    // Emitted for `mode: "html-relative"`. Eleventy removes this listener before each build.
    this.eleventy.on("eleventy#copy", ({ source, target, options }: RelativeCopy) => {
      addFilter(options);
      if (this.isPrivate(source)) this.#blockedTargets.add(resolve(target));
    });
  }

  /**
   * `sourcesByUrl` has the development server's aliases, and the copies of an Eleventy that ignores `rawPathFilter`.
   */
  async #removeCopies(sourcesByUrl: Record<string, string>): Promise<void> {
    const { output } = this.eleventy.directories;
    const copies = Object.entries(sourcesByUrl).filter(([, source]) => this.isPrivate(source));
    for (const [url, source] of copies) {
      delete sourcesByUrl[url];
      this.#blockedSources.add(resolve(source));
    }
    for (const [url] of copies) {
      const path = decodePercentEscapes(url).replace(/^\/+/, "");
      const isRendition =
        isDerivedFile(basename(path)) && existsSync(join(output, dirname(path), MANIFEST_FILE));
      if (!isRendition && !this.contains(resolve(output, path))) await removeFile(output, path);
    }
    await this.#removeEmptyDirectories();
    const [example] = this.#blockedSources;
    if (example) {
      console.warn(
        `[proofsheet] Files in the originals or the derived tree omitted from passthrough copies: ${this.#blockedSources.size}, such as ${JSON.stringify(relative(".", example))}.`,
      );
    }
    this.#blockedSources.clear();
    this.#blockedTargets.clear();
  }

  /** Eleventy creates a copy's parent directory before it applies the filter, and that name may be denied. */
  async #removeEmptyDirectories(): Promise<void> {
    const { input, output } = this.eleventy.directories;
    const paths = [...this.#blockedTargets].map((target) => getPathWithin(resolve(output), target));
    for (const source of this.#blockedSources)
      paths.push(getPathWithin(resolve(input), source) ?? getPathWithin(resolve("."), source));
    for (const path of paths)
      if (path && !this.contains(resolve(output, path))) await removeEmptyParents(output, path);
  }
}

function listAbsolutePaths(path: string): string[] {
  return [...new Set([resolve(path), resolveRealPathIfPossible(path)])];
}

function isDirectory(path: string): boolean {
  return tryOrUndefined(() => statSync(path).isDirectory()) === true;
}

/** Returns a glob, relative to the project, that matches only `path`. */
function escapeGlob(path: string): string {
  return withSlashes(relative(".", path) || ".").replace(/[\\*?[\]{}()!+@|]/g, "\\$&");
}
