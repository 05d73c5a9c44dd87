export interface Size {
  width: number;
  height: number;
}

/** A decoder's target size. Content without an intrinsic aspect ratio, such as text, is laid out at this size. */
export interface Box extends Size {
  /** The minimum size of the image, set if it will be cropped or one side is unconstrained. */
  cover?: Size;
}

/** Limits the enlargement of vector content that must cover a box, at any aspect ratio. `side` is Cairo's maximum. */
const MAX_ENLARGED_SIZE = { pixels: 8192 * 8192, side: 32_767 };

/** Scales `size` for `box`, preserving its aspect ratio. Only vector content passes `enlarge`. */
export function fitInside(size: Size, box: Box, { enlarge = false } = {}): Size {
  const insideScale = Math.min(box.width / size.width, box.height / size.height);
  const coverScale = box.cover ? Math.max(box.cover.width / size.width, box.cover.height / size.height) : 0;
  const { pixels, side } = MAX_ENLARGED_SIZE;
  const maxDrawableScale = Math.min(Math.sqrt(pixels / getArea(size)), side / size.width, side / size.height);
  const maxScale = enlarge ? Math.max(insideScale, maxDrawableScale) : 1;
  const scale = Math.min(maxScale, Math.max(insideScale, coverScale));
  return {
    width: Math.max(1, Math.round(size.width * scale)),
    height: Math.max(1, Math.round(size.height * scale)),
  };
}

/** Swaps the box's width and height, for an image that is rotated by 90 degrees. */
export function swapBoxDimensions({ width, height, cover }: Box): Box {
  return { width: height, height: width, ...(cover && { cover: swapBoxDimensions(cover) }) };
}

/** Returns a box that requires at least as many pixels as each of `boxes`. */
export function getEnclosingBox(boxes: Box[]): Box {
  const getMaxSize = (sizes: Size[]) => ({
    width: Math.max(...sizes.map(({ width }) => width)),
    height: Math.max(...sizes.map(({ height }) => height)),
  });
  const coverSizes = boxes.flatMap(({ cover }) => cover ?? []);
  return coverSizes.length > 0 ? { ...getMaxSize(boxes), cover: getMaxSize(coverSizes) } : getMaxSize(boxes);
}

export function getArea({ width, height }: Size): number {
  return width * height;
}

/** Whether `size` is at least as wide and as high as `other`. */
export function canCover(size: Size, other: Size): boolean {
  return size.width >= other.width && size.height >= other.height;
}

/**
 * Selects the `presets` (largest first) for a video of the oriented size `width` by `height`, each with its output
 * size. Nothing is enlarged: the smallest preset is always selected, and another only if the video exceeds the next
 * smaller one.
 */
export function selectVideoSizes<T extends { shortSide: number }>(
  presets: T[],
  { width, height }: Size,
): (T & Size)[] {
  const shortSide = Math.min(width, height);
  return presets
    .filter((_, index) => scaleToEven(shortSide, 1) > (presets[index + 1]?.shortSide ?? 0))
    .map((preset) => {
      const scale = Math.min(1, preset.shortSide / shortSide);
      return { ...preset, width: scaleToEven(width, scale), height: scaleToEven(height, scale) };
    });
}

/** 4:2:0 needs even sides. */
function scaleToEven(side: number, scale: number): number {
  return 2 * Math.max(1, Math.min(Math.round((side * scale) / 2), Math.floor(side / 2)));
}
