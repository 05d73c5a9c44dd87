import { unescape as percentDecode } from "node:querystring";
import { canCover, fitInside } from "../../common/geometry.ts";
import type { PictureSpec } from "../../common/image-spec.ts";
import type { Source } from "../../common/source.ts";
import { MiB } from "../../common/units.ts";
import type { Resource, ScreenshotRequest } from "../../engines/chromium/tab.ts";
import type { DecodeContext, DecodedImage, Decoder } from "../../image/decoder.ts";
import { decodeText } from "../../parsers/decode-text.ts";
import { getExtension } from "../format.ts";
import { getResourceMime } from "../resource-types.ts";
import { renderScreenshot } from "./screenshot.ts";
import { truncateHtml } from "./truncate-html.ts";

/** The window's width in CSS pixels: wide enough that responsive pages take their desktop layout. */
const WINDOW_WIDTH = 1080;
/** A smaller image uses a narrower window, down to a phone's, so that its text stays legible. */
const MAX_SHRINK_FACTOR = 3;
/** The minimum width and height of the window. */
const MIN_WINDOW_PIXELS = 360;

/** Pages with inline scripts, fonts and images can have many megabytes before their text. */
const MAX_PAGE_BYTES = 32 * MiB;
/** Each resource type has its own quota, so that a long gallery cannot starve the fonts that are requested after it. */
const quotas: Record<string, { files: number; bytes: number }> = {
  Document: { files: 16, bytes: 16 * MiB },
  Stylesheet: { files: 64, bytes: 16 * MiB },
  Font: { files: 32, bytes: 32 * MiB },
  Image: { files: 256, bytes: 64 * MiB },
};

type Site = Pick<ScreenshotRequest, "path" | "serve">;

export const decodeImage: Decoder["decodeImage"] = (source, spec, context) =>
  decodeSite(spec, context, () => createSite(source, context));

/** Renders the top of a page. Each render calls `openSite` again, with full quotas. */
export async function decodeSite(
  spec: PictureSpec,
  context: DecodeContext,
  openSite: () => Site,
  maxWindowWidth = WINDOW_WIDTH,
): Promise<DecodedImage> {
  const size = { width: spec.box.width, height: spec.box.height };
  const scale = size.width / computeWindowWidth(spec, maxWindowWidth);
  const image = await renderScreenshot({ ...openSite(), size, scale }, context);
  const canReuseImage = (other: PictureSpec) =>
    Math.abs(computeWindowWidth(other, maxWindowWidth) - computeWindowWidth(spec, maxWindowWidth)) < 1 &&
    canCover(fitInside(size, other.box), other.box);
  return {
    ...image,
    renderForSpec: (other) =>
      canReuseImage(other) ? image : decodeSite(other, context, openSite, maxWindowWidth),
  };
}

function computeWindowWidth({ box, density }: PictureSpec, maxWindowWidth: number): number {
  const preferredWidth = Math.min(maxWindowWidth, (MAX_SHRINK_FACTOR * box.width) / density);
  return Math.max(preferredWidth, MIN_WINDOW_PIXELS, (MIN_WINDOW_PIXELS * box.width) / box.height);
}

/** Serves a page and its linked assets to the browser, within the quotas. */
function createSite(page: Source, context: DecodeContext): Site {
  const remainingQuotas = structuredClone(quotas);
  let pageServed = false;
  let previousRequest: Promise<unknown> = Promise.resolve();

  async function openWithinQuota(path: string, resourceType: string): Promise<Source | undefined> {
    const quota = remainingQuotas[resourceType];
    if (!quota || quota.files-- <= 0) return undefined;
    const asset = await context.openAsset(percentDecode(path).replace(/^\/+/, ""));
    if (!asset || asset.size > quota.bytes) return undefined;
    quota.bytes -= asset.size;
    return asset;
  }

  return {
    path: `/${page.path.split("/").map(encodeURIComponent).join("/")}`,
    async serve(path, resourceType) {
      if (!pageServed && resourceType === "Document") {
        pageServed = true;
        return readResource(page, "text/html");
      }
      // Requests are serialized, so that the quota always goes to the same files: the first ones requested.
      const assetPromise = previousRequest.then(() => openWithinQuota(path, resourceType));
      previousRequest = assetPromise;
      const asset = await assetPromise;
      return asset && readResource(asset, getAssetMime(asset.path, resourceType));
    },
  };
}

function getAssetMime(path: string, resourceType: string): string {
  if (resourceType === "Stylesheet") return "text/css";
  const type = getResourceMime(path);
  if (resourceType !== "Document") return type;
  // A frame of any other type would start a download.
  if (type.startsWith("image/")) return type;
  // A saved frame may have no extension, or that of the script which generated it.
  return /^(|s?html?|xht(ml)?|php|aspx?|jsp|cgi)$/.test(getExtension(path)) ? "text/html" : "text/plain";
}

async function readResource(source: Source, type: string): Promise<Resource> {
  if (!type.startsWith("text/")) return { type, body: await source.read(0, source.size) };
  const text = decodeText(await source.read(0, MAX_PAGE_BYTES));
  const body = Buffer.from(type === "text/html" ? truncateHtml(text) : text);
  return { type: `${type}; charset=utf-8`, body };
}
