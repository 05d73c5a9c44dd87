// The protocol between the pool and a child. Node's own IPC is not used, because one malformed message would crash the
// parent. A frame is the lengths of its two parts, then JSON, then the byte arrays that the JSON refers to.
import { httpStatusByCode, type PlainError } from "../common/errors.ts";
import { replaceObjects } from "../common/replace-objects.ts";
import { resourceDescriptions } from "../common/resource-errors.ts";
import type { Source } from "../common/source.ts";
import { KiB, MiB } from "../common/units.ts";
import type { ChildSettings } from "../config/settings.ts";
import type { Job } from "./job.ts";

/**
 * The child's end of the socket for its messages. It also reads from it, blocking: its sandbox policy, descriptors, and
 * the bytes of a blocking read. All other messages arrive on its standard input.
 */
export const CHANNEL_FD = 3;
export const HEADER_BYTES = 8;
export const MAX_READ_BYTES = 8 * MiB;
/** The most calls that a child may have pending. */
export const MAX_PENDING_CALLS = 32;
const MAX_JSON_BYTES = 64 * MiB;
const MAX_BINARY_BYTES = 1024 * MiB;
const MAX_TEXT_LENGTH = 64 * KiB;

/** A file that the parent has checked and opened. */
export interface SharedFile
  extends Pick<Source, "path" | "size" | "mtimeMs" | "etag" | "changeToken" | "isUpload" | "isRemote"> {
  /** Identifies it in a read. */
  fileId: number;
  /** Its descriptor follows on the channel, or the child requests ranges, or an unconfined child reopens it. */
  access: "descriptor" | "ranges" | { location: string; inode: string };
}

export type FileCall =
  | { method: "openAsset"; path: string }
  | { method: "read" | "readBlocking"; fileId: number; position: number; length: number };

/** `settings` is sent only when it differs from the previous job's. */
export type MessageToChild =
  | { type: "job"; job: Job; file?: SharedFile; settings?: ChildSettings; version: string }
  | { type: "file-response"; id: number; value?: SharedFile | Buffer }
  | { type: "memory-granted" }
  | { type: "memory-denied"; error: PlainError };

/** A child's first message is `started`. After a failure with `mustRestart`, it must not run another job. */
export type MessageFromChild =
  | { type: "started" }
  | { type: "file-request"; id: number; call: FileCall }
  | { type: "reserve-memory"; bytes: number }
  | { type: "progress"; fraction: number }
  | { type: "kill"; pid: number }
  | { type: "done"; result: unknown }
  | { type: "failed"; error: PlainError; mustRestart?: boolean };

export function encodeMessage(message: object): Uint8Array[] {
  const attachments: Uint8Array[] = [];
  let binaryBytes = 0;
  const detachBytes = (value: object) => {
    if (!(value instanceof Uint8Array)) return false;
    attachments.push(value);
    binaryBytes += value.length;
    return { $bytes: value.length };
  };
  const head = Buffer.from(" ".repeat(HEADER_BYTES) + JSON.stringify(replaceObjects(message, detachBytes)));
  head.writeUInt32LE(head.length - HEADER_BYTES);
  head.writeUInt32LE(binaryBytes, 4);
  return [head, ...attachments];
}

/** Returns the length of the frame that starts with `header`. */
export function getFrameLength(header: Buffer): number {
  const [jsonBytes, binaryBytes] = [header.readUInt32LE(0), header.readUInt32LE(4)];
  if (jsonBytes > MAX_JSON_BYTES || binaryBytes > MAX_BINARY_BYTES)
    throw new Error(`A message with ${jsonBytes} bytes of JSON and ${binaryBytes} of data is too large.`);
  return HEADER_BYTES + jsonBytes + binaryBytes;
}

export function decodeMessage(frame: Buffer): unknown {
  let offset = HEADER_BYTES + frame.readUInt32LE(0);
  return replaceObjects(JSON.parse(frame.toString("utf8", HEADER_BYTES, offset)), (value) => {
    if (!("$bytes" in value)) return false;
    if (!isCount(value.$bytes, frame.length - offset)) throw new Error("A byte array exceeds its message.");
    offset += value.$bytes;
    return frame.subarray(offset - value.$bytes, offset);
  });
}

/** Returns a listener for a stream's chunks. It throws for a malformed frame. */
export function createMessageReader(onMessage: (message: unknown) => void): (chunk: Buffer) => void {
  const header = Buffer.alloc(HEADER_BYTES);
  let [frame, filledBytes] = [header, 0];
  return (chunk) => {
    for (let offset = 0; offset < chunk.length; ) {
      const copiedBytes = chunk.copy(frame, filledBytes, offset);
      offset += copiedBytes;
      filledBytes += copiedBytes;
      if (filledBytes === HEADER_BYTES && frame === header) {
        frame = Buffer.allocUnsafeSlow(getFrameLength(header));
        header.copy(frame);
      }
      if (filledBytes < frame.length) continue;
      const message = decodeMessage(frame);
      [frame, filledBytes] = [header, 0];
      onMessage(message);
    }
  };
}

type Fields = Record<string, unknown>;

function isCount(value: unknown, max = Number.MAX_SAFE_INTEGER): value is number {
  return Number.isInteger(value) && isInRange(value, max);
}

const isInRange = (value: unknown, max: number) => typeof value === "number" && value >= 0 && value <= max;
const isText = (value: unknown) => typeof value === "string" && value.length <= MAX_TEXT_LENGTH;
const isKeyOf = (table: object, key: unknown) => typeof key === "string" && Object.hasOwn(table, key);

const validators: Record<MessageFromChild["type"], (message: Fields) => boolean> = {
  started: () => true,
  "file-request": ({ id, call }) => isCount(id) && isFileCall(Object(call)),
  "reserve-memory": ({ bytes }) => isInRange(bytes, Infinity),
  progress: ({ fraction }) => isInRange(fraction, 1),
  kill: ({ pid }) => isCount(pid),
  done: () => true,
  failed: ({ error }) => isChildError(Object(error)),
};

function isFileCall({ method, path, fileId, position, length }: Fields): boolean {
  if (method === "openAsset") return isText(path);
  const isRead = method === "read" || method === "readBlocking";
  return isRead && isCount(fileId) && isCount(position) && isCount(length, MAX_READ_BYTES);
}

function isChildError({
  code,
  message,
  detail = "",
  install = "",
  retryable,
  resource,
  ...rest
}: Fields): boolean {
  return (
    isKeyOf(httpStatusByCode, code) &&
    [message, detail, install].every(isText) &&
    [undefined, "killed", "crashed", "changed", "out-of-memory", "needs-path"].includes(
      retryable as string,
    ) &&
    (resource === undefined || isKeyOf(resourceDescriptions, resource)) &&
    Object.keys(rest).length === 0
  );
}

/** Returns the form of `error` that a child may send. */
export function toChildError({
  code,
  message,
  detail,
  install,
  retryable,
  resource,
}: PlainError): PlainError {
  const truncate = (text: string) => text.slice(0, MAX_TEXT_LENGTH);
  return {
    code,
    message: truncate(message),
    detail: detail && truncate(detail),
    install,
    retryable,
    resource,
  };
}

/** Throws unless `value` is a well-formed message. A job's result is validated by its caller. */
export function parseChildMessage(value: unknown): MessageFromChild {
  const message = Object(value) as MessageFromChild;
  if (!isKeyOf(validators, message.type)) throw new Error("The message has an unknown type.");
  if (!validators[message.type](message))
    throw new Error(`The "${message.type}" message has an invalid field.`);
  return message;
}
