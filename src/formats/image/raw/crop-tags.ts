// The crop that a TIFF-based RAW file declares. Editors store it as metadata, and keep all the sensor data.

import type { Size } from "../../../common/geometry.ts";
import type { Source } from "../../../common/source.ts";
import { MiB } from "../../../common/units.ts";
import { TAG, type TiffDirectory } from "../../../parsers/tiff.ts";
import { scanXml } from "../../../parsers/xml.ts";

/** In pixels of the stored (not yet oriented) sensor data. `angle` is in radians, clockwise about the center. */
export interface Rectangle extends Size {
  centerX: number;
  centerY: number;
  angle: number;
}

export interface RawCrop {
  /** The displayable area. */
  region: Rectangle;
  /** The area that the camera's preview covers. */
  defaultArea: Rectangle;
  /** The area that LibRaw outputs. */
  activeArea: Rectangle;
  orientation: number;
}

export const DNG_TAG = {
  defaultScale: 50718,
  defaultCropOrigin: 50719,
  defaultCropSize: 50720,
  activeArea: 50829,
  defaultUserCrop: 51125,
};
/** A sensor's margins add less than this factor to each side of the photo. */
export const MAX_MARGIN_FACTOR = 1.08;
const MAX_XMP_BYTES = 16 * MiB;

/** `size` is the stored size of the photo without margins. Returns `undefined` if only margins are cropped. */
export async function readCropTags(
  source: Source,
  root: TiffDirectory,
  sensor: TiffDirectory,
  size: Size,
): Promise<RawCrop | undefined> {
  if (!(size.width > 0 && size.height > 0)) return undefined;
  const { defaultArea, activeArea } = await readAreas(root, sensor, size);
  const edges = (await readXmpEdges(source, root)) ?? (await sensor.readValues(DNG_TAG.defaultUserCrop));
  const userRegion = computeRegion(defaultArea, edges);
  const hasOnlyMargins =
    activeArea.width <= MAX_MARGIN_FACTOR * size.width &&
    activeArea.height <= MAX_MARGIN_FACTOR * size.height;
  if (!userRegion && hasOnlyMargins) return undefined;
  const orientation = await root.readNumberOr(TAG.orientation, 1);
  return { region: userRegion ?? defaultArea, defaultArea, activeArea, orientation };
}

async function readAreas(root: TiffDirectory, sensor: TiffDirectory, size: Size) {
  if (!root.getField(TAG.dngVersion) || !sensor.getField(DNG_TAG.defaultCropSize))
    return { defaultArea: createRectangle(0, 0, size), activeArea: createRectangle(0, 0, size) };
  const [scaleX = 1, scaleY = 1] = await sensor.readValues(DNG_TAG.defaultScale);
  const [originX = 0, originY = 0] = await sensor.readValues(DNG_TAG.defaultCropOrigin);
  const { width, height } = await sensor.readSize();
  const [top = 0, left = 0, bottom = height, right = width] = await sensor.readValues(DNG_TAG.activeArea);
  return {
    defaultArea: createRectangle(originX * scaleX, originY * scaleY, size),
    activeArea: createRectangle(0, 0, {
      width: Math.max(size.width, Math.round((right - left) * scaleX)),
      height: Math.max(size.height, Math.round((bottom - top) * scaleY)),
    }),
  };
}

function createRectangle(left: number, top: number, { width, height }: Size): Rectangle {
  return { centerX: left + width / 2, centerY: top + height / 2, width, height, angle: 0 };
}

/**
 * `edges` holds the top-left and bottom-right corners of the rotated crop, as fractions of `area`, and its angle in
 * degrees. Returns `undefined` if they are invalid or select all of `area`.
 */
function computeRegion(area: Rectangle, edges: number[]): Rectangle | undefined {
  const [top = 0, left = 0, bottom = 1, right = 1, degrees = 0] = edges;
  const angle = (degrees * Math.PI) / 180;
  const [deltaX, deltaY] = [(right - left) * area.width, (bottom - top) * area.height];
  const width = Math.round(deltaX * Math.cos(angle) + deltaY * Math.sin(angle));
  const height = Math.round(deltaY * Math.cos(angle) - deltaX * Math.sin(angle));
  const isValid =
    width > 0 && height > 0 && [top, left, bottom, right].every((edge) => edge > -0.01 && edge < 1.01);
  if (!isValid || (width === area.width && height === area.height)) return undefined;
  const centerX = area.centerX + ((left + right - 1) / 2) * area.width;
  const centerY = area.centerY + ((top + bottom - 1) / 2) * area.height;
  return { centerX, centerY, width, height, angle };
}

/** Reads the crop of Camera Raw and Lightroom, in the order of DefaultUserCrop followed by the angle. */
async function readXmpEdges(source: Source, root: TiffDirectory): Promise<number[] | undefined> {
  const field = root.getField(TAG.xmp);
  if (!field) return undefined;
  const xmp = await source.read(field.position, Math.min(field.size * field.count, MAX_XMP_BYTES));
  if (!xmp.includes("HasCrop")) return undefined;
  const properties = new Map<string, string>();
  let depth = 0;
  scanXml(xmp.toString(), ({ name, opens, closes, attributes, textBefore }) => {
    // Snapshots and profiles repeat the same properties in nested descriptions.
    const isContainer = ["Description", "li"].includes(name);
    if (isContainer && opens) depth++;
    if (depth === 1 && isContainer) for (const { name, value } of attributes) properties.set(name, value);
    else if (depth === 1 && !opens) properties.set(name, textBefore.trim());
    if (isContainer && closes) depth--;
  });
  const isTrue = (name: string) => properties.get(name)?.toLowerCase() === "true";
  if (!isTrue("HasCrop") || isTrue("AlreadyApplied")) return undefined;
  const defaults = { CropTop: 0, CropLeft: 0, CropBottom: 1, CropRight: 1, CropAngle: 0 };
  return Object.entries(defaults).map(([name, value]) => Number(properties.get(name) ?? value));
}
