import { type ChildProcess, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import {
  asProofsheetError,
  createResourceError,
  createSignalError,
  ProofsheetError,
} from "../common/errors.ts";
import { parseResourceCode, type ResourceCode } from "../common/resource-errors.ts";
import type { DiskFile } from "../common/source.ts";
import { formatBytes } from "../common/units.ts";
import type { ProgramName } from "../config/settings.ts";
import { buildConverterEnvironment } from "../platform/environment.ts";
import { withInheritedFd } from "../platform/pass-fd.ts";
import { applyKillDelegate, getExitSignal } from "../platform/processes.ts";
import { probeFileDescriptors, probeTaskLimit } from "../platform/resource-probes.ts";
import type { EngineContext } from "./context.ts";
import { createBrokenProgramError, getProgramVersion, programs, requireProgram } from "./programs.ts";

const STDERR_TAIL_CHARS = 16_384;
/** A converter inherits this process's limit on file descriptors, and needs at least this many. */
const CONVERTER_DESCRIPTOR_COUNT = 16;
/** How a shell or the dynamic linker exits when it cannot run a program, as when a library is missing. */
const CANNOT_RUN_EXIT_CODES = [126, 127];
/** The programs that have passed their health check in this child. */
const verifiedPrograms = new Set<string>();

export interface StartOptions {
  /** The file that the converter opens by its `inputPath`. It takes fd 3. */
  input?: DiskFile;
  /** Additional fds, numbered after the input. */
  fds?: "pipe"[];
  env?: Record<string, string>;
  /** Runs this executable instead of the program. */
  executable?: string;
}

export interface ExitResult {
  exitCode: number;
  /** The last `STDERR_TAIL_CHARS` of stderr. */
  stderr: string;
}

export interface Converter {
  child: ChildProcess;
  /** Rejects if it was terminated by a signal, or if the program is broken. */
  exited: Promise<ExitResult>;
}

/**
 * The only function that starts converters. They get a clean environment and stay in the child's sandbox and process group,
 * so the pool's timeout, memory limit and cleanup apply without separate timers.
 */
export function startProgram(
  name: ProgramName,
  args: string[],
  context: EngineContext,
  options: StartOptions = {},
): Converter {
  const { child, exited: ended } = spawnProgram(name, args, context, options);
  const { healthCheckArguments } = programs[name];
  const runHealthCheck = () =>
    healthCheckArguments && assertProgramWorks(name, healthCheckArguments, context, options);
  const exited = ended.then(
    async (exit) => {
      if (exit.exitCode !== 0) await runHealthCheck();
      return exit;
    },
    async (error: ProofsheetError) => {
      if (error.retryable === "crashed") await runHealthCheck();
      throw error;
    },
  );
  // A persistent or prespawned converter may exit while nothing awaits it.
  exited.catch(() => {});
  return { child, exited };
}

/**
 * Throws `converter-missing` if the program also fails without an input file. An outdated library, a truncated
 * executable and a sandbox that hides part of the program all fail in the same ways as a corrupt file.
 */
export async function assertProgramWorks(
  name: ProgramName,
  healthCheckArguments: string[],
  context: EngineContext,
  options: StartOptions,
): Promise<void> {
  const version = getProgramVersion(name, context.settings);
  if (verifiedPrograms.has(version)) return;
  const { child, exited } = spawnProgram(name, healthCheckArguments, context, {
    ...options,
    input: undefined,
    fds: [],
  });
  child.stdin?.end();
  child.stdout?.resume();
  const { exitCode, stderr } = await exited.catch((error) =>
    Promise.reject(translateStartupError(name, error)),
  );
  if (exitCode !== 0) throw createBrokenProgramError(name, `Status ${exitCode}: ${stderr}`);
  verifiedPrograms.add(version);
}

/** Reports a crash before any input file was read as a broken installation. */
export function translateStartupError(name: ProgramName, error: unknown): unknown {
  return error instanceof ProofsheetError && error.retryable === "crashed"
    ? createBrokenProgramError(name, error.detail)
    : error;
}

function spawnProgram(
  name: ProgramName,
  args: string[],
  { settings, tempDir }: EngineContext,
  options: StartOptions,
): Converter {
  const executable = options.executable ?? requireProgram(name, settings);
  const env = buildConverterEnvironment(tempDir);
  const spawnChild = (...input: (number | "ignore")[]) =>
    spawn(executable, args, {
      stdio: ["pipe", "pipe", "pipe", ...input, ...(options.fds ?? [])],
      cwd: tempDir,
      env: { ...env, ...options.env },
    });
  const child = options.input ? withInheritedFd(options.input, spawnChild) : spawnChild();
  // Without free descriptors, `spawn` returns a child with no streams, and emits its error later.
  if (!child.stdio) {
    child.on("error", () => {});
    throw createResourceError(probeFileDescriptors() ?? "EMFILE");
  }
  applyKillDelegate(child);
  let stderr = "";
  child.stderr?.setEncoding("utf8").on("data", (text: string) => {
    stderr = (stderr + text).slice(-STDERR_TAIL_CHARS);
  });
  // If a converter closes stdin, its exit status determines the result.
  child.stdin?.on("error", () => {});
  const exited = new Promise<ExitResult>((resolve, reject) => {
    child.once("error", (cause: NodeJS.ErrnoException) => {
      // A deleted working directory produces the same error code as a missing interpreter.
      const isBroken = ["ENOENT", "EACCES"].includes(cause.code ?? "") && existsSync(tempDir);
      if (isBroken) reject(createBrokenProgramError(name, cause.message));
      else reject(asProofsheetError(cause, "busy", `${programs[name].label} could not be started.`));
    });
    child.once("close", (exitCode, reportedSignal) => {
      const signal = getExitSignal(exitCode, reportedSignal);
      const signalError = signal ? createSignalError(signal, stderr) : undefined;
      const hasFailed = signalError ? signalError.retryable === "crashed" : exitCode !== 0;
      const resource = hasFailed ? findExhaustedResource(name, stderr) : undefined;
      if (resource) reject(createResourceError(resource, { detail: stderr }));
      else if (signalError) reject(signalError);
      else if (!options.executable && CANNOT_RUN_EXIT_CODES.includes(exitCode as number))
        reject(createBrokenProgramError(name, stderr));
      else resolve({ exitCode: exitCode as number, stderr });
    });
  });
  return { child, exited };
}

/** Call only for a converter that has failed. */
function findExhaustedResource(name: ProgramName, stderr: string): ResourceCode | undefined {
  const resource = parseResourceCode(stderr);
  // FFmpeg writes only to the derived directory, and its caller reports that disk by name.
  if (name === "ffmpeg" && (resource === "ENOSPC" || resource === "EDQUOT")) return undefined;
  return resource ?? probeFileDescriptors(CONVERTER_DESCRIPTOR_COUNT) ?? probeTaskLimit();
}

/** Runs a converter to completion, up to `limits.outputBytes`. The caller interprets the exit code. */
export async function runProgram(
  name: ProgramName,
  args: string[],
  context: EngineContext,
  options: StartOptions,
): Promise<ExitResult & { stdout: Buffer }> {
  const converter = startProgram(name, args, context, options);
  converter.child.stdin?.end();
  return collectOutput(converter, context);
}

/** Like `runProgram`, for a converter that has been started. */
export async function collectOutput(
  { child, exited }: Converter,
  context: EngineContext,
): Promise<ExitResult & { stdout: Buffer }> {
  const maxBytes = context.settings.limits.outputBytes;
  const chunks: Buffer[] = [];
  let length = 0;
  for await (const chunk of child.stdout as AsyncIterable<Buffer>) {
    length += chunk.length;
    if (length > maxBytes) {
      child.kill("SIGKILL");
      throw new ProofsheetError("too-large", `The converter wrote more than ${formatBytes(maxBytes)}.`);
    }
    chunks.push(chunk);
  }
  return { ...(await exited), stdout: Buffer.concat(chunks, length) };
}

export function isRunning({ child }: Converter): boolean {
  return child.exitCode === null && child.signalCode === null;
}
