import { openTiff, TAG, type TiffDirectory } from "../../../parsers/tiff.ts";
import type { Sniff } from "../../format.ts";
import { signatures } from "../signatures.ts";

const COLOR_FILTER_ARRAY = 32803;
export const LINEAR_RAW = 34892;
const SENSOR_PHOTOMETRICS = [COLOR_FILTER_ARRAY, LINEAR_RAW];
/** Nikon's and Sony's proprietary compressions. */
const SENSOR_COMPRESSIONS = [34713, 32767];
/** Sony's private data, which it also writes where the sensor data looks like plain YCbCr. */
const PRIVATE_DATA = 50740;
const MAX_SUBDIRECTORY_COUNT = 16;

/** A TIFF is RAW if it contains sensor data. The camera make is not evidence: exported TIFFs keep it. */
export async function isCameraRaw({ head, isText, source }: Sniff): Promise<boolean> {
  if (isText) return false;
  if ([signatures.cr3, signatures.crw, signatures.raf, signatures.raw].some((matches) => matches(head)))
    return true;
  // BigTIFF has another layout, and no camera writes it.
  if (!signatures.tiff(head) || head.subarray(2, 4).includes("+")) return false;
  const root = await openTiff(source.read);
  if (root.getField(TAG.dngVersion) || (root.getField(PRIVATE_DATA) && root.getField(TAG.jpegOffset)))
    return true;
  for (const directory of [root, ...(await readSubdirectories(root))])
    if (await hasSensorData(directory)) return true;
  return false;
}

export async function readSubdirectories(directory: TiffDirectory): Promise<TiffDirectory[]> {
  const offsets = await directory.readNumbers(TAG.subDirectories);
  return Promise.all(offsets.slice(0, MAX_SUBDIRECTORY_COUNT).map(directory.readDirectoryAt));
}

export async function hasSensorData(directory: TiffDirectory): Promise<boolean> {
  return (
    SENSOR_PHOTOMETRICS.includes(await directory.readNumberOr(TAG.photometric, 0)) ||
    SENSOR_COMPRESSIONS.includes(await directory.readNumberOr(TAG.compression, 0))
  );
}
