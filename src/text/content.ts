// A file as styled text. Thumbnails typeset these blocks, and the browse page renders them as DOM text.
import type { Span } from "./span.ts";

/** The containers of a block, outermost first. */
export type Nesting = ("list" | "quote")[];

export interface Table {
  /** Every row has the same number of cells. */
  rows: Span[][];
  hasHeader: boolean;
  /** By column. Where it is `undefined`, numeric columns are right-aligned. */
  alignsRight?: (boolean | undefined)[];
}

interface Paragraph {
  kind: "paragraph";
  spans: Span[];
  /** From 1 to 6, for a heading. */
  level?: number;
  bullet?: string;
}

/** One part of a document. */
export type TextBlock = { nesting: Nesting } & (
  | Paragraph
  | { kind: "code"; lines: Span[][]; isOutput?: boolean }
  | { kind: "table"; table: Table }
  | { kind: "rule" }
);

/** A PNG or JPEG that is embedded in the file. */
export interface EmbeddedImage {
  kind: "picture";
  mime: string;
  base64: string;
  nesting: Nesting;
}

export type ContentBlock = TextBlock | EmbeddedImage;

/** The response body of `/api/content`. */
export interface Content {
  /** `code` and `prose` are one block of lines. A `table` may have titles above it. */
  layout: "code" | "prose" | "table" | "document";
  blocks: ContentBlock[];
  /** Set if the content is truncated: the limit that was exceeded, such as "50,000 lines". */
  cutAt?: string;
}
