/** Firefox stops laying out at about 17.9 million pixels. A taller grid scrolls in larger steps. */
const MAX_SCROLL_HEIGHT = 15_000_000;
const CAPTION_HEIGHT = 50;
/** The padding around an image in its tile, as in grid.css. */
const TILE_PADDING = 8;
const OVERSCAN_ROWS = 1;
const NARROW_VIEW_WIDTH = 600;

/**
 * Computes each card's position. An offset is a vertical distance in the full grid, which may exceed the maximum
 * scrollTop.
 */
export class GridLayout {
  readonly columns: number;
  readonly cardWidth: number;
  readonly rowHeight: number;
  readonly scrollHeight: number;
  /** Pixels of offset for each pixel of scrollTop. Above 1 only in a grid taller than MAX_SCROLL_HEIGHT. */
  readonly scrollScale: number;
  readonly #margin: number;
  readonly #gap: number;
  readonly #count: number;
  readonly #viewHeight: number;

  constructor(count: number, cardSize: number, view: { width: number; height: number }) {
    const isNarrow = view.width < NARROW_VIEW_WIDTH;
    this.#count = count;
    this.#viewHeight = view.height;
    this.#margin = isNarrow ? 12 : 20;
    this.#gap = isNarrow ? 10 : 16;
    const availableWidth = view.width - 2 * this.#margin + this.#gap;
    this.columns = Math.max(1, Math.floor(availableWidth / (cardSize * (isNarrow ? 0.7 : 1) + this.#gap)));
    this.cardWidth = Math.max(1, Math.floor(availableWidth / this.columns - this.#gap));
    this.rowHeight = Math.round((this.cardWidth * 3) / 4) + CAPTION_HEIGHT + this.#gap;
    const height = Math.ceil(count / this.columns) * this.rowHeight + 2 * this.#margin - this.#gap;
    this.scrollHeight = Math.min(height, MAX_SCROLL_HEIGHT);
    this.scrollScale =
      height > MAX_SCROLL_HEIGHT ? (height - view.height) / (MAX_SCROLL_HEIGHT - view.height) : 1;
  }

  /** The area available for a file's thumbnail. */
  get imageSize(): { width: number; height: number } {
    return { width: this.cardWidth - 2 * TILE_PADDING, height: (this.cardWidth * 3) / 4 - 2 * TILE_PADDING };
  }

  get rowsInView(): number {
    return Math.max(1, Math.floor(this.#viewHeight / this.rowHeight));
  }

  /** The offset at the end of the grid. */
  get maxOffset(): number {
    return Math.max(0, this.scrollHeight - this.#viewHeight) * this.scrollScale;
  }

  /** Whether any of the entry is in view at this offset. */
  isInView(index: number, offset: number): boolean {
    const top = this.getOffset(index);
    return top + this.rowHeight > offset && top < offset + this.#viewHeight;
  }

  getLeft(index: number): number {
    return this.#margin + (index % this.columns) * (this.cardWidth + this.#gap);
  }

  getOffset(index: number): number {
    return this.#margin + Math.floor(index / this.columns) * this.rowHeight;
  }

  /** The entries in view at this offset, and the overscan rows above and below. */
  getRenderedIndexes(offset: number): number[] {
    const first = Math.max(0, Math.floor(offset / this.rowHeight) - OVERSCAN_ROWS) * this.columns;
    const rows = Math.ceil((offset + this.#viewHeight) / this.rowHeight) + OVERSCAN_ROWS;
    const length = Math.min(this.#count, rows * this.columns) - first;
    return Array.from({ length }, (_, index) => first + index);
  }

  /** Returns the offset nearest to `offset` at which the entry is fully in view. */
  getOffsetToReveal(index: number, offset: number): number {
    const top = this.getOffset(index);
    const bottom = top + this.rowHeight - this.#gap + this.#margin;
    return Math.min(top - this.#margin, Math.max(offset, bottom - this.#viewHeight));
  }

  /** Converts an offset to a ScrollPosition's `top`, which does not depend on the layout. */
  toScrollIndex(offset: number): number {
    const rows = Math.max(0, offset) / this.rowHeight;
    return Math.floor(rows) * this.columns + (rows % 1);
  }

  toOffset(top: number): number {
    return (Math.floor(top / this.columns) + (top % 1)) * this.rowHeight;
  }
}
