import { throwCorruptError } from "../../../common/decode-errors.ts";
import { getArea } from "../../../common/geometry.ts";
import type { Source } from "../../../common/source.ts";
import type { ColorSpace } from "../../../image/color/color-space.ts";
import { openTiff, type ReadRange, readDirectory, TAG, type TiffDirectory } from "../../../parsers/tiff.ts";
import { ADOBE_RGB, readExifColorSpace } from "../adobe-rgb.ts";
import { type Extent, type RawContents, readExtents, readStripsOrTiles } from "./contents.ts";
import { hasSensorData, LINEAR_RAW, readSubdirectories } from "./detect.ts";

const MAX_PAGE_COUNT = 8;
const PANASONIC_JPEGS = [0x2e, 0x127];
const DNG_PREVIEW_SPACE = { tag: 50970, adobeRgb: 3 };
/** RGB and YCbCr. Grayscale directories are masks and depth maps. */
const PREVIEW_PHOTOMETRICS = [2, 6];
const JPEG_COMPRESSIONS = [6, 7];
const JXL_COMPRESSION = 52546;
/** Each tile starts a separate decoder. */
const MAX_JXL_TILE_COUNT = 256;

/** Reads DNG, CR2, NEF, ARW, PEF, ORF, RW2 and related formats. */
export async function readTiffBased(source: Source): Promise<RawContents> {
  const root = await openTiff(source.read);
  const children = await readSubdirectories(root);
  const pages = [root];
  for (let last = root; last.nextOffset && pages.length < MAX_PAGE_COUNT; pages.push(last))
    last = await root.readDirectoryAt(last.nextOffset);

  const subifds: number[] = [];
  const contents: RawContents = {
    jpegs: [...findPanasonicJpegs(root), ...(await findOlympusJpegs(root, source))],
    subifds,
    jxls: [],
    orientation: await root.readNumber(TAG.orientation),
    // A DNG's previews are re-rendered, regardless of the camera's color space setting.
    space: root.getField(TAG.dngVersion)
      ? undefined
      : ((await readExifColorSpace(root)) ?? (await readNikonColorSpace(root, source))),
  };
  for (const directory of [...pages, ...children]) {
    const extents = await readStripsOrTiles(directory);
    if (extents.some(({ position, length }) => position + length > source.size)) throwCorruptError();
    const readNumber = (tag: number) => directory.readNumberOr(tag, 0);
    if (await hasSensorData(directory)) {
      const size = await directory.readSize();
      if (!contents.sensor || getArea(size) > getArea(contents.sensor))
        contents.sensor = { ...size, isInterpolated: (await readNumber(TAG.photometric)) === LINEAR_RAW };
      continue;
    }
    if ((await readNumber(DNG_PREVIEW_SPACE.tag)) === DNG_PREVIEW_SPACE.adobeRgb) contents.space = ADOBE_RGB;
    contents.jpegs.push(...(await readExtents(directory, TAG.jpegOffset, TAG.jpegBytes)));
    const photometric = await directory.readNumber(TAG.photometric);
    if (photometric !== undefined && !PREVIEW_PHOTOMETRICS.includes(photometric)) continue;
    const compression = await readNumber(TAG.compression);
    if (compression === JXL_COMPRESSION) {
      const size = await directory.readSize();
      const rows = Math.min(size.height, (await readNumber(TAG.rowsPerStrip)) || size.height);
      const tile = {
        width: (await readNumber(TAG.tileWidth)) || size.width,
        height: (await readNumber(TAG.tileLength)) || rows,
      };
      const count = Math.ceil(size.width / tile.width) * Math.ceil(size.height / tile.height);
      if (extents.length === count && count <= MAX_JXL_TILE_COUNT)
        contents.jxls?.push({ ...size, tile, tiles: extents });
      continue;
    }
    const isSelfContained = extents.length === 1 && !directory.getField(TAG.jpegTables);
    const isRootOrChild = directory === root || children.includes(directory);
    if (isSelfContained && JPEG_COMPRESSIONS.includes(compression)) contents.jpegs.push(...extents);
    else if (isRootOrChild && (await readNumber(TAG.bitsPerSample)) === 8)
      subifds.push(children.indexOf(directory));
  }
  return contents;
}

function findPanasonicJpegs(root: TiffDirectory): Extent[] {
  const fields = PANASONIC_JPEGS.flatMap((tag) => root.getField(tag) ?? []);
  return fields.map(({ position, count }) => ({ position, length: count }));
}

/** By maker note signature: the offset of its directory, and whether its offsets are relative to the note. */
const OLYMPUS_MAKER_NOTES = [
  { name: "OLYMPUS\0", directoryOffset: 12, isRelative: true },
  { name: "OM SYSTEM\0", directoryOffset: 16, isRelative: true },
  { name: "OLYMP\0", directoryOffset: 8, isRelative: false },
];
const OLYMPUS = { settings: 0x2020, previewOffset: 0x101, previewBytes: 0x102 };

async function findOlympusJpegs(root: TiffDirectory, source: Source): Promise<Extent[]> {
  const { makerNoteOffset, start } = await findMakerNote(root, source);
  const kind = OLYMPUS_MAKER_NOTES.find(({ name }) => start.startsWith(name));
  if (!kind) return [];
  const base = kind.isRelative ? makerNoteOffset : 0;
  const directoryOffset = makerNoteOffset - base + kind.directoryOffset;
  const makerNote = await readDirectory(createOffsetReader(base, source), root.littleEndian, directoryOffset);
  // Older cameras store the settings as a block of bytes, and newer ones point to them.
  const field = makerNote.getField(OLYMPUS.settings);
  const settings = await (field?.size === 1
    ? makerNote.readDirectoryAt(field.position)
    : makerNote.readChild(OLYMPUS.settings));
  const previews = await readExtents(settings, OLYMPUS.previewOffset, OLYMPUS.previewBytes);
  return previews.map(({ position, length }) => ({ position: base + position, length }));
}

const NIKON = { name: "Nikon\0\x02", tiffOffset: 10, colorSpace: 0x1e, adobeRgb: 2 };

/** A NEF declares its color space only in the maker note. */
async function readNikonColorSpace(root: TiffDirectory, source: Source): Promise<ColorSpace | undefined> {
  const { makerNoteOffset, start } = await findMakerNote(root, source);
  if (!start.startsWith(NIKON.name)) return undefined;
  const makerNote = await openTiff(createOffsetReader(makerNoteOffset + NIKON.tiffOffset, source));
  return (await makerNote.readNumber(NIKON.colorSpace)) === NIKON.adobeRgb ? ADOBE_RGB : undefined;
}

/** Returns the offset of the EXIF MakerNote, and its first bytes as `start`. */
async function findMakerNote(root: TiffDirectory, source: Source) {
  const makerNoteOffset = (await root.readChild(TAG.exif)).getField(TAG.makerNote)?.position ?? 0;
  return { makerNoteOffset, start: (await source.read(makerNoteOffset, 16)).toString("latin1") };
}

function createOffsetReader(base: number, source: Source): ReadRange {
  return (position, length) => source.read(base + position, length);
}
