import { MiB } from "../../common/units.ts";
import type { SheetView } from "../../engines/libreoffice/request.ts";
import { dropElements, findTags, getAttribute, type Tag } from "../../parsers/xml.ts";
import { createPageFullDetector } from "./document.ts";
import type { Package } from "./package.ts";
import { findLinkedPart, findReferencedPart, readRelationships } from "./relationships.ts";
import { listVisibleSlides, type Slide } from "./slides.ts";

/** The depth of a top-level element: inside `document` and `body`. */
const BODY_DEPTH = 2;

/** Truncates a Word document shortly after its first page. */
export async function trimText(zip: Package, main: string): Promise<undefined> {
  const reader = zip.openReader(main);
  let xml = await reader.readUntil(createPageFullDetector(reader.openNames, isPageBreak));
  if (reader.openNames.length > 0) {
    // Word always has a paragraph after a table, and LibreOffice 25.2 shifts a table that has none.
    const [, prefix] = /^(.*:|)tbl$/.exec(reader.openNames[BODY_DEPTH] ?? "") ?? [];
    xml += reader.closeToDepth(BODY_DEPTH) + (prefix === undefined ? "" : `<${prefix}p/>`);
    const end = reader.closeToDepth(0);
    // A section's page size, margins and headers are declared at its end.
    const hasSection = await reader.skipTo(/<(\w+:)?sectPr[\s/>]/, 128 * MiB);
    xml += (hasSection ? await reader.readUntil(() => reader.openNames.length === 0) : "") + end;
  }
  zip.replace(main, xml);
}

/** Lists the slides in presentation order. `part` is undefined if the relationship is broken. */
export async function readSlides(
  zip: Package,
  main: string,
  { stopAtVisible = false } = {},
): Promise<(Slide & { part?: string })[]> {
  const relationships = await readRelationships(zip, main);
  const slides = [];
  for (const tag of findTags(await zip.readText(main), "sldId")) {
    // Sections list the slides again, but without a relationship.
    if (!tag.attributes.some(({ fullName }) => fullName.endsWith(":id"))) continue;
    const part = findReferencedPart(tag, relationships);
    const show = part && getAttribute(await zip.readRootTag(part), "show");
    const isHidden = /^\s*(0|false)\s*$/.test(show ?? "");
    slides.push({ part, isHidden });
    if (stopAtVisible && !isHidden) break;
  }
  return slides;
}

/** Truncates a presentation after its first visible slide, and removes unused layouts and masters. */
export async function trimPresentation(zip: Package, main: string): Promise<SheetView | undefined> {
  const slides = await readSlides(zip, main, { stopAtVisible: true });
  const view = listVisibleSlides(slides)?.[0];
  // A template may have no slide, and then shows its master.
  if (slides.length === 0) return undefined;
  const retainedParts: string[] = [];
  const masters: string[] = [];
  for (const { part } of slides) {
    if (!part) return view;
    const layout = await findLinkedPart(zip, part, "slideLayout");
    const master = layout && (await findLinkedPart(zip, layout, "slideMaster"));
    retainedParts.push(...[part, layout, master].filter((name) => name !== undefined));
    if (master) masters.push(master);
  }

  for (const sourcePart of new Set([main, ...retainedParts])) {
    const relationships = await readRelationships(zip, sourcePart);
    for (const { kind, part } of relationships) {
      if (part && kind.startsWith("slide") && !retainedParts.includes(part)) zip.remove(part);
    }
    if (sourcePart !== main && !masters.includes(sourcePart)) continue;
    const xml = dropElements(await zip.readText(sourcePart), (tag) => {
      // Sections and custom shows list slides too.
      if (sourcePart === main && ["extLst", "custShowLst"].includes(tag.name)) return true;
      const isEntry = ["sldId", "sldMasterId", "sldLayoutId"].includes(tag.name);
      return isEntry && !retainedParts.includes(findReferencedPart(tag, relationships) ?? "");
    });
    zip.replace(sourcePart, xml);
  }
  return view;
}

function isPageBreak(tag: Tag): boolean {
  return tag.name === "lastRenderedPageBreak" || (tag.name === "br" && getAttribute(tag, "type") === "page");
}
