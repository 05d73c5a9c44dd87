import { createCapacityError } from "../common/errors.ts";
import type { FileTree } from "../storage/file-tree.ts";
import { type DirectoryEvent, watchDirectory } from "../storage/watch.ts";
import { createResponse, getPathParam, type RequestContext, STREAMING_HEADERS } from "./http.ts";

const MAX_WATCHERS = 1000;
const SSE_HEADERS = { "content-type": "text/event-stream", ...STREAMING_HEADERS };

/** `/api/events`: streams a directory's changes, until the client disconnects or `shutdownSignal` aborts. */
export function createEventsRoute(
  storage: FileTree,
  shutdownSignal: AbortSignal,
  onError: (error: unknown) => void,
) {
  const watchers = new Set<() => void>();
  shutdownSignal.addEventListener("abort", () => {
    for (const stopWatching of watchers) stopWatching();
  });

  return async (request: RequestContext): Promise<Response> => {
    if (watchers.size >= MAX_WATCHERS) throw createCapacityError(MAX_WATCHERS, "watched directories");
    const stopController = new AbortController();
    const path = getPathParam(request, ".");
    const events = watchDirectory(storage, path, request.isPathAllowed, stopController.signal);
    const first = await events.next();
    let closeStream = () => {};
    const stopWatching = () => {
      if (!watchers.delete(stopWatching)) return;
      stopController.abort();
      closeStream();
      events.return(undefined).catch(() => {});
    };
    watchers.add(stopWatching);
    const { signal, method } = request.raw;
    if (method === "HEAD" || signal.aborted || shutdownSignal.aborted) {
      stopWatching();
      return createResponse(null, 200, { ...SSE_HEADERS });
    }
    signal.addEventListener("abort", stopWatching);

    const body = new ReadableStream<Uint8Array>({
      start(controller) {
        closeStream = () => controller.close();
        controller.enqueue(formatEvent(first.value));
      },
      async pull(controller) {
        const next = await events.next().catch(onError);
        if (!next || next.done || stopController.signal.aborted) stopWatching();
        else controller.enqueue(formatEvent(next.value));
      },
      cancel() {
        closeStream = () => {};
        stopWatching();
      },
    });
    return createResponse(body, 200, { ...SSE_HEADERS });
  };
}

function formatEvent({ event, ...data }: DirectoryEvent): Uint8Array {
  return Buffer.from(`retry: 1000\nevent: ${event}\ndata: ${JSON.stringify(data)}\n\n`);
}
