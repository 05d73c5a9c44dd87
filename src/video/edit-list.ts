// A clip that was trimmed without re-encoding still contains the trimmed samples. Copying its streams would publish
// them.
import { ProofsheetError } from "../common/errors.ts";
import type { Source } from "../common/source.ts";
import type { ProbedStream } from "../engines/ffmpeg/ffprobe.ts";
import { type Edit, type MovieTrack, readMovieTracks } from "./movie-tracks.ts";
import { type Preroll, readPrerolls } from "./preroll.ts";

/** The container's description of which samples play. */
export interface Timeline {
  tracks: MovieTrack[];
  prerolls: Preroll[];
}

/** FFmpeg arguments and filters that decode only the samples that play. */
export interface Trim {
  input: string[];
  /** Filters to apply first. If set, even to an empty array, the stream must not be copied. */
  video?: string[];
  audio?: string[];
  /** Whether more than the encoder's priming and padding is trimmed from the audio. */
  hidesAudio: boolean;
  /** Whether the filters must drop hidden samples, because FFmpeg would output them. Its seeks are then unreliable. */
  isManual: boolean;
  /** In seconds, if the edits determine it. */
  duration?: number;
  /** The edits that the filters apply, if FFmpeg is told to ignore the edit list. */
  edits?: Partial<Record<"video" | "audio", Edit[]>>;
}

/** The maximum samples of silence that encoders add before and after the audio. A normal edit hides them. */
const [MAX_PRIMING_SAMPLES, MAX_PADDING_SAMPLES] = [3072, 4096];
/** The movie's clock is coarser than a track's, usually 600 or 1,000 ticks a second. */
const TICK_SECONDS = 0.002;
/** A fragmented track's length is accurate only to this many seconds. */
const FRAGMENT_TOLERANCE = 0.2;
/** Each edit is a term in a filter, and command arguments have a maximum length. */
const MAX_EDIT_COUNT = 500;
/** Inserts silence where audio was dropped, however short, so that it stays in sync with the video. */
const FILL_GAPS_FILTER = "aresample=async=1:min_hard_comp=0.01";

const timelines = new WeakMap<Source, Promise<Timeline>>();

/** Reads headers only, and starts no program. */
export function readTimeline(source: Source): Promise<Timeline> {
  const loadTimeline = async () => ({
    tracks: await readMovieTracks(source),
    prerolls: await readPrerolls(source),
  });
  const timeline = timelines.get(source) ?? loadTimeline();
  timelines.set(source, timeline);
  return timeline;
}

/** Whether FFmpeg's default decoding of the first video stream is certain to show only samples that play. */
export function canDecodeDirectly(timeline: Timeline): boolean {
  const { tracks, prerolls } = timeline;
  return (
    prerolls.length === 0 &&
    tracks.every((track) => !track.isVideo || !(isMisreadByFfmpeg(track) || isTrackDisabled(track, timeline)))
  );
}

/** Whether `timeline` may exclude samples from playback. It is false for most untrimmed files, and needs no probe. */
export async function canHideSamples(timeline: Timeline): Promise<boolean> {
  for (const track of timeline.tracks) {
    if (track.editsFragments || isTrackDisabled(track, timeline) || (await hasHiddenSamples(track)))
      return true;
  }
  return timeline.prerolls.length > 0;
}

/** Whether players omit the entire stream, as they do the audio of a muted clip. */
export function isStreamDisabled(stream: ProbedStream, timeline: Timeline): boolean {
  const track = findStreamTrack(stream, timeline);
  return track !== undefined && isTrackDisabled(track, timeline);
}

/** Returns the `Trim` for these streams, or `undefined` if they play in full. */
export async function computeTrim(
  timeline: Timeline,
  video?: ProbedStream,
  audio?: ProbedStream,
): Promise<Trim | undefined> {
  if (timeline.prerolls.length > 0) return computePrerollTrim(timeline.prerolls, video, audio);
  const videoTrack = video && findStreamTrack(video, timeline);
  const audioTrack = audio && findStreamTrack(audio, timeline);
  const hidesVideo = video && videoTrack && (await hasHiddenSamples(videoTrack, video));
  const hidesAudio = !!audio && !!audioTrack && (await hasHiddenSamples(audioTrack, audio));
  if (!hidesVideo && !hidesAudio) return undefined;

  const tracks = [videoTrack, audioTrack].filter((track) => track !== undefined);
  const end = Math.max(...tracks.map(({ edits }) => edits.at(-1)?.end ?? 0));
  const duration = end < Infinity ? end : undefined;
  if (!tracks.some(isMisreadByFfmpeg)) {
    const filters = {
      video: hidesVideo ? [] : undefined,
      audio: audioTrack && buildAudioEndFilters(audioTrack.edits),
    };
    return { input: ["-copyts"], ...filters, hidesAudio, isManual: false, duration };
  }
  if (!tracks.every(({ edits }) => edits.length <= MAX_EDIT_COUNT && isInOrder(edits))) {
    const message = `The video's edit list is out of order or has over ${MAX_EDIT_COUNT} edits. Export the video again from its editor.`;
    throw new ProofsheetError("unsupported", message);
  }
  return {
    input: ["-copyts", "-ignore_editlist", "1"],
    video: videoTrack && buildVideoEditFilters(videoTrack.edits),
    audio: audioTrack && buildAudioEditFilters(audioTrack.edits),
    hidesAudio,
    isManual: true,
    duration,
    edits: { video: videoTrack?.edits, audio: audioTrack?.edits },
  };
}

/** Returns the latest track time that has played by movie time `time`. */
export function toSampleTime(edits: Edit[], time: number): number {
  const edit = edits.findLast(({ start }) => start <= time);
  return edit ? edit.from + (Math.min(time, edit.end) - edit.start) * edit.rate : 0;
}

export function findStreamTrack(stream: ProbedStream, { tracks }: Timeline): MovieTrack | undefined {
  const isVideo = stream.codec_type === "video";
  return tracks.find((track) => track.id === Number(stream.id) && track.isVideo === isVideo);
}

/** Some writers enable no track at all. Audio in other languages is disabled too, but may be used as a fallback. */
function isTrackDisabled({ edits, isEnabled, isVideo }: MovieTrack, { tracks }: Timeline): boolean {
  if (edits.length === 0) return true;
  const enabled = tracks.filter((track) => track.isEnabled);
  if (isEnabled || !enabled.some((track) => track.isVideo)) return false;
  return isVideo || enabled.every((track) => track.isVideo);
}

/** FFmpeg fills a pause with the track's first samples, ignores rates, and does not trim fragments. */
function isMisreadByFfmpeg({ hasPauses, edits, editsFragments }: MovieTrack): boolean {
  return hasPauses || editsFragments || edits.some(({ rate }) => rate !== 1);
}

/** Without `stream`, the audio is assumed to have the highest sample rate that is copied. */
async function hasHiddenSamples(track: MovieTrack, stream?: ProbedStream): Promise<boolean> {
  const [edit] = track.edits;
  if (!edit || track.edits.length > 1 || track.hasPauses) return true;
  const sampleRate = Number(stream?.sample_rate ?? 48_000);
  if (track.editsFragments) {
    const start = Number(stream?.start_time);
    const tolerance = track.isVideo ? TICK_SECONDS : MAX_PRIMING_SAMPLES / sampleRate;
    // Fragments from a live stream keep that stream's timestamps, which the edit does not account for.
    const exceedsEdit = start < edit.end && start + Number(stream?.duration) > edit.end + FRAGMENT_TOLERANCE;
    return start < edit.start - tolerance || exceedsEdit;
  }
  const extent = await track.readExtent();
  if (!extent) return false;
  const { first, last } = extent;
  const until = getEditSampleEnd(edit);
  return track.isVideo
    ? (first.start < edit.from && first.end <= edit.from) ||
        (last.start > until - TICK_SECONDS && last.end > until + TICK_SECONDS)
    : edit.from - first.start > MAX_PRIMING_SAMPLES / sampleRate ||
        last.end - until > MAX_PADDING_SAMPLES / sampleRate;
}

/** Returns the track time at which an edit ends. */
function getEditSampleEnd({ start, end, from, rate }: Edit): number {
  return from + (rate === 0 ? TICK_SECONDS : (end - start) * rate);
}

function isInOrder(edits: Edit[]): boolean {
  const ends = edits.map(getEditSampleEnd);
  return edits.every(({ from }, index) => from >= (ends[index - 1] ?? -Infinity) - 2 * TICK_SECONDS);
}

/** FFmpeg ends each edit with a complete audio packet, which extends into the trimmed range. */
function buildAudioEndFilters(edits: Edit[]): string[] {
  const ends = edits.map(({ end }) => end);
  const boundaries = ends.slice(0, -1).slice(0, MAX_EDIT_COUNT);
  const trim = `atrim=end=${formatFfmpegTime(ends.at(-1) ?? 0)}`;
  if (boundaries.length === 0) return [trim];
  const terms = boundaries.map((end) => `between(${formatFfmpegTime(end)}-t,0.0001,2*samples_n/sample_rate)`);
  return [trim, `aselect='not(${terms.join("+")})'`, FILL_GAPS_FILTER];
}

function buildVideoEditFilters(edits: Edit[]): string[] {
  const end = `trim=end=${formatFfmpegTime(Math.max(...edits.map(getEditSampleEnd)))}`;
  const select = `select='${buildEditExpression(edits, "t", () => "1")}'`;
  return [end, select, `setpts='${buildMovieTimeExpression(edits)}'`];
}

/** Audio is split into frames of a few milliseconds, since only entire frames can be dropped. */
function buildAudioEditFilters(edits: Edit[]): string[] {
  const buildFitExpression = (edit: Edit) =>
    edit.rate === 1 ? `lte(t+samples_n/sample_rate,${formatFfmpegTime(getEditSampleEnd(edit))})` : "0";
  const select = `aselect='${buildEditExpression(edits, "t", buildFitExpression)}'`;
  return ["asetnsamples=128:p=0", select, `asetpts='${buildMovieTimeExpression(edits)}'`, FILL_GAPS_FILTER];
}

function buildMovieTimeExpression(edits: Edit[]): string {
  const toMovieTime = ({ start, from, rate }: Edit) =>
    `(${formatFfmpegTime(start)}+(T-(${formatFfmpegTime(from)}))/${rate || 1})`;
  return `round((${buildEditExpression(edits, "T", toMovieTime)})/TB)`;
}

/** Builds an expression that evaluates to `getValue` of the edit containing `time`, and to 0 outside all edits. */
function buildEditExpression(edits: Edit[], time: string, getValue: (edit: Edit) => string): string {
  const terms = edits.map((edit, index) => {
    // Half a microsecond keeps a sample at a boundary on the correct side, however it was rounded.
    const until = Math.min(getEditSampleEnd(edit), edits[index + 1]?.from ?? Infinity);
    return `gte(${time}+5e-7,${formatFfmpegTime(edit.from)})*lt(${time}+5e-7,${formatFfmpegTime(until)})*${getValue(edit)}`;
  });
  return terms.join("+");
}

/** FFmpeg's time syntax has no infinity and no exponent. */
export function formatFfmpegTime(seconds: number): string {
  return Math.min(seconds, 1e9).toFixed(6);
}

/** FFmpeg assigns no timestamps to preroll blocks, so they are dropped by count. */
function computePrerollTrim(prerolls: Preroll[], video?: ProbedStream, audio?: ProbedStream) {
  const videoPreroll = prerolls.find(({ index }) => index === video?.index);
  const audioPreroll = prerolls.find(({ index }) => index === audio?.index);
  const samples = Math.ceil((audioPreroll?.seconds ?? 0) * Number(audio?.sample_rate ?? 0));
  if (!videoPreroll && samples <= MAX_PRIMING_SAMPLES) return undefined;
  return {
    input: ["-copyts"],
    video: videoPreroll && [`trim=start_frame=${videoPreroll.blockCount}`],
    audio: audioPreroll && [`atrim=start_sample=${samples}`, "asetpts=N/SR/TB"],
    hidesAudio: samples > MAX_PRIMING_SAMPLES,
    isManual: true,
  };
}
