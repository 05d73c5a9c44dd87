// Checks for unplayable files. FFmpeg misses two cases: it decodes a copy-protected MP4 into noise, and it successfully
// converts the available part of a truncated file.

import { ProofsheetError } from "../common/errors.ts";
import type { Source } from "../common/source.ts";
import { KiB } from "../common/units.ts";
import { hasPrematureEndError } from "../engines/ffmpeg/log.ts";
import { iterateBoxes, readBoxBody } from "../parsers/boxes.ts";
import { createCopyProtectedError, type Media } from "./probe.ts";

/** Common Encryption, FairPlay and Audible. */
const protectedEntries = ["encv", "enca", "drmi", "drms", "aavd"];

export async function assertNotCopyProtected(source: Source): Promise<void> {
  const head = await readBoxBody(source, ["moov", "trak", "mdia", "minf", "stbl", "stsd"], undefined, 16);
  if (protectedEntries.includes(head.toString("latin1", 12))) throw createCopyProtectedError();
}

/** Profile 5 has no base layer in standard colors: without Dolby's own mapping it is green and purple. */
export function rejectDolbyVisionProfile5({ video }: Media): void {
  if (video?.side_data_list?.some((sideData) => sideData.dv_profile === 5)) {
    const message = "The video is Dolby Vision profile 5, whose colors are proprietary.";
    throw new ProofsheetError("unsupported", message);
  }
}

export function createUnsupportedAudioError(codec: string): ProofsheetError {
  return new ProofsheetError("unsupported", `FFmpeg has no decoder for the file's audio (${codec}).`);
}

export function createNoStreamsError(): ProofsheetError {
  return new ProofsheetError("corrupt", "The file has no readable video or audio stream.");
}

/** Whether the file is shorter than its container structure declares. */
export async function isMediaTruncated(source: Source, container: string): Promise<boolean> {
  return (await truncationChecks[container]?.(source)) ?? false;
}

/**
 * Whether a conversion that produced `seconds` of output, and logged `errors`, reached the end of the input
 * prematurely.
 */
export function hasEndedEarly({ container, duration }: Media, seconds: number, errors: string): boolean {
  // A live recording declares no duration, and an MPEG stream's is estimated from timestamps that may be discontinuous.
  if (!duration || container.startsWith("mpeg")) return false;
  if (hasPrematureEndError(errors)) return true;
  // FFmpeg reports no error for a truncated FLV or MXF. In other containers, subtitles may outlast the output.
  return seconds < 0.9 * duration - 0.5 && (errors !== "" || container === "flv" || container === "mxf");
}

/** Whether `seconds` is shorter than the original's duration by more than a last frame or rounding explains. */
export function isTooShort({ minDuration = 0 }: Media, seconds: number): boolean {
  return seconds < minDuration - 0.5;
}

const ASF_FILE_PROPERTIES = Buffer.from("a1dcab8c47a9cf118ee400c00c205365", "hex");

/** By FFmpeg's name for the container. */
const truncationChecks: Record<string, (source: Source) => Promise<boolean>> = {
  async mov(source) {
    for await (const { type, end } of iterateBoxes(source)) {
      // Some cameras append proprietary data, which parses as an oversized box.
      if (end > source.size) return ["mdat", "moov", "moof"].includes(type);
    }
    return false;
  },

  /** Above 1 GB, an AVI is a sequence of RIFF chunks. */
  async avi(source) {
    for (let position = 0, count = 0; count < 4096; count++) {
      const header = await source.read(position, 8);
      if (header.length < 8 || header.toString("latin1", 0, 4) !== "RIFF") break;
      const length = header.readUInt32LE(4);
      // A writer that cannot seek leaves 0xffffffff. Some cameras include the header in the length.
      if (length !== 0xffffffff && position + length > source.size) return true;
      position += 8 + length;
    }
    return false;
  },

  /** The declared size may include an index that was dropped. For a broadcast it is meaningless. */
  async asf(source) {
    const head = await source.read(0, 64 * KiB);
    const offset = head.indexOf(ASF_FILE_PROPERTIES);
    if (offset < 0 || offset + 92 > head.length || head.readUInt8(offset + 88) & 1) return false;
    return Number(head.readBigUInt64LE(offset + 40)) * 0.99 - KiB > source.size;
  },

  /** A camcorder writes complete 192-byte packets. A broadcast recording may validly end anywhere. */
  async mpegts(source) {
    const head = await source.read(0, 1024);
    return [0, 1, 2, 3].every((packet) => head[4 + 192 * packet] === 0x47) && source.size % 192 !== 0;
  },
};
