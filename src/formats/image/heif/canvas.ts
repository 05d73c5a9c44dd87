import { canCover, type Size } from "../../../common/geometry.ts";
import type { HevcParameters } from "../../../engines/hevc/parameters.ts";
import { computePlanes, getFrameBytes, getSampleBytes } from "../../../engines/hevc/planes.ts";
import type { ColorSpace, Vector3 } from "../../../image/color/color-space.ts";
import { createRowConverter, type SampleRow } from "../../../image/color/row-converter.ts";
import { computeRgbWeights } from "../../../image/color/ycbcr.ts";
import type { TiledImage } from "./tiled-image.ts";
import { computePixelMapping, getOrientedViewSize, shrinkView } from "./view.ts";

/** Block averaging is a low-quality filter, so at least this factor of the downscaling is done by sharp. */
const MIN_SHARP_SHRINK = 1.5;
const MAX_SHRINK_FACTOR = 64;

/** Returns the power of two by which tiles may be downscaled for an output of `width` by `height`. */
export function computeShrinkFactor({ view, tile, tiles }: TiledImage, { width, height }: Size): number {
  const minSize = { width: MIN_SHARP_SHRINK * width, height: MIN_SHARP_SHRINK * height };
  const isFactorUsable = (factor: number) => {
    const dividesTiles = tiles.length === 1 || (tile.width % factor === 0 && tile.height % factor === 0);

    return dividesTiles && canCover(getOrientedViewSize(shrinkView(view, factor)), minSize);
  };
  let factor = 1;
  while (factor < MAX_SHRINK_FACTOR && isFactorUsable(factor * 2)) factor *= 2;
  return factor;
}

/** Downscales, converts, crops and rotates each tile as it arrives, so that only the oriented RGB stays in memory. */
export function createTileCanvas(image: TiledImage, factor: number, space: ColorSpace | undefined) {
  const { columns, coding, cicp, tile } = image;
  const view = shrinkView(image.view, factor);
  const [width, height] = [Math.floor(tile.width / factor), Math.floor(tile.height / factor)];
  const { origin, stepX, stepY } = computePixelMapping(view);
  const convertRow = createRowConverter(computeRgbWeights(cicp, coding.depth, coding.chroma ? 3 : 1), space);
  const data = Buffer.alloc(view.width * view.height * 3);
  const frame = Buffer.allocUnsafeSlow(getFrameBytes(coding));
  // The loops are fastest when they are monomorphic in the array type.
  const is16Bit = getSampleBytes(coding) === 2;
  const samples = is16Bit
    ? new Uint16Array(frame.buffer, 0, frame.length / 2)
    : new Uint16Array(frame.length);
  const getRow =
    factor === 1 ? createRowReader(coding, samples) : createShrinkingReader(coding, samples, factor, width);

  function writeTile(index: number): void {
    if (!is16Bit) samples.set(frame);
    const [left, top] = [(index % columns) * width, Math.floor(index / columns) * height];
    const from = Math.max(0, view.left - left);
    const to = Math.min(width, view.left + view.width - left);
    const end = Math.min(height, view.top + view.height - top);
    for (let y = Math.max(0, view.top - top); y < end; y++) {
      const firstPixel = origin + (left + from) * stepX + (top + y) * stepY;
      convertRow(getRow(y, from, to), data, 3 * firstPixel, 3 * stepX);
    }
  }
  return { ...getOrientedViewSize(view), data, sink: { frame, onTile: writeTile } };
}

type RowReader = (y: number, from: number, to: number) => SampleRow;

/** Subsampled chroma is replicated, not interpolated: WebP subsamples it again, which restores the camera's samples. */
function createRowReader(coding: HevcParameters, samples: Uint16Array): RowReader {
  const { x: subsamplingX = 1, y: subsamplingY = 1 } = coding.chroma ?? {};
  const planes = getPlaneBlocks(coding, samples, 1);
  const [luma, blue = luma, red = luma] = planes as [PlaneBlocks, ...PlaneBlocks[]];
  return (y, from, to) => {
    const chromaOffset = Math.floor(y / subsamplingY) * blue.stride;
    const starts: Vector3 = [y * luma.stride, blue.start + chromaOffset, red.start + chromaOffset];
    return { samples, starts, step: 1, chromaShift: subsamplingX - 1, from, to };
  };
}

function createShrinkingReader(
  coding: HevcParameters,
  fullSizeSamples: Uint16Array,
  factor: number,
  width: number,
): RowReader {
  const planes = getPlaneBlocks(coding, fullSizeSamples, factor);
  const samples = new Uint16Array(3 * width);
  const sums = new Int32Array(width);
  const starts: Vector3 = [0, width, 2 * width];
  return (y, from, to) => {
    for (const [index, plane] of planes.entries()) {
      shrinkRow(plane, y, samples.subarray(index * width, (index + 1) * width), sums);
    }
    return { samples, starts, step: 1, chromaShift: 0, from, to };
  };
}

type PlaneBlocks = ReturnType<typeof getPlaneBlocks>[number];

/** Returns the samples of each plane, and the size of the sample block that becomes one pixel. */
function getPlaneBlocks(coding: HevcParameters, samples: Uint16Array, factor: number) {
  return computePlanes(coding).map(({ start, width, height }) => ({
    samples,
    start: start / getSampleBytes(coding),
    stride: width,
    blockWidth: (factor * width) / coding.width,
    blockHeight: (factor * height) / coding.height,
  }));
}

/**
 * Fills `means` with the mean of each block in row `y`. A block's sides are powers of two, and `sums` is scratch space.
 */
function shrinkRow(plane: PlaneBlocks, y: number, means: Uint16Array, sums: Int32Array): void {
  const { samples, start, stride, blockWidth, blockHeight } = plane;
  sums.fill(0);
  for (let line = y * blockHeight; line < (y + 1) * blockHeight; line++)
    addLine(samples, start + line * stride, blockWidth, sums);
  const shift = Math.log2(blockWidth * blockHeight) | 0;
  const half = (blockWidth * blockHeight) >> 1;
  for (let x = 0; x < means.length; x++) means[x] = ((sums[x] as number) + half) >> shift;
}

function addLine(samples: Uint16Array, start: number, blockWidth: number, sums: Int32Array): void {
  const step = blockWidth | 0;
  for (let x = 0, offset = start | 0; x < sums.length; x++) {
    let sum = sums[x] as number;
    for (const end = (offset + step) | 0; offset < end; offset++)
      sum = (sum + (samples[offset] as number)) | 0;
    sums[x] = sum;
  }
}
