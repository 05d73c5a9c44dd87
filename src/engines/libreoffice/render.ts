import { randomUUID } from "node:crypto";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { createEncryptedError } from "../../common/decode-errors.ts";
import { ProofsheetError } from "../../common/errors.ts";
import { type Box, fitInside, type Size } from "../../common/geometry.ts";
import { createPageNotFoundError, type Raster } from "../../common/image-spec.ts";
import { getConfinement, isFileSystemConfined } from "../../platform/sandbox/confine.ts";
import type { EngineContext } from "../context.ts";
import { findInstallation, requireApplication } from "./installation.ts";
import { getPersistentKit } from "./kit.ts";
import { getInputDirectory } from "./profile.ts";
import {
  type OfficeDocument,
  type SanitizedDocument,
  SHEET_TWIPS_PER_CSS_PIXEL,
  type SheetView,
} from "./request.ts";

/** An `SanitizedDocument` that LibreOffice has loaded. Page numbers start at 1. */
export interface RenderableDocument extends Pick<OfficeDocument, "isOpen" | "close"> {
  application: SanitizedDocument["application"];
  pageCount: number;
  /** In points. Returns `undefined` for a sheet, which has no intrinsic size. */
  measurePage(page: number): Promise<Size | undefined>;
  /** The size in pixels at which a page, a slide or a sheet's top-left region fills `box`. */
  getRenderSize(page: number, box: Box): Promise<Size>;
  renderPage(page: number, size: Size, density: number): Promise<Raster>;
}

/** Cairo's maximum surface size. */
const MAX_TILE_SIZE: Size = { width: 32_767, height: 32_767 };

let isKitUsable = true;

/**
 * Resolves once the LibreOfficeKit process is spawned, so that it initializes while the copy is prepared.
 * `loadSanitizedDocument` reports any failure.
 */
export async function startKit(context: EngineContext): Promise<void> {
  if (isKitUsable && findInstallation(context.settings).kitPath)
    await getPersistentKit(context).catch(() => {});
}

export async function loadSanitizedDocument(
  copy: SanitizedDocument,
  context: EngineContext,
): Promise<RenderableDocument> {
  // Nothing that outlives this call may reference `copy.bytes`.
  const { application, sheets } = copy;
  const { parts, isOpen, measure, paint, close } = await openCopy(copy, context);
  const views: SheetView[] = sheets ?? parts.map((index) => ({ index }));

  function getPageView(page: number): SheetView {
    const view = views[page - 1];
    if (!view) throw createPageNotFoundError(page, views.length);
    return view;
  }

  async function measurePage(page: number): Promise<Size | undefined> {
    const { index } = getPageView(page);
    return application === "calc" ? undefined : measure(index);
  }

  return {
    application,
    pageCount: views.length,
    isOpen,
    close,
    measurePage,
    async getRenderSize(page, box) {
      const size = await measurePage(page);
      return fitInside(size ? fitInside(size, box, { enlarge: true }) : box, MAX_TILE_SIZE);
    },
    renderPage(page, size, density) {
      const { index: part, width } = getPageView(page);
      const viewDensity = width ? (SHEET_TWIPS_PER_CSS_PIXEL * size.width) / width : density;
      return paint({ part, size, density: viewDensity });
    },
  };
}

async function openCopy(
  { bytes, ...copy }: SanitizedDocument,
  context: EngineContext,
): Promise<OfficeDocument> {
  const installation = findInstallation(context.settings);
  requireApplication(copy.application, installation);
  const isSandboxed = isFileSystemConfined(getConfinement());
  if (copy.hasUncheckedImages && !installation.servicesPath && !isSandboxed) {
    const message =
      "This format needs a sandbox, or programs.soffice set to LibreOffice's own program and not a wrapper.";
    throw new ProofsheetError("unsupported", message);
  }
  if (copy.mayOpenFiles && !isSandboxed) {
    const message =
      "This workbook's formulas could open other files, so it needs a sandbox. Save it as xlsx instead.";
    throw new ProofsheetError("unsupported", message);
  }
  // Several documents are open at once, and one must not be able to guess the URL of another.
  const path = join(getInputDirectory(context), `${randomUUID()}.${copy.extension}`);
  const removeCopy = () => rm(path, { force: true });
  try {
    await mkdir(getInputDirectory(context), { recursive: true });
    await writeFile(path, bytes);
    const kit =
      installation.kitPath && isKitUsable ? await waitForKit(context).catch(handleKitStartError) : undefined;
    const document = await (kit
      ? kit.openDocument(path, copy)
      : import("./convert.ts").then(({ openViaPdf }) => openViaPdf(path, copy, installation, context)));
    return { ...document, close: () => document.close().finally(removeCopy) };
  } catch (error) {
    await removeCopy();
    const isLoadError = error instanceof ProofsheetError && error.code === "corrupt" && !error.retryable;
    throw copy.mayBeEncrypted && isLoadError ? createEncryptedError() : error;
  }
}

async function waitForKit(context: EngineContext) {
  const kit = await getPersistentKit(context);
  await kit.ready;
  return kit;
}

/** Disables the kit if it crashed before loading a document, or if the optional koffi package is missing. */
function handleKitStartError(error: unknown): undefined {
  if (!(error instanceof ProofsheetError)) throw error;
  if (error.retryable !== "crashed" && error.code !== "converter-missing") throw error;
  isKitUsable = false;
}
