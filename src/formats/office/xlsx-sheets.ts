import { MiB } from "../../common/units.ts";
import type { SheetView } from "../../engines/libreoffice/request.ts";
import { dropElements, findTags, getAttribute, type Tag } from "../../parsers/xml.ts";
import type { Package } from "./package.ts";
import { findReferencedPart, readRelationships } from "./relationships.ts";

export interface Workbook {
  zip: Package;
  /** The name of its main part, and that part's XML. */
  main: string;
  xml: string;
  sheets: Sheet[];
  /** Total size of all its sheets' XML, in bytes. */
  size: number;
}

export interface Sheet {
  /** The sheet's tag in the workbook's sheet list. `index` is its position there. */
  entry: Tag;
  index: number;
  part: string;
  isChart: boolean;
}

/** The width of a chart sheet. A twip is 1/20 of a point. */
const CHART_SHEET_TWIPS = 15_000;
const CONTENT = /<(\w+:)?(v|is|f|drawing)[\s>]/;
/** A sheet that starts with more formatting than this counts as empty. */
const MAX_CONTENT_SEARCH_BYTES = 8 * MiB;

export async function readWorkbook(zip: Package, main: string): Promise<Workbook> {
  const xml = dropElements(await zip.readText(main), ({ name }) => name === "extLst");
  const relationships = await readRelationships(zip, main);
  const sheetLinks = relationships.filter(({ kind }) => kind === "worksheet" || kind === "chartsheet");
  const charts = sheetLinks.filter(({ kind }) => kind === "chartsheet");
  const sheets = findTags(xml, "sheet").flatMap((entry, index) => {
    const part = findReferencedPart(entry, sheetLinks);
    return part ? { entry, index, part, isChart: findReferencedPart(entry, charts) !== undefined } : [];
  });
  return { zip, main, xml, sheets, size: sheets.reduce((sum, { part }) => sum + zip.getPartSize(part), 0) };
}

/** Yields the visible sheets that have content or, if there are none, one empty sheet. */
export async function* iteratePageSheets({ zip, sheets }: Workbook): AsyncGenerator<Sheet> {
  const visible = sheets.filter(({ entry }) => !/hidden/i.test(getAttribute(entry, "state") ?? ""));
  let isEmpty = true;
  for (const sheet of visible) {
    if (!(await zip.openReader(sheet.part).skipTo(CONTENT, MAX_CONTENT_SEARCH_BYTES))) continue;
    isEmpty = false;
    yield sheet;
  }
  if (isEmpty) yield* [...visible, ...sheets].slice(0, 1);
}

export async function listPages(workbook: Workbook): Promise<SheetView[]> {
  const views = [];
  for await (const sheet of iteratePageSheets(workbook)) views.push(toSheetView(sheet));
  return views;
}

export function toSheetView({ index, isChart }: Sheet): SheetView {
  return { index, width: isChart ? CHART_SHEET_TWIPS : undefined };
}
