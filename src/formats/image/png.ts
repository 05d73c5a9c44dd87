import { crc32 } from "node:zlib";
import { throwCorruptError } from "../../common/decode-errors.ts";
import type { Size } from "../../common/geometry.ts";
import { chooseFrame, createFrameSeeker, getFrameIndexAtTime } from "../../image/animation/choose-frame.ts";
import {
  type Animation,
  type AnimationPatch,
  composeFrames,
  createAnimationFrames,
  estimateCompositingMemory,
} from "../../image/animation/compositor.ts";
import { decodePages, getFramesFromPages } from "../../image/animation/pages.ts";
import { getCicpColorSpace } from "../../image/color/color-space.ts";
import type { DecodeContext, DecodedImage, Decoder } from "../../image/decoder.ts";
import { checkFrames } from "../../image/limits.ts";
import { createBufferDecoder, loadHeader, readIntoMemory } from "../../image/pixels/load.ts";
import { normalizeImage } from "../../image/pixels/normalize.ts";
import { openRaster } from "../../image/raster.ts";
import { type Box, findBoxBody } from "../../parsers/boxes.ts";
import { readUint8, readUint16BE, readUint32BE } from "../../parsers/integers.ts";
import { openTiff, TAG } from "../../parsers/tiff.ts";

export const decodeImage = createBufferDecoder(decodePng);

export async function decodePng(
  bytes: Buffer,
  box: Size,
  context: DecodeContext,
  time?: number,
): Promise<DecodedImage> {
  const { image, apng } = await loadPngHeader(bytes, context);
  if (!apng) return decodePages(image, box, context, time);
  const seek = createFrameSeeker(composeFrames(apng, image));
  const getFrame = async (index: number) => {
    const frame = await seek(index);
    return normalizeImage(openRaster(frame), { width: frame.width, height: frame.height }, box);
  };
  const delays = apng.patches.map(({ delay }) => delay);
  if (time === undefined) return chooseFrame(delays.length, getFrame);
  return getFrame(getFrameIndexAtTime(time, delays));
}

export const readFrames: Decoder["readFrames"] = async (source, context) => {
  const { image, apng } = await loadPngHeader(await readIntoMemory(source, context), context);
  return apng ? createAnimationFrames(apng, image, context) : getFramesFromPages(image, context);
};

export async function loadPngHeader(bytes: Buffer, context: DecodeContext) {
  const image = await loadHeader(bytes, context);
  const chunks = readChunks(bytes);
  // Some writers put EXIF after the image data, where sharp does not read it.
  const exif = findBoxBody(chunks, "eXIf");
  image.orientation ??= exif && (await (await openTiff(exif)).readNumber(TAG.orientation));
  const [primaries, transfer] = findBoxBody(chunks, "cICP") ?? [];
  if (primaries && transfer) image.space = getCicpColorSpace({ primaries, transfer }) ?? image.space;

  // A sharp that reads the frames itself reports them as pages.
  const apng = (image.header.pages ?? 1) > 1 ? undefined : readApng(chunks);
  if (apng) {
    checkFrames(apng.patches.length, image, context);
    await context.reserveMemory(estimateCompositingMemory(image));
  }
  return { image, apng };
}

const DISPOSALS = ["keep", "clear", "restore"] as const;
/** The chunks that every frame is decoded with. */
const SHARED_CHUNK_TYPES = ["PLTE", "tRNS", "iCCP", "gAMA", "cHRM", "sRGB"];

/** Returns `undefined` if `chunks` has no `acTL` chunk, or has only one frame. */
function readApng(chunks: Box[]): Animation | undefined {
  const control = findBoxBody(chunks, "acTL");
  if (!control) return undefined;
  const frames: { head: Buffer; data: Buffer[] }[] = [];
  for (const { type, body } of chunks) {
    if (type === "fcTL") frames.push({ head: body, data: [] });
    // Image data before the first frame is only a fallback for viewers without APNG support.
    if (type === "IDAT") frames.at(-1)?.data.push(body);
    if (type === "fdAT") frames.at(-1)?.data.push(body.subarray(4));
  }
  const format = (findBoxBody(chunks, "IHDR") ?? throwCorruptError()).subarray(8);
  const sharedChunks = SHARED_CHUNK_TYPES.flatMap((type) => {
    const body = findBoxBody(chunks, type);
    return body ? [createChunk(type, body)] : [];
  });
  const patches = frames.map(({ head, data }): AnimationPatch => {
    const [width, height] = [readUint32BE(head, 4), readUint32BE(head, 8)];
    const [left, top] = [readUint32BE(head, 12), readUint32BE(head, 16)];
    if (data.length === 0 || width * height === 0) throwCorruptError();
    // A frame is the image data of a smaller PNG.
    const prefix = [SIGNATURE, createChunk("IHDR", head.subarray(4, 12), format), ...sharedChunks];
    return {
      ...{ width, height, left, top, blends: head[25] === 1 },
      delay: Math.round((1000 * readUint16BE(head, 20)) / (readUint16BE(head, 22) || 100)),
      disposal: DISPOSALS[readUint8(head, 24)] ?? "keep",
      file: () => Buffer.concat([...prefix, createChunk("IDAT", Buffer.concat(data)), createChunk("IEND")]),
    };
  });
  if (patches.length < readUint32BE(control, 0)) throwCorruptError();
  return patches.length > 1 ? { loop: readUint32BE(control, 4), patches } : undefined;
}

const SIGNATURE = Buffer.from("\x89PNG\r\n\x1a\n", "latin1");

/** Returns the complete chunks of a PNG, up to IEND. A chunk has a type and a body, like a box. */
function readChunks(bytes: Buffer): Box[] {
  const chunks: Box[] = [];
  for (let offset = SIGNATURE.length; offset + 12 <= bytes.length && chunks.at(-1)?.type !== "IEND"; ) {
    const end = offset + 8 + bytes.readUInt32BE(offset);
    if (end + 4 > bytes.length) break;
    const type = bytes.toString("latin1", offset + 4, offset + 8);
    chunks.push({ type, body: bytes.subarray(offset + 8, end) });
    offset = end + 4;
  }
  return chunks;
}

function createChunk(type: string, ...parts: Buffer[]): Buffer {
  const bytes = Buffer.concat([Buffer.from(`size${type}`), ...parts, Buffer.alloc(4)]);
  bytes.writeUInt32BE(bytes.length - 12);
  bytes.writeUInt32BE(crc32(bytes.subarray(4, -4)), bytes.length - 4);
  return bytes;
}
