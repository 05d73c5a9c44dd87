import { throwCorruptError } from "../../../common/decode-errors.ts";
import { MiB } from "../../../common/units.ts";
import { checkPixels } from "../../../image/limits.ts";
import { createBufferDecoder } from "../../../image/pixels/load.ts";
import { createImageFromPixels } from "../../../image/pixels/normalize.ts";
import { readUint32LE } from "../../../parsers/integers.ts";
import { decodeJpeg } from "../jpeg/decoder.ts";
import { decodePng } from "../png.ts";
import { signatures } from "../signatures.ts";
import { readDib, readRows } from "./dib.ts";

const FILE_HEADER_BYTES = 14;

export const decodeImage = createBufferDecoder(async (bytes, box, context) => {
  const dib = readDib(bytes.subarray(FILE_HEADER_BYTES));
  const data = bytes.subarray(readUint32LE(bytes, 10) || FILE_HEADER_BYTES + dib.length);
  if (dib.coding === "embedded") {
    if (signatures.jpeg(data)) return decodeJpeg(data, box, context);
    return signatures.png(data) ? decodePng(data, box, context) : throwCorruptError();
  }
  checkPixels(dib, context);
  const memory = 16 * MiB + bytes.length + dib.width * dib.height * (dib.icc ? 8 : 5);
  await context.reserveMemory(memory, { ...dib, hasAlpha: dib.bits === 32 });
  return createImageFromPixels({ ...readRows(dib, data), icc: dib.icc }, { box });
});
