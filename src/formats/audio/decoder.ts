import type { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { ignoreUnlessRetryable } from "../../common/decode-errors.ts";
import { fitInside } from "../../common/geometry.ts";
import type { PictureSpec } from "../../common/image-spec.ts";
import type { Source } from "../../common/source.ts";
import { KiB } from "../../common/units.ts";
import {
  assertNoEnvironmentError,
  createUnreadableError,
  type FfmpegCommand,
  startFfmpeg,
} from "../../engines/ffmpeg/ffmpeg.ts";
import { countVideoStreams, parseDuration, watchLog } from "../../engines/ffmpeg/log.ts";
import { takePrespawnedFfmpeg } from "../../engines/ffmpeg/prespawn.ts";
import type { Converter } from "../../engines/process.ts";
import type { DecodeContext, Decoder } from "../../image/decoder.ts";
import { createImageFromPixels } from "../../image/pixels/normalize.ts";
import { toRaster } from "../../image/raster.ts";
import { createNoStreamsError, createUnsupportedAudioError } from "../../video/checks.ts";
import { buildChannelFilters } from "../../video/filters.ts";
import { probeMedia } from "../../video/probe.ts";
import { decodeEmbedded } from "../embedded-image.ts";
import { computeBars, isSilent, renderWaveform } from "./waveform.ts";

/** Duration of audio that is decoded for the waveform. */
const SAMPLE_SECONDS = 30;

const MAX_PCM_BYTES = SAMPLE_SECONDS * 48_000 * 2 * 2;
/** Packets are written in timestamp order, so the cover is complete once this much audio has arrived. */
const PCM_BYTES_AFTER_COVER = 64 * KiB;

type AudioCapture = Awaited<ReturnType<typeof captureAudio>>;

/** A stream specifier, and the filters that its channels need. */
interface Track {
  stream: string;
  filters: string[];
}

const FIRST_AUDIO_TRACK: Track = { stream: "0:a:0", filters: [] };
/** Stream specifiers for attached images, excluding video. */
const COVER_SPECIFIERS = ["0:v?", "-0:V?"];

/** Decodes cover art or a waveform in one FFmpeg run. Returns `undefined` if stream selection needs a probe. */
export async function decodeAudioWithoutProbe(source: Source, spec: PictureSpec, context: DecodeContext) {
  const command = buildCommand(FIRST_AUDIO_TRACK, COVER_SPECIFIERS);
  const capture = await captureAudio(takePrespawnedFfmpeg(command, source, context));
  const { covers, videos } = countVideoStreams(capture.log);
  if (covers > 1 || videos > 0 || capture.samples.length === 0) return undefined;
  return decodeCoverOrWaveform(capture, FIRST_AUDIO_TRACK, source, spec, context);
}

/** Decodes the front cover, or else a waveform of the default audio track. */
export const decodeAudio: Decoder["decodeImage"] = async (source, spec, context) => {
  const { audio, cover, unknownAudio } = await probeMedia(source, context);
  if (unknownAudio) throw createUnsupportedAudioError(unknownAudio);
  if (!audio) throw createNoStreamsError();
  const track = { stream: `0:${audio.index}`, filters: buildChannelFilters(audio) };
  const covers = cover?.width ? [`0:${cover.index}`] : [];
  const capture = await captureAudio(startFfmpeg(buildCommand(track, covers), source, context));
  if (capture.samples.length === 0)
    throw createUnreadableError(capture.log, "The recording is empty, corrupt or truncated.");
  return decodeCoverOrWaveform(capture, track, source, spec, context);
};

async function decodeCoverOrWaveform(
  capture: AudioCapture,
  track: Track,
  source: Source,
  spec: PictureSpec,
  context: DecodeContext,
) {
  async function captureBars(input: string[]) {
    const { samples } = await captureAudio(startFfmpeg(buildCommand(track, [], input), source, context));
    return computeBars(samples);
  }

  const cover = capture.cover.length > 0 && (await decodeCover(capture.cover, spec, context));
  if (cover) return cover;
  const taggedCover = await readTaggedCover(source, capture.log);
  const taggedCoverImage = taggedCover && (await decodeCover(taggedCover, spec, context));
  if (taggedCoverImage) return taggedCoverImage;
  let bars = cover === false ? computeBars(capture.samples) : await captureBars([]);
  if (!isSilent(bars)) return renderWaveform(bars, spec, context);
  const duration = parseDuration(capture.log) ?? (await probeMedia(source, context)).duration ?? 0;
  if (duration > SAMPLE_SECONDS) {
    bars = await captureBars(["-ss", Math.max(SAMPLE_SECONDS, (duration - SAMPLE_SECONDS) / 2).toFixed(3)]);
  }
  return renderWaveform(bars, spec, context);
}

/** Reads the cover from the tags. FFmpeg skips a cover whose declared type is wrong or unknown to it. */
async function readTaggedCover(source: Source, log: string): Promise<Buffer | undefined> {
  const head = (await source.read(0, 64 * KiB)).toString("latin1");
  // music-metadata is slow to load, so it is imported only if `log` or `head` suggests a cover.
  if (countVideoStreams(log).covers === 0 && !/APIC|image\/|METADATA_BLOCK_PICTURE/i.test(head)) return;
  return (await import("./metadata.ts")).readCover(source);
}

/** Decodes the pixels eagerly, so that a file with a corrupt cover can fall back to its waveform. */
async function decodeCover(bytes: Buffer, spec: PictureSpec, context: DecodeContext) {
  try {
    const { image, width, height } = await decodeEmbedded(bytes, spec, context);
    const size = fitInside({ width, height }, spec.box);
    const raster = await toRaster(image.resize({ ...size, fit: "fill", withoutEnlargement: true }));
    return { ...(await createImageFromPixels(raster, spec)), width, height };
  } catch (error) {
    return ignoreUnlessRetryable(error);
  }
}

/** Builds a command that writes the track to stdout, and the image that `covers` selects to fd 4. */
function buildCommand(track: Track, covers: string[], input: string[] = []): FfmpegCommand {
  // Two channels, since their sum can cancel out. The listed rates avoid resampling up to 48 kHz.
  const format = "aformat=s16:8000|11025|16000|22050|24000|32000|44100|48000:mono|stereo";
  // FFmpeg rejects a separate output that has no stream, but accepts such a tee branch.
  const coverBranch = "[select=v:f=data:flush_packets=1:onfail=ignore]pipe:4";
  const audioBranch = "[select=a:f=s16le:flush_packets=0]pipe:1";
  return {
    input: ["-threads", "1", ...input],
    output: [
      ...[...covers, track.stream].flatMap((specifier) => ["-map", specifier]),
      ...["-t", `${SAMPLE_SECONDS}`, "-c:v", "copy", "-c:a", "pcm_s16le"],
      ...["-af", [...track.filters, format].join(",")],
      ...["-f", "tee", `${coverBranch}|${audioBranch}`],
    ],
    sideOutput: true,
  };
}

/**
 * Reads the output of a `buildCommand`: one or two interleaved channels, and the encoded cover (empty if none).
 * With a cover FFmpeg would read to the end of the file, so it is killed after the first samples.
 */
async function captureAudio(converter: Converter) {
  const { child, exited } = converter;
  const log = watchLog(converter);
  const coverPipe = child.stdio[4] as Readable & { bytesRead: number };
  const cover = buffer(coverPipe);
  const bytes = Buffer.allocUnsafeSlow(MAX_PCM_BYTES);
  let length = 0;
  let hasEnough = false;
  for await (const chunk of child.stdout as AsyncIterable<Buffer>) {
    length += chunk.copy(bytes, length);
    hasEnough = length >= (coverPipe.bytesRead > 0 ? PCM_BYTES_AFTER_COVER : MAX_PCM_BYTES);
    if (!hasEnough) continue;
    child.kill("SIGKILL");
    break;
  }
  if (hasEnough) await exited.catch(() => {});
  else assertNoEnvironmentError(await exited);
  return { samples: new Int16Array(bytes.buffer, 0, length >> 1), cover: await cover, log: log.text };
}
