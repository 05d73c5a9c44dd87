import { randomUUID } from "node:crypto";
import { decodeHTMLAttribute } from "entities";
import { escapeMarkup } from "../../common/escape.ts";
import type { Asset } from "../site/asset.ts";
import {
  type Attributes,
  buildVideoAttributes,
  type ImgOptions,
  img,
  picture,
  renderOpeningTag,
  renderVideoSources,
  video,
} from "../site/html.ts";
import {
  getImageRenditions,
  isPlayable,
  largestUrl,
  listImageTypes,
  renditionUrl,
  srcset,
} from "../site/urls.ts";

/** A PostHTML tree node. Text and attribute values are HTML, with entities still encoded. */
export type Node = string | Node[] | Element;

interface Element {
  tag?: string | false;
  attrs?: Record<string, string | boolean>;
  content?: Node[];
}

interface PageContext {
  find(url: string): Asset | undefined;
  defaults: Pick<ImgOptions, "sizes" | "loading" | "placeholder">;
}

/**
 * Precedes a URL that already has the path prefix, until the final transform removes it. It parses as a scheme, so
 * Eleventy's base plug-in adds no second prefix. Markup inserted into the tree as text needs no marker.
 */
export const FINAL_URL_MARKER = `proofsheet-${randomUUID()}:`;

/** By tag: the attribute whose URL is replaced. A `src` is not listed, since its entire tag is rewritten. */
const URL_ATTRIBUTES: Record<string, string> = { a: "href", link: "href", meta: "content", video: "poster" };

/** Rewrites the elements that reference an original. Mutates `nodes`. */
export function rewriteNodes(nodes: Node[], page: PageContext, parent?: string): void {
  for (const [index, node] of nodes.entries()) {
    if (Array.isArray(node)) rewriteNodes(node, page, parent);
    else if (node && typeof node === "object") nodes[index] = rewriteElement(node, page, parent);
  }
}

function rewriteElement(element: Element, page: PageContext, parent?: string): Node {
  const tag = getTagName(element);
  rewriteLink(element, page);
  const isVoid = tag === "img" || tag === "source";
  const { content = [] } = element;
  if (Array.isArray(content)) rewriteNodes(content, page, isVoid ? parent : tag);
  if (tag === "video") return rewriteVideo(element, page);
  if (!isVoid || (tag === "source" && parent !== "picture")) return element;
  const rewritten =
    tag === "img" ? rewriteImg(element, page, parent === "picture") : rewriteSource(element, page);
  // PostHTML parses the nodes after an uppercase <IMG> as its content.
  return rewritten === element ? element : [rewritten, ...content].flat();
}

function rewriteImg(element: Element, page: PageContext, isInPicture: boolean): Node {
  const { src, ...attributes } = getAttributes(element);
  const asset = findAsset(page, src);
  if (!asset) return element;
  const { placeholder } = page.defaults;
  delete attributes.srcset;
  if (isPlayable(asset) && !isInPicture) {
    // Markdown has no other syntax to embed a video.
    const { alt, sizes, loading, decoding, ...otherAttributes } = attributes;
    return video(asset, { placeholder, attributes: { "aria-label": alt || undefined, ...otherAttributes } });
  }
  // The author's other sources may have different aspect ratios, which would expose the placeholder.
  if (isInPicture) return img(asset, { ...page.defaults, placeholder: false, attributes });
  return (listImageTypes(asset).length > 1 ? picture : img)(asset, { ...page.defaults, attributes });
}

/** Rewrites a `<source>` in an author's `<picture>`, such as a different crop for phones. */
function rewriteSource(element: Element, page: PageContext): Node {
  const { srcset: url, type, ...attributes } = getAttributes(element);
  const asset = findAsset(page, url);
  if (!asset) return element;
  const { width, height } = getImageRenditions(asset).at(-1) ?? {};
  const shared = { width, height, sizes: page.defaults.sizes, ...attributes };
  return listImageTypes(asset).map((imageType) =>
    renderOpeningTag("source", { ...shared, type: `image/${imageType}`, srcset: srcset(asset, imageType) }),
  );
}

/** The result is still an element node, so that Eleventy's plug-ins process the author's poster and tracks. */
function rewriteVideo(element: Element, page: PageContext): Node {
  const { src, ...attributes } = getAttributes(element);
  const children = element.content ?? [];
  const sources = children.map((child) =>
    getTagName(child) === "source" ? findAsset(page, getAttributes(child as Element).src) : undefined,
  );
  const asset = findAsset(page, src) ?? sources.find(Boolean);
  if (!asset) return element;
  // An `autoplay` video acts as an animation, so it has controls only if the author sets them.
  const controls = !("autoplay" in attributes);
  const options = { placeholder: page.defaults.placeholder, attributes: { controls, ...attributes } };
  if (!isPlayable(asset)) return video(asset, options);
  const tagAttributes = buildVideoAttributes(asset, options);
  if (!attributes.poster) tagAttributes.poster = FINAL_URL_MARKER + tagAttributes.poster;
  const toHtmlValue = (value: Attributes[string]) => value === true || escapeMarkup(String(value));
  const attrs = Object.entries(tagAttributes).map(([name, value]) => [name, toHtmlValue(value)]);
  const content = [renderVideoSources(asset), ...children.filter((_, index) => !sources[index])];
  return { tag: "video", attrs: Object.fromEntries(attrs), content };
}

function rewriteLink(element: Element, page: PageContext): void {
  const name = URL_ATTRIBUTES[getTagName(element)];
  const asset = name && findAsset(page, getAttributes(element)[name]);
  if (!asset) return;
  const isPoster = name === "poster" && isPlayable(asset);
  const url = isPoster ? renditionUrl(asset, "poster.webp") : largestUrl(asset);
  const otherAttributes = Object.entries(element.attrs ?? {}).filter(([key]) => key.toLowerCase() !== name);
  element.attrs = { [name]: FINAL_URL_MARKER + escapeMarkup(url), ...Object.fromEntries(otherAttributes) };
}

function findAsset(page: PageContext, url: Attributes[string]): Asset | undefined {
  return typeof url === "string" ? page.find(url.trim()) : undefined;
}

function getTagName(node: Node): string {
  return ((node as Element).tag || "").toLowerCase();
}

function getAttributes({ attrs = {} }: Element): Attributes {
  const decoded = Object.entries(attrs).map(([name, value]) => [
    name.toLowerCase(),
    typeof value === "string" ? decodeHTMLAttribute(value) : value,
  ]);
  return Object.fromEntries(decoded);
}
