import { EventEmitter } from "node:events";
import type { Readable, Writable } from "node:stream";

interface DevToolsResponse {
  result?: unknown;
  error?: { message: string };
}

/** The DevTools protocol over a pair of pipes: NUL-terminated JSON messages. */
export class DevTools extends EventEmitter {
  #lastId = 0;

  constructor(
    private readonly input: Writable,
    output: Readable,
  ) {
    super();
    let partialMessage = "";
    output.setEncoding("utf8").on("data", (text: string) => {
      const messages = text.split("\0");
      messages[0] = partialMessage + messages[0];
      partialMessage = messages.pop() as string;
      for (const json of messages) {
        const { id, method, params, ...response } = JSON.parse(json);
        if (id === undefined) this.emit(method, params);
        else this.emit(`response ${id}`, response);
      }
    });
    // A broken pipe means that the browser has exited, which the caller detects from the process.
    for (const pipe of [input, output]) pipe.on("error", () => {});
  }

  /** Never settles if the browser exits first. */
  send<Result = unknown>(method: string, params: object = {}, sessionId?: string): Promise<Result> {
    const id = ++this.#lastId;
    this.input.write(`${JSON.stringify({ id, method, params, sessionId })}\0`);
    return new Promise((resolve, reject) => {
      this.once(`response ${id}`, ({ result, error }: DevToolsResponse) =>
        error ? reject(new Error(`${method}: ${error.message}`)) : resolve(result as Result),
      );
    });
  }
}
