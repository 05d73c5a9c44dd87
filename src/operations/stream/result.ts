import * as z from "zod/mini";
import type { StreamIndex, VideoRendition } from "../../common/stream-index.ts";
import { MiB } from "../../common/units.ts";
import { assertValidResult, isBoundedArray } from "../result.ts";

const MAX_RENDITION_COUNT = 8;
/** Both exceed what the longest stream needs: 100 hours, in segments of 1.5 s. */
const MAX_BOUNDARY_COUNT = 300_000;
const MAX_BOUNDARY_SECONDS = 1_000_000;
const MAX_SEGMENT_BYTES = 256 * MiB;
const TS_PACKET_BYTES = 188;
const TS_SYNC_BYTE = 0x47;

function createArraySchema<Item>(itemSchema: z.ZodMiniType<Item>, maxLength: number) {
  const lengthSchema = z.custom<unknown[]>((value) => isBoundedArray(value, maxLength));
  return z.pipe(lengthSchema, z.array(itemSchema));
}

function isAscending(times: number[]): boolean {
  return times.every((time, index) => time >= (times[index - 1] ?? 0) && time <= MAX_BOUNDARY_SECONDS);
}

// Every field is written into a playlist.
const count = z.int().check(z.gte(0));
const renditionShape = {
  name: z.string().check(z.regex(/^\w{1,16}$/)),
  bitrate: count,
  segmentBoundaries: createArraySchema(z.number(), MAX_BOUNDARY_COUNT).check(z.refine(isAscending)),
};
const videoSchema = z.object({
  ...renditionShape,
  width: count,
  height: count,
  frameRate: z.number().check(z.gte(0)),
} satisfies Record<keyof VideoRendition, z.ZodMiniType>);
const streamIndexSchema = z.object({
  converted: createArraySchema(videoSchema, MAX_RENDITION_COUNT),
  copied: z.optional(videoSchema),
  audio: z.optional(z.object({ ...renditionShape, channelCount: count })),
} satisfies Record<keyof StreamIndex, z.ZodMiniType>);

/** Returns a copy of `value` that has only the fields of `StreamIndex`. */
export function parseStreamIndexResult(value: unknown): StreamIndex {
  return streamIndexSchema.parse(value);
}

/** Throws unless `value.segment` consists of MPEG-TS packets. */
export function parseSegmentResult(value: unknown): { segment: Uint8Array } {
  const { segment } = value as { segment: unknown };
  assertValidResult(segment instanceof Uint8Array, "segment");
  const { length } = segment;
  assertValidResult(length <= MAX_SEGMENT_BYTES && length % TS_PACKET_BYTES === 0, "segment length");
  for (let offset = 0; offset < length; offset += TS_PACKET_BYTES)
    assertValidResult(segment[offset] === TS_SYNC_BYTE, "sync byte");
  return { segment };
}
