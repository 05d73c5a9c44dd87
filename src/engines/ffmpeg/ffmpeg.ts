import { createSignalError, ProofsheetError } from "../../common/errors.ts";
import type { Source } from "../../common/source.ts";
import { getConverterInputPath } from "../../platform/pass-fd.ts";
import type { EngineContext } from "../context.ts";
import { type Converter, type ExitResult, type StartOptions, startProgram } from "../process.ts";
import { formatErrors, hasExitedOnSignal, LOG_ENVIRONMENT, matchMessage, parseErrors } from "./log.ts";
import { relaySource } from "./relay.ts";
import type { SourceSlice } from "./slice.ts";

/** One FFmpeg invocation on one source: the arguments before and after its `-i`. */
export interface FfmpegCommand {
  input: string[];
  output: string[];
  /** Whether it also writes to a pipe at fd 4. */
  sideOutput?: boolean;
}

// None of these demuxers opens a path named in the file, as playlists and concat scripts do. MOV follows data
// references only if enabled. A protocol allowlist alone is insufficient, since the source is a file too.
const demuxers = [
  "mov,matroska,avi,mpegts,mpeg,asf,flv,ogg,mxf,rm,dv,wtv,ivf,mpegvideo,h264,hevc",
  "mp3,aac,ac3,eac3,flac,wav,w64,aiff,caf,au,voc,ape,wv,tta,mpc,mpc8,dsf,amr",
].join(",");

/** Returns arguments that open `url` as a self-contained file and forbid opening anything else. */
export function buildInputArguments(url: string, protocols: string): string[] {
  return ["-format_whitelist", demuxers, "-protocol_whitelist", protocols, "-i", url];
}

/** Reads the relay's URL from stdin. The file protocol is not allowed. */
export const relayInputArguments = buildInputArguments("concatf:pipe:0", "concatf,pipe,http,tcp");

export function getSourceArguments({ file, byteRange }: SourceSlice): string[] {
  if (!file) return relayInputArguments;
  const url = `file:${getConverterInputPath(file)}`;
  return byteRange
    ? buildInputArguments(`subfile,,start,${byteRange.start},end,${byteRange.end},,:${url}`, "subfile,file")
    : buildInputArguments(url, "file");
}

/** Starts FFmpeg or ffprobe. `args` must include `getSourceArguments(source)`. */
export function startWithSource(
  source: Source,
  name: "ffmpeg" | "ffprobe",
  args: string[],
  context: EngineContext,
  fds: "pipe"[] = [],
): Converter {
  const input = source.file;
  // A placeholder pipe replaces a relayed source's fd, so that later fds keep their numbers.
  const options: StartOptions = { env: LOG_ENVIRONMENT, input, fds: input ? fds : ["pipe", ...fds] };
  const converter = startProgram(name, args, context, options);
  if (input) converter.child.stdin?.end();
  else relaySource(converter, source);
  return converter;
}

export function buildCommandLine({ input, output }: FfmpegCommand, sourceArguments: string[]): string[] {
  const globalOptions = ["-hide_banner", "-nostdin", "-nostats", "-loglevel", "level+info"];
  return [...globalOptions, ...input, ...sourceArguments, ...output];
}

export function startFfmpeg(command: FfmpegCommand, source: Source, context: EngineContext): Converter {
  const args = buildCommandLine(command, getSourceArguments(source));
  return startWithSource(source, "ffmpeg", args, context, getSideOutputFds(command));
}

export function getSideOutputFds({ sideOutput }: FfmpegCommand): "pipe"[] {
  return sideOutput ? ["pipe"] : [];
}

/** Splits raw `output` into frames. Each is written into `frame`, overwriting the previous one. */
export async function* splitFrames(output: AsyncIterable<Buffer>, frame: Buffer): AsyncGenerator<Buffer> {
  let filledBytes = 0;
  for await (const chunk of output) {
    for (let offset = 0; offset < chunk.length; ) {
      const copiedBytes = chunk.copy(frame, filledBytes, offset);
      offset += copiedBytes;
      filledBytes = (filledBytes + copiedBytes) % frame.length;
      if (filledBytes === 0) yield frame;
    }
  }
}

const missingComponentPatterns: [RegExp, string][] = [
  [/^No such filter: '(\w+)'/, "filter"],
  [/^Unknown encoder '(\w+)'/, "encoder"],
  [/^Unknown decoder '([\w-]+)'/, "decoder"],
  [/^Requested output format '(\w+)'/, "muxer"],
  [/^Unrecognized option '([\w:-]+)'/, "option"],
  [/^(?:Option|Error applying option) '(\w+)'(?: to filter '\w+': Option)? not found/, "filter option"],
];
const MISSING_DECODER = /^(?:Decoder \(codec|Decoding requested, but no decoder found for:) (\w+)/;
/** The components that report write errors. Demuxers and decoders are excluded, since they quote the file. */
const OUTPUT_COMPONENT = /^(|mp4|AVIOContext|(out|[av]ost|[av]f)#.*)$/;

/** Throws if a run failed for a reason other than the file's content. */
export function assertNoEnvironmentError({ stderr }: ExitResult): void {
  const detail = formatErrors(stderr);
  const errors = parseErrors(stderr);
  const outputErrors = errors.filter(({ component }) => OUTPUT_COMPONENT.test(component));
  // FFmpeg catches SIGTERM and SIGINT, finalizes its outputs as if they were complete, and exits with 255. From version
  // 6.1 a decoder failure does the same, and only the log distinguishes them.
  if (hasExitedOnSignal(stderr)) throw createSignalError("SIGTERM", detail);
  // Some versions exit with 0 when only the end of the file could not be written.
  if (matchMessage(outputErrors, /(No space left on device|Dis[ck] quota exceeded|File too large)[.)]?$/)) {
    const message = "There is no space left on the derived directory's file system.";
    throw new ProofsheetError("disk-full", message, { detail });
  }
  if (matchMessage(outputErrors, /Read-only file system[.)]?$/)) {
    const message = "The video could not be written: its disk is read-only.";
    throw new ProofsheetError("refused", message, { detail });
  }
  for (const [pattern, kind] of missingComponentPatterns) {
    const name = matchMessage(errors, pattern)?.[1];
    if (name) throw createMissingComponentError(name, kind, detail);
  }
}

/** Creates the error for a file that FFmpeg could not decode. */
export function createUnreadableError(log: string, message: string): ProofsheetError {
  const detail = formatErrors(log) || log.slice(-500);
  const codec = matchMessage(parseErrors(log), MISSING_DECODER)?.[1];
  if (codec === "none")
    return new ProofsheetError("unsupported", "FFmpeg does not recognize the file's codec.", { detail });
  return codec
    ? createMissingComponentError(codec, "decoder", detail)
    : new ProofsheetError("corrupt", message, { detail });
}

/** The message has no install command, since the system package is probably the build that lacks the component. */
function createMissingComponentError(name: string, kind: string, detail: string): ProofsheetError {
  const message = `This FFmpeg has no "${name}" ${kind}. Put a full build, 5.1 or newer and with libx264, first on the PATH. If the system has none, see https://ffmpeg.org/download.html`;
  return new ProofsheetError("converter-missing", message, { detail });
}
