import { deflateSync } from "node:zlib";
import { throwCorruptError } from "../../common/decode-errors.ts";
import type { Size } from "../../common/geometry.ts";
import { MiB } from "../../common/units.ts";
import { collectGarbage } from "../../engines/garbage-collection.ts";
import { sharp } from "../../engines/sharp.ts";
import { encodeTiffPage, TIFF_HEADER, type TiffContent } from "../../parsers/tiff-writer.ts";
import type { DecodeContext, Frames } from "../decoder.ts";
import { type LoadableImage, openImage } from "../pixels/load.ts";
import { normalizeImage } from "../pixels/normalize.ts";
import type { Raster } from "../raster.ts";

/** One frame: a rectangle that is composited over the previous frames. */
export interface AnimationPatch extends Size {
  left: number;
  top: number;
  /** In milliseconds. */
  delay: number;
  /** How the rectangle is disposed of before the next frame. */
  disposal: "keep" | "clear" | "restore";
  blends: boolean;
  /** Returns its pixels, as a single-frame file in the animation's format. */
  file(): Buffer;
}

export interface Animation {
  loop: number;
  patches: AnimationPatch[];
}

/** Decoded frames are outside V8's heap, so they do not trigger garbage collection. */
const MAX_GARBAGE_BYTES = 16 * MiB;

export async function createAnimationFrames(
  animation: Animation,
  image: LoadableImage,
  context: DecodeContext,
): Promise<Frames> {
  const baseBytes = estimateCompositingMemory(image);
  await context.reserveMemory(baseBytes);
  const open = await packFramesAsTiff(composeFrames(animation, image), baseBytes, context);
  return { delays: animation.patches.map(({ delay }) => delay), loop: animation.loop, open };
}

/** Yields each composited frame, in sRGB. The frames share one buffer, so consume each before requesting the next. */
export async function* composeFrames({ patches }: Animation, image: LoadableImage): AsyncGenerator<Raster> {
  const { width, height } = image;
  if (patches.some((patch) => patch.left + patch.width > width || patch.top + patch.height > height))
    throwCorruptError();
  const canvas = Buffer.alloc(width * height * 4);
  let garbageBytes = 0;
  for (const patch of patches) {
    garbageBytes += patch.width * patch.height * 4;
    if (garbageBytes > MAX_GARBAGE_BYTES) {
      garbageBytes = 0;
      collectGarbage();
    }
    const rows = Array.from({ length: patch.height }, (_, y) => {
      const start = ((patch.top + y) * width + patch.left) * 4;
      return canvas.subarray(start, start + patch.width * 4);
    });
    const savedPixels = patch.disposal === "restore" ? Buffer.concat(rows) : undefined;
    const pixels = await decodePatch(patch, image);
    const getRow = (bytes: Uint8Array, y: number) =>
      bytes.subarray(y * patch.width * 4, (y + 1) * patch.width * 4);
    for (const [y, row] of rows.entries()) {
      if (patch.blends) blendRow(getRow(pixels, y), row);
      else row.set(getRow(pixels, y));
    }
    yield { data: canvas, width, height, channels: 4 };
    for (const [y, row] of rows.entries()) {
      if (savedPixels) row.set(getRow(savedPixels, y));
      else if (patch.disposal === "clear") row.fill(0);
    }
  }
}

/** Estimates the bytes for the file and six canvases: for compositing, restoring, decoding and packing. */
export function estimateCompositingMemory({ inputBytes, width, height }: LoadableImage): number {
  return 24 * MiB + MAX_GARBAGE_BYTES + inputBytes + width * height * 4 * 6;
}

async function decodePatch(patch: AnimationPatch, image: LoadableImage): Promise<Uint8Array> {
  const { space, isHighBitDepth } = image;
  const storedImage = { width: patch.width, height: patch.height, space, isHighBitDepth };
  const pipeline = openImage({ ...image, input: patch.file() }).ensureAlpha();
  return (await normalizeImage(pipeline, storedImage, patch)).raster.data;
}

function blendRow(foreground: Uint8Array, background: Uint8Array): void {
  for (let offset = 0; offset < foreground.length; offset += 4) {
    const opacity = foreground[offset + 3] as number;
    if (opacity === 0) continue;
    const backgroundOpacity = ((background[offset + 3] as number) * (255 - opacity)) / 255;
    for (let channel = offset; channel < offset + 3; channel++) {
      const weightedSum =
        (foreground[channel] as number) * opacity + (background[channel] as number) * backgroundOpacity;
      background[channel] = weightedSum / (opacity + backgroundOpacity) + 0.5;
    }
    background[offset + 3] = opacity + backgroundOpacity + 0.5;
  }
}

/**
 * Packs `frames` into the compressed pages of a TIFF. sharp streams those, whereas it cannot take frames one by one,
 * and decodes an animated WebP all at once. `baseBytes` is the memory that compositing uses.
 */
export async function packFramesAsTiff(
  frames: AsyncIterable<Raster>,
  baseBytes: number,
  context: DecodeContext,
): Promise<Frames["open"]> {
  const pages: TiffContent[] = [];
  let [packedBytes, reservedBytes] = [0, 0];
  for await (const frame of frames) {
    // zlib's result may be a view of a larger buffer.
    const data = Buffer.from(deflateSync(frame.data, { level: 1 }));
    pages.push({ ...frame, data, model: "rgb" });
    context.reportProgress(0);
    packedBytes += data.length;
    if (packedBytes > reservedBytes) {
      reservedBytes = 1.25 * packedBytes;
      // Concatenating the pages copies them.
      await context.reserveMemory(baseBytes + 2 * reservedBytes);
    }
  }
  let position = TIFF_HEADER.length;
  const parts = pages.flatMap((page, index) => {
    const parts = encodeTiffPage(page, { position, isDeflated: true, isLast: index === pages.length - 1 });
    for (const part of parts) position += part.length;
    return parts;
  });
  const tiff = Buffer.concat([TIFF_HEADER, ...parts]);
  return () => sharp(tiff, { pages: -1, limitInputPixels: false, unlimited: true });
}
