// An editor may replace tiles of a HEIC and keep its old preview. These checks detect that without decoding a tile.

import { canCover, fitInside, getArea } from "../../../common/geometry.ts";
import type { Source } from "../../../common/source.ts";
import { parseCodedTile, parseParameterSets } from "../../../engines/hevc/nal-units.ts";
import { openRaster, type Raster, toRaster } from "../../../image/raster.ts";
import { readUint32BE } from "../../../parsers/integers.ts";
import { openTiff, TAG } from "../../../parsers/tiff.ts";
import { type Item, readItem } from "./items.ts";
import { getHevcConfiguration, type TiledImage } from "./tiled-image.ts";
import { computePixelMapping } from "./view.ts";

/** Cameras write grids. Editors mostly write one tile, which has no other tile to be compared with. */
const MIN_TILE_COUNT = 4;
/** Encoders crop up to this many pixels of padding from a side. */
const MAX_PADDING_PIXELS = 8;
/** Bytes of a tile that are not slice data. Sony repeats the parameter sets, and pads the last tile to 4 KiB. */
const MAX_OVERHEAD_BYTES = { tile: 512, lastTile: 512 + 4096 };

/** `hasMatchingDetail` is calibrated for a preview that fits this box. */
export const DETAIL_BOX = { width: 320, height: 320 };
/** A tile with a lower mean gradient, in levels of 255, is too flat for its byte count to be predicted. */
const MIN_GRADIENT = 2;
/**
 * Density is a tile's bytes per pixel, divided by its gradient. Photos from iPhones and a Galaxy have at least 0.0018.
 */
const MIN_DENSITY = 0.0004;
/** No tile of those photos has less than 0.32 of the median density. */
const MIN_FRACTION_OF_MEDIAN = 1 / 6;

/**
 * Returns the slice bytes of each tile if `image` is laid out as a camera writes it: uncropped, with one encoder
 * configuration, and with its tiles in order and unpadded. Otherwise returns `undefined`.
 */
export async function measureUneditedTiles(
  item: Item,
  image: TiledImage,
  source: Source,
): Promise<number[] | undefined> {
  const { tiles } = image;
  if (tiles.length < MIN_TILE_COUNT || !isContiguous(tiles) || (await isCropped(item, image, source)))
    return undefined;
  const configuration = getHevcConfiguration(tiles[0] as Item);
  if (!tiles.every((tile) => getHevcConfiguration(tile).equals(configuration))) return undefined;
  const parameterSetCount = parseParameterSets(configuration).length;
  const byteCounts: number[] = [];
  for (const tile of tiles) {
    const data = await readItem(tile, source);
    const slices = parseCodedTile(configuration, data).slice(parameterSetCount);
    const byteCount = slices.reduce((sum, { length }) => sum + length, 0);
    if (data.length - byteCount > MAX_OVERHEAD_BYTES[tile === tiles.at(-1) ? "lastTile" : "tile"])
      return undefined;
    byteCounts.push(byteCount);
  }
  return byteCounts;
}

function isContiguous(tiles: Item[]): boolean {
  let end: number | undefined;
  for (const extent of tiles.flatMap(({ extents }) => extents)) {
    if (!("position" in extent) || extent.position !== (end ?? extent.position)) return false;
    end = extent.position + extent.length;
  }
  return true;
}

/** A smaller grid size crops too, and looks like the padding of the last tiles unless EXIF confirms it. */
async function isCropped(item: Item, { view, tiles, tile, columns }: TiledImage, source: Source) {
  const gridSides = [columns * tile.width, (tiles.length / columns) * tile.height];
  const sides = (await readExifSides(item, source)) ?? gridSides;
  return (
    Math.abs(Math.max(...sides) - Math.max(view.width, view.height)) > MAX_PADDING_PIXELS ||
    Math.abs(Math.min(...sides) - Math.min(view.width, view.height)) > MAX_PADDING_PIXELS
  );
}

async function readExifSides(item: Item, source: Source): Promise<number[] | undefined> {
  const exifItem = item.referencedBy.get("cdsc")?.find(({ type }) => type === "Exif");
  if (!exifItem) return undefined;
  const data = await readItem(exifItem, source);
  const exif = await (await openTiff(data.subarray(4 + readUint32BE(data, 0)))).readChild(TAG.exif);
  const { width, height } = await exif.readSize(TAG.exifWidth, TAG.exifHeight);
  return width && height ? [width, height] : undefined;
}

/**
 * Whether each tile has enough bytes for the detail that the oriented `preview` has there. An erased tile has too few.
 */
export async function hasMatchingDetail(
  preview: Raster,
  image: TiledImage,
  byteCounts: number[],
): Promise<boolean> {
  const size = fitInside(preview, DETAIL_BOX);
  const sample = canCover(size, preview)
    ? preview
    : await toRaster(openRaster(preview).resize({ ...size, fit: "fill" }));
  const densities = byteCounts
    .flatMap((byteCount, index) => {
      const gradient = measureGradient(sample, image, index);
      return gradient < MIN_GRADIENT ? [] : byteCount / gradient / getArea(image.tile);
    })
    .sort((a, b) => a - b);
  const median = densities[densities.length >> 1] ?? 0;
  return densities.every((density) => density >= Math.max(MIN_DENSITY, MIN_FRACTION_OF_MEDIAN * median));
}

/** The mean difference in green between neighboring pixels of `preview` in one tile. Padding counts as flat. */
function measureGradient(preview: Raster, { view, tile, columns }: TiledImage, index: number): number {
  const [width, height] = view.swapped ? [preview.height, preview.width] : [preview.width, preview.height];
  const { origin, stepX, stepY } = computePixelMapping({ ...view, left: 0, top: 0, width, height });
  const getGreen = (pixel: number) => preview.data[pixel * preview.channels + 1] as number;
  const [tileWidth, tileHeight] = [(tile.width * width) / view.width, (tile.height * height) / view.height];
  const [left, top] = [(index % columns) * tileWidth, Math.floor(index / columns) * tileHeight];
  let sum = 0;
  // The outermost pixels are blended with those of the next tile.
  for (let y = Math.ceil(top) + 2; y < Math.min(height, top + tileHeight) - 1; y++) {
    for (let x = Math.ceil(left) + 2; x < Math.min(width, left + tileWidth) - 1; x++) {
      const pixel = origin + x * stepX + y * stepY;
      const green = getGreen(pixel);
      sum += Math.abs(green - getGreen(pixel - stepX)) + Math.abs(green - getGreen(pixel - stepY));
    }
  }
  return sum / (tileWidth * tileHeight);
}
