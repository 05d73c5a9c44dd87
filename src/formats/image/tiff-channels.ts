// libvips treats a TIFF's last extra channel as alpha, whatever it contains, and misreads the alpha of Lab.

import { type Box, getArea } from "../../common/geometry.ts";
import { sharp } from "../../engines/sharp.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { estimateLoadMemory, type LoadableImage, openImage } from "../../image/pixels/load.ts";
import { getOrientedSize, type NormalizedImage, normalizeImage } from "../../image/pixels/normalize.ts";
import { checkVisible } from "../../image/pixels/transparency-check.ts";
import { openRaster, type Raster, runPipeline, toRaster } from "../../image/raster.ts";
import { TAG, type TiffDirectory } from "../../parsers/tiff.ts";

/** The other extra sample types are alpha. This one is a saved selection, a spot color or infrared. */
const UNSPECIFIED = 0;
const COLOR_CHANNEL_COUNTS: Record<string, number> = { "b-w": 1, grey16: 1, cmyk: 4 };

/** Whether libvips would misinterpret the extra channels of `directory`. */
export async function hasMisreadChannels({ header }: LoadableImage, directory: TiffDirectory) {
  const extras = await directory.readNumbers(TAG.extraSamples);
  // Not every writer declares its extra channels.
  const count = Math.max(extras.length, header.channels - (COLOR_CHANNEL_COUNTS[header.space] ?? 3));
  return header.hasAlpha && (header.space === "labs" || count > 1 || extras[0] === UNSPECIFIED);
}

/** Decodes at full size, since sharp weights colors by the last channel when it resizes. */
export async function decodeChannels(
  image: LoadableImage,
  directory: TiffDirectory,
  box: Box,
  context: DecodeContext,
): Promise<NormalizedImage> {
  const { header, orientation } = image;
  const extras = await directory.readNumbers(TAG.extraSamples);
  const alphaIndex = extras.findIndex((kind) => kind !== UNSPECIFIED);
  const hasAlpha = alphaIndex >= 0;
  const memory = estimateLoadMemory(image, box) + getArea(header) * (hasAlpha ? 9 : 3);
  await context.reserveMemory(memory, { ...getOrientedSize(image, orientation), hasAlpha });
  const colors = await toRaster(openImage(image).removeAlpha());
  const raster = hasAlpha ? await mergeAlpha(colors, image, extras.length - alphaIndex) : colors;
  checkVisible(raster);
  return normalizeImage(openRaster(raster), { ...image, isHighBitDepth: false }, box);
}

/** Adds the alpha channel of `image` to `colors`. `indexFromEnd` is 1 if alpha is the last channel. */
async function mergeAlpha(colors: Raster, image: LoadableImage, indexFromEnd: number): Promise<Raster> {
  const { space, channels, depth } = image.header;
  const is16Bit = depth !== "uchar";
  // Lab samples are read as signed, but the alpha channel's bits are unsigned.
  const channel = sharp(image.input, { ...image.options, ignoreIcc: true })
    .pipelineColourspace(space)
    .toColourspace(space)
    .extractChannel(Math.min(3, channels - indexFromEnd) as 3)
    .raw({ depth });
  const { data } = await runPipeline(channel);
  const samples = is16Bit ? new Uint16Array(data.buffer, data.byteOffset, data.length / 2) : data;
  const rgba = await toRaster(openRaster(colors).ensureAlpha());
  for (let index = 0; index < samples.length; index++)
    rgba.data[4 * index + 3] = (samples[index] as number) >> (is16Bit ? 8 : 0);
  return rgba;
}
