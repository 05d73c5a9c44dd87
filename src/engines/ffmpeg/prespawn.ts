// Loading FFmpeg's libraries takes longer than most thumbnails, so a process is started before its input is known.
import { LRUCache } from "lru-cache";
import type { Source } from "../../common/source.ts";
import { getSharedFdPath } from "../../platform/pin-path.ts";
import type { EngineContext } from "../context.ts";
import { type Converter, isRunning, type StartOptions, startProgram } from "../process.ts";
import {
  buildCommandLine,
  buildInputArguments,
  type FfmpegCommand,
  getSideOutputFds,
  relayInputArguments,
  startFfmpeg,
} from "./ffmpeg.ts";
import { LOG_ENVIRONMENT } from "./log.ts";
import { relaySource } from "./relay.ts";

/** Reads a file path from stdin, and can then seek in that file. */
const deferredInputArguments = buildInputArguments("concatf:pipe:0", "concatf,pipe,file");
/** By command line. Four are enough for video, audio, previews and HEVC tiles at once. */
const prespawnedProcesses = new LRUCache<string, Converter>({
  max: 4,
  // An entry is deleted when a job takes its process.
  dispose: ({ child }, _key, reason) => reason === "delete" || child.kill("SIGKILL"),
});

/** Starts FFmpeg with `args` for a later `takePrespawnedProcess`, unless such a process is already waiting. */
export function prespawnFfmpeg(args: string[], context: EngineContext, options?: StartOptions): void {
  const key = args.join("\0");
  if (prespawnedProcesses.has(key)) return;
  try {
    prespawnedProcesses.set(key, startProgram("ffmpeg", args, context, options));
  } catch {
    // The next job spawns its own process, and reports any error.
  }
}

/** Removes and returns the process that was prespawned with `args`, if it is still running. */
export function takePrespawnedProcess(args: string[]): Converter | undefined {
  const key = args.join("\0");
  const converter = prespawnedProcesses.get(key);
  prespawnedProcesses.delete(key);
  return converter && isRunning(converter) ? converter : undefined;
}

/** Like `startFfmpeg`, for a `command` that the next file will need too. Prespawns a process for that file. */
export function takePrespawnedFfmpeg(
  command: FfmpegCommand,
  source: Source,
  context: EngineContext,
): Converter {
  const input = source.file && getSharedFdPath(source.file.fd);
  if (source.file && !input) return startFfmpeg(command, source, context);
  const args = buildCommandLine(command, input ? deferredInputArguments : relayInputArguments);
  const prespawned = takePrespawnedProcess(args);
  if (prespawned && input) prespawned.child.stdin?.end(`file:${input}\n`);
  else if (prespawned) relaySource(prespawned, source);
  const converter = prespawned ?? startFfmpeg(command, source, context);

  // A placeholder pipe replaces the source's fd, so that later fds keep their numbers.
  const fds = [...getSideOutputFds(command), ...getSideOutputFds(command)];
  // Spawning blocks, so the path must be written first.
  setImmediate(() => prespawnFfmpeg(args, context, { fds, env: LOG_ENVIRONMENT }));
  return converter;
}
