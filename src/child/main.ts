// Entry point of a child process. Enters its sandbox, and then runs the jobs that its pool sends, one at a time.
import { closeSync, statSync } from "node:fs";
import {
  asProofsheetError,
  createBrokenInstallError,
  getErrorMessage,
  type ProofsheetError,
} from "../common/errors.ts";
import { version } from "../common/package.ts";
import { MiB } from "../common/units.ts";
import type { ChildSettings } from "../config/settings.ts";
import { collectGarbage } from "../engines/garbage-collection.ts";
import type { PolicyMessage } from "../jobs/child-sandbox.ts";
import { CHANNEL_FD, createMessageReader, type MessageToChild, toChildError } from "../jobs/messages.ts";
import { usePrivateFontCache } from "../platform/fonts.ts";
import { IDLE_CHILD_BYTES } from "../platform/memory.ts";
import { delegateKills, killGroup } from "../platform/processes.ts";
import {
  areSignalsScoped,
  confineProcess,
  getConfinement,
  isFileSystemConfined,
  needsRestart,
} from "../platform/sandbox/confine.ts";
import { receiveDescriptor } from "../platform/sandbox/descriptors.ts";
import { canConfine } from "../platform/sandbox/libc.ts";
import { readMessageFromPool, sendToPool } from "./channel.ts";
import { JobScope } from "./job-scope.ts";
import { withResourceGuard } from "./resource-guard.ts";
import { loadRenderTask, runJob } from "./tasks.ts";

const GC_THRESHOLD_BYTES = 48 * MiB;

const tempDir = process.argv[2] as string;
const installedAt = getInstallTime();
let settings: ChildSettings;
let scope: JobScope | undefined;

// Every job needs sharp. Loading it before `started` keeps a crash in sharp from being attributed to a file. A load
// error is reported by the first job.
const loadSharp = () => loadRenderTask().catch(() => {});
// The policy arrives with the first job, so a child that was started early loads sharp meanwhile.
if (!needsRestart()) await loadSharp();
if (canConfine && !getConfinement()) enterSandbox();
await loadSharp();
const confinement = getConfinement();
if (isFileSystemConfined(confinement)) usePrivateFontCache(tempDir);
if (confinement?.seccomp && !areSignalsScoped(confinement))
  delegateKills((pid) => sendToPool({ type: "kill", pid }));
sendToPool({ type: "started" });
process.stdin.on("close", () => killGroup(process));
process.stdin.on(
  "data",
  createMessageReader((value) => {
    const message = value as MessageToChild;
    if (message.type === "job") void handleJob(message);
    else scope?.handleResponse(message);
  }),
);

function enterSandbox(): void {
  try {
    const { hasInput, ...policy } = readMessageFromPool() as PolicyMessage;
    const inputFd = hasInput ? receiveDescriptor(CHANNEL_FD) : undefined;
    confineProcess(policy, [0, 1, 2, CHANNEL_FD], inputFd);
    if (inputFd !== undefined) closeSync(inputFd);
  } catch (cause) {
    const message = `A child process could not enter its sandbox: ${getErrorMessage(cause)}`;
    reportFailure(asProofsheetError(cause, "converter-missing", message), true);
    process.exit(1);
  }
}

async function handleJob({ job, file, ...message }: Extract<MessageToChild, { type: "job" }>): Promise<void> {
  if (message.version !== version)
    return reportFailure(
      createBrokenInstallError(`The child has version ${version}, but its pool has ${message.version}.`),
      true,
    );
  settings = message.settings ?? settings;
  // On a small budget, a job is admitted even if its estimate does not fit.
  const jobScope = new JobScope(
    tempDir,
    Math.min(job.resources.memory, settings.limits.residentBytes - IDLE_CHILD_BYTES),
  );
  scope = jobScope;
  try {
    const source = file && jobScope.openFile(file);
    const result = await withResourceGuard(job.resources.workerType, tempDir, () =>
      runJob(job, { settings, source }, jobScope.poolLink),
    ).finally(() => jobScope.close());
    sendToPool({ type: "done", result });
  } catch (cause) {
    const error = asProofsheetError(cause);
    // Failed imports stay cached, and a resident engine may have a truncated profile or an incomplete document.
    if (error.resource) reportFailure(error, true);
    // An upgrade removes lazily loaded modules, which can surface as any error.
    else if (isMissingPackageModule(cause) || getInstallTime() !== installedAt)
      reportFailure(createBrokenInstallError(error.detail ?? error.message), true);
    else reportFailure(error, false);
  }
  if (jobScope.reservedBytes > GC_THRESHOLD_BYTES) setImmediate(collectGarbage);
}

function reportFailure(error: ProofsheetError, mustRestart: boolean): void {
  sendToPool({ type: "failed", error: toChildError(error), mustRestart });
}

/** Uses the birth time or ctime, because npm gives every file the same mtime. */
function getInstallTime(): number | undefined {
  const stats = statSync(new URL(import.meta.url), { throwIfNoEntry: false });
  return stats && (stats.birthtimeMs || stats.ctimeMs);
}

function isMissingPackageModule(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  const { code, url } = error as { code?: string; url?: string };
  if (code !== "ERR_MODULE_NOT_FOUND") return isMissingPackageModule(error.cause);
  return String(url).startsWith(new URL(".", import.meta.url).href);
}
