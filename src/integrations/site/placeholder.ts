import { rgbaToDataURL, thumbHashToRGBA } from "thumbhash";
import { fitInside, type Size } from "../../common/geometry.ts";
import type { Asset } from "./asset.ts";

/** The largest side length that keeps each placeholder type under 400 bytes. */
const SIDE_PIXELS_BY_TYPE = { png: 6, bmp: 4 };

/**
 * Creates a placeholder, which a browser blurs when it upscales it.
 * @param asset The photo or video.
 * @returns A data URL of a PNG of a few pixels.
 */
export function placeholderUrl(asset: Asset): string {
  const size = fitInside(asset.manifest, { width: SIDE_PIXELS_BY_TYPE.png, height: SIDE_PIXELS_BY_TYPE.png });
  return rgbaToDataURL(size.width, size.height, sampleThumbHash(getThumbHashBytes(asset), size).flat());
}

/**
 * Returns CSS for a placeholder that the loaded image covers, so that no script has to remove it. The SVG gives it the
 * image's exact aspect ratio, which keeps it out of padding and letterbox bars. Returns `undefined` for a transparent
 * image.
 */
export function buildPlaceholderStyle(asset: Asset, { width, height }: Size): string | undefined {
  const hash = getThumbHashBytes(asset);
  if ((hash[2] ?? 0) & 0x80) return undefined;
  // Rounding makes the aspect ratios of renditions differ. This margin covers that, based on the size of the smallest.
  const [x, y] = [Math.ceil(width / height / 2), Math.ceil(height / width / 2)];
  const size = `width='${Math.max(0, width - 2 * x)}' height='${Math.max(0, height - 2 * y)}'`;
  const image = `%3Cimage ${size} preserveAspectRatio='none' href='${buildBmpUrl(hash)}'/%3E`;
  const svg = `%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='-${x} -${y} ${width} ${height}'%3E${image}%3C/svg%3E`;
  return `background:url("data:image/svg+xml,${svg}") 50%/contain no-repeat content-box`;
}

/** BMP has the shortest header of the types that every browser shows: 26 bytes, then BGR rows from the bottom up. */
function buildBmpUrl(hash: Uint8Array): string {
  const side = SIDE_PIXELS_BY_TYPE.bmp;
  const pixels = sampleThumbHash(hash, { width: side, height: side });
  const rows = Array.from({ length: side }, (_, row) => pixels.slice(row * side, (row + 1) * side));
  const body = rows.reverse().flatMap((row) => row.flatMap((pixel) => pixel.slice(0, 3).reverse()));
  const fileHeader = [0x42, 0x4d, 26 + body.length, 0, 0, 0, 0, 0, 0, 0, 26, 0, 0, 0];
  const coreHeader = [12, 0, 0, 0, side, 0, side, 0, 1, 0, 24, 0];
  return `data:image/bmp;base64,${btoa(String.fromCharCode(...fileHeader, ...coreHeader, ...body))}`;
}

/** Returns the RGBA at the center of each cell of a grid, in row-major order. */
function sampleThumbHash(hash: Uint8Array, { width, height }: Size): number[][] {
  const { w, h, rgba } = thumbHashToRGBA(hash);
  return Array.from({ length: width * height }, (_, cell) => {
    const x = Math.floor((((cell % width) + 0.5) * w) / width);
    const y = Math.floor(((Math.floor(cell / width) + 0.5) * h) / height);
    return [...rgba.subarray(4 * (y * w + x), 4 * (y * w + x + 1))];
  });
}

function getThumbHashBytes({ manifest }: Asset): Uint8Array {
  return Uint8Array.from(atob(manifest.placeholder), (byte) => byte.charCodeAt(0));
}
