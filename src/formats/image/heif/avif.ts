import { ProofsheetError } from "../../../common/errors.ts";
import { type Box, getArea } from "../../../common/geometry.ts";
import type { Source } from "../../../common/source.ts";
import { canSharpRead } from "../../../engines/sharp.ts";
import type { DecodeContext } from "../../../image/decoder.ts";
import { loadHeader, loadImage, readIntoMemory } from "../../../image/pixels/load.ts";
import { MAJOR_BRAND_OFFSET } from "../../../parsers/boxes.ts";
import { getItemColorSpace, readPrimaryItem } from "./items.ts";
import { withAnimation } from "./sequence.ts";

export const { decodeImage, readFrames } = withAnimation((source, spec, context) => {
  if (canSharpRead(".avif")) return decodeHeifWithSharp(source, spec.box, context);
  const install = "SHARP_IGNORE_GLOBAL_LIBVIPS=1 npm rebuild sharp";
  const message = `The installed sharp was built without AVIF. Replace it with: ${install}`;
  throw new ProofsheetError("converter-missing", message, { install });
});

/** sharp applies the container's crop and rotation, but ignores its CICP color description (ITU-T H.273). */
export async function decodeHeifWithSharp(source: Source, box: Box, context: DecodeContext) {
  const item = await readPrimaryItem(source);
  const bytes = await readIntoMemory(source, context);
  // sharp checks only the major brand, and does not recognize the animation brands.
  if (item) bytes.write("mif1", MAJOR_BRAND_OFFSET, "latin1");
  const image = await loadHeader(bytes, context);
  // The AV1 or HEVC decoder allocates its own planes in addition to libheif's.
  const inputBytes = image.inputBytes + getArea(image) * (image.isHighBitDepth ? 8 : 4);
  const space = getItemColorSpace(item) ?? image.space;
  return loadImage({ ...image, inputBytes, orientation: 1, space }, box, context);
}
