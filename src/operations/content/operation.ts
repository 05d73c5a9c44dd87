import { ProofsheetError } from "../../common/errors.ts";
import type { JobResources } from "../../common/job-resources.ts";
import { version } from "../../common/package.ts";
import { MiB } from "../../common/units.ts";
import type { FileJob } from "../../jobs/job.ts";
import { createFileJob, createFileKey, type Operation } from "../operation.ts";
import { parseContentResult } from "./result.ts";

/** Reads a file's content, and returns it as JSON. */
export interface ReadJob extends FileJob<{ json: string }> {
  task: "read";
  /** Returns the source lines, and not the parsed document or table. */
  verbatim: boolean;
}

const CONTENT_RESOURCES: JobResources = { workerType: "general", memory: 32 * MiB, timeoutMs: 20_000 };

/** Reads a file's text, table or archive listing as JSON. It is large and quick to read, so only the client caches it. */
export function readContent(verbatim: boolean): Operation<{ json: string }> {
  return async (entry, context) => {
    if (entry.type !== "file")
      throw new ProofsheetError("unsupported", "A directory cannot be read as text.");
    const file = await context.detectFormat(entry);
    // `limits` determine where a listing is truncated, and a custom format may override the detected one.
    const { limits, formats } = context.settings;
    return context.runStep<ReadJob>({
      file,
      key: createFileKey(entry, "content", version, verbatim, JSON.stringify([limits, formats])),
      createJob: () => ({ task: "read", ...createFileJob(file), resources: CONTENT_RESOURCES, verbatim }),
      parseResult: parseContentResult,
    });
  };
}
