import { ProofsheetError } from "../../common/errors.ts";
import { type Entry, getFileVersion } from "../../common/source.ts";
import {
  AUDIO_RENDITION_NAME,
  createNotStreamableError,
  createSegmentNotFoundError,
  findRendition,
  type StreamIndex,
} from "../../common/stream-index.ts";
import type { FileJob } from "../../jobs/job.ts";
import { computeShortHash } from "../../storage/change-token.ts";
import { createFileJob, createFileKey, type Operation, type OperationContext } from "../operation.ts";
import { parseSegmentResult, parseStreamIndexResult } from "./result.ts";

/** Computes the stream index of a video or audio file. */
export interface StreamIndexJob extends FileJob<StreamIndex> {
  task: "outline";
}

/** Creates one segment of a rendition in the stream index. */
export interface SegmentJob extends FileJob<{ segment: Uint8Array }> {
  task: "segment";
  rendition: string;
  index: number;
}

/** @param expectedVersion The `version` of an earlier result. If the file no longer has it, throws `not-found`. */
export function readStreamIndex(
  expectedVersion?: string,
): Operation<{ streamIndex: StreamIndex; version: string }> {
  return async (entry, context) => {
    const { output, version } = await loadStreamIndex(entry, context, expectedVersion);
    return { ...output, value: { streamIndex: output.value, version } };
  };
}

/** Encodes segment `index` of `rendition` for one request. Segments are not cached. */
export function encodeSegment(
  rendition: string,
  index: number,
  expectedVersion?: string,
): Operation<{ segment: Uint8Array }> {
  return async (entry, context) => {
    const { output, file } = await loadStreamIndex(entry, context, expectedVersion);
    const { segmentBoundaries = [] } = findRendition(output.value, rendition) ?? {};
    if (index >= segmentBoundaries.length - 1) throw createSegmentNotFoundError(rendition, index);
    return context.runStep<SegmentJob>({
      file,
      key: createFileKey(entry, "segment", rendition, index),
      priority: "playback",
      // Finishing an audio segment takes less time than restarting a killed child process.
      isKilledOnAbort: rendition !== AUDIO_RENDITION_NAME,
      createJob: () => ({ task: "segment", ...createFileJob(file), rendition, index, hasLargeResult: true }),
      parseResult: parseSegmentResult,
    });
  };
}

async function loadStreamIndex(entry: Entry, context: OperationContext, expectedVersion?: string) {
  const file = entry.type === "file" ? await context.detectFormat(entry) : undefined;
  if (!file?.format.loadStream) throw createNotStreamableError();
  // Unlike a change token, this is the same on every server of one directory.
  const version = computeShortHash(JSON.stringify(getFileVersion(entry)));
  if (expectedVersion !== undefined && expectedVersion !== version)
    throw new ProofsheetError("not-found", "The file has changed since the version parameter was issued.");
  const output = await context.runStep({
    file,
    key: createFileKey(entry, "streamIndex"),
    cacheName: "streamIndexes",
    createJob: (): StreamIndexJob => ({ task: "outline", ...createFileJob(file) }),
    parseResult: parseStreamIndexResult,
  });
  return { file, version, output };
}
