import type { NormalizedImage } from "../pixels/normalize.ts";
import type { Raster } from "../raster.ts";

/** The frames to try, as fractions of the frame count. */
const CANDIDATE_POSITIONS = [0, 0.1, 0.25, 0.5, 0.75, 1];
/** The standard deviation, from 0 to 128, at which a frame is not considered blank. */
const MIN_CONTRAST = 16;
/** A later frame must exceed the best score by this factor, so that a low-contrast animation keeps its first frame. */
const MIN_IMPROVEMENT_FACTOR = 1.5;
const MAX_SAMPLE_COUNT = 20_000;

/** Returns the first frame, unless it is blank or the start of a fade. Calls `decodeFrame` with ascending indexes. */
export async function chooseFrame(
  frameCount: number,
  decodeFrame: (index: number) => Promise<NormalizedImage>,
): Promise<NormalizedImage> {
  let best = await decodeFrame(0);
  let bestScore = measureContrast(best.raster);
  const indexes = CANDIDATE_POSITIONS.map((position) => Math.round(position * (frameCount - 1)));
  for (const index of new Set(indexes)) {
    if (bestScore >= MIN_CONTRAST) break;
    if (index === 0) continue;
    const decoded = await decodeFrame(index);
    const score = measureContrast(decoded.raster);
    if (score > bestScore * MIN_IMPROVEMENT_FACTOR) [best, bestScore] = [decoded, score];
  }
  return best;
}

/**
 * Returns the index of the frame displayed at `seconds` in the first loop, or the last index if `seconds` is past the
 * end.
 */
export function getFrameIndexAtTime(seconds: number, delays: number[]): number {
  let end = 0;
  const index = delays.findIndex((delay) => {
    end += getEffectiveDelay(delay);
    return end > seconds * 1000;
  });
  return index < 0 ? delays.length - 1 : index;
}

/** Browsers display a frame with a delay of at most 10 ms for 100 ms. */
export function getEffectiveDelay(ms: number): number {
  return ms <= 10 ? 100 : ms;
}

/** Returns a function that gets a frame of `frames` by index. Indexes must be ascending. */
export function createFrameSeeker(frames: AsyncGenerator<Raster>): (index: number) => Promise<Raster> {
  let nextIndex = 0;
  return async (index) => {
    while (nextIndex++ < index) await frames.next();
    return (await frames.next()).value;
  };
}

/**
 * Measures over mid-gray, so that both black and white shapes on transparency count. A solid-color frame scores
 * slightly more than a black or white one.
 */
function measureContrast({ data, width, height, channels }: Raster): number {
  const pixelCount = width * height;
  const sampleCount = Math.min(pixelCount, MAX_SAMPLE_COUNT);
  let maxDeviation = 0;
  const means = [0, 1, 2].map((channel) => {
    let [sum, squares] = [0, 0];
    for (let sample = 0; sample < sampleCount; sample++) {
      const offset = Math.floor((sample * pixelCount) / sampleCount) * channels;
      const opacity = channels === 4 ? (data[offset + 3] as number) / 255 : 1;
      const value = ((data[offset + channel] as number) - 128) * opacity;
      sum += value;
      squares += value * value;
    }
    const variance = Math.max(0, squares / sampleCount - (sum / sampleCount) ** 2);
    maxDeviation = Math.max(maxDeviation, Math.sqrt(variance));
    return sum / sampleCount;
  });
  return maxDeviation + (Math.max(...means) - Math.min(...means)) / 64;
}
