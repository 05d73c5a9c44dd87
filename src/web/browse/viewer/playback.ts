import type { Facts } from "../../../common/metadata.ts";
import { ThumbnailError } from "../../client/index.ts";
import { buildApiUrl } from "../data/api.ts";

/**
 * In the order that they are tried: the file itself, HLS that may copy the video stream, and HLS that transcodes it.
 */
const PLAYBACK_MODES = ["raw", "stream", "transcoded"] as const;
type PlaybackMode = (typeof PLAYBACK_MODES)[number];

interface PlaybackHooks {
  onMetadata(metadata: Facts): void;
  /** Reports whether playback is waiting for the server to become reachable. */
  onWaiting(isWaiting: boolean): void;
}

const RETRY_MS = 1500;
/** Maps FFmpeg's codec names to those of `canPlayType`. HEVC is queried as 10-bit, which phones record. */
const CODECS: Record<string, string> = {
  ...{ h264: "avc1.640028", hevc: "hvc1.2.4.L153.B0", vp9: "vp09.00.40.08", av1: "av01.0.08M.08" },
  ...{ aac: "mp4a.40.2", ac3: "ac-3", eac3: "ec-3", pcm: "1" },
};
/** Browsers play these containers, but report support only under another MIME type. */
const MIME_ALIASES: Record<string, string> = {
  "video/quicktime": "video/mp4",
  "video/matroska": "video/x-matroska",
  "audio/matroska": "audio/x-matroska",
};
/** These contain one codec, and some browsers reject a type with a `codecs` parameter for them. */
const SINGLE_CODEC_TYPES = ["audio/mpeg", "audio/aac", "audio/flac"];

/**
 * Plays a file in the first mode that works, and resumes at the same position after a server outage. Resolves when
 * `signal` aborts or no mode is left, with the server's error if there is one.
 */
export async function playMedia(
  player: HTMLMediaElement,
  file: { path: string; v: string },
  signal: AbortSignal,
  { onMetadata, onWaiting }: PlaybackHooks,
): Promise<ThumbnailError | undefined> {
  let outageCount = 0;
  async function fetchWithRetry(url: string): Promise<Response | ThumbnailError> {
    for (;;) {
      const response = await fetch(url, { signal }).catch(() => undefined);
      let result: Response | ThumbnailError = response ?? ThumbnailError.unreachable();
      if (response && !response.ok) result = await ThumbnailError.fromResponse(response);
      if (signal.aborted) return result;
      const code = result instanceof ThumbnailError ? result.code : undefined;
      onWaiting(code === "unreachable");
      if (code !== "unreachable" && code !== "busy") return result;
      outageCount++;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }

  const infoUrl = buildApiUrl("info", file);
  const info = await fetchWithRetry(infoUrl);
  const metadata: Facts | undefined =
    info instanceof Response ? await info.json().catch(() => undefined) : undefined;
  if (metadata) onMetadata(metadata);
  const modes = PLAYBACK_MODES.filter((mode) => mode !== "raw" || !metadata || canDecode(player, metadata));
  let position = 0;
  let failedPosition: number | undefined;
  for (let [mode] = modes; mode && !signal.aborted; [mode] = modes) {
    const query = mode === "transcoded" ? { ...file, convert: "1" } : file;
    const url = buildApiUrl(mode === "raw" ? "raw" : "stream", query);
    const attempt = new AbortController();
    const abortAttempt = () => attempt.abort();
    signal.addEventListener("abort", abortAttempt);
    const failedUrl = await playUntilFailure(player, mode, url, position, metadata, attempt.signal);
    if (signal.aborted) break;
    if (player.readyState > 0) [position, player.autoplay] = [player.currentTime, !player.paused];
    signal.removeEventListener("abort", abortAttempt);
    abortAttempt();

    // A browser reports an unreachable server and an unsupported codec identically, so the server is probed.
    const previousOutageCount = outageCount;
    const result = await fetchWithRetry(mode === "raw" ? infoUrl : (failedUrl ?? url));
    if (mode !== "raw" && result instanceof ThumbnailError) return result;
    const isRetryable = failedUrl !== undefined && failedPosition !== position;
    if (outageCount === previousOutageCount && !isRetryable) modes.shift();
    failedPosition = position;
  }
  return undefined;
}

/** Checks both video and audio: a browser that lacks one codec plays the other stream, and reports no error. */
function canDecode(player: HTMLMediaElement, { mime = "", videoCodec, audioCodec }: Facts): boolean {
  const codecs = [videoCodec, audioCodec].flatMap((name) => (name ? (CODECS[name] ?? name) : []));
  const type = SINGLE_CODEC_TYPES.includes(mime) ? mime : `${MIME_ALIASES[mime] ?? mime}; codecs="${codecs}"`;
  return player.canPlayType(type) !== "";
}

/** Resolves with the URL that failed to load, if that was the failure. Aborting `signal` unloads the player. */
function playUntilFailure(
  player: HTMLMediaElement,
  mode: PlaybackMode,
  url: string,
  position: number,
  metadata: Facts | undefined,
  signal: AbortSignal,
): Promise<string | undefined> {
  return new Promise((resolve) => {
    const addListener = (event: string, listener: () => void) =>
      player.addEventListener(event, listener, { signal });
    addListener("error", () =>
      resolve(player.error?.code === MediaError.MEDIA_ERR_NETWORK ? url : undefined),
    );
    addListener("loadeddata", () => {
      const hasVideoStream = !metadata || metadata.videoCodec;
      if (hasVideoStream && player instanceof HTMLVideoElement && player.videoWidth === 0) resolve(undefined);
    });
    signal.addEventListener("abort", () => {
      // A removed player keeps its connection until garbage collection, unless its source is cleared.
      player.removeAttribute("src");
      player.load();
      resolve(undefined);
    });

    // An iPhone has no MediaSource, and plays HLS natively.
    if (mode === "raw" || !("MediaSource" in window)) {
      player.src = url;
      if (position > 0) player.currentTime = position;
      return;
    }
    // Lets the server probe the file while hls.js loads.
    fetch(url, { signal }).catch(() => {});
    import("./hls.ts").then(
      ({ playHls }) => signal.aborted || playHls(player, url, position, signal, resolve),
      () => resolve(url),
    );
  });
}
