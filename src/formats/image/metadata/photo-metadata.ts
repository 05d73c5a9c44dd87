import { brotliDecompressSync, inflateSync } from "node:zlib";
import type { ExpandedTags, XmpTag } from "exifreader";
import { ignoreUnlessRetryable, throwParserError } from "../../../common/decode-errors.ts";
import { type FileMetadata, sanitizeMetadata } from "../../../common/metadata.ts";
import type { Source } from "../../../common/source.ts";
import { importPackage } from "../../../engines/npm-package.ts";
import { formatCameraName, toIsoTime, toLocation } from "../../normalize-metadata.ts";
import { extractMetadataFile, MAX_METADATA_BYTES } from "./extract-metadata.ts";

const { default: ExifReader } = await importPackage("exifreader", import("exifreader"));

export type PhotoMetadata = Pick<
  FileMetadata,
  "takenAt" | "title" | "caption" | "author" | "copyright" | "camera" | "location"
>;

/** Placeholder captions that cameras write. */
const PLACEHOLDER = /^([A-Z ]+ (DIGITAL CAMERA|DSC)|DCIM[\\/].*|default|<.*>)$/;

/**
 * Reads the EXIF, XMP and IPTC metadata of any format in the image family. Corrupt metadata is omitted. The result
 * includes `location`, which the caller must remove unless it was requested.
 */
export async function readPhotoMetadata(source: Source): Promise<PhotoMetadata> {
  const bytes = await extractMetadataFile(source).catch(ignoreUnlessRetryable);
  const tags = bytes && (await parseTags(bytes).catch(throwParserError).catch(ignoreUnlessRetryable));
  return tags ? sanitizeMetadata(toPhotoMetadata(tags)) : {};
}

async function parseTags(bytes: Buffer): Promise<ExpandedTags> {
  const zlibOptions = { maxOutputLength: MAX_METADATA_BYTES };
  return ExifReader.load(bytes, {
    async: true,
    expanded: true,
    includeTags: { exif: EXIF_NAMES, xmp: true, iptc: true, png: true, gps: true },
    decompress: {
      brotli: async (compressed) => brotliDecompressSync(compressed, zlibOptions),
      deflate: async (compressed) => inflateSync(compressed, zlibOptions),
    },
  });
}

const EXIF_NAMES = [
  ...["DateTimeOriginal", "OffsetTimeOriginal", "DateTimeDigitized", "OffsetTimeDigitized", "Make", "Model"],
  ...["ImageDescription", "Artist", "Copyright", "XPTitle", "XPAuthor"],
];

/** Editors keep XMP up to date, so its text fields take precedence. For `takenAt`, the camera's EXIF time does. */
function toPhotoMetadata(tags: ExpandedTags): PhotoMetadata {
  const getExif = (name: string) => getTagText(tags.exif, name);
  const getIptc = (name: string) => getTagText(tags.iptc, name);
  const getPng = (name: string) => getTagText(tags.pngText, name);
  const getXmp = (name: string) => toXmpText(tags.xmp?.[name]);
  const times = [
    `${getExif("DateTimeOriginal")}${getExif("OffsetTimeOriginal")}`,
    getXmp("DateTimeOriginal"),
    getXmp("DateCreated"),
    `${getIptc("Date Created")} ${getIptc("Time Created")}`,
    `${getExif("DateTimeDigitized")}${getExif("OffsetTimeDigitized")}`,
    getXmp("CreateDate"),
    getPng("Creation Time"),
  ];
  const captions = [
    getXmp("description"),
    getIptc("Caption/Abstract"),
    getExif("ImageDescription"),
    getPng("Description"),
  ];
  return {
    takenAt: times.map(toIsoTime).find(Boolean),
    title: getXmp("title") || getIptc("Object Name") || getExif("XPTitle") || getPng("Title"),
    caption: captions.find((text) => text && !PLACEHOLDER.test(text)),
    author:
      getXmp("creator") || getIptc("By-line") || getExif("Artist") || getExif("XPAuthor") || getPng("Author"),
    copyright: getXmp("rights") || getIptc("Copyright Notice") || getExif("Copyright") || getPng("Copyright"),
    camera: formatCameraName(getExif("Make") || getXmp("Make"), getExif("Model") || getXmp("Model")),
    location: toLocation(tags.gps?.Latitude, tags.gps?.Longitude),
  };
}

/** An IPTC field may repeat. */
function getTagText(group: object | undefined, name: string): string {
  type DescribedTag = { value: unknown; description?: unknown };
  const tags = [(group as Record<string, DescribedTag | DescribedTag[]> | undefined)?.[name] ?? []].flat();
  // ExifReader describes a padding-only string as "Undefined", or lists its empty parts.
  const texts = tags.flatMap(({ value, description }) =>
    Array.isArray(value) && value.every((part) => typeof part === "string")
      ? value
      : String(description ?? ""),
  );
  const trimmedTexts = texts.map((text) => text.replaceAll("\0", "").trim());
  return trimmedTexts.filter(Boolean).join(", ");
}

/** An array value is a list of people, or one text in several languages. */
function toXmpText(tag: XmpTag | undefined): string {
  if (!Array.isArray(tag?.value)) return typeof tag?.value === "string" ? tag.value.trim() : "";
  const items = tag.value;
  const defaultItem = items.find(({ attributes }) => attributes?.lang === "x-default") ?? items[0];
  if (defaultItem?.attributes?.lang) return toXmpText(defaultItem);
  return items.map(toXmpText).filter(Boolean).join(", ");
}
