// Loaded only for a file that the browser cannot play natively.
import Hls from "hls.js";

/** A segment's load time as a fraction of its duration. Each level costs about twice the one below. */
const LOAD_RATIO_THRESHOLDS = { switchDown: 0.8, switchUp: 0.3 };
/** Starting at a low resolution shows the first frame sooner. */
const INITIAL_SHORT_SIDE = 480;
/** Segments are transcoded on demand, so this bounds the work while playback is paused. */
const MAX_BUFFER_SECONDS = 20;

/**
 * Plays a playlist from `position` until `signal` aborts. `onFailure` receives the URL that failed to load, if that is
 * the cause.
 */
export function playHls(
  player: HTMLMediaElement,
  url: string,
  position: number,
  signal: AbortSignal,
  onFailure: (url?: string) => void,
): void {
  const errorRetry = { maxNumRetry: 1, retryDelayMs: 500, maxRetryDelayMs: 500 };
  const loadPolicy = { maxTimeToFirstByteMs: 90_000, maxLoadTimeMs: 120_000, timeoutRetry: null, errorRetry };
  const hls = new Hls({
    autoStartLoad: false,
    maxBufferLength: MAX_BUFFER_SECONDS,
    maxMaxBufferLength: MAX_BUFFER_SECONDS,
    backBufferLength: 120,
    // Otherwise the audio would not be requested until the video has loaded.
    startFragPrefetch: true,
    fragLoadPolicy: { default: loadPolicy },
  });
  signal.addEventListener("abort", () => hls.destroy());
  hls.on(Hls.Events.ERROR, (_, { fatal, type, frag, url: failedUrl }) => {
    // By default, hls.js would try every other level of a rejected segment.
    const isSegmentRejected = type === Hls.ErrorTypes.NETWORK_ERROR && frag && !frag.stats.aborted;
    if (fatal || isSegmentRejected)
      onFailure(type === Hls.ErrorTypes.NETWORK_ERROR ? (frag?.url ?? failedUrl ?? url) : undefined);
  });
  hls.on(Hls.Events.MANIFEST_PARSED, (_, { levels }) => {
    const index = levels.findLastIndex(({ width, height }) => Math.min(width, height) <= INITIAL_SHORT_SIDE);
    const initialLevel = Math.max(0, index);
    hls.startLevel = initialLevel;
    hls.loadLevel = initialLevel;
    hls.startLoad(position);
  });
  enableLevelSwitching(hls);
  hls.attachMedia(player);
  hls.loadSource(url);
}

/** Selects the level by load time, since hls.js selects by bandwidth and treats transcoding time as latency. */
function enableLevelSwitching(hls: Hls): void {
  /** When each level was last too slow. It is not retried immediately, or the quality would oscillate. */
  const lastSlowMsByLevel: number[] = [];
  hls.on(Hls.Events.FRAG_LOADED, (_, { frag: { type, level, duration, stats } }) => {
    if (type !== "main") return;
    const { start, end } = stats.loading;
    const loadRatio = (end - start) / 1000 / duration;
    const canSwitchUp =
      level + 1 < hls.levels.length && end - (lastSlowMsByLevel[level + 1] ?? -Infinity) > 30_000;
    if (loadRatio > LOAD_RATIO_THRESHOLDS.switchDown && level > 0) {
      lastSlowMsByLevel[level] = end;
      hls.loadLevel = level - 1;
    } else if (loadRatio < LOAD_RATIO_THRESHOLDS.switchUp && canSwitchUp) hls.loadLevel = level + 1;
  });
}
