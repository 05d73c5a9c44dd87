import { fitInside, type Size } from "../../../common/geometry.ts";
import { type PictureSpec, resolveImageSpec } from "../../../common/image-spec.ts";
import type { Source } from "../../../common/source.ts";
import { MiB } from "../../../common/units.ts";
import {
  assertNoEnvironmentError,
  createUnreadableError,
  splitFrames,
  startFfmpeg,
} from "../../../engines/ffmpeg/ffmpeg.ts";
import { runFfprobe } from "../../../engines/ffmpeg/ffprobe.ts";
import { findProgram } from "../../../engines/programs.ts";
import {
  chooseFrame,
  createFrameSeeker,
  getFrameIndexAtTime,
} from "../../../image/animation/choose-frame.ts";
import { packFramesAsTiff } from "../../../image/animation/compositor.ts";
import { convertToSrgb } from "../../../image/color/row-converter.ts";
import type { DecodeContext, DecodedImage, Decoder, Frames } from "../../../image/decoder.ts";
import { checkFrames, checkPixels } from "../../../image/limits.ts";
import { withIntrinsicSize } from "../../../image/pixels/normalize.ts";
import { type Raster, toRaster } from "../../../image/raster.ts";
import { getItemColorSpace, readPrimaryItem } from "./items.ts";
import { readTrack, type Track } from "./track.ts";

const CORRUPT_MESSAGE = "The animation is corrupt or truncated.";
const RAW_FRAME_ARGS = ["-an", "-fps_mode", "passthrough", "-pix_fmt", "rgba", "-f", "rawvideo", "pipe:1"];
const FFMPEG_BYTES = 64 * MiB;
/** The decoder's reference frames and frames in transit, as a multiple of one RGBA frame. */
const BUFFERED_FRAME_COUNT = 12;

/** Adds animation support to `decodePrimary`, which decodes the primary image. Only FFmpeg decodes the other frames. */
export function withAnimation(decodePrimary: Decoder["decodeImage"]): Decoder {
  const decode: Decoder["decodeImage"] = async (source, spec, context) => {
    const standaloneTrack = await readStandaloneTrack(source);
    if (standaloneTrack) return decodeTrack(source, standaloneTrack, undefined, spec, context);
    const primary = await decodePrimary(source, spec, context);
    const hasProgram = (name: "ffmpeg" | "ffprobe") => findProgram(name, context.settings);
    const track = await readTrack(source);
    if (!track || !hasProgram("ffmpeg") || !hasProgram("ffprobe")) return primary;
    return decodeTrack(source, track, primary, spec, context);
  };

  async function readSequenceFrames(source: Source, context: DecodeContext): Promise<Frames | undefined> {
    const track = await readTrack(source);
    if (!track) return undefined;
    const smallestSpec = { ...resolveImageSpec({}), box: { width: 1, height: 1 } };
    const { width, height } =
      (await readStandaloneTrack(source))?.size ?? (await decodePrimary(source, smallestSpec, context));
    const size = { width, height };
    const frames = decodeFrames(source, track, size, size, context);
    const open = await packFramesAsTiff(frames, estimateSequenceMemory(size), context);
    return { delays: getFrameDelays(track, size, context), loop: track.loop, open };
  }
  return { decodeImage: decode, readFrames: readSequenceFrames };
}

/** Returns the track of a file that has no primary item. */
async function readStandaloneTrack(source: Source): Promise<Track | undefined> {
  const track = await readTrack(source, 1);
  return track && !(await readPrimaryItem(source)) ? track : undefined;
}

/** The `primary` image, if present, is used as the first frame. */
async function decodeTrack(
  source: Source,
  track: Track,
  primary: DecodedImage | undefined,
  spec: PictureSpec,
  context: DecodeContext,
): Promise<DecodedImage> {
  const size = primary ?? track.size;
  checkPixels(size, context);
  const first = primary && (primary.raster ?? (await toRaster(primary.image)));
  const frameStream = decodeFrames(source, track, size, fitInside(size, spec.box), context);
  const seek = createFrameSeeker(frameStream);
  const getFrame = async (index: number) =>
    withIntrinsicSize(index === 0 && first ? first : await seek(index), size);
  const { time } = spec;
  const chosen =
    time === undefined
      ? chooseFrame(track.count, getFrame)
      : getFrame(getFrameIndexAtTime(time, getFrameDelays(track, size, context)));
  return chosen.finally(() => frameStream.return(undefined));
}

function getFrameDelays(track: Track, size: Size, context: DecodeContext): number[] {
  checkFrames(track.count, size, context);
  return track.runs.flatMap(({ count, delay }) => Array<number>(count).fill(delay));
}

/** Yields every frame of an image of `size`, as oriented sRGB with alpha, scaled to `targetSize`. */
async function* decodeFrames(
  source: Source,
  track: Track,
  size: Size,
  targetSize: Size,
  context: DecodeContext,
): AsyncGenerator<Raster> {
  checkFrames(track.count, size, context);
  await context.reserveMemory(estimateSequenceMemory(size), size);
  const space = getItemColorSpace(await readPrimaryItem(source));
  const { pixels } = context.settings.limits;
  // Newer FFmpeg versions also list the still images as streams, before the tracks.
  const { streams, log } = await runFfprobe(source, pixels, context);
  const [color, alpha] = streams.filter(
    (stream) => stream.codec_type === "video" && Number(stream.nb_frames) === track.count,
  );
  if (!color) throw createUnreadableError(log, CORRUPT_MESSAGE);
  const scale = `scale=${targetSize.width}:${targetSize.height}:flags=lanczos+accurate_rnd+full_chroma_int`;
  const opaque = `[0:${color.index}]${scale},format=rgba`;
  const graph =
    track.hasAlpha && alpha
      ? `${opaque}[colour];[0:${alpha.index}]extractplanes=y,${scale}[alpha];[colour][alpha]alphamerge`
      : opaque;
  const input = ["-xerror", "-max_pixels", `${pixels}`];
  const output = ["-filter_complex", graph, ...RAW_FRAME_ARGS];
  const { child, exited } = startFfmpeg({ input, output }, source, context);
  try {
    let count = 0;
    const frame = Buffer.allocUnsafe(targetSize.width * targetSize.height * 4);
    for await (const data of splitFrames(child.stdout as AsyncIterable<Buffer>, frame)) {
      const raster = { ...targetSize, data, channels: 4 } as const;
      yield { ...raster, data: space ? convertToSrgb(raster, space) : Buffer.from(data) };
      if (++count === track.count) return;
    }
    const exit = await exited;
    assertNoEnvironmentError(exit);
    throw createUnreadableError(exit.stderr, CORRUPT_MESSAGE);
  } finally {
    child.kill("SIGKILL");
  }
}

function estimateSequenceMemory({ width, height }: Size): number {
  return FFMPEG_BYTES + BUFFERED_FRAME_COUNT * width * height * 4;
}
