import { ignoreUnlessRetryable } from "../../common/decode-errors.ts";
import type { Size } from "../../common/geometry.ts";
import type { FileMetadata } from "../../common/metadata.ts";
import type { Source } from "../../common/source.ts";
import { KiB } from "../../common/units.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { type Summary, summarizeMovie } from "../../video/movie-summary.ts";
import { computeDisplaySize, parseProbeNumber, probeMedia } from "../../video/probe.ts";
import type { FileType } from "../format.ts";
import { formatCameraName, toIsoTime, toLocation } from "../normalize-metadata.ts";
import { audioExtensions, videoExtensions } from "./extensions.ts";

/** By file-type's or FFmpeg's name for a container, which is usually its extension. */
const TYPES_BY_CONTAINER: Record<string, FileType | undefined> = {
  ...videoExtensions,
  ...audioExtensions,
  mpegvideo: videoExtensions.mpg,
  mpegts: videoExtensions.mts,
  ogx: audioExtensions.ogg,
  w64: audioExtensions.wav,
  au: { mime: "audio/basic", kind: "audio" },
};
const AUDIO_ONLY_MIMES: Record<string, string> = {
  "video/mp4": "audio/mp4",
  "video/webm": "audio/webm",
  "video/matroska": "audio/matroska",
  "video/3gpp": "audio/3gpp",
  "video/x-ms-asf": "audio/x-ms-wma",
};

/** A typical MP4 or MOV is parsed directly. Any other file needs an ffprobe run. */
export async function readMetadata(source: Source, context: DecodeContext): Promise<FileMetadata> {
  const summary =
    (await summarizeMovie(source).catch(ignoreUnlessRetryable)) ??
    (await summarizeWithProbe(source, context));
  const { container, duration, video, audioCodec } = summary;
  return {
    mime: await detectMediaMime(source, video !== undefined, container),
    ...(video && getVideoDisplaySize(video)),
    ...parseTagMetadata(summary.tags),
    ...{ duration, videoCodec: video?.codec, audioCodec },
  };
}

/** `container` is FFmpeg's container name, used if file-type detects none. */
export async function detectMediaMime(
  source: Source,
  hasVideo: boolean,
  container = "",
): Promise<string | undefined> {
  const { fileTypeFromBuffer } = await import("file-type/core");
  const detected = await fileTypeFromBuffer(await source.read(0, 8 * KiB)).catch(() => undefined);
  // file-type detects anything after a long ID3 tag as MP3.
  const name = detected && (detected.ext !== "mp3" || !container) ? detected.ext : container;
  const mime = TYPES_BY_CONTAINER[name]?.mime ?? detected?.mime;
  if (!hasVideo) return (mime && AUDIO_ONLY_MIMES[mime]) ?? mime;
  return mime === "audio/ogg" ? "video/ogg" : mime;
}

async function summarizeWithProbe(source: Source, context: DecodeContext): Promise<Summary> {
  const probe = await probeMedia(source, context);
  const { container, duration, video, audio, unknownAudio, aperture } = probe;
  const tags = Object.entries({ ...audio?.tags, ...probe.tags });
  const rotation = video?.side_data_list?.find((data) => data.rotation !== undefined)?.rotation ?? 0;
  return {
    ...{ container, duration },
    tags: new Map(tags.map(([name, text]) => [name.toLowerCase(), text])),
    audioCodec: (audio?.codec_name ?? unknownAudio)?.replace(/^pcm_.*/, "pcm"),
    video: video && {
      ...{ width: video.width ?? 0, height: video.height ?? 0, aperture, codec: video.codec_name },
      pixelAspect: parseProbeNumber(video.sample_aspect_ratio?.replace(":", "/")) ?? 1,
      isRotated: Math.abs(Math.round(rotation / 90)) % 2 === 1,
    },
  };
}

function getVideoDisplaySize(video: NonNullable<Summary["video"]>): Size {
  const { aperture, isRotated, pixelAspect } = video;
  const orientedSize = aperture ?? (isRotated ? { width: video.height, height: video.width } : video);
  return computeDisplaySize(orientedSize, isRotated ? 1 / pixelAspect : pixelAspect);
}

/** Apple's timestamp is preferred, since only it has the camera's UTC offset and survives an export. */
function parseTagMetadata(tags: Summary["tags"]): FileMetadata {
  const getTag = (...names: string[]) =>
    names.flatMap((name) => tags.get(`com.apple.quicktime.${name}`) || tags.get(name) || [])[0];
  const make = getTag("make", "com.android.manufacturer");
  const coordinates = getTag("location.iso6709", "location") ?? "";
  const [, latitude, longitude] = /^([+-][\d.]+)([+-][\d.]+)/.exec(coordinates) ?? [];
  return {
    takenAt: ["creationdate", "date", "creation_time"].map((name) => toIsoTime(getTag(name))).find(Boolean),
    title: getTag("title"),
    caption: getTag("description", "comment"),
    author: getTag("artist", "author"),
    copyright: getTag("copyright"),
    camera: formatCameraName(make, getTag("model", "com.android.model")),
    location: toLocation(Number(latitude), Number(longitude)),
  };
}
