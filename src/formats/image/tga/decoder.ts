import { throwCorruptError } from "../../../common/decode-errors.ts";
import { ProofsheetError } from "../../../common/errors.ts";
import { getArea } from "../../../common/geometry.ts";
import { decodeStillImage, FFMPEG_BASE_MEMORY_BYTES } from "../../../engines/ffmpeg/still-image.ts";
import type { Decoder } from "../../../image/decoder.ts";
import { checkPixels } from "../../../image/limits.ts";
import { createImageFromPixels } from "../../../image/pixels/normalize.ts";
import { isFullyTransparent } from "../../../image/pixels/transparency-check.ts";
import { readTgaHeader, TGA_HEADER_BYTES } from "./header.ts";

/** FFmpeg's frame, its converted copy and its packet, plus the pixels in this process. */
const PIXEL_COPY_COUNT = 4;

export const decodeImage: Decoder["decodeImage"] = async (source, spec, context) => {
  const header = readTgaHeader(await source.read(0, TGA_HEADER_BYTES)) ?? throwCorruptError();
  const { width, height, hasAlpha, isGray, bits, end = 0 } = header;
  checkPixels(header, context);
  if (end > source.size) throwCorruptError();
  // FFmpeg would interpret the two bytes as a color.
  if (isGray && bits > 8)
    throw new ProofsheetError("unsupported", "Grayscale TGA with alpha is not supported.");
  const channels = hasAlpha ? 4 : 3;
  const bytes = getArea(header) * channels;
  const memory = FFMPEG_BASE_MEMORY_BYTES + source.size + PIXEL_COPY_COUNT * bytes;
  await context.reserveMemory(memory, { width, height, hasAlpha, retainedBytes: 2 * bytes });
  const pixelFormat = hasAlpha ? "rgba" : "rgb24";
  const command = { decoder: "targa", pixelFormat, rows: height, rowBytes: width * channels };
  const pixels = {
    width,
    height,
    channels,
    data: await decodeStillImage(await source.onDisk(), command, context),
  } as const;
  // Many programs declare an alpha channel and leave it all zero.
  if (isFullyTransparent(pixels)) for (let offset = 3; offset < bytes; offset += 4) pixels.data[offset] = 255;
  return createImageFromPixels(pixels, spec);
};
