import type { OfficeApplication, SheetView } from "../../engines/libreoffice/request.ts";
import {
  dropElements,
  findTags,
  formatClosingTags,
  getAttribute,
  scanXml,
  type Tag,
  type XmlReader,
} from "../../parsers/xml.ts";
import { createPageFullDetector, getSheetForPage } from "./document.ts";
import type { Package } from "./package.ts";
import { createOdfSlideCollector, listVisibleSlides, type OdfSlide } from "./slides.ts";

/** The depth of a top-level element: inside `document-content`, `body`, and `text`, `spreadsheet` or `presentation`. */
const TOP_LEVEL = 3;
const ROW_BATCH_SIZE = 100;
const CONTENT = /<(text:p|draw:)|:formula=/;

interface Sheet extends SheetView {
  /** The sheet's first rows, as a complete document body. */
  body: string;
}

/** Truncates the content after its first page or visible slide, or reduces a workbook to sheet number `page`. */
export async function trimOdf(
  zip: Package,
  application: OfficeApplication,
  rows: number,
  page: number,
): Promise<SheetView | undefined> {
  const { reader, styles } = await readToBody(zip);
  if (application === "calc") {
    const { body } = await getSheetForPage(page, iteratePageSheets(reader, styles, rows));
    zip.replace("content.xml", styles + body);
    return { index: 0 };
  }
  if (application === "writer") {
    const isLast = createPageFullDetector(reader.openNames, ({ name }) => name === "soft-page-break");
    zip.replace("content.xml", styles + (await reader.readUntil(isLast)) + reader.closeToDepth(0));
    return undefined;
  }
  const { slides, visitTag } = createOdfSlideCollector();
  scanXml(styles, visitTag);
  const body = await reader.readUntil((tag) => {
    visitTag(tag);
    return tag.name === "page" && tag.closes && !slides.at(-1)?.isHidden;
  });
  zip.replace("content.xml", styles + body + reader.closeToDepth(0));
  await dropOtherMasters(zip, slides.at(-1)?.masterName);
  return listVisibleSlides(slides)?.[0];
}

export async function listSheets(zip: Package): Promise<SheetView[]> {
  const { reader, styles } = await readToBody(zip);
  const views = [];
  for await (const { index } of iteratePageSheets(reader, styles, 1)) views.push({ index });
  return views;
}

/** Lists the slides or drawing pages, including hidden ones. */
export async function listSlides(zip: Package): Promise<OdfSlide[]> {
  const { slides, visitTag } = createOdfSlideCollector();
  await zip.openReader("content.xml").skipUntil((tag) => {
    visitTag(tag);
    return false;
  });
  return slides;
}

async function readToBody(zip: Package) {
  const reader = zip.openReader("content.xml");
  const styles = await reader.readUntil(
    () => reader.openNames.length === TOP_LEVEL && /:body$/.test(reader.openNames[1] ?? ""),
  );
  return { reader, styles };
}

async function dropOtherMasters(zip: Package, master: string | undefined): Promise<void> {
  if (!master || !zip.has("styles.xml")) return;
  const isOtherMaster = (tag: Tag) =>
    ["master-page", "handout-master"].includes(tag.name) && getAttribute(tag, "name") !== master;
  zip.replace("styles.xml", dropElements(await zip.readText("styles.xml"), isOtherMaster));
}

/** Yields the visible sheets that have content or, if there are none, one empty sheet. */
async function* iteratePageSheets(reader: XmlReader, styles: string, rows: number): AsyncGenerator<Sheet> {
  const end = formatClosingTags(reader.openNames);
  const hiddenStyles = findTags(styles, "style", "table-properties").flatMap((tag, index, tags) =>
    getAttribute(tag, "display") === "false" ? (getAttribute(tags[index - 1], "name") ?? []) : [],
  );
  const isInSheet = () => reader.openNames.length > TOP_LEVEL;
  const readRows = async (count: number) => {
    const isFull = createRowLimitDetector(count);
    return isInSheet() ? reader.readUntil((tag) => !isInSheet() || isFull(tag)) : "";
  };
  let [prefixXml, isEmpty] = ["", true];
  let firstSheet: Sheet | undefined;
  for (let index = 0; ; index++) {
    let table: Tag | undefined;
    const leadingXml = await reader.readUntil((tag) => {
      // A DDE link keeps its values in a table too, but at a greater depth.
      if (tag.name === "table" && reader.openNames.length === TOP_LEVEL + Number(!tag.closes)) table = tag;
      return table !== undefined || reader.openNames.length < TOP_LEVEL;
    });
    if (!table) break;
    const tableStart = table.start - table.end;
    if (index === 0) prefixXml = leadingXml.slice(0, tableStart);
    if (!hiddenStyles.includes(getAttribute(table, "style-name") ?? "")) {
      const topRowsXml = await readRows(rows);
      const closingTags = formatClosingTags(reader.openNames.slice(TOP_LEVEL));
      const body = prefixXml + leadingXml.slice(tableStart) + topRowsXml + closingTags + end;
      const sheet = { index, body };
      // Whether a sheet counts as a page must not depend on `rows`.
      let hasContent = CONTENT.test(topRowsXml);
      while (!hasContent && isInSheet()) hasContent = CONTENT.test(await readRows(ROW_BATCH_SIZE));
      firstSheet ??= sheet;
      isEmpty &&= !hasContent;
      if (hasContent) yield sheet;
    }
    if (isInSheet()) await reader.skipUntil(() => !isInSheet());
  }
  if (isEmpty) yield firstSheet ?? { index: 0, body: prefixXml + end };
}

/** Returns a predicate that is true after `rows` rows. Hidden rows count fractionally, so that they are bounded too. */
function createRowLimitDetector(rows: number): (tag: Tag) => boolean {
  let [rowCount, isHidden] = [0, false];
  return (tag) => {
    const { name, opens, closes } = tag;
    if (name !== "table-row") return false;
    if (opens) isHidden = /collapse|filter/.test(getAttribute(tag, "visibility") ?? "");
    if (closes) rowCount += isHidden ? 0.002 : 1;
    return closes && rowCount >= rows;
  };
}
