import { fitInside, type Size } from "../../common/geometry.ts";
import { imageTypes } from "../../common/image-spec.ts";
import { renditionExtensions } from "./mapping.ts";

export type RenditionType = "avif" | "webp" | "jpeg";

/** What `sync` publishes of each original. */
export interface Ladder {
  /** In pixels. Default: 320, 640, 960, 1280, 1920 and 2560. */
  widths: number[];
  /** Each width is written in each type. Default: webp. */
  types: RenditionType[];
  quality: Record<RenditionType, number>;
  /** Whether a photo is also published at its own size. Default: yes. */
  full: boolean;
  /** The presets of a video. With none, it gets only its poster. Default: both. */
  video: ("web-1080" | "web-720")[];
  /** `copyright` and `author` go into the renditions, and `date` and `caption` into the manifest. Default: none. */
  keep: ("copyright" | "author" | "date" | "caption")[];
}

export const KEEPABLE_FIELDS: Ladder["keep"] = ["copyright", "author", "date", "caption"];

export const defaultLadder: Ladder = {
  widths: [320, 640, 960, 1280, 1920, 2560],
  types: ["webp"],
  quality: { avif: 50, webp: 82, jpeg: 82 },
  full: true,
  video: ["web-1080", "web-720"],
  keep: [],
};

/**
 * Compared with the default effort of 4, WebP is twice as fast for about 2% more bytes, and AVIF eight times as fast
 * for about 5%.
 */
export const encoderEfforts = { avif: 2, webp: 2, jpeg: 0 };

/** WebP has the smallest maximum size of the types, and each width has the same dimensions in every type. */
export const maxRenditionSize: Size = imageTypes.webp.maxSize;

export interface ImageRendition extends Size {
  file: string;
  type: RenditionType;
}

/** Lists the renditions of an image with the oriented size `original`, narrowest first. The widest fit `box`. */
export function listImageRenditions(
  original: Size,
  ladder = defaultLadder,
  box = getLadderBox(ladder),
): ImageRendition[] {
  const maxSize = fitInside(original, box);
  const fixedWidthSizes = ladder.widths
    .filter((width) => (ladder.full ? width <= original.width : width < maxSize.width))
    .map((width) => ({
      name: `${width}`,
      width,
      height: Math.max(1, Math.round((original.height * width) / original.width)),
    }))
    .filter(({ height }) => height <= maxRenditionSize.height);
  return [...fixedWidthSizes, { name: ladder.full ? "full" : `${maxSize.width}`, ...maxSize }].flatMap(
    ({ name, ...size }) =>
      ladder.types.map((type) => ({ file: name + renditionExtensions[type], type, ...size })),
  );
}

/** Returns the bounding box of a ladder's widest rendition, which is also the maximum decode size. */
export function getLadderBox({ full, widths }: Ladder): Size {
  return full ? maxRenditionSize : { ...maxRenditionSize, width: Math.max(...widths) };
}

export function isFullRendition({ file }: { file: string }): boolean {
  return file.startsWith("full.");
}

/** Only WebP is encoded with frames. A browser that chose a still AVIF or JPEG alternative would show no animation. */
export function toAnimationLadder(ladder: Ladder): Ladder {
  return { ...ladder, types: ["webp"] };
}

export function getRenditionEncoding(type: RenditionType, { quality }: Ladder) {
  return { type, quality: quality[type], effort: encoderEfforts[type] };
}
