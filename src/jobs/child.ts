import {
  createBrokenInstallError,
  createResourceError,
  createShutdownError,
  createSignalError,
  ProofsheetError,
} from "../common/errors.ts";
import type { WorkerType } from "../common/job-resources.ts";
import { parseResourceCode } from "../common/resource-errors.ts";
import type { ChildSettings } from "../config/settings.ts";
import { getFontsChangeTime } from "../platform/fonts.ts";
import { countOomKills, measureProportionalBytes, measureResidentBytes } from "../platform/memory.ts";
import { probeTaskLimit } from "../platform/resource-probes.ts";
import type { StorageConfig } from "../storage/config-types.ts";
import { Sandbox } from "./child-sandbox.ts";
import { repairFontCache } from "./font-cache.ts";
import type { Job, JobResult } from "./job.ts";
import { type JobAssignment, JobRun } from "./job-run.ts";
import { createProtocolError, type ProcessGroup } from "./process-group.ts";

/** The pool's handle to one child process, which starts with its first job. Runs one job at a time. */
export class Child {
  readonly #startedAt = Date.now();
  /** The resident bytes of the child and its converters, as last measured. */
  residentBytes = 0;
  /** The number of jobs assigned so far. */
  jobCount = 0;
  /** Resolves once the child's processes and files are removed. */
  readonly exited: Promise<void>;
  #resolveExited!: () => void;
  #sandbox?: Sandbox;
  #isStopped = false;
  #lastSettingsJson = "";
  /** The kernel's OOM kill count when the job started. */
  #initialOomKillCount = 0;
  #currentRun?: JobRun;

  constructor(readonly workerType: WorkerType) {
    this.exited = new Promise((resolve) => {
      this.#resolveExited = resolve;
    });
  }

  /** Engines list the fonts once, so a child that started before a font was installed would render without it. */
  get hasStaleFonts(): boolean {
    return this.#startedAt < getFontsChangeTime();
  }

  get isAlive(): boolean {
    return !this.#isStopped && this.#sandbox?.group.isAlive !== false;
  }

  /** Whether this idle child can run `job` on a file of `storageConfig`, under `settings`, with up to `maxBytes`. */
  canRun(job: Job, settings: ChildSettings, storageConfig: StorageConfig, maxBytes: number): boolean {
    return (
      job.resources.workerType === this.workerType &&
      this.#sandbox?.suits(job, settings, storageConfig, maxBytes) !== false
    );
  }

  /** If the child is not reusable after the job, this settles only after its processes and files are removed. */
  async run(assignment: JobAssignment): Promise<JobResult<Job>> {
    const sandbox = this.#sandbox ?? this.#start(assignment);
    const { group } = sandbox;
    group.keepParentAlive(true);
    this.jobCount++;
    this.#initialOomKillCount = countOomKills();
    this.#currentRun = new JobRun(sandbox, assignment, () => this.#getChangedSettings(assignment.settings));
    const end = await this.#currentRun.ended;
    this.#currentRun = undefined;
    repairFontCache(group.tempDir);
    if (end.isReusable && !sandbox.isSingleUse && this.isAlive) group.keepParentAlive(false);
    else await this.stop();
    if ("error" in end) throw this.#detectOomKill(end.error);
    return end.result;
  }

  /** Kills the child. A running job fails with `reason`. */
  async stop(reason = createShutdownError()): Promise<void> {
    this.#isStopped = true;
    this.#currentRun?.fail(reason);
    await this.#sandbox?.group.stop();
    this.#resolveExited();
  }

  /** With `isProportional`, shared pages are counted only once, which is exact but slower. */
  async measureMemory(isProportional: boolean): Promise<void> {
    const pid = this.#sandbox?.group.child.pid;
    this.residentBytes =
      this.isAlive && pid ? await (isProportional ? measureProportionalBytes : measureResidentBytes)(pid) : 0;
  }

  #start(assignment: JobAssignment): Sandbox {
    try {
      if (this.#isStopped) throw createShutdownError();
      this.#sandbox = new Sandbox(assignment.job, assignment.settings, assignment.storageConfig);
    } catch (error) {
      void this.stop();
      throw error;
    }
    const { group } = this.#sandbox;
    group.onViolation = (error) => void this.stop(error);
    group.onMessage = (message) =>
      this.#currentRun
        ? this.#currentRun.handleMessage(message)
        : void this.stop(createProtocolError(`It sent "${message.type}" without a job.`));
    group.exited.then((cause) => this.stop(this.#currentRun && createExitError(group, cause)));
    return this.#sandbox;
  }

  #getChangedSettings(settings: ChildSettings): ChildSettings | undefined {
    const previousJson = this.#lastSettingsJson;
    this.#lastSettingsJson = JSON.stringify(settings);
    return this.#lastSettingsJson === previousJson ? undefined : settings;
  }

  #detectOomKill(error: unknown): unknown {
    const wasKilled = error instanceof ProofsheetError && error.retryable === "killed";
    if (!wasKilled || countOomKills() <= this.#initialOomKillCount) return error;
    const message =
      "The file needs more memory than this machine has free, and the system stopped its converter.";
    return new ProofsheetError("too-large", message, { retryable: "out-of-memory" });
  }
}

function createExitError({ stderrTail, hasStarted }: ProcessGroup, cause: string | number): ProofsheetError {
  const signalError = typeof cause === "string" ? createSignalError(cause, stderrTail) : undefined;
  const resource =
    parseResourceCode(stderrTail) ?? (signalError?.retryable === "killed" ? undefined : probeTaskLimit());
  if (resource) return createResourceError(resource, { detail: stderrTail });
  if (signalError?.retryable === "killed") return signalError;
  const detail = `The child ended with ${cause}. ${stderrTail}`;
  if (!hasStarted) return createBrokenInstallError(detail);
  const message = "A child process of proofsheet ended unexpectedly; the log has the details.";
  return signalError ?? new ProofsheetError("internal", message, { detail });
}
