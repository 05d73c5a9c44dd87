import { ProofsheetError } from "../common/errors.ts";
import { findRendition, type StreamIndex, type StreamRendition } from "../common/stream-index.ts";
import { formatBytes, MiB } from "../common/units.ts";
import { encodeSegment, readStreamIndex } from "../operations/stream/operation.ts";
import type { FileService } from "../service/file-service.ts";
import { respondCompressed } from "./compression.ts";
import {
  createPipelineRequest,
  createResponse,
  getIntegerParam,
  getPathParam,
  type RequestContext,
  type Route,
  withAllowedQueryParams,
} from "./http.ts";

type UrlBuilder = (route: string, rendition: string) => string;

/** The highest codec levels of any rendition: H.264 High at level 4.2, and AAC-LC. */
const CODECS = { video: "avc1.64002a", audio: "mp4a.40.2" };
/** A playlist repeats the path and the token for each segment. */
const MAX_PLAYLIST_URL_BYTES = 32 * MiB;

/** FFmpeg's HLS demuxer rejects a segment unless its URL's path has the extension of its format. */
const SEGMENT_PATH = "stream/segment.ts";
const STREAM_PARAMETERS = ["path", "version", "rendition"];

/** `/api/stream`, which returns the HLS playlists of a video or audio file, and the route of their segments. */
export function createStreamRoutes(service: FileService): [string, Route][] {
  const playlistRoute: Route = (request) => servePlaylist(service, request);
  const segmentRoute: Route = (request) => serveSegment(service, request);
  return [
    ["/api/stream", withAllowedQueryParams([...STREAM_PARAMETERS, "convert"], playlistRoute)],
    [`/api/${SEGMENT_PATH}`, withAllowedQueryParams([...STREAM_PARAMETERS, "segment"], segmentRoute)],
  ];
}

async function servePlaylist(service: FileService, request: RequestContext): Promise<Response> {
  const { query } = request;
  const operation = readStreamIndex(query.get("version") ?? undefined);
  const { streamIndex, version } = (await service.run(operation, createPipelineRequest(request))).value;
  const [name, token] = [query.get("rendition"), query.get("token")];
  // Relative, so that it works under any base path.
  const buildUrl: UrlBuilder = (route, rendition) =>
    `${route}?${new URLSearchParams({ path: getPathParam(request), version, ...(token && { token }), rendition })}`;
  const variants = query.get("convert") === "1" ? { ...streamIndex, copied: undefined } : streamIndex;
  const lines =
    name === null
      ? formatMasterPlaylist(variants, buildUrl)
      : formatMediaPlaylist(streamIndex, name, buildUrl);
  // Version 3 introduced fractional durations.
  const playlist = ["#EXTM3U", "#EXT-X-VERSION:3", ...lines, ""].join("\n");
  return respondCompressed(request, playlist, createHeaders("application/vnd.apple.mpegurl"));
}

async function serveSegment(service: FileService, request: RequestContext): Promise<Response> {
  const index = getIntegerParam(request, "segment", 0, 1_000_000);
  if (index === undefined) throw new ProofsheetError("not-found", "The segment parameter is missing.");
  const { query } = request;
  const operation = encodeSegment(query.get("rendition") ?? "", index, query.get("version") ?? undefined);
  const { segment } = (await service.run(operation, createPipelineRequest(request))).value;
  return createResponse(segment, 200, createHeaders("video/mp2t"));
}

function createHeaders(contentType: string): Record<string, string> {
  return { "content-type": contentType, "cache-control": "no-store" };
}

/** Audio is a separate rendition, so that it continues uninterrupted when the video changes size. */
function formatMasterPlaylist({ converted, copied, audio }: StreamIndex, buildUrl: UrlBuilder): string[] {
  const audioUrl = audio && buildUrl("stream", audio.name);
  if (audioUrl && converted.length === 0)
    return [`#EXT-X-STREAM-INF:BANDWIDTH=${audio.bitrate},CODECS="${CODECS.audio}"`, audioUrl];
  const codecs = audio
    ? `CODECS="${CODECS.video},${CODECS.audio}",AUDIO="sound"`
    : `CODECS="${CODECS.video}"`;
  // A browser's native player starts with the first variant, and the smallest loads fastest.
  const videoLines = (copied ? [copied] : converted.toReversed()).flatMap(
    ({ name, bitrate, width, height, frameRate }) => [
      `#EXT-X-STREAM-INF:BANDWIDTH=${bitrate + (audio?.bitrate ?? 0)},RESOLUTION=${width}x${height},FRAME-RATE=${frameRate.toFixed(3)},${codecs}`,
      buildUrl("stream", name),
    ],
  );
  const media = `#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="sound",NAME="Sound",DEFAULT=YES,AUTOSELECT=YES,CHANNELS="${audio?.channelCount}",URI="${audioUrl}"`;
  return audio ? [media, ...videoLines] : videoLines;
}

function getSegmentDurations({ segmentBoundaries }: StreamRendition): number[] {
  return segmentBoundaries.slice(1).map((end, index) => end - (segmentBoundaries[index] as number));
}

/** RFC 8216 section 6.2.4 requires the same value in every media playlist of a stream. */
function getTargetDuration({ converted, copied, audio }: StreamIndex): number {
  return [...converted, copied, audio]
    .flatMap((rendition) => (rendition ? getSegmentDurations(rendition) : []))
    .reduce((maxSeconds, seconds) => Math.max(maxSeconds, Math.ceil(seconds)), 1);
}

function formatMediaPlaylist(streamIndex: StreamIndex, name: string, buildUrl: UrlBuilder): string[] {
  const rendition = findRendition(streamIndex, name);
  if (!rendition) throw new ProofsheetError("not-found", `Rendition "${name}" not found.`);
  const durations = getSegmentDurations(rendition);
  const url = buildUrl(SEGMENT_PATH, name);
  if (url.length * durations.length > MAX_PLAYLIST_URL_BYTES)
    throw new ProofsheetError(
      "too-large",
      `The playlist's URLs exceed ${formatBytes(MAX_PLAYLIST_URL_BYTES)}.`,
    );
  return [
    `#EXT-X-TARGETDURATION:${getTargetDuration(streamIndex)}`,
    "#EXT-X-PLAYLIST-TYPE:VOD",
    ...durations.map((length, index) => `#EXTINF:${length.toFixed(6)},\n${url}&segment=${index}`),
    "#EXT-X-ENDLIST",
  ];
}
