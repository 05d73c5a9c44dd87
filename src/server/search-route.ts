import { createCapacityError } from "../common/errors.ts";
import { createParameterError } from "../common/parameter-error.ts";
import type { FileTree } from "../storage/file-tree.ts";
import { type SearchStep, searchTree } from "../storage/search.ts";
import {
  createResponse,
  getIntegerParam,
  getPathParam,
  type Route,
  STREAMING_HEADERS,
  withAllowedQueryParams,
} from "./http.ts";

const DEFAULT_LIMIT = 1000;
const MAX_LIMIT = 5000;
const MAX_QUERY_LENGTH = 255;
const MAX_CONCURRENT_SEARCHES = 8;

/** `GET /api/search`: a line of JSON for each step of the search. */
export function createSearchRoute(
  storage: FileTree,
  shutdownSignal: AbortSignal,
  onError: (error: unknown) => void,
): Route {
  let runningCount = 0;

  return withAllowedQueryParams(["path", "q", "limit"], async (request) => {
    const words = request.query.get("q")?.trim();
    if (!words || words.length > MAX_QUERY_LENGTH)
      throw createParameterError("q", `1 to ${MAX_QUERY_LENGTH} characters`, words);
    const limit = getIntegerParam(request, "limit", 1, MAX_LIMIT) ?? DEFAULT_LIMIT;
    const cancelController = new AbortController();
    const signal = AbortSignal.any([cancelController.signal, request.raw.signal, shutdownSignal]);
    const path = getPathParam(request, ".");
    const steps = searchTree(storage, { path, words, limit, isPathAllowed: request.isPathAllowed }, signal);
    await steps.next();
    if (runningCount >= MAX_CONCURRENT_SEARCHES)
      throw createCapacityError(MAX_CONCURRENT_SEARCHES, "concurrent searches");

    // `limit` bounds the response, so the search ignores backpressure, and a slow reader occupies no slot.
    async function runSearch(controller: ReadableStreamDefaultController<Uint8Array>): Promise<void> {
      const sendStep = (step: SearchStep) =>
        cancelController.signal.aborted || controller.enqueue(Buffer.from(`${JSON.stringify(step)}\n`));
      runningCount++;
      try {
        for await (const step of steps) sendStep(step);
      } catch (error) {
        onError(error);
      }
      runningCount--;
      if (!cancelController.signal.aborted) controller.close();
    }

    const body =
      request.raw.method === "HEAD"
        ? null
        : new ReadableStream({
            start: (controller) => void runSearch(controller),
            cancel: () => cancelController.abort(),
          });
    return createResponse(body, 200, { "content-type": "application/x-ndjson", ...STREAMING_HEADERS });
  });
}
