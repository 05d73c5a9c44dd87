import { LRUCache } from "lru-cache";
import { ProofsheetError } from "../../common/errors.ts";
import type { Source } from "../../common/source.ts";
import { createSegmentNotFoundError, findRendition, type StreamIndex } from "../../common/stream-index.ts";
import { sliceSource } from "../../engines/ffmpeg/slice.ts";
import type { DecodeContext } from "../../image/decoder.ts";
import { probeMedia } from "../probe.ts";
import { alignContinuityCounters } from "./mpegts.ts";
import {
  copyVideoSegment,
  type SegmentRequest,
  transcodeAudioSegment,
  transcodeVideoSegment,
} from "./segments.ts";
import { buildStreamPlan, type StreamPlan } from "./stream-index.ts";

/** Keyed by `source.changeToken`. Saves a probe and a first-frame decode per segment. */
const planCache = new LRUCache<string, StreamPlan>({ max: 4 });

export async function readStreamIndex(source: Source, context: DecodeContext): Promise<StreamIndex> {
  const { converted, copied, audio } = await getStreamPlan(source, context);
  return { converted, copied, audio };
}

export async function createSegment(source: Source, name: string, index: number, context: DecodeContext) {
  const file = await getStreamPlan(source, context);
  const rendition = findRendition(file, name);
  const [start, end] = rendition?.segmentBoundaries.slice(index, index + 2) ?? [];
  if (start === undefined || end === undefined) throw createSegmentNotFoundError(name, index);
  const isAudio = rendition === file.audio;
  const fileRequest = { file, index, periodStart: 0, start, end, source, context };
  const request = await restrictToPeriod(fileRequest, isAudio ? "audio" : "video");
  const size = file.converted.find((candidate) => candidate === rendition);
  const videoStream = isAudio ? undefined : request.file.videoStream;
  const muxed = !videoStream
    ? transcodeAudioSegment(request)
    : size
      ? transcodeVideoSegment(request, videoStream, size)
      : copyVideoSegment(request, videoStream);
  return alignContinuityCounters(await muxed, index);
}

/** Makes `request` relative to its period, if the file has periods. */
async function restrictToPeriod(request: SegmentRequest, streamType: "audio" | "video") {
  const { file, start, end, context } = request;
  const period = file.periods?.findLast((candidate) => candidate.start <= start);
  if (!period) return request;
  const source = sliceSource(request.source, period.startOffset, period.endOffset);
  const media = await probeMedia(source, context);
  if (!media[streamType])
    throw new ProofsheetError("corrupt", `The file has no readable ${streamType} at ${start.toFixed(1)} s.`);
  const videoStream = file.videoStream && media.video && { ...file.videoStream, video: media.video };
  return {
    ...request,
    file: { ...file, media, videoStream, origin: media.start },
    source,
    periodStart: period.start,
    start: start - period.start,
    end: end - period.start,
  };
}

async function getStreamPlan(source: Source, context: DecodeContext): Promise<StreamPlan> {
  const file = planCache.get(source.changeToken) ?? (await buildStreamPlan(source, context));
  planCache.set(source.changeToken, file);
  return file;
}
