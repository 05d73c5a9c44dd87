import type { ChildProcess, SpawnOptions } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Writable } from "node:stream";
import { getErrorMessage, getSystemErrorCode, ProofsheetError } from "../common/errors.ts";
import { resolvePackageFile } from "../common/package.ts";
import { KiB, MiB } from "../common/units.ts";
import { buildChildEnvironment, TEMP_VARIABLE } from "../platform/environment.ts";
import {
  getExitSignal,
  getWrappedSignal,
  killGroup,
  killGroupMember,
  spawnGroup,
} from "../platform/processes.ts";
import { sendDescriptor } from "../platform/sandbox/descriptors.ts";
import { canUseNativeFds } from "../platform/sandbox/libc.ts";
import { tryOrUndefined } from "../platform/system.ts";
import {
  CHANNEL_FD,
  createMessageReader,
  encodeMessage,
  type MessageFromChild,
  type MessageToChild,
  parseChildMessage,
} from "./messages.ts";

const COMMAND_NOT_FOUND = 127;

let prespawnedGroup: ProcessGroup | undefined;

/** Spawns a child before other modules load, so that the startups of parent and child overlap. */
export function prespawnGroup(): void {
  // If this fails, the first job gets the same error, and reports it.
  prespawnedGroup ??= tryOrUndefined(() => new ProcessGroup());
}

export function acquireGroup(): ProcessGroup {
  const group = prespawnedGroup?.isAlive ? prespawnedGroup : new ProcessGroup();
  prespawnedGroup = undefined;
  return group;
}

export async function stopPrespawnedGroup(): Promise<void> {
  await prespawnedGroup?.stop();
}

/**
 * A child, the converters that it starts and its temporary directory. All are removed together, also when the parent
 * exits.
 */
export class ProcessGroup {
  readonly child: ChildProcess;
  /** Resolves with the child's signal or exit code, after cleanup. */
  readonly exited: Promise<string | number>;
  readonly tempDir = createTempDirectory();
  /** Receives each well-formed message that concerns a job. */
  onMessage?: (message: MessageFromChild) => void;
  /** Called for a malformed message, after which the group is killed. */
  onViolation?: (error: ProofsheetError) => void;
  /** The parent's end of the child's `CHANNEL_FD`. It is missing if the spawn failed. */
  readonly #channel?: Socket & { _handle?: { fd?: number } };
  isAlive = true;
  /** Whether the child has loaded its own code and sharp. */
  hasStarted = false;
  /** The last 4096 characters of the child's standard error. */
  stderrTail = "";

  /** @param getWrapper Returns a command that runs the child in a sandbox. */
  constructor(getWrapper?: (tempDir: string) => string[]) {
    const { tempDir } = this;
    const options: SpawnOptions = {
      stdio: ["pipe", "ignore", "pipe", "pipe"],
      env: {
        ...buildChildEnvironment(tempDir),
        // Without these, glibc retains freed image buffers, and a child grows by half.
        MALLOC_ARENA_MAX: "2",
        // A thumbnail's buffers stay below these, and are reused without page faults.
        MALLOC_MMAP_THRESHOLD_: `${512 * KiB}`,
        MALLOC_TRIM_THRESHOLD_: `${4 * MiB}`,
      },
    };
    const { leader, stopReaper } = spawnGroup(
      resolvePackageFile("dist/child.js"),
      tempDir,
      options,
      getWrapper?.(tempDir),
    );
    this.child = leader;
    this.child.stderr?.setEncoding("utf8").on("data", (text: string) => {
      this.stderrTail = (this.stderrTail + text).slice(-4096);
    });
    for (const socket of (leader.stdio ?? []) as (Socket | null)[]) socket?.on("error", () => {}).unref();
    this.#channel = leader.stdio?.[CHANNEL_FD] as Socket | undefined;
    const readMessages = createMessageReader((value) => this.#handleMessage(parseChildMessage(value)));
    this.#channel?.on("data", (chunk: Buffer) => {
      try {
        readMessages(chunk);
      } catch (error) {
        this.#channel?.destroy();
        this.onViolation?.(createProtocolError(getErrorMessage(error)));
        this.#killProcesses();
      }
    });
    this.keepParentAlive(false);

    this.exited = new Promise<string | number>((resolve) => {
      this.child.once("exit", (code, signal) =>
        resolve(getExitSignal(code, signal) ?? (getWrapper && getWrappedSignal(code)) ?? (code as number)),
      );
      this.child.on("error", (error) => {
        this.stderrTail += error.message;
        // ENOENT means that the Node binary is missing. Any other error is a transient lack of resources.
        resolve(getSystemErrorCode(error) === "ENOENT" ? COMMAND_NOT_FOUND : "SIGKILL");
      });
    }).then(async (cause) => {
      this.#killProcesses();
      await rm(tempDir, { recursive: true, force: true, maxRetries: 5 }).catch(() => {});
      stopReaper();
      return cause;
    });
  }

  /** Node exposes a socket's fd only as an internal property, which other runtimes may lack. */
  get canSendDescriptors(): boolean {
    return canUseNativeFds && (this.#channel?._handle?.fd ?? -1) >= 0;
  }

  /** Resolves once `message` has been written, or the child has exited. */
  send(message: MessageToChild): Promise<void> {
    return writeParts(this.child.stdin, encodeMessage(message));
  }

  writeToChannel(parts: Uint8Array[]): Promise<void> {
    return writeParts(this.#channel, parts);
  }

  sendDescriptor(fd: number): void {
    try {
      if (this.canSendDescriptors) sendDescriptor(this.#channel?._handle?.fd as number, fd);
    } catch (error) {
      // The child has exited, which `exited` reports.
      if (!["EPIPE", "ECONNRESET"].includes(getSystemErrorCode(error) ?? "")) throw error;
    }
  }

  /** An idle child must not keep the user's program running. */
  keepParentAlive(shouldKeepAlive: boolean): void {
    this.child[shouldKeepAlive ? "ref" : "unref"]();
  }

  async stop(): Promise<void> {
    this.keepParentAlive(true);
    this.#killProcesses();
    await this.exited;
  }

  #handleMessage(message: MessageFromChild): void {
    if (message.type === "started") this.hasStarted = true;
    else if (message.type === "kill") killGroupMember(this.child.pid, message.pid);
    else this.onMessage?.(message);
  }

  #killProcesses(): void {
    if (!this.isAlive) return;
    this.isAlive = false;
    killGroup(this.child);
  }
}

/** Returns the error for a child that has broken the protocol, and so may be compromised. */
export function createProtocolError(detail: string): ProofsheetError {
  return new ProofsheetError("internal", "A child process sent an invalid message, and was stopped.", {
    detail,
  });
}

function writeParts(stream: Writable | null | undefined, parts: Uint8Array[]): Promise<void> {
  return new Promise((resolve) => {
    if (!stream) return resolve();
    stream.cork();
    for (const [index, part] of parts.entries())
      stream.write(part, () => index === parts.length - 1 && resolve());
    stream.uncork();
  });
}

function createTempDirectory(): string {
  try {
    return mkdtempSync(join(tmpdir(), "proofsheet-"));
  } catch (cause) {
    const message = `The temporary directory cannot be written (${getSystemErrorCode(cause)}). Set ${TEMP_VARIABLE} to one that can.`;
    throw new ProofsheetError("busy", message, { cause });
  }
}
