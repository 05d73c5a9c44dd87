import { ProofsheetError } from "../../common/errors.ts";
import type { Raster } from "../../common/image-spec.ts";

/** The minimum and maximum of one channel. */
interface ChannelRange {
  min: number;
  max: number;
}

/** The noise that a lossy encoder leaves in the colors of a blank image, as a fraction of white. */
const MAX_NOISE_FRACTION = 1 / 16;

/** Throws `unsupported` if `raster` is fully transparent but its color channels have content. A blank image passes. */
export function checkVisible(raster: Raster): void {
  if (isFullyTransparent(raster)) checkRanges(measureChannelRanges(raster), 255);
}

/** Like `checkVisible`, given the range of each channel. Alpha is the last. */
export function checkRanges(channels: ChannelRange[], maxValue: number): void {
  const isBlank = channels.every(({ min, max }) => max - min <= MAX_NOISE_FRACTION * maxValue);
  if (channels.at(-1)?.max || isBlank) return;
  throw new ProofsheetError("unsupported", "The image is fully transparent: its alpha is 0 everywhere.");
}

export function isFullyTransparent({ data, channels }: Raster): boolean {
  if (channels % 2) return false;
  for (let offset = channels - 1; offset < data.length; offset += channels) if (data[offset]) return false;
  return true;
}

function measureChannelRanges({ data, channels }: Raster): ChannelRange[] {
  return Array.from({ length: channels }, (_, channel) => {
    let [min, max] = [255, 0];
    for (let offset = channel; offset < data.length; offset += channels) {
      min = Math.min(min, data[offset] as number);
      max = Math.max(max, data[offset] as number);
    }
    return { min, max };
  });
}
