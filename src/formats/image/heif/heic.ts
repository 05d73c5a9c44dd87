import { isDeepStrictEqual } from "node:util";
import { ignoreUnlessRetryable } from "../../../common/decode-errors.ts";
import { ProofsheetError } from "../../../common/errors.ts";
import { canCover, fitInside, getEnclosingBox, type Size } from "../../../common/geometry.ts";
import type { Source } from "../../../common/source.ts";
import { prespawnHevcDecoder } from "../../../engines/hevc/ffmpeg.ts";
import { canSharpRead } from "../../../engines/sharp.ts";
import type { DecodeContext, DecodedImage } from "../../../image/decoder.ts";
import { checkPixels } from "../../../image/limits.ts";
import { createImageFromPixels, normalizeImage, type Pixels } from "../../../image/pixels/normalize.ts";
import { throwMalformedError } from "../../../parsers/boxes.ts";
import { decodeHeifWithSharp } from "./avif.ts";
import { DETAIL_BOX, hasMatchingDetail, measureUneditedTiles } from "./edit-detection.ts";
import { type Item, readPrimaryItem } from "./items.ts";
import { decodeLayers, estimateLayerMemory } from "./layers.ts";
import { withAnimation } from "./sequence.ts";
import { countCodedPixels, readTiledImage, type TiledImage } from "./tiled-image.ts";
import { shouldUseFfmpeg } from "./tiles.ts";
import { getOrientedViewSize } from "./view.ts";

/**
 * sharp holds several copies of the entire image, so larger images are decoded tile by tile even if sharp supports
 * HEVC.
 */
const MAX_SHARP_PIXELS = 26_000_000;

/** Uses the cheapest method available: an embedded preview, FFmpeg, a sharp built with HEVC, then libde265. */
export const { decodeImage, readFrames } = withAnimation(async (source, spec, context) => {
  const item = (await readPrimaryItem(source)) ?? throwMalformedError("it has no primary item");
  const primary = await readWithinLimit(item, source, context);
  const size = getOrientedViewSize(primary.view);
  const targetSize = fitInside(size, spec.box);

  async function decodePixels(color: TiledImage, minSize: Size): Promise<Pixels> {
    const alpha = color.alpha && (await readWithinLimit(color.alpha, source, context));
    const { peakBytes, retainedBytes } = estimateLayerMemory({ color, alpha }, minSize, context);
    await context.reserveMemory(peakBytes, { ...size, hasAlpha: alpha !== undefined, retainedBytes });
    const pixels = await decodeLayers({ color, alpha }, minSize, source, context);
    // A prespawned FFmpeg speeds up the next thumbnail. Ladders use every core, so for them it would only cost memory.
    if (spec.purpose === "thumbnail" && shouldUseFfmpeg(color, context)) prespawnHevcDecoder(context);
    return pixels;
  }

  async function decodePrimary(): Promise<DecodedImage> {
    return { ...(await createImageFromPixels(await decodePixels(primary, targetSize), spec)), ...size };
  }

  /** Returns `undefined` if the tiles may have been edited since `preview` was written. */
  async function decodePreview(preview: TiledImage): Promise<DecodedImage | undefined> {
    const byteCounts = await measureUneditedTiles(item, primary, source);
    if (!byteCounts) return undefined;
    const pixels = await decodePixels(preview, getEnclosingBox([targetSize, fitInside(size, DETAIL_BOX)]));
    if (!(await hasMatchingDetail(pixels, primary, byteCounts))) return undefined;
    return { ...(await createImageFromPixels(pixels, spec)), ...size };
  }

  const previews = spec.purpose === "thumbnail" ? await findPreviews(item, primary, source) : [];
  const sufficientPreview = previews.find(({ view }) => canCover(getOrientedViewSize(view), targetSize));
  const preview = (spec.acceptsDraft && selectDraftPreview(previews, sufficientPreview)) || sufficientPreview;
  // A corrupt preview does not imply that the primary image is corrupt.
  const decodedPreview = preview && (await decodePreview(preview).catch(ignoreUnlessRetryable));
  if (decodedPreview && preview === sufficientPreview) return decodedPreview;
  if (decodedPreview)
    return { ...(await normalizeImage(decodedPreview.image, size, spec.box)), isDraft: true };
  const fitsSharp = countCodedPixels(primary) <= MAX_SHARP_PIXELS;
  if (!fitsSharp || !canSharpRead(".heic") || shouldUseFfmpeg(primary, context)) return decodePrimary();
  // Older libheif versions reject photos from newer phones.
  const decoded = await decodeHeifWithSharp(source, spec.box, context).catch(ignoreUnlessRetryable);
  return decoded ?? decodePrimary();
});

/** Like `readTiledImage`, but throws `too-large` if the image or its tiles exceed `limits.pixels`. */
async function readWithinLimit(item: Item, source: Source, context: DecodeContext): Promise<TiledImage> {
  const image = await readTiledImage(item, source);
  checkPixels(getOrientedViewSize(image.view), context);
  // A small image may be cropped from huge tiles. Up to half of the decoded pixels may be padding.
  if (countCodedPixels(image) > 2 * context.settings.limits.pixels) {
    const message = `The image's tiles have ${countCodedPixels(image)} pixels, and limits.pixels is ${context.settings.limits.pixels}.`;
    throw new ProofsheetError("too-large", message);
  }
  return image;
}

const MAX_PREVIEW_COUNT = 8;
/** Encoders round a preview's dimensions to even numbers, and crop away the primary image's padding. */
const MAX_ROUNDING_PIXELS = 2;
const MAX_PADDING_PIXELS = 8;

/** Returns the embedded previews that match `primary`, smallest first. */
async function findPreviews(item: Item, primary: TiledImage, source: Source): Promise<TiledImage[]> {
  const items = (item.referencedBy.get("thmb") ?? []).slice(0, MAX_PREVIEW_COUNT);
  // An unreadable preview is ignored.
  const previews = await Promise.all(
    items.map((previewItem) => readTiledImage(previewItem, source).catch(ignoreUnlessRetryable)),
  );
  return previews
    .filter((preview) => preview !== undefined)
    .filter((preview) => isMatchingPreview(preview, primary))
    .filter((preview) => countCodedPixels(preview) < countCodedPixels(primary))
    .sort((a, b) => countCodedPixels(a) - countCodedPixels(b));
}

/** A screen-sized preview takes ten times as long to decode as a small one, so a draft is worthwhile even then. */
const MAX_FAST_PREVIEW_PIXELS = 640 * 640;

/**
 * Selects the draft preview: `sufficientPreview` if it is fast to decode, else the largest fast one, else the smallest.
 */
function selectDraftPreview(previews: TiledImage[], sufficientPreview?: TiledImage): TiledImage | undefined {
  const fastPreviews = previews.filter((preview) => countCodedPixels(preview) <= MAX_FAST_PREVIEW_PIXELS);
  return fastPreviews.find((preview) => preview === sufficientPreview) ?? fastPreviews.at(-1) ?? previews[0];
}

/** An editor may leave a stale preview in the file. The primary image then has that editor's encoder settings. */
function isMatchingPreview(preview: TiledImage, primary: TiledImage): boolean {
  const [small, { width, height }] = [preview.view, primary.view];
  const scale = Math.max(small.width, small.height) / Math.max(width, height);
  const sizeError = Math.max(Math.abs(small.width - width * scale), Math.abs(small.height - height * scale));
  const isCropped = Math.max(primary.size.width - width, primary.size.height - height) > MAX_PADDING_PIXELS;
  const isSameCoding = isDeepStrictEqual(getComparedProperties(preview), getComparedProperties(primary));
  return sizeError <= MAX_ROUNDING_PIXELS && !isCropped && isSameCoding;
}

function getComparedProperties({ view, icc, cicp, alpha, coding }: TiledImage): unknown[] {
  const colorProfile = icc ?? [cicp.primaries, cicp.transfer];
  return [view.flipX, view.flipY, view.swapped, colorProfile, alpha !== undefined, coding.codingTools];
}
