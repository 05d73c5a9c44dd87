import { readContent } from "../operations/content/operation.ts";
import type { FileService } from "../service/file-service.ts";
import { respondCompressed } from "./compression.ts";
import { createPipelineRequest, hasEtag, type Route, withAllowedQueryParams } from "./http.ts";

/** `/api/content`. */
export function createContentRoute(service: FileService): Route {
  return withAllowedQueryParams(["path", "verbatim", "refresh"], async (request) => {
    const { value, etag } = await service.run(readContent(request.query.get("verbatim") === "1"), {
      ...createPipelineRequest(request),
      hasEtag: (etag) => hasEtag(request, etag),
    });
    return respondCompressed(request, value.json, { "content-type": "application/json", etag });
  });
}
