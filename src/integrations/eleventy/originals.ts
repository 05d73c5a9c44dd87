import { basename, dirname, join, resolve } from "node:path";
import { ProofsheetError } from "../../common/errors.ts";
import { listUrlSpellings } from "../../common/percent-escapes.ts";
import { isNamedAsMedia } from "../../formats/table.ts";
import { getPathWithin } from "../../storage/paths.ts";
import { listPathPrefixes } from "../../sync/manifest/mapping.ts";
import type { SyncOptions } from "../../sync/sync.ts";
import type { Asset } from "../site/asset.ts";
import { encodePathSegment } from "../site/urls.ts";
import { type SiteSync, syncSite } from "./site-sync.ts";

/** A site's originals as of the last sync, and the URLs that reference them. */
export class SiteOriginals {
  albums = new Map<string, Asset[]>();
  /** The last sync's result for each path that it visited. */
  results: SiteSync["results"] = new Map();
  #assets = new Map<string, Asset>();
  /** By NFC path, since macOS may store a name in a different normalization form from the URL. */
  #normalizedAssets = new Map<string, Asset>();

  constructor(
    private readonly originalsDirectory: string,
    private readonly derived: string,
    private readonly site: { pathPrefix?: string; directories: { input: string } },
  ) {}

  /** Returns the error that fails the build, and does not throw it, since removals must still be published. */
  async sync(options: SyncOptions): Promise<Error | undefined> {
    const { albums, results, error } = await syncSite(this.originalsDirectory, this.derived, options);
    this.albums = albums;
    this.results = results;
    this.#assets = new Map(this.listAssets().map((asset) => [asset.path, asset]));
    this.#normalizedAssets = new Map(this.listAssets().map((asset) => [asset.path.normalize(), asset]));
    return error;
  }

  listAssets(): Asset[] {
    return [...this.albums.values()].flat();
  }

  /**
   * Returns the asset that `url` in `template` references, or `undefined` if it is not an original. Throws if the
   * original has no renditions.
   */
  find(url: string, template: string): Asset | undefined {
    if (URL.canParse(url) || url.startsWith("//")) return undefined;
    const paths = listUrlSpellings(url)
      .flatMap((variant) => this.#listCandidateFiles(variant, template))
      .flatMap((file) => getPathWithin(resolve(this.originalsDirectory), resolve(file)) ?? []);
    const asset = paths
      .map((path) => this.#assets.get(path) ?? this.#normalizedAssets.get(path.normalize()))
      .find(Boolean);
    const mediaPath = paths.find(isNamedAsMedia);
    if (asset || !mediaPath) return asset;
    const reason = listPathPrefixes(mediaPath)
      .map((path) => this.results.get(path))
      .find((result) => result?.outcome === "failed" || result?.outcome === "skipped")?.reason;
    const message = `The original ${JSON.stringify(mediaPath)} has no renditions: ${reason ?? "there is no such file"}`;
    throw new ProofsheetError("not-found", message.replace(/\.?$/, "."));
  }

  /** Returns a URL that `find` resolves from any template. */
  getSourceUrl(path: string): string {
    const root = resolve(this.originalsDirectory);
    const rootPath = getPathWithin(resolve("."), root) ?? basename(root);
    return `/${`${rootPath}/${path}`.split("/").map(encodePathSegment).join("/")}`;
  }

  /**
   * Resolves `url` against the template, the input directory and the project root, with and without the path prefix.
   */
  #listCandidateFiles(url: string, template: string): string[] {
    const directory = resolve(this.originalsDirectory);
    const isOutside = getPathWithin(resolve("."), directory) === undefined;
    const roots = [this.site.directories.input, ".", ...(isOutside ? [dirname(directory)] : [])];
    const prefix = join("/", this.site.pathPrefix ?? "", "/");
    // A post's content also appears in other templates, where its "../" resolves differently.
    const rootRelativePaths = [join("/", url), ...(url.startsWith(prefix) ? [url.slice(prefix.length)] : [])];
    return [
      ...(url.startsWith("/") ? [] : [join(dirname(template), url)]),
      ...rootRelativePaths.flatMap((path) => roots.map((root) => join(root, path))),
    ];
  }
}
