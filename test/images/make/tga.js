import { concatBytes, packLittleEndian } from "./bytes.js";

/** Creates a TGA file from RGB or RGBA pixels. With `isRunLength`, each pixel is a run of one. */
export function createTga({ data, info: { width, height, channels } }, options = {}) {
  const { fromTop, fromRight, isRunLength, hasFooter, alphaBits = channels === 4 ? 8 : 0 } = options;
  const pixels = Array.from({ length: width * height }, (_, index) => {
    const [x, y] = [index % width, Math.floor(index / width)];
    const offset = ((fromTop ? y : height - 1 - y) * width + (fromRight ? width - 1 - x : x)) * channels;
    const [red, green, blue, ...alpha] = data.subarray(offset, offset + channels);
    return [...(isRunLength ? [0x80] : []), blue, green, red, ...alpha];
  });
  return concatBytes(
    [0, 0, isRunLength ? 10 : 2],
    Buffer.alloc(9),
    packLittleEndian(2, width, height),
    [8 * channels, alphaBits | (fromTop ? 0x20 : 0) | (fromRight ? 0x10 : 0)],
    pixels.flat(),
    hasFooter ? concatBytes(Buffer.alloc(8), "TRUEVISION-XFILE.\0") : "",
  );
}
