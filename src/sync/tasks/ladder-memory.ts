import { ProofsheetError } from "../../common/errors.ts";
import { getArea, type Size } from "../../common/geometry.ts";
import { MiB } from "../../common/units.ts";
import { collectGarbage } from "../../engines/garbage-collection.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { IDLE_CHILD_BYTES } from "../../platform/memory.ts";
import {
  getLadderBox,
  type ImageRendition,
  isFullRendition,
  type Ladder,
  listImageRenditions,
  maxRenditionSize,
} from "../manifest/ladder.ts";

type ReserveMemory = DecodeContext["reserveMemory"];
type Decode<T> = (resizePlan: ResizePlan, context: DecodeContext) => Promise<T>;

/** How a ladder is resized and encoded within the available memory. */
export interface ResizePlan {
  /** The bounding box of the widest renditions. */
  box: Size;
  /** Whether renditions are encoded one at a time, which produces the same files with less memory. */
  isSequential: boolean;
}

/** The renditions to encode. */
interface EncodingWork {
  ladder: Ladder;
  /** Lists the renditions to encode for an image of this oriented size. */
  listRenditions(image: Size, box: Size): ImageRendition[];
}

/**
 * Bytes per pixel of a rendition: libvips copies it for the encoder, which converts it again, and with alpha twice
 * more. `high` is the cost of a very detailed image, which a ladder at the memory limit must also accommodate.
 */
const DEFAULT_ENCODER_COST = {
  opaque: { typical: 5.5, high: 7 },
  withAlpha: { typical: 11, high: 16 },
  fixed: 0,
};
const AVIF_ENCODER_COST = {
  opaque: { typical: 30, high: 33 },
  withAlpha: { typical: 56, high: 60 },
  fixed: 20 * MiB,
};
/** The binary search for the full rendition's width stops within this fraction of the optimum. */
const WIDTH_TOLERANCE = 0.01;
/** Aborts a decoder at its reservation. Never reaches a caller. */
const PROBE_ABORTED = new ProofsheetError("too-large", "The memory probe was aborted.");

/**
 * Decodes for the largest full rendition that one job's memory allows, down to the widest fixed-width rendition.
 * Decoders reserve memory before their expensive step, so probing a size costs only reading the file.
 */
export async function decodeWithinMemory<T>(
  decode: Decode<T>,
  work: EncodingWork,
  context: DecodeContext,
): Promise<T> {
  const maxBytes = context.settings.limits.residentBytes - IDLE_CHILD_BYTES;
  const unconstrainedPlan = { box: getLadderBox(work.ladder), isSequential: false };
  const tryDecode = (resizePlan: ResizePlan, reserve: ReserveMemory = context.reserveMemory) =>
    decode(resizePlan, withEncodingReservation(resizePlan, work, context, reserve));
  let oversizedImage: Size | undefined;
  const reserveIfFits: ReserveMemory = async (bytes, image) => {
    if (bytes > maxBytes) oversizedImage ??= image;
    if (oversizedImage) throw PROBE_ABORTED;
    return context.reserveMemory(bytes);
  };
  try {
    return await tryDecode(unconstrainedPlan, reserveIfFits);
  } catch (error) {
    if (!oversizedImage) throw error;
  }

  const createPlanForWidth = (width: number): ResizePlan => ({
    box: { ...maxRenditionSize, width },
    isSequential: true,
  });
  const canFitWidth = async (width: number) =>
    (await measureRequiredMemory((reserve) => tryDecode(createPlanForWidth(width), reserve))) <= maxBytes;
  const renditions = listImageRenditions(oversizedImage, work.ladder);
  let fittingWidth = renditions.findLast((rendition) => !isFullRendition(rendition))?.width ?? 1;
  let oversizedWidth = (renditions.at(-1) as Size).width;
  if (!work.ladder.full || (await canFitWidth(unconstrainedPlan.box.width)))
    fittingWidth = unconstrainedPlan.box.width;
  while (oversizedWidth - fittingWidth > Math.max(1, fittingWidth * WIDTH_TOLERANCE)) {
    const width = Math.round((fittingWidth + oversizedWidth) / 2);
    if (await canFitWidth(width)) fittingWidth = width;
    else oversizedWidth = width;
  }
  await releaseUnusedBuffers();
  return tryDecode(createPlanForWidth(fittingWidth));
}

/** Measures a ladder's reservation by aborting at the decoder's first reservation for an image. */
async function measureRequiredMemory(tryDecode: (reserve: ReserveMemory) => Promise<unknown>) {
  let requiredBytes: number | undefined;
  const recordAndAbort: ReserveMemory = async (bytes, image) => {
    if (image) requiredBytes ??= bytes;
    if (requiredBytes !== undefined) throw PROBE_ABORTED;
  };
  await releaseUnusedBuffers();
  await tryDecode(recordAndAbort).catch((error) => {
    if (requiredBytes === undefined) throw error;
  });
  return requiredBytes ?? Infinity;
}

/** Frees a copy of the file before it is read again. sharp releases it only after its callback has returned. */
export async function releaseUnusedBuffers(): Promise<void> {
  await new Promise(setImmediate);
  collectGarbage();
}

/**
 * Adds the memory for resizing and encoding to each of the decoder's reservations, so that a job waits before it
 * allocates pixels.
 */
function withEncodingReservation(
  { box, isSequential }: ResizePlan,
  { listRenditions }: EncodingWork,
  context: DecodeContext,
  reserve: ReserveMemory,
): DecodeContext {
  let peak = { retainedBytes: 0, renditionBytes: 0, requiredBytes: 0 };
  return {
    ...context,
    async reserveMemory(bytes, image) {
      const retainedBytes = Math.max(peak.retainedBytes, image?.retainedBytes ?? bytes);
      const encodingBytes = image
        ? estimateEncodingMemory(listRenditions(image, box), image.hasAlpha, isSequential)
        : 0;
      const renditionBytes = Math.max(peak.renditionBytes, encodingBytes);
      const requiredBytes = Math.max(peak.requiredBytes, bytes, retainedBytes + 8 * MiB + renditionBytes);
      if (requiredBytes > peak.requiredBytes) await reserve(requiredBytes, image);
      // A rejected reservation is not recorded, since the decoder may have a cheaper fallback.
      peak = { retainedBytes, renditionBytes, requiredBytes };
    },
  };
}

function estimateEncodingMemory(
  renditions: ImageRendition[],
  hasAlpha: boolean | undefined,
  isSequential: boolean,
): number {
  const estimateBytes = (rendition: ImageRendition, level: "typical" | "high") => {
    const cost = rendition.type === "avif" ? AVIF_ENCODER_COST : DEFAULT_ENCODER_COST;
    return cost.fixed + getArea(rendition) * cost[hasAlpha ? "withAlpha" : "opaque"][level];
  };
  const sumTypicalBytes = (subset: ImageRendition[]) =>
    subset.reduce((sum, rendition) => sum + estimateBytes(rendition, "typical"), 0);
  if (!isSequential) return sumTypicalBytes(renditions);
  // The rasters of the fixed-width renditions remain until garbage collection, whereas an encoder frees its memory
  // immediately.
  const fixedWidthRenditions = renditions.filter((rendition) => !isFullRendition(rendition));
  const renditionsByWidth = new Map(fixedWidthRenditions.map((rendition) => [rendition.width, rendition]));
  const residentBytes = sumTypicalBytes(
    [...renditionsByWidth.values()].map((rendition) => ({ ...rendition, type: "webp" })),
  );
  return Math.max(residentBytes, ...renditions.map((rendition) => estimateBytes(rendition, "high")));
}
