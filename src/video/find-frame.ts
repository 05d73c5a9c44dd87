import { type Box, fitInside, getArea } from "../common/geometry.ts";
import type { PictureSpec } from "../common/image-spec.ts";
import type { Source } from "../common/source.ts";
import { MiB } from "../common/units.ts";
import { createUnreadableError, startFfmpeg } from "../engines/ffmpeg/ffmpeg.ts";
import { hasAlphaMode, mayBeDolbyVisionProfile5, parseDuration } from "../engines/ffmpeg/log.ts";
import type { DecodeContext } from "../image/decoder.ts";
import { checkPixels } from "../image/limits.ts";
import { rejectDolbyVisionProfile5 } from "./checks.ts";
import { getDecoderArguments, hasAlpha } from "./decoding.ts";
import { canDecodeDirectly, readTimeline } from "./edit-list.ts";
import {
  BLANK_SCORE,
  type FrameScores,
  isBetterFrame,
  MIN_CONTENT_SCORE,
  measureFrame,
} from "./frame-scores.ts";
import { buildFramesCommand, type Frame, type FrameRequest, readFrames } from "./frames.ts";
import { estimateFrameBytes, getDecoderPixelLimit, type Media, probeMedia } from "./probe.ts";

/** Up to 4K, a frame fits in the memory that every video job starts with. */
const TYPICAL_MAX_PIXELS = 4096 * 2400;
/**
 * That memory also allows for a scaled frame of this size. Each further pixel has three 16-bit samples, in five copies.
 */
const SCALED_FRAME = { pixels: 1920 * 1920, bytesPerPixel: 30 };
/** In other containers a seek may land after the required keyframe, so it targets `SEEK_MARGIN_SECONDS` earlier. */
export const INDEXED_CONTAINERS = ["mov", "matroska", "avi", "flv"];
export const SEEK_MARGIN_SECONDS = 15;
/** Seek positions to try after a blank start, as fractions of the duration. */
const SEEK_FRACTIONS = [0.15, 0.4, 0.7];
/** Limits for a scan from the start, and the approximate number of frames that it samples. */
const SCAN = { seconds: 60, pixels: 2e9, samples: 24 };
/** Seconds times pixels: scanning a clip as small as this costs less than seeking in it. */
const SMALL_CLIP_PIXEL_SECONDS = 3e6;
/** A seek may land between keyframes, on frames that cannot be fully decoded. Some streams mark no keyframes. */
const KEYFRAME_EXPRESSION = "key+gte(n,300)";
/** From a keyframe, a fade is sampled every `step` seconds, at most `steps` times. */
const FADE = { step: 0.4, steps: 16 };
const FADE_FILTER = `select='if(isnan(prev_selected_t),${KEYFRAME_EXPRESSION},gte(t-prev_selected_t,${FADE.step}))'`;
const FADE_QUERY = { selectFilters: [FADE_FILTER], count: FADE.steps };

interface FrameQuery extends Pick<FrameRequest, "input" | "selectFilters" | "count"> {
  /** Selects the last frame, regardless of its content. */
  takesLast?: boolean;
  /** Stops at the first frame if its content score is below `MIN_CONTENT_SCORE`. */
  needsContent?: boolean;
}

/**
 * Returns the frame displayed at `time`. Without `time`, returns a frame with content: the first, else a later
 * keyframe, else one from a scan of the start, each at a cost independent of the video's length. Returns `undefined`
 * for an audio-only file. `startConverter` starts FFmpeg for the first frame.
 */
export async function findFrame(
  source: Source,
  { box, time }: Pick<PictureSpec, "box" | "time">,
  context: DecodeContext,
  startConverter = startFfmpeg,
): Promise<(Frame & { isAfterFade: boolean }) | undefined> {
  const search = new FrameSearch(source, box, context);
  const timeline = await readTimeline(source);
  if (canDecodeDirectly(timeline) && time === undefined && getArea(box) <= SCALED_FRAME.pixels) {
    search.request.aperture = timeline.tracks.find(({ isVideo }) => isVideo)?.aperture;
    await search.sampleFrames({ input: await getFastOpenArguments(source) }, startConverter);
    // Alpha needs different arguments, and memory that is not yet reserved.
    if (search.best?.frame.frameInfo.hasAlpha || hasAlphaMode(search.log)) search.best = undefined;
  }
  async function searchMedia(media: Media): Promise<void> {
    if (time !== undefined) return sampleAtTime(search, time, media);
    await search.sampleFrames({});
    if (search.content < MIN_CONTENT_SCORE)
      await searchLaterFrames(search, parseDuration(search.log) ?? media.duration);
  }
  if (!search.best) {
    const media = await probeMedia(source, context);
    const { video, trim, aperture } = media;
    if (!video) return undefined;
    const scaled = fitInside({ width: video.width ?? 1, height: video.height ?? 1 }, box);
    const extraBytes = SCALED_FRAME.bytesPerPixel * Math.max(0, getArea(scaled) - SCALED_FRAME.pixels);
    await context.reserveMemory(64 * MiB + 8 * estimateFrameBytes(video) + extraBytes);
    search.request.stream = `${video.index}`;
    search.request.aperture = aperture;
    if (trim?.isManual) search.request.trim = trim;
    search.request.maxPixels = getDecoderPixelLimit(context);
    search.request.decoder = await getDecoderArguments(source, video, context);
    search.request.usesMatte = hasAlpha(video);
    await searchMedia(media);
    if (search.request.usesMatte && time === undefined && search.content < BLANK_SCORE) {
      // Some screen recorders leave the alpha channel at zero without meaning transparency.
      search.request.usesMatte = false;
      const matted = search.best;
      search.best = undefined;
      await searchMedia(media);
      if (search.content < BLANK_SCORE) search.best = matted;
    }
  } else if (search.content < MIN_CONTENT_SCORE) {
    if (isPossiblyEarlyX264(search.log)) {
      const { video } = await probeMedia(source, context);
      search.request.decoder = video && (await getDecoderArguments(source, video, context));
    }
    const duration = parseDuration(search.log) ?? (await probeMedia(source, context)).duration;
    await searchLaterFrames(search, duration);
  }

  // A clip trimmed from a longer one may start partway through a fade.
  const mayStartInFade = search.best?.query.count === 1 && search.best.isFaded;
  if (time === undefined && mayStartInFade && search.content >= MIN_CONTENT_SCORE)
    await search.sampleFrames(FADE_QUERY);

  const { best } = search;
  if (!best || (time === undefined && best.frame.isCorrupt && best.content < BLANK_SCORE / 2)) {
    throw createUnreadableError(
      search.log,
      "The video has no frame that can be decoded: it is corrupt or truncated.",
    );
  }
  // Halving the height blends the two fields; less downscaling would leave combing artifacts.
  const { frame, query } = best;
  if (frame.frameInfo.interlaced && frame.height > frame.frameInfo.stored.height / 2) {
    search.best = undefined;
    await search.sampleFrames({ ...query, selectFilters: ["bwdif=send_frame", ...query.selectFilters] });
  }
  return { ...(search.best ?? best).frame, isAfterFade: best.isAfterFade };
}

/** Tracks the best frame sampled so far, and the query that found it. */
class FrameSearch {
  best?: { frame: Frame; query: FrameQuery; isAfterFade: boolean } & FrameScores;
  log = "";
  readonly request: Omit<FrameRequest, keyof FrameQuery>;

  constructor(
    private readonly source: Source,
    box: Box,
    private readonly context: DecodeContext,
  ) {
    const maxPixels = Math.min(getDecoderPixelLimit(context), TYPICAL_MAX_PIXELS);
    this.request = { box, stream: "V:0", maxPixels };
  }

  get content(): number {
    return this.best?.content ?? -1;
  }

  /** Samples the first frame, unless `options` selects others. Returns the last one's content score, or -1. */
  async sampleFrames(options: Partial<FrameQuery>, startConverter = startFfmpeg): Promise<number> {
    const query: FrameQuery = { input: [], selectFilters: [], count: 1, ...options };
    const command = buildFramesCommand({ ...this.request, ...query });
    const converter = startConverter(command, this.source, this.context);
    let last: FrameScores = { content: -1, contrast: 0, isFaded: false };
    this.log = await readFrames(converter, (frame) => {
      checkPixels(frame.frameInfo.stored, this.context);
      frame.frameInfo.hasAlpha = this.request.usesMatte ?? frame.frameInfo.hasAlpha;
      const scores = measureFrame(frame);
      // A fade is followed until its score stops improving.
      const hasPeaked = last.content >= MIN_CONTENT_SCORE && !isBetterFrame(scores, last);
      const isAfterFade =
        last.content >= 0 && (query.selectFilters.includes(FADE_FILTER) || last.content >= MIN_CONTENT_SCORE);
      if (query.takesLast || !this.best || isBetterFrame(scores, this.best))
        this.best = { frame, query, isAfterFade, ...scores };
      last = scores;
      if (query.needsContent && scores.content < MIN_CONTENT_SCORE) return true;
      return query.count === 1 || (hasPeaked && !query.takesLast);
    });
    if (mayBeDolbyVisionProfile5(this.log))
      rejectDolbyVisionProfile5(await probeMedia(this.source, this.context));
    return last.content;
  }
}

function isPossiblyEarlyX264(log: string): boolean {
  return / Video: h264\b/.test(log) && / fmt:yuvj?444p/.test(log);
}

/** FFmpeg decodes ahead to analyze each stream, which only FLV and MPEG program streams need: they have no header. */
async function getFastOpenArguments(source: Source): Promise<string[]> {
  const hasNoHeader = /^(464c56|000001b[a3])/.test((await source.read(0, 4)).toString("hex"));
  return hasNoHeader ? ["-analyzeduration", "500000"] : ["-nofind_stream_info"];
}

/** Samples the last frame that starts by `time`, as a player does. In a screen recording it may start much earlier. */
async function sampleAtTime(search: FrameSearch, time: number, { container, duration }: Media) {
  const targetTime = Math.min(time, duration ?? time);
  const canSeek = duration !== undefined && !search.request.trim;
  const marginSeconds = INDEXED_CONTAINERS.includes(container) ? 0 : SEEK_MARGIN_SECONDS;
  const seekTime = canSeek ? Math.max(0, targetTime - marginSeconds) : 0;
  const input = seekTime > 0 ? ["-noaccurate_seek", "-ss", seekTime.toFixed(3)] : [];
  const selectFilters = [`fps=1000:start_time=${(targetTime - seekTime).toFixed(3)}`];
  await search.sampleFrames({ input, selectFilters });
  if (!search.best) await search.sampleFrames({ input, count: 2 ** 30, takesLast: true });
}

async function searchLaterFrames(search: FrameSearch, duration = 0): Promise<void> {
  const { content: initialScore, best } = search;
  const { width = 1920, height = 1080 } = best?.frame.frameInfo.stored ?? {};
  const minPixelSeconds = best?.frame.isCorrupt ? 0 : SMALL_CLIP_PIXEL_SECONDS;
  const shouldSeek = !search.request.trim && duration * width * height > minPixelSeconds;
  // A clip with one keyframe returns that same frame for every seek.
  let hasNewFrame = false;
  for (const fraction of shouldSeek ? SEEK_FRACTIONS : []) {
    const input = ["-noaccurate_seek", "-ss", (fraction * duration).toFixed(3)];
    const content = await search.sampleFrames({ ...FADE_QUERY, input, needsContent: true });
    if (search.content >= MIN_CONTENT_SCORE) return;
    hasNewFrame ||= content >= 0 && content !== initialScore;
  }
  if (hasNewFrame && search.content >= BLANK_SCORE) return;

  const frameCount = Math.max(60, Math.round(SCAN.pixels / (width * height)));
  const seconds = Math.min(duration || SCAN.seconds / 4, SCAN.seconds, frameCount / 30);
  const samplingFilter = `select='not(lt(t-prev_selected_t,${(seconds / SCAN.samples).toFixed(3)}))'`;
  const selectFilters = [`trim=end_frame=${frameCount}`, samplingFilter];
  // As an input option, `-t` would include the frames that `trim` drops.
  const input = search.request.trim ? [] : ["-t", `${SCAN.seconds}`];
  await search.sampleFrames({ input, selectFilters, count: 4 * SCAN.samples });
}
