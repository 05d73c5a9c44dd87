import type { Box } from "../../common/geometry.ts";
import type { DecodeContext, DecodedImage, Decoder, Frames } from "../decoder.ts";
import { checkFrames } from "../limits.ts";
import {
  createBufferDecoder,
  type LoadableImage,
  loadHeader,
  loadImage,
  openImage,
  readIntoMemory,
} from "../pixels/load.ts";
import { chooseFrame, getFrameIndexAtTime } from "./choose-frame.ts";

/** The decoder for formats that sharp decodes entirely, including their frames. */
export const decodeImage = createBufferDecoder(async (bytes, box, context, time) =>
  decodePages(await loadHeader(bytes, context), box, context, time),
);

export const readFrames: Decoder["readFrames"] = async (source, context) =>
  getFramesFromPages(await loadHeader(await readIntoMemory(source, context), context), context);

/** Decodes an image whose frames, if it has any, sharp reads as pages. */
export function decodePages(
  image: LoadableImage,
  box: Box,
  context: DecodeContext,
  time?: number,
): Promise<DecodedImage> {
  const count = countFrames(image, context);
  if (count === 1) return loadImage(image, box, context);
  const decodeFrame = (page: number) => loadImage(withPages(image, { page }), box, context);
  return time === undefined
    ? chooseFrame(count, decodeFrame)
    : decodeFrame(getFrameIndexAtTime(time, image.header.delay ?? []));
}

export function getFramesFromPages(image: LoadableImage, context: DecodeContext): Frames | undefined {
  if (countFrames(image, context) === 1) return undefined;
  const { delay: delays = [], loop = 0 } = image.header;
  return { delays, loop, open: () => openImage({ ...withPages(image, { pages: -1 }), space: undefined }) };
}

/** Pages without delays belong to a document, not to an animation. */
function countFrames(image: LoadableImage, context: DecodeContext): number {
  const count = image.header.delay ? (image.header.pages ?? 1) : 1;
  if (count > 1) checkFrames(count, image, context);
  return count;
}

/** Browsers do not apply EXIF orientation to an animation, and sharp cannot. */
function withPages(image: LoadableImage, pages: { page?: number; pages?: number }): LoadableImage {
  return { ...image, orientation: 1, options: { ...image.options, ...pages } };
}
