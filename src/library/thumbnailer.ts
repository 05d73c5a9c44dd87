import { existsSync, statSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import pLimit, { type LimitFunction } from "p-limit";
import type { PictureSpec } from "../common/image-spec.ts";
import type { Facts } from "../common/metadata.ts";
import type { Settings } from "../config/settings.ts";
import { loadFormats } from "../formats/table.ts";
import { createLocalJobRunner } from "../jobs/local-runner.ts";
import { Pool } from "../jobs/pool.ts";
import { readMetadata } from "../operations/metadata/operation.ts";
import type { Operation, Output } from "../operations/operation.ts";
import { renderThumbnails, type Thumbnail, toThumbnails } from "../operations/thumbnail/operation.ts";
import { tryOrUndefined } from "../platform/system.ts";
import { Pipeline } from "../service/pipeline.ts";
import { getFlowOptions, waitUntil } from "../service/request.ts";
import { assertUploadSize, withUploadTempFile } from "../service/upload/temp-file.ts";
import type { Upload } from "../service/upload/upload.ts";
import { isS3Address } from "../storage/backends/s3/address.ts";
import { locateInS3 } from "../storage/backends/s3/locate.ts";
import type { PolicyConfig, StorageConfig } from "../storage/config-types.ts";
import {
  createOutsideRootError,
  getPathWithin,
  resolveRealPathIfPossible,
  toCaseFoldedName,
} from "../storage/paths.ts";
import { createStorageConfig, openStorage } from "../storage/storage-config.ts";

export interface CallOptions {
  /** The directory whose policy applies, and against which a relative path and a page's assets are resolved. */
  root?: string;
  /** Lets a page load the files beside it, or those in `root`. Content passed as bytes never has assets. */
  assets?: boolean;
  signal?: AbortSignal;
}

/** Keyed by `queue.admitted`, so that calls share their limit whatever their other settings are. */
const uploadLimiters = new Map<number, LimitFunction>();

/** Renders uploads, and paths from anywhere on this machine. Instances with the same `concurrency` share their slots. */
export class Thumbnailer {
  readonly #pool: Pool;
  /** A queued call has no open file and uses almost no memory. */
  readonly #limitPathCalls: LimitFunction;
  /** Uploads have a separate limit, so that slow streams do not block paths. */
  readonly #limitUploadCalls: LimitFunction;

  constructor(private readonly settings: Settings) {
    this.#pool = new Pool(settings, { groupId: `library-${settings.concurrency}` });
    const { admitted } = settings.queue;
    this.#limitPathCalls = pLimit(admitted + this.#pool.slotCount);
    this.#limitUploadCalls = uploadLimiters.get(admitted) ?? pLimit(admitted);
    uploadLimiters.set(admitted, this.#limitUploadCalls);
  }

  get slotCount(): number {
    return this.#pool.slotCount;
  }

  async thumbnails(
    target: string | Upload,
    specs: PictureSpec[],
    options: CallOptions = {},
  ): Promise<Thumbnail[]> {
    const operation = renderThumbnails(specs);
    return toThumbnails(await this.#runOperation(operation, target, { ...options, needsFullContent: false }));
  }

  async inspect(target: string | Upload, options: CallOptions & { location?: boolean } = {}): Promise<Facts> {
    const operation = readMetadata(options.location);
    return (await this.#runOperation(operation, target, { ...options, needsFullContent: true })).value;
  }

  close(): Promise<void> {
    return this.#pool.close();
  }

  async #runOperation<Value>(
    operation: Operation<Value>,
    target: string | Upload,
    { root, signal, assets, needsFullContent }: CallOptions & { needsFullContent: boolean },
  ): Promise<Output<Value>> {
    const { settings } = this;
    const formats = await loadFormats(settings);
    const runOnPath = (config: StorageConfig, path: string) => {
      signal?.throwIfAborted();
      return new Pipeline({
        storage: openStorage(config),
        formats,
        jobs: createLocalJobRunner(config, this.#pool),
        settings,
        schedule: (ticket, _request, work) => work({ signal, ...getFlowOptions(ticket) }),
      }).run(operation, { path, assets: assets && typeof target === "string" });
    };
    let result: Promise<Output<Value>>;
    if (typeof target === "string" && (isS3Address(target) || isS3Address(root ?? ""))) {
      result = this.#limitPathCalls(async () => runOnPath(...(await locateInS3(target, root, settings))));
    } else if (typeof target === "string") {
      const { path, explicitFileName, ...located } = locateTarget(target, root);
      result = this.#limitPathCalls(() =>
        runOnPath({ ...createStorageConfig(located.root, settings), explicitFileName }, path),
      );
    } else {
      assertUploadSize(target.size, settings);
      // A slow program may be writing the stream, which is acceptable while no other call waits for its slot.
      const canStall = () => this.#limitUploadCalls.pendingCount === 0;
      const options = { formats, settings, needsFullContent, signal, canStall };
      result = this.#limitUploadCalls(() =>
        withUploadTempFile(target, options, (config) => runOnPath(config, target.name)),
      );
    }
    return (await waitUntil(result, Infinity, signal)) ?? Promise.reject(signal?.reason);
  }
}

/**
 * Returns `target` (absolute, or relative to the working directory) relative to `root`, or `undefined` if it is
 * outside.
 */
export function getPathInRoot(root: string, target: string): string | undefined {
  return (
    getPathWithin(resolve(root), resolve(target)) ??
    getPathWithin(resolveRealPathIfPossible(root), resolveRealPathIfPossible(target))
  );
}

type TargetLocation = Pick<PolicyConfig, "root" | "explicitFileName"> & { path: string };

function locateTarget(target: string, root?: string): TargetLocation {
  if (root === undefined) {
    // The caller specified the file itself, so a link is followed to any target.
    const realPath = resolveRealPathIfPossible(target);
    const name = basename(realPath);
    const isDirectory = tryOrUndefined(() => statSync(realPath).isDirectory());
    return isDirectory
      ? { root: realPath, path: "." }
      : { root: dirname(realPath), path: name, explicitFileName: name };
  }
  // A relative path is resolved against `root`, unless it is missing there and starts with `root`, as `join(root,
  // name)` does.
  const fromRoot = getPathInRoot(root, resolve(root, target));
  const existsInRoot = fromRoot !== undefined && existsSync(resolve(root, fromRoot));
  const path = existsInRoot ? fromRoot : (getPathInRoot(root, target) ?? fromRoot);
  if (path === undefined) throw createOutsideRootError();
  // A caller may use any alias that the file system accepts, but the storage accepts only the on-disk name.
  const realRoot = resolveRealPathIfPossible(root);
  const realPath = getPathWithin(realRoot, resolveRealPathIfPossible(resolve(root, path)));
  return { root, path: realPath && toCaseFoldedName(realPath) === toCaseFoldedName(path) ? realPath : path };
}
