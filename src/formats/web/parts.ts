// Serves the parts of a web archive or an e-mail to the browser, each at the path `/<index>`.
import { unescape as percentDecode } from "node:querystring";
import { decodeHTMLAttribute } from "entities/decode";
import type { Resource, ScreenshotRequest } from "../../engines/chromium/tab.ts";
import type { Part } from "../../parsers/mime.ts";
import { truncateHtml } from "./truncate-html.ts";

const MAX_REQUEST_COUNT = 400;
/** The base URL of parts whose URLs are relative. */
const BASE = "file:///";
/** Matches the syntax that precedes a URL in HTML or CSS, and then the URL, quoted or not. */
const LINK =
  /(\b(?:src|href|background)\s*=\s*|url\(\s*(?:&quot;)?|@import\s+(?=["']))(?:"([^"<>]{1,2048})"|'([^'<>]{1,2048})'|((?:(?!&quot;)[^\s"'<>()]){1,2048}))/gi;

export function serveParts(parts: Part[]): ScreenshotRequest["serve"] {
  const findPartIndex = createLinkResolver(parts);
  // Frames could request the same large part repeatedly.
  let remainingRequests = MAX_REQUEST_COUNT;
  let remainingBytes = 2 * parts.reduce((sum, { size }) => sum + size, 1);

  /** Rewrites each link to a part as that part's path. The browser follows no other link. */
  function rewriteLinks(text: string, sourcePart: Part): string {
    return text.replace(LINK, (match, prefix, double, single, unquoted) => {
      const partIndex = findPartIndex(double ?? single ?? unquoted, sourcePart);
      return partIndex === undefined ? match : `${prefix}${unquoted ? `/${partIndex}` : `'/${partIndex}'`}`;
    });
  }

  return async (path, resourceType): Promise<Resource | undefined> => {
    const part = /^\/\d+$/.test(path) ? parts[Number(path.slice(1))] : undefined;
    if (!part || remainingRequests-- <= 0 || remainingBytes <= 0) return undefined;
    remainingBytes -= part.size;
    if (resourceType !== "Document" && resourceType !== "Stylesheet")
      return { type: part.type, body: await part.readBytes() };
    const text = await part.readText();
    if (resourceType === "Stylesheet")
      return { type: "text/css; charset=utf-8", body: Buffer.from(rewriteLinks(text, part)) };
    // A `<base>` element would change how the paths resolve.
    const html = rewriteLinks(truncateHtml(text), part).replace(/<base\b/gi, "<meta");
    return { type: "text/html; charset=utf-8", body: Buffer.from(html) };
  };
}

/** Returns those of `parts` that `html` links to. */
export function findLinkedParts(html: string, page: Part, parts: Part[]): Set<Part | undefined> {
  const findPartIndex = createLinkResolver(parts);
  const linked = new Set<Part | undefined>();
  for (const [, , double, single, unquoted = ""] of html.matchAll(LINK))
    linked.add(parts[findPartIndex(double ?? single ?? unquoted, page) ?? -1]);
  return linked;
}

export function getPartUrl({ location }: Part): string {
  return URL.parse(location, BASE)?.href ?? BASE;
}

/** Returns a function that resolves a link to a part index, by the part's URL or content ID. */
function createLinkResolver(parts: Part[]): (link: string, sourcePart: Part) => number | undefined {
  const indexByUrl = new Map<string, number>();
  for (const [partIndex, part] of parts.entries()) {
    for (const name of [getPartUrl(part), `cid:${part.id}`])
      if (!indexByUrl.has(name)) indexByUrl.set(name, partIndex);
  }
  return (escaped, sourcePart) => {
    const link = decodeHTMLAttribute(escaped);
    const url = URL.parse(link, getPartUrl(sourcePart))?.href ?? link;
    return indexByUrl.get(url) ?? indexByUrl.get(percentDecode(url));
  };
}
