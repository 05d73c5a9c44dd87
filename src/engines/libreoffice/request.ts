import type { Size } from "../../common/geometry.ts";
import type { Raster } from "../../common/image-spec.ts";
import { MiB } from "../../common/units.ts";

export type OfficeApplication = "writer" | "calc" | "impress" | "draw";

/** A private copy of a document, sanitized for LibreOffice. */
export interface SanitizedDocument {
  bytes: Uint8Array;
  /**
   * The extension of the detected format, since LibreOffice tries that filter first, or exclusively if it is pinned.
   */
  extension: string;
  application: OfficeApplication;
  /** Set if every page is needed, and not only the first. */
  needsAllPages?: boolean;
  /** The sheets to use as pages. Default: all visible sheets. */
  sheets?: SheetView[];
  /** Set if its images were not checked, so that one may be an SVG that links to other files. */
  hasUncheckedImages?: boolean;
  /** Set if it has formulas that could not be checked or rewritten, so that one may open another file. */
  mayOpenFiles?: boolean;
  /** Set if it is encrypted, possibly with a default password that LibreOffice tries. */
  mayBeEncrypted?: boolean;
}

export interface SheetView {
  /** Zero-based, among all the sheets of the copy. */
  index: number;
  /** The width of the sheet to show, in twips, if that must not depend on the box. */
  width?: number;
}

/** The parameters of one rendering of a document. */
export interface PaintView {
  /** The zero-based index of a page, slide or sheet, as LibreOffice numbers them. */
  part: number;
  /** In pixels. */
  size: Size;
  /** Output pixels per CSS pixel. */
  density: number;
}

/** The only argument of the LibreOfficeKit process, as JSON. */
export interface KitOptions {
  /** The paths of koffi's entry point, the kit's shared library and LibreOffice's program directory. */
  koffi: string;
  library: string;
  program: string;
  profileUrl: string;
}

/** A line of JSON to the kit. A document is identified by the `path` of its copy. `close` has no reply. */
export type KitRequest = { path: string } & (
  | { action: "open"; application: OfficeApplication; needsAllPages: boolean }
  | { action: "measure"; part: number }
  | ({ action: "paint" } & PaintView)
  | { action: "close" }
);

/** The kit's reply: a line of JSON, followed by `bytes` bytes of RGB pixels. */
export interface KitReply {
  error?: string;
  /** The indexes of the visible parts. */
  parts?: number[];
  /** In twips for `measure`, and in pixels for `paint`. */
  size?: Size;
  bytes?: number;
}

/** A document that LibreOffice has opened, through the kit or as a PDF. */
export interface OfficeDocument {
  /** The indexes of the visible parts. */
  parts: number[];
  /** False once its kit has exited. */
  isOpen(): boolean;
  /** The size of a page or slide, in points. */
  measure(part: number): Promise<Size>;
  paint(view: PaintView): Promise<Raster>;
  close(): Promise<void>;
}

/** LibreOffice's memory use with a typical document. */
export const TYPICAL_OFFICE_MEMORY_BYTES = 384 * MiB;
export const TWIPS_PER_POINT = 20;
/** Sheets are rendered at 60% of their screen size, which shows more cells and is still legible. */
export const SHEET_TWIPS_PER_CSS_PIXEL = 25;
