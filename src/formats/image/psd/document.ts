import { throwCorruptError } from "../../../common/decode-errors.ts";
import type { Size } from "../../../common/geometry.ts";
import type { Source } from "../../../common/source.ts";
import { MiB } from "../../../common/units.ts";
import { readUint8, readUint16BE, readUint32BE, readUintBE } from "../../../parsers/integers.ts";

export const MODE = { bitmap: 0, grey: 1, indexed: 2, rgb: 3, cmyk: 4, multichannel: 7, duotone: 8, lab: 9 };

export interface PsdDocument extends Size {
  /** The Large Document Format (PSB) has wider length fields. */
  isPsb: boolean;
  channels: number;
  bits: number;
  mode: number;
  /** 256 reds, then greens, then blues. */
  palette: Buffer;
  transparentIndex?: number;
  icc?: Buffer;
  /** A small JPEG. */
  preview?: Buffer;
  /** Without "Maximize Compatibility", the composite is a blank placeholder. */
  hasComposite: boolean;
  /** Whether the channel after the color channels is the composite's alpha, and not a saved selection. */
  hasAlpha: boolean;
  compositeOffset: number;
}

const RESOURCE = { preview: 1036, icc: 1039, transparentIndex: 1047, version: 1057 };
const METADATA = { iptc: 1028, exif: 1058, xmp: 1060 };
const PREVIEW_HEADER_BYTES = 28;
const MAX_BLOCK_COUNT = 10_000;

/** Reads everything except pixels. The layers, which are most of a file, are skipped. */
export async function readDocument(source: Source): Promise<PsdDocument> {
  const head = await source.read(0, 30);
  const isPsb = readUint16BE(head, 4) === 2;
  const { resources, layersOffset } = await readResources(source, Object.values(RESOURCE));
  const lengthBytes = isPsb ? 8 : 4;
  const layersStart = layersOffset + lengthBytes;
  const compositeOffset = layersStart + (await readLength(source, layersOffset, lengthBytes));
  const transparent = resources.get(RESOURCE.transparentIndex);
  const size = parsePsdSize(head);
  if (size.width * size.height === 0) throwCorruptError();
  return {
    ...{ ...size, isPsb, compositeOffset },
    channels: readUint16BE(head, 12),
    bits: readUint16BE(head, 22),
    mode: readUint16BE(head, 24),
    palette: await source.read(30, 768),
    transparentIndex: transparent && readUint16BE(transparent, 0),
    icc: resources.get(RESOURCE.icc),
    preview: resources.get(RESOURCE.preview)?.subarray(PREVIEW_HEADER_BYTES),
    hasComposite: resources.get(RESOURCE.version)?.[4] !== 0,
    hasAlpha: await hasCompositeAlpha(source, layersStart, compositeOffset, lengthBytes),
  };
}

export function parsePsdSize(head: Buffer): Size {
  return { width: readUint32BE(head, 18), height: readUint32BE(head, 14) };
}

/** Returns the `iptc`, `exif` and `xmp` resources. */
export async function readMetadataResources(source: Source): Promise<Record<string, Buffer | undefined>> {
  const { resources } = await readResources(source, Object.values(METADATA), 2 * MiB);
  return Object.fromEntries(Object.entries(METADATA).map(([name, id]) => [name, resources.get(id)]));
}

async function readLength(source: Source, position: number, size: number): Promise<number> {
  return readUintBE(await source.read(position, size), Math.max(0, size - 6), Math.min(size, 6));
}

async function readResources(source: Source, resourceIds: number[], maxBytes = 16 * MiB) {
  const start = 34 + (await readLength(source, 26, 4));
  const layersOffset = start + (await readLength(source, start - 4, 4));
  const resources = new Map<number, Buffer>();
  for (let offset = start, count = 0; offset + 12 <= layersOffset && count < MAX_BLOCK_COUNT; count++) {
    const head = await source.read(offset, 6 + 256 + 4);
    const id = readUint16BE(head, 4);
    // The name, with the byte of its length, and the data are each padded to an even length.
    const nameEnd = 8 + (readUint8(head, 6) & ~1);
    const length = readUint32BE(head, nameEnd);
    offset += nameEnd + 4;
    if (resourceIds.includes(id) && length < maxBytes && !resources.has(id))
      resources.set(id, await source.read(offset, length));
    offset += length + (length % 2);
  }
  return { resources, layersOffset };
}

/**
 * A negative layer count means that the composite has transparency. 16-bit and 32-bit files store their layers in a
 * later block (Lr16 or Lr32), and may declare transparency in a separate block (Mt16, Mt32 or Mtrn).
 */
async function hasCompositeAlpha(source: Source, start: number, end: number, lengthBytes: number) {
  const isNegative = async (position: number) => readUint16BE(await source.read(position, 2), 0) >= 0x8000;
  if (start + lengthBytes + 4 > end) return false;
  if ((await readLength(source, start, lengthBytes)) > 0) return isNegative(start + lengthBytes);
  const blocksOffset = start + lengthBytes + 4 + (await readLength(source, start + lengthBytes, 4));
  const blocks = await source.read(blocksOffset, Math.max(0, Math.min(256, end - blocksOffset)));
  const match = /8B(?:IM|64)(?:(Mt16|Mt32|Mtrn)|Lr16|Lr32)/.exec(blocks.toString("latin1"));
  if (!match) return false;
  return match[1] !== undefined || isNegative(blocksOffset + match.index + 8 + lengthBytes);
}
