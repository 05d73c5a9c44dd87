import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { type PlainError, ProofsheetError } from "../../common/errors.ts";
import type { Size } from "../../common/geometry.ts";
import { resolvePackageFile } from "../../common/package.ts";

/** The size is after orientation. */
export interface JxlHeader extends Size {
  frameCount: number;
  loop: number;
  isComplete: boolean;
}

/** A range of oriented rows of one frame. */
export interface JxlRequest {
  frame: number;
  top: number;
  height: number;
}

export interface JxlStrip {
  /** In the file's color space, which the PNG declares. */
  png: Uint8Array;
  /** The frame's duration in milliseconds. */
  delay: number;
}

/** The thread posts its header, then one strip per request. An error replaces either. */
export type JxlReply<Result = JxlHeader | JxlStrip> = { result: Result } | { error: PlainError };

export interface JxlDecoder extends JxlHeader {
  /** Calls must not overlap. */
  render(request: JxlRequest): Promise<JxlStrip>;
}

/**
 * Calls `callback` with a decoder for `bytes`, which are transferred to it. The decoder runs in a worker thread because
 * terminating the thread is the only way to free its heap, which grows to hundreds of megabytes.
 */
export async function withJxl<Result>(
  bytes: Uint8Array,
  callback: (decoder: JxlDecoder) => Promise<Result>,
): Promise<Result> {
  const thread = new Worker(resolvePackageFile("dist/jxl-thread.js"), {
    workerData: bytes,
    transferList: [bytes.buffer as ArrayBuffer],
    execArgv: [],
  });
  async function receiveReply<Result>(): Promise<Result> {
    const [reply] = (await once(thread, "message")) as [JxlReply<Result>];
    if ("error" in reply) throw ProofsheetError.fromPlain(reply.error);
    return reply.result;
  }
  try {
    return await callback({
      ...(await receiveReply<JxlHeader>()),
      render(request) {
        thread.postMessage(request);
        return receiveReply<JxlStrip>();
      },
    });
  } finally {
    await thread.terminate();
  }
}
