// LibreOffice never receives the user's bytes, only a copy: trimmed for speed if one page is enough, and sanitized for
// safety.
import { ProofsheetError } from "../../common/errors.ts";
import { getArea } from "../../common/geometry.ts";
import type { PictureSpec } from "../../common/image-spec.ts";
import type { FileMetadata } from "../../common/metadata.ts";
import type { Source } from "../../common/source.ts";
import { loadSanitizedDocument, startKit } from "../../engines/libreoffice/render.ts";
import { TYPICAL_OFFICE_MEMORY_BYTES } from "../../engines/libreoffice/request.ts";
import type { DecodeContext, Decoder } from "../../image/decoder.ts";
import { createImageFromRaster } from "../../image/raster.ts";
import type { OfficeDocument } from "./document.ts";
import { cacheDocument, evictDocuments, type LoadedDocument, takeCachedDocument } from "./document-cache.ts";

/** For LibreOfficeKit's tile and our copy of it. */
const MEMORY_PER_PIXEL = 8;
/** An image up to this size fits in the format's typical memory. */
const TYPICAL_PIXEL_COUNT = 4_000_000;

/** The parsers take 100 ms to load, which overlaps with LibreOfficeKit's startup. */
const loadParsers = () => import("./open.ts");

export const decodeImage: Decoder["decodeImage"] = async (source, spec, context) => {
  const { raster, isSheet } = await renderPage(source, spec, context);
  // A larger box shows more of a sheet's cells instead of enlarging the same ones.
  return {
    ...createImageFromRaster(raster),
    ...(isSheet && { renderForSpec: (otherSpec) => decodeImage(source, otherSpec, context) }),
  };
};

export const readMetadata: Decoder["readMetadata"] = async (source, context) => {
  const document = await (await loadParsers()).openDocument(source, context);
  const metadata = await document.readMetadata();
  return metadata.pages !== undefined
    ? metadata
    : { ...metadata, ...(await measureLayout(source, document, context)) };
};

async function renderPage(source: Source, spec: PictureSpec, context: DecodeContext) {
  const renderFromFullCopy = (loaded: LoadedDocument) =>
    renderLoadedPage(loaded, spec, context).finally(() => cacheDocument(source, loaded));
  // The first page always comes from a trimmed copy, so that its image does not depend on earlier requests.
  const cached = spec.page > 1 && (await takeCachedDocument(source));
  if (cached) return renderFromFullCopy(cached);

  await startKit(context);
  const { openDocument, createTrimmedCopy } = await loadParsers();
  const document = await openDocument(source, context);
  if (spec.page > 1 && !document.isLargeWorkbook)
    return renderFromFullCopy(await loadFullCopy(document, context));
  await evictDocuments(0, { willCache: false });
  const copy = await loadSanitizedDocument(await createTrimmedCopy(document, spec), context);
  return renderLoadedPage({ copy, memory: 0 }, { ...spec, page: 1 }, context).finally(copy.close);
}

async function renderLoadedPage(
  { copy, memory }: LoadedDocument,
  { page, box, density }: PictureSpec,
  context: DecodeContext,
) {
  const size = await copy.getRenderSize(page, box);
  if (getArea(size) > TYPICAL_PIXEL_COUNT)
    await context.reserveMemory(TYPICAL_OFFICE_MEMORY_BYTES + memory + MEMORY_PER_PIXEL * getArea(size));
  return { raster: await copy.renderPage(page, size, density), isSheet: copy.application === "calc" };
}

async function loadFullCopy(document: OfficeDocument, context: DecodeContext): Promise<LoadedDocument> {
  const { memory } = document;
  await context.reserveMemory(TYPICAL_OFFICE_MEMORY_BYTES + memory);
  await evictDocuments(memory, { willCache: true });
  await startKit(context);
  return {
    memory,
    copy: await loadSanitizedDocument(await (await loadParsers()).createFullCopy(document), context),
  };
}

/** Only layout determines a text document's page count. The count that the authoring program saved often differs. */
async function measureLayout(
  source: Source,
  document: OfficeDocument,
  context: DecodeContext,
): Promise<FileMetadata> {
  const loaded =
    (await takeCachedDocument(source)) ?? (await loadFullCopy(document, context).catch(ignoreTooLarge));
  if (!loaded) return {};
  const size = await loaded.copy.measurePage(1).finally(() => cacheDocument(source, loaded));
  return { pages: loaded.copy.pageCount, ...size };
}

/** A document that is too large to load in full still has its other metadata. */
function ignoreTooLarge(error: unknown): undefined {
  if (!(error instanceof ProofsheetError) || error.code !== "too-large" || error.retryable) throw error;
}
