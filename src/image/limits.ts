import { ProofsheetError } from "../common/errors.ts";
import type { Size } from "../common/geometry.ts";
import type { EngineContext } from "../engines/context.ts";

/** Throws `too-large` if the size exceeds `limits.pixels`. Call it with the header's size, before decoding. */
export function checkPixels({ width, height }: Size, { settings }: EngineContext): void {
  if (width * height > settings.limits.pixels) {
    const message = `The image is ${width}x${height} pixels; limits.pixels allows ${settings.limits.pixels} in total.`;
    throw new ProofsheetError("too-large", message);
  }
}

/** The frames of an animation may total this many times `limits.pixels`. */
const ANIMATION_PIXEL_LIMIT_FACTOR = 20;

/** Throws `too-large` if `count` exceeds `limits.frames`, or the frames total too many pixels. */
export function checkFrames(count: number, { width, height }: Size, { settings }: EngineContext): void {
  const { frames, pixels } = settings.limits;
  if (count > frames) {
    const message = `The animation has ${count} frames; limits.frames allows ${frames}.`;
    throw new ProofsheetError("too-large", message);
  }
  const maxTotalPixels = pixels * ANIMATION_PIXEL_LIMIT_FACTOR;
  if (count * width * height > maxTotalPixels) {
    const message = `The animation has ${count} frames of ${width}x${height} pixels; limits.pixels allows ${maxTotalPixels} over all frames.`;
    throw new ProofsheetError("too-large", message);
  }
}
