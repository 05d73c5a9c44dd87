import { ProofsheetError } from "../../../common/errors.ts";
import { fitInside, getArea } from "../../../common/geometry.ts";
import { decodeRows, FFMPEG_BASE_MEMORY_BYTES, hasPixelFormat } from "../../../engines/ffmpeg/still-image.ts";
import { createLinearColorSpace } from "../../../image/color/primaries.ts";
import { convertToSrgb } from "../../../image/color/row-converter.ts";
import type { Decoder } from "../../../image/decoder.ts";
import { checkPixels } from "../../../image/limits.ts";
import { createImageFromPixels, normalizeImage } from "../../../image/pixels/normalize.ts";
import { openRaster } from "../../../image/raster.ts";
import { assertExrComplete, readExrHeader } from "./header.ts";

const WHITE = 65_535;
/**
 * FFmpeg's native pixel formats, with the channels that each plane fills. FFmpeg's own conversion would turn highlights
 * black.
 */
const LAYOUTS = {
  gray: { pixelFormat: "grayf32le", planes: [[0, 1, 2]] },
  color: { pixelFormat: "gbrpf32le", planes: [[1], [2], [0]] },
  withAlpha: { pixelFormat: "gbrapf32le", planes: [[1], [2], [0], [3]] },
};
/** Names that renderers give to the final composite layer. */
const COMPOSITE_LAYER_PATTERN = /(^|\.)(combined|beauty|rgba?|image)\.$/i;

export const decodeImage: Decoder["decodeImage"] = async (source, { box }, context) => {
  const header = await readExrHeader(source);
  const { width, height, stored } = header;
  checkPixels(header, context);
  await assertExrComplete(source, header);
  const { prefix, isGray, hasAlpha } = chooseLayer(header.channels);
  const { gray, color, withAlpha } = LAYOUTS;
  // An FFmpeg that has a gray-with-alpha format darkens it when converting to RGB, so the gray channel is read again
  // separately.
  const needsGrayPass = isGray && hasAlpha && (await hasPixelFormat("yaf32le", context));
  const layouts = hasAlpha ? [withAlpha, ...(needsGrayPass ? [gray] : [])] : [isGray ? gray : color];
  const channels = hasAlpha ? 4 : 3;
  const length = getArea(stored) * channels;
  // FFmpeg holds two copies of its floats, while this process holds 16-bit samples.
  const memory = FFMPEG_BASE_MEMORY_BYTES + source.size + 10 * length;
  const retainedBytes = 3 * length + getArea(fitInside(header, box)) * channels;
  await context.reserveMemory(memory, { width, height, hasAlpha, retainedBytes });

  const options = prefix ? ["-layer", prefix.slice(0, -1)] : [];
  const samples = new Uint16Array(length);
  for (const { planes, ...layout } of layouts) {
    const rows = { rows: planes.length * stored.height, rowBytes: 4 * stored.width };
    const command = { decoder: "exr", options, ...layout, ...rows };
    let index = 0;
    for await (const row of decodeRows(await source.onDisk(), command, context)) {
      const linearRow = new Float32Array(row.buffer, row.byteOffset, stored.width);
      const start = (index % stored.height) * stored.width * channels;
      for (const channel of planes[Math.floor(index++ / stored.height)] ?? [])
        writeClipped(linearRow, samples, start + channel, channels);
    }
  }
  if (hasAlpha) removePremultiplication(samples);
  const space = createLinearColorSpace(header.chromaticities);
  const data = convertToSrgb({ ...stored, channels, data: samples }, space);
  const pixels = { ...stored, channels, data } as const;
  if (getArea(stored) === getArea(header)) return createImageFromPixels(pixels, { box });
  // The pixels are not square.
  return normalizeImage(openRaster(pixels), { width, height }, box);
};

/** Selects the channels without a layer prefix, or else the composite layer, or else the first RGB layer. */
function chooseLayer(channels: string[]) {
  const names = new Set(channels);
  const hasChannels = (prefix: string, ...requiredNames: string[]) =>
    requiredNames.every((name) => names.has(prefix + name));
  const prefixes = channels.map((name) => name.slice(0, name.lastIndexOf(".") + 1));
  const rgbPrefixes = prefixes.filter((prefix) => hasChannels(prefix, "R", "G", "B"));
  const isGray = !hasChannels("", "R", "G", "B") && hasChannels("", "Y") && !hasChannels("", "RY");
  const compositePrefix = rgbPrefixes.find((prefix) => COMPOSITE_LAYER_PATTERN.test(prefix));
  const prefix = isGray || rgbPrefixes.includes("") ? "" : (compositePrefix ?? rgbPrefixes[0]);
  if (prefix === undefined)
    throw new ProofsheetError("unsupported", "The OpenEXR file has neither RGB nor luminance channels.");
  return { prefix, isGray, hasAlpha: hasChannels(prefix, "A") };
}

/** Values above 1 are clipped to white, as in a renderer's standard view. NaN is stored as 0. */
function writeClipped(linearRow: Float32Array, samples: Uint16Array, start: number, step: number): void {
  for (let x = 0, offset = start; x < linearRow.length; x++, offset += step) {
    const value = linearRow[x] as number;
    samples[offset] = value >= 1 ? WHITE : value > 0 ? value * WHITE + 0.5 : 0;
  }
}

/**
 * OpenEXR colors are premultiplied by alpha. An alpha channel that is 0 everywhere is unused and is treated as opaque.
 */
function removePremultiplication(samples: Uint16Array): void {
  let isUnused = true;
  for (let offset = 3; isUnused && offset < samples.length; offset += 4) isUnused = samples[offset] === 0;
  isUnused &&= samples.some((value) => value > 0);
  for (let offset = 0; offset < samples.length; offset += 4) {
    if (isUnused) samples[offset + 3] = WHITE;
    const alpha = samples[offset + 3] as number;
    if (alpha === 0 || alpha === WHITE) continue;
    for (let channelOffset = offset; channelOffset < offset + 3; channelOffset++)
      samples[channelOffset] = Math.min(WHITE, ((samples[channelOffset] as number) * WHITE) / alpha);
  }
}
