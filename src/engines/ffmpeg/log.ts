// Parses the log of FFmpeg and ffprobe, which also contains the input's tags. Tag keys are logged verbatim,
// newlines included, so a file can imitate any plain line. It cannot imitate a color sequence, because
// av_log replaces ESC in every message with "?". Colors are therefore forced on, and delimit the records.
import type { Converter } from "../process.ts";

export const LOG_ENVIRONMENT = { AV_LOG_FORCE_COLOR: "1" };

/** A message that FFmpeg itself emitted. It may still quote the file, so patterns must be anchored. */
interface LogRecord {
  /** The name of the demuxer, codec or filter, or "". */
  component: string;
  level: string;
  message: string;
}

const COLOR = "(?:\x1b\\[[\\d;]+m)+";
const RESET = "\x1b\\[0m";
const COMPONENT = `(?:${COLOR}\\[([^\x1b\\n]+) @ \\w+\\] ${RESET})`;
const COLORED_MESSAGE = `${COLOR}\\[(\\w+)\\] ${RESET}${COLOR}([^\x1b]*)${RESET}`;
/** The info level has no color, so only a component's prefix authenticates it. */
const INFO_MESSAGE = `(?<=${RESET})\\[info\\] ([^\x1b\\n]*)(?=[\x1b\\n])`;
const RECORD = new RegExp(`${COMPONENT}+(?:${COLORED_MESSAGE}|${INFO_MESSAGE})|${COLORED_MESSAGE}`, "g");

const MAX_LOG_LENGTH = 4_000_000;
const MAX_ERROR_COUNT = 20;

/** Collects the start of the log, which describes the input. `ExitResult` holds only the end. */
export function watchLog({ child }: Converter): { text: string } {
  const log = { text: "" };
  child.stderr?.on("data", (text: string) => {
    if (log.text.length < MAX_LOG_LENGTH) log.text += text;
  });
  return log;
}

/** Returns the complete records. The description of the input and its tags are not among them. */
export function parseLog(log: string): LogRecord[] {
  return [...log.matchAll(RECORD)].map(([, component = "", level, message, info, rootLevel, rootText]) => ({
    component,
    level: level ?? rootLevel ?? "info",
    message: (message ?? info ?? rootText ?? "").replace(/[\r\n]+/g, " ").trim(),
  }));
}

export function parseErrors(log: string): LogRecord[] {
  return parseLog(log).filter(({ level }) => ["error", "fatal", "panic"].includes(level));
}

/** Returns the first match of `pattern` in the message of one of the `records`. */
export function matchMessage(records: LogRecord[], pattern: RegExp): string[] | undefined {
  const record = records.find(({ message }) => pattern.test(message));
  return (record && pattern.exec(record.message)) ?? undefined;
}

/** Returns the errors in `log`, one per line. The rest of the log repeats the file's metadata, its location included. */
export function formatErrors(log: string): string {
  return parseErrors(log)
    .slice(-MAX_ERROR_COUNT)
    .map(({ component, level, message }) => `[${component || level}] ${message}`)
    .join("\n");
}

/** Returns the messages of the `showinfo` filter. */
export function parseShowinfo(log: string): string[] {
  return parseLog(log).flatMap((record) => (isShowinfo(record) ? record.message : []));
}

function isShowinfo({ component }: LogRecord): boolean {
  return component.startsWith("Parsed_showinfo_");
}

/** Whether the decoder concealed errors in the first frame that `showinfo` logged. */
export function isFirstFrameCorrupt(log: string): boolean {
  const records = parseLog(log);
  const frameIndex = records.findIndex((record) => isShowinfo(record) && record.message.includes(" iskey:"));
  const precedingRecords = records.slice(0, frameIndex);
  // A keyframe needs none of the frames that are missing before it.
  const lacksReferences =
    records[frameIndex]?.message.includes(" iskey:0") &&
    matchMessage(precedingRecords, /^(Could not find ref|(warning: )?first frame is no keyframe)/);
  return Boolean(lacksReferences || matchMessage(precedingRecords, /^(\S+: )?corrupt decoded frame/));
}

/** Whether the input is shorter than its container declares. `errors` is the result of `formatErrors`. */
export function hasPrematureEndError(errors: string): boolean {
  return /^\[[^\]]+\] (stream \d+, offset \w+: partial file|File ended prematurely)/m.test(errors);
}

/** Tests only the last line of `log`, which cannot be a tag's key, since a key is always followed by its value. */
export function hasExitedOnSignal(log: string): boolean {
  return /\[info\] Exiting normally, received signal \d+\.\r?\n$/.test(log.slice(-100));
}

// The remaining functions read the description of the input, to which tags can add lines but from which they
// cannot remove any. An added line must only ever make the caller fall back to ffprobe.

/** Returns the input's duration in seconds, if `log` contains exactly one. */
export function parseDuration(log: string): number | undefined {
  const lines = log.match(/\[info\] {3}Duration: .*/g) ?? [];
  if (lines.length !== 1) return undefined;
  const [, hours, minutes, seconds] = /Duration: (\d+):(\d+):([\d.]+)/.exec(lines[0]) ?? [];
  return Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds) || undefined;
}

/** Returns upper bounds for the input's counts of cover art streams and other video streams. */
export function countVideoStreams(log: string): { covers: number; videos: number } {
  // The output's streams are listed after this heading. Its first occurrence may be a tag.
  const inputEnd = log.lastIndexOf("[info] Stream mapping:");
  const streams = (inputEnd < 0 ? log : log.slice(0, inputEnd)).match(/: Video: .*/g) ?? [];
  const covers = streams.filter((line) => line.includes("(attached pic)")).length;
  return { covers, videos: streams.length - covers };
}

/** Whether a WebM may store an alpha channel as side data. */
export function hasAlphaMode(log: string): boolean {
  return /\[info\] +alpha_mode *: 1$/im.test(log);
}

export function mayBeDolbyVisionProfile5(log: string): boolean {
  return /DOVI configuration record:.* profile: 5,/.test(log);
}
