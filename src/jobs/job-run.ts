import { tmpdir } from "node:os";
import pLimit from "p-limit";
import { asProofsheetError, createResourceError, ProofsheetError } from "../common/errors.ts";
import { isSlowWorkerType } from "../common/job-resources.ts";
import { version } from "../common/package.ts";
import { PausableTimeout } from "../common/pausable-timeout.ts";
import type { FileHandle } from "../common/source.ts";
import type { ChildSettings } from "../config/settings.ts";
import { probeDiskSpace, probeTaskLimit } from "../platform/resource-probes.ts";
import type { StorageConfig } from "../storage/config-types.ts";
import type { Sandbox } from "./child-sandbox.ts";
import { isFileJob, type Job, type RunOptions } from "./job.ts";
import { JobInput } from "./job-input.ts";
import { type FileCall, MAX_PENDING_CALLS, type MessageFromChild, type SharedFile } from "./messages.ts";
import { createProtocolError } from "./process-group.ts";

const TASK_LIMIT_INTERVAL_MS = 2000;
/** Bounds the memory that the parent uses for one child's reads. */
const MAX_CONCURRENT_READS = 2;

export interface JobAssignment extends Pick<RunOptions, "signal" | "onProgress" | "parseResult"> {
  job: Job;
  storageConfig: StorageConfig;
  settings: ChildSettings;
  /** Resolves when the budget can grant `bytes`, and rejects if it never will. */
  onReserveMemory(bytes: number): Promise<void>;
}

/** How a job ended. Its child is reused only if `isReusable` is set. */
export type JobEnd = ({ result: unknown } | { error: unknown }) & { isReusable: boolean };

/** The parent's side of one job: shares its files, answers the child's requests and enforces the timeout. */
export class JobRun {
  readonly ended: Promise<JobEnd>;
  #resolveEnded?: (end: JobEnd) => void;
  /** Whether the child has the job, and has not yet sent its outcome. */
  #isInChild = false;
  #input?: JobInput;
  readonly #timeout: PausableTimeout;
  readonly #limitReads = pLimit(MAX_CONCURRENT_READS);
  #pendingCallCount = 0;

  /** @param changedSettings The job's settings, unless the child has them from its previous job. */
  constructor(
    private readonly sandbox: Sandbox,
    private readonly assignment: JobAssignment,
    changedSettings: () => ChildSettings | undefined,
  ) {
    const { job, signal } = assignment;
    this.#timeout = new PausableTimeout(job.resources.timeoutMs, () => this.fail(explainTimeout(job)));
    // Node hangs at start-up if it cannot create its threads, in the child and in LibreOfficeKit's process.
    const taskLimitTimer = setInterval(() => {
      const resource = probeTaskLimit(1);
      if (resource) this.fail(createResourceError(resource));
    }, TASK_LIMIT_INTERVAL_MS).unref();
    const onAbort = () => this.fail(signal?.reason);
    signal?.addEventListener("abort", onAbort);
    this.ended = new Promise<JobEnd>((resolve) => {
      this.#resolveEnded = resolve;
    }).finally(() => {
      clearInterval(taskLimitTimer);
      this.#timeout.cancel();
      signal?.removeEventListener("abort", onAbort);
      this.#input?.close();
    });
    this.#sendJob(changedSettings).catch((error) =>
      this.#end({ error: asProofsheetError(error), isReusable: true }),
    );
  }

  /** Ends the job with `error`, and makes its child unusable. */
  fail(error: unknown): void {
    this.#end({ error, isReusable: false });
  }

  handleMessage(message: MessageFromChild): void {
    if (!this.#resolveEnded) return;
    if (!this.#isInChild) this.fail(createProtocolError(`It sent "${message.type}" without a job.`));
    else this.#dispatchMessage(message).catch((error) => this.fail(asProofsheetError(error)));
  }

  #end(end: JobEnd): void {
    this.#resolveEnded?.(end);
    this.#resolveEnded = undefined;
    this.#isInChild = false;
  }

  async #sendJob(changedSettings: () => ChildSettings | undefined): Promise<void> {
    const { job, storageConfig } = this.assignment;
    const input = isFileJob(job) ? new JobInput(job, storageConfig) : undefined;
    this.#input = input;
    const fileId = input && (await this.#waitForStore(input.openJobFile()));
    if (!this.#resolveEnded) return;
    try {
      this.sandbox.confine(input?.getHandle(0)?.file?.fd);
      this.sandbox.group.send({
        type: "job",
        job,
        file: this.#shareFile(fileId),
        settings: changedSettings(),
        version,
      });
      this.#isInChild = true;
    } catch (error) {
      this.fail(asProofsheetError(error));
    }
  }

  async #dispatchMessage(message: MessageFromChild): Promise<void> {
    if (message.type === "done" || message.type === "failed") return this.#handleOutcome(message);
    if (message.type === "progress") {
      this.#timeout.restart();
      return this.assignment.onProgress?.(message.fraction);
    }
    // A response may still be counted when the child, which has received it, makes its next call.
    if (++this.#pendingCallCount > 2 * MAX_PENDING_CALLS)
      throw createProtocolError("It has too many pending calls.");
    if (message.type === "reserve-memory") await this.#reserveMemory(message.bytes);
    else if (message.type === "file-request") await this.#handleFileCall(message.id, message.call);
    this.#pendingCallCount--;
  }

  async #handleOutcome(message: Extract<MessageFromChild, { type: "done" | "failed" }>): Promise<void> {
    this.#isInChild = false;
    const { job, parseResult = (value) => value } = this.assignment;
    let end: JobEnd;
    if (message.type === "failed") {
      const error = ProofsheetError.fromPlain(message.error);
      // A dead converter may have leaked processes and files.
      if (message.mustRestart || error.retryable === "killed" || error.retryable === "crashed")
        return this.fail(error);
      end = { error, isReusable: true };
    } else {
      let result: unknown;
      try {
        result = parseResult(message.result);
      } catch (cause) {
        throw createProtocolError(`Its result is invalid: ${cause}`);
      }
      if ("blockedAssets" in job) result = { ...Object(result), dependencies: this.#input?.dependencies };
      end = { result, isReusable: true };
    }
    await this.#input?.assertUnchanged("error" in end).catch((error) => {
      end = { error: asProofsheetError(error), isReusable: true };
    });
    this.#end(end);
  }

  async #reserveMemory(bytes: number): Promise<void> {
    const error = await this.#timeout
      .pauseDuring(this.assignment.onReserveMemory(bytes))
      .catch(asProofsheetError);
    if (!this.#isInChild) return;
    this.#timeout.restart();
    await this.sandbox.group.send(
      error ? { type: "memory-denied", error: error.toPlain() } : { type: "memory-granted" },
    );
  }

  /** A failed read fails the job, since an engine could treat it as the end of the file, and render what it has. */
  async #handleFileCall(id: number, call: FileCall): Promise<void> {
    const input = this.#input;
    if (!input) throw createProtocolError("It requested a file for a job that has none.");
    if (call.method === "openAsset") {
      const fileId = await this.#waitForStore(input.openAsset(call.path));
      if (this.#isInChild)
        await this.sandbox.group.send({ type: "file-response", id, value: this.#shareFile(fileId) });
      return;
    }
    const handle = input.getHandle(call.fileId);
    if (!handle) throw createProtocolError(`It read file ${call.fileId}, which it was not given.`);
    await this.#limitReads(async () => {
      if (!this.#isInChild) return;
      const bytes = await this.#waitForStore(input.read(handle, call.position, call.length));
      if (!this.#isInChild) return;
      if (call.method === "read") await this.sandbox.group.send({ type: "file-response", id, value: bytes });
      else await this.sandbox.group.writeToChannel([bytes, Buffer.alloc(call.length - bytes.length)]);
    });
  }

  #waitForStore<T>(response: Promise<T>): Promise<T> {
    return this.#input?.shouldPauseTimeout ? this.#timeout.pauseDuring(response) : response;
  }

  #shareFile(fileId?: number): SharedFile | undefined {
    if (fileId === undefined) return undefined;
    const handle = this.#input?.getHandle(fileId) as FileHandle;
    const { path, size, mtimeMs, etag, changeToken, isUpload } = handle;
    const access = this.sandbox.shareFile(handle.file);
    // A page may have more assets than the parent may have open files.
    if (fileId > 0 && access !== "ranges") handle.close();
    return {
      fileId,
      path,
      size,
      mtimeMs,
      etag,
      changeToken,
      isUpload,
      isRemote: this.#input?.isRemote,
      access,
    };
  }
}

/** An engine that cannot write a file or start a thread may hang instead of failing. */
function explainTimeout({ resources }: Job): ProofsheetError {
  const message = `The converter took longer than ${resources.timeoutMs / 1000} s.`;
  const resource = isSlowWorkerType(resources.workerType)
    ? (probeDiskSpace(tmpdir()) ?? probeTaskLimit())
    : undefined;
  return resource
    ? createResourceError(resource, { detail: message })
    : new ProofsheetError("timeout", message);
}
