import { existsSync, mkdirSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { createParameterError } from "../../common/parameter-error.ts";
import type { SyncOptions } from "../../sync/sync.ts";
import { groupAlbumItems, type ListOptions } from "../site/albums.ts";
import { getManifestPath } from "../site/asset.ts";
import type { ImgOptions } from "../site/html.ts";
import type { EleventyConfig } from "./config.ts";
import { SiteOriginals } from "./originals.ts";
import { PassthroughGuard } from "./passthrough.ts";
import { publishAssets } from "./publish.ts";
import { FINAL_URL_MARKER, rewriteNodes } from "./rewrite.ts";
import { createSlugs } from "./slugs.ts";
import { removeStaleOutput } from "./stale-output.ts";
import { createRebuildWatcher } from "./watch.ts";

export type { EleventyConfig };

export interface PluginOptions
  extends Omit<SyncOptions, "watch" | "dryRun" | "onPass" | "settleMs">,
    Pick<ImgOptions, "sizes" | "loading" | "placeholder">,
    Pick<ListOptions, "sort"> {
  /** The originals directory, relative to the project root. Default: `originals`. */
  originals?: string;
  /** The directory that stores renditions between builds. Default: `derived`. */
  derived?: string;
  /** The URL path of the renditions in the site. Default: `/derived`. */
  urlPath?: string;
}

/** The `urlPath` of each instance of the plug-in in a configuration, without outer slashes. */
const urlPathsByConfig = new WeakMap<EleventyConfig, string[]>();

/**
 * Syncs before each build, publishes the renditions, and rewrites the tags that reference an original.
 * @param eleventy The Eleventy configuration.
 * @param options The plug-in's options.
 * @throws {ProofsheetError} `bad-request` if `options.urlPath` is not a path within the site.
 */
export default function proofsheet(eleventy: EleventyConfig, options: PluginOptions = {}): void {
  eleventy.versionCheck(">=3.0.0");
  const {
    originals: originalsPath = "originals",
    derived = "derived",
    urlPath = "/derived",
    ...rest
  } = options;
  const { sizes, loading, placeholder, sort, ...syncOptions } = rest;
  const urlSegments = splitUrlPath("urlPath", urlPath);
  const originals = new SiteOriginals(originalsPath, derived, eleventy);
  const restartWatcher = createRebuildWatcher(eleventy, resolve(originalsPath));
  const guard = new PassthroughGuard(eleventy, originals, { originals: originalsPath, derived });
  const renditionsPath = urlSegments.join("/");
  urlPathsByConfig.set(eleventy, [...(urlPathsByConfig.get(eleventy) ?? []), renditionsPath]);
  let isOutputClean = false;
  let writesOutput = false;

  eleventy.on("eleventy.before", async ({ runMode, outputMode }: Record<string, string>) => {
    if (runMode !== "build") await restartWatcher();
    const error = await originals.sync(syncOptions);
    guard.ignoreTemplates();
    // Eleventy does not expose its dry-run flag to plug-ins.
    writesOutput = outputMode === "fs" && !process.argv.includes("--dryrun");
    if (writesOutput) {
      const renditionsDirectory = join(eleventy.directories.output, ...urlSegments);
      // A refused build must not republish a deleted original whose renditions remain in the derived tree.
      const assets = originals
        .listAssets()
        .filter(({ path }) => !error || existsSync(getManifestPath(renditionsDirectory, path)));
      if (!isOutputClean) {
        const urlPaths = urlPathsByConfig.get(eleventy) ?? [];
        const { directories } = eleventy;
        await removeStaleOutput({ directories, guard, assets, renditionsPath, urlPaths });
      }
      // In a watch, a change to the originals reloads the configuration, which creates a new instance.
      isOutputClean = runMode !== "build";
      await publishAssets(assets, derived, renditionsDirectory);
    }
    if (error) throw error;
  });

  const getBaseUrl = (origin = "") => {
    const prefixSegments = splitUrlPath("pathPrefix", eleventy.pathPrefix ?? "");
    const path = ["", ...prefixSegments, ...urlSegments.map(encodeURIComponent)].join("/");
    // Feeds require absolute URLs.
    return URL.canParse(origin) ? new URL(path, origin).href : path;
  };
  eleventy.addGlobalData("proofsheet", () => {
    const slugs = createSlugs([...originals.albums.keys()]);
    const albums = [...originals.albums].map(([path, assets]) => ({
      path,
      name: path.split("/").at(-1),
      slug: slugs.get(path),
      items: groupAlbumItems(
        assets.map((asset) => ({ ...asset, baseUrl: getBaseUrl(), src: originals.getSourceUrl(asset.path) })),
        sort,
      ),
    }));
    return { albums };
  });
  eleventy.htmlTransformer.addPosthtmlPlugin(
    "html",
    ({ page, baseHref }) =>
      (tree) => {
        const findAsset = (url: string) => {
          const asset = originals.find(url, page.inputPath);
          return asset && { ...asset, baseUrl: getBaseUrl(baseHref) };
        };
        rewriteNodes(tree, { find: findAsset, defaults: { sizes, loading, placeholder } });
      },
    // Runs before other image plug-ins, which would otherwise publish the original themselves.
    { name: "proofsheet", priority: 1 },
  );
  eleventy.addTransform("proofsheet", (content, outputPath) => {
    // Between calls of `write()`, Eleventy caches that a directory exists, though `removeStaleOutput` may remove it.
    if (writesOutput && outputPath) mkdirSync(dirname(outputPath), { recursive: true });
    return typeof content === "string" ? content.replaceAll(FINAL_URL_MARKER, "") : content;
  });
}

function splitUrlPath(name: string, urlPath: string): string[] {
  const segments = urlPath.split("/").filter(Boolean);
  if (!segments.includes("..") && !URL.canParse(urlPath)) return segments;
  throw createParameterError(name, "a path in the site", urlPath, 'For example, use "/photos".');
}

// CommonJS gets the function itself from require(), as it does with other Eleventy plug-ins.
Object.assign(proofsheet, { default: proofsheet });

export { proofsheet as "module.exports" };
