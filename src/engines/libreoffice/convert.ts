import { fstatSync } from "node:fs";
import { type FileHandle, open, rm } from "node:fs/promises";
import { join, parse } from "node:path";
import { getSystemErrorCode, ProofsheetError } from "../../common/errors.ts";
import { getArea, type Size } from "../../common/geometry.ts";
import type { Raster } from "../../common/image-spec.ts";
import type { Source } from "../../common/source.ts";
import { readRangeSync } from "../../platform/pin-path.ts";
import type { EngineContext } from "../context.ts";
import type { PdfDocument } from "../pdfium/document.ts";
import { withDocument } from "../pdfium/open.ts";
import { toUnexpectedExitError } from "../persistent-process.ts";
import { assertProgramWorks, runProgram } from "../process.ts";
import { createCannotOpenError, type Installation } from "./installation.ts";
import { createProfile, type OfficeProfile } from "./profile.ts";
import {
  type OfficeDocument,
  type PaintView,
  type SanitizedDocument,
  SHEET_TWIPS_PER_CSS_PIXEL,
  TWIPS_PER_POINT,
} from "./request.ts";

type ExportOptions = Pick<SanitizedDocument, "application" | "needsAllPages" | "sheets">;

let profile: OfficeProfile | undefined;

/**
 * The slow fallback for systems where LibreOfficeKit does not load: one `soffice` run per document, then PDFium
 * for each page.
 */
export async function openViaPdf(
  path: string,
  copy: ExportOptions,
  installation: Installation,
  context: EngineContext,
): Promise<OfficeDocument> {
  const pdf = await convertToPdf(path, copy, installation, context);
  const { fd } = pdf.handle;
  const readSync = (position: number, length: number) => readRangeSync(fd, position, length);
  const source = { readSync, size: fstatSync(fd).size, path: pdf.path, changeToken: "" } as Source;
  // LibreOffice has exited, and its memory is still reserved.
  const reservedContext = { reserveMemory: async () => {} };
  const close = () => pdf.handle.close().finally(() => rm(pdf.path, { force: true }));
  const sizes = await withDocument(source, reservedContext, (document) =>
    Array.from({ length: document.pageCount }, (_, part) => document.getPageSize(part + 1)),
  ).catch(async (error) => {
    await close();
    throw error;
  });

  function paintView({ part, size, density }: PaintView): Promise<Raster> {
    const { width, height } = sizes[part] as Size;
    const toPixels = (points: number) =>
      Math.ceil((points * density * TWIPS_PER_POINT) / SHEET_TWIPS_PER_CSS_PIXEL);
    const fullSize =
      copy.application === "calc" ? { width: toPixels(width), height: toPixels(height) } : size;
    const renderPage = (document: PdfDocument) =>
      document.withPage(part + 1, ({ render }) => render(size, fullSize));
    return withDocument(source, reservedContext, renderPage, 3 * getArea(size));
  }

  return {
    parts: [...sizes.keys()],
    isOpen: () => true,
    measure: async (part) => sizes[part] as Size,
    paint: paintView,
    close,
  };
}

async function convertToPdf(
  path: string,
  copy: ExportOptions,
  installation: Installation,
  context: EngineContext,
): Promise<{ path: string; handle: FileHandle }> {
  profile ??= await createProfile(installation, context);
  const { dir, name } = parse(path);
  const pdfPath = join(dir, `${name}.pdf`);
  const baseArgs = [`-env:UserInstallation=${profile.url}`, "--headless", "--norestore", "--nolockcheck"];
  const args = [...baseArgs, "--convert-to", buildExportFilter(copy), "--outdir", dir, path];
  const options = { env: profile.env };
  try {
    const exit = await runProgram("soffice", args, context, options);
    if (exit.exitCode > 128) throw toUnexpectedExitError(exit);
    // It exits with 0 whether or not it could read the document.
    const handle = await open(pdfPath).catch((error) => {
      throw getSystemErrorCode(error) === "ENOENT" ? createCannotOpenError(exit.stderr) : error;
    });
    return { path: pdfPath, handle };
  } catch (error) {
    await rm(pdfPath, { force: true });
    if (error instanceof ProofsheetError && error.code === "corrupt")
      await assertProgramWorks("soffice", [...baseArgs, "--terminate_after_init"], context, options);
    throw error;
  }
}

/** Makes the PDF's pages match the kit's parts. `SinglePageSheets` includes hidden sheets. */
function buildExportFilter({ application, needsAllPages, sheets }: ExportOptions): string {
  const filterOptions = {
    ExportHiddenSlides: true,
    IsSkipEmptyPages: application === "writer" || !sheets,
    ...(sheets ? { SinglePageSheets: true } : !needsAllPages && { PageRange: "1" }),
  };
  const toProperty = (value: unknown) => ({ type: typeof value, value: `${value}` });
  const properties = Object.entries(filterOptions).map(([name, value]) => [name, toProperty(value)]);
  return `pdf:${application}_pdf_Export:${JSON.stringify(Object.fromEntries(properties))}`;
}
