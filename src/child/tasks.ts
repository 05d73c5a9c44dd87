import type { Job, JobResult } from "../jobs/job.ts";
import type { CollageJob } from "../operations/collage/operation.ts";
import { type ChildSetup, type PoolLink, type Task, withJobFile } from "./job-file.ts";

/** Each task is loaded by its first job, so an engine that fails to load fails that job and not the child. */
const taskLoaders = {
  render: async () => withJobFile((await import("../operations/thumbnail/task.ts")).runRenderTask),
  inspect: async () => withJobFile((await import("../operations/metadata/task.ts")).runInspectTask),
  outline: async () => withJobFile((await import("../operations/stream/task.ts")).runStreamIndexTask),
  segment: async () => withJobFile((await import("../operations/stream/task.ts")).runSegmentTask),
  read: async () => withJobFile((await import("../operations/content/task.ts")).runReadTask),
  collage: async () => {
    const { runCollageJob } = await import("../operations/collage/task.ts");
    return (job: CollageJob, _setup: unknown, poolLink: PoolLink) => runCollageJob(job, poolLink);
  },
  "build-step": async () => withJobFile((await import("../sync/tasks/calls.ts")).runBuildStep),
};

type TaskName = keyof typeof taskLoaders;

const loadedTasks: Partial<Record<TaskName, unknown>> = {};

export async function runJob(job: Job, setup: ChildSetup, poolLink: PoolLink): Promise<JobResult<Job>> {
  const name = job.task as TaskName;
  loadedTasks[name] ??= await taskLoaders[name]();
  return (loadedTasks[name] as Task<Job>)(job, setup, poolLink);
}

/** Loads sharp and the other modules that a JPEG thumbnail needs. Concurrent imports load faster. */
export async function loadRenderTask(): Promise<void> {
  [loadedTasks.render] = await Promise.all([
    taskLoaders.render(),
    import("../formats/image/jpeg/decoder.ts"),
  ]);
}
