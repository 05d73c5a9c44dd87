import type { ColorSpace } from "../../image/color/color-space.ts";
import { TAG, type TiffDirectory } from "../../parsers/tiff.ts";

export const ADOBE_RGB: ColorSpace = {
  toLinear: (value) => value ** 2.2,
  matrix: [
    [1.398356, -0.398356, 0],
    [0, 1, 0],
    [0, -0.042929, 1.042929],
  ],
};

const COLOR_SPACE_TAG = 40961;
const COLOR_SPACE_SRGB = 1;
const INTEROPERABILITY_INDEX_TAG = 1;

/** A camera set to Adobe RGB embeds no profile: it only sets the EXIF interoperability index to "R03". */
export async function readExifColorSpace(root: TiffDirectory): Promise<ColorSpace | undefined> {
  const exif = await root.readChild(TAG.exif);
  if ((await exif.readNumber(COLOR_SPACE_TAG)) === COLOR_SPACE_SRGB) return undefined;
  const interoperability = await exif.readChild(TAG.interoperability);
  const index = await interoperability.readBytes(INTEROPERABILITY_INDEX_TAG);
  return index.toString("latin1", 0, 3) === "R03" ? ADOBE_RGB : undefined;
}
