// The single table of encoders, for both thumbnails and renditions.
import type { Sharp, WebpOptions } from "sharp";
import { getArea, type Size } from "../common/geometry.ts";
import type { EncodedImage, PictureType } from "../common/image-spec.ts";
import { type Attribution, withAttribution } from "./attribution.ts";
import { openRaster, type Raster, runPipeline } from "./raster.ts";

/** `flat` is text and line art, and `mixed` is a page with photos on it. */
type ContentClass = "photo" | "flat" | "mixed";

/** Omitted options default to values that favor latency. */
export interface EncodeOptions {
  type: PictureType;
  /** Default: photo. */
  content?: ContentClass;
  quality?: number;
  effort?: number;
  /** For an animation: the duration of each frame in milliseconds, and the loop count. */
  delay?: number[];
  loop?: number;
  /** Shrinks the block headers, for an image whose headers would exceed the type's limit. */
  useCompactHeaders?: boolean;
  /** If omitted, the output has no metadata. */
  attribution?: Attribution;
}

const WEBP_OPTIONS = {
  /** Over twice as fast as the default effort at the same fidelity, for a kilobyte or two more. */
  photo: { quality: 80, effort: 1 },
  /** Lossy WebP subsamples chroma, which blurs text. With few colors, lossless is as fast and as small. */
  flat: { lossless: true, quality: 1, effort: 1 },
  mixed: { quality: 90, effort: 0 },
} satisfies Record<ContentClass, WebpOptions>;

const encoders: Record<PictureType, (image: Sharp, encoding: Omit<EncodeOptions, "type">) => Sharp> = {
  webp(image, { content = "photo", useCompactHeaders, quality, ...options }) {
    const lossyOptions = { ...WEBP_OPTIONS[content === "flat" ? "mixed" : content], quality };
    const baseOptions = quality === undefined ? WEBP_OPTIONS[content] : lossyOptions;
    // The "icon" preset uses one quantizer for all blocks, so block headers need not specify one.
    return image.webp({ ...baseOptions, ...options, preset: useCompactHeaders ? "icon" : "default" });
  },
  jpeg: (image, { content = "photo", quality = content === "photo" ? 80 : 90 }) =>
    // On a photo, optimized Huffman tables triple the time and save only a few percent.
    image.jpeg(
      content === "photo" ? { quality, optimiseCoding: false } : { quality, chromaSubsampling: "4:4:4" },
    ),
  png: (image) => image.png(),
  avif: (image, { content = "photo", quality = content === "photo" ? 50 : 65, effort = 2 }) =>
    image.avif({ quality, effort }),
};

export async function encodeImage(image: Sharp, options: EncodeOptions): Promise<EncodedImage> {
  const { type, attribution, ...encoding } = options;
  const input = attribution ? withAttribution(image, attribution) : image;
  const { data, info } = await runPipeline(encoders[type](input, encoding));
  return { data, type, width: info.width, height: info.pageHeight ?? info.height };
}

/** Measured on a detailed image with alpha. */
const ENCODER_BYTES_PER_PIXEL = { webp: 20, losslessWebp: 38, jpeg: 13, png: 5, avif: 42 };

/** Estimates the peak bytes that `encodeImage` uses in addition to its input. */
export function estimateEncodingMemory(size: Size, type: PictureType, mayBeFlat = false): number {
  return getArea(size) * ENCODER_BYTES_PER_PIXEL[type === "webp" && mayBeFlat ? "losslessWebp" : type];
}

/** Up to this pixel count, the block headers of a detailed photo fit in WebP's limit of 512 KiB. */
const MAX_PIXELS_WITH_FULL_HEADERS = 120_000_000;

/**
 * Encodes `raster` at full size. If its block headers exceed the type's limit, retries with compact headers and then at
 * smaller sizes.
 */
export async function encodeRaster(raster: Raster, encoding: EncodeOptions): Promise<EncodedImage> {
  const pixelCount = raster.width * raster.height;
  const attempts = [
    { scale: 1, useCompactHeaders: false },
    ...[1, 0.8, 0.6].map((scale) => ({ scale, useCompactHeaders: true })),
  ];
  let lastError: unknown;
  if (pixelCount > MAX_PIXELS_WITH_FULL_HEADERS) attempts.shift();
  for (const { scale, useCompactHeaders } of attempts) {
    const size = { width: Math.round(raster.width * scale), height: Math.round(raster.height * scale) };
    try {
      const image = openRaster(raster).resize({ ...size, fit: "fill" });
      return await encodeImage(image, { ...encoding, useCompactHeaders });
    } catch (error) {
      lastError = error;
      // sharp's errors have no codes, but an image this small never exceeds the header limit.
      if (pixelCount < MAX_PIXELS_WITH_FULL_HEADERS / 4) break;
    }
  }
  throw lastError;
}

const SAMPLE_COUNT = 4000;
const MAX_FLAT_COLORS = SAMPLE_COUNT / 10;
const MIN_FLAT_REPEAT_FRACTION = 0.6;

/** Classifies a graphic as `flat` if it has few colors and most pixels equal the next one, and otherwise as `mixed`. */
export function classifyContent({ data, width, height, channels }: Raster): ContentClass {
  const readColor = (offset: number) =>
    ((data[offset] ?? 0) << 16) | ((data[offset + 1] ?? 0) << 8) | (data[offset + 2] ?? 0);
  const colors = new Set<number>();
  let repeatCount = 0;
  for (let sample = 0; sample < SAMPLE_COUNT; sample++) {
    const offset = Math.floor((sample * width * height) / SAMPLE_COUNT) * channels;
    colors.add(readColor(offset));
    if (readColor(offset) === readColor(offset + channels)) repeatCount++;
  }
  const isFlat = colors.size <= MAX_FLAT_COLORS && repeatCount >= SAMPLE_COUNT * MIN_FLAT_REPEAT_FRACTION;
  return isFlat ? "flat" : "mixed";
}
