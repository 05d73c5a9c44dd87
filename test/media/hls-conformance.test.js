// Section numbers refer to RFC 8216.
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { startServer } from "../support/built.js";
import { createTempDirectory, writeFiles } from "../support/files.js";
import { encodeMedia, encodeToPipe, probeMedia } from "./clips.js";
import { fetchPlaylistUrls, fetchText } from "./streams.js";

const DURATION_SECONDS = 9;
const PACKET_BYTES = 188;
/** Static except for two seconds of noise, so the peak bitrate is several times the average. */
const VIDEO = `-f lavfi -i color=gray:320x240:25:d=${DURATION_SECONDS},noise=alls=100:allf=t:enable='between(t,2,3.9)'`;
const AUDIO = `-f lavfi -i anoisesrc=d=${DURATION_SECONDS}:seed=1 -ac 2`;
const H264 = "-c:v libx264 -preset superfast -qp 34 -g 50 -sc_threshold 0 -pix_fmt yuv420p -c:a aac -b:a 32k";

const root = createTempDirectory();
let server;
beforeAll(async () => {
  server = await startServer(root);
});
afterAll(() => server.stop());

async function fetchMediaPlaylist(url) {
  const text = await fetchText(url);
  const durations = [...text.matchAll(/^#EXTINF:([\d.]+),/gm)].map(([, seconds]) => Number(seconds));
  const segments = [];
  for (const segmentUrl of await fetchPlaylistUrls(url))
    segments.push(Buffer.from(await (await fetch(segmentUrl)).arrayBuffer()));
  return { targetDuration: Number(/^#EXT-X-TARGETDURATION:(\d+)$/m.exec(text)[1]), durations, segments };
}

const getPid = (data, offset) => data.readUInt16BE(offset + 1) & 0x1fff;

function countContinuityErrors(data) {
  const counters = new Map();
  let errorCount = 0;
  for (let offset = 0; offset < data.length; offset += PACKET_BYTES) {
    const [pid, counter] = [getPid(data, offset), data[offset + 3] & 15];
    const increment = data[offset + 3] & 0x10 ? 1 : 0;
    if (counters.has(pid) && counter !== (counters.get(pid) + increment) % 16) errorCount++;
    counters.set(pid, counter);
  }
  return errorCount;
}

describe.each([
  ["converted.mp4", [VIDEO, AUDIO, H264], { convert: "1" }],
  ["copied.mp4", [VIDEO, AUDIO, H264], {}],
  ["copied.mkv", [VIDEO, AUDIO, H264], {}],
  ["audio.flac", [AUDIO], {}],
])("/api/stream for %s", (path, args, query) => {
  const hasVideo = args.includes(VIDEO);
  let url, masterPlaylist, playlists;
  beforeAll(async () => {
    writeFiles(root, { [path]: await encodeMedia(path.split(".")[1], ...args) });
    url = `${server.url}/api/stream?${new URLSearchParams({ path, ...query })}`;
    masterPlaylist = await fetchText(url);
    expect(masterPlaylist.includes("rendition=copy")).toBe(path.startsWith("copied"));
    playlists = await Promise.all((await fetchPlaylistUrls(url)).map(fetchMediaPlaylist));
  }, 120_000);

  test("opens in ffprobe", async () => {
    const { format, video, audio } = await probeMedia(url);
    expect(Number(format.duration)).toBeCloseTo(DURATION_SECONDS, 0);
    expect([video?.codec_name, audio.codec_name]).toEqual([hasVideo ? "h264" : undefined, "aac"]);
  });

  test("decodes to the end in ffmpeg without a corrupt packet", async () => {
    const report = String(await encodeToPipe("framecrc", "-xerror -i", [url], "-fps_mode passthrough"));
    const expectedFrameCount = DURATION_SECONDS * (hasVideo ? 25 : 48_000 / 1024);
    expect(Math.abs(report.match(/^0,/gm).length - expectedFrameCount)).toBeLessThan(2);
  });

  test("continues the continuity counters across segments (3)", () => {
    for (const { segments } of playlists) expect(countContinuityErrors(Buffer.concat(segments))).toBe(0);
  });

  test("starts each segment with a PAT and a PMT (3.2)", () => {
    for (const segment of playlists.flatMap(({ segments }) => segments))
      expect([getPid(segment, 0), getPid(segment, PACKET_BYTES)]).toEqual([0, 0x1000]);
  });

  test("declares a BANDWIDTH that bounds the peak segment bitrate (4.3.4.2)", () => {
    const peakBitrate = playlists
      .map(({ segments, durations }) => segments.map(({ length }, index) => (8 * length) / durations[index]))
      .reduce((sum, bitrates) => sum + Math.max(...bitrates), 0);
    const bandwidth = Number(/[:,]BANDWIDTH=(\d+)/.exec(masterPlaylist)[1]);
    expect(peakBitrate).toBeLessThanOrEqual(bandwidth);
    expect(peakBitrate).toBeGreaterThan(bandwidth / 2);
  });

  test("declares one target duration that bounds every segment (4.3.3.1, 6.2.4)", () => {
    const { targetDuration } = playlists[0];
    for (const playlist of playlists) {
      expect(playlist.targetDuration).toBe(targetDuration);
      expect(Math.round(Math.max(...playlist.durations))).toBeLessThanOrEqual(targetDuration);
    }
  });

  if (hasVideo)
    test("declares CHANNELS and FRAME-RATE (4.3.4.1, 4.3.4.2)", () => {
      expect(masterPlaylist).toContain('CHANNELS="2"');
      expect(masterPlaylist).toContain("FRAME-RATE=25.000");
    });
});
