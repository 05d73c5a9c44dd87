import type { DiskFile } from "../common/source.ts";
import { GiB } from "../common/units.ts";
import type { ChildSettings } from "../config/settings.ts";
import { findProgram } from "../engines/programs.ts";
import { listChildPaths, selectMechanisms } from "../engines/sandbox.ts";
import { getInodeId } from "../platform/pass-fd.ts";
import { buildBubblewrapArguments } from "../platform/sandbox/bubblewrap.ts";
import { isFileSystemConfined, type Mechanisms, type SandboxPolicy } from "../platform/sandbox/confine.ts";
import { canConfine, canUseNativeFds } from "../platform/sandbox/libc.ts";
import { isBeneath, PROCESS_DIRECTORY } from "../platform/sandbox/paths.ts";
import type { StorageConfig } from "../storage/config-types.ts";
import { listPrivatePaths } from "../storage/storage-config.ts";
import type { Job } from "./job.ts";
import { encodeMessage, type SharedFile } from "./messages.ts";
import { acquireGroup, ProcessGroup } from "./process-group.ts";

/** The hard limit counts reserved and untouched memory, such as thread stacks, and is only a backstop for the watchdog. */
const DATA_LIMIT_MARGIN_BYTES = 2 * GiB;

/** The first message on a child's channel. With `hasInput`, a descriptor follows. */
export type PolicyMessage = SandboxPolicy & { hasInput: boolean };

/** The parent's side of one child's sandbox. The child's first job determines it. */
export class Sandbox {
  readonly group: ProcessGroup;
  /** Whether the child may run only this one job. */
  readonly isSingleUse: boolean;
  readonly #mechanisms: Mechanisms;
  readonly #settingsKey: string;
  readonly #maxBytes: number;
  readonly #readablePaths: string[];
  readonly #privatePaths: string[];
  #pendingPolicy?: PolicyMessage;

  constructor(job: Job, settings: ChildSettings, storageConfig: StorageConfig) {
    const { workerType } = job.resources;
    const hasInput = needsOwnChild(job);
    this.#settingsKey = getSettingsKey(settings);
    this.#maxBytes = settings.limits.residentBytes;
    this.isSingleUse = hasInput || settings.isolateFiles;
    this.#mechanisms = selectMechanisms(settings, workerType);
    this.#privatePaths = listPrivatePaths(storageConfig);
    const isConfined = isFileSystemConfined(this.#mechanisms);
    const readable = isConfined ? listChildPaths(settings, workerType, this.#privatePaths) : [];
    this.#readablePaths = readable;
    // Chromium's processes abort unless they can count their own threads.
    const listable = workerType === "browser" ? [PROCESS_DIRECTORY] : [];
    const getPaths = (tempDir: string) => ({
      readable,
      listable,
      writable: [tempDir, "/dev/null"],
      output: job.outputDirectory,
    });
    const bubblewrap = this.#mechanisms.bubblewrap && findProgram("bwrap", settings);
    this.group = bubblewrap
      ? new ProcessGroup((tempDir) => [bubblewrap, ...buildBubblewrapArguments(getPaths(tempDir))])
      : acquireGroup();
    this.#pendingPolicy = {
      ...this.#mechanisms,
      paths: getPaths(this.group.tempDir),
      maxDataBytes: 2 * this.#maxBytes + DATA_LIMIT_MARGIN_BYTES,
      needsBroker: workerType === "general" && canUseNativeFds,
      hasInput,
    };
  }

  /** Whether this sandbox is as strict as a new one for these arguments would be, and allows as much. */
  suits(job: Job, settings: ChildSettings, storageConfig: StorageConfig, maxBytes: number): boolean {
    const isExposed = (path: string) =>
      !this.#privatePaths.includes(path) &&
      this.#readablePaths.some((readablePath) => readablePath === path || isBeneath(readablePath, path));
    return (
      !needsOwnChild(job) &&
      getSettingsKey(settings) === this.#settingsKey &&
      maxBytes <= this.#maxBytes &&
      !listPrivatePaths(storageConfig).some(isExposed)
    );
  }

  /** Sends the policy, which the child applies before it reads its first job. `inputFd` is that job's file. */
  confine(inputFd?: number): void {
    const policy = this.#pendingPolicy;
    this.#pendingPolicy = undefined;
    if (!policy || !canConfine) return;
    policy.hasInput &&= inputFd !== undefined && this.#canPassDescriptors;
    void this.group.writeToChannel(encodeMessage(policy));
    if (policy.hasInput) this.group.sendDescriptor(inputFd as number);
  }

  /** Gives the child access to `file`, which is `undefined` if it is remote. */
  shareFile(file?: DiskFile): SharedFile["access"] {
    if (file && !isFileSystemConfined(this.#mechanisms))
      return { location: file.location, inode: getInodeId(file.fd) };
    if (!file || !this.#canPassDescriptors) return "ranges";
    this.group.sendDescriptor(file.fd);
    return "descriptor";
  }

  /**
   * Only Landlock prevents a child from reopening a descriptor for writing, and only seccomp from changing the file's
   * attributes.
   */
  get #canPassDescriptors(): boolean {
    return this.#mechanisms.landlock > 0 && this.#mechanisms.seccomp && this.group.canSendDescriptors;
  }
}

function needsOwnChild({ resources, outputDirectory }: Job): boolean {
  return resources.needsPath === true || outputDirectory !== undefined;
}

/** Identifies the settings that cannot change once a child has run a job. */
function getSettingsKey({ sandbox, sandboxPaths, isolateFiles, programs, formats }: ChildSettings): string {
  return JSON.stringify([sandbox, sandboxPaths, isolateFiles, programs, formats]);
}
