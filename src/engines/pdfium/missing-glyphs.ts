// Detects what PDFium would omit from a page, since it reports nothing itself.
import type { Pdfium, PdfiumApi } from "./instance.ts";

export interface MissingContent {
  /** The characters that have no glyph in the file or in PDFium's built-in Latin fonts. */
  characters: string[];
  /** Whether an annotation has no appearance stream, and is of a subtype for which PDFium generates none. */
  hasUnrenderedAnnotation: boolean;
}

/** PDFium constants, from fpdf_edit.h, fpdf_annot.h and fpdf_formfill.h. */
const [TEXT_OBJECT, FORM_OBJECT] = [1, 5];
const INVISIBLE = 3;
const [FREE_TEXT, LINE, POLYGON, POLYLINE, WIDGET] = [3, 4, 7, 8, 20];
const HIDDEN_OR_NO_VIEW = 0x02 | 0x20;
const [COMBO_BOX, LIST_BOX, TEXT_FIELD] = [4, 5, 6];

/** Spaces and control characters have no glyph, and private-use code points are the bullets of symbol fonts. */
const NON_PRINTING = /[\p{Z}\p{C}]/u;
/** The characters outside WinAnsiEncoding. */
const NON_WIN_ANSI = /[^\0-\xff€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]/gu;
/** PDFium has these two fonts built in, and their characters may have no Unicode mapping. */
const SYMBOL_FONT = /^(Symbol|ZapfDingbats)/;

export function findMissingContent(pdfium: Pdfium, page: number, form: number): MissingContent {
  const { api } = pdfium;
  let characters = findMissingInContent(pdfium, page);
  let hasUnrenderedAnnotation = false;
  for (const annotation of listChildren(page, api.FPDFPage_GetAnnotCount, api.FPDFPage_GetAnnot)) {
    if (annotation && !(api.FPDFAnnot_GetFlags(annotation) & HIDDEN_OR_NO_VIEW)) {
      characters = characters.concat(findMissingInAnnotation(pdfium, annotation, form));
      hasUnrenderedAnnotation ||=
        [FREE_TEXT, LINE, POLYGON, POLYLINE].includes(api.FPDFAnnot_GetSubtype(annotation)) &&
        !api.FPDFAnnot_HasKey(annotation, pdfium.internString("AP"));
    }
    api.FPDFPage_CloseAnnot(annotation);
  }
  characters = characters.filter((character) => !NON_PRINTING.test(character));
  return { characters, hasUnrenderedAnnotation };
}

export function isTextOnlyPage(api: PdfiumApi, page: number): boolean {
  function isTextOnlyObject(object: number): boolean {
    const type = api.FPDFPageObj_GetType(object);
    if (api.FPDFPageObj_CountMarks(object) > 0) return false;
    if (type !== FORM_OBJECT) return type === TEXT_OBJECT;
    return listFormObjects(api, object).every(isTextOnlyObject);
  }
  return listChildren(page, api.FPDFPage_CountObjects, api.FPDFPage_GetObject).every(isTextOnlyObject);
}

function findMissingInContent(pdfium: Pdfium, page: number): string[] {
  const { api } = pdfium;
  const fonts = collectFonts(api, listChildren(page, api.FPDFPage_CountObjects, api.FPDFPage_GetObject));
  const substitutes = [...fonts].filter((font) => isSubstituteFont(pdfium, font));
  if (substitutes.length === 0) return [];

  const codesByFont = new Map(substitutes.map((font) => [font, new Set<number>()]));
  const text = api.FPDFText_LoadPage(page);
  for (let index = api.FPDFText_CountChars(text) - 1; index >= 0; index--) {
    const object = api.FPDFText_GetTextObject(text, index);
    if (!object || api.FPDFTextObj_GetTextRenderMode(object) === INVISIBLE) continue;
    codesByFont.get(api.FPDFTextObj_GetFont(object))?.add(api.FPDFText_GetUnicode(text, index));
  }
  api.FPDFText_ClosePage(text);
  return [...codesByFont].flatMap(([font, codes]) =>
    [...codes]
      .filter((code) => !api.FPDFFont_GetGlyphPath(font, code, 12))
      .map((code) => String.fromCodePoint(Math.min(code >>> 0, 0x10ffff))),
  );
}

/** PDFium does not expose the text of an appearance stream, so this checks the annotation's value. */
function findMissingInAnnotation(pdfium: Pdfium, annotation: number, form: number): string[] {
  const { api, readUtf16, internString } = pdfium;
  const subtype = api.FPDFAnnot_GetSubtype(annotation);
  let value = "";
  if (subtype === FREE_TEXT)
    value = readUtf16((...buffer) =>
      api.FPDFAnnot_GetStringValue(annotation, internString("Contents"), ...buffer),
    );
  const field = subtype === WIDGET ? api.FPDFAnnot_GetFormFieldType(form, annotation) : 0;
  if ([COMBO_BOX, LIST_BOX, TEXT_FIELD].includes(field))
    value = readUtf16((...buffer) => api.FPDFAnnot_GetFormFieldValue(form, annotation, ...buffer));
  const characters = value.match(NON_WIN_ANSI);
  if (!characters) return [];
  const objects = listChildren(annotation, api.FPDFAnnot_GetObjectCount, api.FPDFAnnot_GetObject);
  return [...collectFonts(api, objects)].some((font) => api.FPDFFont_GetIsEmbedded(font)) ? [] : characters;
}

/** Collects the fonts of visible text. A scan's OCR text is invisible. */
function collectFonts(api: PdfiumApi, objects: number[], fonts = new Set<number>()): Set<number> {
  for (const object of objects) {
    const type = api.FPDFPageObj_GetType(object);
    if (type === FORM_OBJECT) collectFonts(api, listFormObjects(api, object), fonts);
    else if (type === TEXT_OBJECT && api.FPDFTextObj_GetTextRenderMode(object) !== INVISIBLE)
      fonts.add(api.FPDFTextObj_GetFont(object));
  }
  return fonts;
}

function isSubstituteFont({ api, getHeapView }: Pdfium, font: number): boolean {
  if (api.FPDFFont_GetIsEmbedded(font)) return false;
  const bufferBytes = 128;
  const pointer = api.malloc(bufferBytes);
  // A Type 3 font does not count as embedded. It draws its own glyphs, and gets no font data.
  const hasData = api.FPDFFont_GetFontData(font, 0, 0, pointer) && getHeapView(pointer, 4).readUInt32LE() > 0;
  const length = api.FPDFFont_GetBaseFontName(font, pointer, bufferBytes);
  const name = length <= bufferBytes ? getHeapView(pointer, length).toString("latin1") : "";
  api.free(pointer);
  return Boolean(hasData) && !SYMBOL_FONT.test(name);
}

function listFormObjects(api: PdfiumApi, form: number): number[] {
  return listChildren(form, api.FPDFFormObj_CountObjects, api.FPDFFormObj_GetObject);
}

function listChildren(
  owner: number,
  getCount: (owner: number) => number,
  getChild: (owner: number, index: number) => number,
) {
  return Array.from({ length: getCount(owner) }, (_, index) => getChild(owner, index));
}
