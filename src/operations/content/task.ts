// Runs the `read` job in a child process.

import { ProofsheetError } from "../../common/errors.ts";
import { KiB } from "../../common/units.ts";
import { isText } from "../../formats/is-text.ts";
import type { Content } from "../../text/content.ts";
import type { FileTask } from "../file-task.ts";
import { isWithinContentLimits } from "./limits.ts";
import type { ReadJob } from "./operation.ts";

/** Returns JSON, which the server validates and forwards unchanged. */
export async function runReadTask(job: ReadJob, task: FileTask): Promise<{ json: string }> {
  const content = await loadContent(job, task);
  if (!content)
    throw new ProofsheetError("unsupported", `The format ${task.format.name} cannot be read as text.`);
  const json = JSON.stringify(content);
  if (!isWithinContentLimits(json))
    throw new ProofsheetError("too-large", "The file's styled text exceeds the size limit for content.");
  return { json };
}

async function loadContent(job: ReadJob, task: FileTask): Promise<Content | undefined> {
  const { source, format, context } = task;
  if (!job.verbatim) return (await format.load()).readContent?.(source, context);
  if (!isText(await source.read(0, 8 * KiB))) return undefined;
  return (await import("../../formats/text/code.ts")).readContent(source, context);
}
