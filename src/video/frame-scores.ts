// Scores a frame's visual content, so that blank frames and fades are skipped.
import type { Frame } from "./frames.ts";

/** A frame whose content reaches `MIN_CONTENT_SCORE` is usable. Below `BLANK_SCORE`, it is one color plus noise. */
export const MIN_CONTENT_SCORE = 10;
export const BLANK_SCORE = 3;
/**
 * Content is sampled on a grid of this many points per side, inside a margin that excludes bars, timecodes and logos.
 */
const GRID_SIZE = 48;
const MARGIN = 0.15;

export interface FrameScores {
  /** The mean deviation of the frame's center from its median color, in 8-bit levels. */
  contrast: number;
  /** The content score. It favors midtones, and so may peak halfway through a fade. */
  content: number;
  /** Whether the frame is all dark or all light, as during a fade. */
  isFaded: boolean;
}

export function isBetterFrame(candidate: FrameScores, current: FrameScores): boolean {
  const bothHaveContent = Math.min(candidate.content, current.content) >= MIN_CONTENT_SCORE;
  return bothHaveContent ? candidate.contrast > current.contrast * 1.03 : candidate.content > current.content;
}

export function measureFrame(frame: Frame): FrameScores {
  const luma = computePlaneStats(frame, 0);
  const [blue, red] = [computePlaneStats(frame, 1), computePlaneStats(frame, 2)];
  // A low-contrast frame near black or white is a fade. In the midtones it is real content, such as fog.
  const midtone = Math.max(0, Math.min(1, (luma.median - 16) / 64, (235 - luma.median) / 64));
  const contrast = luma.deviation + (blue.deviation + red.deviation) / 2;
  const score = contrast * (1 + 2 * midtone) + midtone;
  const content = frame.isCorrupt ? Math.min(MIN_CONTENT_SCORE / 2, score / 4) : score;
  return { contrast, content, isFaded: luma.max < 140 || luma.min > 110 };
}

function computePlaneStats({ planes, width, height }: Frame, plane: number) {
  const toCoordinate = (step: number, side: number) =>
    Math.floor(side * (MARGIN + ((1 - 2 * MARGIN) * step) / GRID_SIZE));
  const samples = new Uint8Array(GRID_SIZE * GRID_SIZE).map((_, index) => {
    const row = plane * height + toCoordinate(Math.floor(index / GRID_SIZE), height);
    return (planes[row * width + toCoordinate(index % GRID_SIZE, width)] as number) >> 8;
  });
  const median = samples.sort()[samples.length >> 1] as number;
  const deviation = samples.reduce((sum, value) => sum + Math.abs(value - median), 0) / samples.length;
  return { median, deviation, min: samples[0] as number, max: samples.at(-1) as number };
}
