// Runs the `inspect` job in a child process: reads and sanitizes the file's metadata.
import { type FileMetadata, sanitizeMetadata } from "../../common/metadata.ts";
import { getFormatMime } from "../../formats/format.ts";
import type { FileTask } from "../file-task.ts";
import type { InspectJob } from "./operation.ts";

export async function runInspectTask(job: InspectJob, task: FileTask): Promise<FileMetadata> {
  const { source, format, context } = task;
  const reader = await (format.loadMetadataReader ?? format.load)();
  const metadata = (await reader.readMetadata?.(source, context)) ?? {};
  const { mime = getFormatMime(format, source.path), location } = metadata;
  return sanitizeMetadata({ ...metadata, mime, location: job.location ? location : undefined });
}
