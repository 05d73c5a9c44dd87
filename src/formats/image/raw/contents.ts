import { type Box, fitInside, type Size } from "../../../common/geometry.ts";
import type { ColorSpace } from "../../../image/color/color-space.ts";
import type { DecodeContext, DecodedImage } from "../../../image/decoder.ts";
import { TAG, type TiffDirectory } from "../../../parsers/tiff.ts";
import type { ContainerHints } from "../jpeg/decoder.ts";

export interface Preview extends Size {
  decode(box: Box, hints: ContainerHints, context: DecodeContext): Promise<DecodedImage>;
}

/** A byte range that may contain a JPEG. */
export interface Extent {
  position: number;
  length: number;
}

/** A strip counts as a tile of the full width. */
export interface JxlPreview extends Size {
  tile: Size;
  /** In row-major order. */
  tiles: Extent[];
}

/** The images that a RAW container declares. */
export interface RawContents {
  jpegs: Extent[];
  /** Previews in JPEG XL, which DNG 1.7 allows. */
  jxls?: JxlPreview[];
  /** Previews that only libtiff can assemble: the first directory (-1), or the index of one of its children. */
  subifds?: number[];
  /** The EXIF orientation. If unset, the preview's own applies. */
  orientation?: number;
  /** The stored size of the largest sensor data. `isInterpolated` is true if each pixel has all color channels. */
  sensor?: Size & { isInterpolated: boolean };
  space?: ColorSpace;
}

/** Whether a preview has the aspect ratio of `image`, and so is not letterboxed. */
export function hasAspectRatio(preview: Size, image: Size): boolean {
  const fitted = fitInside(image, preview, { enlarge: true });
  return fitted.width >= preview.width * 0.995 && fitted.height >= preview.height * 0.995;
}

/** Returns the byte ranges of a directory's strips, or else of its tiles. */
export async function readStripsOrTiles(directory: TiffDirectory): Promise<Extent[]> {
  const strips = await readExtents(directory, TAG.stripOffsets, TAG.stripBytes);
  return strips.length > 0 ? strips : readExtents(directory, TAG.tileOffsets, TAG.tileBytes);
}

export async function readExtents(
  directory: TiffDirectory,
  positionsTag: number,
  lengthsTag: number,
): Promise<Extent[]> {
  const lengths = await directory.readNumbers(lengthsTag);
  const positions = await directory.readNumbers(positionsTag);
  const extents = positions.map((position, index) => ({ position, length: lengths[index] ?? 0 }));
  // Panasonic fills unused fields with 0xffffffff.
  return extents.filter(({ position, length }) => length > 0 && position !== 0xffffffff);
}
