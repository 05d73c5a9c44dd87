import { GiB, KiB, MiB } from "../../common/units.ts";
import { decompressGzipHead } from "../../parsers/gzip.ts";
import { defineExtensions, type Format, getExtension, type Sniff } from "../format.ts";
import { bookImageExtensions } from "../image/descriptors.ts";
import { office } from "../office/descriptors.ts";
import { svgExtensions } from "../resource-types.ts";
import { UNSUPPORTED_BY_LIBRSVG } from "./librsvg-limits.ts";

export const browserFormatDefaults = {
  version: 1,
  workerType: "browser",
  programs: ["chromium"],
  deadlineMs: 30_000,
  memory: 256 * MiB,
} satisfies Partial<Format>;

const pageExtensions = defineExtensions("text", {
  "text/html": "html htm shtml",
  "application/xhtml+xml": "xhtml xht",
});
const archiveExtensions = defineExtensions("text", { "application/x-mimearchive": "mhtml mht" });

export const webFormats: Format[] = [
  {
    name: "diagram",
    label: "SVG that needs a browser (draw.io, Mermaid, newer CSS)",
    extensions: svgExtensions,
    matches: needsBrowser,
    maxBytes: 64 * MiB,
    ...browserFormatDefaults,
    version: 2,
    sample: "diagram.svg",
    loadMetadataReader: async () => (await import("./metadata.ts")).svg,
    load: () => import("./diagram.ts"),
  },
  {
    name: "svg",
    label: "SVG",
    extensions: svgExtensions,
    version: 3,
    matches: isSvg,
    maxBytes: 128 * MiB,
    deadlineMs: 30_000,
    memory: 48 * MiB,
    sample: "drawing.svg",
    loadMetadataReader: async () => (await import("./metadata.ts")).svg,
    load: () => import("./svg.ts"),
  },
  {
    name: "html",
    label: "HTML",
    extensions: pageExtensions,
    matches: isHtml,
    maxBytes: 4 * GiB,
    ...browserFormatDefaults,
    version: 2,
    // HTML under another extension, such as an uploaded `avatar.jpg`, was not accepted as a web page.
    canLoadAssets: (path) => Object.hasOwn(pageExtensions, getExtension(path)),
    sample: "page.html",
    loadMetadataReader: async () => (await import("./metadata.ts")).html,
    load: () => import("./html.ts"),
  },
  {
    name: "mhtml",
    label: "Web archives (MHTML)",
    extensions: archiveExtensions,
    matches: isWebArchive,
    maxBytes: 64 * MiB,
    ...browserFormatDefaults,
    sample: "page.mhtml",
    load: () => import("./mhtml.ts"),
  },
];

/** What may precede the root element: an XML declaration, comments, a DOCTYPE with its entities. */
const PROLOGUE =
  /^(?:\s|<\?xml[^>]*>|<!--(?:(?!-->)[\s\S])*-->|<!DOCTYPE\s+(?!html)[^[>]*(?:\[[^\]]*\]\s*)?>)*/i;
const PAGE_START = /^<(!doctype\s+html|html|head|body|meta|title|table|style|link|div|h[1-6]|p)[\s>]/i;
const SVG_START = /^(<!doctype\s+html>\s*)?<(\w+:)?svg[\s>/]/i;
const MAX_FEATURE_SEARCH_BYTES = 8 * MiB;

/** Web applications export HTML under Office names, and a failed download leaves an error page under any of these. */
const DOWNLOAD_EXTENSIONS = ["pdf", ...bookImageExtensions, ...Object.keys(office.extensions)];

/**
 * Whether `extension` implies nothing about a text file's content. With any other extension, text that starts with a
 * tag is source code.
 */
export function isAmbiguousExtension(extension: string): boolean {
  return /^(|\d+|bak|tmp|dat|bin|download)$/.test(extension) || DOWNLOAD_EXTENSIONS.includes(extension);
}

function isHtml({ head, isText, extension }: Sniff): boolean {
  if (!isText) return false;
  const text = toAsciiMarkup(head);
  if (Object.hasOwn(pageExtensions, extension)) return /<[a-z!]/i.test(text);
  return isAmbiguousExtension(extension) && PAGE_START.test(text.replace(PROLOGUE, ""));
}

function isWebArchive({ head, isText, extension }: Sniff): boolean {
  const hasExtension = Object.hasOwn(archiveExtensions, extension);
  if (!isText || !(hasExtension || isAmbiguousExtension(extension))) return false;
  const [headers = ""] = toAsciiMarkup(head).split(/\r?\n\r?\n/, 1);
  const type = /^content-type:\s*(multipart\/related|text\/html)/im.exec(headers)?.[1]?.toLowerCase();
  // Mail without an extension is identified by its recipient headers.
  const isArchive = type === "multipart/related" && !/^(to|received):/im.test(headers);
  return /^[\w-]+:/.test(headers) && (hasExtension ? type !== undefined : isArchive);
}

async function isSvg(sniff: Sniff): Promise<boolean> {
  const { isText, type, extension } = sniff;
  const hasExtension = Object.hasOwn(svgExtensions, extension);
  if (type !== "gz" && !(isText && (hasExtension || extension === "xml" || isAmbiguousExtension(extension))))
    return false;
  // A license or a list of entities may fill all of `head`.
  const start = await readMarkupStart(sniff, hasExtension ? 256 * KiB : 8 * KiB);
  return SVG_START.test(start.replace(PROLOGUE, ""));
}

async function needsBrowser(sniff: Sniff): Promise<boolean> {
  if (!(await isSvg(sniff))) return false;
  const start = await readMarkupStart(sniff, MAX_FEATURE_SEARCH_BYTES);
  return UNSUPPORTED_BY_LIBRSVG.some((pattern) => pattern.test(start));
}

async function readMarkupStart({ source, type }: Sniff, length: number): Promise<string> {
  if (type !== "gz") return toAsciiMarkup(await source.read(0, length));
  return toAsciiMarkup(await decompressGzipHead(await source.read(0, length / 8)));
}

/** Tags are ASCII in every encoding, once a byte order mark and UTF-16's zero bytes are removed. */
function toAsciiMarkup(bytes: Buffer): string {
  const text = bytes.toString("latin1").replaceAll("\0", "");
  return text.replace(/^(\xef\xbb\xbf|\xff\xfe|\xfe\xff)/, "");
}
