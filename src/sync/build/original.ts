import { randomUUID } from "node:crypto";
import { statSync, writeFile } from "node:fs";
import { promisify } from "node:util";
import { pMapIterable } from "p-map";
import {
  asProofsheetError,
  createFileChangedError,
  getSystemErrorCode,
  ProofsheetError,
} from "../../common/errors.ts";
import { type FileHandle, getFileVersion, isSameVersion } from "../../common/source.ts";
import { MiB } from "../../common/units.ts";
import type { FileJob, JobRunner, RunOptions } from "../../jobs/job.ts";
import { createPrivateFile } from "../../platform/private-file.ts";
import { RemoteStorage } from "../../storage/backends/remote/storage.ts";
import { createUploadStorageConfig } from "../../storage/backends/upload/upload-storage.ts";
import type { FileTree } from "../../storage/file-tree.ts";
import type { BuildStepJob, CallArguments, CallName, CallResult } from "../tasks/calls.ts";
import { computeDigest, readFileChunks } from "./hash.ts";

const DOWNLOAD_CHUNK_BYTES = 4 * MiB;
const DOWNLOAD_CONCURRENCY = 2;

interface CallOptions<Result> extends Pick<FileJob, "outputDirectory"> {
  schema: { parse(value: unknown): Result };
  /** The absolute path of a file that the child receives instead of the original. */
  inputLocation?: string;
}

type JobOptions = RunOptions & { signal: AbortSignal };

/** The original of one job, open in the process that owns the pool. That process hashes it, and only a child parses it. */
export class Original {
  /** A remote original's local copy, so that the hash and all child calls share one download. */
  #download?: ReturnType<typeof createPrivateFile>;
  #sha256?: string;

  private constructor(
    readonly source: FileHandle,
    private readonly job: FileJob,
    private readonly storage: FileTree,
    private readonly runner: JobRunner,
    private readonly options: JobOptions,
  ) {}

  /** Throws if the file does not have `job.fileVersion`. */
  static async open(job: FileJob, storage: FileTree, runner: JobRunner, options: JobOptions) {
    if (storage instanceof RemoteStorage) await storage.invalidateIfOutdated(job.path, job.fileVersion);
    const source = await storage.openFile(job.path);
    if (isSameVersion(source, job.fileVersion)) return new Original(source, job, storage, runner, options);
    source.close();
    throw createFileChangedError();
  }

  get signal(): AbortSignal {
    return this.options.signal;
  }

  /** With `retainsDownload`, later child calls read a local copy of a remote original. */
  async computeSha256({ retainsDownload = false } = {}): Promise<string> {
    if (this.#sha256) return this.#sha256;
    const { file, size } = this.source;
    const chunks = file ? readFileChunks(file.fd, size) : this.#downloadChunks(retainsDownload);
    const { sha256 } = await computeDigest(chunks, this.signal).catch((cause) => {
      const code = getSystemErrorCode(cause);
      throw code ? asProofsheetError(cause, "busy", `The original cannot be read (${code}).`) : cause;
    });
    if (!(await this.source.isUnchanged())) throw createFileChangedError();
    this.#sha256 = sha256;
    return sha256;
  }

  /** Runs one of the functions of `tasks/calls.ts` in a child, and validates its result with `schema`. */
  async callChild<Name extends CallName, Result extends CallResult<Name>>(
    call: Name,
    args: CallArguments<Name>,
    { schema, outputDirectory, inputLocation = this.#download?.location }: CallOptions<Result>,
  ): Promise<Result> {
    const { path, format, resources } = this.job;
    const fileVersion = getFileVersion(inputLocation ? statSync(inputLocation) : this.source);
    const inputFile = inputLocation && { name: path, location: inputLocation, id: randomUUID() };
    const runner = inputFile ? this.runner.forStorage?.(createUploadStorageConfig(inputFile)) : this.runner;
    if (!runner) throw new ProofsheetError("internal", "Expected a local job runner.");
    const fileJob = { path, fileVersion, format, resources, outputDirectory };
    const job: BuildStepJob = { task: "build-step", call, args, ...fileJob };
    const parseResult = (value: unknown) => schema.parse(value);
    return (await runner.run(job, { ...this.options, parseResult })) as Result;
  }

  /** The path is checked too, since an editor saves by renaming a new file over the one that is open here. */
  async assertUnchanged(): Promise<void> {
    const current = await this.storage.stat(this.source.path);
    if (!isSameVersion(current, this.source) || !(await this.source.isUnchanged()))
      throw createFileChangedError();
  }

  close(): void {
    this.source.close();
    this.#download?.remove();
  }

  async *#downloadChunks(retainsDownload: boolean): AsyncGenerator<Uint8Array> {
    const { source, signal } = this;
    if (retainsDownload) this.#download = createPrivateFile();
    // A stalled request must not delay an abort.
    const readChunk = (index: number) =>
      new Promise<Buffer>((resolve, reject) => {
        const onAbort = () => reject(signal.reason);
        signal.throwIfAborted();
        signal.addEventListener("abort", onAbort);
        source
          .read(index * DOWNLOAD_CHUNK_BYTES, DOWNLOAD_CHUNK_BYTES)
          .then(resolve, reject)
          .finally(() => signal.removeEventListener("abort", onAbort));
      });
    const indexes = Array(Math.ceil(source.size / DOWNLOAD_CHUNK_BYTES)).keys();
    for await (const chunk of pMapIterable(indexes, readChunk, { concurrency: DOWNLOAD_CONCURRENCY })) {
      if (this.#download) await promisify(writeFile)(this.#download.fd, chunk);
      yield chunk;
    }
  }
}
