import type { Blob as NodeBlob } from "node:buffer";
import type { Readable } from "node:stream";
import { types } from "node:util";
import { ProofsheetError } from "../../common/errors.ts";
import { typesByExtension } from "../../formats/table.ts";

/** A file's content, instead of its path. */
export type Uploadable =
  | Uint8Array
  | ArrayBuffer
  | Blob
  | NodeBlob
  | NodeJS.ReadableStream
  | ReadableStream<Uint8Array>
  | AsyncIterable<Uint8Array>;

/** A common interface for all content types. Nothing is read until `next` is called. */
export interface Upload {
  /** Only a hint for format detection. It is one short path segment of printable text. */
  name: string;
  /** Set if the size is declared in advance. */
  size?: number;
  next(): Promise<{ done?: boolean; value?: unknown }>;
  /** Releases the content, whether or not it was read. */
  release(): void;
}

/** What a caller declares about the content. */
interface UploadHints {
  name?: string;
  mime?: string;
  size?: number;
}

const MAX_NAME_LENGTH = 200;
const ignoreEvent = () => {};

/**
 * Throws `bad-request` if `content` has an unsupported type. Call it immediately, since a stream may fail or start
 * flowing meanwhile.
 */
export function createUpload(content: unknown, declared: UploadHints = {}): Upload {
  const { next, release, ...contentHints } = createReader(content);
  const name = getNameHint(declared.name ?? contentHints.name, declared.mime ?? contentHints.mime);
  return { name, size: declared.size ?? contentHints.size, next, release };
}

type Reader = UploadHints & Pick<Upload, "next" | "release">;

// Types are detected by duck typing, since test runners and polyfills have their own classes.
function createReader(content: unknown): Reader {
  const hasMethod = (method: string | symbol) => typeof Object(content)[method] === "function";
  if (types.isAnyArrayBuffer(content)) return createBytesReader(() => new Uint8Array(content));
  if (ArrayBuffer.isView(content))
    return createBytesReader(() => new Uint8Array(content.buffer, content.byteOffset, content.byteLength));
  if (hasMethod("getReader")) return createWebStreamReader(content as ReadableStream);
  if (hasMethod("pipe") && hasMethod("read") && hasMethod(Symbol.asyncIterator))
    return createNodeStreamReader(content as Readable);
  if (hasMethod("stream") && hasMethod("slice")) {
    const blob = content as File;
    const reader = createLazyReader(() => createWebStreamReader(blob.stream()));
    return { ...reader, name: blob.name, mime: blob.type, size: blob.size };
  }
  if (hasMethod(Symbol.asyncIterator)) {
    const iterator = (content as AsyncIterable<unknown>)[Symbol.asyncIterator]();
    return {
      next: () => iterator.next(),
      release: () => void Promise.resolve(iterator.return?.()).catch(ignoreEvent),
    };
  }
  const typeName =
    content === null ? "null" : Object(content) === content ? content?.constructor?.name : typeof content;
  throw new ProofsheetError(
    "bad-request",
    `The input must be a path, a file URL, a Uint8Array, an ArrayBuffer, a Blob or a stream, not ${typeName ?? "Object"}.`,
  );
}

function createBytesReader(getView: () => Uint8Array): Reader {
  try {
    const bytes = getView();
    const chunks = [bytes].values();
    return { size: bytes.length, next: async () => chunks.next(), release: ignoreEvent };
  } catch (cause) {
    throw new ProofsheetError("bad-request", "The buffer has been transferred, and is detached.", { cause });
  }
}

function createLazyReader(open: () => Reader): Reader {
  let reader: Reader | undefined;
  return {
    async next() {
      reader ??= open();
      return reader.next();
    },
    release: () => reader?.release(),
  };
}

function createWebStreamReader(stream: ReadableStream): Reader {
  if (stream.locked) throw createAlreadyReadError();
  const reader = stream.getReader();
  return { next: () => reader.read(), release: () => void reader.cancel().catch(ignoreEvent) };
}

function createNodeStreamReader(stream: Readable & { path?: unknown; method?: unknown }): Reader {
  if (stream.readableEnded && stream.readableDidRead) throw createAlreadyReadError();
  // Without listeners, an early error would crash the process, and a flowing stream would lose data.
  stream.on("error", ignoreEvent).on("readable", ignoreEvent);
  const chunks = stream[Symbol.asyncIterator]();
  return {
    name: typeof stream.path === "string" && !stream.method ? stream.path : undefined,
    next: () => chunks.next(),
    release() {
      // The remainder of a server request is drained, since its client may not read the response until it has sent
      // everything.
      if (stream.method) stream.removeAllListeners("readable").resume();
      else stream.destroy();
    },
  };
}

function createAlreadyReadError(): ProofsheetError {
  return new ProofsheetError("bad-request", "The stream has already been read, or has another reader.");
}

/**
 * Keeps the end of `name`, which has the extension. Without a name, `mime` gives the extension, except for text/plain,
 * the default for any text.
 */
function getNameHint(name = "", mime = ""): string {
  const baseName = String(name).slice(-MAX_NAME_LENGTH).split(/[/\\]/).at(-1) ?? "";
  const printable = baseName.replace(/[\p{Cc}\p{Cs}]/gu, "").trim();
  if (/[^.]/.test(printable)) return printable;
  const mediaType = mime.replace(/;.*/, "").trim().toLowerCase();
  const isSpecific = mediaType !== "" && mediaType !== "text/plain";
  const [extension] = (isSpecific && [...typesByExtension].find(([, type]) => type.mime === mediaType)) || [];
  return extension ? `upload.${extension}` : "upload";
}
