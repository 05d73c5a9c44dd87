import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { ProofsheetError } from "../../common/errors.ts";
import { MiB } from "../../common/units.ts";
import { requirePackage } from "../npm-package.ts";
import { type CodedTile, createCorruptStreamError } from "./nal-units.ts";
import type { HevcParameters } from "./parameters.ts";
import { computePlanes, type TileSink } from "./planes.ts";

const SUPPRESS_FAULTY_PICTURES = 6;
const MAX_RETAINED_HEAP_BYTES = 48 * MiB;

/** The C functions of libde265, the HEVC decoder that libheif-js is built with. */
interface Libde265 {
  HEAPU8: Uint8Array;
  HEAP32: Int32Array;
  _malloc(bytes: number): number;
  _free(pointer: number): void;
  _de265_new_decoder(): number;
  _de265_free_decoder(decoder: number): number;
  _de265_set_parameter_bool(decoder: number, parameter: number, value: number): void;
  _de265_push_NAL(decoder: number, data: number, length: number, ...ptsAndUserData: [0, 0, 0]): number;
  _de265_flush_data(decoder: number): number;
  _de265_decode(decoder: number, morePointer: number): number;
  _de265_get_next_picture(decoder: number): number;
  _de265_get_image_width(image: number, channel: number): number;
  _de265_get_image_height(image: number, channel: number): number;
  _de265_get_image_plane(image: number, channel: number, stride: number): number;
}

let cachedLibrary: Libde265 | undefined;

/** Decodes one tile at a time, so the heap size depends on the tile size and not the image size. */
export async function decodeInWasm(
  tiles: AsyncIterable<CodedTile>,
  parameters: HevcParameters,
  sink: TileSink,
) {
  const library = cachedLibrary ?? requirePackage("libheif-js", loadLibrary);
  // A heap never shrinks and may be corrupt after a failure, so only a small one is cached, after a successful decode.
  cachedLibrary = undefined;
  let index = 0;
  for await (const tile of tiles) {
    const decoder = library._de265_new_decoder();
    const scratch = library._malloc(tile.reduce((maxLength, { length }) => Math.max(maxLength, length), 4));
    const image = decodeTile(library, decoder, scratch, tile, sink.frame.length);
    copyPlanes(library, image, scratch, parameters, sink.frame);
    sink.onTile(index++);
    library._free(scratch);
    library._de265_free_decoder(decoder);
  }
  if (library.HEAPU8.length <= MAX_RETAINED_HEAP_BYTES) cachedLibrary = library;
}

function loadLibrary(): Libde265 {
  const require = createRequire(import.meta.url);
  const wasmBinary = readFileSync(require.resolve("libheif-js/libheif-wasm/libheif.wasm"));
  return require("libheif-js/libheif-wasm/libheif.js")({ wasmBinary, print() {}, printErr() {} });
}

/** Returns a pointer to the decoded image. */
function decodeTile(library: Libde265, decoder: number, scratch: number, tile: CodedTile, bytes: number) {
  library._de265_set_parameter_bool(decoder, SUPPRESS_FAULTY_PICTURES, 1);
  for (const nalUnit of tile) {
    library.HEAPU8.set(nalUnit, scratch);
    library._de265_push_NAL(decoder, scratch, nalUnit.length, 0, 0, 0);
  }
  library._de265_flush_data(decoder);
  clearNextAllocation(library, 2 * bytes + MiB);
  do {
    const status = runDecodeStep(library, decoder, scratch);
    if (status !== 0) throw createCorruptStreamError(`libde265 status ${status}`);
    const image = library._de265_get_next_picture(decoder);
    if (image) return image;
  } while (library.HEAP32[scratch >> 2]);
  throw createCorruptStreamError("libde265 returned no image");
}

/** A WebAssembly trap means that the decoder crashed. */
function runDecodeStep(library: Libde265, decoder: number, morePointer: number): number {
  try {
    return library._de265_decode(decoder, morePointer);
  } catch (error) {
    if (error instanceof Error && error.name === "RuntimeError")
      throw createCorruptStreamError(error.message);
    throw error;
  }
}

/** Zeroes the heap region that the image will occupy, so that undecoded regions can be detected. */
function clearNextAllocation(library: Libde265, bytes: number): void {
  const start = library._malloc(bytes);
  const message = "The image is a single tile that is too large to decode without FFmpeg.";
  if (!start) throw new ProofsheetError("too-large", message);
  library.HEAPU8.fill(0, start, start + bytes);
  library._free(start);
}

function copyPlanes(
  library: Libde265,
  image: number,
  scratch: number,
  parameters: HevcParameters,
  frame: Buffer,
): void {
  const heap = Buffer.from(library.HEAPU8.buffer);
  for (const [channel, { width, height, start, stride }] of computePlanes(parameters).entries()) {
    const hasExpectedSize =
      library._de265_get_image_width(image, channel) === width &&
      library._de265_get_image_height(image, channel) === height;
    if (!hasExpectedSize) throw createCorruptStreamError("libde265 returned an image of an unexpected size");
    const planePointer = library._de265_get_image_plane(image, channel, scratch);
    const sourceStride = library.HEAP32[scratch >> 2] as number;
    const rowsPerCopy = sourceStride === stride ? height : 1;
    for (let y = 0, offset = planePointer; y < height; y += rowsPerCopy, offset += sourceStride) {
      heap.copy(frame, start + y * stride, offset, offset + rowsPerCopy * stride);
    }
  }
}
