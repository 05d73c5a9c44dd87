import type { ChannelStats } from "sharp";
import { throwCorruptError } from "../../common/decode-errors.ts";
import { fitInside, type Size } from "../../common/geometry.ts";
import type { Source } from "../../common/source.ts";
import { MiB } from "../../common/units.ts";
import { type JxlDecoder, withJxl } from "../../engines/jxl/open.ts";
import { canSharpRead } from "../../engines/sharp.ts";
import { chooseFrame, getEffectiveDelay } from "../../image/animation/choose-frame.ts";
import { packFramesAsTiff } from "../../image/animation/compositor.ts";
import * as sharpDecoder from "../../image/animation/pages.ts";
import type { DecodeContext, Decoder } from "../../image/decoder.ts";
import { checkFrames, checkPixels } from "../../image/limits.ts";
import { openImage, readIntoMemory } from "../../image/pixels/load.ts";
import { normalizeImage, withIntrinsicSize } from "../../image/pixels/normalize.ts";
import { checkRanges, isFullyTransparent } from "../../image/pixels/transparency-check.ts";
import { openRaster, type Raster, toRaster } from "../../image/raster.ts";
import { loadPngHeader } from "./png.ts";

/** The decoder uses 32-bit floats and keeps several copies, so large images are decoded in strips. */
const HEAP_BYTES_PER_PIXEL = 44;
const STRIP_PIXELS = 6_500_000;
/** The side length of the independently coded groups. */
const GROUP_SIZE = 256;

const jxlOxideDecoder: Decoder = {
  decodeImage: (source, { box, time }, context) =>
    withValidatedJxl(source, context, async (jxl) => {
      const targetSize = fitInside(jxl, box);
      await context.reserveMemory(estimateMemory(jxl, targetSize, source), jxl);
      const getFrame = async (frame: number) =>
        withIntrinsicSize((await renderFrame(jxl, frame, targetSize, context)).raster, jxl);
      if (jxl.frameCount === 1) return getFrame(0);
      if (time === undefined) return chooseFrame(jxl.frameCount, getFrame);
      // A frame's delay is known only after rendering it.
      for (let frame = 0, end = 0; ; frame++) {
        const { raster, delay } = await renderFrame(jxl, frame, targetSize, context);
        end += getEffectiveDelay(delay);
        if (end > time * 1000 || frame === jxl.frameCount - 1) return withIntrinsicSize(raster, jxl);
      }
    }),

  readFrames: (source, context) =>
    withValidatedJxl(source, context, async (jxl) => {
      if (jxl.frameCount === 1) return undefined;
      const size = { width: jxl.width, height: jxl.height };
      const residentBytes = estimateMemory(jxl, size, source);
      await context.reserveMemory(residentBytes, size);
      const delays: number[] = [];
      async function* generateFrames() {
        for (let frame = 0; frame < jxl.frameCount; frame++) {
          const { raster, delay } = await renderFrame(jxl, frame, size, context);
          delays.push(delay);
          yield raster;
        }
      }

      const open = await packFramesAsTiff(generateFrames(), residentBytes, context);
      return { delays, loop: jxl.loop, open };
    }),
};

export const { decodeImage, readFrames } = canSharpRead(".jxl") ? sharpDecoder : jxlOxideDecoder;

async function withValidatedJxl<Result>(
  source: Source,
  context: DecodeContext,
  callback: (jxl: JxlDecoder) => Promise<Result>,
) {
  return withJxl(await readIntoMemory(source, context), (jxl) => {
    checkPixels(jxl, context);
    // The decoder would render the available part of a truncated file.
    if (!jxl.isComplete) throwCorruptError();
    if (jxl.frameCount > 1) checkFrames(jxl.frameCount, jxl, context);
    return callback(jxl);
  });
}

/** Each strip is resized only in width, and the joined image then in height, so that there are no seams. */
async function renderFrame(jxl: JxlDecoder, frame: number, targetSize: Size, context: DecodeContext) {
  const rows = getStripHeight(jxl);
  let joinedStrips: Raster | undefined;
  let delay = 0;
  // Resizing loses the colors of transparent pixels. A frame of an animation may be blank.
  let transparentStripStats: ChannelStats[][] | undefined = jxl.frameCount === 1 ? [] : undefined;
  let white = 255;
  for (let top = 0; top < jxl.height; top += rows) {
    const height = Math.min(rows, jxl.height - top);
    const strip = await jxl.render({ frame, top, height });
    const { image } = await loadPngHeader(Buffer.from(strip.png.buffer), context);
    const size = { width: targetSize.width, height };
    const { raster } = await normalizeImage(openImage(image), { ...image, ...size }, size);
    if (transparentStripStats && isFullyTransparent(raster))
      transparentStripStats.push((await openImage(image).stats()).channels);
    else transparentStripStats = undefined;
    white = image.isHighBitDepth ? 65_535 : 255;
    const rowBytes = raster.data.length / height;
    joinedStrips ??= { ...raster, height: jxl.height, data: Buffer.allocUnsafe(rowBytes * jxl.height) };
    joinedStrips.data.set(raster.data, top * raster.width * raster.channels);
    delay = strip.delay;
    context.reportProgress(0);
  }
  if (transparentStripStats) checkRanges(mergeChannelRanges(transparentStripStats), white);
  const joined = joinedStrips as Raster;
  if (targetSize.height === jxl.height) return { raster: joined, delay };
  return { raster: await toRaster(openRaster(joined).resize({ ...targetSize, fit: "fill" })), delay };
}

function mergeChannelRanges(strips: ChannelStats[][]) {
  return (strips[0] ?? []).map((_, channel) => {
    const ranges = strips.flatMap((channels) => channels[channel] ?? []);
    return { min: Math.min(...ranges.map(({ min }) => min)), max: Math.max(...ranges.map(({ max }) => max)) };
  });
}

function getStripHeight({ width, height }: Size): number {
  return Math.min(height, Math.max(1, Math.floor(STRIP_PIXELS / width / GROUP_SIZE)) * GROUP_SIZE);
}

function estimateMemory(jxl: JxlDecoder, targetSize: Size, source: Source): number {
  const strip = jxl.width * getStripHeight(jxl) * HEAP_BYTES_PER_PIXEL;
  return 32 * MiB + 3 * source.size + strip + targetSize.width * (jxl.height + targetSize.height) * 4;
}
