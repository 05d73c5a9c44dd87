import { getArea } from "../../common/geometry.ts";
import { MiB } from "../../common/units.ts";
import { captureScreenshot, type ScreenshotRequest } from "../../engines/chromium/tab.ts";
import { sharp } from "../../engines/sharp.ts";
import type { DecodeContext, DecodedImage } from "../../image/decoder.ts";
import { createImageFromRaster, toRaster } from "../../image/raster.ts";

/** Chromium's tiles, surface and copy, and the pixels here. */
const BYTES_PER_PIXEL = 24;
const BROWSER_BYTES = 160 * MiB;

export async function renderScreenshot(
  request: ScreenshotRequest,
  context: DecodeContext,
): Promise<DecodedImage> {
  await context.reserveMemory(BROWSER_BYTES + BYTES_PER_PIXEL * getArea(request.size));
  return createImageFromRaster(await toRaster(sharp(await captureScreenshot(request, context))));
}
