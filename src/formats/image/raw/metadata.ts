// Reads the size of the developed photo, which differs from both the preview's and the sensor's.

import { getArea, type Size } from "../../../common/geometry.ts";
import type { FileMetadata } from "../../../common/metadata.ts";
import type { Source } from "../../../common/source.ts";
import { KiB } from "../../../common/units.ts";
import { getOrientedSize } from "../../../image/pixels/normalize.ts";
import { readUint16BE, readUint32BE } from "../../../parsers/integers.ts";
import { openTiff, TAG, type TiffDirectory } from "../../../parsers/tiff.ts";
import { signatures } from "../signatures.ts";
import { readCr3Boxes, readCrwProperties } from "./canon.ts";
import { DNG_TAG, type RawCrop, readCropTags } from "./crop-tags.ts";
import { hasSensorData, readSubdirectories } from "./detect.ts";

const MAKE = 271;

/** Top, left, bottom and right. */
const PANASONIC_EDGES = [4, 5, 6, 7];
const RAF_CROPPED_SIZE = 0x111;
const MIME_BY_MAKE: [make: RegExp, mime: string][] = [
  [/^canon/i, "image/x-canon-cr2"],
  [/^nikon/i, "image/x-nikon-nef"],
  [/^sony/i, "image/x-sony-arw"],
  [/^(olympus|om digital)/i, "image/x-olympus-orf"],
  [/^(panasonic|leica)/i, "image/x-panasonic-rw2"],
  [/^(pentax|ricoh)/i, "image/x-pentax-pef"],
];

export async function readRawMetadata(source: Source): Promise<FileMetadata> {
  const head = await source.read(0, 128);
  if (signatures.raf(head)) return { ...(await readRafSize(head, source)), mime: "image/x-fujifilm-raf" };
  if (signatures.crw(head)) {
    const { size, orientation } = await readCrwProperties(source);
    return { ...(size && getOrientedSize(size, orientation)), mime: "image/x-canon-crw" };
  }
  if (signatures.cr3(head)) {
    const main = await (await readCr3Boxes(source)).openDirectory("CMT1");
    return { ...(await applyOrientationTag(await main.readSize(), main)), mime: "image/x-canon-cr3" };
  }
  const root = await openTiff(source.read);
  const make = (await root.readBytes(MAKE)).toString("latin1");
  const [, mime = "image/x-dcraw"] = MIME_BY_MAKE.find(([pattern]) => pattern.test(make)) ?? [];
  const size = (await readRawCrop(source))?.region ?? (await readTiffBasedSize(root, head));
  const isDng = root.getField(TAG.dngVersion) !== undefined;
  return { ...(await applyOrientationTag(size, root)), mime: isDng ? "image/x-adobe-dng" : mime };
}

/** Returns `undefined` for a file that declares no crop. Only TIFF-based files can declare one. */
export async function readRawCrop(source: Source): Promise<RawCrop | undefined> {
  const head = await source.read(0, 128);
  if ([signatures.raf, signatures.crw, signatures.cr3].some((matches) => matches(head))) return undefined;
  const root = await openTiff(source.read);
  const { sensor } = await findSensorData(root);
  return readCropTags(source, root, sensor, await readTiffBasedSize(root, head));
}

/** Returns the directory with the largest sensor data, since a DNG may hold smaller copies of its sensor data. */
async function findSensorData(root: TiffDirectory): Promise<{ sensor: TiffDirectory; size: Size }> {
  let largest = { sensor: root, size: { width: 0, height: 0 } };
  for (const sensor of [root, ...(await readSubdirectories(root))]) {
    const size = await sensor.readSize();
    if ((await hasSensorData(sensor)) && getArea(size) > getArea(largest.size)) largest = { sensor, size };
  }
  return largest;
}

async function readTiffBasedSize(root: TiffDirectory, head: Buffer): Promise<Size> {
  if (head.toString("latin1", 0, 3) === "IIU") {
    const [top = 0, left = 0, bottom = 0, right = 0] = await Promise.all(
      PANASONIC_EDGES.map(root.readNumber),
    );
    return { width: right - left, height: bottom - top };
  }
  const exifSize = await (await root.readChild(TAG.exif)).readSize(TAG.exifWidth, TAG.exifHeight);
  const { sensor, size } = await findSensorData(root);
  const [cropWidth, cropHeight] = await sensor.readValues(DNG_TAG.defaultCropSize);
  const [scaleX = 1, scaleY = 1] = await sensor.readValues(DNG_TAG.defaultScale);
  if (cropWidth && cropHeight)
    return { width: Math.round(cropWidth * scaleX), height: Math.round(cropHeight * scaleY) };
  if (getArea(size) === 0) return getArea(exifSize) > 0 ? exifSize : root.readSize();
  // The EXIF size excludes the sensor's margins, but some makers store the preview's size there.
  const areaFraction = getArea(exifSize) / getArea(size);
  return areaFraction > 0.8 && areaFraction <= 1 ? exifSize : size;
}

/** Fujifilm stores the size among the sensor settings, and the orientation in its JPEG's EXIF. */
async function readRafSize(head: Buffer, source: Source): Promise<Size | undefined> {
  const records = await source.read(readUint32BE(head, 92), Math.min(readUint32BE(head, 96), 64 * KiB));
  const exif = await openTiff((offset, length) => source.read(readUint32BE(head, 84) + 12 + offset, length));
  for (let offset = 4; offset + 8 <= records.length; offset += 4 + readUint16BE(records, offset + 2)) {
    if (readUint16BE(records, offset) !== RAF_CROPPED_SIZE) continue;
    const size = { width: readUint16BE(records, offset + 6), height: readUint16BE(records, offset + 4) };
    return applyOrientationTag(size, exif);
  }
  return undefined;
}

async function applyOrientationTag(size: Size, directory: TiffDirectory): Promise<Size> {
  return getOrientedSize(size, await directory.readNumber(TAG.orientation));
}
