import type { OfficeApplication } from "../../engines/libreoffice/request.ts";
import {
  type ElementEdit,
  findTags,
  getAttribute,
  getLeadingText,
  rewriteXml,
  scanXml,
  type Tag,
} from "../../parsers/xml.ts";
import { canFetchData, LIVE_FIELDS } from "./document.ts";
import type { Package } from "./package.ts";
import { readRelationships, writeRelationships } from "./relationships.ts";

/** The part kinds that affect rendering. Embedded objects, macros, media, fonts and data links are excluded. */
const renderedKinds = new Set([
  ...["officeDocument", "core-properties", "extended-properties", "theme", "themeOverride", "styles"],
  ...["settings", "fontTable", "numbering", "header", "footer", "footnotes", "endnotes"],
  ...["customXml", "customXmlProps", "worksheet", "chartsheet", "sharedStrings", "table", "ctrlProp"],
  ...["slide", "slideLayout", "slideMaster", "tableStyles", "drawing", "vmlDrawing", "image"],
  ...["chart", "chartUserShapes", "diagramData", "diagramLayout", "diagramQuickStyle", "diagramColors"],
  ...["diagramDrawing", "document", "masters", "master", "pages", "page"],
]);
/** These kinds are needed only if the remaining XML of their source part still references them. */
const referencedKinds = new Set(["image", "chart", "hyperlink"]);

/** The elements that load external data, hold comments or matter only for editing. */
const droppedFromText = new Set([
  ...["altChunk", "attachedTemplate", "mailMerge", "commentRangeStart", "commentRangeEnd"],
  ...["commentReference", "embedRegular", "embedBold", "embedItalic", "embedBoldItalic"],
]);
const droppedFromSheets = new Set([
  ...["externalReferences", "pivotCaches", "hyperlinks", "oleObjects", "controls", "legacyDrawing"],
  ...["customWorkbookViews", "bookViews", "pane", "selection", "dataValidations", "rowBreaks", "colBreaks"],
]);
const droppedFromSlides = new Set(["timing", "embeddedFontLst", "notesMasterIdLst", "handoutMasterIdLst"]);
/** A sheet view retains these attributes, but not its zoom or its page-break view. */
const RETAINED_SHEET_VIEW_ATTRIBUTES = ["workbookViewId", "showGridLines", "showZeros", "rightToLeft"];
const FORMULA = /^(f|formula|definedName|calculatedColumnFormula|totalsRowFormula)$/;
const LIVE_FIELD = new RegExp(`^\\s*(${LIVE_FIELDS})\\b`, "i");

/**
 * Copies every part that affects rendering. External addresses are in the relationship parts, which are regenerated.
 */
export async function sanitizeOoxml(zip: Package, application: OfficeApplication): Promise<Uint8Array> {
  const sanitizedParts = new Set<string>();

  async function copyLinkedParts(sourcePart: string, xml?: string): Promise<void> {
    const relationships = (await readRelationships(zip, sourcePart)).filter(({ id, kind, part }) => {
      if (referencedKinds.has(kind) && xml && !xml.includes(`${id}"`) && !xml.includes(`${id}'`))
        return false;
      return kind === "hyperlink" || (part !== undefined && renderedKinds.has(kind));
    });
    writeRelationships(zip, sourcePart, relationships);
    for (const { kind, part } of relationships) {
      // A relationships part is never copied verbatim, even if it is referenced as an image.
      if (!part || sanitizedParts.has(part) || /\.rels$/i.test(part)) continue;
      // An XML part is sanitized even if it was referenced as an image earlier.
      if (kind !== "image" && !/\.bin$/i.test(part)) await copyPart(part);
      else if (!zip.isInOutput(part)) {
        await zip.copyBinaryToOutput(part);
        await copyLinkedParts(part);
      }
    }
  }

  async function copyPart(part: string): Promise<void> {
    sanitizedParts.add(part);
    const xml = sanitizePart(await zip.readText(part), application);
    zip.addXmlToOutput(part, xml);
    await copyLinkedParts(part, xml);
  }

  await copyPart("[Content_Types].xml");
  await copyLinkedParts("");
  return zip.serializeOutput();
}

function sanitizePart(part: string, application: OfficeApplication): string {
  // This first pass turns a formula's comments and CDATA into plain text.
  const xml = application === "calc" && part.includes("<!") ? rewriteXml(part, () => undefined) : part;
  const emptyPlaceholderStarts = application === "impress" ? findEmptyPlaceholders(xml) : undefined;
  const edited = rewriteXml(xml, (tag) => {
    // Each has a PNG fallback.
    if (tag.name === "svgBlip") return "drop";
    if (application === "writer") return sanitizeTextTag(tag);
    if (application === "calc") return sanitizeSheetTag(tag, xml);
    return droppedFromSlides.has(tag.name) || emptyPlaceholderStarts?.has(tag.start) ? "drop" : undefined;
  });
  return application === "writer" ? disableFieldUpdates(edited) : edited;
}

/**
 * Returns the start offsets of empty placeholders, whose prompts LibreOffice would render. Those of layouts and masters
 * are retained for their styles.
 */
function findEmptyPlaceholders(xml: string): Set<number> {
  const starts = new Set<number>();
  let root: string | undefined;
  let [shape, isPlaceholder, hasContent] = [0, false, false];
  scanXml(xml, ({ name, opens, closes, start, textBefore }) => {
    root ??= name;
    if (name === "sp" && opens) [shape, isPlaceholder, hasContent] = [start, false, false];
    isPlaceholder ||= name === "ph";
    hasContent ||= name === "fld" || name === "blipFill" || (name === "t" && !opens && textBefore !== "");
    if (name === "sp" && closes && isPlaceholder && !hasContent) starts.add(shape);
    return root !== "sld";
  });
  return starts;
}

/** Also accepts tracked changes. Those are matched with Word's own prefix, since drawings have a moveTo too. */
function sanitizeTextTag({ name, fullName }: Tag): ElementEdit {
  if (droppedFromText.has(name) || /^w:(del|moveFrom|\w+PrChange)$/.test(fullName)) return "drop";
  return /^w:(ins|moveTo|move(From|To)Range(Start|End))$/.test(fullName) ? "unwrap" : undefined;
}

function sanitizeSheetTag(tag: Tag, xml: string): ElementEdit {
  if (droppedFromSheets.has(tag.name)) return "drop";
  if (FORMULA.test(tag.name) && !tag.closes) {
    const formula = getLeadingText(xml, tag);
    // A tag inside a formula could split a function name.
    if (canFetchData(formula) || !xml.startsWith(`</${tag.fullName}`, tag.end + formula.length))
      return "drop";
  }
  if (tag.name === "cfvo" && canFetchData(getAttribute(tag, "val") ?? "")) return "drop";
  return tag.name === "sheetView"
    ? tag.attributes.filter(({ name }) => RETAINED_SHEET_VIEW_ATTRIBUTES.includes(name))
    : undefined;
}

/** A recomputed field would follow its link, or count and refer to pages that the copy lacks. */
function disableFieldUpdates(xml: string): string {
  if (!/fldChar|instrText|fldSimple/.test(xml)) return xml;
  // A field's instruction may be spread over several runs, and fields nest.
  const openFields: { instruction: string }[] = [];
  const fieldByOffset = new Map<number, { instruction: string } | undefined>();
  for (const tag of findTags(xml, "fldChar", "instrText")) {
    const type = getAttribute(tag, "fldCharType");
    if (type === "begin") openFields.push({ instruction: "" });
    const field = type === "end" ? openFields.pop() : openFields.at(-1);
    if (field && !type) field.instruction += getLeadingText(xml, tag);
    fieldByOffset.set(tag.start, field);
  }
  return rewriteXml(xml, (tag) => {
    if (tag.name === "fldSimple")
      return LIVE_FIELD.test(getAttribute(tag, "instr") ?? "") ? undefined : "unwrap";
    const isFrozen =
      fieldByOffset.has(tag.start) && !LIVE_FIELD.test(fieldByOffset.get(tag.start)?.instruction ?? "");
    return isFrozen ? "drop" : undefined;
  });
}
