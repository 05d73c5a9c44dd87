import { createEncryptedError } from "../../common/decode-errors.ts";
import type { FileMetadata } from "../../common/metadata.ts";
import { getFilterOptions, type PinnedExtension } from "../../engines/libreoffice/filters.ts";
import type { OfficeApplication } from "../../engines/libreoffice/request.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { findTags, getAttribute } from "../../parsers/xml.ts";
import {
  createUnsupportedDocumentError,
  type OfficeDocument,
  reserveFullDocumentMemory,
  SMALL_WORKBOOK_BYTES,
} from "./document.ts";
import { MANIFEST, sanitizeOdf } from "./odf-sanitize.ts";
import { listSheets, listSlides, trimOdf } from "./odf-trim.ts";
import type { Package } from "./package.ts";
import { parseXmlProperties } from "./properties.ts";
import { countVisibleSlides, listVisibleSlides } from "./slides.ts";

/** The document kinds, by the last word of their MIME type. */
const kinds = {
  text: { extension: "odt", application: "writer" },
  spreadsheet: { extension: "ods", application: "calc" },
  presentation: { extension: "odp", application: "impress" },
  graphics: { extension: "odg", application: "draw" },
} as const;
/** OpenOffice.org 1 saved nearly the same package, under its own MIME types. */
const legacyFilters: Record<string, PinnedExtension> = {
  writer: "sxw",
  calc: "sxc",
  impress: "sxi",
  draw: "sxd",
};
const POINTS_PER_UNIT: Record<string, number> = { in: 72, cm: 72 / 2.54, mm: 72 / 25.4, pt: 1, pc: 12 };

/** Opens an OpenDocument package. */
export async function openOdf(zip: Package, context: DecodeContext): Promise<OfficeDocument> {
  const manifest = await zip.readText(MANIFEST);
  if (findTags(manifest, "encryption-data").length > 0) throw createEncryptedError();
  const mimeText = zip.has("mimetype") ? await zip.readText("mimetype") : manifest;
  const legacyMatch = /application\/vnd\.(?:sun\.xml\.(writer|calc|impress|draw)|oasis)/.exec(mimeText);
  const legacyFilter = legacyMatch?.[1] && legacyFilters[legacyMatch[1]];
  if (legacyFilter) return openLegacyPackage(zip, legacyMatch[0], legacyFilter, context);
  const { mimetype, ...kind } = getOdfKind(mimeText);
  const { application } = kind;
  const isWorkbook = application === "calc";
  return {
    application,
    memory: zip.memory,
    isLargeWorkbook: isWorkbook && zip.getPartSize("content.xml") > SMALL_WORKBOOK_BYTES,
    async readMetadata() {
      const properties = await readOdfProperties(zip);
      if (application === "writer") return properties;
      if (isWorkbook) return { ...properties, pages: (await listSheets(zip)).length };
      return { ...properties, ...(await readSlideMetadata(zip)) };
    },
    trim: (rows, page) => trimOdf(zip, application, rows, page),
    prepareAllSheets: () => (isWorkbook ? listSheets(zip) : listSlideViews(zip, application)),
    sanitize: async () => ({ ...kind, bytes: await sanitizeOdf(zip, mimetype) }),
  };
}

/** Returns the kind for the first MIME type in `mimeText`. */
export function getOdfKind(mimeText: string) {
  const name = /opendocument\.([a-z]+)/.exec(mimeText)?.[1] ?? "";
  if (!Object.hasOwn(kinds, name)) throw createUnsupportedDocumentError();
  return { ...kinds[name as keyof typeof kinds], mimetype: `application/vnd.oasis.opendocument.${name}` };
}

async function openLegacyPackage(
  zip: Package,
  mimetype: string,
  filter: PinnedExtension,
  context: DecodeContext,
): Promise<OfficeDocument> {
  await reserveFullDocumentMemory(zip.memory, context);
  const kind = getFilterOptions(filter);
  return {
    application: kind.application,
    memory: zip.memory,
    async readMetadata() {
      const slides = kind.application === "impress" ? await listSlides(zip) : [];
      return { ...(await readOdfProperties(zip)), ...(countVisibleSlides(slides) === 0 && { pages: 0 }) };
    },
    trim: async () => (await listSlideViews(zip, kind.application))?.[0],
    prepareAllSheets: () => listSlideViews(zip, kind.application),
    sanitize: async () => ({ ...kind, bytes: await sanitizeOdf(zip, mimetype) }),
  };
}

async function listSlideViews(zip: Package, application: OfficeApplication) {
  return ["impress", "draw"].includes(application) ? listVisibleSlides(await listSlides(zip)) : undefined;
}

async function readOdfProperties(zip: Package): Promise<FileMetadata> {
  return zip.has("meta.xml") ? parseXmlProperties(await zip.readText("meta.xml")) : {};
}

/** A slide references its master, and the master references the page layout that has the size. */
async function readSlideMetadata(zip: Package): Promise<FileMetadata> {
  const slides = await listSlides(zip);
  const styles = zip.has("styles.xml") ? await zip.readText("styles.xml") : "";
  const tags = findTags(styles, "master-page", "page-layout", "page-layout-properties");
  const findTagIndex = (kind: string, name?: string) =>
    tags.findIndex((tag) => tag.name === kind && getAttribute(tag, "name") === name);
  const master = tags[findTagIndex("master-page", slides.find(({ isHidden }) => !isHidden)?.masterName)];
  const layoutIndex = findTagIndex("page-layout", getAttribute(master, "page-layout-name"));

  function readPoints(name: string): number | undefined {
    const [, number, unit = ""] =
      /^([\d.]+)(\w\w)$/.exec(getAttribute(tags[layoutIndex + 1], name) ?? "") ?? [];
    return layoutIndex < 0 ? undefined : Number(number) * Number(POINTS_PER_UNIT[unit]);
  }

  const pages = countVisibleSlides(slides);
  return { pages, width: readPoints("page-width"), height: readPoints("page-height") };
}
