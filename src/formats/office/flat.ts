// Documents that are one XML file: flat OpenDocument, and the XML of Word and Excel 2003.

import type { Source } from "../../common/source.ts";
import { MiB } from "../../common/units.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { assertMaxBytes } from "../../parsers/byte-limit.ts";
import { type ElementEdit, getAttribute, readXml, rewriteXml, scanXml, type Tag } from "../../parsers/xml.ts";
import {
  createCorruptDocumentError,
  createUnsupportedDocumentError,
  MEMORY_PER_BYTE,
  type OfficeDocument,
  reserveFullDocumentMemory,
} from "./document.ts";
import { getOdfKind } from "./odf.ts";
import { sanitizeOdfPart } from "./odf-sanitize.ts";
import { parseXmlProperties } from "./properties.ts";
import { countVisibleSlides, createOdfSlideCollector, listVisibleSlides } from "./slides.ts";

/** Flat documents are never trimmed, so the entire file is loaded. */
const MAX_XML_BYTES = 64 * MiB;
/** The elements that load external data, run code, embed objects or hold comments. A field shows its saved text. */
const droppedElements = new Set([
  ...["instrText", "fldChar", "docOleData", "docSuppData", "OLEObject", "ocx"],
  ...["attachedTemplate", "mailMerge", "subDoc", "frameset", "cfChunk", "bgPict", "movie", "scriptAnchor"],
  ...["Names", "NamedCell", "Comment", "QueryTable", "PivotTable", "PivotCache", "DataValidation", "SupBook"],
  ...["ConditionalFormatting", "MapInfo", "Binding"],
]);
const EXTERNAL_ATTRIBUTE = /^(Formula|ArrayRange|HRef|althref|dest|movie)$/;
/** The URL of an image embedded in a Word file. */
const EMBEDDED_IMAGE_URL = /^wordml:\/\/\w+\.\w+$/;

export async function openFlat(source: Source, context: DecodeContext): Promise<OfficeDocument> {
  assertMaxBytes("The XML", source.size, Math.min(MAX_XML_BYTES, context.settings.limits.archiveEntryBytes));
  const memory = MEMORY_PER_BYTE.xml * source.size;
  await reserveFullDocumentMemory(memory, context);
  const xml = await readXml(source).readRemaining();
  if (xml.includes("<!ENTITY")) throw createCorruptDocumentError("The document declares entities.");
  const root = findRootTag(xml);
  const { program, ...kind } = getFlatKind(root);
  const { slides, visitTag } = createOdfSlideCollector();
  if (["impress", "draw"].includes(kind.application)) scanXml(xml, visitTag);
  return {
    application: kind.application,
    memory,
    readMetadata: async () =>
      program ? {} : { ...parseXmlProperties(xml), ...(countVisibleSlides(slides) === 0 && { pages: 0 }) },
    trim: async () => listVisibleSlides(slides)?.[0],
    prepareAllSheets: async () => listVisibleSlides(slides),
    async sanitize() {
      // LibreOffice selects a filter by keywords near the start, so each copy must be safe as any of these kinds.
      const isInternalHref = (href: string) => !!program && EMBEDDED_IMAGE_URL.test(href);
      const sanitizedXml = sanitizeOdfPart(rewriteXml(xml, sanitizeOffice2003Tag), isInternalHref);
      const instruction = program ? `<?mso-application progid="${program}"?>` : "";
      const bytes = Buffer.from(`<?xml version="1.0" encoding="UTF-8"?>${instruction}${sanitizedXml}`);
      return { ...kind, bytes, hasUncheckedImages: true };
    },
  };
}

/** Also checks for the closing tag, since LibreOffice would show a truncated file as plain text. */
function findRootTag(xml: string): Tag {
  let root: Tag | undefined;
  scanXml(xml, (tag) => {
    root = tag;
    return true;
  });
  if (!root || !xml.includes(`</${root.fullName}`)) throw createCorruptDocumentError();
  return root;
}

type FlatKind = Pick<OfficeDocument, "application"> & { extension: string; program?: string };

function getFlatKind(root: Tag): FlatKind {
  if (root.name === "Workbook") return { extension: "xml", application: "calc", program: "Excel.Sheet" };
  if (root.name === "wordDocument")
    return { extension: "xml", application: "writer", program: "Word.Document" };
  if (root.name !== "document") throw createUnsupportedDocumentError();
  const { extension, application } = getOdfKind(getAttribute(root, "mimetype") ?? "");
  return { extension: `f${extension}`, application };
}

/** Also accepts tracked changes. */
function sanitizeOffice2003Tag(tag: Tag): ElementEdit {
  if (droppedElements.has(tag.name)) return "drop";
  if (tag.name === "fldSimple" || tag.fullName === "aml:content") return "unwrap";
  if (tag.name === "annotation" && getAttribute(tag, "type") === "Word.Insertion") return "unwrap";
  const retainedAttributes = tag.attributes.filter(({ name }) => !EXTERNAL_ATTRIBUTE.test(name));
  return retainedAttributes.length < tag.attributes.length ? retainedAttributes : undefined;
}
