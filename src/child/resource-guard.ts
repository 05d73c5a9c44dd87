import { asProofsheetError, createResourceError, type ErrorCode } from "../common/errors.ts";
import { isSlowWorkerType, type WorkerType } from "../common/job-resources.ts";
import { parseResourceCode, type ResourceCode } from "../common/resource-errors.ts";
import { KiB } from "../common/units.ts";
import {
  MIN_FREE_BYTES,
  probeDiskQuota,
  probeDiskSpace,
  probeFileDescriptors,
  probeTaskLimit,
} from "../platform/resource-probes.ts";

const DISK_POLL_INTERVAL_MS = 10;
const QUOTA_PROBE_BYTES = 256 * KiB;
/** Enough for a decoder that runs in this process. */
const DECODER_DESCRIPTOR_COUNT = 16;
/** The codes that an engine's failure can get when its real cause is an exhausted resource. */
const AMBIGUOUS_CODES: ErrorCode[] = ["corrupt", "encrypted", "unsupported", "converter-missing", "internal"];

/** Runs a job, and replaces its outcome with a transient error if an exhausted resource may have caused it. */
export async function withResourceGuard<Result>(
  workerType: WorkerType,
  tempDir: string,
  run: () => Promise<Result>,
): Promise<Result> {
  try {
    return await (isSlowWorkerType(workerType) ? withDiskMonitor(tempDir, run) : run());
  } catch (cause) {
    const error = asProofsheetError(cause);
    if (!AMBIGUOUS_CODES.includes(error.code)) throw cause;
    const resource =
      (error.code === "internal" ? parseResourceCode(error.detail) : undefined) ??
      (isSlowWorkerType(workerType)
        ? (probeFileDescriptors() ?? probeDiskQuota(tempDir, MIN_FREE_BYTES))
        : probeFileDescriptors(DECODER_DESCRIPTOR_COUNT)) ??
      (isSlowWorkerType(workerType) || error.code === "internal" ? probeTaskLimit() : undefined);
    throw resource ? createResourceError(resource, { detail: error.detail ?? error.message }) : cause;
  }
}

/**
 * LibreOffice and Chromium silently omit images and fonts that they cannot write or open, so even a success is discarded.
 * They also delete the file whose write failed, so free space is sampled while they run.
 */
async function withDiskMonitor<Result>(tempDir: string, run: () => Promise<Result>): Promise<Result> {
  let resource: ResourceCode | undefined = probeFileDescriptors() ?? probeDiskSpace(tempDir);
  if (resource) throw createResourceError(resource);
  const sampleDiskSpace = () => {
    resource ??= probeDiskSpace(tempDir);
  };
  const timer = setInterval(sampleDiskSpace, DISK_POLL_INTERVAL_MS);
  const [outcome] = await Promise.allSettled([run()]);
  clearInterval(timer);
  sampleDiskSpace();
  resource ??= probeDiskQuota(tempDir, QUOTA_PROBE_BYTES);
  if (resource) throw createResourceError(resource);
  if (outcome.status === "rejected") throw outcome.reason;
  return outcome.value;
}
