import { crc32 } from "node:zlib";
import sharp from "sharp";
import { concatBytes, packBigEndian } from "./bytes.js";

export function createPngChunk(type, ...parts) {
  const typeAndData = concatBytes(type, ...parts);
  return concatBytes(
    packBigEndian(4, typeAndData.length - 4),
    typeAndData,
    packBigEndian(4, crc32(typeAndData)),
  );
}

const HEADER_END = 33;
export const withChunkFirst = (png, extraChunk) =>
  concatBytes(png.subarray(0, HEADER_END), extraChunk, png.subarray(HEADER_END));
export const withChunkLast = (png, extraChunk) =>
  concatBytes(png.subarray(0, -12), extraChunk, png.subarray(-12));

function extractImageData(png) {
  const parts = [];
  for (let offset = 8; offset < png.length; offset += 12 + png.readUInt32BE(offset)) {
    if (png.toString("latin1", offset + 4, offset + 8) === "IDAT")
      parts.push(png.subarray(offset + 8, offset + 8 + png.readUInt32BE(offset)));
  }
  return concatBytes(...parts);
}

/**
 * Creates an APNG from frames of `{ image, left, top, delay, dispose, blend }`. `options.defaultImage` is the default image
 * for viewers without APNG support.
 */
export async function createApng(frames, { loop = 0, defaultImage } = {}) {
  const encodePng = async (image) =>
    sharp(await image.png().toBuffer())
      .ensureAlpha()
      .png()
      .toBuffer();
  const pngs = await Promise.all(frames.map(({ image }) => encodePng(image)));
  const parts = [
    pngs[0].subarray(0, HEADER_END),
    createPngChunk("acTL", packBigEndian(4, frames.length, loop)),
  ];
  if (defaultImage) parts.push(createPngChunk("IDAT", extractImageData(await encodePng(defaultImage))));
  let sequence = 0;
  for (const [index, { left = 0, top = 0, delay = 100, dispose = 0, blend = 0 }] of frames.entries()) {
    const { width, height } = await sharp(pngs[index]).metadata();
    parts.push(
      createPngChunk(
        "fcTL",
        packBigEndian(4, sequence++, width, height, left, top),
        packBigEndian(2, delay, 1000),
        [dispose, blend],
      ),
    );
    const data = extractImageData(pngs[index]);
    parts.push(
      index === 0 && !defaultImage
        ? createPngChunk("IDAT", data)
        : createPngChunk("fdAT", packBigEndian(4, sequence++), data),
    );
  }
  return concatBytes(...parts, createPngChunk("IEND"));
}
