// The memory layout of a decoded tile.
import type { HevcParameters } from "./parameters.ts";

/** A decoder's output: it fills `frame` with one tile's packed planes, and calls `onTile`. */
export interface TileSink {
  frame: Buffer;
  onTile(index: number): void;
}

/**
 * Returns the luma plane, then any chroma planes. `start` is the offset in the frame and `stride` the row length, in
 * bytes.
 */
export function computePlanes(parameters: HevcParameters) {
  const { width, height, chroma } = parameters;
  const chromaSize = chroma && { width: width / chroma.x, height: height / chroma.y };
  let end = 0;
  return [{ width, height }, ...(chromaSize ? [chromaSize, chromaSize] : [])].map((size) => {
    const plane = { ...size, start: end, stride: size.width * getSampleBytes(parameters) };
    end += plane.stride * plane.height;
    return plane;
  });
}

export function getFrameBytes(parameters: HevcParameters): number {
  return computePlanes(parameters).reduce((sum, { stride, height }) => sum + stride * height, 0);
}

export function getSampleBytes({ depth }: HevcParameters): 1 | 2 {
  return depth > 8 ? 2 : 1;
}
