// PDFium renders a page unless it would omit content or cannot read the file. Poppler is the fallback.
import { ignoreUnlessRetryable } from "../../common/decode-errors.ts";
import { fitInside, getArea } from "../../common/geometry.ts";
import type { PictureSpec } from "../../common/image-spec.ts";
import type { Source } from "../../common/source.ts";
import { MAX_PDF_BYTES } from "../../engines/pdfium/document.ts";
import { withDocument } from "../../engines/pdfium/open.ts";
import { findProgram } from "../../engines/programs.ts";
import type { DecodeContext, Decoder } from "../../image/decoder.ts";
import { createImageFromRaster } from "../../image/raster.ts";
import { requireFontsFor } from "./fonts.ts";
import { readIllustratorThumbnail } from "./illustrator.ts";

export const decodeImage: Decoder["decodeImage"] = async (source, spec, context) => {
  // A corrupt file is handled by `renderPage`, which has a fallback engine.
  const thumbnail =
    spec.page === 1 && (await readIllustratorThumbnail(source, context).catch(ignoreUnlessRetryable));
  if (thumbnail) return (await import("../embedded-image.ts")).decodeEmbedded(thumbnail, spec, context);
  return createImageFromRaster(await renderPage(source, spec, context));
};

export const readMetadata: Decoder["readMetadata"] = async (source, context) =>
  source.size > MAX_PDF_BYTES ? {} : withDocument(source, context, (document) => document.readMetadata());

async function renderPage(source: Source, { page, box }: PictureSpec, context: DecodeContext) {
  const hasPoppler = () => findProgram("pdftoppm", context.settings) !== undefined;
  let characters: string[] = [];
  if (source.size <= MAX_PDF_BYTES) {
    try {
      const points = await withDocument(source, context, (document) => document.getPageSize(page));
      const size = fitInside(points, box, { enlarge: true });
      box = size;
      const raster = await withDocument(
        source,
        context,
        (document) =>
          document.withPage(page, ({ missingContent, render }) => {
            characters = missingContent.characters;
            const needsPoppler =
              characters.length > 0 || (missingContent.hasUnrenderedAnnotation && hasPoppler());
            return needsPoppler ? undefined : render(size);
          }),
        getArea(size) * 3,
      );
      if (raster) return raster;
    } catch (error) {
      // Poppler repairs different corruption than PDFium, and never holds an entire scan in memory.
      if (!hasPoppler()) throw error;
      ignoreUnlessRetryable(error);
    }
  }
  if (characters.length > 0) await requireFontsFor(characters, context);
  const poppler = await import("../../engines/poppler.ts");
  return poppler.renderPage(await source.onDisk(), page, box, context);
}
