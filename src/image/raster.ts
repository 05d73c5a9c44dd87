import type { OutputInfo, Sharp } from "sharp";
import { classifySharpError } from "../common/decode-errors.ts";
import { asProofsheetError } from "../common/errors.ts";
import type { Size } from "../common/geometry.ts";
import type { Raster } from "../common/image-spec.ts";
import { sharp } from "../engines/sharp.ts";
import type { DecodedImage } from "./decoder.ts";

export type { Raster };

/**
 * Runs a pipeline. Decoding happens only now, so a failure is attributed to the file, unless the input is our own
 * pixels or text.
 */
export function runPipeline(image: Sharp): Promise<{ data: Buffer; info: OutputInfo }> {
  return image.toBuffer({ resolveWithObject: true }).catch((cause) => {
    throw hasEncodedInput(image) ? classifySharpError(cause) : asProofsheetError(cause);
  });
}

function hasEncodedInput(image: Sharp): boolean {
  const { input } = (image as unknown as { options: { input: Record<string, unknown> } }).options;
  return Boolean(input.buffer ?? input.file) && !input.rawChannels;
}

/** Runs a pipeline to raw pixels, which are RGB or RGBA unless the pipeline specifies otherwise. */
export async function toRaster(image: Sharp): Promise<Raster> {
  const { data, info } = await runPipeline(image.raw());
  return { data, width: info.width, height: info.height, channels: info.channels };
}

/** Returns a new pipeline that shares `data`, which sharp's `clone` would copy. */
export function openRaster({ data, width, height, channels }: Raster): Sharp {
  return sharp(data, { raw: { width, height, channels }, limitInputPixels: false });
}

/** Resizes `image` to fit `box`, without enlarging it. */
export function shrinkInto(image: Sharp, box: Size): Sharp {
  return image.resize({ width: box.width, height: box.height, fit: "inside", withoutEnlargement: true });
}

/** Creates a decoded image from a page or drawing that an engine rasterized. */
export function createImageFromRaster(raster: Raster): DecodedImage {
  const { width, height, channels } = raster;
  const rgbRaster = channels >= 3 ? raster : undefined;
  return { image: openRaster(raster), raster: rgbRaster, width, height, isGraphic: true };
}
