import { LRUCache } from "lru-cache";
import {
  type EncodedImage,
  imageOptionDefinitions,
  imageTypes,
  type PictureSpec,
  parseImageSpec,
} from "../common/image-spec.ts";
import { renderThumbnails } from "../operations/thumbnail/operation.ts";
import type { FileService } from "../service/file-service.ts";
import { JOB_PENDING, NotModified } from "../service/request.ts";
import {
  createJsonResponse,
  createPipelineRequest,
  createResponse,
  getIntegerParam,
  hasEtag,
  MAX_WAIT_MS,
  type RequestContext,
  withAllowedQueryParams,
} from "./http.ts";
import type { Metrics } from "./metrics.ts";

const SLOW_WAIT_HEADER = "x-thumbnail-slow-wait";

/** `preview` is a route, not a parameter. */
export const IMAGE_PARAMETERS = Object.keys(imageOptionDefinitions).filter((name) => name !== "preview");

/** `/api/thumbnail` and `/api/preview`. */
export function createImageRoute(service: FileService, metrics: Metrics, preview: boolean) {
  const parseSpec = createSpecParser(preview);
  return withAllowedQueryParams(["path", "wait", "refresh", ...IMAGE_PARAMETERS], async (request) => {
    const startedAt = performance.now();
    const { query } = request;
    // As a header, the wait leaves the URL unchanged between retries, so that the browser's cache hits.
    const waitMs = getIntegerParam(request, "wait", 0, MAX_WAIT_MS, "x-thumbnail-wait");
    const slowWaitMs = getIntegerParam(request, SLOW_WAIT_HEADER, 0, MAX_WAIT_MS, SLOW_WAIT_HEADER);
    const waitsForCompletion = waitMs === undefined && isNonRetryingClient(request);
    const pipelineRequest = createPipelineRequest(request);
    pipelineRequest.resultDeadline = startedAt + (waitsForCompletion ? MAX_WAIT_MS : (waitMs ?? 0));
    if (slowWaitMs !== undefined) pipelineRequest.slowResultDeadline = startedAt + slowWaitMs;
    if (!waitsForCompletion) pipelineRequest.capacityDeadline = undefined;
    pipelineRequest.hasEtag = (etag) => hasEtag(request, etag);
    // A CDN may send one response to all clients that wait for the same URL.
    const acceptsDraft = request.getHeader("x-thumbnail-draft") === "1" && !request.signedUntil;
    try {
      const operation = renderThumbnails([parseSpec(query)], acceptsDraft);
      const { value, etag, source } = await service.run(operation, pipelineRequest);
      const { data, type } = value.images[0] as EncodedImage;
      metrics.countResponse(source);
      return createResponse(data, value.isDraft ? 203 : 200, {
        "content-type": imageTypes[type].mime,
        ...(value.isDraft ? { "cache-control": "no-store" } : { etag }),
        "x-thumbnail-cache": source,
        "x-thumbnail-format": value.format,
        "server-timing": `${source};dur=${Math.round((performance.now() - startedAt) * 10) / 10}`,
      });
    } catch (error) {
      if (error === JOB_PENDING)
        return createJsonResponse({ status: "pending" }, 202, { "retry-after": "1" });
      if (error instanceof NotModified) metrics.countResponse("unchanged");
      throw error;
    }
  });
}

/** Caches parsed specs: a site uses few distinct ones, and parsing would slow every cache hit. */
function createSpecParser(preview: boolean): (query: URLSearchParams) => PictureSpec {
  const specs = new LRUCache<string, PictureSpec>({ max: 256 });
  return (query) => {
    const imageParams: [string, string][] = [];
    query.forEach((value, name) => {
      if (IMAGE_PARAMETERS.includes(name)) imageParams.push([name, value]);
    });
    const key = imageParams.length > 0 ? JSON.stringify(imageParams) : "";
    let spec = specs.get(key);
    if (!spec) {
      spec = parseImageSpec([...imageParams, ["preview", preview]]);
      specs.set(key, spec);
    }
    return spec;
  };
}

/**
 * Whether `request` is from a CDN, an `<img>` or the address bar, which do not retry after a 202. Browsers omit
 * Sec-Fetch-Dest over plain HTTP to another machine, so Accept is the fallback.
 */
function isNonRetryingClient(request: RequestContext): boolean {
  if (request.signedUntil) return true;
  const destination = request.getHeader("sec-fetch-dest");
  if (destination) return destination === "image" || destination === "document";
  return /^(image\/.+,|text\/html)/.test(request.getHeader("accept") ?? "");
}
