// The thumbnail sizes of cards, the items in the browse page's grid. The browser, collages and `warm` request the same
// sizes, so that they share cache entries.
import type { Size } from "./geometry.ts";

/** The bounding box of a request that has no `width` or `height`. */
export const DEFAULT_THUMBNAIL_SIZE: Size = { width: 360, height: 240 };

/** Device pixel ratios, each with twice the pixels of the previous. Up to 1.4, a 12 MP photo is decoded at 1/8 scale. */
export const CARD_DPRS = [1, 1.4, 2, 2.8] as const;

/** The ratios for the browse page's default card size, on a standard and on a high-density screen. */
export const DEFAULT_CARD_DPRS = CARD_DPRS.slice(0, 2);

/**
 * Returns the first of `CARD_DPRS` at which the default box covers `width` and `height` (CSS pixels) at `density`, or
 * else the last.
 */
export function selectCardDpr({ width, height }: Size, density: number): number {
  const requiredDpr =
    density * Math.max(width / DEFAULT_THUMBNAIL_SIZE.width, height / DEFAULT_THUMBNAIL_SIZE.height);
  return CARD_DPRS.find((dpr) => dpr >= requiredDpr) ?? Math.max(...CARD_DPRS);
}
