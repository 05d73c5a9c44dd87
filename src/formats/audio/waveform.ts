import { getArea, type Size } from "../../common/geometry.ts";
import type { PictureSpec } from "../../common/image-spec.ts";
import type { DecodeContext, DecodedImage } from "../../image/decoder.ts";
import { createImageFromRaster } from "../../image/raster.ts";

/** Amplitudes of one time slice, in 16-bit sample units. */
interface Bar {
  peak: number;
  /** The root mean square. */
  rms: number;
}

/** The size at which `BARS` is defined. */
const BASE_SIZE = { width: 360, height: 240 };
/** `pitch` is the distance between bar centers. Each length is an integer at every density, for sharp edges. */
const BARS = { count: 54, pitch: 6, width: 4, maxHeight: 176 };
/** Closer bars would blur together, so a small image has fewer bars. */
const MIN_PITCH_PIXELS = 3;
const SAMPLES_PER_BAR = 2048;
/** Dither and codec noise stay below this amplitude, about -72 dB. */
const SILENCE_THRESHOLD = 8;

const palettes = {
  light: { background: [243, 246, 251], peak: [157, 188, 245], rms: [37, 99, 235] },
  dark: { background: [22, 27, 34], peak: [45, 83, 145], rms: [108, 176, 255] },
};

export function computeBars(samples: Int16Array): Bar[] {
  const getBarStart = (bar: number) => Math.floor((bar * samples.length) / BARS.count);
  return Array.from({ length: BARS.count }, (_, bar) =>
    measureBar(samples.subarray(getBarStart(bar), getBarStart(bar + 1))),
  );
}

export function isSilent(bars: Bar[]): boolean {
  return bars.every(({ peak }) => peak < SILENCE_THRESHOLD);
}

/** Renders the bars normalized to the highest peak, so that quiet audio stays visible. Silence is a row of dots. */
export async function renderWaveform(
  allBars: Bar[],
  { box, theme }: PictureSpec,
  context: DecodeContext,
): Promise<DecodedImage> {
  // The image is as wide as `box`, and taller than `BASE_SIZE` implies only if it must cover `box`.
  const baseHeight = Math.ceil((box.width * BASE_SIZE.height) / BASE_SIZE.width);
  const height = box.cover?.height ? box.height : Math.min(box.height, baseHeight);
  const size = { width: box.width, height };
  await context.reserveMemory(3 * getArea(size));
  const scale = size.width / BASE_SIZE.width;
  const mergeFactor = Math.ceil(MIN_PITCH_PIXELS / (BARS.pitch * scale));
  const bars = mergeBars(allBars, mergeFactor);
  const pitch = BARS.pitch * scale * mergeFactor;
  const radius = Math.min((BARS.width * scale * mergeFactor) / 2, height / 16);
  const palette = palettes[theme];
  const maxPeak = isSilent(bars) ? Infinity : Math.max(...bars.map(({ peak }) => peak));
  const data = Buffer.alloc(size.width * size.height * 3, Buffer.from(palette.background));
  const left = (size.width - (bars.length - 1) * pitch) / 2;
  for (const layer of ["peak", "rms"] as const) {
    for (const [index, bar] of bars.entries()) {
      // The exponent keeps one loud click from flattening the other bars.
      const halfLength = ((bar[layer] / maxPeak) ** 0.7 * BARS.maxHeight * height) / BASE_SIZE.height / 2;
      paintBar({ data, ...size }, { centerX: left + index * pitch, halfLength, radius }, palette[layer]);
    }
  }
  return {
    ...createImageFromRaster({ ...size, data, channels: 3 }),
    renderForSpec: (otherSpec) => renderWaveform(allBars, otherSpec, context),
  };
}

/** Replaces each run of `count` bars with the one that has the highest peak. */
function mergeBars(bars: Bar[], count: number): Bar[] {
  const pickLouder = (first: Bar, second: Bar) => (second.peak > first.peak ? second : first);
  return Array.from({ length: Math.ceil(bars.length / count) }, (_, index) =>
    bars.slice(index * count, (index + 1) * count).reduce(pickLouder),
  );
}

/** Paints a vertical bar with round caps, `halfLength` above and below the middle. SVG would be ten times slower. */
function paintBar(
  { data, width, height }: Size & { data: Buffer },
  { centerX, halfLength, radius }: Record<"centerX" | "halfLength" | "radius", number>,
  color: number[],
): void {
  const top = Math.floor(height / 2 - halfLength - radius);
  for (let y = top; y < height - top; y++) {
    const capDistance = Math.max(0, Math.abs(y + 0.5 - height / 2) - halfLength);
    for (let x = Math.floor(centerX - radius); x < centerX + radius; x++) {
      const distance = Math.sqrt((x + 0.5 - centerX) ** 2 + capDistance ** 2);
      const coverage = Math.max(0, Math.min(1, radius + 0.5 - distance));
      for (let channel = 0, offset = (y * width + x) * 3; channel < 3; channel++, offset++) {
        const background = data[offset] as number;
        data[offset] = Math.round(background * (1 - coverage) + (color[channel] as number) * coverage);
      }
    }
  }
}

/** Measures relative to the slice's mean, since cheap recorders add a DC offset. */
function measureBar(samples: Int16Array): Bar {
  // An odd step visits both channels.
  const step = Math.floor(samples.length / SAMPLES_PER_BAR) | 1;
  let [count, sum, sumOfSquares, min, max] = [0, 0, 0, Infinity, -Infinity];
  for (let offset = 0; offset < samples.length; offset += step, count++) {
    const sample = samples[offset] as number;
    sum += sample;
    sumOfSquares += sample * sample;
    if (sample < min) min = sample;
    if (sample > max) max = sample;
  }
  if (count === 0) return { peak: 0, rms: 0 };
  return { peak: (max - min) / 2, rms: Math.sqrt(Math.max(0, sumOfSquares / count - (sum / count) ** 2)) };
}
