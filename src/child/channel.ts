// The child's end of the socket to its pool. Every call blocks.
import { readSync, writeSync } from "node:fs";
import {
  CHANNEL_FD,
  decodeMessage,
  encodeMessage,
  getFrameLength,
  HEADER_BYTES,
  type MessageFromChild,
} from "../jobs/messages.ts";
import { killGroup } from "../platform/processes.ts";

export function sendToPool(message: MessageFromChild): void {
  const parts = encodeMessage(message);
  try {
    for (const part of parts)
      for (let offset = 0; offset < part.length; ) offset += writeSync(CHANNEL_FD, part, offset);
  } catch {
    killGroup(process);
  }
}

/** Fills `target` from the channel. */
export function readFromPool(target: Buffer): Buffer {
  for (let offset = 0; offset < target.length; ) {
    const bytesRead = readSync(CHANNEL_FD, target, offset, target.length - offset, null);
    if (bytesRead === 0) throw new Error("The parent has closed the channel.");
    offset += bytesRead;
  }
  return target;
}

export function readMessageFromPool(): unknown {
  const header = readFromPool(Buffer.alloc(HEADER_BYTES));
  return decodeMessage(
    Buffer.concat([header, readFromPool(Buffer.alloc(getFrameLength(header) - HEADER_BYTES))]),
  );
}
