import { once } from "node:events";
import { availableParallelism } from "node:os";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ValueDescription } from "../common/parameter-error.ts";
import { parseLocalPath } from "../config/local-path.ts";
import { resolveSettings } from "../config/settings.ts";
import { loadFormats } from "../formats/table.ts";
import { Receiver } from "../jobs/redis/receiver.ts";
import { withResultValidation } from "../operations/job-results.ts";
import { createLog, logJob, logSandbox } from "../server/log.ts";
import { isS3Address } from "../storage/backends/s3/address.ts";
import type { StorageConfig } from "../storage/config-types.ts";
import { parseRoot } from "../storage/location.ts";
import { createStorageConfig, openAndVerifyRoot } from "../storage/storage-config.ts";
import { withSyncJobs } from "../sync/build/runner.ts";
import { createFlagError, loadOptions, type SettingFlags, UsageError } from "./flags.ts";
import { createInterruptSignal, DRAIN_TIMEOUT_MS, printLine } from "./terminal.ts";

interface WorkerFlags extends SettingFlags {
  root?: string;
  originals?: string;
  derived?: string;
}

export async function runWorkerCommand({ root, originals, derived, ...flags }: WorkerFlags): Promise<number> {
  const settings = resolveSettings({ concurrency: availableParallelism(), ...loadOptions(flags) });
  if (!settings.redis) throw createFlagError("--redis", "a Redis URL", undefined);
  if (Boolean(originals) !== Boolean(derived) || !(root || originals)) {
    throw new UsageError("Expected --originals and --derived (for sync), or --root (for serve).");
  }
  if (derived && isS3Address(derived))
    throw createFlagError("--derived", "a local path", new ValueDescription("an S3 address"));
  const storageConfigs: StorageConfig[] = [];
  if (root) storageConfigs.push(createStorageConfig(root, settings, flags.config ? [flags.config] : []));
  if (originals && derived)
    storageConfigs.push({
      ...createStorageConfig(parseRoot(originals, "--originals"), settings),
      derived: resolve(parseLocalPath(derived, "--derived")),
    });
  // Report configuration errors at startup, and not as an error of every job.
  for (const storageConfig of storageConfigs) await openAndVerifyRoot(storageConfig);
  await loadFormats(settings);

  const log = createLog(settings);
  logSandbox(log, settings);
  const interruptSignal = createInterruptSignal();
  const receiver = new Receiver(storageConfigs, settings, {
    onNotice: printLine,
    wrapRunner: (runner, storageConfig) =>
      withSyncJobs(withResultValidation(runner), storageConfig, settings),
    onOutcome: (outcome) => logJob(log, outcome),
  });
  printLine(`proofsheet worker is waiting for jobs, ${settings.concurrency} at a time.`);
  await once(interruptSignal, "abort");
  await receiver.close(sleep(DRAIN_TIMEOUT_MS, undefined, { ref: false }));
  return 0;
}
