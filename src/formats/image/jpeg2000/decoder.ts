import { throwCorruptError } from "../../../common/decode-errors.ts";
import { ProofsheetError } from "../../../common/errors.ts";
import { canCover, fitInside, getArea, type Size } from "../../../common/geometry.ts";
import { decodeStillImage, FFMPEG_BASE_MEMORY_BYTES } from "../../../engines/ffmpeg/still-image.ts";
import type { Decoder } from "../../../image/decoder.ts";
import { checkPixels } from "../../../image/limits.ts";
import { loadHeader, loadImage } from "../../../image/pixels/load.ts";
import { createImageFromPixels } from "../../../image/pixels/normalize.ts";
import { encodeTiff } from "../../../parsers/tiff-writer.ts";
import { type Jpeg2000Header, readJpeg2000Header } from "./header.ts";

const CMYK = 12;
/** Besides CMYK: bilevel, sRGB, grayscale and sYCC. */
const COLOR_SPACES = [CMYK, 15, 16, 17, 18];
const PIXEL_FORMATS = { 1: "gray", 2: "rgba", 3: "rgb24", 4: "rgba" } as const;
/** sYCC is full-range BT.601. The flags keep high-depth RGB from losing color in the conversion to 8 bits. */
const CONVERSION =
  "scale=in_range=full:in_color_matrix=bt601:flags=accurate_rnd+full_chroma_int+full_chroma_inp";

export const decodeImage: Decoder["decodeImage"] = async (source, { box }, context) => {
  const header = await readJpeg2000Header(source);
  const { width, height, components, bits, colorSpace, icc, paletteChannels } = header;
  checkPixels(header, context);
  if (header.end > source.size) throwCorruptError();
  const pixelFormat = PIXEL_FORMATS[(paletteChannels ? 3 : components) as keyof typeof PIXEL_FORMATS];
  if (!pixelFormat || bits > 16 || (colorSpace !== undefined && !COLOR_SPACES.includes(colorSpace)))
    throw new ProofsheetError("unsupported", "The JPEG 2000 file's color format is not supported.");
  const channels = pixelFormat === "gray" ? 1 : pixelFormat === "rgba" ? 4 : 3;
  const isCmyk = components === 4 && (colorSpace === CMYK || icc?.toString("latin1", 16, 20) === "CMYK");

  const targetSize = fitInside(header, box);
  const reduction = computeReduction(header, targetSize);
  const size = getReducedSize(header, reduction);
  const retainedBytes = getArea(size) * channels + getArea(targetSize) * 4;
  const hasAlpha = channels === 4 && !isCmyk;
  const memory = estimateMemory(header, size, source.size);
  await context.reserveMemory(memory, { width, height, hasAlpha, retainedBytes });
  const command = {
    decoder: "jpeg2000",
    options: ["-lowres", `${reduction}`],
    filter: CONVERSION,
    pixelFormat,
  };
  const rows = { rows: size.height, rowBytes: size.width * channels };
  const data = await decodeStillImage(await source.onDisk(), { ...command, ...rows }, context);
  if (bits < 8 && !paletteChannels) scaleToFullRange(data, bits);
  const pixels = { ...size, channels, data, icc } as const;
  const exactBox = { ...targetSize, cover: targetSize };
  const decoded = isCmyk
    ? await loadImage(await loadHeader(encodeTiff({ ...pixels, model: "cmyk" }), context), exactBox, context)
    : await createImageFromPixels(pixels, { box: exactBox });
  return { ...decoded, width, height };
};

/**
 * Returns how many resolution levels can be discarded for `targetSize`. Palette indexes cannot be averaged, and FFmpeg
 * does not reduce an image that has an offset.
 */
function computeReduction(header: Jpeg2000Header, targetSize: Size): number {
  const maxReduction = header.paletteChannels || header.isOffset ? 0 : header.levels;
  let reduction = 0;
  while (reduction < maxReduction && canCover(getReducedSize(header, reduction + 1), targetSize)) reduction++;
  return reduction;
}

function getReducedSize({ width, height }: Size, reduction: number): Size {
  return { width: Math.ceil(width / 2 ** reduction), height: Math.ceil(height / 2 ** reduction) };
}

/**
 * FFmpeg holds two copies of the file, a table of all its code blocks, 32-bit samples and its frame. Three 8-bit copies
 * follow.
 */
function estimateMemory(header: Jpeg2000Header, decoded: Size, fileBytes: number): number {
  const bytesPerPixel = header.components * (header.bits > 8 ? 6 : 5) + 3 * Math.max(3, header.components);
  const codeBlockBytes = (getArea(header) * header.components) / 4;
  return FFMPEG_BASE_MEMORY_BYTES + 2.5 * fileBytes + codeBlockBytes + getArea(decoded) * bytesPerPixel;
}

/** FFmpeg only shifts samples of fewer than 8 bits, which would make the white of a scan gray. */
function scaleToFullRange(data: Buffer, bits: number): void {
  const white = 256 - (256 >> bits);
  for (let offset = 0; offset < data.length; offset++)
    data[offset] = Math.min(255, ((data[offset] as number) * 255) / white);
}
