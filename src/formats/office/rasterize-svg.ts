import { ignoreUnlessRetryable } from "../../common/decode-errors.ts";
import { MiB } from "../../common/units.ts";
import { sharp } from "../../engines/sharp.ts";
import { runPipeline } from "../../image/raster.ts";
import { decompressIfGzipped, isGzipped } from "../../parsers/gzip.ts";

const RASTER_SIZE = 1024;
const MAX_UNPACKED_BYTES = 64 * MiB;

/**
 * Rasterizes an SVG, and returns any other image as is: LibreOffice's SVG reader would follow links, and sharp's does
 * not.
 */
export async function convertSvgToPng(stored: Buffer): Promise<Buffer> {
  try {
    // An svgz, or the compressed metafile (emz, wmz) that Word makes of a pasted drawing.
    const imageBytes = await decompressIfGzipped(stored, MAX_UNPACKED_BYTES);
    const start = imageBytes.subarray(0, 4096).toString("latin1").replaceAll("\0", "");
    if (!isGzipped(imageBytes) && !start.includes("<svg")) return imageBytes;
    const drawing = sharp(imageBytes).resize(RASTER_SIZE, RASTER_SIZE, { fit: "inside" });
    return (await runPipeline(drawing.png({ compressionLevel: 1 }))).data;
  } catch (error) {
    return ignoreUnlessRetryable(error) ?? Buffer.alloc(0);
  }
}
