// LibreOffice renders only a Visio file's pages. A stencil's pages are empty, so its masters replace them.

import { ProofsheetError } from "../../common/errors.ts";
import { getFilterOptions } from "../../engines/libreoffice/filters.ts";
import { dropElements, findTags, getAttribute, rewriteXml, scanXml, type Tag } from "../../parsers/xml.ts";
import type { OfficeDocument } from "./document.ts";
import { sanitizeOoxml } from "./ooxml-sanitize.ts";
import type { Package } from "./package.ts";
import { readCoreProperties } from "./properties.ts";
import { findLinkedPart, getRelationshipsPath } from "./relationships.ts";

/** Opens a drawing, template or stencil of Visio 2013 or later. */
export function openVisio(zip: Package): OfficeDocument {
  const kind = getFilterOptions("vsd");
  return {
    application: kind.application,
    memory: zip.memory,
    readMetadata: () => readCoreProperties(zip),
    trim: async () => undefined,
    async sanitize() {
      if ((await zip.readText("[Content_Types].xml")).includes("visio.stencil"))
        await convertMasterPartsToPages(zip);
      else await removeHiddenPageParts(zip);
      return { ...kind, bytes: await sanitizeOoxml(zip, kind.application) };
    },
  };
}

/**
 * Converts the masters of a stencil to pages, in the single XML file of Visio 2002 to 2010. Such a stencil is
 * identified only by having no shapes on its pages.
 */
export function withMastersAsPages(file: string): string {
  const xml = rewriteXml(file, () => undefined);
  let [isInPages, hasShapes] = [false, false];
  scanXml(xml, ({ name, closes }) => {
    if (name === "Pages") isInPages = !closes;
    hasShapes = isInPages && name === "Shape";
    return hasShapes;
  });
  if (hasShapes || findTags(xml, "Master").length === 0) return removeHiddenPages(xml);
  return renameMastersToPages(dropElements(xml, ({ name }) => name === "Pages"));
}

async function removeHiddenPageParts(zip: Package): Promise<void> {
  const main = await findLinkedPart(zip, "", "document");
  const pages = main && (await findLinkedPart(zip, main, "pages"));
  if (pages) zip.replace(pages, removeHiddenPages(await zip.readText(pages)));
}

/** Removes the foreground pages whose UIVisibility is 1. A background page stays, since visible pages show it. */
function removeHiddenPages(xml: string): string {
  const hiddenOffsets = new Set<number>();
  const foregroundPages: Tag[] = [];
  let page: Tag | undefined;
  scanXml(xml, (tag) => {
    if (tag.name === "Page") {
      page = tag.opens && !/^(1|true)$/.test(getAttribute(tag, "Background") ?? "") ? tag : undefined;
      if (page) foregroundPages.push(page);
    }
    const isCell = tag.name === "Cell" && getAttribute(tag, "N") === "UIVisibility";
    const value = isCell ? getAttribute(tag, "V") : tag.name === "UIVisibility" && tag.textBefore.trim();
    if (page && value === "1") hiddenOffsets.add(page.start);
  });
  if (hiddenOffsets.size === 0) return xml;
  if (hiddenOffsets.size === foregroundPages.length)
    throw new ProofsheetError("unsupported", "Every page of the drawing is hidden.");
  return dropElements(xml, ({ start }) => hiddenOffsets.has(start));
}

async function convertMasterPartsToPages(zip: Package): Promise<void> {
  const main = await findLinkedPart(zip, "", "document");
  const masters = main && (await findLinkedPart(zip, main, "masters"));
  if (!main || !masters) return;
  zip.replace(masters, renameMastersToPages(await zip.readText(masters)));
  await replaceKinds(zip, main, { masters: "pages", pages: "none" });
  await replaceKinds(zip, masters, { master: "page" });
}

function renameMastersToPages(xml: string): string {
  return xml.replace(/<(\/?)Master(s?)(?=[\s/>])/g, "<$1Page$2");
}

/** Changes the kinds of a part's relationships according to `kinds`. */
async function replaceKinds(zip: Package, part: string, kinds: Record<string, string>): Promise<void> {
  const file = getRelationshipsPath(part);
  if (!zip.has(file)) return;
  const mapType = (type: string) =>
    type.replace(/\w+$/, (kind) => (Object.hasOwn(kinds, kind) ? kinds[kind] : kind) as string);
  const xml = rewriteXml(await zip.readText(file), ({ attributes }) =>
    attributes.map((pair) => (pair.name === "Type" ? { ...pair, value: mapType(pair.value) } : pair)),
  );
  zip.replace(file, xml);
}
