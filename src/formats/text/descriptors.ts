import { MiB } from "../../common/units.ts";
import { defineExtensions, type Format, type Kind, type Sniff } from "../format.ts";
import { MAX_TEXT_READ_BYTES } from "../is-text.ts";
import { detectLanguage } from "./languages.ts";

const json = matchByExtension("text", {
  "application/json": "json jsonc topojson har map",
  "application/x-ndjson": "jsonl ndjson",
  "application/geo+json": "geojson",
  "application/manifest+json": "webmanifest",
  "model/gltf+json": "gltf",
});

export const textFormats: Format[] = [
  {
    ...createTextDescriptor("table", "CSV and TSV"),
    ...matchByExtension("table", { "text/csv": "csv psv", "text/tab-separated-values": "tsv tab" }),
    sample: "prices.csv",
    load: () => import("./table.ts"),
  },
  {
    ...createTextDescriptor("notebook", "Jupyter notebooks"),
    ...matchByExtension("text", { "application/x-ipynb+json": "ipynb" }),
    packages: ["marked", "highlight.js"],
    sample: "tides.ipynb",
    load: () => import("./notebook.ts"),
  },
  {
    ...createTextDescriptor("markdown", "Markdown"),
    ...matchByExtension("text", { "text/markdown": "md markdown mdown mkd mdx rmd qmd" }),
    packages: ["marked", "highlight.js"],
    sample: "guide.md",
    load: () => import("./markdown.ts"),
  },
  {
    ...createTextDescriptor("code", "Source code, YAML, XML and other configuration"),
    // Only the common extensions. languages.ts lists all that are highlighted.
    extensions: defineExtensions("text", {
      "text/plain": "py c h java go rs sh ts mts",
      "text/javascript": "js mjs cjs",
      "text/css": "css",
      "application/xml": "xml",
      "application/yaml": "yaml yml",
    }),
    matches: (sniff) =>
      sniff.isText && !json.matches(sniff) && detectLanguage(sniff.name, getAsciiPrefix(sniff)) !== undefined,
    packages: ["highlight.js"],
    sample: "ferry.py",
    load: () => import("./code.ts"),
  },
  {
    ...createTextDescriptor("json", "JSON and JSON Lines"),
    extensions: json.extensions,
    matches: (sniff) =>
      json.matches(sniff) || (sniff.isText && /^\s*(?:\[\s*)?\{\s*"/.test(getAsciiPrefix(sniff))),
    sample: "route.json",
    load: () => import("./json.ts"),
  },
  {
    ...createTextDescriptor("text", "Plain text and logs"),
    extensions: defineExtensions("text", { "text/plain": "txt log" }),
    matches: ({ isText }) => isText,
    sample: "notes.txt",
    load: () => import("./plain.ts"),
  },
];

export function isNamedAsText({ name, extension }: Sniff): boolean {
  const isListed = textFormats.some(({ extensions }) => Object.hasOwn(extensions, extension));
  return isListed || detectLanguage(name, "") !== undefined;
}

function createTextDescriptor(name: string, label: string) {
  // Only the start of a file is read, so none is too large.
  return {
    name,
    label,
    version: 2,
    maxBytes: Infinity,
    startBytes: MAX_TEXT_READ_BYTES,
    deadlineMs: 10_000,
    memory: 64 * MiB,
    themed: true,
    laidOut: true,
    loadMetadataReader: async () => ({}),
  };
}

/** Descriptor fields for a text format that is detected only by its extension. */
function matchByExtension(kind: Kind, types: Record<string, string>) {
  const extensions = defineExtensions(kind, types);
  const matches = ({ isText, extension }: Sniff) => isText && Object.hasOwn(extensions, extension);
  return { extensions, matches };
}

/** Returns the ASCII characters among the first bytes, in any Unicode encoding. */
function getAsciiPrefix({ head }: Sniff): string {
  return head.toString("latin1", 0, 256).replace(/[^\s -~]/g, "");
}
