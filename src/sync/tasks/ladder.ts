import { createHash } from "node:crypto";
import type { Sharp } from "sharp";
import { rgbaToThumbHash } from "thumbhash";
import { ProofsheetError } from "../../common/errors.ts";
import { fitInside, getArea, type Size } from "../../common/geometry.ts";
import { type PictureSpec, resolveImageSpec } from "../../common/image-spec.ts";
import { MiB } from "../../common/units.ts";
import type { DecodeContext, DecodedImage, Frames } from "../../image/decoder.ts";
import { encodeImage, encodeRaster } from "../../image/encoders.ts";
import { openRaster, type Raster, toRaster } from "../../image/raster.ts";
import type { FileTask } from "../../operations/file-task.ts";
import {
  getRenditionEncoding,
  type ImageRendition,
  isFullRendition,
  listImageRenditions,
  maxRenditionSize,
  toAnimationLadder,
} from "../manifest/ladder.ts";
import type { EncoderInput, EncoderOutput } from "./encoder-types.ts";
import { decodeWithinMemory, type ResizePlan, releaseUnusedBuffers } from "./ladder-memory.ts";

type LadderOutput = Pick<EncoderOutput, "renditions" | "placeholder" | "pixels">;

/**
 * Decodes an image once, resizes each width from the next larger one, and encodes the renditions that do not exist yet.
 */
export async function buildLadder(task: FileTask, request: EncoderInput): Promise<EncoderOutput> {
  const { source, format, context } = task;
  const decoder = await format.load();
  let frames: Frames | undefined;
  let isStill = false;
  const listRenditions = (size: Size, box: Size) =>
    listImageRenditions(size, frames ? toAnimationLadder(request.ladder) : request.ladder, box);
  const needsEncoding = ({ file }: ImageRendition) => !request.existingFiles.includes(file);
  const decode = async (resizePlan: ResizePlan, reservingContext: DecodeContext) => {
    if (decoder.readFrames && !frames && !isStill) {
      frames = await decoder.readFrames(source, reservingContext);
      isStill = !frames;
      if (source.size > LARGE_FILE_BYTES) await releaseUnusedBuffers();
    }
    const decoded = await decoder.decodeImage(source, createRenditionSpec(resizePlan.box), reservingContext);
    const { width, height } = decoded;
    const image = { width, height, hasAlpha: decoded.raster?.channels === 4 };
    await reservingContext.reserveMemory(frames ? ANIMATION_BYTES_PER_PIXEL * width * height : 0, image);
    return { decoded, resizePlan };
  };
  const work = {
    ladder: request.ladder,
    listRenditions: (size: Size, box: Size) => listRenditions(size, box).filter(needsEncoding),
  };
  const { decoded, resizePlan } = await decodeWithinMemory(decode, work, context);
  const renditions = listRenditions(decoded, resizePlan.box);
  const output = await (frames
    ? encodeAnimatedRenditions(frames, decoded, renditions.filter(needsEncoding), request, context)
    : encodeStillRenditions(decoded, renditions, resizePlan, request, context));
  const { width, height } = decoded;
  const full = output.renditions.findLast(isFullRendition);
  const exceededLimit = full && findExceededLimit(decoded, renditions.at(-1) as Size, full);
  return { width, height, ...output, exceededLimit };
}

/**
 * Computes a manifest's `pixels` for `width`. Returns `undefined` for an animation, or if that width exceeds the memory
 * limit.
 */
export async function computePixelHash(
  { source, format, context }: FileTask,
  width: number,
): Promise<EncoderOutput["pixels"]> {
  const decoder = await format.load();
  const box = { ...maxRenditionSize, width };
  try {
    if (await decoder.readFrames?.(source, context)) return undefined;
    const decoded = await decoder.decodeImage(source, createRenditionSpec(box), context);
    return hashPixels(decoded, await resizeToRaster(fitInside(decoded, box), decoded), box);
  } catch (error) {
    if (error instanceof ProofsheetError && error.code === "too-large") return undefined;
    throw error;
  }
}

/** Computes the base64 ThumbHash of `image`, a pipeline without a resize step. Does not modify `image`. */
export async function computePlaceholder(image: Sharp, mayBeTransparent = false): Promise<string> {
  // A ThumbHash encodes at most 7x7 frequencies, so more pixels would only cost time.
  const thumbnail = image.clone().resize({ width: 48, height: 48, fit: "inside" });
  const { data, width, height } = await toRaster(thumbnail.toColourspace("srgb").ensureAlpha());
  // A site shows no blur behind a hash that has alpha, and downscaling can lose a small transparent region.
  if (mayBeTransparent) data[3] = Math.min(data[3] as number, 254);
  return Buffer.from(rgbaToThumbHash(width, height, data)).toString("base64");
}

function hasTransparentPixel({ data, channels }: Raster): boolean {
  for (let offset = 3; channels === 4 && offset < data.length; offset += 4)
    if (data[offset] !== 255) return true;
  return false;
}

/** The canvases of the decoder and of libwebp's frame differencing. */
const ANIMATION_BYTES_PER_PIXEL = 32;
/** A second copy of a file this large would invalidate the memory estimate. */
const LARGE_FILE_BYTES = 8 * MiB;

/** The time that a slow machine may take to encode one pixel. */
const MAX_ENCODE_MS_PER_PIXEL = { animation: 0.002, avif: 0.01 };
const HEARTBEAT_MS = 1000;

function createRenditionSpec(box: Size): PictureSpec {
  return { ...resolveImageSpec({}), box, purpose: "rendition" };
}

function hashPixels(original: Size, { data, channels }: Raster, box: Size): EncoderOutput["pixels"] {
  const hash = createHash("sha256").update(`${original.width}x${original.height}x${channels}`);
  return { width: box.width, sha256: hash.update(data).digest("hex") };
}

function findExceededLimit(original: Size, planned: Size, full: Size): EncoderOutput["exceededLimit"] {
  if (full.width === fitInside(original, maxRenditionSize).width) return undefined;
  return full.width < planned.width ? "webp" : "memory";
}

/**
 * Renditions are encoded while the next ones are resized, which uses idle cores, unless `isSequential`. Existing widths
 * are resized too, so that an added rendition is identical to that of a first build.
 */
async function encodeStillRenditions(
  decoded: DecodedImage,
  renditions: ImageRendition[],
  { box, isSequential }: ResizePlan,
  request: EncoderInput,
  context: DecodeContext,
): Promise<LadderOutput> {
  const writes: Promise<EncoderOutput["renditions"][number]>[] = [];
  const widestRaster = await resizeToRaster(renditions.at(-1) as Size, decoded);
  let [currentRaster, doneCount] = [widestRaster, 0];
  try {
    for (const rendition of renditions.toReversed()) {
      currentRaster = await resizeToRaster(rendition, { raster: currentRaster, image: decoded.image });
      if (request.existingFiles.includes(rendition.file)) continue;
      const reportProgress = () => context.reportProgress(doneCount / renditions.length);
      reportProgress();
      const maxDurationMs = rendition.type === "avif" ? getArea(rendition) * MAX_ENCODE_MS_PER_PIXEL.avif : 0;
      const encoded = encodeRendition(currentRaster, rendition, request);
      const written = withHeartbeat(encoded, maxDurationMs, reportProgress);
      // A failure is awaited below.
      written.then(() => doneCount++).catch(() => {});
      writes.unshift(written);
      if (isSequential) await written;
    }
    return {
      pixels: hashPixels(decoded, widestRaster, box),
      placeholder: await computePlaceholder(openRaster(currentRaster), hasTransparentPixel(widestRaster)),
      renditions: await Promise.all(writes),
    };
  } finally {
    // No encoder may still be running when a failure ends the job.
    await Promise.allSettled(writes);
  }
}

async function resizeToRaster(
  size: Size,
  { raster, image }: Pick<DecodedImage, "raster" | "image">,
): Promise<Raster> {
  if (raster?.width === size.width && raster.height === size.height) return raster;
  return toRaster(resizeImage(raster ? openRaster(raster) : image, size));
}

async function encodeRendition(
  raster: Raster,
  { file, type }: ImageRendition,
  { ladder, attribution, saveRendition }: EncoderInput,
) {
  const needsBackground = type === "jpeg" && raster.channels === 4;
  const pixels = needsBackground
    ? await toRaster(openRaster(raster).flatten({ background: "white" }))
    : raster;
  const encoding = { ...getRenditionEncoding(type, ladder), attribution };
  const { data, width, height } = await encodeRaster(pixels, encoding);
  await saveRendition(file, data);
  return { file, width, height };
}

/** Each rendition streams the frames again: buffering them would take memory proportional to the animation's length. */
async function encodeAnimatedRenditions(
  frames: Frames,
  decoded: DecodedImage,
  targets: ImageRendition[],
  { ladder, attribution, saveRendition }: EncoderInput,
  context: DecodeContext,
): Promise<LadderOutput> {
  // sharp's maximum for both delay and loop count.
  const delay = frames.delays.map((delayMs) => Math.min(delayMs, 0xffff));
  const loop = Math.min(frames.loop, 0xffff);
  const encoding = { ...getRenditionEncoding("webp", ladder), attribution, delay, loop };
  const maxDurationMs = delay.length * getArea(decoded) * MAX_ENCODE_MS_PER_PIXEL.animation;
  for (const [index, rendition] of targets.entries()) {
    const encoded = encodeImage(resizeImage(frames.open(), rendition), encoding);
    const reportProgress = () => context.reportProgress(index / targets.length);
    const { data } = await withHeartbeat(encoded, maxDurationMs, reportProgress);
    await saveRendition(rendition.file, data);
  }
  const renditions = targets.map(({ file, width, height }) => ({ file, width, height }));
  // Any later frame may be transparent.
  return { renditions, placeholder: await computePlaceholder(decoded.image, true) };
}

/**
 * One call encodes an entire rendition, so a long animation or a large AVIF would otherwise time out without reporting
 * progress.
 */
function withHeartbeat<T>(work: Promise<T>, maxDurationMs: number, onHeartbeat: () => void): Promise<T> {
  const endMs = performance.now() + maxDurationMs;
  const heartbeat = setInterval(() => performance.now() < endMs && onHeartbeat(), HEARTBEAT_MS);
  return work.finally(() => clearInterval(heartbeat));
}

function resizeImage(image: Sharp, { width, height }: Size): Sharp {
  return image.resize(width, height, { fit: "fill" });
}
