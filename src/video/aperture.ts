import type { Size } from "../common/geometry.ts";
import { findBoxInBuffer } from "../parsers/boxes.ts";

/** The visible part of a track's frames: its clean aperture, after orientation. */
export interface Aperture extends Size {
  left: number;
  top: number;
  frame: Size;
}

/** Offsets of the frame size and the child boxes in a video track's `stsd`. */
export const [SIZE_OFFSET, BOXES_OFFSET] = [40, 94];

/** Returns the offset of the matrix in a track's `tkhd`. */
export const getMatrixOffset = (header: Buffer) => (header[0] === 1 ? 52 : 40);

/**
 * Parses the bodies of a track's `stsd` and `tkhd`. Returns `undefined` if the entire frame is visible, or the `clap`
 * box is invalid.
 */
export function parseAperture(description: Buffer, header: Buffer): Aperture | undefined {
  const { start = 0, end = 0 } = findBoxInBuffer(description, ["clap"], BOXES_OFFSET) ?? {};
  if (end - start < 32 || end > description.length || header.length < getMatrixOffset(header) + 20)
    return undefined;
  const stored = [description.readUInt16BE(SIZE_OFFSET), description.readUInt16BE(SIZE_OFFSET + 2)] as const;
  // `x` and `y` are the offset of the aperture's center from the frame's.
  const [apertureWidth = 0, apertureHeight = 0, x = 0, y = 0] = [0, 8, 16, 24].map(
    (offset) => description.readInt32BE(start + offset) / description.readInt32BE(start + offset + 4),
  );
  const [a = 1, b = 0, c = 0, d = 1] = [0, 4, 12, 16].map((offset) =>
    Math.sign(header.readInt32BE(getMatrixOffset(header) + offset)),
  );
  const toOrientedSize = (width: number, height: number) =>
    a === 0 ? { width: height, height: width } : { width, height };
  const frame = toOrientedSize(...stored);
  const { width, height } = toOrientedSize(Math.round(apertureWidth), Math.round(apertureHeight));
  const left = Math.round((frame.width - width) / 2 + a * x + c * y);
  const top = Math.round((frame.height - height) / 2 + b * x + d * y);
  const margins = [left, top, frame.width - width - left, frame.height - height - top];
  const isInside = Math.min(width, height) >= 2 && Math.min(...margins) >= 0;
  // An odd size is stored with one more pixel, which the presets drop anyway.
  const isCropped = frame.width - width > 1 || frame.height - height > 1;
  return isInside && isCropped ? { left, top, width, height, frame } : undefined;
}

/** FFmpeg crops automatically from 7.1 on, so only a frame that is still uncropped is cropped. */
export function buildApertureFilters(aperture: Aperture | undefined): string[] {
  if (!aperture) return [];
  const { left, top, width, height, frame } = aperture;
  const isUncropped = `eq(iw,${frame.width})*eq(ih,${frame.height})`;
  const cropArguments = [`${width},iw`, `${height},ih`, `${left},0`, `${top},0`];
  return [`crop=${cropArguments.map((branches) => `'if(${isUncropped},${branches})'`).join(":")}`];
}
