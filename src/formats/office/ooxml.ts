import type { FileMetadata } from "../../common/metadata.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { findTags, getAttribute } from "../../parsers/xml.ts";
import {
  canCallIndirect,
  createCorruptDocumentError,
  createUnsupportedDocumentError,
  type OfficeDocument,
  SMALL_WORKBOOK_BYTES,
} from "./document.ts";
import { sanitizeOoxml } from "./ooxml-sanitize.ts";
import { readSlides, trimPresentation, trimText } from "./ooxml-trim.ts";
import type { Package } from "./package.ts";
import { readCoreProperties } from "./properties.ts";
import { findLinkedPart } from "./relationships.ts";
import { countVisibleSlides, listVisibleSlides, type Slide } from "./slides.ts";
import { listPages, readWorkbook } from "./xlsx-sheets.ts";
import { resolveFormulas, trimWorkbook } from "./xlsx-trim.ts";

type Content = Omit<OfficeDocument, "memory" | "sanitize" | "readMetadata"> & {
  extension: string;
  readMetadata?(): Promise<FileMetadata>;
};

/** OOXML lengths are in English Metric Units. */
const EMUS_PER_POINT = 12_700;

/** Opens an Office Open XML package, as Word, Excel and PowerPoint have saved since 2007. */
export async function openOoxml(zip: Package, context: DecodeContext): Promise<OfficeDocument> {
  const main = await findLinkedPart(zip, "", "officeDocument");
  if (!main) throw createCorruptDocumentError("The package has no main part.");
  const { extension, readMetadata, ...content } = await openContent(zip, main, context);
  const { application } = content;
  return {
    ...content,
    memory: zip.memory,
    readMetadata: async () => ({ ...(await readCoreProperties(zip)), ...(await readMetadata?.()) }),
    async sanitize() {
      const bytes = await sanitizeOoxml(zip, application);
      // A workbook's binary parts are copied unmodified.
      const hasIndirectCall = (name: string, part: Buffer) => /\.bin$/i.test(name) && canCallIndirect(part);
      const mayOpenFiles = application === "calc" && zip.hasOutputPart(hasIndirectCall);
      return { extension, application, bytes, mayOpenFiles };
    },
  };
}

async function openContent(zip: Package, main: string, context: DecodeContext): Promise<Content> {
  if (/^xl\/.*\.bin$/i.test(main))
    return { extension: "xlsb", application: "calc", trim: async () => undefined };
  const root = (await zip.readRootTag(main))?.name;
  if (root === "document")
    return { extension: "docx", application: "writer", trim: () => trimText(zip, main) };
  if (root === "presentation") {
    return {
      extension: "pptx",
      application: "impress",
      trim: () => trimPresentation(zip, main),
      prepareAllSheets: async () => listVisibleSlides(await readSlides(zip, main)),
      readMetadata: async () => parseSlideMetadata(await zip.readText(main), await readSlides(zip, main)),
    };
  }
  if (root !== "workbook") throw createUnsupportedDocumentError();
  const workbook = await readWorkbook(zip, main);
  return {
    extension: "xlsx",
    application: "calc",
    isLargeWorkbook: workbook.size > SMALL_WORKBOOK_BYTES,
    trim: (rows, page) => trimWorkbook(workbook, rows, page, context),
    prepareAllSheets: () => resolveFormulas(workbook).then(() => listPages(workbook)),
    readMetadata: async () => ({ pages: (await listPages(workbook)).length }),
  };
}

function parseSlideMetadata(presentation: string, slides: Slide[]): FileMetadata {
  const [size] = findTags(presentation, "sldSz");
  const readPoints = (name: string) => Number(getAttribute(size, name)) / EMUS_PER_POINT;
  return { pages: countVisibleSlides(slides), width: readPoints("cx"), height: readPoints("cy") };
}
