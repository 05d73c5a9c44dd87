import type { ChildSettings, PoolSettings, RedisSettings } from "../config/settings.ts";
import type { StorageConfig } from "../storage/config-types.ts";
import type { JobRunner } from "./job.ts";
import { createLocalJobRunner } from "./local-runner.ts";
import { Pool } from "./pool.ts";

/** Opens the job runner that `settings` selects. `onNotice` is called when work is blocked, as by a Redis outage. */
export async function openJobRunner(
  storageConfig: StorageConfig,
  settings: RedisSettings & PoolSettings & ChildSettings,
  { onNotice = () => {} }: { onNotice?: (message: string) => void } = {},
): Promise<JobRunner> {
  if (!settings.redis) return createLocalJobRunner(storageConfig, new Pool(settings));
  return (await import("./redis/sender.ts")).Sender.open(storageConfig, settings.redis, onNotice);
}
