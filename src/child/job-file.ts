import { toUnexpectedError } from "../common/decode-errors.ts";
import { ProofsheetError } from "../common/errors.ts";
import type { Source } from "../common/source.ts";
import type { ChildSettings } from "../config/settings.ts";
import { builtInFormats, loadFormats } from "../formats/table.ts";
import type { DecodeContext } from "../image/decoder.ts";
import type { FileJob, Job, JobResult } from "../jobs/job.ts";
import type { FileTask } from "../operations/file-task.ts";
import { canUseSockets } from "../platform/sandbox/confine.ts";

/** The child's interface to its pool. */
export type PoolLink = Omit<DecodeContext, "settings">;

/** What the parent provides for a job. `source` is set for a job on a file. */
export interface ChildSetup {
  settings: ChildSettings;
  source?: Source;
}

export type Task<J extends Job> = (job: J, setup: ChildSetup, poolLink: PoolLink) => Promise<JobResult<J>>;

/** Wraps `run`, and gives it the job's file and format. */
export function withJobFile<J extends FileJob>(
  run: (job: J, task: FileTask) => Promise<JobResult<J>>,
): Task<J> {
  return async (job, { settings, source }, poolLink) => {
    // A sandbox hides the modules of the user's formats.
    const formats = job.resources.workerType === "custom" ? await loadFormats(settings) : builtInFormats;
    const format = formats.find(({ name }) => name === job.format);
    if (!format || !source)
      throw new ProofsheetError(
        "unsupported",
        `The process that ran the job does not have the format "${job.format}".`,
      );
    try {
      // FFmpeg needs either the relay or a path.
      if (format.programs?.includes("ffmpeg") && !canUseSockets()) await source.onDisk();
      return await run(job, { source, format, context: { ...poolLink, settings } });
    } catch (error) {
      throw toUnexpectedError(error);
    }
  };
}
