import sharp from "sharp";
import { expect } from "vitest";

export const RED = [220, 30, 30];
export const GREEN = [30, 180, 60];
export const BLUE = [30, 60, 220];
export const YELLOW = [240, 220, 40];

/** Returns a sharp pipeline filled with one color. */
export function createSolidImage([r, g, b], width = 64, height = 48) {
  return sharp({ create: { width, height, channels: 3, background: { r, g, b } } });
}

/** Returns a sharp pipeline with red, green, blue and yellow quadrants, in reading order. */
export function createQuadrantImage(width = 640, height = 480) {
  const data = Buffer.alloc(width * height * 3);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      const color = [RED, GREEN, BLUE, YELLOW][(y < height / 2 ? 0 : 2) + (x < width / 2 ? 0 : 1)];
      data.set(color, (y * width + x) * 3);
    }
  }
  return sharp(data, { raw: { width, height, channels: 3 } });
}

/** Decodes `image`. `at(x, y)` returns the RGBA value at those fractions of the width and height. */
export async function decodePixels(image) {
  const { data, info } = await sharp(image).ensureAlpha().raw().toBuffer({ resolveWithObject: true });
  const { width, height } = info;
  const getPixel = (x, y) => {
    const column = Math.min(width - 1, Math.floor(x * width));
    const offset = (Math.min(height - 1, Math.floor(y * height)) * width + column) * 4;
    return [...data.subarray(offset, offset + 4)];
  };
  return { data, width, height, at: getPixel };
}

export function expectColor(actual, expected, tolerance = 16) {
  const maxDifference = Math.max(...expected.map((value, channel) => Math.abs(value - actual[channel])));
  expect(maxDifference, `got ${actual}, wanted ${expected}`).toBeLessThanOrEqual(tolerance);
}

export async function expectQuadrants(image, tolerance = 24) {
  const { at: getPixel } = await decodePixels(image);
  expectColor(getPixel(0.25, 0.25), RED, tolerance);
  expectColor(getPixel(0.75, 0.25), GREEN, tolerance);
  expectColor(getPixel(0.25, 0.75), BLUE, tolerance);
  expectColor(getPixel(0.75, 0.75), YELLOW, tolerance);
}

/** Returns the fraction of pixels that are visible and within `tolerance` of `color` in every channel. */
export async function measureColorFraction(image, color, tolerance = 40) {
  const { data } = await decodePixels(image);
  let matchCount = 0;
  for (let offset = 0; offset < data.length; offset += 4) {
    const isVisible = data[offset + 3] > 127;
    if (isVisible && color.every((value, channel) => Math.abs(value - data[offset + channel]) <= tolerance))
      matchCount++;
  }
  return matchCount / (data.length / 4);
}

/** Returns the standard deviation of brightness, which is near 0 for a blank image. */
export async function measureContrast(image) {
  const grayscale = await sharp(image).flatten({ background: "#fff" }).greyscale().png().toBuffer();
  return (await sharp(grayscale).stats()).channels[0].stdev;
}

/** Returns the mean absolute difference of two images of equal size, from 0 to 255. */
export async function measureDifference(first, second) {
  const [a, b] = await Promise.all([decodePixels(first), decodePixels(second)]);
  expect([a.width, a.height]).toEqual([b.width, b.height]);
  return a.data.reduce((sum, value, offset) => sum + Math.abs(value - b.data[offset]), 0) / a.data.length;
}
