// Runs the stream index and segment jobs in a child process.

import { createNotStreamableError, type StreamIndex } from "../../common/stream-index.ts";
import type { Format } from "../../formats/format.ts";
import type { Streamer } from "../../image/decoder.ts";
import type { JobResult } from "../../jobs/job.ts";
import type { FileTask } from "../file-task.ts";
import type { SegmentJob, StreamIndexJob } from "./operation.ts";

export async function runStreamIndexTask(_job: StreamIndexJob, task: FileTask): Promise<StreamIndex> {
  return (await loadStreamer(task.format)).readStreamIndex(task.source, task.context);
}

export async function runSegmentTask(job: SegmentJob, task: FileTask): Promise<JobResult<SegmentJob>> {
  const streamer = await loadStreamer(task.format);
  return { segment: await streamer.createSegment(task.source, job.rendition, job.index, task.context) };
}

function loadStreamer(format: Format): Promise<Streamer> {
  if (!format.loadStream) throw createNotStreamableError();
  return format.loadStream();
}
