import { ProofsheetError } from "../../common/errors.ts";
import type { Size } from "../../common/geometry.ts";
import { createPageNotFoundError, type Raster } from "../../common/image-spec.ts";
import type { FileMetadata } from "../../common/metadata.ts";
import type { Source } from "../../common/source.ts";
import { BlockCache } from "./block-cache.ts";
import type { Pdfium } from "./instance.ts";
import { findMissingContent, isTextOnlyPage, type MissingContent } from "./missing-glyphs.ts";

/** PDFium constants, from fpdfview.h. */
const [ERR_PASSWORD, ERR_SECURITY] = [4, 5];
const BITMAP_BGR = 2;
const [ANNOT, REVERSE_BYTE_ORDER] = [0x01, 0x10];

/** A file's length is 32 bits wide in WebAssembly. */
export const MAX_PDF_BYTES = 2 ** 32 - 1;

/** A page that is loaded and parsed. */
export interface PdfPage {
  missingContent: MissingContent;
  /** Whether it contains only text, none of which is in a layer or other marked content. */
  isTextOnly(): boolean;
  /**
   * Renders on white. With `fullSize`, the page is scaled to that size and cropped to its top-left region of `size`.
   */
  render(size: Size, fullSize?: Size): Raster;
}

/** An open PDF. Any error other than a `ProofsheetError` invalidates the entire PDFium instance. */
export class PdfDocument {
  readonly blocks: BlockCache;
  readonly #handle: number;
  /** An `FPDF_FILEACCESS`, followed by space for an `FS_SIZEF`. */
  readonly #fileAccess: number;
  #form?: { info: number; handle: number };

  constructor(
    private readonly pdfium: Pdfium,
    source: Source,
  ) {
    const { api } = pdfium;
    this.blocks = new BlockCache(source);
    // Mail and web servers prepend extra bytes to the header, and PDFium skips only 1 KiB of it.
    const start = Math.max(0, this.blocks.getBlock(0).indexOf("%PDF-"));
    this.#fileAccess = api.malloc(20);
    const reader = pdfium.addReader(this.#fileAccess, (offset, target) =>
      this.blocks.copy(start + offset, target),
    );
    const access = pdfium.getHeapView(this.#fileAccess, 12);
    for (const [index, field] of [source.size - start, reader, this.#fileAccess].entries())
      access.writeUInt32LE(field, index * 4);
    this.#handle = api.FPDF_LoadCustomDocument(this.#fileAccess, 0 as never);
    if (this.#handle && this.pageCount > 0) return;
    const isEncrypted = !this.#handle && [ERR_PASSWORD, ERR_SECURITY].includes(api.FPDF_GetLastError());
    this.close();
    if (isEncrypted) throw new ProofsheetError("encrypted", "The PDF needs a password.");
    throw createCorruptPdfError();
  }

  get pageCount(): number {
    return this.pdfium.api.FPDF_GetPageCount(this.#handle);
  }

  readMetadata(): FileMetadata {
    const { api, readUtf16, internString } = this.pdfium;
    const readMetaText = (key: string) =>
      readUtf16((...buffer) => api.FPDF_GetMetaText(this.#handle, internString(key), ...buffer)).trim();
    const [title, author] = [readMetaText("Title"), readMetaText("Author")];
    const { width, height } = this.getPageSize(1);
    const roundPoints = (points: number) => Math.round(points * 100) / 100;
    const size = { width: roundPoints(width), height: roundPoints(height) };
    return { pages: this.pageCount, ...size, ...(title && { title }), ...(author && { author }) };
  }

  /** Returns the size of the oriented crop box, in points. The page's content is not read. */
  getPageSize(pageNumber: number): Size {
    if (pageNumber > this.pageCount) throw createPageNotFoundError(pageNumber, this.pageCount);
    const pointer = this.#fileAccess + 12;
    if (!this.pdfium.api.FPDF_GetPageSizeByIndexF(this.#handle, pageNumber - 1, pointer))
      throw createCorruptPdfError();
    const size = this.pdfium.getHeapView(pointer, 8);
    const [width, height] = [size.readFloatLE(0), size.readFloatLE(4)];
    if (!(width > 0 && height > 0)) throw createCorruptPdfError();
    return { width, height };
  }

  withPage<Result>(pageNumber: number, callback: (page: PdfPage) => Result): Result {
    const { api } = this.pdfium;
    const form = this.#openForm();
    const page = api.FPDF_LoadPage(this.#handle, pageNumber - 1);
    if (!page) throw createCorruptPdfError();
    api.FORM_OnAfterLoadPage(page, form);
    const result = callback({
      missingContent: findMissingContent(this.pdfium, page, form),
      isTextOnly: () => isTextOnlyPage(api, page),
      render: (size, fullSize = size) => this.#renderPage(page, form, size, fullSize),
    });
    api.FORM_OnBeforeClosePage(page, form);
    api.FPDF_ClosePage(page);
    return result;
  }

  close(): void {
    const { api } = this.pdfium;
    if (this.#form) {
      api.PDFiumExt_ExitFormFillEnvironment(this.#form.handle);
      api.PDFiumExt_CloseFormFillInfo(this.#form.info);
    }
    api.FPDF_CloseDocument(this.#handle);
    this.pdfium.removeReader(this.#fileAccess);
    api.free(this.#fileAccess);
  }

  /** Form fields are rendered only through the form-fill environment, even in a document that declares no form. */
  #openForm(): number {
    const { api } = this.pdfium;
    if (!this.#form) {
      const info = api.PDFiumExt_OpenFormFillInfo();
      this.#form = { info, handle: api.PDFiumExt_InitFormFillEnvironment(this.#handle, info) };
    }
    return this.#form.handle;
  }

  #renderPage(page: number, form: number, { width, height }: Size, fullSize: Size): Raster {
    const { api, getHeapView } = this.pdfium;
    const length = width * height * 3;
    const pixels = api.malloc(length);
    getHeapView(pixels, length).fill(255);
    const bitmap = api.FPDFBitmap_CreateEx(width, height, BITMAP_BGR, pixels, width * 3);
    if (!bitmap) throw new Error(`PDFium could not allocate a ${width}x${height} bitmap.`);
    // The left, top, width, height, rotation and flags.
    const renderOptions = [0, 0, fullSize.width, fullSize.height, 0, ANNOT | REVERSE_BYTE_ORDER] as const;
    api.FPDF_RenderPageBitmap(bitmap, page, ...renderOptions);
    api.FPDF_FFLDraw(form, bitmap, page, ...renderOptions);
    const data = Buffer.from(getHeapView(pixels, length));
    api.FPDFBitmap_Destroy(bitmap);
    api.free(pixels);
    return { data, width, height, channels: 3 };
  }
}

export function createCorruptPdfError(cause?: unknown): ProofsheetError {
  return new ProofsheetError("corrupt", "The PDF is corrupt or truncated.", { cause });
}
