import { throwCorruptError } from "../../../common/decode-errors.ts";
import { ProofsheetError } from "../../../common/errors.ts";
import { fitInside } from "../../../common/geometry.ts";
import { MiB } from "../../../common/units.ts";
import type { Decoder } from "../../../image/decoder.ts";
import { checkPixels } from "../../../image/limits.ts";
import { loadHeader, loadImage } from "../../../image/pixels/load.ts";
import { COLOR_MODELS, encodeTiff, type TiffContent } from "../../../parsers/tiff-writer.ts";
import { decodeJpeg } from "../jpeg/decoder.ts";
import { getSampledSize, readComposite } from "./composite.ts";
import { MODE, type PsdDocument, readDocument } from "./document.ts";

/** Subsampling retains at least this many source pixels per output pixel in each direction. */
const OVERSAMPLING = 4;

const COLOR_MODEL_BY_MODE: Record<number, TiffContent["model"]> = {
  [MODE.rgb]: "rgb",
  [MODE.cmyk]: "cmyk",
  [MODE.lab]: "lab",
};

/** Decodes the composite image that Photoshop saves after the layers. */
export const decodeImage: Decoder["decodeImage"] = async (source, spec, context) => {
  const { box } = spec;
  const document = await readDocument(source);
  const { width, height, mode } = document;
  checkPixels(document, context);
  if (!Object.values(MODE).includes(mode)) throwCorruptError();
  if (!document.hasComposite) {
    // The preview is about 160 pixels wide: enough for a thumbnail, but not for renditions.
    if (document.preview && spec.purpose === "thumbnail") return decodeJpeg(document.preview, box, context);
    const message = 'The file was saved without "Maximize Compatibility", so it has no composite image.';
    throw new ProofsheetError("unsupported", message);
  }

  const model = COLOR_MODEL_BY_MODE[mode] ?? "grey";
  const hasAlpha = document.hasAlpha && document.channels > COLOR_MODELS[model].colorChannelCount;
  const channels = COLOR_MODELS[model].colorChannelCount + (hasAlpha ? 1 : 0);
  const step = Math.max(1, Math.floor(width / fitInside(document, box).width / OVERSAMPLING));
  const size = getSampledSize(document, step);
  const residentBytes = size.width * size.height * (mode === MODE.indexed ? 9 : 2 * channels);
  await context.reserveMemory(16 * MiB + residentBytes, { width, height, hasAlpha });
  const data = await readComposite(source, { ...document, hasAlpha }, channels, step);
  // The profile of a 32-bit file describes linear light, but these samples are already sRGB-encoded.
  const content = { ...size, data, channels, model, icc: document.bits === 32 ? undefined : document.icc };
  const samples = mode === MODE.indexed ? applyPalette(content, document) : toTiffSamples(content, hasAlpha);
  const image = await loadHeader(encodeTiff(samples), context);
  return loadImage({ ...image, width, height, inputBytes: residentBytes }, box, context);
};

/** Photoshop blends a transparent composite with white, stores CMYK inverted, and shifts Lab's a and b by 128. */
function toTiffSamples(content: TiffContent, hasAlpha: boolean): TiffContent {
  const { data, channels, model } = content;
  for (let channel = 0; channel < COLOR_MODELS[model].colorChannelCount; channel++) {
    const isChroma = model === "lab" && channel > 0;
    const white = isChroma ? 128 : 255;
    const flip = isChroma ? 0x80 : model === "cmyk" ? 0xff : 0;
    for (let offset = channel; (hasAlpha || flip) && offset < data.length; offset += channels) {
      const opacity = (hasAlpha && data[offset - channel + channels - 1]) || 255;
      const unblended = white + (((data[offset] as number) - white) * 255) / opacity;
      data[offset] = Math.max(0, Math.min(255, Math.round(unblended))) ^ flip;
    }
  }
  return content;
}

function applyPalette(content: TiffContent, { palette, transparentIndex }: PsdDocument): TiffContent {
  const data = new Uint8Array(content.width * content.height * 4);
  for (let offset = 0, from = 0; offset < data.length; offset += 4, from += content.channels) {
    const index = content.data[from] as number;
    for (let channel = 0; channel < 3; channel++)
      data[offset + channel] = palette[256 * channel + index] as number;
    data[offset + 3] = index === transparentIndex ? 0 : 255;
  }
  return { ...content, data, channels: 4, model: "rgb" };
}
